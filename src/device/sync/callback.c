#include "device/sync/callback.h"

#include "base/memory.h"
#include "device/sync/worker.h"

struct rp_callback {
    struct rp_callback *next;
    rp_event_callback function;
    void *user_data;
};

static size_t registered; // How many callbacks have yet to return. Their thread ends at zero.
static bool has_thread;
static _Thread_local bool on_callback_thread;

static void call_first(rp_event *event)
{
    struct rp_callback *callback = event->callbacks;
    rp_status status = rp_event_outcome(event);
    rp_events_unlock();
    callback->function(callback->user_data, status);
    rp_events_lock();

    event->callbacks = callback->next;
    rp_free(callback);
    if (!event->callbacks) {
        rp_event_drop(rp_event_list_pop(rp_events_due()));
        rp_events_announce();
    }
}

static void *run_callbacks(void *unused)
{
    (void)unused;
    on_callback_thread = true;
    for (bool more = true; more;) {
        rp_events_lock();
        rp_events_await_due();
        call_first(rp_events_due()->first);
        more = has_thread = --registered > 0;
        rp_events_unlock();
    }
    return NULL;
}

bool rp_callbacks_outstanding(const rp_event *event)
{
    return event->callbacks && !on_callback_thread;
}

bool rp_callbacks_outstanding_on(const rp_device *device)
{
    const rp_event *event = rp_events_due()->first;
    while (event && event->device != device)
        event = event->next;
    return event && !on_callback_thread;
}

void rp_callbacks_start_afresh(void)
{
    if (on_callback_thread)
        return;
    has_thread = false;
    for (rp_event *event; (event = rp_event_list_pop(rp_events_due()));) {
        for (; event->callbacks; event->callbacks = event->callbacks->next)
            registered--;
    }
    rp_events_forget_due_waiter();
}

static rp_status add(rp_event *event, struct rp_callback *callback)
{
    if (!has_thread) {
        rp_thread thread;
        RP_TRY(rp_start_device_thread(run_callbacks, NULL, &thread));
        rp_thread_detach(thread);
        has_thread = true;
    }
    registered++;

    if (event->finished && !event->callbacks)
        rp_event_make_due(event);
    struct rp_callback **link = &event->callbacks;
    while (*link)
        link = &(*link)->next;
    *link = callback;
    return RP_OK;
}

rp_status rp_event_add_callback(rp_event *event, rp_event_callback callback, void *user_data)
{
    if (!event || !callback)
        return rp_fail(RP_ERROR_ARGUMENT, "the %s is NULL", event ? "callback" : "event");
    struct rp_callback *entry = rp_alloc(1, sizeof *entry);
    if (!entry)
        return RP_ERROR_MEMORY;
    *entry = (struct rp_callback){.function = callback, .user_data = user_data};

    rp_events_lock();
    rp_status status = add(event, entry);
    rp_events_unlock();
    if (status != RP_OK)
        rp_free(entry);
    return status;
}
