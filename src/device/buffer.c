// Creating device tensors and images, and reading and writing them from the host.
#include <inttypes.h>
#include <string.h>

#include "base/dtype.h"
#include "base/memory.h"
#include "base/numbers.h"
#include "device/imported.h"
#include "device/sequence.h"
#include "device/sync/queue.h"

enum {
    STAGING_BYTES = 16 << 20 // A larger transfer goes in pieces.
};

static void free_buffer(rp_tensor *tensor)
{
    rp_buffer *buffer = tensor->buffer;
    rp_device *device = buffer->device;
    device->driver->destroy_buffer(buffer);
    rp_imported_close(&buffer->imported);
    rp_device_count(device, RP_COUNTER_TENSOR_BYTES, -(int64_t)tensor->byte_size);
    rp_free(buffer);
    rp_device_release(device);
}

static uint8_t *host_address(const rp_buffer *buffer)
{
    return buffer->imported.copied ? buffer->imported.copied : buffer->mapped;
}

static rp_status prepare_image(rp_tensor *image)
{
    rp_sequence *sequence;
    RP_TRY(rp_sequence_create(image->buffer->device, 0, &sequence));
    rp_operand operand = {image, {0, image->byte_size}, true};
    rp_status status = rp_sequence_append(sequence, (rp_command){.kind = RP_COMMAND_PREPARE_IMAGE},
                                          &operand, 1, NULL);
    if (status == RP_OK)
        status = rp_sequence_run(sequence);
    rp_sequence_release(sequence);
    return status;
}

static rp_status add_storage(rp_tensor *tensor, rp_buffer description, const void *data)
{
    rp_device *device = description.device;
    if (tensor->byte_size > device->info.limits.tensor_bytes)
        return rp_fail(RP_ERROR_LIMIT, "the tensor has %zu bytes, but %s allows %" PRIu64,
                       tensor->byte_size, device->info.spec, device->info.limits.tensor_bytes);
    rp_buffer *buffer = rp_alloc(1, device->driver->buffer_size);
    if (!buffer)
        return RP_ERROR_MEMORY;
    *buffer = description;
    buffer->size = RP_ROUND_UP(RP_MAX(tensor->byte_size, 1), RP_WORD_BYTES);
    rp_device_retain(device);
    rp_device_count(device, RP_COUNTER_TENSOR_BYTES, (int64_t)tensor->byte_size);
    tensor->buffer = buffer;
    tensor->free_storage = free_buffer;

    rp_status status = description.imported.memory.kind
                           ? rp_imported_open(buffer, tensor->byte_size)
                           : device->driver->create_buffer(buffer);
    if (status != RP_OK)
        return rp_fail_within(status, "creating a tensor of %zu bytes on %s", tensor->byte_size,
                              device->info.spec);
    if (buffer->memory != RP_MEMORY_DEVICE)
        tensor->data = host_address(buffer);
    if (rp_buffer_is_image(buffer))
        RP_TRY(prepare_image(tensor));
    return data ? rp_tensor_write(tensor, 0, data, tensor->byte_size) : RP_OK;
}

static rp_status create(rp_buffer description, rp_dtype dtype, size_t rank, const int64_t *shape,
                        const void *data, rp_tensor **out_tensor)
{
    if (!out_tensor)
        return rp_fail(RP_ERROR_ARGUMENT, "out_tensor is NULL");
    RP_TRY(rp_tensor_create_bare(dtype, rank, shape, out_tensor));
    rp_status status = add_storage(*out_tensor, description, data);
    if (status != RP_OK) {
        rp_tensor_release(*out_tensor);
        *out_tensor = NULL;
    }
    return status;
}

rp_status rp_device_create_tensor(rp_device *device, rp_memory memory, rp_dtype dtype, size_t rank,
                                  const int64_t *shape, const void *data, rp_tensor **out_tensor)
{
    if (out_tensor)
        *out_tensor = NULL;
    if (!device)
        return rp_fail(RP_ERROR_ARGUMENT, "the device is NULL");
    if ((unsigned)memory > RP_MEMORY_READBACK)
        return rp_fail(RP_ERROR_ARGUMENT, "%d is not a kind of memory", (int)memory);
    return create((rp_buffer){.device = device, .memory = memory}, dtype, rank, shape, data,
                  out_tensor);
}

rp_status rp_device_import_tensor(rp_device *device, const rp_import *memory, rp_dtype dtype,
                                  size_t rank, const int64_t *shape, rp_tensor **out_tensor)
{
    if (out_tensor)
        *out_tensor = NULL;
    if (!device)
        return rp_fail(RP_ERROR_ARGUMENT, "the device is NULL");
    rp_import given;
    RP_TRY(rp_options_read(memory, &given, sizeof given, "rp_import"));
    RP_TRY(rp_imported_check(&given, dtype));

    // An import that fails does not call `release`.
    rp_buffer description = {.device = device, .imported.memory = given};
    description.imported.memory.release = NULL;
    RP_TRY(create(description, dtype, rank, shape, NULL, out_tensor));
    (*out_tensor)->buffer->imported.memory.release = given.release;
    return RP_OK;
}

const char *rp_tensor_copy_reason(const rp_tensor *tensor)
{
    return tensor->buffer ? tensor->buffer->imported.copy_reason : NULL;
}

static rp_status check_image(const rp_device *device, const rp_image_options *image)
{
    uint32_t limit = device->info.limits.image_size;
    size_t size = rp_dtype_size(image->dtype);
    if (!(device->info.features & RP_FEATURE_IMAGES))
        return rp_fail(RP_ERROR_UNSUPPORTED, "%s has no images", device->info.spec);
    if (!image->width || !image->height)
        return rp_fail(RP_ERROR_ARGUMENT, "an image cannot be %ux%u", image->width, image->height);
    if (image->width > limit || image->height > limit)
        return rp_fail(RP_ERROR_LIMIT, "the image is %ux%u, but %s allows %u a side", image->width,
                       image->height, device->info.spec, limit);
    if (image->channels != 1 && image->channels != 2 && image->channels != 4)
        return rp_fail(RP_ERROR_ARGUMENT, "an image has 1, 2 or 4 channels, not %u",
                       image->channels);
    if (!size || size > sizeof(float) || image->dtype == RP_BOOL || image->dtype == RP_BFLOAT16)
        return rp_fail(RP_ERROR_ARGUMENT, "an image cannot hold %s", rp_dtype_name(image->dtype));
    if (image->normalized && (size > sizeof(int16_t) || rp_dtype_is_float(image->dtype)))
        return rp_fail(RP_ERROR_ARGUMENT, "only 8- and 16-bit integers can be normalized, not %s",
                       rp_dtype_name(image->dtype));
    return RP_OK;
}

rp_status rp_device_create_image(rp_device *device, const rp_image_options *options,
                                 const void *data, rp_tensor **out_image)
{
    if (out_image)
        *out_image = NULL;
    if (!device)
        return rp_fail(RP_ERROR_ARGUMENT, "the device is NULL");
    rp_image_options image;
    RP_TRY(rp_options_read(options, &image, sizeof image, "rp_image_options"));
    RP_TRY(check_image(device, &image));
    int64_t shape[] = {image.height, image.width, image.channels};
    return create((rp_buffer){.device = device, .image = image}, image.dtype, RP_COUNT_OF(shape),
                  shape, data, out_image);
}

rp_device *rp_tensor_device(const rp_tensor *tensor)
{
    return tensor->buffer ? tensor->buffer->device : NULL;
}

rp_memory rp_tensor_memory(const rp_tensor *tensor)
{
    return tensor->buffer ? tensor->buffer->memory : RP_MEMORY_READBACK;
}

bool rp_tensor_is_image(const rp_tensor *tensor)
{
    return tensor->buffer && rp_buffer_is_image(tensor->buffer);
}

uint64_t rp_tensor_handle(const rp_tensor *tensor)
{
    return tensor->buffer ? tensor->buffer->handle : 0;
}

// Bytes on their way between the host and a tensor. One of `source` and `target` is the host's.
typedef struct transfer {
    rp_range range;
    const uint8_t *source;
    uint8_t *target;
} transfer;

static rp_status transfer_in_place(transfer job)
{
    rp_buffer *buffer = job.range.tensor->buffer;
    uint8_t *bytes = buffer ? host_address(buffer) : job.range.tensor->data;
    rp_event *access = NULL;
    if (buffer) {
        RP_TRY(rp_host_access_begin(buffer, job.source, &access));
        rp_imported_begin_access(&buffer->imported, job.source);
    }
    if (job.source)
        memmove(bytes + job.range.offset, job.source, job.range.size);
    else
        memmove(job.target, bytes + job.range.offset, job.range.size);
    if (buffer) {
        rp_imported_end_access(&buffer->imported, job.source);
        rp_host_access_end(access);
    }
    return RP_OK;
}

static rp_status transfer_through(rp_sequence *sequence, rp_tensor *staging, transfer job)
{
    for (size_t done = 0; done < job.range.size; done += staging->byte_size) {
        size_t size = RP_MIN(job.range.size - done, staging->byte_size);
        rp_range near = {staging, 0, size};
        rp_range far = {job.range.tensor, job.range.offset + done, size};
        if (job.source)
            memcpy(staging->data, job.source + done, size);
        rp_sequence_clear(sequence);
        RP_TRY(rp_sequence_copy(sequence, job.source ? near : far, job.source ? far : near));
        RP_TRY(rp_sequence_run(sequence));
        if (!job.source)
            memcpy(job.target + done, staging->data, size);
    }
    return RP_OK;
}

static rp_status transfer_staged(transfer job)
{
    rp_buffer *buffer = job.range.tensor->buffer;
    size_t most = rp_buffer_is_image(buffer) ? job.range.size : STAGING_BYTES;
    int64_t size = (int64_t)RP_MIN(job.range.size, most);
    rp_tensor *staging;
    RP_TRY(rp_device_create_tensor(buffer->device,
                                   job.source ? RP_MEMORY_UPLOAD : RP_MEMORY_READBACK, RP_UINT8, 1,
                                   &size, NULL, &staging));
    rp_sequence *sequence;
    rp_status status = rp_sequence_create(buffer->device, 0, &sequence);
    if (status == RP_OK)
        status = transfer_through(sequence, staging, job);
    rp_sequence_release(sequence);
    rp_tensor_release(staging);
    return status;
}

static rp_status run_transfer(transfer job)
{
    RP_TRY(rp_range_check(job.range));
    const rp_buffer *buffer = job.range.tensor->buffer;
    if (!job.range.size)
        return RP_OK;
    if (!job.source && !job.target)
        return rp_fail(RP_ERROR_ARGUMENT, "the data is NULL");
    if (buffer && job.source)
        RP_TRY(rp_imported_check_write(buffer));
    return buffer && !buffer->mapped ? transfer_staged(job) : transfer_in_place(job);
}

rp_status rp_tensor_write(rp_tensor *tensor, size_t offset, const void *data, size_t size)
{
    return run_transfer((transfer){{tensor, offset, size}, .source = data});
}

rp_status rp_tensor_read(rp_tensor *tensor, size_t offset, void *data, size_t size)
{
    return run_transfer((transfer){{tensor, offset, size}, .target = data});
}
