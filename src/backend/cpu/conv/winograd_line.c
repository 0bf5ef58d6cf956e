// Convolution along a line, as of sound, by Winograd's F(9 - taps, taps): a tile of that many
// outputs costs 8 multiplications for each pair of channels, whether there are 3 taps or 7.
//
// With a dilation of d, a tile's pixels are d apart, and a *run* of d tiles covers a stretch of the
// line. A block of whole runs is transformed, multiplied point by point, and transformed back.
//
// A tile that is not balanced (see backend/balance.h) is summed directly. The packed form has the
// plain weights for that too, which is one reason why only small layers are taken.
#include "backend/cpu/algorithms.h"
#include "backend/cpu/conv/winograd.h"
#include "backend/cpu/matmul/packing.h"
#include "backend/cpu/support/sharing.h"

enum {
    POINTS = RP_WINOGRAD_MAX_SPAN,
    FEWEST_TAPS = 3,
    MOST_TAPS = POINTS - 1,
    MOST_OUTPUTS = POINTS + 1 - FEWEST_TAPS,
    MOST_BLOCK_TILES = 48,
    MOST_POINT_BYTES = 1 << 20, // For the transformed weights.
};

typedef struct geometry {
    size_t taps, outputs; // Those of one tile.
    size_t dilation;
    size_t channels, columns, padded_columns;
    size_t lines, length;             // Those of the output.
    size_t block_length, line_blocks; // In pixels, and how many blocks make a line.
} geometry;

typedef struct line_plan {
    geometry g;
    rp_weights weights;
    rp_epilogue epilogue;
    // Points are stored as [point][tile][channel], with these strides between points.
    size_t input_stride, output_stride;
    rp_scratch input_points, output_points;
    float zeros[]; // One pixel, or one panel's bias.
} line_plan;

static bool applies(const rp_host_step *step)
{
    const rp_node *node = step->node;
    const rp_window *window = &node->conv.window;
    int64_t channels = node->inputs[RP_PRODUCT_INPUT].shape.dims[3];
    return window->size[0] == 1 && window->size[1] >= FEWEST_TAPS && window->size[1] <= MOST_TAPS &&
           window->stride[0] == 1 && window->stride[1] == 1 &&
           window->dilation[1] <= MOST_BLOCK_TILES && node->conv.groups == 1 &&
           rp_step_is_float(step) && !node->needs_exact_sums &&
           rp_node_has_shared_weights(step->graph, node) &&
           channels >= (int64_t)rp_cpu_of(step)->simd->lanes &&
           channels * node->output.shape.dims[3] <= MOST_POINT_BYTES / POINTS / (int)sizeof(float);
}

static geometry geometry_of(const rp_host_step *step)
{
    const rp_node *node = step->node;
    const int64_t *dims = node->output.shape.dims;
    geometry g = {
        .taps = (size_t)node->conv.window.size[1],
        .dilation = (size_t)node->conv.window.dilation[1],
        .channels = (size_t)node->inputs[RP_PRODUCT_INPUT].shape.dims[3],
        .columns = (size_t)dims[3],
        .lines = (size_t)(dims[0] * dims[1]),
        .length = (size_t)dims[2],
    };
    g.outputs = POINTS + 1 - g.taps;
    g.padded_columns = RP_ROUND_UP(g.columns, rp_cpu_of(step)->simd->lanes);
    size_t run_length = g.outputs * g.dilation, runs = RP_DIV_UP(g.length, run_length);
    size_t share = RP_DIV_UP(runs, RP_DIV_UP(step->host->base.threads, g.lines));
    g.block_length = RP_MIN(MOST_BLOCK_TILES / g.dilation, share) * run_length;
    g.line_blocks = RP_DIV_UP(g.length, g.block_length);
    return g;
}

static size_t block_tiles(const geometry *g)
{
    return g->block_length / g->outputs;
}

// A block with few tiles spends its time on loading the weights.
static double block_cycles(const rp_host_step *step, const geometry *g)
{
    size_t lanes = rp_cpu_of(step)->simd->lanes;
    double inputs = (double)(size_t)RP_DIV_UP(g->channels, lanes);
    double outputs = (double)(size_t)(g->padded_columns / lanes);
    double product = POINTS * (double)(g->channels + 6) * RP_MAX(outputs / 2, 0.7);
    double transforms = 60 + inputs * 20 + outputs * (double)(14 + 2 * g->outputs);
    return (double)(block_tiles(g) + 3) * product + (double)block_tiles(g) * transforms;
}

static double cost(const rp_host_step *step)
{
    geometry g = geometry_of(step);
    return (double)(g.lines * g.line_blocks) * block_cycles(step, &g) +
           rp_fetch_cycles((double)(POINTS * g.channels * g.columns));
}

// The bias is packed first, then the plain weights as [panel][tap][channel][column], and then the
// transformed ones as [point][panel][channel][column].
static float *plain_panel(const rp_host_step *step, size_t column)
{
    const geometry *g = &((const line_plan *)step->state)->g;
    return (float *)step->packed + g->padded_columns + column * g->taps * g->channels;
}

static float *point_panel(const rp_host_step *step, size_t point, size_t column)
{
    const geometry *g = &((const line_plan *)step->state)->g;
    return plain_panel(step, g->padded_columns) +
           (point * g->padded_columns + column) * g->channels;
}

// A point's weight is the filter's polynomial at that point's place, times a factor that goes with
// the B' of simd/winograd.h. At infinity it is the last tap.
static void transform_weights(const geometry *g, const float *taps, size_t count, size_t point,
                              float *out)
{
    static const double places[POINTS - 1] = {0, 1, -1, 2, -2, 0.5, -0.5};
    static const double factors[POINTS - 1] = {1,       -2 / 9.,  -2 / 9., 1 / 90.,
                                               1 / 90., 32 / 45., 32 / 45.};
    for (size_t i = 0; i < count; i++) {
        double sum = taps[(g->taps - 1) * count + i];
        for (size_t tap = g->taps - 1; point < POINTS - 1 && tap-- > 0;)
            sum = sum * places[point] + taps[tap * count + i];
        out[i] = (float)(point < POINTS - 1 ? sum * factors[point] : sum);
    }
}

static void pack_panels(void *context, size_t first, size_t end, uint32_t thread)
{
    (void)thread;
    const rp_host_step *step = context;
    const line_plan *plan = step->state;
    const geometry *g = &plan->g;
    const size_t panel_width = rp_cpu_of(step)->simd->panel_width;
    for (size_t column = first * panel_width; column < end * panel_width; column += panel_width) {
        size_t width = RP_MIN(panel_width, g->padded_columns - column);
        float *taps = plain_panel(step, column), *bias = step->packed;
        rp_pack_filters(step, &plan->weights, column, RP_MIN(width, g->columns - column), taps);
        for (size_t point = 0; point < POINTS; point++)
            transform_weights(g, taps, g->channels * width, point,
                              point_panel(step, point, column));
        for (size_t i = column; i < column + width; i++)
            bias[i] = i < g->columns ? rp_weights_bias(&plan->weights, (int64_t)i) : 0;
    }
}

static rp_status prepare(rp_host_step *step)
{
    const rp_simd *simd = rp_cpu_of(step)->simd;
    geometry g = geometry_of(step);
    size_t zeros = RP_MAX(g.channels, simd->panel_width);
    line_plan *plan = step->state = rp_alloc(1, sizeof *plan + zeros * sizeof(float));
    if (!plan)
        return RP_ERROR_MEMORY;
    plan->g = g;
    rp_weights_of(step->graph, step->node, &plan->weights);
    plan->epilogue = rp_epilogue_of(step->node, true);
    plan->input_stride = rp_spread_stride(block_tiles(&g) * g.channels);
    plan->output_stride = rp_spread_stride(block_tiles(&g) * g.padded_columns);
    plan->input_points = rp_scratch_private(step, POINTS * plan->input_stride * sizeof(float));
    plan->output_points = rp_scratch_private(step, POINTS * plan->output_stride * sizeof(float));

    bool is_new;
    size_t floats = g.padded_columns * (1 + (g.taps + POINTS) * g.channels);
    RP_TRY(rp_step_share_weights(step, rp_weights_key(&plan->weights, step->algorithm->name),
                                 floats * sizeof(float), &is_new));
    if (is_new)
        rp_step_share(step, pack_panels, RP_DIV_UP(g.columns, simd->panel_width),
                      (double)(POINTS * g.taps * g.channels * simd->panel_width));
    return RP_OK;
}

typedef struct tile {
    ptrdiff_t x;  // Its first output.
    size_t count; // Its outputs that lie inside the line.
    bool is_balanced;
} tile;

typedef struct block {
    const rp_host_step *step;
    const line_plan *plan;
    rp_image in, out, added;
    float *input_points, *output_points;
    ptrdiff_t n, y;
    size_t first, end; // Its pixels.
    tile tiles[MOST_BLOCK_TILES];
    size_t tile_count;
} block;

static void list_tiles(block *b, size_t index)
{
    const geometry *g = &b->plan->g;
    ptrdiff_t line = (ptrdiff_t)(index / g->line_blocks);
    ptrdiff_t height = (ptrdiff_t)b->step->node->output.shape.dims[1];
    b->n = line / height;
    b->y = line % height;
    b->first = index % g->line_blocks * g->block_length;
    b->end = RP_MIN(b->first + g->block_length, g->length);
    b->tile_count = 0;
    for (size_t run = b->first; run < b->end; run += g->outputs * g->dilation) {
        for (size_t x = run; x < RP_MIN(run + g->dilation, b->end); x++) {
            bool is_whole = x + (g->outputs - 1) * g->dilation < b->end;
            b->tiles[b->tile_count++] =
                (tile){(ptrdiff_t)x, is_whole ? g->outputs : RP_DIV_UP(b->end - x, g->dilation)};
        }
    }
}

// Points `pixels` to what the tile reads.
static void point_to_inputs(const block *b, const tile *t, const void **pixels)
{
    const int64_t *pad = b->step->node->conv.window.pad_before;
    rp_image_point(&b->in, b->n, b->y - pad[0], t->x - pad[1], (ptrdiff_t)b->plan->g.dilation,
                   b->plan->zeros, pixels, POINTS);
}

static void transform_inputs(block *b)
{
    const geometry *g = &b->plan->g;
    rp_winograd_line job = {g->taps, .channels = g->channels,
                            .point_stride = b->plan->input_stride};
    for (size_t i = 0; i < b->tile_count; i++) {
        job.points = b->input_points + i * g->channels;
        point_to_inputs(b, &b->tiles[i], job.pixels);
        b->tiles[i].is_balanced = rp_cpu_of(b->step)->simd->winograd_line_input(&job);
    }
}

static void multiply_points(const block *b)
{
    const line_plan *plan = b->plan;
    const geometry *g = &plan->g;
    const rp_simd *simd = rp_cpu_of(b->step)->simd;
    const void *inputs[MOST_BLOCK_TILES];
    void *outputs[MOST_BLOCK_TILES];
    for (size_t i = 0; i < b->tile_count; i++) {
        inputs[i] = b->input_points + i * g->channels;
        outputs[i] = b->output_points + i * g->padded_columns;
    }
    rp_gemm gemm = {.rows = b->tile_count,
                    .taps = 1,
                    .depth = g->channels,
                    .inputs = inputs,
                    .outputs = outputs,
                    .bias = plan->zeros,
                    .upcoming_pace = rp_gemm_pace(simd, b->tile_count)};
    for (size_t point = 0; point < POINTS; point++) {
        gemm.input_offset = point * plan->input_stride;
        for (size_t column = 0; column < g->padded_columns; column += gemm.columns) {
            gemm.columns = RP_MIN(simd->panel_width, g->padded_columns - column);
            gemm.output_offset = point * plan->output_stride + column;
            gemm.weights = point_panel(b->step, point, column);
            gemm.upcoming = gemm.weights + gemm.columns * g->channels;
            simd->gemm(&gemm);
        }
    }
}

static void sum_directly(const block *b, const tile *t)
{
    const geometry *g = &b->plan->g;
    const rp_simd *simd = rp_cpu_of(b->step)->simd;
    const void *pixels[POINTS], *inputs[POINTS * MOST_OUTPUTS], *addends[MOST_OUTPUTS];
    void *outputs[MOST_OUTPUTS];
    point_to_inputs(b, t, pixels);
    for (size_t i = 0; i < t->count; i++) {
        for (size_t tap = 0; tap < g->taps; tap++)
            inputs[tap * t->count + i] = pixels[i + tap];
        outputs[i] = rp_image_at(&b->out, b->n, b->y, t->x + (ptrdiff_t)(i * g->dilation));
        addends[i] = rp_image_at(&b->added, b->n, b->y, t->x + (ptrdiff_t)(i * g->dilation));
    }
    rp_gemm gemm = {.rows = t->count,
                    .taps = g->taps,
                    .depth = g->channels,
                    .inputs = inputs,
                    .outputs = outputs,
                    .addends = b->plan->epilogue.adds ? addends : NULL,
                    .activation = &b->plan->epilogue.activation};
    for (size_t column = 0; column < g->columns; column += gemm.columns) {
        gemm.columns = RP_MIN(simd->panel_width, g->columns - column);
        gemm.output_offset = column;
        gemm.upcoming = gemm.weights = plain_panel(b->step, column);
        gemm.bias = (const float *)b->step->packed + column;
        simd->gemm(&gemm);
    }
}

static void write_outputs(const block *b)
{
    const geometry *g = &b->plan->g;
    const rp_epilogue *epilogue = &b->plan->epilogue;
    const rp_simd *simd = rp_cpu_of(b->step)->simd;
    ptrdiff_t addend_stride = rp_image_float_stride(&b->added, 2);
    ptrdiff_t output_stride = rp_image_float_stride(&b->out, 2);
    rp_winograd_line job = {
        .taps = g->taps,
        .channels = g->columns,
        .point_stride = b->plan->output_stride,
        .bias = b->step->packed,
        .addend_stride = addend_stride * (ptrdiff_t)g->dilation,
        .output_stride = output_stride * (ptrdiff_t)g->dilation,
        .activation = &epilogue->activation,
    };
    for (size_t i = 0; i < b->tile_count; i++) {
        const tile *t = &b->tiles[i];
        job.count = t->count;
        job.points = b->output_points + i * g->padded_columns;
        job.addend = epilogue->adds ? rp_image_at(&b->added, b->n, b->y, t->x) : NULL;
        job.output = rp_image_at(&b->out, b->n, b->y, t->x);
        if (t->is_balanced)
            simd->winograd_line_output(&job);
        else
            sum_directly(b, t);
    }
    if (epilogue->is_interpreted)
        rp_epilogue_run(epilogue, simd, b->end - b->first, g->columns,
                        rp_image_at(&b->out, b->n, b->y, (ptrdiff_t)b->first), output_stride,
                        rp_image_at(&b->added, b->n, b->y, (ptrdiff_t)b->first), addend_stride);
}

static void convolve_blocks(void *context, size_t first, size_t end, uint32_t thread)
{
    const rp_host_step *step = context;
    const line_plan *plan = step->state;
    block b = {
        .step = step,
        .plan = plan,
        .in = rp_input_image(step, RP_PRODUCT_INPUT),
        .out = rp_output_image(step),
        .added = rp_input_image(step, RP_PRODUCT_ADDEND),
        .input_points = rp_scratch_at(step, plan->input_points, thread),
        .output_points = rp_scratch_at(step, plan->output_points, thread),
    };
    for (size_t index = first; index < end; index++) {
        list_tiles(&b, index);
        transform_inputs(&b);
        multiply_points(&b);
        write_outputs(&b);
    }
}

static rp_status run(const rp_host_step *step)
{
    const geometry *g = &((const line_plan *)step->state)->g;
    rp_step_share(step, convolve_blocks, g->lines * g->line_blocks, block_cycles(step, g));
    return RP_OK;
}

const rp_host_algorithm rp_cpu_winograd_line = {
    .name = "winograd_line",
    .primitive = RP_PRIMITIVE_CONV,
    .applies = applies,
    .cost = cost,
    .prepare = prepare,
    .run = run,
};
