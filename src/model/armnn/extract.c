// The part's layers are its inputs, the layers that it keeps, its outputs, and then the constants
// with its inputs' values and its mark. Each one's index is its position, as Arm NN's reader needs.
#include "model/armnn/extract.h"

#include <string.h>

#include "base/numbers.h"
#include "base/tensor.h"
#include "model/armnn/call.h"
#include "model/armnn/fields.h"
#include "model/flatbuffers/writer.h"

enum {
    WORD = 4,
    LAYER_FIELD_COUNT = 6, // A batch norm has the most.
    // The base of a layer repeats its kind, by other numbers than the tags.
    TYPE_INPUT = 1,
    TYPE_OUTPUT = 3,
    TYPE_CONSTANT = 12,
    TYPE_OF_INT32 = 3,
};

// Where a tensor comes from in the part.
typedef struct source {
    size_t layer, output;
} source;

typedef struct extraction {
    const rp_model *model;
    const rp_armnn_document *document;
    const rp_model_part *part;
    rp_flat_reader reader;
    rp_part_use *uses;
    source *sources;   // There is one for each tensor, as of `uses`.
    bool *kept_layers; // In running order.
    size_t kept_count;

    rp_memory_pool pool;
    rp_flat_writer writer;
    size_t layers, written; // Where the vector of layers starts, and how many are in it.
} extraction;

static ptrdiff_t find_tensor(const rp_model *model, const char *name)
{
    const rp_armnn_tensor *tensor = rp_armnn_find_tensor(model->parsed, name);
    return tensor ? (ptrdiff_t)rp_armnn_index(model->parsed, tensor) : -1;
}

static rp_part_use *use_of(const extraction *e, const rp_armnn_tensor *tensor)
{
    return &e->uses[rp_armnn_index(e->document, tensor)];
}

static rp_status choose_layers(extraction *e)
{
    for (size_t n = e->document->layer_count; n--;) {
        const rp_armnn_layer *layer = e->document->order[n];
        bool is_needed = false;
        for (size_t i = 0; i < layer->output_count; i++)
            is_needed |= *use_of(e, &layer->outputs[i]) == RP_PART_NEEDED;
        for (size_t i = 0; i < layer->output_count; i++) {
            const rp_armnn_tensor *tensor = &layer->outputs[i];
            RP_TRY(rp_part_check_use(tensor->name, *use_of(e, tensor), false,
                                     is_needed && layer->tag != TAG_INPUT));
        }
        if (is_needed && layer->node && layer->node->unsupported)
            return rp_fail(RP_ERROR_UNSUPPORTED, "node '%s' cannot be copied: %s", layer->name,
                           layer->node->unsupported);
        for (size_t i = 0; is_needed && i < layer->slot_count; i++) {
            rp_part_use *use = use_of(e, layer->operands[i].tensor);
            *use = RP_MAX(*use, RP_PART_NEEDED);
        }
        for (size_t i = layer->slot_count; i < layer->operand_count; i++) {
            const rp_armnn_tensor *held = layer->operands[i].tensor;
            if (held && *use_of(e, held) != RP_PART_UNUSED)
                return rp_fail(RP_ERROR_UNSUPPORTED,
                               "'%s' is inside a layer, so it cannot be an input or output",
                               held->name);
        }
        e->kept_layers[n] = is_needed && layer->tag != TAG_OUTPUT; // The part has its own.
        e->kept_count += e->kept_layers[n];
    }
    return RP_OK;
}

static size_t write_vector(extraction *e, size_t table, int field, const void *data, size_t count,
                           size_t size)
{
    return rp_flat_write_vector(&e->writer, rp_flat_link(&e->writer, table, field), data, count,
                                size);
}

static size_t write_child(extraction *e, size_t table, int field, int field_count)
{
    return rp_flat_write_table(&e->writer, rp_flat_link(&e->writer, table, field), field_count);
}

static void write_info(extraction *e, size_t link, const rp_armnn_info *info, bool is_constant)
{
    rp_flat_writer *writer = &e->writer;
    uint32_t dims[RP_MAX_RANK] = {0}, scale;
    uint8_t is_known[RP_MAX_RANK] = {0};
    size_t rank = (size_t)info->shape.rank;
    for (size_t axis = 0; axis < rank; axis++) {
        dims[axis] = (uint32_t)RP_MAX(info->shape.dims[axis], 0);
        is_known[axis] = info->shape.dims[axis] >= 0;
    }
    memcpy(&scale, &info->scale, sizeof scale);

    size_t table = rp_flat_write_table(writer, link, INFO_IS_CONSTANT + 1);
    write_vector(e, table, INFO_DIMENSIONS, dims, rank, WORD);
    write_vector(e, table, INFO_KNOWN_DIMENSIONS, is_known, rank, 1);
    int given = rank ? DIMENSIONALITY_GIVEN : DIMENSIONALITY_SCALAR;
    rp_flat_write_integer(writer, table, INFO_DIMENSIONALITY,
                          info->has_rank ? given : DIMENSIONALITY_OPEN);
    rp_flat_write_integer(writer, table, INFO_TYPE, info->type);
    rp_flat_write_integer(writer, table, INFO_SCALE, scale);
    rp_flat_write_integer(writer, table, INFO_ZERO_POINT, info->zero_point);
    rp_flat_write_integer(writer, table, INFO_CHANNEL_AXIS, info->channel_axis);
    rp_flat_write_integer(writer, table, INFO_IS_CONSTANT, is_constant);
    if (info->channel_scales.count)
        write_vector(e, table, INFO_CHANNEL_SCALES, info->channel_scales.data,
                     info->channel_scales.count, WORD);
}

static void write_constant(extraction *e, size_t parent, int field, const rp_armnn_tensor *tensor)
{
    size_t size = rp_dtype_size(tensor->info.dtype);
    size_t table = write_child(e, parent, field, CONSTANT_DATA + 1);
    write_info(e, rp_flat_link(&e->writer, table, CONSTANT_INFO), &tensor->info, true);
    rp_flat_write_integer(&e->writer, table, CONSTANT_DATA_TAG, 1 + __builtin_ctzl(size));
    write_vector(e, write_child(e, table, CONSTANT_DATA, 1), 0, tensor->data,
                 (size_t)rp_shape_count(&tensor->info.shape), size);
}

// Writes a layer but for its input slots, its descriptor and its constants. Returns its table.
static size_t begin_layer(extraction *e, const rp_armnn_layer *layer, int64_t type,
                          size_t *out_slots)
{
    rp_flat_writer *writer = &e->writer;
    size_t index = e->written++;
    size_t any = rp_flat_write_table(writer, e->layers + WORD * index, ANY_LAYER_VALUE + 1);
    rp_flat_write_integer(writer, any, ANY_LAYER_TAG, layer->tag);
    size_t table = write_child(e, any, ANY_LAYER_VALUE, LAYER_FIELD_COUNT), parent = table;
    if (layer->tag == TAG_INPUT || layer->tag == TAG_OUTPUT) {
        parent = write_child(e, table, LAYER_BASE, BINDABLE_ID + 1);
        rp_flat_write_integer(writer, parent, BINDABLE_ID, (int64_t)index);
    }

    size_t base = write_child(e, parent, LAYER_BASE, BASE_OUTPUTS + 1);
    rp_flat_write_integer(writer, base, BASE_INDEX, (int64_t)index);
    rp_flat_write_integer(writer, base, BASE_TYPE, type);
    write_vector(e, base, BASE_NAME, layer->name, strlen(layer->name), 1);
    *out_slots = write_vector(e, base, BASE_INPUTS, NULL, layer->slot_count, WORD);
    size_t outputs = write_vector(e, base, BASE_OUTPUTS, NULL, layer->output_count, WORD);
    for (size_t i = 0; i < layer->output_count; i++) {
        size_t slot = rp_flat_write_table(writer, outputs + WORD * i, OUTPUT_SLOT_INFO + 1);
        rp_flat_write_integer(writer, slot, SLOT_INDEX, (int64_t)i);
        write_info(e, rp_flat_link(writer, slot, OUTPUT_SLOT_INFO), &layer->outputs[i].info,
                   layer->tag == TAG_CONSTANT);
    }
    if (layer->tag == TAG_CONSTANT)
        write_constant(e, table, LAYER_CONSTANT, layer->outputs);
    return table;
}

static void write_connection(extraction *e, size_t position, const rp_armnn_tensor *tensor)
{
    const source *from = &e->sources[rp_armnn_index(e->document, tensor)];
    rp_flat_write_word(&e->writer, position, (int64_t)from->layer);
    rp_flat_write_word(&e->writer, position + WORD, (int64_t)from->output);
}

static void copy_slot(extraction *e, size_t link, rp_flat_table slot, const rp_armnn_layer *layer)
{
    const rp_armnn_operand *operand =
        &layer->operands[rp_flat_integer(slot, SLOT_INDEX, RP_UINT32, 0)];
    size_t copy = rp_flat_copy_table(&e->writer, link, slot);
    write_connection(e, copy + rp_flat_offset(slot, INPUT_SLOT_CONNECTION), operand->tensor);
    if (rp_flat_offset(slot, INPUT_SLOT_INFO))
        write_info(e, copy + rp_flat_offset(slot, INPUT_SLOT_INFO), operand->info,
                   operand->tensor->data);
}

// `fields` is as in rp_armnn_kind.
static void copy_descriptor(extraction *e, size_t link, rp_flat_table table, const char *fields)
{
    size_t copy = rp_flat_copy_table(&e->writer, link, table);
    for (int field = 0; fields && fields[field]; field++) {
        size_t offset = rp_flat_offset(table, field);
        if (!offset || fields[field] == '.')
            continue;
        if (fields[field] == 'o') {
            copy_descriptor(e, copy + offset, rp_flat_child(table, field), "...l");
            continue;
        }
        rp_flat_vector words = rp_flat_claim(table, field, RP_UINT32);
        size_t start =
            rp_flat_write_vector(&e->writer, copy + offset, words.data, words.count, WORD);
        for (size_t i = 0; fields[field] == 'l' && i < words.count; i++)
            copy_descriptor(e, start + WORD * i, rp_flat_child_at(table, field, i), "v");
    }
}

static void copy_layer(extraction *e, const rp_armnn_layer *layer)
{
    for (size_t i = 0; i < layer->output_count; i++)
        e->sources[rp_armnn_index(e->document, &layer->outputs[i])] = (source){e->written, i};
    rp_flat_table base = {&e->reader, layer->base};
    size_t slots,
        table = begin_layer(e, layer, rp_flat_integer(base, BASE_TYPE, RP_UINT32, 0), &slots);
    for (size_t i = 0; i < layer->slot_count; i++)
        copy_slot(e, slots + WORD * i, rp_flat_child_at(base, BASE_INPUTS, i), layer);

    const rp_armnn_constants *held = layer->kind->constants;
    rp_flat_table descriptor =
        rp_flat_child((rp_flat_table){&e->reader, layer->table}, LAYER_DESCRIPTOR);
    bool is_taken = layer->tag == TAG_CONSTANT || (held && held->field == LAYER_DESCRIPTOR);
    if (descriptor.position && !is_taken)
        copy_descriptor(e, rp_flat_link(&e->writer, table, LAYER_DESCRIPTOR), descriptor,
                        layer->kind->fields);
    if (!held || layer->operand_count == layer->slot_count)
        return;

    size_t holder = held->is_nested ? write_child(e, table, held->field, (int)held->count) : table;
    for (size_t i = 0; i < held->count; i++) {
        const rp_armnn_tensor *tensor = layer->operands[layer->slot_count + i].tensor;
        if (tensor)
            write_constant(e, holder, (held->is_nested ? 0 : held->field) + (int)i, tensor);
    }
}

// Writes an input layer, or a constant one if the tensor has data.
static void write_source(extraction *e, const char *name, rp_armnn_tensor tensor)
{
    rp_armnn_layer layer = {name, tensor.data ? TAG_CONSTANT : TAG_INPUT, .outputs = &tensor,
                            .output_count = 1};
    size_t slots;
    e->writer.has_failed |= !name;
    if (name)
        begin_layer(e, &layer, tensor.data ? TYPE_CONSTANT : TYPE_INPUT, &slots);
}

// Returns a tensor of the part's inputs in the shape of its value, with no data.
static rp_armnn_tensor given_tensor(const extraction *e, size_t i)
{
    rp_armnn_tensor tensor = {.info = rp_armnn_find_tensor(e->document, e->part->inputs[i])->info};
    tensor.info.shape = e->part->input_values[i]->shape;
    tensor.info.has_rank = true;
    return tensor;
}

static void write_output(extraction *e, const char *name)
{
    const rp_armnn_tensor *tensor = rp_armnn_find_tensor(e->document, name);
    if (tensor->layer->tag == TAG_OUTPUT)
        tensor = tensor->layer->operands->tensor;
    size_t slots;
    begin_layer(e, &(rp_armnn_layer){name, TAG_OUTPUT, .slot_count = 1}, TYPE_OUTPUT, &slots);
    size_t slot =
        rp_flat_write_table(&e->writer, slots, INPUT_SLOT_CONNECTION + 2); // It takes two words.
    write_connection(e, rp_flat_link(&e->writer, slot, INPUT_SLOT_CONNECTION), tensor);
}

static void write_ids(extraction *e, size_t root, int field, size_t first, size_t count)
{
    size_t ids = write_vector(e, root, field, NULL, count, WORD);
    for (size_t i = 0; i < count; i++)
        rp_flat_write_word(&e->writer, ids + WORD * i, (int64_t)(first + i));
}

static void write_graph(extraction *e)
{
    rp_flat_writer *writer = &e->writer;
    const rp_model_part *part = e->part;
    size_t root =
        rp_flat_write_table(writer, rp_flat_write_header(writer, "ARMN"), GRAPH_VERSIONS + 1);
    write_ids(e, root, GRAPH_INPUT_IDS, 0, part->input_count);
    write_ids(e, root, GRAPH_OUTPUT_IDS, part->input_count + e->kept_count, part->output_count);
    rp_flat_table versions = rp_flat_child(rp_flat_root(&e->reader), GRAPH_VERSIONS);
    if (versions.position)
        rp_flat_copy_table(writer, rp_flat_link(writer, root, GRAPH_VERSIONS), versions);
    size_t count = 2 * part->input_count + e->kept_count + part->output_count + 1;
    e->layers = write_vector(e, root, GRAPH_LAYERS, NULL, count, WORD);

    for (size_t i = 0; i < part->input_count; i++) {
        e->sources[find_tensor(e->model, part->inputs[i])] = (source){i, 0};
        write_source(e, part->inputs[i], given_tensor(e, i));
    }
    for (size_t n = 0; n < e->document->layer_count; n++) {
        if (e->kept_layers[n])
            copy_layer(e, e->document->order[n]);
    }
    for (size_t i = 0; i < part->output_count; i++)
        write_output(e, part->outputs[i]);
    for (size_t i = 0; i < part->input_count; i++) {
        rp_armnn_tensor value = given_tensor(e, i);
        value.data = part->input_values[i]->data;
        write_source(e, rp_pool_format(&e->pool, RP_PART_VALUE_NAME, part->inputs[i]), value);
    }
    const uint8_t zero[WORD] = {0};
    write_source(
        e, RP_ARMNN_PART_MARK,
        (rp_armnn_tensor){.info = {TYPE_OF_INT32, RP_INT32, true, RP_SHAPE(1)}, .data = zero});
}

static rp_status check_types(const extraction *e, const char *const *names,
                             rp_tensor *const *values, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        rp_dtype dtype = rp_armnn_find_tensor(e->document, names[i])->info.dtype;
        if (values[i]->dtype != dtype)
            return rp_fail(RP_ERROR_ARGUMENT, "expected %s for '%s', got %s", rp_dtype_name(dtype),
                           names[i], rp_dtype_name(values[i]->dtype));
    }
    return RP_OK;
}

static rp_status extract(extraction *e)
{
    const rp_model_part *part = e->part;
    e->uses = rp_pool_alloc(&e->pool, e->document->tensor_count, sizeof *e->uses);
    e->sources = rp_pool_alloc(&e->pool, e->document->tensor_count, sizeof *e->sources);
    e->kept_layers = rp_pool_alloc(&e->pool, e->document->layer_count, sizeof *e->kept_layers);
    if (!e->uses || !e->sources || !e->kept_layers)
        return RP_ERROR_MEMORY;
    RP_TRY(rp_part_mark(e->model, part, find_tensor, e->uses));
    RP_TRY(check_types(e, part->inputs, part->input_values, part->input_count));
    RP_TRY(check_types(e, part->outputs, part->output_values, part->output_count));
    RP_TRY(choose_layers(e));

    write_graph(e);
    if (e->writer.has_failed)
        return rp_fail_memory();
    if (e->writer.size > INT32_MAX)
        return rp_fail(RP_ERROR_LIMIT, "the part takes %zu bytes, of 2 GB at most", e->writer.size);
    return e->reader.is_damaged ? rp_fail(RP_ERROR_FORMAT, "the model is damaged") : RP_OK;
}

rp_status rp_armnn_extract(const rp_model *model, const rp_model_part *part, uint8_t **out_bytes,
                           size_t *out_size)
{
    extraction e = {model, model->parsed, part, {model->bytes, model->size}};
    rp_status status = extract(&e);
    *out_bytes = e.writer.bytes;
    *out_size = e.writer.size;
    rp_pool_free(&e.pool);
    return status;
}
