// The memory that a session holds between runs, which counts against its limit.
#ifndef RP_RUNTIME_FOOTPRINT_H
#define RP_RUNTIME_FOOTPRINT_H

#include "runtime/session.h"

// Counts the session's plans again, with their tensors. Call this after a run that changed them.
void rp_session_count_plans(rp_session *session);

// Returns the bytes on the host: the model, packed weights, arenas, plans, outputs and state. It
// also tells each GPU's back end how much the plans and the state hold in device memory.
uint64_t rp_session_count_memory(const rp_session *session);

#endif
