// The time and memory that one call of the library may spend.
//
// A budget belongs to the thread that begins it, so that allocation, waits and long loops at
// any depth can keep to it. With none begun, everything is allowed.
#ifndef RP_BASE_BUDGET_H
#define RP_BASE_BUDGET_H

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

#include "base/os/lock.h"
#include "redpoll/status.h"

// In each limit, zero means none.
typedef struct rp_budget {
    double seconds;
    const atomic_bool *is_cancelled; // Any thread may set it.
    uint64_t memory_limit;
    int64_t memory_used; // The bytes in use. The caller sets those that count from the start.
    uint64_t trip_limit; // How many trips all loops together may take.

    uint64_t trips;
    double deadline;
    bool refused_memory;
    rp_status failure;       // See rp_budget_fail().
    struct rp_budget *outer; // The budget that this one began within. Its time limit still applies.
} rp_budget;

void rp_budget_begin(rp_budget *budget);

// Ends the budget and returns the call's `status`. If memory ran out because of the budget's limit,
// it returns RP_ERROR_LIMIT instead.
rp_status rp_budget_end(rp_budget *budget, rp_status status);

// Fails once the work should stop, as with RP_ERROR_CANCELLED or RP_ERROR_TIMEOUT, and from then
// on.
rp_status rp_budget_check(void);

// Stops the work, for code that has no status to return. From now on rp_budget_check() fails with
// `status`, and with the thread's present error message.
void rp_budget_fail(rp_status status);
bool rp_budget_has_failed(void);

// When the time runs out, by rp_clock_seconds(), or INFINITY.
double rp_budget_deadline(void);

// Takes a lock that others may hold for long. If the budget runs out first, it fails as
// rp_budget_check() does, without the lock.
rp_status rp_budget_lock(rp_mutex *lock);

// Sleeps on `condition`, which is from rp_condition_init(), for a moment at most, and then checks
// the budget.
rp_status rp_budget_wait(rp_condition *condition, rp_mutex *lock);

// Whether `size` bytes beside those `used` stay within `limit`. If not, it sets the error message.
bool rp_limit_admits(uint64_t limit, uint64_t used, uint64_t size);

// Whether `size` more bytes stay within the thread's budget. If not, it sets the error message.
bool rp_budget_admits(uint64_t size);

// Sets `refused_memory`, for a limit that is kept elsewhere, such as on a GPU.
void rp_budget_note_refusal(void);

// Counts trips that a loop is about to take. Fails with RP_ERROR_LIMIT if they are too many.
rp_status rp_budget_take_trips(uint64_t count);

// Counts bytes that were allocated or, if `change` is negative, freed.
void rp_budget_count(int64_t change);

#endif
