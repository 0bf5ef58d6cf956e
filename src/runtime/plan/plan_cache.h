// The stages that a session keeps. They form a tree, in which a plan is a path from the root to a
// leaf. The input shapes select a plan's first stage, and each stage's answer selects the next.
#ifndef RP_RUNTIME_PLAN_PLAN_CACHE_H
#define RP_RUNTIME_PLAN_PLAN_CACHE_H

#include "runtime/plan/stage_memory.h"

// A stage's place in the tree.
typedef struct rp_plan_entry {
    rp_stage *stage; // The entry owns it. The root has none.
    rp_hash key;     // A hash of the input shapes, or of the answer of the parent's stage.
    uint64_t last_used;
    // Whether a plan's first stage is for shapes that have come more than once, or were prepared.
    bool is_expected;
    rp_footprint memory; // What the stage holds, as last counted. It is zero until then.
    struct rp_plan_entry *parent, *first_child, *next_sibling;
} rp_plan_entry;

enum {
    RP_REMEMBERED_SHAPES = 16
};

// A zeroed struct is an empty cache.
typedef struct rp_plan_cache {
    rp_plan_entry root;
    rp_footprint memory; // The sum over the entries.
    size_t plan_count;   // The count of leaves.
    uint64_t clock;      // Counts the uses of entries.
    // The keys of the latest plans that were dropped after one use, in case their shapes return.
    rp_hash dropped[RP_REMEMBERED_SHAPES];
    size_t dropped_count;
} rp_plan_cache;

// Returns the child of `parent` that has `key`, or NULL. The child becomes the most recently used.
rp_plan_entry *rp_plan_cache_find(rp_plan_cache *cache, const rp_plan_entry *parent, rp_hash key);

// Adds a child to `parent`, which takes over `stage`. If that fails, the stage is destroyed.
rp_status rp_plan_cache_insert(rp_plan_cache *cache, rp_plan_entry *parent, rp_hash key,
                               rp_stage *stage, rp_plan_entry **out_entry);

// Returns the next entry in a walk of the tree, or NULL. A long loop in a model makes a deep tree,
// so walks do not recurse.
rp_plan_entry *rp_plan_cache_next(const rp_plan_entry *entry);

// Replaces what the entry is known to hold.
void rp_plan_cache_set_memory(rp_plan_cache *cache, rp_plan_entry *entry, rp_footprint memory);

// Destroys the least recently used plan, of which there must be at least one.
void rp_plan_cache_drop_oldest(rp_plan_cache *cache);

// Of the plans whose shapes are not expected again, this keeps the latest two, and as many more as
// fit with those in `bytes`.
void rp_plan_cache_drop_unexpected(rp_plan_cache *cache, uint64_t bytes);

#endif
