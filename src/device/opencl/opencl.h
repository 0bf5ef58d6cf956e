// What the files of the OpenCL driver share.
#ifndef RP_DEVICE_OPENCL_OPENCL_H
#define RP_DEVICE_OPENCL_OPENCL_H

#include "device/opencl/api.h"
#include "device/recording.h"

enum {
    RP_OPENCL_MAX_ARGUMENTS = 96,
    RP_OPENCL_MAX_NAME = 128,
};

// What is kept of a listed device beside its rp_device_info.
typedef struct rp_opencl_listing {
    cl_device_id id;
    uint32_t quirks;
} rp_opencl_listing;

typedef struct rp_opencl_platform {
    rp_platform base;
    rp_opencl_api cl;
    char *library; // The library that the caller named, or NULL.
    const struct rp_profile *profile;
    // One for each of `base.devices`, over all of OpenCL's own platforms.
    rp_opencl_listing *listings;
    size_t listing_capacity;
    size_t device_capacity;
} rp_opencl_platform;

typedef struct rp_opencl_device {
    rp_device base;
    rp_opencl_platform *platform;
    const rp_opencl_api *cl;
    cl_device_id id;
    cl_context context;
    rp_opencl_handles handles;
    cl_command_queue queues[RP_MAX_QUEUES]; // Each runs its commands in order.
    // This is for commands that must not wait behind those queues.
    cl_command_queue service_queue;
    rp_mutex mirror_lock; // It is held while a batch takes its turn with mirrors: see batch.c.
} rp_opencl_device;

// OpenCL 1.2 lets no kernel use a buffer that is mapped, so the host sees a mirror. Where memory is
// unified, the buffer is made over the mirror, and a driver that can skips the copies between them.
typedef struct rp_opencl_buffer {
    rp_buffer base;
    cl_mem memory;
    cl_mem pinned;     // The buffer that is mapped as the mirror, if memory is not unified.
    void *host_memory; // The allocation that holds the mirror, if memory is unified.
    // The end of the latest batch that used the mirror, if there are several queues.
    cl_event last_use;
} rp_opencl_buffer;

typedef enum rp_opencl_argument_kind {
    RP_ARGUMENT_BUFFER,
    RP_ARGUMENT_IMAGE,
    RP_ARGUMENT_VALUE,  // Bytes of the parameters.
    RP_ARGUMENT_LOCAL,  // Local memory, whose size is a uint32 of the parameters.
    RP_ARGUMENT_UNUSED, // An int that stands in for the dialect's parameters.
} rp_opencl_argument_kind;

typedef struct rp_opencl_argument {
    rp_opencl_argument_kind kind;
    uint32_t binding;
    uint32_t offset; // Where its bytes start in the parameters.
    uint32_t size;
    // The type that a wrapper declares for it. For a buffer, this is its address space.
    char type[RP_OPENCL_MAX_NAME];
} rp_opencl_argument;

// A driver cannot describe a program that it loaded as a binary, so this is cached beside it.
typedef struct rp_opencl_signature {
    char entry[RP_OPENCL_MAX_NAME];
    rp_kernel_info info;
    uint32_t parameter_alignment;
    rp_pixel_format formats[RP_MAX_BINDINGS];
    uint32_t offset_unit; // The bytes that a wrapper's offsets count, or 0 if there is no wrapper.
    uint32_t argument_count;
    rp_opencl_argument arguments[RP_OPENCL_MAX_ARGUMENTS];
} rp_opencl_signature;

typedef struct rp_opencl_kernel {
    rp_kernel base;
    cl_program program;
    rp_opencl_signature signature;
    // Kernel objects that batches have given back. There is room for all that have been made, so
    // giving one back cannot fail. The device's lock guards these.
    cl_kernel *spares;
    size_t spare_count, spare_capacity, made_count;
} rp_opencl_kernel;

typedef struct rp_opencl_batch {
    rp_batch base;
    // A kernel object for each command, so that a dispatch sets its arguments only once. Commands
    // that repeat their bindings share one, and set their parameters each time.
    cl_kernel *kernels;
    cl_mem *sub_buffers; // There is an entry for each operand.
    cl_event *markers;   // There is one for each timestamp, and then one for the end.
    size_t marker_count;
    cl_event *dispatches; // There is one for each command, in a run with timestamps.
} rp_opencl_batch;

// Whether a binding's offset is a further argument of a kernel that wraps the user's, in place of a
// sub-buffer.
static inline bool rp_opencl_passes_offsets(const rp_opencl_device *device)
{
    return device->base.quirks & RP_QUIRK_NO_SUB_BUFFERS;
}

// platform.c
rp_status rp_opencl_load_platform(const char *path, const char *profile,
                                  rp_opencl_platform **out_platform);
rp_status rp_opencl_discover(const rp_device_options *options, rp_platform **out_platform);
void rp_opencl_forget(rp_platform *base);
rp_status rp_opencl_list_details(const rp_platform *base, size_t index, rp_detail_sink add);

// Adds a device to the platform's list. A device that Redpoll cannot use is listed as denied.
rp_status rp_opencl_add_device(rp_opencl_platform *platform, cl_device_id id);

// memory.c
rp_status rp_opencl_create_buffer(rp_buffer *base);
const char *rp_opencl_import_buffer(rp_buffer *base);
void rp_opencl_destroy_buffer(rp_buffer *base);

// source.c

// Compiles a kernel's source with `suffix` after it. The caller releases the program, even if this
// fails.
rp_status rp_opencl_build(const rp_opencl_device *device, const rp_compilation *compilation,
                          const char *suffix, cl_program *out_program);

// Builds the source with a kernel around it that takes the same arguments and then, for each
// buffer, an offset. That kernel becomes the signature's entry.
rp_status rp_opencl_build_wrapped(const rp_opencl_device *device, const rp_compilation *compilation,
                                  rp_opencl_signature *signature, cl_program *out_program);

// signature.c

// Reads the signature of portable code from the SPIR-V that comes with it, which tells more than a
// driver can, and sooner.
rp_status rp_opencl_signature_from_spirv(rp_opencl_kernel *kernel,
                                         const rp_compilation *compilation);
rp_status rp_opencl_signature_from_program(rp_opencl_kernel *kernel,
                                           const rp_compilation *compilation);

// program.c
rp_status rp_opencl_create_kernel(rp_kernel *base, rp_compilation *compilation);
void rp_opencl_destroy_kernel(rp_kernel *base);

// These lend a batch a kernel object, whose arguments it must all set, and take that back.
rp_status rp_opencl_take_object(rp_opencl_kernel *kernel, cl_kernel *out_object);
void rp_opencl_give_back_object(rp_opencl_kernel *kernel, cl_kernel object);

// batch.c
rp_status rp_opencl_create_batch(rp_batch *base);
void rp_opencl_destroy_batch(rp_batch *base);
rp_status rp_opencl_issue(rp_batch *base, const uint8_t *parameters, bool changed);
rp_status rp_opencl_wait(rp_batch *base);

#endif
