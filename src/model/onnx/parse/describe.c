// The public description of a parsed model: its ports and its list of nodes.
#include <string.h>

#include "base/numbers.h"
#include "model/onnx/parse/parser.h"

enum {
    // Before this version of the format, every weight had to be listed among the inputs.
    FIRST_IR_WITH_OVERRIDES = 4
};

static rp_status describe_shape(rp_onnx_parser *parser, rp_proto shape, rp_port *port)
{
    port->has_shape = shape.data != NULL;
    for (rp_proto dim; rp_proto_take_numbered(&shape, SHAPE_DIM, &dim); port->rank++) {
        if (port->rank == RP_MAX_RANK)
            return rp_fail(RP_ERROR_LIMIT, "'%s' has more than %d dimensions", port->name,
                           RP_MAX_RANK);
        const char *name = rp_onnx_parse_text(parser, dim, DIM_NAME);
        if (!name)
            return RP_ERROR_MEMORY;
        int64_t size = rp_proto_field(dim, DIM_VALUE).data ? rp_proto_integer(dim, DIM_VALUE) : -1;
        port->shape[port->rank] = RP_MAX(size, -1);
        // Some exporters name every open dimension "?", without meaning that they are equal.
        if (size < 0 && *name && *name != '?')
            port->dim_names[port->rank] = name;
    }
    return RP_OK;
}

rp_status rp_onnx_parse_declared(rp_onnx_parser *parser, rp_proto message, rp_onnx_graph *graph)
{
    rp_onnx_tensor *declared = rp_pool_alloc(parser->pool, graph->output_count, sizeof *declared);
    if (!declared)
        return RP_ERROR_MEMORY;
    graph->declared = declared;
    for (rp_proto value; rp_proto_take_numbered(&message, GRAPH_OUTPUT, &value); declared++) {
        rp_proto tensor = rp_proto_field(rp_proto_field(value, VALUE_TYPE), TYPE_TENSOR);
        rp_port port = {"an output"};
        RP_TRY(describe_shape(parser, rp_proto_field(tensor, TENSOR_TYPE_SHAPE), &port));
        declared->type = rp_onnx_type_of(rp_proto_integer(tensor, TENSOR_TYPE_ELEMENT));
        for (size_t axis = 0; axis < port.rank; axis++)
            declared->shape.dims[declared->shape.rank++] = RP_MAX(port.shape[axis], 0);
    }
    return RP_OK;
}

// `out_type` is NULL for an output, which unlike an input may leave its type open.
static rp_status describe_port(rp_onnx_parser *parser, rp_proto value, rp_model *model,
                               rp_port *port, const rp_onnx_type **out_type)
{
    rp_proto declared = rp_proto_field(value, VALUE_TYPE);
    rp_proto optional = rp_proto_field(declared, TYPE_OPTIONAL);
    port->is_optional = out_type && optional.data;
    if (optional.data)
        declared = rp_proto_field(optional, OPTIONAL_TYPE);
    rp_proto tensor = rp_proto_field(declared, TYPE_TENSOR);
    int64_t element = rp_proto_integer(tensor, TENSOR_TYPE_ELEMENT);
    const rp_onnx_type *type = rp_onnx_type_of(element);
    port->dtype = type->stored;
    if (out_type)
        *out_type = type;

    bool is_open = !out_type && !element && (tensor.data || !declared.size);
    if (!type->stored && !is_open && !model->unsupported) {
        const char *kind = rp_proto_field(declared, TYPE_SEQUENCE).data ? "sequence" : type->name;
        model->unsupported = rp_pool_format(
            parser->pool, "the model's %s '%s' has the type %s, but must be a tensor of numbers",
            out_type ? "input" : "output", port->name, kind);
        if (!model->unsupported)
            return RP_ERROR_MEMORY;
    }
    return describe_shape(parser, rp_proto_field(tensor, TENSOR_TYPE_SHAPE), port);
}

// The type is the initializer's, since the nodes that read it have been checked against that.
static rp_status describe_overridable(rp_onnx_parser *parser, rp_proto value,
                                      const rp_onnx_slot *slot, rp_model *model)
{
    if (parser->ir_version < FIRST_IR_WITH_OVERRIDES || !slot->initializer->type->stored)
        return RP_OK;
    rp_port *port =
        &model->inputs[parser->document->graph.input_count + model->overridable_count++];
    *port = (rp_port){slot->name, slot->initializer->type->stored, .is_optional = true};
    rp_proto tensor = rp_proto_field(rp_proto_field(value, VALUE_TYPE), TYPE_TENSOR);
    return describe_shape(parser, rp_proto_field(tensor, TENSOR_TYPE_SHAPE), port);
}

// ONNX Runtime does not check a shape with no dimensions, so exporters write one for "unknown".
static void let_scalars_resize(rp_model *model)
{
    for (size_t i = 0; i < rp_model_bindable_count(model); i++)
        model->inputs[i].is_resizable = model->inputs[i].rank == 0;
}

static rp_status describe_ports(rp_onnx_parser *parser, rp_proto message, rp_model *model)
{
    const rp_onnx_graph *graph = &parser->document->graph;
    if (RP_MAX(graph->input_count, graph->output_count) > RP_ONNX_MAX_PORTS)
        return rp_fail(RP_ERROR_LIMIT, "it has %zu inputs and %zu outputs, and the limit is %d",
                       graph->input_count, graph->output_count, RP_ONNX_MAX_PORTS);
    const rp_onnx_type **types =
        rp_pool_alloc(parser->pool, graph->input_count, sizeof(const rp_onnx_type *));
    model->inputs =
        rp_pool_alloc(parser->pool, rp_proto_count(message, GRAPH_INPUT), sizeof *model->inputs);
    model->outputs = rp_pool_alloc(parser->pool, graph->output_count, sizeof *model->outputs);
    if (!types || !model->inputs || !model->outputs)
        return RP_ERROR_MEMORY;
    parser->document->input_types = types;

    uint64_t number;
    for (rp_proto value; rp_proto_take_field(&message, &number, &value);) {
        if (number != GRAPH_INPUT && number != GRAPH_OUTPUT)
            continue;
        const char *name = rp_onnx_parse_text(parser, value, VALUE_NAME);
        if (!name)
            return RP_ERROR_MEMORY;
        bool is_input = number == GRAPH_INPUT;
        const rp_onnx_slot *slot = &graph->slots[rp_onnx_find_slot(graph, name)];
        if (is_input && slot->initializer) {
            RP_TRY(describe_overridable(parser, value, slot, model));
            continue;
        }
        rp_port *port = is_input ? &model->inputs[model->info.input_count++]
                                 : &model->outputs[model->info.output_count++];
        port->name = name;
        RP_TRY(describe_port(parser, value, model, port, is_input ? types++ : NULL));
    }
    let_scalars_resize(model);
    return RP_OK;
}

// A function's nodes are listed once, after its first call.
static rp_status list_nodes(const rp_onnx_graph *graph, size_t depth, bool is_conditional,
                            rp_model *model)
{
    RP_TRY(rp_model_check_nesting(&model->limits, depth));
    for (size_t i = 0; i < graph->node_count; i++) {
        rp_onnx_node *node = &graph->nodes[i];
        node->about.depth = depth;
        node->about.is_conditional = is_conditional;
        node->origin = &model->nodes[model->info.node_count];
        model->nodes[model->info.node_count++] = node->about;

        bool has_branches = strcmp(node->about.op, "If") == 0;
        for (size_t j = 0; j < node->attribute_count; j++) {
            const rp_onnx_attribute *attribute = &node->attributes[j];
            if (rp_onnx_holds_graph(attribute))
                RP_TRY(
                    list_nodes(attribute->graph, depth + 1, is_conditional || has_branches, model));
        }
        if (node->function && !node->function->is_listed) {
            node->function->is_listed = true;
            RP_TRY(list_nodes(&node->function->body, depth + 1, is_conditional, model));
        }
    }
    return RP_OK;
}

// A Constant node of one element is a number in a formula, and not a weight.
static const rp_onnx_tensor *weight_in(const rp_onnx_graph *graph, size_t slot)
{
    const rp_onnx_tensor *literal = graph->slots[slot].literal;
    return literal && rp_shape_count(&literal->shape) > 1 ? literal
                                                          : graph->slots[slot].initializer;
}

// The initializers have the first slots, so the weights in nodes are the last.
static rp_status list_weights(const rp_onnx_graph *graph, rp_model *model)
{
    size_t count = 0;
    for (size_t slot = 1; slot < graph->slot_count; slot++)
        count += weight_in(graph, slot) != NULL;
    RP_TRY(rp_model_reserve_weights(model, count));
    for (size_t slot = 1; slot < graph->slot_count; slot++) {
        const rp_onnx_tensor *tensor = weight_in(graph, slot);
        size_t listed = model->info.weight_count;
        if (tensor)
            rp_model_list_weight(model, graph->slots[slot].name, tensor->type->stored,
                                 &tensor->shape, tensor->data);
        if (graph->slots[slot].producer)
            model->node_weight_count += model->info.weight_count - listed;
    }
    return RP_OK;
}

rp_status rp_onnx_describe(rp_onnx_parser *parser, rp_proto graph, rp_model *model)
{
    RP_TRY(describe_ports(parser, graph, model));
    RP_TRY(list_weights(&parser->document->graph, model));
    model->info.weight_bytes = parser->weight_bytes;
    model->nodes = rp_pool_alloc(parser->pool, parser->node_count, sizeof *model->nodes);
    return model->nodes ? list_nodes(&parser->document->graph, 0, false, model) : RP_ERROR_MEMORY;
}
