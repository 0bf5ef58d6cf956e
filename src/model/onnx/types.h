// ONNX's element types, and how each is held.
//
// A type has a stored form, which is what files and a model's ports have, and a working form, in
// which operators compute. Floats of fewer than 32 bits work as float32. Types of fewer than 8 bits
// are stored one to a byte, and the small floats as their bits in a uint8.
#ifndef RP_MODEL_ONNX_TYPES_H
#define RP_MODEL_ONNX_TYPES_H

#include "graph/build/builder.h"

// What a small float does with its largest codes.
typedef enum rp_onnx_specials {
    RP_SPECIALS_NONE,          // All are numbers.
    RP_SPECIALS_IEEE,          // Infinities and NaNs.
    RP_SPECIALS_NAN,           // All ones is NaN.
    RP_SPECIALS_UNSIGNED_ZERO, // Minus zero is NaN.
} rp_onnx_specials;

typedef struct rp_onnx_type {
    const char *name;
    rp_dtype stored; // It is RP_DTYPE_UNKNOWN if Redpoll cannot hold the type.
    rp_dtype working;
    int bits;
    // These fields describe a float of 8 bits or fewer.
    int exponent_bits, mantissa_bits, bias;
    rp_onnx_specials specials;
} rp_onnx_type;

// Finds a type by its number in TensorProto.DataType, or by an rp_dtype. It never returns NULL.
const rp_onnx_type *rp_onnx_type_of(int64_t number);

// The range of an integer type.
int64_t rp_onnx_type_min(const rp_onnx_type *type);
int64_t rp_onnx_type_max(const rp_onnx_type *type);

// Each takes a tensor of `type` in either form.
rp_view rp_onnx_to_working(rp_builder *b, rp_view x, const rp_onnx_type *type);
rp_view rp_onnx_to_stored(rp_builder *b, rp_view x, const rp_onnx_type *type);

// How a cast to float8e8m0, which has only powers of two, rounds. Other floats round to even.
typedef enum rp_onnx_rounding {
    RP_ROUND_POWER_UP,
    RP_ROUND_POWER_DOWN,
    RP_ROUND_POWER_NEAREST,
} rp_onnx_rounding;

// Converts as the operator Cast does, from a working form to either form of `type`.
rp_view rp_onnx_convert(rp_builder *b, rp_view x, const rp_onnx_type *type, bool saturate,
                        rp_onnx_rounding rounding);

#endif
