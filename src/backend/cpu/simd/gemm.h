// The float32 matrix product, which keeps one tile of sums in registers at a time.
#ifndef RP_BACKEND_CPU_SIMD_GEMM_H
#define RP_BACKEND_CPU_SIMD_GEMM_H

#include "backend/cpu/simd/by_lane.h"
#include "backend/cpu/simd/functions.h"
#include "backend/cpu/simd/tile.h"

enum {
    DOT_ROWS = 4
};

TEMPLATE void add_rows(const rp_gemm *gemm, const void *const *from, vf *sums, size_t rows,
                       size_t vectors)
{
    UNROLLED
    for (size_t r = 0; r < rows; r++) {
        UNROLLED
        for (size_t v = 0; v < vectors; v++)
            sums[r * vectors + v] +=
                vf_load_some(floats_at(from[r], gemm->output_offset + v * LANES),
                             lanes_of(gemm->columns, v, vectors));
    }
}

TEMPLATE void finish_tile(const rp_gemm *gemm, size_t row, vf *sums, size_t rows, size_t vectors)
{
    void *const *outputs = gemm->outputs + row;
    if (!gemm->bias)
        add_rows(gemm, (const void *const *)outputs, sums, rows, vectors);
    if (gemm->addends)
        add_rows(gemm, gemm->addends + row, sums, rows, vectors);
    if (gemm->slopes) {
        UNROLLED
        for (size_t v = 0; v < vectors; v++) {
            vf slope = vf_load_some(gemm->slopes + gemm->output_offset + v * LANES,
                                    lanes_of(gemm->columns, v, vectors));
            UNROLLED
            for (size_t r = 0; r < rows; r++)
                sums[r * vectors + v] = vf_prelu(sums[r * vectors + v], slope);
        }
    }
    if (gemm->activation)
        activate(gemm->activation, sums, rows * vectors);

    size_t offset = gemm->output_offset, columns = gemm->columns;
    UNROLLED
    for (size_t r = 0; r < rows; r++) {
        float *out = (float *)outputs[r] + offset;
        UNROLLED
        for (size_t v = 0; v < vectors; v++)
            vf_store_some(out + v * LANES, sums[r * vectors + v], lanes_of(columns, v, vectors));
    }
}

TEMPLATE void gemm_tile(const rp_gemm *gemm, size_t row, prefetch *ahead, size_t rows,
                        size_t vectors)
{
    vf sums[RP_TILE_ROWS * PANEL_VECTORS];
    UNROLLED
    for (size_t i = 0; i < rows * vectors; i++)
        sums[i] = gemm->bias ? vf_load(gemm->bias + i % vectors * LANES) : (vf){0};

    const float *weights = gemm->weights;
    const void *const *inputs = gemm->inputs + row;
    size_t end = gemm->input_offset + gemm->depth;
    for (size_t tap = gemm->taps; tap > 0; tap--, inputs += gemm->rows) {
        size_t k = gemm->input_offset;
#if defined(__aarch64__)
        for (; k + LANES <= end; k += LANES)
            weights = multiply_by_lanes(OF_FLOATS, inputs, k * sizeof(float), weights, ahead, sums,
                                        rows, vectors);
#else
        UNROLLED_TWICE
#endif
        for (; k < end; k++, weights += vectors * LANES) {
            prefetch_step(ahead);
            UNROLLED
            for (size_t r = 0; r < rows; r++) {
                UNROLLED
                for (size_t v = 0; v < vectors; v++)
                    sums[r * vectors + v] +=
                        *floats_at(inputs[r], k) * vf_load(weights + v * LANES);
            }
        }
    }
    finish_tile(gemm, row, sums, rows, vectors);
}

TEMPLATE void gemm_panel(const rp_gemm *gemm, size_t vectors)
{
    prefetch ahead = {gemm->upcoming, gemm->upcoming_pace};
    for (size_t row = 0, rows; row < gemm->rows; row += rows) {
        rows = next_tile_rows(gemm->rows - row);
        switch (rows) {
        case 1: gemm_tile(gemm, row, &ahead, 1, vectors); break;
        case 2: gemm_tile(gemm, row, &ahead, 2, vectors); break;
        case 3: gemm_tile(gemm, row, &ahead, 3, vectors); break;
        case 4: gemm_tile(gemm, row, &ahead, 4, vectors); break;
        case 5: gemm_tile(gemm, row, &ahead, 5, vectors); break;
        default: gemm_tile(gemm, row, &ahead, 6, vectors); break;
        }
    }
}

static void simd_gemm(const rp_gemm *gemm)
{
    switch (RP_DIV_UP(gemm->columns, LANES)) {
    case 1: gemm_panel(gemm, 1); break;
#if REGISTERS == 32
    case 2: gemm_panel(gemm, 2); break;
    case 3: gemm_panel(gemm, 3); break;
#endif
    default: gemm_panel(gemm, PANEL_VECTORS); break;
    }
}

#if !defined(__aarch64__)
static void simd_gemm_streams(const rp_gemm *gemm, size_t columns, size_t weights)
{
    vf sums[RP_ROW_STREAMS][PANEL_VECTORS];
    UNROLLED
    for (size_t s = 0; s < RP_ROW_STREAMS; s++) {
        UNROLLED
        for (size_t v = 0; v < PANEL_VECTORS; v++)
            sums[s][v] = gemm->bias ? vf_load(gemm->bias + s * columns + v * LANES) : (vf){0};
    }
    const float *panel = gemm->weights;
    for (size_t tap = 0; tap < gemm->taps; tap++) {
        const float *input = floats_at(gemm->inputs[tap], gemm->input_offset);
        for (size_t k = 0; k < gemm->depth; k++, panel += PANEL_VECTORS * LANES) {
            UNROLLED
            for (size_t s = 0; s < RP_ROW_STREAMS; s++) {
                UNROLLED
                for (size_t v = 0; v < PANEL_VECTORS; v++)
                    sums[s][v] += input[k] * vf_load(panel + s * weights + v * LANES);
            }
        }
    }
    rp_gemm part = *gemm;
    UNROLLED
    for (size_t s = 0; s < RP_ROW_STREAMS; s++, part.output_offset += columns)
        finish_tile(&part, 0, sums[s], 1, PANEL_VECTORS);
}
#endif

TEMPLATE void dot_step(const float *const *inputs, const float *weights, size_t weight_stride,
                       size_t k, size_t lanes, vf *sums, size_t columns)
{
    UNROLLED
    for (size_t r = 0; r < DOT_ROWS; r++) {
        vf x = vf_load_some(inputs[r] + k, lanes);
        UNROLLED
        for (size_t c = 0; c < columns; c++)
            sums[r * columns + c] += x * vf_load_some(weights + c * weight_stride + k, lanes);
    }
}

// A tile that reaches past the last row repeats that row, and does not store the extra sums.
TEMPLATE void dot_tile(const rp_gemm *gemm, size_t row, size_t columns)
{
    vf sums[DOT_ROWS * RP_DOT_COLUMNS] = {0};
    size_t depth = gemm->depth, weight_stride = gemm->taps * depth;
    for (size_t tap = 0; tap < gemm->taps; tap++) {
        const float *inputs[DOT_ROWS];
        UNROLLED
        for (size_t r = 0; r < DOT_ROWS; r++)
            inputs[r] = gemm->inputs[tap * gemm->rows + RP_MIN(row + r, gemm->rows - 1)];
        const float *weights = gemm->weights + tap * depth;
        size_t k = 0;
        for (; k + LANES <= depth; k += LANES)
            dot_step(inputs, weights, weight_stride, k, LANES, sums, columns);
        if (k < depth)
            dot_step(inputs, weights, weight_stride, k, depth - k, sums, columns);
    }

    UNROLLED
    for (size_t r = 0; r < DOT_ROWS; r++) {
        if (row + r >= gemm->rows)
            break;
        vf totals = {0};
        UNROLLED
        for (size_t c = 0; c < columns; c++) {
            totals[c] = vf_sum(sums[r * columns + c]) + gemm->bias[c];
            if (gemm->addends)
                totals[c] += *floats_at(gemm->addends[row + r], gemm->output_offset + c);
        }
        activate(gemm->activation, &totals, 1);
        UNROLLED
        for (size_t c = 0; c < columns; c++)
            ((float *)gemm->outputs[row + r])[gemm->output_offset + c] = totals[c];
    }
}

// This kernel takes the whole depth in one call, so it always has a bias and an activation.
static void simd_dot(const rp_gemm *gemm)
{
    for (size_t row = 0; row < gemm->rows; row += DOT_ROWS) {
        switch (gemm->columns) {
        case 1: dot_tile(gemm, row, 1); break;
        case 2: dot_tile(gemm, row, 2); break;
        default: dot_tile(gemm, row, 3); break;
        }
    }
}

#endif
