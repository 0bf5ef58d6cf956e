#include "graph/graph.h"

#include "base/numbers.h"
#include "graph/constants/source.h"

void rp_graph_free(rp_graph *graph)
{
    for (rp_loop_body *body = graph->bodies; body; body = body->next)
        rp_graph_free(&body->graph); // The rest of the body is in the pool.
    for (size_t id = 1; id < graph->value_count; id++)
        rp_source_release(graph->values[id].source);
    rp_free(graph->values);
    rp_free(graph->nodes);
    rp_free(graph->inputs.ids);
    rp_free(graph->outputs.ids);
    rp_pool_free(&graph->constants);
    *graph = (rp_graph){0};
}

rp_status rp_graph_add_value(rp_graph *graph, rp_value value, rp_value_id *out_id)
{
    size_t id = RP_MAX(graph->value_count, 1);
    if (id == UINT32_MAX)
        return rp_fail(RP_ERROR_LIMIT, "the graph has too many tensors");
    if (!rp_reserve(&graph->values, &graph->value_capacity, id + 1, sizeof *graph->values))
        return RP_ERROR_MEMORY;
    value.nodes_before = graph->node_count;
    rp_source_retain(value.source);
    graph->values[id] = value;
    graph->value_count = id + 1;
    *out_id = (rp_value_id)id;
    return RP_OK;
}

rp_status rp_graph_add_node(rp_graph *graph, const rp_node *node)
{
    if (!rp_reserve_unzeroed(&graph->nodes, &graph->node_capacity, graph->node_count + 1,
                             sizeof *node))
        return RP_ERROR_MEMORY;
    graph->nodes[graph->node_count++] = *node;
    return RP_OK;
}

rp_status rp_value_list_add(rp_value_list *list, rp_value_id id)
{
    if (!rp_reserve(&list->ids, &list->capacity, list->count + 1, sizeof id))
        return RP_ERROR_MEMORY;
    list->ids[list->count++] = id;
    return RP_OK;
}

ptrdiff_t rp_value_list_find(const rp_value_list *list, rp_value_id id)
{
    for (size_t i = 0; i < list->count; i++) {
        if (list->ids[i] == id)
            return (ptrdiff_t)i;
    }
    return -1;
}

void rp_value_hash(const rp_value *constant, rp_hash *hash)
{
    int kind = constant->source ? 2 : constant->is_persistent;
    rp_hash_number(hash, constant->count << 8 | constant->dtype << 2 | kind);
    if (constant->source)
        rp_hash_bytes(hash, &constant->source->identity, sizeof(rp_hash));
    else if (constant->is_persistent)
        rp_hash_number(hash, (intptr_t)constant->data);
    else
        rp_hash_bytes(hash, constant->data, rp_value_byte_size(constant));
}

void rp_constant_views_hash(const rp_graph *graph, const rp_view *views, size_t count,
                            rp_hash *hash)
{
    for (size_t i = 0; i < count; i++) {
        if (!views[i].value)
            continue;
        rp_hash_number(hash, (int64_t)i);
        rp_value_hash(rp_graph_value(graph, &views[i]), hash);
        rp_view_hash(&views[i], hash);
    }
}

static void hash_program(const rp_program *program, rp_hash *hash)
{
    rp_hash_number(hash, program->domain);
    rp_hash_bytes(hash, program->steps, (size_t)program->step_count * sizeof(rp_step));
    rp_hash_bytes(hash, program->constants, (size_t)program->constant_count * sizeof(rp_scalar));
}

static void hash_operand(const rp_graph *graph, const rp_view *view, rp_hash *hash)
{
    rp_hash_number(hash, view->value);
    if (!view->value)
        return;
    const rp_value *value = rp_graph_value(graph, view);
    rp_view_hash(view, hash);
    rp_hash_number(hash, value->count << 8 | value->is_cache << 7 | value->dtype);
    if (rp_value_is_constant(value))
        rp_value_hash(value, hash);
}

void rp_graph_hash(const rp_graph *graph, rp_hash *hash)
{
    rp_hash_bytes(hash, graph->inputs.ids, graph->inputs.count * sizeof(rp_value_id));
    rp_hash_bytes(hash, graph->outputs.ids, graph->outputs.count * sizeof(rp_value_id));
    for (size_t n = 0; n < graph->node_count; n++) {
        const rp_node *node = &graph->nodes[n];
        rp_hash_number(hash, (intptr_t)node->origin);
        rp_node_hash_operation(node, hash);
        hash_operand(graph, &node->output, hash);
        for (int i = 0; i < RP_NODE_MAX_INPUTS; i++)
            hash_operand(graph, &node->inputs[i], hash);
    }
}

// The first node of a loop stands for its body.
static void hash_loop(const rp_loop_params *loop, rp_hash *hash)
{
    rp_hash_bytes(hash, &loop->body->ports[loop->port], sizeof(rp_loop_port));
    if (loop->port == 0)
        rp_graph_hash(&loop->body->graph, hash);
}

void rp_node_hash_operation(const rp_node *node, rp_hash *hash)
{
    rp_hash_number(hash, node->primitive << 1 | node->needs_exact_sums);
    hash_program(&node->program, hash);
    if (rp_node_is_product(node))
        rp_hash_bytes(hash, &node->quantised, sizeof node->quantised);
    switch (node->primitive) {
    case RP_PRIMITIVE_REDUCE:
    case RP_PRIMITIVE_SCAN: rp_hash_number(hash, node->reduction); break;
    case RP_PRIMITIVE_GATHER:
    case RP_PRIMITIVE_SCATTER:
        rp_hash_number(hash, node->index.extent);
        rp_hash_number(hash, node->index.stride);
        rp_hash_number(hash, node->index.combine);
        break;
    case RP_PRIMITIVE_SORT: rp_hash_number(hash, node->descending); break;
    case RP_PRIMITIVE_CONV: rp_hash_bytes(hash, &node->conv, sizeof node->conv); break;
    case RP_PRIMITIVE_POOL:
        rp_hash_bytes(hash, &node->pool.window, sizeof node->pool.window);
        rp_hash_number(hash, node->pool.kind);
        break;
    case RP_PRIMITIVE_NORMALISE:
        rp_hash_bytes(hash, &node->normalise, sizeof node->normalise);
        break;
    case RP_PRIMITIVE_ATTENTION: rp_hash_number(hash, node->zeroes_nan); break;
    case RP_PRIMITIVE_ROTATE: rp_hash_number(hash, node->interleaves); break;
    case RP_PRIMITIVE_SQUEEZE_EXCITE: hash_program(&node->hidden_program, hash); break;
    case RP_PRIMITIVE_RECURRENT:
        rp_hash_bytes(hash, &node->recurrent, sizeof node->recurrent);
        break;
    case RP_PRIMITIVE_SAMPLE: rp_hash_bytes(hash, &node->sample, sizeof node->sample); break;
    case RP_PRIMITIVE_LOOP: hash_loop(&node->loop, hash); break;
    case RP_PRIMITIVE_CUSTOM: rp_hash_bytes(hash, &node->custom, sizeof node->custom); break;
    default: break;
    }
}

const char *rp_primitive_name(rp_primitive primitive)
{
    static const char *const names[RP_PRIMITIVE_COUNT] = {
        [RP_PRIMITIVE_MAP] = "map",
        [RP_PRIMITIVE_COPY] = "copy",
        [RP_PRIMITIVE_REDUCE] = "reduce",
        [RP_PRIMITIVE_SCAN] = "scan",
        [RP_PRIMITIVE_GATHER] = "gather",
        [RP_PRIMITIVE_SCATTER] = "scatter",
        [RP_PRIMITIVE_SORT] = "sort",
        [RP_PRIMITIVE_MATMUL] = "matmul",
        [RP_PRIMITIVE_CONV] = "conv",
        [RP_PRIMITIVE_POOL] = "pool",
        [RP_PRIMITIVE_RESAMPLE] = "resample",
        [RP_PRIMITIVE_NORMALISE] = "normalise",
        [RP_PRIMITIVE_ATTENTION] = "attention",
        [RP_PRIMITIVE_ROTATE] = "rotate",
        [RP_PRIMITIVE_SQUEEZE_EXCITE] = "excite",
        [RP_PRIMITIVE_RECURRENT] = "recurrent",
        [RP_PRIMITIVE_DYNAMIC_MATMUL] = "dynamic_matmul",
        [RP_PRIMITIVE_SAMPLE] = "sample",
        [RP_PRIMITIVE_LOOP] = "loop",
        [RP_PRIMITIVE_CUSTOM] = "custom",
    };
    return names[primitive];
}

bool rp_node_has_shared_weights(const rp_graph *graph, const rp_node *node)
{
    rp_view batches = node->inputs[RP_PRODUCT_WEIGHTS];
    batches.shape.rank = node->primitive == RP_PRIMITIVE_CONV ? 0 : 2;
    return rp_node_is_product(node) && rp_view_is_constant(graph, &batches) &&
           rp_view_is_uniform(&batches);
}

bool rp_node_is_quantised(const rp_graph *graph, const rp_node *node)
{
    if (!rp_node_is_product(node))
        return false;
    rp_dtype dtype = rp_graph_value(graph, &node->inputs[RP_PRODUCT_INPUT])->dtype;
    return dtype == RP_INT8 || dtype == RP_UINT8;
}

static int64_t flops_per_result(const rp_node *node)
{
    enum {
        NORMALISE_FLOPS = 5
    };

    const rp_shape *weights = &node->inputs[RP_PRODUCT_WEIGHTS].shape;
    switch (node->primitive) {
    case RP_PRIMITIVE_CONV: return 2 * rp_shape_product(weights, 1, 4);
    case RP_PRIMITIVE_MATMUL:
    case RP_PRIMITIVE_DYNAMIC_MATMUL: return 2 * weights->dims[2];
    case RP_PRIMITIVE_POOL: return node->pool.window.size[0] * node->pool.window.size[1];
    case RP_PRIMITIVE_REDUCE: return node->inputs[0].shape.dims[1];
    case RP_PRIMITIVE_RESAMPLE: return 2 * node->inputs[1].shape.dims[1];
    case RP_PRIMITIVE_SAMPLE: return (int64_t)(8 * node->sample.widest[0] * node->sample.widest[1]);
    case RP_PRIMITIVE_NORMALISE: return NORMALISE_FLOPS;
    case RP_PRIMITIVE_SCAN: return 1;
    case RP_PRIMITIVE_SQUEEZE_EXCITE: {
        int64_t factors = rp_view_count(&node->inputs[RP_SQUEEZE_EXCITE_HIDDEN_WEIGHTS]) +
                          rp_view_count(&node->inputs[RP_SQUEEZE_EXCITE_GATE_WEIGHTS]);
        return node->program.step_count + 2 * factors / rp_shape_product(&node->output.shape, 1, 3);
    }
    default: return node->program.step_count;
    }
}

uint64_t rp_node_flops(const rp_node *node)
{
    int64_t count = rp_view_count(&node->output), each;
    if (node->primitive == RP_PRIMITIVE_ATTENTION) {
        count += rp_view_count(&node->inputs[RP_ATTENTION_QUERIES]);
        each = 2 * node->inputs[RP_ATTENTION_KEYS].shape.dims[2];
    } else if (node->primitive == RP_PRIMITIVE_ROTATE) {
        count = rp_view_count(&node->inputs[RP_ROTATE_ANGLES]);
        each = node->inputs[RP_ROTATE_ANGLES].value ? 3 : 0;
    } else if (node->primitive == RP_PRIMITIVE_RECURRENT) {
        count = rp_view_count(&node->inputs[RP_RECURRENT_SUMS]);
        each = 2 * node->output.shape.dims[3];
    } else {
        each = flops_per_result(node);
    }
    uint64_t flops;
    return rp_checked_mul(count, each, &flops) ? flops : UINT64_MAX;
}

static uint64_t view_bytes(const rp_graph *graph, const rp_view *view)
{
    if (!view->value)
        return 0;
    const rp_value *value = rp_graph_value(graph, view);
    return (uint64_t)RP_MIN(rp_view_count(view), value->count) * rp_dtype_size(value->dtype);
}

uint64_t rp_node_bytes(const rp_graph *graph, const rp_node *node)
{
    bool writes_some_rows = node->primitive == RP_PRIMITIVE_ROTATE;
    uint64_t bytes = view_bytes(graph, writes_some_rows ? &node->inputs[0] : &node->output);
    for (int i = 0; i < RP_NODE_MAX_INPUTS; i++)
        bytes += view_bytes(graph, &node->inputs[i]);
    return bytes;
}

rp_status rp_fail_at(rp_status status, const rp_model_node *origin)
{
    return origin ? rp_fail_within(status, "node '%s' (%s)", origin->name, origin->op) : status;
}
