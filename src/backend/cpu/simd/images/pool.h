// Pooling. Vectors run along the channels, over several pixels at once. Where the pixels or the
// channels do not divide evenly, the last pass overlaps the one before.
#ifndef RP_BACKEND_CPU_SIMD_IMAGES_POOL_H
#define RP_BACKEND_CPU_SIMD_IMAGES_POOL_H

#include "backend/cpu/simd/functions.h"
#include "base/numbers.h"

enum {
    POOL_PASS = 4 // The pixels that are pooled at once.
};

// Pools `count` pixels from `x` on. It averages them, or takes the maximum if `counts` is NULL.
TEMPLATE void pool_pass(const rp_window_row *shared, const float *counts, size_t x, size_t count,
                        size_t lanes)
{
    const rp_window_row row = *shared;
    for (size_t next = 0; next < row.channels; next += LANES) {
        size_t channel = RP_MIN(next, row.channels - lanes);
        vf results[POOL_PASS];
        UNROLLED
        for (size_t p = 0; p < count; p++)
            results[p] = vf_splat(counts ? 0 : -INFINITY);

        for (size_t y = 0; y < row.window_rows; y++) {
            const void *const *pixels = row.pixels + y * row.columns + x * row.stride;
            for (size_t tap = 0; tap < row.window_width; tap++, pixels += row.dilation) {
                UNROLLED
                for (size_t p = 0; p < count; p++) {
                    vf value = vf_load_some(floats_at(pixels[p * row.stride], channel), lanes);
                    results[p] = counts ? results[p] + value
                                        : vf_spread_nan(vf_max(results[p], value), value);
                }
            }
        }

        UNROLLED
        for (size_t p = 0; p < count; p++)
            vf_store_some(row.output + (ptrdiff_t)(x + p) * row.output_stride + channel,
                          counts ? results[p] / counts[x + p] : results[p], lanes);
    }
}

TEMPLATE void pool_row(const rp_window_row *row, const float *counts)
{
    if (row->width < POOL_PASS || row->channels < LANES) {
        for (size_t x = 0; x < row->width; x++)
            pool_pass(row, counts, x, 1, RP_MIN(row->channels, LANES));
    } else {
        for (size_t x = 0; x < row->width; x += POOL_PASS)
            pool_pass(row, counts, RP_MIN(x, row->width - POOL_PASS), POOL_PASS, LANES);
    }
}

static void simd_pool_max(const rp_window_row *row)
{
    pool_row(row, NULL);
}

__attribute__((nonnull)) static void simd_pool_average(const rp_window_row *row,
                                                       const float *counts)
{
    pool_row(row, counts);
}

#endif
