// Pooling.
#include <math.h>

#include "base/numbers.h"
#include "model/common/layers.h"
#include "model/onnx/lower/windows.h"
#include "model/onnx/operators.h"

// Automatic padding sets the output's size by itself.
static bool rounds_up(rp_onnx_call *c)
{
    return rp_onnx_int(c, "ceil_mode", 0) && rp_onnx_read_auto_pad(c) <= RP_AUTO_PAD_VALID;
}

// Returns how many windows an axis of `size` has. Where the window is larger than the padded input,
// ONNX Runtime rounds toward zero, and so may give one partial window, or none.
static int64_t count_windows(const rp_window_axis *axis, int64_t size, bool round_up,
                             bool *has_overhang)
{
    int64_t room = size + axis->pad_before + axis->pad_after - rp_window_extent(axis);
    *has_overhang |= room < 0 && size > 0;
    if (!round_up || room < 0)
        return room / axis->stride + 1;
    return RP_MIN(RP_DIV_UP(room, axis->stride) + 1,
                  RP_DIV_UP(size + axis->pad_before, axis->stride));
}

static rp_view pool(rp_builder *b, const rp_windows *windows, rp_pooling kind, rp_view x,
                    bool round_up)
{
    rp_shape shape = x.shape;
    bool has_overhang = false, is_empty = false;
    for (int i = 0; i < windows->rank && rp_build_ok(b); i++) {
        const rp_window_axis *axis = &windows->axes[i];
        shape.dims[i + 1] = count_windows(axis, rp_dim(x, i + 1), round_up, &has_overhang);
        is_empty |= shape.dims[i + 1] == 0;
    }
    if (has_overhang && is_empty && rp_build_check(b, rp_shape_check(&shape)))
        return rp_filled(b, rp_build_dtype(b, x), shape, 0);
    rp_view y = rp_pool(b, windows, kind, x, round_up || has_overhang);
    for (int i = 0; i < windows->rank && has_overhang; i++)
        y = rp_slice(b, y, i + 1, 0, shape.dims[i + 1], 1);
    return y;
}

// Pads so that every window of the result `y` lies wholly inside.
static void cover(rp_windows *windows, rp_view x, rp_view y)
{
    for (int i = 0; i < windows->rank; i++) {
        rp_window_axis *axis = &windows->axes[i];
        int64_t reach = (rp_dim(y, i + 1) - 1) * axis->stride + rp_window_extent(axis);
        axis->pad_after = RP_MAX(reach - axis->pad_before - rp_dim(x, i + 1), 0);
    }
}

// Whether a dilated window of the result `y` hangs over the end of the padding.
static bool has_dilated_overhang(rp_windows windows, rp_view x, rp_view y)
{
    rp_windows whole = windows;
    cover(&whole, x, y);
    for (int i = 0; i < windows.rank; i++) {
        if (windows.axes[i].dilation > 1 && whole.axes[i].pad_after > windows.axes[i].pad_after)
            return true;
    }
    return false;
}

static rp_view lower_average_pool(rp_onnx_call *c)
{
    rp_view x = rp_channels_last(c->b, rp_onnx_input(c, 0));
    rp_windows windows = rp_onnx_read_windows(c, x, RP_NO_VIEW);
    bool counts_padding = rp_onnx_int(c, "count_include_pad", 0);
    rp_view y = pool(c->b, &windows, counts_padding ? RP_POOL_AVERAGE_PADDED : RP_POOL_AVERAGE, x,
                     rounds_up(c));
    if (counts_padding && !rp_onnx_ints(c, "pads").count && has_dilated_overhang(windows, x, y))
        return rp_build_fail(
            c->b, RP_ERROR_UNSUPPORTED,
            "ONNX's reference and ONNX Runtime disagree on whether 'count_include_pad' "
            "counts what 'ceil_mode' adds to a dilated window: give it 'pads'");
    return rp_channels_first(c->b, y);
}

// Lists the elements of each window along a new last axis.
static rp_view list_windows(rp_builder *b, const rp_windows *windows, rp_view x, double padding)
{
    int rank = x.shape.rank;
    for (int i = 0; i < windows->rank; i++)
        x = rp_pad_axis(b, x, i + 1, windows->axes[i].pad_before, windows->axes[i].pad_after,
                        padding);
    for (int i = 0; i < windows->rank; i++) {
        const rp_window_axis *axis = &windows->axes[i];
        x = rp_unfold(b, x, i + 1, axis->size, axis->stride, axis->dilation);
    }
    return rp_merge_axes(b, x, rank, x.shape.rank);
}

// Each element's flat position in the model's own order, with the channels last.
static rp_view number_elements(rp_builder *b, rp_view x, bool is_column_major)
{
    rp_view original = rp_channels_first(b, x);
    rp_view numbers = rp_build_iota(b, RP_INT64, rp_view_count(&x));
    numbers = rp_build_reshape(b, numbers, original.shape);
    for (int axis = 2; is_column_major && axis < numbers.shape.rank; axis++)
        numbers.strides[axis] = rp_shape_product(&numbers.shape, 2, axis);
    return rp_channels_last(b, numbers);
}

static rp_view locate_maxima(rp_builder *b, rp_windows windows, rp_view x, rp_view y,
                             bool is_column_major)
{
    if (rp_view_count(&y) == 0)
        return rp_filled(b, RP_INT64, y.shape, 0);
    cover(&windows, x, y);
    rp_view values = list_windows(b, &windows, rp_as_float(b, x), NAN);
    rp_view numbers = list_windows(b, &windows, number_elements(b, x, is_column_major), -1);
    // The padding is NaN, so that it equals nothing.
    rp_view is_peak = rp_equal(b, values, rp_unsqueeze(b, rp_as_float(b, y), -1));
    is_peak = rp_or(b, is_peak, rp_and(b, rp_is_nan(b, values), rp_above(b, numbers, -1)));
    rp_view taps = rp_reduce_axis(b, RP_REDUCE_ARG_MAX, rp_as_float(b, is_peak), -1);
    return rp_pick(b, rp_build_gather(b, numbers, x.shape.rank, taps), -1, 0);
}

static rp_view lower_max_pool(rp_onnx_call *c)
{
    rp_builder *b = c->b;
    rp_view x = rp_channels_last(b, rp_onnx_input(c, 0));
    rp_windows windows = rp_onnx_read_windows(c, x, RP_NO_VIEW);
    rp_view y = pool(b, &windows, RP_POOL_MAX, x, rounds_up(c));
    bool is_column_major = rp_onnx_int(c, "storage_order", 0);
    if (rp_onnx_wants(c, 1) && rp_build_ok(b))
        rp_onnx_set(c, 1, rp_channels_first(b, locate_maxima(b, windows, x, y, is_column_major)));
    return rp_channels_first(b, y);
}

static double read_order(rp_onnx_call *c)
{
    int64_t p = rp_onnx_int(c, "p", 2);
    return rp_require(c->b, p > 0, "p must be positive") ? (double)p : 1;
}

static rp_view lower_lp_pool(rp_onnx_call *c)
{
    rp_builder *b = c->b;
    double p = read_order(c);
    rp_view x = rp_power(b, rp_abs(b, rp_channels_last(b, rp_onnx_input(c, 0))), p);
    rp_windows windows = rp_onnx_read_windows(c, x, RP_NO_VIEW);
    // The first pool only gives the shape. The second has whole windows, whose means give sums.
    rp_view first = pool(b, &windows, RP_POOL_AVERAGE_PADDED, x, rounds_up(c));
    if (rp_view_count(&first) == 0)
        return rp_channels_first(b, first);
    cover(&windows, x, first);
    double taps = 1;
    for (int i = 0; i < windows.rank; i++)
        taps *= (double)windows.axes[i].size;
    rp_view sums = rp_times(b, pool(b, &windows, RP_POOL_AVERAGE_PADDED, x, false), taps);
    return rp_channels_first(b, rp_power(b, sums, 1 / p));
}

static unsigned image_axes(rp_builder *b, rp_view x)
{
    rp_require_rank(b, x, 2, RP_MAX_RANK, "the input");
    return ((1U << x.shape.rank) - 1) & ~3U;
}

static rp_view lower_global_pool(rp_onnx_call *c)
{
    rp_view x = rp_onnx_input(c, 0);
    return rp_build_reduce(c->b, (rp_reduction)c->variant, x, image_axes(c->b, x));
}

static rp_view lower_global_lp_pool(rp_onnx_call *c)
{
    double p = read_order(c);
    rp_view x = rp_onnx_input(c, 0);
    return rp_norm(c->b, x, p, image_axes(c->b, x));
}

static rp_view lower_max_unpool(rp_onnx_call *c)
{
    rp_builder *b = c->b;
    rp_view x = rp_onnx_input(c, 0);
    rp_view indices = rp_onnx_input(c, 1);
    rp_windows windows = rp_onnx_read_steps(c, rp_onnx_read_kernel(c, x, RP_NO_VIEW));
    rp_require_shape(b, indices, x.shape, "the indices");
    rp_shape shape = x.shape;
    for (int i = 0; i < windows.rank; i++) {
        const rp_window_axis *axis = &windows.axes[i];
        int64_t steps = RP_MIN(rp_dim(x, i + 2), INT32_MAX) - 1;
        shape.dims[i + 2] = steps * axis->stride + axis->size - axis->pad_before - axis->pad_after;
    }
    rp_view zeros = rp_filled(b, rp_build_dtype(b, x),
                              rp_onnx_has(c, 2) ? rp_onnx_input_shape(c, 2) : shape, 0);
    rp_view flat = rp_build_scatter(b, RP_REDUCE_LAST, rp_merge_axes(b, zeros, 0, zeros.shape.rank),
                                    0, rp_merge_axes(b, indices, 0, x.shape.rank),
                                    rp_merge_axes(b, x, 0, x.shape.rank));
    return rp_build_reshape(b, flat, zeros.shape);
}

const rp_onnx_operator rp_onnx_pools[] = {
    {"AveragePool", lower_average_pool, .since_opset = 1, .inputs = 1},
    {"GlobalAveragePool", lower_global_pool, RP_REDUCE_MEAN, .since_opset = 1, .inputs = 1},
    {"GlobalLpPool", lower_global_lp_pool, .since_opset = 1, .inputs = 1},
    {"GlobalMaxPool", lower_global_pool, RP_REDUCE_MAX, .since_opset = 1, .inputs = 1},
    {"LpPool", lower_lp_pool, .since_opset = 1, .inputs = 1},
    {"MaxPool", lower_max_pool, .since_opset = 1, .inputs = 1},
    {"MaxUnpool", lower_max_unpool, .since_opset = 9, .inputs = 2, .optional_inputs = 1},
    {0},
};
