// The int32 matmul, which is what a quantised one becomes when its weights are not constant.
#include "backend/cpu/algorithms.h"
#include "backend/cpu/support/box.h"
#include "backend/cpu/support/image.h"
#include "backend/cpu/support/sharing.h"

// The weights are made dense first, as [batch][depth][column].
static int32_t *dense_weights(const rp_host_step *step, size_t batch)
{
    const int64_t *dims = step->node->inputs[RP_PRODUCT_WEIGHTS].shape.dims;
    return (int32_t *)step->scratch + batch * (size_t)(dims[2] * dims[3]);
}

static void copy_batches(void *context, size_t first, size_t end, uint32_t thread)
{
    (void)thread;
    const rp_host_step *step = context;
    const rp_view *view = &step->node->inputs[RP_PRODUCT_WEIGHTS];
    const int64_t *dims = view->shape.dims;
    rp_image weights = rp_input_image(step, RP_PRODUCT_WEIGHTS);
    for (ptrdiff_t batch = (ptrdiff_t)first; batch < (ptrdiff_t)end; batch++)
        rp_copy_box(sizeof(int32_t), (size_t[]){1, dims[2], dims[3]},
                    dense_weights(step, (size_t)batch), (ptrdiff_t[]){0, dims[3], 1},
                    rp_image_at(&weights, batch / dims[1], batch % dims[1], 0),
                    (ptrdiff_t[]){0, view->strides[2], view->strides[3]});
}

static void multiply_rows(void *context, size_t first, size_t end, uint32_t thread)
{
    (void)thread;
    const rp_host_step *step = context;
    const int64_t *dims = step->node->output.shape.dims;
    size_t depth = (size_t)step->node->inputs[RP_PRODUCT_INPUT].shape.dims[3];
    rp_image in = rp_input_image(step, RP_PRODUCT_INPUT), out = rp_output_image(step);
    for (ptrdiff_t row = (ptrdiff_t)first; row < (ptrdiff_t)end; row++) {
        ptrdiff_t batch = row / dims[2], n = batch / dims[1], y = batch % dims[1];
        rp_cpu_of(step)->integer->multiply_row(
            rp_image_at(&in, n, y, row % dims[2]), dense_weights(step, (size_t)batch), depth,
            (size_t)dims[3], rp_image_at(&out, n, y, row % dims[2]));
    }
}

static bool applies(const rp_host_step *step)
{
    return rp_step_dtype(step, &step->node->inputs[RP_PRODUCT_INPUT]) == RP_INT32 &&
           !step->node->inputs[RP_PRODUCT_BIAS].value;
}

static rp_status prepare(rp_host_step *step)
{
    rp_scratch_shared(step, (size_t)rp_view_count(&step->node->inputs[RP_PRODUCT_WEIGHTS]) *
                                sizeof(int32_t));
    return RP_OK;
}

static rp_status run(const rp_host_step *step)
{
    const int64_t *dims = step->node->inputs[RP_PRODUCT_WEIGHTS].shape.dims;
    size_t batches = (size_t)(dims[0] * dims[1]);
    double size = (double)(dims[2] * dims[3]);
    rp_step_share(step, copy_batches, batches, size / 2);
    rp_step_share(step, multiply_rows, batches * (size_t)step->node->output.shape.dims[2],
                  size / 8);
    return RP_OK;
}

const rp_host_algorithm rp_cpu_matmul_int32 = {
    .name = "matmul_int32",
    .primitive = RP_PRIMITIVE_MATMUL,
    .applies = applies,
    .prepare = prepare,
    .run = run,
};
