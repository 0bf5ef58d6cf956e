// 3x3 convolution by Winograd's F(2,3), with the products in halves and the transforms in float32.
// Larger tiles are not offered: F(2,3) multiplies the rounding errors of halves by 1.7, but F(4,3)
// would multiply them by 11.
//
// A thread takes a block of tiles by a range of output channels. A tile that is not balanced (see
// backend/balance.h), or whose numbers halves cannot hold, is summed directly afterwards, in
// float32.
#include <string.h>

#include "backend/cpu/algorithms.h"
#include "backend/cpu/conv/direct_tiles.h"
#include "backend/cpu/matmul/halves.h"
#include "backend/cpu/matmul/packing.h"
#include "backend/cpu/support/sharing.h"
#include "base/budget.h"

enum {
    SIZE = 2,
    SPAN = SIZE + 2,
    POINTS = SPAN * SPAN,
    TAPS = 9,
    PANEL = RP_HALF_PANEL_WIDTH,
    // The floats between two tiles' sums. One more cache line keeps them out of one set.
    TILE_STRIDE = POINTS * PANEL + RP_ALIGNMENT / sizeof(float),
    FEWEST_BLOCK_TILES = 18,
    MOST_BLOCK_TILES = 54,
};

typedef struct geometry {
    rp_winograd_grid grid;
    size_t channels, columns;               // Of the input and of the output.
    size_t padded_channels, padded_columns; // Both are whole vectors of halves.
} geometry;

typedef struct half_plan {
    geometry g;
    rp_weights weights;
    rp_epilogue epilogue;
    size_t blocks, ranges; // The parts into which the tiles and the columns are cut.
    size_t most_tiles;     // Of a block.
    size_t point_stride;   // The halves between two points of `narrowed`.
    rp_scratch points;     // One tile's, as floats.
    rp_scratch narrowed;   // A block's points, as [point][tile][channel].
    rp_scratch sums;       // A block's, for one panel, as [tile][point][column].
    rp_scratch is_direct;  // [range][tile]
    rp_scratch taps;       // One panel of the untransformed weights, for direct sums.
    float zeros[];         // One pixel, or one panel's bias.
} half_plan;

static geometry geometry_of(const rp_node *node)
{
    size_t channels = (size_t)node->inputs[RP_PRODUCT_INPUT].shape.dims[3];
    size_t columns = (size_t)node->output.shape.dims[3];
    return (geometry){rp_winograd_grid_of(node, SIZE), channels, columns,
                      RP_ROUND_UP(channels, RP_HALF_LANES), RP_ROUND_UP(columns, RP_HALF_LANES)};
}

static bool applies(const rp_host_step *step)
{
    return rp_conv_suits_winograd(&step->node->conv) && rp_step_may_use_halves(step) &&
           geometry_of(step->node).channels >= RP_HALF_LANES;
}

static double cost(const rp_host_step *step)
{
    geometry g = geometry_of(step->node);
    double transforms = (double)(g.padded_channels + g.padded_columns) * 0.625 + 4;
    double point = transforms + rp_narrow_cycles(1, g.channels) +
                   rp_half_multiply_cycles(g.channels, g.columns) +
                   rp_half_finish_cycles(g.columns);
    // The weights are fetched again for each block, though from a nearer cache.
    double fetches = 1 + (double)g.grid.tiles / FEWEST_BLOCK_TILES / 4;
    return POINTS * ((double)RP_MAX(g.grid.tiles, 4) * point +
                     fetches * rp_fetch_cycles((double)g.channels * (double)g.columns / 2));
}

// The packed form from one column on. It has the bias, the scales, and then each panel's weights as
// [point][channel][column].
typedef struct panel {
    float *bias, *scales;
    rp_half *weights;
    size_t count, width; // Its columns, without and with the padding.
} panel;

static panel panel_at(const rp_host_step *step, size_t column)
{
    const geometry *g = &((const half_plan *)step->state)->g;
    float *bias = step->packed;
    rp_half *weights = (rp_half *)(bias + 2 * g->padded_columns);
    size_t count = RP_MIN(PANEL, g->columns - column);
    return (panel){bias + column, bias + g->padded_columns + column,
                   weights + column * POINTS * g->padded_channels, count,
                   RP_ROUND_UP(count, RP_HALF_LANES)};
}

// The floats of a panel's taps and of its points.
static size_t packing_floats(const geometry *g)
{
    return (TAPS + POINTS) * g->padded_channels * PANEL;
}

typedef struct packing {
    const rp_host_step *step;
    float *floats; // Each thread has packing_floats().
} packing;

static void pack_panels(void *context, size_t first, size_t end, uint32_t thread)
{
    const packing *job = context;
    const rp_cpu_backend *cpu = rp_cpu_of(job->step);
    const half_plan *plan = job->step->state;
    const geometry *g = &plan->g;
    float *taps = job->floats + thread * packing_floats(g);
    float *points = taps + TAPS * g->padded_channels * PANEL;
    for (size_t column = first * PANEL; column < end * PANEL; column += PANEL) {
        panel p = panel_at(job->step, column);
        memset(taps, 0, packing_floats(g) * sizeof *taps);
        rp_pack_constant(&plan->weights, column, p.count, taps, 1, (ptrdiff_t)p.width);
        cpu->simd->winograd_weights(SIZE, taps, g->channels * p.width, points,
                                    g->padded_channels * p.width);
        cpu->half->narrow_weights(points, POINTS * g->padded_channels, p.width, p.weights,
                                  p.scales);
        for (size_t i = 0; i < p.width; i++)
            p.bias[i] = i < p.count ? rp_weights_bias(&plan->weights, (int64_t)(column + i)) : 0;
    }
}

static rp_status pack(rp_host_step *step)
{
    const half_plan *plan = step->state;
    const geometry *g = &plan->g;
    size_t column_size = 2 * sizeof(float) + POINTS * g->padded_channels * sizeof(rp_half);
    bool is_new;
    RP_TRY(rp_step_share_weights(step, rp_weights_key(&plan->weights, step->algorithm->name),
                                 rp_size_times(g->padded_columns, column_size), &is_new));
    if (!is_new)
        return RP_OK;
    packing job = {step, rp_alloc(step->host->base.threads, packing_floats(g) * sizeof(float))};
    if (!job.floats)
        return RP_ERROR_MEMORY;
    rp_cpu_share(rp_cpu_of(step), pack_panels, &job, RP_DIV_UP(g->columns, PANEL),
                 (double)packing_floats(g));
    rp_free(job.floats);
    return RP_OK;
}

// Where the blocks are too few to go round, threads divide the columns too, and each transforms the
// block's input for itself.
static void plan_blocks(const rp_cpu_backend *cpu, half_plan *plan)
{
    const geometry *g = &plan->g;
    size_t threads = cpu->host.base.threads, panels = RP_DIV_UP(g->columns, PANEL);
    size_t tile_size = POINTS * g->padded_channels * sizeof(rp_half) + TILE_STRIDE * sizeof(float);
    size_t tiles = RP_CLAMP(cpu->cache_size / 2 / tile_size, FEWEST_BLOCK_TILES, MOST_BLOCK_TILES);
    // Weights that outweigh the tiles are better streamed once.
    if (g->grid.tiles <= MOST_BLOCK_TILES && g->columns >= 2 * g->grid.tiles)
        tiles = MOST_BLOCK_TILES;
    plan->blocks = RP_DIV_UP(g->grid.tiles, RP_ROUND_UP(tiles, RP_TILE_ROWS));
    plan->ranges = plan->blocks < threads ? RP_MIN(threads, panels) : 1;
    if (plan->ranges < threads)
        plan->blocks = RP_ROUND_UP(plan->blocks, threads / plan->ranges);
    plan->most_tiles = rp_part_limit(g->grid.tiles, RP_TILE_ROWS, plan->blocks);
    plan->point_stride = 2 * rp_spread_stride(plan->most_tiles * g->padded_channels / 2);
}

static rp_status prepare(rp_host_step *step)
{
    const rp_cpu_backend *cpu = rp_cpu_of(step);
    geometry g = geometry_of(step->node);
    half_plan *plan = step->state =
        rp_alloc(1, sizeof *plan + RP_MAX(g.channels, PANEL) * sizeof(float));
    if (!plan)
        return RP_ERROR_MEMORY;
    plan->g = g;
    rp_weights_of(step->graph, step->node, &plan->weights);
    plan->epilogue = rp_epilogue_of(step->node, true);
    plan_blocks(cpu, plan);
    plan->points = rp_scratch_private(step, POINTS * g.channels * sizeof(float));
    plan->narrowed = rp_scratch_private(step, POINTS * plan->point_stride * sizeof(rp_half));
    plan->sums = rp_scratch_private(step, plan->most_tiles * TILE_STRIDE * sizeof(float));
    plan->is_direct = rp_scratch_shared(step, plan->ranges * g.grid.tiles * sizeof(bool));
    plan->taps =
        rp_scratch_private(step, TAPS * g.channels * cpu->simd->panel_width * sizeof(float));
    return pack(step);
}

// A thread's block of tiles, and its memory.
typedef struct block {
    size_t first_tile, tiles;
    bool *is_direct; // For each of those tiles.
    rp_half *narrowed;
    float *points, *sums;
} block;

static void transform_inputs(const rp_host_step *step, const block *b)
{
    const rp_cpu_backend *cpu = rp_cpu_of(step);
    const half_plan *plan = step->state;
    const geometry *g = &plan->g;
    rp_image image = rp_input_image(step, RP_PRODUCT_INPUT), out = rp_output_image(step);
    rp_winograd_input tile = {.channels = g->channels,
                              .is_for_halves = true,
                              .points = b->points,
                              .point_stride = g->channels};
    const void *points[POINTS];
    for (size_t point = 0; point < POINTS; point++)
        points[point] = b->points + point * g->channels;
    rp_narrowing narrowing = {1, POINTS, g->channels, points, .tap_stride = plan->point_stride};

    for (size_t i = 0; i < b->tiles; i++) {
        rp_corner at = rp_winograd_corner(&g->grid, b->first_tile + i);
        rp_winograd_point(step->node, &image, at, SPAN, plan->zeros, tile.pixels);
        tile.height = (int)RP_MIN(SIZE, out.height - at.y);
        tile.width = (int)RP_MIN(SIZE, out.width - at.x);
        b->is_direct[i] = !cpu->simd->winograd_input(SIZE, &tile);
        narrowing.output = b->narrowed + i * g->padded_channels;
        cpu->half->narrow(&narrowing);
    }
}

static void multiply_points(const rp_host_step *step, const block *b, size_t column)
{
    const rp_cpu_backend *cpu = rp_cpu_of(step);
    const half_plan *plan = step->state;
    panel p = panel_at(step, column);
    rp_half_gemm gemm = {.rows = b->tiles,
                         .depth = plan->g.padded_channels,
                         .columns = p.width,
                         .sum_stride = TILE_STRIDE,
                         .upcoming_pace = rp_gemm_pace(cpu->simd, b->tiles)};
    for (size_t point = 0; point < POINTS; point++) {
        gemm.inputs = b->narrowed + point * plan->point_stride;
        gemm.weights = p.weights + point * gemm.depth * p.width;
        gemm.upcoming = gemm.weights + gemm.depth * p.width;
        gemm.sums = b->sums + point * PANEL;
        cpu->half->multiply(&gemm);
    }
}

// Scales one tile's sums in place, and returns whether all of them are finite.
static bool scale_points(const rp_host_step *step, const panel *p, float *sums)
{
    void *points[POINTS];
    for (size_t point = 0; point < POINTS; point++)
        points[point] = sums + point * PANEL;
    return rp_cpu_of(step)->half->finish(&(rp_half_sums){
        .rows = POINTS,
        .columns = p->width,
        .sums = sums,
        .sum_stride = PANEL,
        .scales = p->scales,
        .bias = ((const half_plan *)step->state)->zeros,
        .outputs = points,
        .activation = &(rp_activation){0},
    });
}

static void transform_outputs(const rp_host_step *step, const block *b, size_t column)
{
    const half_plan *plan = step->state;
    panel p = panel_at(step, column);
    rp_winograd_writer writer =
        rp_winograd_writer_of(step, &plan->g.grid, &plan->epilogue, column, p.count, p.bias, PANEL);
    for (size_t i = 0; i < b->tiles; i++) {
        float *sums = b->sums + i * TILE_STRIDE;
        b->is_direct[i] = b->is_direct[i] || !scale_points(step, &p, sums);
        if (!b->is_direct[i])
            rp_winograd_write(&writer, b->first_tile + i, sums);
    }
}

static void convolve_blocks(void *context, size_t first, size_t end, uint32_t thread)
{
    const rp_host_step *step = context;
    const half_plan *plan = step->state;
    const size_t tiles = plan->g.grid.tiles, columns = plan->g.columns;
    for (size_t item = first; item < end; item++) {
        size_t range = item / plan->blocks, index = item % plan->blocks;
        size_t start = rp_part_start(tiles, RP_TILE_ROWS, plan->blocks, index);
        block b = {
            .first_tile = start,
            .tiles = rp_part_start(tiles, RP_TILE_ROWS, plan->blocks, index + 1) - start,
            .is_direct = (bool *)rp_scratch_at(step, plan->is_direct, 0) + range * tiles + start,
            .narrowed = rp_scratch_at(step, plan->narrowed, thread),
            .points = rp_scratch_at(step, plan->points, thread),
            .sums = rp_scratch_at(step, plan->sums, thread),
        };
        transform_inputs(step, &b);
        for (size_t column = rp_part_start(columns, PANEL, plan->ranges, range);
             column < rp_part_start(columns, PANEL, plan->ranges, range + 1); column += PANEL) {
            multiply_points(step, &b, column);
            transform_outputs(step, &b, column);
        }
    }
}

static rp_status run(const rp_host_step *step)
{
    const half_plan *plan = step->state;
    size_t items = plan->blocks * plan->ranges, tiles = plan->g.grid.tiles;
    rp_step_share(step, convolve_blocks, items, cost(step) / (double)items);
    RP_TRY(rp_budget_check()); // A run that was stopped has not marked all its tiles.

    bool *is_direct = rp_scratch_at(step, plan->is_direct, 0);
    for (size_t i = tiles; i < plan->ranges * tiles; i++)
        is_direct[i % tiles] |= is_direct[i];
    if (memchr(is_direct, true, tiles))
        rp_direct_tiles_run(&(rp_direct_tiles){
            .step = step,
            .grid = &plan->g.grid,
            .is_direct = is_direct,
            .weights = &plan->weights,
            .bias = panel_at(step, 0).bias,
            .zeros = plan->zeros,
            .epilogue = &plan->epilogue,
            .panel = plan->taps,
        });
    return RP_OK;
}

const rp_host_algorithm rp_cpu_winograd_half = {
    .name = "winograd_fp16",
    .primitive = RP_PRIMITIVE_CONV,
    .applies = applies,
    .cost = cost,
    .prepare = prepare,
    .run = run,
};
