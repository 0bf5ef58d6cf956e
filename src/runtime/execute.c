#include "runtime/execute.h"

#include <stdio.h>

#include "base/budget.h"
#include "base/os/clock.h"
#include "runtime/binding.h"
#include "runtime/footprint.h"
#include "runtime/plan/planner.h"
#include "runtime/session_state.h"

static rp_status plan_after(rp_run *run, rp_plan_entry *reached)
{
    rp_session *session = run->session;
    bool is_root = reached == &session->plans.root;
    if (is_root && run->rank_devices)
        RP_TRY(run->rank_devices(session, &run->devices));
    run->has_planned = true;
    return rp_session_plan(session, is_root ? &run->devices : &reached->stage->devices, reached,
                           run->is_timed, &run->last);
}

// Runs the stages that lead to the last one for these inputs, planning any that are new.
static rp_status reach_last_stage(rp_run *run)
{
    rp_session *session = run->session;
    for (rp_plan_entry *reached = &session->plans.root;; reached = run->last) {
        run->last =
            rp_plan_cache_find(&session->plans, reached, rp_session_key_after(session, reached));
        if (!run->last)
            return plan_after(run, reached);
        if (!run->last->stage->answer)
            return RP_OK;
        RP_TRY(rp_stage_run(run->last->stage, run->is_timed));
    }
}

static bool take_new_limits(const rp_backend_list *list)
{
    bool has_any = false;
    for (size_t i = 0; i < list->count; i++) {
        rp_backend *backend = list->backends[i];
        if (backend->has_new_limits) {
            backend->has_new_limits = backend->has_failed = false;
            has_any = true;
        }
    }
    return has_any;
}

// Reading the clock is a noticeable part of a tiny model's run.
static double clock_of(const rp_run *run)
{
    return run->wants_seconds ? rp_clock_seconds() : 0;
}

static rp_status attempt(rp_run *run)
{
    rp_session *session = run->session;
    if (session->state_count)
        RP_TRY(rp_session_lend_states(session));
    double start = clock_of(run);
    rp_status status = reach_last_stage(run);
    while (status != RP_OK && take_new_limits(&run->session->backends))
        status = reach_last_stage(run);
    if (status != RP_OK)
        return rp_session_blame_states(session, status);
    if (session->state_count)
        RP_TRY(rp_session_place_states(session, run->last));
    if (run->only_plans)
        return RP_OK;
    if (run->has_planned)
        start = clock_of(run);
    RP_TRY(rp_session_choose_outputs(session, run->last->stage));
    if (run->stage_outputs)
        run->stage_outputs(run);
    run->has_begun_outputs = true;
    RP_TRY(rp_stage_run(run->last->stage, run->is_timed));
    run->seconds = clock_of(run) - start;
    return rp_session_deliver_outputs(session);
}

static rp_backend *take_failed_backend(const rp_backend_list *list)
{
    for (size_t i = 0; i < list->count; i++) {
        if (list->backends[i]->has_failed) {
            list->backends[i]->has_failed = false;
            return list->backends[i];
        }
    }
    return NULL;
}

// Takes a device that failed with `status` out of the run. It also leaves the session, unless it
// ran out of memory or met a limit, and so may still serve smaller inputs.
static void drop_device(rp_run *run, rp_backend *failed, rp_status status)
{
    rp_session *session = run->session;
    bool was_first = failed == run->devices.backends[0];
    rp_session_drop_plans(session);
    rp_weight_cache_drop_idle(failed->weights);
    rp_backend_list_remove(&run->devices, failed);
    const char *reason = "an earlier device had too little memory for these shapes";
    if (status != RP_ERROR_MEMORY && status != RP_ERROR_LIMIT) {
        const char *message = rp_pool_format(&session->reasons, "%s", rp_last_error());
        reason = message ? message : "an earlier device failed";
        if (failed == session->backends.backends[0])
            session->backends.fallback = reason;
        rp_backend_list_remove(&session->backends, failed);
        failed->ops->destroy(failed);
    }
    if (was_first)
        run->devices.fallback = reason;
}

// Prepares for another attempt after one that failed with `status`. Returns false if there can be
// none.
static bool recover(rp_run *run, rp_status status)
{
    rp_backend *failed = take_failed_backend(&run->session->backends);
    if (rp_budget_has_failed())
        return false;
    bool has_next = run->devices.count > 1;
    if (!failed || (!has_next && status != RP_ERROR_DEVICE_LOST))
        return false;
    rp_error_prefix("%s failed", failed->device);
    drop_device(run, failed, status);
    // An input that was half overwritten would give a wrong answer.
    return has_next &&
           !(run->has_begun_outputs && rp_session_overwrites_device_input(run->session));
}

static rp_status run_on_first_that_works(rp_run *run)
{
    if (run->session->backends.count == 0)
        RP_TRY(rp_session_open_devices(run->session));
    run->devices = run->session->backends;

    char first_failure[RP_MESSAGE_CAPACITY / 2];
    first_failure[0] = '\0';
    rp_status status;
    while ((status = attempt(run)) != RP_OK && recover(run, status)) {
        rp_log(RP_LOG_WARNING, "going on with %s, since %s", run->devices.backends[0]->device,
               rp_last_error());
        if (!*first_failure)
            snprintf(first_failure, sizeof first_failure, "%s", rp_last_error());
    }
    return status == RP_OK || !*first_failure ? status
                                              : rp_fail_within(status, "%s. Then", first_failure);
}

// Whether a run that failed might fit within the memory limit if less were held, and may be
// repeated.
static bool wants_room(const rp_run *run, const rp_budget *budget, rp_status status)
{
    return (status == RP_ERROR_MEMORY || status == RP_ERROR_LIMIT) && budget->refused_memory &&
           !(run->has_begun_outputs && rp_session_overwrites_device_input(run->session));
}

static rp_status run_with_fewer_held(rp_run *run, rp_budget *budget, bool drops_weights)
{
    rp_session *session = run->session;
    rp_session_drop_plans(session);
    for (size_t i = 0; drops_weights && i < session->backends.count; i++)
        rp_weight_cache_drop_idle(session->backends.backends[i]->weights);
    budget->memory_used = (int64_t)rp_session_count_memory(session);
    budget->refused_memory = false;
    budget->failure = RP_OK;
    return run_on_first_that_works(run);
}

// What earlier runs left must not make this one fail. So if it meets the memory limit, it is tried
// again without their plans, and then without the weights that were packed only for those.
static rp_status run_making_room(rp_run *run, rp_budget *budget)
{
    bool had_plans = run->session->plans.root.first_child;
    rp_status status = run_on_first_that_works(run);
    if (had_plans && wants_room(run, budget, status))
        status = run_with_fewer_held(run, budget, false);
    if (had_plans && wants_room(run, budget, status))
        status = run_with_fewer_held(run, budget, true);
    return status;
}

static rp_status run_within_budget(rp_run *run)
{
    rp_session *session = run->session;
    int64_t held = (int64_t)rp_session_count_memory(session);
    rp_budget budget = {
        .seconds = session->timeout,
        .is_cancelled = &session->is_cancelled,
        .memory_limit = session->model->limits.host_memory,
        .memory_used = held,
        .trip_limit = session->model->limits.nodes,
    };
    session->is_cancelled = false;
    session->is_running = true;
    rp_budget_begin(&budget);
    rp_status status = rp_budget_end(&budget, run_making_room(run, &budget));
    if (run->has_planned || budget.memory_used != held)
        rp_session_trim_plans(session, status == RP_OK ? run->last : NULL, run->only_plans);
    session->is_running = false;
    return status;
}

// Random nodes hash this number, so it need only differ from call to call, and between processes.
static uint64_t fresh_entropy(void)
{
    static atomic_uint calls;
    uint64_t nanoseconds = (uint64_t)(rp_clock_seconds() * 1e9);
    return nanoseconds ^ (uint64_t)atomic_fetch_add(&calls, 1) << 40;
}

static rp_status run_and_advance(rp_run *run)
{
    rp_session *session = run->session;
    if (!session->repeats_draws)
        session->draws = (rp_draws){session->run_count, fresh_entropy()};
    RP_TRY(run_within_budget(run));
    session->has_drawn = true;
    session->repeats_draws = false;
    if (session->is_frozen)
        return RP_OK;
    session->run_count++;
    if (session->state_count)
        rp_session_commit_states(session, run->last->stage);
    return RP_OK;
}

// A stage that decides a shape may draw random numbers. It draws those of the next run, and the
// latest run's are kept for rp_session_repeat_draws().
static rp_status plan_only(rp_run *run)
{
    rp_session *session = run->session;
    rp_draws latest = session->draws;
    if (!session->repeats_draws)
        session->draws.run = session->run_count;
    for (size_t i = 0; i < session->info.output_count; i++)
        session->outputs[i].tensor = NULL;
    rp_status status = run_within_budget(run);
    session->draws = latest;
    return status;
}

rp_status rp_run_execute(rp_run *run)
{
    rp_status status = rp_session_check_inputs(run->session);
    if (status == RP_OK)
        status = run->only_plans ? plan_only(run) : run_and_advance(run);
    rp_session_describe(run->session, status == RP_OK ? run->last : NULL);
    return status;
}
