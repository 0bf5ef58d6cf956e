#include "base/containers/hash.h"

#include <string.h>

// A bijection in which every input bit reaches every output bit.
static uint64_t scramble(uint64_t x)
{
    x = (x ^ (x >> 32)) * UINT64_C(0xd6e8feb86659fd93);
    x = (x ^ (x >> 32)) * UINT64_C(0xd6e8feb86659fd93);
    return x ^ (x >> 32);
}

static void absorb(rp_hash *hash, const uint64_t words[2])
{
    uint64_t low = scramble(hash->low + words[0] + UINT64_C(0x9e3779b97f4a7c15));
    uint64_t high = scramble(hash->high + words[1] + UINT64_C(0xc2b2ae3d27d4eb4f));
    hash->low = low + high;
    hash->high = low + 2 * high;
}

void rp_hash_bytes(rp_hash *hash, const void *data, size_t size)
{
    const unsigned char *bytes = data;
    uint64_t words[2];
    size_t done = 0;
    for (; size - done >= sizeof words; done += sizeof words) {
        memcpy(words, bytes + done, sizeof words);
        absorb(hash, words);
    }
    if (done < size) {
        memset(words, 0, sizeof words);
        memcpy(words, bytes + done, size - done);
        absorb(hash, words);
    }
    rp_hash_number(hash, (int64_t)size);
}

void rp_hash_number(rp_hash *hash, int64_t number)
{
    absorb(hash, (const uint64_t[2]){(uint64_t)number, 0});
}

void rp_hash_text(rp_hash *hash, const char *text)
{
    rp_hash_bytes(hash, text, strlen(text));
}
