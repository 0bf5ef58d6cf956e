// What the float and the quantised Winograd convolutions have in common.
#ifndef RP_BACKEND_CPU_WINOGRAD_H
#define RP_BACKEND_CPU_WINOGRAD_H

#include "backend/cpu/image.h"

static inline bool rp_conv_suits_winograd(const rp_conv_params *conv)
{
    for (int axis = 0; axis < 2; axis++)
        if (conv->window.size[axis] != 3 || conv->window.stride[axis] != 1 ||
            conv->window.dilation[axis] != 1)
            return false;
    return conv->groups == 1;
}

// A tile's first output pixel.
typedef struct rp_corner {
    ptrdiff_t n, y, x;
} rp_corner;

static inline rp_corner rp_tile_corner(size_t tile, size_t down, size_t across, int size)
{
    size_t line = tile / across;
    return (rp_corner){(ptrdiff_t)(line / down), (ptrdiff_t)(line % down) * size,
                       (ptrdiff_t)(tile % across) * size};
}

// Rounds a count of 4-byte elements up to an odd number of cache lines, so that a tile's points do
// not fall in one set of the cache.
static inline size_t rp_spread_stride(size_t count)
{
    const size_t line = RP_ALIGNMENT / 4;
    return (RP_DIV_UP(count, line) | 1) * line;
}

#endif
