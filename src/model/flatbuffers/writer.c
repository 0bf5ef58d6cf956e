#include "model/flatbuffers/writer.h"

#include <string.h>

#include "base/memory.h"
#include "base/numbers.h"

enum {
    WORD = 4,
    WIDEST_SCALAR = 8,
    DATA_ALIGNMENT = 16,
};

// Adds `size` zeros at a position that is `skew` past a multiple of `alignment`.
static size_t extend(rp_flat_writer *writer, size_t size, size_t alignment, size_t skew)
{
    size_t position = writer->size + (alignment + skew - writer->size % alignment) % alignment;
    writer->has_failed =
        writer->has_failed || !rp_reserve(&writer->bytes, &writer->capacity, position + size, 1);
    writer->size = position + size;
    return position;
}

static void put(rp_flat_writer *writer, size_t position, const void *data, size_t size)
{
    bool is_inside = position <= writer->size && size <= writer->size - position;
    if (!writer->has_failed && data && size && is_inside) // A damaged table may have links outside.
        memcpy(writer->bytes + position, data, size);
}

static void put_short(rp_flat_writer *writer, size_t position, size_t value)
{
    put(writer, position, &(uint16_t){(uint16_t)value}, sizeof(uint16_t));
}

void rp_flat_write_word(rp_flat_writer *writer, size_t position, int64_t value)
{
    put(writer, position, &(uint32_t){(uint32_t)value}, WORD);
}

size_t rp_flat_write_header(rp_flat_writer *writer, const char signature[4])
{
    size_t root = extend(writer, 2 * (size_t)WORD, WORD, 0);
    put(writer, root + WORD, signature, WORD);
    return root;
}

// A table starts with the distance back to its list of fields.
static void tie(rp_flat_writer *writer, size_t link, size_t table, size_t list)
{
    rp_flat_write_word(writer, link, (int64_t)(table - link));
    rp_flat_write_word(writer, table, (int64_t)(table - list));
}

size_t rp_flat_write_table(rp_flat_writer *writer, size_t link, int field_count)
{
    size_t list_size = WORD + 2 * (size_t)field_count, size = WORD + WORD * (size_t)field_count;
    size_t list = extend(writer, list_size, 2, 0), table = extend(writer, size, WORD, 0);
    put_short(writer, list, list_size);
    put_short(writer, list + 2, size);
    tie(writer, link, table, list);
    return table;
}

size_t rp_flat_link(rp_flat_writer *writer, size_t table, int field)
{
    uint32_t distance = 0;
    if (!writer->has_failed)
        memcpy(&distance, writer->bytes + table, WORD);
    size_t offset = WORD + WORD * (size_t)field;
    put_short(writer, table - distance + WORD + 2 * (size_t)field, offset);
    return table + offset;
}

void rp_flat_write_integer(rp_flat_writer *writer, size_t table, int field, int64_t value)
{
    rp_flat_write_word(writer, rp_flat_link(writer, table, field), value);
}

// A zero byte follows the elements, as a string needs.
size_t rp_flat_write_vector(rp_flat_writer *writer, size_t link, const void *data, size_t count,
                            size_t element_size)
{
    size_t size = count * element_size;
    size_t start = extend(writer, WORD + size + 1, DATA_ALIGNMENT, DATA_ALIGNMENT - WORD);
    rp_flat_write_word(writer, link, (int64_t)(start - link));
    rp_flat_write_word(writer, start, (int64_t)count);
    put(writer, start + WORD, data, size);
    return start + WORD;
}

size_t rp_flat_copy_table(rp_flat_writer *writer, size_t link, rp_flat_table table)
{
    rp_flat_vector list, body;
    rp_flat_table_bytes(table, &list, &body);
    size_t list_at = extend(writer, RP_MAX(list.count, WORD), 2, 0);
    size_t body_at =
        extend(writer, RP_MAX(body.count, WORD), WIDEST_SCALAR, table.position % WIDEST_SCALAR);
    put(writer, list_at, list.data, list.count);
    put(writer, body_at, body.data, body.count);
    tie(writer, link, body_at, list_at);
    return body_at;
}
