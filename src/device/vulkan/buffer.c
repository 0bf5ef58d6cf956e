// Creating the Vulkan buffers and images that hold tensors.
#include "device/vulkan/vulkan.h"

// Each type's formats are those for 1, 2 and 4 channels.
static const VkFormat plain_formats[][3] = {
    [RP_FLOAT32] = {VK_FORMAT_R32_SFLOAT, VK_FORMAT_R32G32_SFLOAT, VK_FORMAT_R32G32B32A32_SFLOAT},
    [RP_FLOAT16] = {VK_FORMAT_R16_SFLOAT, VK_FORMAT_R16G16_SFLOAT, VK_FORMAT_R16G16B16A16_SFLOAT},
    [RP_UINT32] = {VK_FORMAT_R32_UINT, VK_FORMAT_R32G32_UINT, VK_FORMAT_R32G32B32A32_UINT},
    [RP_INT32] = {VK_FORMAT_R32_SINT, VK_FORMAT_R32G32_SINT, VK_FORMAT_R32G32B32A32_SINT},
    [RP_UINT16] = {VK_FORMAT_R16_UINT, VK_FORMAT_R16G16_UINT, VK_FORMAT_R16G16B16A16_UINT},
    [RP_INT16] = {VK_FORMAT_R16_SINT, VK_FORMAT_R16G16_SINT, VK_FORMAT_R16G16B16A16_SINT},
    [RP_UINT8] = {VK_FORMAT_R8_UINT, VK_FORMAT_R8G8_UINT, VK_FORMAT_R8G8B8A8_UINT},
    [RP_INT8] = {VK_FORMAT_R8_SINT, VK_FORMAT_R8G8_SINT, VK_FORMAT_R8G8B8A8_SINT},
};

static const VkFormat normalized_formats[][3] = {
    [RP_UINT16] = {VK_FORMAT_R16_UNORM, VK_FORMAT_R16G16_UNORM, VK_FORMAT_R16G16B16A16_UNORM},
    [RP_INT16] = {VK_FORMAT_R16_SNORM, VK_FORMAT_R16G16_SNORM, VK_FORMAT_R16G16B16A16_SNORM},
    [RP_UINT8] = {VK_FORMAT_R8_UNORM, VK_FORMAT_R8G8_UNORM, VK_FORMAT_R8G8B8A8_UNORM},
    [RP_INT8] = {VK_FORMAT_R8_SNORM, VK_FORMAT_R8G8_SNORM, VK_FORMAT_R8G8B8A8_SNORM},
};

static VkFormat image_format(const rp_image_options *image)
{
    return (image->normalized ? normalized_formats
                              : plain_formats)[image->dtype][image->channels / 2];
}

static rp_status create_image(rp_vulkan_device *device, rp_vulkan_buffer *buffer)
{
    const rp_vulkan_api *vk = device->vk;
    const rp_image_options *image = &buffer->base.image;
    VkImageCreateInfo info = {
        .sType = VK_STRUCTURE_TYPE_IMAGE_CREATE_INFO,
        .imageType = VK_IMAGE_TYPE_2D,
        .format = image_format(image),
        .extent = {image->width, image->height, 1},
        .mipLevels = 1,
        .arrayLayers = 1,
        .samples = VK_SAMPLE_COUNT_1_BIT,
        .tiling = image->linear ? VK_IMAGE_TILING_LINEAR : VK_IMAGE_TILING_OPTIMAL,
        .usage = VK_IMAGE_USAGE_STORAGE_BIT | VK_IMAGE_USAGE_TRANSFER_SRC_BIT |
                 VK_IMAGE_USAGE_TRANSFER_DST_BIT,
    };
    VkImageFormatProperties support;
    RP_TRY(VK_CALL(vk, vkGetPhysicalDeviceImageFormatProperties, device->physical, info.format,
                   info.imageType, info.tiling, info.usage, 0, &support));
    if (image->width > support.maxExtent.width || image->height > support.maxExtent.height)
        return rp_fail(RP_ERROR_LIMIT, "the image is %ux%u, but one of its kind may be %ux%u",
                       image->width, image->height, support.maxExtent.width,
                       support.maxExtent.height);
    RP_TRY(VK_CREATE(vk, vkCreateImage, device->handle, &info, &buffer->image));
    buffer->base.handle = (uint64_t)buffer->image;

    VkMemoryRequirements needs;
    vk->vkGetImageMemoryRequirements(device->handle, buffer->image, &needs);
    RP_TRY(rp_vulkan_place(buffer, &needs));
    RP_TRY(VK_CALL(vk, vkBindImageMemory, device->handle, buffer->image, buffer->memory,
                   buffer->offset));
    VkImageViewCreateInfo view = {.sType = VK_STRUCTURE_TYPE_IMAGE_VIEW_CREATE_INFO,
                                  .image = buffer->image,
                                  .viewType = VK_IMAGE_VIEW_TYPE_2D,
                                  .format = info.format,
                                  .subresourceRange = {VK_IMAGE_ASPECT_COLOR_BIT, 0, 1, 0, 1}};
    return VK_CREATE(vk, vkCreateImageView, device->handle, &view, &buffer->view);
}

rp_status rp_vulkan_create_buffer(rp_buffer *base)
{
    rp_vulkan_buffer *buffer = (rp_vulkan_buffer *)base;
    rp_vulkan_device *device = (rp_vulkan_device *)base->device;
    if (rp_buffer_is_image(base))
        return create_image(device, buffer);

    VkBufferCreateInfo info = {
        .sType = VK_STRUCTURE_TYPE_BUFFER_CREATE_INFO,
        .size = base->size,
        .usage = RP_VULKAN_BUFFER_USAGE,
    };
    RP_TRY(VK_CREATE(device->vk, vkCreateBuffer, device->handle, &info, &buffer->buffer));
    base->handle = (uint64_t)buffer->buffer;
    VkMemoryRequirements needs;
    device->vk->vkGetBufferMemoryRequirements(device->handle, buffer->buffer, &needs);
    RP_TRY(rp_vulkan_place(buffer, &needs));
    return VK_CALL(device->vk, vkBindBufferMemory, device->handle, buffer->buffer, buffer->memory,
                   buffer->offset);
}

void rp_vulkan_destroy_buffer(rp_buffer *base)
{
    rp_vulkan_buffer *buffer = (rp_vulkan_buffer *)base;
    rp_vulkan_device *device = (rp_vulkan_device *)base->device;
    if (base->imported.memory.kind == RP_IMPORT_BUFFER)
        return;
    device->vk->vkDestroyImageView(device->handle, buffer->view, NULL);
    device->vk->vkDestroyImage(device->handle, buffer->image, NULL);
    device->vk->vkDestroyBuffer(device->handle, buffer->buffer, NULL);
    if (buffer->memory && !buffer->block)
        device->vk->vkFreeMemory(device->handle, buffer->memory, NULL);
    rp_vulkan_vacate(buffer);
}
