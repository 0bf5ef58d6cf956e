#include "model/onnx/protobuf.h"

#include <string.h>

static bool give_up(rp_proto *proto)
{
    *proto->damaged = true;
    proto->size = 0;
    return false;
}

bool rp_proto_take_varint(rp_proto *run, uint64_t *out_value)
{
    *out_value = 0;
    if (run->size == 0)
        return false;
    for (int shift = 0; shift < 64 && run->size; shift += 7) {
        uint8_t byte = *run->data++;
        run->size--;
        *out_value |= (uint64_t)(byte & 0x7f) << shift;
        if (byte < 0x80)
            return true;
    }
    return give_up(run);
}

// Leaves `message` at a field's payload.
static bool measure_payload(rp_proto *message, uint64_t wire_type, uint64_t *out_size)
{
    rp_proto rest = *message;
    switch (wire_type) {
    case WIRE_BYTES: return rp_proto_take_varint(message, out_size);
    case WIRE_FIXED32: *out_size = 4; return true;
    case WIRE_FIXED64: *out_size = 8; return true;
    case WIRE_VARINT:
        if (!rp_proto_take_varint(&rest, out_size))
            return false;
        *out_size = message->size - rest.size;
        return true;
    default: return false;
    }
}

bool rp_proto_take_field(rp_proto *message, uint64_t *out_number, rp_proto *out_field)
{
    uint64_t tag, size;
    if (!rp_proto_take_varint(message, &tag))
        return false;
    if (tag >> 3 == 0 || !measure_payload(message, tag & 7, &size) || size > message->size)
        return give_up(message);
    *out_number = tag >> 3;
    *out_field = (rp_proto){message->data, (size_t)size, message->damaged};
    message->data += size;
    message->size -= (size_t)size;
    return true;
}

bool rp_proto_take_numbered(rp_proto *message, uint32_t number, rp_proto *out_field)
{
    uint64_t found;
    for (rp_proto field; rp_proto_take_field(message, &found, &field);) {
        if (found == number) {
            *out_field = field;
            return true;
        }
    }
    return false;
}

size_t rp_proto_count(rp_proto message, uint32_t number)
{
    size_t count = 0;
    for (rp_proto field; rp_proto_take_numbered(&message, number, &field);)
        count++;
    return count;
}

rp_proto rp_proto_field(rp_proto message, uint32_t number)
{
    rp_proto last = {.damaged = message.damaged};
    while (rp_proto_take_numbered(&message, number, &last))
        continue;
    return last;
}

int64_t rp_proto_integer(rp_proto message, uint32_t number)
{
    rp_proto field = rp_proto_field(message, number);
    uint64_t value;
    rp_proto_take_varint(&field, &value);
    return (int64_t)value;
}

size_t rp_proto_integers(rp_proto message, uint32_t number, int64_t *values, size_t capacity)
{
    size_t count = 0;
    for (rp_proto run; rp_proto_take_numbered(&message, number, &run);) {
        for (uint64_t value; rp_proto_take_varint(&run, &value); count++) {
            if (count < capacity)
                values[count] = (int64_t)value;
        }
    }
    return count;
}

size_t rp_proto_join(rp_proto message, uint32_t number, void *bytes)
{
    size_t size = 0;
    for (rp_proto run; rp_proto_take_numbered(&message, number, &run); size += run.size) {
        if (bytes)
            memcpy((uint8_t *)bytes + size, run.data, run.size);
    }
    return size;
}

bool rp_proto_is_text(rp_proto field, const char *text)
{
    return field.size == strlen(text) && (!field.size || memcmp(field.data, text, field.size) == 0);
}
