// Turning recordings into Vulkan command buffers, and running them.
#include <string.h>

#include "base/memory.h"
#include "base/numbers.h"
#include "base/os/clock.h"
#include "device/vulkan/vulkan.h"

enum {
    COMPUTE = VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT,
    TRANSFER = VK_PIPELINE_STAGE_TRANSFER_BIT,
    HOST = VK_PIPELINE_STAGE_HOST_BIT,
};

// How long to poll a fence before blocking on it, which costs some 30 microseconds more. The
// smaller the machine, the more its processor is wanted for other things.
static const double poll_seconds[] = {
    [RP_DEVICE_DISCRETE] = 3e-3,
    [RP_DEVICE_INTEGRATED] = 2e-4,
    [RP_DEVICE_OTHER] = 2e-4,
    [RP_DEVICE_SOFTWARE] = 0,
};

static rp_vulkan_device *device_of(const rp_vulkan_batch *batch)
{
    return (rp_vulkan_device *)batch->base.recording->device;
}

static const rp_vulkan_buffer *buffer_of(const rp_operand *operand)
{
    return (const rp_vulkan_buffer *)operand->tensor->buffer;
}

static rp_status create_set(rp_vulkan_batch *batch, size_t index)
{
    const rp_vulkan_device *device = device_of(batch);
    const rp_command *command = &batch->base.recording->commands[index];
    const rp_vulkan_kernel *kernel = (const rp_vulkan_kernel *)command->kernel;
    VkDescriptorSetAllocateInfo info = {.sType = VK_STRUCTURE_TYPE_DESCRIPTOR_SET_ALLOCATE_INFO,
                                        .descriptorPool = batch->kit.descriptor_pool,
                                        .descriptorSetCount = 1,
                                        .pSetLayouts = &kernel->set_layout};
    RP_TRY(
        VK_CALL(device->vk, vkAllocateDescriptorSets, device->handle, &info, &batch->sets[index]));

    const rp_operand *operands = rp_command_operands(batch->base.recording, command);
    VkDescriptorImageInfo images[RP_MAX_BINDINGS];
    VkDescriptorBufferInfo ranges[RP_MAX_BINDINGS];
    VkWriteDescriptorSet writes[RP_MAX_BINDINGS];
    uint32_t count = 0;
    for (uint32_t i = 0; i < command->operand_count; i++) {
        if (!operands[i].tensor)
            continue;
        const rp_vulkan_buffer *buffer = buffer_of(&operands[i]);
        images[i] = (VkDescriptorImageInfo){VK_NULL_HANDLE, buffer->view, VK_IMAGE_LAYOUT_GENERAL};
        ranges[i] = (VkDescriptorBufferInfo){buffer->buffer, operands[i].bytes.begin,
                                             rp_span_size(operands[i].bytes)};
        writes[count++] = (VkWriteDescriptorSet){
            .sType = VK_STRUCTURE_TYPE_WRITE_DESCRIPTOR_SET,
            .dstSet = batch->sets[index],
            .dstBinding = i,
            .descriptorCount = 1,
            .descriptorType = rp_vulkan_descriptor_type(kernel->base.info.access[i]),
            .pImageInfo = buffer->view ? &images[i] : NULL,
            .pBufferInfo = buffer->view ? NULL : &ranges[i],
        };
    }
    device->vk->vkUpdateDescriptorSets(device->handle, count, writes, 0, NULL);
    return RP_OK;
}

static rp_status create_sets(rp_vulkan_batch *batch)
{
    const rp_recording *recording = batch->base.recording;
    batch->sets = rp_alloc(recording->info.command_count, sizeof(VkDescriptorSet));
    if (!batch->sets)
        return RP_ERROR_MEMORY;
    for (size_t i = 0; i < recording->info.command_count; i++) {
        if (recording->commands[i].kind != RP_COMMAND_DISPATCH)
            continue;
        if (rp_command_repeats_bindings(recording, &recording->commands[i]))
            batch->sets[i] = batch->sets[i - 1];
        else
            RP_TRY(create_set(batch, i));
    }
    return RP_OK;
}

static rp_status create_queries(rp_vulkan_batch *batch)
{
    const rp_vulkan_device *device = device_of(batch);
    size_t count = batch->base.recording->info.timestamp_count;
    if (!count)
        return RP_OK;
    batch->ticks = rp_alloc(count, sizeof *batch->ticks);
    if (!batch->ticks)
        return RP_ERROR_MEMORY;
    VkQueryPoolCreateInfo info = {.sType = VK_STRUCTURE_TYPE_QUERY_POOL_CREATE_INFO,
                                  .queryType = VK_QUERY_TYPE_TIMESTAMP,
                                  .queryCount = (uint32_t)count};
    return VK_CREATE(device->vk, vkCreateQueryPool, device->handle, &info, &batch->queries);
}

rp_status rp_vulkan_create_batch(rp_batch *base)
{
    rp_vulkan_batch *batch = (rp_vulkan_batch *)base;
    RP_TRY(rp_vulkan_take_kit(base->recording, &batch->kit));
    RP_TRY(create_sets(batch));
    return create_queries(batch);
}

void rp_vulkan_destroy_batch(rp_batch *base)
{
    rp_vulkan_batch *batch = (rp_vulkan_batch *)base;
    rp_vulkan_device *device = device_of(batch);
    rp_vulkan_give_back_kit(device, &batch->kit);
    device->vk->vkDestroyQueryPool(device->handle, batch->queries, NULL);
    rp_free(batch->sets);
    rp_free(batch->ticks);
}

// The state of recording one command buffer.
typedef struct encoder {
    const rp_vulkan_api *vk;
    const rp_vulkan_batch *batch;
    VkCommandBuffer commands;
    const uint8_t *parameters;
    VkPipeline bound;
    uint32_t timestamp_count;
    // The stages with work that no barrier has yet put before compute work, and before transfers.
    VkPipelineStageFlags before_compute, before_transfer;
} encoder;

static void encode_barrier(const encoder *e, VkPipelineStageFlags from, VkPipelineStageFlags to)
{
    VkMemoryBarrier barrier = {.sType = VK_STRUCTURE_TYPE_MEMORY_BARRIER};
    if (from & COMPUTE)
        barrier.srcAccessMask |= VK_ACCESS_SHADER_WRITE_BIT;
    if (from & TRANSFER)
        barrier.srcAccessMask |= VK_ACCESS_TRANSFER_WRITE_BIT;
    if (to & COMPUTE)
        barrier.dstAccessMask |= VK_ACCESS_SHADER_READ_BIT | VK_ACCESS_SHADER_WRITE_BIT;
    if (to & TRANSFER)
        barrier.dstAccessMask |= VK_ACCESS_TRANSFER_READ_BIT | VK_ACCESS_TRANSFER_WRITE_BIT;
    if (to & HOST)
        barrier.dstAccessMask |= VK_ACCESS_HOST_READ_BIT | VK_ACCESS_HOST_WRITE_BIT;
    e->vk->vkCmdPipelineBarrier(e->commands, from, to, 0, 1, &barrier, 0, NULL, 0, NULL);
}

// Puts all earlier work before a level whose commands run in `stages`. It names each stage that it
// waits for, and does not count on a chain of barriers, which Arm's drivers have been seen to
// break.
static void begin_level(encoder *e, VkPipelineStageFlags stages)
{
    VkPipelineStageFlags from =
        (stages & COMPUTE ? e->before_compute : 0) | (stages & TRANSFER ? e->before_transfer : 0);
    encode_barrier(e, from, stages);
    e->before_compute = stages | (stages & COMPUTE ? 0 : e->before_compute);
    e->before_transfer = stages | (stages & TRANSFER ? 0 : e->before_transfer);
}

static void encode_dispatch(encoder *e, const rp_command *command)
{
    if (!command->groups[0])
        return;
    const rp_vulkan_kernel *kernel = (const rp_vulkan_kernel *)command->kernel;
    if (e->bound != kernel->pipeline)
        e->vk->vkCmdBindPipeline(e->commands, VK_PIPELINE_BIND_POINT_COMPUTE, kernel->pipeline);
    e->bound = kernel->pipeline;
    size_t index = (size_t)(command - e->batch->base.recording->commands);
    e->vk->vkCmdBindDescriptorSets(e->commands, VK_PIPELINE_BIND_POINT_COMPUTE, kernel->layout, 0,
                                   1, &e->batch->sets[index], 0, NULL);

    uint32_t size = kernel->base.info.parameter_bytes;
    if (size) {
        uint32_t words[RP_MAX_PARAMETER_BYTES / RP_WORD_BYTES] = {0};
        memcpy(words, e->parameters + command->parameter_offset, size);
        e->vk->vkCmdPushConstants(e->commands, kernel->layout, VK_SHADER_STAGE_COMPUTE_BIT, 0,
                                  RP_ROUND_UP(size, RP_WORD_BYTES), words);
    }
    e->vk->vkCmdDispatch(e->commands, command->groups[0], command->groups[1], command->groups[2]);
}

static void encode_copy(const encoder *e, const rp_operand *from, const rp_operand *to)
{
    const rp_vulkan_buffer *source = buffer_of(from);
    const rp_vulkan_buffer *target = buffer_of(to);
    const rp_image_options *image = source->image ? &source->base.image : &target->base.image;
    VkImageSubresourceLayers layer = {VK_IMAGE_ASPECT_COLOR_BIT, 0, 0, 1};
    VkExtent3D extent = {image->width, image->height, 1};
    VkBufferImageCopy pixels = {.bufferOffset = source->image ? to->bytes.begin : from->bytes.begin,
                                .imageSubresource = layer,
                                .imageExtent = extent};
    const VkImageLayout layout = VK_IMAGE_LAYOUT_GENERAL;

    if (source->image && target->image) {
        VkImageCopy region = {.srcSubresource = layer, .dstSubresource = layer, .extent = extent};
        e->vk->vkCmdCopyImage(e->commands, source->image, layout, target->image, layout, 1,
                              &region);
    } else if (source->image) {
        e->vk->vkCmdCopyImageToBuffer(e->commands, source->image, layout, target->buffer, 1,
                                      &pixels);
    } else if (target->image) {
        e->vk->vkCmdCopyBufferToImage(e->commands, source->buffer, target->image, layout, 1,
                                      &pixels);
    } else {
        VkBufferCopy region = {from->bytes.begin, to->bytes.begin, rp_span_size(from->bytes)};
        e->vk->vkCmdCopyBuffer(e->commands, source->buffer, target->buffer, 1, &region);
    }
}

// An image goes into the one layout that serves every use, and stays there.
static void encode_preparation(const encoder *e, VkImage image)
{
    VkImageMemoryBarrier barrier = {
        .sType = VK_STRUCTURE_TYPE_IMAGE_MEMORY_BARRIER,
        .dstAccessMask = VK_ACCESS_MEMORY_READ_BIT | VK_ACCESS_MEMORY_WRITE_BIT,
        .newLayout = VK_IMAGE_LAYOUT_GENERAL,
        .srcQueueFamilyIndex = VK_QUEUE_FAMILY_IGNORED,
        .dstQueueFamilyIndex = VK_QUEUE_FAMILY_IGNORED,
        .image = image,
        .subresourceRange = {VK_IMAGE_ASPECT_COLOR_BIT, 0, 1, 0, 1},
    };
    e->vk->vkCmdPipelineBarrier(e->commands, TRANSFER, COMPUTE | TRANSFER, 0, 0, NULL, 0, NULL, 1,
                                &barrier);
}

static void encode_command(encoder *e, const rp_command *command)
{
    const rp_operand *operands = rp_command_operands(e->batch->base.recording, command);
    switch (command->kind) {
    case RP_COMMAND_DISPATCH: encode_dispatch(e, command); break;
    case RP_COMMAND_COPY: encode_copy(e, &operands[0], &operands[1]); break;
    case RP_COMMAND_PREPARE_IMAGE: encode_preparation(e, buffer_of(operands)->image); break;
    case RP_COMMAND_FILL:
        e->vk->vkCmdFillBuffer(e->commands, buffer_of(operands)->buffer, operands->bytes.begin,
                               rp_span_size(operands->bytes), command->word);
        break;
    case RP_COMMAND_TIMESTAMP:
        e->vk->vkCmdWriteTimestamp(e->commands, VK_PIPELINE_STAGE_BOTTOM_OF_PIPE_BIT,
                                   e->batch->queries, e->timestamp_count++);
        break;
    case RP_COMMAND_NATIVE:
        command->record(command->user_data, e->commands);
        e->bound = VK_NULL_HANDLE;
        break;
    }
}

// The stages of the level that starts at `first` in the recording's order.
static VkPipelineStageFlags level_stages(const rp_recording *recording, size_t first)
{
    const rp_command **order = recording->order;
    VkPipelineStageFlags stages = 0;
    for (size_t i = first;
         i < recording->info.command_count && order[i]->level == order[first]->level; i++) {
        rp_command_kind kind = order[i]->kind;
        if (kind == RP_COMMAND_DISPATCH || kind == RP_COMMAND_NATIVE)
            stages |= COMPUTE;
        if (kind != RP_COMMAND_DISPATCH && kind != RP_COMMAND_TIMESTAMP)
            stages |= TRANSFER;
    }
    return stages ? stages : COMPUTE;
}

// Takes the buffers that are shared through descriptors from their other users, or gives them back.
static void encode_ownership(const encoder *e, bool takes)
{
    const rp_recording *recording = e->batch->base.recording;
    uint32_t own_family = device_of(e->batch)->handles.queue_family;
    const VkAccessFlags all = VK_ACCESS_MEMORY_READ_BIT | VK_ACCESS_MEMORY_WRITE_BIT;
    for (size_t i = 0; i < recording->use_count; i++) {
        const rp_vulkan_buffer *buffer = (const rp_vulkan_buffer *)recording->uses[i].buffer;
        if (!buffer->outside_family)
            continue;
        VkBufferMemoryBarrier barrier = {
            .sType = VK_STRUCTURE_TYPE_BUFFER_MEMORY_BARRIER,
            .srcAccessMask = takes ? 0 : all,
            .dstAccessMask = takes ? all : 0,
            .srcQueueFamilyIndex = takes ? buffer->outside_family : own_family,
            .dstQueueFamilyIndex = takes ? own_family : buffer->outside_family,
            .buffer = buffer->buffer,
            .size = VK_WHOLE_SIZE,
        };
        e->vk->vkCmdPipelineBarrier(e->commands, VK_PIPELINE_STAGE_ALL_COMMANDS_BIT,
                                    VK_PIPELINE_STAGE_ALL_COMMANDS_BIT, 0, 0, NULL, 1, &barrier, 0,
                                    NULL);
    }
}

static rp_status encode(const rp_vulkan_batch *batch, const uint8_t *parameters)
{
    const rp_vulkan_device *device = device_of(batch);
    const rp_recording *recording = batch->base.recording;
    encoder e = {device->vk, batch, batch->kit.commands, parameters};
    // Earlier batches may have work in both.
    e.before_compute = e.before_transfer = COMPUTE | TRANSFER;
    VkCommandBufferBeginInfo begin = {.sType = VK_STRUCTURE_TYPE_COMMAND_BUFFER_BEGIN_INFO};
    RP_TRY(VK_CALL(e.vk, vkResetCommandPool, device->handle, batch->kit.command_pool, 0));
    RP_TRY(VK_CALL(e.vk, vkBeginCommandBuffer, e.commands, &begin));
    if (batch->queries)
        e.vk->vkCmdResetQueryPool(e.commands, batch->queries, 0,
                                  (uint32_t)recording->info.timestamp_count);

    encode_ownership(&e, true);
    for (size_t i = 0; i < recording->info.command_count; i++) {
        if (!i || recording->order[i]->level != recording->order[i - 1]->level)
            begin_level(&e, level_stages(recording, i));
        encode_command(&e, recording->order[i]);
    }
    for (size_t i = 0; i < recording->use_count; i++) {
        if (recording->uses[i].buffer->mapped && rp_span_size(recording->uses[i].written)) {
            encode_barrier(&e, COMPUTE | TRANSFER, HOST);
            break;
        }
    }
    encode_ownership(&e, false);
    return VK_CALL(e.vk, vkEndCommandBuffer, e.commands);
}

rp_status rp_vulkan_issue(rp_batch *base, const uint8_t *parameters, bool changed)
{
    rp_vulkan_batch *batch = (rp_vulkan_batch *)base;
    rp_vulkan_device *device = device_of(batch);
    const rp_recording *recording = base->recording;
    RP_TRY(VK_CALL(device->vk, vkResetFences, device->handle, 1, &batch->kit.fence));
    if (changed)
        RP_TRY(encode(batch, parameters));
    for (size_t i = 0; i < recording->use_count; i++)
        RP_TRY(rp_vulkan_flush(recording->uses[i].buffer, recording->uses[i].touched));

    VkSubmitInfo info = {.sType = VK_STRUCTURE_TYPE_SUBMIT_INFO,
                         .commandBufferCount = 1,
                         .pCommandBuffers = &batch->kit.commands};
    uint32_t queue = base->queue % device->queue_count;
    rp_mutex_lock(&device->queues[queue].lock);
    rp_status status = VK_CALL(device->vk, vkQueueSubmit, device->queues[queue].handle, 1, &info,
                               batch->kit.fence);
    rp_mutex_unlock(&device->queues[queue].lock);
    return status;
}

static rp_status read_timestamps(const rp_vulkan_batch *batch)
{
    const rp_vulkan_device *device = device_of(batch);
    size_t count = batch->base.recording->info.timestamp_count;
    RP_TRY(VK_CALL(device->vk, vkGetQueryPoolResults, device->handle, batch->queries, 0,
                   (uint32_t)count, count * sizeof(uint64_t), batch->ticks, sizeof(uint64_t),
                   VK_QUERY_RESULT_64_BIT | VK_QUERY_RESULT_WAIT_BIT));
    uint64_t mask = UINT64_MAX >> (64 - device->timestamp_bits);
    for (size_t i = 0; i < count; i++)
        batch->base.seconds[i] = (double)((batch->ticks[i] - batch->ticks[0]) & mask) *
                                 device->limits.timestampPeriod * 1e-9;
    return RP_OK;
}

rp_status rp_vulkan_wait(rp_batch *base)
{
    const rp_vulkan_batch *batch = (const rp_vulkan_batch *)base;
    const rp_vulkan_device *device = device_of(batch);
    const rp_vulkan_api *vk = device->vk;
    double deadline = rp_clock_seconds() + poll_seconds[device->base.info.kind];
    VkResult result = VK_NOT_READY;
    while (result == VK_NOT_READY && rp_clock_seconds() < deadline)
        result = vk->vkGetFenceStatus(device->handle, batch->kit.fence);
    while (result == VK_NOT_READY || result == VK_TIMEOUT)
        result = vk->vkWaitForFences(device->handle, 1, &batch->kit.fence, VK_TRUE, UINT64_MAX);
    RP_TRY(rp_vulkan_check(result, "waiting for the device"));

    const rp_recording *recording = base->recording;
    for (size_t i = 0; i < recording->use_count; i++)
        RP_TRY(rp_vulkan_invalidate(recording->uses[i].buffer, recording->uses[i].written));
    return batch->queries ? read_timestamps(batch) : RP_OK;
}
