// Packs the constant weights of a conv or matmul in the layout WEIGHTS_PACKED or WEIGHTS_CODED of
// kernels/include/product.h.
#ifndef RP_BACKEND_GPU_ALGORITHMS_SUPPORT_PACKING_H
#define RP_BACKEND_GPU_ALGORITHMS_SUPPORT_PACKING_H

#include "backend/gpu/algorithms/support/job.h"
#include "backend/weights/narrow.h"

// Returns false unless the node's weights stay as codes.
bool rp_gpu_coded_layout(const rp_graph *graph, const rp_node *node, rp_narrow_layout *out_layout);

// Adds an extra that will hold the packed weights of `packed->product`, and gives a view of it.
rp_view rp_gpu_job_add_packed(rp_gpu_job *job, rp_gpu_extra *packed);

// Makes the contents of such an extra on the host. The caller frees `*out_bytes`.
rp_status rp_gpu_pack_weights(const rp_graph *graph, const rp_gpu_extra *packed, void **out_bytes,
                              size_t *out_size);

#endif
