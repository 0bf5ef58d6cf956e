// What is known to be wrong with drivers: the deny list, and the faults that can be worked around.
#ifndef RP_DEVICE_QUIRKS_H
#define RP_DEVICE_QUIRKS_H

#include "redpoll/device.h"

typedef enum rp_quirk {
    RP_QUIRK_DENIED = 0x1,
    RP_QUIRK_NO_KERNEL_CACHE = 0x2,
    RP_QUIRK_NO_SUB_BUFFERS = 0x4,
    RP_QUIRK_UNDERSTATES_GROUPS = 0x8,
    RP_QUIRK_COMPILES_SERIALLY = 0x10,
} rp_quirk;

// These need the API, its version, the vendor and the two names in `info`.
bool rp_has_quirk(const rp_device_info *info, rp_quirk quirk);

// Bits of rp_feature that the device may report but that do not work.
uint32_t rp_broken_features(const rp_device_info *info);

// Sets `info->denial` from the list and from REDPOLL_DENY.
void rp_find_denial(rp_device_info *info);

// Fails if the device is denied, unless `allow` or REDPOLL_ALLOW_DENIED overrides that.
rp_status rp_check_denial(const rp_device_info *info, bool allow);

#endif
