// The transforms of F(2,3) in integers, with the matrices of winograd.h.
#ifndef RP_BACKEND_CPU_SIMD_INTEGER_WINOGRAD_H
#define RP_BACKEND_CPU_SIMD_INTEGER_WINOGRAD_H

#include "backend/cpu/simd/simd_integer.h"
#include "backend/cpu/simd/vector_integer.h"

TEMPLATE void transform_line(const vs *d, size_t stride, vs *out)
{
    out[0] = d[0] - d[2 * stride];
    out[1] = d[2 * stride] + d[stride];
    out[2] = d[2 * stride] - d[stride];
    out[3] = d[3 * stride] - d[stride];
}

static void winograd_input(rp_dtype dtype, int32_t zero, const void *const *pixels, size_t channels,
                           int32_t *points, size_t point_stride)
{
    int16_t flip = flip_of(dtype);
    for (size_t next = 0; next < channels; next += 2 * LANES) {
        size_t channel = RP_MIN(next, channels - 2 * LANES);
        vs line[4], rows[16];
        UNROLLED
        for (size_t y = 0; y < 4; y++) {
            UNROLLED
            for (size_t x = 0; x < 4; x++)
                line[x] = vs_load_bytes((const uint8_t *)pixels[4 * y + x] + channel) ^ flip;
            transform_line(line, 1, rows + 4 * y);
        }
        UNROLLED
        for (size_t x = 0; x < 4; x++) {
            transform_line(rows + x, 4, line);
            // The zero point cancels in every point but one.
            if (x == 1)
                line[1] -= (int16_t)(4 * (zero + flip));
            UNROLLED
            for (size_t y = 0; y < 4; y++)
                memcpy((int16_t *)(points + (4 * y + x) * point_stride) + channel, &line[y],
                       sizeof(vs));
        }
    }
}

static void winograd_output(const int32_t *points, size_t point_stride, size_t count, int32_t *sums)
{
    for (size_t i = 0; i < count; i += LANES) {
        vu m[4], halves[2][4];
        UNROLLED
        for (size_t y = 0; y < 4; y++) {
            UNROLLED
            for (size_t x = 0; x < 4; x++)
                m[x] = (vu)vi_load(points + (4 * y + x) * point_stride + i);
            halves[0][y] = m[0] + m[1] + m[2];
            halves[1][y] = m[1] - m[2] + m[3];
        }
        UNROLLED
        for (size_t x = 0; x < 2; x++) {
            const vu *h = halves[x];
            vf_store((float *)sums + x * count + i, (vf)((vi)(h[0] + h[1] + h[2]) >> 2));
            vf_store((float *)sums + (2 + x) * count + i, (vf)((vi)(h[1] - h[2] + h[3]) >> 2));
        }
    }
}

#endif
