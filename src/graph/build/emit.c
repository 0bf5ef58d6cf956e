#include "graph/build/emit.h"

#include "base/budget.h"
#include "graph/constants/recipe.h"

rp_view rp_emit_result(rp_builder *b, rp_dtype dtype, rp_shape shape, const int *order,
                       rp_timing timing)
{
    // Only an absent view has no type to give.
    if (dtype == RP_DTYPE_UNKNOWN)
        rp_emit_accepts(b, RP_NO_VIEW);
    if (!rp_build_ok(b) || !rp_build_check(b, rp_shape_check(&shape)) ||
        !rp_build_check(b, rp_budget_check()))
        return RP_NO_VIEW;

    rp_value value = {.dtype = dtype, .count = rp_shape_count(&shape)};
    // A tensor that is too large is refused here, where the error can name its node, and not later
    // as part of an arena.
    bool has_room = rp_budget_admits(rp_value_byte_size(&value));
    if (has_room && timing == RP_ON_DEMAND && value.count > 0 && b->store)
        has_room = (value.source = rp_source_create(b->store, NULL));
    else if (has_room && (timing != RP_AT_RUN_TIME || value.count == 0))
        has_room = (value.data = rp_pool_alloc(&b->graph->constants, (size_t)value.count,
                                               rp_dtype_size(dtype)));
    rp_value_id id = 0;
    rp_build_check(b, has_room ? rp_graph_add_value(b->graph, value, &id) : RP_ERROR_MEMORY);
    rp_source_release(value.source);
    if (!rp_build_ok(b))
        return RP_NO_VIEW;
    return order ? rp_view_ordered(id, &shape, order) : rp_view_dense(id, &shape);
}

void rp_emit(rp_builder *b, rp_node *node)
{
    if (!rp_build_ok(b) || rp_view_count(&node->output) == 0)
        return;
    node->origin = b->origin;

    const rp_value *result = rp_graph_value(b->graph, &node->output);
    if (!rp_value_is_constant(result)) {
        rp_build_check(b, rp_graph_add_node(b->graph, node));
        return;
    }
    // The constant's readers are not known yet, so any of them may need exact sums.
    node->needs_exact_sums =
        rp_node_is_product(node) && rp_build_dtype(b, node->output) == RP_FLOAT32;
    if (result->source) {
        rp_build_check(b, rp_recipe_add_node(b->graph, node, b->evaluate));
        return;
    }
    // The result is in the graph's own pool, and is written before it is read.
    const void *inputs[RP_NODE_MAX_INPUTS];
    for (int i = 0; i < RP_NODE_MAX_INPUTS; i++)
        inputs[i] = rp_graph_value(b->graph, &node->inputs[i])->data;
    rp_build_check(b,
                   b->evaluate(b->evaluator_context, b->graph, node, inputs, (void *)result->data));
}

rp_view rp_emit_with_result(rp_builder *b, rp_node *node, rp_dtype dtype, rp_shape shape,
                            const int *order)
{
    rp_timing timing = rp_emit_timing(b, node->inputs, RP_NODE_MAX_INPUTS);
    node->output = rp_emit_result(b, dtype, shape, order, timing);
    rp_emit(b, node);
    return rp_build_ok(b) ? node->output : RP_NO_VIEW;
}

void rp_emit_copy(rp_builder *b, rp_view source, rp_view target)
{
    rp_node node = {.primitive = RP_PRIMITIVE_COPY, .output = target};
    node.inputs[0] = rp_build_broadcast(b, source, target.shape);
    rp_emit(b, &node);
}

rp_view rp_emit_arranged(rp_builder *b, rp_view x, const int *order)
{
    rp_node node = {.primitive = RP_PRIMITIVE_COPY, .inputs = {x}};
    return rp_emit_with_result(b, &node, rp_build_dtype(b, x), x.shape, order);
}

rp_view rp_emit_unit_stride(rp_builder *b, rp_view x)
{
    if (!rp_emit_accepts_axis(b, x, 0))
        return RP_NO_VIEW;
    return rp_view_is_unit_stride(&x, x.shape.rank - 1) ? x : rp_emit_arranged(b, x, NULL);
}
