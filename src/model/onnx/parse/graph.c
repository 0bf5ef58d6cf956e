// GraphProto and FunctionProto: naming values and linking nodes to them.
#include "model/onnx/parse/parser.h"

// Where the two kinds of message keep their parts. No field has the number 0.
typedef struct body_layout {
    uint32_t node, input, output, initializer, sparse_initializer;
    uint32_t port_name; // The field of an input or output that has its name, if it is a message.
} body_layout;

static const body_layout graph_layout = {
    GRAPH_NODE, GRAPH_INPUT, GRAPH_OUTPUT, GRAPH_INITIALIZER, GRAPH_SPARSE_INITIALIZER, VALUE_NAME};
static const body_layout function_layout = {FUNCTION_NODE, FUNCTION_INPUT, FUNCTION_OUTPUT};

static rp_status define(rp_onnx_graph *graph, rp_onnx_slot slot, uint32_t *out_slot)
{
    *out_slot = 0;
    if (!*slot.name)
        return RP_OK;
    uint32_t *entry = rp_onnx_probe_index(graph, slot.name);
    if (*entry)
        return rp_fail(RP_ERROR_FORMAT, "the tensor '%s' is defined twice", slot.name);
    *out_slot = *entry = (uint32_t)graph->slot_count;
    graph->slots[graph->slot_count++] = slot;
    return RP_OK;
}

// Finds a name in the nearest graph that has it, and notes there that the current node reads it.
static rp_status refer(rp_onnx_scope *scope, const char *name, rp_onnx_ref *out_ref)
{
    *out_ref = (rp_onnx_ref){0};
    if (!*name)
        return RP_OK;
    for (; scope; scope = scope->outer, out_ref->up++) {
        out_ref->slot = rp_onnx_find_slot(scope->graph, name);
        if (!out_ref->slot)
            continue;
        if (!rp_reserve(&scope->reads, &scope->read_capacity, scope->read_count + 1,
                        sizeof *scope->reads))
            return RP_ERROR_MEMORY;
        scope->reads[scope->read_count++] = out_ref->slot;
        return RP_OK;
    }
    return rp_fail(RP_ERROR_FORMAT, "nothing defines the tensor '%s'", name);
}

static rp_status allocate(rp_onnx_parser *parser, rp_proto message, const body_layout *layout,
                          rp_onnx_graph *graph)
{
    size_t slots = 1 + rp_proto_count(message, layout->input) +
                   rp_proto_count(message, layout->initializer) +
                   rp_proto_count(message, layout->sparse_initializer);
    for (rp_proto node; rp_proto_take_numbered(&message, layout->node, &node); graph->node_count++)
        slots += rp_proto_count(node, NODE_OUTPUT);
    parser->node_count += graph->node_count;
    RP_TRY(rp_model_check_node_count(&parser->model->limits, parser->node_count));
    if (slots > UINT32_MAX / 2)
        return rp_fail(RP_ERROR_LIMIT, "a graph has %zu tensors, which is too many", slots);

    graph->slot_count = 1;
    graph->index_size = 2 * slots + 1;
    graph->slots = rp_pool_alloc(parser->pool, slots, sizeof *graph->slots);
    graph->index = rp_pool_alloc(parser->pool, graph->index_size, sizeof *graph->index);
    graph->nodes = rp_pool_alloc(parser->pool, graph->node_count, sizeof *graph->nodes);
    return graph->slots && graph->index && graph->nodes ? RP_OK : RP_ERROR_MEMORY;
}

static rp_status define_initializers(rp_onnx_parser *parser, rp_proto message, uint32_t number,
                                     rp_onnx_graph *graph)
{
    for (rp_proto field; rp_proto_take_numbered(&message, number, &field);) {
        const rp_onnx_tensor *tensor;
        RP_TRY(rp_onnx_parse_tensor(parser, field, number == GRAPH_SPARSE_INITIALIZER, &tensor));
        // Some exporters write a shared weight once for each use.
        uint32_t slot = rp_onnx_find_slot(graph, tensor->name);
        if (!slot)
            RP_TRY(define(graph, (rp_onnx_slot){tensor->name}, &slot));
        if (slot)
            graph->slots[slot].initializer = tensor;
    }
    return RP_OK;
}

// Returns NULL if memory runs out.
static const char **parse_port_names(rp_onnx_parser *parser, rp_proto message, uint32_t number,
                                     const body_layout *layout, size_t *out_count)
{
    if (!layout->port_name)
        return rp_onnx_parse_texts(parser, message, number, out_count);
    const char **names =
        rp_pool_alloc(parser->pool, rp_proto_count(message, number), sizeof *names);
    *out_count = 0;
    for (rp_proto port; names && rp_proto_take_numbered(&message, number, &port);) {
        names[*out_count] = rp_onnx_parse_text(parser, port, layout->port_name);
        if (!names[(*out_count)++])
            return NULL;
    }
    return names;
}

static rp_status define_inputs(rp_onnx_parser *parser, rp_proto message, const body_layout *layout,
                               rp_onnx_graph *graph)
{
    size_t count = 0;
    const char **names = parse_port_names(parser, message, layout->input, layout, &count);
    graph->inputs = rp_pool_alloc(parser->pool, count, sizeof *graph->inputs);
    if (!names || !graph->inputs)
        return RP_ERROR_MEMORY;
    for (size_t i = 0; i < count; i++) {
        if (!*names[i])
            return rp_fail(RP_ERROR_FORMAT, "input %zu of a graph has no name", i);
        if (!graph->slots[rp_onnx_find_slot(graph, names[i])].initializer)
            RP_TRY(define(graph, (rp_onnx_slot){names[i]}, &graph->inputs[graph->input_count++]));
    }
    return RP_OK;
}

static rp_status define_nodes(rp_onnx_parser *parser, rp_proto message, uint32_t number,
                              rp_onnx_graph *graph)
{
    rp_proto field;
    for (size_t i = 0; rp_proto_take_numbered(&message, number, &field); i++) {
        rp_onnx_node *node = &graph->nodes[i];
        RP_TRY(rp_onnx_parse_node(parser, field, node));
        node->inputs = rp_pool_alloc(parser->pool, node->about.input_count, sizeof *node->inputs);
        node->outputs = rp_pool_alloc(parser->pool, node->about.output_count, sizeof(uint32_t));
        if (!node->inputs || !node->outputs)
            return RP_ERROR_MEMORY;
        for (size_t j = 0; j < node->about.output_count; j++) {
            rp_onnx_slot slot = {node->about.outputs[j], .producer = i + 1};
            RP_TRY(define(graph, slot, &node->outputs[j]));
        }
    }
    return RP_OK;
}

// Reads a branch or a body, which may use the values of `scope`.
static rp_status parse_inner_graph(rp_onnx_parser *parser, rp_proto message, rp_onnx_scope *scope,
                                   rp_onnx_attribute *attribute)
{
    if (!scope)
        return rp_fail(RP_ERROR_UNSUPPORTED, "a graph cannot be an attribute's default");
    rp_onnx_graph *graph = rp_pool_alloc(parser->pool, 1, sizeof *graph);
    attribute->graph = graph;
    return graph ? rp_onnx_parse_graph(parser, message, scope, graph) : RP_ERROR_MEMORY;
}

static rp_status parse_attributes(rp_onnx_parser *parser, rp_proto message, uint32_t number,
                                  rp_onnx_scope *scope, rp_onnx_attribute **out_attributes,
                                  size_t *out_count)
{
    *out_count = rp_proto_count(message, number);
    if (*out_count > RP_ONNX_MAX_ATTRIBUTES)
        return rp_fail(RP_ERROR_LIMIT, "it has %zu attributes, and the limit is %d", *out_count,
                       RP_ONNX_MAX_ATTRIBUTES);
    rp_onnx_attribute *attribute = rp_pool_alloc(parser->pool, *out_count, sizeof *attribute);
    if (!attribute)
        return RP_ERROR_MEMORY;
    *out_attributes = attribute;

    for (rp_proto field; rp_proto_take_numbered(&message, number, &field); attribute++) {
        RP_TRY(rp_onnx_parse_attribute(parser, field, attribute));
        if (rp_onnx_holds_graph(attribute))
            RP_TRY(parse_inner_graph(parser, rp_proto_field(field, ATTRIBUTE_GRAPH), scope,
                                     attribute));
    }
    return RP_OK;
}

static rp_status link_node(rp_onnx_parser *parser, rp_proto message, rp_onnx_scope *scope,
                           rp_onnx_node *node)
{
    scope->read_count = 0;
    for (size_t i = 0; i < node->about.input_count; i++)
        RP_TRY(refer(scope, node->about.inputs[i], &node->inputs[i]));
    RP_TRY(parse_attributes(parser, message, NODE_ATTRIBUTE, scope, &node->attributes,
                            &node->attribute_count));

    node->reads = rp_pool_alloc(parser->pool, scope->read_count, sizeof *node->reads);
    if (!node->reads)
        return RP_ERROR_MEMORY;
    for (; node->read_count < scope->read_count; node->read_count++)
        node->reads[node->read_count] = scope->reads[node->read_count];
    return RP_OK;
}

static rp_status link_body(rp_onnx_parser *parser, rp_proto message, const body_layout *layout,
                           rp_onnx_scope *scope)
{
    rp_onnx_graph *graph = scope->graph;
    const char **names =
        parse_port_names(parser, message, layout->output, layout, &graph->output_count);
    graph->outputs = rp_pool_alloc(parser->pool, graph->output_count, sizeof *graph->outputs);
    if (!names || !graph->outputs)
        return RP_ERROR_MEMORY;
    for (size_t i = 0; i < graph->output_count; i++)
        RP_TRY(refer(scope, names[i], &graph->outputs[i]));

    rp_onnx_node *node = graph->nodes;
    for (rp_proto field; rp_proto_take_numbered(&message, layout->node, &field); node++) {
        rp_status status = link_node(parser, field, scope, node);
        if (status != RP_OK)
            return rp_fail_at(status, &node->about);
    }
    return rp_onnx_order_nodes(graph);
}

// All names are defined before any is looked up, since the file may have its nodes in any order.
static rp_status parse_body(rp_onnx_parser *parser, rp_proto message, const body_layout *layout,
                            rp_onnx_scope *outer, rp_onnx_graph *graph)
{
    rp_onnx_scope scope = {graph, outer, outer ? outer->depth + 1 : 0};
    RP_TRY(rp_model_check_nesting(&parser->model->limits, (size_t)scope.depth));
    RP_TRY(allocate(parser, message, layout, graph));
    RP_TRY(define_initializers(parser, message, layout->initializer, graph));
    RP_TRY(define_initializers(parser, message, layout->sparse_initializer, graph));
    RP_TRY(define_inputs(parser, message, layout, graph));
    RP_TRY(define_nodes(parser, message, layout->node, graph));
    rp_status status = link_body(parser, message, layout, &scope);
    rp_free(scope.reads);
    return status;
}

rp_status rp_onnx_parse_graph(rp_onnx_parser *parser, rp_proto message, rp_onnx_scope *outer,
                              rp_onnx_graph *graph)
{
    RP_TRY(parse_body(parser, message, &graph_layout, outer, graph));
    return outer ? rp_onnx_parse_declared(parser, message, graph) : RP_OK;
}

rp_status rp_onnx_parse_function(rp_onnx_parser *parser, rp_proto message,
                                 rp_onnx_function *function)
{
    RP_TRY(parse_attributes(parser, message, FUNCTION_DEFAULT, NULL, &function->defaults,
                            &function->default_count));
    return parse_body(parser, message, &function_layout, NULL, &function->body);
}
