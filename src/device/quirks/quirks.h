// What is known to be wrong with drivers: the deny list, and the faults that can be worked around.
#ifndef RP_DEVICE_QUIRKS_QUIRKS_H
#define RP_DEVICE_QUIRKS_QUIRKS_H

#include "redpoll/device.h"

// What to do about a driver. A quirks file has the same names, in lower case.
typedef enum rp_quirk {
    RP_QUIRK_DENY = 0x1,
    RP_QUIRK_NO_KERNEL_CACHE = 0x2,
    RP_QUIRK_NO_SUB_BUFFERS = 0x4,
    RP_QUIRK_IGNORE_KERNEL_GROUP_LIMIT = 0x8,
    RP_QUIRK_COMPILE_SERIALLY = 0x10,
    RP_QUIRK_AVOID_SHARED_MEMORY = 0x20,
    RP_QUIRK_NO_UNROLLING = 0x40,

    // These are signs of a GPU's generation, which the driver's code sets.
    RP_QUIRK_SLOW_MIXED_DOT = 0x10000,   // No instruction multiplies signed bytes by unsigned ones.
    RP_QUIRK_NARROW_SUBGROUPS = 0x20000, // A subgroup may have fewer than 16 lanes.
    RP_QUIRK_SLOW_DOT = 0x40000,         // No instruction gives a dot product of unsigned bytes.
} rp_quirk;

// The numbers by which drivers name their makers.
enum {
    RP_VENDOR_AMD = 0x1002,
    RP_VENDOR_ARM = 0x13b5,
    RP_VENDOR_BROADCOM = 0x14e4,
    RP_VENDOR_INTEL = 0x8086,
    RP_VENDOR_NVIDIA = 0x10de,
    RP_VENDOR_QUALCOMM = 0x5143,
};

// A rule applies to a device that meets each of the conditions that it sets.
typedef struct rp_quirk_rule {
    rp_api api;
    uint32_t vendor;
    const char *text;        // Text that the device's or driver's name contains, in any case.
    uint32_t before_version; // The API's version, as the driver reports it, is below this.
    uint32_t lacking;        // The device has none of these features.
    uint32_t having;         // Features.
    uint32_t signs;          // Bits of rp_quirk.

    uint32_t quirks;
    uint32_t broken_features;
    const char *reason;
    const char *source;
} rp_quirk_rule;

#define RP_QUIRK_VERSION(major, minor, patch) ((major) << 22 | (minor) << 12 | (patch))

// Applies the built-in rules and the user's to a device as its driver describes it: takes away
// broken features, notes its denial and known faults, and adds bits of rp_quirk to `*quirks`. Fails
// if a user's rule is bad.
rp_status rp_quirks_apply(rp_device_info *info, uint32_t *quirks);

// Applies the built-in rules alone.
void rp_built_in_quirks_apply(rp_device_info *info, uint32_t *quirks);

// Applies one rule, if it concerns the device.
void rp_quirk_rule_apply(const rp_quirk_rule *rule, rp_device_info *info, uint32_t *quirks);

// Applies the rules of the user's files.
rp_status rp_quirk_files_apply(rp_device_info *info, uint32_t *quirks);

// Whether `allow` or REDPOLL_ALLOW_DENIED overrides denials.
bool rp_denial_is_overridden(bool allow);

// Fails if the device is denied, or warns if that is overridden.
rp_status rp_check_denial(const rp_device_info *info, bool allow);

#endif
