// Listing devices, and the names of what describes them.
#include <stdio.h>

#include "base/memory.h"
#include "base/numbers.h"
#include "device/driver.h"

static const rp_driver *const drivers[] = {&rp_vulkan_driver, &rp_opencl_driver};

struct rp_device_list {
    rp_device_info *devices;
    size_t count;
    size_t capacity;
    char problems[RP_API_OPENCL + 1][RP_MESSAGE_CAPACITY];
};

static rp_status add_devices(rp_device_list *list, const rp_driver *driver)
{
    rp_platform *platform;
    rp_status status = driver->discover(&(rp_device_options){0}, &platform);
    if (status == RP_ERROR_NO_DEVICE) {
        snprintf(list->problems[driver->api], RP_MESSAGE_CAPACITY, "%s", rp_last_error());
        return RP_OK;
    }
    RP_TRY(status);

    bool room = rp_reserve(&list->devices, &list->capacity, list->count + platform->device_count,
                           sizeof *list->devices);
    for (size_t i = 0; room && i < platform->device_count; i++)
        list->devices[list->count++] = platform->devices[i];
    driver->forget(platform);
    return room ? RP_OK : RP_ERROR_MEMORY;
}

rp_status rp_device_list_create(rp_device_list **out_list)
{
    if (!out_list)
        return rp_fail(RP_ERROR_ARGUMENT, "out_list is NULL");
    *out_list = NULL;
    rp_device_list *list = rp_alloc(1, sizeof *list);
    if (!list)
        return RP_ERROR_MEMORY;

    for (size_t i = 0; i < RP_COUNT_OF(drivers); i++) {
        rp_status status = add_devices(list, drivers[i]);
        if (status != RP_OK) {
            rp_device_list_release(list);
            return status;
        }
    }
    *out_list = list;
    return RP_OK;
}

void rp_device_list_release(rp_device_list *list)
{
    if (list)
        rp_free(list->devices);
    rp_free(list);
}

const rp_device_info *rp_device_list_get(const rp_device_list *list, size_t index)
{
    return index < list->count ? &list->devices[index] : NULL;
}

const char *rp_device_list_get_problem(const rp_device_list *list, rp_api api)
{
    bool known = (size_t)api < RP_COUNT_OF(list->problems);
    return known && list->problems[api][0] ? list->problems[api] : NULL;
}

const char *rp_api_name(rp_api api)
{
    switch (api) {
    case RP_API_VULKAN: return "vulkan";
    case RP_API_OPENCL: return "opencl";
    }
    return NULL;
}

const char *rp_device_kind_name(rp_device_kind kind)
{
    switch (kind) {
    case RP_DEVICE_DISCRETE: return "discrete";
    case RP_DEVICE_INTEGRATED: return "integrated";
    case RP_DEVICE_SOFTWARE: return "software";
    default: return "other";
    }
}

const char *rp_feature_name(rp_feature feature)
{
    switch (feature) {
    case RP_FEATURE_FLOAT16: return "float16";
    case RP_FEATURE_FLOAT64: return "float64";
    case RP_FEATURE_INT8: return "int8";
    case RP_FEATURE_INT16: return "int16";
    case RP_FEATURE_INT64: return "int64";
    case RP_FEATURE_STORAGE_8BIT: return "storage-8bit";
    case RP_FEATURE_STORAGE_16BIT: return "storage-16bit";
    case RP_FEATURE_SUBGROUP_BASIC: return "subgroup-basic";
    case RP_FEATURE_SUBGROUP_ARITHMETIC: return "subgroup-arithmetic";
    case RP_FEATURE_SUBGROUP_SHUFFLE: return "subgroup-shuffle";
    case RP_FEATURE_SUBGROUP_SIZE_CONTROL: return "subgroup-size-control";
    case RP_FEATURE_COOPERATIVE_MATRIX: return "cooperative-matrix";
    case RP_FEATURE_DOT_PRODUCT: return "dot-product";
    case RP_FEATURE_IMAGES: return "images";
    case RP_FEATURE_TIMESTAMPS: return "timestamps";
    case RP_FEATURE_UNIFIED_MEMORY: return "unified-memory";
    }
    return NULL;
}
