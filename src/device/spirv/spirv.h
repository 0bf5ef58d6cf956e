// Reads what a SPIR-V module declares. It checks the module's structure, but not its function
// bodies' types: that is a job for spirv-val.
#ifndef RP_DEVICE_SPIRV_SPIRV_H
#define RP_DEVICE_SPIRV_SPIRV_H

#include "device/driver.h"

enum {
    RP_SPIRV_MAX_CAPABILITIES = 64,
    RP_SPIRV_MAX_CONSTANTS = RP_FIRST_RESERVED_CONSTANT + 8,
};

typedef struct rp_spirv_constant {
    uint32_t id;
    uint32_t size;
    uint32_t value;
} rp_spirv_constant;

typedef struct rp_spirv {
    uint32_t minor; // It is SPIR-V 1.`minor`.
    const char *entry;
    uint32_t capabilities[RP_SPIRV_MAX_CAPABILITIES];
    uint32_t capability_count;
    // The values of the specialisation constants that follow from the kernel's options.
    rp_spirv_constant constants[RP_SPIRV_MAX_CONSTANTS];
    uint32_t constant_count;
    bool keeps_loops; // A driver sets this to have no loop unrolled, even by its own compiler.
} rp_spirv;

// Fills `spirv`, which is zeroed, and those fields of `kernel` that a driver sets.
rp_status rp_spirv_read(const rp_compilation *compilation, rp_kernel *kernel, rp_spirv *spirv);

// Rewrites a module that has been read for its constants: see specialiser.h. The size is in bytes.
// The caller frees `*out_words`, even after a failure.
rp_status rp_spirv_specialise(const rp_kernel_code *code, const rp_spirv *spirv,
                              uint32_t **out_words, size_t *out_size);

// Forbids the driver to regroup any fma of a module that has been read. The module grows in place,
// to less than twice its size, which is in bytes.
rp_status rp_spirv_protect_fma(uint32_t *words, size_t *size);

#endif
