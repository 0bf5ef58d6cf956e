// Element-wise operators of two or more operands, and casts.
#include <float.h>
#include <math.h>

#include "base/budget.h"
#include "base/dtype.h"
#include "graph/constants/reading.h"
#include "model/onnx/lower/atan2.h"
#include "model/onnx/operators.h"

static bool is_float(const rp_onnx_call *c, rp_view x)
{
    return rp_dtype_is_float(rp_build_dtype(c->b, x));
}

// Returns an input that must have the type of x.
static rp_view input_like(rp_onnx_call *c, size_t input, rp_view x)
{
    rp_view y = rp_onnx_input(c, input);
    rp_dtype expected = rp_build_dtype(c->b, x);
    rp_require(c->b, rp_build_dtype(c->b, y) == expected,
               "expected input %zu to be %s, but it is %s", input, rp_dtype_name(expected),
               rp_dtype_name(rp_build_dtype(c->b, y)));
    return y;
}

// Before opset 7, an attribute says where in x's shape that of y starts.
static rp_view align(rp_onnx_call *c, rp_view x, rp_view y)
{
    if (c->opset >= 7)
        return y;
    bool broadcasts = rp_onnx_int(c, "broadcast", 0);
    int64_t axis = rp_onnx_int(c, "axis", -1);
    while (broadcasts && axis >= 0 && y.shape.rank < x.shape.rank - axis && rp_build_ok(c->b))
        y = rp_unsqueeze(c->b, y, -1);
    return y;
}

static rp_view second(rp_onnx_call *c, rp_view x)
{
    return align(c, x, input_like(c, 1, x));
}

static rp_view lower_binary(rp_onnx_call *c)
{
    rp_view x = rp_onnx_input(c, 0);
    return rp_build_binary(c->b, (rp_op)c->variant, x, second(c, x));
}

enum comparison {
    OR_EQUAL = 1,
    GREATER = 2,
};

static rp_view lower_order(rp_onnx_call *c)
{
    rp_view x = rp_onnx_input(c, 0);
    rp_view y = second(c, x);
    bool is_swapped = c->variant & GREATER;
    return (c->variant & OR_EQUAL ? rp_less_equal : rp_less)(c->b, is_swapped ? y : x,
                                                             is_swapped ? x : y);
}

static rp_view lower_mod(rp_onnx_call *c)
{
    rp_builder *b = c->b;
    rp_view x = rp_onnx_input(c, 0);
    rp_view y = second(c, x);
    bool truncates = rp_onnx_int(c, "fmod", 0);
    return truncates ? rp_build_binary(b, RP_OP_REM, x, y) : rp_modulo(b, x, y);
}

static rp_view lower_pow(rp_onnx_call *c)
{
    rp_builder *b = c->b;
    rp_view x = rp_onnx_input(c, 0);
    rp_view y = align(c, x, rp_onnx_input(c, 1));
    double exponent = rp_real_at(b, y, 0);
    if (is_float(c, x) && y.shape.rank <= x.shape.rank && rp_is_number(b, y, exponent))
        return rp_power(b, x, exponent);
    if (is_float(c, x) || !is_float(c, y))
        return rp_build_binary(b, RP_OP_POW, x, rp_build_cast(b, y, rp_build_dtype(b, x)));

    // A float's error must not show in an integer to a whole power.
    rp_view exact = rp_build_binary(b, RP_OP_POW, x, rp_build_cast(b, y, RP_INT64));
    rp_view is_whole = rp_equal(b, rp_build_unary(b, RP_OP_FLOOR, y), y);
    return rp_select(b, is_whole, exact, rp_build_binary(b, RP_OP_POW, x, y));
}

// The builder's minimum and maximum pass on a NaN only from x.
static rp_view extremum(rp_onnx_call *c, rp_op op, rp_view x, rp_view y)
{
    rp_builder *b = c->b;
    rp_view result = rp_build_binary(b, op, x, y);
    if (!is_float(c, x) || rp_is_number(b, y, rp_real_at(b, y, 0)))
        return result;
    return rp_select(b, rp_equal(b, y, y), result, y);
}

static rp_view lower_fold(rp_onnx_call *c)
{
    rp_op op = (rp_op)c->variant;
    rp_view x = rp_onnx_input(c, 0);
    for (size_t i = 1; i < c->input_count; i++) {
        rp_view y = input_like(c, i, x);
        x = op == RP_OP_ADD ? rp_add(c->b, x, y) : extremum(c, op, x, y);
    }
    return x;
}

static rp_view lower_mean(rp_onnx_call *c)
{
    return rp_over(c->b, lower_fold(c), (double)c->input_count);
}

// Before opset 11 a bound is an attribute, and `fallback` is its default.
static rp_view clip_bound(rp_onnx_call *c, rp_view x, size_t input, const char *name,
                          float fallback)
{
    if (rp_onnx_takes_input(c, input, 11))
        return rp_onnx_has(c, input)
                   ? rp_build_reshape(c->b, input_like(c, input, x), (rp_shape){0})
                   : RP_NO_VIEW;
    return rp_like(c->b, x, rp_onnx_float(c, name, fallback));
}

static rp_view lower_clip(rp_onnx_call *c)
{
    rp_view x = rp_onnx_input(c, 0);
    rp_view low = clip_bound(c, x, 1, "min", -FLT_MAX);
    rp_view high = clip_bound(c, x, 2, "max", FLT_MAX);
    if (low.value && high.value)
        return rp_build_ternary(c->b, RP_OP_CLAMP, x, low, high);
    x = low.value ? extremum(c, RP_OP_MAX, x, low) : x;
    return high.value ? extremum(c, RP_OP_MIN, x, high) : x;
}

static rp_view lower_prelu(rp_onnx_call *c)
{
    rp_view x = rp_onnx_input(c, 0);
    rp_view slope = input_like(c, 1, x);
    if (c->opset < 7 && slope.shape.rank == 1 && x.shape.rank > 1)
        slope = rp_along(c->b, slope, 1, x.shape.rank);
    return rp_build_binary(c->b, RP_OP_PRELU, x, rp_build_broadcast(c->b, slope, x.shape));
}

static rp_view lower_where(rp_onnx_call *c)
{
    rp_view angle = rp_onnx_lower_as_atan2(c);
    if (angle.value)
        return angle;
    rp_view x = rp_onnx_input(c, 1);
    return rp_select(c->b, rp_onnx_input(c, 0), x, input_like(c, 2, x));
}

static rp_view complement(rp_builder *b, rp_view x)
{
    return rp_build_binary(b, RP_OP_BIT_XOR, x, rp_build_integer(b, rp_build_dtype(b, x), -1));
}

static rp_view lower_bitwise_not(rp_onnx_call *c)
{
    return complement(c->b, rp_onnx_input(c, 0));
}

static rp_view lower_bit_shift(rp_onnx_call *c)
{
    rp_builder *b = c->b;
    rp_view x = rp_onnx_input(c, 0);
    rp_view y = second(c, x);
    rp_onnx_required(c, "direction", RP_ATTRIBUTE_STRING);
    if (rp_onnx_choice(c, "direction", "RIGHT LEFT"))
        return rp_build_binary(b, RP_OP_SHIFT_LEFT, x, y);
    rp_view shifted = rp_build_binary(b, RP_OP_SHIFT_RIGHT, x, y);
    if (rp_dtype_min(rp_build_dtype(b, x)) == 0)
        return shifted;
    rp_view signed_shift =
        complement(b, rp_build_binary(b, RP_OP_SHIFT_RIGHT, complement(b, x), y));
    return rp_select(b, rp_below(b, x, 0), signed_shift, shifted);
}

static rp_view lower_is_nan(rp_onnx_call *c)
{
    return rp_is_nan(c->b, rp_onnx_input(c, 0));
}

static rp_view lower_is_inf(rp_onnx_call *c)
{
    // Nothing equals NaN.
    rp_view x = rp_onnx_input(c, 0);
    rp_view high = rp_is(c->b, x, rp_onnx_int(c, "detect_positive", 1) ? INFINITY : NAN);
    rp_view low = rp_is(c->b, x, rp_onnx_int(c, "detect_negative", 1) ? -INFINITY : NAN);
    return rp_or(c->b, high, low);
}

static rp_view cast_to(rp_onnx_call *c, const rp_onnx_type *type)
{
    bool saturate = rp_onnx_int(c, "saturate", 1);
    int rounding = rp_onnx_choice(c, "round_mode", "up down nearest");
    if (type == rp_onnx_operand(c, 0)->type && !type->exponent_bits)
        return rp_onnx_set_value(c, 0, *rp_onnx_operand(c, 0));
    rp_view x = rp_onnx_input(c, 0);
    return rp_onnx_set_typed(
        c, 0, rp_onnx_convert(c->b, x, type, saturate, (rp_onnx_rounding)rounding), type);
}

static rp_view lower_cast(rp_onnx_call *c)
{
    return cast_to(c, rp_onnx_type_attribute(c, "to", NULL));
}

static rp_view lower_cast_like(rp_onnx_call *c)
{
    return cast_to(c, rp_onnx_operand(c, 1)->type);
}

// No primitive reads a float's bits, so the host does that while the plan is made.
static rp_view reinterpret(rp_onnx_call *c, rp_view x, rp_dtype dtype)
{
    x = rp_build_dense(c->b, rp_onnx_known(c, x));
    if (!rp_build_ok(c->b) || rp_view_count(&x) == 0)
        return rp_build_cast(c->b, x, dtype);
    const void *bits = rp_constant_elements(c->b->graph, x.value);
    rp_build_check(c->b, rp_budget_check());
    return rp_build_constant(c->b, dtype, x.shape, bits);
}

static rp_view lower_bit_cast(rp_onnx_call *c)
{
    const rp_onnx_type *from = rp_onnx_operand(c, 0)->type;
    const rp_onnx_type *to = rp_onnx_type_attribute(c, "to", NULL);
    rp_view x = rp_onnx_stored(c->b, rp_onnx_operand(c, 0));
    rp_require(c->b, from->bits == to->bits, "%s and %s differ in size", from->name, to->name);
    if (rp_dtype_is_float(from->stored) || rp_dtype_is_float(to->stored))
        return rp_onnx_set_typed(c, 0, reinterpret(c, x, to->stored), to);
    if (to->exponent_bits) {
        x = rp_build_with_scalar(c->b, RP_OP_BIT_AND, rp_build_cast(c->b, x, RP_UINT8),
                                 (1 << to->bits) - 1);
        return rp_onnx_set_typed(c, 0, x, to);
    }
    return rp_onnx_set_typed(c, 0, rp_onnx_convert(c->b, x, to, false, RP_ROUND_POWER_UP), to);
}

const rp_onnx_operator rp_onnx_arithmetic[] = {
    {"Add", lower_binary, RP_OP_ADD, .since_opset = 1, .inputs = 2},
    {"And", lower_binary, RP_OP_MIN, .since_opset = 1, .inputs = 2},
    {"BitCast", lower_bit_cast, .since_opset = 26, .inputs = 1,
     .note = "To or from a float, it runs on the host"},
    {"BitShift", lower_bit_shift, .since_opset = 11, .inputs = 2},
    {"BitwiseAnd", lower_binary, RP_OP_BIT_AND, .since_opset = 18, .inputs = 2},
    {"BitwiseNot", lower_bitwise_not, .since_opset = 18, .inputs = 1},
    {"BitwiseOr", lower_binary, RP_OP_BIT_OR, .since_opset = 18, .inputs = 2},
    {"BitwiseXor", lower_binary, RP_OP_BIT_XOR, .since_opset = 18, .inputs = 2},
    {"Cast", lower_cast, .since_opset = 6, .inputs = 1},
    {"CastLike", lower_cast_like, .since_opset = 15, .inputs = 2},
    {"Clip", lower_clip, .since_opset = 1, .inputs = 1, .optional_inputs = 2},
    {"Div", lower_binary, RP_OP_DIV, .since_opset = 1, .inputs = 2},
    {"Equal", lower_binary, RP_OP_EQUAL, .since_opset = 1, .inputs = 2},
    {"Greater", lower_order, GREATER, .since_opset = 1, .inputs = 2},
    {"GreaterOrEqual", lower_order, GREATER | OR_EQUAL, .since_opset = 12, .inputs = 2},
    {"IsInf", lower_is_inf, .since_opset = 10, .inputs = 1},
    {"IsNaN", lower_is_nan, .since_opset = 9, .inputs = 1},
    {"Less", lower_order, .since_opset = 1, .inputs = 2},
    {"LessOrEqual", lower_order, OR_EQUAL, .since_opset = 12, .inputs = 2},
    {"Max", lower_fold, RP_OP_MAX, .since_opset = 1, .inputs = 1, .optional_inputs = RP_ANY_NUMBER},
    {"Mean", lower_mean, RP_OP_ADD, .since_opset = 1, .inputs = 1,
     .optional_inputs = RP_ANY_NUMBER},
    {"Min", lower_fold, RP_OP_MIN, .since_opset = 1, .inputs = 1, .optional_inputs = RP_ANY_NUMBER},
    {"Mod", lower_mod, .since_opset = 10, .inputs = 2},
    {"Mul", lower_binary, RP_OP_MUL, .since_opset = 1, .inputs = 2},
    {"Or", lower_binary, RP_OP_MAX, .since_opset = 1, .inputs = 2},
    {"Pow", lower_pow, .since_opset = 1, .inputs = 2},
    {"PRelu", lower_prelu, .since_opset = 1, .inputs = 2},
    {"Sub", lower_binary, RP_OP_SUB, .since_opset = 1, .inputs = 2},
    {"Sum", lower_fold, RP_OP_ADD, .since_opset = 1, .inputs = 1, .optional_inputs = RP_ANY_NUMBER},
    {"Where", lower_where, .since_opset = 9, .inputs = 3},
    {"Xor", lower_binary, RP_OP_BIT_XOR, .since_opset = 1, .inputs = 2},
    {0},
};
