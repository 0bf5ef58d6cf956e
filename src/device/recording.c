#include "device/recording.h"

#include <stdlib.h>

#include "base/containers/table.h"
#include "base/memory.h"
#include "base/numbers.h"

enum {
    // A new command is compared with this many before it, and is assumed to depend on all earlier
    // ones. That keeps the time of recording linear.
    MOST_OVERTAKEN = 512
};

rp_status rp_recording_create(rp_device *device, rp_recording **out_recording)
{
    rp_recording *recording = *out_recording = rp_alloc(1, sizeof *recording);
    if (!recording)
        return RP_ERROR_MEMORY;
    rp_refcount_init(&recording->refs);
    recording->device = rp_device_retain(device);
    return RP_OK;
}

rp_status rp_recording_copy(const rp_recording *recording, rp_recording **out_recording)
{
    RP_TRY(rp_recording_create(recording->device, out_recording));
    for (size_t i = 0; i < recording->info.command_count; i++) {
        const rp_command *command = &recording->commands[i];
        rp_status status =
            rp_recording_append(*out_recording, *command, rp_command_operands(recording, command),
                                command->operand_count);
        if (status != RP_OK) {
            rp_recording_release(*out_recording);
            return status;
        }
    }
    return RP_OK;
}

static void unseal(rp_recording *recording)
{
    rp_free(recording->order);
    rp_free(recording->uses);
    rp_free(recording->seconds);
    recording->order = NULL;
    recording->uses = NULL;
    recording->seconds = NULL;
    recording->use_count = 0;
}

void rp_recording_release(rp_recording *recording)
{
    if (!recording || !rp_refcount_drop(&recording->refs))
        return;
    while (recording->idle_batches) {
        rp_batch *batch = recording->idle_batches;
        recording->idle_batches = batch->next;
        rp_batch_destroy(batch);
    }
    for (size_t i = 0; i < recording->info.command_count; i++)
        rp_kernel_release(recording->commands[i].kernel);
    for (size_t i = 0; i < recording->operand_count; i++)
        rp_tensor_release(recording->operands[i].tensor);
    rp_device_release(recording->device);
    rp_free(recording->commands);
    rp_free(recording->operands);
    unseal(recording);
    rp_free(recording);
}

static bool conflict(const rp_operand *a, const rp_operand *b)
{
    if (a->team && a->team == b->team)
        return false;
    return a->tensor == b->tensor && (a->writes || b->writes) && a->bytes.begin < b->bytes.end &&
           b->bytes.begin < a->bytes.end;
}

static bool depends_on(const rp_recording *recording, const rp_command *later,
                       const rp_command *earlier)
{
    for (size_t i = 0; i < later->operand_count; i++) {
        for (size_t j = 0; j < earlier->operand_count; j++) {
            if (conflict(&recording->operands[later->first_operand + i],
                         &recording->operands[earlier->first_operand + j]))
                return true;
        }
    }
    return false;
}

// Gives the level just above the highest command that `command` depends on. No order of the
// commands has fewer barriers than the one that results.
static size_t earliest_level(const rp_recording *recording, const rp_command *command)
{
    size_t level = recording->lowest_level;
    for (size_t i = recording->info.command_count; i-- > 0;) {
        const rp_command *earlier = &recording->commands[i];
        if (earlier->highest_level < level)
            break;
        if (recording->info.command_count - i > MOST_OVERTAKEN)
            return earlier->highest_level + 1;
        if (earlier->level >= level && depends_on(recording, command, earlier))
            level = earlier->level + 1;
    }
    return level;
}

static void place(rp_recording *recording, rp_command *command)
{
    rp_sequence_info *info = &recording->info;
    if (command->kind == RP_COMMAND_TIMESTAMP) {
        // No command may cross a timestamp or overlap it, or the time would belong to no command.
        command->level = info->barrier_count;
        if (info->command_count > info->timestamp_count)
            recording->lowest_level = command->level + 1;
    } else {
        command->level = earliest_level(recording, command);
    }
    info->barrier_count = command->highest_level = RP_MAX(info->barrier_count, command->level);
}

rp_status rp_recording_append(rp_recording *recording, rp_command command,
                              const rp_operand *operands, size_t operand_count)
{
    rp_sequence_info *info = &recording->info;
    if (!rp_reserve(&recording->commands, &recording->command_capacity, info->command_count + 1,
                    sizeof command) ||
        !rp_reserve(&recording->operands, &recording->operand_capacity,
                    recording->operand_count + operand_count, sizeof *operands))
        return RP_ERROR_MEMORY;

    command.first_operand = recording->operand_count;
    command.operand_count = operand_count;
    for (size_t i = 0; i < operand_count; i++) {
        recording->operands[recording->operand_count++] = operands[i];
        rp_tensor_retain(operands[i].tensor);
    }
    command.parameter_offset = recording->parameter_bytes;
    if (rp_kernel_retain(command.kernel))
        recording->parameter_bytes += command.kernel->info.parameter_bytes;

    place(recording, &command);
    recording->commands[info->command_count++] = command;
    info->dispatch_count += command.kind == RP_COMMAND_DISPATCH;
    info->timestamp_count += command.kind == RP_COMMAND_TIMESTAMP;
    return RP_OK;
}

static int compare_levels(const void *left, const void *right)
{
    const rp_command *a = *(const rp_command *const *)left;
    const rp_command *b = *(const rp_command *const *)right;
    if (a->level != b->level)
        return a->level < b->level ? -1 : 1;
    return (a > b) - (a < b);
}

static rp_span hull(rp_span a, rp_span b)
{
    if (!rp_span_size(a))
        return b;
    return (rp_span){RP_MIN(a.begin, b.begin), RP_MAX(a.end, b.end)};
}

static void add_use(rp_recording *recording, rp_use *use, const rp_command *command,
                    const rp_operand *operand)
{
    rp_buffer *buffer = operand->tensor->buffer;
    bool replaces = operand->writes && command->kind != RP_COMMAND_DISPATCH &&
                    command->kind != RP_COMMAND_NATIVE;
    use->overwritten = replaces && !use->buffer;
    if (use->overwritten)
        use->replaced = operand->bytes;
    size_t end = RP_MIN(operand->bytes.end, operand->tensor->byte_size); // Without the padding.
    if (!replaces && (operand->bytes.begin < use->replaced.begin || end > use->replaced.end))
        use->consumes = true;
    use->buffer = buffer;
    use->touched = hull(use->touched, operand->bytes);
    if (operand->writes) {
        use->written = hull(use->written, operand->bytes);
        recording->writes_mirror |= buffer->mirrored || buffer->imported.copied;
    }
}

static rp_status add_uses(rp_recording *recording, const rp_command *command, rp_table *by_buffer)
{
    const rp_operand *operands = rp_command_operands(recording, command);
    for (size_t i = 0; i < command->operand_count; i++) {
        if (!operands[i].tensor)
            continue;
        rp_hash key = rp_table_key_of(operands[i].tensor->buffer);
        rp_use *use = rp_table_find(by_buffer, key);
        if (!use) {
            use = &recording->uses[recording->use_count++];
            RP_TRY(rp_table_add(by_buffer, key, use));
        }
        add_use(recording, use, command, &operands[i]);
    }
    return RP_OK;
}

static rp_status list_uses(rp_recording *recording)
{
    rp_status status = RP_OK;
    rp_table by_buffer = {0};
    for (size_t i = 0; i < recording->info.command_count && status == RP_OK; i++)
        status = add_uses(recording, &recording->commands[i], &by_buffer);
    rp_table_free(&by_buffer);
    return status;
}

rp_status rp_recording_seal(rp_recording *recording)
{
    size_t count = recording->info.command_count;
    recording->uses = rp_alloc(recording->operand_count, sizeof(rp_use));
    recording->seconds = rp_alloc(recording->info.timestamp_count, sizeof(double));
    recording->order = rp_alloc(count, sizeof(rp_command *));
    if (!recording->uses || !recording->seconds || !recording->order ||
        list_uses(recording) != RP_OK) {
        unseal(recording);
        return RP_ERROR_MEMORY;
    }
    for (size_t i = 0; i < count; i++)
        recording->order[i] = &recording->commands[i];
    qsort(recording->order, count, sizeof(rp_command *), compare_levels);
    return RP_OK;
}

bool rp_command_repeats_bindings(const rp_recording *recording, const rp_command *command)
{
    if (command == recording->commands || command[-1].kernel != command->kernel ||
        command[-1].operand_count != command->operand_count)
        return false;
    const rp_operand *ours = rp_command_operands(recording, command);
    const rp_operand *theirs = rp_command_operands(recording, command - 1);
    for (size_t i = 0; i < command->operand_count; i++) {
        if (ours[i].tensor != theirs[i].tensor || ours[i].bytes.begin != theirs[i].bytes.begin ||
            ours[i].bytes.end != theirs[i].bytes.end)
            return false;
    }
    return true;
}

rp_status rp_batch_create(const rp_recording *recording, uint32_t queue, rp_batch **out_batch)
{
    const rp_driver *driver = recording->device->driver;
    rp_batch *batch = rp_alloc(1, driver->batch_size);
    if (!batch)
        return RP_ERROR_MEMORY;
    batch->recording = recording;
    batch->queue = queue;
    batch->seconds = rp_alloc(recording->info.timestamp_count, sizeof(double));

    rp_status status = batch->seconds ? driver->create_batch(batch) : RP_ERROR_MEMORY;
    if (status == RP_OK)
        *out_batch = batch;
    else
        rp_batch_destroy(batch);
    return status;
}

void rp_batch_destroy(rp_batch *batch)
{
    batch->recording->device->driver->destroy_batch(batch);
    rp_free(batch->seconds);
    rp_free(batch);
}
