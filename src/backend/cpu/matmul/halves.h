// What the algorithms that multiply halves have in common. simd/simd_half.h describes the method.
#ifndef RP_BACKEND_CPU_MATMUL_HALVES_H
#define RP_BACKEND_CPU_MATMUL_HALVES_H

#include "backend/cpu/matmul/gemm_narrow.h"

// Whether a conv or matmul may multiply halves. Weights that vary are left in float32: they may be
// in training, and would have to be narrowed at each run.
static inline bool rp_step_may_use_halves(const rp_host_step *step)
{
    return rp_cpu_of(step)->half && rp_step_is_float(step) && !step->node->needs_exact_sums &&
           rp_node_has_shared_weights(step->graph, step->node) && !rp_step_has_narrow_weights(step);
}

// The next three estimate the cycles that one row takes in the functions of rp_simd_half.
static inline double rp_narrow_cycles(size_t taps, size_t depth)
{
    size_t vectors = RP_DIV_UP(depth, RP_HALF_LANES);
    return (double)taps * (1 + 4 * (double)vectors);
}

// Carrying the sums into float32 adds a seventh to the multiplications.
static inline double rp_half_multiply_cycles(size_t depth, size_t columns)
{
    size_t steps = RP_ROUND_UP(depth, RP_HALF_LANES), vectors = RP_DIV_UP(columns, RP_HALF_LANES);
    return (double)steps * RP_MAX((double)vectors / 2, 0.7) * 8 / 7;
}

static inline double rp_half_finish_cycles(size_t columns)
{
    size_t vectors = RP_DIV_UP(columns, RP_HALF_LANES);
    return 5 * (double)vectors;
}

#endif
