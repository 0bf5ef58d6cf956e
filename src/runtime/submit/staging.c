#include "runtime/submit/staging.h"

#include <string.h>

#include "base/memory.h"
#include "base/numbers.h"
#include "device/device.h"

static rp_status create_bytes(rp_device *gpu, rp_memory memory, size_t size, rp_tensor **out_tensor)
{
    // Kernels use a tensor in place only if they can read its last bytes as a whole vector.
    int64_t bytes = (int64_t)RP_ROUND_UP(size, RP_ALIGNMENT);
    return rp_device_create_tensor(gpu, memory, RP_UINT8, 1, &bytes, NULL, out_tensor);
}

static rp_status allocate(rp_staging *staging, rp_device *gpu, size_t size, bool is_input)
{
    uint32_t queue_count = gpu->info.queue_count;
    rp_memory upload = queue_count > 1 ? RP_MEMORY_UPLOAD : RP_MEMORY_SHARED;
    RP_TRY(create_bytes(gpu, is_input ? upload : RP_MEMORY_READBACK, size, &staging->mapped));
    if (queue_count == 1) {
        staging->resident = rp_tensor_retain(staging->mapped);
        return RP_OK;
    }
    RP_TRY(create_bytes(gpu, RP_MEMORY_DEVICE, size, &staging->resident));
    return rp_sequence_create(gpu, is_input ? 1 : queue_count - 1, &staging->transfer);
}

static rp_status reserve(rp_staging *staging, rp_device *gpu, size_t size, bool is_input)
{
    bool is_here = staging->mapped && rp_tensor_device(staging->mapped) == gpu;
    if (!is_here || rp_tensor_byte_size(staging->mapped) < size) {
        rp_staging_free(staging);
        RP_TRY(allocate(staging, gpu, is_here ? rp_with_room_to_grow(size) : size, is_input));
    }
    bool is_recorded = staging->size == size;
    staging->size = size;
    if (!staging->transfer || is_recorded)
        return RP_OK;
    rp_range mapped = {staging->mapped, 0, size}, resident = {staging->resident, 0, size};
    rp_sequence_clear(staging->transfer);
    return rp_sequence_copy(staging->transfer, is_input ? mapped : resident,
                            is_input ? resident : mapped);
}

rp_status rp_staging_reserve(rp_staging *staging, rp_device *gpu, size_t size, bool is_input)
{
    rp_status status = reserve(staging, gpu, size, is_input);
    if (status != RP_OK)
        rp_staging_free(staging);
    return status;
}

// The copies below do not go through rp_tensor_write() and rp_tensor_read(), which would wait for
// ever behind a run that has timed out on a GPU that hangs.

rp_status rp_staging_upload(const rp_staging *staging, const void *data)
{
    RP_TRY(rp_device_check_alive(rp_tensor_device(staging->mapped)));
    memcpy(rp_tensor_data(staging->mapped), data, staging->size);
    return staging->transfer ? rp_sequence_run(staging->transfer) : RP_OK;
}

rp_status rp_staging_download(const rp_staging *staging, void *data)
{
    const rp_device *gpu = rp_tensor_device(staging->mapped);
    if (staging->transfer)
        RP_TRY(rp_sequence_run(staging->transfer));
    RP_TRY(rp_device_check_alive(gpu));
    memcpy(data, rp_tensor_data(staging->mapped), staging->size);
    return rp_device_check_alive(gpu); // A lost device's memory has undefined contents.
}

void rp_staging_free(rp_staging *staging)
{
    rp_sequence_release(staging->transfer);
    rp_tensor_release(staging->resident);
    rp_tensor_release(staging->mapped);
    *staging = (rp_staging){0};
}
