#include "device/sync/lock.h"

#include <math.h>

#include "base/os/clock.h"

static struct {
    rp_mutex lock;
    rp_condition changed;
    bool initialized;
} events = {.lock = RP_MUTEX_INITIALIZER};

void rp_events_lock(void)
{
    rp_mutex_lock(&events.lock);
    if (events.initialized)
        return;
    rp_condition_init(&events.changed);
    events.initialized = true;
}

void rp_events_unlock_only(void)
{
    rp_mutex_unlock(&events.lock);
}

void rp_events_start_afresh(void)
{
    rp_mutex_init(&events.lock);
    events.initialized = false;
}

bool rp_events_sleep(double deadline)
{
    const double longest_sleep = 3600; // Keeps any deadline within a time_t.
    double now = rp_clock_seconds();
    if (now >= deadline)
        return false;
    rp_condition_wait_until(&events.changed, &events.lock, fmin(deadline, now + longest_sleep));
    return true;
}

void rp_events_announce(void)
{
    rp_condition_broadcast(&events.changed);
}

void rp_events_sleep_on(rp_condition *condition)
{
    rp_condition_wait(condition, &events.lock);
}
