// Padding and cropping, with a constant or with the tensor's own elements.
#include <inttypes.h>

#include "base/numbers.h"
#include "graph/build/emit.h"

// The element of an axis that position `i`, which may lie outside it, repeats.
static int64_t source_of(int64_t i, int64_t size, rp_padding mode)
{
    if (mode == RP_PAD_EDGE || size == 1)
        return RP_CLAMP(i, 0, size - 1);
    int64_t period = mode == RP_PAD_WRAP ? size : 2 * size - (mode == RP_PAD_REFLECT ? 2 : 0);
    i -= rp_floor_div(i, period) * period;
    return i < size ? i : period - i - (mode == RP_PAD_SYMMETRIC);
}

static rp_view repeat_range(rp_builder *b, rp_view x, int axis, int64_t first, int64_t count,
                            rp_padding mode)
{
    void *data;
    rp_view indices = rp_build_table(b, RP_INT64, RP_SHAPE(count), &data);
    for (int64_t i = 0; data && i < count; i++)
        ((int64_t *)data)[i] = source_of(first + i, x.shape.dims[axis], mode);
    return rp_build_take(b, x, axis, indices);
}

static rp_view pad_from_itself(rp_builder *b, rp_view x, int axis, int64_t before, int64_t after,
                               rp_padding mode)
{
    int64_t size = x.shape.dims[axis];
    if (before == 0 && after == 0)
        return x;
    if (size == 0)
        return rp_build_fail(b, RP_ERROR_ARGUMENT, "axis %d has no element to pad with", axis);
    rp_view head = repeat_range(b, x, axis, -before, before, mode);
    rp_view tail = repeat_range(b, x, axis, size, after, mode);
    return rp_build_concat(b, (const rp_view[]){head, x, tail}, 3, axis);
}

static rp_view pad_with_fill(rp_builder *b, rp_view x, const int64_t *before, const int64_t *after,
                             rp_view fill)
{
    rp_shape shape = x.shape;
    for (int axis = 0; axis < shape.rank; axis++)
        shape.dims[axis] += before[axis] + after[axis];
    if (rp_shape_equal(&shape, &x.shape))
        return x;

    rp_dtype dtype = rp_build_dtype(b, x);
    fill = fill.value ? rp_build_cast(b, rp_build_reshape(b, fill, (rp_shape){0}), dtype)
                      : rp_build_scalar(b, dtype, 0);
    int order[RP_MAX_RANK];
    rp_view_memory_order(&x, order);
    rp_view result =
        rp_emit_result(b, dtype, shape, order, rp_emit_timing(b, (rp_view[]){x, fill}, 2));

    rp_view inside = result;
    for (int axis = 0; axis < shape.rank; axis++)
        inside = rp_view_slice(&inside, axis, before[axis], x.shape.dims[axis], 1);
    rp_emit_copy(b, fill, result);
    rp_emit_copy(b, x, inside);
    return rp_build_ok(b) ? result : RP_NO_VIEW;
}

rp_view rp_build_pad(rp_builder *b, rp_view x, const int64_t *before, const int64_t *after,
                     rp_padding mode, rp_view fill)
{
    if (!rp_emit_accepts(b, x))
        return RP_NO_VIEW;

    int rank = x.shape.rank;
    int64_t added_before[RP_MAX_RANK] = {0};
    int64_t added_after[RP_MAX_RANK] = {0};
    for (int axis = 0; axis < rank; axis++) {
        int64_t size = x.shape.dims[axis];
        if (RP_MAX(before[axis], after[axis]) > INT32_MAX ||
            RP_MIN(before[axis], after[axis]) < INT32_MIN || size + before[axis] + after[axis] < 0)
            return rp_build_fail(b, RP_ERROR_ARGUMENT,
                                 "axis %d, of size %" PRId64 ", cannot be padded by %" PRId64
                                 " and %" PRId64,
                                 axis, size, before[axis], after[axis]);

        // A crop may reach past the tensor, into the padding on its other side.
        int64_t padded = size + before[axis] + after[axis];
        int64_t first = RP_CLAMP(-before[axis], 0, size);
        int64_t kept = RP_CLAMP(size + after[axis], first, size) - first;
        added_before[axis] = RP_CLAMP(before[axis], 0, padded - kept);
        added_after[axis] = padded - kept - added_before[axis];
        x = rp_view_slice(&x, axis, first, kept, 1);
    }

    if (mode == RP_PAD_CONSTANT)
        return pad_with_fill(b, x, added_before, added_after, fill);
    for (int axis = 0; axis < rank && rp_build_ok(b); axis++)
        x = pad_from_itself(b, x, axis, added_before[axis], added_after[axis], mode);
    return x;
}
