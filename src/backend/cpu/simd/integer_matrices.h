// The product of quads of bytes by Arm's i8mm extension. Its one instruction multiplies 2 rows by 2
// columns over a depth of two words, which is twice the work of a dot product.
#ifndef RP_BACKEND_CPU_SIMD_INTEGER_MATRICES_H
#define RP_BACKEND_CPU_SIMD_INTEGER_MATRICES_H

#include "backend/cpu/simd/by_lane.h"
#include "backend/cpu/simd/simd_integer.h"
#include "base/numbers.h"

#if defined(__ARM_FEATURE_MATMUL_INT8)

// Stores the sums of two rows, which the instruction leaves as squares of 2 by 2.
TEMPLATE void store_squares(const int32x4_t *squares, int32_t *out, bool has_second_row,
                            size_t vectors)
{
    UNROLLED
    for (size_t v = 0; v < vectors; v++) {
        int64x2_t left = (int64x2_t)squares[2 * v], right = (int64x2_t)squares[2 * v + 1];
        vst1q_s32(out + v * LANES, (int32x4_t)vzip1q_s64(left, right));
        if (has_second_row)
            vst1q_s32(out + (vectors + v) * LANES, (int32x4_t)vzip2q_s64(left, right));
    }
}

// Multiplies `pairs` of rows from `row` on. If the last pair lacks a row, it has the other twice.
TEMPLATE void multiply_squares(const rp_integer_gemm *gemm, size_t row, prefetch *ahead,
                               size_t pairs, size_t vectors)
{
    const size_t across = 2 * vectors, lead = 2;
    int32x4_t sums[RP_TILE_ROWS * PANEL_VECTORS] = {0};
    const int32_t *inputs[RP_TILE_ROWS], *weights = gemm->weights;
    UNROLLED
    for (size_t r = 0; r < 2 * pairs; r++)
        inputs[r] = gemm->inputs + RP_MIN(row + r, gemm->rows - 1) * gemm->words;

    for (size_t k = 0, words = gemm->words; k < words; k += 2, weights += across * LANES) {
        int32x4_t x[RP_TILE_ROWS / 2];
        vf w[2 * PANEL_VECTORS];
        UNROLLED
        for (size_t p = 0; p < pairs; p++)
            x[p] = vcombine_s32(vld1_s32(inputs[2 * p] + k), vld1_s32(inputs[2 * p + 1] + k));
        UNROLLED
        for (size_t i = 0; i < lead; i++)
            w[i] = load_in_order(weights + i * LANES);
        UNROLLED
        for (size_t i = 0; i < across; i++) {
            if (i + lead < across)
                w[i + lead] = load_in_order(weights + (i + lead) * LANES);
            UNROLLED
            for (size_t p = 0; p < pairs; p++)
                __asm__ volatile("smmla %0.4s, %1.16b, %2.16b"
                                 : "+w"(sums[p * across + i])
                                 : "w"(x[p]), "w"(w[i]));
            if (i % vectors == 0)
                prefetch_step(ahead);
        }
    }
    UNROLLED
    for (size_t p = 0; p < pairs; p++)
        store_squares(sums + p * across, gemm->sums + (row + 2 * p) * vectors * LANES,
                      row + 2 * p + 1 < gemm->rows, vectors);
}

TEMPLATE void multiply_matrices(const rp_integer_gemm *gemm, size_t vectors)
{
    prefetch ahead = {gemm->upcoming, gemm->upcoming_pace};
    for (size_t row = 0; row < gemm->rows; row += RP_TILE_ROWS) {
        switch (RP_DIV_UP(gemm->rows - row, 2)) {
        case 1: multiply_squares(gemm, row, &ahead, 1, vectors); break;
        case 2: multiply_squares(gemm, row, &ahead, 2, vectors); break;
        default: multiply_squares(gemm, row, &ahead, 3, vectors); break;
        }
    }
}

#endif

#endif
