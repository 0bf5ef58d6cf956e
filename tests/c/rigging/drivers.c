// Every function of Vulkan and OpenCL that we call takes integers and pointers alone, and on a
// 64-bit machine each fills one word. So one stand-in, which passes ten words on, serves them all.
#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>
#include <pthread.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#include <vulkan/vulkan_core.h>

#include "rigging/rigging.h"

#define WORDS word a, word b, word c, word d, word e, word f, word g, word h, word i, word j

typedef void *word;
typedef word (*any_function)(WORDS);

typedef enum trait {
    CANNOT_FAIL = 1 << 0,
    MAKES = 1 << 1,
    DESTROYS = 1 << 2,
    WAITS = 1 << 3, // The work is done even if it fails, since a real loss leaves none running.
    BUILDS = 1 << 4,
    MAKES_EVENT = 1 << 5, // If its ninth argument asks for one.
} trait;

typedef struct habit {
    const char *prefix;
    unsigned traits;
    int argument; // Counted from 1: the handle that it destroys, or where its error code goes.
} habit;

// The first that matches applies.
static const habit habits[] = {
    {"vkCreate", MAKES},
    {"vkAllocateMemory", MAKES},
    {"vkDestroyInstance", CANNOT_FAIL | DESTROYS, 1},
    {"vkDestroyDevice", CANNOT_FAIL | DESTROYS, 1},
    {"vkDestroy", CANNOT_FAIL | DESTROYS, 2},
    {"vkFreeMemory", CANNOT_FAIL | DESTROYS, 2},
    {"vkWaitForFences", WAITS},
    {"vkGetFenceStatus", CANNOT_FAIL}, // Never polled on a software device.
    {"vkGetPipelineCacheData"},
    {"vkGetQueryPoolResults"},
    {"vkGetPhysicalDeviceImageFormatProperties"},
    {"vkGetPhysicalDeviceCooperativeMatrixProperties"},
    {"vkGet", CANNOT_FAIL},
    {"vkCmd", CANNOT_FAIL},
    {"vkUpdate", CANNOT_FAIL},
    {"clCreateBuffer", MAKES, 5},
    {"clCreateSubBuffer", MAKES, 5},
    {"clCreateImage", MAKES, 6},
    {"clCreateContext", MAKES, 6},
    {"clCreateCommandQueue", MAKES, 4},
    {"clCreateKernel", MAKES, 3},
    {"clCreateProgramWithSource", MAKES, 5},
    {"clCreateProgramWithBinary", MAKES, 7},
    {"clEnqueueMapBuffer", 0, 10},
    {"clEnqueueMarker", MAKES},
    {"clEnqueueNDRangeKernel", MAKES_EVENT},
    {"clRetain", MAKES},
    {"clRelease", CANNOT_FAIL | DESTROYS, 1},
    {"clBuildProgram", BUILDS},
    {"clWaitForEvents", WAITS},
    {"clFinish", WAITS},
    {""},
};

typedef struct hook {
    const char *name;
    const habit *habit;
    _Atomic any_function real;
} hook;

enum {
    MOST_HOOKS = 140,
    MOST_SOURCE_PARTS = 8,
};

driver_rigging rigged_drivers;
static hook hooks[MOST_HOOKS];

void fail_driver_call(long number, const char *only, driver_fault fault)
{
    mend_drivers();
    rigged_drivers.fault = fault;
    rigged_drivers.only = only;
    rigged_drivers.calls_left = number;
}

void mend_drivers(void)
{
    rigged_drivers.calls_left = 0;
    rigged_drivers.victim = NULL;
    rigged_drivers.is_lost = rigged_drivers.hangs = false;
}

static bool starts_with(const char *name, const char *prefix)
{
    return strncmp(name, prefix, strlen(prefix)) == 0;
}

static bool is_due(const hook *called)
{
    const char *only = rigged_drivers.only;
    if (called->habit->traits & CANNOT_FAIL)
        return false;
    if ((only && strcmp(only, called->name) != 0) ||
        atomic_fetch_sub(&rigged_drivers.calls_left, 1) != 1)
        return rigged_drivers.is_lost;
    rigged_drivers.victim = called->name;
    rigged_drivers.is_lost = rigged_drivers.fault == FAULT_LOST;
    return true;
}

static word fail(const hook *called, const word *arguments)
{
    bool is_lost = rigged_drivers.is_lost;
    intptr_t error = is_lost ? CL_OUT_OF_RESOURCES : CL_MEM_OBJECT_ALLOCATION_FAILURE;
    if (starts_with(called->name, "vk"))
        error = is_lost ? VK_ERROR_DEVICE_LOST : VK_ERROR_OUT_OF_DEVICE_MEMORY;
    else if (called->habit->traits & BUILDS && !is_lost)
        error = CL_BUILD_PROGRAM_FAILURE;
    // Vulkan leaves the result of a failed call undefined, unless that is a pipeline.
    if (starts_with(called->name, "vkCreate") && !strstr(called->name, "Pipelines"))
        memset(arguments[strstr(called->name, "Instance") ? 2 : 3], 0x5a, sizeof(word));
    if (!called->habit->argument)
        return (word)error; // NOLINT(performance-no-int-to-ptr)
    cl_int *out_error = arguments[called->habit->argument - 1];
    if (out_error)
        *out_error = (cl_int)error;
    return NULL;
}

static void note_result(const hook *called, const word *arguments, word result)
{
    const habit *kind = called->habit;
    if (kind->traits & MAKES || (kind->traits & MAKES_EVENT && arguments[8])) {
        bool is_made = kind->argument ? result != NULL : (int)(intptr_t)result == 0;
        rigged_drivers.live_handles += is_made;
        rigged_drivers.made_handles += is_made;
    }
    if (kind->traits & DESTROYS && kind->argument > 0)
        rigged_drivers.live_handles -= arguments[kind->argument - 1] != NULL;

    if (rigged_drivers.poses_as_hardware &&
        starts_with(called->name, "vkGetPhysicalDeviceProperties")) {
        VkPhysicalDeviceProperties *properties = arguments[1];
        if (strchr(called->name, '2'))
            properties = &((VkPhysicalDeviceProperties2 *)arguments[1])->properties;
        properties->deviceType = VK_PHYSICAL_DEVICE_TYPE_INTEGRATED_GPU;
    }
}

static void dawdle(void)
{
    if (rigged_drivers.wait_delay_us)
        usleep(rigged_drivers.wait_delay_us);
    while (rigged_drivers.hangs)
        usleep(1000);
}

static word create_rough_module(const hook *called, const word *w)
{
    VkShaderModuleCreateInfo info = *(const VkShaderModuleCreateInfo *)w[1];
    uint32_t *words = roughen_spirv(info.pCode, &info.codeSize);
    info.pCode = words;
    word result = called->real(w[0], &info, w[2], w[3], w[4], w[5], w[6], w[7], w[8], w[9]);
    free(words);
    return result;
}

static word create_rough_program(const hook *called, const word *w)
{
    char *parts[MOST_SOURCE_PARTS];
    cl_uint count = (cl_uint)(uintptr_t)w[1];
    if (count > MOST_SOURCE_PARTS)
        abort();
    for (cl_uint i = 0; i < count; i++)
        parts[i] = roughen_opencl(((const char **)w[2])[i]);
    word result = called->real(w[0], w[1], parts, w[3], w[4], w[5], w[6], w[7], w[8], w[9]);
    for (cl_uint i = 0; i < count; i++)
        free(parts[i]);
    return result;
}

static word pass_on(const hook *called, const word *w)
{
    if (rigged_drivers.computes_roughly && strcmp(called->name, "vkCreateShaderModule") == 0)
        return create_rough_module(called, w);
    if (rigged_drivers.computes_roughly && strcmp(called->name, "clCreateProgramWithSource") == 0)
        return create_rough_program(called, w);
    return called->real(w[0], w[1], w[2], w[3], w[4], w[5], w[6], w[7], w[8], w[9]);
}

static word call(const hook *called, const word *w)
{
    bool is_wait = called->habit->traits & WAITS;
    bool fails = is_due(called);
    if (fails && !is_wait)
        return fail(called, w);
    if (is_wait || strcmp(called->name, "vkGetFenceStatus") == 0)
        dawdle();
    word result = pass_on(called, w);
    note_result(called, w, result);
    return fails ? fail(called, w) : result;
}

// C cannot make a function at run time, so there is a stock of them, each tied to one hook.
// clang-format off
#define TEN(each, tens) each(tens##0) each(tens##1) each(tens##2) each(tens##3) each(tens##4) \
                        each(tens##5) each(tens##6) each(tens##7) each(tens##8) each(tens##9)
#define ALL(each) TEN(each, ) TEN(each, 1) TEN(each, 2) TEN(each, 3) TEN(each, 4) TEN(each, 5) \
                  TEN(each, 6) TEN(each, 7) TEN(each, 8) TEN(each, 9) TEN(each, 10) TEN(each, 11) \
                  TEN(each, 12) TEN(each, 13)
#define DEFINE_STAND_IN(n) \
    static word stand_in_##n(WORDS) { return call(&hooks[n], (word[]){a, b, c, d, e, f, g, h, i, j}); }
#define LIST_STAND_IN(n) stand_in_##n,
ALL(DEFINE_STAND_IN)
static const any_function stand_ins[MOST_HOOKS] = {ALL(LIST_STAND_IN)};
// clang-format on

// `name` is one of the library's constants.
static any_function stand_in_for(const char *name, any_function real)
{
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    if (!real)
        return NULL;
    pthread_mutex_lock(&lock);
    hook *next = hooks;
    while (next->name && strcmp(next->name, name) != 0)
        next++;
    if (!next->name) {
        next->name = name;
        for (next->habit = habits; !starts_with(name, next->habit->prefix);)
            next->habit++;
    }
    next->real = real;
    pthread_mutex_unlock(&lock);
    return stand_ins[next - hooks];
}

typedef union symbol {
    void *address;
    any_function function;
    any_function (*loader)(VkInstance instance, const char *name);
} symbol;

static symbol real_loader;

static any_function load_vulkan_function(VkInstance instance, const char *name)
{
    return stand_in_for(name, real_loader.loader(instance, name));
}

// NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): the linker's names.
void *__real_dlsym(void *library, const char *name), *__wrap_dlsym(void *library, const char *name);

void *__wrap_dlsym(void *library, const char *name)
{
    symbol found = {__real_dlsym(library, name)};
    if (found.address && strcmp(name, "vkGetInstanceProcAddr") == 0) {
        real_loader = found;
        found.loader = load_vulkan_function;
    } else if (starts_with(name, "cl")) {
        found.function = stand_in_for(name, found.function);
    }
    return found.address;
}
// NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp)
