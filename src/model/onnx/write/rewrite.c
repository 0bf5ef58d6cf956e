#include "model/onnx/write/rewrite.h"

#include "base/dtype.h"
#include "base/numbers.h"

// The messages on the way from a model to its tensors.
typedef enum message_kind {
    MODEL,
    FUNCTION,
    MAIN_GRAPH,
    GRAPH,
    NODE,
    ATTRIBUTE,
    SPARSE,
    TENSOR,
} message_kind;

typedef struct nested_field {
    message_kind outer;
    uint32_t number;
    message_kind inner;
} nested_field;

static const nested_field *find_nested(message_kind outer, uint64_t number)
{
    static const nested_field fields[] = {
        {MODEL, MODEL_GRAPH, MAIN_GRAPH},
        {MODEL, MODEL_FUNCTION, FUNCTION},
        {FUNCTION, FUNCTION_NODE, NODE},
        {FUNCTION, FUNCTION_DEFAULT, ATTRIBUTE},
        {GRAPH, GRAPH_NODE, NODE},
        {GRAPH, GRAPH_INITIALIZER, TENSOR},
        {GRAPH, GRAPH_SPARSE_INITIALIZER, SPARSE},
        {NODE, NODE_ATTRIBUTE, ATTRIBUTE},
        {ATTRIBUTE, ATTRIBUTE_TENSOR, TENSOR},
        {ATTRIBUTE, ATTRIBUTE_SPARSE_TENSOR, SPARSE},
        {ATTRIBUTE, ATTRIBUTE_GRAPH, GRAPH},
        {SPARSE, SPARSE_VALUES, TENSOR},
        {SPARSE, SPARSE_INDICES, TENSOR},
    };
    outer = outer == MAIN_GRAPH ? GRAPH : outer;
    for (size_t i = 0; i < RP_COUNT_OF(fields); i++) {
        if (fields[i].outer == outer && fields[i].number == number)
            return &fields[i];
    }
    return NULL;
}

typedef struct rewriting {
    const rp_model *model;
    const void *const *weight_data;
    rp_proto_writer *writer;
} rewriting;

// Returns the name of the weight that this field of the main graph may be, or no data.
static rp_proto weight_name(message_kind kind, rp_proto message)
{
    if (kind == NODE)
        return rp_proto_is_text(rp_proto_field(message, NODE_OP), "Constant")
                   ? rp_proto_field(message, NODE_OUTPUT)
                   : (rp_proto){0};
    return rp_proto_field(kind == SPARSE ? rp_proto_field(message, SPARSE_VALUES) : message,
                          TENSOR_NAME);
}

// A weight stays what it was: an initializer, or a Constant node.
static void write_weight(const rewriting *r, message_kind kind, rp_proto message, size_t index)
{
    const rp_port *weight = &r->model->weights[index];
    rp_shape shape = rp_port_shape(weight);
    const void *data = r->weight_data[index];
    size_t size = (size_t)rp_shape_count(&shape) * rp_dtype_size(weight->dtype);
    if (kind != NODE) {
        rp_onnx_write_tensor(r->writer, GRAPH_INITIALIZER, weight->name, weight->dtype, &shape,
                             data, size);
        return;
    }
    size_t node = rp_proto_open(r->writer, GRAPH_NODE);
    uint64_t number;
    rp_proto field;
    for (const uint8_t *start = message.data; rp_proto_take_field(&message, &number, &field);
         start = message.data) {
        if (number != NODE_ATTRIBUTE)
            rp_proto_write_raw(r->writer, start, (size_t)(message.data - start));
    }
    rp_onnx_write_value(r->writer, weight->name, weight->dtype, &shape, data, size);
    rp_proto_close(r->writer, node);
}

// Writes this field of the main graph if it is a weight that has changed, and returns whether it
// is.
static bool write_changed_weight(const rewriting *r, message_kind kind, rp_proto message)
{
    const rp_model *model = r->model;
    if (r->weight_data == model->weight_data)
        return false;
    rp_proto name = weight_name(kind, message);
    for (size_t i = 0; name.data && i < model->info.weight_count; i++) {
        if (r->weight_data[i] != model->weight_data[i] &&
            rp_proto_is_text(name, model->weights[i].name)) {
            write_weight(r, kind, message, i);
            return true;
        }
    }
    return false;
}

static void write_external_data(const rewriting *r, rp_proto tensor)
{
    const rp_onnx_document *document = r->model->parsed;
    for (const rp_onnx_external *each = document->externals; each; each = each->next) {
        if (each->message == tensor.data)
            rp_proto_write_bytes(r->writer, TENSOR_RAW, each->data, each->size);
    }
}

static void write_contents(const rewriting *r, message_kind kind, rp_proto message, size_t depth);

// `depth` counts nested graphs. It is checked here because the parser skips a graph that nothing
// uses, however deep that goes.
static void write_message(const rewriting *r, message_kind outer, uint32_t number, rp_proto field,
                          size_t depth)
{
    const nested_field *nested = find_nested(outer, number);
    if (!nested || depth > r->model->limits.nesting) {
        rp_proto_write_bytes(r->writer, number, field.data, field.size);
    } else if (outer != MAIN_GRAPH || !write_changed_weight(r, nested->inner, field)) {
        size_t opened = rp_proto_open(r->writer, number);
        write_contents(r, nested->inner, field, depth + (nested->inner == GRAPH));
        rp_proto_close(r->writer, opened);
    }
}

static void write_contents(const rewriting *r, message_kind kind, rp_proto message, size_t depth)
{
    uint64_t number;
    rp_proto rest = message, field;
    for (const uint8_t *start = rest.data; rp_proto_take_field(&rest, &number, &field);
         start = rest.data) {
        if (find_nested(kind, number))
            write_message(r, kind, (uint32_t)number, field, depth);
        else if (kind != TENSOR || (number != TENSOR_EXTERNAL_DATA && number != TENSOR_LOCATION))
            rp_proto_write_raw(r->writer, start, (size_t)(rest.data - start));
    }
    if (kind == TENSOR)
        write_external_data(r, message);
}

void rp_onnx_rewrite_model_field(const rp_model *model, uint32_t number, rp_proto field,
                                 rp_proto_writer *writer)
{
    write_message(&(rewriting){model, model->weight_data, writer}, MODEL, number, field, 0);
}

void rp_onnx_rewrite_graph_field(const rp_model *model, uint32_t number, rp_proto field,
                                 rp_proto_writer *writer)
{
    write_message(&(rewriting){model, model->weight_data, writer}, MAIN_GRAPH, number, field, 0);
}

rp_status rp_onnx_rewrite(const rp_model *model, const void *const *weight_data,
                          rp_proto_writer *writer)
{
    bool is_damaged = false;
    write_contents(&(rewriting){model, weight_data, writer}, MODEL,
                   (rp_proto){model->bytes, model->size, &is_damaged}, 0);
    return rp_proto_writer_check(writer);
}

rp_status rp_onnx_save(const rp_model *model, const char *path)
{
    rp_proto_writer writer = {0};
    rp_status status = rp_onnx_rewrite(model, model->weight_data, &writer);
    if (status == RP_OK)
        status = rp_file_replace(path, writer.bytes, writer.size);
    rp_free(writer.bytes);
    return status;
}
