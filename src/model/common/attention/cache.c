#include "model/common/attention/cache.h"

#include "model/common/attention/attend.h"
#include "model/common/tensors.h"

rp_growth *rp_cache_find(rp_lowering *lowering, rp_view x)
{
    // A region has a graph of its own, and a loop's body would lengthen the state at each trip.
    if (lowering->builder.graph != lowering->main_graph || lowering->open_body ||
        lowering->is_differentiated)
        return NULL;
    for (size_t i = 0; i < lowering->growth_count; i++) {
        rp_growth *growth = &lowering->growths[i];
        if (growth->state.value == x.value)
            return rp_view_equal(&growth->state, &x) && !growth->grown.value ? growth : NULL;
    }
    return NULL;
}

// Returns the state at a greater length, in its own buffer, or an absent view if that is too small.
static rp_view lengthen(rp_builder *b, const rp_growth *growth, int axis, int64_t length)
{
    if (!growth || !rp_build_ok(b) || length > growth->room.dims[axis] ||
        rp_build_is_constant(b, growth->state))
        return RP_NO_VIEW;
    rp_view longer = rp_view_dense(growth->state.value, &growth->room);
    longer.shape = growth->state.shape;
    longer.shape.dims[axis] = length;
    b->graph->values[longer.value].is_cache = true;
    return longer;
}

static rp_view note_growth(rp_growth *growth, rp_view grown, int axis, int64_t added)
{
    if (growth) {
        growth->grown = grown;
        growth->axis = axis;
        growth->added = added;
    }
    return grown;
}

bool rp_cache_takes(rp_lowering *lowering, rp_view past, rp_view more, int64_t axis)
{
    const rp_builder *b = &lowering->builder;
    int rank = past.shape.rank;
    if (axis < -rank || axis >= rank || !rp_cache_find(lowering, past))
        return false;
    rp_shape expected = past.shape;
    expected.dims[(axis + rank) % rank] = rp_dim(more, (int)axis);
    return rp_shape_equal(&more.shape, &expected) && rp_view_count(&more) > 0 &&
           rp_build_dtype(b, more) == rp_build_dtype(b, past);
}

rp_view rp_cache_append(rp_lowering *lowering, rp_view past, rp_view more, int axis)
{
    rp_builder *b = &lowering->builder;
    rp_growth *growth =
        rp_cache_takes(lowering, past, more, axis) ? rp_cache_find(lowering, past) : NULL;
    int64_t start = rp_dim(past, axis), added = rp_dim(more, axis);
    rp_view all = lengthen(b, growth, axis, start + added);
    if (all.value)
        rp_build_copy_into(b, more, rp_view_slice(&all, axis, start, added, 1));
    else
        all = rp_join(b, past, more, axis);
    return note_growth(growth, all, axis, added);
}

static rp_view write_plainly(rp_lowering *lowering, rp_view past, int64_t length,
                             const rp_cache_rows *written)
{
    rp_builder *b = &lowering->builder;
    rp_view rows = rp_rotate(lowering, written->rows, written->angles, written->interleaves);
    rp_view longer = rp_pad_axis(b, past, 2, 0, length - rp_dim(past, 2), 0);
    return rp_build_scatter(b, RP_REDUCE_LAST, longer, 2,
                            rp_build_broadcast(b, written->places, rows.shape),
                            rp_build_cast(b, rows, rp_build_dtype(b, past)));
}

rp_view rp_cache_write(rp_lowering *lowering, rp_view past, int64_t length,
                       const rp_cache_rows *written)
{
    rp_builder *b = &lowering->builder;
    const rp_view *rows = &written->rows;
    rp_shape expected =
        RP_SHAPE(rp_dim(*rows, 0), rp_dim(*rows, 1), rp_dim(past, 2), rp_dim(*rows, 3));
    if (!rp_require_angles(b, *rows, written->angles) ||
        !rp_require_shape(b, past, expected, "the past"))
        return RP_NO_VIEW;
    if (lowering->is_differentiated)
        return write_plainly(lowering, past, length, written);

    rp_growth *growth = rp_cache_find(lowering, past);
    rp_view all = lengthen(b, growth, 2, length);
    all = all.value ? all : rp_build_longer_copy(b, past, 2, length);
    rp_build_rotate_into(b, *rows, written->angles, written->interleaves, written->places, all);
    return note_growth(growth, all, 2, rp_dim(*rows, 2));
}
