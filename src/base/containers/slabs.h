// Long-lived blocks of memory. Large ones are cut from slabs that can have huge pages, since
// faulting in small ones takes longer than packing weights into them.
#ifndef RP_BASE_CONTAINERS_SLABS_H
#define RP_BASE_CONTAINERS_SLABS_H

#include <stddef.h>
#include <stdint.h>

// A zeroed struct has no blocks, and needs no freeing once they are gone.
typedef struct rp_slabs {
    struct rp_slab *open; // Where the next large block goes.
    uint64_t bytes;
} rp_slabs;

// Memory that is not zeroed, aligned to RP_ALIGNMENT, or NULL.
void *rp_slabs_alloc(rp_slabs *slabs, size_t size);

// A slab goes with its last block.
void rp_slabs_free(rp_slabs *slabs, void *block);

#endif
