// Running recordings on an OpenCL queue. The queue is in order, so the commands need no barriers.
#include <string.h>

#include "base/memory.h"
#include "device/opencl/opencl.h"

static const rp_opencl_device *device_of(const rp_opencl_batch *batch)
{
    return (const rp_opencl_device *)batch->base.recording->device;
}

static cl_command_queue queue_of(const rp_opencl_batch *batch)
{
    return device_of(batch)->queues[batch->base.queue];
}

static cl_mem memory_of(const rp_buffer *buffer)
{
    return ((const rp_opencl_buffer *)buffer)->memory;
}

static rp_status bind(rp_opencl_batch *batch, cl_kernel kernel, cl_uint argument,
                      size_t operand_index)
{
    const rp_opencl_api *cl = device_of(batch)->cl;
    const rp_operand *operand = &batch->base.recording->operands[operand_index];
    cl_mem memory = memory_of(operand->tensor->buffer);
    // A part gets a sub-buffer even at offset 0, since it is undefined to use a buffer at the same
    // time as a sub-buffer of it.
    bool is_part = operand->bytes.begin || operand->bytes.end < operand->tensor->byte_size;
    if (is_part && !rp_opencl_passes_offsets(device_of(batch))) {
        cl_buffer_region region = {operand->bytes.begin, rp_span_size(operand->bytes)};
        cl_int error;
        memory = cl->clCreateSubBuffer(memory, 0, CL_BUFFER_CREATE_TYPE_REGION, &region, &error);
        RP_TRY(rp_opencl_check(error, "clCreateSubBuffer"));
        batch->sub_buffers[operand_index] = memory;
    }
    return CL_CALL(cl, clSetKernelArg, kernel, argument, sizeof(cl_mem), &memory);
}

static rp_status create_dispatch(rp_opencl_batch *batch, size_t index)
{
    const rp_command *command = &batch->base.recording->commands[index];
    if (rp_command_repeats_bindings(batch->base.recording, command)) {
        batch->kernels[index] = batch->kernels[index - 1];
        return RP_OK;
    }
    rp_opencl_kernel *kernel = (rp_opencl_kernel *)command->kernel;
    const rp_opencl_signature *signature = &kernel->signature;
    RP_TRY(rp_opencl_take_object(kernel, &batch->kernels[index]));

    cl_uint next_offset = signature->argument_count;
    for (cl_uint i = 0; i < signature->argument_count; i++) {
        const rp_opencl_argument *argument = &signature->arguments[i];
        size_t operand = command->first_operand + argument->binding;
        if (argument->kind == RP_ARGUMENT_BUFFER || argument->kind == RP_ARGUMENT_IMAGE)
            RP_TRY(bind(batch, batch->kernels[index], i, operand));
        if (argument->kind == RP_ARGUMENT_BUFFER && signature->offset_unit) {
            cl_uint offset =
                batch->base.recording->operands[operand].bytes.begin / signature->offset_unit;
            RP_TRY(CL_CALL(device_of(batch)->cl, clSetKernelArg, batch->kernels[index],
                           next_offset++, sizeof offset, &offset));
        }
    }
    return RP_OK;
}

rp_status rp_opencl_create_batch(rp_batch *base)
{
    rp_opencl_batch *batch = (rp_opencl_batch *)base;
    const rp_recording *recording = base->recording;
    batch->kernels = rp_alloc(recording->info.command_count, sizeof(cl_kernel));
    batch->sub_buffers = rp_alloc(recording->operand_count, sizeof(cl_mem));
    batch->markers = rp_alloc(recording->info.timestamp_count + 1, sizeof(cl_event));
    batch->dispatches = rp_alloc(recording->info.command_count, sizeof(cl_event));
    if (!batch->kernels || !batch->sub_buffers || !batch->markers || !batch->dispatches)
        return RP_ERROR_MEMORY;
    for (size_t i = 0; i < recording->info.command_count; i++) {
        if (recording->commands[i].kind == RP_COMMAND_DISPATCH)
            RP_TRY(create_dispatch(batch, i));
    }
    return RP_OK;
}

static void release_markers(rp_opencl_batch *batch)
{
    while (batch->marker_count)
        device_of(batch)->cl->clReleaseEvent(batch->markers[--batch->marker_count]);
    const rp_sequence_info *info = &batch->base.recording->info;
    for (size_t i = 0; info->timestamp_count && i < info->command_count; i++) {
        if (batch->dispatches[i])
            device_of(batch)->cl->clReleaseEvent(batch->dispatches[i]);
        batch->dispatches[i] = NULL;
    }
}

void rp_opencl_destroy_batch(rp_batch *base)
{
    rp_opencl_batch *batch = (rp_opencl_batch *)base;
    const rp_opencl_api *cl = device_of(batch)->cl;
    for (size_t i = base->recording->info.command_count; batch->kernels && i-- > 0;) {
        if (batch->kernels[i] && (i == 0 || batch->kernels[i] != batch->kernels[i - 1]))
            rp_opencl_give_back_object((rp_opencl_kernel *)base->recording->commands[i].kernel,
                                       batch->kernels[i]);
    }
    for (size_t i = 0; batch->sub_buffers && i < base->recording->operand_count; i++) {
        if (batch->sub_buffers[i])
            cl->clReleaseMemObject(batch->sub_buffers[i]);
    }
    rp_free(batch->kernels);
    rp_free(batch->sub_buffers);
    rp_free(batch->markers);
    rp_free(batch->dispatches);
}

static rp_status set_parameters(const rp_opencl_api *cl, cl_kernel handle,
                                const rp_opencl_kernel *kernel, const uint8_t *parameters)
{
    uint64_t shared_bytes = kernel->base.info.shared_bytes;
    for (cl_uint i = 0; i < kernel->signature.argument_count; i++) {
        const rp_opencl_argument *argument = &kernel->signature.arguments[i];
        cl_uint word = 0;
        if (argument->kind == RP_ARGUMENT_VALUE) {
            RP_TRY(CL_CALL(cl, clSetKernelArg, handle, i, argument->size,
                           parameters + argument->offset));
        } else if (argument->kind == RP_ARGUMENT_UNUSED) {
            RP_TRY(CL_CALL(cl, clSetKernelArg, handle, i, sizeof word, &word));
        } else if (argument->kind == RP_ARGUMENT_LOCAL) {
            memcpy(&word, parameters + argument->offset, sizeof word);
            shared_bytes += word;
            uint32_t limit = kernel->base.device->info.limits.shared_bytes;
            if (shared_bytes > limit)
                return rp_fail(RP_ERROR_LIMIT, "its local arguments pass the device's %u bytes",
                               limit);
            RP_TRY(CL_CALL(cl, clSetKernelArg, handle, i, word, NULL));
        }
    }
    return RP_OK;
}

static bool shares_kernel(const rp_opencl_batch *batch, size_t index)
{
    const cl_kernel *kernel = &batch->kernels[index];
    return (index > 0 && kernel[-1] == *kernel) ||
           (index + 1 < batch->base.recording->info.command_count && kernel[1] == *kernel);
}

// `changed` says whether the parameters differ from those of the last issue.
static rp_status enqueue_dispatch(const rp_opencl_batch *batch, const rp_command *command,
                                  const uint8_t *parameters, bool changed)
{
    const rp_opencl_api *cl = device_of(batch)->cl;
    const rp_recording *recording = batch->base.recording;
    cl_kernel kernel = batch->kernels[command - recording->commands];
    if (changed || shares_kernel(batch, (size_t)(command - recording->commands)))
        RP_TRY(set_parameters(cl, kernel, (const rp_opencl_kernel *)command->kernel,
                              parameters + command->parameter_offset));
    size_t local[3];
    size_t global[3];
    for (int axis = 0; axis < 3; axis++) {
        local[axis] = command->kernel->info.group_size[axis];
        global[axis] = local[axis] * command->groups[axis];
    }
    if (!global[0])
        return RP_OK;
    cl_event *event = &batch->dispatches[command - recording->commands];
    return CL_CALL(cl, clEnqueueNDRangeKernel, queue_of(batch), kernel, 3, NULL, global, local, 0,
                   NULL, recording->info.timestamp_count ? event : NULL);
}

static rp_status enqueue_copy(const rp_opencl_batch *batch, const rp_operand *from,
                              const rp_operand *to)
{
    const rp_opencl_api *cl = device_of(batch)->cl;
    cl_command_queue queue = queue_of(batch);
    cl_mem source = memory_of(from->tensor->buffer);
    cl_mem target = memory_of(to->tensor->buffer);
    bool from_image = rp_tensor_is_image(from->tensor);
    bool to_image = rp_tensor_is_image(to->tensor);
    const rp_image_options *image = &(from_image ? from : to)->tensor->buffer->image;
    const size_t origin[3] = {0};
    const size_t region[3] = {image->width, image->height, 1};

    if (from_image && to_image)
        return CL_CALL(cl, clEnqueueCopyImage, queue, source, target, origin, origin, region, 0,
                       NULL, NULL);
    if (from_image)
        return CL_CALL(cl, clEnqueueCopyImageToBuffer, queue, source, target, origin, region,
                       to->bytes.begin, 0, NULL, NULL);
    if (to_image)
        return CL_CALL(cl, clEnqueueCopyBufferToImage, queue, source, target, from->bytes.begin,
                       origin, region, 0, NULL, NULL);
    return CL_CALL(cl, clEnqueueCopyBuffer, queue, source, target, from->bytes.begin,
                   to->bytes.begin, rp_span_size(from->bytes), 0, NULL, NULL);
}

static rp_status enqueue_marker(rp_opencl_batch *batch)
{
    RP_TRY(CL_CALL(device_of(batch)->cl, clEnqueueMarkerWithWaitList, queue_of(batch), 0, NULL,
                   &batch->markers[batch->marker_count]));
    batch->marker_count++;
    return RP_OK;
}

static rp_status enqueue_command(rp_opencl_batch *batch, const rp_command *command,
                                 const uint8_t *parameters, bool changed)
{
    const rp_operand *operands = rp_command_operands(batch->base.recording, command);
    switch (command->kind) {
    case RP_COMMAND_DISPATCH: {
        rp_status status = enqueue_dispatch(batch, command, parameters, changed);
        return status == RP_OK ? RP_OK : rp_fail_within(status, "%s", command->kernel->name);
    }
    case RP_COMMAND_COPY: return enqueue_copy(batch, &operands[0], &operands[1]);
    case RP_COMMAND_FILL:
        return CL_CALL(device_of(batch)->cl, clEnqueueFillBuffer, queue_of(batch),
                       memory_of(operands->tensor->buffer), &command->word, sizeof command->word,
                       operands->bytes.begin, rp_span_size(operands->bytes), 0, NULL, NULL);
    case RP_COMMAND_TIMESTAMP: return enqueue_marker(batch);
    case RP_COMMAND_NATIVE: command->record(command->user_data, queue_of(batch)); break;
    case RP_COMMAND_PREPARE_IMAGE: break;
    }
    return RP_OK;
}

// Brings the buffers up to date with their mirrors, or the reverse.
static rp_status sync_mirrors(const rp_opencl_batch *batch, bool to_device)
{
    const rp_opencl_api *cl = device_of(batch)->cl;
    const rp_recording *recording = batch->base.recording;
    for (size_t i = 0; i < recording->use_count; i++) {
        const rp_use *use = &recording->uses[i];
        rp_span bytes = to_device ? use->touched : use->written;
        if (!use->buffer->mirrored || !rp_span_size(bytes) || (to_device && use->overwritten))
            continue;
        uint8_t *host = (uint8_t *)use->buffer->mapped + bytes.begin;
        const cl_event *last_use = &((const rp_opencl_buffer *)use->buffer)->last_use;
        if (to_device)
            RP_TRY(CL_CALL(cl, clEnqueueWriteBuffer, queue_of(batch), memory_of(use->buffer),
                           CL_FALSE, bytes.begin, rp_span_size(bytes), host, *last_use != NULL,
                           *last_use ? last_use : NULL, NULL));
        else
            RP_TRY(CL_CALL(cl, clEnqueueReadBuffer, queue_of(batch), memory_of(use->buffer),
                           CL_FALSE, bytes.begin, rp_span_size(bytes), host, 0, NULL, NULL));
    }
    return RP_OK;
}

// Batches that only read a tensor may run on two queues at once. But each uploads the tensor's
// mirror, and OpenCL leaves it undefined to write a buffer that another queue is using. So such
// batches take turns: each upload waits for the end of the last batch that used that mirror.
static bool takes_turns(const rp_opencl_batch *batch)
{
    const rp_recording *recording = batch->base.recording;
    for (size_t i = 0; recording->device->info.queue_count > 1 && i < recording->use_count; i++) {
        if (recording->uses[i].buffer->mirrored)
            return true;
    }
    return false;
}

static rp_status mark_last_uses(const rp_opencl_batch *batch)
{
    const rp_opencl_api *cl = device_of(batch)->cl;
    const rp_recording *recording = batch->base.recording;
    for (size_t i = 0; i < recording->use_count; i++) {
        rp_opencl_buffer *buffer = (rp_opencl_buffer *)recording->uses[i].buffer;
        if (!buffer->base.mirrored)
            continue;
        cl_event end;
        RP_TRY(CL_CALL(cl, clEnqueueMarkerWithWaitList, queue_of(batch), 0, NULL, &end));
        if (buffer->last_use)
            cl->clReleaseEvent(buffer->last_use);
        buffer->last_use = end;
    }
    return RP_OK;
}

static rp_status enqueue_all(rp_opencl_batch *batch, const uint8_t *parameters, bool changed,
                             bool in_turn)
{
    const rp_recording *recording = batch->base.recording;
    RP_TRY(sync_mirrors(batch, true));
    for (size_t i = 0; i < recording->info.command_count; i++)
        RP_TRY(enqueue_command(batch, recording->order[i], parameters, changed));
    RP_TRY(sync_mirrors(batch, false));
    if (in_turn)
        RP_TRY(mark_last_uses(batch));
    RP_TRY(enqueue_marker(batch));
    return CL_CALL(device_of(batch)->cl, clFlush, queue_of(batch));
}

rp_status rp_opencl_issue(rp_batch *base, const uint8_t *parameters, bool changed)
{
    rp_opencl_batch *batch = (rp_opencl_batch *)base;
    rp_opencl_device *device = (rp_opencl_device *)base->recording->device;
    bool in_turn = takes_turns(batch);
    if (in_turn)
        rp_mutex_lock(&device->mirror_lock);
    rp_status status = enqueue_all(batch, parameters, changed, in_turn);
    if (status != RP_OK) {
        device->cl->clFinish(queue_of(batch));
        release_markers(batch);
    }
    if (in_turn)
        rp_mutex_unlock(&device->mirror_lock);
    return status;
}

// Adds `sign` times an event's start or end to `*nanoseconds`.
static rp_status add_time(const rp_opencl_batch *batch, cl_event event, cl_profiling_info moment,
                          int sign, int64_t *nanoseconds)
{
    cl_ulong time;
    RP_TRY(CL_CALL(device_of(batch)->cl, clGetEventProfilingInfo, event, moment, sizeof time, &time,
                   NULL));
    *nanoseconds = (int64_t)((cl_ulong)*nanoseconds + (cl_ulong)sign * time);
    return RP_OK;
}

// A GPU runs short kernels faster than the host can queue them. So where only kernels lie between
// two timestamps, the time between those is taken to be the sum of the kernels' own times.
static rp_status read_timestamps(const rp_opencl_batch *batch)
{
    const rp_recording *recording = batch->base.recording;
    int64_t total = 0, busy = 0;
    bool has_only_kernels = true;
    for (size_t i = 0, done = 0; done < recording->info.timestamp_count; i++) {
        const rp_command *command = recording->order[i];
        cl_event event = batch->dispatches[command - recording->commands];
        if (event) {
            RP_TRY(add_time(batch, event, CL_PROFILING_COMMAND_END, 1, &busy));
            RP_TRY(add_time(batch, event, CL_PROFILING_COMMAND_START, -1, &busy));
        }
        if (command->kind != RP_COMMAND_TIMESTAMP) {
            has_only_kernels &= command->kind == RP_COMMAND_DISPATCH;
            continue;
        }
        if (done > 0 && !has_only_kernels) {
            RP_TRY(add_time(batch, batch->markers[done], CL_PROFILING_COMMAND_END, 1, &total));
            RP_TRY(add_time(batch, batch->markers[done - 1], CL_PROFILING_COMMAND_END, -1, &total));
        }
        total += done > 0 && has_only_kernels ? busy : 0;
        batch->base.seconds[done++] = (double)total * 1e-9;
        busy = 0;
        has_only_kernels = true;
    }
    return RP_OK;
}

static rp_status await_markers(const rp_opencl_batch *batch)
{
    size_t last = batch->base.recording->info.timestamp_count;
    RP_TRY(CL_CALL(device_of(batch)->cl, clWaitForEvents, 1, &batch->markers[last]));
    return read_timestamps(batch);
}

rp_status rp_opencl_wait(rp_batch *base)
{
    rp_status status = await_markers((rp_opencl_batch *)base);
    release_markers((rp_opencl_batch *)base);
    return status;
}
