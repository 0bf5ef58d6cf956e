// Elementary functions and activations on vectors, good to a few units in the last place.
#ifndef RP_BACKEND_CPU_SIMD_FUNCTIONS_H
#define RP_BACKEND_CPU_SIMD_FUNCTIONS_H

#include "backend/cpu/simd/simd.h"
#include "backend/cpu/simd/vector.h"

// exp(x) = 2^exponent * mantissa, and excess = mantissa - 1.
typedef struct exp_parts {
    vi exponent;
    vf mantissa, excess;
} exp_parts;

TEMPLATE exp_parts split_exp(vf x)
{
    // Adding this number rounds to an integer, and leaves that integer in the low bits.
    const vf rounder = vf_splat(0x1.8p23f);
    vf shifted = x * 1.44269504f + rounder;
    vf n = shifted - rounder;
    vf r = x - n * 0.693359375f + n * 2.12194440e-4f; // The two factors sum to ln 2.
    vf series = ((r * 0.00831252505f + 0.0418903076f) * r + 0.166671151f) * r + 0.499992305f;
    return (exp_parts){(vi)((vu)shifted - (vu)rounder), series * (r * r) + (r + 1),
                       series * (r * r) + r};
}

// Returns 2^exponent, except that -127 gives zero and 128 gives infinity.
TEMPLATE vf power_of_two(vi exponent)
{
    return (vf)(((vu)exponent + 127) << 23);
}

TEMPLATE vf vf_exp(vf x)
{
    exp_parts parts = split_exp(vf_clamp(x, -105, 89));
    vi half = parts.exponent >> 1;
    return parts.mantissa * power_of_two(half) * power_of_two(parts.exponent - half);
}

// Returns exp(x) for x <= 0. A subnormal result may become zero.
TEMPLATE vf vf_exp_negative(vf x)
{
    exp_parts parts = split_exp(vf_at_least(x, -88));
    return parts.mantissa * power_of_two(parts.exponent);
}

// Returns exp(x) - 1, for |x| < 87.
TEMPLATE vf vf_expm1_moderate(vf x)
{
    exp_parts parts = split_exp(x);
    vf scale = power_of_two(parts.exponent);
    return parts.excess * scale + (scale - 1);
}

// Returns exp(x) - 1. It first computes half of that, since 2^exponent alone may overflow where the
// result does not.
TEMPLATE vf vf_expm1(vf x)
{
    exp_parts parts = split_exp(vf_clamp(x, -20, 89));
    vf scale = power_of_two(parts.exponent - 1);
    return (parts.excess * scale + (scale - 0.5f)) * 2;
}

// Returns numerator / (1 + exp(-x)).
TEMPLATE vf vf_times_sigmoid(vf numerator, vf x)
{
    exp_parts parts = split_exp(-vf_clamp(x, -88.7f, 88));
    return numerator / (parts.mantissa * power_of_two(parts.exponent) + 1);
}

TEMPLATE vf vf_tanh(vf x)
{
    vf grown = vf_expm1_moderate(vf_clamp(x, -10, 10) * 2);
    return grown / (grown + 2);
}

// This is a minimax fit of erf(x) / x up to 3.9, by a ratio of polynomials in x^2. Past 3.9 the fit
// exceeds 1, and is clamped.
TEMPLATE vf vf_erf(vf x)
{
    x = vf_clamp(x, -4.25f, 4.25f);
    vf s = x * x;
    vf above = ((s * 2.06647815e-6f + 2.850616e-4f) * s + 3.7383202e-3f) * s + 0.0526680052f;
    vf below = ((s * 3.82700382e-5f + 1.15736981e-3f) * s + 0.0149142258f) * s + 0.113818713f;
    above = (above * s + 0.189666227f) * s + 1.12837911f;
    below = (below * s + 0.501420081f) * s + 1;
    return vf_clamp(x * above / below, -1, 1);
}

// With x = 2^e * m and m near 1, log(m) = 2 atanh((m - 1) / (m + 1)).
TEMPLATE vf vf_log(vf x)
{
    vi is_tiny = x < 0x1p-126f;
    vu bits = (vu)vf_select(is_tiny, x * 0x1p24f, x);
    vi exponent = (vi)(bits - (vu)vf_splat(0.70710678f)) >> 23;
    vf m = (vf)(bits - ((vu)exponent << 23));
    vf s = (m - 1) / (m + 1), q = s * s;
    vf series = (((q * (2.0f / 9) + 2.0f / 7) * q + 2.0f / 5) * q + 2.0f / 3) * q + 2;
    vf result = __builtin_convertvector(exponent - (is_tiny & 24), vf) * 0.693147181f + series * s;
    result = vf_select(x > 0, result, vf_select(x == 0, vf_splat(-INFINITY), vf_splat(NAN)));
    return vf_select(x == INFINITY, x, result);
}

enum {
    SINE_LIMIT = 8192
};

// Returns sin(x + quarters * pi / 2), for an x from 0 to SINE_LIMIT. The first three parts of
// pi / 2 have so few bits that their products with the count of quarter turns are exact.
TEMPLATE vf vf_turned_sine(vf x, unsigned quarters)
{
    const vf rounder = vf_splat(0x1.8p23f); // See split_exp().
    vf shifted = x * 0.636619772f + rounder;
    vf turns = shifted - rounder;
    vf r = x - turns * 0x1.92p0f - turns * 0x1.fb4p-12f - turns * 0x1.444p-24f -
           turns * 2.56334415e-12f;
    vf s = r * r;
    vf odd = ((s * (1 / 362880.0f) - 1 / 5040.0f) * s + 1 / 120.0f) * s - 1 / 6.0f;
    vf even = ((s * (1 / 40320.0f) - 1 / 720.0f) * s + 1 / 24.0f) * s - 0.5f;
    vu quadrant = (vu)shifted + quarters;
    vf y = vf_select((quadrant & 1) == 0, odd * s * r + r, even * s + 1);
    return (vf)((vu)y ^ (quadrant & 2) << 30);
}

// Returns 1 where the mask is set, and 0 elsewhere.
TEMPLATE vf vf_truth(vi mask)
{
    return (vf)(mask & (vi)vf_splat(1));
}

// Returns NaN where `witness` is NaN, and `x` elsewhere.
TEMPLATE vf vf_spread_nan(vf x, vf witness)
{
    return (vf)((vi)x | (witness != witness)); // NOLINT(misc-redundant-expression)
}

TEMPLATE vf vf_floor(vf x)
{
    vf nearest = vf_round(x);
    return nearest - vf_truth(nearest > x);
}

TEMPLATE vf vf_prelu(vf x, vf slope)
{
    return vf_select(x < 0, x * slope, x);
}

TEMPLATE void activate(const rp_activation *activation, vf *sums, size_t count)
{
    if (activation->is_leaky) {
        UNROLLED
        for (size_t i = 0; i < count; i++)
            sums[i] = vf_prelu(sums[i], vf_splat(activation->slope));
    }
    if (activation->has_low) {
        UNROLLED
        for (size_t i = 0; i < count; i++)
            sums[i] = vf_at_least(sums[i], activation->low);
    }
    if (activation->has_high) {
        UNROLLED
        for (size_t i = 0; i < count; i++)
            sums[i] = vf_at_most(sums[i], activation->high);
    }
}

#endif
