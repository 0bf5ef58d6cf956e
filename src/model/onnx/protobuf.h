// Reading the protobuf wire format in place.
//
// No call reads outside its message. Where a message is damaged it just seems to end, and a flag
// that it shares with its parent is set, so a parser checks once.
#ifndef RP_MODEL_ONNX_PROTOBUF_H
#define RP_MODEL_ONNX_PROTOBUF_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum wire_type {
    WIRE_VARINT = 0,
    WIRE_FIXED64 = 1,
    WIRE_BYTES = 2,
    WIRE_FIXED32 = 5,
};

// A message, a string, or a run of numbers. A number that stands alone in a field is a run of one,
// so packed and unpacked lists read alike.
typedef struct rp_proto {
    const uint8_t *data;
    size_t size;
    bool *damaged;
} rp_proto;

// Each takes from the front of its first argument, and is false when there is nothing to take.
bool rp_proto_take_field(rp_proto *message, uint64_t *out_number, rp_proto *out_field);
bool rp_proto_take_numbered(rp_proto *message, uint32_t number, rp_proto *out_field);
bool rp_proto_take_varint(rp_proto *run, uint64_t *out_value);

size_t rp_proto_count(rp_proto message, uint32_t number);

// Returns the last field with this number. If there is none, the result is empty and its `data` is
// NULL.
rp_proto rp_proto_field(rp_proto message, uint32_t number);

// Returns 0 if there is no such field.
int64_t rp_proto_integer(rp_proto message, uint32_t number);

// Stores the first `capacity` numbers of a repeated varint field, and returns how many it has.
size_t rp_proto_integers(rp_proto message, uint32_t number, int64_t *values, size_t capacity);

// Joins the bytes of a repeated field of fixed-width numbers in `bytes`, unless that is NULL, and
// returns their size.
size_t rp_proto_join(rp_proto message, uint32_t number, void *bytes);

bool rp_proto_is_text(rp_proto field, const char *text);

#endif
