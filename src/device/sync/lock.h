// The event lock. It is one lock that guards every event and every queue, whatever their devices.
#ifndef RP_DEVICE_SYNC_LOCK_H
#define RP_DEVICE_SYNC_LOCK_H

#include "base/os/lock.h"

void rp_events_lock(void);

// Gives up the lock and does nothing else. A caller that may have dropped an event must use
// rp_events_unlock() of event.h instead.
void rp_events_unlock_only(void);

// Resets the lock in the child of a fork, where its holder and its waiters do not exist.
void rp_events_start_afresh(void);

// The caller of the rest holds the lock, and gives it up while it sleeps.

// Sleeps until rp_events_announce(), or at most until `deadline` on rp_clock_seconds(), which may
// be INFINITY. Returns false if the deadline had already passed.
bool rp_events_sleep(double deadline);
void rp_events_announce(void);

// Sleeps until `condition` is signalled.
void rp_events_sleep_on(rp_condition *condition);

#endif
