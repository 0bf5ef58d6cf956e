// Kernels as programs, built from source or loaded from the cache.
#include <string.h>

#include "base/memory.h"
#include "device/opencl/opencl.h"

// A cached kernel is its signature and then its binary. False if the driver does not take it.
static bool load_binary(const rp_opencl_device *device, rp_opencl_kernel *kernel,
                        const rp_compilation *compilation)
{
    if (compilation->cached_size <= sizeof kernel->signature)
        return false;
    const unsigned char *binary =
        (const unsigned char *)compilation->cached + sizeof kernel->signature;
    size_t size = compilation->cached_size - sizeof kernel->signature;
    cl_int error;
    cl_program program = device->cl->clCreateProgramWithBinary(device->context, 1, &device->id,
                                                               &size, &binary, NULL, &error);
    if (error)
        return false;
    if (device->cl->clBuildProgram(program, 1, &device->id, "", NULL, NULL) != CL_SUCCESS) {
        device->cl->clReleaseProgram(program);
        return false;
    }
    kernel->program = program;
    memcpy(&kernel->signature, compilation->cached, sizeof kernel->signature);
    return true;
}

// In an adopted context of several devices the driver refuses the first query, and nothing is kept.
static void export_binary(const rp_opencl_device *device, const rp_opencl_kernel *kernel,
                          rp_compilation *compilation)
{
    const rp_opencl_api *cl = device->cl;
    size_t size;
    if (cl->clGetProgramInfo(kernel->program, CL_PROGRAM_BINARY_SIZES, sizeof size, &size, NULL) ||
        !size)
        return;
    unsigned char *data = rp_alloc(sizeof kernel->signature + size, 1);
    if (!data)
        return;
    memcpy(data, &kernel->signature, sizeof kernel->signature);
    unsigned char *binary = data + sizeof kernel->signature;
    if (cl->clGetProgramInfo(kernel->program, CL_PROGRAM_BINARIES, sizeof binary, &binary, NULL)) {
        rp_free(data);
        return;
    }
    compilation->result = data;
    compilation->result_size = sizeof kernel->signature + size;
}

rp_status rp_opencl_create_kernel(rp_kernel *base, rp_compilation *compilation)
{
    rp_opencl_kernel *kernel = (rp_opencl_kernel *)base;
    const rp_opencl_device *device = (const rp_opencl_device *)base->device;
    rp_kernel_choose_group(base->device, &compilation->options, base->info.group_size);
    RP_TRY(rp_kernel_check_limits(base->device, &base->info));

    compilation->used_cached = load_binary(device, kernel, compilation);
    if (!compilation->used_cached) {
        RP_TRY(rp_opencl_build(device, compilation, "\n", &kernel->program));
        RP_TRY(rp_opencl_read_signature(kernel, compilation));
        if (compilation->wants_result)
            export_binary(device, kernel, compilation);
    }
    base->info = kernel->signature.info;
    base->parameter_alignment = kernel->signature.parameter_alignment;
    return rp_kernel_check_limits(base->device, &base->info);
}

void rp_opencl_destroy_kernel(rp_kernel *base)
{
    const rp_opencl_kernel *kernel = (const rp_opencl_kernel *)base;
    if (kernel->program)
        ((const rp_opencl_device *)base->device)->cl->clReleaseProgram(kernel->program);
}
