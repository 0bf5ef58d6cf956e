// Turning a node's program into what the inner loops run.
#ifndef RP_BACKEND_CPU_SUPPORT_EPILOGUE_H
#define RP_BACKEND_CPU_SUPPORT_EPILOGUE_H

#include "backend/cpu/simd/simd.h"

// Translates a program of the float32 domain for the vector interpreter.
rp_vector_program rp_vector_program_of(const rp_program *program, int input_count);

// The program of a conv or matmul runs either in registers or, if it is too long for that, through
// the interpreter on each block of results while that is in cache.
typedef struct rp_epilogue {
    bool adds; // Whether the kernel adds the addend before the activation.
    rp_activation activation;
    bool is_interpreted;
    rp_vector_program program;
} rp_epilogue;

// `can_add` says whether the kernel takes an addend.
rp_epilogue rp_epilogue_of(const rp_node *node, bool can_add);

// For a kernel that applies nothing in registers. A node with no program needs no interpreter.
rp_epilogue rp_epilogue_interpreted(const rp_node *node);

// Interprets the program, in place, on rows of results. `addend` is NULL if the node has none.
void rp_epilogue_run(const rp_epilogue *epilogue, const rp_simd *simd, size_t rows, size_t columns,
                     float *results, ptrdiff_t stride, const float *addend,
                     ptrdiff_t addend_stride);

#endif
