// A kernel's code as the library holds it. Each has its own copy of what the kernels share, and
// packing saves four fifths of that.
#ifndef RP_BACKEND_GPU_KERNELS_PACKED_KERNEL_H
#define RP_BACKEND_GPU_KERNELS_PACKED_KERNEL_H

#include "base/memory.h"
#include "redpoll/kernel.h"

// An xz stream, and the size of what it holds.
typedef struct rp_packed_bytes {
    const uint8_t *data;
    size_t size;
    size_t unpacked_size;
} rp_packed_bytes;

// What redpoll_add_kernel() defines if it is given PACKED.
typedef struct rp_packed_kernel {
    const char *name;
    rp_packed_bytes spirv;
    rp_packed_bytes portable; // Empty if the kernel is for Vulkan alone.
} rp_packed_kernel;

// Gives the forms that `api` needs, which lie in `pool`.
rp_status rp_packed_kernel_unpack(const rp_packed_kernel *packed, rp_api api, rp_memory_pool *pool,
                                  rp_kernel_code *out_code);

#endif
