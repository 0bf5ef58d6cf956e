// The constants and the order of the steps have no meaning beyond mixing well. They are fixed,
// since a model was trained on their results.
#include "model/tflite/fingerprint.h"

#include "base/dtype.h"

enum {
    BLOCK = 64
};

static const uint64_t primes[] = {0xc3a5c85c97cb3127, 0xb492b66fbe98f273, 0x9ae16a3b2f90404f};

// Word `index` counts from `bytes`, and may lie before it.
static uint64_t word(const uint8_t *bytes, ptrdiff_t index)
{
    return (uint64_t)rp_load_integer(RP_UINT64, bytes + 8 * index, 0);
}

static uint64_t turn_right(uint64_t x, int bits)
{
    return x >> bits | x << (64 - bits);
}

static uint64_t fold(uint64_t x)
{
    return x ^ x >> 47;
}

static uint64_t merge(uint64_t x, uint64_t y, uint64_t factor)
{
    return fold((y ^ fold((x ^ y) * factor)) * factor) * factor;
}

typedef struct pair {
    uint64_t first, second;
} pair;

static pair mix_four(const uint64_t w[4], uint64_t salt)
{
    return (pair){turn_right(w[0] + w[1], 43) + turn_right(w[2], 30) + w[3],
                  w[0] + turn_right(w[1] + salt, 18) + w[2]};
}

// Up to a block is read as words from both ends, which may overlap.
static uint64_t hash_short(const uint8_t *bytes, size_t size)
{
    const uint8_t *end = bytes + size;
    uint64_t factor = primes[2] + 2 * size;
    if (size < 8)
        return merge(size + 8 * (uint64_t)rp_load_integer(RP_UINT32, bytes, 0),
                     (uint64_t)rp_load_integer(RP_UINT32, end - 4, 0), factor);
    if (size <= 16) {
        uint64_t head = word(bytes, 0) + primes[2], tail = word(end, -1);
        return merge(turn_right(tail, 37) * factor + head, (turn_right(head, 25) + tail) * factor,
                     factor);
    }
    uint64_t head = word(bytes, 0) * primes[size <= 32 ? 1 : 2];
    pair outer = mix_four(
        (uint64_t[]){head, word(bytes, 1), word(end, -1) * factor, word(end, -2) * primes[2]},
        primes[2]);
    uint64_t hash = merge(outer.first, outer.second, factor);
    if (size <= 32)
        return hash;
    pair inner = mix_four((uint64_t[]){word(bytes, 2) * factor, word(bytes, 3),
                                       (outer.first + word(end, -4)) * factor,
                                       (hash + word(end, -3)) * factor},
                          head);
    return merge(inner.first, inner.second, factor);
}

typedef struct state {
    uint64_t x, y, z;
    pair halves[2]; // One for each half of a block.
} state;

static pair mix_half(const uint8_t *half, pair seeds)
{
    uint64_t start = seeds.first + word(half, 0), sum = start + word(half, 1) + word(half, 2);
    uint64_t turned = turn_right(seeds.second + start + word(half, 3), 21);
    return (pair){sum + word(half, 3), turned + turn_right(sum, 44) + start};
}

static state absorb(state s, const uint8_t *block, uint64_t factor, uint64_t weight)
{
    pair low = s.halves[0], high = s.halves[1];
    uint64_t x = turn_right(s.x + s.y + low.first + word(block, 1), 37) * factor;
    uint64_t y = turn_right(s.y + low.second + word(block, 6), 42) * factor;
    uint64_t z = turn_right(s.z + high.first, 33) * factor;
    x ^= high.second * weight;
    y += low.first * weight + word(block, 5);
    low = mix_half(block, (pair){low.second * factor, x + high.first});
    high = mix_half(block + BLOCK / 2, (pair){z + high.second, y + word(block, 2)});
    return (state){z, y, x, {low, high}};
}

uint64_t rp_fingerprint(const uint8_t *bytes, size_t size)
{
    if (size <= BLOCK)
        return hash_short(bytes, size);
    state s = {81 * primes[2] + word(bytes, 0), 81 * primes[1] + 113};
    s.z = fold(s.y * primes[2] + 113) * primes[2];
    for (size_t done = 0; size - done > BLOCK; done += BLOCK)
        s = absorb(s, bytes + done, primes[1], 1);

    // The last block ends with the bytes, so it may overlap the one before.
    pair *low = &s.halves[0], *high = &s.halves[1];
    uint64_t factor = primes[1] + 2 * (s.z & UINT8_MAX);
    high->first += (size - 1) % BLOCK;
    low->first += high->first;
    high->first += low->first;
    s = absorb(s, bytes + size - BLOCK, factor, 9);
    return merge(merge(low->first, high->first, factor) + fold(s.y) * primes[0] + s.z,
                 merge(low->second, high->second, factor) + s.x, factor);
}
