// The element-wise work of tensors.h.
#include "base/dtype.h"
#include "graph/constants/numbers.h"
#include "model/common/tensors.h"

rp_view rp_reduce_axis(rp_builder *b, rp_reduction reduction, rp_view x, int axis)
{
    return rp_build_reduce(b, reduction, x, 1U << rp_axis(b, axis, x.shape.rank));
}

rp_view rp_as_float(rp_builder *b, rp_view x)
{
    return rp_dtype_is_float(rp_build_dtype(b, x)) ? x : rp_build_cast(b, x, RP_FLOAT32);
}

rp_view rp_round_to(rp_builder *b, rp_view x, rp_dtype dtype)
{
    return rp_build_cast(b, rp_dtype_is_float(dtype) ? x : rp_build_unary(b, RP_OP_ROUND, x),
                         dtype);
}

rp_view rp_add(rp_builder *b, rp_view x, rp_view y)
{
    return rp_build_binary(b, RP_OP_ADD, x, y);
}

rp_view rp_sub(rp_builder *b, rp_view x, rp_view y)
{
    return rp_build_binary(b, RP_OP_SUB, x, y);
}

rp_view rp_mul(rp_builder *b, rp_view x, rp_view y)
{
    return rp_build_binary(b, RP_OP_MUL, x, y);
}

rp_view rp_div(rp_builder *b, rp_view x, rp_view y)
{
    return rp_build_binary(b, RP_OP_DIV, x, y);
}

rp_view rp_mul_add(rp_builder *b, rp_view x, rp_view y, rp_view z)
{
    return rp_build_ternary(b, RP_OP_MUL_ADD, x, y, z);
}

rp_view rp_min(rp_builder *b, rp_view x, rp_view y)
{
    return rp_build_binary(b, RP_OP_MIN, x, y);
}

rp_view rp_max(rp_builder *b, rp_view x, rp_view y)
{
    return rp_build_binary(b, RP_OP_MAX, x, y);
}

rp_view rp_equal(rp_builder *b, rp_view x, rp_view y)
{
    return rp_build_binary(b, RP_OP_EQUAL, x, y);
}

rp_view rp_less(rp_builder *b, rp_view x, rp_view y)
{
    return rp_build_binary(b, RP_OP_LESS, x, y);
}

rp_view rp_less_equal(rp_builder *b, rp_view x, rp_view y)
{
    return rp_build_binary(b, RP_OP_LESS_EQUAL, x, y);
}

// Unlike the bit operations, the minimum and the maximum exist in every domain, so `and` and `or`
// fuse with float work.
rp_view rp_and(rp_builder *b, rp_view x, rp_view y)
{
    return rp_min(b, x, y);
}

rp_view rp_or(rp_builder *b, rp_view x, rp_view y)
{
    return rp_max(b, x, y);
}

rp_view rp_select(rp_builder *b, rp_view condition, rp_view x, rp_view y)
{
    return rp_build_ternary(b, RP_OP_SELECT, condition, x, y);
}

rp_view rp_modulo(rp_builder *b, rp_view x, rp_view y)
{
    rp_view rest = rp_build_binary(b, RP_OP_REM, x, y);
    rp_view is_opposite =
        rp_select(b, rp_below(b, y, 0), rp_above(b, rest, 0), rp_below(b, rest, 0));
    return rp_select(b, is_opposite, rp_add(b, rest, y), rest);
}

rp_view rp_plus(rp_builder *b, rp_view x, double y)
{
    return y == 0 ? x : rp_build_with_scalar(b, RP_OP_ADD, x, y);
}

rp_view rp_times(rp_builder *b, rp_view x, double y)
{
    return y == 1 ? x : rp_build_with_scalar(b, RP_OP_MUL, x, y);
}

rp_view rp_over(rp_builder *b, rp_view x, double y)
{
    return y == 1 ? x : rp_build_with_scalar(b, RP_OP_DIV, x, y);
}

rp_view rp_power(rp_builder *b, rp_view x, double y)
{
    if (y == 1)
        return x;
    if (y == 2)
        return rp_square(b, x);
    if (y == 3)
        return rp_mul(b, rp_square(b, x), x);
    return y == 0.5 ? rp_sqrt(b, x) : rp_build_with_scalar(b, RP_OP_POW, x, y);
}

rp_view rp_is(rp_builder *b, rp_view x, double y)
{
    return rp_equal(b, x, rp_like(b, x, y));
}

rp_view rp_below(rp_builder *b, rp_view x, double y)
{
    return rp_less(b, x, rp_like(b, x, y));
}

rp_view rp_above(rp_builder *b, rp_view x, double y)
{
    return rp_less(b, rp_like(b, x, y), x);
}

rp_view rp_at_least(rp_builder *b, rp_view x, double low)
{
    return rp_build_with_scalar(b, RP_OP_MAX, x, low);
}

rp_view rp_at_most(rp_builder *b, rp_view x, double high)
{
    return rp_build_with_scalar(b, RP_OP_MIN, x, high);
}

rp_view rp_clamp(rp_builder *b, rp_view x, double low, double high)
{
    return rp_build_ternary(b, RP_OP_CLAMP, x, rp_like(b, x, low), rp_like(b, x, high));
}

rp_view rp_minus_from(rp_builder *b, double x, rp_view y)
{
    return rp_sub(b, rp_like(b, y, x), y);
}

rp_view rp_replace(rp_builder *b, rp_view x, rp_view condition, double value)
{
    return rp_select(b, condition, rp_like(b, x, value), x);
}

rp_view rp_neg(rp_builder *b, rp_view x)
{
    return rp_build_unary(b, RP_OP_NEG, x);
}

rp_view rp_abs(rp_builder *b, rp_view x)
{
    return rp_build_unary(b, RP_OP_ABS, x);
}

rp_view rp_not(rp_builder *b, rp_view x)
{
    return rp_build_unary(b, RP_OP_NOT, x);
}

rp_view rp_exp(rp_builder *b, rp_view x)
{
    return rp_build_unary(b, RP_OP_EXP, x);
}

rp_view rp_log_of(rp_builder *b, rp_view x)
{
    return rp_build_unary(b, RP_OP_LOG, x);
}

rp_view rp_sqrt(rp_builder *b, rp_view x)
{
    return rp_build_unary(b, RP_OP_SQRT, x);
}

rp_view rp_square(rp_builder *b, rp_view x)
{
    return rp_mul(b, x, x);
}

rp_view rp_reciprocal(rp_builder *b, rp_view x)
{
    return rp_div(b, rp_like(b, x, 1), x);
}

bool rp_needs_true_division(const rp_builder *b, rp_view divisor)
{
    return rp_build_is_constant(b, divisor) && rp_view_count(&divisor) > 0 &&
           rp_constant_is_coarse(b->graph, &divisor, RP_COARSE_FRACTION_BITS) &&
           !rp_constant_is_powers_of_two(b->graph, &divisor);
}

rp_view rp_is_nan(rp_builder *b, rp_view x)
{
    return rp_not(b, rp_equal(b, x, x));
}

rp_view rp_divide_down(rp_builder *b, rp_view x, rp_view y)
{
    if (rp_dtype_is_float(rp_build_dtype(b, x)))
        return rp_build_unary(b, RP_OP_FLOOR, rp_div(b, x, y));
    return rp_div(b, rp_sub(b, x, rp_modulo(b, x, y)), y);
}
