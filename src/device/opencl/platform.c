// Finding OpenCL's devices, and asking what they can do.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/memory.h"
#include "base/numbers.h"
#include "device/opencl/opencl.h"
#include "device/quirks/profile.h"
#include "device/sync/fork.h"

enum {
    MOST_PLATFORMS = 32,
    MOST_DEVICES = 64, // The most that are listed for one platform.
    MOST_DIMENSIONS = 16,
};

// The state of querying one device. A query that the device does not answer reads as zero.
typedef struct survey {
    const rp_opencl_api *cl;
    cl_device_id id;
} survey;

// Asks for a number of any integer type.
static uint64_t ask_number(survey s, cl_device_info what)
{
    union {
        uint32_t narrow;
        uint64_t wide;
    } answer = {.wide = 0};
    size_t size = 0;
    s.cl->clGetDeviceInfo(s.id, what, sizeof answer, &answer, &size);
    return size == sizeof answer.wide ? answer.wide : answer.narrow;
}

// Asks for a text, which the caller frees. Returns NULL if memory ran out.
static char *ask_whole_text(survey s, cl_device_info what)
{
    size_t size = 0;
    s.cl->clGetDeviceInfo(s.id, what, 0, NULL, &size);
    char *text = rp_alloc(size + 1, 1);
    if (text && s.cl->clGetDeviceInfo(s.id, what, size, text, NULL) != CL_SUCCESS)
        text[0] = '\0';
    return text;
}

// Asks for a text and keeps as much as fits. It needs the whole text first, since a driver gives
// nothing at all to a buffer that is too small.
static rp_status ask_text(survey s, cl_device_info what, char *text, size_t size)
{
    char *whole = ask_whole_text(s, what);
    if (!whole)
        return RP_ERROR_MEMORY;
    snprintf(text, size, "%s", whole);
    rp_free(whole);
    return RP_OK;
}

// Arm offers its extension only on GPUs that have the instruction. Khronos's may be emulated.
static bool has_fast_dot_products(survey s, const char *extensions)
{
    enum {
        PACKED_ACCELERATION_PROPERTIES = 0x1075 // Older headers lack this.
    };
    struct {
        cl_bool of_signed, of_unsigned, others[4];
    } is_fast = {0};
    if (strstr(extensions, "cl_khr_integer_dot_product"))
        s.cl->clGetDeviceInfo(s.id, PACKED_ACCELERATION_PROPERTIES, sizeof is_fast, &is_fast, NULL);
    return is_fast.of_unsigned || strstr(extensions, "cl_arm_integer_dot_product_int8");
}

static rp_status read_features(survey s, rp_device_info *info)
{
    char profile[32];
    RP_TRY(ask_text(s, CL_DEVICE_PROFILE, profile, sizeof profile));
    char *extensions = ask_whole_text(s, CL_DEVICE_EXTENSIONS);
    if (!extensions)
        return RP_ERROR_MEMORY;

    info->features = RP_FEATURE_INT8 | RP_FEATURE_INT16 | RP_FEATURE_STORAGE_8BIT |
                     RP_FEATURE_STORAGE_16BIT | RP_FEATURE_TIMESTAMPS;
    if (strstr(extensions, "cl_khr_fp16"))
        info->features |= RP_FEATURE_FLOAT16;
    if (strstr(extensions, "cl_khr_fp64"))
        info->features |= RP_FEATURE_FLOAT64;
    if (strcmp(profile, "FULL_PROFILE") == 0 || strstr(extensions, "cles_khr_int64"))
        info->features |= RP_FEATURE_INT64;
    if (has_fast_dot_products(s, extensions))
        info->features |= RP_FEATURE_DOT_PRODUCT;
    if (ask_number(s, CL_DEVICE_IMAGE_SUPPORT))
        info->features |= RP_FEATURE_IMAGES;
    if (ask_number(s, CL_DEVICE_HOST_UNIFIED_MEMORY))
        info->features |= RP_FEATURE_UNIFIED_MEMORY;
    if (strstr(extensions, "cl_nv_device_attribute_query"))
        info->subgroup_size = (uint32_t)ask_number(s, CL_DEVICE_WARP_SIZE_NV);
    info->min_subgroup_size = info->max_subgroup_size = info->subgroup_size;
    rp_free(extensions);
    return RP_OK;
}

static void read_limits(survey s, rp_device_limits *limits)
{
    // Parameters and pointers share the room for arguments.
    uint64_t half_of_arguments = ask_number(s, CL_DEVICE_MAX_PARAMETER_SIZE) / 2;
    uint64_t alignment = ask_number(s, CL_DEVICE_MEM_BASE_ADDR_ALIGN) / 8;
    uint64_t width = ask_number(s, CL_DEVICE_IMAGE2D_MAX_WIDTH);
    uint64_t height = ask_number(s, CL_DEVICE_IMAGE2D_MAX_HEIGHT);
    uint64_t shared = ask_number(s, CL_DEVICE_LOCAL_MEM_SIZE);
    *limits = (rp_device_limits){
        .group_invocations = (uint32_t)ask_number(s, CL_DEVICE_MAX_WORK_GROUP_SIZE),
        .group_count = {INT32_MAX, UINT16_MAX, UINT16_MAX}, // OpenCL states none.
        .shared_bytes = (uint32_t)RP_MIN(shared, INT32_MAX),
        .parameter_bytes = (uint32_t)RP_MIN(half_of_arguments, RP_MAX_PARAMETER_BYTES),
        .bindings = (uint32_t)RP_MIN(half_of_arguments / sizeof(uint64_t), RP_MAX_BINDINGS),
        .binding_alignment = (uint32_t)RP_MAX(alignment, RP_WORD_BYTES),
        .image_size = (uint32_t)RP_MIN(width, height),
        .tensor_bytes = ask_number(s, CL_DEVICE_MAX_MEM_ALLOC_SIZE),
    };
    limits->binding_bytes = limits->tensor_bytes;

    size_t sizes[MOST_DIMENSIONS] = {0};
    s.cl->clGetDeviceInfo(s.id, CL_DEVICE_MAX_WORK_ITEM_SIZES, sizeof sizes, sizes, NULL);
    for (int axis = 0; axis < 3; axis++)
        limits->group_size[axis] = (uint32_t)RP_MIN(sizes[axis], limits->group_invocations);
}

static rp_device_kind read_kind(survey s)
{
    uint64_t type = ask_number(s, CL_DEVICE_TYPE);
    if (type & CL_DEVICE_TYPE_CPU)
        return RP_DEVICE_SOFTWARE;
    if (!(type & CL_DEVICE_TYPE_GPU))
        return RP_DEVICE_OTHER;
    return ask_number(s, CL_DEVICE_HOST_UNIFIED_MEMORY) ? RP_DEVICE_INTEGRATED : RP_DEVICE_DISCRETE;
}

static rp_status read_identity(survey s, rp_device_info *info)
{
    char version[128];
    RP_TRY(ask_text(s, CL_DEVICE_NAME, info->name, sizeof info->name));
    RP_TRY(ask_text(s, CL_DEVICE_VERSION, version, sizeof version));
    size_t length = (size_t)snprintf(info->driver, sizeof info->driver, "%s, driver ", version);
    RP_TRY(ask_text(s, CL_DRIVER_VERSION, info->driver + length, sizeof info->driver - length));

    char *end = version + strcspn(version, "0123456789"); // "OpenCL 1.2 and then anything"
    info->api = RP_API_OPENCL;
    info->api_major = (uint32_t)strtoul(end, &end, 10);
    info->api_minor = *end == '.' ? (uint32_t)strtoul(end + 1, NULL, 10) : 0;
    info->kind = read_kind(s);
    info->vendor_id = (uint32_t)ask_number(s, CL_DEVICE_VENDOR_ID);
    info->memory_bytes = ask_number(s, CL_DEVICE_GLOBAL_MEM_SIZE);
    info->compute_units = (uint32_t)ask_number(s, CL_DEVICE_MAX_COMPUTE_UNITS);
    info->queue_count = RP_MAX_QUEUES;
    return RP_OK;
}

rp_status rp_opencl_add_device(rp_opencl_platform *platform, cl_device_id id)
{
    survey s = {&platform->cl, id};
    rp_device_info info = {0};
    rp_opencl_listing listing = {id};
    RP_TRY(read_identity(s, &info));
    read_limits(s, &info.limits);
    RP_TRY(read_features(s, &info));
    if (!ask_number(s, CL_DEVICE_AVAILABLE))
        snprintf(info.denial, sizeof info.denial, "its driver says that it is not available");
    else if (!ask_number(s, CL_DEVICE_COMPILER_AVAILABLE))
        snprintf(info.denial, sizeof info.denial, "its driver has no compiler");
    RP_TRY(rp_device_info_settle(&info, platform->profile, &listing.quirks));

    size_t index = platform->base.device_count;
    snprintf(info.spec, sizeof info.spec, "opencl:%zu", index);
    if (!rp_reserve(&platform->listings, &platform->listing_capacity, index + 1, sizeof listing) ||
        !rp_reserve(&platform->base.devices, &platform->device_capacity, index + 1, sizeof info))
        return RP_ERROR_MEMORY;
    platform->listings[index] = listing;
    platform->base.devices[platform->base.device_count++] = info;
    return RP_OK;
}

static rp_status list_devices(rp_opencl_platform *platform)
{
    const rp_opencl_api *cl = &platform->cl;
    cl_platform_id vendors[MOST_PLATFORMS];
    cl_uint vendor_count = 0;
    if (cl->clGetPlatformIDs(MOST_PLATFORMS, vendors, &vendor_count) != CL_SUCCESS || !vendor_count)
        return rp_library_fail_no_driver(
            "OpenCL", (const char *[]){"OCL_ICD_VENDORS", "OPENCL_VENDOR_PATH", NULL});

    for (cl_uint i = 0; i < RP_MIN(vendor_count, MOST_PLATFORMS); i++) {
        cl_device_id ids[MOST_DEVICES];
        cl_uint count;
        if (cl->clGetDeviceIDs(vendors[i], CL_DEVICE_TYPE_ALL, MOST_DEVICES, ids, &count))
            continue;
        for (cl_uint j = 0; j < RP_MIN(count, MOST_DEVICES); j++)
            RP_TRY(rp_opencl_add_device(platform, ids[j]));
    }
    if (!platform->base.device_count)
        return rp_fail(RP_ERROR_NO_DEVICE, "the installed drivers offer no device");
    return RP_OK;
}

rp_status rp_opencl_list_details(const rp_platform *base, size_t index, rp_detail_sink add)
{
    const rp_opencl_platform *platform = (const rp_opencl_platform *)base;
    survey s = {&platform->cl, platform->listings[index].id};
    cl_platform_id vendor;
    char text[256];
    if (!s.cl->clGetDeviceInfo(s.id, CL_DEVICE_PLATFORM, sizeof(cl_platform_id), &vendor, NULL) &&
        !s.cl->clGetPlatformInfo(vendor, CL_PLATFORM_NAME, sizeof text, text, NULL))
        add("platform", text);
    RP_TRY(ask_text(s, CL_DEVICE_PROFILE, text, sizeof text));
    add("opencl_profile", text);
    RP_TRY(ask_text(s, CL_DEVICE_OPENCL_C_VERSION, text, sizeof text));
    add("language", text);
    add("local_memory",
        ask_number(s, CL_DEVICE_LOCAL_MEM_TYPE) == CL_LOCAL ? "dedicated" : "global");

    char *extensions = ask_whole_text(s, CL_DEVICE_EXTENSIONS);
    if (!extensions)
        return RP_ERROR_MEMORY;
    for (char *rest = extensions, *name; (name = strsep(&rest, " "));) {
        if (*name)
            add("extensions", name);
    }
    rp_free(extensions);
    return RP_OK;
}

rp_status rp_opencl_load_platform(const char *path, const char *profile,
                                  rp_opencl_platform **out_platform)
{
    rp_opencl_platform *platform = rp_alloc(1, sizeof *platform);
    if (!platform)
        return RP_ERROR_MEMORY;
    rp_status status = rp_profile_find(profile, &platform->profile);
    if (status == RP_OK)
        status = rp_opencl_load(path, &platform->cl);
    if (status == RP_OK && path && !(platform->library = rp_strdup(path)))
        status = RP_ERROR_MEMORY;
    if (status == RP_OK)
        *out_platform = platform;
    else
        rp_free(platform);
    return status;
}

rp_status rp_opencl_discover(const rp_device_options *options, rp_platform **out_platform)
{
    RP_TRY(rp_fork_check(RP_API_OPENCL));
    rp_fork_note_use(RP_API_OPENCL); // Its drivers start threads even to list their devices.
    // Some drivers set themselves up in the first listing, and not safely against a second.
    static rp_mutex lock = RP_MUTEX_INITIALIZER;
    rp_opencl_platform *platform;
    RP_TRY(rp_opencl_load_platform(options->opencl_library, options->device_profile, &platform));
    rp_mutex_lock(&lock);
    rp_status status = list_devices(platform);
    rp_mutex_unlock(&lock);
    if (status == RP_OK)
        *out_platform = &platform->base;
    else
        rp_opencl_forget(&platform->base);
    return status;
}

void rp_opencl_forget(rp_platform *base)
{
    rp_free(((rp_opencl_platform *)base)->listings);
    rp_free(((rp_opencl_platform *)base)->library);
    rp_free(base->devices);
    rp_free(base);
}
