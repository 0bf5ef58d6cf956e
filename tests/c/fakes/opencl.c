// A fake OpenCL library, around the system's loader. It hands out its functions as the library of a
// Pixel phone does. To a loader it is a driver with no platform.
#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl_icd.h>
#include <stdio.h>
#include <string.h>

#include "fake.h"

static cl_icd_dispatch real;

// As Qualcomm's drivers do.
static cl_int give_long_version(size_t size, char *value, size_t *out_size)
{
    char text[400];
    snprintf(text, sizeof text, "build 1234\nbranch %0300d", 0);
    if (out_size)
        *out_size = strlen(text) + 1;
    if (value && size <= strlen(text))
        return CL_INVALID_VALUE;
    if (value)
        memcpy(value, text, strlen(text) + 1);
    return CL_SUCCESS;
}

static cl_int get_device_info(cl_device_id device, cl_device_info what, size_t size, void *value,
                              size_t *out_size)
{
    if (what == CL_DRIVER_VERSION && has_fault("wordy"))
        return give_long_version(size, value, out_size);
    cl_int error = real.clGetDeviceInfo(device, what, size, value, out_size);
    if (error || !value || has_fault("board"))
        return error;
    if (what == CL_DEVICE_TYPE)
        *(cl_device_type *)value = CL_DEVICE_TYPE_GPU;
    if (what == CL_DEVICE_VERSION && has_fault("old"))
        snprintf(value, size, "OpenCL 1.1 Mesa");
    if (what == CL_DEVICE_VERSION && has_fault("beignet"))
        snprintf(value, size, "OpenCL 1.2 beignet 1.3");
    if (what == CL_DEVICE_COMPILER_AVAILABLE && has_fault("uncompiled"))
        *(cl_bool *)value = CL_FALSE;
    return error;
}

// The device's own limit stays as it is.
enum {
    CROWDED_GROUP_SIZE = 24
};

static cl_int get_group_info(cl_kernel kernel, cl_device_id device, cl_kernel_work_group_info what,
                             size_t size, void *value, size_t *out_size)
{
    cl_int error = real.clGetKernelWorkGroupInfo(kernel, device, what, size, value, out_size);
    if (!error && what == CL_KERNEL_WORK_GROUP_SIZE && has_fault("crowded"))
        *(size_t *)value = CROWDED_GROUP_SIZE;
    return error;
}

static cl_int wait_for(cl_uint count, const cl_event *events)
{
    misbehave("running");
    cl_int error = real.clWaitForEvents(count, events);
    return has_fault("lost") ? CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST : error;
}

static cl_mem create_buffer(cl_context context, cl_mem_flags flags, size_t size, void *host,
                            cl_int *error)
{
    require_at_most("max_allocation_bytes", size);
    return real.clCreateBuffer(context, flags, size, host, error);
}

static cl_mem create_sub_buffer(cl_mem buffer, cl_mem_flags flags, cl_buffer_create_type type,
                                const void *region, cl_int *error)
{
    size_t origin = ((const cl_buffer_region *)region)->origin;
    if (origin % board_value("storage_buffer_offset_alignment", 1) == 0)
        return real.clCreateSubBuffer(buffer, flags, type, region, error);
    *error = CL_MISALIGNED_SUB_BUFFER_OFFSET;
    return NULL;
}

// A type that the board lacks fails the build.
static cl_program create_program(cl_context context, cl_uint count, const char **texts,
                                 const size_t *lengths, cl_int *error)
{
    const char *all[16] = {
        "#pragma clang diagnostic ignored \"-Wmacro-redefined\"\n",
        board_value("int64", true) ? "\n" : "#define long absent\n#define ulong absent\n",
        board_value("fp64", true) ? "\n" : "#define double absent\n"};
    size_t all_lengths[16] = {0};
    for (cl_uint i = 0; i < count; i++) {
        all[3 + i] = texts[i];
        all_lengths[3 + i] = lengths ? lengths[i] : 0;
    }
    return real.clCreateProgramWithSource(context, 3 + count, all, all_lengths, error);
}

static cl_int set_argument(cl_kernel kernel, cl_uint index, size_t size, const void *value)
{
    // All but one of the arguments are pointers, here of this machine's size.
    cl_uint count = 1;
    real.clGetKernelInfo(kernel, CL_KERNEL_NUM_ARGS, sizeof count, &count, NULL);
    require_at_most("max_kernel_argument_bytes", size + (count - 1) * sizeof(cl_mem));
    return real.clSetKernelArg(kernel, index, size, value);
}

static cl_int enqueue_kernel(cl_command_queue queue, cl_kernel kernel, cl_uint rank,
                             const size_t *offset, const size_t *global, const size_t *local,
                             cl_uint count, const cl_event *events, cl_event *out_event)
{
    size_t invocations = 1;
    for (cl_uint axis = 0; axis < rank; axis++)
        invocations *= local[axis];
    require_at_most("max_workgroup_invocations", invocations);
    if (has_fault("crowded") && invocations > CROWDED_GROUP_SIZE)
        return CL_INVALID_WORK_GROUP_SIZE;
    cl_ulong shared = 0;
    real.clGetKernelWorkGroupInfo(kernel, NULL, CL_KERNEL_LOCAL_MEM_SIZE, sizeof shared, &shared,
                                  NULL);
    require_at_most("shared_memory_bytes", shared);
    return real.clEnqueueNDRangeKernel(queue, kernel, rank, offset, global, local, count, events,
                                       out_event);
}

EXPORTED void enableOpenCL(void);
EXPORTED function loadOpenCLPointer(const char *name);

void enableOpenCL(void)
{
}

function loadOpenCLPointer(const char *name)
{
    static const hook hooks[] = {
        HOOK(clCreateBuffer, create_buffer),
        HOOK(clCreateProgramWithSource, create_program),
        HOOK(clCreateSubBuffer, create_sub_buffer),
        HOOK(clEnqueueNDRangeKernel, enqueue_kernel),
        HOOK(clGetDeviceInfo, get_device_info),
        HOOK(clGetKernelInfo, NULL),
        HOOK(clGetKernelWorkGroupInfo, get_group_info),
        HOOK(clSetKernelArg, set_argument),
        HOOK(clWaitForEvents, wait_for),
        {0},
    };
    return intercept(hooks, name, find_function("libOpenCL.so.1", name));
}

EXPORTED void *clGetExtensionFunctionAddress(const char *name)
{
    (void)name;
    misbehave("listing");
    return NULL;
}
