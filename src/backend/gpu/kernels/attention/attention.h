// The parameters of the kernels for attention. A view has the axes [batch, head, row, element].
#ifndef RP_BACKEND_GPU_KERNELS_ATTENTION_ATTENTION_H
#define RP_BACKEND_GPU_KERNELS_ATTENTION_ATTENTION_H

#include "../include/interface.h"

#define BINDING_QUERIES 1
#define BINDING_KEYS 2
#define BINDING_VALUES 3
#define BINDING_MASK 4
#define BINDING_PARTS 1 // What attention_join.kernel reads, through `query_view`.
#define BINDING_ANGLES 2
#define BINDING_ROWS 3

typedef struct rp_gpu_attention_push {
    int heads;
    int query_count, key_count;
    rp_gpu_view_push query_view, key_view, value_view, mask_view, result_view;
    int scalars[PROGRAM_SCALARS];
} rp_gpu_attention_push;

typedef struct rp_gpu_attention_constants {
    rp_gpu_program_constants program; // It makes a score from a product and an element of the mask.
    rp_gpu_tile_constants tile;
    uint32_t key_size, value_size;
    uint32_t mask_step;   // The mask's stride from one key to the next.
    uint32_t alignment;   // 8, 4 or 1. It divides the offsets, strides and sizes of the operands.
    uint32_t whole_vec4s; // Whether the results consist of aligned vec4s.
    uint32_t zeroes_nan;  // Whether a query whose softmax is NaN gives zeros instead.
    uint32_t has_ranges;  // Whether each query is followed by the range of keys that it sees.

    // The rest are for the kernels on cooperative matrices.
    rp_gpu_matrix_constants matrix;
    uint32_t run, sum_order; // As in rp_gpu_fragments.
} rp_gpu_attention_constants;

typedef struct rp_gpu_rotate_push {
    int matrices, heads;
    int row_count, output_rows; // Those of each matrix of the input, and of the output.
    rp_gpu_view_push input_view, angle_view, row_view, output_view;
} rp_gpu_rotate_push;

typedef struct rp_gpu_rotate_constants {
    uint32_t row_size, pairs, interleaves;
} rp_gpu_rotate_constants;

#endif
