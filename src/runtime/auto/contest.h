// A contest finds out whether the GPU gives the CPU's results, and gives them sooner. It runs the
// model in sessions of its own, so the caller's outputs and state stay as they are.
#ifndef RP_RUNTIME_AUTO_CONTEST_H
#define RP_RUNTIME_AUTO_CONTEST_H

#include "runtime/auto/choices.h"

// A zeroed struct is an empty contest.
typedef struct rp_contest {
    // The GPU's session lasts from one attempt to the next, and with it the kernels that have been
    // compiled. It also holds the copies of the inputs.
    rp_session *session;
    rp_tensor **expected; // The CPU's outputs.
    double cpu_seconds;   // 0 until the CPU has run.
} rp_contest;

// Copies the inputs and the state of `source`. If `cpu_seconds` is not 0, `source` has just taken
// that long on the CPU, and its outputs spare the contest a run there.
rp_status rp_contest_prepare(rp_contest *contest, const rp_session *source, double cpu_seconds);

// Makes the choice. The contest no longer needs `source`, so any thread may call
// this. It is RP_CHOICE_UNTRIED if these inputs settle nothing. After RP_CHOICE_DIFFERS, the
// thread's message says how.
rp_status rp_contest_hold(rp_contest *contest, rp_choice *out_choice);

void rp_contest_free(rp_contest *contest);

#endif
