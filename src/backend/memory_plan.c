#include "backend/memory_plan.h"

#include <stdlib.h>
#include <string.h>

#include "base/numbers.h"

static void note_use(const rp_graph *graph, rp_block *blocks, rp_value_id id, size_t node)
{
    if (!id || graph->values[id].data)
        return;
    rp_block *block = &blocks[id];
    block->first = block->size ? RP_MIN(block->first, node) : node;
    block->last = RP_MAX(block->last, node);
    block->size = rp_value_byte_size(&graph->values[id]);
}

void rp_blocks_of_graph(const rp_graph *graph, rp_block *out_blocks)
{
    memset(out_blocks, 0, graph->value_count * sizeof *out_blocks);
    for (size_t i = 0; i < graph->inputs.count; i++)
        note_use(graph, out_blocks, graph->inputs.ids[i], 0);
    for (size_t n = 0; n < graph->node_count; n++) {
        for (int i = 0; i < RP_NODE_MAX_INPUTS; i++)
            note_use(graph, out_blocks, graph->nodes[n].inputs[i].value, n);
        note_use(graph, out_blocks, graph->nodes[n].output.value, n);
    }
    for (size_t i = 0; i < graph->outputs.count; i++)
        note_use(graph, out_blocks, graph->outputs.ids[i], graph->node_count);
}

static int larger_first(const void *left, const void *right)
{
    const rp_block *a = *(rp_block *const *)left;
    const rp_block *b = *(rp_block *const *)right;
    if (a->size != b->size)
        return a->size < b->size ? 1 : -1;
    return (a > b) - (a < b);
}

// The start of the tightest gap that takes `block` in its arena, among the blocks in `placed`,
// which are in order of offset. Past them all if no gap does.
static uint64_t tightest_gap(const rp_block *block, rp_block *const *placed, size_t count,
                             uint64_t alignment)
{
    uint64_t free_from = 0;
    uint64_t best_offset = 0;
    uint64_t best_size = UINT64_MAX;
    for (size_t i = 0; i < count; i++) {
        const rp_block *other = placed[i];
        if (other->arena != block->arena || other->last < block->first ||
            other->first > block->last)
            continue;
        if (other->offset >= free_from + block->size && other->offset - free_from < best_size) {
            best_offset = free_from;
            best_size = other->offset - free_from;
        }
        free_from = RP_MAX(free_from, RP_ROUND_UP(other->offset + other->size, alignment));
    }
    return best_size == UINT64_MAX ? free_from : best_offset;
}

rp_status rp_blocks_place(rp_block *blocks, size_t count, uint64_t alignment, uint64_t arena_limit)
{
    rp_block **queue = rp_alloc(count, sizeof(rp_block *));
    if (!queue)
        return RP_ERROR_MEMORY;
    size_t queued = 0;
    for (size_t i = 0; i < count; i++) {
        blocks[i].arena = 0;
        blocks[i].offset = 0;
        if (blocks[i].size)
            queue[queued++] = &blocks[i];
    }
    qsort(queue, queued, sizeof(rp_block *), larger_first);

    // The front of the queue, as it is used up, holds the placed blocks.
    for (size_t placed = 0; placed < queued; placed++) {
        rp_block *block = queue[placed];
        for (;; block->arena++) {
            block->offset = tightest_gap(block, queue, placed, alignment);
            if (block->offset == 0 || block->offset + block->size <= arena_limit)
                break;
        }
        size_t i = placed;
        for (; i > 0 && queue[i - 1]->offset > block->offset; i--)
            queue[i] = queue[i - 1];
        queue[i] = block;
    }
    rp_free(queue);
    return RP_OK;
}

uint64_t rp_blocks_arena_size(const rp_block *blocks, size_t count, size_t arena)
{
    uint64_t size = 0;
    for (size_t i = 0; i < count; i++) {
        if (blocks[i].size && blocks[i].arena == arena)
            size = RP_MAX(size, blocks[i].offset + blocks[i].size);
    }
    return size;
}
