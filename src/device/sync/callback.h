// Events' callbacks. They have a thread of their own, so that one that blocks stalls no queue.
// These calls need the event lock.
#ifndef RP_DEVICE_SYNC_CALLBACK_H
#define RP_DEVICE_SYNC_CALLBACK_H

#include "device/sync/event.h"

// Whether a wait should go on because a finished event, or one of a device's, has callbacks that
// have not returned. It is never so within a callback, which would be waiting for itself.
bool rp_callbacks_outstanding(const rp_event *event);
bool rp_callbacks_outstanding_on(const rp_device *device);

// The child of a fork lacks the callbacks' thread. This leaves the callbacks that were due to the
// parent, and has the next one that is added start a thread.
void rp_callbacks_start_afresh(void);

#endif
