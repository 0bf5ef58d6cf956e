#include "device/opencl/api.h"

#include <string.h>

#include "base/numbers.h"
#include "base/os/dynlib.h"
#include "device/driver.h"

#if UINTPTR_MAX > UINT32_MAX
#define ANDROID_LIB "lib64"
#else
#define ANDROID_LIB "lib"
#endif

static const char *const library_names[] = {
    "libOpenCL.so.1",
    "libOpenCL.so",
    "libGLES_mali.so",
    "libmali.so",
    "libPVROCL.so",
    "libOpenCL-pixel.so",
    "/system/vendor/" ANDROID_LIB "/libOpenCL.so",
    "/system/vendor/" ANDROID_LIB "/egl/libGLES_mali.so",
    "/system/vendor/" ANDROID_LIB "/libPVROCL.so",
    "/system/vendor/" ANDROID_LIB "/libOpenCL-pixel.so",
    "/system/" ANDROID_LIB "/libOpenCL.so",
    "/system/" ANDROID_LIB "/egl/libGLES_mali.so",
    "/system/" ANDROID_LIB "/libPVROCL.so",
    "/system/" ANDROID_LIB "/libOpenCL-pixel.so",
    NULL,
};

// clang-format off
#define ENTRY(function) {#function, offsetof(rp_opencl_api, function)}
// clang-format on

static const struct {
    const char *name;
    size_t offset;
} entries[] = {
    ENTRY(clGetPlatformIDs), // First, as the one to name if a library has no OpenCL at all.
    ENTRY(clBuildProgram),
    ENTRY(clCreateBuffer),
    ENTRY(clCreateCommandQueue),
    ENTRY(clCreateContext),
    ENTRY(clCreateImage),
    ENTRY(clCreateKernel),
    ENTRY(clCreateProgramWithBinary),
    ENTRY(clCreateProgramWithSource),
    ENTRY(clCreateSubBuffer),
    ENTRY(clEnqueueCopyBuffer),
    ENTRY(clEnqueueCopyBufferToImage),
    ENTRY(clEnqueueCopyImage),
    ENTRY(clEnqueueCopyImageToBuffer),
    ENTRY(clEnqueueFillBuffer),
    ENTRY(clEnqueueMapBuffer),
    ENTRY(clEnqueueMarkerWithWaitList),
    ENTRY(clEnqueueNDRangeKernel),
    ENTRY(clEnqueueReadBuffer),
    ENTRY(clEnqueueUnmapMemObject),
    ENTRY(clEnqueueWriteBuffer),
    ENTRY(clFinish),
    ENTRY(clFlush),
    ENTRY(clGetDeviceIDs),
    ENTRY(clGetDeviceInfo),
    ENTRY(clGetEventProfilingInfo),
    ENTRY(clGetKernelArgInfo),
    ENTRY(clGetKernelInfo),
    ENTRY(clGetKernelWorkGroupInfo),
    ENTRY(clGetPlatformInfo),
    ENTRY(clGetProgramBuildInfo),
    ENTRY(clGetProgramInfo),
    ENTRY(clReleaseCommandQueue),
    ENTRY(clReleaseContext),
    ENTRY(clReleaseEvent),
    ENTRY(clReleaseKernel),
    ENTRY(clReleaseMemObject),
    ENTRY(clReleaseProgram),
    ENTRY(clRetainContext),
    ENTRY(clSetKernelArg),
    ENTRY(clWaitForEvents),
};

typedef void *(*pointer_loader)(const char *name);

// The library of Google's Pixel phones must be switched on, and then hands out its own functions.
static pointer_loader find_pixel_loader(void *library)
{
    void *symbols[] = {rp_dynlib_find(library, "enableOpenCL"),
                       rp_dynlib_find(library, "loadOpenCLPointer")};
    if (!symbols[0] || !symbols[1])
        return NULL;
    void (*enable)(void);
    pointer_loader loader;
    memcpy(&enable, &symbols[0], sizeof enable);
    memcpy(&loader, &symbols[1], sizeof loader);
    enable();
    return loader;
}

// Returns the name of a function that is missing, or NULL.
static const char *find_functions(void *library, rp_opencl_api *cl)
{
    pointer_loader loader = find_pixel_loader(library);
    for (size_t i = 0; i < RP_COUNT_OF(entries); i++) {
        void *function =
            loader ? loader(entries[i].name) : rp_dynlib_find(library, entries[i].name);
        if (!function)
            return entries[i].name;
        memcpy((char *)cl + entries[i].offset, &function, sizeof function);
    }
    return NULL;
}

static const char *find_missing(void *library)
{
    rp_opencl_api cl;
    return find_functions(library, &cl);
}

// What the process has comes first, so that a preloaded tool such as Oclgrind sees the calls.
const rp_library_search rp_opencl_library = {"REDPOLL_OPENCL_LIBRARY", library_names, true,
                                             find_missing};

rp_status rp_opencl_load(const char *path, rp_opencl_api *cl)
{
    void *library;
    RP_TRY(rp_library_open(&rp_opencl_library, path, &library));
    find_functions(library, cl);
    return RP_OK;
}

rp_status rp_opencl_check(cl_int error, const char *call)
{
    static const struct {
        cl_int error;
        rp_status status;
        const char *meaning;
    } failures[] = {
        {CL_OUT_OF_HOST_MEMORY, RP_ERROR_MEMORY, "out of host memory"},
        {CL_MEM_OBJECT_ALLOCATION_FAILURE, RP_ERROR_MEMORY, "out of device memory"},
        {CL_MAP_FAILURE, RP_ERROR_MEMORY, "the memory cannot be mapped"},
        {CL_OUT_OF_RESOURCES, RP_ERROR_DEVICE, "the device ran out of resources, or faulted"},
        {CL_DEVICE_NOT_AVAILABLE, RP_ERROR_NO_DEVICE, "the device is not available"},
        {CL_COMPILER_NOT_AVAILABLE, RP_ERROR_UNSUPPORTED, "the driver has no compiler"},
        {CL_IMAGE_FORMAT_NOT_SUPPORTED, RP_ERROR_UNSUPPORTED, "the format is not supported"},
        {CL_INVALID_WORK_GROUP_SIZE, RP_ERROR_LIMIT, "the workgroup is too large for the kernel"},
        {CL_INVALID_ARG_SIZE, RP_ERROR_ARGUMENT, "an argument has the wrong size"},
        {CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST, RP_ERROR_DEVICE_LOST, "a command failed"},
    };
    if (error == CL_SUCCESS)
        return RP_OK;
    for (size_t i = 0; i < RP_COUNT_OF(failures); i++) {
        if (failures[i].error == error)
            return rp_fail(failures[i].status, "%s: %s", call, failures[i].meaning);
    }
    return rp_fail(RP_ERROR_DEVICE, "%s failed with error %d", call, error);
}
