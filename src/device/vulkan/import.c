// Buffers over the application's memory. Each function returns NULL, or why the driver cannot.
#include <string.h>

#include "base/numbers.h"
#include "base/os/descriptor.h"
#include "base/os/filesystem.h"
#include "device/vulkan/vulkan.h"

static const char refused[] = "the driver refused the memory";

// What Vulkan is to allocate over the memory, and where the buffer starts in that.
typedef struct allocation {
    VkMemoryAllocateInfo info;
    VkImportMemoryHostPointerInfoEXT host;
    VkImportMemoryFdInfoKHR descriptor;
    uint32_t types; // The memory types that can hold it, a bit for each.
    VkDeviceSize offset;
} allocation;

// For an adopted device, this tells only whether the extension could have been enabled.
static bool has_extension(const rp_vulkan_device *device, const char *name)
{
    for (uint32_t i = 0; i < device->features.extension_count; i++) {
        if (strcmp(device->features.extensions[i], name) == 0)
            return true;
    }
    return false;
}

// The result is NULL unless the device was created with the function's extension.
static PFN_vkVoidFunction find_function(const rp_vulkan_device *device, const char *extension,
                                        const char *name)
{
    return has_extension(device, extension) && device->vk->vkGetDeviceProcAddr
               ? device->vk->vkGetDeviceProcAddr(device->handle, name)
               : NULL;
}

// Vulkan imports whole pages, so the allocation reaches past the tensor at both ends. Only coherent
// types will do, since the application writes through its own pointer and flushes nothing.
static const char *describe_host(const rp_vulkan_device *device, const rp_buffer *buffer,
                                 allocation *a)
{
    PFN_vkGetMemoryHostPointerPropertiesEXT get_properties =
        (PFN_vkGetMemoryHostPointerPropertiesEXT)find_function(
            device, "VK_EXT_external_memory_host", "vkGetMemoryHostPointerPropertiesEXT");
    if (!get_properties)
        return "the device lacks VK_EXT_external_memory_host";
    VkPhysicalDeviceExternalMemoryHostPropertiesEXT host = {
        .sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_EXTERNAL_MEMORY_HOST_PROPERTIES_EXT};
    VkPhysicalDeviceProperties2 all = {VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_PROPERTIES_2, &host};
    device->vk->vkGetPhysicalDeviceProperties2(device->physical, &all);
    VkDeviceSize page = RP_MAX(host.minImportedHostPointerAlignment, 1);

    uint8_t *start = (uint8_t *)buffer->imported.memory.data + buffer->imported.memory.offset;
    a->offset = (uintptr_t)start % page;
    a->info.allocationSize = RP_ROUND_UP(a->offset + buffer->size, page);
    a->info.pNext = &a->host;
    a->host = (VkImportMemoryHostPointerInfoEXT){
        .sType = VK_STRUCTURE_TYPE_IMPORT_MEMORY_HOST_POINTER_INFO_EXT,
        .handleType = VK_EXTERNAL_MEMORY_HANDLE_TYPE_HOST_ALLOCATION_BIT_EXT,
        .pHostPointer = start - a->offset};
    VkMemoryHostPointerPropertiesEXT properties = {
        .sType = VK_STRUCTURE_TYPE_MEMORY_HOST_POINTER_PROPERTIES_EXT};
    if (get_properties(device->handle, a->host.handleType, a->host.pHostPointer, &properties) !=
        VK_SUCCESS)
        return refused;
    for (uint32_t i = 0; i < device->memory.memoryTypeCount; i++) {
        if (device->memory.memoryTypes[i].propertyFlags & VK_MEMORY_PROPERTY_HOST_COHERENT_BIT)
            a->types |= properties.memoryTypeBits & 1U << i;
    }
    return NULL;
}

static const char *describe_descriptor(const rp_vulkan_device *device, const rp_import *memory,
                                       VkExternalMemoryHandleTypeFlagBits type, allocation *a)
{
    PFN_vkGetMemoryFdPropertiesKHR get_properties = (PFN_vkGetMemoryFdPropertiesKHR)find_function(
        device, "VK_KHR_external_memory_fd", "vkGetMemoryFdPropertiesKHR");
    if (!get_properties)
        return "the device lacks VK_KHR_external_memory_fd";
    a->offset = memory->offset;
    a->info.allocationSize = memory->byte_count;
    a->info.pNext = &a->descriptor;
    a->descriptor = (VkImportMemoryFdInfoKHR){
        .sType = VK_STRUCTURE_TYPE_IMPORT_MEMORY_FD_INFO_KHR, .handleType = type, .fd = -1};
    if (memory->kind == RP_IMPORT_OPAQUE_FD) {
        if (memory->vulkan_memory_type < device->memory.memoryTypeCount)
            a->types = 1U << memory->vulkan_memory_type;
        return NULL;
    }

    if (!has_extension(device, "VK_EXT_external_memory_dma_buf"))
        return "the device lacks VK_EXT_external_memory_dma_buf";
    VkMemoryFdPropertiesKHR properties = {.sType = VK_STRUCTURE_TYPE_MEMORY_FD_PROPERTIES_KHR};
    if (get_properties(device->handle, type, memory->descriptor, &properties) != VK_SUCCESS)
        return refused;
    a->types = properties.memoryTypeBits;
    return NULL;
}

static const char *create_buffer(const rp_vulkan_device *device, rp_vulkan_buffer *buffer,
                                 VkExternalMemoryHandleTypeFlagBits type, allocation *a)
{
    VkPhysicalDeviceExternalBufferInfo query = {
        .sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_EXTERNAL_BUFFER_INFO,
        .usage = RP_VULKAN_BUFFER_USAGE,
        .handleType = type};
    VkExternalBufferProperties support = {.sType = VK_STRUCTURE_TYPE_EXTERNAL_BUFFER_PROPERTIES};
    device->vk->vkGetPhysicalDeviceExternalBufferProperties(device->physical, &query, &support);
    VkExternalMemoryFeatureFlags features = support.externalMemoryProperties.externalMemoryFeatures;
    if (!(features & VK_EXTERNAL_MEMORY_FEATURE_IMPORTABLE_BIT))
        return "the driver cannot make a buffer of such memory";
    if (features & VK_EXTERNAL_MEMORY_FEATURE_DEDICATED_ONLY_BIT)
        return "the driver imports only memory that is dedicated to one buffer";

    VkExternalMemoryBufferCreateInfo external = {
        .sType = VK_STRUCTURE_TYPE_EXTERNAL_MEMORY_BUFFER_CREATE_INFO, .handleTypes = type};
    VkBufferCreateInfo info = {.sType = VK_STRUCTURE_TYPE_BUFFER_CREATE_INFO,
                               .pNext = &external,
                               .size = buffer->base.size,
                               .usage = RP_VULKAN_BUFFER_USAGE};
    if (VK_CREATE(device->vk, vkCreateBuffer, device->handle, &info, &buffer->buffer) != RP_OK)
        return refused;
    VkMemoryRequirements needs;
    device->vk->vkGetBufferMemoryRequirements(device->handle, buffer->buffer, &needs);
    if (a->offset % needs.alignment)
        return "the tensor's start is not aligned as the driver needs";
    if (needs.size > a->info.allocationSize - a->offset)
        return "the driver needs more bytes after the tensor than the memory has";
    a->types &= needs.memoryTypeBits;
    return a->types ? NULL : "no memory type suits both the memory and a buffer";
}

// An allocation that succeeds takes over the descriptor, so Vulkan is given a duplicate.
static const char *allocate(const rp_vulkan_device *device, rp_vulkan_buffer *buffer, allocation *a)
{
    const rp_vulkan_api *vk = device->vk;
    bool has_descriptor = a->info.pNext == &a->descriptor;
    if (has_descriptor) {
        a->descriptor.fd = rp_descriptor_duplicate(buffer->base.imported.memory.descriptor);
        if (a->descriptor.fd < 0)
            return "the process has too many descriptors";
    }
    a->info.memoryTypeIndex = (uint32_t)__builtin_ctz(a->types);
    if (VK_CREATE(vk, vkAllocateMemory, device->handle, &a->info, &buffer->memory) != RP_OK) {
        if (has_descriptor)
            rp_descriptor_close(a->descriptor.fd);
        return refused;
    }
    VkResult result =
        vk->vkBindBufferMemory(device->handle, buffer->buffer, buffer->memory, a->offset);
    return result == VK_SUCCESS ? NULL : refused;
}

static const char *import_memory(const rp_vulkan_device *device, rp_vulkan_buffer *buffer)
{
    static const VkExternalMemoryHandleTypeFlagBits types[] = {
        [RP_IMPORT_HOST] = VK_EXTERNAL_MEMORY_HANDLE_TYPE_HOST_ALLOCATION_BIT_EXT,
        [RP_IMPORT_DMA_BUF] = VK_EXTERNAL_MEMORY_HANDLE_TYPE_DMA_BUF_BIT_EXT,
        [RP_IMPORT_OPAQUE_FD] = VK_EXTERNAL_MEMORY_HANDLE_TYPE_OPAQUE_FD_BIT,
    };
    const rp_import *memory = &buffer->base.imported.memory;
    allocation a = {.info.sType = VK_STRUCTURE_TYPE_MEMORY_ALLOCATE_INFO};
    const char *refusal = memory->kind == RP_IMPORT_HOST
                              ? describe_host(device, &buffer->base, &a)
                              : describe_descriptor(device, memory, types[memory->kind], &a);
    refusal = refusal ? refusal : create_buffer(device, buffer, types[memory->kind], &a);
    refusal = refusal ? refusal : allocate(device, buffer, &a);
    if (refusal)
        return refusal;

    // A camera is foreign to Vulkan, where another instance of the same driver is only external.
    bool is_foreign = memory->kind == RP_IMPORT_DMA_BUF && !device->platform->adopted &&
                      has_extension(device, "VK_EXT_queue_family_foreign");
    if (memory->kind == RP_IMPORT_HOST)
        buffer->base.mapped = (uint8_t *)memory->data + memory->offset;
    else
        buffer->outside_family =
            is_foreign ? VK_QUEUE_FAMILY_FOREIGN_EXT : VK_QUEUE_FAMILY_EXTERNAL;
    return NULL;
}

const char *rp_vulkan_import_buffer(rp_buffer *base)
{
    rp_vulkan_buffer *buffer = (rp_vulkan_buffer *)base;
    const char *refusal = NULL;
    if (base->imported.memory.kind == RP_IMPORT_BUFFER)
        memcpy(&buffer->buffer, &base->imported.memory.buffer, sizeof(uint64_t));
    else
        refusal = import_memory((const rp_vulkan_device *)base->device, buffer);
    if (refusal) {
        rp_vulkan_destroy_buffer(base);
        buffer->buffer = VK_NULL_HANDLE;
        buffer->memory = VK_NULL_HANDLE;
    }
    base->handle = (uint64_t)buffer->buffer;
    return refusal;
}
