// The checks, constants and movement of tensors.h.
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>

#include "base/dtype.h"
#include "base/numbers.h"
#include "graph/constants/reading.h"
#include "model/common/tensors.h"

bool rp_require(rp_builder *b, bool holds, const char *format, ...)
{
    if (!holds && rp_build_ok(b)) {
        char text[1024];
        va_list arguments;
        va_start(arguments, format);
        vsnprintf(text, sizeof text, format, arguments);
        va_end(arguments);
        rp_build_fail(b, RP_ERROR_ARGUMENT, "%s", text);
    }
    return holds && rp_build_ok(b);
}

int rp_axis(rp_builder *b, int64_t axis, int rank)
{
    if (!rp_require(b, axis >= -rank && axis < rank,
                    "axis %" PRId64 " is out of range for a tensor of rank %d", axis, rank))
        return 0;
    return (int)(axis < 0 ? axis + rank : axis);
}

bool rp_require_rank(rp_builder *b, rp_view x, int least, int most, const char *what)
{
    if (x.value && x.shape.rank >= least && x.shape.rank <= most)
        return rp_build_ok(b);
    bool is_low = x.shape.rank < least;
    const char *bound = is_low ? "at least " : "at most ";
    return rp_require(b, false, "expected %s to have rank %s%d, but it is %s", what,
                      least == most ? "" : bound, is_low ? least : most,
                      x.value ? rp_shape_text(&x.shape).text : "absent");
}

bool rp_require_shape(rp_builder *b, rp_view x, rp_shape shape, const char *what)
{
    if (x.value && rp_shape_equal(&x.shape, &shape))
        return rp_build_ok(b);
    return rp_require(b, false, "expected %s to have the shape %s, but it is %s", what,
                      rp_shape_text(&shape).text,
                      x.value ? rp_shape_text(&x.shape).text : "absent");
}

static bool has_room(rp_builder *b, int rank)
{
    if (rank >= RP_MAX_RANK)
        rp_build_fail(b, RP_ERROR_LIMIT, "a tensor would need more than %d dimensions",
                      RP_MAX_RANK);
    return rank < RP_MAX_RANK && rp_build_ok(b);
}

void rp_append_dim(rp_builder *b, rp_shape *shape, int64_t size)
{
    if (has_room(b, shape->rank))
        shape->dims[shape->rank++] = size;
}

int64_t rp_dim(rp_view x, int axis)
{
    axis += axis < 0 ? x.shape.rank : 0;
    return axis >= 0 && axis < x.shape.rank ? x.shape.dims[axis] : 1;
}

// Returns the position of a constant's element `index` in its value, or -1.
static int64_t locate(const rp_builder *b, const rp_view *x, int64_t index)
{
    if (!rp_build_ok(b) || !x->value || index < 0 || index >= rp_view_count(x) ||
        !rp_build_is_constant(b, *x))
        return -1;
    int64_t position = x->offset;
    for (int axis = x->shape.rank; axis-- > 0; index /= x->shape.dims[axis])
        position += index % x->shape.dims[axis] * x->strides[axis];
    return position;
}

double rp_real_at(const rp_builder *b, rp_view x, int64_t index)
{
    int64_t at = locate(b, &x, index);
    return at < 0 ? 0 : rp_constant_real(b->graph, &x, at);
}

int64_t rp_integer_at(const rp_builder *b, rp_view x, int64_t index)
{
    int64_t at = locate(b, &x, index);
    return at < 0 ? 0 : rp_constant_integer(b->graph, &x, at);
}

bool rp_is_number(const rp_builder *b, rp_view x, double value)
{
    return locate(b, &x, 0) >= 0 && rp_view_count(&x) == 1 && rp_real_at(b, x, 0) == value;
}

rp_view rp_slice(rp_builder *b, rp_view x, int axis, int64_t start, int64_t count, int64_t step)
{
    axis = rp_axis(b, axis, x.shape.rank);
    int64_t size = x.shape.dims[axis];
    int64_t last = 0;
    bool fits = count > 0 && rp_checked_mul(count - 1, step, &last) &&
                rp_checked_add(start, last, &last) && RP_MIN(start, last) >= 0 &&
                RP_MAX(start, last) < size;
    if (!rp_require(b, fits || count == 0,
                    "%" PRId64 " elements from %" PRId64 " on do not fit an axis of size %" PRId64,
                    count, start, size))
        return RP_NO_VIEW;
    return rp_view_slice(&x, axis, count ? start : 0, count, count > 1 ? step : 1);
}

rp_view rp_reverse(rp_builder *b, rp_view x, int axis)
{
    return rp_slice(b, x, axis, rp_dim(x, axis) - 1, rp_dim(x, axis), -1);
}

rp_view rp_pick(rp_builder *b, rp_view x, int axis, int64_t index)
{
    axis = rp_axis(b, axis, x.shape.rank);
    int64_t size = x.shape.dims[axis];
    if (!rp_require(b, index >= -size && index < size,
                    "index %" PRId64 " is out of range for an axis of size %" PRId64, index, size))
        return RP_NO_VIEW;
    return rp_view_select(&x, axis, index < 0 ? index + size : index);
}

rp_view rp_unsqueeze(rp_builder *b, rp_view x, int axis)
{
    axis = rp_axis(b, axis, x.shape.rank + 1);
    return has_room(b, x.shape.rank) ? rp_view_insert_axis(&x, axis, 1) : RP_NO_VIEW;
}

rp_view rp_move_axis(rp_builder *b, rp_view x, int from, int to)
{
    from = rp_axis(b, from, x.shape.rank);
    to = rp_axis(b, to, x.shape.rank);
    return rp_build_ok(b) ? rp_view_move_axis(&x, from, to) : RP_NO_VIEW;
}

rp_view rp_along(rp_builder *b, rp_view vector, int axis, int rank)
{
    rp_shape shape = {0};
    axis = rp_axis(b, axis, rank);
    for (int i = 0; i < rank; i++)
        rp_append_dim(b, &shape, i == axis ? rp_view_count(&vector) : 1);
    return rp_build_reshape(b, vector, shape);
}

rp_view rp_split_axis(rp_builder *b, rp_view x, int axis, int64_t outer)
{
    axis = rp_axis(b, axis, x.shape.rank);
    int64_t size = x.shape.dims[axis];
    if (!rp_require(b, outer > 0 && size % outer == 0,
                    "an axis of size %" PRId64 " does not divide into %" PRId64 " parts", size,
                    outer))
        return RP_NO_VIEW;
    rp_shape shape = {0};
    for (int i = 0; i < x.shape.rank; i++) {
        if (i == axis)
            rp_append_dim(b, &shape, outer);
        rp_append_dim(b, &shape, i == axis ? size / outer : x.shape.dims[i]);
    }
    return rp_build_reshape(b, x, shape);
}

rp_view rp_merge_axes(rp_builder *b, rp_view x, int first, int end)
{
    if (!rp_require_rank(b, x, RP_MAX(first, end), RP_MAX_RANK, "a tensor"))
        return RP_NO_VIEW;
    rp_shape shape = x.shape;
    shape.rank = first;
    rp_append_dim(b, &shape, rp_shape_product(&x.shape, first, end));
    for (int i = end; i < x.shape.rank; i++)
        rp_append_dim(b, &shape, x.shape.dims[i]);
    return rp_build_reshape(b, x, shape);
}

// Makes `axis` `times` as long, by a new axis of repeats just before it or just after.
static rp_view stretch(rp_builder *b, rp_view x, int axis, int new_axis, int64_t times)
{
    if (times == 1)
        return x;
    x = rp_unsqueeze(b, x, new_axis);
    if (!rp_build_ok(b))
        return RP_NO_VIEW;
    rp_shape shape = x.shape;
    shape.dims[new_axis] = times;
    return rp_merge_axes(b, rp_build_broadcast(b, x, shape), axis, axis + 2);
}

rp_view rp_repeat(rp_builder *b, rp_view x, int axis, int64_t times)
{
    axis = rp_axis(b, axis, x.shape.rank);
    return stretch(b, x, axis, axis + 1, times);
}

rp_view rp_tile_axes(rp_builder *b, rp_view x, rp_shape times)
{
    rp_require(b, times.rank == x.shape.rank, "it has %d repeats for %d axes", times.rank,
               x.shape.rank);
    for (int axis = 0; axis < times.rank; axis++)
        x = stretch(b, x, axis, axis, times.dims[axis]);
    return x;
}

rp_view rp_unfold(rp_builder *b, rp_view x, int axis, int64_t size, int64_t stride,
                  int64_t dilation)
{
    axis = rp_axis(b, axis, x.shape.rank);
    rp_view first = rp_slice(b, x, axis, 0, size, dilation);
    if (!rp_require(b, size > 0 && stride > 0 && dilation > 0, "a window must not be empty") ||
        !has_room(b, x.shape.rank))
        return RP_NO_VIEW;
    x = rp_slice(b, x, axis, 0, (x.shape.dims[axis] - 1 - (size - 1) * dilation) / stride + 1,
                 stride);
    x.strides[x.shape.rank] = first.strides[axis];
    rp_append_dim(b, &x.shape, size);
    return rp_build_check(b, rp_shape_check(&x.shape)) ? x : RP_NO_VIEW;
}

rp_view rp_pad_axis(rp_builder *b, rp_view x, int axis, int64_t before, int64_t after, double fill)
{
    int64_t befores[RP_MAX_RANK] = {0};
    int64_t afters[RP_MAX_RANK] = {0};
    axis = rp_axis(b, axis, x.shape.rank);
    befores[axis] = before;
    afters[axis] = after;
    if (!before && !after)
        return x;
    return rp_build_pad(b, x, befores, afters, RP_PAD_CONSTANT, rp_like(b, x, fill));
}

rp_view rp_spread(rp_builder *b, rp_view x, int axis, int64_t offset, int64_t stride, int64_t size)
{
    axis = rp_axis(b, axis, x.shape.rank);
    if (stride > 1) {
        x = rp_pad_axis(b, rp_unsqueeze(b, x, axis + 1), axis + 1, 0, stride - 1, 0);
        x = rp_merge_axes(b, x, axis, axis + 2);
    }
    int64_t before = RP_MAX(offset, 0);
    int64_t after = RP_MAX(size - offset - rp_dim(x, axis), 0);
    return rp_slice(b, rp_pad_axis(b, x, axis, before, after, 0), axis, before - offset, size, 1);
}

rp_view rp_join(rp_builder *b, rp_view first, rp_view second, int axis)
{
    return rp_build_concat(b, (rp_view[]){first, second}, 2, rp_axis(b, axis, first.shape.rank));
}

rp_view rp_stack(rp_builder *b, const rp_view *parts, size_t count, int axis)
{
    if (!rp_require(b, count > 0, "there are no tensors to stack"))
        return RP_NO_VIEW;
    rp_view *raised = rp_build_alloc(b, count, sizeof *raised);
    if (!raised)
        return RP_NO_VIEW;
    axis = rp_axis(b, axis, parts[0].shape.rank + 1);
    for (size_t i = 0; i < count; i++)
        raised[i] = rp_unsqueeze(b, parts[i], axis);
    rp_view stacked = rp_build_concat(b, raised, count, axis);
    rp_free(raised);
    return stacked;
}

rp_view rp_like(rp_builder *b, rp_view x, double value)
{
    return rp_build_ok(b) ? rp_build_scalar(b, rp_build_dtype(b, x), value) : RP_NO_VIEW;
}

rp_view rp_filled(rp_builder *b, rp_dtype dtype, rp_shape shape, double value)
{
    return rp_build_broadcast(b, rp_build_scalar(b, dtype, value), shape);
}
