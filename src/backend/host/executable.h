// The inside of a host back end's executable, which compile.c and arena.c make and run.c runs.
#ifndef RP_BACKEND_HOST_EXECUTABLE_H
#define RP_BACKEND_HOST_EXECUTABLE_H

#include "backend/host/host.h"
#include "backend/memory_plan.h"

typedef struct rp_host_executable {
    rp_executable base;
    const rp_graph *graph;

    // These arrays are indexed by node.
    rp_host_step *steps;
    rp_host_step *groups; // The group that starts at the node. It has no members if none does.

    // These arrays are indexed by value.
    rp_block *blocks; // The value's lifetime and place in the arena. Its size is 0 if it has none.
    void **addresses;
    void **copies; // The weight cache's copy of a constant that is misaligned or not in memory.
} rp_host_executable;

// How many nodes run as one, from node `n` on.
static inline size_t rp_host_nodes_at(const rp_host_executable *executable, size_t n)
{
    return executable->groups[n].member_count ? executable->groups[n].member_count : 1;
}

// Gives the values, and the scratch memory of the prepared steps and groups, their places in the
// back end's arena, which grows if it is too small.
rp_status rp_host_plan_arena(rp_host_backend *host, rp_host_executable *executable);

#endif
