// What the float and the quantised Winograd convolutions have in common.
#ifndef RP_BACKEND_CPU_CONV_WINOGRAD_H
#define RP_BACKEND_CPU_CONV_WINOGRAD_H

#include "backend/cpu/support/image.h"

static inline bool rp_conv_suits_winograd(const rp_conv_params *conv)
{
    for (int axis = 0; axis < 2; axis++)
        if (conv->window.size[axis] != 3 || conv->window.stride[axis] != 1 ||
            conv->window.dilation[axis] != 1)
            return false;
    return conv->groups == 1;
}

// The output, cut into square tiles.
typedef struct rp_winograd_grid {
    int size;
    size_t across, down; // The tiles along each side of one image.
    size_t tiles;        // The tiles of all images.
} rp_winograd_grid;

static inline rp_winograd_grid rp_winograd_grid_of(const rp_node *node, int size)
{
    const int64_t *dims = node->output.shape.dims;
    size_t across = (size_t)RP_DIV_UP(dims[2], size), down = (size_t)RP_DIV_UP(dims[1], size);
    return (rp_winograd_grid){size, across, down, (size_t)dims[0] * down * across};
}

// A tile's first output pixel.
typedef struct rp_corner {
    ptrdiff_t n, y, x;
} rp_corner;

static inline rp_corner rp_winograd_corner(const rp_winograd_grid *grid, size_t tile)
{
    size_t line = tile / grid->across;
    return (rp_corner){(ptrdiff_t)(line / grid->down), (ptrdiff_t)(line % grid->down) * grid->size,
                       (ptrdiff_t)(tile % grid->across) * grid->size};
}

// Points `pixels`, [span][span], to what a tile reads of the input, or to `padding`.
static inline void rp_winograd_point(const rp_node *node, const rp_image *input, rp_corner at,
                                     int span, const void *padding, const void **pixels)
{
    const int64_t *pad = node->conv.window.pad_before;
    for (ptrdiff_t y = 0; y < span; y++)
        rp_image_point(input, at.n, at.y + y - pad[0], at.x - pad[1], 1, padding, pixels + y * span,
                       (size_t)span);
}

// Rounds a count of 4-byte elements up to an odd number of cache lines, so that a tile's points do
// not fall in one set of the cache.
static inline size_t rp_spread_stride(size_t count)
{
    const size_t line = RP_ALIGNMENT / 4;
    return (RP_DIV_UP(count, line) | 1) * line;
}

#endif
