// The float32 inner loops, as one table for each instruction set. No loop allocates, or touches
// memory past its operands. Strides and offsets count elements.
#ifndef RP_BACKEND_CPU_SIMD_SIMD_H
#define RP_BACKEND_CPU_SIMD_SIMD_H

#include <stdbool.h>
#include <stddef.h>

#include "base/numbers.h"
#include "graph/graph.h"

enum {
    RP_TILE_ROWS = 6,   // The rows of the matrix product's register tile.
    RP_DOT_COLUMNS = 3, // The most columns that rp_simd.dot takes at once.
    // The kernels for a single row take this many panels at once. One narrow panel's few sums would
    // wait for the adder, and an x86 core fetches several distant streams faster than one.
    RP_ROW_STREAMS = 4,
    RP_WINOGRAD_MAX_SPAN = 8,
};

// The steps that are cheap enough to apply to a sum before it leaves its register. They apply in
// the order of the fields.
typedef struct rp_activation {
    bool is_leaky, has_low, has_high;
    float slope, low, high;
} rp_activation;

// The steps of an rp_vector_program may also hold these operations, each of which stands for
// several.
typedef enum rp_fused_op {
    RP_OP_SWISH = RP_OP_COUNT, // a * sigmoid(a)
} rp_fused_op;

typedef struct rp_vector_program {
    int input_count;
    int step_count; // There is always at least one.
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
    void *const *outputs;      // This and `addends` are [rows].
    const void *const *addends;
    size_t input_offset, output_offset; // The second applies to the addends too.
    // The weights are [taps * depth][columns, rounded up to whole vectors]. For `dot` they are
    // [columns][taps * depth].
    const float *weights;
    const float *bias;               // Whole vectors, or NULL to add the sums to the outputs.
    const rp_activation *activation; // This and `addends` may be NULL.
    // The loop prefetches the weights that are needed next, `upcoming_pace` bytes at each step of
    // depth.
    const void *upcoming;
    size_t upcoming_pace;
    const float *slopes; // If this is not NULL, each column's negative sums are multiplied by one.
} rp_gemm;

// One output row of a pool, or of a convolution that is depthwise or has narrow groups.
typedef struct rp_window_row {
    size_t width, channels;
    size_t window_rows; // This counts only the rows that lie inside the input.
    size_t window_width, stride, dilation;
    const void *const *pixels; // [window_rows][columns], with the padding.
    size_t columns;
    float *output;
    ptrdiff_t output_stride;
    size_t group;         // The channels in a group: 1, or a power of two from 4 up to a vector.
    const float *weights; // [window_rows][window_width][group][channels]
    const float *bias;
    const rp_activation *activation;
} rp_window_row;

// One tile of F(size, 3). Its span is size + 2, and it has span * span points.
typedef struct rp_winograd_input {
    const void *pixels[RP_WINOGRAD_MAX_SPAN * RP_WINOGRAD_MAX_SPAN]; // [span][span]
    size_t channels;    // They fill at least one vector.
    int height, width;  // These count only the tile's outputs that lie inside the image.
    bool is_for_halves; // Whether the points will be rounded to halves.
    float *points;
    size_t point_stride;
} rp_winograd_input;

typedef struct rp_winograd_output {
    const float *points; // The points and the bias are whole vectors.
    size_t point_stride;
    size_t height, width, channels; // These count only what lies inside the output.
    const float *bias;
    const float *addend; // This may be NULL.
    float *output;
    ptrdiff_t addend_strides[2], output_strides[2];
    const rp_activation *activation;
} rp_winograd_output;

// One tile of a convolution along a line, by F(9 - taps, taps). It has RP_WINOGRAD_MAX_SPAN points.
typedef struct rp_winograd_line {
    size_t taps;
    size_t channels; // Those of the input fill at least one vector.
    float *points;   // Those of the output, and the bias, are whole vectors.
    size_t point_stride;
    const void *pixels[RP_WINOGRAD_MAX_SPAN];
    // The rest are only for the output's transform.
    size_t count; // The tile's outputs that lie inside the line.
    const float *bias;
    const float *addend; // This may be NULL.
    float *output;
    ptrdiff_t addend_stride, output_stride;
    const rp_activation *activation;
} rp_winograd_line;

// Lines that are the rows, or the columns, of a matrix with dense rows.
typedef struct rp_normalise_job {
    rp_normalise_params params;
    size_t length, lines;
    const float *in;
    float *out; // This may be `in`.
    ptrdiff_t in_stride, out_stride;
    const float *scale, *bias; // Either both are NULL, or neither is.
} rp_normalise_job;

enum {
    RP_STATE_VECTORS = 4, // The width of a panel of recurrent weights.
};

// A few rows of a recurrent layer's state times a run of panels, each [depth][RP_STATE_VECTORS].
typedef struct rp_state_product {
    size_t rows, depth, panels;
    const float *states, *weights;
    float *products; // Whole panels.
    size_t state_stride, product_stride;
    bool is_reversed; // Whether the panels are visited from the last to the first.
} rp_state_product;

// What one step of a cell works on, for one sequence and direction: see rp_cell_kind.
typedef struct rp_cell_row {
    rp_cell_kind kind;
    size_t size;
    float memory_bound, sum_bound;
    const float *sums;
    const float *peepholes; // NULL if there are none.
    // h R for the gates but the candidate, and for the candidate. A vector may be read past the
    // end.
    const float *gate_products, *candidate_products;
    float *hidden, *memory; // Whole vectors, which are updated in place.
    float *output;          // It receives the new hidden state too.
} rp_cell_row;

// A few queries, and a run of keys or values that is read where it lies.
typedef struct rp_attention_run {
    size_t queries, count; // `count` is that of the keys or values.
    size_t size;           // The elements of each.
    const float *rows;     // The keys or values.
    float *scores;         // [queries][count]: the products with the keys, or the values' weights.
    ptrdiff_t row_stride, score_stride;
} rp_attention_run;

// One component of two taps, for each column of a sample. It lies `shift` bits up in each word.
typedef struct rp_sample_words {
    const uint32_t *words[2];
    const int32_t *second_shifts; // Optional: each column's second tap lies so many bits higher.
    uint32_t shift;
} rp_sample_words;

// Two neighbouring taps of each column, from one row of a frame. `count` is whole vectors.
typedef struct rp_tap_pair {
    const rp_sample_params *params;
    size_t count, component_count;
    bool has_chroma; // The components are Y, U and V.
    rp_sample_words components[4];
    uint32_t mask; // The bits of one sample.
    const float *weights[2];
    float row_weight;
    float *sums; // [4][sum_stride]: the weighted levels are added to these.
    size_t sum_stride;
    bool is_first; // The sums start from zero, whatever they hold.
} rp_tap_pair;

// A row of a sample, whose levels are a weighted sum of two lines of sums.
typedef struct rp_sampled_row {
    size_t count, channel_count;
    const struct rp_sample_channel *channels;
    bool has_alpha; // Whether there is a fourth component.
    const float *lines[2];
    float weights[2];
    size_t sum_stride;
    const float *outside; // The share of padding in each column, and the next has that in the row.
    float row_outside;
    float *output; // [count][channel_count]
} rp_sampled_row;

typedef struct rp_simd {
    size_t lanes;
    size_t panel_width; // The most columns of one rp_gemm.

    void (*gemm)(const rp_gemm *gemm);
    // Multiplies one row by RP_ROW_STREAMS whole panels, which are `columns` apart in
    // the output and `weights` apart in memory. It is NULL where that is not known to gain.
    void (*gemm_streams)(const rp_gemm *gemm, size_t columns, size_t weights);
    void (*dot)(const rp_gemm *gemm); // This runs along the depth, and suits few columns.

    void (*depthwise)(const rp_window_row *row);
    void (*grouped)(const rp_window_row *row); // This needs at least a vector of channels.
    void (*pool_max)(const rp_window_row *row);
    void (*pool_average)(const rp_window_row *row, const float *counts); // Each pixel has a count.

    // Transforms filters. `taps` is [3][3][count], and each point gets `count` floats, which must
    // be whole vectors.
    void (*winograd_weights)(int size, const float *taps, size_t count, float *points,
                             size_t point_stride);
    // Transforms a tile, and returns whether it is balanced, as backend/balance.h defines that.
    bool (*winograd_input)(int size, const rp_winograd_input *tile);
    void (*winograd_output)(int size, const rp_winograd_output *tile);
    // These two do the same for a tile of a line.
    bool (*winograd_line_input)(const rp_winograd_line *tile);
    void (*winograd_line_output)(const rp_winograd_line *tile);

    // Runs a program on `count` elements. `out` may be one of the inputs.
    void (*evaluate)(const rp_vector_program *program, const float *const *inputs, float *out,
                     size_t count);
    void (*to_float)(rp_dtype dtype, const void *in, float *out, size_t count);
    void (*from_float)(rp_dtype dtype, const float *in, void *out, size_t count);

    // These take the sum, product, minimum or maximum of a row, or of each column.
    float (*reduce_row)(rp_reduction reduction, const float *in, size_t count);
    void (*reduce_columns)(rp_reduction reduction, const float *in, size_t rows, ptrdiff_t stride,
                           size_t columns, float *out);

    void (*normalise_rows)(const rp_normalise_job *job);
    void (*normalise_columns)(const rp_normalise_job *job); // This suits short lines.

    // Sets `out` to the sum, over the taps t, of weights[t] times the row at in + indices[t] *
    // stride.
    void (*blend)(const float *in, ptrdiff_t stride, const int32_t *indices, const float *weights,
                  size_t taps, float *out, size_t count);

    // The first sets the run's scores. The last sets each query's `sums` from its weights.
    void (*score_keys)(const rp_attention_run *run, const float *queries, ptrdiff_t stride);
    // Replaces each score by exp(score - offset), which is at most 1, and returns their sum.
    float (*exponentiate)(float *scores, float offset, size_t count);
    void (*weigh_values)(const rp_attention_run *run, float *sums, ptrdiff_t stride);

    void (*add_taps)(const rp_tap_pair *pair);
    void (*mix_channels)(const rp_sampled_row *row);

    void (*multiply_state)(const rp_state_product *product);
    void (*step_cell)(const rp_cell_row *row);
    void (*reset_state)(const rp_cell_row *row); // Sets a GRU's memory to reset * h.
} rp_simd;

// Returns the pace at which a product of so many rows prefetches one whole panel, or as much of it
// as it can.
static inline size_t rp_gemm_pace(const rp_simd *simd, size_t rows)
{
    size_t pace = RP_DIV_UP(simd->panel_width * sizeof(float), (rows - 1) / RP_TILE_ROWS + 1);
    return RP_MIN(pace, RP_ALIGNMENT);
}

// Each table exists only on its own architecture. The baseline needs no instruction beyond the
// compiler's default.
extern const rp_simd rp_simd_baseline, rp_simd_avx2, rp_simd_avx512, rp_simd_neon;

#endif
