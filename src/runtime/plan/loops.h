// What runs a loop's nodes. To a stage it is one more back end on the host. It compiles the loop's
// body as a stage, on the plan's real devices, and runs that once for each trip. For a GPU it also
// compiles a block of trips, so that one submission serves many.
#ifndef RP_RUNTIME_PLAN_LOOPS_H
#define RP_RUNTIME_PLAN_LOOPS_H

#include "runtime/plan/stage.h"

typedef struct rp_loop_backend {
    rp_backend base;
    rp_backend_list devices; // Those of the plan that is being made. Their `loops` is this.
} rp_loop_backend;

// Prepares for a plan on `devices`. The back end holds nothing that must be freed.
void rp_loop_backend_init(rp_loop_backend *loops, const rp_backend_list *devices);

// What a loop's executable holds beside its `host_bytes`. Either stage may be NULL.
typedef struct rp_loop_holdings {
    const rp_stage *stages[2];
    uint64_t device_bytes;
} rp_loop_holdings;

// The executable must be a loop's.
rp_loop_holdings rp_loop_holdings_of(const rp_executable *executable);

#endif
