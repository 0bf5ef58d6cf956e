#include "backend/gpu/algorithms/algorithms.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

#include "base/error.h"
#include "base/numbers.h"

#define FOR(primitive) (1U << (primitive))
#define GEMM (FOR(RP_PRIMITIVE_CONV) | FOR(RP_PRIMITIVE_MATMUL))
#define ATTENTION FOR(RP_PRIMITIVE_ATTENTION)

// A tile is {across, down, slices, own_columns, own_rows, own_depth}.
const rp_gpu_algorithm rp_gpu_algorithms[] = {
    {"map", FOR(RP_PRIMITIVE_MAP), rp_gpu_lower_map},
    {"copy", FOR(RP_PRIMITIVE_COPY), rp_gpu_lower_copy},
    {"transpose", FOR(RP_PRIMITIVE_COPY), rp_gpu_lower_transpose},
    {"gather", FOR(RP_PRIMITIVE_GATHER), rp_gpu_lower_gather},
    {"scatter", FOR(RP_PRIMITIVE_SCATTER), rp_gpu_lower_scatter},
    {"resample", FOR(RP_PRIMITIVE_RESAMPLE), rp_gpu_lower_resample},
    {"reduce", FOR(RP_PRIMITIVE_REDUCE), rp_gpu_lower_reduce, .split_name = "reduce_split"},
    {"scan", FOR(RP_PRIMITIVE_SCAN), rp_gpu_lower_scan},
    {"sort", FOR(RP_PRIMITIVE_SORT), rp_gpu_lower_sort},
    {"normalise", FOR(RP_PRIMITIVE_NORMALISE), rp_gpu_lower_normalise},
    {"custom", FOR(RP_PRIMITIVE_CUSTOM), rp_gpu_lower_custom},
    {"pool", FOR(RP_PRIMITIVE_POOL), rp_gpu_lower_pool, {.slices = 1}},
    {"pool_wide", FOR(RP_PRIMITIVE_POOL), rp_gpu_lower_pool, {.slices = 32}},

    {"integer", GEMM, rp_gpu_lower_integer},
    {"depthwise_1", FOR(RP_PRIMITIVE_CONV), rp_gpu_lower_depthwise, {.own_rows = 1}},
    {"depthwise_4", FOR(RP_PRIMITIVE_CONV), rp_gpu_lower_depthwise, {.own_rows = 4}},

    // Named for the side of a tile: its output's for Winograd, and its input's for FFT.
    {"winograd_2", FOR(RP_PRIMITIVE_CONV), rp_gpu_lower_winograd, {.across = 2}},
    {"winograd_4", FOR(RP_PRIMITIVE_CONV), rp_gpu_lower_winograd, {.across = 4}},
    {"fft_16", FOR(RP_PRIMITIVE_CONV), rp_gpu_lower_fft, {.across = 16}},
    {"fft_32", FOR(RP_PRIMITIVE_CONV), rp_gpu_lower_fft, {.across = 32}},
    {"fft_64", FOR(RP_PRIMITIVE_CONV), rp_gpu_lower_fft, {.across = 64}},

    // For few inputs, and for many inputs and few outputs.
    {"sliding_shallow", FOR(RP_PRIMITIVE_CONV), rp_gpu_lower_sliding, {4, 0, 1, 1, 4}},
    {"sliding_deep", FOR(RP_PRIMITIVE_CONV), rp_gpu_lower_sliding, {1, 0, 8, 1, 8}},

    // Named for the rows and columns of an invocation.
    {"direct_1x4", GEMM, rp_gpu_lower_direct, {64, 0, 1, 1, 1, 1}, "direct_1x4_split"},
    {"direct_4x4", GEMM, rp_gpu_lower_direct, {8, 0, 1, 1, 4, 1}, "direct_4x4_split"},
    {"direct_4x8", GEMM, rp_gpu_lower_direct, {4, 0, 1, 2, 4, 1}, "direct_4x8_split"},

    // Named for the rows, columns and depth of a group's slab.
    {"tiled_128x64x16", GEMM, rp_gpu_lower_tiled, {8, 16, 1, 2, 8, 4}, "tiled_128x64x16_split"},
    {"tiled_64x64x16", GEMM, rp_gpu_lower_tiled, {16, 8, 1, 1, 8, 4}, "tiled_64x64x16_split"},
    {"tiled_128x32x16", GEMM, rp_gpu_lower_tiled, {8, 16, 1, 1, 8, 4}, "tiled_128x32x16_split"},
    {"tiled_64x32x32", GEMM, rp_gpu_lower_tiled, {8, 16, 2, 1, 4, 4}, "tiled_64x32x32_split"},
    {"tiled_32x32x64", GEMM, rp_gpu_lower_tiled, {8, 8, 4, 1, 4, 4}, "tiled_32x32x64_split"},
    {"tiled_32x16x128", GEMM, rp_gpu_lower_tiled, {4, 8, 8, 1, 4, 4}, "tiled_32x16x128_split"},
    {"tiled_16x16x256", GEMM, rp_gpu_lower_tiled, {4, 4, 16, 1, 4, 4}, "tiled_16x16x256_split"},
    {"tiled_16x16x32", GEMM, rp_gpu_lower_tiled, {4, 16, 2, 1, 1, 4}, "tiled_16x16x32_split"},
    {"tiled_256x4x16", GEMM, rp_gpu_lower_tiled, {1, 128, 1, 1, 2, 4}, "tiled_256x4x16_split"},
    {"tiled_1x16x512", GEMM, rp_gpu_lower_tiled, {4, 1, 64, 1, 1, 2}, "tiled_1x16x512_split"},

    // The same, counted in matrices.
    {"matrix_8x8x2", GEMM, rp_gpu_lower_matrix, {2, 2, 1, 4, 4, 2}, "matrix_8x8x2_split"},
    {"matrix_4x4x2", GEMM, rp_gpu_lower_matrix, {2, 2, 1, 2, 2, 2}, "matrix_4x4x2_split"},
    {"matrix_4x2x2", GEMM, rp_gpu_lower_matrix, {1, 4, 1, 2, 1, 2}, "matrix_4x2x2_split"},
    {"matrix_4x2x4", GEMM, rp_gpu_lower_matrix, {1, 4, 1, 2, 1, 4}, "matrix_4x2x4_split"},
    {"matrix_4x2x8", GEMM, rp_gpu_lower_matrix, {1, 2, 4, 2, 2, 2}, "matrix_4x2x8_split"},
    {"matrix_4x1x8", GEMM, rp_gpu_lower_matrix, {1, 4, 2, 1, 1, 4}, "matrix_4x1x8_split"},
    {"matrix_2x2x4", GEMM, rp_gpu_lower_matrix, {2, 2, 1, 1, 1, 4}, "matrix_2x2x4_split"},
    {"matrix_2x1x16", GEMM, rp_gpu_lower_matrix, {1, 1, 8, 1, 2, 2}, "matrix_2x1x16_split"},
    {"matrix_1x1x8", GEMM, rp_gpu_lower_matrix, {1, 1, 4, 1, 1, 2}, "matrix_1x1x8_split"},

    // The same, with the depth in the chunks of fragments.h.
    {"staged_6x8x1", GEMM, rp_gpu_lower_staged, {4, 1, 1, 2, 6, 1}, "staged_6x8x1_split"},
    {"staged_6x8x2", GEMM, rp_gpu_lower_staged, {4, 1, 1, 2, 6, 2}, "staged_6x8x2_split"},
    {"staged_4x16x1", GEMM, rp_gpu_lower_staged, {4, 1, 1, 4, 4, 1}, "staged_4x16x1_split"},
    {"staged_4x8x1", GEMM, rp_gpu_lower_staged, {4, 1, 1, 2, 4, 1}, "staged_4x8x1_split"},
    {"staged_8x4x1", GEMM, rp_gpu_lower_staged, {2, 2, 1, 2, 4, 1}, "staged_8x4x1_split"},
    {"staged_2x4x1", GEMM, rp_gpu_lower_staged, {4, 1, 1, 1, 2, 1}, "staged_2x4x1_split"},
    {"streamed_16x2x1", GEMM, rp_gpu_lower_streamed, {1, 4, 1, 2, 4, 1}, "streamed_16x2x1_split"},
    {"streamed_8x2x3", GEMM, rp_gpu_lower_streamed, {1, 4, 1, 2, 2, 3}, "streamed_8x2x3_split"},
    {"streamed_8x1x3", GEMM, rp_gpu_lower_streamed, {1, 4, 1, 1, 2, 3}, "streamed_8x1x3_split"},
    {"streamed_4x2x1", GEMM, rp_gpu_lower_streamed, {1, 4, 1, 2, 1, 1}, "streamed_4x2x1_split"},
    {"streamed_3x4x8", GEMM, rp_gpu_lower_streamed, {1, 1, 8, 4, 3, 1}, "streamed_3x4x8_split"},
    {"streamed_2x4x24", GEMM, rp_gpu_lower_streamed, {1, 1, 8, 4, 2, 3}, "streamed_2x4x24_split"},
    {"streamed_2x2x4", GEMM, rp_gpu_lower_streamed, {1, 2, 2, 2, 1, 2}, "streamed_2x2x4_split"},
    {"streamed_1x2x24", GEMM, rp_gpu_lower_streamed, {1, 1, 8, 2, 1, 3}, "streamed_1x2x24_split"},
    {"streamed_1x1x48", GEMM, rp_gpu_lower_streamed, {1, 1, 8, 1, 1, 6}, "streamed_1x1x48_split"},
    {"streamed_1x1x24", GEMM, rp_gpu_lower_streamed, {1, 1, 8, 1, 1, 3}, "streamed_1x1x24_split"},
    {"streamed_1x1x4", GEMM, rp_gpu_lower_streamed, {1, 1, 4, 1, 1, 1}, "streamed_1x1x4_split"},

    // Named for the channels of a group.
    {"excite_32", FOR(RP_PRIMITIVE_SQUEEZE_EXCITE), rp_gpu_lower_excite, {8, 32}},
    {"excite_128", FOR(RP_PRIMITIVE_SQUEEZE_EXCITE), rp_gpu_lower_excite, {32, 8}},

    // Named for the queries and keys of a group's block: in elements, and then in matrices.
    {"attention_32x64", ATTENTION, rp_gpu_lower_attention_tiled, {16, 16, 1, 1, 2}},
    {"attention_16x64", ATTENTION, rp_gpu_lower_attention_tiled, {16, 8, 1, 1, 2}},
    {"attention_16x32", ATTENTION, rp_gpu_lower_attention_tiled, {8, 8, 1, 1, 2}},
    {"attention_matrix_4x4", ATTENTION, rp_gpu_lower_attention_matrix, {2, 4, 1, 2}},
    {"attention_matrix_2x4", ATTENTION, rp_gpu_lower_attention_matrix, {4, 2, 1, 1}},
    {"attention_matrix_2x2", ATTENTION, rp_gpu_lower_attention_matrix, {2, 2, 1, 1}},
    {"attention_fragments_4x4", ATTENTION, rp_gpu_lower_attention_fragments, {1, 4, 1, 4}},
    {"attention_fragments_4x2", ATTENTION, rp_gpu_lower_attention_fragments, {1, 4, 1, 2}},
};

const size_t rp_gpu_algorithm_count = RP_COUNT_OF(rp_gpu_algorithms);

// A change of size should compile nothing, so a new kernel must promise this much more speed.
static const double COMPILING_PENALTY = 3;

// Nor is one free in a first plan: its code is not in the GPU's caches. This is in launches.
static const double COLD_CODE_LAUNCHES = 0.4;

static double cost_of(const rp_gpu_job *job)
{
    double cold = job->new_kernels * COLD_CODE_LAUNCHES * job->traits->speeds.launch_seconds;
    return (job->seconds + cold) * (job->is_resized && job->new_kernels ? COMPILING_PENALTY : 1);
}

bool rp_gpu_choice_next(rp_gpu_choice *choice, rp_primitive primitive)
{
    if (choice->algorithm && choice->algorithm->split_name && choice->parts < RP_GPU_MAX_PARTS) {
        choice->parts *= 2;
        return true;
    }
    const rp_gpu_algorithm *next = choice->algorithm ? choice->algorithm + 1 : rp_gpu_algorithms;
    for (; next < rp_gpu_algorithms + rp_gpu_algorithm_count; next++) {
        if (next->primitives & FOR(primitive)) {
            *choice = (rp_gpu_choice){next, 1};
            return true;
        }
    }
    return false;
}

const char *rp_gpu_choice_name(rp_gpu_choice choice)
{
    return choice.parts > 1 ? choice.algorithm->split_name : choice.algorithm->name;
}

rp_gpu_choice rp_gpu_choice_named(const char *name)
{
    for (size_t i = 0; i < rp_gpu_algorithm_count; i++) {
        const rp_gpu_algorithm *row = &rp_gpu_algorithms[i];
        bool is_split = row->split_name && strcmp(row->split_name, name) == 0;
        if (is_split || strcmp(row->name, name) == 0)
            return (rp_gpu_choice){row, is_split ? 2 : 1};
    }
    return (rp_gpu_choice){0};
}

bool rp_gpu_choice_lower(rp_gpu_choice choice, rp_gpu_job *job)
{
    job->algorithm = choice.algorithm->name;
    job->tile = choice.algorithm->tile;
    job->parts = choice.parts;
    return choice.algorithm->lower(job) && !job->refusal;
}

static bool meets(const char *name, const char *preference)
{
    size_t length = strlen(preference);
    return strncmp(name, preference, length + (preference[length - 1] != '_')) == 0;
}

bool rp_gpu_choice_is_preferred(rp_gpu_choice choice, const char *preferred)
{
    return preferred && meets(rp_gpu_choice_name(choice), preferred);
}

rp_status rp_gpu_parse_preference(const char *text, char out_preference[RP_GPU_NAME_SIZE])
{
    bool is_family = !rp_gpu_choice_named(text).algorithm;
    snprintf(out_preference, RP_GPU_NAME_SIZE, "%s%s", text, is_family ? "_" : "");
    char names[RP_MESSAGE_CAPACITY / 2] = "";
    for (size_t i = 0; i < rp_gpu_algorithm_count; i++) {
        const rp_gpu_algorithm *row = &rp_gpu_algorithms[i];
        if (!is_family || meets(row->name, out_preference))
            return RP_OK;
        size_t used = strlen(names);
        snprintf(names + used, sizeof names - used, "%s%s%s", i ? ", " : "", row->name,
                 row->split_name ? "[_split]" : "");
    }
    return rp_fail(RP_ERROR_ARGUMENT,
                   "expected an algorithm, or a family such as 'tiled', but got '%.64s'. The "
                   "algorithms are %s",
                   text, names);
}

rp_gpu_choice rp_gpu_choose(const rp_gpu_job *trial, const char *preferred,
                            const char **out_refusal)
{
    rp_gpu_choice best = {0};
    double least = INFINITY;
    bool has_preferred = false;
    *out_refusal = "no GPU kernel takes operands of these types and shapes";

    for (rp_gpu_choice choice = {0}; rp_gpu_choice_next(&choice, trial->node->primitive);) {
        rp_gpu_job job = *trial;
        if (!rp_gpu_choice_lower(choice, &job)) {
            *out_refusal = job.refusal ? job.refusal : *out_refusal;
            continue;
        }
        bool is_preferred = rp_gpu_choice_is_preferred(choice, preferred);
        double cost = cost_of(&job);
        if (is_preferred == has_preferred ? cost < least : is_preferred) {
            best = choice;
            least = cost;
            has_preferred = is_preferred;
        }
    }
    return best;
}
