// The code of the library's own kernels, which is stored packed because it would otherwise be most
// of the library. cmake/RedpollPackKernel.cmake writes it.
#ifndef RP_BACKEND_GPU_KERNELS_CODE_H
#define RP_BACKEND_GPU_KERNELS_CODE_H

#include <stdint.h>

#include "base/memory.h"
#include "redpoll/kernel.h"

typedef struct rp_gpu_code {
    const char *name;
    // The SPIR-V, in which a word usually takes one unit:
    //   under 0x8000  is the word itself, as most ids are;
    //   0x8LPP        is 0x000L00PP, which starts an instruction of L words with opcode PP;
    //   0xffff        is followed by the word's high half and its low half.
    const uint16_t *units;
    size_t unit_count;
    // The source for OpenCL, cut at each included file and ended by NULL. The linker keeps one copy
    // of a piece that many kernels have.
    const char *const *pieces;
} rp_gpu_code;

// Gives the code as the compute API takes it. Its arrays are allocated from `pool`.
rp_status rp_gpu_code_unpack(const rp_gpu_code *code, rp_memory_pool *pool,
                             rp_kernel_code *out_code);

#endif
