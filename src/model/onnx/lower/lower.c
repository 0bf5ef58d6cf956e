// Lowering a model: walking its graphs, and calling each node's operator or function.
#include <string.h>

#include "base/numbers.h"
#include "model/onnx/lower/regions.h"
#include "model/onnx/lower/repeats.h"
#include "model/onnx/lower/resume.h"
#include "model/onnx/lower/scaled.h"

static void run_inner(rp_onnx_frame *frame, const rp_onnx_value *inputs, rp_onnx_value *outputs);

static void call_function(rp_onnx_call *c)
{
    const rp_onnx_graph *body = &c->node->function->body;
    rp_require(c->b, c->input_count <= body->input_count && c->output_count <= body->output_count,
               "it has more inputs or outputs than its function");
    rp_onnx_value *values =
        rp_onnx_scratch(c, RP_MAX(body->input_count, body->output_count), sizeof *values);
    if (!values)
        return;
    for (size_t i = 0; i < c->input_count; i++)
        values[i] = *rp_onnx_operand(c, i);
    run_inner(&(rp_onnx_frame){.graph = body, .caller = c, .function = c}, values, values);
    for (size_t i = 0; i < c->output_count; i++)
        rp_onnx_set_value(c, i, values[i]);
}

static bool is_read(const rp_onnx_frame *frame, uint32_t slot)
{
    const rp_lowering *lowering = frame->run->lowering;
    for (size_t i = 0; !frame->caller && i < lowering->output_count; i++) {
        if (strcmp(lowering->output_names[i], frame->graph->slots[slot].name) == 0)
            return true;
    }
    return frame->graph->slots[slot].last_use != 0;
}

// ONNX keeps the attributes that start with two underscores for tools' own notes.
static void check_all_was_handled(rp_onnx_call *c)
{
    const rp_onnx_node *node = c->node;
    for (size_t i = 0; i < node->attribute_count; i++) {
        if (!(c->attributes_read >> i & 1) && strncmp(node->attributes[i].name, "__", 2) != 0)
            rp_build_fail(c->b, RP_ERROR_UNSUPPORTED,
                          "the attribute '%s' is not supported in opset %d",
                          node->attributes[i].name, c->opset);
    }
    for (size_t i = 0; i < c->output_count; i++) {
        uint32_t slot = node->outputs[i];
        if (slot && !c->frame->values[slot].type && is_read(c->frame, slot))
            rp_build_fail(c->b, RP_ERROR_UNSUPPORTED, "its output %zu ('%s') is not supported", i,
                          node->about.outputs[i]);
    }
}

static void call_operator(rp_onnx_call *c)
{
    const rp_onnx_operator *op = c->node->op;
    for (size_t i = 0; i < op->inputs; i++) {
        if (!rp_onnx_has(c, i))
            rp_build_fail(c->b, RP_ERROR_FORMAT, "its input %zu is missing", i);
    }
    size_t most_inputs = op->inputs + op->optional_inputs;
    if (c->input_count > most_inputs)
        rp_build_fail(c->b, RP_ERROR_FORMAT, "it has %zu inputs, but takes at most %zu",
                      c->input_count, most_inputs);
    if (!rp_build_ok(c->b))
        return;
    c->variant = op->variant;
    bool is_done = rp_onnx_operand(c, 0)->scaled && rp_onnx_lower_in_integers(c);
    rp_view first = is_done ? RP_NO_VIEW : op->lower(c);
    if (first.value)
        rp_onnx_set(c, 0, first);
    check_all_was_handled(c);
}

static void lower_node(rp_onnx_frame *frame, const rp_onnx_node *node)
{
    rp_onnx_run *run = frame->run;
    rp_builder *b = &run->lowering->builder;
    rp_onnx_call call = {b,
                         frame,
                         node,
                         node->opset,
                         .input_count = node->about.input_count,
                         .output_count = node->about.output_count};
    const rp_model_node *outer_origin = b->origin;
    b->origin = node->origin;
    if (node->about.unsupported)
        rp_build_fail(b, RP_ERROR_UNSUPPORTED, "%s", node->about.unsupported);
    else if (rp_build_take_steps(b, 1) && node->op)
        call_operator(&call);
    else if (rp_build_ok(b))
        call_function(&call);
    b->origin = outer_origin;
    rp_pool_free(&call.scratch);

    if (!rp_build_ok(b) && !b->has_named_node) {
        rp_fail_at(b->status, node->origin);
        b->has_named_node = true;
    }
}

// The caller frees `frame->values`.
static bool enter(rp_onnx_frame *frame)
{
    rp_builder *b = &frame->run->lowering->builder;
    frame->values = rp_build_alloc(b, frame->graph->slot_count, sizeof *frame->values);
    return frame->values;
}

static void lower_main_node(rp_onnx_frame *frame)
{
    const rp_onnx_node *node = rp_onnx_node_at(frame, frame->position), **place;
    for (size_t i = 0; i < node->read_count; i++)
        rp_onnx_realise(frame, node->reads[i]);
    if (rp_onnx_recall(frame, node, &place))
        return;
    lower_node(frame, node);
    rp_onnx_remember(frame, node, place);
}

static void run_inner(rp_onnx_frame *frame, const rp_onnx_value *inputs, rp_onnx_value *outputs)
{
    const rp_onnx_graph *graph = frame->graph;
    frame->run = frame->caller->frame->run;
    frame->depth = frame->caller->frame->depth + 1;
    frame->trip = frame->caller->trip_count++;
    rp_builder *b = frame->caller->b;
    if (rp_build_ok(b))
        rp_build_check(b, rp_model_check_nesting(frame->run->limits, (size_t)frame->depth));
    if (!rp_build_take_steps(b, 1) || !enter(frame))
        return;
    for (uint32_t slot = 1; slot < graph->slot_count; slot++)
        rp_onnx_realise(frame, slot);
    for (size_t i = 0; i < graph->input_count; i++)
        frame->values[graph->inputs[i]] = inputs[i];
    while (++frame->position <= graph->node_count && rp_build_ok(b)) {
        if (!graph->nodes[frame->position - 1].is_bypassed || !rp_onnx_takes_shortcuts(frame->run))
            lower_node(frame, rp_onnx_node_at(frame, frame->position));
    }
    for (size_t i = 0; i < graph->output_count; i++)
        outputs[i] = *rp_onnx_value_at(frame, graph->outputs[i]);
    rp_free(frame->values);
}

void rp_onnx_run_graph(rp_onnx_call *c, const rp_onnx_graph *graph, const rp_onnx_value *inputs,
                       rp_onnx_value *outputs)
{
    rp_onnx_frame frame = {
        .graph = graph, .outer = c->frame, .caller = c, .function = c->frame->function};
    run_inner(&frame, inputs, outputs);
}

// A literal's node is not needed, since its readers build the literal.
static void need_slot(const rp_onnx_graph *graph, uint32_t slot, bool *is_needed)
{
    is_needed[graph->slots[slot].producer] = !graph->slots[slot].literal;
}

static rp_status mark_needed(const rp_onnx_frame *frame, bool *is_needed)
{
    const rp_onnx_graph *graph = frame->graph;
    const rp_lowering *lowering = frame->run->lowering;
    for (size_t i = 0; i < lowering->output_count; i++) {
        uint32_t slot = rp_onnx_find_slot(graph, lowering->output_names[i]);
        if (!slot)
            return rp_fail(RP_ERROR_ARGUMENT, "the model has no tensor named '%s'",
                           lowering->output_names[i]);
        need_slot(graph, slot, is_needed);
    }
    for (size_t position = graph->node_count; position > 0; position--) {
        const rp_onnx_node *node = rp_onnx_node_at(frame, position);
        for (size_t i = 0; is_needed[position] && i < node->read_count; i++)
            need_slot(graph, node->reads[i], is_needed);
    }
    return RP_OK;
}

static rp_status give_outputs(const rp_onnx_frame *frame, rp_lowering *lowering)
{
    rp_builder *b = &lowering->builder;
    for (size_t i = 0; i < lowering->output_count; i++) {
        const char *name = lowering->output_names[i];
        lowering->outputs[i] =
            rp_onnx_stored(b, rp_onnx_realise(frame, rp_onnx_find_slot(frame->graph, name)));
        if (!rp_build_ok(b))
            return rp_fail_within(b->status, "output '%s'", name);
    }
    return RP_OK;
}

// Gives a frame that has been entered its inputs. Returns which nodes are needed, by position, or
// NULL after an error.
static const bool *begin_main(const rp_onnx_document *document, const rp_onnx_frame *frame)
{
    rp_lowering *lowering = frame->run->lowering;
    const rp_onnx_graph *graph = frame->graph;
    bool *is_needed = rp_pool_alloc(&frame->run->pool, graph->node_count + 1, sizeof *is_needed);
    if (!rp_build_check(&lowering->builder,
                        is_needed ? mark_needed(frame, is_needed) : RP_ERROR_MEMORY))
        return NULL;
    for (size_t i = 0; i < graph->input_count; i++) {
        rp_view x = lowering->inputs[i];
        frame->values[graph->inputs[i]] =
            (rp_onnx_value){x.value ? RP_VALUE_TENSOR : RP_VALUE_NONE, document->input_types[i], x};
    }
    for (size_t i = 0; i < lowering->substitute_count; i++) {
        const rp_substitute *substitute = &lowering->substitutes[i];
        rp_onnx_realise(frame, rp_onnx_find_slot(graph, substitute->name))->view = substitute->view;
    }
    return is_needed;
}

static rp_status lower_main(rp_onnx_frame *frame, const bool *is_needed)
{
    rp_lowering *lowering = frame->run->lowering;
    rp_onnx_regions regions = {frame, is_needed, lower_main_node};
    rp_onnx_regions_begin(&regions);
    while (++frame->position <= frame->graph->node_count && rp_build_ok(&lowering->builder)) {
        if (!is_needed[frame->position])
            continue;
        lowering->position = frame->position;
        if (frame->position == lowering->pause_at)
            rp_onnx_pause(frame, is_needed);
        rp_onnx_regions_step(&regions);
    }
    rp_onnx_regions_end(&regions);
    RP_TRY(lowering->builder.status);
    return give_outputs(frame, lowering);
}

rp_status rp_onnx_lower(const rp_model *model, rp_lowering *lowering)
{
    const rp_onnx_document *document = model->parsed;
    rp_onnx_run run = {lowering, &model->limits, .has_substitutes = lowering->substitute_count > 0};
    rp_onnx_recent recent = {0};
    rp_onnx_frame frame = {&run, &document->graph, .recent = &recent};
    const bool *is_needed = NULL;
    if (enter(&frame))
        is_needed = lowering->resumption ? rp_onnx_resume(&frame) : begin_main(document, &frame);
    rp_status status = is_needed ? lower_main(&frame, is_needed) : lowering->builder.status;
    rp_free(frame.values);
    rp_pool_free(&run.pool);
    return status;
}
