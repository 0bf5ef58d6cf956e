// A run that the caller asked for, as opposed to one of the library's own trials.
#ifndef RP_RUNTIME_RUN_H
#define RP_RUNTIME_RUN_H

#include "runtime/execute.h"

// Carries out `run` on the devices that "auto" prefers, and warns once if layers fall back.
rp_status rp_run_for_caller(rp_run *run);

#endif
