// A sequence's life and its submission. commands.c checks what goes into it.
#include "device/sequence.h"

#include <string.h>

#include "base/memory.h"
#include "device/sync/queue.h"

rp_status rp_sequence_create(rp_device *device, uint32_t queue, rp_sequence **out_sequence)
{
    if (out_sequence)
        *out_sequence = NULL;
    if (!device || !out_sequence)
        return rp_fail(RP_ERROR_ARGUMENT, "%s is NULL", device ? "out_sequence" : "the device");
    if (queue >= device->info.queue_count)
        return rp_fail(RP_ERROR_ARGUMENT,
                       "there is no queue %u: %s was opened with a queue_count of %u", queue,
                       device->info.spec, device->info.queue_count);

    rp_sequence *sequence = rp_alloc(1, sizeof *sequence);
    if (!sequence)
        return RP_ERROR_MEMORY;
    rp_refcount_init(&sequence->refs);
    sequence->device = rp_device_retain(device);
    sequence->queue = queue;
    sequence->parameter_version = 1;
    *out_sequence = sequence;
    return RP_OK;
}

rp_sequence *rp_sequence_retain(rp_sequence *sequence)
{
    if (sequence)
        rp_refcount_add(&sequence->refs);
    return sequence;
}

void rp_sequence_release(rp_sequence *sequence)
{
    if (!sequence || !rp_refcount_drop(&sequence->refs))
        return;
    rp_sequence_clear(sequence);
    rp_device_release(sequence->device);
    rp_free(sequence->parameters);
    rp_free(sequence->dispatches);
    rp_free(sequence);
}

void rp_sequence_clear(rp_sequence *sequence)
{
    rp_recording_release(sequence->recording);
    sequence->recording = NULL;
}

const rp_sequence_info *rp_sequence_get_info(const rp_sequence *sequence)
{
    static const rp_sequence_info empty;
    return sequence->recording ? &sequence->recording->info : &empty;
}

// A sealed recording may be in flight, so new commands go into a copy.
static rp_status make_appendable(rp_sequence *sequence)
{
    if (!sequence->recording)
        return rp_recording_create(sequence->device, &sequence->recording);
    if (!sequence->recording->order)
        return RP_OK;
    rp_recording *copy;
    RP_TRY(rp_recording_copy(sequence->recording, &copy));
    rp_recording_release(sequence->recording);
    sequence->recording = copy;
    return RP_OK;
}

rp_status rp_sequence_append(rp_sequence *sequence, rp_command command, const rp_operand *operands,
                             size_t operand_count, const void *parameters)
{
    RP_TRY(make_appendable(sequence));
    rp_recording *recording = sequence->recording;
    if (command.kind == RP_COMMAND_DISPATCH) {
        size_t size = command.kernel->info.parameter_bytes;
        size_t index = recording->info.dispatch_count;
        if (!rp_reserve(&sequence->parameters, &sequence->parameter_capacity,
                        recording->parameter_bytes + size, 1) ||
            !rp_reserve(&sequence->dispatches, &sequence->dispatch_capacity, index + 1,
                        sizeof(size_t)))
            return RP_ERROR_MEMORY;
        if (size)
            memcpy(sequence->parameters + recording->parameter_bytes, parameters, size);
        sequence->dispatches[index] = recording->info.command_count;
    }
    return rp_recording_append(recording, command, operands, operand_count);
}

static rp_status prepare(rp_sequence *sequence, rp_submission *out_submission)
{
    if (!sequence)
        return rp_fail(RP_ERROR_ARGUMENT, "the sequence is NULL");
    if (!sequence->recording)
        RP_TRY(make_appendable(sequence));
    if (!sequence->recording->order)
        RP_TRY(rp_recording_seal(sequence->recording));
    *out_submission = (rp_submission){.recording = sequence->recording,
                                      .queue = sequence->queue,
                                      .parameters = sequence->parameters,
                                      .parameter_version = sequence->parameter_version};
    return RP_OK;
}

rp_status rp_sequence_run(rp_sequence *sequence)
{
    rp_submission submission;
    RP_TRY(prepare(sequence, &submission));
    return rp_queue_run(&submission);
}

rp_status rp_sequence_submit(rp_sequence *sequence, rp_event *const *after, size_t after_count,
                             rp_event **out_event)
{
    rp_submission submission;
    rp_event *event = NULL;
    rp_status status = rp_event_check_list(after, after_count);
    if (status == RP_OK)
        status = prepare(sequence, &submission);
    if (status == RP_OK) {
        submission.after = after;
        submission.after_count = after_count;
        status = rp_queue_submit(&submission, out_event ? &event : NULL);
    }
    if (out_event) // Only now, since it may point into `after`.
        *out_event = event;
    return status;
}

rp_status rp_sequence_read_timestamps(const rp_sequence *sequence, double *seconds, size_t count)
{
    if (!sequence || !seconds)
        return rp_fail(RP_ERROR_ARGUMENT, "%s is NULL", sequence ? "seconds" : "the sequence");
    size_t recorded = rp_sequence_get_info(sequence)->timestamp_count;
    if (count > recorded)
        return rp_fail(RP_ERROR_ARGUMENT, "the sequence has %zu timestamps, not %zu", recorded,
                       count);
    if (!count)
        return RP_OK;

    rp_events_lock();
    bool has_run = sequence->recording->has_run;
    if (has_run)
        memcpy(seconds, sequence->recording->seconds, count * sizeof *seconds);
    rp_events_unlock();
    return has_run ? RP_OK : rp_fail(RP_ERROR_ARGUMENT, "no run of the sequence has finished yet");
}
