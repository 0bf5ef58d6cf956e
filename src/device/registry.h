// The list of the process's open devices, through which those who ask for the same one share it.
// The list holds no references, so a device in it may already be on its way to being destroyed.
#ifndef RP_DEVICE_REGISTRY_H
#define RP_DEVICE_REGISTRY_H

#include "device/driver.h"

void rp_registry_lock(void);
void rp_registry_unlock(void);

// The lock is held while a driver opens a device, which may take long. This call gives up, without
// the lock, when the thread's budget runs out.
rp_status rp_registry_lock_within_budget(void);

// Resets the lock in the child of a fork, where the thread that held it does not exist.
void rp_registry_start_afresh(void);

// The caller of these holds the lock. Each device's `next_open` leads from the first to the rest.
rp_device *rp_registry_first(void);
void rp_registry_add(rp_device *device);
void rp_registry_remove(rp_device *device);

#endif
