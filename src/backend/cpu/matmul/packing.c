#include "backend/cpu/matmul/packing.h"

#include <string.h>

#include "backend/cpu/support/box.h"
#include "base/dtype.h"

enum {
    SCALE_RUN = 16
};

// `data` is the weights' value, and need not be aligned.
static void copy_channels(const rp_node *node, const char *data, int64_t batch, size_t first,
                          size_t count, float *out, ptrdiff_t channel_stride,
                          ptrdiff_t depth_stride)
{
    rp_view view = node->inputs[RP_PRODUCT_WEIGHTS];
    if (node->primitive == RP_PRIMITIVE_MATMUL) {
        view = rp_view_slice(&view, 0, batch / view.shape.dims[1], 1, 1);
        view = rp_view_slice(&view, 1, batch % view.shape.dims[1], 1, 1);
        view = rp_view_move_axis(&view, 3, 0);
    }
    // The window's two axes are joined if the strides allow it, which makes an axis long enough to
    // transpose.
    const int64_t *dims = view.shape.dims, *strides = view.strides;
    rp_view joined;
    if (rp_view_reshape(&view, &RP_SHAPE(dims[0], 1, dims[1] * dims[2], dims[3]), &joined))
        view = joined;

    int inner = dims[2] > 1 && strides[2] == 1 ? 2 : 3, outer = inner == 2 ? 3 : 2;
    const ptrdiff_t target[] = {channel_stride, dims[2] * dims[3] * depth_stride,
                                dims[3] * depth_stride, depth_stride};
    for (int64_t y = 0; y < dims[1]; y++) {
        int64_t start = view.offset + (int64_t)first * strides[0] + y * strides[1];
        rp_copy_box(sizeof(float), (size_t[]){dims[outer], dims[inner], count}, out + y * target[1],
                    (ptrdiff_t[]){target[outer], target[inner], target[0]},
                    data + start * (int64_t)sizeof(float),
                    (ptrdiff_t[]){strides[outer], strides[inner], strides[0]});
    }
}

static void scale_channels(const rp_weights *weights, size_t first, size_t count, float *out,
                           ptrdiff_t depth_stride)
{
    const rp_view *view = &weights->node->inputs[RP_PRODUCT_SCALE];
    const rp_value *value = rp_graph_value(weights->graph, view);
    float scales[SCALE_RUN];
    for (size_t start = 0; start < count; start += SCALE_RUN) {
        size_t length = RP_MIN(count - start, SCALE_RUN);
        for (size_t i = 0; i < length; i++)
            scales[i] = (float)rp_load_real(value->dtype, value->data,
                                            rp_view_locate(view, &(int64_t){first + start + i}));
        for (float *row = out + start; row < out + weights->depth * depth_stride;
             row += depth_stride)
            for (size_t i = 0; i < length; i++)
                row[i] *= scales[i];
    }
}

void rp_pack_constant(const rp_weights *weights, size_t first, size_t count, float *out,
                      ptrdiff_t channel_stride, ptrdiff_t depth_stride)
{
    const rp_node *node = weights->node;
    const rp_value *value = rp_graph_value(weights->graph, &node->inputs[RP_PRODUCT_WEIGHTS]);
    if (value->dtype != RP_FLOAT32 || channel_stride != 1 || depth_stride == 1) {
        rp_weights_read(weights, (int64_t)first, (int64_t)count, out, channel_stride, depth_stride);
        return;
    }
    copy_channels(node, value->data, 0, first, count, out, 1, depth_stride);
    if (node->inputs[RP_PRODUCT_SCALE].value)
        scale_channels(weights, first, count, out, depth_stride);
}

void rp_pack_variable(const rp_host_step *step, size_t batch, size_t first, size_t count,
                      float *out, ptrdiff_t channel_stride, ptrdiff_t depth_stride)
{
    copy_channels(step->node, step->inputs[RP_PRODUCT_WEIGHTS], (int64_t)batch, first, count, out,
                  channel_stride, depth_stride);
}

void rp_pack_filters(const rp_host_step *step, const rp_weights *weights, size_t first,
                     size_t count, float *out)
{
    size_t depth = (size_t)rp_shape_product(&step->node->inputs[RP_PRODUCT_WEIGHTS].shape, 1, 4);
    size_t width = RP_ROUND_UP(count, rp_cpu_of(step)->simd->lanes);
    if (count < width)
        memset(out, 0, depth * width * sizeof(float));
    if (weights)
        rp_pack_constant(weights, first, count, out, 1, (ptrdiff_t)width);
    else
        rp_pack_variable(step, 0, first, count, out, 1, (ptrdiff_t)width);
}
