#include "device/profile.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/error.h"
#include "base/numbers.h"

enum {
    MIB = 1 << 20,
    SMALL_STORAGE = RP_FEATURE_STORAGE_8BIT | RP_FEATURE_STORAGE_16BIT,
    SMALL_INTEGERS = RP_FEATURE_INT8 | RP_FEATURE_INT16,
    SUBGROUPS =
        RP_FEATURE_SUBGROUP_BASIC | RP_FEATURE_SUBGROUP_ARITHMETIC | RP_FEATURE_SUBGROUP_SHUFFLE,
    BOARD = RP_FEATURE_IMAGES | RP_FEATURE_TIMESTAMPS | RP_FEATURE_UNIFIED_MEMORY,
    PHONE = BOARD | SMALL_INTEGERS | SUBGROUPS | RP_FEATURE_FLOAT16,
};

// The Vulkan rows follow reports at vulkan.gpuinfo.org (its contributors, CC BY 4.0).
// clang-format off
static const rp_profile profiles[] = {
    // The least that Vulkan 1.0 allows, with memory apart from the host's.
    {"minimum", 0, RP_FEATURE_IMAGES | RP_FEATURE_TIMESTAMPS, 256,
     {.group_invocations = 128, .group_size = {128, 128, 64}, .group_count = {65535, 65535, 65535},
      .shared_bytes = 16384, .parameter_bytes = 128, .bindings = 4, .binding_alignment = 256,
      .image_size = 4096, .binding_bytes = 128 * MIB}},
    // VC4CL.
    {"rpi3", 0, SMALL_STORAGE | SMALL_INTEGERS | (BOARD & ~RP_FEATURE_IMAGES), 0,
     {.group_invocations = 12, .group_size = {12, 12, 12}, .parameter_bytes = 128,
      .binding_alignment = 64}},
    // Mesa 21.1.
    {"rpi4", 0, BOARD, 0,
     {.group_invocations = 256, .group_size = {256, 256, 256}, .group_count = {65535, 65535, 65535},
      .shared_bytes = 16384, .parameter_bytes = 128, .bindings = 4, .binding_alignment = 32,
      .image_size = 4096, .binding_bytes = 128 * MIB}},
    // Mesa 25.0.
    {"rpi5", 3, BOARD | SMALL_STORAGE | (SUBGROUPS & ~RP_FEATURE_SUBGROUP_ARITHMETIC), 0,
     {.group_invocations = 256, .group_size = {256, 256, 256}, .group_count = {65535, 65535, 65535},
      .shared_bytes = 16384, .parameter_bytes = 128, .bindings = 8, .binding_alignment = 32,
      .image_size = 4096, .binding_bytes = 1024 * MIB, .tensor_bytes = 1024 * MIB}},
    {"mali-g52", 1, PHONE | SMALL_STORAGE, 64,
     {.group_invocations = 384, .group_size = {384, 384, 384}, .shared_bytes = 32768,
      .binding_alignment = 64, .image_size = 16383, .binding_bytes = 256 * MIB}},
    {"mali-g710", 3, PHONE | SMALL_STORAGE | RP_FEATURE_INT64, 64,
     {.group_invocations = 1024, .group_size = {1024, 1024, 1024}, .shared_bytes = 32768,
      .binding_alignment = 64, .image_size = 32768, .binding_bytes = UINT64_C(2048) * MIB}},
    {"adreno-650", 1, PHONE | RP_FEATURE_STORAGE_16BIT, 0,
     {.group_invocations = 1024, .group_size = {1024, 1024, 64},
      .group_count = {65535, 65535, 65535}, .shared_bytes = 32768, .parameter_bytes = 128,
      .binding_alignment = 64, .image_size = 16384, .binding_bytes = 512 * MIB,
      .tensor_bytes = 1024 * MIB}},
};
// clang-format on

rp_status rp_profile_get(const rp_profile **out_profile)
{
    *out_profile = NULL;
    const char *name = getenv("REDPOLL_DEVICE_PROFILE");
    if (!name || !*name)
        return RP_OK;

    char names[256] = "";
    for (size_t i = 0; i < RP_COUNT_OF(profiles); i++) {
        if (strcmp(name, profiles[i].name) == 0) {
            *out_profile = &profiles[i];
            return RP_OK;
        }
        size_t length = strlen(names);
        snprintf(names + length, sizeof names - length, "%s%s", i ? ", " : "", profiles[i].name);
    }
    return rp_fail(RP_ERROR_ARGUMENT, "REDPOLL_DEVICE_PROFILE is \"%s\", but must be one of %s",
                   name, names);
}

static uint64_t capped(uint64_t limit, uint64_t cap)
{
    return cap ? RP_MIN(limit, cap) : limit;
}

void rp_profile_apply(const rp_profile *profile, rp_device_info *info)
{
    if (!profile)
        return;

    rp_device_limits *limits = &info->limits;
    const rp_device_limits *caps = &profile->limits;
    limits->group_invocations = capped(limits->group_invocations, caps->group_invocations);
    for (int axis = 0; axis < 3; axis++) {
        limits->group_size[axis] = capped(limits->group_size[axis], caps->group_size[axis]);
        limits->group_count[axis] = capped(limits->group_count[axis], caps->group_count[axis]);
    }
    limits->shared_bytes = capped(limits->shared_bytes, caps->shared_bytes);
    limits->parameter_bytes = capped(limits->parameter_bytes, caps->parameter_bytes);
    limits->bindings = capped(limits->bindings, caps->bindings);
    limits->binding_alignment = RP_MAX(limits->binding_alignment, caps->binding_alignment);
    limits->image_size = capped(limits->image_size, caps->image_size);
    limits->binding_bytes = capped(limits->binding_bytes, caps->binding_bytes);
    limits->tensor_bytes = capped(limits->tensor_bytes, caps->tensor_bytes);

    info->features &= profile->features;
    if (!(info->features & RP_FEATURE_COOPERATIVE_MATRIX))
        info->matrix_shape_count = 0;
}
