#include "runtime/auto/trial.h"

#include <stdio.h>
#include <string.h>

#include "base/budget.h"

static void *hold_contest(void *argument)
{
    rp_trial *trial = argument;
    rp_thread_allow_fault_handlers();
    rp_budget budget = {.seconds = trial->seconds, .is_cancelled = &trial->is_cancelled};
    rp_budget_begin(&budget);
    trial->status = rp_budget_end(&budget, rp_contest_hold(&trial->contest, &trial->choice));
    snprintf(trial->message, sizeof trial->message, "%s", rp_last_error());
    if (trial->status == RP_OK && trial->contest.session->backends.auto_gpu)
        rp_choice_store(trial->contest.session, trial->choice);

    rp_mutex_lock(&trial->lock);
    trial->is_finished = true;
    rp_condition_signal(&trial->finished);
    rp_mutex_unlock(&trial->lock);
    return NULL;
}

static void end(rp_trial *trial)
{
    rp_condition_destroy(&trial->finished);
    rp_mutex_destroy(&trial->lock);
    trial->is_started = false;
}

rp_status rp_trial_start(rp_trial *trial, double seconds)
{
    trial->is_started = true;
    trial->is_cancelled = trial->is_finished = false;
    trial->seconds = seconds;
    trial->process = rp_process_id();
    rp_mutex_init(&trial->lock);
    rp_condition_init(&trial->finished);
    int error = rp_thread_start(hold_contest, trial, &trial->thread);
    if (!error)
        return RP_OK;
    end(trial);
    return rp_fail(RP_ERROR_MEMORY, "cannot start a thread: %s", strerror(error));
}

// A forked child leaves alone what its parent's thread may have been changing.
static bool is_running_here(rp_trial *trial)
{
    if (trial->is_started && trial->process != rp_process_id())
        memset(trial, 0, sizeof *trial);
    return trial->is_started;
}

rp_status rp_trial_wait(rp_trial *trial)
{
    if (!is_running_here(trial))
        return RP_OK;
    rp_status status = RP_OK;
    rp_mutex_lock(&trial->lock);
    while (!trial->is_finished && status == RP_OK)
        status = rp_budget_wait(&trial->finished, &trial->lock);
    rp_mutex_unlock(&trial->lock);
    return status;
}

bool rp_trial_collect(rp_trial *trial)
{
    if (!is_running_here(trial) || !trial->is_finished)
        return false;
    rp_thread_join(trial->thread);
    end(trial);
    return true;
}

void rp_trial_free(rp_trial *trial)
{
    if (is_running_here(trial)) {
        trial->is_cancelled = true;
        rp_thread_join(trial->thread);
        end(trial);
    }
    rp_contest_free(&trial->contest);
}
