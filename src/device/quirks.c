#include "device/quirks.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/error.h"
#include "base/numbers.h"

#define VERSION(major, minor, patch) ((major) << 22 | (minor) << 12 | (patch))

enum {
    NVIDIA = 0x10de,
    QUALCOMM = 0x5143,
};

// A row applies to a device that meets each of the conditions that it sets.
typedef struct row {
    rp_api api;
    uint32_t vendor;
    const char *text;        // In the name of the device or of its driver, in any case.
    uint32_t before_version; // Of the API, as the driver reports it.
    uint32_t lacking;        // A feature.

    uint32_t quirks;
    uint32_t broken_features;
    const char *reason;
    const char *source;
} row;

// Only the first two rows were seen at first hand.
static const row rows[] = {
    {RP_API_OPENCL, NVIDIA, .quirks = RP_QUIRK_NO_SUB_BUFFERS,
     .reason = "overlapping sub-buffers give wrong results, crashes and hangs",
     .source = "test_device_programs on an H100 with driver 580"},
    {RP_API_OPENCL, .text = "Oclgrind", .quirks = RP_QUIRK_COMPILES_SERIALLY,
     .reason = "it crashes if two threads compile at once", .source = "Oclgrind 21.10"},
    {RP_API_OPENCL, NVIDIA, .quirks = RP_QUIRK_UNDERSTATES_GROUPS,
     .reason = "it may give 256 as a kernel's largest workgroup though more will run",
     .source = "a precaution: a group that is too large still fails when it is submitted"},
    {RP_API_OPENCL, .text = "Beignet", .quirks = RP_QUIRK_DENIED,
     .reason = "Beignet is abandoned, and its local memory can fail without an error",
     .source = "intel/beignet, docs/Beignet.mdwn"},
    {RP_API_VULKAN, QUALCOMM, .before_version = VERSION(1, 0, 66),
     .quirks = RP_QUIRK_NO_KERNEL_CACHE, .reason = "its pipeline cache gets corrupted",
     .source = "Tencent/ncnn, src/gpu.cpp"},
    {RP_API_VULKAN, QUALCOMM, .before_version = VERSION(1, 1, 87),
     .broken_features = RP_FEATURE_IMAGES,
     .reason = "copies from buffers to images ignore barriers",
     .source = "Tencent/ncnn, src/gpu.cpp"},
    {RP_API_VULKAN, QUALCOMM, .lacking = RP_FEATURE_STORAGE_16BIT,
     .broken_features = RP_FEATURE_FLOAT16, .reason = "its float16 arithmetic is wrong",
     .source = "Tencent/ncnn, src/gpu.cpp"},
    {RP_API_VULKAN, .text = "Turnip", .broken_features = RP_FEATURE_SUBGROUP_SIZE_CONTROL,
     .reason = "large kernels with full subgroups crash its compiler",
     .source = "Tencent/ncnn, src/gpu.cpp"},
};

static bool is_named(const rp_device_info *info, const char *text)
{
    return strcasestr(info->name, text) || strcasestr(info->driver, text);
}

static bool applies(const row *r, const rp_device_info *info)
{
    uint32_t version = VERSION(info->api_major, info->api_minor, info->api_patch);
    return r->api == info->api && (!r->vendor || r->vendor == info->vendor_id) &&
           (!r->text || is_named(info, r->text)) &&
           (!r->before_version || version < r->before_version) && !(r->lacking & info->features);
}

static const row *find_row(const rp_device_info *info, rp_quirk quirk)
{
    for (size_t i = 0; i < RP_COUNT_OF(rows); i++) {
        if ((rows[i].quirks & quirk) && applies(&rows[i], info))
            return &rows[i];
    }
    return NULL;
}

bool rp_has_quirk(const rp_device_info *info, rp_quirk quirk)
{
    return find_row(info, quirk) != NULL;
}

uint32_t rp_broken_features(const rp_device_info *info)
{
    uint32_t broken = 0;
    for (const row *r = rows; r < rows + RP_COUNT_OF(rows); r++) {
        if ((r->broken_features & info->features) && applies(r, info)) {
            rp_log(RP_LOG_INFO, "%s goes without %s: %s (%s)", info->name,
                   rp_feature_name((rp_feature)r->broken_features), r->reason, r->source);
            broken |= r->broken_features;
        }
    }
    return broken;
}

void rp_find_denial(rp_device_info *info)
{
    const row *r = find_row(info, RP_QUIRK_DENIED);
    if (r)
        snprintf(info->denial, sizeof info->denial, "%s (%s)", r->reason, r->source);

    const char *list = getenv("REDPOLL_DENY");
    for (size_t length; !r && list && *list; list += length + (list[length] == ',')) {
        char text[128];
        length = strcspn(list, ",");
        snprintf(text, sizeof text, "%.*s", (int)length, list);
        if (length && is_named(info, text))
            snprintf(info->denial, sizeof info->denial, "REDPOLL_DENY lists \"%s\"", text);
    }
}

rp_status rp_check_denial(const rp_device_info *info, bool allow)
{
    if (!info->denial[0])
        return RP_OK;
    const char *setting = getenv("REDPOLL_ALLOW_DENIED");
    if (!allow && (!setting || strcmp(setting, "1") != 0))
        return rp_fail(RP_ERROR_NO_DEVICE,
                       "%s is denied: %s. REDPOLL_ALLOW_DENIED=1 overrides that", info->name,
                       info->denial);
    rp_log(RP_LOG_WARNING, "%s is in use though it is denied: %s", info->name, info->denial);
    return RP_OK;
}
