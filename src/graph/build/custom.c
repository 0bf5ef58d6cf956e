// Nodes that bring their own code.
#include "graph/build/emit.h"

static rp_view dense_and_aligned(rp_builder *b, rp_view x)
{
    x = rp_build_dense(b, x);
    const rp_value *value = rp_graph_value(b->graph, &x);
    // The back end aligns a constant that has a source, once for all plans.
    if (!x.value || value->source || (uintptr_t)value->data % rp_dtype_size(value->dtype) == 0)
        return x;
    return rp_build_constant(b, value->dtype, x.shape, value->data);
}

rp_view rp_build_custom(rp_builder *b, rp_custom_params params, const rp_view *inputs, size_t count,
                        rp_dtype dtype, rp_shape shape)
{
    rp_node node = {.primitive = RP_PRIMITIVE_CUSTOM, .custom = params};
    for (size_t i = 0; i < count; i++)
        node.inputs[i] = inputs[i].value ? dense_and_aligned(b, inputs[i]) : RP_NO_VIEW;
    node.output = rp_emit_result(b, dtype, shape, NULL, RP_AT_RUN_TIME);
    rp_emit(b, &node);
    return rp_build_ok(b) ? node.output : RP_NO_VIEW;
}
