// The choices of algorithm that earlier layers have settled.
//
// To cost every algorithm for a layer takes some hundred times as long as to lower it by one. So
// equal layers are costed once, and a layer that is resized keeps the choice of a nearby size. A
// choice is only a hint, and is tried on each layer before it is used.
#ifndef RP_BACKEND_GPU_COMPILE_SETTLED_H
#define RP_BACKEND_GPU_COMPILE_SETTLED_H

#include "backend/gpu/gpu.h"

// Gives the choice that rp_gpu_choose() would, or did for a layer like this one. The trial is left
// with the results of that choice.
rp_gpu_choice rp_gpu_settle(const rp_gpu_backend *gpu, rp_gpu_job *trial, const char *preferred,
                            const char **out_refusal);

#endif
