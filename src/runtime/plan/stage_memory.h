// Counting the memory that a stage holds.
#ifndef RP_RUNTIME_PLAN_STAGE_MEMORY_H
#define RP_RUNTIME_PLAN_STAGE_MEMORY_H

#include "runtime/plan/stage.h"

// Bytes of memory.
typedef struct rp_footprint {
    uint64_t host, device;
} rp_footprint;

// Adds a tensor's bytes. Accepts NULL.
void rp_footprint_add(rp_footprint *total, const rp_tensor *tensor);

// Counts what the stage holds, with its share of the graphs that it has in common with others.
rp_footprint rp_stage_footprint(const rp_stage *stage);

#endif
