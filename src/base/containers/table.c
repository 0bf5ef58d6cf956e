// Open addressing with linear probing, in a power of two of slots that is at most half full.
#include "base/containers/table.h"

#include "base/memory.h"

enum {
    SMALLEST_CAPACITY = 16
};

typedef struct rp_table_slot {
    rp_hash key;
    void *value;
} slot;

// The key's slot, or the empty one where it would go.
static slot *probe(const rp_table *table, rp_hash key)
{
    size_t mask = table->capacity - 1;
    size_t i = (size_t)key.low & mask;
    while (table->slots[i].value && !rp_hash_equal(table->slots[i].key, key))
        i = (i + 1) & mask;
    return &table->slots[i];
}

void *rp_table_find(const rp_table *table, rp_hash key)
{
    return table->count ? probe(table, key)->value : NULL;
}

static rp_status grow(rp_table *table)
{
    rp_table larger = {.count = table->count,
                       .capacity = table->capacity ? 2 * table->capacity : SMALLEST_CAPACITY};
    larger.slots = rp_alloc(larger.capacity, sizeof(slot));
    if (!larger.slots)
        return RP_ERROR_MEMORY;
    for (size_t i = 0; i < table->capacity; i++) {
        if (table->slots[i].value)
            *probe(&larger, table->slots[i].key) = table->slots[i];
    }
    rp_free(table->slots);
    *table = larger;
    return RP_OK;
}

rp_status rp_table_add(rp_table *table, rp_hash key, void *value)
{
    if (table->count >= table->capacity / 2)
        RP_TRY(grow(table));
    *probe(table, key) = (slot){key, value};
    table->count++;
    return RP_OK;
}

void rp_table_remove(rp_table *table, rp_hash key)
{
    if (!rp_table_find(table, key))
        return;
    slot *removed = probe(table, key);
    removed->value = NULL;
    table->count--;

    // The emptied slot may cut the entries after it off from the slots where their probes start.
    size_t mask = table->capacity - 1;
    for (size_t i = ((size_t)(removed - table->slots) + 1) & mask; table->slots[i].value;
         i = (i + 1) & mask) {
        slot moved = table->slots[i];
        table->slots[i].value = NULL;
        *probe(table, moved.key) = moved;
    }
}

void rp_table_free(rp_table *table)
{
    rp_free(table->slots);
    *table = (rp_table){0};
}

rp_hash rp_table_key_of(const void *address)
{
    return (rp_hash){.low = rp_digest(0, (uintptr_t)address), .high = (uintptr_t)address};
}
