// The device "auto". It runs a model on the CPU, and moves to the GPU once a trial has shown that
// the GPU gives the same results sooner. On a board the GPU often loses, and its compiler is slow,
// so trials are paid for out of the time that the CPU has spent.
#ifndef RP_RUNTIME_AUTO_AUTOMATIC_H
#define RP_RUNTIME_AUTO_AUTOMATIC_H

#include "runtime/execute.h"

// Whether the session's list starts with "auto", and there is or may be a GPU to choose.
static inline bool rp_auto_has_choice(const rp_session *session)
{
    // This machine's times say nothing of a board that a profile stands for.
    return (session->backends.defers_gpu || session->backends.auto_gpu) &&
           !session->options.device_profile && !session->options.preview;
}

// These are for a session that has a choice.

// Takes the place of rp_run_execute().
rp_status rp_auto_execute(rp_run *run);

// Holds the trial for the inputs that are bound, within only the session's timeout.
rp_status rp_auto_choose(rp_session *session);

#endif
