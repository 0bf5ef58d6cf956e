#include "runtime/auto/automatic.h"

#include <math.h>

#include "base/budget.h"
#include "base/os/clock.h"
#include "runtime/auto/trial.h"
#include "runtime/binding.h"
#include "runtime/footprint.h"
#include "runtime/session_state.h"

// The first trial comes when the CPU has run for this long, which is more than it takes to load a
// driver. One that runs out of time goes on when the CPU's total has doubled.
static const double first_trial_seconds = 0.5;

// All trials together hold the caller up for at most this share of the CPU's total.
static const double trial_share = 0.5;

// A trial times the CPU afresh, which is more exact, if it has the time for this many runs.
static const double runs_to_afford = 16;

typedef struct rp_auto {
    rp_choice choices[RP_SIZE_CLASSES];
    double cpu_seconds; // In runs whose choice was still open.
    double trial_seconds;
    double next_trial; // In terms of `cpu_seconds`.
    rp_trial trial;
    size_t trial_class;
    bool must_plan_again; // The GPU has won, and the session has plans for the CPU.
} rp_auto;

static const char *const reasons[] = {
    [RP_CHOICE_UNTRIED] = "auto has not tried the GPU yet",
    [RP_CHOICE_CPU] = "auto found the CPU faster than the GPU",
    [RP_CHOICE_DIFFERS] = "auto found that the GPU's results differ from the CPU's",
    [RP_CHOICE_FAILED] = "the GPU failed when auto tried it",
};

static void free_state(rp_auto *state)
{
    rp_trial_free(&state->trial);
    rp_free(state);
}

static rp_status create_state(rp_session *session)
{
    if (session->automatic)
        return RP_OK;
    session->automatic = rp_alloc(1, sizeof(rp_auto));
    if (!session->automatic)
        return RP_ERROR_MEMORY;
    session->automatic->next_trial = first_trial_seconds;
    session->free_automatic = free_state;
    return RP_OK;
}

// Takes the outcome of a trial that has finished, if there is one.
static void collect_trial(rp_session *session)
{
    rp_auto *state = session->automatic;
    rp_trial *trial = &state->trial;
    if (!rp_trial_collect(trial))
        return;
    // If even the CPU failed, the inputs are at fault, and the session's own run will say so.
    if (trial->status == RP_ERROR_TIMEOUT || trial->status == RP_ERROR_CANCELLED ||
        trial->contest.cpu_seconds == 0) {
        rp_log(RP_LOG_INFO, "auto: the GPU's trial will go on later: %s", trial->message);
        return;
    }

    rp_choice choice = trial->status == RP_OK ? trial->choice : RP_CHOICE_FAILED;
    state->choices[state->trial_class] = choice;
    if (trial->status == RP_ERROR_NO_DEVICE)
        session->backends.defers_gpu = false;
    else if (choice == RP_CHOICE_FAILED || choice == RP_CHOICE_DIFFERS)
        rp_log(RP_LOG_WARNING, "auto does not use the GPU, since %s", trial->message);

    for (size_t i = 0; choice == RP_CHOICE_DIFFERS && i < RP_SIZE_CLASSES; i++) {
        state->must_plan_again |= state->choices[i] == RP_CHOICE_GPU;
        state->choices[i] = choice;
    }
    state->must_plan_again |= choice == RP_CHOICE_GPU;
    // The session's own plan will share a winner's kernels and weights.
    if (choice != RP_CHOICE_GPU && choice != RP_CHOICE_UNTRIED)
        rp_contest_free(&trial->contest);
}

// `seconds` is as for rp_trial_start(), and `cpu_seconds` as for rp_contest_prepare().
static rp_status start_trial(rp_session *session, double seconds, double cpu_seconds)
{
    rp_auto *state = session->automatic;
    state->trial_class = rp_size_class_of(session);
    RP_TRY(rp_contest_prepare(&state->trial.contest, session, cpu_seconds));
    return rp_trial_start(&state->trial, seconds);
}

// Waits as a run does: it may be cancelled, and 0 `seconds` are no limit.
static rp_status wait_for_trial(rp_session *session, double seconds)
{
    rp_budget budget = {.seconds = seconds, .is_cancelled = &session->is_cancelled};
    bool was_running = atomic_exchange(&session->is_running, true);
    rp_budget_begin(&budget);
    rp_status status = rp_budget_end(&budget, rp_trial_wait(&session->automatic->trial));
    session->is_running = was_running;
    collect_trial(session);
    return status;
}

static rp_status choose_now(rp_session *session)
{
    rp_choice *choice = &session->automatic->choices[rp_size_class_of(session)];
    RP_TRY(wait_for_trial(session, session->timeout)); // One may have been left to finish.
    if (*choice == RP_CHOICE_GPU || !rp_auto_has_choice(session))
        return RP_OK;
    RP_TRY(start_trial(session, 0, 0));
    rp_status status = wait_for_trial(session, session->timeout);
    if (status != RP_OK)
        session->automatic->trial.is_cancelled = true;
    return status;
}

rp_status rp_auto_choose(rp_session *session)
{
    RP_TRY(rp_session_check_inputs(session));
    RP_TRY(rp_session_lend_states(session));
    RP_TRY(create_state(session));
    session->is_cancelled = false;
    return rp_session_has_device_tensors(session) ? RP_OK : choose_now(session);
}

// Loads a driver only if the tuning file suggests that the GPU has won before.
static rp_status recall(rp_session *session, rp_choice *choice)
{
    *choice = rp_choice_recall_hint(session);
    if (*choice == RP_CHOICE_GPU) {
        *choice = RP_CHOICE_UNKNOWN;
        RP_TRY(rp_session_open_auto_gpu(session));
        if (!session->backends.auto_gpu)
            return RP_OK;
        rp_choice stored = rp_choice_recall(session);
        *choice = stored == RP_CHOICE_UNKNOWN ? RP_CHOICE_UNTRIED : stored;
        rp_choice_store(session, *choice);
    }
    if (*choice == RP_CHOICE_UNKNOWN)
        *choice = RP_CHOICE_UNTRIED;
    return RP_OK;
}

static rp_status choose_for_plan(rp_session *session, bool *out_wants_gpu)
{
    *out_wants_gpu = rp_session_has_device_tensors(session);
    if (*out_wants_gpu)
        return RP_OK;
    rp_choice *choice = &session->automatic->choices[rp_size_class_of(session)];
    if (*choice == RP_CHOICE_UNKNOWN)
        RP_TRY(recall(session, choice));
    // The time for tuning should go to the device that will run the model.
    if (*choice == RP_CHOICE_UNTRIED && session->options.tuning_seconds > 0)
        RP_TRY(choose_now(session));
    *out_wants_gpu = *choice == RP_CHOICE_GPU;
    return RP_OK;
}

static rp_status rank_devices(rp_session *session, rp_backend_list *devices)
{
    // The run may have dropped a GPU that failed.
    if (!devices->defers_gpu && !devices->auto_gpu)
        return RP_OK;
    bool wants_gpu;
    RP_TRY(choose_for_plan(session, &wants_gpu));
    if (wants_gpu)
        RP_TRY(rp_session_open_auto_gpu(session));
    if (devices->defers_gpu && !session->backends.defers_gpu)
        *devices = session->backends;
    if (devices->auto_gpu && !wants_gpu)
        rp_backend_list_prefer(devices, devices->backends[1]);
    return RP_OK;
}

// Follows a run on the CPU that began at `start`. Nothing here can make that run fail.
static void consider_trial(const rp_run *run, double start)
{
    rp_session *session = run->session;
    rp_auto *state = session->automatic;
    state->cpu_seconds += run->seconds;
    double seconds = trial_share * state->cpu_seconds - state->trial_seconds;
    if (state->cpu_seconds < state->next_trial || seconds <= 0 || state->trial.is_started)
        return;
    state->next_trial = 2 * state->cpu_seconds;

    double now = rp_clock_seconds();
    bool reuses_run = runs_to_afford * run->seconds > seconds && rp_run_was_timed_whole(run) &&
                      !session->state_count && !rp_session_overwrites_input(session);
    if (start_trial(session, seconds, reuses_run ? run->seconds : 0) != RP_OK) {
        rp_log(RP_LOG_INFO, "auto: the GPU's trial did not start: %s", rp_last_error());
        return;
    }
    if (session->timeout > 0)
        seconds = fmin(seconds, (start + session->timeout - now) / 2);
    if (seconds > 0)
        (void)wait_for_trial(session, seconds);
    state->trial_seconds += rp_clock_seconds() - now;
}

rp_status rp_auto_execute(rp_run *run)
{
    rp_session *session = run->session;
    double start = session->timeout > 0 ? rp_clock_seconds() : 0;
    rp_status status = create_state(session);
    if (status != RP_OK) {
        rp_session_describe(session, NULL);
        return status;
    }
    rp_auto *state = session->automatic;
    collect_trial(session);
    if (state->must_plan_again)
        rp_session_drop_plans(session);
    state->must_plan_again = false;

    run->rank_devices = rank_devices;
    run->wants_seconds = true;
    RP_TRY(rp_run_execute(run));
    const rp_choice *choice = &state->choices[rp_size_class_of(session)];
    if (run->last->stage->devices.backends[0]->kind == RP_BACKEND_GPU) {
        if (!state->trial.is_started && state->choices[state->trial_class] == RP_CHOICE_GPU) {
            rp_contest_free(&state->trial.contest);
            // The CPU has lost, so the weights that it packed go.
            rp_weight_cache_drop_idle(
                session->backends.backends[session->backends.count - 1]->weights);
        }
        return RP_OK;
    }
    if (*choice == RP_CHOICE_UNTRIED && !run->is_timed && !run->only_plans &&
        rp_auto_has_choice(session))
        consider_trial(run, start);
    if (!session->info.fallback && rp_auto_has_choice(session))
        session->info.fallback = reasons[*choice];
    return RP_OK;
}
