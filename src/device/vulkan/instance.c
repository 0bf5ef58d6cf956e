// The Vulkan instance, its validation layer, and the list of its devices.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/memory.h"
#include "base/numbers.h"
#include "base/os/dynlib.h"
#include "base/os/environment.h"
#include "device/sync/fork.h"
#include "device/vulkan/vulkan.h"

static const char *const validation_layer = "VK_LAYER_KHRONOS_validation";
static const char *const driver_variables[] = {"VK_DRIVER_FILES", "VK_ICD_FILENAMES",
                                               "VK_LOADER_DRIVERS_SELECT",
                                               "VK_LOADER_DRIVERS_DISABLE", NULL};

static VKAPI_ATTR VkBool32 VKAPI_CALL log_message(VkDebugUtilsMessageSeverityFlagBitsEXT severity,
                                                  VkDebugUtilsMessageTypeFlagsEXT type,
                                                  const VkDebugUtilsMessengerCallbackDataEXT *data,
                                                  void *unused)
{
    (void)type;
    (void)unused;
    bool is_error = severity & VK_DEBUG_UTILS_MESSAGE_SEVERITY_ERROR_BIT_EXT;
    rp_log(is_error ? RP_LOG_ERROR : RP_LOG_WARNING, "Vulkan validation: %s", data->pMessage);
    return VK_FALSE;
}

static rp_status find_validation_layer(rp_vulkan_platform *platform)
{
    const char *wanted = rp_environment("REDPOLL_VALIDATE");
    if (!wanted || strcmp(wanted, "1") != 0)
        return RP_OK;

    uint32_t count;
    RP_TRY(VK_CALL(&platform->vk, vkEnumerateInstanceLayerProperties, &count, NULL));
    VkLayerProperties *layers = rp_alloc(count, sizeof *layers);
    if (!layers)
        return RP_ERROR_MEMORY;
    rp_status status = VK_CALL(&platform->vk, vkEnumerateInstanceLayerProperties, &count, layers);
    for (uint32_t i = 0; status == RP_OK && i < count; i++) {
        if (strcmp(layers[i].layerName, validation_layer) == 0)
            platform->layer_version = layers[i].specVersion;
    }
    rp_free(layers);
    if (status == RP_OK && !platform->layer_version)
        return rp_fail(RP_ERROR_NO_DEVICE, "REDPOLL_VALIDATE is 1, but %s is not installed",
                       validation_layer);
    return status;
}

static uint32_t usable_version(const rp_vulkan_platform *platform, uint32_t offered)
{
    uint32_t most = rp_profile_vulkan_minor(platform->profile);
    return VK_MAKE_API_VERSION(0, 1, RP_MIN(VK_API_VERSION_MINOR(offered), most), 0);
}

static rp_status create_instance(rp_vulkan_platform *platform)
{
    rp_vulkan_api *vk = &platform->vk;
    uint32_t version = VK_API_VERSION_1_0;
    if (vk->vkEnumerateInstanceVersion)
        RP_TRY(VK_CALL(vk, vkEnumerateInstanceVersion, &version));
    platform->version = usable_version(platform, version);

    const char *const extensions[] = {VK_EXT_DEBUG_UTILS_EXTENSION_NAME,
                                      VK_EXT_VALIDATION_FEATURES_EXTENSION_NAME};
    VkValidationFeatureEnableEXT check =
        VK_VALIDATION_FEATURE_ENABLE_SYNCHRONIZATION_VALIDATION_EXT;
    VkValidationFeaturesEXT checks = {.sType = VK_STRUCTURE_TYPE_VALIDATION_FEATURES_EXT,
                                      .enabledValidationFeatureCount = 1,
                                      .pEnabledValidationFeatures = &check};
    bool validate = platform->layer_version;
    VkInstanceCreateInfo info = {
        .sType = VK_STRUCTURE_TYPE_INSTANCE_CREATE_INFO,
        .pNext = validate ? &checks : NULL,
        .pApplicationInfo = &(VkApplicationInfo){.sType = VK_STRUCTURE_TYPE_APPLICATION_INFO,
                                                 .pEngineName = "Redpoll",
                                                 .apiVersion = platform->version},
        .enabledLayerCount = validate,
        .ppEnabledLayerNames = &validation_layer,
        .enabledExtensionCount = validate ? RP_COUNT_OF(extensions) : 0,
        .ppEnabledExtensionNames = extensions,
    };
    VkInstance instance;
    VkResult result = vk->vkCreateInstance(&info, NULL, &instance);
    if (result == VK_ERROR_INCOMPATIBLE_DRIVER)
        return rp_library_fail_no_driver("Vulkan", driver_variables);
    RP_TRY(rp_vulkan_check(result, "vkCreateInstance"));
    platform->instance = instance;
    // The loader would unload drivers and layers with the instance. They leak when it does, and are
    // slow to load again.
    rp_dynlib_keep_loaded("vk_icdGetInstanceProcAddr");
    rp_dynlib_keep_loaded("vkNegotiateLoaderLayerInterfaceVersion");
    RP_TRY(rp_vulkan_load_instance(vk, instance));
    if (!validate)
        return RP_OK;

    VkDebugUtilsMessengerCreateInfoEXT messenger = {
        .sType = VK_STRUCTURE_TYPE_DEBUG_UTILS_MESSENGER_CREATE_INFO_EXT,
        .messageSeverity = VK_DEBUG_UTILS_MESSAGE_SEVERITY_WARNING_BIT_EXT |
                           VK_DEBUG_UTILS_MESSAGE_SEVERITY_ERROR_BIT_EXT,
        .messageType = VK_DEBUG_UTILS_MESSAGE_TYPE_VALIDATION_BIT_EXT,
        .pfnUserCallback = log_message,
    };
    return VK_CREATE(vk, vkCreateDebugUtilsMessengerEXT, instance, &messenger,
                     &platform->messenger);
}

static rp_status list_devices(rp_vulkan_platform *platform)
{
    uint32_t count = 0;
    VkResult result = platform->vk.vkEnumeratePhysicalDevices(platform->instance, &count, NULL);
    if (result != VK_ERROR_INITIALIZATION_FAILED) // The loader's way to say that there are none.
        RP_TRY(rp_vulkan_check(result, "vkEnumeratePhysicalDevices"));
    platform->physical_devices = rp_alloc(count, sizeof(VkPhysicalDevice));
    platform->base.devices = rp_alloc(count, sizeof(rp_device_info));
    if (!platform->physical_devices || !platform->base.devices)
        return RP_ERROR_MEMORY;
    if (count)
        RP_TRY(VK_CALL(&platform->vk, vkEnumeratePhysicalDevices, platform->instance, &count,
                       platform->physical_devices));

    for (uint32_t i = 0; i < count; i++) {
        rp_device_info *info = &platform->base.devices[i];
        rp_vulkan_features features;
        RP_TRY(rp_vulkan_describe(platform, platform->physical_devices[i], UINT32_MAX, info,
                                  &features));
        snprintf(info->spec, sizeof info->spec, "vulkan:%u", i);
        if (!info->queue_count)
            snprintf(info->denial, sizeof info->denial, "it has no queue that can compute");
    }
    platform->base.device_count = count;
    if (!count)
        return rp_fail(RP_ERROR_NO_DEVICE, "the installed drivers offer no device");
    return RP_OK;
}

static rp_status start(rp_vulkan_platform *platform, const rp_vulkan_handles *adopted,
                       const char *profile)
{
    RP_TRY(rp_profile_find(profile, &platform->profile));
    RP_TRY(rp_vulkan_load(&platform->vk));
    if (adopted) {
        platform->adopted = true;
        platform->instance = adopted->instance;
        platform->version = usable_version(platform, adopted->api_version);
        return rp_vulkan_load_instance(&platform->vk, platform->instance);
    }
    RP_TRY(find_validation_layer(platform));
    rp_status status = create_instance(platform);
    if (status == RP_OK)
        status = list_devices(platform);
    bool is_drivers_fault = status == RP_ERROR_DEVICE || status == RP_ERROR_DEVICE_LOST ||
                            status == RP_ERROR_UNSUPPORTED;
    return is_drivers_fault ? RP_ERROR_NO_DEVICE : status;
}

rp_status rp_vulkan_wrap_instance(const rp_vulkan_handles *handles, const char *profile,
                                  rp_vulkan_platform **out_platform)
{
    rp_vulkan_platform *platform = rp_alloc(1, sizeof *platform);
    if (!platform)
        return RP_ERROR_MEMORY;
    rp_status status = start(platform, handles, profile);
    if (status == RP_OK)
        *out_platform = platform;
    else
        rp_vulkan_forget(&platform->base);
    return status;
}

rp_status rp_vulkan_discover(const rp_device_options *options, rp_platform **out_platform)
{
    RP_TRY(rp_fork_check(RP_API_VULKAN));
    rp_vulkan_platform *platform;
    RP_TRY(rp_vulkan_wrap_instance(NULL, options->device_profile, &platform));
    *out_platform = &platform->base;
    return RP_OK;
}

void rp_vulkan_forget(rp_platform *base)
{
    rp_vulkan_platform *platform = (rp_vulkan_platform *)base;
    if (platform->messenger)
        platform->vk.vkDestroyDebugUtilsMessengerEXT(platform->instance, platform->messenger, NULL);
    if (platform->instance && !platform->adopted && platform->vk.vkDestroyInstance)
        platform->vk.vkDestroyInstance(platform->instance, NULL);
    rp_free(platform->physical_devices);
    rp_free(base->devices);
    rp_free(platform);
}
