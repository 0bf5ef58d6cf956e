// Decides which float32 values to keep as float16, when the user allows it.
//
// A layer's activations are safe as halves, and so is a value that a product would round to halves
// anyway. The values between layers may not be safe: a square in a norm that is spelled out may
// overflow, and so may a logit with a mask of -1e9.
#ifndef RP_BACKEND_GPU_COMPILE_STORAGE_H
#define RP_BACKEND_GPU_COMPILE_STORAGE_H

#include "backend/gpu/traits.h"
#include "graph/graph.h"

// Fills in the type in which each of the graph's values is to be kept.
rp_status rp_gpu_choose_storage(const rp_gpu_traits *traits, const rp_graph *graph,
                                rp_dtype *out_storage);

#endif
