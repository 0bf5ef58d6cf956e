// The stages that a session keeps. They form a tree: a plan is a path from the root, chosen first
// by the input shapes and then by each stage's answer.
#ifndef RP_RUNTIME_PLAN_PLAN_CACHE_H
#define RP_RUNTIME_PLAN_PLAN_CACHE_H

#include "runtime/plan/stage.h"

// A zeroed struct is an empty cache.
typedef struct rp_plan_cache {
    rp_stage root; // Runs nothing.
    uint64_t clock;
} rp_plan_cache;

// The stage that follows `parent` under `key`, or NULL. It becomes the most recently used.
rp_stage *rp_plan_cache_find(rp_plan_cache *cache, const rp_stage *parent, rp_hash key);

// Takes over `stage`.
void rp_plan_cache_insert(rp_plan_cache *cache, rp_stage *parent, rp_hash key, rp_stage *stage);

// Destroys the least recently used plans until no more than `limit` are left.
void rp_plan_cache_trim(rp_plan_cache *cache, size_t limit);

#endif
