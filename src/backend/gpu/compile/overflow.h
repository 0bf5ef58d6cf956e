// Detects that a run in fp16 has overflowed.
//
// A kernel has no binding to spare for a report. So a number that is too large for a half becomes
// NaN, which almost every operation passes on. A check is launched only where a NaN would be lost:
// at the graph's outputs, and before a node that may *absorb* it, as a comparison does.
#ifndef RP_BACKEND_GPU_COMPILE_OVERFLOW_H
#define RP_BACKEND_GPU_COMPILE_OVERFLOW_H

#include "backend/gpu/algorithms/support/job.h"

// Whether the node's own epilogue may absorb an overflow of its weights or operands, where no check
// could see it. Such a node must multiply in fp32.
bool rp_gpu_absorbs_own_overflow(const rp_graph *graph, const rp_node *node);

// Adds the checks that the job's node needs. `may_overflow` has an entry for each of the graph's
// values, starts as false, and is updated: call this for every node, in order.
void rp_gpu_check_overflow(rp_gpu_job *job, bool *may_overflow);

#endif
