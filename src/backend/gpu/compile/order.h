// Puts launches in levels, so that a barrier is needed only between one level and the next.
//
// A sequence would find the independent launches by itself, but for two things. The arena reuses
// memory as soon as the last node has read it, which ties a launch to unrelated ones. And the
// branches of a concatenation write to ranges that overlap, although no element is written twice.
#ifndef RP_BACKEND_GPU_COMPILE_ORDER_H
#define RP_BACKEND_GPU_COMPILE_ORDER_H

#include "backend/gpu/algorithms/support/job.h"
#include "backend/memory_plan.h"

// Gives each launch its level and its team, and sorts the launches by level.
rp_status rp_gpu_order_launches(const rp_gpu_traits *traits, const rp_graph *graph,
                                rp_gpu_schedule *schedule);

// Sets the lifetime of each value and extra, in levels.
void rp_gpu_time_blocks(const rp_graph *graph, const rp_gpu_schedule *schedule, rp_block *blocks);

#endif
