// Running a session, and going on when one of its devices fails.
#include <math.h>
#include <stdio.h>

#include "base/budget.h"
#include "base/os/clock.h"
#include "model/model.h"
#include "runtime/session.h"

// One run, through all its attempts.
typedef struct run_state {
    rp_session *session;
    bool profile;
    rp_backend_list devices; // For a plan of new shapes.
    bool has_planned;
    bool has_begun_outputs;
    rp_stage *last_stage;
} run_state;

static rp_status plan_after(run_state *run, rp_stage *reached)
{
    rp_session *session = run->session;
    bool is_root = reached == &session->plans.root;
    if (is_root)
        RP_TRY(rp_session_rank_devices(session, &run->devices));
    run->has_planned = true;
    return rp_session_plan(session, is_root ? &run->devices : &reached->devices, reached,
                           run->profile, &run->last_stage);
}

// Runs the stages that lead to the last one for these inputs, planning any that are new.
static rp_status reach_last_stage(run_state *run)
{
    rp_session *session = run->session;
    for (rp_stage *reached = &session->plans.root;; reached = run->last_stage) {
        run->last_stage =
            rp_plan_cache_find(&session->plans, reached, rp_session_key_after(session, reached));
        if (!run->last_stage)
            return plan_after(run, reached);
        if (!run->last_stage->answer)
            return RP_OK;
        RP_TRY(rp_stage_run(run->last_stage, run->profile));
    }
}

static rp_status attempt(run_state *run)
{
    RP_TRY(reach_last_stage(run));
    RP_TRY(rp_session_choose_outputs(run->session, run->last_stage));
    run->has_begun_outputs = true;
    RP_TRY(rp_stage_run(run->last_stage, run->profile));
    return rp_session_deliver_outputs(run->session);
}

static rp_backend *take_culprit(const rp_backend_list *list)
{
    for (size_t i = 0; i < list->count; i++) {
        if (list->backends[i]->has_failed) {
            list->backends[i]->has_failed = false;
            return list->backends[i];
        }
    }
    return NULL;
}

// Takes a device that failed with `status` out of the run and, unless it may yet serve smaller
// inputs, out of the session.
static void leave_device(run_state *run, rp_backend *culprit, rp_status status)
{
    rp_session *session = run->session;
    bool was_first = culprit == run->devices.backends[0];
    rp_plan_cache_trim(&session->plans, 0);
    rp_backend_list_remove(&run->devices, culprit);
    const char *reason = "an earlier device had too little memory for these shapes";
    if (status != RP_ERROR_MEMORY && status != RP_ERROR_LIMIT) {
        const char *message = rp_pool_format(&session->reasons, "%s", rp_last_error());
        reason = message ? message : "an earlier device failed";
        if (culprit == session->backends.backends[0])
            session->backends.fallback = reason;
        rp_backend_list_remove(&session->backends, culprit);
        culprit->ops->destroy(culprit);
    }
    if (was_first)
        run->devices.fallback = reason;
}

// Prepares for another attempt after one that failed with `status`. False if there can be none.
static bool recover(run_state *run, rp_status status)
{
    rp_backend *culprit = take_culprit(&run->session->backends);
    bool has_next = run->devices.count > 1;
    if (!culprit || (!has_next && status != RP_ERROR_DEVICE_LOST))
        return false;
    rp_error_prefix("%s failed", culprit->device);
    leave_device(run, culprit, status);
    // State that was half overwritten would give a wrong answer.
    return has_next &&
           !(run->has_begun_outputs && rp_session_carries_state_on_device(run->session));
}

static rp_status run_on_first_that_works(run_state *run)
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

static void warn_of_fallback(rp_session *session)
{
    const rp_layer *first = NULL;
    size_t count = 0;
    for (const rp_stage *stage = session->last_stage; stage; stage = stage->parent) {
        for (size_t n = stage->layer_count; n-- > 0;) {
            if (stage->layers[n].fallback) {
                first = &stage->layers[n];
                count++;
            }
        }
    }
    session->has_warned = first != NULL;
    if (first)
        rp_log(RP_LOG_WARNING,
               "%zu of %zu layers fall back from %s. The first, '%s', runs on %s: %s", count,
               session->info.layer_count, session->info.device,
               first->node ? first->node->name : first->primitive, first->device, first->fallback);
}

static int64_t host_bytes_held(const rp_backend_list *list)
{
    uint64_t bytes = 0;
    for (size_t i = 0; i < list->count; i++) {
        if (list->backends[i]->kind != RP_BACKEND_GPU)
            bytes += list->backends[i]->arena_bytes + list->backends[i]->weights->bytes;
    }
    return (int64_t)bytes;
}

static rp_status run_within_budget(run_state *run)
{
    rp_session *session = run->session;
    rp_budget budget = {
        .seconds = session->timeout,
        .is_cancelled = &session->is_cancelled,
        .memory_limit = session->model->limits.host_memory,
        .memory_used = host_bytes_held(&session->backends),
    };
    session->is_cancelled = false;
    session->is_running = true;
    rp_budget_begin(&budget);
    rp_status status = rp_budget_end(&budget, run_on_first_that_works(run));
    session->is_running = false;
    return status;
}

static rp_status check_inputs(const rp_session *session)
{
    for (size_t i = 0; i < session->model->info.input_count; i++) {
        if (!session->inputs[i])
            return rp_fail(RP_ERROR_ARGUMENT, "expected a tensor for input '%s', got none",
                           session->model->inputs[i].name);
    }
    return RP_OK;
}

static uint64_t fresh_entropy(void)
{
    static atomic_uint calls;
    rp_hash hash = {0};
    rp_hash_number(&hash, (int64_t)(rp_clock_seconds() * 1e9));
    rp_hash_number(&hash, atomic_fetch_add(&calls, 1));
    return hash.low;
}

static rp_status run_with_next_draws(run_state *run)
{
    rp_session *session = run->session;
    if (!session->repeats_draws)
        session->draws = (rp_draws){session->run_count, fresh_entropy()};
    RP_TRY(run_within_budget(run));
    session->run_count++;
    session->repeats_draws = false;
    return RP_OK;
}

static rp_status run_session(rp_session *session, bool profile)
{
    if (!session)
        return rp_fail(RP_ERROR_ARGUMENT, "session is NULL");
    run_state run = {session, profile};
    rp_status status = check_inputs(session);
    if (status == RP_OK)
        status = run_with_next_draws(&run);
    rp_session_describe(session, status == RP_OK ? run.last_stage : NULL);
    if (run.has_planned && !session->has_warned)
        warn_of_fallback(session);
    return status;
}

rp_status rp_session_run(rp_session *session)
{
    return run_session(session, false);
}

rp_status rp_session_profile(rp_session *session)
{
    return run_session(session, true);
}

rp_status rp_session_repeat_draws(rp_session *session, const rp_session *source)
{
    if (!session || !source)
        return rp_fail(RP_ERROR_ARGUMENT, "%s is NULL", session ? "source" : "session");
    session->draws = source->draws;
    session->repeats_draws = source->run_count > 0;
    return RP_OK;
}

rp_status rp_session_set_timeout(rp_session *session, double seconds)
{
    if (!session)
        return rp_fail(RP_ERROR_ARGUMENT, "session is NULL");
    if (!isfinite(seconds) || seconds < 0)
        return rp_fail(RP_ERROR_ARGUMENT, "expected a timeout of 0 or more seconds, got %g",
                       seconds);
    session->timeout = seconds;
    return RP_OK;
}

bool rp_session_cancel(rp_session *session)
{
    if (!session || !session->is_running)
        return false;
    session->is_cancelled = true;
    return true;
}
