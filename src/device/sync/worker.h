// Starting, waking and stopping a queue's worker: the thread that finishes the submissions that no
// caller waits for. queue.c says what it does in between.
#ifndef RP_DEVICE_SYNC_WORKER_H
#define RP_DEVICE_SYNC_WORKER_H

#include "base/os/thread.h"
#include "device/driver.h"

// A worker is allocated apart from its device, since it may be the one that destroys the device.
typedef struct rp_worker {
    rp_thread thread;
    void (*loop)(struct rp_worker *worker);
    rp_condition wake;
    rp_queue *queue; // NULL tells the loop to return. The event lock guards it.
} rp_worker;

// Gives the queue a worker whose thread runs `loop`. The caller holds the event lock.
rp_status rp_worker_start(rp_queue *queue, void (*loop)(rp_worker *worker));

// Ends the queue's worker, if it has one. The caller must not hold the event lock.
void rp_worker_stop(rp_queue *queue);

// Wakes the worker and the callers that might take the queue's next step. The caller holds the
// event lock.
void rp_queue_notify(rp_queue *queue);

// As rp_thread_start(), but a failure sets the error message.
rp_status rp_start_device_thread(void *(*function)(void *), void *argument, rp_thread *out_thread);

#endif
