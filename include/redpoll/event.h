// Events: the outcome of work that may not have finished yet. Every call is thread-safe.
//
// An event finishes once, with a status. A failure passes to all that waits for the event. Handles
// may be released at any time: the work goes on, and frees itself when it finishes.
#ifndef REDPOLL_EVENT_H
#define REDPOLL_EVENT_H

#include <stdbool.h>
#include <stddef.h>

#include "redpoll/device.h"
#include "redpoll/status.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct rp_event rp_event;

// Creates an event for the host to signal. Releasing it unsignalled cancels it.
RP_API rp_status rp_event_create(rp_event **out_event);

// Finishes an event from rp_event_create(). `message`, which may be NULL, explains a failure.
RP_API rp_status rp_event_signal(rp_event *event, rp_status status, const char *message);

// Creates an event that finishes when all of `events` have. They may be of different devices.
RP_API rp_status rp_event_join(rp_event *const *events, size_t count, rp_event **out_event);

// Adds a reference and returns `event`. Both calls accept NULL.
RP_API rp_event *rp_event_retain(rp_event *event);
RP_API void rp_event_release(rp_event *event);

// Waits until the event has finished and its callbacks have returned, and gives its status. After
// `seconds` it gives RP_ERROR_TIMEOUT, and the work goes on. A negative time never runs out.
RP_API rp_status rp_event_wait(rp_event *event, double seconds);

#define RP_FOREVER (-1.0)

RP_API bool rp_event_is_finished(const rp_event *event);

// A callback receives its event's status, and after a failure rp_last_error() has the message.
// Callbacks run one at a time, on a thread of the library's, in the order in which their events
// finished. They may call the library.
typedef void (*rp_event_callback)(void *user_data, rp_status status);

// Arranges for `callback` to be called once, after the event has finished.
RP_API rp_status rp_event_add_callback(rp_event *event, rp_event_callback callback,
                                       void *user_data);

// Waits, as rp_event_wait() does, until the device has no unfinished work.
RP_API rp_status rp_device_wait(rp_device *device, double seconds);

#ifdef __cplusplus
}
#endif

#endif
