// Attention for a few queries. Each key or value is loaded once for a whole tile of them.
#ifndef RP_BACKEND_CPU_SIMD_ATTENTION_H
#define RP_BACKEND_CPU_SIMD_ATTENTION_H

#include "backend/cpu/simd/rows.h"
#include "backend/cpu/simd/simd.h"

enum {
    TILE_QUERIES = 4,
    TILE_KEYS = 2,
    VALUE_VECTORS = REGISTERS / 8,
    LONE_VALUE_VECTORS = 8, // A single query has the registers to read more of a row in one pass.
    // A cache comes from memory. The hardware's own prefetching stops at the end of each page, so
    // the loops ask for the rows this far ahead.
    ROWS_AHEAD = 8,
};

TEMPLATE void prefetch_row(const rp_attention_run *run, const float *place)
{
    // The row may lie past the end, where arithmetic on a pointer would be undefined.
    uintptr_t ahead = (uintptr_t)place + (uintptr_t)run->row_stride * ROWS_AHEAD * sizeof(float);
    __builtin_prefetch((const void *)ahead); // NOLINT(performance-no-int-to-ptr)
}

// A tile that reaches past the last key repeats that key.
TEMPLATE void score_tile(const rp_attention_run *run, const float *queries, ptrdiff_t stride,
                         float *scores, ptrdiff_t rows)
{
    for (size_t n = 0; n < run->count; n += TILE_KEYS) {
        ptrdiff_t keys[TILE_KEYS];
        UNROLLED
        for (size_t k = 0; k < TILE_KEYS; k++)
            keys[k] = (ptrdiff_t)RP_MIN(n + k, run->count - 1);
        vf sums[TILE_KEYS][TILE_QUERIES] = {0};
        for (size_t i = 0; i < run->size; i += LANES) {
            UNROLLED
            for (size_t k = 0; k < TILE_KEYS; k++) {
                const float *place = run->rows + keys[k] * run->row_stride + i;
                prefetch_row(run, place);
                vf key = vf_load_some(place, run->size - i);
                UNROLLED
                for (ptrdiff_t r = 0; r < rows; r++)
                    sums[k][r] += key * vf_load_some(queries + r * stride + i, run->size - i);
            }
        }
        UNROLLED
        for (ptrdiff_t i = 0; i < TILE_KEYS * rows; i++)
            scores[i % rows * run->score_stride + keys[i / rows]] =
                vf_sum(sums[i / rows][i % rows]);
    }
}

static void simd_score_keys(const rp_attention_run *run, const float *queries, ptrdiff_t stride)
{
    for (ptrdiff_t r = 0; r < (ptrdiff_t)run->queries; r += TILE_QUERIES) {
        const float *first = queries + r * stride;
        float *scores = run->scores + r * run->score_stride;
        switch ((ptrdiff_t)run->queries - r) {
        case 1: score_tile(run, first, stride, scores, 1); break;
        case 2: score_tile(run, first, stride, scores, 2); break;
        case 3: score_tile(run, first, stride, scores, 3); break;
        default: score_tile(run, first, stride, scores, TILE_QUERIES); break;
        }
    }
}

static float simd_exponentiate(float *scores, float offset, size_t count)
{
    return sum_exponentials(scores, offset, scores, count);
}

// Sums `vectors` vectors of the values, from `column` on. Only the last may be partly filled.
TEMPLATE void weigh_columns(const rp_attention_run *run, const float *weights, size_t column,
                            float *out, ptrdiff_t stride, ptrdiff_t rows, size_t vectors)
{
    size_t lanes = vectors > 1 ? LANES : run->size - column;
    vf sums[TILE_QUERIES][LONE_VALUE_VECTORS] = {0};
    for (ptrdiff_t n = 0; n < (ptrdiff_t)run->count; n++) {
        UNROLLED
        for (size_t v = 0; v < vectors; v++) {
            const float *place = run->rows + n * run->row_stride + column + v * LANES;
            prefetch_row(run, place);
            vf value = vf_load_some(place, lanes);
            UNROLLED
            for (ptrdiff_t r = 0; r < rows; r++)
                sums[r][v] += weights[r * run->score_stride + n] * value;
        }
    }
    UNROLLED
    for (ptrdiff_t r = 0; r < rows; r++) {
        UNROLLED
        for (size_t v = 0; v < vectors; v++)
            vf_store_some(out + r * stride + column + v * LANES, sums[r][v], lanes);
    }
}

TEMPLATE void weigh_tile(const rp_attention_run *run, const float *weights, float *out,
                         ptrdiff_t stride, ptrdiff_t rows)
{
    const size_t width = (size_t)VALUE_VECTORS * LANES;
    const size_t lone_width = (size_t)LONE_VALUE_VECTORS * LANES;
    size_t column = 0;
    for (; rows == 1 && column + lone_width <= run->size; column += lone_width)
        weigh_columns(run, weights, column, out, stride, 1, LONE_VALUE_VECTORS);
    for (; column + width <= run->size; column += width)
        weigh_columns(run, weights, column, out, stride, rows, VALUE_VECTORS);
    for (; column < run->size; column += LANES)
        weigh_columns(run, weights, column, out, stride, rows, 1);
}

static void simd_weigh_values(const rp_attention_run *run, float *sums, ptrdiff_t stride)
{
    for (ptrdiff_t r = 0; r < (ptrdiff_t)run->queries; r += TILE_QUERIES) {
        const float *weights = run->scores + r * run->score_stride;
        float *out = sums + r * stride;
        switch ((ptrdiff_t)run->queries - r) {
        case 1: weigh_tile(run, weights, out, stride, 1); break;
        case 2: weigh_tile(run, weights, out, stride, 2); break;
        case 3: weigh_tile(run, weights, out, stride, 3); break;
        default: weigh_tile(run, weights, out, stride, TILE_QUERIES); break;
        }
    }
}

#endif
