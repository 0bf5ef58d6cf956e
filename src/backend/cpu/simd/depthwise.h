// Depthwise and grouped convolution. Vectors run along the channels, over several pixels at once.
// Where the pixels or the channels do not divide evenly, the last pass overlaps the one before.
#ifndef RP_BACKEND_CPU_SIMD_DEPTHWISE_H
#define RP_BACKEND_CPU_SIMD_DEPTHWISE_H

#include "backend/cpu/simd/functions.h"
#include "base/numbers.h"

enum {
    LONG_PASS = 7,
    SHORT_PASS = 4,
};

// The shape of window that one copy of the kernel is compiled for.
typedef struct window_form {
    size_t taps, stride; // These are along a row, and 0 allows any.
    size_t group;        // This is the channels in a group, and 0 allows any but 1.
} window_form;

// In half.c, each lane holds two channels as halves, and this is the only step that differs.
TEMPLATE vf add_product(vf sum, vf a, vf b)
{
#if defined(LANES_HOLD_HALVES)
    return (vf)vfmaq_f16((float16x8_t)sum, (float16x8_t)a, (float16x8_t)b);
#else
    return sum + a * b;
#endif
}

// Loads what each lane's output reads of a pixel, which is input `member` of that lane's group.
TEMPLATE vf load_inputs(const rp_window_row *row, const void *pixel, size_t channel, size_t member,
                        size_t lanes, window_form form)
{
    const float *from = floats_at(pixel, channel);
    return form.group == 1 ? vf_load_some(from, lanes)
                           : vf_load_of_groups(from, form.group ? form.group : row->group, member);
}

// Adds one row of a window whose shape is known. Each input is loaded once, for all the outputs
// that use it.
TEMPLATE void slide_taps(const rp_window_row *row, const void *const *pixels, const float *weights,
                         size_t channel, size_t member, vf *sums, size_t count, window_form form)
{
    size_t tap_stride = (form.group ? form.group : row->group) * row->channels;
    UNROLLED
    for (size_t column = 0; column < (count - 1) * form.stride + form.taps; column++) {
        vf x = load_inputs(row, pixels[column], channel, member, LANES, form);
        UNROLLED
        for (size_t tap = 0; tap < form.taps; tap++) {
            size_t start = column - tap;
            if (tap <= column && start % form.stride == 0 && start / form.stride < count)
                sums[start / form.stride] =
                    add_product(sums[start / form.stride], x, vf_load(weights + tap * tap_stride));
        }
    }
}

TEMPLATE void any_taps(const rp_window_row *row, const void *const *pixels, const float *weights,
                       size_t channel, size_t member, vf *sums, size_t count, size_t lanes,
                       window_form form)
{
    for (size_t tap = 0; tap < row->window_width; tap++, pixels += row->dilation) {
        vf weight = vf_load_some(weights + tap * row->group * row->channels, lanes);
        UNROLLED
        for (size_t p = 0; p < count; p++)
            sums[p] = add_product(
                sums[p], weight,
                load_inputs(row, pixels[p * row->stride], channel, member, lanes, form));
    }
}

// Computes `count` output pixels from `x` on.
TEMPLATE void convolve_pass(const rp_window_row *shared, size_t x, size_t count, window_form form)
{
    const rp_window_row row = *shared; // The stores cannot alias a copy.
    size_t lanes = form.taps || form.group != 1 ? LANES : RP_MIN(row.channels, LANES);
    size_t group = form.group ? form.group : row.group;
    for (size_t next = 0; next < row.channels; next += LANES) {
        size_t channel = RP_MIN(next, row.channels - lanes);
        vf sums[LONG_PASS];
        UNROLLED
        for (size_t p = 0; p < count; p++)
            sums[p] = vf_load_some(row.bias + channel, lanes);

        const void *const *pixels = row.pixels + x * row.stride;
        const float *weights = row.weights + channel;
        for (size_t y = 0; y < row.window_rows; y++) {
            for (size_t member = 0; member < group; member++) {
                const float *own = weights + member * row.channels;
                if (form.taps)
                    slide_taps(&row, pixels, own, channel, member, sums, count, form);
                else
                    any_taps(&row, pixels, own, channel, member, sums, count, lanes, form);
            }
            pixels += row.columns;
            weights += row.window_width * group * row.channels;
        }

        activate(row.activation, sums, count);
        float *out = row.output + (ptrdiff_t)x * row.output_stride + channel;
        UNROLLED
        for (size_t p = 0; p < count; p++)
            vf_store_some(out + (ptrdiff_t)p * row.output_stride, sums[p], lanes);
    }
}

// Computes a row of at least SHORT_PASS pixels.
TEMPLATE void convolve_row(const rp_window_row *row, window_form form)
{
    for (size_t x = 0; x < row->width;) {
        size_t left = row->width - x;
        if (row->width >= LONG_PASS && left > SHORT_PASS && left != (size_t)2 * SHORT_PASS) {
            convolve_pass(row, RP_MIN(x, row->width - LONG_PASS), LONG_PASS, form);
            x += LONG_PASS;
        } else {
            convolve_pass(row, RP_MIN(x, row->width - SHORT_PASS), SHORT_PASS, form);
            x += SHORT_PASS;
        }
    }
}

TEMPLATE void convolve_groups(const rp_window_row *row, size_t group)
{
    // Without a vector unit, the unrolled forms would not fit in the registers.
    bool can_slide = HAS_VECTOR_UNIT && row->channels >= LANES && row->dilation == 1;
    size_t taps = can_slide ? row->window_width : 0;
    if (row->width < SHORT_PASS) {
        for (size_t x = 0; x < row->width; x++)
            convolve_pass(row, x, 1, (window_form){0, 0, group});
    } else if (taps == 3 && row->stride == 1) {
        convolve_row(row, (window_form){3, 1, group});
    } else if (taps == 3 && row->stride == 2) {
        convolve_row(row, (window_form){3, 2, group});
    } else if (group == 1 && taps == 5 && row->stride == 1) {
        convolve_row(row, (window_form){5, 1, group});
    } else if (group == 1 && taps == 5 && row->stride == 2) {
        convolve_row(row, (window_form){5, 2, group});
    } else if (group == 1 && taps == 7 && row->stride == 1) {
        convolve_row(row, (window_form){7, 1, group});
    } else {
        convolve_row(row, (window_form){0, 0, group});
    }
}

#endif
