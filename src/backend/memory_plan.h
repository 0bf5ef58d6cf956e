// Packing blocks of memory with known lifetimes into arenas.
#ifndef RP_BACKEND_MEMORY_PLAN_H
#define RP_BACKEND_MEMORY_PLAN_H

#include "graph/graph.h"

typedef struct rp_block {
    uint64_t size;      // 0 for a block that needs no place.
    size_t first, last; // The first and the last node during which the block lives.
    size_t arena;       // rp_blocks_place() sets `arena` and `offset`.
    uint64_t offset;
} rp_block;

// Fills one block for each of the graph's values, indexed by id, with its lifetime and its size in
// bytes. Constants and unused values get size 0. Inputs live from the start and outputs to the end.
void rp_blocks_of_graph(const rp_graph *graph, rp_block *out_blocks);

// Places the blocks so that no two that live at once overlap. A block goes to a further arena only
// if it would end past `arena_limit`, which no block's size may exceed.
rp_status rp_blocks_place(rp_block *blocks, size_t count, uint64_t alignment, uint64_t arena_limit);

// Returns the bytes that an arena needs, or 0 if no block was placed in it.
uint64_t rp_blocks_arena_size(const rp_block *blocks, size_t count, size_t arena);

#endif
