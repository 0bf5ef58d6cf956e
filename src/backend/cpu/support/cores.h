// Which cores a session's threads run on, and what those cores are.
#ifndef RP_BACKEND_CPU_SUPPORT_CORES_H
#define RP_BACKEND_CPU_SUPPORT_CORES_H

#include "base/error.h"
#include "base/os/processor.h"

typedef struct rp_cpu_cores {
    rp_core_set set;
    bool is_confined;  // Whether the set leaves out a core that the process may use.
    char name[128];    // "AMD EPYC", or "Cortex-A76 + Cortex-A55".
    size_t cache_size; // The bytes of second-level cache that each of the cores can count on.
} rp_cpu_cores;

// Chooses among the cores of `processor`. `wanted` and `threads` are rp_session_options' `cores`
// and `threads`.
rp_status rp_cpu_cores_choose(const rp_processor *processor, const char *wanted, uint32_t threads,
                              rp_cpu_cores *out_cores);

// The calling thread does a share of the work, and the threads that it starts inherit its cores. So
// it keeps to the chosen cores between these two calls, and then gets back the ones that it had.
// The second takes what the first gave.
rp_core_set rp_cpu_cores_enter(const rp_cpu_cores *cores);
void rp_cpu_cores_leave(const rp_cpu_cores *cores, const rp_core_set *before);

#endif
