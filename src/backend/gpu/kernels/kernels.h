// The kernels, and a library of the variants that have been compiled for a device.
#ifndef RP_BACKEND_GPU_KERNELS_KERNELS_H
#define RP_BACKEND_GPU_KERNELS_KERNELS_H

#include "backend/gpu/kernels/include/interface.h"
#include "base/containers/hash.h"
#include "redpoll/kernel.h"

typedef enum rp_gpu_kernel {
    RP_GPU_MAP,
    RP_GPU_MAP_INTEGER,
    RP_GPU_TRANSPOSE,
    RP_GPU_CHECK_BALANCE,
    RP_GPU_CHECK_INDICES,
    RP_GPU_CHECK_OVERFLOW,
    RP_GPU_GATHER,
    RP_GPU_SCATTER,
    RP_GPU_RESAMPLE,
    RP_GPU_REDUCE,
    RP_GPU_SCAN,
    RP_GPU_SORT,
    RP_GPU_NORMALISE,
    RP_GPU_POOL,
    RP_GPU_DEPTHWISE,
    RP_GPU_SLIDING,
    RP_GPU_WINOGRAD,
    RP_GPU_FFT,
    RP_GPU_GEMM_DIRECT,
    RP_GPU_GEMM_TILED,
    RP_GPU_GEMM_MATRIX,
    RP_GPU_GEMM_INTEGER,
    RP_GPU_SUM_PARTS,
    RP_GPU_QUANTISED_DEPTHWISE,
    RP_GPU_QUANTISED_GEMM,
    RP_GPU_GEMM_STREAMED,
    RP_GPU_GEMM_STAGED,
    RP_GPU_PROBE_FRAGMENTS,
    RP_GPU_WIDEN,
    RP_GPU_ATTENTION_TILED,
    RP_GPU_ATTENTION_MATRIX,
    RP_GPU_ATTENTION_FRAGMENTS,
    RP_GPU_EXCITE,
    RP_GPU_KERNEL_COUNT,
} rp_gpu_kernel;

// False if the build's compiler was too old for it.
bool rp_gpu_kernel_exists(rp_gpu_kernel kernel);

size_t rp_gpu_kernel_bindings(rp_gpu_kernel kernel);

// All that goes into one pipeline.
typedef struct rp_gpu_variant {
    rp_gpu_kernel kernel;
    uint32_t group_size;
    uint32_t subgroup_size; // 0 for any.
    uint32_t constants[ID_COUNT];
    const rp_kernel_code *custom; // A user's kernel, which is compiled as it is. Usually NULL.
    const char *algorithm; // The first that asked for it, or NULL. It only goes into the name.
} rp_gpu_variant;

// A zeroed struct is an empty library.
typedef struct rp_gpu_library {
    struct rp_gpu_library_entry *entries;
    size_t count, capacity;
    size_t compiled; // The entries from here on wait for rp_gpu_library_compile().
} rp_gpu_library;

// NULL unless the variant has been compiled. The library keeps the reference.
rp_kernel *rp_gpu_library_find(const rp_gpu_library *library, const rp_gpu_variant *variant);

// Whether the variant has been compiled or requested.
bool rp_gpu_library_has(const rp_gpu_library *library, const rp_gpu_variant *variant);

rp_status rp_gpu_library_request(rp_gpu_library *library, const rp_gpu_variant *variant);

// Compiles, in parallel, what has been requested. Those that fail are dropped.
rp_status rp_gpu_library_compile(rp_gpu_library *library, rp_device *device);

void rp_gpu_library_free(rp_gpu_library *library);

#endif
