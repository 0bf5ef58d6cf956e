// Events' callbacks. They have a thread of their own, so that one that blocks stalls no queue.
// These calls need the event lock.
#ifndef RP_DEVICE_SYNC_CALLBACK_H
#define RP_DEVICE_SYNC_CALLBACK_H

#include "device/sync/event.h"

// Whether a wait should go on for the callbacks of a finished event, or of a device's. Never in a
// callback, which would be waiting for itself.
bool rp_callbacks_outstanding(const rp_event *event);
bool rp_callbacks_outstanding_on(const rp_device *device);

#endif
