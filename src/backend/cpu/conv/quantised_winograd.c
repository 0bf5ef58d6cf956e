// Quantised 3x3 convolution by Winograd's F(2,3), which takes 16 multiplications for 4 outputs in
// place of 36. With the weights' transform doubled, every point is an int16 and the sums are
// exactly four times the true ones.
#include "backend/cpu/algorithms.h"
#include "backend/cpu/conv/winograd.h"
#include "backend/cpu/matmul/quantised.h"
#include "backend/cpu/support/sharing.h"

enum {
    POINTS = 16,
    PIXELS = 4, // The output pixels of a tile.
    // With more channels, four times a sum could overflow int32.
    MOST_CHANNELS = INT32_MAX / (4 * 9 * 255 * 255),
    BLOCK_TILES = 36,
};

typedef struct winograd_plan {
    rp_weights weights;
    size_t channels, words;
    size_t columns, padded_columns, panels;
    rp_winograd_grid grid;
    size_t blocks, groups;              // The blocks of tiles, and the groups of panels.
    size_t input_stride, output_stride; // The strides between a tile's points.
    rp_scratch input_points, output_points, sums;
    rp_scratch discarded; // Where the pixels of a tile that overhangs the output go.
    uint8_t padding[];    // One pixel of the input's zero point.
} winograd_plan;

static bool applies(const rp_host_step *step)
{
    int64_t channels = step->node->inputs[RP_PRODUCT_INPUT].shape.dims[3];
    return rp_conv_suits_winograd(&step->node->conv) && rp_step_is_quantised(step) &&
           channels >= 2 * (int64_t)rp_cpu_of(step)->integer->lanes && channels <= MOST_CHANNELS;
}

static winograd_plan measure(const rp_host_step *step)
{
    const rp_simd_integer *simd = rp_cpu_of(step)->integer;
    winograd_plan plan = {
        .channels = (size_t)step->node->inputs[RP_PRODUCT_INPUT].shape.dims[3],
        .columns = (size_t)step->node->output.shape.dims[3],
        .grid = rp_winograd_grid_of(step->node, 2),
    };
    plan.words = RP_DIV_UP(plan.channels, 2);
    plan.padded_columns = RP_ROUND_UP(plan.columns, simd->lanes);
    plan.panels = RP_DIV_UP(plan.columns, simd->panel_width);
    return plan;
}

static double cost(const rp_host_step *step)
{
    winograd_plan plan = measure(step);
    double lanes = (double)rp_cpu_of(step)->integer->lanes, words = (double)plan.words;
    double vectors = (double)plan.padded_columns / lanes;
    double tile = POINTS * (vectors * (words / 2 + 5) + words / lanes * 3 + 3);
    return (double)plan.grid.tiles * tile + rp_fetch_cycles(POINTS * words * (double)plan.columns);
}

// Each channel's bias and scale are packed first, and then the weights as
// [panel][point][word][column].
static int32_t *packed_panel(const rp_host_step *step, size_t column)
{
    const winograd_plan *plan = step->state;
    return (int32_t *)step->packed + RP_CHANNEL_NUMBERS * plan->padded_columns +
           column * POINTS * plan->words;
}

// Multiplies `count` lines of three weights, in place, by twice Winograd's matrix G. Each line has
// room for four elements, `stride` apart.
static void transform_weights(int16_t *lines, size_t count, size_t stride)
{
    for (int16_t *g = lines; g < lines + count; g++) {
        int first = g[0], middle = g[stride], last = g[2 * stride];
        g[0] = (int16_t)(2 * first);
        g[stride] = (int16_t)(first + middle + last);
        g[2 * stride] = (int16_t)(first - middle + last);
        g[3 * stride] = (int16_t)(2 * last);
    }
}

static void pack_channel(const rp_host_step *step, size_t first_column, size_t width, size_t column)
{
    const winograd_plan *plan = step->state;
    size_t channels = plan->channels;
    rp_quantised_channel channel = rp_weights_quantised_channel(&plan->weights, (int64_t)column);
    rp_quantised_numbers(step->node, &channel, (int32_t *)step->packed + column,
                         plan->padded_columns);

    int16_t points[POINTS * MOST_CHANNELS];
    rp_weights_read_integers(&plan->weights, (int64_t)column, 1, points, 0, 1);
    for (size_t i = 0; i < 9 * channels; i++)
        points[i] = (int16_t)(points[i] - channel.weight_zero);
    for (size_t y = 3; y-- > 0;) {
        memmove(points + 4 * y * channels, points + 3 * y * channels,
                3 * channels * sizeof *points);
        transform_weights(points + 4 * y * channels, channels, channels);
    }
    transform_weights(points, 4 * channels, 4 * channels);
    for (size_t point = 0; point < POINTS; point++)
        rp_pack_pairs(rp_cpu_of(step)->integer, points + point * channels, channels,
                      packed_panel(step, first_column) + point * plan->words * width, width,
                      column - first_column);
}

static void pack_panels(void *context, size_t first, size_t end, uint32_t thread)
{
    (void)thread;
    const rp_host_step *step = context;
    const winograd_plan *plan = step->state;
    size_t panel_width = rp_cpu_of(step)->integer->panel_width;
    for (size_t start = first * panel_width; start < end * panel_width; start += panel_width) {
        size_t width = RP_MIN(panel_width, plan->padded_columns - start);
        memset(packed_panel(step, start), 0, POINTS * plan->words * width * sizeof(int32_t));
        for (size_t column = start; column < RP_MIN(start + width, plan->columns); column++)
            pack_channel(step, start, width, column);
    }
}

static void plan_blocks(rp_host_step *step, winograd_plan *plan)
{
    size_t threads = step->host->base.threads, width = rp_cpu_of(step)->integer->panel_width;
    plan->blocks = RP_DIV_UP(plan->grid.tiles, BLOCK_TILES);
    size_t wanted = threads > 1 ? RP_DIV_UP(3 * threads, plan->blocks) : 1;
    plan->groups = RP_MIN(wanted > 1 ? RP_ROUND_UP(wanted, 2) : 1, plan->panels);

    size_t tiles = rp_part_limit(plan->grid.tiles, RP_TILE_ROWS, plan->blocks);
    plan->input_stride = rp_spread_stride(tiles * plan->words);
    plan->output_stride = rp_spread_stride(tiles * width);
    plan->input_points =
        rp_scratch_private(step, rp_size_times(POINTS * sizeof(int32_t), plan->input_stride));
    plan->output_points = rp_scratch_private(step, POINTS * plan->output_stride * sizeof(int32_t));
    plan->sums = rp_scratch_private(step, PIXELS * tiles * width * sizeof(int32_t));
    plan->discarded = rp_scratch_private(step, plan->columns * sizeof(int32_t));
}

static rp_status prepare(rp_host_step *step)
{
    winograd_plan measured = measure(step);
    winograd_plan *plan = step->state = rp_alloc(1, sizeof *plan + measured.channels);
    if (!plan)
        return RP_ERROR_MEMORY;
    *plan = measured;
    memset(plan->padding, step->node->quantised.input_zero, plan->channels);
    rp_weights_of(step->graph, step->node, &plan->weights);
    plan_blocks(step, plan);

    size_t column_size = plan->padded_columns * sizeof(int32_t);
    bool is_new;
    RP_TRY(rp_step_share_weights(
        step, rp_weights_key(&plan->weights, step->algorithm->name),
        rp_size_times(RP_CHANNEL_NUMBERS + POINTS * plan->words, column_size), &is_new));
    if (is_new) {
        memset(step->packed, 0, RP_CHANNEL_NUMBERS * column_size);
        rp_step_share(step, pack_panels, plan->panels, (double)plan->channels * 1000);
    }
    return RP_OK;
}

// Transforms the inputs of `count` tiles, and points `outputs`, which is [pixel][tile], to where
// their results go.
static void transform_inputs(const rp_host_step *step, size_t first, size_t count, void **outputs,
                             uint32_t thread)
{
    const winograd_plan *plan = step->state;
    rp_dtype dtype = rp_step_dtype(step, &step->node->inputs[RP_PRODUCT_INPUT]);
    rp_image in = rp_input_image(step, RP_PRODUCT_INPUT), out = rp_output_image(step);
    int32_t *points = rp_scratch_at(step, plan->input_points, thread);
    for (size_t i = 0; i < count; i++) {
        rp_corner at = rp_winograd_corner(&plan->grid, first + i);
        const void *pixels[POINTS];
        rp_winograd_point(step->node, &in, at, 4, plan->padding, pixels);
        rp_cpu_of(step)->integer->winograd_input(dtype, step->node->quantised.input_zero, pixels,
                                                 plan->channels, points + i * plan->words,
                                                 plan->input_stride);
        for (size_t pixel = 0; pixel < PIXELS; pixel++) {
            ptrdiff_t y = at.y + (ptrdiff_t)pixel / 2, x = at.x + (ptrdiff_t)pixel % 2;
            outputs[pixel * count + i] = y < out.height && x < out.width
                                             ? rp_image_at(&out, at.n, y, x)
                                             : rp_scratch_at(step, plan->discarded, thread);
        }
    }
}

static void convolve_panel(const rp_host_step *step, size_t tiles, size_t column, void **outputs,
                           uint32_t thread)
{
    const winograd_plan *plan = step->state;
    const rp_simd_integer *simd = rp_cpu_of(step)->integer;
    int32_t *products = rp_scratch_at(step, plan->output_points, thread);
    rp_integer_gemm gemm = {.rows = tiles,
                            .words = plan->words,
                            .columns = RP_MIN(simd->panel_width, plan->padded_columns - column),
                            .inputs = rp_scratch_at(step, plan->input_points, thread),
                            .upcoming = packed_panel(step, column),
                            .upcoming_pace = rp_gemm_pace(rp_cpu_of(step)->simd, tiles)};
    for (size_t point = 0; point < POINTS; point++, gemm.inputs += plan->input_stride) {
        gemm.weights = gemm.upcoming;
        gemm.upcoming = gemm.weights + plan->words * gemm.columns;
        gemm.sums = products + point * plan->output_stride;
        simd->multiply_pairs(&gemm);
    }
    int32_t *sums = rp_scratch_at(step, plan->sums, thread);
    simd->winograd_output(products, plan->output_stride, tiles * gemm.columns, sums);

    rp_requantisation job = rp_requantisation_of(step);
    job.rows = PIXELS * tiles;
    job.columns = RP_MIN(gemm.columns, plan->columns - column);
    job.sums = sums;
    job.sum_stride = gemm.columns;
    job.numbers = (const int32_t *)step->packed + column;
    job.number_stride = plan->padded_columns;
    job.outputs = outputs;
    job.output_offset = column;
    simd->requantise(&job);
}

static void convolve_blocks(void *context, size_t first, size_t end, uint32_t thread)
{
    const rp_host_step *step = context;
    const winograd_plan *plan = step->state;
    size_t width = rp_cpu_of(step)->integer->panel_width;
    for (size_t index = first; index < end; index++) {
        size_t block = index / plan->groups, group = index % plan->groups;
        size_t start = rp_part_start(plan->grid.tiles, RP_TILE_ROWS, plan->blocks, block);
        size_t tiles =
            rp_part_start(plan->grid.tiles, RP_TILE_ROWS, plan->blocks, block + 1) - start;
        void *outputs[PIXELS * BLOCK_TILES];
        transform_inputs(step, start, tiles, outputs, thread);
        size_t end_panel = rp_part_start(plan->panels, 1, plan->groups, group + 1);
        for (size_t p = rp_part_start(plan->panels, 1, plan->groups, group); p < end_panel; p++)
            convolve_panel(step, tiles, p * width, outputs, thread);
    }
}

static rp_status run(const rp_host_step *step)
{
    const winograd_plan *plan = step->state;
    size_t count = plan->blocks * plan->groups;
    rp_step_share(step, convolve_blocks, count, cost(step) / (double)count);
    return RP_OK;
}

const rp_host_algorithm rp_cpu_winograd_int16 = {
    .name = "winograd_int16",
    .primitive = RP_PRIMITIVE_CONV,
    .applies = applies,
    .cost = cost,
    .prepare = prepare,
    .run = run,
};
