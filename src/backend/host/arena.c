// Laying out an executable's values and scratch memory in the host back end's arena.
#include <string.h>

#include "backend/host/executable.h"
#include "base/numbers.h"

// All that needs a place. rp_blocks_place() takes one array, which the other pointers divide.
typedef struct layout {
    rp_block *blocks;
    size_t count;
    rp_block *values;                       // By value.
    rp_block *step_scratch, *group_scratch; // By node.
    rp_block *private_scratch;              // One block for all steps and threads.
} layout;

static rp_status allocate_layout(const rp_graph *graph, layout *out_layout)
{
    layout l = {.count = graph->value_count + 2 * graph->node_count + 1};
    if (!(l.blocks = rp_alloc(l.count, sizeof *l.blocks)))
        return RP_ERROR_MEMORY;
    l.values = l.blocks;
    l.step_scratch = l.values + graph->value_count;
    l.group_scratch = l.step_scratch + graph->node_count;
    l.private_scratch = l.group_scratch + graph->node_count;
    *out_layout = l;
    return RP_OK;
}

// A group's members take turns, so all that any of them uses must live while the whole group runs.
static void stretch_over_group(const layout *l, size_t first, size_t last)
{
    for (rp_block *block = l->blocks; block < l->blocks + l->count; block++) {
        if (block->first <= last && block->last >= first) {
            block->first = RP_MIN(block->first, first);
            block->last = RP_MAX(block->last, last);
        }
    }
}

// Sets each step's offset within one thread's private scratch, and returns the bytes that a thread
// needs. If the total for all threads would overflow, the result is too large to allocate.
static size_t lay_out_private_scratch(rp_host_executable *executable, size_t threads)
{
    size_t too_much = PTRDIFF_MAX / threads, most = 0;
    for (size_t n = 0; n < executable->graph->node_count;) {
        size_t used = RP_MIN(executable->groups[n].private_size, too_much);
        for (size_t end = n + rp_host_nodes_at(executable, n); n < end; n++) {
            executable->steps[n].private_offset = used;
            used = RP_MIN(used + executable->steps[n].private_size, too_much);
        }
        most = RP_MAX(most, used);
    }
    return most;
}

static void list_blocks(const rp_host_executable *executable, size_t private_size, const layout *l)
{
    const rp_graph *graph = executable->graph;
    memcpy(l->values, executable->blocks, graph->value_count * sizeof *l->values);
    for (size_t n = 0; n < graph->node_count; n++) {
        l->step_scratch[n] = (rp_block){executable->steps[n].scratch_size, n, n};
        l->group_scratch[n] = (rp_block){executable->groups[n].scratch_size, n, n};
    }
    *l->private_scratch = (rp_block){private_size, 0, graph->node_count};
    for (size_t n = 0; n < graph->node_count; n++) {
        if (executable->groups[n].member_count > 1)
            stretch_over_group(l, n, n + executable->groups[n].member_count - 1);
    }
}

static void place_scratch(rp_host_step *step, const rp_block *shared, const rp_block *private,
                          size_t private_stride)
{
    step->scratch_offset = (size_t)shared->offset;
    step->private_offset += (size_t) private->offset;
    step->private_stride = private_stride;
}

static void keep_places(rp_host_executable *executable, size_t private_stride, const layout *l)
{
    const rp_graph *graph = executable->graph;
    memcpy(executable->blocks, l->values, graph->value_count * sizeof *l->values);
    for (size_t n = 0; n < graph->node_count; n++) {
        place_scratch(&executable->steps[n], &l->step_scratch[n], l->private_scratch,
                      private_stride);
        place_scratch(&executable->groups[n], &l->group_scratch[n], l->private_scratch,
                      private_stride);
    }
}

static rp_status grow_arena(rp_host_backend *host, uint64_t size)
{
    if (host->arena && size <= host->base.arena_bytes)
        return RP_OK;

    size = host->arena ? rp_with_room_to_grow(size) : size;
    uint8_t *arena = rp_alloc_aligned((size_t)RP_MIN(size, SIZE_MAX));
    if (!arena)
        return RP_ERROR_MEMORY;
    rp_free(host->arena);
    host->arena = arena;
    host->base.arena_bytes = size;
    return RP_OK;
}

rp_status rp_host_plan_arena(rp_host_backend *host, rp_host_executable *executable)
{
    layout l;
    RP_TRY(allocate_layout(executable->graph, &l));
    size_t private_stride = lay_out_private_scratch(executable, host->base.threads);
    list_blocks(executable, host->base.threads * private_stride, &l);
    rp_status status = rp_blocks_place(l.blocks, l.count, RP_ALIGNMENT, UINT64_MAX);
    if (status == RP_OK) {
        keep_places(executable, private_stride, &l);
        status = grow_arena(host, rp_blocks_arena_size(l.blocks, l.count, 0));
    }
    rp_free(l.blocks);
    return status;
}
