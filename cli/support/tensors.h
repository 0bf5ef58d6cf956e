// Shapes and host tensors. Text lies in scratch memory.
#ifndef CLI_SUPPORT_TENSORS_H
#define CLI_SUPPORT_TENSORS_H

#include <stdbool.h>

#include "redpoll/model.h"
#include "redpoll/tensor.h"

bool is_float(rp_dtype dtype);

// These give text such as "1x3x224x224" or "scalar". A port's open dimensions are their symbols, or
// "?".
const char *shape_text(size_t rank, const int64_t *shape);
const char *tensor_shape_text(const rp_tensor *tensor);
const char *port_shape_text(const rp_port *port);

// Multiplies the dimensions that are not open. Returns false if that overflows.
bool count_elements(size_t rank, const int64_t *shape, size_t *out_count);

// Creates a tensor of `count` zeros in the port's shape, of which one dimension may be open.
// Returns the problem if the count does not fit that shape, or else NULL.
const char *create_for_count(const rp_port *port, rp_dtype dtype, size_t count,
                             rp_tensor **out_tensor);

// In a file any byte but 0 is true, and the library takes only 1. Other types stay as they are.
void settle_bools(rp_tensor *tensor);

// Returns a new float64 tensor.
rp_tensor *as_doubles(const rp_tensor *tensor);

// Returns a new reference to the floats that a quantised port's integers stand for, or to `tensor`
// itself if the port has no scale.
rp_tensor *dequantise(rp_tensor *tensor, const rp_port *port);

// Converts between floating-point types or between integer types, and releases `source`. Returns
// the problem if the types are of different kinds or a value does not fit, or else NULL.
const char *convert_within_kind(rp_tensor *source, rp_dtype dtype, rp_tensor **out_tensor);

typedef struct number_text {
    char text[32];
} number_text;

// Returns a new tensor of the same values, as float32, float64, int64 or uint64.
rp_tensor *widen(const rp_tensor *tensor);

// Formats an element of a tensor of one of those types, so that it reads back exactly.
number_text element_text(const rp_tensor *wide, size_t index);

#endif
