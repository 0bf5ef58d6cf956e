#include "device/sync/event.h"

#include "base/memory.h"
#include "device/device.h"
#include "device/sync/worker.h"

// How many used events a device keeps for reuse: enough for a submitter that runs as far ahead as
// it may.
enum {
    SPARE_EVENTS = RP_MOST_UNFINISHED + 32
};

// The devices whose last reference went with an event. They cannot be destroyed under the lock.
static rp_device *unused_devices;
// The same for the results of runs, whose tensors may hold a device's last reference.
static rp_run_results *unused_results;

// The finished events whose callbacks have not all returned, and what wakes the callbacks' thread.
static rp_event_list due;
static rp_condition became_due = RP_CONDITION_INITIALIZER;

void rp_events_unlock(void)
{
    rp_device *device = unused_devices;
    rp_run_results *results = unused_results;
    unused_devices = NULL;
    unused_results = NULL;
    rp_events_unlock_only();
    while (results) {
        rp_run_results *next = results->next_unused;
        for (size_t i = 0; i < results->count; i++)
            rp_tensor_release(results->outputs[i]);
        rp_free(results);
        results = next;
    }
    while (device) {
        rp_device *next = device->next_unused;
        rp_device_destroy(device);
        device = next;
    }
}

rp_event *rp_event_make(rp_event_kind kind, rp_device *device)
{
    rp_event *event = device ? rp_event_list_pop(&device->spare_events) : NULL;
    if (!event)
        event = rp_alloc(1, sizeof *event);
    if (event)
        *event = (rp_event){
            .refs = 2, .kind = kind, .device = rp_device_retain(device), .arrays = event->arrays};
    return event;
}

void rp_event_discard(rp_event *event)
{
    rp_device *device = event->device;
    rp_free(event->message);
    if (event->results) {
        event->results->next_unused = unused_results;
        unused_results = event->results;
    }
    if (device && device->spare_events.count < SPARE_EVENTS)
        rp_event_list_push(&device->spare_events, event);
    else
        rp_event_free(event);

    if (device && rp_refcount_drop(&device->refs)) {
        device->next_unused = unused_devices;
        unused_devices = device;
    }
}

void rp_event_drop(rp_event *event)
{
    if (--event->refs == 0)
        rp_event_discard(event);
}

void rp_event_fail(rp_event *event, rp_status status, const char *message)
{
    if (event->status != RP_OK || status == RP_OK)
        return;
    event->status = status;
    event->message = message ? rp_strdup(message) : NULL;
}

rp_status rp_event_outcome(const rp_event *event)
{
    if (event->status == RP_OK)
        return RP_OK;
    if (event->message)
        return rp_fail(event->status, "%s", event->message);
    return rp_fail(event->status, "an event failed with the status \"%s\"",
                   rp_status_name(event->status));
}

static void append_dependent(rp_event *event, rp_edge *edge)
{
    edge->next = NULL;
    *(event->dependents ? &event->last_dependent->next : &event->dependents) = edge;
    event->last_dependent = edge;
}

static void add_edge(rp_event *earlier, rp_event *later, bool passes_failure)
{
    if (passes_failure)
        rp_event_fail(later, earlier->status, earlier->message);
    if (earlier->finished || (earlier->overtakable && earlier->queue == later->queue))
        return;
    if (earlier->dependents && earlier->last_dependent->dependent == later) {
        earlier->last_dependent->passes_failure |= passes_failure;
        return;
    }
    rp_edge *edge = &later->arrays.edges[later->blockers++];
    *edge = (rp_edge){.dependent = later, .passes_failure = passes_failure};
    append_dependent(earlier, edge);
}

static void unlink_claim(rp_claim *claim)
{
    *claim->link = claim->next;
    if (claim->next)
        claim->next->link = claim->link;
    claim->link = NULL;
}

static void claim_buffer(rp_event *event, const rp_use *use)
{
    rp_buffer *buffer = use->buffer;
    rp_claim *claim = &event->arrays.claims[event->claim_count++];
    *claim = (rp_claim){.buffer = buffer, .event = event};
    if (buffer->writer)
        add_edge(buffer->writer, event, use->consumes);

    if (rp_span_size(use->written)) {
        for (rp_claim *reader = buffer->readers; reader; reader = reader->next) {
            add_edge(reader->event, event, false);
            reader->link = NULL;
        }
        buffer->readers = NULL;
        buffer->writer = event;
    } else {
        claim->next = buffer->readers;
        claim->link = &buffer->readers;
        if (claim->next)
            claim->next->link = &claim->next;
        buffer->readers = claim;
    }
}

static size_t count_conflicts(const rp_use *use)
{
    size_t count = 1; // There may be a writer.
    if (rp_span_size(use->written)) {
        for (const rp_claim *claim = use->buffer->readers; claim; claim = claim->next)
            count++;
    }
    return count;
}

rp_status rp_event_enter(rp_event *event, rp_event *const *after, size_t after_count,
                         const rp_use *uses, size_t use_count)
{
    rp_event_arrays *arrays = &event->arrays;
    size_t edge_count = after_count;
    for (size_t i = 0; i < use_count; i++)
        edge_count += count_conflicts(&uses[i]);
    if (!rp_reserve(&arrays->edges, &arrays->edge_capacity, edge_count, sizeof(rp_edge)) ||
        !rp_reserve(&arrays->claims, &arrays->claim_capacity, use_count, sizeof(rp_claim)))
        return RP_ERROR_MEMORY;

    for (size_t i = 0; i < after_count; i++)
        add_edge(after[i], event, true);
    for (size_t i = 0; i < use_count; i++)
        claim_buffer(event, &uses[i]);
    return RP_OK;
}

void rp_event_drop_claims(rp_event *event)
{
    for (; event->claim_count; event->claim_count--) {
        rp_claim *claim = &event->arrays.claims[event->claim_count - 1];
        if (claim->link)
            unlink_claim(claim);
        if (claim->buffer->writer == event)
            claim->buffer->writer = NULL;
    }
}

// Hands a submission that nothing blocks any more to its queue.
static void make_ready(rp_event *event)
{
    rp_event_list_push(&event->queue->ready, event);
    rp_queue_notify(event->queue);
}

void rp_event_allow_overtaking(rp_event *event)
{
    event->overtakable = true;
    rp_edge *edge = event->dependents;
    event->dependents = NULL;
    for (rp_edge *next; edge; edge = next) {
        next = edge->next;
        if (edge->dependent->queue != event->queue)
            append_dependent(event, edge);
        else if (--edge->dependent->blockers == 0)
            make_ready(edge->dependent);
    }
}

void rp_event_make_due(rp_event *event)
{
    event->refs++;
    rp_event_list_push(&due, event);
    rp_condition_signal(&became_due);
}

rp_event_list *rp_events_due(void)
{
    return &due;
}

void rp_events_await_due(void)
{
    while (!due.first)
        rp_events_sleep_on(&became_due);
}

void rp_events_forget_due_waiter(void)
{
    rp_condition_init(&became_due);
}

// Joins that finish in turn go on a list, so that a chain of any length needs no recursion.
void rp_event_finish(rp_event *event)
{
    rp_event_list finishing = {0};
    for (; event; event = rp_event_list_pop(&finishing)) {
        event->finished = true;
        for (rp_edge *edge = event->dependents; edge; edge = edge->next) {
            rp_event *dependent = edge->dependent;
            if (edge->passes_failure)
                rp_event_fail(dependent, event->status, event->message);
            if (--dependent->blockers)
                continue;
            if (dependent->kind == RP_EVENT_JOIN)
                rp_event_list_push(&finishing, dependent);
            else if (dependent->kind == RP_EVENT_SUBMISSION)
                make_ready(dependent);
        }
        event->dependents = NULL;
        if (event->callbacks)
            rp_event_make_due(event);
        rp_event_drop(event);
    }
    rp_events_announce();
}

rp_status rp_event_check_list(rp_event *const *list, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        if (!list || !list[i])
            return rp_fail(RP_ERROR_ARGUMENT, "event %zu of the %zu to wait for is NULL", i, count);
    }
    return RP_OK;
}
