#include "backend/gpu/algorithms/algorithms.h"

#include <stdio.h>
#include <string.h>

#include "backend/gpu/algorithms/gemm_algorithms.h"
#include "backend/gpu/algorithms/lower.h"
#include "base/error.h"

// Tuning files store these names, so a name must never pass to a different method.
// clang-format off
#define CODED(name, ...) \
    {name, RP_GPU_FOR(MATMUL), rp_gpu_lower_coded, {__VA_ARGS__}, name "_split"}

const rp_gpu_algorithm rp_gpu_algorithms[] = {
    {"map", RP_GPU_FOR(MAP), rp_gpu_lower_map},
    {"copy", RP_GPU_FOR(COPY), rp_gpu_lower_copy},
    {"transpose", RP_GPU_FOR(COPY), rp_gpu_lower_transpose},
    {"gather", RP_GPU_FOR(GATHER), rp_gpu_lower_gather},
    {"scatter", RP_GPU_FOR(SCATTER), rp_gpu_lower_scatter},
    {"resample", RP_GPU_FOR(RESAMPLE), rp_gpu_lower_resample},
    {"sample", RP_GPU_FOR(SAMPLE), rp_gpu_lower_sample},
    {"reduce", RP_GPU_FOR(REDUCE), rp_gpu_lower_reduce, .split_name = "reduce_split"},
    {"scan", RP_GPU_FOR(SCAN), rp_gpu_lower_scan},
    {"sort", RP_GPU_FOR(SORT), rp_gpu_lower_sort},
    {"normalise", RP_GPU_FOR(NORMALISE), rp_gpu_lower_normalise},
    {"custom", RP_GPU_FOR(CUSTOM), rp_gpu_lower_custom},
    {"pool", RP_GPU_FOR(POOL), rp_gpu_lower_pool, {.slices = 1}},
    {"pool_wide", RP_GPU_FOR(POOL), rp_gpu_lower_pool, {.slices = 32}},

    {"integer", RP_GPU_FOR_PRODUCTS, rp_gpu_lower_integer},
    {"depthwise_1", RP_GPU_FOR(CONV), rp_gpu_lower_depthwise, {.own_rows = 1}},
    {"depthwise_4", RP_GPU_FOR(CONV), rp_gpu_lower_depthwise, {.own_rows = 4}},

    // These are named for the rows of one invocation, and for the slices of the depth.
    CODED("coded_1x64", .across = 4, .down = 1, .slices = 64, .own_rows = 1),
    CODED("coded_1x32", .across = 4, .down = 1, .slices = 32, .own_rows = 1),
    CODED("coded_1x8", .across = 8, .down = 1, .slices = 8, .own_rows = 1),
    CODED("coded_1x1", .across = 64, .slices = 1, .own_rows = 1),
    CODED("coded_2x1", .across = 16, .slices = 1, .own_rows = 2),
    CODED("coded_4x32", .across = 4, .down = 1, .slices = 32, .own_rows = 4),
    CODED("coded_4x1", .across = 16, .slices = 1, .own_rows = 4),

    // These are named for the side of a tile: of the output for Winograd, of the input for FFT.
    {"winograd_2", RP_GPU_FOR(CONV), rp_gpu_lower_winograd, {.across = 2}},
    {"winograd_4", RP_GPU_FOR(CONV), rp_gpu_lower_winograd, {.across = 4}},
    {"fft_16", RP_GPU_FOR(CONV), rp_gpu_lower_fft, {.across = 16}},
    {"fft_32", RP_GPU_FOR(CONV), rp_gpu_lower_fft, {.across = 32}},
    {"fft_64", RP_GPU_FOR(CONV), rp_gpu_lower_fft, {.across = 64}},

    // The first suits few input channels. The second suits many inputs and few outputs.
    {"sliding_shallow", RP_GPU_FOR(CONV), rp_gpu_lower_sliding,
     {.across = 4, .slices = 1, .own_columns = 1, .own_rows = 4}},
    {"sliding_deep", RP_GPU_FOR(CONV), rp_gpu_lower_sliding,
     {.across = 1, .slices = 8, .own_columns = 1, .own_rows = 8}},

    // These are named for the channels that a group gates.
    {"excite_32", RP_GPU_FOR(SQUEEZE_EXCITE), rp_gpu_lower_squeeze_excite,
     {.across = 8, .down = 32}},
    {"excite_128", RP_GPU_FOR(SQUEEZE_EXCITE), rp_gpu_lower_squeeze_excite,
     {.across = 32, .down = 8}},

    {"recurrent_whole", RP_GPU_FOR(RECURRENT), rp_gpu_lower_recurrent_whole},
    {"recurrent_stepwise", RP_GPU_FOR(RECURRENT), rp_gpu_lower_recurrent_stepwise},

    // These are named for the queries and keys of a group's block, in elements.
    {"attention_32x64", RP_GPU_FOR(ATTENTION), rp_gpu_lower_attention_tiled,
     {.across = 16, .down = 16, .slices = 1, .own_columns = 1, .own_rows = 2}},
    {"attention_16x64", RP_GPU_FOR(ATTENTION), rp_gpu_lower_attention_tiled,
     {.across = 16, .down = 8, .slices = 1, .own_columns = 1, .own_rows = 2}},
    {"attention_16x32", RP_GPU_FOR(ATTENTION), rp_gpu_lower_attention_tiled,
     {.across = 8, .down = 8, .slices = 1, .own_columns = 1, .own_rows = 2}},
    {"attention_1x256", RP_GPU_FOR(ATTENTION), rp_gpu_lower_attention_single,
     {.across = 16, .down = 16}, .split_name = "attention_1x256_split"},
    {"attention_1x64", RP_GPU_FOR(ATTENTION), rp_gpu_lower_attention_single,
     {.across = 16, .down = 4}, .split_name = "attention_1x64_split"},
    {"rotate", RP_GPU_FOR(ROTATE), rp_gpu_lower_rotate},

    // These count the queries and keys in matrices.
    {"attention_matrix_4x4", RP_GPU_FOR(ATTENTION), rp_gpu_lower_attention_matrix,
     {.across = 2, .down = 4, .slices = 1, .own_columns = 2}},
    {"attention_matrix_2x4", RP_GPU_FOR(ATTENTION), rp_gpu_lower_attention_matrix,
     {.across = 4, .down = 2, .slices = 1, .own_columns = 1}},
    {"attention_matrix_2x2", RP_GPU_FOR(ATTENTION), rp_gpu_lower_attention_matrix,
     {.across = 2, .down = 2, .slices = 1, .own_columns = 1}},
    {"attention_fragments_4x4", RP_GPU_FOR(ATTENTION), rp_gpu_lower_attention_fragments,
     {.across = 1, .down = 4, .slices = 1, .own_columns = 4}},
    {"attention_fragments_4x2", RP_GPU_FOR(ATTENTION), rp_gpu_lower_attention_fragments,
     {.across = 1, .down = 4, .slices = 1, .own_columns = 2}},

    {.continuation = rp_gpu_gemm_algorithms},
};
// clang-format on

rp_gpu_choice rp_gpu_choice_named(const char *name)
{
    for (const rp_gpu_algorithm *algorithm = rp_gpu_algorithms; algorithm;
         algorithm = rp_gpu_algorithm_after(algorithm)) {
        bool is_split = algorithm->split_name && strcmp(algorithm->split_name, name) == 0;
        if (is_split || strcmp(algorithm->name, name) == 0)
            return (rp_gpu_choice){algorithm, is_split ? 2 : 1};
    }
    return (rp_gpu_choice){0};
}

rp_status rp_gpu_parse_preference(const char *text, char out_preference[RP_GPU_NAME_SIZE])
{
    bool is_family = !rp_gpu_choice_named(text).algorithm;
    snprintf(out_preference, RP_GPU_NAME_SIZE, "%s%s", text, is_family ? "_" : "");
    char names[RP_MESSAGE_CAPACITY / 2] = "";
    for (const rp_gpu_algorithm *algorithm = rp_gpu_algorithms; algorithm;
         algorithm = rp_gpu_algorithm_after(algorithm)) {
        if (!is_family || rp_gpu_choice_is_preferred((rp_gpu_choice){algorithm, 1}, out_preference))
            return RP_OK;
        size_t used = strlen(names);
        snprintf(names + used, sizeof names - used, "%s%s%s", used ? ", " : "", algorithm->name,
                 algorithm->split_name ? "[_split]" : "");
    }
    return rp_fail(RP_ERROR_ARGUMENT,
                   "expected an algorithm, or a family such as 'tiled', but got '%.64s'. The "
                   "algorithms are %s",
                   text, names);
}

rp_gpu_choice rp_gpu_choose(const rp_gpu_job *trial, const char *preferred,
                            const char **out_refusal)
{
    return rp_gpu_choose_among(rp_gpu_algorithms, trial, preferred, out_refusal);
}
