// The memory that a session holds between runs, which counts against its limit.
#ifndef RP_RUNTIME_FOOTPRINT_H
#define RP_RUNTIME_FOOTPRINT_H

#include "runtime/session.h"

// Counts the memory of the new stages, and again of those that led to `last`, which may be NULL.
// Then drops plans, until the rest are within the session's bounds. `was_prepared` says that the
// caller asked for the plan of `last` ahead of its runs.
void rp_session_trim_plans(rp_session *session, rp_plan_entry *last, bool was_prepared);

// Drops all the plans, and all else that the session keeps only to make runs quicker.
void rp_session_drop_plans(rp_session *session);

// Returns the bytes on the host: the model, packed weights, arenas, plans, outputs and state. It
// also tells each GPU's back end how much the plans and the state hold in device memory.
uint64_t rp_session_count_memory(const rp_session *session);

#endif
