// The table of all the algorithms, and the ways to find one in it.
#ifndef RP_BACKEND_GPU_ALGORITHMS_ALGORITHMS_H
#define RP_BACKEND_GPU_ALGORITHMS_ALGORITHMS_H

#include "backend/gpu/algorithms/support/choice.h"

extern const rp_gpu_algorithm rp_gpu_algorithms[];

enum {
    RP_GPU_NAME_SIZE = 64
};

// Gives the choice of that name with the fewest parts, or no choice if the name is unknown.
rp_gpu_choice rp_gpu_choice_named(const char *name);

// Turns a user's text into a preference for rp_gpu_choose(). The text is the name of a choice, or
// a prefix without its underscore, such as "tiled". The error lists all the names.
rp_status rp_gpu_parse_preference(const char *text, char out_preference[RP_GPU_NAME_SIZE]);

// Calls rp_gpu_choose_among() on all the algorithms.
rp_gpu_choice rp_gpu_choose(const rp_gpu_job *trial, const char *preferred,
                            const char **out_refusal);

#endif
