#include "device/imported.h"

#include <errno.h>
#include <inttypes.h>
#include <string.h>

#include "base/error.h"
#include "base/numbers.h"
#include "base/os/descriptor.h"
#include "base/os/filesystem.h"

static bool has_descriptor(const rp_import *memory)
{
    return memory->kind == RP_IMPORT_DMA_BUF || memory->kind == RP_IMPORT_OPAQUE_FD;
}

static bool can_be_copied(const rp_import *memory)
{
    return memory->kind == RP_IMPORT_HOST || memory->kind == RP_IMPORT_DMA_BUF;
}

rp_status rp_imported_check(const rp_import *memory, rp_dtype dtype)
{
    if (memory->kind < RP_IMPORT_HOST || memory->kind > RP_IMPORT_BUFFER)
        return rp_fail(RP_ERROR_ARGUMENT, "%d is not a kind of import", (int)memory->kind);
    if (memory->kind == RP_IMPORT_HOST && !memory->data)
        return rp_fail(RP_ERROR_ARGUMENT, "rp_import.data is NULL");
    if (memory->kind == RP_IMPORT_BUFFER && (!memory->buffer || memory->offset))
        return rp_fail(RP_ERROR_ARGUMENT, "expected a buffer with an offset of 0, but got %s",
                       memory->buffer ? "another offset" : "none");
    uintptr_t base = memory->kind == RP_IMPORT_HOST ? (uintptr_t)memory->data : 0;
    if (rp_dtype_size(dtype) && (base + memory->offset) % rp_dtype_size(dtype))
        return rp_fail(RP_ERROR_ARGUMENT, "the memory of a %s tensor is misaligned",
                       rp_dtype_name(dtype));
    return RP_OK;
}

static rp_status map(rp_imported *imported)
{
    rp_import *memory = &imported->memory;
    memory->data = imported->mapping =
        rp_descriptor_map_shared(memory->descriptor, memory->byte_count, !memory->is_read_only);
    if (imported->mapping)
        return RP_OK;
    int error = errno;
    return rp_fail(error == ENOMEM ? RP_ERROR_MEMORY : RP_ERROR_ARGUMENT,
                   "cannot map %zu bytes of the descriptor: %s%s", memory->byte_count,
                   strerror(error),
                   error == EACCES && !memory->is_read_only ? ". Import it as read-only" : "");
}

// A memfd or a file is only host memory, which drivers take by its address.
static rp_status take_descriptor(rp_imported *imported)
{
    rp_import *memory = &imported->memory;
    int given = memory->descriptor;
    if ((memory->descriptor = rp_descriptor_duplicate(given)) < 0)
        return rp_fail(errno == EBADF ? RP_ERROR_ARGUMENT : RP_ERROR_IO,
                       "cannot duplicate descriptor %d: %s", given, strerror(errno));
    imported->owns_descriptor = true;
    rp_file_info file;
    if (memory->kind != RP_IMPORT_DMA_BUF || !rp_descriptor_describe(memory->descriptor, &file) ||
        file.kind != RP_FILE_REGULAR || rp_descriptor_is_dma_buf(memory->descriptor))
        return RP_OK;
    if (file.size < memory->byte_count)
        return rp_fail(RP_ERROR_ARGUMENT, "the descriptor has %" PRIu64 " bytes, not %zu",
                       file.size, memory->byte_count);
    memory->kind = RP_IMPORT_HOST;
    return map(imported);
}

static const char *offer_to_driver(rp_buffer *buffer)
{
    const rp_device *device = buffer->device;
    const rp_import *memory = &buffer->imported.memory;
    if (!device->driver->import_buffer)
        return "the device imports no memory";
    // A kernel takes a tensor's last bytes as a whole word.
    bool is_padded = buffer->size > buffer->imported.size;
    if (can_be_copied(memory) && is_padded &&
        (!memory->is_read_only || buffer->size > memory->byte_count - memory->offset))
        return "the tensor's size is not a multiple of 4 bytes";
    bool is_unified = device->info.features & RP_FEATURE_UNIFIED_MEMORY;
    if (memory->kind == RP_IMPORT_HOST)
        buffer->memory = is_unified ? RP_MEMORY_SHARED : RP_MEMORY_READBACK;
    return device->driver->import_buffer(buffer);
}

rp_status rp_imported_open(rp_buffer *buffer, size_t size)
{
    rp_imported *imported = &buffer->imported;
    const rp_import *memory = &imported->memory;
    imported->size = size;
    size_t needed = can_be_copied(memory) ? size : buffer->size;
    if (!size)
        return rp_fail(RP_ERROR_ARGUMENT, "an empty tensor cannot be imported");
    if (memory->offset > memory->byte_count || needed > memory->byte_count - memory->offset)
        return rp_fail(RP_ERROR_ARGUMENT, "%zu bytes at offset %zu pass the end of a memory of %zu",
                       needed, memory->offset, memory->byte_count);
    if (has_descriptor(memory))
        RP_TRY(take_descriptor(imported));

    const char *refusal = offer_to_driver(buffer);
    if (!refusal)
        return RP_OK;
    if (!can_be_copied(memory))
        return rp_fail(RP_ERROR_UNSUPPORTED, "the memory cannot be imported: %s", refusal);
    if (memory->kind == RP_IMPORT_DMA_BUF)
        RP_TRY(map(imported));
    rp_log(RP_LOG_INFO, "%s copies imported memory: %s", buffer->device->info.spec, refusal);
    imported->copy_reason = refusal;
    imported->copied = (uint8_t *)memory->data + memory->offset;
    buffer->memory = memory->is_read_only ? RP_MEMORY_UPLOAD : RP_MEMORY_READBACK;
    return buffer->device->driver->create_buffer(buffer);
}

void rp_imported_close(const rp_imported *imported)
{
    const rp_import *memory = &imported->memory;
    if (imported->mapping)
        rp_mapping_release(imported->mapping, memory->byte_count);
    if (imported->owns_descriptor)
        rp_descriptor_close(memory->descriptor);
    if (memory->release)
        memory->release(memory->user_data);
}

rp_status rp_imported_check_write(const rp_buffer *buffer)
{
    return buffer->imported.memory.is_read_only
               ? rp_fail(RP_ERROR_ARGUMENT, "the tensor was imported as read-only")
               : RP_OK;
}

void rp_imported_begin_access(const rp_imported *imported, bool writes)
{
    if (imported->memory.kind == RP_IMPORT_DMA_BUF)
        rp_dma_buf_begin_access(imported->memory.descriptor, writes);
}

void rp_imported_end_access(const rp_imported *imported, bool writes)
{
    if (imported->memory.kind == RP_IMPORT_DMA_BUF)
        rp_dma_buf_end_access(imported->memory.descriptor, writes);
}

// The span may reach into the storage's padding, which the application's memory lacks.
static void copy(const rp_buffer *buffer, rp_span bytes, bool is_out)
{
    const rp_imported *imported = &buffer->imported;
    if (!imported->copied || bytes.begin >= RP_MIN(bytes.end, imported->size))
        return;
    uint8_t *theirs = imported->copied + bytes.begin;
    uint8_t *ours = (uint8_t *)buffer->mapped + bytes.begin;
    rp_imported_begin_access(imported, is_out);
    memcpy(is_out ? theirs : ours, is_out ? ours : theirs,
           RP_MIN(bytes.end, imported->size) - bytes.begin);
    rp_imported_end_access(imported, is_out);
}

void rp_imported_copy_in(const rp_recording *recording)
{
    for (size_t i = 0; i < recording->use_count; i++) {
        if (!recording->uses[i].overwritten)
            copy(recording->uses[i].buffer, recording->uses[i].touched, false);
    }
}

void rp_imported_copy_out(const rp_recording *recording)
{
    for (size_t i = 0; i < recording->use_count; i++)
        copy(recording->uses[i].buffer, recording->uses[i].written, true);
}
