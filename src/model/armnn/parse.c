// The layers of an Arm NN file. They are in the order in which they were made, and each input slot
// names its source by an index that need not be that layer's position.
#include "model/armnn/parse.h"

#include "base/dtype.h"
#include "base/numbers.h"
#include "model/armnn/fields.h"
#include "model/armnn/layers.h"

enum {
    LONGEST_NAME = 1024,
    MOST_SLOTS = 4096,
};

typedef struct parser {
    rp_model *model;
    rp_armnn_document *document;
    rp_flat_reader *reader;
    rp_table by_index; // The layers.
} parser;

static rp_flat_table table_at(const parser *p, uint64_t position)
{
    return (rp_flat_table){p->reader, position};
}

static rp_hash key_of(int64_t index)
{
    rp_hash key = {0};
    rp_hash_number(&key, index);
    return key;
}

static bool is_port(const rp_armnn_layer *layer)
{
    return layer->tag == TAG_INPUT || layer->tag == TAG_OUTPUT;
}

static const char *read_name(parser *p, rp_flat_table base, const rp_armnn_kind *kind,
                             size_t number)
{
    rp_flat_vector text = rp_flat_claim(base, BASE_NAME, RP_UINT8);
    if (text.count == 0 || text.data[0] == '\0')
        return rp_pool_format(&p->model->pool, "%s#%zu", kind ? kind->name : "Layer", number);
    return rp_pool_format(&p->model->pool, "%.*s", (int)RP_MIN(text.count, LONGEST_NAME),
                          (const char *)text.data);
}

// Finds a layer's tables, and counts its tensors.
static rp_status survey_layer(parser *p, rp_flat_table any, size_t number)
{
    rp_armnn_layer *layer = &p->document->layers[number];
    layer->tag = (int)rp_flat_integer(any, ANY_LAYER_TAG, RP_UINT8, 0);
    layer->kind = rp_armnn_find_kind(layer->tag);
    rp_flat_table table = rp_flat_child(any, ANY_LAYER_VALUE);
    rp_flat_table base = rp_flat_child(table, LAYER_BASE);
    base = is_port(layer) ? rp_flat_child(base, BINDABLE_BASE) : base;
    layer->table = table.position;
    layer->base = base.position;
    layer->name = read_name(p, base, layer->kind, number);
    if (!layer->name)
        return RP_ERROR_MEMORY;

    rp_hash key = key_of(rp_flat_integer(base, BASE_INDEX, RP_UINT32, 0));
    if (!base.position || rp_table_find(&p->by_index, key))
        return rp_fail(RP_ERROR_FORMAT, "layer '%s' has no index of its own", layer->name);
    RP_TRY(rp_table_add(&p->by_index, key, layer));

    layer->slot_count = rp_flat_claim(base, BASE_INPUTS, RP_UINT32).count;
    layer->output_count =
        layer->tag == TAG_OUTPUT ? 1 : rp_flat_claim(base, BASE_OUTPUTS, RP_UINT32).count;
    if (RP_MAX(layer->slot_count, layer->output_count) > MOST_SLOTS)
        return rp_fail(RP_ERROR_LIMIT, "layer '%s' has more than %d inputs or outputs", layer->name,
                       MOST_SLOTS);
    bool is_source = layer->tag == TAG_INPUT || layer->tag == TAG_CONSTANT;
    if ((is_source || layer->tag == TAG_OUTPUT) &&
        (layer->output_count != 1 || layer->slot_count != !is_source))
        return rp_fail(RP_ERROR_FORMAT, "layer '%s' has the wrong number of slots", layer->name);

    const rp_armnn_constants *held = layer->kind ? layer->kind->constants : NULL;
    size_t held_count = held && held->slot_count == layer->slot_count ? held->count : 0;
    layer->operand_count = layer->slot_count + held_count;
    p->document->tensor_count += layer->output_count + held_count;
    return RP_OK;
}

// Slots say which they are, so a file may have them in any order. It gives `count` for a bad one.
static size_t slot_number(rp_flat_table slot, size_t count)
{
    int64_t index = rp_flat_integer(slot, SLOT_INDEX, RP_UINT32, 0);
    return (size_t)RP_MIN(index, (int64_t)count);
}

static rp_status parse_outputs(parser *p, rp_armnn_layer *layer)
{
    for (size_t i = 0; i < layer->output_count; i++) {
        rp_flat_table slot = rp_flat_child_at(table_at(p, layer->base), BASE_OUTPUTS, i);
        size_t number = slot_number(slot, layer->output_count);
        if (number == layer->output_count || layer->outputs[number].info.dtype)
            return rp_fail(RP_ERROR_FORMAT, "its output slots are misnumbered");
        RP_TRY(rp_armnn_parse_info(rp_flat_child(slot, OUTPUT_SLOT_INFO),
                                   &layer->outputs[number].info));
    }
    if (layer->tag != TAG_CONSTANT)
        return RP_OK;
    return rp_armnn_parse_constant(
        p->model, rp_flat_child(table_at(p, layer->table), LAYER_CONSTANT), layer->outputs);
}

static rp_status connect(parser *p, rp_flat_table slot, rp_armnn_operand *operand)
{
    const uint8_t *connection = rp_flat_struct(slot, INPUT_SLOT_CONNECTION, 2 * sizeof(uint32_t));
    const rp_armnn_layer *source =
        connection ? rp_table_find(&p->by_index, key_of(rp_load_integer(RP_UINT32, connection, 0)))
                   : NULL;
    int64_t output = source ? rp_load_integer(RP_UINT32, connection, 1) : 0;
    if (!source || source->tag == TAG_OUTPUT || output >= (int64_t)source->output_count)
        return rp_fail(RP_ERROR_FORMAT, "one of its inputs is connected to no layer's output");
    *operand = (rp_armnn_operand){&source->outputs[output], &source->outputs[output].info};
    if (!rp_flat_integer(slot, INPUT_SLOT_IS_OVERRIDDEN, RP_BOOL, false))
        return RP_OK;

    rp_armnn_info *info = rp_pool_alloc(&p->model->pool, 1, sizeof *info);
    operand->info = info;
    return info ? rp_armnn_parse_info(rp_flat_child(slot, INPUT_SLOT_INFO), info) : RP_ERROR_MEMORY;
}

// The tensors of these constants follow those of the layer's outputs.
static rp_status parse_held_constants(parser *p, rp_armnn_layer *layer)
{
    for (size_t i = 0; layer->slot_count + i < layer->operand_count; i++) {
        const rp_armnn_constants *held = layer->kind->constants;
        rp_flat_table holder = rp_flat_child(table_at(p, layer->table), held->field);
        rp_flat_table table = held->is_nested
                                  ? rp_flat_child(holder, (int)i)
                                  : rp_flat_child(table_at(p, layer->table), held->field + (int)i);
        if (!table.position)
            continue;
        rp_armnn_tensor *tensor = &layer->outputs[layer->output_count + i];
        RP_TRY(rp_armnn_parse_constant(p->model, table, tensor));
        RP_TRY(rp_armnn_name_tensor(
            p->model, tensor,
            rp_pool_format(&p->model->pool, "%s.%s", layer->name, held->names[i])));
        layer->operands[layer->slot_count + i] = (rp_armnn_operand){tensor, &tensor->info};
    }
    return RP_OK;
}

static rp_status parse_operands(parser *p, rp_armnn_layer *layer)
{
    layer->operands = rp_pool_alloc(&p->model->pool, layer->operand_count, sizeof *layer->operands);
    if (!layer->operands)
        return RP_ERROR_MEMORY;
    for (size_t i = 0; i < layer->slot_count; i++) {
        rp_flat_table slot = rp_flat_child_at(table_at(p, layer->base), BASE_INPUTS, i);
        size_t number = slot_number(slot, layer->slot_count);
        if (number == layer->slot_count || layer->operands[number].tensor)
            return rp_fail(RP_ERROR_FORMAT, "its input slots are misnumbered");
        RP_TRY(connect(p, slot, &layer->operands[number]));
    }
    return parse_held_constants(p, layer);
}

static rp_status name_outputs(parser *p, rp_armnn_layer *layer)
{
    for (size_t i = 0; i < layer->output_count; i++) {
        const char *name =
            i ? rp_pool_format(&p->model->pool, "%s:%zu", layer->name, i) : layer->name;
        RP_TRY(rp_armnn_name_tensor(p->model, &layer->outputs[i], name));
    }
    return RP_OK;
}

// Users know the model's inputs and outputs by name, so those keep theirs when layers share one.
static rp_status name_port(parser *p, rp_armnn_layer *layer)
{
    return is_port(layer) ? name_outputs(p, layer) : RP_OK;
}

static rp_status parse_layer(parser *p, rp_armnn_layer *layer)
{
    if (!is_port(layer))
        RP_TRY(name_outputs(p, layer));
    if (layer->tag != TAG_OUTPUT)
        RP_TRY(parse_outputs(p, layer));
    return parse_operands(p, layer);
}

static rp_status for_each_layer(parser *p, rp_status (*visit)(parser *, rp_armnn_layer *))
{
    for (size_t i = 0; i < p->document->layer_count; i++) {
        rp_armnn_layer *layer = &p->document->layers[i];
        rp_status status = visit(p, layer);
        if (status != RP_OK)
            return rp_fail_within(status, "layer '%s'", layer->name);
    }
    return RP_OK;
}

static rp_status share_out_tensors(rp_model *model, rp_armnn_document *document)
{
    rp_armnn_tensor *tensor = document->tensors =
        rp_pool_alloc(&model->pool, document->tensor_count, sizeof *tensor);
    if (!tensor)
        return RP_ERROR_MEMORY;
    for (size_t i = 0; i < document->layer_count; i++) {
        rp_armnn_layer *layer = &document->layers[i];
        layer->outputs = tensor;
        for (size_t left = layer->output_count + layer->operand_count - layer->slot_count; left;
             left--)
            tensor++->layer = layer;
    }
    return RP_OK;
}

// The state of one layer in a depth-first walk, which keeps a sorted graph as it is.
typedef struct visit {
    rp_armnn_layer *waiter; // The layer that needs this one.
    size_t next_slot;
    bool is_open, is_done;
} visit;

static rp_status sort_layers(rp_armnn_document *document, visit *visits)
{
    rp_armnn_layer *layers = document->layers, **sorted = document->order;
    for (size_t root = 0; root < document->layer_count; root++) {
        for (rp_armnn_layer *layer = &layers[root]; layer && !visits[layer - layers].is_done;) {
            visit *state = &visits[layer - layers];
            state->is_open = true;
            if (state->next_slot == layer->slot_count) {
                *sorted++ = layer;
                state->is_done = true;
                layer = state->waiter;
                continue;
            }
            rp_armnn_layer *source = layer->operands[state->next_slot++].tensor->layer;
            if (visits[source - layers].is_done)
                continue;
            if (visits[source - layers].is_open)
                return rp_fail(RP_ERROR_FORMAT, "layer '%s' depends on itself", source->name);
            visits[source - layers].waiter = layer;
            layer = source;
        }
    }
    return RP_OK;
}

static rp_status parse_graph(parser *p, rp_flat_table root, visit *visits)
{
    rp_armnn_document *document = p->document;
    for (size_t i = 0; i < document->layer_count; i++)
        RP_TRY(survey_layer(p, rp_flat_child_at(root, GRAPH_LAYERS, i), i));
    RP_TRY(share_out_tensors(p->model, document));
    RP_TRY(for_each_layer(p, name_port));
    RP_TRY(for_each_layer(p, parse_layer));
    for (size_t i = 0; i < document->layer_count; i++) {
        rp_armnn_layer *layer = &document->layers[i];
        if (layer->tag == TAG_OUTPUT)
            layer->outputs->info = *layer->operands->info;
    }
    return sort_layers(document, visits);
}

rp_status rp_armnn_parse_layers(rp_model *model, rp_flat_table root)
{
    rp_armnn_document *document = model->parsed;
    size_t count = rp_flat_child_count(root, GRAPH_LAYERS);
    RP_TRY(rp_model_check_node_count(&model->limits, count));
    document->layers = rp_pool_alloc(&model->pool, count, sizeof *document->layers);
    document->order = rp_pool_alloc(&model->pool, count, sizeof(rp_armnn_layer *));
    document->layer_count = count;

    parser p = {model, document, root.reader};
    visit *visits = rp_alloc(count, sizeof *visits);
    rp_status status = document->layers && document->order && visits ? parse_graph(&p, root, visits)
                                                                     : RP_ERROR_MEMORY;
    rp_free(visits);
    rp_table_free(&p.by_index);
    return status;
}
