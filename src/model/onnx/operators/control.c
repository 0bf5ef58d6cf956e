// Branches and loops. See model/common/loop.h for how a body is repeated.
#include <string.h>

#include "base/numbers.h"
#include "model/common/loop.h"
#include "model/onnx/operators.h"

static const rp_onnx_graph *read_graph(rp_onnx_call *c, const char *name, size_t input_count,
                                       size_t output_count)
{
    const rp_onnx_attribute *attribute = rp_onnx_required(c, name, RP_ATTRIBUTE_GRAPH);
    if (!attribute)
        return NULL;
    const rp_onnx_graph *graph = attribute->graph;
    bool fits =
        rp_require(c->b, graph->input_count == input_count && graph->output_count == output_count,
                   "expected '%s' to have %zu inputs and %zu outputs, but it has %zu and %zu", name,
                   input_count, output_count, graph->input_count, graph->output_count);
    return fits ? graph : NULL;
}

static rp_onnx_value *new_values(rp_onnx_call *c, size_t count)
{
    return rp_onnx_scratch(c, count, sizeof(rp_onnx_value));
}

// A body that takes `leading` values, then the carried ones, then the scanned ones. It gives back
// `leading_results` values, then the carried ones, then those that are collected.
typedef struct loop {
    rp_loop common;
    rp_onnx_call *c;
    const rp_onnx_graph *body;
    size_t leading, leading_results;
    int64_t trips_before; // Those of the earlier samples of a batch.
    rp_shape condition_shape;
    rp_onnx_value *arguments, *results;
    // The carried values, and then what the latest trip collected. These have the types, and
    // anything carried that is not a tensor.
    rp_onnx_value *outputs;
} loop;

static rp_view tensor_or_nothing(rp_onnx_call *c, const rp_onnx_value *value)
{
    return value->kind == RP_VALUE_TENSOR ? rp_onnx_working(c->b, value) : RP_NO_VIEW;
}

// Gives each of `values` the corresponding view, unless that is absent.
static void refresh(const rp_view *views, size_t count, rp_onnx_value *values)
{
    for (size_t i = 0; i < count; i++) {
        if (views[i].value)
            values[i] = rp_onnx_tensor_value(views[i], values[i].type);
    }
}

static void lower_trip(void *context, rp_loop_values *trip)
{
    loop *l = context;
    rp_onnx_call *c = l->c;
    if (l->leading) {
        l->arguments[0] = rp_onnx_tensor_value(trip->index, rp_onnx_type_of(RP_INT64));
        l->arguments[1] = rp_onnx_tensor_value(rp_filled(c->b, RP_BOOL, l->condition_shape, 1),
                                               rp_onnx_type_of(RP_BOOL));
    }
    rp_onnx_value *carried = l->arguments + l->leading;
    memcpy(carried, l->outputs, trip->carried_count * sizeof *carried);
    refresh(trip->carried, trip->carried_count, carried);
    refresh(trip->scanned, trip->scanned_count, carried + trip->carried_count);
    c->trip = trip->index;
    c->trip_count = l->trips_before;
    rp_onnx_run_graph(c, l->body, l->arguments, l->results);
    if (!rp_build_ok(c->b))
        return;

    const rp_onnx_value *results = l->results + l->leading_results;
    if (l->leading_results)
        trip->condition = rp_onnx_working(c->b, &l->results[0]);
    for (size_t i = 0; i < trip->carried_count; i++)
        trip->carried[i] = tensor_or_nothing(c, &results[i]);
    for (size_t i = 0; i < trip->collected_count; i++) {
        trip->collected[i] = rp_onnx_working(c->b, &results[trip->carried_count + i]);
        l->outputs[trip->carried_count + i].type = results[trip->carried_count + i].type;
    }
    if (rp_build_is_constant(c->b, trip->index)) {
        memcpy(l->outputs, results, c->output_count * sizeof *results);
        refresh(trip->carried, trip->carried_count, l->outputs);
    }
}

static rp_view known(void *context, rp_view x, const rp_loop_values *live)
{
    const loop *l = context;
    refresh(live->carried, live->carried_count, l->outputs);
    refresh(live->collected, live->collected_count, l->outputs + live->carried_count);
    return rp_onnx_known(l->c, x);
}

// The caller has set the counts of leading, carried and scanned values.
static bool start_loop(rp_onnx_call *c, loop *l, const char *body_name)
{
    rp_loop_values *values = &l->common.values;
    if (!rp_require(c->b, c->output_count >= values->carried_count, "it has too few outputs"))
        return false;
    size_t input_count = l->leading + values->carried_count + values->scanned_count;
    l->c = c;
    l->body = read_graph(c, body_name, input_count, l->leading_results + c->output_count);
    l->arguments = new_values(c, input_count);
    l->results = new_values(c, l->leading_results + c->output_count);
    l->outputs = new_values(c, c->output_count);
    values->carried = rp_onnx_scratch(c, c->output_count + values->scanned_count, sizeof(rp_view));
    if (!l->body || !values->carried)
        return false;
    values->collected_count = c->output_count - values->carried_count;
    values->collected = values->carried + values->carried_count;
    values->scanned = values->carried + c->output_count;
    l->common.lower_trip = lower_trip;
    l->common.known = known;
    l->common.context = l;
    l->common.trip_steps = 1 + l->body->node_count;
    c->held = l->outputs;
    c->held_count = c->output_count;
    return true;
}

// What a body that never ran has collected has the type and shape that the file declares.
static rp_onnx_value collect_nothing(const loop *l, size_t output)
{
    rp_builder *b = l->c->b;
    const rp_onnx_tensor *declared = &l->body->declared[l->leading_results + output];
    if (!declared->type->stored)
        rp_build_fail(b, RP_ERROR_UNSUPPORTED,
                      "its body never runs, and does not declare the types of its outputs");
    rp_shape shape = RP_SHAPE(0);
    for (int axis = 0; axis < declared->shape.rank; axis++)
        rp_append_dim(b, &shape, declared->shape.dims[axis]);
    return rp_onnx_tensor_value(rp_filled(b, declared->type->working, shape, 0), declared->type);
}

// Takes the loop from the carried values in `l->outputs` to all its outputs there.
static void run_loop(loop *l)
{
    rp_onnx_call *c = l->c;
    rp_loop_values *values = &l->common.values;
    for (size_t i = 0; i < c->output_count; i++)
        values->carried[i] =
            i < values->carried_count ? tensor_or_nothing(c, &l->outputs[i]) : RP_NO_VIEW;
    values->condition = l->leading ? rp_onnx_input(c, 1) : RP_NO_VIEW;
    l->condition_shape = values->condition.shape;
    rp_loop_lower(c->frame->run->lowering, &l->common);
    refresh(values->carried, c->output_count, l->outputs);
    for (size_t i = values->carried_count; i < c->output_count; i++) {
        if (!values->carried[i].value)
            l->outputs[i] = collect_nothing(l, i);
    }
}

static void give_outputs(rp_onnx_call *c, const rp_onnx_value *outputs)
{
    for (size_t i = 0; outputs && i < c->output_count; i++)
        rp_onnx_set_value(c, i, outputs[i]);
}

// In a body that is repeated, the branch is chosen anew in each trip. So each branch becomes a loop
// of one trip or none, if both give tensors of the same shapes.
static bool try_both_branches(rp_onnx_call *c, rp_view condition)
{
    rp_builder *b = c->b;
    loop branches[2] = {0};
    for (int i = 0; i < 2; i++) {
        branches[i].common.values.condition = i ? rp_not(b, condition) : condition;
        if (!start_loop(c, &branches[i], i ? "else_branch" : "then_branch") ||
            !rp_loop_try_branch(c->frame->run->lowering, &branches[i].common))
            return false;
    }
    const rp_view *yes = branches[0].common.values.collected;
    const rp_view *no = branches[1].common.values.collected;
    for (size_t i = 0; i < c->output_count; i++) {
        if (!rp_shape_equal(&yes[i].shape, &no[i].shape) ||
            branches[0].outputs[i].type != branches[1].outputs[i].type)
            return false;
    }
    condition = rp_build_reshape(b, condition, (rp_shape){0});
    for (size_t i = 0; i < c->output_count; i++)
        rp_onnx_set_typed(c, i, rp_pick(b, rp_select(b, condition, yes[i], no[i]), 0, 0),
                          branches[0].outputs[i].type);
    return true;
}

// Otherwise only the branch that is taken is lowered.
static rp_view lower_if(rp_onnx_call *c)
{
    const rp_onnx_graph *then_branch = read_graph(c, "then_branch", 0, c->output_count);
    const rp_onnx_graph *else_branch = read_graph(c, "else_branch", 0, c->output_count);
    rp_view given = rp_onnx_input(c, 0);
    if (rp_varies_by_trip(c->frame->run->lowering, given) && try_both_branches(c, given))
        return RP_NO_VIEW;
    int64_t condition = rp_onnx_input_int(c, 0, -1);
    rp_require(c->b, condition >= 0, "its condition is empty");
    rp_onnx_value *outputs = new_values(c, c->output_count);
    if (outputs)
        rp_onnx_run_graph(c, condition ? then_branch : else_branch, NULL, outputs);
    give_outputs(c, outputs);
    return RP_NO_VIEW;
}

// Whether every trip is sure to give the same condition: a constant, or the one that it was given.
static bool has_fixed_condition(const rp_onnx_graph *body)
{
    rp_onnx_ref ref = body->outputs[0];
    while (!ref.up && body->slots[ref.slot].producer) {
        const rp_onnx_node *node = &body->nodes[body->slots[ref.slot].producer - 1];
        if (!node->op || strcmp(node->about.op, "Identity") != 0 || node->about.input_count != 1)
            return node->op && strcmp(node->about.op, "Constant") == 0;
        ref = node->inputs[0];
    }
    return ref.up || ref.slot == body->inputs[1] || body->slots[ref.slot].initializer;
}

static rp_view lower_loop(rp_onnx_call *c)
{
    loop l = {.common.values.carried_count = RP_MAX(c->input_count, 2) - 2,
              .leading = 2,
              .leading_results = 1};
    if (!start_loop(c, &l, "body"))
        return RP_NO_VIEW;
    // Some exporters leave the limit out by making it empty.
    rp_view limit = rp_onnx_input(c, 0);
    if (limit.value && rp_view_count(&limit) > 0 &&
        rp_require(c->b, rp_view_count(&limit) == 1,
                   "expected input 0 to be one number, but it is %s",
                   rp_shape_text(&limit.shape).text))
        l.common.limit =
            rp_build_cast(c->b, rp_build_reshape(c->b, limit, (rp_shape){0}), RP_INT64);
    l.common.may_end_early = !has_fixed_condition(l.body);
    for (size_t i = 0; i < l.common.values.carried_count; i++)
        l.outputs[i] = *rp_onnx_operand(c, 2 + i);
    run_loop(&l);
    give_outputs(c, l.outputs);
    return RP_NO_VIEW;
}

// Entry `index` of an attribute that has one for each scanned input or output.
static int64_t scan_option(rp_onnx_call *c, const char *name, size_t index)
{
    rp_onnx_list list = rp_onnx_ints(c, name);
    bool is_given = list.count && rp_require(c->b, index < list.count, "'%s' is too short", name);
    return is_given ? list.at[index] : 0;
}

// Sets a scanned tensor, which is x along its first axis, from the node's input `input`.
static void set_scanned(loop *l, size_t index, size_t input, rp_view x, const char *directions)
{
    rp_onnx_call *c = l->c;
    rp_loop_values *values = &l->common.values;
    values->scanned[index] = scan_option(c, directions, index) ? rp_reverse(c->b, x, 0) : x;
    l->arguments[values->carried_count + index].type = rp_onnx_operand(c, input)->type;
    rp_require(c->b, rp_dim(x, 0) == rp_dim(values->scanned[0], 0), "its inputs differ in length");
}

static void scan_along_axes(rp_onnx_call *c, loop *l)
{
    rp_builder *b = c->b;
    const rp_loop_values *values = &l->common.values;
    for (size_t i = 0; i < values->carried_count; i++)
        l->outputs[i] = *rp_onnx_operand(c, i);
    for (size_t i = 0; i < values->scanned_count; i++) {
        rp_view x = rp_onnx_input(c, values->carried_count + i);
        x = rp_move_axis(b, x, rp_axis(b, scan_option(c, "scan_input_axes", i), x.shape.rank), 0);
        set_scanned(l, i, values->carried_count + i, x, "scan_input_directions");
    }
    run_loop(l);

    // These attributes are marked as read even if nothing is collected.
    rp_onnx_ints(c, "scan_output_axes");
    rp_onnx_ints(c, "scan_output_directions");
    for (size_t i = 0; i < values->collected_count; i++) {
        rp_view *y = &l->outputs[values->carried_count + i].view;
        *y = scan_option(c, "scan_output_directions", i) ? rp_reverse(b, *y, 0) : *y;
        *y = rp_move_axis(b, *y, 0,
                          rp_axis(b, scan_option(c, "scan_output_axes", i), y->shape.rank));
    }
    give_outputs(c, l->outputs);
}

// Opset 8 has a batch axis first in everything, and a length for each sample.
static void scan_batch(rp_onnx_call *c, loop *l)
{
    rp_builder *b = c->b;
    size_t carried_count = l->common.values.carried_count;
    rp_onnx_list lengths = rp_onnx_input_list(c, 0);
    rp_view first = rp_onnx_input(c, 1 + carried_count);
    int64_t batch = rp_dim(first, 0);
    rp_require(b, batch > 0 && (!lengths.at || lengths.count == (size_t)batch),
               "its batch is empty or has the wrong number of lengths");
    rp_onnx_value *outputs = new_values(c, c->output_count);
    for (int64_t sample = 0; outputs && sample < batch && rp_build_take_steps(b, 1); sample++) {
        int64_t length = lengths.at ? lengths.at[sample] : rp_dim(first, 1);
        for (size_t i = 0; i < carried_count; i++)
            l->outputs[i] = rp_onnx_tensor_value(rp_pick(b, rp_onnx_input(c, 1 + i), 0, sample),
                                                 rp_onnx_operand(c, 1 + i)->type);
        for (size_t i = 0; i < l->common.values.scanned_count; i++) {
            rp_view x = rp_pick(b, rp_onnx_input(c, 1 + carried_count + i), 0, sample);
            set_scanned(l, i, 1 + carried_count + i, rp_slice(b, x, 0, 0, length, 1), "directions");
        }
        run_loop(l);
        l->trips_before += rp_build_ok(b) ? length : 0;
        for (size_t i = carried_count; i < c->output_count && rp_build_ok(b); i++)
            l->outputs[i].view =
                rp_pad_axis(b, l->outputs[i].view, 0, 0, rp_dim(first, 1) - length, 0);
        for (size_t i = 0; i < c->output_count; i++)
            outputs[i] = rp_onnx_append(c, outputs[i], l->outputs[i]);
    }
    for (size_t i = 0; outputs && i < c->output_count && rp_build_ok(b); i++)
        rp_onnx_set_typed(c, i, rp_stack(b, outputs[i].items->views, outputs[i].length, 0),
                          outputs[i].type);
}

static rp_view lower_scan(rp_onnx_call *c)
{
    size_t input_count = c->input_count - (c->opset < 9 && c->input_count);
    uint64_t scanned_count = (uint64_t)rp_onnx_required_int(c, "num_scan_inputs");
    if (!rp_require(c->b, scanned_count > 0 && scanned_count <= input_count,
                    "'num_scan_inputs' is out of range"))
        return RP_NO_VIEW;
    loop l = {.common.values = {.carried_count = input_count - (size_t)scanned_count,
                                .scanned_count = (size_t)scanned_count}};
    if (start_loop(c, &l, "body"))
        (c->opset < 9 ? scan_batch : scan_along_axes)(c, &l);
    return RP_NO_VIEW;
}

// The tensors of a sequence may differ in shape, so this is always unrolled.
static rp_view lower_sequence_map(rp_onnx_call *c)
{
    size_t length = rp_onnx_operand(c, 0)->length;
    for (size_t i = 0; i < c->input_count; i++) {
        const rp_onnx_value *input = rp_onnx_operand(c, i);
        rp_require(c->b, input->kind == RP_VALUE_SEQUENCE ? input->length == length : i > 0,
                   "expected input %zu to be a sequence of length %zu", i, length);
    }
    const rp_onnx_graph *body = read_graph(c, "body", c->input_count, c->output_count);
    rp_onnx_value *values = new_values(c, RP_MAX(c->input_count, c->output_count));
    rp_onnx_value *outputs = new_values(c, c->output_count);
    if (!body || !outputs)
        return RP_NO_VIEW;
    c->held = outputs;
    c->held_count = c->output_count;
    for (size_t i = 0; i < c->output_count; i++)
        outputs[i] = (rp_onnx_value){RP_VALUE_SEQUENCE, body->declared[i].type};
    for (size_t t = 0; t < length && rp_build_ok(c->b); t++) {
        for (size_t i = 0; i < c->input_count; i++) {
            const rp_onnx_value *input = rp_onnx_operand(c, i);
            values[i] =
                input->items ? rp_onnx_tensor_value(input->items->views[t], input->type) : *input;
        }
        rp_onnx_run_graph(c, body, values, values);
        for (size_t i = 0; i < c->output_count; i++)
            outputs[i] = rp_onnx_append(c, outputs[i], values[i]);
    }
    give_outputs(c, outputs);
    return RP_NO_VIEW;
}

const rp_onnx_operator rp_onnx_control[] = {
    {"If", lower_if, .since_opset = 1, .inputs = 1},
    {"Loop", lower_loop, .since_opset = 1, .optional_inputs = RP_ANY_NUMBER},
    {"Scan", lower_scan, .since_opset = 8, .optional_inputs = RP_ANY_NUMBER},
    {"SequenceMap", lower_sequence_map, .since_opset = 17, .inputs = 1,
     .optional_inputs = RP_ANY_NUMBER},
    {0},
};
