// The parameters of the kernel for recurrent layers.
#ifndef RP_BACKEND_GPU_KERNELS_MATMUL_RECURRENT_H
#define RP_BACKEND_GPU_KERNELS_MATMUL_RECURRENT_H

#include "../include/interface.h"

#define BINDING_RECURRENCE 2
#define BINDING_START 3

typedef struct rp_gpu_recurrent_push {
    int steps, batch, directions;
    int first_backward;
    int round_steps;            // A group takes so many steps.
    rp_gpu_view_push sums_view; // Its axes are [time, sequence, direction].
    int start_offset, output_offset;
    float memory_bound, sum_bound;
} rp_gpu_recurrent_push;

typedef struct rp_gpu_recurrent_constants {
    uint32_t gates;        // 1 for a plain cell, 3 for a GRU and 4 for an LSTM.
    uint32_t resets_first; // Whether a GRU's reset gate applies before the candidate's product.
    uint32_t has_peepholes;
    uint32_t bounds_sums;
    uint32_t state_size;
    uint32_t group_units; // The units that a group updates. They are a multiple of 4 * across.
    uint32_t across;      // The vec4s of units that a group multiplies at once.
    // How many of an invocation's terms have their weights loaded together. If that is more than
    // one, there are registers to spare, and the sums are fetched early too.
    uint32_t terms_in_flight;
} rp_gpu_recurrent_constants;

#endif
