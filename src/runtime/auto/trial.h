// A trial holds a contest on a thread of its own. A driver cannot be stopped while it loads or
// compiles, but in this way the caller need not wait for it past the time that was allowed.
#ifndef RP_RUNTIME_AUTO_TRIAL_H
#define RP_RUNTIME_AUTO_TRIAL_H

#include "base/os/lock.h"
#include "base/os/thread.h"
#include "runtime/auto/contest.h"

// A zeroed struct is a trial that has not started.
typedef struct rp_trial {
    rp_contest contest; // The thread's, from the start until it has been collected.
    bool is_started;
    long process; // That started it. A forked child has no such thread.
    rp_thread thread;
    double seconds;
    atomic_bool is_cancelled, is_finished;
    rp_mutex lock;
    rp_condition finished;

    // The outcome, once the trial has been collected.
    rp_status status;
    rp_choice choice;
    char message[RP_MESSAGE_CAPACITY];
} rp_trial;

// Starts a contest that has been prepared. It gives up after `seconds`, unless that is 0.
rp_status rp_trial_start(rp_trial *trial, double seconds);

// Waits until the trial has finished, or until the calling thread's budget runs out.
rp_status rp_trial_wait(rp_trial *trial);

// Returns true, once for each start, if the trial has finished.
bool rp_trial_collect(rp_trial *trial);

// Stops the trial, and waits for the driver's call that is in progress.
void rp_trial_free(rp_trial *trial);

#endif
