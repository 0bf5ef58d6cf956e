// Checks each command before it is recorded, so that a driver sees only valid ones.
#include <inttypes.h>
#include <string.h>

#include "base/memory.h"
#include "base/numbers.h"
#include "device/imported.h"
#include "device/sequence.h"

static rp_status check_sequence(const rp_sequence *sequence)
{
    return sequence ? RP_OK : rp_fail(RP_ERROR_ARGUMENT, "the sequence is NULL");
}

rp_status rp_range_check(rp_range range)
{
    if (!range.tensor)
        return rp_fail(RP_ERROR_ARGUMENT, "the tensor is NULL");
    size_t size = range.tensor->byte_size;
    if (range.offset > size || range.size > size - range.offset)
        return rp_fail(RP_ERROR_ARGUMENT, "%zu bytes at offset %zu pass the end of a tensor of %zu",
                       range.size, range.offset, size);
    return RP_OK;
}

static rp_status read_range(const rp_device *device, rp_range range, bool writes,
                            rp_operand *out_operand)
{
    RP_TRY(rp_range_check(range));
    const rp_tensor *tensor = range.tensor;
    if (!tensor->buffer)
        return rp_fail(RP_ERROR_ARGUMENT,
                       "the tensor is in host memory, not on %s: create it "
                       "with rp_device_create_tensor()",
                       device->info.spec);
    if (tensor->buffer->device != device)
        return rp_fail(RP_ERROR_ARGUMENT, "the tensor is on %s, but the sequence is on %s",
                       tensor->buffer->device->info.spec, device->info.spec);

    if (writes)
        RP_TRY(rp_imported_check_write(tensor->buffer));

    rp_span bytes = {range.offset, range.size ? range.offset + range.size : tensor->byte_size};
    if (rp_buffer_is_image(tensor->buffer) && rp_span_size(bytes) != tensor->byte_size)
        return rp_fail(RP_ERROR_ARGUMENT, "an image can be used only whole");
    *out_operand = (rp_operand){range.tensor, bytes, writes};
    return RP_OK;
}

static rp_status check_format(const rp_pixel_format *wanted, const rp_image_options *image)
{
    if (!wanted->dtype || (wanted->dtype == image->dtype && wanted->channels == image->channels &&
                           wanted->normalized == image->normalized))
        return RP_OK;
    return rp_fail(RP_ERROR_ARGUMENT, "expected pixels of %u x %s%s, but got %u x %s%s",
                   wanted->channels, wanted->normalized ? "normalized " : "",
                   rp_dtype_name(wanted->dtype), image->channels,
                   image->normalized ? "normalized " : "", rp_dtype_name(image->dtype));
}

static rp_status read_binding(const rp_kernel *kernel, size_t index, rp_range range,
                              rp_operand *operand)
{
    const rp_device_limits *limits = &kernel->device->info.limits;
    uint8_t access = kernel->info.access[index];
    *operand = (rp_operand){0};
    if (!access)
        return RP_OK;
    RP_TRY(read_range(kernel->device, range, access & RP_ACCESS_WRITE, operand));

    const rp_buffer *buffer = range.tensor->buffer;
    bool is_image = rp_buffer_is_image(buffer);
    if (is_image != ((access & RP_ACCESS_IMAGE) != 0))
        return rp_fail(RP_ERROR_ARGUMENT, "expected %s, but got %s",
                       is_image ? "a tensor" : "an image", is_image ? "an image" : "a tensor");
    if (is_image)
        return check_format(&kernel->formats[index], &buffer->image);

    if (range.offset % limits->binding_alignment)
        return rp_fail(RP_ERROR_ARGUMENT, "the offset is %zu, but must be a multiple of %u",
                       range.offset, limits->binding_alignment);
    if (operand->bytes.end == range.tensor->byte_size)
        operand->bytes.end = buffer->size;
    if (!rp_span_size(operand->bytes))
        return rp_fail(RP_ERROR_ARGUMENT, "the range starts at the end of its tensor");
    if (rp_span_size(operand->bytes) > limits->binding_bytes)
        return rp_fail(RP_ERROR_LIMIT, "the range has %zu bytes, but the device binds %" PRIu64,
                       rp_span_size(operand->bytes), limits->binding_bytes);
    return RP_OK;
}

static rp_status check_parameters(const rp_kernel *kernel, const void *parameters, size_t size)
{
    size_t exact = kernel->info.parameter_bytes;
    if (size != exact && size != RP_ROUND_UP(exact, RP_MAX(kernel->parameter_alignment, 1)))
        return rp_fail(RP_ERROR_ARGUMENT, "expected %zu bytes of parameters, but got %zu", exact,
                       size);
    return size && !parameters ? rp_fail(RP_ERROR_ARGUMENT, "the parameters are NULL") : RP_OK;
}

static bool any(const uint32_t axes[3])
{
    return axes[0] || axes[1] || axes[2];
}

// Counts an invocation for each element or pixel of the first binding.
static rp_status cover_first_binding(const rp_dispatch *dispatch, uint64_t invocations[3])
{
    const rp_range *first = dispatch->bindings;
    if (!dispatch->binding_count || !dispatch->kernel->info.access[0])
        return rp_fail(RP_ERROR_ARGUMENT, "with no binding 0, give the groups or invocations");
    const rp_tensor *tensor = first->tensor;
    if (rp_buffer_is_image(tensor->buffer)) {
        invocations[0] = tensor->buffer->image.width;
        invocations[1] = tensor->buffer->image.height;
    } else {
        size_t size = first->size ? first->size : tensor->byte_size - first->offset;
        invocations[0] = size / rp_dtype_size(tensor->dtype);
    }
    return RP_OK;
}

static rp_status count_groups(const rp_dispatch *dispatch, uint32_t groups[3])
{
    const rp_kernel *kernel = dispatch->kernel;
    bool by_groups = any(dispatch->groups);
    if (by_groups && any(dispatch->invocations))
        return rp_fail(RP_ERROR_ARGUMENT, "give the groups or the invocations, not both");

    const uint32_t *given = by_groups ? dispatch->groups : dispatch->invocations;
    uint64_t counts[3] = {RP_MAX(given[0], 1), RP_MAX(given[1], 1), RP_MAX(given[2], 1)};
    if (!any(given))
        RP_TRY(cover_first_binding(dispatch, counts));

    for (int axis = 0; axis < 3; axis++) {
        uint32_t size = kernel->info.group_size[axis];
        uint64_t count = by_groups ? counts[axis] : RP_DIV_UP(counts[axis], size);
        uint32_t limit = RP_MIN(kernel->device->info.limits.group_count[axis], UINT32_MAX / size);
        if (count > limit)
            return rp_fail(RP_ERROR_LIMIT,
                           "there are %" PRIu64 " groups on axis %d, but the device allows %u",
                           count, axis, limit);
        groups[axis] = (uint32_t)count;
    }
    return RP_OK;
}

static rp_status append_dispatch(rp_sequence *sequence, const rp_dispatch *dispatch)
{
    rp_kernel *kernel = dispatch->kernel;
    if (kernel->device != sequence->device)
        return rp_fail(RP_ERROR_ARGUMENT, "the kernel is for %s, but the sequence is on %s",
                       kernel->device->info.spec, sequence->device->info.spec);
    size_t count = dispatch->bindings ? dispatch->binding_count : 0;
    if (count != kernel->info.binding_count || count != dispatch->binding_count)
        return rp_fail(RP_ERROR_ARGUMENT, "expected %u bindings, but got %zu",
                       kernel->info.binding_count, count);
    RP_TRY(check_parameters(kernel, dispatch->parameters, dispatch->parameter_size));

    rp_operand operands[RP_MAX_BINDINGS];
    for (size_t i = 0; i < count; i++) {
        rp_status status = read_binding(kernel, i, dispatch->bindings[i], &operands[i]);
        if (status != RP_OK)
            return rp_fail_within(status, "binding %zu", i);
        operands[i].team = operands[i].writes ? dispatch->team : 0;
    }
    rp_command command = {.kind = RP_COMMAND_DISPATCH, .kernel = kernel};
    RP_TRY(count_groups(dispatch, command.groups));
    return rp_sequence_append(sequence, command, operands, count, dispatch->parameters);
}

rp_status rp_sequence_dispatch(rp_sequence *sequence, const rp_dispatch *dispatch)
{
    rp_dispatch checked;
    RP_TRY(check_sequence(sequence));
    RP_TRY(rp_options_read(dispatch, &checked, sizeof checked, "rp_dispatch"));
    if (!checked.kernel)
        return rp_fail(RP_ERROR_ARGUMENT, "the dispatch has no kernel");
    rp_status status = append_dispatch(sequence, &checked);
    return status == RP_OK ? RP_OK : rp_fail_within(status, "%s", checked.kernel->name);
}

rp_status rp_sequence_set_parameters(rp_sequence *sequence, size_t dispatch, const void *parameters,
                                     size_t size)
{
    RP_TRY(check_sequence(sequence));
    size_t count = rp_sequence_get_info(sequence)->dispatch_count;
    if (dispatch >= count)
        return rp_fail(RP_ERROR_ARGUMENT, "there is no dispatch %zu: the sequence has %zu",
                       dispatch, count);
    const rp_command *command = &sequence->recording->commands[sequence->dispatches[dispatch]];
    rp_status status = check_parameters(command->kernel, parameters, size);
    if (status != RP_OK)
        return rp_fail_within(status, "%s", command->kernel->name);

    size = command->kernel->info.parameter_bytes;
    if (size && memcmp(sequence->parameters + command->parameter_offset, parameters, size) != 0) {
        memcpy(sequence->parameters + command->parameter_offset, parameters, size);
        sequence->parameter_version++;
    }
    return RP_OK;
}

static rp_status check_image_copy(const rp_operand *image, const rp_operand *other)
{
    if (!rp_buffer_is_image(image->tensor->buffer))
        return RP_OK;
    const rp_image_options *a = &image->tensor->buffer->image;
    const rp_image_options *b = &other->tensor->buffer->image;
    if (b->width && (a->width != b->width || a->height != b->height))
        return rp_fail(RP_ERROR_ARGUMENT, "the images are %ux%u and %ux%u", a->width, a->height,
                       b->width, b->height);
    if (b->width)
        return check_format(&(rp_pixel_format){a->dtype, a->channels, a->normalized}, b);

    size_t alignment = RP_MAX(a->channels * rp_dtype_size(a->dtype), (size_t)RP_WORD_BYTES);
    if (other->bytes.begin % alignment)
        return rp_fail(RP_ERROR_ARGUMENT, "the offset is %zu, but must be a multiple of %zu",
                       other->bytes.begin, alignment);
    return RP_OK;
}

static rp_status append_copy(rp_sequence *sequence, rp_range from, rp_range to)
{
    rp_operand operands[2];
    RP_TRY(read_range(sequence->device, from, false, &operands[0]));
    RP_TRY(read_range(sequence->device, to, true, &operands[1]));
    rp_span source = operands[0].bytes;
    rp_span target = operands[1].bytes;
    if (rp_span_size(source) != rp_span_size(target))
        return rp_fail(RP_ERROR_ARGUMENT, "the source has %zu bytes, but the target %zu",
                       rp_span_size(source), rp_span_size(target));
    if (from.tensor == to.tensor && source.begin < target.end && target.begin < source.end)
        return rp_fail(RP_ERROR_ARGUMENT, "the source and the target overlap");
    RP_TRY(check_image_copy(&operands[0], &operands[1]));
    RP_TRY(check_image_copy(&operands[1], &operands[0]));
    if (!rp_span_size(source))
        return RP_OK;
    return rp_sequence_append(sequence, (rp_command){.kind = RP_COMMAND_COPY}, operands, 2, NULL);
}

rp_status rp_sequence_copy(rp_sequence *sequence, rp_range from, rp_range to)
{
    RP_TRY(check_sequence(sequence));
    rp_status status = append_copy(sequence, from, to);
    return status == RP_OK ? RP_OK : rp_fail_within(status, "copy");
}

rp_status rp_sequence_fill(rp_sequence *sequence, rp_range range, uint32_t word)
{
    rp_operand operand;
    RP_TRY(check_sequence(sequence));
    RP_TRY(read_range(sequence->device, range, true, &operand));
    if (rp_buffer_is_image(range.tensor->buffer))
        return rp_fail(RP_ERROR_ARGUMENT, "an image cannot be filled: copy a tensor to it");
    if (!rp_span_size(operand.bytes))
        return RP_OK;
    if (operand.bytes.end == range.tensor->byte_size)
        operand.bytes.end = range.tensor->buffer->size;
    if (operand.bytes.begin % sizeof word || operand.bytes.end % sizeof word)
        return rp_fail(RP_ERROR_ARGUMENT, "a fill takes whole words, not bytes %zu to %zu",
                       operand.bytes.begin, operand.bytes.end);
    return rp_sequence_append(sequence, (rp_command){.kind = RP_COMMAND_FILL, .word = word},
                              &operand, 1, NULL);
}

rp_status rp_sequence_timestamp(rp_sequence *sequence)
{
    RP_TRY(check_sequence(sequence));
    if (!(sequence->device->info.features & RP_FEATURE_TIMESTAMPS))
        return rp_fail(RP_ERROR_UNSUPPORTED, "%s has no timestamps", sequence->device->info.spec);
    return rp_sequence_append(sequence, (rp_command){.kind = RP_COMMAND_TIMESTAMP}, NULL, 0, NULL);
}

rp_status rp_sequence_native(rp_sequence *sequence, const rp_native_command *command)
{
    rp_native_command native;
    RP_TRY(check_sequence(sequence));
    RP_TRY(rp_options_read(command, &native, sizeof native, "rp_native_command"));
    if (!native.record || (native.read_count && !native.reads) ||
        (native.write_count && !native.writes))
        return rp_fail(RP_ERROR_ARGUMENT, "a native command's recorder or ranges are NULL");
    if (native.read_count > RP_MAX_BINDINGS || native.write_count > RP_MAX_BINDINGS)
        return rp_fail(RP_ERROR_LIMIT, "a native command may read %d ranges and write as many",
                       RP_MAX_BINDINGS);

    rp_operand operands[2 * RP_MAX_BINDINGS];
    size_t count = 0;
    for (size_t i = 0; i < native.read_count; i++)
        RP_TRY(read_range(sequence->device, native.reads[i], false, &operands[count++]));
    for (size_t i = 0; i < native.write_count; i++)
        RP_TRY(read_range(sequence->device, native.writes[i], true, &operands[count++]));
    rp_command recorded = {
        .kind = RP_COMMAND_NATIVE, .record = native.record, .user_data = native.user_data};
    return rp_sequence_append(sequence, recorded, operands, count, NULL);
}
