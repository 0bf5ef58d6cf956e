#include "model/onnx/types.h"

#include <math.h>

#include "base/dtype.h"
#include "base/numbers.h"
#include "model/common/tensors.h"

static const rp_onnx_type types[] = {
    {"unknown"},
    {"float32", RP_FLOAT32, RP_FLOAT32, 32},
    {"uint8", RP_UINT8, RP_UINT8, 8},
    {"int8", RP_INT8, RP_INT8, 8},
    {"uint16", RP_UINT16, RP_UINT16, 16},
    {"int16", RP_INT16, RP_INT16, 16},
    {"int32", RP_INT32, RP_INT32, 32},
    {"int64", RP_INT64, RP_INT64, 64},
    {"string"},
    {"bool", RP_BOOL, RP_BOOL, 8},
    {"float16", RP_FLOAT16, RP_FLOAT32, 16},
    {"float64", RP_FLOAT64, RP_FLOAT64, 64},
    {"uint32", RP_UINT32, RP_UINT32, 32},
    {"uint64", RP_UINT64, RP_UINT64, 64},
    {"complex64"},
    {"complex128"},
    {"bfloat16", RP_BFLOAT16, RP_FLOAT32, 16},
    {"float8e4m3fn", RP_UINT8, RP_FLOAT32, 8, 4, 3, 7, RP_SPECIALS_NAN},
    {"float8e4m3fnuz", RP_UINT8, RP_FLOAT32, 8, 4, 3, 8, RP_SPECIALS_UNSIGNED_ZERO},
    {"float8e5m2", RP_UINT8, RP_FLOAT32, 8, 5, 2, 15, RP_SPECIALS_IEEE},
    {"float8e5m2fnuz", RP_UINT8, RP_FLOAT32, 8, 5, 2, 16, RP_SPECIALS_UNSIGNED_ZERO},
    {"uint4", RP_UINT8, RP_UINT8, 4},
    {"int4", RP_INT8, RP_INT8, 4},
    {"float4e2m1", RP_UINT8, RP_FLOAT32, 4, 2, 1, 1, RP_SPECIALS_NONE},
    {"float8e8m0", RP_UINT8, RP_FLOAT32, 8, 8, 0, 127, RP_SPECIALS_NAN},
    {"uint2", RP_UINT8, RP_UINT8, 2},
    {"int2", RP_INT8, RP_INT8, 2},
    {"float6e2m3", RP_UINT8, RP_FLOAT32, 6, 2, 3, 1, RP_SPECIALS_NONE},
    {"float6e3m2", RP_UINT8, RP_FLOAT32, 6, 3, 2, 3, RP_SPECIALS_NONE},
};

const rp_onnx_type *rp_onnx_type_of(int64_t number)
{
    return &types[(uint64_t)number < RP_COUNT_OF(types) ? number : 0];
}

int64_t rp_onnx_type_min(const rp_onnx_type *type)
{
    return rp_dtype_min(type->stored) / (1 << RP_MAX(8 - type->bits, 0));
}

int64_t rp_onnx_type_max(const rp_onnx_type *type)
{
    return rp_dtype_max(type->stored) >> RP_MAX(8 - type->bits, 0);
}

// The sign bit of a small float. float8e8m0 has none, and gets one that no code reaches.
static int sign_bit(const rp_onnx_type *type)
{
    return 1 << (type->exponent_bits + type->mantissa_bits);
}

static int largest_finite_code(const rp_onnx_type *type)
{
    int reserved = type->specials == RP_SPECIALS_IEEE ? 1 << type->mantissa_bits
                                                      : type->specials == RP_SPECIALS_NAN;
    return sign_bit(type) - 1 - reserved;
}

// Returns what a code without its sign would stand for, if none were reserved.
static double magnitude(const rp_onnx_type *type, int code)
{
    int one = 1 << type->mantissa_bits;
    int exponent = code / one;
    if (exponent == 0 && type->mantissa_bits)
        return ldexp(code, 1 - type->bias - type->mantissa_bits);
    return ldexp(one + code % one, exponent - type->bias - type->mantissa_bits);
}

static float decode(const rp_onnx_type *type, int code)
{
    int sign = code & sign_bit(type);
    int rest = code & (sign_bit(type) - 1);
    int excess = rest - largest_finite_code(type);
    float value = (float)magnitude(type, rest);
    if (excess > 0)
        value = type->specials == RP_SPECIALS_IEEE && excess == 1 ? INFINITY : NAN;
    if (type->specials == RP_SPECIALS_UNSIGNED_ZERO && sign && !rest)
        value = NAN;
    return sign ? -value : value;
}

rp_view rp_onnx_to_working(rp_builder *b, rp_view x, const rp_onnx_type *type)
{
    if (!x.value || rp_build_dtype(b, x) == type->working)
        return x;
    if (!type->exponent_bits)
        return rp_build_cast(b, x, type->working);

    float values[256];
    for (int code = 0; code < 256; code++)
        values[code] = decode(type, code);
    rp_view table = rp_build_constant(b, RP_FLOAT32, RP_SHAPE(256), values);
    return rp_build_take(b, table, 0, rp_build_cast(b, x, RP_INT32));
}

// Returns the least float32 that rounds to `code` or higher.
static float threshold(const rp_onnx_type *type, int code, rp_onnx_rounding rounding)
{
    double below = magnitude(type, code - 1);
    double middle = (below + magnitude(type, code)) / 2;
    if (type->mantissa_bits)
        return code % 2 ? nextafterf((float)middle, INFINITY) : (float)middle;
    if (rounding == RP_ROUND_POWER_UP)
        return nextafterf((float)below, INFINITY);
    return (float)(rounding == RP_ROUND_POWER_DOWN ? 2 * below : middle);
}

// A binary search for the code of |x|, as int32: it is exact on any device, as logarithms are not.
// What overflows gets the code after the largest finite one.
static rp_view search_code(rp_builder *b, rp_view x, const rp_onnx_type *type,
                           rp_onnx_rounding rounding)
{
    float thresholds[256] = {0};
    int last = largest_finite_code(type) + 1;
    for (int code = 1; code <= last; code++)
        thresholds[code] = threshold(type, code, rounding);
    rp_view table = rp_build_constant(b, RP_FLOAT32, RP_SHAPE(256), thresholds);

    rp_view size = rp_abs(b, x);
    rp_view code = rp_build_integer(b, RP_INT32, 0);
    for (int step = 128; step; step /= 2) {
        rp_view trial = rp_at_most(b, rp_plus(b, code, step), last);
        rp_view reached = rp_less_equal(b, rp_build_take(b, table, 0, trial), size);
        code = rp_select(b, reached, trial, code);
    }
    return code;
}

static rp_view encode(rp_builder *b, rp_view x, const rp_onnx_type *type, bool saturate,
                      rp_onnx_rounding rounding)
{
    x = rp_build_cast(b, x, RP_FLOAT32);
    rp_view code = search_code(b, x, type, rounding);
    if (saturate || type->specials == RP_SPECIALS_NONE)
        code = rp_at_most(b, code, largest_finite_code(type));

    int sign = sign_bit(type);
    int nan_code = sign - 1;
    rp_view is_negative = rp_below(b, x, 0);
    if (type->specials == RP_SPECIALS_UNSIGNED_ZERO)
        is_negative = rp_and(b, is_negative, rp_above(b, code, 0));
    else
        is_negative = rp_or(b, is_negative, rp_below(b, rp_reciprocal(b, x), 0));
    if (type->specials == RP_SPECIALS_UNSIGNED_ZERO || type->specials == RP_SPECIALS_NONE)
        nan_code = sign;

    code = rp_select(b, is_negative, rp_build_with_scalar(b, RP_OP_BIT_OR, code, sign), code);
    code = rp_select(b, rp_is_nan(b, x), rp_like(b, code, nan_code), code);
    return rp_build_cast(b, code, RP_UINT8);
}

rp_view rp_onnx_to_stored(rp_builder *b, rp_view x, const rp_onnx_type *type)
{
    if (!x.value || rp_build_dtype(b, x) == type->stored)
        return x;
    return type->exponent_bits ? encode(b, x, type, false, RP_ROUND_POWER_NEAREST)
                               : rp_build_cast(b, x, type->stored);
}

// An integer keeps its low bits. A float that does not fit is undefined, and gives 0 as it does in
// ONNX's reference.
static rp_view wrap(rp_builder *b, rp_view x, const rp_onnx_type *type)
{
    double least = (double)rp_onnx_type_min(type);
    rp_view raised = rp_plus(b, rp_build_cast(b, x, RP_INT32), -least);
    if (rp_dtype_is_float(rp_build_dtype(b, x))) {
        rp_view fits = rp_equal(b, rp_clamp(b, raised, 0, (1 << type->bits) - 1), raised);
        raised = rp_select(b, fits, raised, rp_like(b, raised, -least));
    }
    rp_view low = rp_build_with_scalar(b, RP_OP_BIT_AND, raised, (1 << type->bits) - 1);
    return rp_build_cast(b, rp_plus(b, low, least), type->stored);
}

rp_view rp_onnx_convert(rp_builder *b, rp_view x, const rp_onnx_type *type, bool saturate,
                        rp_onnx_rounding rounding)
{
    if (!type->stored)
        return rp_build_fail(b, RP_ERROR_UNSUPPORTED, "the type %s is not supported", type->name);
    if (type->exponent_bits)
        return encode(b, x, type, saturate, rounding);
    if (type->bits < 8)
        return wrap(b, x, type);
    // Rounding in place lets the cast fuse with its neighbours.
    if (type->stored == RP_FLOAT16 && rp_build_dtype(b, x) == RP_FLOAT32 &&
        !rp_build_is_constant(b, x))
        return rp_build_unary(b, RP_OP_ROUND_HALF, x);
    return rp_build_cast(b, x, type->stored);
}
