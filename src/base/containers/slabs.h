// An allocator for long-lived blocks of memory. Large blocks are cut from slabs that can have huge
// pages, since faulting in small pages takes longer than packing weights into them.
#ifndef RP_BASE_CONTAINERS_SLABS_H
#define RP_BASE_CONTAINERS_SLABS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

// A zeroed struct has no blocks, and needs no freeing once they are gone.
typedef struct rp_slabs {
    struct rp_slab *open; // Where the next large block goes.
    uint64_t bytes;
} rp_slabs;

// Memory that is not zeroed, aligned to RP_ALIGNMENT, or NULL. A block that may go soon gets a
// slab of its own, since the room that it leaves in a shared one is not used again.
void *rp_slabs_alloc(rp_slabs *slabs, size_t size, bool is_lasting);

// Frees a block, and its slab too if the block was the last in it.
void rp_slabs_free(rp_slabs *slabs, void *block);

#endif
