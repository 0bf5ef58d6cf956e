// Operators that run other graphs, and those of resource variables.
#include "base/numbers.h"
#include "model/common/loop.h"
#include "model/tflite/operators.h"

// Returns the inputs from `first` on, with room for `count` views in all. The caller frees them.
static rp_view *read_arguments(const rp_tflite_call *call, size_t first, size_t count)
{
    rp_view *views = rp_build_alloc(call->b, count, sizeof *views);
    for (size_t i = first; views && i < call->node->inputs.count; i++)
        views[i - first] = rp_tflite_stored(call, i);
    return views;
}

static void set_results(const rp_tflite_call *call, const rp_view *results)
{
    for (size_t i = 0; i < call->node->outputs.count && rp_build_ok(call->b); i++)
        rp_tflite_set_stored(call, i, results[i]);
}

// Computes the outputs by one callee, from the inputs from `first` on.
static void run_callee(const rp_tflite_call *call, size_t callee, size_t first)
{
    size_t inputs = call->node->inputs.count, outputs = call->node->outputs.count;
    rp_view *views = read_arguments(call, first, inputs + outputs);
    if (!views)
        return;
    rp_tflite_run_graph(call, call->node->callees[callee], views, inputs - first, views + inputs,
                        outputs);
    set_results(call, views + inputs);
    rp_free(views);
}

enum {
    DECOMPOSITION = 1 // The option of a composite that names its subgraph.
};

static void composite(const rp_tflite_call *call)
{
    run_callee(call, 0, 0);
}

static int64_t known_integer(const rp_tflite_call *call, rp_view x)
{
    rp_require(call->b, x.value && rp_view_count(&x) == 1, "its condition is not one value");
    return rp_integer_at(call->b, rp_tflite_resolve(call, x), 0);
}

static void if_else(const rp_tflite_call *call)
{
    run_callee(call, known_integer(call, rp_tflite_stored(call, 0)) ? 0 : 1, 1);
}

// An index that is out of range takes the last branch.
static void choose_case(const rp_tflite_call *call)
{
    uint64_t index = (uint64_t)known_integer(call, rp_tflite_stored(call, 0));
    if (rp_require(call->b, call->node->callee_count > 0, "it has no branches"))
        run_callee(call, (size_t)RP_MIN(index, call->node->callee_count - 1), 1);
}

enum {
    CONDITION_GRAPH,
    BODY_GRAPH
};

// Returns the call with `carried` among the views that must outlast a stage of the plan.
static rp_tflite_call holding(const rp_tflite_call *call, const rp_view *carried)
{
    rp_tflite_call result = *call;
    result.held = carried;
    result.held_count = call->node->inputs.count;
    return result;
}

static rp_view test_condition(const rp_tflite_call *call, const rp_view *carried)
{
    rp_tflite_call caller = holding(call, carried);
    rp_view condition = RP_NO_VIEW;
    rp_tflite_run_graph(&caller, call->node->callees[CONDITION_GRAPH], carried, caller.held_count,
                        &condition, 1);
    return condition;
}

static void lower_trip(void *context, rp_loop_values *trip)
{
    rp_tflite_call *call = context;
    call->trip = rp_plus(call->b, trip->index, 1);
    call->b->origin = call->node->described;
    rp_tflite_run_graph(call, call->node->callees[BODY_GRAPH], trip->carried, trip->carried_count,
                        trip->carried, trip->carried_count);
    trip->condition = test_condition(call, trip->carried);
}

static rp_view resolve_between_trips(void *context, rp_view x, const rp_loop_values *live)
{
    rp_tflite_call call = holding(context, live->carried);
    return rp_tflite_resolve(&call, x);
}

// A body that is repeated can change only what it carries, so one that assigns variables is
// unrolled.
static void unroll(rp_tflite_call *call, rp_loop_values *values)
{
    rp_tflite_call between = holding(call, values->carried);
    for (int64_t done = 0; known_integer(&between, values->condition); done++) {
        values->index = rp_build_integer(call->b, RP_INT64, done);
        if (rp_build_take_steps(call->b, 1))
            lower_trip(call, values);
    }
}

static void loop_while(const rp_tflite_call *call)
{
    size_t count = call->node->inputs.count;
    rp_require(call->b, call->node->outputs.count == count, "expected an output for each input");
    rp_view *carried = read_arguments(call, 0, count);
    if (!carried)
        return;
    rp_tflite_call context = *call;
    rp_loop loop = {
        .values = {.condition = test_condition(call, carried),
                   .carried = carried,
                   .carried_count = count},
        .lower_trip = lower_trip,
        .known = resolve_between_trips,
        .context = &context,
        .may_end_early = true,
    };
    if (call->node->has_effects)
        unroll(&context, &loop.values);
    else
        rp_loop_lower(call->lowering, &loop);
    set_results(call, carried);
    rp_free(carried);
}

// Its variable has a value once the initialiser has run, so the first run has a plan of its own.
static void call_once(const rp_tflite_call *call)
{
    const rp_variable *has_run = call->node->variable;
    if (rp_tflite_variable(call, has_run).value)
        return;
    rp_tflite_run_graph(call, call->node->callees[0], NULL, 0, NULL, 0);
    rp_tflite_assign(call, has_run, rp_build_scalar(call->b, has_run->port.dtype, 1));
}

static void variable_handle(const rp_tflite_call *call)
{
    ptrdiff_t index = call->node->variable - call->model->variables;
    rp_tflite_set_stored(call, 0, rp_build_integer(call->b, RP_INT32, index));
}

// Returns the variable that the first input stands for, or NULL after an error.
static const rp_variable *resource_input(const rp_tflite_call *call)
{
    uint64_t index = (uint64_t)rp_tflite_integer_input(call, 0);
    bool is_handle =
        rp_tflite_input_tensor(call, 0)->is_resource && index < call->model->variable_count;
    return rp_require(call->b, is_handle, "its first input does not come from a VAR_HANDLE")
               ? &call->model->variables[index]
               : NULL;
}

static void read_variable(const rp_tflite_call *call)
{
    const rp_variable *variable = resource_input(call);
    if (!variable)
        return;
    rp_view value = rp_tflite_variable(call, variable);
    if (rp_require(call->b, value.value,
                   "variable '%s' has no value yet: write it, or share the state of the signature "
                   "that assigns it",
                   variable->port.name))
        rp_tflite_set_stored(call, 0, value);
}

static void assign_variable(const rp_tflite_call *call)
{
    const rp_variable *variable = resource_input(call);
    if (variable)
        rp_tflite_assign(call, variable, rp_tflite_stored(call, 1));
}

const rp_tflite_operator rp_tflite_control[] = {
    {"ASSIGN_VARIABLE", assign_variable, .refers_to = RP_TFLITE_WRITTEN_VARIABLE},
    {"CALL_ONCE", call_once, .refers_to = RP_TFLITE_INITIALISER},
    {"IF", if_else, .refers_to = RP_TFLITE_TWO_GRAPHS},
    {"READ_VARIABLE", read_variable, .refers_to = RP_TFLITE_READ_VARIABLE},
    {"STABLEHLO_CASE", choose_case, .refers_to = RP_TFLITE_LISTED_GRAPHS},
    {"STABLEHLO_COMPOSITE", composite, DECOMPOSITION, .refers_to = RP_TFLITE_BODY},
    {"VAR_HANDLE", variable_handle, .refers_to = RP_TFLITE_NAMED_VARIABLE},
    {"WHILE", loop_while, .refers_to = RP_TFLITE_TWO_GRAPHS},
    {0},
};
