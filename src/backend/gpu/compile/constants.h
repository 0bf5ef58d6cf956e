// Constants on the device. All plans of all of a model's sessions share one copy of each.
#ifndef RP_BACKEND_GPU_COMPILE_CONSTANTS_H
#define RP_BACKEND_GPU_COMPILE_CONSTANTS_H

#include "backend/gpu/algorithms/job.h"

typedef struct rp_gpu_backend rp_gpu_backend;

// A view of a new extra: the weights of `packed->product`, as WEIGHTS_PACKED describes them.
rp_view rp_gpu_job_add_packed(rp_gpu_job *job, rp_gpu_extra *packed);

// Each gives a tensor, to be returned through rp_gpu_constant_release().
rp_status rp_gpu_constant_acquire(rp_gpu_backend *gpu, const rp_value *constant,
                                  rp_tensor **out_tensor);
rp_status rp_gpu_packed_acquire(rp_gpu_backend *gpu, const rp_graph *graph,
                                const rp_gpu_extra *packed, rp_tensor **out_tensor);

void rp_gpu_constant_release(rp_gpu_backend *gpu, rp_tensor *tensor);

#endif
