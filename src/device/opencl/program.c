// Creating the OpenCL programs of kernels, from source or from the cache.
#include <string.h>

#include "base/budget.h"
#include "base/memory.h"
#include "device/opencl/opencl.h"

// A cached kernel is its signature and then its binary. Returns false if the driver does not take
// it.
static bool load_binary(const rp_opencl_device *device, rp_opencl_kernel *kernel,
                        const rp_compilation *compilation)
{
    if (compilation->cached_size <= sizeof kernel->signature)
        return false;
    rp_opencl_signature signature;
    memcpy(&signature, compilation->cached, sizeof signature);
    uint32_t unit =
        rp_opencl_passes_offsets(device) ? device->base.info.limits.binding_alignment : 0;
    if (signature.offset_unit != unit)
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
    kernel->signature = signature;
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

// A kernel that needs many registers runs only in smaller groups than the device's limit.
static rp_status check_registers(const rp_opencl_device *device, const rp_opencl_kernel *kernel,
                                 uint32_t *out_group_limit)
{
    if (device->base.quirks & RP_QUIRK_IGNORE_KERNEL_GROUP_LIMIT)
        return RP_OK;
    cl_int error;
    cl_kernel handle = device->cl->clCreateKernel(kernel->program, kernel->signature.entry, &error);
    RP_TRY(rp_opencl_check(error, "clCreateKernel"));
    size_t most;
    rp_status status = CL_CALL(device->cl, clGetKernelWorkGroupInfo, handle, device->id,
                               CL_KERNEL_WORK_GROUP_SIZE, sizeof most, &most, NULL);
    device->cl->clReleaseKernel(handle);

    const uint32_t *size = kernel->signature.info.group_size;
    if (status != RP_OK || size[0] * size[1] * size[2] <= most)
        return status;
    *out_group_limit = (uint32_t)most;
    return rp_fail(RP_ERROR_LIMIT,
                   "its workgroup is %ux%ux%u, but it needs so many registers that the device "
                   "allows it %zu invocations",
                   size[0], size[1], size[2], most);
}

static rp_status compile(const rp_opencl_device *device, rp_opencl_kernel *kernel,
                         rp_compilation *compilation)
{
    bool has_twin = !compilation->code->opencl && compilation->code->spirv;
    if (has_twin)
        RP_TRY(rp_opencl_signature_from_spirv(kernel, compilation));
    if (!has_twin || !rp_opencl_passes_offsets(device))
        RP_TRY(rp_opencl_build(device, compilation, "\n", &kernel->program));
    if (!has_twin)
        RP_TRY(rp_opencl_signature_from_program(kernel, compilation));
    if (rp_opencl_passes_offsets(device)) {
        rp_opencl_destroy_kernel(&kernel->base);
        RP_TRY(rp_opencl_build_wrapped(device, compilation, &kernel->signature, &kernel->program));
    }
    return check_registers(device, kernel, &compilation->group_limit);
}

static rp_status create(rp_kernel *base, rp_compilation *compilation)
{
    rp_opencl_kernel *kernel = (rp_opencl_kernel *)base;
    const rp_opencl_device *device = (const rp_opencl_device *)base->device;
    rp_kernel_choose_group(base->device, &compilation->options, base->info.group_size);
    RP_TRY(rp_kernel_check_limits(base->device, &base->info));

    compilation->used_cached = load_binary(device, kernel, compilation);
    if (!compilation->used_cached) {
        RP_TRY(compile(device, kernel, compilation));
        if (compilation->wants_result)
            export_binary(device, kernel, compilation);
    }
    base->info = kernel->signature.info;
    base->parameter_alignment = kernel->signature.parameter_alignment;
    memcpy(base->formats, kernel->signature.formats, sizeof base->formats);
    return rp_kernel_check_limits(base->device, &base->info);
}

rp_status rp_opencl_create_kernel(rp_kernel *base, rp_compilation *compilation)
{
    static rp_mutex lock = RP_MUTEX_INITIALIZER;
    if (!(base->device->quirks & RP_QUIRK_COMPILE_SERIALLY))
        return create(base, compilation);
    RP_TRY(rp_budget_lock(&lock));
    rp_status status = create(base, compilation);
    rp_mutex_unlock(&lock);
    return status;
}

void rp_opencl_destroy_kernel(rp_kernel *base)
{
    rp_opencl_kernel *kernel = (rp_opencl_kernel *)base;
    const rp_opencl_api *cl = ((const rp_opencl_device *)base->device)->cl;
    while (kernel->spare_count)
        cl->clReleaseKernel(kernel->spares[--kernel->spare_count]);
    rp_free(kernel->spares);
    if (kernel->program)
        cl->clReleaseProgram(kernel->program);
    kernel->spares = NULL;
    kernel->program = NULL;
}

rp_status rp_opencl_take_object(rp_opencl_kernel *kernel, cl_kernel *out_object)
{
    rp_opencl_device *device = (rp_opencl_device *)kernel->base.device;
    rp_mutex_lock(&device->base.lock);
    *out_object = kernel->spare_count ? kernel->spares[--kernel->spare_count] : NULL;
    bool has_room = *out_object || rp_reserve(&kernel->spares, &kernel->spare_capacity,
                                              ++kernel->made_count, sizeof(cl_kernel));
    rp_mutex_unlock(&device->base.lock);
    if (*out_object || !has_room)
        return has_room ? RP_OK : RP_ERROR_MEMORY;
    cl_int error;
    *out_object = device->cl->clCreateKernel(kernel->program, kernel->signature.entry, &error);
    return rp_opencl_check(error, "clCreateKernel");
}

// Some drivers keep an argument's memory alive. A buffer can be replaced by NULL, but an image
// cannot. Returns whether the object is free of both.
static bool clear_arguments(const rp_opencl_api *cl, const rp_opencl_signature *signature,
                            cl_kernel object)
{
    for (cl_uint i = 0; i < signature->argument_count; i++) {
        rp_opencl_argument_kind kind = signature->arguments[i].kind;
        if (kind == RP_ARGUMENT_IMAGE ||
            (kind == RP_ARGUMENT_BUFFER &&
             cl->clSetKernelArg(object, i, sizeof(cl_mem), &(cl_mem){NULL}) != CL_SUCCESS))
            return false;
    }
    return true;
}

void rp_opencl_give_back_object(rp_opencl_kernel *kernel, cl_kernel object)
{
    rp_opencl_device *device = (rp_opencl_device *)kernel->base.device;
    bool is_kept = !device->base.lost && clear_arguments(device->cl, &kernel->signature, object);
    rp_mutex_lock(&device->base.lock);
    if (is_kept)
        kernel->spares[kernel->spare_count++] = object;
    else
        kernel->made_count--;
    rp_mutex_unlock(&device->base.lock);
    if (!is_kept)
        device->cl->clReleaseKernel(object);
}
