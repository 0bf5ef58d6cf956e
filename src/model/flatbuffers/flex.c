#include "model/flatbuffers/flex.h"

#include <string.h>

#include "base/numbers.h"

// FlexBuffers are read from their end. A type byte has a kind and, in its low bits, a width.
enum {
    FLEX_INT = 1,
    FLEX_UINT,
    FLEX_FLOAT,
    FLEX_KEY,
    FLEX_STRING,
    FLEX_MAP = 9,
    FLEX_VECTOR, // Each of its elements has a type of its own.
    FLEX_INTS,   // The vectors of the first five kinds follow in their order.
    FLEX_UINTS,
    FLEX_INT_PAIR = 16, // The vectors of 2, 3 and 4 numbers of each kind store no length.
    FLEX_FLOAT_QUADRUPLE = 24,
    FLEX_BOOL = 26,
    FLEX_BOOLS = 36,
};

enum {
    WIDEST = 8,
    LONGEST_TEXT = 4096,
};

static const rp_dtype number_types[][WIDEST + 1] = {
    [FLEX_INT] = {[1] = RP_INT8, [2] = RP_INT16, [4] = RP_INT32, [8] = RP_INT64},
    [FLEX_UINT] = {[1] = RP_UINT8, [2] = RP_UINT16, [4] = RP_UINT32, [8] = RP_UINT64},
    [FLEX_FLOAT] = {[4] = RP_FLOAT32, [8] = RP_FLOAT64},
};

typedef struct value {
    uint64_t position, width; // The width is 0 if there is no such value.
    int64_t type;             // Its lowest two bits give the width of what it points to.
} value;

typedef struct vector {
    uint64_t start, width, count;
    int64_t kind; // It is that of the elements, or 0 if their types follow them.
} vector;

// Returns an unknown type if the value is no number.
static rp_dtype number_type(int64_t kind, uint64_t width)
{
    kind = kind == FLEX_BOOL ? FLEX_UINT : kind;
    return kind <= FLEX_FLOAT && width <= WIDEST ? number_types[kind][width] : RP_DTYPE_UNKNOWN;
}

static double read_number(rp_flat_reader *map, uint64_t position, int64_t kind, uint64_t width)
{
    rp_dtype dtype = number_type(kind, width);
    map->is_damaged |= dtype == RP_DTYPE_UNKNOWN;
    return map->is_damaged ? 0 : rp_flat_real_at(map, position, dtype);
}

static uint64_t read_size(rp_flat_reader *map, uint64_t position, uint64_t width)
{
    double size = read_number(map, position, FLEX_UINT, width);
    map->is_damaged |= size > (double)map->size;
    return map->is_damaged ? 0 : (uint64_t)size;
}

// Offsets point backward.
static uint64_t follow(rp_flat_reader *map, uint64_t position, uint64_t width)
{
    return position - read_size(map, position, width);
}

// The length is limited because every text of a map could be the same long one.
static const char *read_text(rp_flat_reader *map, uint64_t position, uint64_t width)
{
    uint64_t start = follow(map, position, width);
    size_t room = start < map->size ? (size_t)RP_MIN(map->size - start, LONGEST_TEXT + 1) : 0;
    map->is_damaged |= !room || !memchr(map->bytes + start, 0, room);
    return map->is_damaged ? "" : (const char *)map->bytes + start;
}

// A map is a vector of its values. A single value is taken as a vector of itself.
static vector open_vector(rp_flat_reader *map, value v)
{
    int64_t kind = v.type >> 2;
    if ((kind < FLEX_MAP || kind > FLEX_FLOAT_QUADRUPLE) && kind != FLEX_BOOLS)
        return (vector){v.position, v.width, kind != 0, kind};
    vector result = {follow(map, v.position, v.width), 1U << (v.type & 3)};
    if (kind >= FLEX_INT_PAIR && kind != FLEX_BOOLS) {
        result.count = 2 + (uint64_t)(kind - FLEX_INT_PAIR) / 3;
        result.kind = FLEX_INT + (kind - FLEX_INT_PAIR) % 3;
    } else {
        result.count = read_size(map, result.start - result.width, result.width);
        result.kind = kind > FLEX_VECTOR ? kind - FLEX_VECTOR : 0;
    }
    return result;
}

static value element_of(rp_flat_reader *map, vector v, uint64_t index)
{
    uint64_t types = v.start + v.count * v.width;
    return (value){v.start + index * v.width, v.width,
                   v.kind ? v.kind << 2 : rp_flat_integer_at(map, types + index, RP_UINT8)};
}

static vector open_root(rp_flat_reader *map)
{
    uint64_t width = (uint64_t)rp_flat_integer_at(map, map->size - 1, RP_UINT8);
    int64_t type = rp_flat_integer_at(map, map->size - 2, RP_UINT8);
    map->is_damaged |= type >> 2 != FLEX_MAP;
    return map->is_damaged ? (vector){0}
                           : open_vector(map, (value){map->size - 2 - width, width, type});
}

size_t rp_flex_entry_count(rp_flat_reader *map)
{
    return (size_t)open_root(map).count;
}

// The offset and the width of a map's keys come before its length.
const char *rp_flex_key(rp_flat_reader *map, size_t entry)
{
    vector values = open_root(map);
    uint64_t key_width = read_size(map, values.start - 2 * values.width, values.width);
    uint64_t keys = follow(map, values.start - 3 * values.width, values.width);
    return read_text(map, keys + entry * key_width, key_width);
}

static value find(rp_flat_reader *map, const char *key)
{
    vector values = open_root(map);
    for (size_t i = 0; i < values.count && !map->is_damaged; i++) {
        if (strcmp(rp_flex_key(map, i), key) == 0)
            return element_of(map, values, i);
    }
    return (value){0};
}

double rp_flex_number(rp_flat_reader *map, const char *key, double if_absent)
{
    value v = find(map, key);
    return v.width ? read_number(map, v.position, v.type >> 2, v.width) : if_absent;
}

rp_flat_vector rp_flex_integers(rp_flat_reader *map, const char *key, rp_dtype *out_dtype)
{
    value found = find(map, key);
    *out_dtype = RP_UINT8;
    if (!found.width)
        return (rp_flat_vector){0};
    vector v = open_vector(map, found);
    map->is_damaged |= (found.type >> 2 != FLEX_INTS && found.type >> 2 != FLEX_UINTS) ||
                       v.start > map->size || v.count > (map->size - v.start) / v.width;
    if (map->is_damaged)
        return (rp_flat_vector){0};
    *out_dtype = number_type(v.kind, v.width);
    return (rp_flat_vector){map->bytes + v.start, (size_t)v.count};
}

static vector open_entry(rp_flat_reader *map, size_t entry)
{
    return open_vector(map, element_of(map, open_root(map), entry));
}

size_t rp_flex_length(rp_flat_reader *map, size_t entry)
{
    return (size_t)open_entry(map, entry).count;
}

rp_flex_element rp_flex_element_at(rp_flat_reader *map, size_t entry, size_t index)
{
    value v = element_of(map, open_entry(map, entry), index);
    int64_t kind = v.type >> 2;
    if (kind == FLEX_KEY || kind == FLEX_STRING)
        return (rp_flex_element){.text = read_text(map, v.position, v.width)};
    rp_dtype dtype = number_type(kind, v.width);
    if (dtype == RP_DTYPE_UNKNOWN)
        return (rp_flex_element){0};
    double real = rp_flat_real_at(map, v.position, dtype);
    if (kind == FLEX_FLOAT)
        return (rp_flex_element){RP_FLOAT64, .real = real};
    return (rp_flex_element){RP_INT64, rp_flat_integer_at(map, v.position, dtype), real};
}
