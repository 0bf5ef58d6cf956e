// Element-wise layers. The enumerations here are the schema's, in its order.
#include <math.h>

#include "base/dtype.h"
#include "base/numbers.h"
#include "model/armnn/layers.h"
#include "model/common/functions.h"
#include "model/common/layers.h"

// Early versions have a kind of layer for each operation, whose variant says which. Later ones have
// one kind with this variant, and the operation is the first field of its descriptor.
enum {
    IN_DESCRIPTOR = -1
};

static int operation_of(const rp_armnn_call *call, size_t count)
{
    int variant = call->layer->kind->variant;
    return variant == IN_DESCRIPTOR ? rp_armnn_choice(call, 0, count, "operation") : variant;
}

typedef enum activation {
    SIGMOID,
    TANH,
    LINEAR,
    RELU,
    BOUNDED_RELU,
    SOFT_RELU,
    LEAKY_RELU,
    MAGNITUDE,
    ROOT,
    SQUARE,
    ELU,
    HARD_SWISH,
    GELU,
    ACTIVATION_COUNT
} activation;

// Converters fit a quantised layer's range to the activation that follows, which then costs
// nothing.
static void clamp(const rp_armnn_call *call, double low, double high)
{
    rp_builder *b = call->b;
    if (!rp_armnn_keeps_scale(call, 0)) {
        rp_view x = rp_at_least(b, rp_armnn_real(call, 0), low);
        rp_armnn_set_real(call, 0, high == INFINITY ? x : rp_at_most(b, x, high));
        return;
    }
    const rp_armnn_info *info = rp_armnn_output_info(call, 0);
    low = rp_armnn_nearest_stored(info, low);
    high = rp_armnn_nearest_stored(info, high);
    bool is_idle =
        low == (double)rp_dtype_min(info->dtype) && high == (double)rp_dtype_max(info->dtype);
    rp_view x = rp_armnn_stored(call, 0);
    rp_armnn_set_stored(call, 0, is_idle ? x : rp_clamp(b, x, low, high));
}

static rp_view activated(rp_builder *b, activation kind, rp_function function, rp_view x)
{
    static const rp_function_kind functions[ACTIVATION_COUNT] = {
        [SIGMOID] = RP_FUNCTION_SIGMOID,       [TANH] = RP_FUNCTION_SCALED_TANH,
        [LINEAR] = RP_FUNCTION_AFFINE,         [SOFT_RELU] = RP_FUNCTION_SOFTPLUS,
        [LEAKY_RELU] = RP_FUNCTION_LEAKY_RELU, [ELU] = RP_FUNCTION_ELU,
        [HARD_SWISH] = RP_FUNCTION_HARD_SWISH, [GELU] = RP_FUNCTION_GELU,
    };

    function.kind = functions[kind];
    switch (kind) {
    case MAGNITUDE: return rp_abs(b, x);
    case ROOT: return rp_sqrt(b, x);
    case SQUARE: return rp_square(b, x);
    default: return rp_apply(b, function, x);
    }
}

static void activate(const rp_armnn_call *call)
{
    enum {
        FUNCTION,
        A,
        B
    };

    activation kind = rp_armnn_choice(call, FUNCTION, ACTIVATION_COUNT, "function");
    rp_function function = {.alpha = rp_armnn_float(call, A, 0),
                            .beta = rp_armnn_float(call, B, 0)};
    if (kind == RELU)
        clamp(call, 0, INFINITY);
    else if (kind == BOUNDED_RELU)
        clamp(call, function.beta, function.alpha);
    else
        rp_armnn_set_real(
            call, 0,
            activated(call->b, kind, function, rp_as_float(call->b, rp_armnn_real(call, 0))));
}

enum {
    ABS,
    RSQRT,
    SQRT,
    EXP,
    NEG,
    NOT,
    LOG,
    SIN,
    CEIL,
    UNARY_COUNT,
    FLOOR = UNARY_COUNT, // It is only a kind of layer.
};

static void unary(const rp_armnn_call *call)
{
    static const rp_op ops[] = {
        [ABS] = RP_OP_ABS,   [RSQRT] = RP_OP_SQRT,  [SQRT] = RP_OP_SQRT, [EXP] = RP_OP_EXP,
        [NEG] = RP_OP_NEG,   [NOT] = RP_OP_NOT,     [LOG] = RP_OP_LOG,   [SIN] = RP_OP_SIN,
        [CEIL] = RP_OP_CEIL, [FLOOR] = RP_OP_FLOOR,
    };

    rp_builder *b = call->b;
    int operation = operation_of(call, UNARY_COUNT);
    bool takes_integers = operation == ABS || operation == NEG || operation == NOT;
    rp_view x = rp_armnn_real(call, 0);
    x = rp_build_unary(b, ops[operation], takes_integers ? x : rp_as_float(b, x));
    rp_armnn_set_real(call, 0, operation == RSQRT ? rp_reciprocal(b, x) : x);
}

typedef rp_view (*combiner)(rp_builder *b, rp_view x, rp_view y);

static void combine(const rp_armnn_call *call, combiner function)
{
    rp_view x = rp_armnn_real(call, 0);
    rp_armnn_set_real(call, 0, function(call->b, x, rp_armnn_real(call, 1)));
}

static rp_view squared_difference(rp_builder *b, rp_view x, rp_view y)
{
    return rp_square(b, rp_sub(b, x, y));
}

static rp_view power(rp_builder *b, rp_view x, rp_view y)
{
    return rp_build_binary(b, RP_OP_POW, x, y);
}

enum {
    ADD,
    DIV,
    MAXIMUM,
    MINIMUM,
    MUL,
    SUB,
    SQUARED_DIFFERENCE,
    POWER,
    FLOOR_DIV,
};

static void binary(const rp_armnn_call *call)
{
    static const combiner functions[] = {
        [ADD] = rp_add,
        [DIV] = rp_div,
        [MAXIMUM] = rp_max,
        [MINIMUM] = rp_min,
        [MUL] = rp_mul,
        [SUB] = rp_sub,
        [SQUARED_DIFFERENCE] = squared_difference,
        [POWER] = power,
        [FLOOR_DIV] = rp_divide_down,
    };
    combine(call, functions[operation_of(call, RP_COUNT_OF(functions))]);
}

enum {
    EQUAL,
    GREATER,
    GREATER_EQUAL,
    LESS,
    LESS_EQUAL,
    NOT_EQUAL,
};

static void compare(const rp_armnn_call *call)
{
    static const combiner functions[] = {
        [EQUAL] = rp_equal, [GREATER] = rp_less,          [GREATER_EQUAL] = rp_less_equal,
        [LESS] = rp_less,   [LESS_EQUAL] = rp_less_equal, [NOT_EQUAL] = rp_equal,
    };

    int operation = operation_of(call, RP_COUNT_OF(functions));
    bool swaps = operation == GREATER || operation == GREATER_EQUAL;
    rp_view left = rp_armnn_real(call, swaps);
    rp_view result = functions[operation](call->b, left, rp_armnn_real(call, !swaps));
    rp_armnn_set_real(call, 0, operation == NOT_EQUAL ? rp_not(call->b, result) : result);
}

static void logical(const rp_armnn_call *call)
{
    static const combiner functions[] = {rp_and, rp_or};
    combine(call, functions[operation_of(call, RP_COUNT_OF(functions))]);
}

static rp_view leak(rp_builder *b, rp_view x, rp_view slopes)
{
    return rp_build_binary(b, RP_OP_PRELU, x, slopes);
}

static void prelu(const rp_armnn_call *call)
{
    combine(call, leak);
}

static void convert(const rp_armnn_call *call)
{
    rp_armnn_set_real(call, 0, rp_armnn_real(call, 0));
}

// A cast takes no notice of scales. To a quantised type it still rounds and saturates.
static void cast(const rp_armnn_call *call)
{
    rp_builder *b = call->b;
    rp_dtype dtype = rp_armnn_output_info(call, 0)->dtype;
    rp_view x = rp_armnn_stored(call, 0);
    if (dtype == RP_UINT8 || dtype == RP_INT8 || dtype == RP_INT16)
        x = rp_quantise(b, x, rp_build_scalar(b, RP_FLOAT32, 1), rp_build_scalar(b, RP_FLOAT32, 0),
                        dtype);
    rp_armnn_set_stored(call, 0, rp_build_cast(b, x, dtype));
}

const rp_armnn_kind rp_armnn_arithmetic[] = {
    {"Abs", 47, unary, ABS},
    {"Activation", 1, activate},
    {"Addition", 2, binary, ADD},
    {"Cast", 62, cast},
    {"Comparison", 53, compare, IN_DESCRIPTOR},
    {"Dequantize", 38, convert},
    {"Division", 17, binary, DIV},
    {"ElementwiseBinary", 70, binary, IN_DESCRIPTOR},
    {"ElementwiseUnary", 55, unary, IN_DESCRIPTOR},
    {"Equal", 19, compare, EQUAL},
    {"Floor", 24, unary, FLOOR},
    {"Greater", 25, compare, GREATER},
    {"LogicalBinary", 60, logical, IN_DESCRIPTOR},
    {"Maximum", 20, binary, MAXIMUM},
    {"Minimum", 18, binary, MINIMUM},
    {"Multiplication", 10, binary, MUL},
    {"Prelu", 43, prelu},
    {"Quantize", 37, convert},
    {"Rsqrt", 23, unary, RSQRT},
    {"Subtraction", 27, binary, SUB},
    {0},
};
