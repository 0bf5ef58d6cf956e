// Walks a TFLite graph, and lowers the nodes that its results and its variables need.
#include <stdio.h>

#include "model/tflite/operators.h"

static bool is_needed(const size_t *last_reader, const rp_tflite_node *node)
{
    for (size_t i = 0; i < node->outputs.count; i++) {
        if (last_reader[rp_tflite_index(node->outputs, i)])
            return true;
    }
    return node->has_effects;
}

// Finds, for each tensor, one more than the index of the last needed node that reads it; or 0. The
// graph's results have SIZE_MAX already.
static void find_last_readers(const rp_tflite_graph *graph, size_t *last_reader)
{
    for (size_t n = graph->node_count; n-- > 0;) {
        const rp_tflite_node *node = &graph->nodes[n];
        if (!is_needed(last_reader, node))
            continue;
        for (size_t i = 0; i < node->inputs.count; i++) {
            int32_t index = rp_tflite_index(node->inputs, i);
            if (index >= 0 && !last_reader[index])
                last_reader[index] = n + 1;
        }
    }
}

static void lower_node(const rp_tflite_call *frame)
{
    const rp_tflite_operator *kind = frame->node->kind;
    rp_flat_reader reader = {frame->model->bytes, frame->model->size};
    rp_tflite_call call = *frame;
    call.options = (rp_flat_table){&reader, call.node->options};
    call.variant = kind->variant;
    kind->lower(&call);
    if (kind->complex_use == RP_TFLITE_EACH_PART && rp_tflite_output_tensor(&call, 0)->is_complex) {
        call.part = RP_TFLITE_IMAGINARY_PART;
        kind->lower(&call);
    }
    if (reader.is_damaged)
        rp_build_fail(call.b, RP_ERROR_FORMAT, "its options lie outside the file");
}

// Stops at the first error, with the builder's origin at the node that it is about.
static void lower_nodes(rp_tflite_call *frame)
{
    rp_builder *b = frame->b;
    find_last_readers(frame->graph, frame->last_reader);
    for (size_t n = 0; n < frame->graph->node_count && rp_build_ok(b); n++) {
        frame->node = &frame->graph->nodes[n];
        frame->position = n;
        if (!is_needed(frame->last_reader, frame->node))
            continue;
        b->origin = frame->node->described;
        if (rp_build_take_steps(b, 1))
            lower_node(frame);
    }
}

// Makes room for a graph's tensors, and gives it its arguments. Returns false after an error. The
// frame must be closed in either case.
static bool open_frame(rp_tflite_call *frame, const rp_view *arguments)
{
    const rp_tflite_graph *graph = frame->graph;
    frame->views = rp_build_alloc(frame->b, graph->tensor_count, 2 * sizeof *frame->views);
    frame->last_reader = rp_build_alloc(frame->b, graph->tensor_count, sizeof(size_t));
    for (size_t i = 0; i < graph->inputs.count && rp_build_ok(frame->b); i++) {
        int32_t index = rp_tflite_index(graph->inputs, i);
        frame->views[index] = arguments[i];
        rp_require(frame->b, rp_build_dtype(frame->b, arguments[i]) == graph->tensors[index].dtype,
                   "argument %zu of subgraph %zu is missing, or has the wrong type", i,
                   graph->index);
    }
    return rp_build_ok(frame->b);
}

static void close_frame(rp_tflite_call *frame)
{
    rp_free(frame->views);
    rp_free(frame->last_reader);
}

void rp_tflite_run_graph(const rp_tflite_call *call, const rp_tflite_graph *graph,
                         const rp_view *arguments, size_t argument_count, rp_view *out_results,
                         size_t result_count)
{
    rp_builder *b = call->b;
    rp_tflite_call frame = {call->lowering, b, call->model, call->variables, call, graph};
    rp_require(b, graph->inputs.count == argument_count && graph->outputs.count == result_count,
               "expected %zu inputs and %zu outputs in subgraph %zu, got %zu and %zu",
               argument_count, result_count, graph->index, graph->inputs.count,
               graph->outputs.count);
    if (open_frame(&frame, arguments)) {
        for (size_t i = 0; i < result_count; i++)
            frame.last_reader[rp_tflite_index(graph->outputs, i)] = SIZE_MAX;
        lower_nodes(&frame);
    }
    if (rp_build_ok(b))
        b->origin = call->node->described;
    for (size_t i = 0; i < result_count && rp_build_ok(b); i++)
        out_results[i] = rp_tflite_tensor_view(&frame, rp_tflite_index(graph->outputs, i));
    close_frame(&frame);
}

// Finds a tensor by its own name, or by the one that the signature gives a port. Returns -1 if
// there is none.
static int32_t find_result(const rp_model *model, const char *name)
{
    const rp_tflite_graph *graph = model->parsed;
    int32_t index = rp_tflite_find_tensor(graph, name);
    if (index < 0)
        index = rp_tflite_index(graph->outputs,
                                (size_t)rp_port_find(model->outputs, graph->outputs.count, name));
    if (index < 0)
        index = rp_tflite_index(graph->inputs,
                                (size_t)rp_port_find(model->inputs, graph->inputs.count, name));
    return index;
}

// An input of another shape than the file declares is the likelier cause of an error in a node.
static rp_status explain_failure(const rp_tflite_call *frame)
{
    rp_status status = rp_fail_at(frame->b->status, frame->b->origin);
    char cause[RP_MESSAGE_CAPACITY];
    snprintf(cause, sizeof cause, "%s", rp_last_error());
    for (size_t i = 0; status == RP_ERROR_ARGUMENT && i < frame->graph->inputs.count; i++) {
        const rp_port *port = &frame->model->inputs[i];
        if (rp_port_check(port, "input", port->dtype, &frame->lowering->inputs[i].shape) != RP_OK)
            return rp_fail(status, "%s, and that does not suit %s", rp_last_error(), cause);
    }
    return status;
}

static rp_status lower_main(rp_tflite_call *frame)
{
    const rp_model *model = frame->model;
    rp_lowering *lowering = frame->lowering;
    for (size_t i = 0; i < lowering->output_count; i++) {
        const char *name = lowering->output_names[i];
        int32_t index = find_result(model, name);
        if (index < 0)
            return rp_fail(RP_ERROR_ARGUMENT, "the model has no tensor named '%s'", name);
        frame->last_reader[index] = SIZE_MAX;
    }
    for (size_t i = 0; i < lowering->substitute_count; i++)
        frame->views[rp_tflite_find_tensor(frame->graph, lowering->substitutes[i].name)] =
            lowering->substitutes[i].view;
    for (size_t i = 0; lowering->variables && i < model->variable_count; i++)
        frame->variables[i] = lowering->variables[i];

    lower_nodes(frame);
    if (!rp_build_ok(frame->b))
        return explain_failure(frame);

    for (size_t i = 0; i < lowering->output_count; i++) {
        int32_t index = find_result(model, lowering->output_names[i]);
        rp_view *output = &lowering->outputs[i];
        *output = rp_tflite_tensor_view(frame, index);
        // No type is complex, so such a tensor is given with a last axis for its two parts.
        if (frame->graph->tensors[index].is_complex)
            *output = rp_stack(
                frame->b,
                (rp_view[]){*output, frame->views[frame->graph->tensor_count + (size_t)index]}, 2,
                -1);
    }
    for (size_t i = 0; lowering->variables && i < model->variable_count; i++) {
        if (!rp_view_equal(&frame->variables[i], &lowering->variables[i]))
            lowering->next_variables[i] = frame->variables[i];
    }
    return frame->b->status;
}

rp_status rp_tflite_lower(const rp_model *model, rp_lowering *lowering)
{
    rp_builder *b = &lowering->builder;
    rp_view *variables = rp_build_alloc(b, model->variable_count, sizeof *variables);
    rp_tflite_call frame = {lowering, b, model, variables, .graph = model->parsed};
    rp_status status = open_frame(&frame, lowering->inputs) ? lower_main(&frame) : b->status;
    close_frame(&frame);
    rp_free(variables);
    return status;
}
