#include "device/device.h"

#include "base/memory.h"
#include "device/registry.h"
#include "device/sync/event.h"
#include "device/sync/worker.h"

rp_device *rp_device_retain(rp_device *device)
{
    if (device)
        rp_refcount_add(&device->refs);
    return device;
}

rp_status rp_device_check_alive(const rp_device *device)
{
    if (!device->lost)
        return RP_OK;
    const char *advice = "release its objects and open it again";
    return rp_fail(RP_ERROR_DEVICE_LOST, "%s was lost: %s", device->info.spec,
                   device->why_lost ? device->why_lost : advice);
}

void rp_device_destroy(rp_device *device)
{
    rp_registry_lock();
    rp_registry_remove(device);
    rp_registry_unlock();

    for (uint32_t i = 0; i < device->info.queue_count; i++)
        rp_worker_stop(&device->queues[i]);
    while (device->spare_events.first)
        rp_event_free(rp_event_list_pop(&device->spare_events));
    rp_mutex_destroy(&device->lock);
    rp_free(device->cache_folder);
    device->driver->close(device);
}

void rp_device_release(rp_device *device)
{
    if (device && rp_refcount_drop(&device->refs))
        rp_device_destroy(device);
}

const rp_device_info *rp_device_get_info(const rp_device *device)
{
    return &device->info;
}

uint64_t rp_device_get_counter(const rp_device *device, rp_counter counter)
{
    return (unsigned)counter <= RP_COUNTER_KERNELS_LOADED ? device->counters[counter] : 0;
}
