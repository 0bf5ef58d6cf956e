// Activations and other functions of one tensor that are not a single step of a program.
#ifndef RP_MODEL_COMMON_FUNCTIONS_H
#define RP_MODEL_COMMON_FUNCTIONS_H

#include "graph/build/builder.h"

typedef enum rp_function_kind {
    RP_FUNCTION_RELU,
    RP_FUNCTION_LEAKY_RELU,       // x < 0 ? alpha x : x
    RP_FUNCTION_THRESHOLDED_RELU, // x > alpha ? x : 0
    RP_FUNCTION_SIGMOID,
    RP_FUNCTION_HARD_SIGMOID, // alpha x + beta, from 0 to 1
    RP_FUNCTION_HARD_SWISH,
    RP_FUNCTION_SWISH, // x sigmoid(alpha x)
    RP_FUNCTION_TANH,
    RP_FUNCTION_SCALED_TANH, // alpha tanh(beta x)
    RP_FUNCTION_AFFINE,      // alpha x + beta
    RP_FUNCTION_ELU,         // x < 0 ? alpha (exp(x) - 1) : x
    RP_FUNCTION_SELU,        // beta elu(x)
    RP_FUNCTION_CELU,        // x < 0 ? alpha (exp(x / alpha) - 1) : x
    RP_FUNCTION_GELU,
    RP_FUNCTION_GELU_TANH,
    RP_FUNCTION_MISH,
    RP_FUNCTION_SOFTPLUS,
    RP_FUNCTION_SOFTSIGN,
    RP_FUNCTION_SHRINK, // x moved by beta toward 0, or 0 where |x| <= alpha
    RP_FUNCTION_RECIPROCAL,
    RP_FUNCTION_EXPM1,
    RP_FUNCTION_LOG1P,
    RP_FUNCTION_TAN,
    RP_FUNCTION_ASIN,
    RP_FUNCTION_ACOS,
    RP_FUNCTION_SINH,
    RP_FUNCTION_COSH,
    RP_FUNCTION_ASINH,
    RP_FUNCTION_ACOSH,
    RP_FUNCTION_ATANH,
    RP_FUNCTION_COUNT,
} rp_function_kind;

typedef struct rp_function {
    rp_function_kind kind;
    double alpha, beta;
} rp_function;

rp_view rp_apply(rp_builder *b, rp_function function, rp_view x);

#endif
