// The inside of a session.
#ifndef RP_RUNTIME_SESSION_H
#define RP_RUNTIME_SESSION_H

#include "base/refcount.h"
#include "model/model.h"
#include "runtime/plan/plan_cache.h"

enum {
    // "auto" takes inputs as alike if their total sizes have the same logarithm to the base 4.
    RP_SIZE_CLASSES = 32
};

typedef enum rp_verdict {
    RP_VERDICT_OPEN,
    RP_VERDICT_GPU,
    RP_VERDICT_CPU,
} rp_verdict;

struct rp_session {
    rp_refcount refs;
    rp_model *model;
    rp_memory_pool pool;
    rp_session_options options; // With the defaults filled in, and the strings in the pool.
    rp_backend_list backends;   // Empty after its only device was lost.
    rp_memory_pool reasons;     // For the list's `fallback`.
    rp_verdict verdicts[RP_SIZE_CLASSES];
    rp_plan_cache plans;

    rp_tensor **inputs;
    const char **output_names;
    rp_tensor **bound_outputs; // The caller's, where it gave any.
    rp_tensor **outputs;       // Those of the latest run, which the caller or a stage owns.

    rp_draws draws;     // Of the run in progress, or else of the latest.
    uint64_t run_count; // Of those that succeeded, so one that is tried again draws the same.
    bool repeats_draws; // The next run keeps `draws` as it is.

    double timeout;
    atomic_bool is_running, is_cancelled;
    bool has_warned; // Of layers that fall back.

    const rp_stage *last_stage; // Of the latest run, or NULL if that failed.
    rp_session_info info;
};

// session.c

// Opens the devices of the options, in place of any that are open. There must be no plans.
rp_status rp_session_open_devices(rp_session *session);

// Describes in `info` a run that ended with `last_stage`, or that failed if it is NULL.
void rp_session_describe(rp_session *session, const rp_stage *last_stage);

// automatic.c

// Under "auto", puts the faster device for the inputs at hand first in `devices`.
rp_status rp_session_rank_devices(rp_session *session, rp_backend_list *devices);

// binding.c

// Whether a tensor in device memory is bound at all, or as both an input and an output.
bool rp_session_has_device_tensors(const rp_session *session);
bool rp_session_carries_state_on_device(const rp_session *session);

// Sets the tensors that a last stage writes. For a bound output that is also an input, that may be
// one of the stage's own, which the second call copies after the run.
rp_status rp_session_choose_outputs(rp_session *session, rp_stage *stage);
rp_status rp_session_deliver_outputs(rp_session *session);

// planner.c

// What selects the stage after `stage`, once that has run: its answer, or at the root the inputs.
rp_hash rp_session_key_after(const rp_session *session, const rp_stage *stage);

// Plans what follows `reached`, the last stage that has run, and runs all of it but its last stage.
rp_status rp_session_plan(rp_session *session, const rp_backend_list *devices, rp_stage *reached,
                          bool profile, rp_stage **out_last_stage);

#endif
