// Acts on the faults that kernels report.
//
// An index that is out of range fails the run. The other two faults show that a fast method does
// not suit the data: an overflow of fp16 (compile/overflow.h), and an unbalanced tile in a
// transform (backend/balance.h). The back end then gives up that method for the rest of the
// session, and the run is repeated.
#ifndef RP_BACKEND_GPU_RUN_FAULTS_H
#define RP_BACKEND_GPU_RUN_FAULTS_H

#include "backend/gpu/run/executable.h"

// Call this before each run.
rp_status rp_gpu_clear_faults(rp_gpu_backend *gpu, rp_gpu_executable *executable);

// Call this after each run. If it leaves the executable outdated, the run's results are wrong.
rp_status rp_gpu_handle_faults(rp_gpu_backend *gpu, rp_gpu_executable *executable);

#endif
