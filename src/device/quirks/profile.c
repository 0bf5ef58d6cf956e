#include "device/quirks/profile.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/error.h"
#include "base/numbers.h"
#include "base/os/environment.h"
#include "device/quirks/quirks.h"

#define MIB (UINT64_C(1) << 20)

enum {
    NEWEST_VULKAN_MINOR = 3,

    SMALL_STORAGE = RP_FEATURE_STORAGE_8BIT | RP_FEATURE_STORAGE_16BIT,
    SMALL_INTEGERS = RP_FEATURE_INT8 | RP_FEATURE_INT16,
    SMALL_TYPES = SMALL_STORAGE | SMALL_INTEGERS | RP_FEATURE_FLOAT16,
    SUBGROUPS =
        RP_FEATURE_SUBGROUP_BASIC | RP_FEATURE_SUBGROUP_ARITHMETIC | RP_FEATURE_SUBGROUP_SHUFFLE,
    BOARD = RP_FEATURE_IMAGES | RP_FEATURE_TIMESTAMPS | RP_FEATURE_UNIFIED_MEMORY,
    FULL_OPENCL = BOARD | SMALL_TYPES | RP_FEATURE_INT64,
    EMBEDDED_OPENCL = SMALL_STORAGE | SMALL_INTEGERS | RP_FEATURE_TIMESTAMPS,
};

// tests/data/device_limits.json has the source of each entry. Those for Vulkan follow reports at
// vulkan.gpuinfo.org (its contributors, CC BY 4.0).
//
// The limits are in the order of rp_device_limits: the invocations, size and count of groups;
// shared bytes, parameter bytes, bindings, their alignment, image size; binding and tensor bytes.
// clang-format off
static const rp_profile profiles[] = {
    {{.profile = "rpi3", .name = "VideoCore IV GPU", .driver = "VC4CL",
      .api = RP_API_OPENCL, 1, 2, .vendor_id = RP_VENDOR_BROADCOM,
      .features = EMBEDDED_OPENCL | RP_FEATURE_UNIFIED_MEMORY,
      .limits = {12, {12, 12, 12}, {0}, 0, 128, 16, 64}}},
    {{.profile = "rpi4", .name = "V3D 4.2", .driver = "V3DV Mesa 21.1.6",
      .api = RP_API_VULKAN, 1, 0, 155, .vendor_id = RP_VENDOR_BROADCOM, .features = BOARD,
      .limits = {256, {256, 256, 256}, {65535, 65535, 65535}, 16384, 128, 4, 32, 4096, 128 * MIB}}},
    {{.profile = "rpi5", .name = "V3D 7.1.7.0", .driver = "V3DV Mesa 25.0.4",
      .api = RP_API_VULKAN, 1, 3, 305, .vendor_id = RP_VENDOR_BROADCOM, .subgroup_size = 16,
      .features = BOARD | SMALL_STORAGE | (SUBGROUPS & ~RP_FEATURE_SUBGROUP_ARITHMETIC),
      .limits = {256, {256, 256, 256}, {65535, 65535, 65535}, 16384, 128, 8, 32, 4096,
                 1024 * MIB, 1024 * MIB}}},
    {{.profile = "rpi5-fp16", .name = "V3D 7.1", .driver = "V3DV Mesa, in development",
      .api = RP_API_VULKAN, 1, 3, .vendor_id = RP_VENDOR_BROADCOM, .subgroup_size = 16,
      .features = BOARD | SMALL_TYPES | SUBGROUPS,
      .limits = {256, {256, 256, 256}, {65535, 65535, 65535}, 32768, 256, 8, 32, 0,
                 1024 * MIB, 1024 * MIB}}},

    {{.profile = "mali-g52", .name = "Mali-G52", .driver = "Arm r26p0",
      .api = RP_API_VULKAN, 1, 1, 131, .vendor_id = RP_VENDOR_ARM, .subgroup_size = 8,
      .features = BOARD | SMALL_TYPES | (SUBGROUPS & ~RP_FEATURE_SUBGROUP_SHUFFLE),
      .limits = {384, {384, 384, 384}, {UINT32_MAX, UINT32_MAX, UINT32_MAX}, 32768, 256, 32, 64,
                 16383, 256 * MIB, 3766149120}}, .flush_alignment = 64},
    {{.profile = "mali-g52-opencl", .name = "Mali-G52", .driver = "Arm",
      .api = RP_API_OPENCL, 2, 0, .vendor_id = 0x72120000, .features = FULL_OPENCL,
      .limits = {384, {384, 384, 384}}}},
    {{.profile = "mali-g610", .name = "Mali-G610", .driver = "Arm 13.0.0",
      .api = RP_API_VULKAN, 1, 1, 218, .vendor_id = RP_VENDOR_ARM, .subgroup_size = 16,
      .features = BOARD | SMALL_TYPES | SUBGROUPS,
      .limits = {1024, {1024, 1024, 1024}, {UINT32_MAX, UINT32_MAX, UINT32_MAX}, 32768, 256, 32, 64,
                 32768, 256 * MIB, 8032014336}}, .flush_alignment = 64},
    {{.profile = "mali-g610-panvk", .name = "Mali-G610", .driver = "panvk Mesa 25.1.99",
      .api = RP_API_VULKAN, 1, 2, 314, .vendor_id = RP_VENDOR_ARM, .subgroup_size = 16,
      .features = (BOARD & ~RP_FEATURE_TIMESTAMPS) | SMALL_TYPES | SUBGROUPS | RP_FEATURE_INT64,
      .limits = {1024, {1024, 1024, 1024}, {65535, 65535, 65535}, 32768, 128, 32, 4, 65536,
                 UINT32_MAX, UINT32_MAX}}},
    {{.profile = "mali-g610-opencl", .name = "Mali-G610", .driver = "Arm",
      .api = RP_API_OPENCL, 3, 0, .vendor_id = 0xa8670000,
      .features = FULL_OPENCL & ~RP_FEATURE_TIMESTAMPS,
      .limits = {1024, .shared_bytes = 32768, .tensor_bytes = 7797280768}}},
    {{.profile = "mali-g710", .name = "Mali-G710", .driver = "Arm r53p0",
      .api = RP_API_VULKAN, 1, 3, 296, .vendor_id = RP_VENDOR_ARM, .subgroup_size = 16,
      .features = BOARD | SMALL_TYPES | SUBGROUPS | RP_FEATURE_INT64,
      .limits = {1024, {1024, 1024, 1024}, {UINT32_MAX, UINT32_MAX, UINT32_MAX}, 32768, 256, 32, 64,
                 32768, 2048 * MIB, 7809126400}}, .flush_alignment = 64},

    {{.profile = "adreno-610", .name = "Adreno (TM) 610", .driver = "Qualcomm 512.615.91",
      .api = RP_API_VULKAN, 1, 1, 128, .vendor_id = RP_VENDOR_QUALCOMM, .subgroup_size = 64,
      .features = BOARD | (SMALL_TYPES & ~SMALL_STORAGE) | SUBGROUPS,
      .limits = {1024, {1024, 1024, 64}, {65535, 65535, 65535}, 16384, 128, 32, 64, 16384,
                 128 * MIB, 1024 * MIB}}, .flush_alignment = 1},
    {{.profile = "adreno-640", .name = "Adreno (TM) 640", .driver = "Qualcomm 512.415.0",
      .api = RP_API_VULKAN, 1, 1, 87, .vendor_id = RP_VENDOR_QUALCOMM, .subgroup_size = 64,
      .features = BOARD | RP_FEATURE_INT16 | RP_FEATURE_SUBGROUP_BASIC,
      .limits = {1024, {1024, 1024, 64}, {65535, 65535, 65535}, 32768, 128, 32, 64, 16384,
                 512 * MIB, 1024 * MIB}}, .flush_alignment = 1},
    {{.profile = "adreno-650", .name = "Adreno (TM) 650", .driver = "Qualcomm 512.502.0",
      .api = RP_API_VULKAN, 1, 1, 128, .vendor_id = RP_VENDOR_QUALCOMM, .subgroup_size = 64,
      .features = BOARD | (SMALL_TYPES & ~RP_FEATURE_STORAGE_8BIT) | SUBGROUPS,
      .limits = {1024, {1024, 1024, 64}, {65535, 65535, 65535}, 32768, 128, 32, 64, 16384,
                 512 * MIB, 1024 * MIB}}, .flush_alignment = 1},
    {{.profile = "adreno-650-opencl", .name = "Adreno 650", .driver = "Qualcomm E031.37.12.01",
      .api = RP_API_OPENCL, 2, 0, .vendor_id = RP_VENDOR_QUALCOMM, .features = FULL_OPENCL,
      .limits = {1024, {1024, 1024, 1024}, {0}, 32768, 256, 32, 128, 16384, 0, 998073344}}},

    {{.profile = "intel-hd5500", .name = "Intel(R) HD Graphics 5500", .driver = "Mesa 25.0.2",
      .api = RP_API_VULKAN, 1, 3, 305, .vendor_id = RP_VENDOR_INTEL, .subgroup_size = 32,
      .features = BOARD | SMALL_TYPES | SUBGROUPS | RP_FEATURE_INT64 | RP_FEATURE_FLOAT64,
      .limits = {1024, {1024, 1024, 1024}, {65535, 65535, 65535}, 65536, 128, 32, 4, 16384,
                 1024 * MIB, 2048 * MIB}}},
    {{.profile = "intel-hd5500-opencl", .name = "Intel HD Graphics 5500", .driver = "Beignet",
      .api = RP_API_OPENCL, 1, 2, .vendor_id = RP_VENDOR_INTEL, .features = FULL_OPENCL,
      .limits = {512, {512, 512, 512}, {0}, 65536, 256, 32, 128, 8192, 0, 2048 * MIB}}},

    // The least that each specification allows, with memory apart from the host's.
    {{.profile = "minimum", .name = "The least Vulkan device",
      .api = RP_API_VULKAN, 1, 0, .features = RP_FEATURE_IMAGES,
      .limits = {128, {128, 128, 64}, {65535, 65535, 65535}, 16384, 128, 4, 256, 4096, 128 * MIB}},
     .flush_alignment = 256},
    {{.profile = "minimum-opencl", .name = "The least OpenCL device",
      .api = RP_API_OPENCL, 1, 2, .features = EMBEDDED_OPENCL,
      .limits = {1, {1, 1, 1}, {0}, 1024, 128, 16, 64}}},
};
// clang-format on

const rp_device_info *rp_device_profile_get(size_t index)
{
    return index < RP_COUNT_OF(profiles) ? &profiles[index].board : NULL;
}

rp_status rp_profile_find(const char *name, const rp_profile **out_profile)
{
    *out_profile = NULL;
    const char *wanted = name ? name : rp_environment("REDPOLL_DEVICE_PROFILE");
    if (!wanted || !*wanted)
        return RP_OK;

    char names[RP_COUNT_OF(profiles) * sizeof profiles->board.profile] = "";
    for (size_t i = 0; i < RP_COUNT_OF(profiles); i++) {
        const char *known = profiles[i].board.profile;
        if (strcmp(wanted, known) == 0) {
            *out_profile = &profiles[i];
            return RP_OK;
        }
        size_t length = strlen(names);
        snprintf(names + length, sizeof names - length, "%s%s", i ? ", " : "", known);
    }
    return rp_fail(RP_ERROR_ARGUMENT, "%s is \"%s\", but must be one of %s",
                   name ? "the device profile" : "REDPOLL_DEVICE_PROFILE", wanted, names);
}

uint32_t rp_profile_vulkan_minor(const rp_profile *profile)
{
    if (!profile)
        return NEWEST_VULKAN_MINOR;
    return profile->board.api == RP_API_VULKAN ? profile->board.api_minor : 0;
}

static uint64_t capped(uint64_t limit, uint64_t cap)
{
    return cap ? RP_MIN(limit, cap) : limit;
}

static void cap_limits(rp_device_limits *limits, const rp_device_limits *caps)
{
    limits->group_invocations = capped(limits->group_invocations, caps->group_invocations);
    for (int axis = 0; axis < 3; axis++) {
        limits->group_size[axis] = capped(limits->group_size[axis], caps->group_size[axis]);
        limits->group_size[axis] = capped(limits->group_size[axis], caps->group_invocations);
        limits->group_count[axis] = capped(limits->group_count[axis], caps->group_count[axis]);
    }
    limits->shared_bytes = capped(limits->shared_bytes, caps->shared_bytes);
    limits->parameter_bytes = capped(limits->parameter_bytes, caps->parameter_bytes);
    limits->bindings = capped(limits->bindings, caps->bindings);
    limits->binding_alignment = RP_MAX(limits->binding_alignment, caps->binding_alignment);
    limits->image_size = capped(limits->image_size, caps->image_size);
    limits->tensor_bytes = capped(limits->tensor_bytes, caps->tensor_bytes);
    limits->binding_bytes = capped(limits->binding_bytes, caps->binding_bytes);
    limits->binding_bytes = capped(limits->binding_bytes, caps->tensor_bytes);
}

static void cut_down(rp_device_info *info, const rp_device_info *board)
{
    memcpy(info->profile, board->profile, sizeof info->profile);
    // Cached kernels and tuning results are keyed by the name, and those of a restricted device
    // must not serve the unrestricted one.
    size_t length = RP_MIN(strlen(info->name), sizeof info->name - sizeof info->profile - 4);
    snprintf(info->name + length, sizeof info->name - length, " as %s", board->profile);

    bool is_newer = info->api_major != board->api_major ? info->api_major > board->api_major
                                                        : info->api_minor > board->api_minor;
    if (info->api == board->api && is_newer) {
        info->api_major = board->api_major;
        info->api_minor = board->api_minor;
    }
    cap_limits(&info->limits, &board->limits);
    info->features &= board->features;
}

// Qualcomm's drivers describe themselves in several lines.
static void put_on_one_line(char *text)
{
    for (; *text; text++) {
        if ((unsigned char)*text < ' ')
            *text = ' ';
    }
}

rp_status rp_device_info_settle(rp_device_info *info, const rp_profile *profile, uint32_t *quirks)
{
    put_on_one_line(info->name);
    put_on_one_line(info->driver);
    RP_TRY(rp_quirks_apply(info, quirks));
    if (!profile)
        return RP_OK;

    // The board's own quirks apply only if they change which kernels it would run.
    rp_device_info board = profile->board;
    uint32_t board_quirks = 0;
    rp_built_in_quirks_apply(&board, &board_quirks);
    *quirks |= board_quirks & RP_QUIRK_AVOID_SHARED_MEMORY;
    cut_down(info, &board);
    return RP_OK;
}
