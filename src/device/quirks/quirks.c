#include "device/quirks/quirks.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/error.h"
#include "base/numbers.h"
#include "base/os/environment.h"

// Only the first three rules were seen at first hand. AMD APP has none, though others deny it:
// AMD's current drivers have the same version text.
static const rp_quirk_rule rules[] = {
    {RP_API_OPENCL, RP_VENDOR_NVIDIA, .quirks = RP_QUIRK_NO_SUB_BUFFERS,
     .reason = "overlapping sub-buffers give wrong results, crashes and hangs",
     .source = "test_device_programs on an H100 with driver 580"},
    {RP_API_OPENCL, .text = "Oclgrind", .quirks = RP_QUIRK_COMPILE_SERIALLY,
     .reason = "it crashes if two threads compile at once", .source = "Oclgrind 21.10"},
    {RP_API_VULKAN, .text = "SwiftShader", .quirks = RP_QUIRK_NO_UNROLLING,
     .reason =
         "each branch within a loop doubles its time to compile, and unrolling copies branches",
     .source = "google/swiftshader, ExistsPath() in SpirvShaderControlFlow.cpp"},
    {RP_API_OPENCL, RP_VENDOR_NVIDIA, .quirks = RP_QUIRK_IGNORE_KERNEL_GROUP_LIMIT,
     .reason = "it may give 256 as a kernel's largest workgroup though more will run",
     .source = "a precaution: a group that is too large still fails when it is submitted"},
    {RP_API_OPENCL, .before_version = RP_QUIRK_VERSION(1, 2, 0), .quirks = RP_QUIRK_DENY,
     .reason = "its OpenCL is older than 1.2, so may lack calls that Redpoll makes",
     .source = "the OpenCL specification"},
    {RP_API_OPENCL, .text = "Beignet", .quirks = RP_QUIRK_DENY,
     .reason = "Beignet is abandoned, and its local memory can fail without an error",
     .source = "intel/beignet, docs/Beignet.mdwn"},
    {RP_API_OPENCL, RP_VENDOR_AMD, "OpenCL 1.1 Mesa", .broken_features = RP_FEATURE_IMAGES,
     .reason = "Clover is deprecated, and has no images on AMD",
     .source = "darktable issues 13485 and 16564"},
    {RP_API_OPENCL, .text = "VideoCore IV",
     .reason = "VC4CL rounds toward zero, has no infinity or NaN, and lets kernels reach all RAM",
     .source = "doe300/VC4CL, Readme.md and src/Device.cpp"},
    {.text = "Mali",
     .quirks = RP_QUIRK_AVOID_SHARED_MEMORY,
     .reason = "its shared memory is ordinary memory, so staging data there wastes time",
     .source = "Arm's OpenCL guide 101574"},
    {RP_API_VULKAN, RP_VENDOR_ARM, .before_version = RP_QUIRK_VERSION(1, 0, 82),
     .broken_features = RP_FEATURE_STORAGE_16BIT, .reason = "its 16-bit storage is broken",
     .source = "Tencent/ncnn, src/gpu.cpp"},
    {RP_API_VULKAN, RP_VENDOR_QUALCOMM, .before_version = RP_QUIRK_VERSION(1, 0, 66),
     .quirks = RP_QUIRK_NO_KERNEL_CACHE, .reason = "its pipeline cache gets corrupted",
     .source = "Tencent/ncnn, src/gpu.cpp"},
    {RP_API_VULKAN, RP_VENDOR_QUALCOMM, .before_version = RP_QUIRK_VERSION(1, 1, 87),
     .broken_features = RP_FEATURE_IMAGES,
     .reason = "copies from buffers to images ignore barriers",
     .source = "Tencent/ncnn, src/gpu.cpp"},
    {RP_API_VULKAN, RP_VENDOR_QUALCOMM, .lacking = RP_FEATURE_STORAGE_16BIT,
     .broken_features = RP_FEATURE_FLOAT16, .reason = "its float16 arithmetic is wrong",
     .source = "Tencent/ncnn, src/gpu.cpp"},
    {RP_API_VULKAN, .text = "Turnip", .broken_features = RP_FEATURE_SUBGROUP_SIZE_CONTROL,
     .reason = "large kernels with full subgroups crash its compiler",
     .source = "Tencent/ncnn, src/gpu.cpp"},
    {RP_API_VULKAN, RP_VENDOR_AMD, .having = RP_FEATURE_COOPERATIVE_MATRIX,
     .signs = RP_QUIRK_SLOW_MIXED_DOT, .broken_features = RP_FEATURE_COOPERATIVE_MATRIX,
     .reason = "before RDNA 3 there are no matrix units, and the driver's emulation is slow",
     .source = "ggml-org/llama.cpp, ggml-vulkan.cpp"},
    {RP_API_VULKAN, RP_VENDOR_INTEL, .having = RP_FEATURE_COOPERATIVE_MATRIX,
     .signs = RP_QUIRK_NARROW_SUBGROUPS, .broken_features = RP_FEATURE_COOPERATIVE_MATRIX,
     .reason = "before Xe2, cooperative matrices are slower than plain kernels",
     .source = "ggml-org/llama.cpp, ggml-vulkan.cpp"},
};

// Denies the devices that REDPOLL_DENY lists. Spaces around an item of the list do not count.
static void apply_variable(rp_device_info *info, uint32_t *quirks)
{
    const char *list = rp_environment("REDPOLL_DENY");
    for (size_t length; list && *(list += strspn(list, ", ")); list += length) {
        for (length = strcspn(list, ","); list[length - 1] == ' ';)
            length--;
        char text[sizeof info->name], reason[sizeof text + 32];
        snprintf(text, sizeof text, "%.*s", (int)length, list);
        snprintf(reason, sizeof reason, "REDPOLL_DENY lists \"%s\"", text);
        rp_quirk_rule rule = {
            .text = text, .quirks = RP_QUIRK_DENY, .reason = reason, .source = "the environment"};
        rp_quirk_rule_apply(&rule, info, quirks);
    }
}

void rp_built_in_quirks_apply(rp_device_info *info, uint32_t *quirks)
{
    for (size_t i = 0; i < RP_COUNT_OF(rules); i++)
        rp_quirk_rule_apply(&rules[i], info, quirks);
}

rp_status rp_quirks_apply(rp_device_info *info, uint32_t *quirks)
{
    rp_built_in_quirks_apply(info, quirks);
    apply_variable(info, quirks);
    return rp_quirk_files_apply(info, quirks);
}

bool rp_denial_is_overridden(bool allow)
{
    const char *setting = rp_environment("REDPOLL_ALLOW_DENIED");
    return allow || (setting && strcmp(setting, "1") == 0);
}

rp_status rp_check_denial(const rp_device_info *info, bool allow)
{
    if (!info->denial[0])
        return RP_OK;
    if (!rp_denial_is_overridden(allow))
        return rp_fail(RP_ERROR_NO_DEVICE,
                       "%s is denied: %s. --allow-denied, the option allow_denied or "
                       "REDPOLL_ALLOW_DENIED=1 overrides that",
                       info->name, info->denial);
    rp_log(RP_LOG_WARNING, "%s is in use though it is denied: %s", info->name, info->denial);
    return RP_OK;
}
