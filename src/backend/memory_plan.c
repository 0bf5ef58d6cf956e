#include "backend/memory_plan.h"

#include <stdlib.h>
#include <string.h>

#include "base/numbers.h"

enum {
    OFFSET_BITS = 48,
    // Two blocks conflict if they live at the same time. A block with more conflicts than this goes
    // above them all, with no search for a gap, which keeps the time linear in any graph.
    MOST_CONFLICTS = 512,
};

static void note_use(const rp_graph *graph, rp_block *blocks, rp_value_id id, size_t node)
{
    if (!id || rp_value_is_constant(&graph->values[id]))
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

// Where a block lies or ends, as one number that orders the arenas too.
typedef uint64_t position;

static position position_of(size_t arena, uint64_t offset)
{
    return (uint64_t)arena << OFFSET_BITS | offset;
}

// A period of time, as a node of a binary tree whose leaves are the graph's nodes.
typedef struct period {
    size_t reach;       // One past the latest `last` of the placed blocks that start in the period.
    position whole_top; // The highest end of the blocks that live through the whole period.
    position any_top;   // The highest end of the blocks that live in any part of it.
} period;

// The blocks that have a place so far, indexed to find those that live at a given time.
typedef struct placer {
    rp_block *blocks;
    uint64_t alignment, arena_limit;
    period *periods; // The root is 1, and the children of n are 2n and 2n + 1.
    size_t leaf_count;
    rp_block **starting; // For each leaf, the head of a list of the blocks that start there.
    rp_block **next;     // For each block, the next one in its list.
    rp_block *conflicts[MOST_CONFLICTS];
    size_t conflict_count, looked_at;
} placer;

static void note_top(placer *p, size_t n, size_t first, size_t width, const rp_block *block,
                     position top)
{
    if (first > block->last || first + width <= block->first)
        return;
    period *here = &p->periods[n];
    here->any_top = RP_MAX(here->any_top, top);
    if (block->first <= first && first + width - 1 <= block->last) {
        here->whole_top = RP_MAX(here->whole_top, top);
        return;
    }
    note_top(p, 2 * n, first, width / 2, block, top);
    note_top(p, 2 * n + 1, first + width / 2, width / 2, block, top);
}

static position top_during(const placer *p, size_t n, size_t first, size_t width,
                           const rp_block *block)
{
    if (first > block->last || first + width <= block->first)
        return 0;
    if (block->first <= first && first + width - 1 <= block->last)
        return p->periods[n].any_top;
    position early = top_during(p, 2 * n, first, width / 2, block);
    position late = top_during(p, 2 * n + 1, first + width / 2, width / 2, block);
    return RP_MAX(p->periods[n].whole_top, RP_MAX(early, late));
}

static void note_placed(placer *p, rp_block *block)
{
    p->next[block - p->blocks] = p->starting[block->first];
    p->starting[block->first] = block;
    for (size_t n = p->leaf_count + block->first; n > 0; n /= 2)
        p->periods[n].reach = RP_MAX(p->periods[n].reach, block->last + 1);
    note_top(p, 1, 0, p->leaf_count, block,
             position_of(block->arena, RP_ROUND_UP(block->offset + block->size, p->alignment)));
}

// Collects the placed blocks that live at the same time as `block`. Returns false if there are too
// many.
static bool find_conflicts(placer *p, size_t n, size_t first, size_t width, const rp_block *block)
{
    if (first > block->last || p->periods[n].reach <= block->first)
        return true;
    if (width > 1)
        return find_conflicts(p, 2 * n, first, width / 2, block) &&
               find_conflicts(p, 2 * n + 1, first + width / 2, width / 2, block);
    for (rp_block *other = p->starting[first]; other; other = p->next[other - p->blocks]) {
        if (p->looked_at++ == MOST_CONFLICTS)
            return false;
        if (other->last >= block->first)
            p->conflicts[p->conflict_count++] = other;
    }
    return true;
}

static int lower_first(const void *left, const void *right)
{
    const rp_block *a = *(rp_block *const *)left;
    const rp_block *b = *(rp_block *const *)right;
    return (a->offset > b->offset) - (a->offset < b->offset);
}

// Returns the start of the tightest gap that takes `block` in its arena, between the conflicting
// blocks, which are in order of offset. If no gap does, returns the offset past them all.
static uint64_t tightest_gap(const placer *p, const rp_block *block)
{
    uint64_t free_from = 0;
    uint64_t best_offset = 0;
    uint64_t best_size = UINT64_MAX;
    for (size_t i = 0; i < p->conflict_count; i++) {
        const rp_block *other = p->conflicts[i];
        if (other->arena != block->arena)
            continue;
        if (other->offset >= free_from + block->size && other->offset - free_from < best_size) {
            best_offset = free_from;
            best_size = other->offset - free_from;
        }
        free_from = RP_MAX(free_from, RP_ROUND_UP(other->offset + other->size, p->alignment));
    }
    return best_size == UINT64_MAX ? free_from : best_offset;
}

static bool fits_arena(const placer *p, const rp_block *block)
{
    return block->offset == 0 || block->offset + block->size <= p->arena_limit;
}

static void place_block(placer *p, rp_block *block)
{
    p->conflict_count = p->looked_at = 0;
    if (find_conflicts(p, 1, 0, p->leaf_count, block)) {
        qsort(p->conflicts, p->conflict_count, sizeof(rp_block *), lower_first);
        for (block->offset = tightest_gap(p, block); !fits_arena(p, block);
             block->offset = tightest_gap(p, block))
            block->arena++;
        return;
    }
    position top = top_during(p, 1, 0, p->leaf_count, block);
    block->arena = (size_t)(top >> OFFSET_BITS);
    block->offset = top - position_of(block->arena, 0);
    if (!fits_arena(p, block)) {
        block->arena++;
        block->offset = 0;
    }
}

static rp_status place_queue(placer *p, rp_block **queue, size_t count)
{
    qsort(queue, count, sizeof(rp_block *), larger_first);
    for (size_t i = 0; i < count; i++) {
        rp_block *block = queue[i];
        place_block(p, block);
        if ((block->size | (block->offset + block->size)) >> (OFFSET_BITS - 1) ||
            block->arena >> (64 - OFFSET_BITS))
            return rp_fail(RP_ERROR_LIMIT, "its tensors need more memory than any device has");
        note_placed(p, block);
    }
    return RP_OK;
}

rp_status rp_blocks_place(rp_block *blocks, size_t count, uint64_t alignment, uint64_t arena_limit)
{
    placer p = {blocks, alignment, arena_limit, .leaf_count = 1};
    rp_block **queue = rp_alloc(count, sizeof(rp_block *));
    if (!queue)
        return RP_ERROR_MEMORY;
    size_t queued = 0;
    for (size_t i = 0; i < count; i++) {
        blocks[i].arena = 0;
        blocks[i].offset = 0;
        if (blocks[i].size)
            queue[queued++] = &blocks[i];
        while (p.leaf_count <= blocks[i].last)
            p.leaf_count *= 2;
    }

    p.periods = rp_alloc(2 * p.leaf_count, sizeof *p.periods);
    p.starting = rp_alloc(p.leaf_count, sizeof(rp_block *));
    p.next = rp_alloc(count, sizeof(rp_block *));
    rp_status status =
        p.periods && p.starting && p.next ? place_queue(&p, queue, queued) : RP_ERROR_MEMORY;
    rp_free(p.periods);
    rp_free(p.starting);
    rp_free(p.next);
    rp_free(queue);
    return status;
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
