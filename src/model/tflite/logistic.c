// Both functions are ratios of exponentials. The exponential is a polynomial on the last quarter,
// times a factor for each higher bit, and the division is three steps of Newton's method. Every
// rounding matters, since a difference of one step in a state is fed back.
#include "model/tflite/logistic.h"

#include <math.h>
#include <stdlib.h>

#include "base/numbers.h"

enum {
    ONE = INT16_MAX,      // With 15 bits after the point, this is the nearest number to 1.
    COARSE_ONE = 1 << 13, // The division works with 13.
};

static int saturate(int x)
{
    return RP_CLAMP(x, INT16_MIN, INT16_MAX);
}

static int fraction(double x)
{
    return (int)lround(x * 0x1p15);
}

// The product is rounded with ties upward.
static int times(int x, int y)
{
    return (x * y + (1 << 14)) >> 15;
}

// The quotient is rounded with ties away from zero.
static int halve(int x, int bits)
{
    return (x + (1 << (bits - 1)) - (x < 0)) >> bits;
}

// x lies from -1/4 up to 0. This is Taylor's series about -1/8.
static int exp_of_small(int x)
{
    int centre = fraction(0.8824969025845955); // exp(-1/8)
    int d = x + fraction(0.125), square = times(d, d);
    int higher = halve(times(square, square), 2) + times(square, d);
    int rest = halve(times(higher, fraction(1.0 / 3)) + square, 1);
    return saturate(centre + times(centre, d + rest));
}

static int exp_of_negative(int x, int fraction_bits)
{
    // These are exp(-1/4), exp(-1/2), exp(-1) and so on, with 15 bits after the point.
    static const int factors[] = {25520, 19875, 12055, 4435, 600, 11};

    int quarter = 1 << (fraction_bits - 2), small = (x & (quarter - 1)) - quarter;
    int result = exp_of_small(small * (1 << (15 - fraction_bits)));
    int quarters = (small - x) / quarter;
    for (size_t bit = 0; quarters; bit++, quarters >>= 1) {
        if (quarters & 1)
            result = bit < RP_COUNT_OF(factors) ? times(result, factors[bit]) : 0;
    }
    return result;
}

// Returns 2 / (1 + x) with 13 bits after the point, for x from 0 to 1.
static int two_over_one_plus(int x)
{
    int divisor = (x + ONE + 1) / 2;
    int guess = fraction(12.0 / 17) + times(divisor, fraction(-8.0 / 17));
    for (int step = 0; step < 3; step++)
        guess += saturate(4 * times(guess, COARSE_ONE - times(divisor, guess)));
    return guess;
}

int16_t rp_fixed_logistic(int16_t x, int fraction_bits)
{
    if (x == 0)
        return 1 << 14;
    int y = saturate(2 * two_over_one_plus(exp_of_negative(-abs(x), fraction_bits)));
    return (int16_t)(x > 0 ? y : ONE - y);
}

int16_t rp_fixed_tanh(int16_t x, int fraction_bits)
{
    if (x == 0)
        return 0;
    // With one bit fewer after the point, the same integer stands for twice as much.
    int y =
        saturate(4 * (two_over_one_plus(exp_of_negative(-abs(x), fraction_bits - 1)) - COARSE_ONE));
    return (int16_t)(x > 0 ? y : -y);
}
