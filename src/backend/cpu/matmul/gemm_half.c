// Convolution and matmul as a matrix product of halves.
//
// A block's rows are narrowed into a dense matrix, which stays in the second cache while the panels
// of weights pass over it. Where halves cannot hold the numbers, that block and panel are
// multiplied again in float32.
#include <string.h>

#include "backend/cpu/algorithms.h"
#include "backend/cpu/matmul/halves.h"
#include "backend/cpu/matmul/packing.h"
#include "backend/cpu/matmul/product.h"
#include "backend/cpu/support/sharing.h"

enum {
    FEWEST_BLOCK_ROWS = 24,
    MOST_BLOCK_ROWS = 96, // The sums of so many rows take 12 KiB of the first cache.
};

typedef struct half_plan {
    rp_product product;
    rp_epilogue epilogue;
    rp_weights weights;
    size_t padded_depth, padded_columns; // Both are whole vectors of halves.
    size_t problem_size;                 // The bytes of one problem's packed form.
    rp_scratch narrowed, sums;
    rp_scratch float_panel; // For the work that is done again in float32.
    float zeros[];          // One run of the input.
} half_plan;

// A problem's packed form, from one column on.
typedef struct panel {
    float *bias, *scales;
    rp_half *weights;
    size_t count, width; // Its columns, without and with the padding.
} panel;

static panel panel_at(const rp_host_step *step, size_t problem, size_t column)
{
    const half_plan *plan = step->state;
    float *bias = (float *)((char *)step->packed + problem * plan->problem_size);
    rp_half *weights = (rp_half *)(bias + 2 * plan->padded_columns);
    size_t count = RP_MIN(RP_HALF_PANEL_WIDTH, plan->product.columns - column);
    return (panel){bias + column, bias + plan->padded_columns + column,
                   weights + column * plan->padded_depth, count, RP_ROUND_UP(count, RP_HALF_LANES)};
}

static double cost(const rp_host_step *step)
{
    rp_product p = rp_product_of(step);
    size_t depth = p.taps * p.depth;
    double row = rp_narrow_cycles(p.taps, p.depth) + rp_half_multiply_cycles(depth, p.columns) +
                 rp_half_finish_cycles(p.columns) + 6;
    return (double)p.problems *
           ((double)p.rows * row + rp_fetch_cycles((double)depth * (double)p.columns / 2));
}

typedef struct packing {
    const rp_host_step *step;
    float *floats; // A panel for each thread.
} packing;

static void pack_panels(void *context, size_t first, size_t end, uint32_t thread)
{
    const packing *job = context;
    const half_plan *plan = job->step->state;
    float *floats = job->floats + thread * plan->padded_depth * RP_HALF_PANEL_WIDTH;
    size_t panels = rp_product_panels(&plan->product);
    for (size_t index = first; index < end; index++) {
        size_t problem = index / panels, column = index % panels * RP_HALF_PANEL_WIDTH;
        size_t channel = problem * plan->product.columns + column;
        panel p = panel_at(job->step, problem, column);
        memset(floats, 0, plan->padded_depth * p.width * sizeof *floats);
        rp_pack_constant(&plan->weights, channel, p.count, floats, 1, (ptrdiff_t)p.width);
        rp_cpu_of(job->step)->half->narrow_weights(floats, plan->padded_depth, p.width, p.weights,
                                                   p.scales);
        for (size_t i = 0; i < p.width; i++)
            p.bias[i] = i < p.count ? rp_weights_bias(&plan->weights, (int64_t)(channel + i)) : 0;
    }
}

static rp_status pack(rp_host_step *step)
{
    const half_plan *plan = step->state;
    const rp_product *product = &plan->product;
    bool is_new;
    RP_TRY(rp_step_share_weights(step, rp_weights_key(&plan->weights, step->algorithm->name),
                                 rp_size_times(product->problems, plan->problem_size), &is_new));
    if (!is_new)
        return RP_OK;
    size_t floats = plan->padded_depth * RP_HALF_PANEL_WIDTH;
    packing job = {step, rp_alloc(step->host->base.threads, floats * sizeof(float))};
    if (!job.floats)
        return RP_ERROR_MEMORY;
    rp_cpu_share(rp_cpu_of(step), pack_panels, &job, product->problems * rp_product_panels(product),
                 (double)floats);
    rp_free(job.floats);
    return RP_OK;
}

static const rp_half *narrow_rows(const rp_host_step *step, const void *const *runs, size_t rows,
                                  uint32_t thread)
{
    const half_plan *plan = step->state;
    const rp_product *product = &plan->product;
    rp_half *narrowed = rp_scratch_at(step, plan->narrowed, thread);
    // A row's padding meets weights of zero, but a stale NaN there would still spoil its sums.
    for (size_t row = 1; product->depth % RP_HALF_LANES && row <= rows; row++)
        memset(narrowed + row * plan->padded_depth - RP_HALF_LANES, 0,
               RP_HALF_LANES * sizeof *narrowed);
    rp_cpu_of(step)->half->narrow(&(rp_narrowing){
        .rows = rows,
        .taps = product->taps,
        .depth = product->depth,
        .inputs = runs,
        .output = narrowed,
        .row_stride = plan->padded_depth,
        .tap_stride = product->depth,
    });
    return narrowed;
}

// Writes the outputs of `failed` from sums in float32. Few runs need this, so the weights are
// packed anew each time, which spares every model the memory of a second form.
static void redo_in_floats(const rp_host_step *step, size_t problem, const void *const *inputs,
                           const rp_half_sums *failed, uint32_t thread)
{
    if (!rp_host_has_weights(step))
        return;
    const half_plan *plan = step->state;
    const rp_simd *simd = rp_cpu_of(step)->simd;
    float *weights = rp_scratch_at(step, plan->float_panel, thread);
    for (size_t done = 0; done < failed->columns; done += simd->panel_width) {
        rp_gemm gemm = {
            .rows = failed->rows,
            .columns = RP_MIN(simd->panel_width, failed->columns - done),
            .taps = plan->product.taps,
            .depth = plan->product.depth,
            .inputs = inputs,
            .outputs = failed->outputs,
            .addends = failed->addends,
            .output_offset = failed->output_offset + done,
            .weights = weights,
            .bias = failed->bias + done,
            .activation = failed->activation,
            .upcoming = weights,
        };
        rp_pack_filters(step, &plan->weights, problem * plan->product.columns + gemm.output_offset,
                        gemm.columns, weights);
        simd->gemm(&gemm);
    }
}

static void multiply_block(const rp_host_step *step, const rp_product_block *block, uint32_t thread)
{
    const half_plan *plan = step->state;
    const rp_cpu_backend *cpu = rp_cpu_of(step);
    rp_product_rows rows = rp_product_point(step, block, plan->zeros, thread);
    rp_half_gemm gemm = {
        .rows = block->rows,
        .depth = plan->padded_depth,
        .inputs = narrow_rows(step, rows.inputs, block->rows, thread),
        .sums = rp_scratch_at(step, plan->sums, thread),
        .sum_stride = RP_HALF_PANEL_WIDTH,
        .upcoming_pace = rp_gemm_pace(cpu->simd, block->rows),
    };
    rp_half_sums sums = {
        .rows = block->rows,
        .sums = gemm.sums,
        .sum_stride = gemm.sum_stride,
        .outputs = rows.outputs,
        .addends = plan->epilogue.adds ? rows.addends : NULL,
        .activation = &plan->epilogue.activation,
    };
    for (size_t column = block->first_column; column < block->end_column; column += sums.columns) {
        panel p = panel_at(step, block->problem, column);
        gemm.columns = p.width;
        gemm.weights = p.weights;
        gemm.upcoming =
            panel_at(step, block->problem, (column + p.count) % plan->product.columns).weights;
        cpu->half->multiply(&gemm);

        sums.columns = p.count;
        sums.scales = p.scales;
        sums.bias = p.bias;
        sums.output_offset = column;
        if (!cpu->half->finish(&sums))
            redo_in_floats(step, block->problem, rows.inputs, &sums, thread);
    }
    if (plan->epilogue.is_interpreted)
        rp_product_interpret(step, &plan->epilogue, block, &rows);
}

static rp_status prepare(rp_host_step *step)
{
    const rp_cpu_backend *cpu = rp_cpu_of(step);
    rp_product product = rp_product_of(step);
    half_plan *plan = step->state = rp_alloc(1, sizeof *plan + product.depth * sizeof(float));
    if (!plan)
        return RP_ERROR_MEMORY;
    rp_weights_of(step->graph, step->node, &plan->weights);
    plan->epilogue = rp_epilogue_of(step->node, true);
    plan->padded_depth = RP_ROUND_UP(product.taps * product.depth, RP_HALF_LANES);
    plan->padded_columns = RP_ROUND_UP(product.columns, RP_HALF_LANES);
    size_t row_size = plan->padded_depth * sizeof(rp_half);
    plan->problem_size = rp_size_times(plan->padded_columns, 2 * sizeof(float) + row_size);
    plan->product = product;
    plan->product.panel_width = RP_HALF_PANEL_WIDTH;
    plan->product.cycles = cost(step);
    plan->product.multiply = multiply_block;

    size_t fitting = cpu->cache_size / 2 / row_size;
    rp_product_cut(step, RP_CLAMP(fitting, FEWEST_BLOCK_ROWS, MOST_BLOCK_ROWS));
    size_t rows = plan->product.most_rows;
    // The zeros after the last run may reach into one more row.
    plan->narrowed = rp_scratch_private(step, rp_size_times(rows + 1, row_size));
    plan->sums = rp_scratch_private(step, rows * RP_HALF_PANEL_WIDTH * sizeof(float));
    plan->float_panel = rp_scratch_private(
        step, rp_size_times(plan->padded_depth, cpu->simd->panel_width * sizeof(float)));
    return pack(step);
}

const rp_host_algorithm rp_cpu_conv_half = {
    .name = "gemm_fp16",
    .primitive = RP_PRIMITIVE_CONV,
    .applies = rp_step_may_use_halves,
    .cost = cost,
    .prepare = prepare,
    .run = rp_product_run,
    .run_rows = rp_product_run_rows,
};

const rp_host_algorithm rp_cpu_matmul_half = {
    .name = "gemm_fp16",
    .primitive = RP_PRIMITIVE_MATMUL,
    .applies = rp_step_may_use_halves,
    .cost = cost,
    .prepare = prepare,
    .run = rp_product_run,
};
