#include "model/common/windows.h"

#include "base/numbers.h"
#include "model/common/tensors.h"

void rp_window_pad_same(rp_window_axis *axis, int64_t size, bool is_extra_first)
{
    int64_t reach = (RP_DIV_UP(size, axis->stride) - 1) * axis->stride + rp_window_extent(axis);
    int64_t total = RP_MAX(reach - size, 0);
    axis->pad_before = (total + is_extra_first) / 2;
    axis->pad_after = total - axis->pad_before;
}

rp_window rp_windows_plane(const rp_windows *windows)
{
    rp_window plane;
    for (int i = 0; i < 2; i++) {
        int at = windows->rank - 2 + i;
        rp_window_axis axis = at < 0 ? (rp_window_axis){1, 1, 1} : windows->axes[at];
        plane.size[i] = axis.size;
        plane.stride[i] = axis.stride;
        plane.dilation[i] = axis.dilation;
        plane.pad_before[i] = axis.pad_before;
        plane.pad_after[i] = axis.pad_after;
    }
    return plane;
}

static rp_windows without_first_axis(const rp_windows *windows)
{
    rp_windows rest = {windows->rank - 1};
    for (int i = 0; i < rest.rank; i++)
        rest.axes[i] = windows->axes[i + 1];
    return rest;
}

// Undoes the merging of x's first two axes in y.
static rp_view unmerge_batch(rp_builder *b, rp_view y, rp_view x)
{
    rp_shape shape = RP_SHAPE(rp_dim(x, 0), rp_dim(x, 1));
    for (int axis = 1; axis < y.shape.rank; axis++)
        rp_append_dim(b, &shape, y.shape.dims[axis]);
    return rp_build_reshape(b, y, shape);
}

typedef rp_view (*plane_product)(rp_builder *, rp_conv_params, rp_view, rp_view, rp_view);

static rp_view in_plane(rp_builder *b, plane_product product, const rp_windows *windows,
                        int64_t groups, rp_view x, rp_view weights, rp_view bias)
{
    rp_conv_params params = {rp_windows_plane(windows), groups};
    if (windows->rank == 2)
        return product(b, params, x, weights, bias);
    rp_view y = product(b, params, rp_unsqueeze(b, x, 1), rp_unsqueeze(b, weights, 1), bias);
    return rp_pick(b, y, 1, 0);
}

rp_view rp_convolve(rp_builder *b, const rp_windows *windows, int64_t groups, rp_view x,
                    rp_view weights, rp_view bias)
{
    if (windows->rank <= 2)
        return in_plane(b, rp_build_conv, windows, groups, x, weights, bias);

    const rp_window_axis *depth = &windows->axes[0];
    rp_windows rest = without_first_axis(windows);
    x = rp_pad_axis(b, x, 1, depth->pad_before, depth->pad_after, 0);
    int64_t count = rp_floor_div(rp_dim(x, 1) - rp_window_extent(depth), depth->stride) + 1;
    rp_view sum = RP_NO_VIEW;
    rp_view layers = RP_NO_VIEW;
    for (int64_t tap = 0; tap < depth->size && rp_build_take_steps(b, 1); tap++) {
        layers = rp_slice(b, x, 1, tap * depth->dilation, count, depth->stride);
        rp_view part = rp_convolve(b, &rest, groups, rp_merge_axes(b, layers, 0, 2),
                                   rp_pick(b, weights, 1, tap), tap ? RP_NO_VIEW : bias);
        sum = tap ? rp_add(b, part, sum) : part;
    }
    return unmerge_batch(b, sum, layers);
}

rp_view rp_convolve_transposed(rp_builder *b, const rp_windows *windows, int64_t groups, rp_view x,
                               rp_view weights, rp_view bias)
{
    if (windows->rank <= 2)
        return in_plane(b, rp_build_conv_transposed, windows, groups, x, weights, bias);

    const rp_window_axis *depth = &windows->axes[0];
    rp_windows rest = without_first_axis(windows);
    rp_view layers = rp_merge_axes(b, x, 0, 2);
    int64_t count = (rp_dim(x, 1) - 1) * depth->stride + rp_window_extent(depth) -
                    depth->pad_before - depth->pad_after;
    rp_view sum = bias;
    for (int64_t tap = 0; tap < depth->size && rp_build_take_steps(b, 1); tap++) {
        rp_view part = rp_convolve_transposed(b, &rest, groups, layers, rp_pick(b, weights, 1, tap),
                                              RP_NO_VIEW);
        part = rp_spread(b, unmerge_batch(b, part, x), 1, tap * depth->dilation - depth->pad_before,
                         depth->stride, count);
        sum = sum.value ? rp_add(b, part, sum) : part;
    }
    return sum;
}

rp_view rp_pool(rp_builder *b, const rp_windows *windows, rp_pooling kind, rp_view x, bool round_up)
{
    rp_pool_params params = {rp_windows_plane(windows), kind};
    if (windows->rank == 1)
        return rp_pick(b, rp_build_pool(b, params, rp_unsqueeze(b, x, 1), round_up), 1, 0);
    if (windows->rank == 2)
        return rp_build_pool(b, params, x, round_up);

    // Maxima and means are separable: pool each layer, and then across the layers.
    rp_windows rest = without_first_axis(windows);
    rp_view layers =
        unmerge_batch(b, rp_pool(b, &rest, kind, rp_merge_axes(b, x, 0, 2), round_up), x);
    rp_windows depth = {1, {windows->axes[0]}};
    rp_view y = rp_pool(b, &depth, kind, rp_merge_axes(b, layers, 2, layers.shape.rank), round_up);
    layers.shape.dims[1] = rp_dim(y, 1);
    return rp_build_reshape(b, y, layers.shape);
}

rp_view rp_channels_last(rp_builder *b, rp_view x)
{
    rp_require_rank(b, x, 3, RP_MAX_RANK, "an image or its weights");
    return rp_move_axis(b, x, 1, -1);
}

rp_view rp_channels_first(rp_builder *b, rp_view x)
{
    return rp_move_axis(b, x, -1, 1);
}
