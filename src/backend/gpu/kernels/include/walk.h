// The parameters of a *walk*, in which a kernel visits up to four strided views of one shape
// together. walk.kernel has the code.
//
// A family that walks has an array `walk` among its push constants. From `walk_start` on, the array
// holds the offset of each view. Then come the axes, from the innermost: the size of each, and the
// stride of each view along it. If the array cannot hold all the axes, the host makes a launch for
// each index of the others.
#ifndef RP_BACKEND_GPU_KERNELS_INCLUDE_WALK_H
#define RP_BACKEND_GPU_KERNELS_INCLUDE_WALK_H

#include "interface.h"

// The length of that array. It leaves room for eight other push constants of the family.
#define WALK_LENGTH (PUSH_BYTES / 4 - 1 - 8)

typedef struct rp_gpu_walk_constants {
    uint32_t walk_start;
    uint32_t walk_operands; // The number of views.
} rp_gpu_walk_constants;

#endif
