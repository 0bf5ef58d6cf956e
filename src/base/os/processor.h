// What the system knows about the processor. A question that an instruction answers, as CPUID does
// on x86, needs no system, and backend/cpu/support/processor.c asks it directly.
#ifndef RP_BASE_OS_PROCESSOR_H
#define RP_BASE_OS_PROCESSOR_H

#include <stdbool.h>
#include <stddef.h>

typedef enum rp_processor_feature {
    RP_PROCESSOR_NEON,        // Asked only on 32-bit Arm, where it is optional.
    RP_PROCESSOR_DOT_PRODUCT, // AArch64's SDOT and UDOT.
} rp_processor_feature;

// A feature of another architecture counts as absent.
bool rp_processor_has(rp_processor_feature feature);

// The bytes of second-level cache that fall to the first core, or 0 if the system does not say.
size_t rp_processor_cache_size(void);

#endif
