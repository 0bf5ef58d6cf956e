// The public calls that run a session, and those that control its runs.
#include "runtime/run.h"

#include <math.h>

#include "runtime/auto/automatic.h"
#include "runtime/binding.h"

static void warn_of_fallback(rp_session *session)
{
    const rp_layer *first = NULL;
    size_t count = 0;
    for (const rp_plan_entry *entry = session->latest_plan; entry && entry->stage;
         entry = entry->parent) {
        const rp_stage_profile *profile = &entry->stage->profile;
        for (size_t n = profile->count; n-- > 0;) {
            if (profile->layers[n].fallback) {
                first = &profile->layers[n];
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

rp_status rp_run_for_caller(rp_run *run)
{
    rp_status status =
        rp_auto_has_choice(run->session) ? rp_auto_execute(run) : rp_run_execute(run);
    if (run->has_planned && !run->session->has_warned)
        warn_of_fallback(run->session);
    return status;
}

static rp_status run_and_wait(rp_run *run)
{
    if (!run->session)
        return rp_fail(RP_ERROR_ARGUMENT, "session is NULL");
    rp_session_take_back(run->session);
    return rp_run_for_caller(run);
}

rp_status rp_session_run(rp_session *session)
{
    return run_and_wait(&(rp_run){session});
}

rp_status rp_session_profile(rp_session *session)
{
    return run_and_wait(&(rp_run){session, .is_timed = true});
}

rp_status rp_session_choose_device(rp_session *session)
{
    if (!session)
        return rp_fail(RP_ERROR_ARGUMENT, "session is NULL");
    rp_session_take_back(session);
    return rp_auto_has_choice(session) ? rp_auto_choose(session) : RP_OK;
}

rp_status rp_session_repeat_draws(rp_session *session, const rp_session *source)
{
    if (!session || !source)
        return rp_fail(RP_ERROR_ARGUMENT, "%s is NULL", session ? "source" : "session");
    rp_session_await_submitted(session);
    rp_session_await_submitted(source);
    session->draws = source->draws;
    session->repeats_draws = source->has_drawn;
    return RP_OK;
}

rp_status rp_session_set_timeout(rp_session *session, double seconds)
{
    if (!session)
        return rp_fail(RP_ERROR_ARGUMENT, "session is NULL");
    if (!isfinite(seconds) || seconds < 0)
        return rp_fail(RP_ERROR_ARGUMENT, "expected a timeout of 0 or more seconds, got %g",
                       seconds);
    rp_session_await_submitted(session);
    session->timeout = seconds;
    return RP_OK;
}

bool rp_session_cancel(rp_session *session)
{
    if (!session)
        return false;
    if (rp_in_flight_count(&session->in_flight)) {
        session->cancelled_count = session->submitted_count;
        session->is_submitted_run_cancelled = true;
        return true;
    }
    if (!session->is_running)
        return false;
    session->is_cancelled = true;
    return true;
}
