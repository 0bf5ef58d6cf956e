// The operators that users register.
#include <stdio.h>
#include <string.h>

#include "base/dtype.h"
#include "base/numbers.h"
#include "base/os/lock.h"
#include "model/onnx/operators.h"

_Static_assert(RP_MAX_OPERATOR_INPUTS <= RP_NODE_MAX_INPUTS, "a node must hold the inputs");

// A registration is never changed or freed, so only the list's head needs the lock.
typedef struct registration {
    rp_onnx_operator op; // It comes first, so that a node's operator is also its registration.
    rp_operator given;
    rp_custom_ops ops;
    struct registration *next;
    char name[];
} registration;

static rp_mutex lock = RP_MUTEX_INITIALIZER;
static registration *registrations;

typedef struct callback_state {
    rp_operator_call call; // It comes first, so that a callback's argument is also its state.
    const rp_onnx_node *node;
    const rp_operator *given;
    rp_operator_tensor inputs[RP_MAX_OPERATOR_INPUTS], output;
} callback_state;

static rp_operator_tensor describe_view(const rp_graph *graph, const rp_view *view)
{
    if (!view->value)
        return (rp_operator_tensor){0};
    rp_operator_tensor tensor = {rp_graph_value(graph, view)->dtype, (size_t)view->shape.rank};
    memcpy(tensor.shape, view->shape.dims, tensor.rank * sizeof *tensor.shape);
    tensor.element_count = (size_t)rp_view_count(view);
    return tensor;
}

static void prepare(const rp_graph *graph, const rp_node *node, callback_state *state)
{
    state->node = node->custom.context;
    state->given = &((const registration *)state->node->op)->given;
    state->call = (rp_operator_call){state->given->user_data, state->node->origin, state->inputs,
                                     node->custom.output};
    for (int i = 0; i < RP_MAX_OPERATOR_INPUTS; i++)
        state->inputs[i] = describe_view(graph, &node->inputs[i]);
    state->output = describe_view(graph, &node->output);
}

static rp_status report(rp_status status, const char *callback)
{
    return status == RP_OK ? RP_OK
                           : rp_fail(status, "its function '%s' failed with the status '%s'",
                                     callback, rp_status_name(status));
}

static rp_status run(const rp_graph *graph, const rp_node *node, const void *const *inputs,
                     void *output)
{
    callback_state state;
    prepare(graph, node, &state);
    for (int i = 0; i < RP_MAX_OPERATOR_INPUTS; i++)
        state.inputs[i].data = (void *)inputs[i];
    state.output.data = output;
    return report(state.given->compute(&state.call, &state.output), "compute");
}

static rp_status plan_launch(const rp_graph *graph, const rp_node *node, rp_operator_launch *launch)
{
    callback_state state;
    prepare(graph, node, &state);
    uint32_t count = (uint32_t)state.output.element_count;
    *launch = (rp_operator_launch){{count, 1, 1}, {count}};
    return state.given->launch
               ? report(state.given->launch(&state.call, &state.output, launch), "launch")
               : RP_OK;
}

static rp_view lower_output(rp_onnx_call *c, const rp_node *draft)
{
    callback_state state;
    prepare(c->b->graph, draft, &state);
    rp_operator_tensor *output = &state.output;
    *output = state.inputs[0];
    if (state.given->describe && rp_build_ok(c->b))
        rp_build_check(c->b, report(state.given->describe(&state.call, output), "describe"));
    if (!rp_require(c->b, rp_dtype_size(output->dtype) && output->rank <= RP_MAX_RANK,
                    "its output %zu was given no valid type and rank", draft->custom.output))
        return RP_NO_VIEW;
    rp_shape shape = rp_onnx_list_shape(c, (rp_onnx_list){output->rank, output->shape});
    return rp_build_custom(c->b, draft->custom, draft->inputs, c->input_count, output->dtype,
                           shape);
}

static rp_view lower_custom(rp_onnx_call *c)
{
    for (size_t i = 0; i < c->node->attribute_count; i++) {
        if (c->node->attributes[i].reference)
            return rp_build_fail(c->b, RP_ERROR_UNSUPPORTED,
                                 "a custom operator cannot take a function's attribute");
    }
    c->attributes_read = UINT64_MAX; // The callbacks read the attributes, so none is refused.
    rp_node draft = {.custom = {&((const registration *)c->node->op)->ops, c->node}};
    for (size_t i = 0; i < c->input_count; i++)
        draft.inputs[i] = rp_onnx_input(c, i);
    for (; draft.custom.output < c->output_count; draft.custom.output++) {
        if (rp_onnx_wants(c, draft.custom.output))
            rp_onnx_set(c, draft.custom.output, lower_output(c, &draft));
    }
    return RP_NO_VIEW;
}

rp_operator_attribute rp_operator_get_attribute(const rp_operator_call *call, const char *name)
{
    const rp_onnx_node *node = ((const callback_state *)call)->node;
    const rp_onnx_attribute *found =
        rp_onnx_find_attribute(node->attributes, node->attribute_count, name);
    switch (found ? found->kind : RP_ATTRIBUTE_TYPE) {
    case RP_ATTRIBUTE_INT:
    case RP_ATTRIBUTE_INTS:
        return (rp_operator_attribute){found->count, .integers = found->integers};
    case RP_ATTRIBUTE_FLOAT:
    case RP_ATTRIBUTE_FLOATS: return (rp_operator_attribute){found->count, .floats = found->floats};
    case RP_ATTRIBUTE_STRING:
    case RP_ATTRIBUTE_STRINGS:
        return (rp_operator_attribute){found->count, .strings = found->strings};
    default: return (rp_operator_attribute){0};
    }
}

static const rp_onnx_operator *find_locked(const char *name)
{
    const registration *entry = registrations;
    while (entry && strcmp(entry->name, name) != 0)
        entry = entry->next;
    return entry ? &entry->op : NULL;
}

const rp_onnx_operator *rp_onnx_find_custom(const char *name)
{
    rp_mutex_lock(&lock);
    const rp_onnx_operator *op = find_locked(name);
    rp_mutex_unlock(&lock);
    return op;
}

static rp_status insert(registration *entry)
{
    rp_mutex_lock(&lock);
    bool is_taken = rp_onnx_find_operator(entry->name) || find_locked(entry->name);
    if (!is_taken) {
        entry->next = registrations;
        registrations = entry;
    }
    rp_mutex_unlock(&lock);
    if (!is_taken)
        return RP_OK;
    rp_error_set("there is already an operator named '%s'", entry->name);
    rp_free(entry);
    return RP_ERROR_ARGUMENT;
}

rp_status rp_operator_register(const rp_operator *custom)
{
    rp_operator given;
    RP_TRY(rp_options_read(custom, &given, sizeof given, "rp_operator"));
    if (!given.name || !*given.name || (!given.compute && !given.kernel))
        return rp_fail(RP_ERROR_ARGUMENT, "an operator needs a name, and a function or a kernel");

    const char *domain = given.domain && strcmp(given.domain, "ai.onnx") != 0 ? given.domain : "";
    size_t size = strlen(domain) + strlen(given.name) + sizeof ".";
    registration *entry = rp_alloc(1, sizeof *entry + size);
    if (!entry)
        return RP_ERROR_MEMORY;
    snprintf(entry->name, size, "%s%s%s", domain, *domain ? "." : "", given.name);
    entry->op = (rp_onnx_operator){entry->name, lower_custom, .since_opset = 1,
                                   .optional_inputs = RP_MAX_OPERATOR_INPUTS};
    entry->given = given;
    entry->ops = (rp_custom_ops){given.compute ? run : NULL, given.kernel, plan_launch};
    return insert(entry);
}
