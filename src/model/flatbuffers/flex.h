// A bounds-checked reader of the FlexBuffers maps that hold TFLite's custom options. Damage is
// noted as in reader.h.
#ifndef RP_MODEL_FLATBUFFERS_FLEX_H
#define RP_MODEL_FLATBUFFERS_FLEX_H

#include "model/flatbuffers/reader.h"

// Returns the number or bool under `key`, or `if_absent`.
double rp_flex_number(rp_flat_reader *map, const char *key, double if_absent);

// Returns the typed vector of integers under `key`, and gives their type. It is empty if absent.
rp_flat_vector rp_flex_integers(rp_flat_reader *map, const char *key, rp_dtype *out_dtype);

// These list a map's entries. A text is the map's own. One of over 4,096 bytes counts as damage.
size_t rp_flex_entry_count(rp_flat_reader *map);
const char *rp_flex_key(rp_flat_reader *map, size_t entry);

// The number of elements in an entry's vector. A single value counts as a vector of one.
size_t rp_flex_length(rp_flat_reader *map, size_t entry);

typedef struct rp_flex_element {
    rp_dtype dtype; // It is int64 for any integer or bool, float64 for any float, or else unknown.
    int64_t integer;
    double real;      // An integer has this too.
    const char *text; // Only a string has this.
} rp_flex_element;

rp_flex_element rp_flex_element_at(rp_flat_reader *map, size_t entry, size_t index);

#endif
