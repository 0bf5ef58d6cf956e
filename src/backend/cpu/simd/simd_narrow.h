// The inner loops of products by narrow weights, as one table for each instruction set. A panel is
// as backend/weights/narrow.h describes, and as wide as one of rp_simd.
#ifndef RP_BACKEND_CPU_SIMD_SIMD_NARROW_H
#define RP_BACKEND_CPU_SIMD_SIMD_NARROW_H

#include "backend/weights/narrow.h"

// A run of one row's inputs, rounded to bytes. Each stands for its int8 times the scale.
typedef struct rp_byte_run {
    int32_t quads[RP_NARROW_RUN / 4];
    float scale;
    float sum; // Of the bytes.
} rp_byte_run;

// Rows times one panel, plus its bias. Each row of inputs is padded with zeros to whole blocks.
typedef struct rp_narrow_product {
    const rp_narrow_layout *layout;
    const uint8_t *panel;
    size_t rows, columns;
    const void *inputs; // Dense rows of floats, or of runs.
    void *const *outputs;
    size_t output_offset;
} rp_narrow_product;

typedef struct rp_simd_narrow {
    bool widens_halves; // Whether the next two can take halves.

    // This unpacks the weights in registers, once for each row.
    void (*multiply_floats)(const rp_narrow_product *product);
    // Writes the weights from the depth `start` up to `end`, as rp_gemm takes them for so many
    // columns. `start` is a multiple of RP_NARROW_RUN, and `out` has room up to the next multiple.
    void (*unpack)(const rp_narrow_layout *layout, const uint8_t *panel, size_t start, size_t end,
                   size_t columns, float *out);

    // The widest codes that multiply_bytes() takes, or 0. Their blocks must be whole runs.
    size_t widest_codes;
    // Rounds `count` floats, and fills the rest of `runs` with zeros. A run that has a NaN or an
    // infinity gets NaN as its scale.
    void (*round_to_bytes)(const float *in, size_t count, rp_byte_run *out, size_t runs);
    void (*multiply_bytes)(const rp_narrow_product *product);
} rp_simd_narrow;

extern const rp_simd_narrow rp_narrow_baseline, rp_narrow_avx2, rp_narrow_avx_vnni,
    rp_narrow_avx512, rp_narrow_avx512_vnni, rp_narrow_neon, rp_narrow_neon_dot,
    rp_narrow_neon_i8mm;

#endif
