// Device profiles. A profile says what a board's GPU can do, so that another device can be
// restricted to the same.
#ifndef RP_DEVICE_QUIRKS_PROFILE_H
#define RP_DEVICE_QUIRKS_PROFILE_H

#include "redpoll/device.h"

typedef struct rp_profile {
    rp_device_info board;     // A limit of 0 is not known, and leaves a device's as it is.
    uint32_t flush_alignment; // Unless 0, mapped memory is treated as not coherent.
} rp_profile;

// Finds the profile of this name. For NULL, it finds the one that REDPOLL_DEVICE_PROFILE names, or
// none.
rp_status rp_profile_find(const char *name, const rp_profile **out_profile);

// Gives N of the newest Vulkan 1.N that may be used. Here and below, `profile` may be NULL.
uint32_t rp_profile_vulkan_minor(const rp_profile *profile);

// Turns what a driver says of a device into what the library reports. It applies the device's
// quirks, adds their bits to `*quirks`, and restricts the device to the profile.
rp_status rp_device_info_settle(rp_device_info *info, const rp_profile *profile, uint32_t *quirks);

#endif
