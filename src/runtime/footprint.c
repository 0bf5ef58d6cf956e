#include "runtime/footprint.h"

#include "base/tensor.h"

static void add_tensor(rp_footprint *total, const rp_tensor *tensor)
{
    if (tensor)
        *(tensor->buffer ? &total->device : &total->host) += tensor->byte_size;
}

static void add_segment(rp_footprint *total, const rp_segment *segment)
{
    const rp_graph *graph = &segment->part.graph;
    total->host += graph->value_capacity * sizeof *graph->values +
                   graph->node_capacity * sizeof *graph->nodes + rp_pool_bytes(&graph->constants) +
                   segment->executable->host_bytes;
    for (size_t i = 0; i < graph->inputs.count + graph->outputs.count; i++)
        add_tensor(total, segment->operands[i].host_copy);
}

static void add_stage(rp_footprint *total, const rp_stage *stage)
{
    total->host += sizeof *stage + rp_pool_bytes(&stage->pool);
    for (size_t i = 0; i < stage->segment_count; i++)
        add_segment(total, &stage->segments[i]);
    for (size_t i = 0; i < stage->own_slot_count; i++)
        add_tensor(total, stage->own_slots[i].tensor);
    for (size_t i = 0; i < stage->output_count; i++) {
        add_tensor(total, stage->outputs[i].tensors[0]);
        add_tensor(total, stage->outputs[i].tensors[1]);
    }
}

void rp_session_count_plans(rp_session *session)
{
    session->plan_memory = (rp_footprint){0};
    for (const rp_plan_entry *entry = session->plans.root.first_child; entry;
         entry = rp_plan_cache_next(entry))
        add_stage(&session->plan_memory, entry->stage);
}

uint64_t rp_session_count_memory(const rp_session *session)
{
    const rp_model *model = session->model;
    rp_footprint total = session->plan_memory;
    total.host += model->parsed_bytes + rp_store_bytes(model->constants);
    for (size_t i = 0; i < session->state_count; i++) {
        add_tensor(&total, session->states[i].state->current.bytes);
        add_tensor(&total, session->states[i].state->next.bytes);
    }
    for (size_t i = 0; i < session->backends.count; i++) {
        rp_backend *backend = session->backends.backends[i];
        if (backend->kind == RP_BACKEND_GPU)
            backend->tensor_bytes = total.device;
        else
            total.host += backend->arena_bytes + backend->weights->bytes;
    }
    return total.host;
}
