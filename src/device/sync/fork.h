// A driver's threads and mappings do not reach the child of a fork, where a call to it may hang or
// crash. So the child counts the devices that it inherits as lost, and never calls that driver.
#ifndef RP_DEVICE_SYNC_FORK_H
#define RP_DEVICE_SYNC_FORK_H

#include "device/driver.h"

// Has the child of each later fork start with a fresh event lock.
void rp_fork_watch(void);

// Notes that the API's driver is at work in this process.
void rp_fork_note_use(rp_api api);

// Fails with RP_ERROR_NO_DEVICE if the API's driver was at work in a process that this one was
// forked from.
rp_status rp_fork_check(rp_api api);

// Fails with RP_ERROR_DEVICE_LOST for a device that was inherited, whose unfinished work no thread
// will ever finish. Accepts NULL.
rp_status rp_fork_check_device(const rp_device *device);

#endif
