#include "import/onnx/writer.h"

#include <string.h>

#include "import/onnx/document.h"

enum {
    WIRE_VARINT = 0,
    WIRE_BYTES = 2,
    WIRE_FIXED32 = 5
};
enum {
    TENSOR_DIMS = 1,
    TENSOR_TYPE = 2,
    TENSOR_NAME = 8,
    TENSOR_RAW = 9,
    TENSOR_EXTERNAL = 13
};

// A nested message's size is written when it is known, in room kept for the largest.
enum {
    SIZE_ROOM = 5
};

void rp_proto_write_raw(rp_proto_writer *writer, const void *bytes, size_t size)
{
    writer->has_failed = writer->has_failed ||
                         !rp_reserve(&writer->bytes, &writer->capacity, writer->size + size, 1);
    if (writer->has_failed || size == 0)
        return;
    memcpy(writer->bytes + writer->size, bytes, size);
    writer->size += size;
}

static void write_varint(rp_proto_writer *writer, uint64_t value)
{
    for (; value >= 0x80; value >>= 7)
        rp_proto_write_raw(writer, &(uint8_t){(uint8_t)(value | 0x80)}, 1);
    rp_proto_write_raw(writer, &(uint8_t){(uint8_t)value}, 1);
}

void rp_proto_write_integer(rp_proto_writer *writer, uint32_t number, int64_t value)
{
    write_varint(writer, number << 3 | WIRE_VARINT);
    write_varint(writer, (uint64_t)value);
}

void rp_proto_write_float(rp_proto_writer *writer, uint32_t number, float value)
{
    write_varint(writer, number << 3 | WIRE_FIXED32);
    rp_proto_write_raw(writer, &value, sizeof value);
}

void rp_proto_write_bytes(rp_proto_writer *writer, uint32_t number, const void *bytes, size_t size)
{
    write_varint(writer, number << 3 | WIRE_BYTES);
    write_varint(writer, size);
    rp_proto_write_raw(writer, bytes, size);
}

void rp_proto_write_text(rp_proto_writer *writer, uint32_t number, const char *text)
{
    rp_proto_write_bytes(writer, number, text, strlen(text));
}

size_t rp_proto_open(rp_proto_writer *writer, uint32_t number)
{
    write_varint(writer, number << 3 | WIRE_BYTES);
    rp_proto_write_raw(writer, (const uint8_t[SIZE_ROOM]){0}, SIZE_ROOM);
    return writer->size;
}

void rp_proto_close(rp_proto_writer *writer, size_t opened)
{
    uint64_t size = writer->size - opened;
    for (int i = 0; i < SIZE_ROOM && !writer->has_failed; i++)
        writer->bytes[opened - SIZE_ROOM + i] =
            (size >> 7 * i & 0x7f) | (i + 1 < SIZE_ROOM ? 0x80 : 0);
}

rp_status rp_proto_writer_check(const rp_proto_writer *writer)
{
    if (writer->has_failed)
        return rp_fail_memory();
    if (writer->size > INT32_MAX)
        return rp_fail(RP_ERROR_LIMIT, "the model takes %zu bytes, and an ONNX file holds 2 GB",
                       writer->size);
    return RP_OK;
}

void rp_onnx_write_initializer(rp_proto_writer *graph, const char *name, int type,
                               const rp_shape *shape, const void *data, size_t size)
{
    size_t tensor = rp_proto_open(graph, RP_ONNX_GRAPH_INITIALIZER);
    for (int axis = 0; axis < shape->rank; axis++)
        rp_proto_write_integer(graph, TENSOR_DIMS, shape->dims[axis]);
    rp_proto_write_integer(graph, TENSOR_TYPE, type);
    rp_proto_write_text(graph, TENSOR_NAME, name);
    rp_proto_write_bytes(graph, TENSOR_RAW, data, size);
    rp_proto_close(graph, tensor);
}

static const rp_onnx_tensor *find_initializer(const rp_model *model, rp_proto message)
{
    const rp_onnx_graph *graph = &((const rp_onnx_document *)model->parsed)->graph;
    rp_proto name = rp_proto_field(message, TENSOR_NAME);
    for (size_t slot = 1; slot < graph->slot_count; slot++) {
        if (graph->slots[slot].initializer && rp_proto_is_text(name, graph->slots[slot].name))
            return graph->slots[slot].initializer;
    }
    return NULL;
}

// False if the initializer can be copied as it is.
static bool rewrite_initializer(const rp_model *model, const void *const *weight_data,
                                rp_proto message, rp_proto_writer *writer)
{
    const rp_onnx_tensor *tensor = find_initializer(model, message);
    if (!tensor || !tensor->data)
        return false;
    ptrdiff_t weight = rp_port_find(model->weights, model->info.weight_count, tensor->name);
    const void *data = weight < 0 ? tensor->data : weight_data[weight];
    int64_t type = rp_proto_integer(message, TENSOR_TYPE);
    bool is_external = rp_proto_count(message, TENSOR_EXTERNAL) > 0;
    if ((data == tensor->data && !is_external) || type != (int64_t)tensor->type->stored)
        return false;
    rp_onnx_write_initializer(writer, tensor->name, (int)type, &tensor->shape, data,
                              (size_t)rp_shape_count(&tensor->shape) *
                                  rp_dtype_size(tensor->type->stored));
    return true;
}

static void rewrite_fields(const rp_model *model, const void *const *weight_data, rp_proto message,
                           bool is_graph, rp_proto_writer *writer)
{
    uint64_t number;
    rp_proto field;
    for (const uint8_t *start = message.data; rp_proto_take_field(&message, &number, &field);
         start = message.data) {
        if (!is_graph && number == RP_ONNX_MODEL_GRAPH) {
            size_t graph = rp_proto_open(writer, RP_ONNX_MODEL_GRAPH);
            rewrite_fields(model, weight_data, field, true, writer);
            rp_proto_close(writer, graph);
        } else if (!is_graph || number != RP_ONNX_GRAPH_INITIALIZER ||
                   !rewrite_initializer(model, weight_data, field, writer)) {
            rp_proto_write_raw(writer, start, (size_t)(message.data - start));
        }
    }
}

rp_status rp_onnx_rewrite(const rp_model *model, const void *const *weight_data,
                          rp_proto_writer *writer)
{
    bool is_damaged = false;
    rewrite_fields(model, weight_data, (rp_proto){model->bytes, model->size, &is_damaged}, false,
                   writer);
    return rp_proto_writer_check(writer);
}
