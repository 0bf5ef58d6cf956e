// Sets the parameters that pools, products and transforms share: see kernels/include/window.h.
#ifndef RP_BACKEND_GPU_ALGORITHMS_SUPPORT_WINDOW_H
#define RP_BACKEND_GPU_ALGORITHMS_SUPPORT_WINDOW_H

#include "backend/gpu/algorithms/support/job.h"

// Whether each pixel's channels are whole, aligned runs of `count`, which is a power of two.
bool rp_gpu_is_aligned(const rp_view *image, int64_t channels, uint32_t count);

// Gives the largest of 8, 4 and 1 that divides both `channels` and the place of each pixel.
uint32_t rp_gpu_alignment_of(const rp_view *image, int64_t channels);

// Binds `in` and the output of the job's node, and describes a window over `in`, whose channels are
// in `groups` groups.
void rp_gpu_set_window(rp_gpu_job *job, rp_gpu_launch *launch, const rp_view *in,
                       const rp_window *window, int64_t groups, rp_gpu_window_push *out_push,
                       rp_gpu_window_constants *out_constants);

// Binds the addend of the job's node and encodes its program. A group has `columns` channels.
void rp_gpu_set_epilogue(rp_gpu_job *job, rp_gpu_launch *launch, int64_t columns,
                         rp_gpu_epilogue_push *out_push, rp_gpu_epilogue_constants *out_constants);

#endif
