// A memo keeps copies of results by key, and forgets the least recently used when it is full. Every
// call is thread-safe.
#ifndef RP_BASE_CONTAINERS_MEMO_H
#define RP_BASE_CONTAINERS_MEMO_H

#include <stdatomic.h>

#include "base/containers/recency.h"
#include "base/containers/table.h"
#include "base/os/lock.h"

typedef struct rp_memo {
    rp_mutex lock;
    rp_table by_key;
    rp_recency entries;
    size_t capacity; // In bytes.
    atomic_size_t bytes;
} rp_memo;

void rp_memo_init(rp_memo *memo, size_t capacity);
void rp_memo_free(rp_memo *memo);

// Copies `size` bytes of the key's result, from `offset` on. Returns false if there is no result.
bool rp_memo_recall(rp_memo *memo, rp_hash key, size_t offset, size_t size, void *out);

// Whether a result of this size is small enough to keep.
bool rp_memo_accepts(const rp_memo *memo, size_t size);

// Keeps a result that the memo accepts. The key may have one already, which must be the same.
rp_status rp_memo_add(rp_memo *memo, rp_hash key, const void *result, size_t size);

#endif
