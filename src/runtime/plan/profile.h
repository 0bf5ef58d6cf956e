// What rp_session_get_layer() reports of a stage: each node's device, kernel, work and time.
#ifndef RP_RUNTIME_PLAN_PROFILE_H
#define RP_RUNTIME_PLAN_PROFILE_H

#include "backend/backend.h"

typedef struct rp_stage_profile {
    rp_layer *layers; // One for each node, in the order in which they run.
    double *seconds;  // The back ends write each node's time here during a profiled run.
    size_t count;
} rp_stage_profile;

// Makes an empty profile with room for `capacity` layers, in the memory of `pool`.
rp_status rp_stage_profile_init(rp_stage_profile *profile, size_t capacity, rp_memory_pool *pool);

// Adds a node's layer. `fallback` says why the first device does not run it, or is NULL.
void rp_stage_profile_add(rp_stage_profile *profile, const rp_graph *graph, const rp_node *node,
                          const char *device, const char *kernel, const char *fallback);

// Gives the layers the times of the run that has just ended, or zeros if it was not timed.
void rp_stage_profile_set_times(rp_stage_profile *profile, bool was_timed);

#endif
