#include "model/common/custom.h"

#include <stdio.h>
#include <string.h>

#include "base/dtype.h"
#include "base/numbers.h"
#include "base/os/lock.h"
#include "model/common/tensors.h"

_Static_assert(RP_MAX_OPERATOR_INPUTS <= RP_NODE_MAX_INPUTS, "a node must hold the inputs");

// A registration is never changed or freed, so only the list's head needs the lock.
struct rp_user_operator {
    rp_operator given;
    rp_custom_ops ops;
    rp_user_operator *next;
    char name[];
};

static rp_mutex lock = RP_MUTEX_INITIALIZER;
static rp_user_operator *registrations;

typedef struct callback_state {
    rp_operator_call call; // It comes first, so that a callback's argument is also its state.
    const rp_user_node *node;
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
    state->given = &state->node->op->given;
    state->call = (rp_operator_call){state->given->user_data, state->node->described,
                                     state->inputs,           node->custom.output,
                                     state->node->options,    state->node->options_size};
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

rp_view rp_user_node_output(rp_builder *b, const rp_user_node *node, const rp_view *inputs,
                            size_t output, rp_dtype dtype)
{
    rp_node draft = {.custom = {&node->op->ops, node, output}};
    memcpy(draft.inputs, inputs, RP_MAX_OPERATOR_INPUTS * sizeof *inputs);
    callback_state state;
    prepare(b->graph, &draft, &state);
    rp_operator_tensor result = state.inputs[0];
    result.dtype = dtype ? dtype : result.dtype;
    if (state.given->describe && rp_build_ok(b))
        rp_build_check(b, report(state.given->describe(&state.call, &result), "describe"));
    if (!rp_require(b, rp_dtype_size(result.dtype) && result.rank <= RP_MAX_RANK,
                    "its output %zu was given no valid type and rank", output))
        return RP_NO_VIEW;
    rp_shape shape = {.rank = (int)result.rank};
    memcpy(shape.dims, result.shape, result.rank * sizeof *result.shape);
    return rp_build_custom(b, draft.custom, inputs, RP_MAX_OPERATOR_INPUTS, result.dtype, shape);
}

rp_operator_attribute rp_operator_get_attribute(const rp_operator_call *call, const char *name)
{
    const rp_user_node *node = ((const callback_state *)call)->node;
    return node->get_attribute(node->attributes, name);
}

static const rp_user_operator *find_locked(const char *name)
{
    const rp_user_operator *entry = registrations;
    while (entry && strcmp(entry->name, name) != 0)
        entry = entry->next;
    return entry;
}

const rp_user_operator *rp_user_operator_find(const char *name)
{
    rp_mutex_lock(&lock);
    const rp_user_operator *op = find_locked(name);
    rp_mutex_unlock(&lock);
    return op;
}

static rp_status insert(rp_user_operator *entry, bool is_reserved)
{
    rp_mutex_lock(&lock);
    bool is_taken = is_reserved || find_locked(entry->name);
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

rp_status rp_user_operator_add(const rp_operator *custom, bool (*is_reserved)(const char *name))
{
    rp_operator given;
    RP_TRY(rp_options_read(custom, &given, sizeof given, "rp_operator"));
    if (!given.name || !*given.name || (!given.compute && !given.kernel))
        return rp_fail(RP_ERROR_ARGUMENT, "an operator needs a name, and a function or a kernel");

    const char *domain = given.domain && strcmp(given.domain, "ai.onnx") != 0 ? given.domain : "";
    size_t size = strlen(domain) + strlen(given.name) + sizeof ".";
    rp_user_operator *entry = rp_alloc(1, sizeof *entry + size);
    if (!entry)
        return RP_ERROR_MEMORY;
    snprintf(entry->name, size, "%s%s%s", domain, *domain ? "." : "", given.name);
    entry->given = given;
    entry->ops = (rp_custom_ops){given.compute ? run : NULL, given.kernel, plan_launch};
    return insert(entry, is_reserved(entry->name));
}
