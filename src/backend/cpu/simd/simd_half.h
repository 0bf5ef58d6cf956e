// The inner loops that multiply halves, for a session in fp16 on a processor that has such
// arithmetic. Tensors stay float32: a kernel narrows its inputs, multiplies, and finishes the sums.
//
// Whatever halves cannot hold ends as a sum that is not finite, which `finish` reports. The caller
// then does that work again in float32.
#ifndef RP_BACKEND_CPU_SIMD_SIMD_HALF_H
#define RP_BACKEND_CPU_SIMD_SIMD_HALF_H

#include "backend/cpu/simd/simd.h"

enum {
    RP_HALF_LANES = 8,
    RP_HALF_PANEL_WIDTH = 32,
    // The most products that are summed as halves, before their sum is carried into float32. The
    // relative error of a product grows with the square root of this, and is about 1e-3 at 64.
    RP_HALF_RUN = 64,
};

typedef uint16_t rp_half; // The bits of one.

// Rows of floats that become halves. Each is `taps` runs of `depth` floats, as in rp_gemm.
typedef struct rp_narrowing {
    size_t rows, taps, depth;
    const void *const *inputs; // [taps][rows]
    // Each run is followed by zeros up to a whole vector, unless the next run overwrites them.
    rp_half *output;
    size_t row_stride, tap_stride;
} rp_narrowing;

// Dense rows times one panel of weights.
typedef struct rp_half_gemm {
    size_t rows;
    size_t depth, columns;  // Both are whole vectors of halves.
    const rp_half *inputs;  // [rows][depth]
    const rp_half *weights; // [depth][columns]
    float *sums;
    size_t sum_stride;
    const void *upcoming; // These two are as in rp_gemm.
    size_t upcoming_pace;
} rp_half_gemm;

// Turns sums into outputs: activation(sum * scale + bias + addend), with a scale and a bias for
// each column. Those and the sums may be read to the end of a vector of halves.
typedef struct rp_half_sums {
    size_t rows, columns;
    const void *sums;
    size_t sum_stride;
    bool are_halves; // Otherwise the sums are floats.
    const float *scales, *bias;
    void *const *outputs;       // [rows]
    const void *const *addends; // [rows], or NULL.
    size_t output_offset;       // It applies to the addends too.
    const rp_activation *activation;
} rp_half_sums;

typedef struct rp_simd_half {
    // Narrows `columns` of weights, [depth][columns], whose number is whole vectors of halves. A
    // column of small weights is first raised by a power of two, so that its products do not
    // underflow, and `scales` receives the factors that undo that.
    void (*narrow_weights)(const float *weights, size_t depth, size_t columns, rp_half *out,
                           float *scales);
    // A row that is too faint for halves, and is not all zeros, becomes NaN.
    void (*narrow)(const rp_narrowing *job);

    void (*multiply)(const rp_half_gemm *gemm);
    // As rp_simd.depthwise, where each float of the row's operands and output stands for two
    // halves. The window has at most RP_HALF_RUN taps.
    void (*depthwise)(const rp_window_row *row);

    // Returns false, with the outputs undefined, if a sum is not finite.
    bool (*finish)(const rp_half_sums *job);
} rp_simd_half;

extern const rp_simd_half rp_half_neon; // It exists only on AArch64.

#endif
