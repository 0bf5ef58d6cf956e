// What the quantised kernels have in common.
#ifndef RP_BACKEND_CPU_MATMUL_QUANTISED_H
#define RP_BACKEND_CPU_MATMUL_QUANTISED_H

#include <string.h>

#include "backend/cpu/support/step.h"

// Fills one channel's column of a table of rp_channel_number rows.
static inline void rp_quantised_numbers(const rp_node *node, const rp_quantised_channel *channel,
                                        int32_t *column, size_t stride)
{
    column[RP_CHANNEL_BIAS * stride] = channel->bias;
    column[RP_CHANNEL_MULTIPLIER * stride] = channel->fixed_scale.multiplier;
    column[RP_CHANNEL_SHIFT * stride] = channel->fixed_scale.shift;
    if (node->quantised.rounding == RP_ROUNDING_FLOAT)
        memcpy(&column[RP_CHANNEL_MULTIPLIER * stride], &channel->scale, sizeof(float));
}

static inline rp_requantisation rp_requantisation_of(const rp_host_step *step)
{
    return (rp_requantisation){.params = &step->node->quantised,
                               .is_raw = rp_step_dtype(step, &step->node->output) == RP_INT32};
}

// Puts one channel's weights in a column of a panel of pairs, which is `width` columns wide.
void rp_pack_pairs(const rp_simd_integer *simd, const int16_t *weights, size_t depth,
                   int32_t *panel, size_t width, size_t column);

// Whether the node is a quantised product whose zero points are within the range of its operands'
// types, so that an element minus its zero point fits nine bits.
bool rp_step_is_quantised(const rp_host_step *step);

#endif
