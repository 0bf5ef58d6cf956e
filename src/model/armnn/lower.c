// Walks an Arm NN graph, and lowers the layers that the outputs need.
#include "model/armnn/lower.h"

#include "model/armnn/fields.h"
#include "model/armnn/layers.h"

static bool is_needed(const rp_armnn_call *call, const size_t *last_reader,
                      const rp_armnn_layer *layer)
{
    for (size_t i = 0; i < layer->output_count; i++) {
        if (last_reader[rp_armnn_index(call->document, &layer->outputs[i])])
            return true;
    }
    return false;
}

static rp_status find_last_readers(const rp_armnn_call *call, size_t *last_reader)
{
    const rp_armnn_document *document = call->document;
    for (size_t i = 0; i < call->lowering->output_count; i++) {
        const char *name = call->lowering->output_names[i];
        const rp_armnn_tensor *tensor = rp_armnn_find_tensor(document, name);
        if (!tensor)
            return rp_fail(RP_ERROR_ARGUMENT, "the model has no tensor named '%s'", name);
        last_reader[rp_armnn_index(document, tensor)] = SIZE_MAX;
    }
    for (size_t position = document->layer_count; position-- > 0;) {
        const rp_armnn_layer *layer = document->order[position];
        size_t slot_count = is_needed(call, last_reader, layer) ? layer->slot_count : 0;
        for (size_t i = 0; i < slot_count; i++) {
            size_t *reader = &last_reader[rp_armnn_index(document, layer->operands[i].tensor)];
            *reader = *reader ? *reader : position + 1;
        }
    }
    return RP_OK;
}

static rp_view *view_named(const rp_armnn_call *call, const char *name)
{
    return &call->views[rp_armnn_index(call->document, rp_armnn_find_tensor(call->document, name))];
}

static rp_status lower_layer(const rp_model *model, rp_armnn_call call)
{
    const rp_armnn_layer *layer = call.layer;
    rp_builder *b = call.b;
    rp_flat_reader reader = {model->bytes, model->size};
    call.descriptor = rp_flat_child((rp_flat_table){&reader, layer->table}, LAYER_DESCRIPTOR);
    b->origin = layer->node;
    if (layer->node->unsupported)
        rp_build_fail(b, RP_ERROR_UNSUPPORTED, "%s", layer->node->unsupported);
    else if (rp_build_take_steps(b, 1))
        layer->kind->lower(&call);
    if (reader.is_damaged)
        rp_build_fail(b, RP_ERROR_FORMAT, "its descriptor lies outside the file");
    for (size_t i = 0; i < layer->output_count; i++) {
        size_t index = rp_armnn_index(call.document, &layer->outputs[i]);
        rp_require(b, call.views[index].value || !call.last_reader[index], "it has no output %zu",
                   i);
    }
    return rp_build_ok(b) ? RP_OK : rp_fail_at(b->status, b->origin);
}

static rp_status lower_graph(const rp_model *model, rp_armnn_call *call)
{
    const rp_armnn_document *document = call->document;
    rp_lowering *lowering = call->lowering;
    for (size_t i = 0; i < model->info.input_count; i++)
        *view_named(call, model->inputs[i].name) = lowering->inputs[i];
    for (size_t i = 0; i < lowering->substitute_count; i++)
        *view_named(call, lowering->substitutes[i].name) = lowering->substitutes[i].view;

    for (; call->position < document->layer_count; call->position++) {
        call->layer = document->order[call->position];
        if (call->layer->node && is_needed(call, call->last_reader, call->layer))
            RP_TRY(lower_layer(model, *call));
    }

    for (size_t i = 0; i < lowering->output_count; i++) {
        const rp_armnn_tensor *tensor = rp_armnn_find_tensor(document, lowering->output_names[i]);
        lowering->outputs[i] =
            rp_build_cast(call->b, rp_armnn_view_of(call, tensor), tensor->info.dtype);
    }
    return call->b->status;
}

rp_status rp_armnn_lower(const rp_model *model, rp_lowering *lowering)
{
    const rp_armnn_document *document = model->parsed;
    rp_view *views = rp_alloc(document->tensor_count, 2 * sizeof *views);
    size_t *last_reader = rp_alloc(document->tensor_count, sizeof *last_reader);
    rp_status status = RP_ERROR_MEMORY;
    if (views && last_reader) {
        rp_armnn_call call = {
            lowering,   &lowering->builder, document, views, views + document->tensor_count,
            last_reader};
        status = find_last_readers(&call, last_reader);
        status = status == RP_OK ? lower_graph(model, &call) : status;
    }
    rp_free(views);
    rp_free(last_reader);
    return status;
}
