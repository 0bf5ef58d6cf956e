// The inside of a session.
#ifndef RP_RUNTIME_SESSION_H
#define RP_RUNTIME_SESSION_H

#include "base/refcount.h"
#include "runtime/plan_cache.h"

struct rp_session {
    rp_refcount refs;
    rp_model *model;
    rp_memory_pool pool;
    rp_backend_list backends;
    rp_plan_cache plans;
    size_t plan_limit;

    rp_tensor **inputs;
    const char **output_names;
    rp_tensor **bound_outputs; // The caller's, where it gave any.
    rp_tensor **outputs;       // Those of the latest run, which the caller or a stage owns.

    const rp_stage *last_stage; // Of the latest run, or NULL if that failed.
    rp_session_info info;
};

// Sets the tensors that a last stage writes. For a bound output that is also an input, that may be
// one of the stage's own, which the second call copies after the run.
rp_status rp_session_choose_outputs(rp_session *session, rp_stage *stage);
rp_status rp_session_deliver_outputs(rp_session *session);

// What selects the stage after `stage`, once that has run: its answer, or at the root the inputs.
rp_hash rp_session_key_after(const rp_session *session, const rp_stage *stage);

// Plans what follows `reached`, the last stage that has run, and runs all of it but its last stage.
rp_status rp_session_plan(rp_session *session, rp_stage *reached, bool profile,
                          rp_stage **out_last_stage);

#endif
