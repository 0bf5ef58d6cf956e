// The innermost loop of every matrix product on AArch64, whose instructions can multiply a vector
// of weights by one lane of a vector of inputs. One load of each row then serves several steps of
// depth.
//
// An in-order core, such as the Cortex-A53 or A55, stalls on any instruction whose operand is still
// being loaded, and a compiler that has no register to spare puts each load right before its use.
// So each load and multiplication here is a volatile asm statement, which keeps them in the order
// in which they are written.
#ifndef RP_BACKEND_CPU_SIMD_BY_LANE_H
#define RP_BACKEND_CPU_SIMD_BY_LANE_H

#include "backend/cpu/simd/tile.h"

#if defined(__aarch64__)

// What the vectors hold. Here they all have the type vf, which only stands for a register.
typedef enum factors {
    OF_FLOATS,
    OF_HALVES, // The sums are halves too.
    OF_PAIRS,  // Of int16, with the weights split as rp_simd_integer.has_split_pairs says.
    OF_QUADS,  // Of bytes.
} factors;

TEMPLATE vf load_in_order(const void *from)
{
    vf x;
    __asm__ volatile("ldr %q0, %1" : "=w"(x) : "m"(*(const vf_unaligned *)from));
    return x;
}

// A lane's number is part of the instruction, so it must be a constant even in an unoptimised
// build. Only the registers of class "x" can give a lane of 16 bits.
#define ON_LANE(instruction, class, number) \
    __asm__ volatile(instruction : "+w"(sums) : "w"(weights), class(inputs), "i"(number))
#define ON_LANE_OF_FOUR(instruction, class, first, spacing)               \
    switch (step % 4) {                                                   \
    case 0: ON_LANE(instruction, class, first); break;                    \
    case 1: ON_LANE(instruction, class, (first) + (spacing)); break;      \
    case 2: ON_LANE(instruction, class, (first) + 2 * (spacing)); break;  \
    default: ON_LANE(instruction, class, (first) + 3 * (spacing)); break; \
    }

// Adds the weights times the inputs' element `step`. A pair takes two calls, for `part` 0 and 1.
TEMPLATE vf multiply_by_lane(factors kind, vf sums, vf weights, vf inputs, size_t step, size_t part)
{
    if (kind == OF_FLOATS) {
        ON_LANE_OF_FOUR("fmla %0.4s, %1.4s, %2.s[%3]", "w", 0, 1)
    } else if (kind == OF_PAIRS && part == 0) {
        ON_LANE_OF_FOUR("smlal %0.4s, %1.4h, %2.h[%3]", "x", 0, 2)
    } else if (kind == OF_PAIRS) {
        ON_LANE_OF_FOUR("smlal2 %0.4s, %1.8h, %2.h[%3]", "x", 1, 2)
#if defined(__ARM_FEATURE_DOTPROD)
    } else if (kind == OF_QUADS) {
        ON_LANE_OF_FOUR("sdot %0.4s, %1.16b, %2.4b[%3]", "w", 0, 1)
#endif
#if defined(__ARM_FEATURE_FP16_VECTOR_ARITHMETIC)
    } else if (kind == OF_HALVES && step < 4) {
        ON_LANE_OF_FOUR("fmla %0.8h, %1.8h, %2.h[%3]", "x", 0, 1)
    } else if (kind == OF_HALVES) {
        ON_LANE_OF_FOUR("fmla %0.8h, %1.8h, %2.h[%3]", "x", 4, 1)
#endif
    }
    return sums;
}

// Adds to a tile of sums the products of one vector of each row, which is `offset` bytes into it.
// `weights` has `vectors` for each step of depth. Returns the weights that follow those.
TEMPLATE const void *multiply_by_lanes(factors kind, const void *const *rows_start, size_t offset,
                                       const void *weights, prefetch *ahead, vf *sums, size_t rows,
                                       size_t vectors)
{
    const size_t count = (kind == OF_HALVES ? 8 : 4) * vectors, parts = kind == OF_PAIRS ? 2 : 1;
    // Weights are loaded this many vectors early. The largest tile leaves them two registers.
    const size_t lead = rows * vectors == RP_TILE_ROWS * PANEL_VECTORS ? 1 : 3;
    vf x[RP_TILE_ROWS], w[8 * PANEL_VECTORS];
    UNROLLED
    for (size_t i = 0; i < lead; i++)
        w[i] = load_in_order((const vf_unaligned *)weights + i);
    UNROLLED
    for (size_t r = 0; r < rows; r++)
        x[r] = load_in_order((const char *)rows_start[r] + offset);

    UNROLLED
    for (size_t i = 0; i < count; i++) {
        if (i + lead < count)
            w[i + lead] = load_in_order((const vf_unaligned *)weights + i + lead);
        UNROLLED
        for (size_t n = 0; n < parts * rows; n++) {
            vf *sum = &sums[n % rows * vectors + i % vectors];
            *sum = multiply_by_lane(kind, *sum, w[i], x[n % rows], i / vectors, n / rows);
        }
        if (i % vectors == 0)
            prefetch_step(ahead);
    }
    return (const vf_unaligned *)weights + count;
}

#endif

#endif
