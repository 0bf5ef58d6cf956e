// What the files of the Vulkan driver share.
#ifndef RP_DEVICE_VULKAN_VULKAN_H
#define RP_DEVICE_VULKAN_VULKAN_H

#include "device/quirks/profile.h"
#include "device/recording.h"
#include "device/vulkan/api.h"

enum {
    RP_VULKAN_MAX_FAMILIES = 32,
    RP_VULKAN_MAX_EXTENSIONS = 32,
    RP_VULKAN_MAX_SPARE_KITS = 8,
    RP_VULKAN_BUFFER_USAGE = VK_BUFFER_USAGE_STORAGE_BUFFER_BIT | VK_BUFFER_USAGE_TRANSFER_SRC_BIT |
                             VK_BUFFER_USAGE_TRANSFER_DST_BIT,
};

typedef struct rp_vulkan_platform {
    rp_platform base;
    rp_vulkan_api vk;
    VkInstance instance;
    bool adopted;
    uint32_t version;       // The instance's Vulkan version.
    uint32_t layer_version; // The validation layer's version, or 0 without it.
    VkDebugUtilsMessengerEXT messenger;
    const rp_profile *profile;
    VkPhysicalDevice *physical_devices; // One for each of `base.devices`.
} rp_vulkan_platform;

// The features that a device has, or that it was created with. `core` heads the chain of the
// others.
typedef struct rp_vulkan_features {
    VkPhysicalDeviceFeatures2 core;
    VkPhysicalDevice16BitStorageFeatures storage16;
    VkPhysicalDeviceVariablePointersFeatures pointers;
    VkPhysicalDevice8BitStorageFeatures storage8;
    VkPhysicalDeviceShaderFloat16Int8Features small_types;
    VkPhysicalDeviceShaderAtomicInt64Features atomic_int64;
    VkPhysicalDeviceShaderSubgroupExtendedTypesFeatures subgroup_types;
    VkPhysicalDeviceScalarBlockLayoutFeatures scalar_layout;
    VkPhysicalDeviceVulkanMemoryModelFeatures memory_model;
    VkPhysicalDeviceSubgroupSizeControlFeatures subgroup_size;
    VkPhysicalDeviceShaderIntegerDotProductFeatures dot_product;
    VkPhysicalDeviceMaintenance4Features maintenance4;
    VkPhysicalDeviceShaderAtomicFloatFeaturesEXT atomic_float;
    VkPhysicalDeviceCooperativeMatrixFeaturesKHR matrix;

    VkSubgroupFeatureFlags subgroup_operations;
    uint32_t most_subgroups; // The most subgroups in a workgroup, if a kernel sets their size.
    const char *extensions[RP_VULKAN_MAX_EXTENSIONS]; // Those that the device is created with.
    uint32_t extension_count;
    uint32_t quirks; // Bits of rp_quirk.
} rp_vulkan_features;

// The driver's objects that any batch needs. They are slow to create, so a batch that is destroyed
// leaves its kit to the next.
typedef struct rp_vulkan_kit {
    VkCommandPool command_pool; // A pool for each batch lets threads record at once.
    VkCommandBuffer commands;
    VkFence fence;
    VkDescriptorPool descriptor_pool;
    uint32_t set_room, buffer_room, image_room; // What `descriptor_pool` can hold.
} rp_vulkan_kit;

typedef struct rp_vulkan_device {
    rp_device base;
    rp_vulkan_platform *platform;
    const rp_vulkan_api *vk;
    VkPhysicalDevice physical;
    VkDevice handle;
    rp_vulkan_handles handles;
    rp_vulkan_features features;
    bool has_foreign_features; // The application enabled features that we know nothing of.
    VkPhysicalDeviceLimits limits;
    uint32_t timestamp_bits;

    // The hardware's queues. If the device was opened with more queues than these, they share them.
    struct {
        VkQueue handle;
        rp_mutex lock;
    } queues[RP_MAX_QUEUES];
    uint32_t queue_count;

    VkPhysicalDeviceMemoryProperties memory;
    VkDeviceSize flush_alignment;
    struct rp_vulkan_block *blocks[VK_MAX_MEMORY_TYPES]; // `base.lock` guards these.
    rp_vulkan_kit spare_kits[RP_VULKAN_MAX_SPARE_KITS];  // It guards these too.
    size_t spare_kit_count;
} rp_vulkan_device;

typedef struct rp_vulkan_buffer {
    rp_buffer base;
    VkBuffer buffer;
    VkImage image;
    VkImageView view;
    bool needs_flushing;
    // The queue family that stands for the other users of a descriptor's memory, or 0. Each batch
    // takes the buffer from them, and gives it back.
    uint32_t outside_family;

    // The buffer's place in a block of memory. An imported buffer has a `memory` of its own.
    struct rp_vulkan_block *block;
    struct rp_vulkan_buffer *next, *previous; // Its neighbours in the block, in order of offset.
    VkDeviceMemory memory;
    VkDeviceSize offset;
    VkDeviceSize size;
} rp_vulkan_buffer;

typedef struct rp_vulkan_kernel {
    rp_kernel base;
    VkDescriptorSetLayout set_layout;
    VkPipelineLayout layout;
    VkPipeline pipeline;
} rp_vulkan_kernel;

typedef struct rp_vulkan_batch {
    rp_batch base;
    rp_vulkan_kit kit;
    VkDescriptorSet *sets; // There is a set for each command.
    VkQueryPool queries;
    uint64_t *ticks;
} rp_vulkan_batch;

// instance.c
rp_status rp_vulkan_discover(const rp_device_options *options, rp_platform **out_platform);
rp_status rp_vulkan_wrap_instance(const rp_vulkan_handles *handles, const char *profile,
                                  rp_vulkan_platform **out_platform);
void rp_vulkan_forget(rp_platform *base);

// features.c

// Fills `features`, and all of `info` but its spec. Both are restricted to the bits of `allowed`.
rp_status rp_vulkan_describe(const rp_vulkan_platform *platform, VkPhysicalDevice physical,
                             uint32_t allowed, rp_device_info *info, rp_vulkan_features *features);

// The caller frees the list, even if this fails.
rp_status rp_vulkan_list_extensions(const rp_vulkan_api *vk, VkPhysicalDevice physical,
                                    VkExtensionProperties **out_extensions, uint32_t *out_count);

// Fails unless the device has each extension.
rp_status rp_vulkan_require_extensions(const rp_vulkan_api *vk, VkPhysicalDevice physical,
                                       const char *const *names, size_t count);

// Lists the queue families and returns how many there are. A family that cannot compute is listed
// with no queues.
uint32_t rp_vulkan_get_families(const rp_vulkan_api *vk, VkPhysicalDevice physical,
                                VkQueueFamilyProperties families[RP_VULKAN_MAX_FAMILIES]);

// details.c
rp_status rp_vulkan_list_details(const rp_platform *base, size_t index, rp_detail_sink add);

// buffer.c
rp_status rp_vulkan_create_buffer(rp_buffer *base);
void rp_vulkan_destroy_buffer(rp_buffer *base);

// import.c
const char *rp_vulkan_import_buffer(rp_buffer *base);

// memory.c

// Gives a buffer its place in a block, and maps it if the host is to see it.
rp_status rp_vulkan_place(rp_vulkan_buffer *buffer, const VkMemoryRequirements *needs);

// Gives up a buffer's place in its block, if it has one.
void rp_vulkan_vacate(rp_vulkan_buffer *buffer);
void rp_vulkan_free_blocks(rp_vulkan_device *device);

// The first makes what the host wrote visible to the device, and the second does the reverse.
rp_status rp_vulkan_flush(const rp_buffer *base, rp_span bytes);
rp_status rp_vulkan_invalidate(const rp_buffer *base, rp_span bytes);

// pipeline.c
rp_status rp_vulkan_create_kernel(rp_kernel *base, rp_compilation *compilation);
void rp_vulkan_destroy_kernel(rp_kernel *base);

// kit.c

// Gives a kit with room for the recording's descriptors. Give it back even if this fails.
rp_status rp_vulkan_take_kit(const rp_recording *recording, rp_vulkan_kit *out_kit);
void rp_vulkan_give_back_kit(rp_vulkan_device *device, const rp_vulkan_kit *kit);
void rp_vulkan_free_kits(rp_vulkan_device *device);

// batch.c
rp_status rp_vulkan_create_batch(rp_batch *base);
void rp_vulkan_destroy_batch(rp_batch *base);
rp_status rp_vulkan_issue(rp_batch *base, const uint8_t *parameters, bool changed);
rp_status rp_vulkan_wait(rp_batch *base);

static inline VkDescriptorType rp_vulkan_descriptor_type(uint8_t access)
{
    return access & RP_ACCESS_IMAGE ? VK_DESCRIPTOR_TYPE_STORAGE_IMAGE
                                    : VK_DESCRIPTOR_TYPE_STORAGE_BUFFER;
}

#endif
