// A part of an ONNX model as a model of its own. Its nodes and weights are copied as the file has
// them, so that another runtime sees what Redpoll saw.
#include <string.h>

#include "base/numbers.h"
#include "base/tensor.h"
#include "model/onnx/write/rewrite.h"
#include "model/part.h"

enum {
    OLDEST_IR_VERSION = 4 // Before it, each initializer had to be an input too.
};

typedef struct extraction {
    const rp_model *model;
    const rp_onnx_graph *graph;
    const rp_model_part *part;
    rp_part_use *uses; // Each slot has one.
    bool *kept_nodes;  // The nodes are counted from 1, as a slot's producer is.
    rp_memory_pool pool;
    rp_proto_writer writer;
} extraction;

static ptrdiff_t find_tensor(const rp_model *model, const char *name)
{
    uint32_t slot = rp_onnx_find_slot(&((const rp_onnx_document *)model->parsed)->graph, name);
    return slot ? (ptrdiff_t)slot : -1;
}

static rp_status choose_nodes(extraction *e)
{
    const rp_onnx_graph *graph = e->graph;
    for (size_t i = graph->node_count; i > 0; i--) {
        const rp_onnx_node *node = &graph->nodes[i - 1];
        for (size_t j = 0; j < node->about.output_count; j++)
            e->kept_nodes[i] |= e->uses[node->outputs[j]] == RP_PART_NEEDED;
        for (size_t j = 0; e->kept_nodes[i] && j < node->read_count; j++)
            e->uses[node->reads[j]] = RP_MAX(e->uses[node->reads[j]], RP_PART_NEEDED);
    }
    for (size_t i = 1; i < graph->slot_count; i++) {
        const rp_onnx_slot *slot = &graph->slots[i];
        RP_TRY(rp_part_check_use(slot->name, e->uses[i], slot->initializer,
                                 e->kept_nodes[slot->producer]));
    }
    return RP_OK;
}

// Returns the slot of that name, or 0 if there is none. If memory runs out, the writer fails.
static uint32_t slot_named(extraction *e, rp_proto name)
{
    char *text = name.size ? rp_pool_alloc(&e->pool, name.size + 1, 1) : NULL;
    e->writer.has_failed |= name.size && !text;
    return text ? rp_onnx_find_slot(e->graph, memcpy(text, name.data, name.size)) : 0;
}

static bool is_kept_node(extraction *e, rp_proto node)
{
    for (rp_proto name; rp_proto_take_numbered(&node, NODE_OUTPUT, &name);) {
        uint32_t slot = slot_named(e, name);
        if (e->kept_nodes[e->graph->slots[slot].producer])
            return true;
    }
    return false;
}

static bool is_kept_weight(extraction *e, rp_proto tensor)
{
    rp_proto name = rp_proto_field(tensor, TENSOR_NAME);
    return e->uses[slot_named(e, name)] == RP_PART_NEEDED;
}

static void copy_contents(extraction *e, rp_proto graph)
{
    uint64_t number;
    for (rp_proto field; rp_proto_take_field(&graph, &number, &field);) {
        if ((number == GRAPH_INITIALIZER && is_kept_weight(e, field)) ||
            (number == GRAPH_NODE && is_kept_node(e, field)) ||
            (number == GRAPH_SPARSE_INITIALIZER &&
             is_kept_weight(e, rp_proto_field(field, SPARSE_VALUES))))
            rp_onnx_rewrite_graph_field(e->model, (uint32_t)number, field, &e->writer);
    }
}

// The value is not written as the input's initializer, which would be folded away when the model
// runs.
static void write_input_value(extraction *e, const char *input, const rp_tensor *value)
{
    rp_proto_writer *writer = &e->writer;
    const char *name = rp_pool_format(&e->pool, RP_PART_VALUE_NAME, input);
    if (!name) {
        writer->has_failed = true;
        return;
    }
    size_t node = rp_proto_open(writer, GRAPH_NODE);
    rp_proto_write_text(writer, NODE_OUTPUT, name);
    rp_proto_write_text(writer, NODE_OP, "Constant");
    rp_onnx_write_value(writer, name, value->dtype, &value->shape, value->data, value->byte_size);
    rp_proto_close(writer, node);
}

// The small types are held as bytes, so only the file can say that a tensor has one. Returns 0 if
// the file declares no type for the tensor that is held as `dtype`.
static int declared_type(rp_proto graph, const char *name, rp_dtype dtype)
{
    uint64_t number;
    for (rp_proto value; rp_proto_take_field(&graph, &number, &value);) {
        if ((number != GRAPH_INPUT && number != GRAPH_OUTPUT && number != GRAPH_VALUE) ||
            !rp_proto_is_text(rp_proto_field(value, VALUE_NAME), name))
            continue;
        rp_proto tensor = rp_proto_field(rp_proto_field(value, VALUE_TYPE), TYPE_TENSOR);
        int64_t declared = rp_proto_integer(tensor, TENSOR_TYPE_ELEMENT);
        if (rp_onnx_type_of(declared)->stored == dtype)
            return (int)declared;
    }
    return 0;
}

static bool is_small_float(const rp_onnx_type *type)
{
    return type->exponent_bits > 0;
}

static bool mentions_small_floats(const rp_onnx_graph *graph);

static bool attribute_mentions_small_floats(const rp_onnx_attribute *attribute)
{
    bool names_type = strcmp(attribute->name, "to") == 0 || strstr(attribute->name, "dtype");
    if (attribute->reference) // The function's caller may pass any type.
        return names_type;
    switch (attribute->kind) {
    case RP_ATTRIBUTE_INT:
        return names_type && is_small_float(rp_onnx_type_of(attribute->integers[0]));
    case RP_ATTRIBUTE_SPARSE_TENSOR:
    case RP_ATTRIBUTE_TENSOR: return is_small_float(attribute->tensor->type);
    case RP_ATTRIBUTE_GRAPH: return mentions_small_floats(attribute->graph);
    default: return false;
    }
}

static bool mentions_small_floats(const rp_onnx_graph *graph)
{
    for (size_t i = 1; i < graph->slot_count; i++) {
        if (graph->slots[i].initializer && is_small_float(graph->slots[i].initializer->type))
            return true;
    }
    for (const rp_onnx_node *node = graph->nodes; node < graph->nodes + graph->node_count; node++) {
        for (size_t i = 0; i < node->attribute_count; i++) {
            if (attribute_mentions_small_floats(&node->attributes[i]))
                return true;
        }
    }
    return false;
}

static bool may_have_small_floats(const rp_onnx_document *document)
{
    bool may = mentions_small_floats(&document->graph);
    for (size_t i = 0; i < document->graph.input_count; i++)
        may = may || is_small_float(document->input_types[i]);
    for (size_t i = 0; i < document->function_count; i++)
        may = may || mentions_small_floats(&document->functions[i].body);
    return may;
}

// A part that took the bits of small floats for numbers would compute something else.
static rp_status check_input_types(const extraction *e)
{
    bool is_damaged = false;
    rp_proto graph =
        rp_proto_field((rp_proto){e->model->bytes, e->model->size, &is_damaged}, MODEL_GRAPH);
    if (!may_have_small_floats(e->model->parsed))
        return RP_OK;
    for (size_t i = 0; i < e->part->input_count; i++) {
        const char *name = e->part->inputs[i];
        if (e->part->input_values[i]->dtype == RP_UINT8 && !declared_type(graph, name, RP_UINT8))
            return rp_fail(RP_ERROR_UNSUPPORTED,
                           "the file does not say whether '%s' holds bytes or small floats: "
                           "declare its type, as onnx.shape_inference does",
                           name);
    }
    return RP_OK;
}

static void write_port(extraction *e, rp_proto source, uint32_t number, const char *name,
                       const rp_tensor *value)
{
    int declared = declared_type(source, name, value->dtype);
    rp_onnx_write_port(&e->writer, number, name, declared ? declared : (int)value->dtype,
                       (size_t)value->shape.rank, value->shape.dims);
}

static void write_graph(extraction *e, rp_proto source)
{
    const rp_model_part *part = e->part;
    size_t graph = rp_proto_open(&e->writer, MODEL_GRAPH);
    rp_proto_write_text(&e->writer, GRAPH_NAME, "part");
    copy_contents(e, source);
    for (size_t i = 0; i < part->input_count; i++) {
        write_port(e, source, GRAPH_INPUT, part->inputs[i], part->input_values[i]);
        write_input_value(e, part->inputs[i], part->input_values[i]);
    }
    for (size_t i = 0; i < part->output_count; i++)
        write_port(e, source, GRAPH_OUTPUT, part->outputs[i], part->output_values[i]);
    rp_proto_close(&e->writer, graph);
}

static void write_model(extraction *e)
{
    bool is_damaged = false;
    rp_proto source = {e->model->bytes, e->model->size, &is_damaged};
    int64_t version = rp_proto_integer(source, MODEL_IR_VERSION);
    rp_proto_write_integer(&e->writer, MODEL_IR_VERSION, RP_MAX(version, OLDEST_IR_VERSION));
    rp_proto_write_text(&e->writer, MODEL_PRODUCER, RP_PART_PRODUCER);
    rp_proto_write_text(&e->writer, MODEL_PRODUCER_VERSION, RP_PART_VERSION);
    write_graph(e, rp_proto_field(source, MODEL_GRAPH));
    uint64_t number;
    for (rp_proto field; rp_proto_take_field(&source, &number, &field);) {
        if (number == MODEL_OPSET || number == MODEL_FUNCTION)
            rp_onnx_rewrite_model_field(e->model, (uint32_t)number, field, &e->writer);
    }
}

static rp_status extract(extraction *e)
{
    e->uses = rp_pool_alloc(&e->pool, e->graph->slot_count, sizeof *e->uses);
    e->kept_nodes = rp_pool_alloc(&e->pool, e->graph->node_count + 1, sizeof *e->kept_nodes);
    if (!e->uses || !e->kept_nodes)
        return RP_ERROR_MEMORY;
    RP_TRY(rp_part_mark(e->model, e->part, find_tensor, e->uses));
    RP_TRY(choose_nodes(e));
    RP_TRY(check_input_types(e));
    write_model(e);
    return rp_proto_writer_check(&e->writer);
}

rp_status rp_onnx_extract(const rp_model *model, const rp_model_part *part, uint8_t **out_bytes,
                          size_t *out_size)
{
    extraction e = {model, &((const rp_onnx_document *)model->parsed)->graph, part};
    rp_status status = extract(&e);
    *out_bytes = e.writer.bytes;
    *out_size = e.writer.size;
    rp_pool_free(&e.pool);
    return status;
}
