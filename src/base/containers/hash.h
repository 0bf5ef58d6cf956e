// A 128-bit hash for cache keys. It is not cryptographic.
#ifndef RP_BASE_CONTAINERS_HASH_H
#define RP_BASE_CONTAINERS_HASH_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

// A zeroed struct is the hash of nothing.
typedef struct rp_hash {
    uint64_t low;
    uint64_t high;
} rp_hash;

void rp_hash_bytes(rp_hash *hash, const void *data, size_t size);
void rp_hash_number(rp_hash *hash, int64_t number);
void rp_hash_text(rp_hash *hash, const char *text);

static inline bool rp_hash_equal(rp_hash a, rp_hash b)
{
    return a.low == b.low && a.high == b.high;
}

// Adds a number to a *digest*, which is far quicker than a hash, and far weaker. Use one only where
// a collision costs time and nothing else.
static inline uint64_t rp_digest(uint64_t digest, uint64_t number)
{
    digest = (digest + number + 1) * UINT64_C(0x9e3779b97f4a7c15);
    return digest ^ digest >> 32;
}

#endif
