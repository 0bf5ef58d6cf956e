// The algorithms that run a conv or a matmul as a general matrix product.
#ifndef RP_BACKEND_GPU_ALGORITHMS_GEMM_ALGORITHMS_H
#define RP_BACKEND_GPU_ALGORITHMS_GEMM_ALGORITHMS_H

#include "backend/gpu/algorithms/support/choice.h"

// This table continues rp_gpu_algorithms. It stands apart because Winograd's and Fourier's
// algorithms choose from it, for the products of their points.
extern const rp_gpu_algorithm rp_gpu_gemm_algorithms[];

#endif
