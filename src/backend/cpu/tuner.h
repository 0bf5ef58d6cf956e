// Choosing the CPU's algorithms by benchmark.
#ifndef RP_BACKEND_CPU_TUNER_H
#define RP_BACKEND_CPU_TUNER_H

#include "backend/cpu/support/step.h"

// Benchmarks the layers of `graph` that have no tuning result yet, the slowest first, until the
// back end's tuning time is spent.
rp_status rp_cpu_tune(rp_cpu_backend *cpu, const rp_graph *graph);

#endif
