// Element-wise operators.
#include <math.h>

#include "base/dtype.h"
#include "model/common/functions.h"
#include "model/tflite/operators.h"

// A table entry's variant may add these flags to an rp_op.
enum {
    OP_MASK = 0xff,
    SWAPPED = 0x100,
    NEGATED = 0x200,
    FUSES_ACTIVATION = 0x400
};

// The fields of the operators' options. Each is the first of its table.
enum {
    FUSED_ACTIVATION = 0,
    LEAKY_RELU_ALPHA = 0,
    GELU_IS_APPROXIMATE = 0,
};

static void unary(const rp_tflite_call *call)
{
    rp_tflite_set_real(call, 0, rp_build_unary(call->b, call->variant, rp_tflite_real(call, 0)));
}

static void apply(const rp_tflite_call *call, rp_function function)
{
    rp_tflite_set_real(call, 0, rp_apply(call->b, function, rp_tflite_real(call, 0)));
}

static void named_function(const rp_tflite_call *call)
{
    apply(call, (rp_function){call->variant, .alpha = 1});
}

static void leaky_relu(const rp_tflite_call *call)
{
    apply(call,
          (rp_function){RP_FUNCTION_LEAKY_RELU, rp_flat_float(call->options, LEAKY_RELU_ALPHA)});
}

static void gelu(const rp_tflite_call *call)
{
    bool is_approximate = rp_tflite_byte_option(call, GELU_IS_APPROXIMATE);
    apply(call, (rp_function){is_approximate ? RP_FUNCTION_GELU_TANH : RP_FUNCTION_GELU});
}

static void relu_0_to_1(const rp_tflite_call *call)
{
    rp_tflite_set_real(call, 0, rp_clamp(call->b, rp_tflite_real(call, 0), 0, 1));
}

static void square(const rp_tflite_call *call)
{
    rp_tflite_set_real(call, 0, rp_square(call->b, rp_tflite_real(call, 0)));
}

static void reciprocal_root(const rp_tflite_call *call)
{
    rp_tflite_set_real(call, 0, rp_reciprocal(call->b, rp_sqrt(call->b, rp_tflite_real(call, 0))));
}

static double input_scale(const rp_tflite_call *call, size_t i)
{
    return rp_tflite_scale(rp_tflite_input_tensor(call, i));
}

static double output_scale(const rp_tflite_call *call)
{
    return rp_tflite_scale(rp_tflite_output_tensor(call, 0));
}

// Whether every operand is bytes with one scale, for which TFLite's arithmetic is in fixed point.
static bool is_fixed_point(const rp_tflite_call *call)
{
    for (size_t i = 0; i <= call->node->inputs.count; i++) {
        const rp_tflite_tensor *tensor =
            i ? rp_tflite_input_tensor(call, i - 1) : rp_tflite_output_tensor(call, 0);
        if (!rp_tflite_is_quantised_byte(tensor) || tensor->scales.count != 1)
            return false;
    }
    return true;
}

static rp_view rescale(rp_builder *b, rp_view x, double factor)
{
    return rp_tflite_rescale(b, x, rp_build_scalar(b, RP_FLOAT64, factor));
}

// The variant is an activation. QUANTIZE is the linear one.
static void clamp(const rp_tflite_call *call)
{
    rp_builder *b = call->b;
    if (!is_fixed_point(call)) {
        rp_tflite_set_real(call, 0, rp_tflite_activate(b, rp_tflite_real(call, 0), call->variant));
        return;
    }
    rp_view x = rp_tflite_centred(call, 0, RP_INT64);
    rp_tflite_set_centred(call, rescale(b, x, input_scale(call, 0) / output_scale(call)),
                          call->variant);
}

static void dequantise(const rp_tflite_call *call)
{
    rp_view half = rp_tflite_weights(call, 0);
    if (rp_build_dtype(call->b, half) == RP_FLOAT16 && rp_build_is_constant(call->b, half))
        rp_tflite_set_stored(call, 0, half);
    else
        rp_tflite_set_real(call, 0, rp_as_float(call->b, rp_tflite_real(call, 0)));
}

static void cast(const rp_tflite_call *call)
{
    rp_dtype dtype = rp_tflite_output_tensor(call, 0)->dtype;
    bool is_zero =
        call->part == RP_TFLITE_IMAGINARY_PART && !rp_tflite_input_tensor(call, 0)->is_complex;
    rp_view x = rp_tflite_stored(call, 0);
    if (is_zero)
        x = rp_filled(call->b, RP_FLOAT32, x.shape, 0);
    if (rp_require(call->b, dtype != RP_DTYPE_UNKNOWN, "it has no output"))
        rp_tflite_set_stored(call, 0, rp_build_cast(call->b, x, dtype));
}

static void binary(const rp_tflite_call *call)
{
    rp_builder *b = call->b;
    size_t first = call->variant & SWAPPED ? 1 : 0;
    rp_view x = rp_tflite_real(call, first);
    x = rp_build_binary(b, call->variant & OP_MASK, x, rp_tflite_real(call, 1 - first));
    if (call->variant & NEGATED)
        x = rp_not(b, x);
    if (call->variant & FUSES_ACTIVATION)
        x = rp_tflite_activate(b, x, rp_tflite_byte_option(call, FUSED_ACTIVATION));
    rp_tflite_set_real(call, 0, x);
}

// Both sides go to a common scale that is finer by 20 bits, and their sum from there to the
// output's.
static void add_or_subtract(const rp_tflite_call *call)
{
    if (!is_fixed_point(call)) {
        binary(call);
        return;
    }
    rp_builder *b = call->b;
    const double headroom = 0x1p20;
    double common = 2 * fmax(input_scale(call, 0), input_scale(call, 1));
    rp_view sides[2];
    for (size_t i = 0; i < 2; i++) {
        rp_view widened = rp_times(b, rp_tflite_centred(call, i, RP_INT64), headroom);
        sides[i] = rescale(b, widened, input_scale(call, i) / common);
    }
    rp_view sum = rp_build_binary(b, call->variant & OP_MASK, sides[0], sides[1]);
    rp_tflite_set_centred(call, rescale(b, sum, common / (headroom * output_scale(call))),
                          rp_tflite_byte_option(call, FUSED_ACTIVATION));
}

static void multiply_complex(const rp_tflite_call *call)
{
    rp_builder *b = call->b;
    rp_tflite_complex x = rp_tflite_complex_input(call, 0), y = rp_tflite_complex_input(call, 1);
    rp_view real = rp_sub(b, rp_mul(b, x.parts[0], y.parts[0]), rp_mul(b, x.parts[1], y.parts[1]));
    rp_view imaginary = rp_mul_add(b, x.parts[0], y.parts[1], rp_mul(b, x.parts[1], y.parts[0]));
    rp_tflite_set_complex(call, 0, (rp_tflite_complex){{real, imaginary}});
}

static void multiply(const rp_tflite_call *call)
{
    if (rp_tflite_output_tensor(call, 0)->is_complex) {
        multiply_complex(call);
        return;
    }
    if (!is_fixed_point(call)) {
        binary(call);
        return;
    }
    rp_builder *b = call->b;
    rp_view product = rp_tflite_centred(call, 0, RP_INT64);
    product = rp_mul(b, product, rp_tflite_centred(call, 1, RP_INT64));
    float factor =
        (float)input_scale(call, 0) * (float)input_scale(call, 1) / (float)output_scale(call);
    rp_tflite_set_centred(call, rescale(b, product, factor),
                          rp_tflite_byte_option(call, FUSED_ACTIVATION));
}

static void add_all(const rp_tflite_call *call)
{
    rp_view sum = rp_tflite_real(call, 0);
    for (size_t i = 1; i < call->node->inputs.count; i++)
        sum = rp_add(call->b, sum, rp_tflite_real(call, i));
    rp_tflite_set_real(call, 0, sum);
}

static void squared_difference(const rp_tflite_call *call)
{
    rp_view x = rp_tflite_real(call, 0);
    rp_tflite_set_real(call, 0, rp_square(call->b, rp_sub(call->b, x, rp_tflite_real(call, 1))));
}

static void floor_modulo(const rp_tflite_call *call)
{
    rp_view x = rp_tflite_real(call, 0);
    rp_tflite_set_real(call, 0, rp_modulo(call->b, x, rp_tflite_real(call, 1)));
}

static void floor_divide(const rp_tflite_call *call)
{
    rp_view x = rp_tflite_real(call, 0);
    rp_tflite_set_real(call, 0, rp_divide_down(call->b, x, rp_tflite_real(call, 1)));
}

// The variants of choose() say what a vector of conditions means.
enum {
    BROADCASTS_CONDITION,
    PICKS_SLICES, // Each condition picks a whole slice along the first axis.
};

static void choose(const rp_tflite_call *call)
{
    rp_builder *b = call->b;
    rp_view condition = rp_tflite_stored(call, 0);
    rp_view x = rp_tflite_like_output(call, 1);
    if (call->variant == PICKS_SLICES && condition.shape.rank == 1 && x.shape.rank > 1)
        condition = rp_along(b, condition, 0, x.shape.rank);
    rp_tflite_set_stored(call, 0, rp_select(b, condition, x, rp_tflite_like_output(call, 2)));
}

// The reciprocal tells -0 from 0.
static rp_view has_minus_sign(rp_builder *b, rp_view x)
{
    return rp_or(b, rp_below(b, x, 0), rp_below(b, rp_reciprocal(b, x), 0));
}

static void angle(const rp_tflite_call *call)
{
    rp_builder *b = call->b;
    rp_view y = rp_tflite_real(call, 0), x = rp_tflite_real(call, 1);
    rp_view height = rp_abs(b, y), width = rp_abs(b, x);
    // Two zeros, or two infinities, have no quotient.
    rp_view slope = rp_select(b, rp_equal(b, height, width), rp_build_unary(b, RP_OP_SIGN, height),
                              rp_div(b, height, width));
    rp_view turn = rp_build_unary(b, RP_OP_ATAN, slope);
    turn = rp_select(b, has_minus_sign(b, x), rp_minus_from(b, M_PI, turn), turn);
    rp_tflite_set_real(call, 0, rp_select(b, has_minus_sign(b, y), rp_neg(b, turn), turn));
}

// A negative number shifts ones in, so it is complemented before and after.
static void shift_right(const rp_tflite_call *call)
{
    rp_builder *b = call->b;
    rp_view x = rp_tflite_stored(call, 0);
    rp_dtype dtype = rp_build_dtype(b, x);
    rp_view bits =
        rp_clamp(b, rp_tflite_stored(call, 1), 0, 8.0 * (double)rp_dtype_size(dtype) - 1);
    rp_view ones = rp_neg(b, rp_build_cast(b, rp_below(b, x, 0), dtype));
    x = rp_build_binary(b, RP_OP_SHIFT_RIGHT, rp_build_binary(b, RP_OP_BIT_XOR, x, ones), bits);
    rp_tflite_set_stored(call, 0, rp_build_binary(b, RP_OP_BIT_XOR, x, ones));
}

// Rounds to evenly spaced levels, which are moved so that 0 is one of them.
static void fake_quantise(const rp_tflite_call *call)
{
    enum {
        LOW,
        HIGH,
        BITS,
        IS_NARROW,
        MOST_BITS = 16
    };

    rp_builder *b = call->b;
    float low = rp_flat_float(call->options, LOW), high = rp_flat_float(call->options, HIGH);
    int64_t bits = rp_tflite_int_option(call, BITS, 0);
    rp_tflite_refuse_option(call, IS_NARROW, "a narrow range");
    if (!rp_require(b, low < high && bits > 0 && bits <= MOST_BITS, "its range has no levels"))
        return;
    float last = (float)((1 << bits) - 1), scale = (high - low) / last;
    float zero = roundf(fminf(fmaxf(-low / scale, 0), last));
    low = -zero * scale;
    rp_view x = rp_clamp(b, rp_tflite_real(call, 0), low, (last - zero) * scale);
    x = rp_build_unary(b, RP_OP_FLOOR, rp_plus(b, rp_over(b, rp_plus(b, x, -low), scale), 0.5));
    rp_tflite_set_real(call, 0, rp_plus(b, rp_times(b, x, scale), low));
}

const rp_tflite_operator rp_tflite_arithmetic[] = {
    {"ABS", unary, RP_OP_ABS},
    {"ADD", add_or_subtract, RP_OP_ADD | FUSES_ACTIVATION},
    {"ADD_N", add_all},
    {"ATAN2", angle},
    {"BITWISE_XOR", binary, RP_OP_BIT_XOR},
    {"CAST", cast, .complex_use = RP_TFLITE_EACH_PART},
    {"CEIL", unary, RP_OP_CEIL},
    {"COS", unary, RP_OP_COS},
    {"DEQUANTIZE", dequantise},
    {"DIV", binary, RP_OP_DIV | FUSES_ACTIVATION},
    {"ELU", named_function, RP_FUNCTION_ELU},
    {"EQUAL", binary, RP_OP_EQUAL},
    {"EXP", unary, RP_OP_EXP},
    {"FAKE_QUANT", fake_quantise},
    {"FLOOR", unary, RP_OP_FLOOR},
    {"FLOOR_DIV", floor_divide},
    {"FLOOR_MOD", floor_modulo},
    {"GELU", gelu},
    {"GREATER", binary, RP_OP_LESS | SWAPPED},
    {"GREATER_EQUAL", binary, RP_OP_LESS_EQUAL | SWAPPED},
    {"HARD_SWISH", named_function, RP_FUNCTION_HARD_SWISH},
    {"LEAKY_RELU", leaky_relu},
    {"LESS", binary, RP_OP_LESS},
    {"LESS_EQUAL", binary, RP_OP_LESS_EQUAL},
    {"LOG", unary, RP_OP_LOG},
    {"LOGICAL_AND", binary, RP_OP_MIN},
    {"LOGICAL_NOT", unary, RP_OP_NOT},
    {"LOGICAL_OR", binary, RP_OP_MAX},
    {"LOGISTIC", unary, RP_OP_SIGMOID},
    {"MAXIMUM", binary, RP_OP_MAX},
    {"MINIMUM", binary, RP_OP_MIN},
    {"MUL", multiply, RP_OP_MUL | FUSES_ACTIVATION, .complex_use = RP_TFLITE_BOTH_PARTS},
    {"NEG", unary, RP_OP_NEG},
    {"NOT_EQUAL", binary, RP_OP_EQUAL | NEGATED},
    {"POW", binary, RP_OP_POW},
    {"PRELU", binary, RP_OP_PRELU},
    {"QUANTIZE", clamp, RP_TFLITE_LINEAR},
    {"RELU", clamp, RP_TFLITE_RELU},
    {"RELU6", clamp, RP_TFLITE_RELU6},
    {"RELU_0_TO_1", relu_0_to_1},
    {"RELU_N1_TO_1", clamp, RP_TFLITE_RELU_N1_TO_1},
    {"RIGHT_SHIFT", shift_right},
    {"ROUND", unary, RP_OP_ROUND},
    {"RSQRT", reciprocal_root},
    {"SELECT", choose, PICKS_SLICES},
    {"SELECT_V2", choose, BROADCASTS_CONDITION},
    {"SIGN", unary, RP_OP_SIGN},
    {"SIN", unary, RP_OP_SIN},
    {"SQRT", unary, RP_OP_SQRT},
    {"SQUARE", square},
    {"SQUARED_DIFFERENCE", squared_difference},
    {"STABLEHLO_ADD", binary, RP_OP_ADD},
    {"STABLEHLO_AND", binary, RP_OP_BIT_AND},
    {"STABLEHLO_MAXIMUM", binary, RP_OP_MAX},
    {"STABLEHLO_MINIMUM", binary, RP_OP_MIN},
    {"STABLEHLO_MULTIPLY", binary, RP_OP_MUL},
    {"STABLEHLO_SHIFT_LEFT", binary, RP_OP_SHIFT_LEFT},
    {"SUB", add_or_subtract, RP_OP_SUB | FUSES_ACTIVATION},
    {"TANH", unary, RP_OP_TANH},
    {0},
};
