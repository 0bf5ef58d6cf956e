// The public calls on events.
#include <math.h>

#include "base/error.h"
#include "base/os/clock.h"
#include "device/device.h"
#include "device/sync/callback.h"
#include "device/sync/event.h"
#include "device/sync/fork.h"
#include "device/sync/queue.h"

static rp_status create(rp_event_kind kind, rp_event *const *after, size_t count,
                        rp_event **out_event)
{
    if (!out_event)
        return rp_fail(RP_ERROR_ARGUMENT, "out_event is NULL");
    *out_event = NULL;
    RP_TRY(rp_event_check_list(after, count));

    rp_events_lock();
    rp_event *event = rp_event_make(kind, NULL);
    rp_status status = event ? rp_event_enter(event, after, count, NULL, 0) : RP_ERROR_MEMORY;
    if (status == RP_OK) {
        *out_event = event;
        if (kind == RP_EVENT_JOIN && !event->blockers)
            rp_event_finish(event);
    } else if (event) {
        rp_event_discard(event);
    }
    rp_events_unlock();
    return status;
}

rp_status rp_event_create(rp_event **out_event)
{
    return create(RP_EVENT_SIGNALLED, NULL, 0, out_event);
}

rp_status rp_event_join(rp_event *const *events, size_t count, rp_event **out_event)
{
    return create(RP_EVENT_JOIN, events, count, out_event);
}

rp_status rp_event_signal(rp_event *event, rp_status status, const char *message)
{
    if (!event || event->kind != RP_EVENT_SIGNALLED)
        return rp_fail(RP_ERROR_ARGUMENT, "only an event from rp_event_create() can be signalled");
    if (status == RP_ERROR_TIMEOUT)
        return rp_fail(RP_ERROR_ARGUMENT,
                       "a timeout means that a wait ran out, so no event may finish with it");

    rp_events_lock();
    bool again = event->finished;
    if (!again) {
        rp_event_fail(event, status, message);
        rp_event_finish(event);
    }
    rp_events_unlock();
    return again ? rp_fail(RP_ERROR_ARGUMENT, "the event has been signalled already") : RP_OK;
}

rp_event *rp_event_retain(rp_event *event)
{
    if (event) {
        rp_events_lock();
        event->refs++;
        rp_events_unlock();
    }
    return event;
}

void rp_event_release(rp_event *event)
{
    if (!event)
        return;
    rp_events_lock();
    // The only other reference is the event's own, so nobody is left to signal it.
    if (event->kind == RP_EVENT_SIGNALLED && !event->finished && event->refs == 2) {
        rp_event_fail(event, RP_ERROR_CANCELLED, "an event was released before it was signalled");
        rp_event_finish(event);
    }
    rp_event_drop(event);
    rp_events_unlock();
}

bool rp_event_is_finished(const rp_event *event)
{
    rp_events_lock();
    bool finished = event->finished;
    rp_events_unlock();
    return finished;
}

static double deadline_after(double seconds)
{
    return seconds >= 0 ? rp_clock_seconds() + seconds : INFINITY;
}

static rp_status time_out(double seconds)
{
    return rp_fail(RP_ERROR_TIMEOUT, "the work had not finished after %g s", seconds);
}

rp_status rp_event_wait(rp_event *event, double seconds)
{
    if (!event)
        return rp_fail(RP_ERROR_ARGUMENT, "the event to wait for is NULL");
    RP_TRY(rp_fork_check_device(event->device));
    double deadline = deadline_after(seconds);

    rp_events_lock();
    // A driver's wait has no limit, so a caller that has one leaves the waiting to the worker.
    if (event->queue && isinf(deadline))
        rp_queue_drive(event);
    bool in_time = true;
    while (in_time && (!event->finished || rp_callbacks_outstanding(event)))
        in_time = rp_events_sleep(deadline);
    rp_status status = in_time ? rp_event_outcome(event) : time_out(seconds);
    rp_events_unlock();
    return status;
}

rp_status rp_device_wait(rp_device *device, double seconds)
{
    if (!device)
        return rp_fail(RP_ERROR_ARGUMENT, "the device to wait for is NULL");
    RP_TRY(rp_fork_check_device(device));
    double deadline = deadline_after(seconds);

    rp_events_lock();
    bool in_time = true;
    while (in_time && (device->unfinished || rp_callbacks_outstanding_on(device)))
        in_time = rp_events_sleep(deadline);
    rp_events_unlock();
    return in_time ? rp_device_check_alive(device) : time_out(seconds);
}
