// Listing the devices of every API, without opening any.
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
