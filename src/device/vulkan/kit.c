// Creating the driver's objects for a batch, and passing them from one batch to the next.
#include "base/numbers.h"
#include "device/vulkan/vulkan.h"

static rp_status create_commands(const rp_vulkan_device *device, rp_vulkan_kit *kit)
{
    const rp_vulkan_api *vk = device->vk;
    VkCommandPoolCreateInfo pool = {.sType = VK_STRUCTURE_TYPE_COMMAND_POOL_CREATE_INFO,
                                    .queueFamilyIndex = device->handles.queue_family};
    RP_TRY(VK_CREATE(vk, vkCreateCommandPool, device->handle, &pool, &kit->command_pool));
    VkCommandBufferAllocateInfo commands = {.sType = VK_STRUCTURE_TYPE_COMMAND_BUFFER_ALLOCATE_INFO,
                                            .commandPool = kit->command_pool,
                                            .commandBufferCount = 1};
    RP_TRY(VK_CALL(vk, vkAllocateCommandBuffers, device->handle, &commands, &kit->commands));
    VkFenceCreateInfo fence = {.sType = VK_STRUCTURE_TYPE_FENCE_CREATE_INFO};
    return VK_CREATE(vk, vkCreateFence, device->handle, &fence, &kit->fence);
}

// A new pool has room to spare, since the next recording is often a little longer.
static rp_status make_room(const rp_vulkan_device *device, const rp_recording *recording,
                           rp_vulkan_kit *kit)
{
    uint32_t sets = (uint32_t)recording->info.dispatch_count, images = 0;
    for (size_t i = 0; i < recording->operand_count; i++)
        images +=
            recording->operands[i].tensor && rp_tensor_is_image(recording->operands[i].tensor);
    uint32_t buffers = (uint32_t)recording->operand_count - images;
    if (!sets ||
        (sets <= kit->set_room && buffers <= kit->buffer_room && images <= kit->image_room))
        return RP_OK;

    rp_vulkan_kit larger = *kit;
    larger.set_room = RP_MAX(kit->set_room, 2 * sets);
    larger.buffer_room = RP_MAX(kit->buffer_room, 2 * buffers + 1);
    larger.image_room = RP_MAX(kit->image_room, 2 * images + 1);
    VkDescriptorPoolSize sizes[] = {{VK_DESCRIPTOR_TYPE_STORAGE_BUFFER, larger.buffer_room},
                                    {VK_DESCRIPTOR_TYPE_STORAGE_IMAGE, larger.image_room}};
    VkDescriptorPoolCreateInfo info = {.sType = VK_STRUCTURE_TYPE_DESCRIPTOR_POOL_CREATE_INFO,
                                       .maxSets = larger.set_room,
                                       .poolSizeCount = RP_COUNT_OF(sizes),
                                       .pPoolSizes = sizes};
    RP_TRY(VK_CREATE(device->vk, vkCreateDescriptorPool, device->handle, &info,
                     &larger.descriptor_pool));
    device->vk->vkDestroyDescriptorPool(device->handle, kit->descriptor_pool, NULL);
    *kit = larger;
    return RP_OK;
}

rp_status rp_vulkan_take_kit(const rp_recording *recording, rp_vulkan_kit *out_kit)
{
    rp_vulkan_device *device = (rp_vulkan_device *)recording->device;
    rp_mutex_lock(&device->base.lock);
    *out_kit = device->spare_kit_count ? device->spare_kits[--device->spare_kit_count]
                                       : (rp_vulkan_kit){0};
    rp_mutex_unlock(&device->base.lock);
    if (!out_kit->fence)
        RP_TRY(create_commands(device, out_kit));
    return make_room(device, recording, out_kit);
}

static void destroy_kit(const rp_vulkan_device *device, const rp_vulkan_kit *kit)
{
    device->vk->vkDestroyFence(device->handle, kit->fence, NULL);
    device->vk->vkDestroyCommandPool(device->handle, kit->command_pool, NULL);
    device->vk->vkDestroyDescriptorPool(device->handle, kit->descriptor_pool, NULL);
}

// The kit is emptied now, while the kernels and buffers that it names still exist.
static bool empty_kit(const rp_vulkan_device *device, const rp_vulkan_kit *kit)
{
    if (kit->descriptor_pool)
        device->vk->vkResetDescriptorPool(device->handle, kit->descriptor_pool, 0);
    return device->vk->vkResetCommandPool(device->handle, kit->command_pool, 0) == VK_SUCCESS;
}

void rp_vulkan_give_back_kit(rp_vulkan_device *device, const rp_vulkan_kit *kit)
{
    bool is_kept = kit->fence && !device->base.lost && empty_kit(device, kit);
    rp_mutex_lock(&device->base.lock);
    is_kept = is_kept && device->spare_kit_count < RP_VULKAN_MAX_SPARE_KITS;
    if (is_kept)
        device->spare_kits[device->spare_kit_count++] = *kit;
    rp_mutex_unlock(&device->base.lock);
    if (!is_kept)
        destroy_kit(device, kit);
}

void rp_vulkan_free_kits(rp_vulkan_device *device)
{
    while (device->spare_kit_count)
        destroy_kit(device, &device->spare_kits[--device->spare_kit_count]);
}
