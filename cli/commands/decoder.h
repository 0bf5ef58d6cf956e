// Feeding a decoder, whose inputs are known by the names that exporters give them.
#ifndef CLI_COMMANDS_DECODER_H
#define CLI_COMMANDS_DECODER_H

#include "job/job.h"

// Whether the model takes the ids of tokens, and has a cache with the usual names.
bool is_decoder(const rp_model *model);

// Sets the job's ids, mask and positions to those of `count` tokens that follow `past` others.
void decoder_set_tokens(job *work, int64_t past, int64_t count);

#endif
