// Finding the size and the scalars of a kernel argument's type, of which OpenCL gives only the
// name.
#ifndef RP_DEVICE_OPENCL_LAYOUT_H
#define RP_DEVICE_OPENCL_LAYOUT_H

#include "device/opencl/opencl.h"

typedef struct rp_opencl_layout {
    cl_uint size;
    cl_uint alignment;
    uint8_t types[RP_MAX_PARAMETER_BYTES]; // As rp_kernel_info.parameter_types.
} rp_opencl_layout;

// The scalars of a built-in type, or of a pointer to one. RP_DTYPE_UNKNOWN for any other.
rp_dtype rp_opencl_scalar_type(const char *type);

// Finds a type's layout. For a type that the source itself defines, this builds the source once
// more.
rp_status rp_opencl_find_layout(const rp_opencl_device *device, const rp_compilation *compilation,
                                const char *type, rp_opencl_layout *out_layout);

#endif
