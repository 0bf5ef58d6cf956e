// The host's room for the parameters of any kernel: see include/interface.h.
#ifndef RP_BACKEND_GPU_KERNELS_PARAMETERS_H
#define RP_BACKEND_GPU_KERNELS_PARAMETERS_H

#include "backend/gpu/kernels/registry.h"

#define RP_GPU_PUSH_OF(family) rp_gpu_##family##_push family;
#define RP_GPU_CONSTANTS_OF(family) rp_gpu_##family##_constants family;

#define RP_GPU_CHECK_PUSH(family)                                                             \
    _Static_assert(sizeof(rp_gpu_common_push) + sizeof(rp_gpu_##family##_push) <= PUSH_BYTES, \
                   "rp_gpu_" #family "_push exceeds a GPU's 128 bytes of push constants");
RP_GPU_FAMILIES(RP_GPU_CHECK_PUSH)

// Both unions have a member for each family, under its name. An initialiser clears only the first
// member of a union, so `bytes` comes first, and is as large as any.
typedef struct rp_gpu_push {
    rp_gpu_common_push common;
    union {
        char bytes[PUSH_BYTES - sizeof(rp_gpu_common_push)];
        RP_GPU_FAMILIES(RP_GPU_PUSH_OF)
    };
} rp_gpu_push;

typedef struct rp_gpu_constants {
    rp_gpu_common_constants common;
    union {
        char bytes[sizeof(union {RP_GPU_FAMILIES(RP_GPU_CONSTANTS_OF)})];
        RP_GPU_FAMILIES(RP_GPU_CONSTANTS_OF)
    };
} rp_gpu_constants;

#endif
