// Finishing a quantised product apart from its node, where the bias cannot overflow the sums.
#include <math.h>

#include "base/dtype.h"
#include "base/fixed_point.h"
#include "graph/build/emit.h"
#include "graph/constants/numbers.h"
#include "graph/constants/reading.h"

// Returns the largest magnitude in a constant, or 0 if it is absent.
static double largest_magnitude(const rp_builder *b, rp_view x)
{
    if (!x.value || rp_view_count(&x) == 0)
        return 0;
    rp_number_range range = rp_constant_range(b->graph, &x);
    return fmax(fabs(range.least), fabs(range.greatest));
}

bool rp_quantisation_fits_int32(const rp_builder *b, const rp_quantisation *q, int64_t depth)
{
    if (rp_emit_timing(b, (rp_view[]){q->bias, q->scale}, 2) == RP_AT_RUN_TIME)
        return false;
    double bias = largest_magnitude(b, q->bias);
    // In fixed point, a factor of 1 or more starts with a shift to the left, by up to twice itself.
    double factor = q->rounding == RP_ROUNDING_FLOAT ? 0 : largest_magnitude(b, q->scale);
    double growth = fmax(2 * factor, 1);
    return (bias == 0 && growth == 1) || (bias + (double)depth * 255 * 255) * growth <= INT32_MAX;
}

rp_quantised_params rp_emit_output_range(const rp_quantisation *q)
{
    int64_t least = rp_dtype_min(q->output_dtype);
    int64_t most = rp_dtype_max(q->output_dtype);
    return (rp_quantised_params){
        .output_min = (int32_t)(q->has_range ? RP_CLAMP(q->output_min, least, most) : least),
        .output_max = (int32_t)(q->has_range ? RP_CLAMP(q->output_max, least, most) : most),
        .rounding = q->rounding,
    };
}

bool rp_emit_accepts_factor(rp_builder *b, double factor)
{
    if (!isfinite(factor) || factor < 0)
        rp_build_fail(b, RP_ERROR_FORMAT, "the scales give a factor of %g", factor);
    return rp_build_ok(b);
}

// floor(x / 2^bits). RP_OP_SHIFT_RIGHT brings in zeros, so a negative x is shifted inverted.
static rp_view shift_down(rp_builder *b, rp_view x, rp_view bits)
{
    rp_view inverts = rp_build_with_scalar(b, RP_OP_MIN, rp_build_unary(b, RP_OP_SIGN, x), 0);
    x = rp_build_binary(b, RP_OP_SHIFT_RIGHT, rp_build_binary(b, RP_OP_BIT_XOR, x, inverts), bits);
    return rp_build_binary(b, RP_OP_BIT_XOR, x, inverts);
}

// x / 2^bits, to nearest with ties upward.
static rp_view shift_to_nearest(rp_builder *b, rp_view x, rp_view bits)
{
    rp_view one = rp_build_integer(b, RP_INT64, 1);
    rp_view half =
        rp_build_binary(b, RP_OP_SHIFT_RIGHT, rp_build_binary(b, RP_OP_SHIFT_LEFT, one, bits), one);
    // Adding the half before the shift could overflow.
    rp_view carry = rp_build_unary(b, RP_OP_SIGN, rp_build_binary(b, RP_OP_BIT_AND, x, half));
    return rp_build_binary(b, RP_OP_ADD, shift_down(b, x, bits), carry);
}

// The arithmetic of base/fixed_point.h, in int64.
static rp_view rescale_in_fixed_point(rp_builder *b, rp_view sums, const rp_quantisation *q)
{
    rp_view factors = rp_build_dense(b, rp_build_cast(b, q->scale, RP_FLOAT64));
    void *multipliers, *first_shifts, *second_shifts;
    rp_view multiplier = rp_build_table(b, RP_INT64, factors.shape, &multipliers);
    rp_view first = rp_build_table(b, RP_INT64, factors.shape, &first_shifts);
    rp_view second = rp_build_table(b, RP_INT64, factors.shape, &second_shifts);
    for (int64_t c = 0; rp_build_ok(b) && c < rp_view_count(&factors); c++) {
        double factor = rp_constant_real(b->graph, &factors, c);
        if (!rp_emit_accepts_factor(b, factor))
            break;
        rp_fixed_point fixed = rp_fixed_point_of(factor);
        int bits = 31 - fixed.shift;
        int early = q->rounding == RP_ROUNDING_FIXED_POINT ? RP_MIN(bits, 31) : 0;
        ((int64_t *)multipliers)[c] = fixed.multiplier;
        ((int64_t *)first_shifts)[c] = early;
        ((int64_t *)second_shifts)[c] = bits - early;
    }

    rp_view high = shift_to_nearest(b, rp_build_binary(b, RP_OP_MUL, sums, multiplier), first);
    // The second rounding has its ties away from zero.
    rp_view magnitude = shift_to_nearest(b, rp_build_unary(b, RP_OP_ABS, high), second);
    return rp_build_binary(b, RP_OP_MUL, magnitude, rp_build_unary(b, RP_OP_SIGN, high));
}

static rp_view rescale_in_floats(rp_builder *b, rp_view sums, const rp_quantisation *q)
{
    rp_view real = rp_build_binary(b, RP_OP_MUL, sums, rp_build_cast(b, q->scale, RP_FLOAT32));
    return rp_build_unary(b, RP_OP_ROUND, real);
}

static rp_view add_if_present(rp_builder *b, rp_view x, rp_view y)
{
    return y.value ? rp_build_binary(b, RP_OP_ADD, x, y) : x;
}

rp_view rp_build_requantise(rp_builder *b, rp_view sums, const rp_quantisation *q)
{
    if (q->output_dtype == RP_INT32)
        return sums;
    bool in_floats = q->rounding == RP_ROUNDING_FLOAT;
    sums = add_if_present(b, rp_build_cast(b, sums, in_floats ? RP_FLOAT32 : RP_INT64), q->bias);
    rp_view y = (in_floats ? rescale_in_floats : rescale_in_fixed_point)(b, sums, q);

    rp_quantised_params range = rp_emit_output_range(q);
    y = rp_build_with_scalar(b, RP_OP_MAX, add_if_present(b, y, q->output_zero), range.output_min);
    y = rp_build_with_scalar(b, RP_OP_MIN, y, range.output_max);
    return rp_build_cast(b, y, q->output_dtype);
}
