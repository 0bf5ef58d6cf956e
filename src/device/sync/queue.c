#include "device/sync/queue.h"

#include <math.h>
#include <string.h>

#include "base/budget.h"
#include "base/memory.h"
#include "base/os/clock.h"
#include "device/device.h"
#include "device/imported.h"
#include "device/sync/fork.h"
#include "device/sync/worker.h"

enum {
    // This many submissions keep the device busy. Each needs a batch of its own.
    MOST_ISSUED = 16,
};

// Work that is still there this long after a wait for it ran out means that the device hangs.
static const double hang_seconds = 2;
static const double cancellation_poll_seconds = 0.01;

static rp_status issue_batch(const rp_event *event, rp_batch **batch)
{
    rp_device *device = event->device;
    RP_TRY(rp_device_check_alive(device));
    if (!*batch)
        RP_TRY(rp_batch_create(event->recording, (uint32_t)(event->queue - device->queues), batch));

    rp_imported_copy_in(event->recording);
    bool changed = (*batch)->parameter_version != event->parameter_version;
    rp_status status = device->driver->issue(*batch, event->arrays.parameters, changed);
    if (status == RP_OK) {
        (*batch)->parameter_version = event->parameter_version;
        return RP_OK;
    }
    if (status == RP_ERROR_DEVICE_LOST)
        device->lost = true;
    rp_batch_destroy(*batch);
    *batch = NULL;
    return status;
}

// Hands the first ready submission to the driver. A submission that has already failed joins the
// issued ones all the same, since the work that waits for it counts on it to finish after
// everything that it waited for.
static void issue_next(rp_queue *queue)
{
    rp_event *event = rp_event_list_pop(&queue->ready);
    rp_recording *recording = event->recording;
    if (event->status == RP_OK) {
        rp_batch *batch = recording->idle_batches;
        if (batch)
            recording->idle_batches = batch->next;

        queue->issuing = true;
        rp_events_unlock();
        rp_status status = issue_batch(event, &batch);
        rp_events_lock();
        queue->issuing = false;

        event->batch = batch;
        rp_event_fail(event, status, rp_last_error());
    }
    rp_event_list_push(&queue->issued, event);
    // The next batch would upload a mirror's old contents before this one had brought them back.
    if (event->status == RP_OK && !recording->writes_mirror)
        rp_event_allow_overtaking(event);
    rp_queue_notify(queue);
}

// Dependents may have been issued behind a batch that then fails, so its failure is the device's.
static void await_batch(rp_event *event)
{
    rp_device *device = event->device;
    rp_events_unlock();
    rp_status status = device->driver->wait(event->batch);
    if (status == RP_OK)
        status = rp_device_check_alive(device);
    else
        device->lost = true;
    if (status == RP_OK)
        rp_imported_copy_out(event->recording);
    rp_events_lock();
    rp_event_fail(event, status == RP_OK ? RP_OK : RP_ERROR_DEVICE_LOST, rp_last_error());
}

static void return_batch(rp_event *event)
{
    rp_recording *recording = event->recording;
    if (event->status == RP_OK) {
        memcpy(recording->seconds, event->batch->seconds,
               recording->info.timestamp_count * sizeof(double));
        recording->has_run = true;
    }
    event->batch->next = recording->idle_batches;
    recording->idle_batches = event->batch;
}

static void finish_first(rp_queue *queue)
{
    rp_event *event = queue->issued.first;
    queue->watching = true;
    if (event->batch && event->status == RP_OK)
        await_batch(event);
    if (event->batch)
        return_batch(event);

    // The submission's resources are released before anyone hears that it has finished, because the
    // program may then exit.
    rp_event_drop_claims(event);
    rp_events_unlock();
    rp_recording_release(event->recording);
    rp_events_lock();

    queue->watching = false;
    queue->abandoned_at = 0;
    rp_event_list_pop(&queue->issued);
    queue->unattended -= event->unattended;
    event->device->unfinished--;
    event->device->finished++;
    rp_queue_notify(queue);
    rp_event_finish(event);
}

static bool can_issue(const rp_queue *queue)
{
    return queue->ready.first && !queue->issuing && queue->issued.count < MOST_ISSUED;
}

// Issues or finishes one submission. Returns false if there was nothing that this thread could do.
static bool step(rp_queue *queue)
{
    if (can_issue(queue))
        issue_next(queue);
    else if (queue->issued.first && !queue->watching)
        finish_first(queue);
    else
        return false;
    return true;
}

void rp_queue_drive(rp_event *event)
{
    while (!event->finished) {
        // While the event is blocked, its queue may be busy with long work that it does not depend
        // on.
        if (event->blockers || !step(event->queue))
            rp_events_sleep(INFINITY);
    }
}

static void work(rp_worker *worker)
{
    for (bool running = true; running;) {
        rp_events_lock();
        running = worker->queue != NULL;
        if (running && !(worker->queue->unattended && step(worker->queue)))
            rp_events_sleep_on(&worker->wake);
        rp_events_unlock();
    }
}

static rp_status enqueue(const rp_submission *submission, bool unattended, rp_event **out_event)
{
    rp_recording *recording = submission->recording;
    rp_device *device = recording->device;
    rp_queue *queue = &device->queues[submission->queue];
    if (unattended && !queue->worker)
        RP_TRY(rp_worker_start(queue, work));
    rp_event *event = rp_event_make(RP_EVENT_SUBMISSION, device);
    if (!event)
        return RP_ERROR_MEMORY;

    event->queue = queue;
    rp_event_arrays *arrays = &event->arrays;
    size_t size = recording->parameter_bytes;
    if (!rp_reserve(&arrays->parameters, &arrays->parameter_capacity, size + 1, 1) ||
        rp_event_enter(event, submission->after, submission->after_count, recording->uses,
                       recording->use_count) != RP_OK) {
        rp_event_discard(event);
        return RP_ERROR_MEMORY;
    }
    if (size)
        memcpy(arrays->parameters, submission->parameters, size);
    event->parameter_version = submission->parameter_version;
    rp_refcount_add(&recording->refs);
    event->recording = recording;
    event->unattended = unattended;
    queue->unattended += unattended;
    device->unfinished++;
    if (!event->blockers)
        rp_event_list_push(&queue->ready, event);
    *out_event = event;
    return RP_OK;
}

static void start_unattended(rp_event *event)
{
    if (can_issue(event->queue))
        issue_next(event->queue);
    else if (!event->blockers)
        rp_queue_notify(event->queue);
}

// A driver's wait has no time limit, so the worker does that waiting while the caller watches its
// budget.
static rp_status await_within_budget(rp_event *event)
{
    rp_queue *queue = event->queue;
    start_unattended(event);
    while (!event->finished) {
        double now = rp_clock_seconds();
        if (queue->abandoned_at > 0 && now - queue->abandoned_at > hang_seconds)
            return rp_fail(RP_ERROR_DEVICE, "%s hangs: it has finished nothing for %.0f s",
                           event->device->info.spec, now - queue->abandoned_at);
        rp_status status = rp_budget_check();
        if (status == RP_ERROR_TIMEOUT && queue->abandoned_at == 0)
            queue->abandoned_at = now;
        RP_TRY(status);
        rp_events_sleep(fmin(rp_budget_deadline(), now + cancellation_poll_seconds));
    }
    return rp_event_outcome(event);
}

static rp_status await(rp_event *event)
{
    rp_queue_drive(event);
    return rp_event_outcome(event);
}

rp_status rp_queue_run(const rp_submission *submission)
{
    RP_TRY(rp_fork_check_device(submission->recording->device));
    RP_TRY(rp_budget_check());
    bool is_bounded = isfinite(rp_budget_deadline());
    rp_event *event;
    rp_events_lock();
    rp_status status = enqueue(submission, is_bounded, &event);
    if (status == RP_OK) {
        status = is_bounded ? await_within_budget(event) : await(event);
        rp_event_drop(event);
    }
    rp_events_unlock();
    return status;
}

// Whether something will finish without the host's signalling an event.
static bool is_busy(const rp_device *device)
{
    for (uint32_t i = 0; i < device->info.queue_count; i++) {
        const rp_queue *queue = &device->queues[i];
        if (queue->ready.first || queue->issuing || queue->issued.first)
            return true;
    }
    return false;
}

rp_status rp_queue_submit(const rp_submission *submission, rp_event **out_event)
{
    const rp_device *device = submission->recording->device;
    RP_TRY(rp_fork_check_device(device));
    rp_events_lock();
    uint64_t finished = device->finished;
    while (device->unfinished >= RP_MOST_UNFINISHED && device->finished == finished &&
           is_busy(device))
        rp_events_sleep(INFINITY);

    rp_event *event;
    rp_status status = enqueue(submission, true, &event);
    if (status == RP_OK) {
        start_unattended(event);
        if (out_event)
            *out_event = event;
        else
            rp_event_drop(event);
    }
    rp_events_unlock();
    return status;
}

rp_status rp_host_access_begin(rp_buffer *buffer, bool writes, rp_event **out_access)
{
    RP_TRY(rp_fork_check_device(buffer->device));
    rp_use use = {.buffer = buffer, .written = {0, writes ? buffer->size : 0}, .consumes = !writes};
    rp_events_lock();
    rp_event *access = rp_event_make(RP_EVENT_ACCESS, buffer->device);
    if (!access || rp_event_enter(access, NULL, 0, &use, 1) != RP_OK) {
        if (access)
            rp_event_discard(access);
        rp_events_unlock();
        return RP_ERROR_MEMORY;
    }
    while (access->blockers)
        rp_events_sleep(INFINITY);
    rp_status status = rp_event_outcome(access);
    rp_events_unlock();

    if (status == RP_OK)
        status = rp_device_check_alive(buffer->device);
    if (status == RP_OK)
        *out_access = access;
    else
        rp_host_access_end(access);
    return status;
}

void rp_host_access_end(rp_event *access)
{
    rp_events_lock();
    rp_event_drop_claims(access);
    rp_event_finish(access);
    rp_event_drop(access);
    rp_events_unlock();
}
