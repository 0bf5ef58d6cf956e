#include "base/file.h"

#include <errno.h>
#include <stdbool.h>
#include <string.h>

#include "base/error.h"
#include "base/memory.h"
#include "base/numbers.h"
#include "base/os/draft.h"
#include "base/os/lock.h"
#include "base/os/pages.h"

enum {
    FEWEST_DROPPED_BYTES = 64 << 10
};

// The mapped files whose pages may be dropped. A file that finds no room here keeps its pages.
static rp_file_contents droppable[64];
static rp_mutex droppable_lock = RP_MUTEX_INITIALIZER;

static void replace_droppable(const uint8_t *old_data, rp_file_contents file)
{
    rp_mutex_lock(&droppable_lock);
    for (size_t i = 0; i < RP_COUNT_OF(droppable); i++) {
        if (droppable[i].data == old_data) {
            droppable[i] = file;
            break;
        }
    }
    rp_mutex_unlock(&droppable_lock);
}

static rp_status fail_with_errno(const char *action, const char *path)
{
    return rp_fail(RP_ERROR_IO, "cannot %s '%s': %s", action, path, strerror(errno));
}

static rp_status check_regular(const rp_file_info *info, const char *path)
{
    if (info->kind == RP_FILE_REGULAR)
        return RP_OK;
    return rp_fail(RP_ERROR_IO, "expected a file, but '%s' is a %s", path,
                   info->kind == RP_FILE_FOLDER ? "folder" : "pipe or device");
}

// One way to get the contents of an open file that is not empty.
typedef rp_status (*loader)(int descriptor, const rp_file_info *info, const char *path,
                            rp_file_contents *out_file);

static rp_status map_descriptor(int descriptor, const rp_file_info *info, const char *path,
                                rp_file_contents *out_file)
{
    const void *data = rp_descriptor_map(descriptor, (size_t)info->size);
    if (!data)
        return fail_with_errno("map", path);
    *out_file = (rp_file_contents){data, (size_t)info->size, .is_mapped = true};
    replace_droppable(NULL, *out_file);
    return RP_OK;
}

static bool is_unchanged(int descriptor, const rp_file_info *before)
{
    rp_file_info now;
    return rp_descriptor_describe(descriptor, &now) && now.size == before->size &&
           now.modified == before->modified &&
           now.modified_nanoseconds == before->modified_nanoseconds;
}

static rp_status read_descriptor(int descriptor, const rp_file_info *info, const char *path,
                                 rp_file_contents *out_file)
{
    size_t size = (size_t)info->size;
    uint8_t *data = rp_alloc_aligned(size);
    if (!data)
        return rp_fail_within(RP_ERROR_MEMORY, "cannot read '%s'", path);
    *out_file = (rp_file_contents){data, size};
    ptrdiff_t count = rp_descriptor_read_at(descriptor, 0, data, size);
    if (count < 0)
        return fail_with_errno("read", path);
    if ((size_t)count < size || !is_unchanged(descriptor, info))
        return rp_fail(RP_ERROR_IO, "'%s' changed while it was being read", path);
    return RP_OK;
}

static rp_status load_descriptor(loader load, int descriptor, const char *path,
                                 rp_file_contents *out_file)
{
    rp_file_info info;
    if (!rp_descriptor_describe(descriptor, &info))
        return fail_with_errno("read", path);
    RP_TRY(check_regular(&info, path));
    if (info.size > PTRDIFF_MAX)
        return rp_fail(RP_ERROR_LIMIT, "'%s' is too large for this address space", path);
    return info.size ? load(descriptor, &info, path, out_file) : RP_OK;
}

static rp_status load_path(loader load, const char *path, rp_file_contents *out_file)
{
    *out_file = (rp_file_contents){0};
    int descriptor = rp_descriptor_open(path);
    if (descriptor < 0)
        return fail_with_errno("open", path);
    rp_status status = load_descriptor(load, descriptor, path, out_file);
    rp_descriptor_close(descriptor);
    if (status != RP_OK)
        rp_file_free(out_file);
    return status;
}

rp_status rp_file_read(const char *path, rp_file_contents *out_file)
{
    return load_path(read_descriptor, path, out_file);
}

rp_status rp_file_map(const char *path, rp_file_contents *out_file)
{
    return load_path(map_descriptor, path, out_file);
}

void rp_file_free(rp_file_contents *file)
{
    if (file->is_mapped) {
        replace_droppable(file->data, (rp_file_contents){0});
        rp_mapping_release(file->data, file->size);
    } else {
        rp_free((void *)file->data);
    }
    *file = (rp_file_contents){0};
}

void rp_file_drop_pages(const void *data, size_t size)
{
    if (size < FEWEST_DROPPED_BYTES)
        return;
    bool is_mapped = false;
    rp_mutex_lock(&droppable_lock);
    for (size_t i = 0; i < RP_COUNT_OF(droppable); i++) {
        uintptr_t offset = (uintptr_t)data - (uintptr_t)droppable[i].data;
        is_mapped = is_mapped || (offset < droppable[i].size && size <= droppable[i].size - offset);
    }
    rp_mutex_unlock(&droppable_lock);
    if (is_mapped)
        rp_pages_drop(data, size);
}

rp_status rp_file_replace(const char *path, const void *data, size_t size)
{
    // A rename would replace even a device, such as /dev/null.
    rp_file_info old;
    if (rp_path_describe(path, &old))
        RP_TRY(check_regular(&old, path));

    rp_draft draft;
    if (!rp_draft_open(path, &draft))
        return fail_with_errno("write", path);
    if (!rp_descriptor_write(draft.descriptor, data, size)) {
        rp_draft_discard(&draft);
        return fail_with_errno("write", path);
    }
    return rp_draft_commit(&draft) ? RP_OK : fail_with_errno("write", path);
}

void rp_file_make_folders(char *path)
{
    for (char *slash = strchr(path + 1, '/'); slash; slash = strchr(slash + 1, '/')) {
        *slash = '\0';
        rp_folder_create(path); // If this fails and it matters, the write will fail too.
        *slash = '/';
    }
}
