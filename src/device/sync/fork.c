#include "device/sync/fork.h"

#include "base/error.h"
#include "base/os/thread.h"
#include "device/device.h"
#include "device/registry.h"
#include "device/sync/callback.h"

static const char explanation[] =
    "its driver was in use before this process was forked, and does not survive "
    "that: fork first, or start workers with exec (\"spawn\" in Python)";

// Sets of APIs, a bit for each: those that this process has used, and those that an ancestor had.
static atomic_uint used, inherited;

static bool is_inherited(rp_api api)
{
    return inherited >> api & 1;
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

// This driver replaces that of an inherited device. It needs no way to make or issue a batch, since
// that is never tried on a lost device.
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

// Cuts a device off from its driver. What the driver holds for it is left to the parent.
static void disown(rp_device *device)
{
    device->driver = &out_of_reach;
    device->lost = true;
    device->why_lost = is_inherited(device->info.api) ? explanation : NULL;
    rp_mutex_init(&device->lock);
    for (uint32_t i = 0; i < device->info.queue_count; i++) {
        device->queues[i].worker = NULL;
        device->queues[i].unattended = 0;
    }
}

static void enter_child(void)
{
    inherited = used;
    rp_events_start_afresh();
    rp_callbacks_start_afresh();
    rp_registry_start_afresh();
    for (rp_device *device = rp_registry_first(); device; device = device->next_open)
        disown(device);
}

static void watch(void)
{
    rp_process_on_fork(enter_child);
}

void rp_fork_watch(void)
{
    static rp_once once = RP_ONCE_INITIALIZER;
    rp_call_once(&once, watch);
}

void rp_fork_note_use(rp_api api)
{
    rp_fork_watch();
    used |= 1U << api;
}

rp_status rp_fork_check(rp_api api)
{
    return is_inherited(api) ? rp_fail(RP_ERROR_NO_DEVICE, "%s", explanation) : RP_OK;
}
