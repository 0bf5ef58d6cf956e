// The parameters of the kernel for pools.
#ifndef RP_BACKEND_GPU_KERNELS_CONV_POOL_H
#define RP_BACKEND_GPU_KERNELS_CONV_POOL_H

#include "../include/window.h"

#define POOL_BATCH 9 // The loads that an invocation has in flight at once.

enum {
    POOL_MAX,
    POOL_AVERAGE,
    POOL_AVERAGE_PADDED,
};

typedef struct rp_gpu_pool_push {
    rp_gpu_window_push window;
    int padded_bottom, padded_right; // Where the padding after the input ends.
} rp_gpu_pool_push;

typedef struct rp_gpu_pool_constants {
    rp_gpu_window_constants window;
    uint32_t kind;   // A POOL_*.
    uint32_t slices; // How many invocations share the taps of a window.
} rp_gpu_pool_constants;

#endif
