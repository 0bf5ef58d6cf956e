#include "runtime/footprint.h"

#include "base/numbers.h"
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
    for (size_t i = 0; i < stage->segment_count; i++) {
        add_segment(total, &stage->segments[i]);
        rp_loop_holdings loop = rp_loop_holdings_of(stage->segments[i].executable);
        total->device += loop.device_bytes;
        for (size_t j = 0; j < 2 && loop.stages[j]; j++)
            add_stage(total, loop.stages[j]);
    }
    for (size_t i = 0; i < stage->own_slot_count; i++)
        add_tensor(total, stage->own_slots[i].tensor);
}

static void count_entry(rp_plan_cache *plans, rp_plan_entry *entry)
{
    rp_footprint memory = {0};
    add_stage(&memory, entry->stage);
    rp_plan_cache_set_memory(plans, entry, memory);
}

// Unless the user sets a limit, the more plans a session has, the fewer bytes they may hold in all.
static bool has_too_many_plans(const rp_session *session)
{
    static const struct {
        size_t count;
        uint64_t bytes;
    } bounds[] = {{1, UINT64_MAX}, {8, 256 << 20}, {128, 16 << 20}};

    const rp_plan_cache *plans = &session->plans;
    if (session->options.plan_limit)
        return plans->plan_count > session->options.plan_limit;
    for (size_t i = 0; i < RP_COUNT_OF(bounds); i++) {
        if (plans->plan_count <= bounds[i].count)
            return plans->memory.host + plans->memory.device > bounds[i].bytes;
    }
    return true;
}

void rp_session_trim_plans(rp_session *session, rp_plan_entry *last)
{
    rp_plan_cache *plans = &session->plans;
    for (; last && last->stage; last = last->parent)
        count_entry(plans, last);
    for (rp_plan_entry *entry = plans->root.first_child; entry; entry = rp_plan_cache_next(entry)) {
        if (!entry->memory.host)
            count_entry(plans, entry);
    }
    while (has_too_many_plans(session))
        rp_plan_cache_drop_oldest(plans);
}

void rp_session_drop_plans(rp_session *session)
{
    while (session->plans.plan_count)
        rp_plan_cache_drop_oldest(&session->plans);
    for (size_t i = 0; session->own_outputs && i < 2 * session->info.output_count; i++) {
        rp_tensor_release(session->own_outputs[i].tensor);
        session->own_outputs[i] = (rp_own_output){0};
    }
}

uint64_t rp_session_count_memory(const rp_session *session)
{
    const rp_model *model = session->model;
    rp_footprint total = session->plans.memory;
    total.host += model->parsed_bytes + rp_store_bytes(model->constants);
    for (size_t i = 0; i < 2 * session->info.output_count; i++)
        total.host += session->own_outputs[i].capacity;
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
