// The tuner, which decides what layers to benchmark and keeps the results.
#ifndef RP_BACKEND_GPU_TUNE_TUNER_H
#define RP_BACKEND_GPU_TUNE_TUNER_H

#include "backend/gpu/gpu.h"

// Adds tuning results for the layers that have none, the slowest first, until the time is spent.
rp_status rp_gpu_tune(rp_gpu_backend *gpu, const rp_graph *graph, const rp_dtype *storage);

#endif
