// The inside of a session.
#ifndef RP_RUNTIME_SESSION_H
#define RP_RUNTIME_SESSION_H

#include "base/refcount.h"
#include "model/model.h"
#include "runtime/plan/plan_cache.h"

struct rp_session {
    rp_refcount refs;
    rp_model *model;
    rp_memory_pool pool;
    rp_session_options options; // The defaults are filled in, and the strings are in `pool`.
    rp_backend_list backends;   // The list is empty after its only device was lost.
    rp_memory_pool reasons;     // Holds the text of the lists' `fallback`.
    rp_plan_cache plans;
    // What "auto" has found out, or NULL before its first run. It may hold sessions of its own.
    struct rp_auto *automatic;
    void (*free_automatic)(struct rp_auto *automatic);

    rp_slot *inputs; // The session has a reference to each tensor.
    const char **output_names;
    rp_tensor **bound_outputs; // The caller's tensor for each output, or NULL.
    rp_slot *outputs;          // The latest run's tensors, which the caller or a stage owns.

    rp_draws draws; // What seeds the random nodes of the run in progress, or else of the latest.
    // Only runs that succeed are counted, so a run that is tried again draws the same numbers.
    uint64_t run_count;
    bool repeats_draws; // Whether the next run keeps `draws` as it is.

    double timeout;
    atomic_bool is_running, is_cancelled;
    bool has_warned; // Whether the log has had the warning that layers fall back to a later device.

    const rp_plan_entry *latest_plan; // The latest run's last entry, or NULL if that run failed.
    rp_session_info info;
};

// Opens the devices that the options name, in place of any that are open. The session must have no
// plans.
rp_status rp_session_open_devices(rp_session *session);

// Opens the GPU of a leading "auto", if the list has put that off. To find none is no failure.
rp_status rp_session_open_auto_gpu(rp_session *session);

// Updates `info` after a run whose plan ended with the entry `last`, or which failed if that is
// NULL.
void rp_session_describe(rp_session *session, const rp_plan_entry *last);

#endif
