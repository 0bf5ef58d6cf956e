// A driver for a board that is not there. It holds tensors and checks kernels against the board's
// limits, so that a plan can be made for it, but runs nothing.
#include <stdio.h>
#include <string.h>

#include "base/memory.h"
#include "device/quirks/profile.h"
#include "device/spirv/spirv.h"

// These stand in for the limits that a profile does not know.
static const rp_device_limits assumed = {
    .group_invocations = 1024,
    .group_size = {1024, 1024, 1024},
    .group_count = {INT32_MAX, UINT16_MAX, UINT16_MAX},
    .shared_bytes = 65536,
    .parameter_bytes = RP_MAX_PARAMETER_BYTES,
    .bindings = RP_MAX_BINDINGS,
    .binding_alignment = RP_WORD_BYTES,
    .image_size = 65536,
    .binding_bytes = UINT64_C(1) << 30,
    .tensor_bytes = UINT64_C(1) << 30,
};

typedef struct preview_platform {
    rp_platform base;
    rp_device_info info;
    uint32_t quirks;
} preview_platform;

static void forget(rp_platform *platform)
{
    rp_free(platform);
}

static rp_status discover(const rp_device_options *options, rp_platform **out_platform)
{
    const rp_profile *profile;
    RP_TRY(rp_profile_find(options->device_profile, &profile));
    preview_platform *platform = rp_alloc(1, sizeof *platform);
    if (!platform)
        return RP_ERROR_MEMORY;

    rp_device_info *info = &platform->info;
    *info = profile->board;
    info->limits = assumed;
    if (profile->board.limits.tensor_bytes)
        info->limits.binding_bytes = info->limits.tensor_bytes = profile->board.limits.tensor_bytes;
    rp_status status = rp_device_info_settle(info, profile, &platform->quirks);
    snprintf(info->name, sizeof info->name, "%.200s, a preview", profile->board.name);
    snprintf(info->spec, sizeof info->spec, "%s:0", rp_api_name(info->api));
    info->kind = RP_DEVICE_INTEGRATED;
    info->queue_count = 1;
    info->min_subgroup_size = info->max_subgroup_size = info->subgroup_size;
    platform->base = (rp_platform){info, 1};

    if (status == RP_OK)
        *out_platform = &platform->base;
    else
        forget(&platform->base);
    return status;
}

static rp_status open_device(rp_platform *platform, size_t index, const rp_device_options *options,
                             rp_device **out_device)
{
    (void)options;
    rp_device *device = *out_device = rp_alloc(1, sizeof *device);
    if (device) {
        device->driver = &rp_preview_driver;
        device->info = platform->devices[index];
        device->quirks = ((preview_platform *)platform)->quirks;
        device->is_cache_folder_chosen = true;
    }
    forget(platform);
    return device ? RP_OK : RP_ERROR_MEMORY;
}

static void close_device(rp_device *device)
{
    rp_free(device);
}

static rp_status create_buffer(rp_buffer *buffer)
{
    buffer->mapped = rp_alloc_aligned(buffer->size);
    return buffer->mapped ? RP_OK : RP_ERROR_MEMORY;
}

static void destroy_buffer(rp_buffer *buffer)
{
    rp_free(buffer->mapped);
}

static rp_status create_kernel(rp_kernel *kernel, rp_compilation *compilation)
{
    if (!compilation->code->spirv)
        return rp_fail(RP_ERROR_UNSUPPORTED, "a preview can check a kernel only by its SPIR-V");
    rp_spirv *spirv = rp_alloc(1, sizeof *spirv);
    rp_status status = spirv ? rp_spirv_read(compilation, kernel, spirv) : RP_ERROR_MEMORY;
    rp_free(spirv);
    return status == RP_OK ? rp_kernel_check_limits(kernel->device, &kernel->info) : status;
}

static void destroy_kernel(rp_kernel *kernel)
{
    (void)kernel;
}

static rp_status skip_batch(rp_batch *batch)
{
    (void)batch;
    return RP_OK;
}

static void destroy_batch(rp_batch *batch)
{
    (void)batch;
}

static rp_status issue(rp_batch *batch, const uint8_t *parameters, bool changed)
{
    (void)parameters, (void)changed;
    return skip_batch(batch);
}

const rp_driver rp_preview_driver = {
    .name = "preview",
    .buffer_size = sizeof(rp_buffer),
    .kernel_size = sizeof(rp_kernel),
    .batch_size = sizeof(rp_batch),
    .discover = discover,
    .forget = forget,
    .open = open_device,
    .close = close_device,
    .create_buffer = create_buffer,
    .destroy_buffer = destroy_buffer,
    .create_kernel = create_kernel,
    .destroy_kernel = destroy_kernel,
    .create_batch = skip_batch,
    .destroy_batch = destroy_batch,
    .issue = issue,
    .wait = skip_batch,
};
