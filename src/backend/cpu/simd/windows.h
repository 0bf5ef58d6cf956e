// Depthwise convolution and pooling: vectors run along the channels, over several pixels at once.
// Where the pixels or channels do not divide, the last pass overlaps the one before.
#ifndef RP_BACKEND_CPU_SIMD_WINDOWS_H
#define RP_BACKEND_CPU_SIMD_WINDOWS_H

#include "backend/cpu/simd/functions.h"
#include "base/numbers.h"

enum {
    LONG_PASS = 7,
    SHORT_PASS = 4,
};

// One row of a window whose shape is known: each input is loaded once, for all that use it.
TEMPLATE void slide_taps(const rp_window_row *row, const void *const *pixels, const float *weights,
                         size_t channel, vf *sums, size_t count, size_t taps, size_t stride)
{
    UNROLLED
    for (size_t column = 0; column < (count - 1) * stride + taps; column++) {
        vf x = vf_load(floats_at(pixels[column], channel));
        UNROLLED
        for (size_t tap = 0; tap < taps; tap++) {
            size_t start = column - tap;
            if (tap <= column && start % stride == 0 && start / stride < count)
                sums[start / stride] += x * vf_load(weights + tap * row->channels);
        }
    }
}

TEMPLATE void any_taps(const rp_window_row *row, const void *const *pixels, const float *weights,
                       size_t channel, vf *sums, size_t count, size_t lanes)
{
    for (size_t tap = 0; tap < row->window_width; tap++, pixels += row->dilation) {
        vf weight = vf_load_some(weights + tap * row->channels, lanes);
        UNROLLED
        for (size_t p = 0; p < count; p++)
            sums[p] += weight * vf_load_some(floats_at(pixels[p * row->stride], channel), lanes);
    }
}

// `count` pixels from `x` on. `taps` is 0 for a window of any shape.
TEMPLATE void depthwise_pass(const rp_window_row *shared, size_t x, size_t count, size_t taps,
                             size_t stride)
{
    const rp_window_row row = *shared; // The stores cannot alias a copy.
    size_t lanes = taps ? LANES : RP_MIN(row.channels, LANES);
    for (size_t next = 0; next < row.channels; next += LANES) {
        size_t channel = RP_MIN(next, row.channels - lanes);
        vf sums[LONG_PASS];
        UNROLLED
        for (size_t p = 0; p < count; p++)
            sums[p] = vf_load_some(row.bias + channel, lanes);

        const void *const *pixels = row.pixels + x * row.stride;
        const float *weights = row.weights + channel;
        for (size_t y = 0; y < row.window_rows; y++) {
            if (taps)
                slide_taps(&row, pixels, weights, channel, sums, count, taps, stride);
            else
                any_taps(&row, pixels, weights, channel, sums, count, lanes);
            pixels += row.columns;
            weights += row.window_width * row.channels;
        }

        activate(row.activation, sums, count);
        float *out = row.output + (ptrdiff_t)x * row.output_stride + channel;
        UNROLLED
        for (size_t p = 0; p < count; p++)
            vf_store_some(out + (ptrdiff_t)p * row.output_stride, sums[p], lanes);
    }
}

// For a row of at least SHORT_PASS pixels.
TEMPLATE void depthwise_row(const rp_window_row *row, size_t taps, size_t stride)
{
    for (size_t x = 0; x < row->width;) {
        size_t left = row->width - x;
        if (row->width >= LONG_PASS && left > SHORT_PASS && left != (size_t)2 * SHORT_PASS) {
            depthwise_pass(row, RP_MIN(x, row->width - LONG_PASS), LONG_PASS, taps, stride);
            x += LONG_PASS;
        } else {
            depthwise_pass(row, RP_MIN(x, row->width - SHORT_PASS), SHORT_PASS, taps, stride);
            x += SHORT_PASS;
        }
    }
}

static void simd_depthwise(const rp_window_row *row)
{
    size_t taps = row->channels >= LANES && row->dilation == 1 ? row->window_width : 0;
    if (row->width < SHORT_PASS) {
        for (size_t x = 0; x < row->width; x++)
            depthwise_pass(row, x, 1, 0, 0);
    } else if (taps == 3 && row->stride == 1) {
        depthwise_row(row, 3, 1);
    } else if (taps == 3 && row->stride == 2) {
        depthwise_row(row, 3, 2);
    } else if (taps == 5 && row->stride == 1) {
        depthwise_row(row, 5, 1);
    } else if (taps == 5 && row->stride == 2) {
        depthwise_row(row, 5, 2);
    } else {
        depthwise_row(row, 0, 0);
    }
}

// Takes the maximum if `scales` is NULL.
TEMPLATE void pool_pass(const rp_window_row *shared, const float *scales, size_t x, size_t count,
                        size_t lanes)
{
    const rp_window_row row = *shared;
    for (size_t next = 0; next < row.channels; next += LANES) {
        size_t channel = RP_MIN(next, row.channels - lanes);
        vf results[SHORT_PASS];
        UNROLLED
        for (size_t p = 0; p < count; p++)
            results[p] = vf_splat(scales ? 0 : -INFINITY);

        for (size_t y = 0; y < row.window_rows; y++) {
            const void *const *pixels = row.pixels + y * row.columns + x * row.stride;
            for (size_t tap = 0; tap < row.window_width; tap++, pixels += row.dilation) {
                UNROLLED
                for (size_t p = 0; p < count; p++) {
                    vf value = vf_load_some(floats_at(pixels[p * row.stride], channel), lanes);
                    results[p] = scales ? results[p] + value
                                        : vf_spread_nan(vf_max(results[p], value), value);
                }
            }
        }

        UNROLLED
        for (size_t p = 0; p < count; p++)
            vf_store_some(row.output + (ptrdiff_t)(x + p) * row.output_stride + channel,
                          scales ? results[p] * scales[x + p] : results[p], lanes);
    }
}

TEMPLATE void pool_row(const rp_window_row *row, const float *scales)
{
    if (row->width < SHORT_PASS || row->channels < LANES) {
        for (size_t x = 0; x < row->width; x++)
            pool_pass(row, scales, x, 1, RP_MIN(row->channels, LANES));
    } else {
        for (size_t x = 0; x < row->width; x += SHORT_PASS)
            pool_pass(row, scales, RP_MIN(x, row->width - SHORT_PASS), SHORT_PASS, LANES);
    }
}

static void simd_pool_max(const rp_window_row *row)
{
    pool_row(row, NULL);
}

__attribute__((nonnull)) static void simd_pool_sum(const rp_window_row *row, const float *scales)
{
    pool_row(row, scales);
}

#endif
