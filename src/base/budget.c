#include "base/budget.h"

#include <inttypes.h>
#include <math.h>

#include "base/clock.h"
#include "base/error.h"
#include "base/numbers.h"

static _Thread_local rp_budget *current;

void rp_budget_begin(rp_budget *budget)
{
    budget->deadline = budget->seconds > 0 ? rp_clock_seconds() + budget->seconds : 0;
    budget->outer = current;
    current = budget;
}

rp_status rp_budget_end(rp_budget *budget, rp_status status)
{
    current = budget->outer;
    return status == RP_ERROR_MEMORY && budget->refused_memory ? RP_ERROR_LIMIT : status;
}

rp_status rp_budget_check(void)
{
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

// Nothing wakes a thread when its run is cancelled, so a wait looks again at this time.
static struct timespec next_look(void)
{
    enum {
        POLL_NANOSECONDS = 5000000,
        SECOND = 1000000000,
    };

    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    long nanoseconds = now.tv_nsec + POLL_NANOSECONDS;
    return (struct timespec){now.tv_sec + nanoseconds / SECOND, nanoseconds % SECOND};
}

rp_status rp_budget_lock(pthread_mutex_t *lock)
{
    for (;;) {
        struct timespec until = next_look();
        if (pthread_mutex_timedlock(lock, &until) == 0)
            return RP_OK;
        RP_TRY(rp_budget_check());
    }
}

rp_status rp_budget_wait(pthread_cond_t *condition, pthread_mutex_t *lock)
{
    struct timespec until = next_look();
    pthread_cond_timedwait(condition, lock, &until);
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

void rp_budget_count(int64_t change)
{
    if (current)
        current->memory_used += change;
}
