#include "base/budget.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>

#include "base/error.h"
#include "base/numbers.h"
#include "base/os/clock.h"

static _Thread_local rp_budget *current;
static _Thread_local char failure_message[RP_MESSAGE_CAPACITY / 4];

void rp_budget_begin(rp_budget *budget)
{
    budget->deadline = budget->seconds > 0 ? rp_clock_seconds() + budget->seconds : 0;
    budget->outer = current;
    current = budget;
}

rp_status rp_budget_end(rp_budget *budget, rp_status status)
{
    // Any other error may have come of going on after this one.
    if (budget->failure != RP_OK)
        status = rp_budget_check();
    current = budget->outer;
    return status == RP_ERROR_MEMORY && budget->refused_memory ? RP_ERROR_LIMIT : status;
}

void rp_budget_fail(rp_status status)
{
    if (!current || current->failure != RP_OK)
        return;
    current->failure = status;
    snprintf(failure_message, sizeof failure_message, "%s", rp_last_error());
}

bool rp_budget_has_failed(void)
{
    return current && current->failure != RP_OK;
}

rp_status rp_budget_check(void)
{
    if (rp_budget_has_failed())
        return rp_fail(current->failure, "%s", failure_message);
    for (const rp_budget *budget = current; budget; budget = budget->outer) {
        if (budget->is_cancelled && atomic_load(budget->is_cancelled))
            return rp_fail(RP_ERROR_CANCELLED, "the run was cancelled");
        if (budget->deadline > 0 && rp_clock_seconds() >= budget->deadline)
            return rp_fail(RP_ERROR_TIMEOUT, "the run did not finish within its timeout of %g s",
                           budget->seconds);
    }
    return RP_OK;
}

double rp_budget_deadline(void)
{
    double deadline = INFINITY;
    for (const rp_budget *budget = current; budget; budget = budget->outer) {
        if (budget->deadline > 0)
            deadline = fmin(deadline, budget->deadline);
    }
    return deadline;
}

// Nothing wakes a thread when its run is cancelled, so a wait checks the budget this often.
static const double poll_seconds = 0.005;

rp_status rp_budget_lock(rp_mutex *lock)
{
    while (!rp_mutex_lock_within(lock, poll_seconds))
        RP_TRY(rp_budget_check());
    return RP_OK;
}

rp_status rp_budget_wait(rp_condition *condition, rp_mutex *lock)
{
    rp_condition_wait_until(condition, lock, rp_clock_seconds() + poll_seconds);
    return rp_budget_check();
}

bool rp_limit_admits(uint64_t limit, uint64_t used, uint64_t size)
{
    if (used <= limit && size <= limit - used)
        return true;
    rp_error_set("it needs %" PRIu64 " bytes beside %" PRIu64
                 " in use, and the memory limit is %" PRIu64,
                 size, used, limit);
    return false;
}

bool rp_budget_admits(uint64_t size)
{
    if (!current || !current->memory_limit ||
        rp_limit_admits(current->memory_limit, (uint64_t)RP_MAX(current->memory_used, 0), size))
        return true;
    current->refused_memory = true;
    return false;
}

void rp_budget_note_refusal(void)
{
    if (current)
        current->refused_memory = true;
}

rp_status rp_budget_take_trips(uint64_t count)
{
    if (!current || !current->trip_limit)
        return RP_OK;
    if (count > current->trip_limit - current->trips)
        return rp_fail(RP_ERROR_LIMIT, "the loops take more trips than the node limit of %" PRIu64,
                       current->trip_limit);
    current->trips += count;
    return RP_OK;
}

void rp_budget_count(int64_t change)
{
    if (current)
        current->memory_used += change;
}
