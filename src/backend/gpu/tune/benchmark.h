// Measures the algorithms for one layer. Each candidate runs alone, on random operands.
//
// No single algorithm is trusted, since a driver may miscompile any. The cheapest candidate of each
// lowering function is a *witness*, and the right result is the first on which two witnesses agree.
// Only the candidates that give that result are timed.
#ifndef RP_BACKEND_GPU_TUNE_BENCHMARK_H
#define RP_BACKEND_GPU_TUNE_BENCHMARK_H

#include "backend/gpu/gpu.h"

// Finds the fastest of the choices that compute the trial's layer correctly. All the choices must
// apply to the layer. If no two agree, this gives no choice. The kernels go into the trial's
// library.
rp_status rp_gpu_benchmark(rp_gpu_backend *gpu, const rp_gpu_job *trial,
                           const rp_gpu_choice *choices, size_t count, rp_gpu_choice *out_fastest);

#endif
