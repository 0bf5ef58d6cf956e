#include "base/containers/slabs.h"

#include "base/memory.h"
#include "base/numbers.h"

enum {
    SMALLEST_SLAB_BLOCK = 32 << 10,
    BYTES_BEFORE_SLABS = 1 << 20,
    SMALLEST_SLAB = 4 << 20,
    LARGEST_SLAB = 32 << 20,
};

// This header and the next each take up RP_ALIGNMENT bytes before the memory that they describe.
struct rp_slab {
    size_t size, used;
    size_t block_count;
};

typedef struct block_header {
    struct rp_slab *slab;
    size_t size;
} block_header;

void *rp_slabs_alloc(rp_slabs *slabs, size_t size, bool is_lasting)
{
    size_t needed = RP_ALIGNMENT + RP_ROUND_UP(RP_MIN(size, PTRDIFF_MAX), RP_ALIGNMENT);
    uint64_t total = slabs->bytes + size;
    bool is_large = is_lasting && size >= SMALLEST_SLAB_BLOCK && total >= BYTES_BEFORE_SLABS;
    struct rp_slab *slab = is_large ? slabs->open : NULL;
    if (!slab || slab->size - slab->used < needed) {
        size_t roomy = is_large ? (size_t)RP_CLAMP(total, SMALLEST_SLAB, LARGEST_SLAB) : 0;
        size_t slab_size = RP_MAX(RP_ALIGNMENT + needed, roomy);
        slab = rp_alloc_aligned(slab_size);
        if (!slab)
            return NULL;
        *slab = (struct rp_slab){slab_size, RP_ALIGNMENT};
        slabs->open = slab_size == roomy ? slab : slabs->open;
    }
    uint8_t *block = (uint8_t *)slab + slab->used;
    *(block_header *)block = (block_header){slab, size};
    slab->used += needed;
    slab->block_count++;
    slabs->bytes = total;
    return block + RP_ALIGNMENT;
}

void rp_slabs_free(rp_slabs *slabs, void *block)
{
    block_header header = *(block_header *)((uint8_t *)block - RP_ALIGNMENT);
    slabs->bytes -= header.size;
    if (--header.slab->block_count > 0)
        return;
    if (slabs->open == header.slab)
        slabs->open = NULL;
    rp_free(header.slab);
}
