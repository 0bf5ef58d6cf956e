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
    const rp_sample_params params = *given->params;
    const rp_sample_words luma = pair.components[first];
    const size_t count = has_chroma ? 3 : 1;
    float *const to = pair.sums + first * pair.sum_stride;
    for (size_t i = 0; i < pair.count; i += LANES) {
        vf sums[3] = {0};
        UNROLLED
        for (int tap = 0; tap < 2; tap++) {
            vf level = (unpack_sample(&luma, pair.mask, tap, i) - params.black) * params.gain;
            vf levels[3] = {level, level, level};
            if (has_chroma) {
                const float zero = RP_SAMPLE_CHROMA_ZERO;
                vf u = unpack_sample(&pair.components[1], pair.mask, tap, i) - zero;
                vf v = unpack_sample(&pair.components[2], pair.mask, tap, i) - zero;
                levels[0] += params.red_by_v * v;
                levels[1] = level + params.green_by_u * u + params.green_by_v * v;
                levels[2] += params.blue_by_u * u;
            }
            vf weight = vf_load(pair.weights[tap] + i);
            UNROLLED
            for (size_t k = 0; k < count; k++)
                sums[k] += weight * vf_clamp(levels[k], 0, UINT8_MAX);
        }
        UNROLLED
        for (size_t k = 0; k < count; k++) {
            float *sum = to + k * pair.sum_stride + i;
            vf_store(sum, vf_load(sum) + pair.row_weight * sums[k]);
        }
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
TEMPLATE void mix_channels_of(const rp_sampled_row *row, size_t channel_count)
{
    rp_sample_channel channels[RP_SAMPLE_MOST_COMPONENTS];
    memcpy(channels, row->channels, channel_count * sizeof *channels);
    const float *sums = row->sums, *outside = row->outside, row_outside = row->row_outside;
    const size_t stride = row->sum_stride, count = row->count;
    float *out = row->output;
    INDEPENDENT
    for (size_t i = 0; i < count; i++) {
        float uncovered = row_outside + (1 - row_outside) * outside[i];
        UNROLLED
        for (size_t c = 0; c < channel_count; c++) {
            float level = uncovered * channels[c].padding;
            UNROLLED
            for (size_t k = 0; k < RP_SAMPLE_MOST_COMPONENTS; k++)
                level += channels[c].mix[k] * sums[k * stride + i];
            out[i * channel_count + c] = (level - channels[c].mean) * channels[c].scale;
        }
    }
}

static void simd_mix_channels(const rp_sampled_row *row)
{
    if (row->channel_count == 1)
        mix_channels_of(row, 1);
    else if (row->channel_count == 3)
        mix_channels_of(row, 3);
    else
        mix_channels_of(row, 4);
}

#endif
