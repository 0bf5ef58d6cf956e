// Sharing a device with an application's own Vulkan or OpenCL code, and importing its memory.
//
// Handles are untyped here so that this header needs neither API's. Redpoll orders only the work
// that it knows of: order your own against it with events, or record it as a native command.
#ifndef REDPOLL_INTEROP_H
#define REDPOLL_INTEROP_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "redpoll/device.h"
#include "redpoll/sequence.h"
#include "redpoll/status.h"
#include "redpoll/tensor.h"

#ifdef __cplusplus
extern "C" {
#endif

// Set `size` to sizeof(rp_vulkan_handles).
typedef struct rp_vulkan_handles {
    size_t size;
    void *instance;        // VkInstance
    void *physical_device; // VkPhysicalDevice
    void *device;          // VkDevice
    uint32_t api_version;  // The version that the instance was created with. 0 means 1.0.
    uint32_t queue_family;
    // Redpoll submits to `queue_count` queues (0 means 1) of that family, from `first_queue` on.
    // Do not submit to them yourself while it has unfinished work.
    uint32_t first_queue;
    uint32_t queue_count;
    // Bits of rp_feature for what the device was created with. Kernels may use no more.
    uint32_t features;
} rp_vulkan_handles;

// Set `size` to sizeof(rp_opencl_handles).
typedef struct rp_opencl_handles {
    size_t size;
    void *context;        // cl_context
    void *device;         // cl_device_id
    uint32_t queue_count; // How many queues Redpoll creates. 0 means 1.
    // The OpenCL library that these handles came from. The default is as for rp_device_options.
    const char *library;
} rp_opencl_handles;

// These two make a device from the application's handles. It gets a spec of its own, by which
// sessions can share it. The Vulkan handles must outlive the device and everything that is made on
// it. The OpenCL context is retained.
RP_API rp_status rp_device_adopt_vulkan(const rp_vulkan_handles *handles, rp_device **out_device);
RP_API rp_status rp_device_adopt_opencl(const rp_opencl_handles *handles, rp_device **out_device);

// The handles behind a device, valid as long as it is, or NULL if it is of the other API.
RP_API const rp_vulkan_handles *rp_device_get_vulkan(const rp_device *device);
RP_API const rp_opencl_handles *rp_device_get_opencl(const rp_device *device);

// A device tensor's VkBuffer, VkImage (always in VK_IMAGE_LAYOUT_GENERAL) or cl_mem; else 0.
RP_API uint64_t rp_tensor_handle(const rp_tensor *tensor);

typedef enum rp_import_kind {
    RP_IMPORT_HOST = 1, // Host memory at `data`.
    // A descriptor that mmap() accepts: a dma-buf from a camera or a decoder, or a memfd.
    RP_IMPORT_DMA_BUF = 2,
    // A descriptor that Vulkan exported, on the same GPU and driver, from memory that is not
    // dedicated to one resource. It can be imported only into Vulkan.
    RP_IMPORT_OPAQUE_FD = 3,
    // A cl_mem of the device's context, or a VkBuffer of its VkDevice that is bound to memory and
    // has storage, transfer-source and transfer-destination usage.
    RP_IMPORT_BUFFER = 4,
} rp_import_kind;

// Set `size` to sizeof(rp_import), and one of `data`, `descriptor` and `buffer`, as `kind` says.
typedef struct rp_import {
    size_t size;
    rp_import_kind kind;
    int descriptor; // It is duplicated, so the caller may close it.
    void *data;
    uint64_t buffer;
    size_t byte_count; // The size of the whole memory. For an opaque descriptor it must be exact.
    size_t offset;     // Where the tensor starts in it. For a buffer this must be 0.
    uint32_t vulkan_memory_type; // The index of the type that an opaque descriptor was made with.
    bool is_read_only; // Nothing may write the tensor. Set it if the memory cannot be written.
    // Optional. Once an import has succeeded, this is called, on any thread, when Redpoll has
    // finished with the memory. That may be long after the caller has released the tensor, since
    // sequences and sessions keep the tensors that they have recorded.
    void (*release)(void *user_data);
    void *user_data;
} rp_import;

// Creates a device tensor over the application's memory. The caller owns one reference. All work
// sees what the memory holds when that work starts, and what it writes is there when it has
// finished. So import each of a camera's buffers once, and use its tensor for every frame.
//
// Where the driver cannot use the memory in place, each submission copies it, and the tensor
// behaves in the same way. The last two kinds cannot be copied, and are then RP_ERROR_UNSUPPORTED.
// They must also have room to round the tensor up to 4 bytes, which a kernel may overwrite.
RP_API rp_status rp_device_import_tensor(rp_device *device, const rp_import *memory, rp_dtype dtype,
                                         size_t rank, const int64_t *shape, rp_tensor **out_tensor);

// Why an imported tensor's memory is copied, or NULL if it is not. The string is static.
RP_API const char *rp_tensor_copy_reason(const rp_tensor *tensor);

// A recorder adds the application's compute or transfer commands to `target`, which is a
// VkCommandBuffer or a cl_command_queue. It may be called on any thread, for any submission, and
// must not wait for Redpoll.
typedef void (*rp_native_recorder)(void *user_data, void *target);

// Set `size` to sizeof(rp_native_command).
typedef struct rp_native_command {
    size_t size;
    rp_native_recorder record;
    void *user_data; // It must outlive the sequence's commands and its work in flight.
    const rp_range *reads;
    size_t read_count;
    const rp_range *writes;
    size_t write_count;
} rp_native_command;

// Appends the application's own commands, which are ordered by the ranges that they declare.
RP_API rp_status rp_sequence_native(rp_sequence *sequence, const rp_native_command *command);

#ifdef __cplusplus
}
#endif

#endif
