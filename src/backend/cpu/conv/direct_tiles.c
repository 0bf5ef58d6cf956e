#include "backend/cpu/conv/direct_tiles.h"

#include <string.h>

#include "backend/cpu/matmul/packing.h"
#include "backend/cpu/support/sharing.h"

enum {
    SIDE = 3,
    TAPS = SIDE * SIDE,
    MOST_PIXELS = (RP_WINOGRAD_MAX_SPAN - 2) * (RP_WINOGRAD_MAX_SPAN - 2),
    RUN_TILES = 256, // A panel is packed once for this many neighbouring tiles.
};

// `gemm` has one panel's weights, bias and columns.
static void convolve_tile(const rp_direct_tiles *tiles, size_t tile, rp_gemm gemm)
{
    const rp_host_step *step = tiles->step;
    const rp_simd *simd = rp_cpu_of(step)->simd;
    const int64_t *pad = step->node->conv.window.pad_before;
    rp_image in = rp_input_image(step, RP_PRODUCT_INPUT), out = rp_output_image(step);
    rp_image added = rp_input_image(step, RP_PRODUCT_ADDEND);
    rp_corner at = rp_winograd_corner(tiles->grid, tile);
    ptrdiff_t height = RP_MIN(tiles->grid->size, out.height - at.y);
    ptrdiff_t width = RP_MIN(tiles->grid->size, out.width - at.x);

    const void *inputs[TAPS * MOST_PIXELS], *addends[MOST_PIXELS] = {0};
    void *outputs[MOST_PIXELS] = {0};
    for (ptrdiff_t y = 0; y < height; y++) {
        for (ptrdiff_t tap = 0; tap < TAPS; tap++)
            rp_image_point(&in, at.n, at.y + y + tap / SIDE - pad[0], at.x + tap % SIDE - pad[1], 1,
                           tiles->zeros, inputs + (tap * height + y) * width, (size_t)width);
        for (ptrdiff_t x = 0; x < width; x++) {
            outputs[y * width + x] = rp_image_at(&out, at.n, at.y + y, at.x + x);
            addends[y * width + x] = rp_image_at(&added, at.n, at.y + y, at.x + x);
        }
    }
    gemm.rows = (size_t)(height * width);
    gemm.inputs = inputs;
    gemm.outputs = outputs;
    gemm.addends = tiles->epilogue->adds ? addends : NULL;
    simd->gemm(&gemm);

    for (size_t i = 0; tiles->epilogue->is_interpreted && i < gemm.rows; i += (size_t)width)
        rp_epilogue_run(tiles->epilogue, simd, (size_t)width, gemm.columns,
                        (float *)outputs[i] + gemm.output_offset, rp_image_float_stride(&out, 2),
                        addends[i] ? (const float *)addends[i] + gemm.output_offset : NULL,
                        rp_image_float_stride(&added, 2));
}

static size_t run_count(const rp_direct_tiles *tiles)
{
    return RP_DIV_UP(tiles->grid->tiles, RUN_TILES);
}

// An item is one panel of output channels, in one run of tiles.
static void convolve_runs(void *context, size_t first, size_t end, uint32_t thread)
{
    const rp_direct_tiles *tiles = context;
    const rp_host_step *step = tiles->step;
    size_t panel_width = rp_cpu_of(step)->simd->panel_width;
    float *panel = rp_scratch_at(step, tiles->panel, thread);
    for (size_t item = first; item < end; item++) {
        size_t column = item / run_count(tiles) * panel_width;
        size_t start = item % run_count(tiles) * RUN_TILES;
        size_t count = RP_MIN(RUN_TILES, tiles->grid->tiles - start);
        if (!memchr(tiles->is_direct + start, true, count))
            continue;
        rp_gemm gemm = {
            .columns = RP_MIN(panel_width, (size_t)step->node->output.shape.dims[3] - column),
            .taps = TAPS,
            .depth = (size_t)step->node->inputs[RP_PRODUCT_INPUT].shape.dims[3],
            .output_offset = column,
            .weights = panel,
            .bias = tiles->bias + column,
            .activation = &tiles->epilogue->activation,
            .upcoming = panel,
        };
        rp_pack_filters(step, tiles->weights, column, gemm.columns, panel);
        for (size_t tile = start; tile < start + count; tile++) {
            if (tiles->is_direct[tile])
                convolve_tile(tiles, tile, gemm);
        }
    }
}

void rp_direct_tiles_run(const rp_direct_tiles *tiles)
{
    if (!rp_host_has_weights(tiles->step))
        return;
    const rp_cpu_backend *cpu = rp_cpu_of(tiles->step);
    const rp_node *node = tiles->step->node;
    size_t panels = RP_DIV_UP((size_t)node->output.shape.dims[3], cpu->simd->panel_width);
    size_t items = panels * run_count(tiles);
    double cycles = (double)rp_node_flops(node) / (double)(4 * cpu->simd->lanes);
    rp_cpu_share(cpu, convolve_runs, (void *)tiles, items, cycles / (double)items);
}
