// Tensors and images on a device. They are ordinary rp_tensor handles. Every call is thread-safe.
#ifndef REDPOLL_BUFFER_H
#define REDPOLL_BUFFER_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "redpoll/device.h"
#include "redpoll/status.h"
#include "redpoll/tensor.h"

#ifdef __cplusplus
extern "C" {
#endif

// Where a tensor's storage lies. Kernels can use all four kinds. For every kind but the first,
// rp_tensor_data() points into the storage: use that pointer only while no unfinished work uses the
// tensor. The library flushes and invalidates the caches for you.
typedef enum rp_memory {
    RP_MEMORY_DEVICE = 0,   // The fastest for kernels.
    RP_MEMORY_SHARED = 1,   // The device's own memory, if the host can map it. Slow to read back.
    RP_MEMORY_UPLOAD = 2,   // Host memory, for the host to write and the device to read.
    RP_MEMORY_READBACK = 3, // Cached host memory, for the device to write and the host to read.
} rp_memory;

// Creates a tensor with the bytes of `data`, or with undefined contents if `data` is NULL. The
// caller owns one reference.
RP_API rp_status rp_device_create_tensor(rp_device *device, rp_memory memory, rp_dtype dtype,
                                         size_t rank, const int64_t *shape, const void *data,
                                         rp_tensor **out_tensor);

// Set `size` to sizeof(rp_image_options).
typedef struct rp_image_options {
    size_t size;
    uint32_t width;
    uint32_t height;
    uint32_t channels; // 1, 2 or 4.
    rp_dtype dtype;    // float32, float16, or an integer type of up to 32 bits.
    bool normalized;   // Kernels see 8- and 16-bit integers as floats from 0 (or -1) to 1.
    bool linear;       // Asks Vulkan for row-major tiling in place of the device's best.
} rp_image_options;

// Creates an image: a tensor of shape height x width x channels that kernels bind as an image, and
// that is read, written and copied only whole. `data` is as above.
RP_API rp_status rp_device_create_image(rp_device *device, const rp_image_options *options,
                                        const void *data, rp_tensor **out_image);

// The device that holds `tensor`, with no new reference, or NULL for a host tensor.
RP_API rp_device *rp_tensor_device(const rp_tensor *tensor);

// A host tensor counts as RP_MEMORY_READBACK, and is no image.
RP_API rp_memory rp_tensor_memory(const rp_tensor *tensor);
RP_API bool rp_tensor_is_image(const rp_tensor *tensor);

// These two copy `size` bytes at byte `offset` of any tensor. They wait for the submitted work that
// the copy depends on, and return when it is done. For RP_MEMORY_DEVICE each call sets up a
// transfer, so in a loop, record a copy from or to a mapped tensor instead.
RP_API rp_status rp_tensor_write(rp_tensor *tensor, size_t offset, const void *data, size_t size);
RP_API rp_status rp_tensor_read(rp_tensor *tensor, size_t offset, void *data, size_t size);

#ifdef __cplusplus
}
#endif

#endif
