// Carrying out one run of a session: finding or making its plan, running the stages within the
// budget, and going on with the next device when one fails.
#ifndef RP_RUNTIME_EXECUTE_H
#define RP_RUNTIME_EXECUTE_H

#include "runtime/session.h"

// One run, through all its attempts. The caller sets the first six members, and zeroes the rest.
typedef struct rp_run {
    rp_session *session;
    bool is_timed; // Whether each layer's time is measured.
    // Optional: may reorder the devices before a plan is made for new input shapes.
    rp_status (*rank_devices)(rp_session *session, rp_backend_list *devices);
    bool only_plans;    // Whether it stops before the plan's last stage, and so changes nothing.
    bool wants_seconds; // Whether `seconds` is measured.
    // Optional: is called once the tensors for the outputs are chosen, before they are written.
    void (*stage_outputs)(struct rp_run *run);

    rp_backend_list devices; // What a plan for new shapes may use. A device that fails is removed.
    rp_plan_entry *last;     // The entry of the plan's last stage.
    bool has_planned;
    bool has_begun_outputs; // Whether an attempt got so far that it may have written to outputs.
    double seconds;         // What the stages took, from the end of any planning.
} rp_run;

// Whether a run's `seconds` cover all its stages. Planning runs all but the last.
static inline bool rp_run_was_timed_whole(const rp_run *run)
{
    return !run->has_planned || run->last->parent == &run->session->plans.root;
}

// Runs the session, and describes the outcome in its `info`.
rp_status rp_run_execute(rp_run *run);

#endif
