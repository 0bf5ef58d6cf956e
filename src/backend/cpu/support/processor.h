// What this processor is, and which instruction sets it has.
#ifndef RP_BACKEND_CPU_SUPPORT_PROCESSOR_H
#define RP_BACKEND_CPU_SUPPORT_PROCESSOR_H

#include "backend/cpu/simd/simd_half.h"
#include "backend/cpu/simd/simd_integer.h"

typedef struct rp_cpu_level {
    const char *name;
    bool (*is_present)(void); // NULL for the baseline.
    const rp_simd *simd;
    const rp_simd_integer *integer; // Of the same width.
    const struct rp_simd_narrow *narrow;
    const rp_simd_half *half; // NULL, or for a processor that also has RP_PROCESSOR_HALVES.
} rp_cpu_level;

// The levels that this processor has, from the lowest. NULL when `index` is past the last of them.
const rp_cpu_level *rp_cpu_level_at(size_t index);

// The highest level that the processor has and the variable REDPOLL_CPU_LEVEL allows.
rp_status rp_cpu_level_choose(const rp_cpu_level **out_level);

typedef struct rp_cpu_name_string {
    char text[64];
} rp_cpu_name_string;

// The name that an x86 processor gives itself, or else "CPU". cores.h names Arm's cores.
rp_cpu_name_string rp_cpu_name(void);

#endif
