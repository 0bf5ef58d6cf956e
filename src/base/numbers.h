// Small integer helpers, and arithmetic that reports overflow.
#ifndef RP_BASE_NUMBERS_H
#define RP_BASE_NUMBERS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define RP_COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))
#define RP_MIN(a, b) ((a) < (b) ? (a) : (b))
#define RP_MAX(a, b) ((a) > (b) ? (a) : (b))
#define RP_CLAMP(x, low, high) RP_MIN(RP_MAX(x, low), high)

// Divides and rounds up, for a >= 0 and b > 0.
#define RP_DIV_UP(a, b) (((a) + (b)-1) / (b))
#define RP_ROUND_UP(a, b) (RP_DIV_UP(a, b) * (b))

// Each stores the result through `out`, of any integer type, and is false if it did not fit.
#define rp_checked_add(a, b, out) (!__builtin_add_overflow(a, b, out))
#define rp_checked_mul(a, b, out) (!__builtin_mul_overflow(a, b, out))

// Rounds toward minus infinity, for b > 0.
static inline int64_t rp_floor_div(int64_t a, int64_t b)
{
    return a / b - (a % b < 0);
}

// The bytes to allocate for a buffer that has had to grow to `size`, and may well grow again.
static inline uint64_t rp_with_room_to_grow(uint64_t size)
{
    return size + RP_MIN(size / 4, 1 << 20);
}

// Rounds a size up to one of 1, 2, 3, 4, 6, 8, 12, 16, 24 and so on. Sizes that round alike are
// *nearby*: what is fastest at one of them is taken to suit the others.
static inline int64_t rp_nearby_size(int64_t size)
{
    int dropped_bits = size > 4 ? 62 - __builtin_clzll((uint64_t)size - 1) : 0;
    return (((size - 1) >> dropped_bits) + 1) << dropped_bits;
}

#endif
