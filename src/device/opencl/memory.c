// Buffers and images. Each is an object of its own, since OpenCL's drivers do the sub-allocation.
#include "base/memory.h"
#include "base/numbers.h"
#include "device/opencl/opencl.h"

enum {
    PAGE_BYTES = 4096 // Drivers use host memory in place only if it starts a page.
};

static cl_image_format image_format(const rp_image_options *image)
{
    static const cl_channel_order orders[] = {CL_R, CL_RG, CL_RGBA};
    static const cl_channel_type types[][2] = {
        [RP_FLOAT32] = {CL_FLOAT},
        [RP_FLOAT16] = {CL_HALF_FLOAT},
        [RP_UINT32] = {CL_UNSIGNED_INT32},
        [RP_INT32] = {CL_SIGNED_INT32},
        [RP_UINT16] = {CL_UNSIGNED_INT16, CL_UNORM_INT16},
        [RP_INT16] = {CL_SIGNED_INT16, CL_SNORM_INT16},
        [RP_UINT8] = {CL_UNSIGNED_INT8, CL_UNORM_INT8},
        [RP_INT8] = {CL_SIGNED_INT8, CL_SNORM_INT8},
    };
    return (cl_image_format){orders[image->channels / 2], types[image->dtype][image->normalized]};
}

static rp_status create_image(const rp_opencl_device *device, rp_opencl_buffer *buffer)
{
    const rp_image_options *image = &buffer->base.image;
    cl_image_format format = image_format(image);
    cl_image_desc description = {.image_type = CL_MEM_OBJECT_IMAGE2D,
                                 .image_width = image->width,
                                 .image_height = image->height};
    cl_int error;
    buffer->memory = device->cl->clCreateImage(device->context, CL_MEM_READ_WRITE, &format,
                                               &description, NULL, &error);
    if (error == CL_INVALID_IMAGE_FORMAT_DESCRIPTOR)
        error = CL_IMAGE_FORMAT_NOT_SUPPORTED;
    return rp_opencl_check(error, "clCreateImage");
}

static rp_status allocate(const rp_opencl_device *device, cl_mem_flags flags, size_t size,
                          void *host, cl_mem *out_memory)
{
    cl_int error;
    *out_memory =
        device->cl->clCreateBuffer(device->context, CL_MEM_READ_WRITE | flags, size, host, &error);
    return rp_opencl_check(error, "clCreateBuffer");
}

static rp_status create_over_mirror(const rp_opencl_device *device, rp_opencl_buffer *buffer)
{
    size_t size = RP_ROUND_UP(buffer->base.size, RP_ALIGNMENT);
    uint8_t *host = buffer->host_memory = rp_alloc_aligned(size + PAGE_BYTES);
    if (!host)
        return RP_ERROR_MEMORY;
    buffer->base.mapped = host + -(uintptr_t)host % PAGE_BYTES;
    return allocate(device, CL_MEM_USE_HOST_PTR, size, buffer->base.mapped, &buffer->memory);
}

static rp_status create_pinned_mirror(const rp_opencl_device *device, rp_opencl_buffer *buffer)
{
    RP_TRY(allocate(device, CL_MEM_ALLOC_HOST_PTR, buffer->base.size, NULL, &buffer->pinned));
    cl_int error;
    buffer->base.mapped = device->cl->clEnqueueMapBuffer(device->service_queue, buffer->pinned,
                                                         CL_TRUE, CL_MAP_READ | CL_MAP_WRITE, 0,
                                                         buffer->base.size, 0, NULL, NULL, &error);
    return rp_opencl_check(error, "clEnqueueMapBuffer");
}

static rp_status create_memory(const rp_opencl_device *device, rp_opencl_buffer *buffer)
{
    if (rp_buffer_is_image(&buffer->base))
        return create_image(device, buffer);
    buffer->base.mirrored = buffer->base.memory != RP_MEMORY_DEVICE;
    if (buffer->base.mirrored && (device->base.info.features & RP_FEATURE_UNIFIED_MEMORY))
        return create_over_mirror(device, buffer);
    if (buffer->base.mirrored)
        RP_TRY(create_pinned_mirror(device, buffer));
    return allocate(device, 0, buffer->base.size, NULL, &buffer->memory);
}

rp_status rp_opencl_create_buffer(rp_buffer *base)
{
    rp_opencl_buffer *buffer = (rp_opencl_buffer *)base;
    RP_TRY(create_memory((const rp_opencl_device *)base->device, buffer));
    base->handle = (uintptr_t)buffer->memory;
    rp_device_count(base->device, RP_COUNTER_ALLOCATIONS, 1);
    return RP_OK;
}

// The application's memory becomes the mirror of a buffer that is made over it.
static const char *import_host(const rp_opencl_device *device, rp_opencl_buffer *buffer)
{
    rp_buffer *base = &buffer->base;
    const rp_device_info *info = &device->base.info;
    uint8_t *host = (uint8_t *)base->imported.memory.data + base->imported.memory.offset;
    if (!(info->features & RP_FEATURE_UNIFIED_MEMORY))
        return "the GPU does not share the host's memory";
    if ((uintptr_t)host % RP_MAX(info->limits.binding_alignment, (uint32_t)RP_ALIGNMENT))
        return "the address is not aligned as the driver needs";
    if (base->imported.memory.is_read_only)
        return "OpenCL may write to any host memory that it is given";
    if (allocate(device, CL_MEM_USE_HOST_PTR, base->size, host, &buffer->memory) != RP_OK)
        return "the driver refused the memory";
    base->mapped = host;
    base->mirrored = true;
    if (info->kind != RP_DEVICE_SOFTWARE)
        base->imported.copy_reason = "OpenCL does not say whether its driver copies host memory";
    return NULL;
}

const char *rp_opencl_import_buffer(rp_buffer *base)
{
    rp_opencl_buffer *buffer = (rp_opencl_buffer *)base;
    const rp_import *memory = &base->imported.memory;
    const char *refusal = NULL;
    if (memory->kind == RP_IMPORT_BUFFER)
        buffer->memory = (cl_mem)(uintptr_t)memory->buffer; // NOLINT(performance-no-int-to-ptr)
    else if (memory->kind == RP_IMPORT_HOST)
        refusal = import_host((const rp_opencl_device *)base->device, buffer);
    else
        refusal = "descriptors are imported only through Vulkan";
    base->handle = (uintptr_t)buffer->memory;
    return refusal;
}

void rp_opencl_destroy_buffer(rp_buffer *base)
{
    const rp_opencl_buffer *buffer = (const rp_opencl_buffer *)base;
    const rp_opencl_device *device = (const rp_opencl_device *)base->device;
    const rp_opencl_api *cl = device->cl;
    if (buffer->last_use)
        cl->clReleaseEvent(buffer->last_use);
    if (buffer->pinned && base->mapped) {
        cl->clEnqueueUnmapMemObject(device->service_queue, buffer->pinned, base->mapped, 0, NULL,
                                    NULL);
        cl->clFinish(device->service_queue);
    }
    if (buffer->pinned)
        cl->clReleaseMemObject(buffer->pinned);
    if (buffer->memory && base->imported.memory.kind != RP_IMPORT_BUFFER)
        cl->clReleaseMemObject(buffer->memory);
    rp_free(buffer->host_memory);
}
