#include "model/onnx/write/writer.h"

#include <string.h>

#include "base/numbers.h"
#include "model/onnx/document.h"
#include "model/onnx/protobuf.h"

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

void rp_onnx_write_tensor(rp_proto_writer *writer, uint32_t number, const char *name, int type,
                          const rp_shape *shape, const void *data, size_t size)
{
    size_t tensor = rp_proto_open(writer, number);
    for (int axis = 0; axis < shape->rank; axis++)
        rp_proto_write_integer(writer, TENSOR_DIMS, shape->dims[axis]);
    rp_proto_write_integer(writer, TENSOR_TYPE, type);
    rp_proto_write_text(writer, TENSOR_NAME, name);
    rp_proto_write_bytes(writer, TENSOR_RAW, data, size);
    rp_proto_close(writer, tensor);
}

void rp_onnx_write_port(rp_proto_writer *graph, uint32_t number, const char *name, int type,
                        size_t rank, const int64_t *shape)
{
    size_t opened[4] = {rp_proto_open(graph, number)};
    rp_proto_write_text(graph, VALUE_NAME, name);
    opened[1] = rp_proto_open(graph, VALUE_TYPE);
    opened[2] = rp_proto_open(graph, TYPE_TENSOR);
    rp_proto_write_integer(graph, TENSOR_TYPE_ELEMENT, type);
    opened[3] = rp_proto_open(graph, TENSOR_TYPE_SHAPE);
    for (size_t axis = 0; axis < rank; axis++) {
        size_t dim = rp_proto_open(graph, SHAPE_DIM);
        if (shape[axis] >= 0)
            rp_proto_write_integer(graph, DIM_VALUE, shape[axis]);
        rp_proto_close(graph, dim);
    }
    for (size_t i = 0; i < RP_COUNT_OF(opened); i++)
        rp_proto_close(graph, opened[i]);
}

void rp_onnx_write_value(rp_proto_writer *node, const char *name, int type, const rp_shape *shape,
                         const void *data, size_t size)
{
    size_t attribute = rp_proto_open(node, NODE_ATTRIBUTE);
    rp_proto_write_text(node, ATTRIBUTE_NAME, "value");
    rp_proto_write_integer(node, ATTRIBUTE_KIND, RP_ATTRIBUTE_TENSOR);
    rp_onnx_write_tensor(node, ATTRIBUTE_TENSOR, name, type, shape, data, size);
    rp_proto_close(node, attribute);
}
