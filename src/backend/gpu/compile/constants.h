// Keeps constants on the device. All the plans of all of a model's sessions share one copy of each.
#ifndef RP_BACKEND_GPU_COMPILE_CONSTANTS_H
#define RP_BACKEND_GPU_COMPILE_CONSTANTS_H

#include "backend/gpu/gpu.h"

// Each of these gives a tensor, which the caller returns through rp_gpu_constant_release().
rp_status rp_gpu_constant_acquire(rp_gpu_backend *gpu, const rp_value *constant,
                                  rp_tensor **out_tensor);
rp_status rp_gpu_packed_acquire(rp_gpu_backend *gpu, const rp_graph *graph,
                                const rp_gpu_extra *packed, rp_tensor **out_tensor);

void rp_gpu_constant_release(rp_gpu_backend *gpu, rp_tensor *tensor);

#endif
