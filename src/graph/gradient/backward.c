// Keeping each value's gradient, through views that broadcast, reverse, skip or overlap.
#include "graph/gradient/backward.h"

rp_view rp_backward_whole(const rp_backward *pass, rp_view view)
{
    return rp_view_dense(view.value, &RP_SHAPE(rp_graph_value(pass->b->graph, &view)->count));
}

rp_view rp_backward_canvas(rp_backward *pass, rp_value_id id, bool keeps_sum)
{
    rp_builder *b = pass->b;
    rp_value value = b->graph->values[id];
    rp_view sum = keeps_sum ? pass->values[id].sum : RP_NO_VIEW;
    rp_shape shape = sum.value ? sum.shape : RP_SHAPE(value.count);
    rp_view canvas = rp_emit_result(b, value.dtype, shape, NULL, RP_AT_RUN_TIME);
    rp_emit_copy(b, sum.value ? sum : rp_build_scalar(b, value.dtype, 0), canvas);
    return rp_build_reshape(b, canvas, RP_SHAPE(value.count));
}

rp_view rp_backward_get(rp_backward *pass, rp_view view)
{
    rp_builder *b = pass->b;
    rp_view *sum = &pass->values[view.value].sum;
    if (!sum->value || !rp_build_ok(b))
        return RP_NO_VIEW;

    rp_view in_memory = rp_view_dense(view.value, &sum->shape);
    rp_view gradient;
    if (rp_view_covers(&view, rp_view_count(sum)) &&
        rp_view_follow(sum, &in_memory, &view, &gradient))
        return gradient;
    *sum = rp_build_dense(b, *sum);
    view.value = sum->value;
    return rp_build_ok(b) ? view : RP_NO_VIEW;
}

// Returns an axis along which to cut the view so that fewer of its elements coincide, or -1 if none
// do. The view's axes are in memory order.
static int find_overlap(const rp_view *view)
{
    int64_t reach = 1;
    int inner = -1;
    for (int axis = view->shape.rank - 1; axis >= 0; axis--) {
        if (view->shape.dims[axis] == 1)
            continue;
        if (inner >= 0 && view->strides[axis] < reach)
            return view->shape.dims[inner] < view->shape.dims[axis] ? inner : axis;
        reach += (view->shape.dims[axis] - 1) * view->strides[axis];
        inner = axis;
    }
    return -1;
}

// `view` has positive strides, in memory order.
static void add_sorted(rp_backward *pass, rp_view view, rp_view gradient)
{
    rp_builder *b = pass->b;
    int axis = find_overlap(&view);
    if (axis >= 0) {
        int64_t rest = view.shape.dims[axis] / 2;
        int64_t first = view.shape.dims[axis] - rest;
        add_sorted(pass, rp_view_slice(&view, axis, 0, first, 1),
                   rp_view_slice(&gradient, axis, 0, first, 1));
        add_sorted(pass, rp_view_slice(&view, axis, first, rest, 1),
                   rp_view_slice(&gradient, axis, first, rest, 1));
        return;
    }

    rp_view *sum = &pass->values[view.value].sum;
    if (!rp_view_covers(&view, rp_graph_value(b->graph, &view)->count)) {
        rp_view canvas = rp_backward_canvas(pass, view.value, false);
        view.value = canvas.value;
        rp_emit_copy(b, gradient, view);
        gradient = canvas;
    }
    if (!sum->value) {
        *sum = gradient;
        return;
    }
    if (!rp_view_reshape(sum, &gradient.shape, sum))
        gradient = rp_build_reshape(b, gradient, sum->shape);
    *sum = rp_build_binary(b, RP_OP_ADD, *sum, gradient);
}

void rp_backward_add(rp_backward *pass, rp_view view, rp_view gradient)
{
    rp_builder *b = pass->b;
    if (!rp_backward_wants(pass, view) || rp_view_count(&view) == 0)
        return;

    gradient = rp_build_broadcast(b, gradient, view.shape);
    unsigned repeated = 0;
    for (int axis = 0; axis < view.shape.rank; axis++) {
        int64_t size = view.shape.dims[axis];
        if (view.strides[axis] < 0) {
            view = rp_view_slice(&view, axis, size - 1, size, -1);
            gradient = rp_view_slice(&gradient, axis, size - 1, size, -1);
        } else if (view.strides[axis] == 0) {
            repeated |= 1U << axis;
            view.shape.dims[axis] = 1;
        }
    }
    gradient = rp_build_cast(b, rp_build_reduce(b, RP_REDUCE_SUM, gradient, repeated),
                             rp_build_dtype(b, view));

    int order[RP_MAX_RANK];
    rp_view_memory_order(&view, order);
    if (rp_build_ok(b))
        add_sorted(pass, rp_view_permute(&view, order), rp_view_permute(&gradient, order));
}
