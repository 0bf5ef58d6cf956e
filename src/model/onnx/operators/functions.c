// Element-wise operators of one operand.
#include "model/onnx/operators/functions.h"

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
    {"Abs", 1, 1, 1, lower_step, RP_OP_ABS},
    {"Acos", 7, 1, 1, lower_function, RP_FUNCTION_ACOS},
    {"Acosh", 9, 1, 1, lower_function, RP_FUNCTION_ACOSH},
    {"Affine", 1, 1, 1, lower_function, RP_FUNCTION_AFFINE, RP_NOTE_DROPPED},
    {"Asin", 7, 1, 1, lower_function, RP_FUNCTION_ASIN},
    {"Asinh", 9, 1, 1, lower_function, RP_FUNCTION_ASINH},
    {"Atan", 7, 1, 1, lower_step, RP_OP_ATAN},
    {"Atanh", 9, 1, 1, lower_function, RP_FUNCTION_ATANH},
    {"Ceil", 1, 1, 1, lower_step, RP_OP_CEIL},
    {"Celu", 12, 1, 1, lower_function, RP_FUNCTION_CELU},
    {"Cos", 7, 1, 1, lower_step, RP_OP_COS},
    {"Cosh", 9, 1, 1, lower_function, RP_FUNCTION_COSH},
    {"Elu", 1, 1, 1, lower_function, RP_FUNCTION_ELU},
    {"Erf", 9, 1, 1, lower_step, RP_OP_ERF},
    {"Exp", 1, 1, 1, lower_step, RP_OP_EXP},
    {"Expm1", 29, 1, 1, lower_function, RP_FUNCTION_EXPM1},
    {"Floor", 1, 1, 1, lower_step, RP_OP_FLOOR},
    {"GeGLU", 29, 2, 2, lower_gated, RP_FUNCTION_GELU},
    {"Gelu", 20, 1, 1, lower_function, RP_FUNCTION_GELU},
    {"HardSigmoid", 1, 1, 1, lower_function, RP_FUNCTION_HARD_SIGMOID},
    {"HardSwish", 14, 1, 1, lower_function, RP_FUNCTION_HARD_SWISH},
    {"LeakyRelu", 1, 1, 1, lower_function, RP_FUNCTION_LEAKY_RELU},
    {"Log", 1, 1, 1, lower_step, RP_OP_LOG},
    {"Log1p", 29, 1, 1, lower_function, RP_FUNCTION_LOG1P},
    {"Mish", 18, 1, 1, lower_function, RP_FUNCTION_MISH},
    {"Neg", 1, 1, 1, lower_step, RP_OP_NEG},
    {"Not", 1, 1, 1, lower_step, RP_OP_NOT},
    {"Reciprocal", 1, 1, 1, lower_function, RP_FUNCTION_RECIPROCAL},
    {"Relu", 1, 1, 1, lower_function, RP_FUNCTION_RELU},
    {"Round", 11, 1, 1, lower_step, RP_OP_ROUND},
    {"ScaledTanh", 1, 1, 1, lower_function, RP_FUNCTION_SCALED_TANH, RP_NOTE_DROPPED},
    {"Selu", 1, 1, 1, lower_function, RP_FUNCTION_SELU},
    {"Shrink", 9, 1, 1, lower_function, RP_FUNCTION_SHRINK},
    {"Sigmoid", 1, 1, 1, lower_step, RP_OP_SIGMOID},
    {"Sign", 9, 1, 1, lower_step, RP_OP_SIGN},
    {"Sin", 7, 1, 1, lower_step, RP_OP_SIN},
    {"Sinh", 9, 1, 1, lower_function, RP_FUNCTION_SINH},
    {"Softplus", 1, 1, 1, lower_function, RP_FUNCTION_SOFTPLUS},
    {"Softsign", 1, 1, 1, lower_function, RP_FUNCTION_SOFTSIGN},
    {"Sqrt", 1, 1, 1, lower_step, RP_OP_SQRT},
    {"SwiGLU", 28, 2, 2, lower_gated, RP_FUNCTION_SWISH},
    {"Swish", 24, 1, 1, lower_function, RP_FUNCTION_SWISH},
    {"Tan", 7, 1, 1, lower_function, RP_FUNCTION_TAN},
    {"Tanh", 1, 1, 1, lower_step, RP_OP_TANH},
    {"ThresholdedRelu", 1, 1, 1, lower_function, RP_FUNCTION_THRESHOLDED_RELU},
    {0},
};
