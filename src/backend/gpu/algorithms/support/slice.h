// Narrows a node to a part of its output.
#ifndef RP_BACKEND_GPU_ALGORITHMS_SUPPORT_SLICE_H
#define RP_BACKEND_GPU_ALGORITHMS_SUPPORT_SLICE_H

#include "graph/graph.h"

// Makes the node compute only `count` indices of one axis of its output, from `start` on. Returns
// false if the node cannot be narrowed along that axis, and then leaves it unusable.
bool rp_gpu_slice_node(rp_node *node, int axis, int64_t start, int64_t count);

// Gives the rows of a resample's input that its taps reach.
rp_view rp_gpu_resampled_rows(const rp_graph *graph, const rp_node *node);

#endif
