#include "backend/gpu/algorithms/support/window.h"

bool rp_gpu_is_aligned(const rp_view *image, int64_t channels, uint32_t count)
{
    int64_t bits = image->offset | channels;
    for (int axis = 0; axis < 3; axis++)
        bits |= rp_gpu_stride(image, axis);
    return bits % count == 0;
}

uint32_t rp_gpu_alignment_of(const rp_view *image, int64_t channels)
{
    return rp_gpu_is_aligned(image, channels, 8)   ? 8
           : rp_gpu_is_aligned(image, channels, 4) ? 4
                                                   : 1;
}

void rp_gpu_set_window(rp_gpu_job *job, rp_gpu_launch *launch, const rp_view *in,
                       const rp_window *window, int64_t groups, rp_gpu_window_push *out_push,
                       rp_gpu_window_constants *out_constants)
{
    const rp_view *out = &job->node->output;
    bool is_padded = false;
    for (int i = 0; i < 2; i++) {
        rp_gpu_job_check_extent(job, window->size[i] * window->dilation[i]);
        rp_gpu_job_check_extent(job, window->pad_before[i] + in->shape.dims[1 + i] +
                                         window->pad_after[i]);
        // Whether a window of several taps overhangs can depend on the input's size. It always
        // counts as padded, so that a new size needs no new pipeline.
        is_padded |= window->size[i] > 1 || window->pad_before[i] > 0 ||
                     (out->shape.dims[1 + i] - 1) * window->stride[i] >= in->shape.dims[1 + i];
    }
    *out_constants = (rp_gpu_window_constants){
        .window_y = (uint32_t)window->size[0],
        .window_x = (uint32_t)window->size[1],
        .stride_y = (uint32_t)window->stride[0],
        .stride_x = (uint32_t)window->stride[1],
        .dilation_y = (uint32_t)window->dilation[0],
        .dilation_x = (uint32_t)window->dilation[1],
        .padded = is_padded,
        .alignment = rp_gpu_alignment_of(in, in->shape.dims[3] / groups),
    };
    *out_push = (rp_gpu_window_push){
        .rows = (int)rp_shape_product(&out->shape, 0, 3),
        .columns = (int)(out->shape.dims[3] / groups),
        .output_height = (int)out->shape.dims[1],
        .output_width = (int)out->shape.dims[2],
        .input_height = (int)in->shape.dims[1],
        .input_width = (int)in->shape.dims[2],
        .pad_top = (int)window->pad_before[0],
        .pad_left = (int)window->pad_before[1],
    };
    out_push->input_view = rp_gpu_job_bind_strided(job, launch, BINDING_INPUT, in);
    out_push->output_view = rp_gpu_job_bind_strided(job, launch, BINDING_OUTPUT, out);
}

void rp_gpu_set_epilogue(rp_gpu_job *job, rp_gpu_launch *launch, int64_t columns,
                         rp_gpu_epilogue_push *out_push, rp_gpu_epilogue_constants *out_constants)
{
    const rp_node *node = job->node;
    const rp_view *addend = &node->inputs[RP_PRODUCT_ADDEND];
    out_push->addend_view = rp_gpu_job_bind_strided(job, launch, BINDING_ADDEND, addend);
    out_constants->whole_vec4s =
        rp_gpu_alignment_of(&node->output, columns) > 1 && rp_gpu_alignment_of(addend, columns) > 1;
    rp_gpu_job_set_program(job, &node->program, &out_constants->program, out_push->scalars);
}
