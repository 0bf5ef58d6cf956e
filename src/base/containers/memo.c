#include "base/containers/memo.h"

#include <string.h>

#include "base/memory.h"

typedef struct entry {
    rp_recency_link link;
    rp_hash key;
    size_t size; // Of the whole entry.
    uint8_t result[];
} entry;

void rp_memo_init(rp_memo *memo, size_t capacity)
{
    *memo = (rp_memo){.capacity = capacity};
    rp_mutex_init(&memo->lock);
}

static void shrink_to(rp_memo *memo, size_t bytes)
{
    while (memo->bytes > bytes) {
        entry *oldest = (entry *)memo->entries.oldest;
        rp_recency_remove(&memo->entries, &oldest->link);
        rp_table_remove(&memo->by_key, oldest->key);
        memo->bytes -= oldest->size;
        rp_free(oldest);
    }
}

void rp_memo_free(rp_memo *memo)
{
    shrink_to(memo, 0);
    rp_table_free(&memo->by_key);
    rp_mutex_destroy(&memo->lock);
}

bool rp_memo_recall(rp_memo *memo, rp_hash key, size_t offset, size_t size, void *out)
{
    rp_mutex_lock(&memo->lock);
    entry *found = rp_table_find(&memo->by_key, key);
    if (found) {
        memcpy(out, found->result + offset, size);
        rp_recency_remove(&memo->entries, &found->link);
        rp_recency_add(&memo->entries, &found->link);
    }
    rp_mutex_unlock(&memo->lock);
    return found;
}

bool rp_memo_accepts(const rp_memo *memo, size_t size)
{
    return size <= memo->capacity / 2;
}

static rp_status add(rp_memo *memo, rp_hash key, const void *result, size_t size)
{
    shrink_to(memo, memo->capacity - sizeof(entry) - size);
    entry *added = rp_alloc(1, sizeof *added + size);
    if (!added || rp_table_add(&memo->by_key, key, added) != RP_OK) {
        rp_free(added);
        return RP_ERROR_MEMORY;
    }
    added->key = key;
    added->size = sizeof *added + size;
    memcpy(added->result, result, size);
    rp_recency_add(&memo->entries, &added->link);
    memo->bytes += added->size;
    return RP_OK;
}

rp_status rp_memo_add(rp_memo *memo, rp_hash key, const void *result, size_t size)
{
    rp_mutex_lock(&memo->lock);
    rp_status status = rp_table_find(&memo->by_key, key) ? RP_OK : add(memo, key, result, size);
    rp_mutex_unlock(&memo->lock);
    return status;
}
