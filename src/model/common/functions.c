#include "model/common/functions.h"

#include <math.h>

#include "model/common/tensors.h"

// Below this size, a function that would lose its digits to cancellation comes from its series.
static const double series_limit = 0.25;

static int series_terms(const rp_builder *b, rp_view x)
{
    return rp_build_dtype(b, x) == RP_FLOAT64 ? 13 : 6;
}

static rp_view expm1_of(rp_builder *b, rp_view x)
{
    return rp_build_unary(b, RP_OP_EXPM1, x);
}

// The series is that of 2 atanh(x / (2 + x)).
static rp_view log1p_of(rp_builder *b, rp_view x)
{
    rp_view divisor = rp_plus(b, x, 2);
    rp_view square = rp_square(b, rp_div(b, x, divisor));
    rp_view sum = rp_like(b, x, 0);
    for (int n = series_terms(b, x) - 2; n-- > 0;)
        sum = rp_plus(b, rp_mul(b, square, sum), 2.0 / (2 * n + 1));
    return rp_select(b, rp_below(b, rp_abs(b, x), series_limit),
                     rp_mul(b, x, rp_div(b, sum, divisor)), rp_log_of(b, rp_plus(b, x, 1)));
}

static rp_view hard_sigmoid(rp_builder *b, rp_view x, double alpha, double beta)
{
    rp_view line = rp_mul_add(b, x, rp_like(b, x, alpha), rp_like(b, x, beta));
    return rp_clamp(b, line, 0, 1);
}

static rp_view elu(rp_builder *b, rp_view x, double alpha, double divisor)
{
    rp_view curve = expm1_of(b, rp_over(b, x, divisor));
    return rp_select(b, rp_below(b, x, 0), rp_times(b, curve, alpha), x);
}

static rp_view gelu(rp_builder *b, rp_view x)
{
    rp_view half = rp_like(b, x, 0.5);
    rp_view level = rp_build_unary(b, RP_OP_ERF, rp_times(b, x, M_SQRT1_2));
    return rp_mul(b, x, rp_mul_add(b, level, half, half));
}

// (1 + tanh(u)) / 2 is sigmoid(2 u), which keeps its digits where it is small.
static rp_view gelu_tanh(rp_builder *b, rp_view x)
{
    double scale = 2 * sqrt(2 / M_PI);
    rp_view factor = rp_plus(b, rp_times(b, rp_square(b, x), 0.044715 * scale), scale);
    return rp_mul(b, x, rp_build_unary(b, RP_OP_SIGMOID, rp_mul(b, x, factor)));
}

// tanh(log(1 + e)) is n / (n + 2), for n = e (e + 2).
static rp_view mish(rp_builder *b, rp_view x)
{
    rp_view e = rp_exp(b, rp_at_most(b, x, 20));
    rp_view n = rp_mul(b, e, rp_plus(b, e, 2));
    return rp_mul(b, x, rp_div(b, n, rp_plus(b, n, 2)));
}

// The magnitude of x is not taken by abs(), because at 0 its gradient must take the same side as
// that of max().
static rp_view softplus(rp_builder *b, rp_view x)
{
    rp_view size = rp_build_with_scalar(b, RP_OP_PRELU, x, -1);
    return rp_add(b, rp_at_least(b, x, 0), log1p_of(b, rp_exp(b, rp_neg(b, size))));
}

static rp_view shrink(rp_builder *b, rp_view x, double threshold, double bias)
{
    rp_view real = rp_as_float(b, x);
    rp_view upper =
        rp_select(b, rp_above(b, real, threshold), rp_plus(b, real, -bias), rp_like(b, real, 0));
    rp_view both = rp_select(b, rp_below(b, real, -threshold), rp_plus(b, real, bias), upper);
    return rp_build_cast(b, both, rp_build_dtype(b, x));
}

static rp_view arcsine(rp_builder *b, rp_view x)
{
    rp_view cosine = rp_sqrt(b, rp_mul(b, rp_minus_from(b, 1, x), rp_plus(b, x, 1)));
    return rp_build_unary(b, RP_OP_ATAN, rp_div(b, x, cosine));
}

static rp_view arccosine(rp_builder *b, rp_view x)
{
    rp_view half_tangent = rp_sqrt(b, rp_div(b, rp_minus_from(b, 1, x), rp_plus(b, x, 1)));
    return rp_times(b, rp_build_unary(b, RP_OP_ATAN, half_tangent), 2);
}

static rp_view negated_where(rp_builder *b, rp_view condition, rp_view x)
{
    return rp_select(b, condition, rp_neg(b, x), x);
}

// Past this size, x^2 + 1 and x^2 - 1 are x^2 in any type, so asinh(x) and acosh(x) are log(2 x).
static const double far_from_one = 1e9;

static rp_view log_of_twice(rp_builder *b, rp_view x)
{
    return rp_plus(b, rp_log_of(b, x), M_LN2);
}

// This avoids abs() and sign(), with which the gradient at 0 would be 0.
static rp_view inverse_sinh(rp_builder *b, rp_view x)
{
    rp_view is_negative = rp_below(b, x, 0);
    rp_view size = negated_where(b, is_negative, x);
    rp_view square = rp_square(b, x);
    rp_view excess = rp_div(b, square, rp_plus(b, rp_sqrt(b, rp_plus(b, square, 1)), 1));
    rp_view result = rp_select(b, rp_above(b, size, far_from_one), log_of_twice(b, size),
                               log1p_of(b, rp_add(b, size, excess)));
    return negated_where(b, is_negative, result);
}

static rp_view inverse_cosh(rp_builder *b, rp_view x)
{
    rp_view excess = rp_plus(b, x, -1);
    rp_view root = rp_mul(b, rp_sqrt(b, excess), rp_sqrt(b, rp_plus(b, x, 1)));
    return rp_select(b, rp_above(b, x, far_from_one), log_of_twice(b, x),
                     log1p_of(b, rp_add(b, excess, root)));
}

static rp_view inverse_tanh(rp_builder *b, rp_view x)
{
    return rp_times(b, rp_sub(b, log1p_of(b, x), log1p_of(b, rp_neg(b, x))), 0.5);
}

// exp(x) overflows before sinh(x) and cosh(x) do, so these two work from half of x.
static rp_view hyperbolic_sine(rp_builder *b, rp_view x)
{
    rp_view up = expm1_of(b, rp_times(b, x, 0.5)), down = expm1_of(b, rp_times(b, x, -0.5));
    rp_view cosh_of_half = rp_plus(b, rp_times(b, rp_add(b, up, down), 0.5), 1);
    return rp_mul(b, rp_sub(b, up, down), cosh_of_half);
}

static rp_view hyperbolic_cosine(rp_builder *b, rp_view x)
{
    rp_view gap = rp_sub(b, expm1_of(b, rp_times(b, x, 0.5)), expm1_of(b, rp_times(b, x, -0.5)));
    return rp_plus(b, rp_mul(b, rp_times(b, gap, 0.5), gap), 1);
}

rp_view rp_apply(rp_builder *b, rp_function function, rp_view x)
{
    double alpha = function.alpha;
    double beta = function.beta;
    switch (function.kind) {
    case RP_FUNCTION_RELU: return rp_at_least(b, x, 0);
    case RP_FUNCTION_LEAKY_RELU: return rp_build_with_scalar(b, RP_OP_PRELU, x, alpha);
    case RP_FUNCTION_THRESHOLDED_RELU:
        return rp_select(b, rp_above(b, x, alpha), x, rp_like(b, x, 0));
    case RP_FUNCTION_SIGMOID: return rp_build_unary(b, RP_OP_SIGMOID, x);
    case RP_FUNCTION_HARD_SIGMOID: return hard_sigmoid(b, x, alpha, beta);
    case RP_FUNCTION_HARD_SWISH: return rp_mul(b, x, hard_sigmoid(b, x, 1.0 / 6, 0.5));
    case RP_FUNCTION_SWISH:
        return rp_mul(b, x, rp_build_unary(b, RP_OP_SIGMOID, rp_times(b, x, alpha)));
    case RP_FUNCTION_TANH: return rp_build_unary(b, RP_OP_TANH, x);
    case RP_FUNCTION_SCALED_TANH:
        return rp_times(b, rp_build_unary(b, RP_OP_TANH, rp_times(b, x, beta)), alpha);
    case RP_FUNCTION_AFFINE: return rp_plus(b, rp_times(b, x, alpha), beta);
    case RP_FUNCTION_ELU: return elu(b, x, alpha, 1);
    case RP_FUNCTION_SELU: return rp_times(b, elu(b, x, alpha, 1), beta);
    case RP_FUNCTION_CELU: return elu(b, x, alpha, alpha);
    case RP_FUNCTION_GELU: return gelu(b, x);
    case RP_FUNCTION_GELU_TANH: return gelu_tanh(b, x);
    case RP_FUNCTION_MISH: return mish(b, x);
    case RP_FUNCTION_SOFTPLUS: return softplus(b, x);
    case RP_FUNCTION_SOFTSIGN: return rp_div(b, x, rp_plus(b, rp_abs(b, x), 1));
    case RP_FUNCTION_SHRINK: return shrink(b, x, alpha, beta);
    case RP_FUNCTION_RECIPROCAL: return rp_reciprocal(b, x);
    case RP_FUNCTION_EXPM1: return expm1_of(b, x);
    case RP_FUNCTION_LOG1P: return log1p_of(b, x);
    case RP_FUNCTION_TAN:
        return rp_div(b, rp_build_unary(b, RP_OP_SIN, x), rp_build_unary(b, RP_OP_COS, x));
    case RP_FUNCTION_ASIN: return arcsine(b, x);
    case RP_FUNCTION_ACOS: return arccosine(b, x);
    case RP_FUNCTION_SINH: return hyperbolic_sine(b, x);
    case RP_FUNCTION_COSH: return hyperbolic_cosine(b, x);
    case RP_FUNCTION_ASINH: return inverse_sinh(b, x);
    case RP_FUNCTION_ACOSH: return inverse_cosh(b, x);
    case RP_FUNCTION_ATANH: return inverse_tanh(b, x);
    case RP_FUNCTION_COUNT: break;
    }
    return rp_build_fail(b, RP_ERROR_INTERNAL, "%d is not a function", (int)function.kind);
}
