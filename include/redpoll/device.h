// GPUs: listing them, opening one, and what it can do. Every call here is thread-safe.
#ifndef REDPOLL_DEVICE_H
#define REDPOLL_DEVICE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "redpoll/status.h"
#include "redpoll/tensor.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef enum rp_api {
    RP_API_VULKAN = 1,
    RP_API_OPENCL = 2,
} rp_api;

// "vulkan" or "opencl", or NULL for any other value. The string is static.
RP_API const char *rp_api_name(rp_api api);

// The kinds of device, in the order in which "auto" prefers them.
typedef enum rp_device_kind {
    RP_DEVICE_DISCRETE = 1,
    RP_DEVICE_INTEGRATED = 2,
    RP_DEVICE_OTHER = 3,    // A virtual GPU or an accelerator.
    RP_DEVICE_SOFTWARE = 4, // Emulated on the CPU, as by lavapipe and PoCL.
} rp_device_kind;

// "discrete", "integrated", "other" or "software". The string is static.
RP_API const char *rp_device_kind_name(rp_device_kind kind);

// Bits of rp_device_info.features.
typedef enum rp_feature {
    RP_FEATURE_FLOAT16 = 0x1, // Arithmetic. The two storage features cover loads and stores alone.
    RP_FEATURE_FLOAT64 = 0x2,
    RP_FEATURE_INT8 = 0x4,
    RP_FEATURE_INT16 = 0x8,
    RP_FEATURE_INT64 = 0x10,
    RP_FEATURE_STORAGE_8BIT = 0x20,
    RP_FEATURE_STORAGE_16BIT = 0x40,
    RP_FEATURE_SUBGROUP_BASIC = 0x80,
    RP_FEATURE_SUBGROUP_ARITHMETIC = 0x100,
    RP_FEATURE_SUBGROUP_SHUFFLE = 0x200,
    RP_FEATURE_SUBGROUP_SIZE_CONTROL = 0x400, // rp_kernel_options.subgroup_size may be set.
    RP_FEATURE_COOPERATIVE_MATRIX = 0x800,
    RP_FEATURE_DOT_PRODUCT = 0x1000, // Dot products of packed 8-bit integers.
    RP_FEATURE_IMAGES = 0x2000,
    RP_FEATURE_TIMESTAMPS = 0x4000,
    RP_FEATURE_UNIFIED_MEMORY = 0x8000, // RP_MEMORY_SHARED is as fast as RP_MEMORY_DEVICE.
} rp_feature;

// A static name such as "float64", or NULL if `feature` is not one of the bits above.
RP_API const char *rp_feature_name(rp_feature feature);

// This struct and rp_matrix_shape are fixed: a new limit will go at the end of rp_device_info.
typedef struct rp_device_limits {
    uint32_t group_invocations; // The most in one workgroup.
    uint32_t group_size[3];
    uint32_t group_count[3];
    uint32_t shared_bytes;      // The shared memory of one workgroup.
    uint32_t parameter_bytes;   // The push constants of one kernel.
    uint32_t bindings;          // The most that one kernel may have.
    uint32_t binding_alignment; // A binding's offset is a multiple of this power of two.
    uint32_t image_size;        // The greatest width and height.
    uint64_t binding_bytes;
    uint64_t tensor_bytes;
} rp_device_limits;

// A cooperative product of an m x k and a k x n matrix, held by one subgroup.
typedef struct rp_matrix_shape {
    uint32_t m;
    uint32_t n;
    uint32_t k;
    rp_dtype operand;
    rp_dtype sum;
} rp_matrix_shape;

#define RP_MAX_MATRIX_SHAPES 32

// Later versions may add fields at the end.
typedef struct rp_device_info {
    char spec[32];    // What rp_device_open() and sessions take: "vulkan:0".
    char name[256];   // Its maker's name for it.
    char driver[256]; // The driver's name and version.
    rp_api api;
    uint32_t api_major;
    uint32_t api_minor;
    uint32_t api_patch;
    rp_device_kind kind;
    uint32_t vendor_id;
    uint32_t device_id;
    uint64_t memory_bytes;
    uint32_t compute_units; // 0 if the driver does not say.
    uint32_t subgroup_size; // The default one, or 0 if the driver does not say.
    uint32_t min_subgroup_size;
    uint32_t max_subgroup_size;
    // How many queues can run at once. An open device reports how many it was opened with.
    uint32_t queue_count;
    uint32_t features; // Bits of rp_feature.
    rp_device_limits limits;
    uint32_t matrix_shape_count;
    rp_matrix_shape matrix_shapes[RP_MAX_MATRIX_SHAPES];
    char profile[32];       // The device profile that restricts it, or empty.
    char denial[512];       // Why it is on the deny list, or empty.
    char known_faults[512]; // Its driver's faults, each with its source, or empty.
} rp_device_info;

// Lists the device profiles. A profile describes the GPU of a board, such as "rpi4", and can
// restrict any device to that GPU's API version, limits and features. A field is 0 if its value on
// the board is not known. The struct is static, and the result is NULL when `index` is past the
// last.
RP_API const rp_device_info *rp_device_profile_get(size_t index);

typedef struct rp_device_list rp_device_list;

// Lists the devices of both APIs. An API that is missing or broken is not a failure: it adds none.
RP_API rp_status rp_device_list_create(rp_device_list **out_list);

// Accepts NULL. The structs and strings that the list has handed out are freed with it.
RP_API void rp_device_list_release(rp_device_list *list);

// Describes one device, or returns NULL when `index` is past the last.
RP_API const rp_device_info *rp_device_list_get(const rp_device_list *list, size_t index);

// Why `api` has no devices, or NULL if it has some.
RP_API const char *rp_device_list_get_problem(const rp_device_list *list, rp_api api);

typedef struct rp_device rp_device;

// Set `size` to sizeof(rp_device_options). Zero means the default in every other field.
typedef struct rp_device_options {
    size_t size;
    // How many queues to open, up to 16. The default is 1. If the hardware has fewer, the queues
    // share those that it has.
    uint32_t queue_count;
    // Bit N allows Vulkan queue family N. Of those allowed, the first with enough queues is taken.
    uint32_t vulkan_queue_families;
    // Device extensions to enable beside those that Redpoll uses.
    const char *const *vulkan_extensions;
    size_t vulkan_extension_count;
    // The OpenCL library. The default is $REDPOLL_OPENCL_LIBRARY, then the usual names.
    const char *opencl_library;
    // Opens a device that is on the deny list, with a warning, as REDPOLL_ALLOW_DENIED=1 does.
    bool allow_denied;
    // Restricts the device to a board's profile. The default is $REDPOLL_DEVICE_PROFILE, or none.
    const char *device_profile;
} rp_device_options;

// Opens "vulkan:N" or "opencl:N"; "vulkan" or "opencl" for the best of that API; or "auto" (also
// NULL) for the best that is not software. Fails with RP_ERROR_NO_DEVICE and the reason.
//
// With NULL options, all who open a device share one context, sessions included. With options, the
// context is new and gets a spec of its own, by which sessions can share it while it is open.
RP_API rp_status rp_device_open(const char *spec, const rp_device_options *options,
                                rp_device **out_device);

// Adds a reference and returns `device`. Both calls accept NULL. Every object made on a device
// holds a reference to it, so handles may be released in any order.
RP_API rp_device *rp_device_retain(rp_device *device);
RP_API void rp_device_release(rp_device *device);

// Describes the device. The struct is valid as long as the device is.
RP_API const rp_device_info *rp_device_get_info(const rp_device *device);

// Keeps compiled kernels in `folder`, which is created when needed, and reuses those that are
// there; NULL, the default, keeps none. A damaged or unwritable folder costs only time.
RP_API rp_status rp_device_set_cache_folder(rp_device *device, const char *folder);

// Keeps compiled kernels in the user's cache, unless rp_device_set_cache_folder() has been called.
// Sessions make this call. The user's cache is $REDPOLL_CACHE_DIR, and there is none if that is
// empty. By default it is $XDG_CACHE_HOME/redpoll or ~/.cache/redpoll.
RP_API rp_status rp_device_use_user_cache(rp_device *device);

typedef enum rp_counter {
    RP_COUNTER_TENSOR_BYTES = 1,     // The bytes of the tensors that are alive.
    RP_COUNTER_ALLOCATIONS = 2,      // Blocks of memory asked of the driver so far.
    RP_COUNTER_KERNELS_COMPILED = 3, // Kernels that were neither shared nor in the cache folder.
    RP_COUNTER_KERNELS_LOADED = 4,   // Kernels that were found in the cache folder.
} rp_counter;

// Reads one of the device's counters. A counter that this version lacks reads as 0.
RP_API uint64_t rp_device_get_counter(const rp_device *device, rp_counter counter);

#ifdef __cplusplus
}
#endif

#endif
