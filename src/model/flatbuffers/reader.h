// A bounds-checked reader of FlatBuffers.
//
// A read that would leave the bytes marks the reader as damaged and gives zero, or an empty table
// or vector, so a caller can read on and check once.
#ifndef RP_MODEL_FLATBUFFERS_READER_H
#define RP_MODEL_FLATBUFFERS_READER_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "graph/constants/weight_file.h"
#include "redpoll/tensor.h"

typedef struct rp_flat_reader {
    const uint8_t *bytes;
    size_t size;
    bool is_damaged;
    uint64_t claimed; // The bytes that rp_flat_claim() has counted.
    // If the bytes are those of a file that has not been read yet, each integer is fetched from it.
    rp_weight_file *unread;
} rp_flat_reader;

// A table or vector at position 0 is absent: all its fields have their defaults.
typedef struct rp_flat_table {
    rp_flat_reader *reader;
    uint64_t position;
} rp_flat_table;

typedef struct rp_flat_vector {
    const uint8_t *data; // It need not be aligned.
    size_t count;
} rp_flat_vector;

// These read one number, at a position from the start of the bytes.
int64_t rp_flat_integer_at(rp_flat_reader *reader, uint64_t position, rp_dtype type);
double rp_flat_real_at(rp_flat_reader *reader, uint64_t position, rp_dtype type);

rp_flat_table rp_flat_root(rp_flat_reader *reader);

// Fields are numbered from 0, in the schema's order. `type` is that of a scalar or an element.
int64_t rp_flat_integer(rp_flat_table table, int field, rp_dtype type, int64_t if_absent);
float rp_flat_float(rp_flat_table table, int field);
rp_flat_table rp_flat_child(rp_flat_table table, int field);
rp_flat_vector rp_flat_array(rp_flat_table table, int field, rp_dtype type);

// Reads a vector that the caller will copy or walk. Tables may share a vector, so a small file
// could ask for any amount of such work. Claiming far more than the file holds counts as damage.
rp_flat_vector rp_flat_claim(rp_flat_table table, int field, rp_dtype type);

// These read a vector of tables.
size_t rp_flat_child_count(rp_flat_table table, int field);
rp_flat_table rp_flat_child_at(rp_flat_table table, int field, size_t index);

// Returns how far into its table a field is stored, or 0 if it is absent.
size_t rp_flat_offset(rp_flat_table table, int field);

// Returns the `size` bytes of a field that is a struct, or NULL.
const uint8_t *rp_flat_struct(rp_flat_table table, int field, size_t size);

// Gives the bytes of a table's list of fields, and its own.
void rp_flat_table_bytes(rp_flat_table table, rp_flat_vector *out_list, rp_flat_vector *out_body);

#endif
