// The parameters of the kernels for a conv that goes through Winograd's or Fourier's transform.
#ifndef RP_BACKEND_GPU_KERNELS_CONV_TRANSFORM_H
#define RP_BACKEND_GPU_KERNELS_CONV_TRANSFORM_H

#include "../include/window.h"

// winograd and fft. A pass goes between an image of tiles and a plain image. In the plain image, a
// tile is a window whose stride is the transform's hop.
#define BINDING_TRANSFORM_BIAS 2

#define FFT_HELD 8 // The numbers that an invocation transforms.

// The finite nodes of Winograd's transforms. Square roots of 2 round less than the usual integers.
#define WINOGRAD_LOW_NODE 0.70710678f
#define WINOGRAD_HIGH_NODE 1.41421356f
#define WINOGRAD_2_NODES 0.0f, 1.0f, -1.0f, 0.0f, 0.0f
#define WINOGRAD_4_NODES \
    0.0f, WINOGRAD_LOW_NODE, -WINOGRAD_LOW_NODE, WINOGRAD_HIGH_NODE, -WINOGRAD_HIGH_NODE

// The passes. Winograd's transform has only the first two, which cover both axes. Fourier's does
// those two along x, and the other two along y.
enum {
    TRANSFORM_INPUT,
    TRANSFORM_OUTPUT,
    TRANSFORM_DOWN,
    TRANSFORM_INVERSE_DOWN,
};

typedef struct rp_gpu_transform_push {
    rp_gpu_window_push window; // Its rows count the tiles, and its columns the plain channels.
    int tile_vec4s;            // The work on each tile is divided into this many items.

    // The rest are for TRANSFORM_OUTPUT.
    int bias_offset, bias_stride;
    rp_gpu_epilogue_push epilogue;
} rp_gpu_transform_push;

typedef struct rp_gpu_transform_constants {
    rp_gpu_window_constants window;
    rp_gpu_epilogue_constants epilogue;
    uint32_t pass; // A TRANSFORM_*.
} rp_gpu_transform_constants;

// check_balance.
#define BALANCE_BATCH 9 // The loads that an invocation has in flight at once.

// An invocation reports a fault once it has spent this many loads on searching its windows.
#define BALANCE_SEARCH_LOADS 8192

typedef struct rp_gpu_check_balance_push {
    rp_gpu_window_push window; // The conv's own, except that its rows count the tiles.
    int groups;
    int channels;       // The input's channels in one group.
    float least_share;  // Each window must have this share of its tile's energy.
    float least_energy; // Each tile must have this much energy, unless it is all zeros.
    int fault;          // The element of the output in which to report.
} rp_gpu_check_balance_push;

typedef struct rp_gpu_check_balance_constants {
    rp_gpu_window_constants window;
    uint32_t hop_y, hop_x;     // The output pixels of a tile.
    uint32_t reach_y, reach_x; // The input pixels that a tile's transform reads.
    uint32_t team;             // How many invocations check one tile together,
    uint32_t team_vec4s;       // and how many vec4s of a pixel they read at a time.
} rp_gpu_check_balance_constants;

#endif
