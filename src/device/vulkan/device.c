// Creating or adopting a Vulkan device.
#include <string.h>

#include "base/memory.h"
#include "base/numbers.h"
#include "device/vulkan/vulkan.h"

static void close_device(rp_device *base)
{
    rp_vulkan_device *device = (rp_vulkan_device *)base;
    rp_vulkan_free_kits(device);
    rp_vulkan_free_blocks(device);
    for (uint32_t i = 0; i < device->queue_count; i++)
        rp_mutex_destroy(&device->queues[i].lock);
    if (device->handle && !device->platform->adopted)
        device->vk->vkDestroyDevice(device->handle, NULL);
    rp_vulkan_forget(&device->platform->base);
    rp_free(device);
}

// Chooses the first allowed queue family that has enough queues, or else the one with the most.
static rp_status choose_queues(rp_vulkan_device *device, const rp_device_options *options)
{
    VkQueueFamilyProperties families[RP_VULKAN_MAX_FAMILIES];
    uint32_t count = rp_vulkan_get_families(device->vk, device->physical, families);
    uint32_t allowed = options->vulkan_queue_families ? options->vulkan_queue_families : UINT32_MAX;
    for (uint32_t i = 0; i < count; i++) {
        uint32_t queues = RP_MIN(families[i].queueCount, options->queue_count);
        if ((allowed >> i & 1) && queues > device->handles.queue_count) {
            device->handles.queue_family = i;
            device->handles.queue_count = queues;
        }
    }
    if (!device->handles.queue_count)
        return rp_fail(RP_ERROR_UNSUPPORTED, "no queue family in the mask 0x%x can compute",
                       allowed);
    return RP_OK;
}

static rp_status create_device(rp_vulkan_device *device, const rp_device_options *options)
{
    const rp_vulkan_features *features = &device->features;
    size_t extra_count = options->vulkan_extension_count;
    RP_TRY(choose_queues(device, options));
    RP_TRY(rp_vulkan_require_extensions(device->vk, device->physical, options->vulkan_extensions,
                                        extra_count));
    const char **extensions = rp_alloc(features->extension_count + extra_count, sizeof(char *));
    if (!extensions)
        return RP_ERROR_MEMORY;
    memcpy(extensions, features->extensions, features->extension_count * sizeof(char *));
    for (size_t i = 0; i < extra_count; i++)
        extensions[features->extension_count + i] = options->vulkan_extensions[i];
    device->has_foreign_features = extra_count > 0;

    float priorities[RP_MAX_QUEUES];
    for (size_t i = 0; i < RP_COUNT_OF(priorities); i++)
        priorities[i] = 0.5F;
    VkDeviceQueueCreateInfo queues = {.sType = VK_STRUCTURE_TYPE_DEVICE_QUEUE_CREATE_INFO,
                                      .queueFamilyIndex = device->handles.queue_family,
                                      .queueCount = device->handles.queue_count,
                                      .pQueuePriorities = priorities};
    VkDeviceCreateInfo info = {
        .sType = VK_STRUCTURE_TYPE_DEVICE_CREATE_INFO,
        .pNext = features->core.pNext,
        .queueCreateInfoCount = 1,
        .pQueueCreateInfos = &queues,
        .enabledExtensionCount = features->extension_count + (uint32_t)extra_count,
        .ppEnabledExtensionNames = extensions,
        .pEnabledFeatures = &features->core.features,
    };
    rp_status status =
        VK_CREATE(device->vk, vkCreateDevice, device->physical, &info, &device->handle);
    rp_free(extensions);
    return status;
}

static rp_status take_queues(rp_vulkan_device *device)
{
    const rp_vulkan_handles *handles = &device->handles;
    VkQueueFamilyProperties families[RP_VULKAN_MAX_FAMILIES];
    uint32_t count = rp_vulkan_get_families(device->vk, device->physical, families);
    uint32_t available =
        handles->queue_family < count ? families[handles->queue_family].queueCount : 0;
    if (handles->first_queue >= available ||
        handles->queue_count > available - handles->first_queue)
        return rp_fail(
            RP_ERROR_ARGUMENT, "queue family %u has %u compute queues, not %u from %u on",
            handles->queue_family, available, handles->queue_count, handles->first_queue);

    device->timestamp_bits = families[handles->queue_family].timestampValidBits;
    if (!device->timestamp_bits)
        device->base.info.features &= ~RP_FEATURE_TIMESTAMPS;
    device->queue_count = handles->queue_count;
    for (uint32_t i = 0; i < device->queue_count; i++) {
        device->vk->vkGetDeviceQueue(device->handle, handles->queue_family,
                                     handles->first_queue + i, &device->queues[i].handle);
        rp_mutex_init(&device->queues[i].lock);
    }
    return RP_OK;
}

// Either `options` or `adopted` is NULL.
static rp_status set_up(rp_vulkan_device *device, const rp_device_options *options,
                        const rp_vulkan_handles *adopted)
{
    const rp_vulkan_platform *platform = device->platform;
    rp_device_info *info = &device->base.info;
    // Subgroup operations need no enabling.
    uint32_t given = RP_FEATURE_SUBGROUP_BASIC | RP_FEATURE_SUBGROUP_ARITHMETIC |
                     RP_FEATURE_SUBGROUP_SHUFFLE | (adopted ? adopted->features : UINT32_MAX);
    RP_TRY(rp_vulkan_describe(platform, device->physical, given, info, &device->features));
    device->base.quirks = device->features.quirks;
    info->queue_count = adopted ? adopted->queue_count : options->queue_count;
    if (adopted) {
        device->handles = *adopted;
        device->handle = adopted->device;
        device->has_foreign_features = true;
    } else {
        RP_TRY(create_device(device, options));
    }
    RP_TRY(take_queues(device));

    VkPhysicalDeviceProperties properties;
    device->vk->vkGetPhysicalDeviceProperties(device->physical, &properties);
    device->vk->vkGetPhysicalDeviceMemoryProperties(device->physical, &device->memory);
    device->limits = properties.limits;
    device->flush_alignment = RP_MAX(properties.limits.nonCoherentAtomSize,
                                     platform->profile ? platform->profile->flush_alignment : 1);
    device->handles.size = sizeof device->handles;
    device->handles.instance = platform->instance;
    device->handles.physical_device = device->physical;
    device->handles.device = device->handle;
    device->handles.api_version = platform->version;
    device->handles.features = info->features;
    return RP_OK;
}

static rp_status make_device(rp_vulkan_platform *platform, VkPhysicalDevice physical,
                             const rp_device_options *options, const rp_vulkan_handles *adopted,
                             rp_device **out_device)
{
    rp_vulkan_device *device = rp_alloc(1, sizeof *device);
    if (!device) {
        rp_vulkan_forget(&platform->base);
        return RP_ERROR_MEMORY;
    }
    device->base.driver = &rp_vulkan_driver;
    device->platform = platform;
    device->vk = &platform->vk;
    device->physical = physical;
    rp_status status = set_up(device, options, adopted);
    if (status == RP_OK)
        *out_device = &device->base;
    else
        close_device(&device->base);
    return status;
}

static rp_status open_device(rp_platform *base, size_t index, const rp_device_options *options,
                             rp_device **out_device)
{
    rp_vulkan_platform *platform = (rp_vulkan_platform *)base;
    RP_TRY(make_device(platform, platform->physical_devices[index], options, NULL, out_device));
    memcpy((*out_device)->info.spec, base->devices[index].spec, sizeof base->devices->spec);
    return RP_OK;
}

rp_status rp_vulkan_adopt(const rp_vulkan_handles *handles, rp_device **out_device)
{
    rp_vulkan_platform *platform;
    RP_TRY(rp_vulkan_wrap_instance(handles, NULL, &platform));
    return make_device(platform, handles->physical_device, NULL, handles, out_device);
}

const rp_vulkan_handles *rp_device_get_vulkan(const rp_device *device)
{
    return device->driver == &rp_vulkan_driver ? &((const rp_vulkan_device *)device)->handles
                                               : NULL;
}

const rp_driver rp_vulkan_driver = {
    .api = RP_API_VULKAN,
    .name = "vulkan",
    .buffer_size = sizeof(rp_vulkan_buffer),
    .kernel_size = sizeof(rp_vulkan_kernel),
    .batch_size = sizeof(rp_vulkan_batch),
    .library = &rp_vulkan_library,
    .discover = rp_vulkan_discover,
    .forget = rp_vulkan_forget,
    .list_details = rp_vulkan_list_details,
    .open = open_device,
    .close = close_device,
    .create_buffer = rp_vulkan_create_buffer,
    .destroy_buffer = rp_vulkan_destroy_buffer,
    .import_buffer = rp_vulkan_import_buffer,
    .create_kernel = rp_vulkan_create_kernel,
    .destroy_kernel = rp_vulkan_destroy_kernel,
    .create_batch = rp_vulkan_create_batch,
    .destroy_batch = rp_vulkan_destroy_batch,
    .issue = rp_vulkan_issue,
    .wait = rp_vulkan_wait,
};
