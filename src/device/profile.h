// Profiles: what a board's GPU can do, to which REDPOLL_DEVICE_PROFILE cuts down a real device.
#ifndef RP_DEVICE_PROFILE_H
#define RP_DEVICE_PROFILE_H

#include "redpoll/device.h"

typedef struct rp_profile {
    const char *name;
    uint32_t vulkan_minor;
    uint32_t features;
    uint32_t flush_alignment; // Unless 0, mapped memory is treated as not coherent.
    rp_device_limits limits;  // 0 leaves a limit as it is.
} rp_profile;

// The profile that the environment names, or NULL if it names none.
rp_status rp_profile_get(const rp_profile **out_profile);

// Accepts a NULL profile.
void rp_profile_apply(const rp_profile *profile, rp_device_info *info);

#endif
