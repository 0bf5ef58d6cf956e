// What the system knows about the processor. A question that an instruction answers, as CPUID does
// on x86, needs no system, and backend/cpu/support/processor.c asks it directly.
#ifndef RP_BASE_OS_PROCESSOR_H
#define RP_BASE_OS_PROCESSOR_H

#include <stdbool.h>
#include <stddef.h>

#include "base/os/core_set.h"

typedef enum rp_processor_feature {
    RP_PROCESSOR_NEON,          // Asked only on 32-bit Arm, where it is optional.
    RP_PROCESSOR_DOT_PRODUCT,   // AArch64's SDOT and UDOT.
    RP_PROCESSOR_HALVES,        // AArch64's arithmetic on vectors of halves.
    RP_PROCESSOR_INT8_MATRICES, // AArch64's SMMLA, of the i8mm extension.
} rp_processor_feature;

// A feature of another architecture counts as absent.
bool rp_processor_has(rp_processor_feature feature);

enum {
    RP_MAX_CORE_KINDS = 8,
    RP_FULL_CAPACITY = 1024,
};

// The cores of one model, on Arm. A number that the system does not give is 0.
typedef struct rp_core_kind {
    unsigned implementer, part; // These fields of the MIDR register name the model.
    rp_core_set cores;
    unsigned capacity; // Their speed, where the machine's fastest core has RP_FULL_CAPACITY.
    size_t cache_size; // The bytes of second-level cache that fall to each.
} rp_core_kind;

typedef struct rp_processor {
    rp_core_set allowed;                   // The cores on which the calling thread may run.
    size_t kind_count;                     // 0 if the system does not tell its cores apart.
    rp_core_kind kinds[RP_MAX_CORE_KINDS]; // In the order of their first cores.
    size_t cache_size; // The first core's second-level cache, or 0, for a machine with no kinds.
} rp_processor;

void rp_processor_describe(rp_processor *out_processor);

// Fills in the kinds, from the folders `proc` and `sys` that are in `root`.
void rp_processor_read_kinds(const char *root, rp_processor *processor);

// These get and set the cores on which the calling thread may run. The first gives none if the
// system does not say, and the second does nothing if the system refuses.
rp_core_set rp_thread_cores(void);
void rp_thread_set_cores(const rp_core_set *cores);

#endif
