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
    cache->plan_count += parent == &cache->root || parent->first_child;
    *entry = (rp_plan_entry){stage, key, ++cache->clock, .parent = parent,
                             .next_sibling = parent->first_child};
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

void rp_plan_cache_set_memory(rp_plan_cache *cache, rp_plan_entry *entry, rp_footprint memory)
{
    cache->memory.host += memory.host - entry->memory.host;
    cache->memory.device += memory.device - entry->memory.device;
    entry->memory = memory;
}

void rp_plan_cache_drop_oldest(rp_plan_cache *cache)
{
    rp_plan_entry *oldest = &cache->root;
    for (rp_plan_entry *entry = oldest->first_child; entry; entry = rp_plan_cache_next(entry)) {
        if (!entry->first_child && (!oldest->stage || entry->last_used < oldest->last_used))
            oldest = entry;
    }
    cache->plan_count--;
    // The plan's last stage goes, and then each stage that led only to it.
    while (oldest->parent && !oldest->first_child) {
        rp_plan_entry *parent = oldest->parent, **link = &parent->first_child;
        while (*link != oldest)
            link = &(*link)->next_sibling;
        *link = oldest->next_sibling;
        rp_plan_cache_set_memory(cache, oldest, (rp_footprint){0});
        rp_stage_destroy(oldest->stage);
        rp_free(oldest);
        oldest = parent;
    }
}
