// The life of a device once it is open. opening.c opens devices.
#ifndef RP_DEVICE_DEVICE_H
#define RP_DEVICE_DEVICE_H

#include "device/driver.h"

// Destroys a device whose last reference the caller has dropped. The caller must not hold the event
// lock.
void rp_device_destroy(rp_device *device);

// Fails with RP_ERROR_DEVICE_LOST if the device is lost.
rp_status rp_device_check_alive(const rp_device *device);

#endif
