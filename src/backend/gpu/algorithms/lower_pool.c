// The algorithms for pools: see kernels/conv/pool.kernel.
#include <math.h>

#include "backend/gpu/algorithms/lower.h"
#include "backend/gpu/algorithms/support/window.h"
#include "base/dtype.h"
#include "base/numbers.h"

enum {
    GROUP_SIZE = 128,
    SLICED_GROUP_SIZE = 256,
};

bool rp_gpu_lower_pool(rp_gpu_job *job)
{
    static const uint32_t kinds[] = {
        [RP_POOL_MAX] = POOL_MAX,
        [RP_POOL_AVERAGE] = POOL_AVERAGE,
        [RP_POOL_AVERAGE_PADDED] = POOL_AVERAGE_PADDED,
    };

    const rp_node *node = job->node;
    const rp_window *window = &node->pool.window;
    rp_dtype dtype = rp_gpu_job_dtype(job, &node->inputs[0]);
    rp_gpu_launch launch = rp_gpu_job_begin(job, &rp_gpu_pool_code,
                                            job->tile.slices > 1 ? SLICED_GROUP_SIZE : GROUP_SIZE);
    int64_t slices = RP_MIN(job->tile.slices, launch.variant.group_size);
    int64_t taps = window->size[0] * window->size[1];
    if (taps < slices || !rp_gpu_is_exact_as_float(dtype))
        return false;

    rp_gpu_pool_push *push = &launch.push.pool;
    rp_gpu_pool_constants *constants = &launch.variant.constants.pool;
    rp_gpu_set_window(job, &launch, &node->inputs[0], window, 1, &push->window, &constants->window);
    constants->kind = kinds[node->pool.kind];
    constants->slices = (uint32_t)slices;
    push->padded_bottom = (int)(node->inputs[0].shape.dims[1] + window->pad_after[0]);
    push->padded_right = (int)(node->inputs[0].shape.dims[2] + window->pad_after[1]);

    double loads = ceil((double)taps / (double)slices);
    rp_gpu_work work = {
        .operations = 80 + 20 * loads + 5.0 * (double)(slices - 1),
        .bytes = 4.0 * (double)rp_dtype_size(dtype) * (loads + 1),
        .waits = ceil(loads / POOL_BATCH),
        .registers = 4 * POOL_BATCH,
        .loops = loads,
    };
    int64_t items = (int64_t)push->window.rows * RP_DIV_UP(node->output.shape.dims[3], 4);
    rp_gpu_job_add(job, &launch, RP_DIV_UP(items, launch.variant.group_size / slices), work);
    return true;
}
