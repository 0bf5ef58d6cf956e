// Pool, and the geometry that it shares with the products: see kernels/window.kernel.
#include <math.h>

#include "backend/gpu/algorithms/algorithms.h"
#include "base/dtype.h"
#include "base/numbers.h"

enum {
    GROUP_SIZE = 128,
    SLICED_GROUP_SIZE = 256,
};

uint32_t rp_gpu_alignment_of(const rp_view *image, int64_t channels)
{
    int64_t bits = image->offset | channels;
    for (int axis = 0; axis < 3; axis++)
        bits |= rp_gpu_stride(image, axis);
    return bits % 8 == 0 ? 8 : bits % 4 == 0 ? 4 : 1;
}

void rp_gpu_set_window(rp_gpu_job *job, rp_gpu_launch *launch, const rp_view *in,
                       const rp_window *window, int64_t groups)
{
    const rp_view *out = &job->node->output;
    uint32_t *constants = launch->variant.constants;
    for (int i = 0; i < 2; i++) {
        rp_gpu_job_check_extent(job, window->size[i] * window->dilation[i]);
        rp_gpu_job_check_extent(job, window->pad_before[i] + in->shape.dims[1 + i] +
                                         window->pad_after[i]);
        constants[ID_WINDOW_Y + i] = (uint32_t)window->size[i];
        constants[ID_STRIDE_Y + i] = (uint32_t)window->stride[i];
        constants[ID_DILATION_Y + i] = (uint32_t)window->dilation[i];
        launch->words[WORD_OUTPUT_SIZE + i] = (int32_t)out->shape.dims[1 + i];
        launch->words[WORD_INPUT_SIZE + i] = (int32_t)in->shape.dims[1 + i];
        launch->words[WORD_PADDING + i] = (int32_t)window->pad_before[i];
        // Whether a larger window overhangs can depend on the input's size.
        constants[ID_PADDED] |=
            window->size[i] > 1 || window->pad_before[i] > 0 ||
            (out->shape.dims[1 + i] - 1) * window->stride[i] >= in->shape.dims[1 + i];
    }
    constants[ID_ALIGNMENT] = rp_gpu_alignment_of(in, in->shape.dims[3] / groups);
    rp_gpu_job_set_tile(job, launch);

    launch->words[WORD_ROWS] = (int32_t)rp_shape_product(&out->shape, 0, 3);
    launch->words[WORD_COLUMNS] = (int32_t)(out->shape.dims[3] / groups);
    rp_gpu_job_bind_strided(job, launch, BINDING_INPUT, WORD_INPUT, in);
    rp_gpu_job_bind_strided(job, launch, BINDING_OUTPUT, WORD_OUTPUT, out);
}

void rp_gpu_set_epilogue(rp_gpu_job *job, rp_gpu_launch *launch, int64_t columns)
{
    const rp_node *node = job->node;
    const rp_view *addend = &node->inputs[RP_PRODUCT_ADDEND];
    rp_gpu_job_bind_strided(job, launch, BINDING_ADDEND, WORD_ADDEND, addend);
    launch->variant.constants[ID_WHOLE_QUADS] =
        rp_gpu_alignment_of(&node->output, columns) > 1 && rp_gpu_alignment_of(addend, columns) > 1;
    rp_gpu_job_set_program(job, launch, &node->program);
}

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
    rp_gpu_launch launch =
        rp_gpu_job_begin(job, RP_GPU_POOL, job->tile.slices > 1 ? SLICED_GROUP_SIZE : GROUP_SIZE);
    int64_t slices = job->tile.slices = RP_MIN(job->tile.slices, launch.variant.group_size);
    int64_t taps = window->size[0] * window->size[1];
    if (taps < slices || !rp_gpu_is_exact_as_float(dtype))
        return false;

    rp_gpu_set_window(job, &launch, &node->inputs[0], window, 1);
    launch.variant.constants[ID_KIND] = kinds[node->pool.kind];
    for (int i = 0; i < 2; i++)
        launch.words[WORD_PADDED_END + i] =
            (int32_t)(node->inputs[0].shape.dims[1 + i] + window->pad_after[i]);

    double loads = ceil((double)taps / (double)slices);
    rp_gpu_work work = {
        .operations = 80 + 20 * loads + 5.0 * (double)(slices - 1),
        .bytes = 4.0 * (double)rp_dtype_size(dtype) * (loads + 1),
        .waits = ceil(loads / POOL_BATCH),
        .registers = 4 * POOL_BATCH,
        .loops = loads,
    };
    int64_t items = (int64_t)launch.words[WORD_ROWS] * RP_DIV_UP(node->output.shape.dims[3], 4);
    rp_gpu_job_add(job, &launch, RP_DIV_UP(items, launch.variant.group_size / slices), work);
    return true;
}
