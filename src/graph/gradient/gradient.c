// The two sweeps of differentiation, and the rules for nodes that only move elements.
#include "graph/gradient/gradient.h"

#include "base/dtype.h"
#include "base/numbers.h"
#include "graph/gradient/backward.h"

typedef void (*backward_rule)(rp_backward *pass, const rp_node *node, rp_view gradient);

rp_view rp_build_variable(rp_builder *b, rp_view x)
{
    rp_view variable = rp_emit_result(b, rp_build_dtype(b, x), x.shape, NULL, RP_AT_RUN_TIME);
    rp_emit_copy(b, x, variable);
    return variable;
}

static void backward_copy(rp_backward *pass, const rp_node *node, rp_view gradient)
{
    rp_builder *b = pass->b;
    rp_backward_add(pass, node->inputs[0], gradient);

    rp_view hidden = node->output;
    if (!pass->values[hidden.value].is_overwritten ||
        rp_view_count(&hidden) == rp_graph_value(b->graph, &hidden)->count)
        return;
    rp_view rest = pass->values[hidden.value].sum = rp_backward_canvas(pass, hidden.value, true);
    hidden.value = rest.value;
    rp_emit_copy(b, rp_build_scalar(b, rp_build_dtype(b, gradient), 0), hidden);
}

// Scatters into `canvas` along the indices of `node`, whose indexed operand is `base`. The axes
// along which updates may meet are made one, which is the form that all back ends take.
static void scatter_into(rp_builder *b, rp_view canvas, const rp_node *node, rp_view base,
                         rp_view updates, rp_reduction combine)
{
    rp_view indices = node->inputs[1];
    updates = rp_build_broadcast(b, updates, base.shape);
    int meeting = 0;
    for (int axis = 0; axis < base.shape.rank; axis++) {
        if (base.strides[axis] != 0)
            continue;
        base = rp_view_move_axis(&base, axis, meeting);
        indices = rp_view_move_axis(&indices, axis, meeting);
        updates = rp_view_move_axis(&updates, axis, meeting++);
    }
    rp_shape shape = base.shape;
    for (int axis = 1; axis < meeting; axis++) {
        shape.dims[0] *= shape.dims[axis];
        shape.dims[axis] = 1;
    }

    base.value = canvas.value;
    rp_node scatter = {.primitive = RP_PRIMITIVE_SCATTER, .index = node->index};
    scatter.index.combine = combine;
    scatter.inputs[0] = rp_build_reshape(b, updates, shape);
    scatter.inputs[1] = rp_build_reshape(b, indices, shape);
    scatter.output = rp_build_reshape(b, base, shape);
    rp_emit(b, &scatter);
}

static void backward_gather(rp_backward *pass, const rp_node *node, rp_view gradient)
{
    rp_view data = node->inputs[0];
    rp_view canvas = rp_backward_canvas(pass, data.value, false);
    scatter_into(pass->b, canvas, node, data, gradient, RP_REDUCE_SUM);
    rp_backward_add(pass, rp_backward_whole(pass, data), canvas);
}

static void backward_scatter(rp_backward *pass, const rp_node *node, rp_view gradient)
{
    // That gradient's view has the output's strides if it is of a dense vector.
    rp_builder *b = pass->b;
    rp_view *sum = &pass->values[node->output.value].sum;
    *sum = rp_build_dense(b, *sum);
    rp_node gather = {.primitive = RP_PRIMITIVE_GATHER,
                      .inputs = {node->output, node->inputs[1]},
                      .index = node->index};
    gather.inputs[0].value = sum->value;
    rp_dtype dtype = rp_build_dtype(b, gradient);
    rp_backward_add(pass, node->inputs[0],
                    rp_emit_with_result(b, &gather, dtype, gradient.shape, NULL));

    if (node->index.combine == RP_REDUCE_LAST) {
        *sum = rp_backward_canvas(pass, node->output.value, true);
        scatter_into(b, *sum, node, node->output, rp_build_scalar(b, dtype, 0), RP_REDUCE_LAST);
    }
}

// Returns NULL if the node has no gradient.
static backward_rule rule_for(const rp_node *node)
{
    static const backward_rule rules[RP_PRIMITIVE_COUNT] = {
        [RP_PRIMITIVE_MAP] = rp_backward_map,
        [RP_PRIMITIVE_COPY] = backward_copy,
        [RP_PRIMITIVE_REDUCE] = rp_backward_reduce,
        [RP_PRIMITIVE_SCAN] = rp_backward_scan,
        [RP_PRIMITIVE_GATHER] = backward_gather,
        [RP_PRIMITIVE_SCATTER] = backward_scatter,
        [RP_PRIMITIVE_MATMUL] = rp_backward_matmul,
        [RP_PRIMITIVE_CONV] = rp_backward_conv,
        [RP_PRIMITIVE_POOL] = rp_backward_pool,
        [RP_PRIMITIVE_RESAMPLE] = rp_backward_resample,
        [RP_PRIMITIVE_NORMALISE] = rp_backward_normalise,
    };
    if (node->primitive == RP_PRIMITIVE_SCAN && node->reduction != RP_REDUCE_SUM)
        return NULL;
    if (node->primitive == RP_PRIMITIVE_SCATTER && node->index.combine != RP_REDUCE_SUM &&
        node->index.combine != RP_REDUCE_LAST)
        return NULL;
    return rules[node->primitive];
}

// Indices and conditions choose among smooth pieces, so nothing passes through them, not even a
// lack of gradient. Any other integer that is made from a variable blocks it.
static void trace_node(rp_backward *pass, size_t n)
{
    const rp_graph *graph = pass->b->graph;
    const rp_node *node = &graph->nodes[n];
    const rp_value *written = rp_graph_value(graph, &node->output);
    rp_value_gradient *result = &pass->values[node->output.value];
    if (written->dtype == RP_BOOL)
        return;

    bool has_indices =
        node->primitive == RP_PRIMITIVE_GATHER || node->primitive == RP_PRIMITIVE_SCATTER;
    bool varies = node->primitive == RP_PRIMITIVE_SCATTER && result->varies;
    for (int i = 0; i < (has_indices ? 1 : RP_NODE_MAX_INPUTS); i++) {
        const rp_value_gradient *input = &pass->values[node->inputs[i].value];
        varies = varies || input->varies;
        result->blocked_at = RP_MAX(result->blocked_at, input->blocked_at);
    }
    if (!varies)
        return;
    if (!rp_dtype_is_float(written->dtype) || !rule_for(node)) {
        result->blocked_at = n + 1;
        return;
    }
    result->varies = true;
    if (node->primitive == RP_PRIMITIVE_COPY && rp_view_count(&node->output) == written->count)
        result->is_overwritten = true;
}

static void plant_seed(rp_backward *pass, const rp_seed *seed)
{
    rp_builder *b = pass->b;
    size_t blocked_at = pass->values[seed->output.value].blocked_at;
    if (blocked_at && rp_build_ok(b)) {
        rp_build_fail(b, RP_ERROR_UNSUPPORTED, "it has no gradient");
        rp_fail_at(b->status, b->graph->nodes[blocked_at - 1].origin);
    }
    rp_backward_add(pass, seed->output, seed->gradient);
}

static void sweep_back(rp_backward *pass, size_t node_count)
{
    rp_builder *b = pass->b;
    const rp_model_node *origin = b->origin;
    while (node_count-- > 0 && rp_build_ok(b)) {
        // The node is copied, since the rules add nodes and so move the array.
        rp_node node = b->graph->nodes[node_count];
        backward_rule rule = rule_for(&node);
        b->origin = node.origin;
        rp_view gradient = rule ? rp_backward_get(pass, node.output) : RP_NO_VIEW;
        if (gradient.value)
            rule(pass, &node, gradient);
        if (!rp_build_ok(b))
            rp_fail_at(b->status, node.origin);
    }
    b->origin = origin;
}

void rp_build_gradients(rp_builder *b, const rp_seed *seeds, size_t seed_count,
                        const rp_view *variables, size_t variable_count, rp_view *out_gradients)
{
    rp_backward pass = {b, rp_build_alloc(b, b->graph->value_count + 1, sizeof *pass.values)};
    if (!pass.values)
        return;

    size_t node_count = b->graph->node_count;
    for (size_t i = 0; i < variable_count; i++)
        pass.values[variables[i].value].varies = !rp_build_is_constant(b, variables[i]);
    for (size_t n = 0; n < node_count; n++)
        trace_node(&pass, n);
    for (size_t i = 0; i < seed_count; i++)
        plant_seed(&pass, &seeds[i]);
    sweep_back(&pass, node_count);

    for (size_t i = 0; i < variable_count; i++) {
        rp_view gradient = rp_backward_get(&pass, variables[i]);
        if (!gradient.value)
            gradient = rp_build_scalar(b, rp_build_dtype(b, variables[i]), 0);
        out_gradients[i] = rp_build_broadcast(b, gradient, variables[i].shape);
    }
    rp_free(pass.values);
}
