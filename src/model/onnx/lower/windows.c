#include "model/onnx/lower/windows.h"

#include <inttypes.h>

#include "base/numbers.h"

// Keeps every product of two such numbers, and of one and a tensor's size, far from overflow.
static const int64_t size_limit = 1 << 24;

void rp_onnx_read_sizes(rp_onnx_call *c, const char *name, int count, int64_t least,
                        int64_t *out_sizes)
{
    rp_onnx_list list = rp_onnx_ints(c, name);
    bool is_given = list.count && rp_require(c->b, list.count == (size_t)count,
                                             "'%s' has %zu numbers, but the input needs %d", name,
                                             list.count, count);
    for (int i = 0; i < count; i++) {
        int64_t size = is_given ? list.at[i] : least;
        bool is_valid = rp_require(c->b, size >= least && size <= size_limit,
                                   "'%s' has %" PRId64 ", which is out of range", name, size);
        out_sizes[i] = is_valid ? size : least;
    }
}

rp_windows rp_onnx_read_steps(rp_onnx_call *c, rp_shape size)
{
    rp_windows windows = {RP_MIN(size.rank, (int)RP_COUNT_OF(windows.axes))};
    int64_t strides[RP_MAX_RANK] = {0}, dilations[RP_MAX_RANK] = {0}, pads[2 * RP_MAX_RANK] = {0};
    rp_onnx_read_sizes(c, "strides", size.rank, 1, strides);
    rp_onnx_read_sizes(c, "dilations", size.rank, 1, dilations);
    rp_onnx_read_sizes(c, "pads", 2 * size.rank, 0, pads);
    for (int i = 0; i < windows.rank; i++) {
        bool is_valid = rp_require(c->b, size.dims[i] > 0 && size.dims[i] <= size_limit,
                                   "a window of size %" PRId64 " is out of range", size.dims[i]);
        windows.axes[i] = (rp_window_axis){is_valid ? size.dims[i] : 1, strides[i], dilations[i],
                                           pads[i], pads[size.rank + i]};
    }
    return windows;
}

rp_shape rp_onnx_read_kernel(rp_onnx_call *c, rp_view x, rp_view weights)
{
    rp_shape size = {RP_MAX(x.shape.rank - 2, 1)};
    rp_onnx_read_sizes(c, "kernel_shape", size.rank, 1, size.dims);
    bool is_given = rp_onnx_ints(c, "kernel_shape").count;
    if (!weights.value) {
        rp_require(c->b, is_given, "the attribute 'kernel_shape' is missing");
        return rp_build_ok(c->b) && rp_build_check(c->b, rp_shape_check(&size)) ? size
                                                                                : RP_SHAPE(1);
    }
    rp_require_rank(c->b, weights, x.shape.rank, x.shape.rank, "the weights");
    for (int i = 0; i < size.rank; i++) {
        rp_require(c->b, !is_given || size.dims[i] == rp_dim(weights, i + 1),
                   "'kernel_shape' is not that of the weights");
        size.dims[i] = rp_dim(weights, i + 1);
    }
    return size;
}

rp_onnx_auto_pad rp_onnx_read_auto_pad(rp_onnx_call *c)
{
    return (rp_onnx_auto_pad)rp_onnx_choice(c, "auto_pad", "NOTSET VALID SAME_UPPER SAME_LOWER");
}

rp_onnx_auto_pad rp_onnx_read_conv_padding(rp_onnx_call *c)
{
    rp_onnx_auto_pad mode = rp_onnx_read_auto_pad(c);
    rp_onnx_list pads = rp_onnx_ints(c, "pads");
    for (size_t i = 0; i < pads.count && mode != RP_AUTO_PAD_NOT_SET; i++)
        rp_require(c->b, pads.at[i] == 0, "it has both 'auto_pad' and 'pads'");
    return mode;
}

rp_windows rp_onnx_read_windows(rp_onnx_call *c, rp_view x, rp_view weights)
{
    rp_windows windows = rp_onnx_read_steps(c, rp_onnx_read_kernel(c, x, weights));
    // In a pool, ONNX Runtime lets 'auto_pad' override 'pads', and old exporters rely on it.
    rp_onnx_auto_pad mode = weights.value ? rp_onnx_read_conv_padding(c) : rp_onnx_read_auto_pad(c);
    for (int i = 0; i < windows.rank && mode != RP_AUTO_PAD_NOT_SET; i++) {
        rp_window_axis *axis = &windows.axes[i];
        axis->pad_before = axis->pad_after = 0;
        if (mode != RP_AUTO_PAD_VALID)
            rp_window_pad_same(axis, rp_dim(x, i + 1), mode == RP_AUTO_PAD_SAME_LOWER);
    }
    return windows;
}
