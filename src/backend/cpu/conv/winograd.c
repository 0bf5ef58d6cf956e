// 3x3 convolution by Winograd's F(size, 3): a square tile of size * size outputs costs
// (size + 2)^2 multiplications for each pair of channels, in place of 9 * size * size.
//
// A block of tiles is transformed into points, multiplied point by point through the GEMM kernel
// for a group of output channels, and transformed back, all within the cache. Where there are too
// few blocks to go round, the threads share each of those three stages in turn.
//
// A tile that is not balanced (see backend/balance.h) is left out, and summed directly afterwards.
#include "backend/cpu/conv/winograd.h"

#include <string.h>

#include "backend/cpu/algorithms.h"
#include "backend/cpu/conv/direct_tiles.h"
#include "backend/cpu/matmul/packing.h"
#include "backend/cpu/support/sharing.h"
#include "base/budget.h"

enum {
    FEWEST_BLOCK_TILES = 18,
    MOST_BLOCK_TILES = 54,
    GROUP_CHANNELS = 64,
    TAPS = 9,
};

typedef struct geometry {
    rp_winograd_grid grid;
    size_t points;            // The points of one transformed tile.
    size_t channels, columns; // The input's channels, and the output's.
    size_t padded_columns;
} geometry;

typedef struct winograd_plan {
    geometry g;
    rp_weights weights;
    rp_epilogue epilogue;
    size_t blocks, most_tiles;
    size_t group_width;
    bool is_staged; // Whether each stage is done for all tiles before the next.
    // Points are stored as [point][tile][channel], with these strides between points.
    size_t input_stride, output_stride;
    rp_scratch input_points, output_points;
    rp_scratch is_direct; // A bool for each tile, which the input transform sets.
    rp_scratch taps;      // One panel of the untransformed weights.
    // Weights that are known only at run time are packed in each run.
    bool is_variable;
    rp_scratch variable_weights;
    float zeros[]; // One pixel, or one panel's bias.
} winograd_plan;

// The side of an output tile, which is the variant of the algorithm.
static int size_of(const rp_host_step *step)
{
    return step->algorithm->variant;
}

static geometry geometry_of(const rp_host_step *step)
{
    int size = size_of(step);
    size_t columns = (size_t)step->node->output.shape.dims[3];
    return (geometry){
        .grid = rp_winograd_grid_of(step->node, size),
        .points = (size_t)(size + 2) * (size_t)(size + 2),
        .channels = (size_t)step->node->inputs[RP_PRODUCT_INPUT].shape.dims[3],
        .columns = columns,
        .padded_columns = RP_ROUND_UP(columns, rp_cpu_of(step)->simd->lanes),
    };
}

static bool applies(const rp_host_step *step)
{
    // Weights that are not constant are being trained, and gradients are too sensitive to rounding
    // for tiles larger than 2.
    return rp_conv_suits_winograd(&step->node->conv) && rp_step_is_float(step) &&
           !step->node->needs_exact_sums &&
           (rp_node_has_shared_weights(step->graph, step->node) || size_of(step) == 2) &&
           geometry_of(step).channels >= rp_cpu_of(step)->simd->lanes;
}

static double transform_cycles(const rp_host_step *step, const geometry *g, size_t channels)
{
    size_t vectors = RP_DIV_UP(channels, rp_cpu_of(step)->simd->lanes);
    return (double)g->points * ((double)vectors * (2 + g->grid.size * 0.25) + 2);
}

static double multiply_cycles(const rp_host_step *step, const geometry *g)
{
    size_t vectors = g->padded_columns / rp_cpu_of(step)->simd->lanes;
    return (double)(g->points * (g->channels + 4)) * RP_MAX((double)vectors / 2, 0.7);
}

static double cost(const rp_host_step *step)
{
    geometry g = geometry_of(step);
    double tile = transform_cycles(step, &g, g.channels) + multiply_cycles(step, &g) +
                  transform_cycles(step, &g, g.columns);
    // The weights are fetched again for each block, though from a nearer cache.
    double fetches = 1 + (double)g.grid.tiles / FEWEST_BLOCK_TILES / 4;
    if (!rp_node_has_shared_weights(step->graph, step->node))
        fetches += 3;
    return (double)RP_MAX(g.grid.tiles, 4) * tile +
           fetches * rp_fetch_cycles((double)(g.points * g.channels * g.columns));
}

// The bias is packed first, and then the weights as [point][panel][channel][column].
static float *packed_bias(const rp_host_step *step)
{
    const winograd_plan *plan = step->state;
    return plan->is_variable ? rp_scratch_at(step, plan->variable_weights, 0) : step->packed;
}

static float *packed_panel(const rp_host_step *step, size_t point, size_t column)
{
    const geometry *g = &((const winograd_plan *)step->state)->g;
    return packed_bias(step) + g->padded_columns +
           (point * g->padded_columns + column) * g->channels;
}

static const rp_weights *constant_weights(const winograd_plan *plan)
{
    return plan->is_variable ? NULL : &plan->weights;
}

typedef struct packing {
    const rp_host_step *step;
    float *taps; // A panel for each thread, or NULL to use the step's scratch memory.
} packing;

static void pack_panels(void *context, size_t first, size_t end, uint32_t thread)
{
    const packing *job = context;
    const winograd_plan *plan = job->step->state;
    const geometry *g = &plan->g;
    const rp_simd *simd = rp_cpu_of(job->step)->simd;
    float *taps = job->taps ? job->taps + thread * TAPS * g->channels * simd->panel_width
                            : rp_scratch_at(job->step, plan->taps, thread);
    float *bias = packed_bias(job->step);
    for (size_t panel = first; panel < end; panel++) {
        size_t column = panel * simd->panel_width;
        size_t count = RP_MIN(simd->panel_width, g->columns - column);
        size_t width = RP_ROUND_UP(count, simd->lanes);
        rp_pack_filters(job->step, constant_weights(plan), column, count, taps);
        simd->winograd_weights(g->grid.size, taps, g->channels * width,
                               packed_panel(job->step, 0, column), g->padded_columns * g->channels);
        for (size_t i = column; i < column + width; i++)
            bias[i] = i < g->columns && !plan->is_variable
                          ? rp_weights_bias(&plan->weights, (int64_t)i)
                          : 0;
    }
}

static size_t panel_floats(const rp_host_step *step, const geometry *g)
{
    return TAPS * g->channels * rp_cpu_of(step)->simd->panel_width;
}

static size_t packed_size(const geometry *g)
{
    return rp_size_times(g->padded_columns * sizeof(float), 1 + g->points * g->channels);
}

static void pack_all(packing *job)
{
    const rp_cpu_backend *cpu = rp_cpu_of(job->step);
    const geometry *g = &((const winograd_plan *)job->step->state)->g;
    rp_cpu_share(cpu, pack_panels, job, RP_DIV_UP(g->columns, cpu->simd->panel_width),
                 (double)panel_floats(job->step, g));
}

static rp_status pack_constants(rp_host_step *step)
{
    const winograd_plan *plan = step->state;
    size_t taps_size = rp_size_times(panel_floats(step, &plan->g), sizeof(float));
    packing job = {step, rp_alloc_aligned(rp_size_times(step->host->base.threads, taps_size))};
    if (!job.taps)
        return RP_ERROR_MEMORY;

    bool is_new;
    rp_status status =
        rp_step_share_weights(step, rp_weights_key(&plan->weights, step->algorithm->name),
                              packed_size(&plan->g), &is_new);
    if (status == RP_OK && is_new)
        pack_all(&job);
    rp_free(job.taps);
    return status;
}

static void plan_blocks(rp_host_step *step, winograd_plan *plan)
{
    const rp_cpu_backend *cpu = rp_cpu_of(step);
    const geometry *g = &plan->g;
    size_t threads = cpu->host.base.threads, width = cpu->simd->panel_width;
    plan->group_width = RP_MIN(RP_ROUND_UP(GROUP_CHANNELS, width), g->padded_columns);
    size_t tile_size = g->points * (g->channels + plan->group_width) * sizeof(float);
    size_t tiles = RP_CLAMP(cpu->cache_size / 2 / tile_size, FEWEST_BLOCK_TILES, MOST_BLOCK_TILES);
    // If the weights are larger than the tiles, one block takes all tiles, so that the weights are
    // read only once.
    if (g->grid.tiles <= MOST_BLOCK_TILES && g->columns >= 2 * g->grid.tiles)
        tiles = MOST_BLOCK_TILES;
    plan->blocks = RP_DIV_UP(g->grid.tiles, RP_ROUND_UP(tiles, RP_TILE_ROWS));
    // Working in stages passes the points between cores. Working in blocks has each core read all
    // the weights.
    bool weights_cost_more = (double)g->channels * (double)g->columns * (double)(threads - 1) >
                             2 * (double)g->grid.tiles * (double)(g->channels + g->columns);
    plan->is_staged = threads > 1 && plan->blocks < 2 * threads &&
                      (weights_cost_more || g->grid.tiles < threads * RP_TILE_ROWS);
    if (plan->is_staged) {
        plan->blocks = RP_DIV_UP(g->grid.tiles, MOST_BLOCK_TILES);
        plan->group_width = g->padded_columns;
    } else {
        plan->blocks = RP_ROUND_UP(plan->blocks, threads);
    }
    plan->most_tiles = rp_part_limit(g->grid.tiles, RP_TILE_ROWS, plan->blocks);

    size_t held_tiles = plan->is_staged ? g->grid.tiles : plan->most_tiles;
    plan->input_stride = rp_spread_stride(held_tiles * g->channels);
    plan->output_stride = rp_spread_stride(held_tiles * plan->group_width);
    rp_scratch (*reserve)(rp_host_step *, size_t) =
        plan->is_staged ? rp_scratch_shared : rp_scratch_private;
    plan->input_points =
        reserve(step, rp_size_times(g->points * sizeof(float), plan->input_stride));
    plan->output_points =
        reserve(step, rp_size_times(g->points * sizeof(float), plan->output_stride));
}

static rp_status prepare(rp_host_step *step)
{
    geometry g = geometry_of(step);
    size_t zeros = RP_MAX(g.channels, rp_cpu_of(step)->simd->panel_width);
    winograd_plan *plan = step->state = rp_alloc(1, sizeof *plan + zeros * sizeof(float));
    if (!plan)
        return RP_ERROR_MEMORY;
    plan->g = g;
    plan->is_variable = !rp_weights_of(step->graph, step->node, &plan->weights);
    plan->epilogue = rp_epilogue_of(step->node, true);
    plan_blocks(step, plan);
    plan->is_direct = rp_scratch_shared(step, g.grid.tiles * sizeof(bool));
    plan->taps = rp_scratch_private(step, rp_size_times(panel_floats(step, &g), sizeof(float)));
    if (!plan->is_variable)
        return pack_constants(step);
    plan->variable_weights = rp_scratch_shared(step, packed_size(&g));
    return RP_OK;
}

// A range of tiles and a range of output channels, and where their points are stored.
typedef struct patch {
    size_t first_tile, tiles;
    size_t first_column, end_column;
    float *input_points, *output_points;
} patch;

static void transform_inputs(const rp_host_step *step, const patch *p)
{
    const winograd_plan *plan = step->state;
    const geometry *g = &plan->g;
    rp_image image = rp_input_image(step, RP_PRODUCT_INPUT), out = rp_output_image(step);
    bool *is_direct = rp_scratch_at(step, plan->is_direct, 0);
    rp_winograd_input tile = {.channels = g->channels, .point_stride = plan->input_stride};
    for (size_t i = 0; i < p->tiles; i++) {
        rp_corner at = rp_winograd_corner(&g->grid, p->first_tile + i);
        rp_winograd_point(step->node, &image, at, g->grid.size + 2, plan->zeros, tile.pixels);
        tile.points = p->input_points + i * g->channels;
        tile.height = (int)RP_MIN(g->grid.size, out.height - at.y);
        tile.width = (int)RP_MIN(g->grid.size, out.width - at.x);
        is_direct[p->first_tile + i] = !rp_cpu_of(step)->simd->winograd_input(g->grid.size, &tile);
    }
}

static void multiply_points(const rp_host_step *step, const patch *p, size_t first, size_t end)
{
    const winograd_plan *plan = step->state;
    const rp_simd *simd = rp_cpu_of(step)->simd;
    const void *inputs[MOST_BLOCK_TILES];
    void *outputs[MOST_BLOCK_TILES];
    for (size_t i = 0; i < p->tiles; i++) {
        inputs[i] = p->input_points + i * plan->g.channels;
        outputs[i] = p->output_points + i * plan->group_width;
    }
    rp_gemm gemm = {.rows = p->tiles,
                    .taps = 1,
                    .depth = plan->g.channels,
                    .inputs = inputs,
                    .outputs = outputs,
                    .bias = plan->zeros,
                    .upcoming_pace = rp_gemm_pace(simd, p->tiles)};
    for (size_t point = first; point < end; point++) {
        gemm.input_offset = point * plan->input_stride;
        for (size_t column = p->first_column, next; column < p->end_column; column = next) {
            next = RP_MIN(column + simd->panel_width, p->end_column);
            gemm.columns = RP_ROUND_UP(next - column, simd->lanes);
            gemm.output_offset = point * plan->output_stride + (column - p->first_column);
            gemm.weights = packed_panel(step, point, column);
            gemm.upcoming = next < p->end_column ? packed_panel(step, point, next)
                            : point + 1 < plan->g.points
                                ? packed_panel(step, point + 1, p->first_column)
                                : packed_panel(step, 0, next < plan->g.columns ? next : 0);
            simd->gemm(&gemm);
        }
    }
}

static void transform_outputs(const rp_host_step *step, const patch *p)
{
    const winograd_plan *plan = step->state;
    rp_winograd_writer writer = rp_winograd_writer_of(
        step, &plan->g.grid, &plan->epilogue, p->first_column, p->end_column - p->first_column,
        packed_bias(step) + p->first_column, plan->output_stride);
    const bool *is_direct = rp_scratch_at(step, plan->is_direct, 0);
    for (size_t i = 0; i < p->tiles; i++) {
        if (!is_direct[p->first_tile + i])
            rp_winograd_write(&writer, p->first_tile + i, p->output_points + i * plan->group_width);
    }
}

// Returns the patch of the tiles from `first` up to `end`, and the first group of output channels.
static patch patch_of_tiles(const rp_host_step *step, size_t first, size_t end, uint32_t thread)
{
    const winograd_plan *plan = step->state;
    size_t place = plan->is_staged ? first : 0;
    float *inputs = rp_scratch_at(step, plan->input_points, thread);
    float *outputs = rp_scratch_at(step, plan->output_points, thread);
    return (patch){
        .first_tile = first,
        .tiles = end - first,
        .end_column = RP_MIN(plan->group_width, plan->g.columns),
        .input_points = inputs + place * plan->g.channels,
        .output_points = outputs + place * plan->group_width,
    };
}

static patch patch_of_block(const rp_host_step *step, size_t block, uint32_t thread)
{
    const winograd_plan *plan = step->state;
    // With a block for each thread, evenness matters more than whole register tiles.
    size_t tiles = plan->g.grid.tiles;
    size_t unit = plan->blocks <= step->host->base.threads ? 1 : RP_TILE_ROWS;
    return patch_of_tiles(step, rp_part_start(tiles, unit, plan->blocks, block),
                          rp_part_start(tiles, unit, plan->blocks, block + 1), thread);
}

static void convolve_blocks(void *context, size_t first, size_t end, uint32_t thread)
{
    const rp_host_step *step = context;
    const winograd_plan *plan = step->state;
    for (size_t block = first; block < end; block++) {
        patch p = patch_of_block(step, block, thread);
        transform_inputs(step, &p);
        for (; p.first_column < plan->g.columns; p.first_column = p.end_column) {
            p.end_column = RP_MIN(p.first_column + plan->group_width, plan->g.columns);
            multiply_points(step, &p, 0, plan->g.points);
            transform_outputs(step, &p);
        }
    }
}

static void stage_inputs(void *context, size_t first, size_t end, uint32_t thread)
{
    patch p = patch_of_tiles(context, first, end, thread);
    transform_inputs(context, &p);
}

static void stage_products(void *context, size_t first, size_t end, uint32_t thread)
{
    const rp_host_step *step = context;
    const winograd_plan *plan = step->state;
    for (size_t index = first; index < end; index++) {
        patch p = patch_of_block(step, index % plan->blocks, thread);
        multiply_points(step, &p, index / plan->blocks, index / plan->blocks + 1);
    }
}

static void stage_outputs(void *context, size_t first, size_t end, uint32_t thread)
{
    patch p = patch_of_tiles(context, first, end, thread);
    transform_outputs(context, &p);
}

static void convolve_unbalanced_tiles(const rp_host_step *step)
{
    const winograd_plan *plan = step->state;
    const bool *is_direct = rp_scratch_at(step, plan->is_direct, 0);
    if (!memchr(is_direct, true, plan->g.grid.tiles))
        return;
    rp_direct_tiles_run(&(rp_direct_tiles){
        .step = step,
        .grid = &plan->g.grid,
        .is_direct = is_direct,
        .weights = constant_weights(plan),
        .bias = packed_bias(step),
        .zeros = plan->zeros,
        .epilogue = &plan->epilogue,
        .panel = plan->taps,
    });
}

static rp_status run(const rp_host_step *step)
{
    const winograd_plan *plan = step->state;
    const geometry *g = &plan->g;
    double block_cycles = (double)plan->most_tiles * multiply_cycles(step, g);
    if (plan->is_variable)
        pack_all(&(packing){step});
    if (plan->is_staged) {
        rp_step_share(step, stage_inputs, g->grid.tiles, transform_cycles(step, g, g->channels));
        rp_step_share(step, stage_products, g->points * plan->blocks,
                      block_cycles / (double)g->points);
        rp_step_share(step, stage_outputs, g->grid.tiles, transform_cycles(step, g, g->columns));
    } else {
        rp_step_share(step, convolve_blocks, plan->blocks, block_cycles);
    }
    RP_TRY(rp_budget_check()); // A run that was stopped has not marked all its tiles.
    convolve_unbalanced_tiles(step);
    return RP_OK;
}

const rp_host_algorithm rp_cpu_winograd_2 = {
    .name = "winograd_2",
    .primitive = RP_PRIMITIVE_CONV,
    .applies = applies,
    .cost = cost,
    .prepare = prepare,
    .run = run,
    .variant = 2,
};

const rp_host_algorithm rp_cpu_winograd_4 = {
    .name = "winograd_4",
    .primitive = RP_PRIMITIVE_CONV,
    .applies = applies,
    .cost = cost,
    .prepare = prepare,
    .run = run,
    .variant = 4,
};

const rp_host_algorithm rp_cpu_winograd_6 = {
    .name = "winograd_6",
    .primitive = RP_PRIMITIVE_CONV,
    .applies = applies,
    .cost = cost,
    .prepare = prepare,
    .run = run,
    .variant = 6,
};
