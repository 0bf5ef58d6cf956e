// Memory for buffers and images. They share large blocks, since a driver may allow as few as 4,096
// allocations.
#include "base/memory.h"
#include "base/numbers.h"
#include "device/vulkan/vulkan.h"

enum {
    SMALLEST_BLOCK = 1 << 20,
    LARGEST_SHARED_BLOCK = 32 << 20,

    LOCAL = VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT,
    VISIBLE = VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT,
    COHERENT = VK_MEMORY_PROPERTY_HOST_COHERENT_BIT,
    CACHED = VK_MEMORY_PROPERTY_HOST_CACHED_BIT,
};

typedef struct rp_vulkan_block {
    struct rp_vulkan_block *next;
    uint32_t type;
    VkDeviceMemory memory;
    VkDeviceSize size;
    uint8_t *mapped;
    rp_vulkan_buffer *tenants; // The buffers that lie in the block, in order of offset.
    // These two keep the search for a gap short in a block of thousands of buffers.
    rp_vulkan_buffer *newest;
    // A size that has found no gap since a buffer last left the block, or 0.
    VkDeviceSize refused_size;
} rp_vulkan_block;

// What each rp_memory needs of a memory type, what it wants most, and what it would rather not
// have.
static const struct preference {
    VkMemoryPropertyFlags needs;
    VkMemoryPropertyFlags wants;
    VkMemoryPropertyFlags avoids;
} preferences[] = {
    [RP_MEMORY_DEVICE] = {0, LOCAL, VISIBLE | CACHED},
    [RP_MEMORY_SHARED] = {VISIBLE, LOCAL, CACHED},
    [RP_MEMORY_UPLOAD] = {VISIBLE, COHERENT, LOCAL | CACHED},
    [RP_MEMORY_READBACK] = {VISIBLE, CACHED, LOCAL},
};

// Returns the best memory type among the bits of `candidates`, or -1.
static int choose_type(const rp_vulkan_device *device, rp_memory memory, uint32_t candidates)
{
    const struct preference *preference = &preferences[memory];
    int best = -1;
    int best_score = 0;
    for (uint32_t i = 0; i < device->memory.memoryTypeCount; i++) {
        VkMemoryPropertyFlags flags = device->memory.memoryTypes[i].propertyFlags;
        bool is_special = flags & ~(LOCAL | VISIBLE | COHERENT | CACHED);
        if (!(candidates >> i & 1) || is_special || (~flags & preference->needs))
            continue;
        int score = (flags & preference->wants ? 16 : 8) + (flags & COHERENT ? 1 : 0) -
                    2 * __builtin_popcount(flags & preference->avoids);
        if (score > best_score) {
            best = (int)i;
            best_score = score;
        }
    }
    return best;
}

static void free_block(rp_vulkan_device *device, rp_vulkan_block *block)
{
    device->vk->vkFreeMemory(device->handle, block->memory, NULL);
    rp_free(block);
}

void rp_vulkan_free_blocks(rp_vulkan_device *device)
{
    for (size_t type = 0; type < RP_COUNT_OF(device->blocks); type++) {
        for (rp_vulkan_block *block; (block = device->blocks[type]);) {
            device->blocks[type] = block->next;
            free_block(device, block);
        }
    }
}

static rp_status add_block(rp_vulkan_device *device, uint32_t type, VkDeviceSize size)
{
    rp_vulkan_block *block = rp_alloc(1, sizeof *block);
    if (!block)
        return RP_ERROR_MEMORY;
    VkMemoryAllocateInfo info = {.sType = VK_STRUCTURE_TYPE_MEMORY_ALLOCATE_INFO,
                                 .allocationSize = size,
                                 .memoryTypeIndex = type};
    VkDeviceMemory memory;
    rp_status status = VK_CREATE(device->vk, vkAllocateMemory, device->handle, &info, &memory);
    if (status != RP_OK) {
        rp_free(block);
        return status;
    }
    *block = (rp_vulkan_block){device->blocks[type], type, memory, size};
    device->blocks[type] = block;
    rp_device_count(&device->base, RP_COUNTER_ALLOCATIONS, 1);
    return RP_OK;
}

// Takes the first gap that is large enough after `before`, or from the start if that is NULL.
static bool move_in_after(rp_vulkan_block *block, rp_vulkan_buffer *before,
                          rp_vulkan_buffer *buffer, VkDeviceSize alignment)
{
    rp_vulkan_buffer *after = before ? before->next : block->tenants;
    for (;; before = after, after = after->next) {
        buffer->offset = before ? RP_ROUND_UP(before->offset + before->size, alignment) : 0;
        if (buffer->offset + buffer->size <= (after ? after->offset : block->size))
            break;
        if (!after)
            return false;
    }
    buffer->block = block;
    buffer->memory = block->memory;
    buffer->previous = before;
    buffer->next = after;
    *(before ? &before->next : &block->tenants) = block->newest = buffer;
    if (after)
        after->previous = buffer;
    return true;
}

static bool move_in(rp_vulkan_block *block, rp_vulkan_buffer *buffer, VkDeviceSize alignment)
{
    if (block->refused_size && buffer->size >= block->refused_size)
        return false;
    if (move_in_after(block, block->newest, buffer, alignment) ||
        move_in_after(block, NULL, buffer, alignment))
        return true;
    block->refused_size = buffer->size;
    return false;
}

// An empty block is kept only if it is its type's last and not large, to serve the next request.
static void move_out(rp_vulkan_device *device, rp_vulkan_buffer *buffer)
{
    rp_vulkan_block *block = buffer->block;
    *(buffer->previous ? &buffer->previous->next : &block->tenants) = buffer->next;
    if (buffer->next)
        buffer->next->previous = buffer->previous;
    if (block->newest == buffer)
        block->newest = buffer->previous;
    block->refused_size = 0;
    buffer->block = NULL;

    rp_vulkan_block **link = &device->blocks[block->type];
    bool is_last = *link == block && !block->next;
    if (block->tenants || (is_last && block->size <= LARGEST_SHARED_BLOCK))
        return;
    while (*link != block)
        link = &(*link)->next;
    *link = block->next;
    free_block(device, block);
}

static rp_status place_in_type(rp_vulkan_device *device, rp_vulkan_buffer *buffer, uint32_t type,
                               VkDeviceSize alignment)
{
    VkDeviceSize total = 0;
    for (rp_vulkan_block *block = device->blocks[type]; block; block = block->next) {
        if (move_in(block, buffer, alignment))
            return RP_OK;
        total += block->size;
    }
    // Blocks grow with what is in use, so that a small program stays small.
    VkDeviceSize size = RP_CLAMP(total, SMALLEST_BLOCK, LARGEST_SHARED_BLOCK);
    if (buffer->size > size / 2 || add_block(device, type, size) != RP_OK)
        RP_TRY(add_block(device, type, buffer->size));
    move_in(device->blocks[type], buffer, alignment);
    return RP_OK;
}

static rp_status map(rp_vulkan_device *device, rp_vulkan_buffer *buffer)
{
    rp_vulkan_block *block = buffer->block;
    if (!block->mapped) {
        void *mapped;
        RP_TRY(VK_CALL(device->vk, vkMapMemory, device->handle, block->memory, 0, VK_WHOLE_SIZE, 0,
                       &mapped));
        block->mapped = mapped;
    }
    const rp_profile *profile = device->platform->profile;
    buffer->base.mapped = block->mapped + buffer->offset;
    buffer->needs_flushing = !(device->memory.memoryTypes[block->type].propertyFlags & COHERENT) ||
                             (profile && profile->flush_alignment);
    return RP_OK;
}

// Tries the memory types from best to worst, since the best may lie in a small heap.
rp_status rp_vulkan_place(rp_vulkan_buffer *buffer, const VkMemoryRequirements *needs)
{
    rp_vulkan_device *device = (rp_vulkan_device *)buffer->base.device;
    bool is_image = rp_buffer_is_image(&buffer->base);
    rp_memory memory = buffer->base.memory;
    bool unified = device->base.info.features & RP_FEATURE_UNIFIED_MEMORY;
    if (memory == RP_MEMORY_DEVICE && unified && !is_image)
        memory = RP_MEMORY_SHARED; // It costs nothing, and spares the host a staging copy.

    // Neighbours must share no unit of flushing, and an image no page with a buffer.
    VkDeviceSize unit = RP_MAX(device->flush_alignment, (VkDeviceSize)RP_ALIGNMENT);
    if (is_image)
        unit = RP_MAX(unit, device->limits.bufferImageGranularity);
    buffer->size = RP_ROUND_UP(needs->size, unit);

    uint32_t candidates = needs->memoryTypeBits;
    int type = choose_type(device, memory, candidates);
    if (type < 0)
        return rp_fail(RP_ERROR_UNSUPPORTED, "the device has no memory that suits it");
    rp_status status = RP_ERROR_MEMORY;
    rp_mutex_lock(&device->base.lock);
    for (; status == RP_ERROR_MEMORY && type >= 0; type = choose_type(device, memory, candidates)) {
        status = place_in_type(device, buffer, (uint32_t)type, RP_MAX(needs->alignment, unit));
        candidates &= ~(UINT32_C(1) << type);
    }
    if (status == RP_OK && memory != RP_MEMORY_DEVICE)
        status = map(device, buffer);
    rp_mutex_unlock(&device->base.lock);
    return status;
}

void rp_vulkan_vacate(rp_vulkan_buffer *buffer)
{
    rp_vulkan_device *device = (rp_vulkan_device *)buffer->base.device;
    if (!buffer->block)
        return;
    rp_mutex_lock(&device->base.lock);
    move_out(device, buffer);
    rp_mutex_unlock(&device->base.lock);
}

// Gives the range to flush or invalidate for `bytes`, and returns false if there is no need to.
static bool cached_range(const rp_buffer *base, rp_span bytes, VkMappedMemoryRange *out_range)
{
    const rp_vulkan_buffer *buffer = (const rp_vulkan_buffer *)base;
    if (!buffer->needs_flushing || !rp_span_size(bytes))
        return false;
    VkDeviceSize unit = ((const rp_vulkan_device *)base->device)->flush_alignment;
    VkDeviceSize begin = bytes.begin / unit * unit;
    *out_range = (VkMappedMemoryRange){.sType = VK_STRUCTURE_TYPE_MAPPED_MEMORY_RANGE,
                                       .memory = buffer->memory,
                                       .offset = buffer->offset + begin,
                                       .size = RP_ROUND_UP(bytes.end, unit) - begin};
    return true;
}

rp_status rp_vulkan_flush(const rp_buffer *base, rp_span bytes)
{
    const rp_vulkan_device *device = (const rp_vulkan_device *)base->device;
    VkMappedMemoryRange range;
    if (!cached_range(base, bytes, &range))
        return RP_OK;
    return VK_CALL(device->vk, vkFlushMappedMemoryRanges, device->handle, 1, &range);
}

rp_status rp_vulkan_invalidate(const rp_buffer *base, rp_span bytes)
{
    const rp_vulkan_device *device = (const rp_vulkan_device *)base->device;
    VkMappedMemoryRange range;
    if (!cached_range(base, bytes, &range))
        return RP_OK;
    return VK_CALL(device->vk, vkInvalidateMappedMemoryRanges, device->handle, 1, &range);
}
