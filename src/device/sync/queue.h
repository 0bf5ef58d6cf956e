// Queues: the way of a submission from ready to finished.
//
// Any thread may do the next step on a queue. A caller that waits does the steps itself, which
// spares a thread switch; a queue's worker, started on first need, does those that nobody waits
// for.
#ifndef RP_DEVICE_SYNC_QUEUE_H
#define RP_DEVICE_SYNC_QUEUE_H

#include "device/sync/event.h"

typedef struct rp_submission {
    rp_recording *recording; // It must be sealed.
    uint32_t queue;
    const uint8_t *parameters;
    uint64_t parameter_version; // It is never 0, and changes whenever the parameters do.
    rp_event *const *after;
    size_t after_count;
} rp_submission;

rp_status rp_queue_run(const rp_submission *submission);

// Starts a submission without waiting for it, as rp_sequence_submit() does. `out_event` may be
// NULL.
rp_status rp_queue_submit(const rp_submission *submission, rp_event **out_event);

// The first waits until the host may read or write a buffer. Conflicting work is then held back
// until the second is called.
rp_status rp_host_access_begin(rp_buffer *buffer, bool writes, rp_event **out_access);
void rp_host_access_end(rp_event *access);

// Takes the steps of a submission's queue until it has finished. The caller holds the event lock.
void rp_queue_drive(rp_event *event);

#endif
