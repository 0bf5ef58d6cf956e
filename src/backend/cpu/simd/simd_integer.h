// The inner loops of quantised products and integer maps, as one table for each instruction set.
//
// The matrix product works on 32-bit words, each holding a pair of int16 or a quad of bytes that
// are neighbours in depth.
#ifndef RP_BACKEND_CPU_SIMD_SIMD_INTEGER_H
#define RP_BACKEND_CPU_SIMD_SIMD_INTEGER_H

#include "backend/cpu/simd/simd.h"

// Dense rows times one panel of weights.
typedef struct rp_integer_gemm {
    size_t rows, words;
    size_t columns;         // The columns fill whole vectors.
    const int32_t *inputs;  // [rows][words]
    const int32_t *weights; // [words][columns]
    int32_t *sums;          // [rows][columns]
    const void *upcoming;   // These two are as in rp_gemm.
    size_t upcoming_pace;
} rp_integer_gemm;

// The numbers that rp_requantisation needs of each channel, as rows of a table.
typedef enum rp_channel_number {
    RP_CHANNEL_BIAS,
    RP_CHANNEL_MULTIPLIER, // This is in fixed point, or holds the bits of a float.
    RP_CHANNEL_SHIFT,
    RP_CHANNEL_NUMBERS,
} rp_channel_number;

// Turns sums into outputs. The sums and the numbers may be read to the end of a vector.
typedef struct rp_requantisation {
    size_t rows, columns;
    const void *sums;
    size_t sum_stride;
    bool are_floats; // Whether the sums are whole numbers in float32, and not int32.
    const int32_t *numbers;
    size_t number_stride;
    const rp_quantised_params *params;
    bool is_raw; // Whether the outputs are int32, and only get the bias.
    void *const *outputs;
    size_t output_offset;
} rp_requantisation;

// In a dynamic matmul, the same rows of the table hold these. The last two are the bits of floats.
enum {
    RP_CHANNEL_WEIGHT_SUM,
    RP_CHANNEL_REAL_SCALE,
    RP_CHANNEL_REAL_BIAS,
};

// A byte q stands for (q - zero) * scale.
typedef struct rp_byte_side {
    rp_dtype dtype;
    int32_t zero;
    float scale;
} rp_byte_side;

typedef struct rp_byte_sum {
    rp_byte_side inputs[2], output;
    float least; // The sum, over the output's scale, is raised to this.
} rp_byte_sum;

typedef struct rp_simd_integer {
    size_t lanes, panel_width;
    // Whether a vector of weight pairs holds all their first halves and then all their second.
    bool has_split_pairs;
    double quad_cost;      // The time that a word of quads takes, over that of a word of pairs.
    bool has_narrow_quads; // Whether no weight of a quad may be -128.
    rp_dtype quad_input;   // The type of a quad's inputs. Its weights are int8.
    // How many words of quads are multiplied at once. A row's words are a multiple of this, and a
    // column's weights lie together for so many: [words / quad_words][columns][quad_words].
    size_t quad_words;

    void (*multiply_pairs)(const rp_integer_gemm *gemm);
    void (*multiply_quads)(const rp_integer_gemm *gemm);
    // Multiplies an even number of words of quads, whose weights must be small: see
    // matmul/spills.h. It is NULL where that would gain nothing.
    void (*multiply_small_quads)(const rp_integer_gemm *gemm);
    // Does the same for one row and RP_ROW_STREAMS whole panels, which are `columns` apart.
    void (*multiply_small_streams)(const rp_integer_gemm *gemm, size_t columns);

    // These three convert bytes of `dtype`. The first two subtract `zero`. The last adds or
    // subtracts 128, if that is needed to give the bytes the type `quad_input`.
    void (*centre_to_pairs)(rp_dtype dtype, int32_t zero, const void *in, int16_t *out,
                            size_t count);
    void (*centre_to_floats)(rp_dtype dtype, int32_t zero, const void *in, float *out,
                             size_t count);
    void (*shift_to_quads)(rp_dtype dtype, const void *in, uint8_t *out, size_t count);

    void (*requantise)(const rp_requantisation *job);

    // These two are the ends of a dynamic matmul. The first gives uint8. The second gives float32,
    // and its `zero` is what the multiplied inputs still hold of their zero point.
    void (*quantise)(const float *in, float step, int32_t zero, uint8_t *out, size_t count);
    void (*dequantise)(const rp_requantisation *job, float step, int32_t zero);

    // These are the transforms of F(2,3). The input is 4x4 pixels, whose channels fill at least a
    // vector of int16, and each point gets the channels as pairs. Each of the output's points has
    // `count` elements, and so has each of its 2x2 rows of sums.
    void (*winograd_input)(rp_dtype dtype, int32_t zero, const void *const *pixels, size_t channels,
                           int32_t *points, size_t point_stride);
    void (*winograd_output)(const int32_t *points, size_t point_stride, size_t count,
                            int32_t *sums);

    // Multiplies one row, [depth], by weights, [depth][columns]. The sums wrap.
    void (*multiply_row)(const int32_t *in, const int32_t *weights, size_t depth, size_t columns,
                         int32_t *out);

    // Adds quantised bytes, and rounds after each step as float32 does.
    void (*add_bytes)(const rp_byte_sum *sum, const uint8_t *a, const uint8_t *b, uint8_t *out,
                      size_t count);
    // Sets each output to table[low + 256 * high]. `high` may be NULL.
    void (*look_up)(const uint8_t *table, const uint8_t *low, const uint8_t *high, uint8_t *out,
                    size_t count);

    void (*widen)(rp_dtype dtype, const void *in, int64_t *out, size_t count);
    void (*narrow)(rp_dtype dtype, const int64_t *in, void *out, size_t count);
    // Runs one step of a program. The arrays are whole vectors, and `out` may be an operand.
    void (*sweep)(rp_op op, const int64_t *a, const int64_t *b, const int64_t *c, int64_t *out,
                  size_t count);
} rp_simd_integer;

extern const rp_simd_integer rp_integer_baseline, rp_integer_avx2, rp_integer_avx_vnni,
    rp_integer_avx512, rp_integer_avx512_vnni, rp_integer_neon, rp_integer_neon_dot,
    rp_integer_neon_i8mm;

#endif
