// The parameters of the kernels that read indices.
#ifndef RP_BACKEND_GPU_KERNELS_INDEXING_INDEXING_H
#define RP_BACKEND_GPU_KERNELS_INDEXING_INDEXING_H

#include "../include/walk.h"

// gather, scatter and check_indices. The *table* is the operand that the indices point into: a
// gather's input, or a scatter's output. The walk's views are the output, the input and the
// indices, or for check_indices only the indices.
#define BINDING_INDICES 2

typedef struct rp_gpu_indices_push {
    int extent;       // The length of the table's indexed axis,
    int table_stride; // and its stride.
    // A table may be larger than a binding, so a launch takes only the indices in this window.
    int window_start, window_length;
    // An invocation of scatter applies this many updates in order, which are these strides apart.
    int serial_count, serial_update_stride, serial_index_stride;
    int fault; // The element of the output in which check_indices reports.
    int walk[WALK_LENGTH];
} rp_gpu_indices_push;

typedef struct rp_gpu_indices_constants {
    rp_gpu_walk_constants walk;
    uint32_t combine; // A scatter's COMBINE_*.
} rp_gpu_indices_constants;

// resample. Each output is a weighted sum of some rows of the input, which two tables list.
#define BINDING_TAP_INDICES 2
#define BINDING_TAP_WEIGHTS 3

typedef struct rp_gpu_resample_push {
    int taps;
    int row_stride;     // The input's stride along the resampled axis.
    int weights_offset; // A tap's place among the weights, less its place among the indices.
    int walk[WALK_LENGTH];
} rp_gpu_resample_push;

typedef struct rp_gpu_resample_constants {
    rp_gpu_walk_constants walk;
} rp_gpu_resample_constants;

#endif
