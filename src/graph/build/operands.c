// Checking an operation's operands, and broadcasting them to one shape. Nothing here adds a node.
#include "base/numbers.h"
#include "graph/build/emit.h"

bool rp_emit_accepts_axis(rp_builder *b, rp_view x, int axis)
{
    if (rp_emit_accepts(b, x) && (axis < 0 || axis >= x.shape.rank))
        rp_build_fail(b, RP_ERROR_ARGUMENT, "a tensor of shape %s has no axis %d",
                      rp_shape_text(&x.shape).text, axis);
    return rp_build_ok(b);
}

rp_timing rp_emit_timing(const rp_builder *b, const rp_view *views, size_t count)
{
    rp_timing timing = RP_AT_ONCE;
    for (size_t i = 0; i < count; i++) {
        if (!views[i].value)
            continue;
        if (!rp_build_is_constant(b, views[i]))
            return RP_AT_RUN_TIME;
        if (rp_graph_value(b->graph, &views[i])->source)
            timing = RP_ON_DEMAND;
    }
    return timing;
}

bool rp_emit_common_shape(rp_builder *b, const rp_view *views, size_t count, rp_shape *out_shape)
{
    rp_shape common = {0};
    for (size_t i = 0; i < count && rp_emit_accepts(b, views[i]); i++) {
        const rp_shape *next = &views[i].shape;
        rp_shape joined = {.rank = RP_MAX(common.rank, next->rank)};
        for (int back = 1; back <= joined.rank; back++) {
            int64_t ours = back <= common.rank ? common.dims[common.rank - back] : 1;
            int64_t theirs = back <= next->rank ? next->dims[next->rank - back] : 1;
            if (ours != theirs && ours != 1 && theirs != 1)
                rp_build_fail(b, RP_ERROR_ARGUMENT, "the shapes %s and %s do not broadcast",
                              rp_shape_text(&common).text, rp_shape_text(next).text);
            joined.dims[joined.rank - back] = ours == 1 ? theirs : ours;
        }
        common = joined;
    }
    *out_shape = common;
    return rp_build_ok(b) && rp_build_check(b, rp_shape_check(&common));
}

rp_view rp_build_broadcast(rp_builder *b, rp_view x, rp_shape shape)
{
    if (!rp_emit_accepts(b, x) || !rp_build_check(b, rp_shape_check(&shape)))
        return RP_NO_VIEW;
    if (!rp_view_broadcast(&x, &shape, &x))
        return rp_build_fail(b, RP_ERROR_ARGUMENT, "the shape %s does not broadcast to %s",
                             rp_shape_text(&x.shape).text, rp_shape_text(&shape).text);
    return x;
}
