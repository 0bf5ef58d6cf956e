#include "runtime/plan/plan_cache.h"

rp_stage *rp_plan_cache_find(rp_plan_cache *cache, const rp_stage *parent, rp_hash key)
{
    rp_stage *stage = parent->first_child;
    while (stage && !rp_hash_equal(stage->key, key))
        stage = stage->next_sibling;
    if (stage)
        stage->last_used = ++cache->clock;
    return stage;
}

void rp_plan_cache_insert(rp_plan_cache *cache, rp_stage *parent, rp_hash key, rp_stage *stage)
{
    stage->key = key;
    stage->last_used = ++cache->clock;
    stage->parent = parent;
    stage->next_sibling = parent->first_child;
    parent->first_child = stage;
}

// The next stage in a walk of the tree. A long loop makes a deep one, so this does not recurse.
static rp_stage *next_stage(const rp_stage *stage)
{
    if (stage->first_child)
        return stage->first_child;
    while (stage->parent && !stage->next_sibling)
        stage = stage->parent;
    return stage->next_sibling;
}

// Destroys the last stage of a plan, and the stages that led only to it.
static void remove_plan(rp_stage *stage)
{
    while (stage->parent && !stage->first_child) {
        rp_stage *parent = stage->parent;
        rp_stage **link = &parent->first_child;
        while (*link != stage)
            link = &(*link)->next_sibling;
        *link = stage->next_sibling;
        rp_stage_destroy(stage);
        stage = parent;
    }
}

void rp_plan_cache_trim(rp_plan_cache *cache, size_t limit)
{
    for (;;) {
        size_t count = 0;
        rp_stage *oldest = NULL;
        for (rp_stage *stage = cache->root.first_child; stage; stage = next_stage(stage)) {
            if (stage->first_child)
                continue;
            count++;
            if (!oldest || stage->last_used < oldest->last_used)
                oldest = stage;
        }
        if (!oldest || count <= limit)
            return;
        remove_plan(oldest);
    }
}
