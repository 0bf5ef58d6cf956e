#include "device/vulkan/api.h"

#include <string.h>

#include "base/numbers.h"
#include "base/os/dynlib.h"
#include "device/driver.h"

typedef struct entry {
    const char *name;
    size_t offset;
} entry;

// clang-format off
#define ENTRY(function) {#function, offsetof(rp_vulkan_api, function)}
// clang-format on

static const entry global_entries[] = {
    ENTRY(vkCreateInstance),
    ENTRY(vkEnumerateInstanceExtensionProperties),
    ENTRY(vkEnumerateInstanceLayerProperties),
    ENTRY(vkEnumerateInstanceVersion),
};

static const entry optional_entries[] = {
    ENTRY(vkCreateDebugUtilsMessengerEXT),
    ENTRY(vkDestroyDebugUtilsMessengerEXT),
    ENTRY(vkGetDeviceProcAddr),
    ENTRY(vkGetPhysicalDeviceCooperativeMatrixPropertiesKHR),
    ENTRY(vkGetPhysicalDeviceExternalBufferProperties),
    ENTRY(vkGetPhysicalDeviceFeatures2),
    ENTRY(vkGetPhysicalDeviceProperties2),
    ENTRY(vkSetDebugUtilsObjectNameEXT),
};

static const entry required_entries[] = {
    ENTRY(vkAllocateCommandBuffers),
    ENTRY(vkAllocateDescriptorSets),
    ENTRY(vkAllocateMemory),
    ENTRY(vkBeginCommandBuffer),
    ENTRY(vkBindBufferMemory),
    ENTRY(vkBindImageMemory),
    ENTRY(vkCmdBindDescriptorSets),
    ENTRY(vkCmdBindPipeline),
    ENTRY(vkCmdCopyBuffer),
    ENTRY(vkCmdCopyBufferToImage),
    ENTRY(vkCmdCopyImage),
    ENTRY(vkCmdCopyImageToBuffer),
    ENTRY(vkCmdDispatch),
    ENTRY(vkCmdFillBuffer),
    ENTRY(vkCmdPipelineBarrier),
    ENTRY(vkCmdPushConstants),
    ENTRY(vkCmdResetQueryPool),
    ENTRY(vkCmdWriteTimestamp),
    ENTRY(vkCreateBuffer),
    ENTRY(vkCreateCommandPool),
    ENTRY(vkCreateComputePipelines),
    ENTRY(vkCreateDescriptorPool),
    ENTRY(vkCreateDescriptorSetLayout),
    ENTRY(vkCreateDevice),
    ENTRY(vkCreateFence),
    ENTRY(vkCreateImage),
    ENTRY(vkCreateImageView),
    ENTRY(vkCreatePipelineCache),
    ENTRY(vkCreatePipelineLayout),
    ENTRY(vkCreateQueryPool),
    ENTRY(vkCreateShaderModule),
    ENTRY(vkDestroyBuffer),
    ENTRY(vkDestroyCommandPool),
    ENTRY(vkDestroyDescriptorPool),
    ENTRY(vkDestroyDescriptorSetLayout),
    ENTRY(vkDestroyDevice),
    ENTRY(vkDestroyFence),
    ENTRY(vkDestroyImage),
    ENTRY(vkDestroyImageView),
    ENTRY(vkDestroyInstance),
    ENTRY(vkDestroyPipeline),
    ENTRY(vkDestroyPipelineCache),
    ENTRY(vkDestroyPipelineLayout),
    ENTRY(vkDestroyQueryPool),
    ENTRY(vkDestroyShaderModule),
    ENTRY(vkEndCommandBuffer),
    ENTRY(vkEnumerateDeviceExtensionProperties),
    ENTRY(vkEnumeratePhysicalDevices),
    ENTRY(vkFlushMappedMemoryRanges),
    ENTRY(vkFreeMemory),
    ENTRY(vkGetBufferMemoryRequirements),
    ENTRY(vkGetDeviceQueue),
    ENTRY(vkGetFenceStatus),
    ENTRY(vkGetImageMemoryRequirements),
    ENTRY(vkGetPhysicalDeviceFeatures),
    ENTRY(vkGetPhysicalDeviceImageFormatProperties),
    ENTRY(vkGetPhysicalDeviceMemoryProperties),
    ENTRY(vkGetPhysicalDeviceProperties),
    ENTRY(vkGetPhysicalDeviceQueueFamilyProperties),
    ENTRY(vkGetPipelineCacheData),
    ENTRY(vkGetQueryPoolResults),
    ENTRY(vkInvalidateMappedMemoryRanges),
    ENTRY(vkMapMemory),
    ENTRY(vkQueueSubmit),
    ENTRY(vkResetCommandPool),
    ENTRY(vkResetDescriptorPool),
    ENTRY(vkResetFences),
    ENTRY(vkUpdateDescriptorSets),
    ENTRY(vkWaitForFences),
};

// Looks up the entries' functions. Returns the name of one that is missing, or NULL.
static const char *load(rp_vulkan_api *vk, VkInstance instance, const entry *entries, size_t count)
{
    const char *missing = NULL;
    for (size_t i = 0; i < count; i++) {
        PFN_vkVoidFunction function = vk->vkGetInstanceProcAddr(instance, entries[i].name);
        memcpy((char *)vk + entries[i].offset, &function, sizeof function);
        if (!function)
            missing = entries[i].name;
    }
    return missing;
}

static const char *find_missing(void *library)
{
    return rp_dynlib_find(library, "vkGetInstanceProcAddr") ? NULL : "vkGetInstanceProcAddr";
}

const rp_library_search rp_vulkan_library = {
    .variable = "REDPOLL_VULKAN_LIBRARY",
    .names = (const char *const[]){"libvulkan.so.1", "libvulkan.so", NULL},
    .find_missing = find_missing,
};

rp_status rp_vulkan_load(rp_vulkan_api *vk)
{
    void *library;
    RP_TRY(rp_library_open(&rp_vulkan_library, NULL, &library));
    void *symbol = rp_dynlib_find(library, "vkGetInstanceProcAddr");
    memcpy(&vk->vkGetInstanceProcAddr, &symbol, sizeof symbol);
    load(vk, VK_NULL_HANDLE, global_entries, RP_COUNT_OF(global_entries));
    if (!vk->vkCreateInstance || !vk->vkEnumerateInstanceExtensionProperties ||
        !vk->vkEnumerateInstanceLayerProperties)
        return rp_fail(RP_ERROR_NO_DEVICE, "libvulkan is not a Vulkan loader");
    return RP_OK;
}

rp_status rp_vulkan_load_instance(rp_vulkan_api *vk, VkInstance instance)
{
    load(vk, instance, optional_entries, RP_COUNT_OF(optional_entries));
    const char *missing = load(vk, instance, required_entries, RP_COUNT_OF(required_entries));
    return missing ? rp_fail(RP_ERROR_NO_DEVICE, "the Vulkan loader lacks %s", missing) : RP_OK;
}

rp_status rp_vulkan_check(VkResult result, const char *call)
{
    static const struct {
        VkResult result;
        rp_status status;
        const char *meaning;
    } failures[] = {
        {VK_ERROR_OUT_OF_HOST_MEMORY, RP_ERROR_MEMORY, "out of host memory"},
        {VK_ERROR_OUT_OF_DEVICE_MEMORY, RP_ERROR_MEMORY, "out of device memory"},
        {VK_ERROR_MEMORY_MAP_FAILED, RP_ERROR_MEMORY, "the memory cannot be mapped"},
        {VK_ERROR_TOO_MANY_OBJECTS, RP_ERROR_MEMORY, "the driver has too many objects"},
        {VK_ERROR_DEVICE_LOST, RP_ERROR_DEVICE_LOST, "the device was lost"},
        {VK_ERROR_INITIALIZATION_FAILED, RP_ERROR_DEVICE, "the driver could not initialise it"},
        {VK_ERROR_INCOMPATIBLE_DRIVER, RP_ERROR_NO_DEVICE, "no driver would start"},
        {VK_ERROR_LAYER_NOT_PRESENT, RP_ERROR_UNSUPPORTED, "a layer cannot be loaded"},
        {VK_ERROR_EXTENSION_NOT_PRESENT, RP_ERROR_UNSUPPORTED, "an extension is missing"},
        {VK_ERROR_FEATURE_NOT_PRESENT, RP_ERROR_UNSUPPORTED, "a feature is missing"},
        {VK_ERROR_FORMAT_NOT_SUPPORTED, RP_ERROR_UNSUPPORTED, "the format is not supported"},
    };
    if (result >= VK_SUCCESS)
        return RP_OK;
    for (size_t i = 0; i < RP_COUNT_OF(failures); i++) {
        if (failures[i].result == result)
            return rp_fail(failures[i].status, "%s: %s", call, failures[i].meaning);
    }
    return rp_fail(RP_ERROR_DEVICE, "%s failed with VkResult %d", call, (int)result);
}

rp_status rp_vulkan_check_creation(VkResult result, const char *call, void *handle, size_t size)
{
    if (result < VK_SUCCESS)
        memset(handle, 0, size);
    return rp_vulkan_check(result, call);
}
