// Reshaping and joining.
#include <stdlib.h>

#include "base/numbers.h"
#include "graph/build/emit.h"

rp_view rp_build_dense(rp_builder *b, rp_view x)
{
    if (!rp_emit_accepts(b, x))
        return RP_NO_VIEW;
    if (rp_view_is_dense(&x) && rp_view_covers(&x, rp_graph_value(b->graph, &x)->count))
        return rp_view_dense(x.value, &x.shape);
    return rp_emit_arranged(b, x, NULL);
}

// An order in memory from which x can take `shape` as a view. Axes that the reshape splits or
// joins stay together, row-major; such groups keep the order that they have in x. So shuffling
// channels, or moving depth to space, leaves the channels last.
static void order_for_reshape(const rp_view *x, const rp_shape *shape, int *out_order)
{
    int64_t keys[RP_MAX_RANK] = {0}; // The smallest stride in each axis's group.
    for (int first = 0, end = 1, new_end = 0; end <= x->shape.rank; end++) {
        int64_t count = rp_shape_product(&x->shape, 0, end);
        while (rp_shape_product(shape, 0, new_end) < count)
            new_end++;
        if (rp_shape_product(shape, 0, new_end) != count)
            continue;

        int64_t key = INT64_MAX;
        for (int axis = first; axis < end; axis++) {
            if (x->shape.dims[axis] > 1 && x->strides[axis] != 0)
                key = RP_MIN(key, llabs(x->strides[axis]));
        }
        for (; first < end; first++)
            keys[first] = key;
    }

    rp_view keyed = *x;
    for (int axis = 0; axis < x->shape.rank; axis++) {
        keyed.shape.dims[axis] = 2;
        keyed.strides[axis] = keys[axis];
    }
    rp_view_memory_order(&keyed, out_order);
}

rp_view rp_build_reshape(rp_builder *b, rp_view x, rp_shape shape)
{
    if (!rp_emit_accepts(b, x) || !rp_build_check(b, rp_shape_check(&shape)))
        return RP_NO_VIEW;
    if (rp_shape_count(&shape) != rp_view_count(&x))
        return rp_build_fail(b, RP_ERROR_ARGUMENT, "a tensor of shape %s cannot take the shape %s",
                             rp_shape_text(&x.shape).text, rp_shape_text(&shape).text);

    rp_view result = RP_NO_VIEW;
    if (!rp_view_reshape(&x, &shape, &result)) {
        int order[RP_MAX_RANK];
        order_for_reshape(&x, &shape, order);
        x = rp_emit_arranged(b, x, order);
        if (x.value)
            rp_view_reshape(&x, &shape, &result);
    }
    return result;
}

static bool accepts_part(rp_builder *b, rp_view first, rp_view part, int axis)
{
    if (!rp_emit_accepts_axis(b, part, axis))
        return false;
    rp_shape expected = first.shape;
    expected.dims[axis] = part.shape.dims[axis];
    if (!rp_shape_equal(&part.shape, &expected) ||
        rp_build_dtype(b, part) != rp_build_dtype(b, first))
        rp_build_fail(b, RP_ERROR_ARGUMENT, "%s %s and %s %s cannot be joined along axis %d",
                      rp_dtype_name(rp_build_dtype(b, first)), rp_shape_text(&first.shape).text,
                      rp_dtype_name(rp_build_dtype(b, part)), rp_shape_text(&part.shape).text,
                      axis);
    return rp_build_ok(b);
}

rp_view rp_build_concat(rp_builder *b, const rp_view *parts, size_t count, int axis)
{
    if (count == 0)
        return rp_build_fail(b, RP_ERROR_FORMAT, "there is nothing to join");

    int64_t length = 0;
    const rp_view *largest = &parts[0];
    for (size_t i = 0; i < count; i++) {
        if (!accepts_part(b, parts[0], parts[i], axis))
            return RP_NO_VIEW;
        if (!rp_checked_add(length, parts[i].shape.dims[axis], &length))
            return rp_build_fail(b, RP_ERROR_LIMIT, "the joined tensor is too large");
        if (parts[i].shape.dims[axis] >= largest->shape.dims[axis])
            largest = &parts[i];
    }
    if (length == largest->shape.dims[axis])
        return *largest;

    int order[RP_MAX_RANK];
    rp_view_memory_order(largest, order);
    rp_shape shape = largest->shape;
    shape.dims[axis] = length;
    rp_view result = rp_emit_result(b, rp_build_dtype(b, *largest), shape, order,
                                    rp_emit_timing(b, parts, count));
    int64_t start = 0;
    for (size_t i = 0; i < count; i++) {
        rp_emit_copy(b, parts[i],
                     rp_view_slice(&result, axis, start, parts[i].shape.dims[axis], 1));
        start += parts[i].shape.dims[axis];
    }
    return rp_build_ok(b) ? result : RP_NO_VIEW;
}
