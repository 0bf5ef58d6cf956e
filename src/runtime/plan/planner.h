// Lowering a model for the inputs at hand, and making the stages that the plan cache lacks.
#ifndef RP_RUNTIME_PLAN_PLANNER_H
#define RP_RUNTIME_PLAN_PLANNER_H

#include "runtime/session.h"

// Returns the key of the entry that follows `entry`, whose stage must have just run. The key is a
// hash of the stage's answer or, at the root, of the input shapes.
rp_hash rp_session_key_after(rp_session *session, const rp_plan_entry *entry);

// Plans what follows `reached`, which is the root or the entry of the latest stage to have run.
// Runs each new stage but the last one, whose entry it gives.
rp_status rp_session_plan(rp_session *session, const rp_backend_list *devices,
                          rp_plan_entry *reached, bool is_timed, rp_plan_entry **out_last);

#endif
