// The product of quads of bytes, on processors that have no instruction for it.
#ifndef RP_BACKEND_CPU_SIMD_INTEGER_QUADS_H
#define RP_BACKEND_CPU_SIMD_INTEGER_QUADS_H

#include "backend/cpu/simd/simd_integer.h"
#include "backend/cpu/simd/tile.h"
#include "backend/cpu/simd/vector_integer.h"

#if defined(__ARM_NEON)

enum {
    QUAD_ROWS = 2
};

// NEON multiplies eight bytes in the time of four int16. Two products fit in an int16 unless both
// weights are -128. Each half of a vector of weights has its own sums, two lanes for a column.
TEMPLATE void add_quad_words(const int32_t *inputs, size_t row_stride, const int32_t *weights,
                             size_t words, vi *sums, size_t rows, size_t vectors)
{
    UNROLLED
    for (size_t i = 0; i < 2 * vectors * rows; i++) {
        const int32_t *x = inputs + i % rows * row_stride;
        const int8_t *w = (const int8_t *)weights + i / rows * sizeof(int8x8_t);
        int16x8_t products = vmull_s8(vld1_s8(w), vreinterpret_s8_s32(vld1_dup_s32(x)));
        if (words == 2)
            products = vmlal_s8(products, vld1_s8(w + vectors * sizeof(vi)),
                                vreinterpret_s8_s32(vld1_dup_s32(x + 1)));
        sums[i] = vpadalq_s16(sums[i], products);
    }
}

TEMPLATE void emulate_tile(const rp_integer_gemm *gemm, size_t row, size_t rows, size_t vectors)
{
    vi sums[2 * PANEL_VECTORS * QUAD_ROWS] = {0};
    const int32_t *inputs = gemm->inputs + row * gemm->words, *weights = gemm->weights;
    size_t left = gemm->words;
    for (; left >= 2; left -= 2, inputs += 2, weights += 2 * vectors * LANES)
        add_quad_words(inputs, gemm->words, weights, 2, sums, rows, vectors);
    if (left)
        add_quad_words(inputs, gemm->words, weights, 1, sums, rows, vectors);
    UNROLLED
    for (size_t i = 0; i < 2 * vectors * rows; i++)
        vst1_s32(gemm->sums + (row + i % rows) * vectors * LANES + i / rows * 2,
                 vpadd_s32(vget_low_s32(sums[i]), vget_high_s32(sums[i])));
}

TEMPLATE void emulate_quads(const rp_integer_gemm *gemm, size_t vectors)
{
    size_t row = 0;
    for (; row + QUAD_ROWS <= gemm->rows; row += QUAD_ROWS)
        emulate_tile(gemm, row, QUAD_ROWS, vectors);
    if (row < gemm->rows)
        emulate_tile(gemm, row, 1, vectors);
}

#else

#if defined(__AVX2__)
// x86's product of bytes saturates. So each input is split into two groups of four bits, whose
// products are small enough that an int16 can sum several.
TEMPLATE void add_quad_run(const int32_t *inputs, const int32_t *weights, size_t words, vi *sums,
                           size_t vectors)
{
    vi quads = (vi)vf_load_some((const float *)inputs, words);
    int32_t halves[2][LANES];
    vf_store((float *)halves[0], (vf)(quads & 0x0f0f0f0f));
    vf_store((float *)halves[1], (vf)(quads >> 4 & 0x0f0f0f0f));
    __asm__("" : "+m"(halves)); // A broadcast costs less from memory.
    vs low[PANEL_VECTORS] = {0}, high[PANEL_VECTORS] = {0};
    UNROLLED
    for (size_t k = 0; k < words; k++) {
        UNROLLED
        for (size_t v = 0; v < vectors; v++) {
            vi w = vi_load(weights + (k * vectors + v) * LANES);
            PIN(w); // Without this, GCC loads the weights twice.
            low[v] += vs_dot_bytes(vi_splat(halves[0][k]), w);
            high[v] += vs_dot_bytes(vi_splat(halves[1][k]), w);
            PIN(low[v]); // Without these, GCC puts off the additions, and spills.
            PIN(high[v]);
        }
    }
    UNROLLED
    for (size_t v = 0; v < vectors; v++) {
        sums[v] = vi_dot_pairs(sums[v], &(int32_t){0x00010001}, (vi)low[v]);
        sums[v] = vi_dot_pairs(sums[v], &(int32_t){0x00100010}, (vi)high[v]);
    }
}
#else
// The product of two bytes fits in an int16.
TEMPLATE void add_quad_run(const int32_t *inputs, const int32_t *weights, size_t words, vi *sums,
                           size_t vectors)
{
    typedef uint16_t unsigned_lanes __attribute__((vector_size(sizeof(vs))));
    const int32_t ones = 0x00010001;
    for (size_t k = 0; k < words; k++) {
        vs x = (vs)vi_splat(inputs[k]);
        UNROLLED
        for (size_t v = 0; v < vectors; v++) {
            vs w = (vs)vi_load(weights + (k * vectors + v) * LANES);
            vs even = (x & 0xff) * ((vs)((unsigned_lanes)w << 8) >> 8);
            sums[v] = vi_dot_pairs(sums[v], &ones, (vi)even);
            sums[v] = vi_dot_pairs(sums[v], &ones, (vi)((x >> 8 & 0xff) * (w >> 8)));
        }
    }
}
#endif

TEMPLATE void emulate_quads(const rp_integer_gemm *gemm, size_t vectors)
{
    const size_t run = 8; // So many words make 16 products of 15 and -128, which fit in an int16.
    for (size_t row = 0; row < gemm->rows; row++) {
        const int32_t *inputs = gemm->inputs + row * gemm->words, *weights = gemm->weights;
        vi sums[PANEL_VECTORS] = {0};
        size_t left = gemm->words;
        for (; left >= run; left -= run, inputs += run, weights += run * vectors * LANES)
            add_quad_run(inputs, weights, run, sums, vectors);
        for (; left > 0; left--, inputs++, weights += vectors * LANES)
            add_quad_run(inputs, weights, 1, sums, vectors);
        UNROLLED
        for (size_t v = 0; v < vectors; v++)
            vf_store((float *)gemm->sums + (row * vectors + v) * LANES, (vf)sums[v]);
    }
}

#endif

#if defined(__AVX2__) && !HAS_QUADS

enum {
    SMALL_QUAD_ROWS = 4
};

// With small weights, the products of two words neither saturate nor overflow an int16, and so are
// widened together.
TEMPLATE vi add_small_words(vi sums, const int32_t *inputs, const int32_t *weights, size_t vectors)
{
    vs both = vs_dot_bytes(vi_splat(inputs[0]), vi_load(weights)) +
              vs_dot_bytes(vi_splat(inputs[1]), vi_load(weights + vectors * LANES));
    return vi_dot_pairs(sums, &(int32_t){0x00010001}, (vi)both);
}

TEMPLATE void multiply_small_tile(const rp_integer_gemm *gemm, size_t row, prefetch *ahead,
                                  size_t rows, size_t vectors)
{
    vi sums[SMALL_QUAD_ROWS * PANEL_VECTORS];
    UNROLLED
    for (size_t i = 0; i < rows * vectors; i++)
        sums[i] = (vi){0};

    size_t words = gemm->words;
    const int32_t *inputs = gemm->inputs + row * words, *weights = gemm->weights;
    for (size_t k = 0; k < words; k += 2, weights += 2 * vectors * LANES) {
        prefetch_step(ahead);
        prefetch_step(ahead);
        UNROLLED
        for (size_t i = 0; i < rows * vectors; i++) {
            sums[i] = add_small_words(sums[i], inputs + i / vectors * words + k,
                                      weights + i % vectors * LANES, vectors);
            PIN(sums[i]);
        }
    }

    UNROLLED
    for (size_t i = 0; i < rows * vectors; i++)
        vf_store((float *)gemm->sums + (row * vectors + i) * LANES, (vf)sums[i]);
}

TEMPLATE void multiply_small_panel(const rp_integer_gemm *gemm, size_t vectors)
{
    prefetch ahead = {gemm->upcoming, gemm->upcoming_pace};
    size_t row = 0;
    for (; row + SMALL_QUAD_ROWS <= gemm->rows; row += SMALL_QUAD_ROWS)
        multiply_small_tile(gemm, row, &ahead, SMALL_QUAD_ROWS, vectors);
    if ((gemm->rows - row) & 2)
        multiply_small_tile(gemm, row, &ahead, 2, vectors);
    if ((gemm->rows - row) & 1)
        multiply_small_tile(gemm, gemm->rows - 1, &ahead, 1, vectors);
}

static void multiply_small_streams(const rp_integer_gemm *gemm, size_t columns)
{
    vi sums[RP_ROW_STREAMS * PANEL_VECTORS] = {0};
    const size_t words = gemm->words;
    const int32_t *panel = gemm->weights;
    for (size_t k = 0; k < words; k += 2, panel += 2 * LANES * PANEL_VECTORS) {
        UNROLLED
        for (size_t i = 0; i < RP_COUNT_OF(sums); i++) {
            size_t at = i / PANEL_VECTORS * columns * words + i % PANEL_VECTORS * LANES;
            sums[i] = add_small_words(sums[i], gemm->inputs + k, panel + at, PANEL_VECTORS);
        }
    }
    UNROLLED
    for (size_t i = 0; i < RP_COUNT_OF(sums); i++)
        vf_store((float *)gemm->sums + i / PANEL_VECTORS * columns + i % PANEL_VECTORS * LANES,
                 (vf)sums[i]);
}

static void multiply_small_quads(const rp_integer_gemm *gemm)
{
    switch (gemm->columns / LANES) {
    case 1: multiply_small_panel(gemm, 1); break;
#if REGISTERS == 32
    case 2: multiply_small_panel(gemm, 2); break;
    case 3: multiply_small_panel(gemm, 3); break;
#endif
    default: multiply_small_panel(gemm, PANEL_VECTORS); break;
    }
}

#endif

#endif
