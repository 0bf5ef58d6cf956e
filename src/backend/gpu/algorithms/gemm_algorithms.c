#include "backend/gpu/algorithms/gemm_algorithms.h"

#include "backend/gpu/algorithms/lower.h"

// The numbers are the members of rp_gpu_tile, in order. A GEMM can also split its depth.
// clang-format off
#define GEMM(name, lower, ...) {name, RP_GPU_FOR_PRODUCTS, lower, {__VA_ARGS__}, name "_split"}
#define WHOLE(name, lower, ...) {name, RP_GPU_FOR_PRODUCTS, lower, {__VA_ARGS__}}

const rp_gpu_algorithm rp_gpu_gemm_algorithms[] = {
    // These are named for the rows and columns of one invocation. The function that lowers them
    // sets `down`, to fill a group.
    //   name                 lower                    across down slices columns rows depth
    GEMM("direct_1x4",        rp_gpu_lower_direct,       64,    0,    1,      1,    1,    1),
    GEMM("direct_4x4",        rp_gpu_lower_direct,        8,    0,    1,      1,    4,    1),
    GEMM("direct_4x8",        rp_gpu_lower_direct,        4,    0,    1,      2,    4,    1),

    // These are named in the same way. Their function also sets the depth.
    //   name                 lower                    across down slices columns rows depth
    GEMM("compact_1x4",       rp_gpu_lower_compact,      64,    0,    1,      1,    1,    0),
    GEMM("compact_2x4",       rp_gpu_lower_compact,       4,    0,    1,      1,    2,    0),
    GEMM("compact_2x8",       rp_gpu_lower_compact,       4,    0,    1,      2,    2,    0),
    GEMM("compact_3x8",       rp_gpu_lower_compact,       4,    0,    1,      2,    3,    0),
    GEMM("compact_4x4",       rp_gpu_lower_compact,       4,    0,    1,      1,    4,    0),
    GEMM("compact_4x8",       rp_gpu_lower_compact,       4,    0,    1,      2,    4,    0),
    WHOLE("dot_1x4",          rp_gpu_lower_dot,          64,    0,    1,      1,    1,    0),
    WHOLE("dot_2x4",          rp_gpu_lower_dot,           4,    0,    1,      1,    2,    0),
    WHOLE("dot_2x8",          rp_gpu_lower_dot,           4,    0,    1,      2,    2,    0),
    WHOLE("dot_3x8",          rp_gpu_lower_dot,           4,    0,    1,      2,    3,    0),
    WHOLE("dot_4x8",          rp_gpu_lower_dot,           4,    0,    1,      2,    4,    0),

    // These are named for the rows, columns and depth of a group's slab, in elements.
    //   name                 lower                    across down slices columns rows depth
    GEMM("tiled_128x64x16",   rp_gpu_lower_tiled,         8,   16,    1,      2,    8,    4),
    GEMM("tiled_64x64x16",    rp_gpu_lower_tiled,        16,    8,    1,      1,    8,    4),
    GEMM("tiled_128x32x16",   rp_gpu_lower_tiled,         8,   16,    1,      1,    8,    4),
    GEMM("tiled_64x32x32",    rp_gpu_lower_tiled,         8,   16,    2,      1,    4,    4),
    GEMM("tiled_32x32x64",    rp_gpu_lower_tiled,         8,    8,    4,      1,    4,    4),
    GEMM("tiled_32x16x128",   rp_gpu_lower_tiled,         4,    8,    8,      1,    4,    4),
    GEMM("tiled_16x16x256",   rp_gpu_lower_tiled,         4,    4,   16,      1,    4,    4),
    GEMM("tiled_16x16x32",    rp_gpu_lower_tiled,         4,   16,    2,      1,    1,    4),
    GEMM("tiled_256x4x16",    rp_gpu_lower_tiled,         1,  128,    1,      1,    2,    4),
    GEMM("tiled_1x16x512",    rp_gpu_lower_tiled,         4,    1,   64,      1,    1,    2),

    // These are named for the rows, columns and depth of a group's slab, in matrices.
    //   name                 lower                    across down slices columns rows depth
    GEMM("matrix_8x8x2",      rp_gpu_lower_matrix,        2,    2,    1,      4,    4,    2),
    GEMM("matrix_4x4x2",      rp_gpu_lower_matrix,        2,    2,    1,      2,    2,    2),
    GEMM("matrix_4x2x2",      rp_gpu_lower_matrix,        1,    4,    1,      2,    1,    2),
    GEMM("matrix_4x2x4",      rp_gpu_lower_matrix,        1,    4,    1,      2,    1,    4),
    GEMM("matrix_4x2x8",      rp_gpu_lower_matrix,        1,    2,    4,      2,    2,    2),
    GEMM("matrix_4x1x8",      rp_gpu_lower_matrix,        1,    4,    2,      1,    1,    4),
    GEMM("matrix_2x2x4",      rp_gpu_lower_matrix,        2,    2,    1,      1,    1,    4),
    GEMM("matrix_2x1x16",     rp_gpu_lower_matrix,        1,    1,    8,      1,    2,    2),
    GEMM("matrix_1x1x8",      rp_gpu_lower_matrix,        1,    1,    4,      1,    1,    2),

    // These are named in the same way, but count the depth in the chunks of kernels/fragments.h.
    //   name                 lower                    across down slices columns rows depth
    GEMM("staged_6x8x1",      rp_gpu_lower_staged,        4,    1,    1,      2,    6,    1),
    GEMM("staged_6x8x2",      rp_gpu_lower_staged,        4,    1,    1,      2,    6,    2),
    GEMM("staged_4x16x1",     rp_gpu_lower_staged,        4,    1,    1,      4,    4,    1),
    GEMM("staged_4x8x1",      rp_gpu_lower_staged,        4,    1,    1,      2,    4,    1),
    GEMM("staged_8x4x1",      rp_gpu_lower_staged,        2,    2,    1,      2,    4,    1),
    GEMM("staged_2x4x1",      rp_gpu_lower_staged,        4,    1,    1,      1,    2,    1),

    // These are named as the staged ones are.
    //   name                 lower                    across down slices columns rows depth
    GEMM("streamed_16x2x1",   rp_gpu_lower_streamed,      1,    4,    1,      2,    4,    1),
    GEMM("streamed_8x2x3",    rp_gpu_lower_streamed,      1,    4,    1,      2,    2,    3),
    GEMM("streamed_8x1x3",    rp_gpu_lower_streamed,      1,    4,    1,      1,    2,    3),
    GEMM("streamed_4x2x1",    rp_gpu_lower_streamed,      1,    4,    1,      2,    1,    1),
    GEMM("streamed_3x4x8",    rp_gpu_lower_streamed,      1,    1,    8,      4,    3,    1),
    GEMM("streamed_2x4x24",   rp_gpu_lower_streamed,      1,    1,    8,      4,    2,    3),
    GEMM("streamed_2x2x4",    rp_gpu_lower_streamed,      1,    2,    2,      2,    1,    2),
    GEMM("streamed_1x2x24",   rp_gpu_lower_streamed,      1,    1,    8,      2,    1,    3),
    GEMM("streamed_1x1x48",   rp_gpu_lower_streamed,      1,    1,    8,      1,    1,    6),
    GEMM("streamed_1x1x24",   rp_gpu_lower_streamed,      1,    1,    8,      1,    1,    3),
    GEMM("streamed_1x1x4",    rp_gpu_lower_streamed,      1,    1,    4,      1,    1,    1),

    {0},
};
// clang-format on
