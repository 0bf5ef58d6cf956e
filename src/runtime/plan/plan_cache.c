#include "runtime/plan/plan_cache.h"

#include "base/numbers.h"

rp_plan_entry *rp_plan_cache_find(rp_plan_cache *cache, const rp_plan_entry *parent, rp_hash key)
{
    rp_plan_entry *entry = parent->first_child;
    while (entry && !rp_hash_equal(entry->key, key))
        entry = entry->next_sibling;
    if (entry) {
        entry->last_used = ++cache->clock;
        entry->is_expected = true;
    }
    return entry;
}

static bool was_dropped(const rp_plan_cache *cache, rp_hash key)
{
    for (size_t i = 0; i < RP_MIN(cache->dropped_count, RP_REMEMBERED_SHAPES); i++) {
        if (rp_hash_equal(cache->dropped[i], key))
            return true;
    }
    return false;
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
    *entry = (rp_plan_entry){stage,
                             key,
                             ++cache->clock,
                             was_dropped(cache, key),
                             .parent = parent,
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

// The plan's last stage goes, and then each stage that led only to it.
static void drop_plan(rp_plan_cache *cache, rp_plan_entry *last)
{
    cache->plan_count--;
    while (last->parent && !last->first_child) {
        rp_plan_entry *parent = last->parent, **link = &parent->first_child;
        while (*link != last)
            link = &(*link)->next_sibling;
        *link = last->next_sibling;
        rp_plan_cache_set_memory(cache, last, (rp_footprint){0});
        rp_stage_destroy(last->stage);
        rp_free(last);
        last = parent;
    }
}

void rp_plan_cache_drop_oldest(rp_plan_cache *cache)
{
    rp_plan_entry *oldest = &cache->root;
    for (rp_plan_entry *entry = oldest->first_child; entry; entry = rp_plan_cache_next(entry)) {
        if (!entry->first_child && (!oldest->stage || entry->last_used < oldest->last_used))
            oldest = entry;
    }
    drop_plan(cache, oldest);
}

// The root's children are in order from the latest. One that has had a single run has no branches.
void rp_plan_cache_drop_unexpected(rp_plan_cache *cache, uint64_t bytes)
{
    uint64_t total = 0;
    size_t count = 0;
    for (rp_plan_entry *first = cache->root.first_child, *next; first; first = next) {
        next = first->next_sibling;
        if (first->is_expected)
            continue;
        rp_plan_entry *last = first;
        for (rp_plan_entry *entry = first; entry; entry = entry->first_child) {
            total += entry->memory.host + entry->memory.device;
            last = entry;
        }
        if (++count > 2 && total > bytes) {
            cache->dropped[cache->dropped_count++ % RP_REMEMBERED_SHAPES] = first->key;
            drop_plan(cache, last);
        }
    }
}
