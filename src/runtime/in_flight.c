#include "runtime/in_flight.h"

#include <math.h>

#include "base/os/thread.h"
#include "device/sync/event.h"

void rp_in_flight_add(rp_in_flight *runs)
{
    runs->count = rp_in_flight_count(runs) + 1;
    runs->process = rp_process_id();
}

size_t rp_in_flight_count(const rp_in_flight *runs)
{
    size_t count = runs->count;
    return count && runs->process == rp_process_id() ? count : 0;
}

void rp_in_flight_await(const rp_in_flight *runs)
{
    if (!rp_in_flight_count(runs))
        return;
    rp_events_lock();
    while (runs->count)
        rp_events_sleep(INFINITY);
    rp_events_unlock();
}
