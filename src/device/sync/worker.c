#include "device/sync/worker.h"

#include <string.h>

#include "base/memory.h"
#include "device/sync/lock.h"

static _Thread_local bool on_worker_thread;

rp_status rp_start_device_thread(void *(*function)(void *), void *argument, rp_thread *out_thread)
{
    int error = rp_thread_start(function, argument, out_thread);
    return error ? rp_fail(RP_ERROR_MEMORY, "cannot start a thread: %s", strerror(error)) : RP_OK;
}

static void *run_worker(void *argument)
{
    rp_worker *worker = argument;
    on_worker_thread = true;
    worker->loop(worker);
    rp_condition_destroy(&worker->wake);
    rp_free(worker);
    return NULL;
}

rp_status rp_worker_start(rp_queue *queue, void (*loop)(rp_worker *worker))
{
    rp_worker *worker = rp_alloc(1, sizeof *worker);
    if (!worker)
        return RP_ERROR_MEMORY;
    *worker = (rp_worker){.loop = loop, .wake = RP_CONDITION_INITIALIZER, .queue = queue};
    rp_status status = rp_start_device_thread(run_worker, worker, &worker->thread);
    if (status == RP_OK)
        queue->worker = worker;
    else
        rp_free(worker);
    return status;
}

void rp_worker_stop(rp_queue *queue)
{
    rp_worker *worker = queue->worker;
    if (!worker)
        return;
    rp_events_lock();
    rp_thread thread = worker->thread;
    worker->queue = NULL;
    rp_condition_signal(&worker->wake);
    rp_events_unlock_only();
    // A worker cannot join itself, and two that joined each other would never end.
    if (on_worker_thread)
        rp_thread_detach(thread);
    else
        rp_thread_join(thread);
}

void rp_queue_notify(rp_queue *queue)
{
    rp_events_announce();
    if (queue->unattended)
        rp_condition_signal(&queue->worker->wake);
}
