// A count of the submitted runs that have not finished with a session, or with a state.
#ifndef RP_RUNTIME_IN_FLIGHT_H
#define RP_RUNTIME_IN_FLIGHT_H

#include <stdatomic.h>
#include <stddef.h>

// It changes only under the event lock, and each fall is announced.
typedef struct rp_in_flight {
    atomic_size_t count;
    atomic_long process; // Whose runs they are. In the child of a fork they will never finish.
} rp_in_flight;

void rp_in_flight_add(rp_in_flight *runs);

// How many of this process's runs are in flight. A signal handler may call it.
size_t rp_in_flight_count(const rp_in_flight *runs);

// Waits until there are none. The caller must not hold the event lock.
void rp_in_flight_await(const rp_in_flight *runs);

#endif
