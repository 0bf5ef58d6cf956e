// The functions that lower a node to launches, for the tables of algorithms: see rp_gpu_algorithm.
#ifndef RP_BACKEND_GPU_ALGORITHMS_LOWER_H
#define RP_BACKEND_GPU_ALGORITHMS_LOWER_H

#include "backend/gpu/algorithms/support/job.h"

// lower_attention.c
bool rp_gpu_lower_attention_tiled(rp_gpu_job *job);
bool rp_gpu_lower_attention_single(rp_gpu_job *job);
bool rp_gpu_lower_rotate(rp_gpu_job *job);
bool rp_gpu_lower_attention_matrix(rp_gpu_job *job);
bool rp_gpu_lower_attention_fragments(rp_gpu_job *job);

// lower_coded.c
bool rp_gpu_lower_coded(rp_gpu_job *job);

// lower_custom.c
bool rp_gpu_lower_custom(rp_gpu_job *job);

// lower_elementwise.c
bool rp_gpu_lower_map(rp_gpu_job *job);
bool rp_gpu_lower_copy(rp_gpu_job *job);
bool rp_gpu_lower_transpose(rp_gpu_job *job);

// lower_fragments.c
bool rp_gpu_lower_streamed(rp_gpu_job *job);
bool rp_gpu_lower_staged(rp_gpu_job *job);

// lower_indexing.c
bool rp_gpu_lower_gather(rp_gpu_job *job);
bool rp_gpu_lower_scatter(rp_gpu_job *job);
bool rp_gpu_lower_resample(rp_gpu_job *job);

// lower_lines.c
bool rp_gpu_lower_reduce(rp_gpu_job *job);
bool rp_gpu_lower_scan(rp_gpu_job *job);
bool rp_gpu_lower_sort(rp_gpu_job *job);
bool rp_gpu_lower_normalise(rp_gpu_job *job);

// lower_pool.c
bool rp_gpu_lower_pool(rp_gpu_job *job);

// lower_product.c
bool rp_gpu_lower_compact(rp_gpu_job *job);
bool rp_gpu_lower_dot(rp_gpu_job *job);
bool rp_gpu_lower_direct(rp_gpu_job *job);
bool rp_gpu_lower_tiled(rp_gpu_job *job);
bool rp_gpu_lower_matrix(rp_gpu_job *job);
bool rp_gpu_lower_integer(rp_gpu_job *job);

// lower_recurrent.c
bool rp_gpu_lower_recurrent_whole(rp_gpu_job *job);
bool rp_gpu_lower_recurrent_stepwise(rp_gpu_job *job);

// lower_sample.c
bool rp_gpu_lower_sample(rp_gpu_job *job);

// lower_sliding.c
bool rp_gpu_lower_sliding(rp_gpu_job *job);
bool rp_gpu_lower_depthwise(rp_gpu_job *job);

// lower_squeeze_excite.c
bool rp_gpu_lower_squeeze_excite(rp_gpu_job *job);

// lower_transform.c
bool rp_gpu_lower_winograd(rp_gpu_job *job);
bool rp_gpu_lower_fft(rp_gpu_job *job);

#endif
