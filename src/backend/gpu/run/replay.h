// Runs an executable's recording on the caller's tensors.
#ifndef RP_BACKEND_GPU_RUN_REPLAY_H
#define RP_BACKEND_GPU_RUN_REPLAY_H

#include "backend/gpu/run/executable.h"

// Runs the launches, and looks at no fault. An output is written at once only if it is a tensor on
// this device that is not an input too. If `seconds` is not NULL, it receives each node's time.
rp_status rp_gpu_replay(rp_gpu_backend *gpu, rp_gpu_executable *executable,
                        rp_tensor *const *inputs, rp_tensor *const *outputs, double *seconds);

// Writes the other outputs, once a replay is known to have had no fault.
rp_status rp_gpu_deliver(const rp_gpu_executable *executable, rp_tensor *const *outputs);

#endif
