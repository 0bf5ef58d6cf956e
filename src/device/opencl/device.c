// Creating or adopting an OpenCL context.
#include "base/memory.h"
#include "device/opencl/opencl.h"

static void close_device(rp_device *base)
{
    rp_opencl_device *device = (rp_opencl_device *)base;
    for (uint32_t i = 0; i < RP_MAX_QUEUES && device->queues[i]; i++)
        device->cl->clReleaseCommandQueue(device->queues[i]);
    if (device->service_queue)
        device->cl->clReleaseCommandQueue(device->service_queue);
    if (device->context)
        device->cl->clReleaseContext(device->context);
    rp_mutex_destroy(&device->mirror_lock);
    rp_opencl_forget(&device->platform->base);
    rp_free(device);
}

static rp_status create_context(rp_opencl_device *device)
{
    cl_platform_id vendor;
    RP_TRY(CL_CALL(device->cl, clGetDeviceInfo, device->id, CL_DEVICE_PLATFORM,
                   sizeof(cl_platform_id), &vendor, NULL));
    cl_context_properties properties[] = {CL_CONTEXT_PLATFORM, (cl_context_properties)vendor, 0};
    cl_int error;
    device->context = device->cl->clCreateContext(properties, 1, &device->id, NULL, NULL, &error);
    return rp_opencl_check(error, "clCreateContext");
}

static rp_status create_queue(rp_opencl_device *device, cl_command_queue *out_queue)
{
    cl_int error;
    *out_queue = device->cl->clCreateCommandQueue(device->context, device->id,
                                                  CL_QUEUE_PROFILING_ENABLE, &error);
    return rp_opencl_check(error, "clCreateCommandQueue");
}

static rp_status set_up(rp_opencl_device *device, cl_context adopted)
{
    if (adopted) {
        RP_TRY(CL_CALL(device->cl, clRetainContext, adopted));
        device->context = adopted;
    } else {
        RP_TRY(create_context(device));
    }
    uint32_t count = device->base.info.queue_count;
    for (uint32_t i = 0; i < count; i++)
        RP_TRY(create_queue(device, &device->queues[i]));
    device->handles = (rp_opencl_handles){sizeof device->handles, device->context, device->id,
                                          count, device->platform->library};
    return create_queue(device, &device->service_queue);
}

static rp_status make_device(rp_opencl_platform *platform, size_t index, uint32_t queue_count,
                             cl_context adopted, rp_device **out_device)
{
    rp_opencl_device *device = rp_alloc(1, sizeof *device);
    if (!device) {
        rp_opencl_forget(&platform->base);
        return RP_ERROR_MEMORY;
    }
    device->base.driver = &rp_opencl_driver;
    device->base.info = platform->base.devices[index];
    device->base.info.queue_count = queue_count;
    device->base.quirks = platform->listings[index].quirks;
    device->platform = platform;
    device->cl = &platform->cl;
    device->id = platform->listings[index].id;
    rp_mutex_init(&device->mirror_lock);
    rp_status status = set_up(device, adopted);
    if (status == RP_OK)
        *out_device = &device->base;
    else
        close_device(&device->base);
    return status;
}

static rp_status open_device(rp_platform *platform, size_t index, const rp_device_options *options,
                             rp_device **out_device)
{
    return make_device((rp_opencl_platform *)platform, index, options->queue_count, NULL,
                       out_device);
}

rp_status rp_opencl_adopt(const rp_opencl_handles *handles, rp_device **out_device)
{
    rp_opencl_platform *platform;
    RP_TRY(rp_opencl_load_platform(handles->library, NULL, &platform));
    rp_status status = rp_opencl_add_device(platform, handles->device);
    if (status == RP_OK)
        return make_device(platform, 0, handles->queue_count, handles->context, out_device);
    rp_opencl_forget(&platform->base);
    return status;
}

const rp_opencl_handles *rp_device_get_opencl(const rp_device *device)
{
    return device->driver == &rp_opencl_driver ? &((const rp_opencl_device *)device)->handles
                                               : NULL;
}

const rp_driver rp_opencl_driver = {
    .api = RP_API_OPENCL,
    .name = "opencl",
    .buffer_size = sizeof(rp_opencl_buffer),
    .kernel_size = sizeof(rp_opencl_kernel),
    .batch_size = sizeof(rp_opencl_batch),
    .library = &rp_opencl_library,
    .discover = rp_opencl_discover,
    .forget = rp_opencl_forget,
    .list_details = rp_opencl_list_details,
    .open = open_device,
    .close = close_device,
    .create_buffer = rp_opencl_create_buffer,
    .destroy_buffer = rp_opencl_destroy_buffer,
    .import_buffer = rp_opencl_import_buffer,
    .create_kernel = rp_opencl_create_kernel,
    .destroy_kernel = rp_opencl_destroy_kernel,
    .create_batch = rp_opencl_create_batch,
    .destroy_batch = rp_opencl_destroy_batch,
    .issue = rp_opencl_issue,
    .wait = rp_opencl_wait,
};
