// Branches and loops. Only the branch that is taken is lowered, and loops are unrolled.
#include <inttypes.h>
#include <string.h>

#include "base/numbers.h"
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

static rp_view lower_if(rp_onnx_call *c)
{
    const rp_onnx_graph *then_branch = read_graph(c, "then_branch", 0, c->output_count);
    const rp_onnx_graph *else_branch = read_graph(c, "else_branch", 0, c->output_count);
    int64_t condition = rp_onnx_input_int(c, 0, -1);
    rp_require(c->b, condition >= 0, "its condition is empty");
    rp_onnx_value *outputs = new_values(c, c->output_count);
    if (!outputs)
        return RP_NO_VIEW;
    rp_onnx_run_graph(c, condition ? then_branch : else_branch, NULL, outputs);
    for (size_t i = 0; i < c->output_count; i++)
        rp_onnx_set_value(c, i, outputs[i]);
    return RP_NO_VIEW;
}

// A body that takes `leading` values, then the carried ones, then any others. It gives back
// `leading_results` values, then the carried ones, then those that are collected.
typedef struct loop {
    const rp_onnx_graph *body;
    size_t leading, leading_results, carried_count, collected_count;
    rp_onnx_value *arguments, *results;
    rp_onnx_value *carried, *collected; // They share one array. Each collected value is a sequence.
} loop;

static bool start_loop(rp_onnx_call *c, loop *l, size_t input_count)
{
    if (!rp_require(c->b, c->output_count >= l->carried_count, "it has too few outputs"))
        return false;
    l->collected_count = c->output_count - l->carried_count;
    l->body = read_graph(c, "body", input_count, l->leading_results + c->output_count);
    l->arguments = new_values(c, input_count);
    l->results = new_values(c, l->leading_results + c->output_count);
    l->carried = new_values(c, c->output_count);
    if (!l->body || !l->arguments || !l->results || !l->carried)
        return false;
    l->collected = l->carried + l->carried_count;
    c->held = l->carried;
    c->held_count = c->output_count;
    return true;
}

static void iterate(rp_onnx_call *c, loop *l)
{
    memcpy(l->arguments + l->leading, l->carried, l->carried_count * sizeof *l->carried);
    rp_onnx_run_graph(c, l->body, l->arguments, l->results);
    const rp_onnx_value *results = l->results + l->leading_results;
    memcpy(l->carried, results, l->carried_count * sizeof *l->carried);
    for (size_t i = 0; i < l->collected_count; i++)
        l->collected[i] = rp_onnx_append(c, l->collected[i], results[l->carried_count + i]);
}

// Stacks what was collected. If the body never ran, the type and shape are those that the file
// declares.
static rp_onnx_value stack_collected(rp_onnx_call *c, const loop *l, size_t index)
{
    const rp_onnx_value *items = &l->collected[index];
    if (items->length)
        return rp_onnx_tensor_value(rp_stack(c->b, items->items->views, items->length, 0),
                                    items->type);
    const rp_onnx_tensor *declared =
        &l->body->declared[l->leading_results + l->carried_count + index];
    if (!declared->type->stored)
        rp_build_fail(c->b, RP_ERROR_UNSUPPORTED,
                      "its body never runs, and does not declare the types of its outputs");
    rp_shape shape = RP_SHAPE(0);
    for (int axis = 0; axis < declared->shape.rank; axis++)
        rp_append_dim(c->b, &shape, declared->shape.dims[axis]);
    return rp_onnx_tensor_value(rp_filled(c->b, declared->type->working, shape, 0), declared->type);
}

static bool holds(rp_onnx_call *c, rp_onnx_value *condition)
{
    rp_view known = rp_onnx_known(c, rp_onnx_working(c->b, condition));
    *condition = rp_onnx_tensor_value(known, condition->type);
    return rp_require(c->b, rp_view_count(&condition->view) == 1,
                      "its condition is not one value") &&
           rp_integer_at(c->b, condition->view, 0);
}

static rp_view lower_loop(rp_onnx_call *c)
{
    loop l = {.leading = 2, .leading_results = 1, .carried_count = RP_MAX(c->input_count, 2) - 2};
    int64_t limit = rp_onnx_input_int(c, 0, INT64_MAX);
    if (!start_loop(c, &l, 2 + l.carried_count))
        return RP_NO_VIEW;
    for (size_t i = 0; i < l.carried_count; i++)
        l.carried[i] = *rp_onnx_operand(c, 2 + i);
    l.results[0] = rp_onnx_has(c, 1) ? *rp_onnx_operand(c, 1)
                                     : rp_onnx_tensor_value(rp_build_integer(c->b, RP_BOOL, true),
                                                            rp_onnx_type_of(RP_BOOL));
    for (int64_t trip = 0; trip < limit && holds(c, &l.results[0]); trip++) {
        l.arguments[0] =
            rp_onnx_tensor_value(rp_build_integer(c->b, RP_INT64, trip), rp_onnx_type_of(RP_INT64));
        l.arguments[1] = l.results[0];
        iterate(c, &l);
    }
    for (size_t i = 0; i < c->output_count; i++)
        rp_onnx_set_value(
            c, i, i < l.carried_count ? l.carried[i] : stack_collected(c, &l, i - l.carried_count));
    return RP_NO_VIEW;
}

// Entry `index` of an attribute that has one for each scanned input or output.
static int64_t scan_option(rp_onnx_call *c, const char *name, size_t index)
{
    rp_onnx_list list = rp_onnx_ints(c, name);
    bool is_given = list.count && rp_require(c->b, index < list.count, "'%s' is too short", name);
    return is_given ? list.at[index] : 0;
}

// Runs the body along the first axis of each of `scanned`, and leaves the outputs in `l->carried`.
static void scan(rp_onnx_call *c, loop *l, const rp_onnx_value *scanned, size_t scanned_count)
{
    rp_builder *b = c->b;
    int64_t length = rp_dim(scanned[0].view, 0);
    for (size_t i = 0; i < scanned_count; i++)
        rp_require(b, rp_dim(scanned[i].view, 0) == length, "its inputs differ in length");
    memset(l->collected, 0, l->collected_count * sizeof *l->collected);
    for (int64_t t = 0; t < length && rp_build_ok(b); t++) {
        for (size_t i = 0; i < scanned_count; i++)
            l->arguments[l->carried_count + i] =
                rp_onnx_tensor_value(rp_pick(b, scanned[i].view, 0, t), scanned[i].type);
        iterate(c, l);
    }
    for (size_t i = 0; i < l->collected_count; i++)
        l->collected[i] = stack_collected(c, l, i);
}

static void scan_along_axes(rp_onnx_call *c, loop *l, rp_onnx_value *scanned, size_t scanned_count)
{
    rp_builder *b = c->b;
    for (size_t i = 0; i < l->carried_count; i++)
        l->carried[i] = *rp_onnx_operand(c, i);
    for (size_t i = 0; i < scanned_count; i++) {
        rp_view x = rp_onnx_input(c, l->carried_count + i);
        x = rp_move_axis(b, x, rp_axis(b, scan_option(c, "scan_input_axes", i), x.shape.rank), 0);
        x = scan_option(c, "scan_input_directions", i) ? rp_reverse(b, x, 0) : x;
        scanned[i] = rp_onnx_tensor_value(x, rp_onnx_operand(c, l->carried_count + i)->type);
    }
    scan(c, l, scanned, scanned_count);

    // These attributes are marked as read even if nothing is collected.
    rp_onnx_ints(c, "scan_output_axes");
    rp_onnx_ints(c, "scan_output_directions");
    for (size_t i = 0; i < l->collected_count; i++) {
        rp_view y = l->collected[i].view;
        y = scan_option(c, "scan_output_directions", i) ? rp_reverse(b, y, 0) : y;
        l->collected[i].view =
            rp_move_axis(b, y, 0, rp_axis(b, scan_option(c, "scan_output_axes", i), y.shape.rank));
    }
    for (size_t i = 0; i < c->output_count; i++)
        rp_onnx_set_value(c, i, l->carried[i]);
}

static rp_onnx_value sample_of(rp_onnx_call *c, size_t input, int64_t sample)
{
    return rp_onnx_tensor_value(rp_pick(c->b, rp_onnx_input(c, input), 0, sample),
                                rp_onnx_operand(c, input)->type);
}

// Opset 8 has a batch axis first in everything, and a length for each sample.
static void scan_batch(rp_onnx_call *c, loop *l, rp_onnx_value *scanned, size_t scanned_count)
{
    rp_builder *b = c->b;
    rp_onnx_list lengths = rp_onnx_input_list(c, 0);
    rp_view first = rp_onnx_input(c, 1 + l->carried_count);
    int64_t batch = rp_dim(first, 0);
    rp_require(b, batch > 0 && (!lengths.at || lengths.count == (size_t)batch),
               "its batch is empty or has the wrong number of lengths");
    rp_onnx_value *outputs = new_values(c, c->output_count);
    for (int64_t sample = 0; outputs && sample < batch && rp_build_ok(b); sample++) {
        int64_t length = lengths.at ? lengths.at[sample] : rp_dim(first, 1);
        for (size_t i = 0; i < l->carried_count; i++)
            l->carried[i] = sample_of(c, 1 + i, sample);
        for (size_t i = 0; i < scanned_count; i++) {
            scanned[i] = sample_of(c, 1 + l->carried_count + i, sample);
            rp_view x = rp_slice(b, scanned[i].view, 0, 0, length, 1);
            scanned[i].view = scan_option(c, "directions", i) ? rp_reverse(b, x, 0) : x;
        }
        scan(c, l, scanned, scanned_count);
        for (size_t i = 0; i < l->collected_count && rp_build_ok(b); i++)
            l->collected[i].view =
                rp_pad_axis(b, l->collected[i].view, 0, 0, rp_dim(first, 1) - length, 0);
        for (size_t i = 0; i < c->output_count; i++)
            outputs[i] = rp_onnx_append(c, outputs[i], l->carried[i]);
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
    loop l = {.carried_count = input_count - (size_t)scanned_count};
    rp_onnx_value *scanned = new_values(c, (size_t)scanned_count);
    if (scanned && start_loop(c, &l, input_count))
        (c->opset < 9 ? scan_batch : scan_along_axes)(c, &l, scanned, (size_t)scanned_count);
    return RP_NO_VIEW;
}

static rp_view lower_sequence_map(rp_onnx_call *c)
{
    loop l = {0};
    size_t length = rp_onnx_operand(c, 0)->length;
    for (size_t i = 0; i < c->input_count; i++) {
        const rp_onnx_value *input = rp_onnx_operand(c, i);
        rp_require(c->b, input->kind == RP_VALUE_SEQUENCE ? input->length == length : i > 0,
                   "expected input %zu to be a sequence of length %zu", i, length);
    }
    if (!start_loop(c, &l, c->input_count))
        return RP_NO_VIEW;
    for (size_t i = 0; i < c->output_count; i++)
        l.collected[i] = (rp_onnx_value){RP_VALUE_SEQUENCE, l.body->declared[i].type};
    for (size_t t = 0; t < length && rp_build_ok(c->b); t++) {
        for (size_t i = 0; i < c->input_count; i++) {
            const rp_onnx_value *input = rp_onnx_operand(c, i);
            l.arguments[i] =
                input->items ? rp_onnx_tensor_value(input->items->views[t], input->type) : *input;
        }
        iterate(c, &l);
    }
    for (size_t i = 0; i < c->output_count; i++)
        rp_onnx_set_value(c, i, l.collected[i]);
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
