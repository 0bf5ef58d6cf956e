// Rewrites a node as several, when it works along an axis that is too long for one launch. Such an
// axis spans more than a binding, or would keep an invocation looping too long. No cut of the
// node's output would help.
#ifndef RP_BACKEND_GPU_COMPILE_REWRITE_H
#define RP_BACKEND_GPU_COMPILE_REWRITE_H

#include "backend/gpu/algorithms/support/job.h"

// Lowers the job's node, and sets the name of its algorithm. Returns NULL, or the reason why not.
typedef const char *rp_gpu_lower_function(const void *context, rp_gpu_job *job,
                                          const char **out_name);

// Rewrites the job's node, and passes each new node to `lower`. Returns NULL, or the first refusal
// of a new node. If the node cannot be rewritten, this returns `refusal`.
const char *rp_gpu_rewrite(rp_gpu_job *job, rp_gpu_lower_function *lower, const void *context,
                           const char *refusal, const char **out_name);

#endif
