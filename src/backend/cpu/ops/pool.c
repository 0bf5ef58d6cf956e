// Pooling of float32, and maximum pooling of bytes.
#include <math.h>

#include "backend/cpu/algorithms.h"
#include "backend/cpu/support/windows.h"

typedef struct pool_plan {
    rp_windows windows;
    rp_scratch counts;
    float column_counts[]; // For each output column, the taps that count toward an average.
} pool_plan;

static bool applies(const rp_host_step *step)
{
    rp_dtype dtype = rp_step_dtype(step, &step->node->output);
    return dtype == RP_FLOAT32 ||
           ((dtype == RP_INT8 || dtype == RP_UINT8) && step->node->pool.kind == RP_POOL_MAX);
}

// Returns how many taps along one axis count toward the average at an output position.
static float counted_taps(const rp_node *node, int axis, int64_t position)
{
    const rp_window *window = &node->pool.window;
    bool is_padded = node->pool.kind == RP_POOL_AVERAGE_PADDED;
    int64_t low = is_padded ? -window->pad_before[axis] : 0;
    int64_t end = node->inputs[0].shape.dims[axis + 1] + (is_padded ? window->pad_after[axis] : 0);
    int64_t source = position * window->stride[axis] - window->pad_before[axis], count = 0;
    for (int64_t tap = 0; tap < window->size[axis]; tap++, source += window->dilation[axis])
        count += source >= low && source < end;
    return (float)RP_MAX(count, 1);
}

static void average_row(const rp_host_step *step, rp_windows_cursor *at)
{
    const pool_plan *plan = step->state;
    float *counts = rp_scratch_at(step, plan->counts, at->thread);
    float rows = counted_taps(step->node, 0, at->y);
    for (size_t x = 0; x < at->row.width; x++)
        counts[x] = rows * plan->column_counts[x];
    rp_cpu_of(step)->simd->pool_average(&at->row, counts);
}

static void maximum_row(const rp_host_step *step, rp_windows_cursor *at)
{
    const rp_simd *simd = rp_cpu_of(step)->simd;
    simd->pool_max(&at->row);
    rp_dtype dtype = ((const rp_windows *)step->state)->dtype;
    if (dtype == RP_FLOAT32)
        return;
    rp_image out = rp_output_image(step);
    ptrdiff_t channels = (ptrdiff_t)at->row.channels;
    ptrdiff_t run = out.strides[2] == channels ? out.width : 1;
    for (ptrdiff_t x = 0; x < out.width; x += run)
        simd->from_float(dtype, at->row.output + x * channels, rp_image_at(&out, at->n, at->y, x),
                         (size_t)(run * channels));
}

static rp_status prepare(rp_host_step *step)
{
    const rp_pool_params *pool = &step->node->pool;
    bool is_average = pool->kind != RP_POOL_MAX;
    size_t width = is_average ? (size_t)step->node->output.shape.dims[2] : 0;
    RP_TRY(rp_windows_prepare(step, &pool->window, sizeof(pool_plan) + width * sizeof(float),
                              is_average ? 0 : -INFINITY, is_average ? average_row : maximum_row));
    pool_plan *plan = step->state;
    plan->counts = rp_scratch_private(step, width * sizeof(float));
    for (size_t x = 0; x < width; x++)
        plan->column_counts[x] = counted_taps(step->node, 1, (int64_t)x);
    return RP_OK;
}

const rp_host_algorithm rp_cpu_pool = {
    .name = "pool",
    .primitive = RP_PRIMITIVE_POOL,
    .applies = applies,
    .prepare = prepare,
    .run = rp_windows_run,
    .run_rows = rp_windows_run_rows,
};
