// A library of the variants of kernels that have been compiled for a device.
#ifndef RP_BACKEND_GPU_KERNELS_LIBRARY_H
#define RP_BACKEND_GPU_KERNELS_LIBRARY_H

#include "backend/gpu/kernels/parameters.h"
#include "redpoll/kernel.h"

// A variant is a kernel with all that is fixed when a driver compiles it into a pipeline.
typedef struct rp_gpu_variant {
    const rp_gpu_code *code;
    uint32_t group_size;
    uint32_t subgroup_size; // 0 lets the driver choose.
    rp_gpu_constants constants;
    const rp_kernel_code *custom_code; // A user's kernel, which replaces all of the above.
    // The first algorithm to ask for this variant, or NULL. It names the pipeline.
    const char *algorithm;
} rp_gpu_variant;

// A zeroed struct is an empty library.
typedef struct rp_gpu_library {
    struct rp_gpu_library_entry *entries;
    size_t count, capacity;
    size_t compiled; // The entries from this index on are waiting for rp_gpu_library_compile().
    // Unless this is 0, the driver has refused a variant and would allow it so many invocations.
    uint32_t group_limit;
} rp_gpu_library;

// Gives the variant's kernel, or NULL if it has not been compiled. The library keeps the reference.
rp_kernel *rp_gpu_library_find(const rp_gpu_library *library, const rp_gpu_variant *variant);

// Whether the variant has been compiled or requested.
bool rp_gpu_library_has(const rp_gpu_library *library, const rp_gpu_variant *variant);

rp_status rp_gpu_library_request(rp_gpu_library *library, const rp_gpu_variant *variant);

// Compiles the requested variants in parallel, and drops those that fail.
rp_status rp_gpu_library_compile(rp_gpu_library *library, rp_device *device);

void rp_gpu_library_free(rp_gpu_library *library);

#endif
