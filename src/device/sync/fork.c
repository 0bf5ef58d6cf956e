#include "device/sync/fork.h"

#include "base/error.h"
#include "base/os/thread.h"
#include "device/device.h"
#include "device/sync/event.h"

// Each has a bit for each API.
static atomic_uint used, inherited;

static void enter_child(void)
{
    inherited = used;
    rp_events_start_afresh();
    rp_devices_disown_all();
}

static void watch(void)
{
    rp_process_on_fork(enter_child);
}

void rp_fork_note_use(rp_api api)
{
    static rp_once once = RP_ONCE_INITIALIZER;
    rp_call_once(&once, watch);
    used |= 1U << api;
}

rp_status rp_fork_check(rp_api api)
{
    if (!(inherited >> api & 1))
        return RP_OK;
    return rp_fail(RP_ERROR_NO_DEVICE,
                   "its driver was in use before this process was forked, and does not survive "
                   "that: fork first, or start workers with exec (\"spawn\" in Python)");
}

static rp_status refuse_buffer(rp_buffer *buffer)
{
    return rp_device_check_alive(buffer->device);
}

static rp_status refuse_kernel(rp_kernel *kernel, rp_compilation *compilation)
{
    (void)compilation;
    return rp_device_check_alive(kernel->device);
}

static void leave_device(rp_device *device)
{
    (void)device;
}

static void leave_buffer(rp_buffer *buffer)
{
    (void)buffer;
}

static void leave_kernel(rp_kernel *kernel)
{
    (void)kernel;
}

static void leave_batch(rp_batch *batch)
{
    (void)batch;
}

// No batch is made or issued on a device that is lost.
static const rp_driver out_of_reach = {
    .name = "inherited",
    .buffer_size = sizeof(rp_buffer),
    .kernel_size = sizeof(rp_kernel),
    .close = leave_device,
    .create_buffer = refuse_buffer,
    .destroy_buffer = leave_buffer,
    .create_kernel = refuse_kernel,
    .destroy_kernel = leave_kernel,
    .destroy_batch = leave_batch,
};

rp_status rp_fork_check_device(const rp_device *device)
{
    return device && device->driver == &out_of_reach ? rp_device_check_alive(device) : RP_OK;
}

void rp_fork_disown(rp_device *device)
{
    device->driver = &out_of_reach;
    device->lost = true;
    rp_mutex_init(&device->lock);
    for (uint32_t i = 0; i < device->info.queue_count; i++) {
        device->queues[i].worker = NULL;
        device->queues[i].unattended = 0;
    }
}
