// The nodes of a TFLite graph and of the graphs that it calls, and the variables that they use.
#include <inttypes.h>
#include <string.h>

#include "base/budget.h"
#include "base/numbers.h"
#include "model/tflite/fields.h"
#include "model/tflite/operators.h"

enum {
    CUSTOM_CODE = 32,
    MOST_OPERANDS = 4096,
    MOST_VARIABLES = 4096,
};

typedef struct parser {
    rp_model *model;
    rp_flat_table root;
    rp_tflite_graph *graphs; // There is one for each subgraph, which is read when first called.
    size_t graph_count;
    rp_variable *variables;
    size_t variable_capacity;
} parser;

// One node as it is read.
typedef struct site {
    rp_tflite_graph *graph;
    rp_tflite_node *node;
    rp_flat_table options;
    size_t depth;
} site;

static rp_status parse_graph(parser *p, size_t index, const site *caller);

static rp_status read_indices(const rp_tflite_graph *graph, rp_flat_table table, int field,
                              bool may_omit, rp_tflite_indices *out_indices)
{
    *out_indices = rp_flat_claim(table, field, RP_INT32);
    if (out_indices->count > MOST_OPERANDS)
        return rp_fail(RP_ERROR_LIMIT, "a list has %zu tensors, and the limit is %d",
                       out_indices->count, MOST_OPERANDS);
    for (size_t i = 0; i < out_indices->count; i++) {
        int32_t index = rp_tflite_index(*out_indices, i);
        if (index < (may_omit ? -1 : 0) || index >= (int64_t)graph->tensor_count)
            return rp_fail(RP_ERROR_FORMAT, "it refers to tensor %" PRId32 ", but has %zu", index,
                           graph->tensor_count);
    }
    return RP_OK;
}

// Returns NULL for an operand that is left out.
static rp_tflite_tensor *operand(const rp_tflite_graph *graph, rp_tflite_indices indices, size_t i)
{
    int32_t index = rp_tflite_index(indices, i);
    return index < 0 ? NULL : &graph->tensors[index];
}

// Variables

// Finds the variable of this name, or adds one that has no value until a run gives it one.
static rp_status declare(parser *p, const char *name, rp_variable **out_variable)
{
    if (!name)
        return RP_ERROR_MEMORY;
    RP_TRY(rp_budget_check());
    rp_variable *variable = p->variables, *end = variable + p->model->variable_count;
    while (variable < end && strcmp(variable->port.name, name) != 0)
        variable++;
    if (variable == p->variables + p->variable_capacity)
        return rp_fail(RP_ERROR_LIMIT, "it has more than %zu variables", p->variable_capacity);
    if (variable == end) {
        *variable = (rp_variable){{name, RP_FLOAT32}};
        p->model->variable_count++;
    }
    *out_variable = variable;
    return RP_OK;
}

static void describe_contents(rp_variable *variable, const rp_tflite_tensor *tensor)
{
    variable->port.dtype = tensor->dtype;
    variable->port.scale = (float)rp_tflite_scale(tensor);
    variable->port.zero_point = rp_tflite_zero_point(tensor);
}

static void fill_with_zero_point(const rp_variable *variable, void *data)
{
    rp_shape shape = rp_port_shape(&variable->port);
    memset(data, variable->port.zero_point, (size_t)rp_shape_count(&shape));
}

// Each subgraph has its own states, so all but the first subgraph's have its index in their names.
static rp_status declare_state(parser *p, const rp_tflite_graph *graph, rp_tflite_tensor *tensor)
{
    const char *name = graph->index
                           ? rp_pool_format(&p->model->pool, "%s@%zu", tensor->name, graph->index)
                           : tensor->name;
    size_t count = p->model->variable_count;
    RP_TRY(declare(p, name, &tensor->variable));
    if (p->model->variable_count == count)
        return rp_fail(RP_ERROR_UNSUPPORTED, "two variables are named '%s': rename one", name);
    rp_port *port = &tensor->variable->port;
    describe_contents(tensor->variable, tensor);
    port->has_shape = true;
    port->rank = (size_t)tensor->shape.rank;
    memcpy(port->shape, tensor->shape.dims, sizeof port->shape);
    if (tensor->dtype == RP_INT8)
        tensor->variable->initialise = fill_with_zero_point;
    return RP_OK;
}

static rp_status declare_states(parser *p, const site *s, rp_tflite_indices operands)
{
    for (size_t i = 0; i < operands.count; i++) {
        rp_tflite_tensor *tensor = operand(s->graph, operands, i);
        if (!tensor || !tensor->is_state || tensor->unsupported)
            continue;
        if (!tensor->variable)
            RP_TRY(declare_state(p, s->graph, tensor));
        s->node->has_effects = true;
    }
    return RP_OK;
}

static rp_status declare_resource(parser *p, const site *s)
{
    enum {
        CONTAINER,
        SHARED_NAME
    };

    const char *container = rp_tflite_copy_text(p->model, s->options, CONTAINER);
    const char *name = rp_tflite_copy_text(p->model, s->options, SHARED_NAME);
    if (!container || !name)
        return RP_ERROR_MEMORY;
    rp_variable *variable;
    RP_TRY(declare(p, *container ? rp_pool_format(&p->model->pool, "%s/%s", container, name) : name,
                   &variable));
    if (variable->port.has_shape)
        return rp_fail(RP_ERROR_UNSUPPORTED, "two variables are named '%s': rename one", name);
    s->node->variable = variable;
    rp_tflite_tensor *handle = operand(s->graph, s->node->outputs, 0);
    if (handle && handle->is_resource)
        handle->variable = variable;
    return RP_OK;
}

// A resource variable has the type of what is read from it, or assigned to it.
static void learn_contents(const site *s, const rp_tflite_tensor *contents)
{
    const rp_tflite_tensor *handle = operand(s->graph, s->node->inputs, 0);
    if (handle && handle->is_resource && handle->variable && contents && !contents->unsupported)
        describe_contents(handle->variable, contents);
}

// Has the resources among `tensors` stand for what the caller's last inputs do.
static void pass_resources(const site *caller, const rp_tflite_graph *graph,
                           rp_tflite_indices tensors)
{
    rp_tflite_indices given = caller->node->inputs;
    for (size_t i = 0; i < tensors.count && tensors.count <= given.count; i++) {
        const rp_tflite_tensor *from =
            operand(caller->graph, given, given.count - tensors.count + i);
        rp_tflite_tensor *to = operand(graph, tensors, i);
        if (from && from->is_resource && to->is_resource)
            to->variable = from->variable;
    }
}

// Calls

static rp_status add_callee(parser *p, const site *s, int64_t index)
{
    RP_TRY(parse_graph(p, (size_t)index, s));
    const rp_tflite_graph *callee = s->node->callees[s->node->callee_count++] = &p->graphs[index];
    s->node->has_effects |= callee->has_effects;
    return RP_OK;
}

// The options from `first` up to `end` each name a subgraph.
static rp_status add_callees(parser *p, const site *s, int first, int end)
{
    s->node->callees = rp_pool_alloc(&p->model->pool, (size_t)(end - first), sizeof(void *));
    if (!s->node->callees)
        return RP_ERROR_MEMORY;
    for (int field = first; field < end; field++)
        RP_TRY(add_callee(p, s, rp_flat_integer(s->options, field, RP_INT32, 0)));
    return RP_OK;
}

static rp_status add_listed_callees(parser *p, const site *s)
{
    rp_tflite_indices listed = rp_flat_claim(s->options, 0, RP_INT32);
    s->node->callees = rp_pool_alloc(&p->model->pool, listed.count, sizeof(void *));
    if (!s->node->callees)
        return RP_ERROR_MEMORY;
    for (size_t i = 0; i < listed.count; i++)
        RP_TRY(add_callee(p, s, rp_tflite_index(listed, i)));
    return RP_OK;
}

static rp_status add_initialiser(parser *p, const site *s)
{
    RP_TRY(add_callees(p, s, 0, 1));
    rp_variable *has_run;
    RP_TRY(declare(p, rp_pool_format(&p->model->pool, "CALL_ONCE@%zu", s->node->callees[0]->index),
                   &has_run));
    s->node->variable = has_run;
    s->node->has_effects = true;
    return RP_OK;
}

static rp_status follow_references(parser *p, const site *s)
{
    RP_TRY(declare_states(p, s, s->node->inputs));
    RP_TRY(declare_states(p, s, s->node->outputs));
    switch (s->node->kind->refers_to) {
    case RP_TFLITE_OPERANDS_ONLY: break;
    case RP_TFLITE_NAMED_VARIABLE: return declare_resource(p, s);
    case RP_TFLITE_READ_VARIABLE: learn_contents(s, operand(s->graph, s->node->outputs, 0)); break;
    case RP_TFLITE_WRITTEN_VARIABLE:
        learn_contents(s, operand(s->graph, s->node->inputs, 1));
        s->node->has_effects = true;
        break;
    case RP_TFLITE_INITIALISER: return add_initialiser(p, s);
    case RP_TFLITE_BODY:
        return add_callees(p, s, s->node->kind->variant, s->node->kind->variant + 1);
    case RP_TFLITE_LISTED_GRAPHS: return add_listed_callees(p, s);
    case RP_TFLITE_TWO_GRAPHS:
        pass_resources(s, s->graph, s->node->outputs);
        return add_callees(p, s, 0, 2);
    }
    return RP_OK;
}

// Nodes

static const char *const *name_operands(rp_model *model, const site *s, rp_tflite_indices indices,
                                        rp_model_node *described)
{
    const char **names = rp_pool_alloc(&model->pool, indices.count, sizeof *names);
    for (size_t i = 0; names && i < indices.count; i++) {
        const rp_tflite_tensor *tensor = operand(s->graph, indices, i);
        names[i] = tensor ? tensor->name : "";
        if (tensor && !described->unsupported)
            described->unsupported =
                tensor->is_complex && s->node->kind->complex_use == RP_TFLITE_REAL_ONLY
                    ? "this operator does not take complex numbers"
                    : tensor->unsupported;
    }
    return names;
}

static int64_t builtin_code(rp_flat_table code)
{
    // Codes once fitted a byte, and the small ones are still written there.
    int64_t narrow = rp_flat_integer(code, CODE_NARROW_BUILTIN, RP_INT8, 0);
    int64_t wide = rp_flat_integer(code, CODE_BUILTIN, RP_INT32, 0);
    return RP_MAX(narrow, wide);
}

static const char *name_operator(rp_model *model, rp_flat_table code)
{
    int64_t builtin = builtin_code(code);
    if (builtin == CUSTOM_CODE)
        return rp_tflite_copy_text(model, code, CODE_CUSTOM_NAME);
    const char *name = rp_tflite_builtin_name(builtin);
    return name ? name : rp_pool_format(&model->pool, "BUILTIN_%" PRId64, builtin);
}

// Old converters declared the signed weights of a layer of floats as uint8, and LiteRT still reads
// them as int8.
static void correct_hybrid_weights(const site *s)
{
    const rp_tflite_tensor *output = operand(s->graph, s->node->outputs, 0);
    if (!output || output->dtype != RP_FLOAT32)
        return;
    for (size_t i = 0; i < s->node->inputs.count; i++) {
        rp_tflite_tensor *weights = operand(s->graph, s->node->inputs, i);
        if (!weights || !weights->data || weights->dtype != RP_UINT8 || weights->packed_bits)
            continue;
        if (rp_tflite_has_zero_point(weights))
            weights->unsupported = "uint8 weights with a zero point need quantised activations";
        else
            weights->dtype = RP_INT8;
    }
}

static rp_status read_options(rp_flat_table table, site *s)
{
    // The schema outgrew one union of options, so newer operators use a second.
    s->options = rp_flat_child(table, OPERATOR_OPTIONS);
    if (!s->options.position)
        s->options = rp_flat_child(table, OPERATOR_MORE_OPTIONS);
    s->node->options = s->options.position;
    s->node->custom_options = rp_flat_array(table, OPERATOR_CUSTOM_OPTIONS, RP_UINT8);
    if (!rp_tflite_find_appended(table, OPERATOR_LARGE_OPTIONS_OFFSET, &s->node->custom_options))
        return rp_fail(RP_ERROR_FORMAT, "a node's options lie past the end: the file is truncated");
    return RP_OK;
}

static rp_status parse_node(parser *p, rp_flat_table table, site *s)
{
    rp_model *model = p->model;
    rp_tflite_node *node = s->node;
    RP_TRY(read_indices(s->graph, table, OPERATOR_INPUTS, true, &node->inputs));
    RP_TRY(read_indices(s->graph, table, OPERATOR_OUTPUTS, false, &node->outputs));
    RP_TRY(read_indices(s->graph, table, OPERATOR_INTERMEDIATES, true, &node->intermediates));
    RP_TRY(read_options(table, s));

    size_t code_index = (size_t)rp_flat_integer(table, OPERATOR_CODE, RP_UINT32, 0);
    rp_flat_table code = rp_flat_child_at(p->root, MODEL_OPERATOR_CODES, code_index);
    rp_model_node *described = &model->nodes[model->info.node_count++];
    node->described = described;
    described->depth = s->depth;
    described->op = name_operator(model, code);
    if (!described->op)
        return RP_ERROR_MEMORY;
    node->kind = rp_tflite_find_operator(described->op);
    if (builtin_code(code) == CUSTOM_CODE)
        RP_TRY(rp_tflite_bind_custom(model, node));
    if (node->kind && node->kind->is_hybrid)
        correct_hybrid_weights(s);
    described->unsupported = node->kind ? NULL : rp_tflite_find_refusal(described->op)->reason;
    described->inputs = name_operands(model, s, node->inputs, described);
    described->outputs = name_operands(model, s, node->outputs, described);
    if (!described->inputs || !described->outputs)
        return RP_ERROR_MEMORY;
    described->input_count = node->inputs.count;
    described->output_count = node->outputs.count;
    described->name = node->outputs.count ? described->outputs[0] : described->op;
    return node->kind ? follow_references(p, s) : RP_OK;
}

static rp_status parse_nodes(parser *p, rp_flat_table table, rp_tflite_graph *graph, size_t depth)
{
    graph->node_count = rp_flat_child_count(table, SUBGRAPH_OPERATORS);
    graph->nodes = rp_pool_alloc(&p->model->pool, graph->node_count, sizeof *graph->nodes);
    if (!graph->nodes)
        return RP_ERROR_MEMORY;
    size_t height = 0;
    for (size_t n = 0; n < graph->node_count && !table.reader->is_damaged; n++) {
        site s = {graph, &graph->nodes[n], .depth = depth};
        RP_TRY(parse_node(p, rp_flat_child_at(table, SUBGRAPH_OPERATORS, n), &s));
        graph->has_effects |= s.node->has_effects;
        for (size_t i = 0; i < s.node->callee_count; i++)
            height = RP_MAX(height, s.node->callees[i]->height);
    }
    graph->height = height + 1;
    return RP_OK;
}

// `caller` is NULL for the main graph.
static rp_status parse_graph(parser *p, size_t index, const site *caller)
{
    if (index >= p->graph_count)
        return rp_fail(RP_ERROR_FORMAT, "it refers to subgraph %td, but has %zu", (ptrdiff_t)index,
                       p->graph_count);
    rp_tflite_graph *graph = &p->graphs[index];
    size_t depth = caller ? caller->depth + 1 : 0;
    if (graph->height)
        return rp_model_check_nesting(&p->model->limits, depth + graph->height - 1);
    if (graph->tensors)
        return rp_fail(RP_ERROR_FORMAT, "subgraph %zu calls itself", index);
    RP_TRY(rp_model_check_nesting(&p->model->limits, depth));

    rp_flat_table table = rp_flat_child_at(p->root, MODEL_SUBGRAPHS, index);
    graph->index = index;
    RP_TRY(rp_tflite_parse_tensors(p->model, p->root, table, graph));
    RP_TRY(read_indices(graph, table, SUBGRAPH_INPUTS, false, &graph->inputs));
    RP_TRY(read_indices(graph, table, SUBGRAPH_OUTPUTS, false, &graph->outputs));
    // A state that is also an input is the caller's to keep.
    for (size_t i = 0; i < graph->inputs.count; i++)
        operand(graph, graph->inputs, i)->is_state = false;
    if (caller)
        pass_resources(caller, graph, graph->inputs);
    return parse_nodes(p, table, graph, depth);
}

rp_status rp_tflite_parse_graphs(rp_model *model, rp_flat_table root, size_t index,
                                 rp_tflite_graph **out_graph)
{
    parser p = {model, root, .graph_count = rp_flat_child_count(root, MODEL_SUBGRAPHS)};
    size_t nodes = 0, tensors = 0;
    for (size_t i = 0; i < p.graph_count; i++) {
        rp_flat_table table = rp_flat_child_at(root, MODEL_SUBGRAPHS, i);
        nodes += rp_flat_claim(table, SUBGRAPH_OPERATORS, RP_UINT32).count;
        tensors += rp_flat_claim(table, SUBGRAPH_TENSORS, RP_UINT32).count;
    }
    if (root.reader->is_damaged)
        return RP_ERROR_FORMAT;
    RP_TRY(rp_model_check_node_count(&model->limits, nodes));

    p.variable_capacity = RP_MIN(nodes + tensors, MOST_VARIABLES);
    p.variables = rp_pool_alloc(&model->pool, p.variable_capacity, sizeof *p.variables);
    p.graphs = rp_pool_alloc(&model->pool, p.graph_count, sizeof *p.graphs);
    model->nodes = rp_pool_alloc(&model->pool, nodes, sizeof *model->nodes);
    if (!p.variables || !p.graphs || !model->nodes)
        return RP_ERROR_MEMORY;
    model->variables = p.variables;
    RP_TRY(parse_graph(&p, index, NULL));
    *out_graph = &p.graphs[index];
    return RP_OK;
}
