// Writing FlatBuffers from the front. Offsets point forward, so a parent is written first, and each
// child then fills in the *link* that leads to it: the position of a field or of a vector's
// element.
#ifndef RP_MODEL_FLATBUFFERS_WRITER_H
#define RP_MODEL_FLATBUFFERS_WRITER_H

#include "model/flatbuffers/reader.h"

// A zeroed struct is empty. Once memory has run out, calls do nothing.
typedef struct rp_flat_writer {
    uint8_t *bytes;
    size_t size, capacity;
    bool has_failed;
} rp_flat_writer;

// Writes the file's header, and returns the link to its root.
size_t rp_flat_write_header(rp_flat_writer *writer, const char signature[4]);

// Returns the position of a table whose fields are absent. None is wider than four bytes.
size_t rp_flat_write_table(rp_flat_writer *writer, size_t link, int field_count);

// Makes a field present, and returns it as a link. The second sets it to a number.
size_t rp_flat_link(rp_flat_writer *writer, size_t table, int field);
void rp_flat_write_integer(rp_flat_writer *writer, size_t table, int field, int64_t value);

// Returns the position of the first element. With no `data`, they are zero.
size_t rp_flat_write_vector(rp_flat_writer *writer, size_t link, const void *data, size_t count,
                            size_t element_size);
void rp_flat_write_word(rp_flat_writer *writer, size_t position, int64_t value);

// Copies another file's table, and returns its position. The caller fills in any links that it has,
// which are as far into the copy as rp_flat_offset() says.
size_t rp_flat_copy_table(rp_flat_writer *writer, size_t link, rp_flat_table table);

#endif
