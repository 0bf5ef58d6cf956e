#include "graph/view.h"

#include <stdlib.h>

#include "base/numbers.h"

static bool axis_moves(const rp_view *view, int axis)
{
    return view->shape.dims[axis] > 1 && view->strides[axis] != 0;
}

rp_view rp_view_ordered(rp_value_id value, const rp_shape *shape, const int *order)
{
    rp_view view = {.value = value, .shape = *shape};
    int64_t stride = 1;
    for (int i = shape->rank - 1; i >= 0; i--) {
        view.strides[order[i]] = stride;
        stride *= shape->dims[order[i]];
    }
    return view;
}

rp_view rp_view_dense(rp_value_id value, const rp_shape *shape)
{
    rp_view view = {.value = value, .shape = *shape};
    int64_t stride = 1;
    for (int axis = shape->rank; axis-- > 0; stride *= shape->dims[axis])
        view.strides[axis] = stride;
    return view;
}

bool rp_view_is_dense(const rp_view *view)
{
    int64_t stride = 1;
    for (int axis = view->shape.rank; axis-- > 0; stride *= view->shape.dims[axis]) {
        if (view->shape.dims[axis] > 1 && view->strides[axis] != stride)
            return rp_view_count(view) == 0;
    }
    return true;
}

bool rp_view_is_unit_stride(const rp_view *view, int axis)
{
    return view->shape.dims[axis] <= 1 || view->strides[axis] == 1;
}

bool rp_view_is_uniform(const rp_view *view)
{
    for (int axis = 0; axis < view->shape.rank; axis++) {
        if (axis_moves(view, axis))
            return false;
    }
    return true;
}

rp_view rp_view_distinct(const rp_view *view)
{
    rp_view result = *view;
    for (int axis = 0; axis < view->shape.rank; axis++) {
        if (view->strides[axis] == 0)
            result.shape.dims[axis] = RP_MIN(view->shape.dims[axis], 1);
    }
    return result;
}

static bool have_same_layout(const rp_view *a, const rp_view *b)
{
    if (a->shape.rank != b->shape.rank)
        return false;
    for (int axis = 0; axis < a->shape.rank; axis++) {
        if (a->shape.dims[axis] != b->shape.dims[axis] ||
            (a->shape.dims[axis] > 1 && a->strides[axis] != b->strides[axis]))
            return false;
    }
    return true;
}

bool rp_view_equal(const rp_view *a, const rp_view *b)
{
    return a->value == b->value && a->offset == b->offset && have_same_layout(a, b);
}

void rp_view_hash(const rp_view *view, rp_hash *hash)
{
    int64_t words[1 + 2 * RP_MAX_RANK] = {view->offset};
    for (int axis = 0; axis < view->shape.rank; axis++) {
        words[1 + 2 * axis] = view->shape.dims[axis];
        words[2 + 2 * axis] = view->shape.dims[axis] > 1 ? view->strides[axis] : 0;
    }
    rp_hash_bytes(hash, words, (size_t)(1 + 2 * view->shape.rank) * sizeof *words);
}

void rp_view_span(const rp_view *view, int64_t *out_first, int64_t *out_end)
{
    *out_first = *out_end = view->offset;
    if (rp_view_count(view) == 0)
        return;
    *out_end += 1;
    for (int axis = 0; axis < view->shape.rank; axis++) {
        int64_t reach = (view->shape.dims[axis] - 1) * view->strides[axis];
        *(reach < 0 ? out_first : out_end) += reach;
    }
}

rp_view rp_view_permute(const rp_view *view, const int *order)
{
    rp_view result = *view;
    for (int axis = 0; axis < view->shape.rank; axis++) {
        result.shape.dims[axis] = view->shape.dims[order[axis]];
        result.strides[axis] = view->strides[order[axis]];
    }
    return result;
}

rp_view rp_view_move_axis(const rp_view *view, int from, int to)
{
    rp_view result = *view;
    // The absent view that a failed builder gives has no axis to move.
    if (RP_MAX(from, to) >= view->shape.rank)
        return result;
    for (int axis = from, step = from < to ? 1 : -1; axis != to; axis += step) {
        result.shape.dims[axis] = view->shape.dims[axis + step];
        result.strides[axis] = view->strides[axis + step];
    }
    result.shape.dims[to] = view->shape.dims[from];
    result.strides[to] = view->strides[from];
    return result;
}

rp_view rp_view_slice(const rp_view *view, int axis, int64_t start, int64_t count, int64_t step)
{
    rp_view result = *view;
    result.shape.dims[axis] = count;
    if (count > 0)
        result.offset += start * view->strides[axis];
    if (count > 1)
        result.strides[axis] *= step;
    return result;
}

rp_view rp_view_select(const rp_view *view, int axis, int64_t index)
{
    if (axis >= view->shape.rank)
        return *view;
    int last = view->shape.rank - 1;
    rp_view result = rp_view_move_axis(view, axis, last);
    result.offset += index * result.strides[last];
    result.shape.dims[last] = result.strides[last] = 0;
    result.shape.rank = last;
    return result;
}

rp_view rp_view_insert_axis(const rp_view *view, int axis, int64_t size)
{
    rp_view result = *view;
    int last = result.shape.rank++;
    result.shape.dims[last] = size;
    result.strides[last] = 0;
    return rp_view_move_axis(&result, last, axis);
}

bool rp_view_broadcast(const rp_view *view, const rp_shape *shape, rp_view *out_view)
{
    int added = shape->rank - view->shape.rank;
    if (added < 0)
        return false;
    rp_view result = {.value = view->value, .offset = view->offset, .shape = *shape};
    for (int axis = 0; axis < view->shape.rank; axis++) {
        if (view->shape.dims[axis] == shape->dims[added + axis])
            result.strides[added + axis] = view->strides[axis];
        else if (view->shape.dims[axis] != 1)
            return false;
    }
    *out_view = result;
    return true;
}

bool rp_view_reshape(const rp_view *view, const rp_shape *shape, rp_view *out_view)
{
    if (rp_shape_count(shape) != rp_view_count(view))
        return false;
    rp_view result = rp_view_dense(view->value, shape);
    result.offset = view->offset;
    if (rp_view_is_dense(view)) {
        *out_view = result;
        return true;
    }

    // From the innermost axis out, each new axis is cut from a run of evenly spaced elements, which
    // takes in old axes for as long as they continue it.
    int old_axis = view->shape.rank - 1;
    int64_t run = 1;
    int64_t stride = 1;
    for (int axis = shape->rank - 1; axis >= 0; axis--) {
        for (; run % shape->dims[axis] != 0; old_axis--) {
            if (view->shape.dims[old_axis] == 1)
                continue;
            if (run == 1)
                stride = view->strides[old_axis];
            else if (view->strides[old_axis] != stride * run)
                return false;
            run *= view->shape.dims[old_axis];
        }
        result.strides[axis] = stride;
        stride *= shape->dims[axis];
        run /= shape->dims[axis];
    }
    *out_view = result;
    return true;
}

void rp_view_memory_order(const rp_view *view, int *out_order)
{
    int sorted[RP_MAX_RANK] = {0};
    int count = 0;
    for (int axis = 0; axis < view->shape.rank; axis++) {
        if (!axis_moves(view, axis))
            continue;
        int i = count++;
        for (; i > 0 && llabs(view->strides[sorted[i - 1]]) < llabs(view->strides[axis]); i--)
            sorted[i] = sorted[i - 1];
        sorted[i] = axis;
    }
    for (int axis = 0, next = 0; axis < view->shape.rank; axis++)
        out_order[axis] = axis_moves(view, axis) ? sorted[next++] : axis;
}

bool rp_view_covers(const rp_view *view, int64_t count)
{
    if (view->offset != 0 || rp_view_count(view) != count)
        return false;
    // From the innermost axis out, each must step over exactly the elements of those before it.
    for (int64_t covered = 1; covered < count;) {
        int axis = view->shape.rank - 1;
        while (axis >= 0 && (view->strides[axis] != covered || view->shape.dims[axis] == 1))
            axis--;
        if (axis < 0)
            return false;
        covered *= view->shape.dims[axis];
    }
    return true;
}

bool rp_view_follow(const rp_view *companion, const rp_view *from, const rp_view *to,
                    rp_view *out_view)
{
    if (have_same_layout(from, to)) {
        *out_view = *companion;
        return true;
    }
    int from_order[RP_MAX_RANK];
    int to_order[RP_MAX_RANK];
    rp_view_memory_order(from, from_order);
    rp_view_memory_order(to, to_order);

    // In memory order, `from` and `to` are both dense, and differ by a mere reshape.
    rp_view sorted = rp_view_permute(companion, from_order);
    rp_view target = rp_view_permute(to, to_order);
    if (!rp_view_reshape(&sorted, &target.shape, &sorted))
        return false;

    rp_view result = {.value = sorted.value, .offset = sorted.offset, .shape = to->shape};
    for (int i = 0; i < to->shape.rank; i++)
        result.strides[to_order[i]] = sorted.strides[i];
    *out_view = result;
    return true;
}

static bool axes_merge(const rp_view *views, size_t count, int outer, int inner)
{
    for (size_t i = 0; i < count; i++) {
        if (views[i].strides[outer] != views[i].strides[inner] * views[i].shape.dims[inner])
            return false;
    }
    return true;
}

void rp_views_simplify(rp_view *views, size_t count)
{
    int order[RP_MAX_RANK] = {0};
    rp_view_memory_order(&views[0], order);
    for (size_t i = 0; i < count; i++)
        views[i] = rp_view_permute(&views[i], order);

    int rank = 0;
    for (int axis = 0; axis < views[0].shape.rank; axis++) {
        int64_t size = views[0].shape.dims[axis];
        if (size == 1)
            continue;
        if (rank > 0 && axes_merge(views, count, rank - 1, axis))
            size *= views[0].shape.dims[--rank];
        for (size_t i = 0; i < count; i++) {
            views[i].shape.dims[rank] = size;
            views[i].strides[rank] = views[i].strides[axis];
        }
        rank++;
    }
    for (size_t i = 0; i < count; i++) {
        views[i].shape.rank = RP_MAX(rank, 1);
        if (rank == 0)
            views[i].shape.dims[0] = views[i].strides[0] = 1;
    }
}

bool rp_index_next(const rp_shape *shape, int64_t *indices)
{
    for (int axis = shape->rank - 1; axis >= 0; axis--) {
        if (++indices[axis] < shape->dims[axis])
            return true;
        indices[axis] = 0;
    }
    return false;
}

int64_t rp_view_locate(const rp_view *view, const int64_t *indices)
{
    int64_t position = view->offset;
    for (int axis = 0; axis < view->shape.rank; axis++)
        position += indices[axis] * view->strides[axis];
    return position;
}
