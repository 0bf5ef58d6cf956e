// How a frame's samples become the numbers that a model takes.
#ifndef RP_MODEL_FRAME_LEVELS_H
#define RP_MODEL_FRAME_LEVELS_H

#include "graph/sample.h"
#include "model/frame/buffer.h"

// Sets the fields of `params` that turn samples into levels.
rp_status rp_frame_describe_levels(const rp_frame_options *options, const rp_frame_buffer *buffer,
                                   rp_sample_params *params);

// Takes the mean, the deviation and the quantisation that the options leave open from the model's
// input. The scale and the zero point are then 0, unless the result is to be quantised.
rp_status rp_frame_settle_normalisation(rp_frame_options *options, const rp_port *port);

// Fills `count` channels for an input of `dtype`. They leave rounding and the zero point to the
// caller. It first drops from `buffer` the components that none of them uses, so that they are
// never read.
rp_status rp_frame_describe_channels(const rp_frame_options *options, rp_dtype dtype, size_t count,
                                     rp_frame_buffer *buffer, rp_sample_channel *out_channels);

#endif
