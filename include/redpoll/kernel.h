// Kernels: code compiled for one device. A kernel never changes, and every call is thread-safe.
#ifndef REDPOLL_KERNEL_H
#define REDPOLL_KERNEL_H

#include <stddef.h>
#include <stdint.h>

#include "redpoll/device.h"
#include "redpoll/status.h"
#include "redpoll/tensor.h"

#ifdef __cplusplus
extern "C" {
#endif

// One kernel in one or more forms; a device takes the one that it can run. CMake's
// redpoll_add_kernel() defines one of these from a source file. Set `size` to
// sizeof(rp_kernel_code).
typedef struct rp_kernel_code {
    size_t size;
    const char *name;      // For messages. May be NULL.
    const uint32_t *spirv; // For Vulkan. Its bindings are in set 0 and count up from 0.
    size_t spirv_size;     // In bytes.
    const char *portable;  // For OpenCL: source in the portable dialect, without the prelude.
    const char *opencl;    // For OpenCL: plain OpenCL C.
    const char *entry;     // Which function to run, if there are several.
} rp_kernel_code;

// Set `size` to sizeof(rp_kernel_options). Zero means the default in every other field.
typedef struct rp_kernel_options {
    size_t size;
    // The size of the workgroup. The default is what the code declares, or else 64 x 1 x 1, or
    // fewer if the device's limit, or the driver's for this kernel, is lower.
    uint32_t group_size[3];
    // Specialisation constants 0, 1, ...: 32 bits each, an integer or a float.
    const void *constants;
    size_t constant_count;
    // Demands full subgroups of this size. The device must have RP_FEATURE_SUBGROUP_SIZE_CONTROL.
    uint32_t subgroup_size;
    // NULL, or the type in which each constant is given. RP_INT32, RP_UINT32 and RP_FLOAT32 are
    // converted to the type that the code declares, and refused if that is an integer that cannot
    // hold them. RP_DTYPE_UNKNOWN passes the bits as they are.
    const rp_dtype *constant_types;
} rp_kernel_options;

typedef struct rp_kernel rp_kernel;

// Checks the code against the device, and compiles it. Threads compile in parallel; asking again
// for a kernel that is alive just adds a reference. `options` may be NULL. Fails with
// RP_ERROR_FORMAT for bad code, RP_ERROR_UNSUPPORTED for a feature that the device lacks, and
// RP_ERROR_LIMIT for a limit that it passes.
RP_API rp_status rp_kernel_create(rp_device *device, const rp_kernel_code *code,
                                  const rp_kernel_options *options, rp_kernel **out_kernel);

// Adds a reference and returns `kernel`. Both calls accept NULL.
RP_API rp_kernel *rp_kernel_retain(rp_kernel *kernel);
RP_API void rp_kernel_release(rp_kernel *kernel);

#define RP_MAX_BINDINGS 32
#define RP_MAX_PARAMETER_BYTES 256

// Bits that say what a kernel declares of a binding.
typedef enum rp_access {
    RP_ACCESS_READ = 0x1,
    RP_ACCESS_WRITE = 0x2,
    RP_ACCESS_IMAGE = 0x4,
} rp_access;

// Later versions may add fields at the end.
typedef struct rp_kernel_info {
    uint32_t group_size[3];
    uint32_t shared_bytes;
    uint32_t parameter_bytes;
    uint32_t binding_count;
    uint8_t access[RP_MAX_BINDINGS]; // Bits of rp_access.
    // The rp_dtype of the scalars in each buffer. It is RP_DTYPE_UNKNOWN for an image, a struct, an
    // OpenCL typedef, or a buffer that is declared as several types.
    uint8_t binding_types[RP_MAX_BINDINGS];
    // The rp_dtype of the scalar that starts at each byte of the parameters, or RP_DTYPE_UNKNOWN.
    // OpenCL does not tell whether a struct's integers have a sign, so those may be given as
    // signed.
    uint8_t parameter_types[RP_MAX_PARAMETER_BYTES];
} rp_kernel_info;

// Describes the kernel. The struct is valid as long as the kernel is.
RP_API const rp_kernel_info *rp_kernel_get_info(const rp_kernel *kernel);

// The static text that turns the portable dialect into GLSL or OpenCL C when put before it, or
// NULL for any other API.
RP_API const char *rp_kernel_prelude(rp_api api);

#ifdef __cplusplus
}
#endif

#endif
