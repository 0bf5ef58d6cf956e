// Writing ONNX: protobuf fields, tensors and ports.
#ifndef RP_MODEL_ONNX_WRITE_WRITER_H
#define RP_MODEL_ONNX_WRITE_WRITER_H

#include "model/model.h"
#include "model/onnx/fields.h"
#include "model/onnx/protobuf.h"

// A zeroed struct is an empty message. Once memory has run out, calls do nothing.
typedef struct rp_proto_writer {
    uint8_t *bytes;
    size_t size, capacity;
    bool has_failed;
} rp_proto_writer;

void rp_proto_write_raw(rp_proto_writer *writer, const void *bytes, size_t size);
void rp_proto_write_integer(rp_proto_writer *writer, uint32_t number, int64_t value);
void rp_proto_write_float(rp_proto_writer *writer, uint32_t number, float value);
void rp_proto_write_bytes(rp_proto_writer *writer, uint32_t number, const void *bytes, size_t size);
void rp_proto_write_text(rp_proto_writer *writer, uint32_t number, const char *text);

// What is written between these two is the message in field `number`.
size_t rp_proto_open(rp_proto_writer *writer, uint32_t number);
void rp_proto_close(rp_proto_writer *writer, size_t opened);

// Fails if memory ran out, or the message is larger than protobuf allows.
rp_status rp_proto_writer_check(const rp_proto_writer *writer);

// Each writes field `number`. `type` is one of TensorProto.DataType, and a port's size of -1 is
// open.
void rp_onnx_write_tensor(rp_proto_writer *writer, uint32_t number, const char *name, int type,
                          const rp_shape *shape, const void *data, size_t size);
void rp_onnx_write_port(rp_proto_writer *graph, uint32_t number, const char *name, int type,
                        size_t rank, const int64_t *shape);

// Writes the attribute of a Constant node.
void rp_onnx_write_value(rp_proto_writer *node, const char *name, int type, const rp_shape *shape,
                         const void *data, size_t size);

#endif
