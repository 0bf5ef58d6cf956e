// The parameters of the elementwise kernels.
#ifndef RP_BACKEND_GPU_KERNELS_ELEMENTWISE_ELEMENTWISE_H
#define RP_BACKEND_GPU_KERNELS_ELEMENTWISE_ELEMENTWISE_H

#include "../include/walk.h"

// map and map_integer. The walk's views are the output and then the inputs, as are the bindings.

// The program's scalars come before `walk_start`: an int for each float, or two for each integer.
// So the fewer scalars a program has, the more axes one launch can walk.
typedef struct rp_gpu_map_push {
    int walk[PUSH_BYTES / 4 - 1];
} rp_gpu_map_push;

typedef struct rp_gpu_map_constants {
    rp_gpu_walk_constants walk;
    rp_gpu_program_constants program;
} rp_gpu_map_constants;

// transpose. The walk's views are the output and the input, without the two axes of the plane that
// is turned.
#define TRANSPOSE_SIDE 32

typedef struct rp_gpu_transpose_push {
    int rows, columns;
    int output_row_stride;   // The output's columns are contiguous,
    int input_column_stride; // and so are the input's rows.
    int walk[WALK_LENGTH];
} rp_gpu_transpose_push;

typedef struct rp_gpu_transpose_constants {
    rp_gpu_walk_constants walk;
} rp_gpu_transpose_constants;

// check_overflow. The walk's one view is the input.

typedef struct rp_gpu_check_overflow_push {
    float limit;
    int fault; // The element of the output in which to report.
    int walk[WALK_LENGTH];
} rp_gpu_check_overflow_push;

typedef struct rp_gpu_check_overflow_constants {
    rp_gpu_walk_constants walk;
} rp_gpu_check_overflow_constants;

#endif
