// Element types: their properties, and reading and writing one element of any of them.
#ifndef RP_BASE_DTYPE_H
#define RP_BASE_DTYPE_H

#include <stdbool.h>
#include <stdint.h>

#include "redpoll/tensor.h"

bool rp_dtype_is_float(rp_dtype dtype);

// The range of an integer type or bool. That of uint64 stops at INT64_MAX.
int64_t rp_dtype_min(rp_dtype dtype);
int64_t rp_dtype_max(rp_dtype dtype);

// Narrowing, here and in the calls below, rounds to nearest with ties to even.
float rp_half_to_float(uint16_t half);
uint16_t rp_float_to_half(float value);

// These read and write element `index` of an array that need not be aligned. A real becomes an
// integer by truncation and saturates, with 0 for NaN. An integer narrows by wrapping. Anything but
// 0 becomes a true bool.
double rp_load_real(rp_dtype dtype, const void *data, int64_t index);
int64_t rp_load_integer(rp_dtype dtype, const void *data, int64_t index);
void rp_store_real(rp_dtype dtype, void *data, int64_t index, double value);
void rp_store_integer(rp_dtype dtype, void *data, int64_t index, int64_t value);

#endif
