#include "runtime/plan/stage_memory.h"

#include "base/tensor.h"
#include "runtime/plan/bookmark.h"
#include "runtime/plan/loops.h"

void rp_footprint_add(rp_footprint *total, const rp_tensor *tensor)
{
    if (tensor)
        *(tensor->buffer ? &total->device : &total->host) += tensor->byte_size;
}

static void add_segment(rp_footprint *total, const rp_segment *segment)
{
    const rp_compiled *compiled = segment->compiled;
    const rp_graph *graph = &compiled->graph;
    uint64_t bytes = graph->value_capacity * sizeof *graph->values +
                     graph->node_capacity * sizeof *graph->nodes +
                     rp_pool_bytes(&graph->constants) + compiled->executable->host_bytes;
    total->host += bytes / compiled->users;
    for (size_t i = 0; i < segment->operand_count; i++)
        rp_footprint_add(total, segment->operands[i].host_copy);
}

static void add_stage(rp_footprint *total, const rp_stage *stage)
{
    total->host += sizeof *stage + rp_pool_bytes(&stage->pool) + rp_bookmark_bytes(stage->bookmark);
    for (size_t i = 0; i < stage->segment_count; i++) {
        add_segment(total, &stage->segments[i]);
        if (stage->segments[i].backend != stage->devices.loops)
            continue;
        rp_loop_holdings loop = rp_loop_holdings_of(stage->segments[i].compiled->executable);
        total->device += loop.device_bytes;
        for (size_t j = 0; j < 2 && loop.stages[j]; j++)
            add_stage(total, loop.stages[j]);
    }
    for (size_t i = 0; i < stage->own_slot_count; i++)
        rp_footprint_add(total, stage->own_slots[i].tensor);
}

rp_footprint rp_stage_footprint(const rp_stage *stage)
{
    rp_footprint total = {0};
    add_stage(&total, stage);
    return total;
}
