// A fake Vulkan driver, around the one that FAKE_VULKAN_LIBRARY names.
//
// As a board it gives the real limits until a device is created, and the board's from then on.
// Redpoll reads them before, so has only its own profile to go by. The validation layer reads them
// after, so holds every call against the board.
#define VK_NO_PROTOTYPES
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <vulkan/vulkan_core.h>

#include "fake.h"

static struct {
    PFN_vkAllocateMemory vkAllocateMemory;
    PFN_vkCmdDispatch vkCmdDispatch;
    PFN_vkCreateComputePipelines vkCreateComputePipelines;
    PFN_vkCreateDevice vkCreateDevice;
    PFN_vkCreateInstance vkCreateInstance;
    PFN_vkEnumerateDeviceExtensionProperties vkEnumerateDeviceExtensionProperties;
    PFN_vkEnumeratePhysicalDevices vkEnumeratePhysicalDevices;
    PFN_vkFlushMappedMemoryRanges vkFlushMappedMemoryRanges;
    PFN_vkFreeMemory vkFreeMemory;
    PFN_vkGetDeviceProcAddr vkGetDeviceProcAddr;
    PFN_vkGetPhysicalDeviceProperties vkGetPhysicalDeviceProperties;
    PFN_vkGetPhysicalDeviceProperties2 vkGetPhysicalDeviceProperties2;
    PFN_vkInvalidateMappedMemoryRanges vkInvalidateMappedMemoryRanges;
    PFN_vkMapMemory vkMapMemory;
    PFN_vkQueueSubmit vkQueueSubmit;
} real;

static _Thread_local bool has_device;

static VkResult create_instance(const VkInstanceCreateInfo *info, const VkAllocationCallbacks *with,
                                VkInstance *out)
{
    misbehave("listing");
    require_at_most("api_minor", VK_API_VERSION_MINOR(info->pApplicationInfo->apiVersion));
    has_device = false;
    return real.vkCreateInstance(info, with, out);
}

static VkResult list_devices(VkInstance instance, uint32_t *count, VkPhysicalDevice *devices)
{
    if (!has_fault("empty"))
        return real.vkEnumeratePhysicalDevices(instance, count, devices);
    *count = 0;
    return VK_SUCCESS;
}

// "rich" has as many as a desktop's GPU, and none of any use.
static VkResult list_extensions(VkPhysicalDevice physical, const char *layer, uint32_t *count,
                                VkExtensionProperties *extensions)
{
    if (!has_fault("rich"))
        return real.vkEnumerateDeviceExtensionProperties(physical, layer, count, extensions);
    *count = extensions ? *count : 300;
    for (uint32_t i = 0; extensions && i < *count; i++) {
        extensions[i] = (VkExtensionProperties){.specVersion = 1};
        snprintf(extensions[i].extensionName, VK_MAX_EXTENSION_NAME_SIZE, "VK_EXT_fake_%u", i);
    }
    return VK_SUCCESS;
}

static void lower(uint32_t *limit, const char *field)
{
    uint64_t value = board_value(field, *limit);
    *limit = value < *limit ? (uint32_t)value : *limit;
}

static void disguise(VkPhysicalDeviceProperties *properties)
{
    if (!has_fault("board")) {
        properties->deviceType = VK_PHYSICAL_DEVICE_TYPE_INTEGRATED_GPU;
        snprintf(properties->deviceName, sizeof properties->deviceName, "Fake GPU");
    }
    VkPhysicalDeviceLimits *limits = &properties->limits;
    if (has_fault("cramped"))
        limits->maxPerStageDescriptorStorageBuffers = 3;
    if (!has_device)
        return;
    static const char *const sizes[] = {"max_workgroup_size_0", "max_workgroup_size_1",
                                        "max_workgroup_size_2"};
    static const char *const counts[] = {"max_workgroup_count_0", "max_workgroup_count_1",
                                         "max_workgroup_count_2"};
    for (int axis = 0; axis < 3; axis++) {
        lower(&limits->maxComputeWorkGroupSize[axis], sizes[axis]);
        lower(&limits->maxComputeWorkGroupCount[axis], counts[axis]);
    }
    lower(&limits->maxComputeWorkGroupInvocations, "max_workgroup_invocations");
    lower(&limits->maxComputeSharedMemorySize, "shared_memory_bytes");
    lower(&limits->maxPerStageDescriptorStorageBuffers, "max_storage_buffers_per_stage");
    lower(&limits->maxStorageBufferRange, "max_storage_buffer_range");
    lower(&limits->maxMemoryAllocationCount, "max_allocation_count");
    lower(&limits->maxPushConstantsSize, "push_constant_bytes");
    limits->minStorageBufferOffsetAlignment =
        board_value("storage_buffer_offset_alignment", limits->minStorageBufferOffsetAlignment);
    limits->nonCoherentAtomSize =
        board_value("non_coherent_atom_size", limits->nonCoherentAtomSize);
}

static void get_properties(VkPhysicalDevice physical, VkPhysicalDeviceProperties *properties)
{
    real.vkGetPhysicalDeviceProperties(physical, properties);
    disguise(properties);
}

static void *find_link(const void *head, VkStructureType type)
{
    VkBaseOutStructure link;
    for (memcpy(&link, head, sizeof link); link.pNext;) {
        void *next = link.pNext;
        memcpy(&link, next, sizeof link);
        if (link.sType == type)
            return next;
    }
    return NULL;
}

static void get_more_properties(VkPhysicalDevice physical, VkPhysicalDeviceProperties2 *all)
{
    real.vkGetPhysicalDeviceProperties2(physical, all);
    disguise(&all->properties);
    VkPhysicalDeviceSubgroupProperties *subgroup =
        find_link(all, VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SUBGROUP_PROPERTIES);
    VkPhysicalDeviceVulkan11Properties *core =
        find_link(all, VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_1_PROPERTIES);
    uint32_t operations =
        has_device ? (uint32_t)board_value("subgroup_ops", UINT32_MAX) : UINT32_MAX;
    if (subgroup)
        subgroup->supportedOperations &= operations;
    if (core)
        core->subgroupSupportedOperations &= operations;
}

// The validation layer then rejects a kernel that uses what was not enabled.
static void check_features(const VkDeviceCreateInfo *info)
{
    const VkPhysicalDevice16BitStorageFeatures *halves =
        find_link(info, VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_16BIT_STORAGE_FEATURES);
    const VkPhysicalDevice8BitStorageFeatures *bytes =
        find_link(info, VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_8BIT_STORAGE_FEATURES);
    const VkPhysicalDeviceShaderFloat16Int8Features *small =
        find_link(info, VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SHADER_FLOAT16_INT8_FEATURES);
    require_at_most("fp16_storage", halves && halves->storageBuffer16BitAccess);
    require_at_most("int8_storage", bytes && bytes->storageBuffer8BitAccess);
    require_at_most("fp16_arithmetic", small && small->shaderFloat16);
    require_at_most("int8", small && small->shaderInt8);
    require_at_most("int16", info->pEnabledFeatures->shaderInt16);
    require_at_most("int64", info->pEnabledFeatures->shaderInt64);
    require_at_most("fp64", info->pEnabledFeatures->shaderFloat64);
}

static VkResult create_device(VkPhysicalDevice physical, const VkDeviceCreateInfo *info,
                              const VkAllocationCallbacks *with, VkDevice *out)
{
    misbehave("opening");
    if (has_fault("closed"))
        return VK_ERROR_INITIALIZATION_FAILED;
    check_features(info);
    has_device = true;
    return real.vkCreateDevice(physical, info, with, out);
}

// Where memory is not coherent the host sees a copy, as if it all stayed in the processor's cache.
typedef struct block {
    struct block *next;
    VkDeviceMemory memory;
    size_t size;
    char *mapped, *cached;
} block;

static block *blocks;
static pthread_mutex_t blocks_lock = PTHREAD_MUTEX_INITIALIZER;

static block *find_block(VkDeviceMemory memory, bool removes)
{
    pthread_mutex_lock(&blocks_lock);
    block **link = &blocks;
    while ((*link)->memory != memory)
        link = &(*link)->next;
    block *found = *link;
    if (removes)
        *link = found->next;
    pthread_mutex_unlock(&blocks_lock);
    return found;
}

static VkResult allocate(VkDevice device, const VkMemoryAllocateInfo *info,
                         const VkAllocationCallbacks *with, VkDeviceMemory *out)
{
    require_at_most("max_allocation_bytes", info->allocationSize);
    block *added = has_fault("full") ? NULL : malloc(sizeof *added);
    if (!added || real.vkAllocateMemory(device, info, with, out) != VK_SUCCESS) {
        free(added);
        return VK_ERROR_OUT_OF_DEVICE_MEMORY;
    }
    pthread_mutex_lock(&blocks_lock);
    *added = (block){blocks, *out, info->allocationSize};
    blocks = added;
    pthread_mutex_unlock(&blocks_lock);
    return VK_SUCCESS;
}

static void release(VkDevice device, VkDeviceMemory memory, const VkAllocationCallbacks *with)
{
    block *found = find_block(memory, true);
    free(found->cached);
    free(found);
    real.vkFreeMemory(device, memory, with);
}

static VkResult map(VkDevice device, VkDeviceMemory memory, VkDeviceSize offset, VkDeviceSize size,
                    VkMemoryMapFlags flags, void **out)
{
    VkResult result = real.vkMapMemory(device, memory, offset, size, flags, out);
    if (result != VK_SUCCESS || !board_value("is_incoherent", false))
        return result;
    block *found = find_block(memory, false);
    found->mapped = *out;
    *out = found->cached = aligned_alloc(64, found->size);
    return found->cached ? VK_SUCCESS : VK_ERROR_MEMORY_MAP_FAILED;
}

static VkResult synchronise(uint32_t count, const VkMappedMemoryRange *ranges, bool to_device)
{
    for (const VkMappedMemoryRange *range = ranges; range < ranges + count; range++) {
        const block *b = find_block(range->memory, false);
        if (b->cached)
            memcpy((to_device ? b->mapped : b->cached) + range->offset,
                   (to_device ? b->cached : b->mapped) + range->offset, range->size);
    }
    return VK_SUCCESS;
}

static VkResult flush(VkDevice device, uint32_t count, const VkMappedMemoryRange *ranges)
{
    (void)device;
    return synchronise(count, ranges, true);
}

static VkResult invalidate(VkDevice device, uint32_t count, const VkMappedMemoryRange *ranges)
{
    (void)device;
    return synchronise(count, ranges, false);
}

static VkResult create_pipelines(VkDevice device, VkPipelineCache cache, uint32_t count,
                                 const VkComputePipelineCreateInfo *infos,
                                 const VkAllocationCallbacks *with, VkPipeline *out)
{
    if (has_fault("uncompiled"))
        return VK_ERROR_UNKNOWN;
    return real.vkCreateComputePipelines(device, cache, count, infos, with, out);
}

// "wrong" drops a group of each dispatch, and "subtle" only of those after the self-test's own.
static void dispatch(VkCommandBuffer commands, uint32_t x, uint32_t y, uint32_t z)
{
    static _Atomic int count;
    bool drops = has_fault("wrong") || (has_fault("subtle") && ++count > 16);
    real.vkCmdDispatch(commands, x - drops, y, z);
}

// The first submission goes well.
static VkResult submit(VkQueue queue, uint32_t count, const VkSubmitInfo *infos, VkFence fence)
{
    static _Atomic int earlier;
    if (earlier++) {
        misbehave("running");
        if (has_fault("lost"))
            return VK_ERROR_DEVICE_LOST;
    }
    return real.vkQueueSubmit(queue, count, infos, fence);
}

static PFN_vkVoidFunction find_for_device(VkDevice device, const char *name);

static const hook hooks[] = {
    HOOK(vkAllocateMemory, allocate),
    HOOK(vkCmdDispatch, dispatch),
    HOOK(vkCreateComputePipelines, create_pipelines),
    HOOK(vkCreateDevice, create_device),
    HOOK(vkCreateInstance, create_instance),
    HOOK(vkEnumerateDeviceExtensionProperties, list_extensions),
    HOOK(vkEnumeratePhysicalDevices, list_devices),
    HOOK(vkFlushMappedMemoryRanges, flush),
    HOOK(vkFreeMemory, release),
    HOOK(vkGetDeviceProcAddr, find_for_device),
    HOOK(vkGetPhysicalDeviceProperties, get_properties),
    HOOK(vkGetPhysicalDeviceProperties2, get_more_properties),
    HOOK(vkInvalidateMappedMemoryRanges, invalidate),
    HOOK(vkMapMemory, map),
    HOOK(vkQueueSubmit, submit),
    {0},
};

static PFN_vkVoidFunction find_for_device(VkDevice device, const char *name)
{
    return intercept(hooks, name, real.vkGetDeviceProcAddr(device, name));
}

EXPORTED PFN_vkVoidFunction vk_icdGetInstanceProcAddr(VkInstance instance, const char *name);
EXPORTED VkResult vk_icdNegotiateLoaderICDInterfaceVersion(uint32_t *version);

PFN_vkVoidFunction vk_icdGetInstanceProcAddr(VkInstance instance, const char *name)
{
    function find = find_function(getenv("FAKE_VULKAN_LIBRARY"), __func__);
    return intercept(hooks, name, ((PFN_vkGetInstanceProcAddr)find)(instance, name));
}

VkResult vk_icdNegotiateLoaderICDInterfaceVersion(uint32_t *version)
{
    function negotiate = find_function(getenv("FAKE_VULKAN_LIBRARY"), __func__);
    *version = *version < 5 ? *version : 5;
    return ((VkResult(*)(uint32_t *))negotiate)(version);
}
