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

static int64_t integer_at(rp_flat_reader *reader, uint64_t position, rp_dtype type)
{
    const uint8_t *bytes = bytes_at(reader, position, rp_dtype_size(type));
    if (bytes && reader->unread &&
        rp_weight_file_fetch(reader->unread, bytes, rp_dtype_size(type)) != RP_OK) {
        reader->is_damaged = true;
        return 0;
    }
    return bytes ? rp_load_integer(type, bytes, 0) : 0;
}

static double real_at(rp_flat_reader *reader, uint64_t position, rp_dtype type)
{
    const uint8_t *bytes = bytes_at(reader, position, rp_dtype_size(type));
    return bytes ? rp_load_real(type, bytes, 0) : 0;
}

// Returns where the offset that is stored at `position` leads, or 0 if that is 0.
static uint64_t follow(rp_flat_reader *reader, uint64_t position)
{
    return position ? position + (uint64_t)integer_at(reader, position, RP_UINT32) : 0;
}

// A table starts with the distance back to its list of fields.
static uint64_t find_list(rp_flat_table table)
{
    return table.position - (uint64_t)integer_at(table.reader, table.position, RP_INT32);
}

// Returns where a field is stored, or 0.
static uint64_t find_field(rp_flat_table table, int field)
{
    if (!table.position)
        return 0;
    uint64_t list = find_list(table);
    int64_t entry = 4 + 2 * field;
    if (entry + 2 > integer_at(table.reader, list, RP_UINT16))
        return 0;
    int64_t distance = integer_at(table.reader, list + (uint64_t)entry, RP_UINT16);
    return distance ? table.position + (uint64_t)distance : 0;
}

rp_flat_table rp_flat_root(rp_flat_reader *reader)
{
    return (rp_flat_table){reader, (uint64_t)integer_at(reader, 0, RP_UINT32)};
}

int64_t rp_flat_integer(rp_flat_table table, int field, rp_dtype type, int64_t if_absent)
{
    uint64_t position = find_field(table, field);
    return position ? integer_at(table.reader, position, type) : if_absent;
}

float rp_flat_float(rp_flat_table table, int field)
{
    uint64_t position = find_field(table, field);
    return position ? (float)real_at(table.reader, position, RP_FLOAT32) : 0;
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
    uint64_t count = (uint64_t)integer_at(table.reader, position, RP_UINT32);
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
        size_t size = (size_t)integer_at(table.reader, list + 2 * i, RP_UINT16);
        const uint8_t *data = bytes_at(table.reader, starts[i], size);
        *parts[i] = (rp_flat_vector){data, data ? size : 0};
    }
}

// FlexBuffers are read from their end. A type byte has a kind and, in its low bits, a width.
enum {
    FLEX_INT = 1,
    FLEX_UINT = 2,
    FLEX_FLOAT = 3,
    FLEX_MAP = 9,
    FLEX_INTS = 11,
    FLEX_UINTS = 12,
    FLEX_BOOL = 26,
    FLEX_WIDEST = 8
};

static const rp_dtype flex_types[][FLEX_WIDEST + 1] = {
    [FLEX_INT] = {[1] = RP_INT8, [2] = RP_INT16, [4] = RP_INT32, [8] = RP_INT64},
    [FLEX_UINT] = {[1] = RP_UINT8, [2] = RP_UINT16, [4] = RP_UINT32, [8] = RP_UINT64},
    [FLEX_FLOAT] = {[4] = RP_FLOAT32, [8] = RP_FLOAT64},
};

static double flex_scalar(rp_flat_reader *reader, uint64_t position, int64_t kind, uint64_t width)
{
    kind = kind == FLEX_BOOL ? FLEX_UINT : kind;
    if (kind <= FLEX_FLOAT && width <= FLEX_WIDEST && flex_types[kind][width])
        return real_at(reader, position, flex_types[kind][width]);
    reader->is_damaged = true;
    return 0;
}

static uint64_t flex_size(rp_flat_reader *reader, uint64_t position, uint64_t width)
{
    double size = flex_scalar(reader, position, FLEX_UINT, width);
    reader->is_damaged = reader->is_damaged || size > (double)reader->size;
    return reader->is_damaged ? 0 : (uint64_t)size;
}

// Offsets point backward.
static uint64_t flex_follow(rp_flat_reader *reader, uint64_t position, uint64_t width)
{
    return position - flex_size(reader, position, width);
}

typedef struct flex_entry {
    uint64_t position, width; // The width is 0 if there is no such entry.
    int64_t type;             // Its lowest two bits give the width of what it points to.
} flex_entry;

static flex_entry flex_find(rp_flat_reader *map, const char *key)
{
    uint64_t root_width = (uint64_t)integer_at(map, map->size - 1, RP_UINT8);
    int64_t root_type = integer_at(map, map->size - 2, RP_UINT8);
    map->is_damaged = map->is_damaged || root_type >> 2 != FLEX_MAP;

    // A map's values follow the offset and width of its keys, and its size. Their types come after
    // them.
    uint64_t width = 1U << (root_type & 3);
    uint64_t values = flex_follow(map, map->size - 2 - root_width, root_width);
    uint64_t count = flex_size(map, values - width, width);
    uint64_t key_width = flex_size(map, values - 2 * width, width);
    uint64_t keys = flex_follow(map, values - 3 * width, width);

    size_t key_size = strlen(key) + 1;
    for (uint64_t i = 0; i < count && !map->is_damaged; i++) {
        uint64_t text = flex_follow(map, keys + i * key_width, key_width);
        if (text > map->size || key_size > map->size - text ||
            memcmp(map->bytes + text, key, key_size) != 0)
            continue;
        int64_t type = integer_at(map, values + count * width + i, RP_UINT8);
        return (flex_entry){values + i * width, width, type};
    }
    return (flex_entry){0};
}

double rp_flex_number(rp_flat_reader *map, const char *key, double if_absent)
{
    flex_entry entry = flex_find(map, key);
    return entry.width ? flex_scalar(map, entry.position, entry.type >> 2, entry.width) : if_absent;
}

rp_flat_vector rp_flex_integers(rp_flat_reader *map, const char *key, rp_dtype *out_dtype)
{
    flex_entry entry = flex_find(map, key);
    int64_t kind = entry.type >> 2;
    uint64_t width = 1U << (entry.type & 3);
    *out_dtype = flex_types[kind == FLEX_INTS ? FLEX_INT : FLEX_UINT][width];
    if (!entry.width)
        return (rp_flat_vector){0};
    uint64_t start = flex_follow(map, entry.position, entry.width);
    uint64_t count = flex_size(map, start - width, width);
    map->is_damaged = map->is_damaged || (kind != FLEX_INTS && kind != FLEX_UINTS) ||
                      start > map->size || count > (map->size - start) / width;
    return map->is_damaged ? (rp_flat_vector){0}
                           : (rp_flat_vector){map->bytes + start, (size_t)count};
}
