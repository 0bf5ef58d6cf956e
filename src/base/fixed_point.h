// Scaling integers by a real factor in fixed point, with TFLite's rounding.
#ifndef RP_BASE_FIXED_POINT_H
#define RP_BASE_FIXED_POINT_H

#include <math.h>
#include <stdbool.h>
#include <stdint.h>

#include "base/numbers.h"

// The factor multiplier * 2^(shift - 31).
typedef struct rp_fixed_point {
    int32_t multiplier; // Not negative.
    int32_t shift;      // From -31 to 30.
} rp_fixed_point;

// Gives the fixed-point factor nearest to `factor`, which is finite and not negative.
static inline rp_fixed_point rp_fixed_point_of(double factor)
{
    int shift;
    int64_t multiplier = llround(frexp(factor, &shift) * 0x1p31);
    if (multiplier > INT32_MAX) {
        multiplier /= 2;
        shift++;
    }
    if (shift < -31)
        return (rp_fixed_point){0, 0};
    if (shift > 30)
        return (rp_fixed_point){INT32_MAX, 30};
    return (rp_fixed_point){(int32_t)multiplier, shift};
}

// Scales x as TFLite does by default. It shifts left (wrapping), multiplies, and rounds twice:
// first as it drops 31 bits, with ties upward, and then as it shifts right, with ties away from
// zero.
static inline int32_t rp_rescale(int32_t x, rp_fixed_point factor)
{
    int left = RP_CLAMP(factor.shift, 0, 31);
    int right = -RP_CLAMP(factor.shift, -31, 0);
    int64_t product = (int64_t)(int32_t)((uint32_t)x << left) * factor.multiplier;
    int64_t high = (product + (1 << 30)) >> 31;
    int64_t half = ((int64_t)1 << right) >> 1;
    return (int32_t)((high + half - (right && high < 0)) >> right);
}

// As above, but the product is rounded once, with ties away from zero. Its magnitude is rescaled,
// so x must not be INT32_MIN after the left shift.
static inline int32_t rp_rescale_once(int32_t x, rp_fixed_point factor)
{
    int left = RP_CLAMP(factor.shift, 0, 31);
    int right = -RP_CLAMP(factor.shift, -31, 0);
    uint32_t raised = (uint32_t)x << left;
    bool is_negative = (int32_t)raised < 0;
    int64_t product = (int64_t)(int32_t)(is_negative ? -raised : raised) * factor.multiplier;
    int64_t magnitude = (product + ((int64_t)1 << (30 + right))) >> (31 + right);
    return (int32_t)(is_negative ? -magnitude : magnitude);
}

#endif
