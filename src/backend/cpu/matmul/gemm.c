// Float32 convolution and matmul as a matrix product over packed weights.
//
// A block of rows stays in the second-level cache while panels of weights pass over it. Constant
// weights are packed once, and other weights at each run.
#include <string.h>

#include "backend/cpu/algorithms.h"
#include "backend/cpu/matmul/gemm_narrow.h"
#include "backend/cpu/matmul/packing.h"
#include "backend/cpu/matmul/product.h"
#include "backend/cpu/support/epilogue.h"
#include "backend/cpu/support/sharing.h"

enum {
    MOST_DOT_COLUMNS = 12,
    FEWEST_BLOCK_ROWS = 24,
    MOST_BLOCK_ROWS = 192,
};

// The variants of the algorithm.
enum {
    GEMM, // Vectors run across the columns.
    DOT,  // Vectors run along the depth, which suits a product with few columns.
};

typedef struct gemm_plan {
    rp_product product;
    rp_epilogue epilogue;
    bool is_dot, is_constant;
    bool has_slopes; // The epilogue is a PReLU, whose slopes the kernel reads from the addend.
    rp_weights weights;
    // A problem's packed form is its bias, and then its panels.
    size_t padded_columns, problem_size;
    size_t slice_taps, slice_depth; // How much of the depth one slice sums.
    rp_scratch packed;              // For weights that are not constant.
    float zeros[];                  // One run of padding.
} gemm_plan;

static bool applies(const rp_host_step *step)
{
    const rp_view *operand = &step->node->inputs[RP_PRODUCT_WEIGHTS];
    return rp_step_is_float(step) && !rp_step_has_narrow_weights(step) &&
           (rp_step_dtype(step, operand) == RP_FLOAT32 ||
            rp_node_has_shared_weights(step->graph, step->node));
}

static bool dot_applies(const rp_host_step *step)
{
    return applies(step) && rp_product_of(step).columns <= MOST_DOT_COLUMNS;
}

static double gemm_cost(const rp_host_step *step)
{
    rp_product p = rp_product_of(step);
    double vectors = (double)(size_t)RP_DIV_UP(p.columns, rp_cpu_of(step)->simd->lanes);
    double depth = (double)(p.taps * p.depth), taps = (double)p.taps;
    double row = depth * RP_MAX(vectors / 2, 0.7) + (taps + 2) * (1 + vectors / 2);
    return (double)p.problems * ((double)p.rows * row + rp_fetch_cycles(depth * (double)p.columns));
}

static double dot_cost(const rp_host_step *step)
{
    rp_product p = rp_product_of(step);
    double vectors = (double)(size_t)RP_DIV_UP(p.depth, rp_cpu_of(step)->simd->lanes);
    double rows = (double)(size_t)RP_ROUND_UP(p.rows, 4), columns = (double)p.columns;
    double row = (double)p.taps * (vectors + 2) * RP_MAX(columns * 0.6, 1) + columns * 5;
    return (double)p.problems *
           (rows * row + rp_fetch_cycles((double)(p.taps * p.depth) * columns));
}

static float *packed_problem(const rp_host_step *step, size_t problem)
{
    const gemm_plan *plan = step->state;
    float *packed = plan->is_constant ? step->packed : rp_scratch_at(step, plan->packed, 0);
    return packed + problem * plan->problem_size;
}

static void pack_panels(void *context, size_t first, size_t end, uint32_t thread)
{
    (void)thread;
    const rp_host_step *step = context;
    const gemm_plan *plan = step->state;
    const rp_product *product = &plan->product;
    size_t depth = product->taps * product->depth, panels = rp_product_panels(product);
    for (size_t index = first; index < end; index++) {
        size_t problem = index / panels, column = index % panels * product->panel_width;
        size_t count = RP_MIN(product->panel_width, product->columns - column);
        size_t width = RP_MIN(product->panel_width, plan->padded_columns - column);
        float *bias = packed_problem(step, problem);
        float *panel = bias + plan->padded_columns + column * depth;
        memset(bias + column, 0, width * sizeof(float));
        if (count < width)
            memset(panel, 0, width * depth * sizeof(float));

        ptrdiff_t column_stride = plan->is_dot ? (ptrdiff_t)depth : 1;
        ptrdiff_t depth_stride = plan->is_dot ? 1 : (ptrdiff_t)width;
        size_t channel = (product->is_batched ? 0 : problem * product->columns) + column;
        if (!plan->is_constant) {
            rp_pack_variable(step, product->is_batched ? problem : 0, channel, count, panel,
                             column_stride, depth_stride);
            continue;
        }
        rp_pack_constant(&plan->weights, channel, count, panel, column_stride, depth_stride);
        for (size_t i = 0; i < count; i++)
            bias[column + i] = rp_weights_bias(&plan->weights, (int64_t)(channel + i));
    }
}

static void pack(const rp_host_step *step)
{
    const rp_product *product = &((const gemm_plan *)step->state)->product;
    rp_step_share(step, pack_panels, product->problems * rp_product_panels(product),
                  (double)(product->taps * product->depth * product->panel_width) / 2);
}

// Returns the weights of the panel that starts at `column`, from the depth `start` on.
static const float *panel_at(const rp_host_step *step, size_t problem, size_t column, size_t start)
{
    const gemm_plan *plan = step->state;
    size_t depth = plan->product.taps * plan->product.depth;
    size_t width = RP_MIN(plan->product.panel_width, plan->padded_columns - column);
    return packed_problem(step, problem) + plan->padded_columns + column * depth + start * width;
}

// Multiplies a single row by as many of the block's panels as make whole streams. Returns the first
// column that is left.
static size_t multiply_streams(const rp_host_step *step, const rp_product_block *block,
                               rp_gemm gemm, size_t start)
{
    const gemm_plan *plan = step->state;
    const rp_simd *simd = rp_cpu_of(step)->simd;
    size_t first = block->first_column;
    if (gemm.rows > 1 || plan->is_dot || !simd->gemm_streams)
        return first;
    size_t apart = rp_stream_columns(block->end_column - first, simd->panel_width);
    gemm.columns = simd->panel_width;
    for (size_t column = first; column < first + apart; column += gemm.columns) {
        gemm.output_offset = column;
        gemm.bias = start == 0 ? packed_problem(step, block->problem) + column : NULL;
        gemm.weights = panel_at(step, block->problem, column, start);
        simd->gemm_streams(&gemm, apart, apart * plan->product.taps * plan->product.depth);
    }
    return first + RP_ROW_STREAMS * apart;
}

// Multiplies a block by one slice of the depth of its panels. `gemm` has the slice's inputs, and
// `start` is the depth at which the slice begins.
static void multiply_slice(const rp_host_step *step, const rp_product_block *block, rp_gemm gemm,
                           size_t start)
{
    const gemm_plan *plan = step->state;
    const rp_product *product = &plan->product;
    const rp_simd *simd = rp_cpu_of(step)->simd;
    // The weights to prefetch last are those of the block's next slice, or else those of the block
    // that most likely comes next.
    size_t end = start + gemm.taps * gemm.depth;
    const float *after =
        end < product->taps * product->depth
            ? panel_at(step, block->problem, block->first_column, end)
            : panel_at(step, block->problem, block->end_column % product->columns, 0);

    size_t first = multiply_streams(step, block, gemm, start);
    if (first == block->end_column)
        return;
    gemm.upcoming = panel_at(step, block->problem, first, start);
    gemm.upcoming_pace = rp_gemm_pace(simd, gemm.rows);
    for (size_t column = first, next; column < block->end_column; column = next) {
        next = RP_MIN(column + product->panel_width, block->end_column);
        gemm.columns = next - column;
        gemm.output_offset = column;
        gemm.bias = start == 0 ? packed_problem(step, block->problem) + column : NULL;
        gemm.weights = gemm.upcoming;
        gemm.upcoming =
            next < block->end_column ? panel_at(step, block->problem, next, start) : after;
        (plan->is_dot ? simd->dot : simd->gemm)(&gemm);
    }
}

static void multiply_block(const rp_host_step *step, const rp_product_block *block, uint32_t thread)
{
    const gemm_plan *plan = step->state;
    const rp_product *product = &plan->product;
    rp_product_rows rows = rp_product_point(step, block, plan->zeros, thread);
    for (size_t tap = 0; tap < product->taps; tap += plan->slice_taps) {
        for (size_t k = 0; k < product->depth; k += plan->slice_depth) {
            rp_gemm gemm = {
                .rows = block->rows,
                .taps = RP_MIN(plan->slice_taps, product->taps - tap),
                .depth = RP_MIN(plan->slice_depth, product->depth - k),
                .inputs = rows.inputs + tap * block->rows,
                .input_offset = k,
                .outputs = rows.outputs,
            };
            if (tap + gemm.taps == product->taps && k + gemm.depth == product->depth) {
                gemm.addends = plan->epilogue.adds ? rows.addends : NULL;
                gemm.slopes = plan->has_slopes ? rows.addends[0] : NULL;
                gemm.activation = &plan->epilogue.activation;
            }
            multiply_slice(step, block, gemm, tap * product->depth + k);
        }
    }
    if (plan->epilogue.is_interpreted)
        rp_product_interpret(step, &plan->epilogue, block, &rows);
}

// A slice is as deep as it can be while a panel, the next panel and the block's rows all fit in the
// cache.
static void plan_blocks(rp_host_step *step, gemm_plan *plan)
{
    const rp_cpu_backend *cpu = rp_cpu_of(step);
    rp_product *product = &plan->product;
    size_t cache_floats = cpu->cache_size / sizeof(float), depth = product->taps * product->depth;
    size_t most = plan->is_dot ? depth : cache_floats / 8 / product->panel_width;
    plan->slice_depth = rp_part_limit(product->depth, 1, RP_DIV_UP(product->depth, most));
    size_t most_taps = RP_MAX(most / product->depth, 1);
    plan->slice_taps = rp_part_limit(product->taps, 1, RP_DIV_UP(product->taps, most_taps));

    // More rows spread the cost of fetching the weights; fewer keep the results in the first-level
    // cache.
    size_t rows = cache_floats / 2 / (plan->slice_taps * plan->slice_depth);
    if (depth * product->columns < cache_floats / 2)
        rows = RP_MIN(rows, cache_floats / 16 / (product->channels + product->columns));
    rp_product_cut(step, RP_CLAMP(rows, FEWEST_BLOCK_ROWS, MOST_BLOCK_ROWS));
}

// Whether the whole epilogue is a PReLU by an addend that all rows share.
static bool has_slope_for_each_column(const rp_node *node)
{
    const rp_view *addend = &node->inputs[RP_PRODUCT_ADDEND];
    const rp_step *first = node->program.steps;
    for (int axis = 0; axis < addend->shape.rank - 1; axis++) {
        if (addend->shape.dims[axis] > 1 && addend->strides[axis])
            return false;
    }
    return addend->value && node->program.step_count == 1 && first->op == RP_OP_PRELU &&
           first->operands[0] == 0 && first->operands[1] == 1;
}

static rp_status prepare(rp_host_step *step)
{
    rp_product product = rp_product_of(step);
    gemm_plan *plan = step->state = rp_alloc(1, sizeof *plan + product.depth * sizeof(float));
    if (!plan)
        return RP_ERROR_MEMORY;
    plan->product = product;
    plan->is_dot = step->algorithm->variant == DOT;
    plan->has_slopes = !plan->is_dot && has_slope_for_each_column(step->node);
    if (!plan->has_slopes)
        plan->epilogue = rp_epilogue_of(step->node, true);
    plan->is_constant = rp_weights_of(step->graph, step->node, &plan->weights);
    plan->padded_columns =
        plan->is_dot ? product.columns : RP_ROUND_UP(product.columns, rp_cpu_of(step)->simd->lanes);
    plan->problem_size = rp_size_times(plan->padded_columns, 1 + product.taps * product.depth);
    plan->product.panel_width = plan->is_dot ? RP_DOT_COLUMNS : rp_cpu_of(step)->simd->panel_width;
    plan->product.cycles = step->algorithm->cost(step);
    plan->product.multiply = multiply_block;
    plan_blocks(step, plan);

    size_t size = rp_size_times(product.problems * sizeof(float), plan->problem_size);
    if (!plan->is_constant) {
        plan->packed = rp_scratch_shared(step, size);
        return RP_OK;
    }
    rp_hash key = rp_weights_key(&plan->weights, step->algorithm->name);
    bool is_new;
    RP_TRY(rp_step_share_weights(step, key, size, &is_new));
    if (is_new)
        pack(step);
    return RP_OK;
}

static rp_status run(const rp_host_step *step)
{
    const gemm_plan *plan = step->state;
    if (!plan->is_constant)
        pack(step);
    return rp_product_run(step);
}

const rp_host_algorithm rp_cpu_conv_gemm = {
    .name = "gemm",
    .primitive = RP_PRIMITIVE_CONV,
    .applies = applies,
    .cost = gemm_cost,
    .prepare = prepare,
    .run = run,
    .run_rows = rp_product_run_rows,
    .variant = GEMM,
};

const rp_host_algorithm rp_cpu_conv_dot = {
    .name = "dot",
    .primitive = RP_PRIMITIVE_CONV,
    .applies = dot_applies,
    .cost = dot_cost,
    .prepare = prepare,
    .run = run,
    .run_rows = rp_product_run_rows,
    .variant = DOT,
};

const rp_host_algorithm rp_cpu_matmul_gemm = {
    .name = "gemm",
    .primitive = RP_PRIMITIVE_MATMUL,
    .applies = applies,
    .cost = gemm_cost,
    .prepare = prepare,
    .run = run,
    .variant = GEMM,
};

const rp_host_algorithm rp_cpu_matmul_dot = {
    .name = "dot",
    .primitive = RP_PRIMITIVE_MATMUL,
    .applies = dot_applies,
    .cost = dot_cost,
    .prepare = prepare,
    .run = run,
    .variant = DOT,
};
