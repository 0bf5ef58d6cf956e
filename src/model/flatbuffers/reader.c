#include "model/flatbuffers/reader.h"

#include <string.h>

#include "base/dtype.h"

enum {
    OFFSET_SIZE = 4,
    MOST_SHARING = 16,
};

static const uint8_t *bytes_at(rp_flat_reader *reader, uint64_t position, uint64_t size)
{
    if (position <= reader->size && size <= reader->size - position)
        return reader->bytes + position;
    reader->is_damaged = true;
    return NULL;
}

int64_t rp_flat_integer_at(rp_flat_reader *reader, uint64_t position, rp_dtype type)
{
    const uint8_t *bytes = bytes_at(reader, position, rp_dtype_size(type));
    if (bytes && reader->unread &&
        rp_weight_file_fetch(reader->unread, bytes, rp_dtype_size(type)) != RP_OK) {
        reader->is_damaged = true;
        return 0;
    }
    return bytes ? rp_load_integer(type, bytes, 0) : 0;
}

double rp_flat_real_at(rp_flat_reader *reader, uint64_t position, rp_dtype type)
{
    const uint8_t *bytes = bytes_at(reader, position, rp_dtype_size(type));
    return bytes ? rp_load_real(type, bytes, 0) : 0;
}

// Returns where the offset that is stored at `position` leads, or 0 if that is 0.
static uint64_t follow(rp_flat_reader *reader, uint64_t position)
{
    return position ? position + (uint64_t)rp_flat_integer_at(reader, position, RP_UINT32) : 0;
}

// A table starts with the distance back to its list of fields.
static uint64_t find_list(rp_flat_table table)
{
    return table.position - (uint64_t)rp_flat_integer_at(table.reader, table.position, RP_INT32);
}

// Returns where a field is stored, or 0.
static uint64_t find_field(rp_flat_table table, int field)
{
    if (!table.position)
        return 0;
    uint64_t list = find_list(table);
    int64_t entry = 4 + 2 * field;
    if (entry + 2 > rp_flat_integer_at(table.reader, list, RP_UINT16))
        return 0;
    int64_t distance = rp_flat_integer_at(table.reader, list + (uint64_t)entry, RP_UINT16);
    return distance ? table.position + (uint64_t)distance : 0;
}

rp_flat_table rp_flat_root(rp_flat_reader *reader)
{
    return (rp_flat_table){reader, (uint64_t)rp_flat_integer_at(reader, 0, RP_UINT32)};
}

int64_t rp_flat_integer(rp_flat_table table, int field, rp_dtype type, int64_t if_absent)
{
    uint64_t position = find_field(table, field);
    return position ? rp_flat_integer_at(table.reader, position, type) : if_absent;
}

float rp_flat_float(rp_flat_table table, int field)
{
    uint64_t position = find_field(table, field);
    return position ? (float)rp_flat_real_at(table.reader, position, RP_FLOAT32) : 0;
}

rp_flat_table rp_flat_child(rp_flat_table table, int field)
{
    return (rp_flat_table){table.reader, follow(table.reader, find_field(table, field))};
}

rp_flat_vector rp_flat_array(rp_flat_table table, int field, rp_dtype type)
{
    uint64_t position = rp_flat_child(table, field).position;
    if (!position)
        return (rp_flat_vector){0};
    uint64_t count = (uint64_t)rp_flat_integer_at(table.reader, position, RP_UINT32);
    const uint8_t *data =
        bytes_at(table.reader, position + OFFSET_SIZE, count * rp_dtype_size(type));
    return (rp_flat_vector){data, data ? (size_t)count : 0};
}

rp_flat_vector rp_flat_claim(rp_flat_table table, int field, rp_dtype type)
{
    rp_flat_reader *reader = table.reader;
    rp_flat_vector vector = rp_flat_array(table, field, type);
    reader->claimed += vector.count * rp_dtype_size(type);
    if (reader->claimed / MOST_SHARING <= reader->size)
        return vector;
    reader->is_damaged = true;
    return (rp_flat_vector){0};
}

size_t rp_flat_child_count(rp_flat_table table, int field)
{
    return rp_flat_array(table, field, RP_UINT32).count;
}

rp_flat_table rp_flat_child_at(rp_flat_table table, int field, size_t index)
{
    rp_flat_reader *reader = table.reader;
    rp_flat_vector offsets = rp_flat_array(table, field, RP_UINT32);
    if (index >= offsets.count) {
        reader->is_damaged = true;
        return (rp_flat_table){reader, 0};
    }
    uint64_t entry = (uint64_t)(offsets.data - reader->bytes) + index * OFFSET_SIZE;
    return (rp_flat_table){reader, follow(reader, entry)};
}

size_t rp_flat_offset(rp_flat_table table, int field)
{
    uint64_t position = find_field(table, field);
    return position ? (size_t)(position - table.position) : 0;
}

const uint8_t *rp_flat_struct(rp_flat_table table, int field, size_t size)
{
    uint64_t position = find_field(table, field);
    return position ? bytes_at(table.reader, position, size) : NULL;
}

void rp_flat_table_bytes(rp_flat_table table, rp_flat_vector *out_list, rp_flat_vector *out_body)
{
    uint64_t list = find_list(table), starts[] = {list, table.position};
    rp_flat_vector *parts[] = {out_list, out_body};
    for (size_t i = 0; i < 2; i++) { // The list starts with both sizes.
        size_t size = (size_t)rp_flat_integer_at(table.reader, list + 2 * i, RP_UINT16);
        const uint8_t *data = bytes_at(table.reader, starts[i], size);
        *parts[i] = (rp_flat_vector){data, data ? size : 0};
    }
}
