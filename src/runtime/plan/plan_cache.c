#include "runtime/plan/plan_cache.h"

rp_plan_entry *rp_plan_cache_find(rp_plan_cache *cache, const rp_plan_entry *parent, rp_hash key)
{
    rp_plan_entry *entry = parent->first_child;
    while (entry && !rp_hash_equal(entry->key, key))
        entry = entry->next_sibling;
    if (entry)
        entry->last_used = ++cache->clock;
    return entry;
}

rp_status rp_plan_cache_insert(rp_plan_cache *cache, rp_plan_entry *parent, rp_hash key,
                               rp_stage *stage, rp_plan_entry **out_entry)
{
    rp_plan_entry *entry = rp_alloc(1, sizeof *entry);
    if (!entry) {
        rp_stage_destroy(stage);
        return RP_ERROR_MEMORY;
    }
    *entry =
        (rp_plan_entry){stage, key, ++cache->clock, parent, .next_sibling = parent->first_child};
    *out_entry = parent->first_child = entry;
    return RP_OK;
}

rp_plan_entry *rp_plan_cache_next(const rp_plan_entry *entry)
{
    if (entry->first_child)
        return entry->first_child;
    while (entry->parent && !entry->next_sibling)
        entry = entry->parent;
    return entry->next_sibling;
}

// Destroys the last stage of a plan, and the stages that led only to it.
static void remove_plan(rp_plan_entry *entry)
{
    while (entry->parent && !entry->first_child) {
        rp_plan_entry *parent = entry->parent;
        rp_plan_entry **link = &parent->first_child;
        while (*link != entry)
            link = &(*link)->next_sibling;
        *link = entry->next_sibling;
        rp_stage_destroy(entry->stage);
        rp_free(entry);
        entry = parent;
    }
}

void rp_plan_cache_trim(rp_plan_cache *cache, size_t limit)
{
    for (;;) {
        size_t count = 0;
        rp_plan_entry *oldest = NULL;
        for (rp_plan_entry *entry = cache->root.first_child; entry;
             entry = rp_plan_cache_next(entry)) {
            if (entry->first_child)
                continue;
            count++;
            if (!oldest || entry->last_used < oldest->last_used)
                oldest = entry;
        }
        if (!oldest || count <= limit)
            return;
        remove_plan(oldest);
    }
}
