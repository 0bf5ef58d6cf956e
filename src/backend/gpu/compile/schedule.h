// Turns a graph's nodes into launches.
#ifndef RP_BACKEND_GPU_COMPILE_SCHEDULE_H
#define RP_BACKEND_GPU_COMPILE_SCHEDULE_H

#include "backend/gpu/gpu.h"

// These two are the functions of rp_backend_ops with the same names.
const char *rp_gpu_refusal(const rp_backend *backend, const rp_graph *graph, const rp_node *node);
bool rp_gpu_accepts_fusion(const void *backend, const rp_graph *graph, const rp_fusion *fusion);

// Chooses each node's algorithm, notes its name, and appends its launches to the schedule.
rp_status rp_gpu_schedule_graph(rp_gpu_backend *gpu, const rp_graph *graph, const rp_dtype *storage,
                                const char **out_names, rp_gpu_schedule *schedule);

#endif
