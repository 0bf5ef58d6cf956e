// Element-wise operators of one operand.
#include "model/onnx/operators/functions.h"

#include <strings.h>

#include "base/dtype.h"
#include "model/onnx/operators.h"

const rp_onnx_parameters rp_onnx_function_parameters[RP_FUNCTION_COUNT] = {
    [RP_FUNCTION_AFFINE] = {"alpha", 1, "beta", 0},
    [RP_FUNCTION_CELU] = {"alpha", 1},
    [RP_FUNCTION_ELU] = {"alpha", 1},
    [RP_FUNCTION_HARD_SIGMOID] = {"alpha", 0.2F, "beta", 0.5F},
    [RP_FUNCTION_LEAKY_RELU] = {"alpha", 0.01F},
    [RP_FUNCTION_SCALED_TANH] = {"alpha", 1, "beta", 1},
    [RP_FUNCTION_SELU] = {"alpha", 1.67326319F, "gamma", 1.05070102F},
    [RP_FUNCTION_SHRINK] = {"lambd", 0.5F, "bias", 0},
    [RP_FUNCTION_SWISH] = {"alpha", 1},
    [RP_FUNCTION_THRESHOLDED_RELU] = {"alpha", 1},
};

rp_function_kind rp_onnx_find_activation(rp_builder *b, const char *name)
{
    static const char *const names[RP_FUNCTION_COUNT] = {
        [RP_FUNCTION_AFFINE] = "Affine",
        [RP_FUNCTION_ELU] = "Elu",
        [RP_FUNCTION_HARD_SIGMOID] = "HardSigmoid",
        [RP_FUNCTION_HARD_SWISH] = "HardSwish",
        [RP_FUNCTION_LEAKY_RELU] = "LeakyRelu",
        [RP_FUNCTION_RELU] = "Relu",
        [RP_FUNCTION_SCALED_TANH] = "ScaledTanh",
        [RP_FUNCTION_SELU] = "Selu",
        [RP_FUNCTION_SIGMOID] = "Sigmoid",
        [RP_FUNCTION_SOFTPLUS] = "Softplus",
        [RP_FUNCTION_SOFTSIGN] = "Softsign",
        [RP_FUNCTION_TANH] = "Tanh",
        [RP_FUNCTION_THRESHOLDED_RELU] = "ThresholdedRelu",
    };
    for (int kind = 0; kind < RP_FUNCTION_COUNT; kind++) {
        if (names[kind] && strcasecmp(names[kind], name) == 0)
            return (rp_function_kind)kind;
    }
    rp_build_fail(b, RP_ERROR_UNSUPPORTED, "the activation '%s' is not supported", name);
    return RP_FUNCTION_TANH;
}

static rp_view lower_step(rp_onnx_call *c)
{
    rp_op op = (rp_op)c->variant;
    rp_view x = rp_onnx_input(c, 0);
    rp_dtype dtype = rp_build_dtype(c->b, x);
    if (rp_dtype_is_float(dtype) || rp_op_exists_in(op, RP_DOMAIN_INTEGER))
        return rp_build_unary(c->b, op, x);
    return rp_build_cast(c->b, rp_build_unary(c->b, op, rp_as_float(c->b, x)), dtype);
}

static rp_view lower_function(rp_onnx_call *c)
{
    rp_function function = {(rp_function_kind)c->variant};
    const rp_onnx_parameters *parameters = &rp_onnx_function_parameters[function.kind];
    if (parameters->alpha_name)
        function.alpha = rp_onnx_float(c, parameters->alpha_name, (float)parameters->alpha);
    if (parameters->beta_name)
        function.beta = rp_onnx_float(c, parameters->beta_name, (float)parameters->beta);
    if (function.kind == RP_FUNCTION_GELU && rp_onnx_choice(c, "approximate", "none tanh"))
        function.kind = RP_FUNCTION_GELU_TANH;
    return rp_apply(c->b, function, rp_onnx_input(c, 0));
}

static rp_view lower_gated(rp_onnx_call *c)
{
    rp_view gate = lower_function(c);
    rp_view value = rp_onnx_input(c, 1);
    rp_require_shape(c->b, value, gate.shape, "B");
    return rp_mul(c->b, gate, value);
}

const rp_onnx_operator rp_onnx_functions[] = {
    {"Abs", lower_step, RP_OP_ABS, .since_opset = 1, .inputs = 1},
    {"Acos", lower_function, RP_FUNCTION_ACOS, .since_opset = 7, .inputs = 1},
    {"Acosh", lower_function, RP_FUNCTION_ACOSH, .since_opset = 9, .inputs = 1},
    {"Affine", lower_function, RP_FUNCTION_AFFINE, .since_opset = 1, .inputs = 1,
     .note = RP_NOTE_DROPPED},
    {"Asin", lower_function, RP_FUNCTION_ASIN, .since_opset = 7, .inputs = 1},
    {"Asinh", lower_function, RP_FUNCTION_ASINH, .since_opset = 9, .inputs = 1},
    {"Atan", lower_step, RP_OP_ATAN, .since_opset = 7, .inputs = 1},
    {"Atanh", lower_function, RP_FUNCTION_ATANH, .since_opset = 9, .inputs = 1},
    {"Ceil", lower_step, RP_OP_CEIL, .since_opset = 1, .inputs = 1},
    {"Celu", lower_function, RP_FUNCTION_CELU, .since_opset = 12, .inputs = 1},
    {"Cos", lower_step, RP_OP_COS, .since_opset = 7, .inputs = 1},
    {"Cosh", lower_function, RP_FUNCTION_COSH, .since_opset = 9, .inputs = 1},
    {"Elu", lower_function, RP_FUNCTION_ELU, .since_opset = 1, .inputs = 1},
    {"Erf", lower_step, RP_OP_ERF, .since_opset = 9, .inputs = 1},
    {"Exp", lower_step, RP_OP_EXP, .since_opset = 1, .inputs = 1},
    {"Expm1", lower_function, RP_FUNCTION_EXPM1, .since_opset = 29, .inputs = 1},
    {"Floor", lower_step, RP_OP_FLOOR, .since_opset = 1, .inputs = 1},
    {"GeGLU", lower_gated, RP_FUNCTION_GELU, .since_opset = 29, .inputs = 2},
    {"Gelu", lower_function, RP_FUNCTION_GELU, .since_opset = 20, .inputs = 1},
    {"HardSigmoid", lower_function, RP_FUNCTION_HARD_SIGMOID, .since_opset = 1, .inputs = 1},
    {"HardSwish", lower_function, RP_FUNCTION_HARD_SWISH, .since_opset = 14, .inputs = 1},
    {"LeakyRelu", lower_function, RP_FUNCTION_LEAKY_RELU, .since_opset = 1, .inputs = 1},
    {"Log", lower_step, RP_OP_LOG, .since_opset = 1, .inputs = 1},
    {"Log1p", lower_function, RP_FUNCTION_LOG1P, .since_opset = 29, .inputs = 1},
    {"Mish", lower_function, RP_FUNCTION_MISH, .since_opset = 18, .inputs = 1},
    {"Neg", lower_step, RP_OP_NEG, .since_opset = 1, .inputs = 1},
    {"Not", lower_step, RP_OP_NOT, .since_opset = 1, .inputs = 1},
    {"Reciprocal", lower_function, RP_FUNCTION_RECIPROCAL, .since_opset = 1, .inputs = 1},
    {"Relu", lower_function, RP_FUNCTION_RELU, .since_opset = 1, .inputs = 1},
    {"Round", lower_step, RP_OP_ROUND, .since_opset = 11, .inputs = 1},
    {"ScaledTanh", lower_function, RP_FUNCTION_SCALED_TANH, .since_opset = 1, .inputs = 1,
     .note = RP_NOTE_DROPPED},
    {"Selu", lower_function, RP_FUNCTION_SELU, .since_opset = 1, .inputs = 1},
    {"Shrink", lower_function, RP_FUNCTION_SHRINK, .since_opset = 9, .inputs = 1},
    {"Sigmoid", lower_step, RP_OP_SIGMOID, .since_opset = 1, .inputs = 1},
    {"Sign", lower_step, RP_OP_SIGN, .since_opset = 9, .inputs = 1},
    {"Sin", lower_step, RP_OP_SIN, .since_opset = 7, .inputs = 1},
    {"Sinh", lower_function, RP_FUNCTION_SINH, .since_opset = 9, .inputs = 1},
    {"Softplus", lower_function, RP_FUNCTION_SOFTPLUS, .since_opset = 1, .inputs = 1},
    {"Softsign", lower_function, RP_FUNCTION_SOFTSIGN, .since_opset = 1, .inputs = 1},
    {"Sqrt", lower_step, RP_OP_SQRT, .since_opset = 1, .inputs = 1},
    {"SwiGLU", lower_gated, RP_FUNCTION_SWISH, .since_opset = 28, .inputs = 2},
    {"Swish", lower_function, RP_FUNCTION_SWISH, .since_opset = 24, .inputs = 1},
    {"Tan", lower_function, RP_FUNCTION_TAN, .since_opset = 7, .inputs = 1},
    {"Tanh", lower_step, RP_OP_TANH, .since_opset = 1, .inputs = 1},
    {"ThresholdedRelu", lower_function, RP_FUNCTION_THRESHOLDED_RELU, .since_opset = 1,
     .inputs = 1},
    {0},
};
