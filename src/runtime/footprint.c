#include "runtime/footprint.h"

#include "base/numbers.h"

enum {
    // The plans for shapes that have come only once may hold this much, since most never return.
    MOST_UNEXPECTED_BYTES = 8 << 20
};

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

void rp_session_trim_plans(rp_session *session, rp_plan_entry *last, bool was_prepared)
{
    rp_plan_cache *plans = &session->plans;
    for (; last && last->stage; last = last->parent) {
        rp_plan_cache_set_memory(plans, last, rp_stage_footprint(last->stage));
        last->is_expected |= was_prepared;
    }
    for (rp_plan_entry *entry = plans->root.first_child; entry; entry = rp_plan_cache_next(entry)) {
        if (!entry->memory.host)
            rp_plan_cache_set_memory(plans, entry, rp_stage_footprint(entry->stage));
    }
    if (!session->options.plan_limit)
        rp_plan_cache_drop_unexpected(plans, MOST_UNEXPECTED_BYTES);
    while (has_too_many_plans(session))
        rp_plan_cache_drop_oldest(plans);
}

void rp_session_drop_plans(rp_session *session)
{
    while (session->plans.plan_count)
        rp_plan_cache_drop_oldest(&session->plans);
    if (session->history)
        session->history->destroy(session->history);
    session->history = NULL;
    session->lowered_nodes = 0;
    rp_table_free(&session->compiled);
    if (session->folding_cpu)
        session->folding_cpu->ops->destroy(session->folding_cpu);
    session->folding_cpu = NULL;
    for (size_t i = 0; session->own_outputs && i < RP_OWN_OUTPUTS * session->info.output_count;
         i++) {
        rp_tensor_release(session->own_outputs[i].tensor);
        session->own_outputs[i] = (rp_own_output){0};
    }
}

uint64_t rp_session_count_memory(const rp_session *session)
{
    const rp_model *model = session->model;
    rp_footprint total = session->plans.memory;
    total.host +=
        model->parsed_bytes + rp_store_bytes(model->constants) + session->regions.arena_bytes;
    for (size_t i = 0; i < RP_OWN_OUTPUTS * session->info.output_count; i++)
        total.host += session->own_outputs[i].capacity;
    for (size_t i = 0; i < session->state_count; i++) {
        rp_footprint_add(&total, session->states[i].state->current.bytes);
        rp_footprint_add(&total, session->states[i].state->next.bytes);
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
