// Profiles: what a board's GPU can do, to which a real device can be cut down.
#ifndef RP_DEVICE_QUIRKS_PROFILE_H
#define RP_DEVICE_QUIRKS_PROFILE_H

#include "redpoll/device.h"

typedef struct rp_profile {
    rp_device_info board;     // A limit of 0 is not known, and leaves a device's as it is.
    uint32_t flush_alignment; // Unless 0, mapped memory is treated as not coherent.
} rp_profile;

// The profile of this name. For NULL, the one that REDPOLL_DEVICE_PROFILE names, or none.
rp_status rp_profile_find(const char *name, const rp_profile **out_profile);

// The newest Vulkan 1.N that may be used. Accepts a NULL profile, as does the next.
uint32_t rp_profile_vulkan_minor(const rp_profile *profile);

// Turns what a driver says of a device into what the library reports: applies the device's quirks,
// adding their bits to `*quirks`, and cuts it down to the profile.
rp_status rp_device_info_settle(rp_device_info *info, const rp_profile *profile, uint32_t *quirks);

#endif
