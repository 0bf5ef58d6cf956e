// The inner loops that sample a frame: see ops/sample.c.
#ifndef RP_BACKEND_CPU_SIMD_IMAGES_SAMPLE_H
#define RP_BACKEND_CPU_SIMD_IMAGES_SAMPLE_H

#include "backend/cpu/simd/simd.h"
#include "backend/cpu/simd/vector.h"
#include "graph/sample.h"

TEMPLATE vf unpack_sample(const rp_sample_words *component, uint32_t mask, int tap, size_t i)
{
    vu words = (vu)vf_load((const float *)component->words[tap] + i);
    if (tap == 1 && component->second_shifts)
        words >>= (vu)vf_load((const float *)component->second_shifts + i);
    return __builtin_convertvector((vi)(words >> component->shift & mask), vf);
}

// `first` is the first of the components to add, which are three with chroma and otherwise one.
TEMPLATE void add_taps_of(const rp_tap_pair *given, size_t first, bool has_chroma)
{
    // Stores to the sums could change anything that the compiler cannot see is local.
    const rp_tap_pair pair = *given;
    const rp_sample_params p = *given->params;
    const rp_sample_words luma = pair.components[first];
    const float zero = RP_SAMPLE_CHROMA_ZERO;
    const size_t count = has_chroma ? 3 : 1;
    float *const to = pair.sums + first * pair.sum_stride;
    for (size_t i = 0; i < pair.count; i += LANES) {
        vf sums[3] = {0};
        UNROLLED
        for (size_t k = 0; k < count; k++)
            sums[k] = pair.is_first ? sums[k] : vf_load(to + k * pair.sum_stride + i);
        UNROLLED
        for (int tap = 0; tap < 2; tap++) {
            vf level = (unpack_sample(&luma, pair.mask, tap, i) - p.black) * p.gain;
            vf levels[3] = {level, level, level};
            if (has_chroma) {
                vf u = unpack_sample(&pair.components[1], pair.mask, tap, i) - zero;
                vf v = unpack_sample(&pair.components[2], pair.mask, tap, i) - zero;
                levels[0] += p.red_by_v * v;
                levels[1] = level + p.green_by_u * u + p.green_by_v * v;
                levels[2] += p.blue_by_u * u;
            }
            vf weight = vf_load(pair.weights[tap] + i) * pair.row_weight;
            UNROLLED
            for (size_t k = 0; k < count; k++)
                sums[k] += weight * vf_clamp(levels[k], 0, UINT8_MAX);
        }
        UNROLLED
        for (size_t k = 0; k < count; k++)
            vf_store(to + k * pair.sum_stride + i, sums[k]);
    }
}

static void simd_add_taps(const rp_tap_pair *pair)
{
    if (pair->has_chroma)
        add_taps_of(pair, 0, true);
    for (size_t k = 0; !pair->has_chroma && k < pair->component_count; k++)
        add_taps_of(pair, k, false);
}

// The compiler vectorises this loop, and finds each instruction set's way to interleave channels.
TEMPLATE void mix_channels_of(const rp_sampled_row *given, size_t channel_count, size_t components)
{
    const rp_sampled_row row = *given;
    rp_sample_channel channels[RP_SAMPLE_MOST_COMPONENTS];
    memcpy(channels, row.channels, channel_count * sizeof *channels);
    INDEPENDENT
    for (size_t i = 0; i < row.count; i++) {
        float levels[RP_SAMPLE_MOST_COMPONENTS];
        UNROLLED
        for (size_t k = 0; k < components; k++)
            levels[k] = row.weights[0] * row.lines[0][k * row.sum_stride + i] +
                        row.weights[1] * row.lines[1][k * row.sum_stride + i];
        float uncovered = row.row_outside + (1 - row.row_outside) * row.outside[i];
        UNROLLED
        for (size_t c = 0; c < channel_count; c++) {
            float level = uncovered * channels[c].padding;
            UNROLLED
            for (size_t k = 0; k < components; k++)
                level += channels[c].mix[k] * levels[k];
            row.output[i * channel_count + c] = (level - channels[c].mean) * channels[c].scale;
        }
    }
}

static void simd_mix_channels(const rp_sampled_row *row)
{
    if (row->channel_count == 1)
        mix_channels_of(row, 1, 4);
    else if (row->channel_count == 4)
        mix_channels_of(row, 4, 4);
    else if (row->has_alpha)
        mix_channels_of(row, 3, 4);
    else
        mix_channels_of(row, 3, 3);
}

#endif
