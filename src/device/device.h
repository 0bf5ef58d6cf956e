// The end of a device's life.
#ifndef RP_DEVICE_DEVICE_H
#define RP_DEVICE_DEVICE_H

#include "device/driver.h"

// For the caller that dropped the last reference. It must not hold the event lock.
void rp_device_destroy(rp_device *device);

#endif
