// The transforms of Winograd's F(2,3), F(4,3) and F(6,3): output = A' ((G g G') * (B' d B)) A.
// They interpolate at 0, at the pairs +-1, +-2 and +-1/2 as far as each needs, and at infinity. A
// pair's two rows are the sum and the difference of an even and an odd part.
#ifndef RP_BACKEND_CPU_SIMD_WINOGRAD_H
#define RP_BACKEND_CPU_SIMD_WINOGRAD_H

#include <float.h>

#include "backend/balance.h"
#include "backend/cpu/simd/functions.h"
#include "base/numbers.h"

enum {
    SPAN = RP_WINOGRAD_MAX_SPAN
};

// The matrix G of each size of tile.
static const float weight_transforms[3][SPAN][3] = {
    {{1, 0, 0}, {0.5f, 0.5f, 0.5f}, {0.5f, -0.5f, 0.5f}, {0, 0, 1}},
    {{1 / 4.f, 0, 0},
     {-1 / 6.f, -1 / 6.f, -1 / 6.f},
     {-1 / 6.f, 1 / 6.f, -1 / 6.f},
     {1 / 24.f, 1 / 12.f, 1 / 6.f},
     {1 / 24.f, -1 / 12.f, 1 / 6.f},
     {0, 0, 1}},
    {{1, 0, 0},
     {-2 / 9.f, -2 / 9.f, -2 / 9.f},
     {-2 / 9.f, 2 / 9.f, -2 / 9.f},
     {1 / 90.f, 1 / 45.f, 2 / 45.f},
     {1 / 90.f, -1 / 45.f, 2 / 45.f},
     {32 / 45.f, 16 / 45.f, 8 / 45.f},
     {32 / 45.f, -16 / 45.f, 8 / 45.f},
     {0, 0, 1}},
};

static void simd_winograd_weights(int size, const float *taps, size_t count, float *points,
                                  size_t point_stride)
{
    const float(*g)[3] = weight_transforms[size / 2 - 1];
    int span = size + 2;
    for (int y = 0; y < span; y++) {
        for (size_t i = 0; i < count; i += LANES) {
            vf row[3];
            UNROLLED
            for (size_t x = 0; x < 3; x++)
                row[x] = g[y][0] * vf_load(taps + x * count + i) +
                         g[y][1] * vf_load(taps + (3 + x) * count + i) +
                         g[y][2] * vf_load(taps + (6 + x) * count + i);
            for (int x = 0; x < span; x++)
                vf_store(points + (y * span + x) * point_stride + i,
                         g[x][0] * row[0] + g[x][1] * row[1] + g[x][2] * row[2]);
        }
    }
}

TEMPLATE void butterfly(vf even, vf odd, vf *out)
{
    out[0] = even + odd;
    out[1] = even - odd;
}

// Multiplies one line of inputs by B'.
TEMPLATE void transform_input(int size, const vf *d, vf *out)
{
    if (size == 2) {
        out[0] = d[0] - d[2];
        butterfly(d[2], d[1], out + 1);
        out[3] = d[3] - d[1];
    } else if (size == 4) {
        out[0] = (d[0] - d[2]) * 4 + (d[4] - d[2]);
        butterfly(d[4] - d[2] * 4, d[3] - d[1] * 4, out + 1);
        butterfly(d[4] - d[2], (d[3] - d[1]) * 2, out + 3);
        out[5] = (d[5] - d[3]) - (d[3] - d[1]) * 4;
    } else {
        out[0] = (d[0] - d[6]) + (d[4] - d[2]) * 5.25f;
        butterfly(d[2] + d[6] - d[4] * 4.25f, d[1] + d[5] - d[3] * 4.25f, out + 1);
        butterfly(d[6] + d[2] * 0.25f - d[4] * 1.25f, d[1] * 0.5f - d[3] * 2.5f + d[5] * 2,
                  out + 3);
        butterfly(d[6] + d[2] * 4 - d[4] * 5, d[1] * 2 - d[3] * 2.5f + d[5] * 0.5f, out + 5);
        out[7] = (d[7] - d[1]) + (d[3] - d[5]) * 5.25f;
    }
}

// Multiplies one line of points by A'. Output i weighs each point by the i-th power of its place.
TEMPLATE void transform_output(int size, const vf *m, vf *out)
{
    UNROLLED
    for (int i = 0; i < size; i++) {
        float sign = i % 2 ? -1 : 1, power = (float)(1 << i);
        out[i] = m[1] + m[2] * sign;
        if (size >= 4)
            out[i] += (m[3] + m[4] * sign) * power;
        if (size >= 6)
            out[i] += (m[5] + m[6] * sign) * (1 / power);
    }
    out[0] += m[0];
    out[size - 1] += m[size + 1];
}

// Transforms a tile, and returns its energy. The channels in which the last two vectors overlap
// count twice in that.
TEMPLATE float input_tile(int size, const rp_winograd_input *tile)
{
    const int span = size + 2;
    size_t channels = tile->channels, stride = tile->point_stride;
    vf energies[2] = {{0}, {0}}; // With only one sum, each addition would wait for the last.
    for (size_t next = 0; next < channels; next += LANES) {
        size_t channel = RP_MIN(next, channels - LANES);
        vf columns[SPAN][SPAN], line[SPAN], points[SPAN];
        for (int x = 0; x < span; x++) {
            UNROLLED
            for (int y = 0; y < span; y++) {
                line[y] = vf_load(floats_at(tile->pixels[y * span + x], channel));
                energies[y % 2] += line[y] * line[y];
            }
            transform_input(size, line, columns[x]);
        }
        float *out = tile->points + channel;
        for (int y = 0; y < span; y++) {
            UNROLLED
            for (int x = 0; x < span; x++)
                line[x] = columns[x][y];
            transform_input(size, line, points);
            UNROLLED
            for (int x = 0; x < span; x++, out += stride)
                vf_store(out, points[x]);
        }
    }
    return vf_sum(energies[0] + energies[1]);
}

// Returns the energy of the square of `side` pixels whose corner is `pixels[0]`, in a tile of that
// span.
TEMPLATE float energy_of_square(const void *const *pixels, int side, int span, size_t channels)
{
    vf energy = {0};
    for (int i = 0; i < side * side; i++) {
        const float *pixel = pixels[i / side * span + i % side];
        for (size_t channel = 0; channel < channels; channel += LANES) {
            vf x = vf_load_some(pixel + channel, channels - channel);
            energy += x * x;
        }
    }
    return vf_sum(energy);
}

// Whether each window of the outputs from (top, left) up to (bottom, right) has `least` energy.
static bool windows_have(const rp_winograd_input *tile, int span, int top, int left, int bottom,
                         int right, float least)
{
    for (int y = top; y < bottom; y++) {
        for (int x = left; x < right; x++) {
            if (energy_of_square(tile->pixels + y * span + x, 3, span, tile->channels) < least)
                return false;
        }
    }
    return true;
}

// Three by three neighbouring windows have one pixel in common, which as a rule has enough energy
// for them all. So a tile of F(6,3) is settled by four of its pixels.
TEMPLATE bool is_balanced(int size, const rp_winograd_input *tile, float energy)
{
    const int span = size + 2;
    if (!(energy >= RP_BALANCE_LEAST_ENERGY && energy <= FLT_MAX))
        return false;
    float least = energy * (9 / (RP_BALANCE_RANGE * (float)(span * span)));
    if (size == 2 && tile->is_for_halves)
        least *= RP_BALANCE_RANGE / RP_BALANCE_RANGE_OF_HALVES;
    for (int top = 0; top < tile->height; top += 3) {
        for (int left = 0; left < tile->width; left += 3) {
            int common = RP_MIN(top + 2, tile->height) * span + RP_MIN(left + 2, tile->width);
            if (energy_of_square(tile->pixels + common, 1, span, tile->channels) < least &&
                !windows_have(tile, span, top, left, RP_MIN(top + 3, tile->height),
                              RP_MIN(left + 3, tile->width), least))
                return false;
        }
    }
    return true;
}

TEMPLATE void finish_pixels(int size, const rp_winograd_output *tile, ptrdiff_t y, size_t channel,
                            vf *pixels)
{
    size_t lanes = tile->channels - channel;
    vf bias = vf_load(tile->bias + channel);
    UNROLLED
    for (int x = 0; x < size; x++) {
        pixels[x] += bias;
        ptrdiff_t at = y * tile->addend_strides[0] + x * tile->addend_strides[1];
        if (tile->addend && (size_t)x < tile->width)
            pixels[x] += vf_load_some(tile->addend + at + channel, lanes);
    }
    activate(tile->activation, pixels, (size_t)size);
    UNROLLED
    for (int x = 0; x < size; x++) {
        ptrdiff_t at = y * tile->output_strides[0] + x * tile->output_strides[1];
        if ((size_t)x < tile->width)
            vf_store_some(tile->output + at + channel, pixels[x], lanes);
    }
}

TEMPLATE void output_tile(int size, const rp_winograd_output *shared)
{
    const int span = size + 2;
    const rp_winograd_output tile = *shared; // The stores cannot alias a copy.
    for (size_t channel = 0; channel < tile.channels; channel += LANES) {
        vf columns[SPAN][SPAN], line[SPAN], pixels[SPAN];
        for (int x = 0; x < span; x++) {
            UNROLLED
            for (int y = 0; y < span; y++)
                line[y] = vf_load(tile.points + (y * span + x) * tile.point_stride + channel);
            transform_output(size, line, columns[x]);
        }
        for (size_t y = 0; y < tile.height; y++) {
            UNROLLED
            for (int x = 0; x < span; x++)
                line[x] = columns[x][y];
            transform_output(size, line, pixels);
            finish_pixels(size, &tile, (ptrdiff_t)y, channel, pixels);
        }
    }
}

static bool simd_winograd_input(int size, const rp_winograd_input *tile)
{
    switch (size) {
    case 2: return is_balanced(2, tile, input_tile(2, tile));
    case 4: return is_balanced(4, tile, input_tile(4, tile));
    default: return is_balanced(6, tile, input_tile(6, tile));
    }
}

static void simd_winograd_output(int size, const rp_winograd_output *tile)
{
    switch (size) {
    case 2: output_tile(2, tile); break;
    case 4: output_tile(4, tile); break;
    default: output_tile(6, tile); break;
    }
}

// A line's tile has the points of F(6,3), and so its B', however many taps there are. Every
// window has pixel 2 or pixel 5, so the tile is balanced if each has enough energy for a window.
static bool simd_winograd_line_input(const rp_winograd_line *tile)
{
    const size_t channels = tile->channels, stride = tile->point_stride;
    vf energies[4] = {{0}}; // Of pixel 2, of pixel 5, and of the others in two parts.
    for (size_t next = 0; next < channels; next += LANES) {
        size_t channel = RP_MIN(next, channels - LANES);
        vf line[SPAN], points[SPAN];
        UNROLLED
        for (int x = 0; x < SPAN; x++) {
            line[x] = vf_load(floats_at(tile->pixels[x], channel));
            energies[x == 2 ? 0 : x == 5 ? 1 : 2 + x % 2] += line[x] * line[x];
        }
        transform_input(6, line, points);
        float *out = tile->points + channel;
        UNROLLED
        for (int x = 0; x < SPAN; x++)
            vf_store(out + x * stride, points[x]);
    }
    float energy = vf_sum((energies[0] + energies[1]) + (energies[2] + energies[3]));
    float least = energy * ((float)tile->taps / (RP_BALANCE_RANGE * SPAN));
    return energy >= RP_BALANCE_LEAST_ENERGY && energy <= FLT_MAX && vf_sum(energies[0]) >= least &&
           vf_sum(energies[1]) >= least;
}

static void simd_winograd_line_output(const rp_winograd_line *shared)
{
    const rp_winograd_line tile = *shared; // The stores cannot alias a copy.
    for (size_t channel = 0; channel < tile.channels; channel += LANES) {
        const size_t lanes = tile.channels - channel;
        vf m[SPAN], pixels[SPAN], bias = vf_load(tile.bias + channel);
        UNROLLED
        for (int x = 0; x < SPAN; x++)
            m[x] = vf_load(tile.points + x * tile.point_stride + channel);
        // The point at infinity belongs to the last output alone, wherever that is.
        vf infinity = m[SPAN - 1];
        m[SPAN - 1] = (vf){0};
        transform_output(6, m, pixels);
        UNROLLED
        for (size_t x = 0; x < SPAN - 2; x++) {
            if (x >= tile.count)
                break;
            vf pixel = (x + tile.taps == SPAN ? pixels[x] + infinity : pixels[x]) + bias;
            if (tile.addend)
                pixel +=
                    vf_load_some(tile.addend + (ptrdiff_t)x * tile.addend_stride + channel, lanes);
            activate(tile.activation, &pixel, 1);
            vf_store_some(tile.output + (ptrdiff_t)x * tile.output_stride + channel, pixel, lanes);
        }
    }
}

#endif
