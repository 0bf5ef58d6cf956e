// Cuts a node whose operands are larger than a binding, such as a Raspberry Pi's 128 MiB.
#ifndef RP_BACKEND_GPU_COMPILE_CUT_H
#define RP_BACKEND_GPU_COMPILE_CUT_H

#include "backend/gpu/algorithms/support/job.h"

// Cuts the job's node into two halves, along the axis that most shrinks the operands that are too
// large to bind. Returns false if no operand is too large, or if no cut helps.
bool rp_gpu_cut(const rp_gpu_job *job, rp_node *out_halves);

#endif
