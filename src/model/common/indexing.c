#include "model/common/indexing.h"

#include <stdlib.h>

#include "base/dtype.h"
#include "base/numbers.h"
#include "model/common/tensors.h"

static bool require_integers(rp_builder *b, rp_view indices)
{
    rp_dtype dtype = rp_build_dtype(b, indices);
    return rp_require(b, dtype == RP_INT32 || dtype == RP_INT64,
                      "expected indices of int32 or int64, but they are %s", rp_dtype_name(dtype));
}

// The positions, in the merged axes of x from `first` on, of the coordinates in `indices`. One that
// is out of range along any axis is out of range as a whole, so the run fails.
static rp_view flatten_coordinates(rp_builder *b, rp_view x, int first, rp_view indices)
{
    rp_require_rank(b, indices, first + 1, RP_MAX_RANK, "the indices");
    int64_t count = rp_dim(indices, -1);
    if (!require_integers(b, indices) ||
        !rp_require(b, count <= x.shape.rank - first, "the indices have too many coordinates"))
        return RP_NO_VIEW;
    if (count == 1)
        return rp_pick(b, indices, -1, 0);

    rp_shape shape = indices.shape;
    shape.rank--;
    rp_view flat = rp_filled(b, RP_INT64, shape, 0);
    rp_view is_outside = rp_build_integer(b, RP_BOOL, false);
    for (int i = 0; i < count; i++) {
        double size = (double)x.shape.dims[first + i];
        rp_view index = rp_build_cast(b, rp_pick(b, indices, -1, i), RP_INT64);
        index = rp_select(b, rp_below(b, index, 0), rp_plus(b, index, size), index);
        is_outside =
            rp_or(b, is_outside, rp_not(b, rp_equal(b, rp_clamp(b, index, 0, size - 1), index)));
        flat = rp_add(b, rp_times(b, flat, size), index);
    }
    return rp_replace(b, flat, is_outside,
                      (double)rp_shape_product(&x.shape, first, first + (int)count));
}

// Reshapes x to [batch, coordinates, slice], and `flat` to [batch, entries, slice] to match.
static void arrange(rp_builder *b, int batch_rank, int end, rp_view *x, rp_view *flat)
{
    const rp_shape *shape = &x->shape;
    int64_t batch = rp_shape_product(shape, 0, batch_rank);
    int64_t slice = rp_shape_product(shape, end, shape->rank);
    int64_t entries = rp_shape_product(&flat->shape, batch_rank, flat->shape.rank);
    *x = rp_build_reshape(b, *x, RP_SHAPE(batch, rp_shape_product(shape, batch_rank, end), slice));
    *flat = rp_build_reshape(b, *flat, RP_SHAPE(batch, entries, 1));
    *flat = rp_build_broadcast(b, *flat, RP_SHAPE(batch, entries, slice));
}

static rp_shape shape_of_slices(rp_builder *b, rp_view x, int end, rp_view flat)
{
    for (int axis = end; axis < x.shape.rank; axis++)
        rp_append_dim(b, &flat.shape, x.shape.dims[axis]);
    return flat.shape;
}

rp_view rp_gather_nd(rp_builder *b, rp_view x, rp_view indices, int batch_rank)
{
    rp_view flat = flatten_coordinates(b, x, batch_rank, indices);
    for (int axis = 0; axis < batch_rank; axis++)
        rp_require(b, rp_dim(x, axis) == rp_dim(indices, axis),
                   "the data, of shape %s, and the indices, of shape %s, differ in batch axis %d",
                   rp_shape_text(&x.shape).text, rp_shape_text(&indices.shape).text, axis);
    if (!rp_build_ok(b))
        return RP_NO_VIEW;
    int end = batch_rank + (int)rp_dim(indices, -1);
    rp_shape shape = shape_of_slices(b, x, end, flat);
    arrange(b, batch_rank, end, &x, &flat);
    return rp_build_reshape(b, rp_build_gather(b, x, 1, flat), shape);
}

rp_view rp_scatter_nd(rp_builder *b, rp_reduction combine, rp_view x, rp_view indices,
                      rp_view updates)
{
    rp_view flat = flatten_coordinates(b, x, 0, indices);
    if (!rp_build_ok(b))
        return RP_NO_VIEW;
    int end = (int)rp_dim(indices, -1);
    rp_shape shape = x.shape;
    rp_require_shape(b, updates, shape_of_slices(b, x, end, flat), "the updates");
    arrange(b, 0, end, &x, &flat);
    updates = rp_build_reshape(b, updates, flat.shape);
    return rp_build_reshape(b, rp_build_scatter(b, combine, x, 1, flat, updates), shape);
}

rp_view rp_one_hot(rp_builder *b, rp_view indices, int axis, int64_t depth)
{
    indices = rp_unsqueeze(b, indices, axis);
    rp_view places = rp_build_iota(b, rp_build_dtype(b, indices), depth);
    return rp_equal(b, indices, rp_along(b, places, axis, indices.shape.rank));
}

static rp_view flag_nonzero(rp_builder *b, rp_view x)
{
    rp_require(b, rp_view_count(&x) < INT32_MAX, "the input is too large");
    x = rp_build_cast(b, rp_build_cast(b, x, RP_BOOL), RP_INT32);
    return rp_build_reshape(b, x, RP_SHAPE(rp_view_count(&x)));
}

rp_view rp_count_nonzero(rp_builder *b, rp_view x)
{
    return rp_view_count(&x) ? rp_reduce_axis(b, RP_REDUCE_SUM, flag_nonzero(b, x), 0)
                             : rp_build_integer(b, RP_INT32, 0);
}

rp_view rp_find_nonzero(rp_builder *b, rp_view x, int64_t count)
{
    if (count == 0)
        return rp_build_iota(b, RP_INT64, 0);
    // The zeros all go to place 0, which is dropped.
    rp_view flags = flag_nonzero(b, x);
    rp_view places = rp_mul(b, rp_build_scan(b, RP_REDUCE_SUM, flags, 0), flags);
    rp_view found =
        rp_build_scatter(b, RP_REDUCE_LAST, rp_filled(b, RP_INT32, RP_SHAPE(count + 1), 0), 0,
                         places, rp_build_iota(b, RP_INT32, rp_view_count(&x)));
    return rp_build_cast(b, rp_slice(b, found, 0, 1, count, 1), RP_INT64);
}

rp_view rp_unravel(rp_builder *b, rp_view positions, rp_shape shape)
{
    int64_t strides[RP_MAX_RANK] = {1};
    for (int axis = 0; axis < shape.rank; axis++)
        strides[axis] = rp_shape_product(&shape, axis + 1, shape.rank);
    rp_shape column = RP_SHAPE(shape.rank, 1);
    return rp_build_binary(b, RP_OP_REM,
                           rp_div(b, positions, rp_build_constant(b, RP_INT64, column, strides)),
                           rp_build_constant(b, RP_INT64, column, shape.dims));
}

rp_view rp_reverse_sequences(rp_builder *b, rp_view x, rp_view lengths, int time_axis,
                             int batch_axis)
{
    int rank = x.shape.rank;
    rp_require_shape(b, lengths, RP_SHAPE(rp_dim(x, batch_axis)), "the sequence lengths");
    require_integers(b, lengths);
    rp_view times = rp_build_iota(b, rp_build_dtype(b, lengths), rp_dim(x, time_axis));
    times = rp_along(b, times, time_axis, rank);
    rp_view mirrored = rp_sub(b, rp_plus(b, rp_along(b, lengths, batch_axis, rank), -1), times);
    rp_view sources = rp_select(b, rp_below(b, mirrored, 0), times, mirrored);
    return rp_build_gather(b, x, time_axis, rp_build_broadcast(b, sources, x.shape));
}

static bool has_bit(int64_t mask, int entry)
{
    return (uint64_t)mask >> entry & 1;
}

static int64_t clamp_bound(int64_t bound, int64_t size, int64_t step)
{
    bound += bound < 0 ? size : 0;
    return step > 0 ? RP_CLAMP(bound, 0, size) : RP_CLAMP(bound, -1, size - 1);
}

static rp_view slice_entry(rp_builder *b, rp_view x, int axis, const rp_slicing *s, int entry)
{
    int64_t size = rp_dim(x, axis);
    int64_t step = s->strides.dims[entry];
    if (!rp_require(b, step != 0, "a stride is 0"))
        return RP_NO_VIEW;

    int64_t start = clamp_bound(s->starts.dims[entry], size, step);
    if (has_bit(s->open_starts, entry))
        start = step > 0 ? 0 : size - 1;
    if (has_bit(s->dropped_axes, entry))
        return rp_pick(b, x, axis, start);

    int64_t end = clamp_bound(s->ends.dims[entry] + (s->ends_are_offsets ? start : 0), size, step);
    if (has_bit(s->open_ends, entry))
        end = step > 0 ? size : -1;
    int64_t distance = RP_MAX(step > 0 ? end - start : start - end, 0);
    return rp_slice(b, x, axis, distance ? start : 0, RP_DIV_UP(distance, llabs(step)), step);
}

rp_view rp_strided_slice(rp_builder *b, rp_view x, const rp_slicing *slicing)
{
    const rp_slicing *s = slicing;
    int count = s->starts.rank;
    rp_require(b, s->ends.rank == count && s->strides.rank == count,
               "expected as many ends and strides as starts");

    for (int entry = 0, axis = 0; entry < count && rp_build_ok(b); entry++) {
        if (has_bit(s->ellipses, entry)) {
            int first_later = x.shape.rank;
            for (int later = entry + 1; later < count; later++)
                first_later -= !has_bit(s->new_axes, later);
            axis = RP_MAX(axis, first_later);
        } else if (has_bit(s->new_axes, entry)) {
            x = rp_unsqueeze(b, x, axis++);
        } else {
            x = slice_entry(b, x, axis, s, entry);
            axis += !has_bit(s->dropped_axes, entry);
        }
    }
    return x;
}
