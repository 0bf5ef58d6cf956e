// What the float and the quantised Winograd convolutions have in common.
#ifndef RP_BACKEND_CPU_CONV_WINOGRAD_H
#define RP_BACKEND_CPU_CONV_WINOGRAD_H

#include "backend/cpu/support/epilogue.h"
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

// Turns tiles of float32 points into outputs, for one range of channels.
typedef struct rp_winograd_writer {
    const rp_simd *simd;
    const rp_winograd_grid *grid;
    const rp_epilogue *epilogue;
    rp_image out, added;
    size_t first_column;
    rp_winograd_output tile;
} rp_winograd_writer;

// `bias` starts at the first of the `columns`.
static inline rp_winograd_writer rp_winograd_writer_of(const rp_host_step *step,
                                                       const rp_winograd_grid *grid,
                                                       const rp_epilogue *epilogue,
                                                       size_t first_column, size_t columns,
                                                       const float *bias, size_t point_stride)
{
    rp_image out = rp_output_image(step), added = rp_input_image(step, RP_PRODUCT_ADDEND);
    rp_winograd_output tile = {
        .point_stride = point_stride,
        .channels = columns,
        .bias = bias,
        .addend_strides = {rp_image_float_stride(&added, 1), rp_image_float_stride(&added, 2)},
        .output_strides = {rp_image_float_stride(&out, 1), rp_image_float_stride(&out, 2)},
        .activation = &epilogue->activation,
    };
    return (rp_winograd_writer){rp_cpu_of(step)->simd, grid, epilogue, out, added,
                                first_column,          tile};
}

// Writes the outputs of tile `index` of the grid, epilogue included.
static inline void rp_winograd_write(rp_winograd_writer *writer, size_t index, const float *points)
{
    rp_winograd_output *tile = &writer->tile;
    const int size = writer->grid->size;
    rp_corner at = rp_winograd_corner(writer->grid, index);
    const float *addend = rp_image_at(&writer->added, at.n, at.y, at.x);
    addend = addend ? addend + writer->first_column : NULL;
    tile->points = points;
    tile->height = (size_t)RP_MIN(size, writer->out.height - at.y);
    tile->width = (size_t)RP_MIN(size, writer->out.width - at.x);
    tile->output = (float *)rp_image_at(&writer->out, at.n, at.y, at.x) + writer->first_column;
    tile->addend = writer->epilogue->adds ? addend : NULL;
    writer->simd->winograd_output(size, tile);
    for (ptrdiff_t y = 0; writer->epilogue->is_interpreted && y < (ptrdiff_t)tile->height; y++)
        rp_epilogue_run(writer->epilogue, writer->simd, tile->width, tile->channels,
                        tile->output + y * tile->output_strides[0], tile->output_strides[1],
                        addend ? addend + y * tile->addend_strides[0] : NULL,
                        tile->addend_strides[1]);
}

// Rounds a count of 4-byte elements up to an odd number of cache lines, so that a tile's points do
// not fall in one set of the cache.
static inline size_t rp_spread_stride(size_t count)
{
    const size_t line = RP_ALIGNMENT / 4;
    return (RP_DIV_UP(count, line) | 1) * line;
}

#endif
