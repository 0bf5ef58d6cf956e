// The inner loops, as one table for each instruction set. None allocates, and none touches memory
// past its operands. Strides and offsets count elements.
#ifndef RP_BACKEND_CPU_SIMD_SIMD_H
#define RP_BACKEND_CPU_SIMD_SIMD_H

#include <stdbool.h>
#include <stddef.h>

#include "base/numbers.h"
#include "graph/graph.h"

enum {
    RP_TILE_ROWS = 6,   // Of the matrix product's register tile.
    RP_DOT_COLUMNS = 3, // That rp_simd.dot takes at once.
    RP_WINOGRAD_MAX_SPAN = 8,
};

// What is cheap enough to do to a sum before it leaves its register, in this order.
typedef struct rp_activation {
    bool is_leaky, has_low, has_high;
    float slope, low, high;
} rp_activation;

// A float32 program. Its steps may also hold these operations, which each stand for several.
typedef enum rp_fused_op {
    RP_OP_SWISH = RP_OP_COUNT, // a * sigmoid(a)
} rp_fused_op;

typedef struct rp_vector_program {
    int input_count;
    int step_count; // At least 1.
    int constant_count;
    rp_step steps[RP_PROGRAM_MAX_STEPS];
    float constants[RP_PROGRAM_MAX_CONSTANTS];
} rp_vector_program;

// Rows times one panel of weights. A row is `taps` runs of `depth` elements, found through
// pointers, so that a convolution's windows need no copy.
typedef struct rp_gemm {
    size_t rows, columns;
    size_t taps, depth;
    const void *const *inputs; // [taps][rows]
    void *const *outputs;      // [rows], as is the next.
    const void *const *addends;
    size_t input_offset, output_offset; // The second is that of the addends too.
    // [taps * depth][columns, rounded up to whole vectors]; for `dot`, [columns][taps * depth].
    const float *weights;
    const float *bias;               // Whole vectors. If NULL, the sums go on from the outputs.
    const rp_activation *activation; // May be NULL, as may `addends`.
    // The weights that are needed next are fetched meanwhile, so many bytes at each step of depth.
    const void *upcoming;
    size_t upcoming_pace;
} rp_gemm;

// One output row of a pool, or of a convolution that is depthwise or has narrow groups.
typedef struct rp_window_row {
    size_t width, channels;
    size_t window_rows; // Those that lie inside the input.
    size_t window_width, stride, dilation;
    const void *const *pixels; // [window_rows][columns], with the padding.
    size_t columns;
    float *output;
    ptrdiff_t output_stride;
    size_t group;         // Its inputs and its outputs: 1, or a power of two from 4 up to a vector.
    const float *weights; // [window_rows][window_width][group][channels]
    const float *bias;
    const rp_activation *activation;
} rp_window_row;

// One tile of F(size, 3). Its span is size + 2, and it has span * span points.
typedef struct rp_winograd_input {
    const void *pixels[RP_WINOGRAD_MAX_SPAN * RP_WINOGRAD_MAX_SPAN]; // [span][span]
    size_t channels;                                                 // At least a vector.
    int height, width;  // Of the tile's outputs that lie inside the output.
    bool is_for_halves; // Whether the points will be rounded to halves.
    float *points;
    size_t point_stride;
} rp_winograd_input;

typedef struct rp_winograd_output {
    const float *points; // Whole vectors, as is the bias.
    size_t point_stride;
    size_t height, width, channels; // Of the part that lies inside the output.
    const float *bias;
    const float *addend; // May be NULL.
    float *output;
    ptrdiff_t addend_strides[2], output_strides[2];
    const rp_activation *activation;
} rp_winograd_output;

// Lines that are the rows, or the columns, of a matrix with dense rows.
typedef struct rp_normalise_job {
    rp_normalise_params params;
    size_t length, lines;
    const float *in;
    float *out; // May be `in`.
    ptrdiff_t in_stride, out_stride;
    const float *scale, *bias; // May both be NULL.
} rp_normalise_job;

typedef struct rp_simd {
    size_t lanes;
    size_t panel_width; // The most columns of one rp_gemm.

    void (*gemm)(const rp_gemm *gemm);
    void (*dot)(const rp_gemm *gemm); // Vectorised along the depth, for few columns.

    void (*depthwise)(const rp_window_row *row);
    void (*grouped)(const rp_window_row *row); // For at least a vector of channels.
    void (*pool_max)(const rp_window_row *row);
    void (*pool_average)(const rp_window_row *row, const float *counts); // One for each pixel.

    // `taps` is [3][3][count], and each of the points gets `count`, which is whole vectors.
    void (*winograd_weights)(int size, const float *taps, size_t count, float *points,
                             size_t point_stride);
    // False if the tile is not balanced, as backend/balance.h defines it.
    bool (*winograd_input)(int size, const rp_winograd_input *tile);
    void (*winograd_output)(int size, const rp_winograd_output *tile);

    // `out` may be one of the inputs.
    void (*evaluate)(const rp_vector_program *program, const float *const *inputs, float *out,
                     size_t count);
    void (*to_float)(rp_dtype dtype, const void *in, float *out, size_t count);
    void (*from_float)(rp_dtype dtype, const float *in, void *out, size_t count);

    // Sum, product, minimum or maximum: of a row, or down each column.
    float (*reduce_row)(rp_reduction reduction, const float *in, size_t count);
    void (*reduce_columns)(rp_reduction reduction, const float *in, size_t rows, ptrdiff_t stride,
                           size_t columns, float *out);

    void (*normalise_rows)(const rp_normalise_job *job);
    void (*normalise_columns)(const rp_normalise_job *job); // For short lines.

    // out = the sum over the taps of weights[t] * the row at in + indices[t] * stride.
    void (*blend)(const float *in, ptrdiff_t stride, const int32_t *indices, const float *weights,
                  size_t taps, float *out, size_t count);
} rp_simd;

// The pace at which a product of so many rows fetches one whole panel, or as much as it can.
static inline size_t rp_gemm_pace(const rp_simd *simd, size_t rows)
{
    size_t pace = RP_DIV_UP(simd->panel_width * sizeof(float), (rows - 1) / RP_TILE_ROWS + 1);
    return RP_MIN(pace, RP_ALIGNMENT);
}

// Each exists only on its architecture. The baseline needs no more than the compiler's default.
extern const rp_simd rp_simd_baseline, rp_simd_avx2, rp_simd_avx512, rp_simd_neon;

#endif
