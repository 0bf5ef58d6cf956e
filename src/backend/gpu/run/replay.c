#include "backend/gpu/run/replay.h"

#include <string.h>

#include "base/os/clock.h"
#include "device/device.h"

static rp_status find_staging(rp_gpu_backend *gpu, rp_gpu_port *port, rp_memory memory,
                              size_t index)
{
    rp_tensor **shared =
        rp_gpu_tensors_place(memory == RP_MEMORY_UPLOAD ? &gpu->uploads : &gpu->readbacks, index);
    RP_TRY(shared ? rp_gpu_make_room(gpu, memory, port->size, shared) : RP_ERROR_MEMORY);
    port->staging = rp_tensor_retain(*shared);
    return RP_OK;
}

// A tensor that is on this device is used there, and any other passes through staging memory.
static rp_status connect_port(rp_gpu_backend *gpu, rp_gpu_port *port, rp_memory staging,
                              size_t index, rp_tensor *tensor)
{
    bool is_here = rp_tensor_device(tensor) == gpu->device;
    if (!is_here && !port->staging)
        RP_TRY(find_staging(gpu, port, staging, index));
    rp_tensor *partner = is_here ? tensor : port->staging;
    if (partner != port->partner) {
        rp_tensor_release(port->partner);
        port->partner = rp_tensor_retain(partner);
    }
    return RP_OK;
}

static rp_status run_submission(const rp_gpu_recording *recording,
                                const rp_gpu_submission *submission, double *seconds)
{
    double *times = recording->times;
    size_t count = submission->end_mark - submission->first_mark;
    if (count == 0)
        return rp_sequence_run(submission->sequence);

    times[0] = rp_clock_seconds();
    RP_TRY(rp_sequence_run(submission->sequence));
    times[1] = rp_clock_seconds();
    if (recording->has_timestamps)
        RP_TRY(rp_sequence_read_timestamps(submission->sequence, times, count + 1));
    for (size_t i = 0; i < count; i++)
        seconds[recording->marks[submission->first_mark + i]] += times[i + 1] - times[i];
    return RP_OK;
}

rp_status rp_gpu_replay(rp_gpu_backend *gpu, rp_gpu_executable *executable,
                        rp_tensor *const *inputs, rp_tensor *const *outputs, double *seconds)
{
    const rp_graph *graph = executable->graph;
    rp_gpu_port *in = executable->ports, *out = in + graph->inputs.count;
    const rp_gpu_recording *recording = executable->recordings;
    for (size_t i = 0; i < graph->inputs.count; i++) {
        RP_TRY(connect_port(gpu, &in[i], RP_MEMORY_UPLOAD, i, inputs[i]));
        if (in[i].partner == in[i].staging)
            RP_TRY(rp_tensor_read(inputs[i], 0, rp_tensor_data(in[i].staging), in[i].size));
    }
    for (size_t i = 0; i < graph->outputs.count; i++)
        RP_TRY(connect_port(gpu, &out[i], RP_MEMORY_READBACK, i, outputs[i]));
    RP_TRY(rp_gpu_record(gpu, executable, seconds != NULL));
    executable->run_count++;

    if (seconds)
        memset(seconds, 0, graph->node_count * sizeof *seconds);
    for (size_t i = 0; i < recording->submission_count - recording->delivers_apart; i++)
        RP_TRY(run_submission(recording, &recording->submissions[i], seconds));
    return recording->started ? rp_event_wait(recording->started, RP_FOREVER) : RP_OK;
}

rp_status rp_gpu_deliver(const rp_gpu_executable *executable, rp_tensor *const *outputs)
{
    const rp_graph *graph = executable->graph;
    const rp_gpu_recording *recording = executable->recordings;
    if (recording->delivers_apart)
        RP_TRY(rp_sequence_run(recording->submissions[recording->submission_count - 1].sequence));
    const rp_gpu_port *out = executable->ports + graph->inputs.count;
    for (size_t i = 0; i < graph->outputs.count; i++) {
        if (out[i].partner == out[i].staging)
            RP_TRY(rp_tensor_write(outputs[i], 0, rp_tensor_data(out[i].staging), out[i].size));
    }
    return RP_OK;
}
