#include "graph/constants/weight_file.h"

#include <errno.h>
#include <string.h>

#include "base/budget.h"
#include "base/memory.h"
#include "base/numbers.h"
#include "base/os/pages.h"

enum {
    SMALLEST_LAZY_FILE = 4 << 20,
    // A model may have a file for each tensor, and a process often only 1,024 descriptors.
    MOST_DESCRIPTORS = 256,
};

enum page_state {
    UNREAD,
    SKIPPED,
    PRESENT,
};

static atomic_uint open_descriptors;

// A file's times move in ticks, so a write in the same tick as the last one would leave no trace.
// A tick is at most 10 ms, but FAT and some network file systems count whole seconds, or pairs.
static bool is_fresh(const rp_file_info *info)
{
    return info->age < (info->modified_nanoseconds ? 0.02 : 2.02);
}

// A program can put back the time of modification, as `cp -p` does, but not that of the status. The
// status also changes for harmless reasons, each of which leaves another trace.
static bool is_unchanged(const rp_weight_file *file)
{
    const rp_file_info *then = &file->info;
    rp_file_info now, named;
    if (!rp_descriptor_describe(file->descriptor, &now) || now.size != then->size ||
        now.modified != then->modified || now.modified_nanoseconds != then->modified_nanoseconds)
        return false;
    return now.status_time == then->status_time || now.links != then->links ||
           now.access != then->access || !rp_path_describe(file->path, &named) ||
           named.serial != then->serial;
}

static size_t offset_of(const rp_weight_file *file, const void *data)
{
    return (size_t)((const uint8_t *)data - file->contents.data);
}

static rp_status read_at(const rp_weight_file *file, size_t offset, size_t size, void *out)
{
    ptrdiff_t count = rp_descriptor_read_at(file->descriptor, offset, out, size);
    if (count < 0)
        return rp_fail(RP_ERROR_IO, "cannot read '%s': %s", file->path, strerror(errno));
    if ((size_t)count == size && is_unchanged(file))
        return RP_OK;
    return rp_fail(RP_ERROR_IO,
                   "'%s' was written to while the model still needed weights from it: load the "
                   "model again, and in future rename a new file over the old one",
                   file->path);
}

// Opens the file for reading on demand. If that is not possible or not worth it, this leaves
// `pages` NULL and sets no error, since reading the whole file will tell of any.
static void open_lazily(rp_weight_file *file)
{
    file->descriptor = rp_descriptor_open(file->path);
    if (file->descriptor < 0)
        return;
    const rp_file_info *info = &file->info;
    if (atomic_fetch_add(&open_descriptors, 1) < MOST_DESCRIPTORS &&
        rp_descriptor_describe(file->descriptor, &file->info) && info->kind == RP_FILE_REGULAR &&
        info->size >= SMALLEST_LAZY_FILE && info->size <= PTRDIFF_MAX && !is_fresh(info)) {
        size_t size = (size_t)info->size;
        const void *data = rp_descriptor_map(file->descriptor, size);
        file->page_size = rp_page_size();
        file->pages = data ? rp_alloc(RP_DIV_UP(size, file->page_size), sizeof *file->pages) : NULL;
        if (file->pages) {
            file->contents = (rp_file_contents){data, size};
            return;
        }
        if (data)
            rp_mapping_release(data, size);
    }
    rp_descriptor_close(file->descriptor);
    open_descriptors--;
}

static rp_status open_contents(rp_weight_file *file, bool is_mapped)
{
    if (is_mapped)
        return rp_file_map(file->path, &file->contents);
    open_lazily(file);
    if (file->pages)
        return RP_OK;
    rp_status status = rp_file_read(file->path, &file->contents);
    if (status == RP_ERROR_MEMORY)
        rp_error_set("%s. With the option map_files, the file itself takes no memory",
                     rp_last_error());
    file->present_bytes = file->contents.size;
    return status;
}

rp_status rp_weight_file_open(const char *path, bool is_mapped, rp_weight_file **out_file)
{
    rp_weight_file *file = *out_file = rp_alloc(1, sizeof *file);
    if (!file)
        return RP_ERROR_MEMORY;
    rp_mutex_init(&file->lock);
    file->path = rp_strdup(path);
    rp_status status = file->path ? open_contents(file, is_mapped) : RP_ERROR_MEMORY;
    if (status != RP_OK) {
        rp_weight_file_close(file);
        *out_file = NULL;
    }
    return status;
}

void rp_weight_file_close(rp_weight_file *file)
{
    if (file->pages) {
        rp_mapping_release(file->contents.data, file->contents.size);
        rp_descriptor_close(file->descriptor);
        open_descriptors--;
    } else {
        rp_file_free(&file->contents);
    }
    rp_mutex_destroy(&file->lock);
    rp_free((void *)file->pages);
    rp_free(file->path);
    rp_free(file);
}

bool rp_weight_file_is_present(const rp_weight_file *file, const void *data, size_t size)
{
    if (!file->pages)
        return true;
    size_t offset = offset_of(file, data), end = RP_DIV_UP(offset + size, file->page_size);
    for (size_t page = offset / file->page_size; page < end; page++) {
        if (file->pages[page] != PRESENT)
            return false;
    }
    return true;
}

static rp_status fetch_run(rp_weight_file *file, size_t first, size_t end)
{
    size_t offset = first * file->page_size;
    size_t size = RP_MIN(end * file->page_size, file->contents.size) - offset;
    void *start = (void *)(file->contents.data + offset);
    if (!rp_budget_admits(size))
        return rp_fail_within(RP_ERROR_MEMORY, "cannot read '%s'", file->path);
    if (!rp_pages_make_private(start, size))
        return rp_fail(RP_ERROR_MEMORY, "out of host memory for '%s'", file->path);
    RP_TRY(read_at(file, offset, size, start));
    rp_budget_count((int64_t)size);
    file->present_bytes += size;
    for (size_t page = first; page < end; page++)
        file->pages[page] = PRESENT;
    return RP_OK;
}

// Makes those pages of a range present whose state is before `spared`.
static rp_status fetch_pages(rp_weight_file *file, size_t offset, size_t size,
                             enum page_state spared)
{
    if (!file->pages)
        return RP_OK;
    size_t end = RP_DIV_UP(offset + size, file->page_size);
    rp_status status = RP_OK;
    rp_mutex_lock(&file->lock);
    for (size_t page = offset / file->page_size; page < end && status == RP_OK; page++) {
        size_t first = page;
        while (page < end && file->pages[page] < spared)
            page++;
        if (page > first)
            status = fetch_run(file, first, page);
    }
    rp_mutex_unlock(&file->lock);
    return status;
}

rp_status rp_weight_file_fetch(rp_weight_file *file, const void *data, size_t size)
{
    return fetch_pages(file, offset_of(file, data), size, PRESENT);
}

rp_status rp_weight_file_copy(const rp_weight_file *file, const void *data, size_t size, void *out)
{
    if (!rp_weight_file_is_present(file, data, size))
        return read_at(file, offset_of(file, data), size, out);
    memcpy(out, data, size);
    return RP_OK;
}

void rp_weight_file_skip(rp_weight_file *file, const void *data, size_t size)
{
    if (!file->pages || size < RP_SMALLEST_SKIPPED_TENSOR)
        return;
    size_t offset = offset_of(file, data), end = (offset + size) / file->page_size;
    for (size_t page = RP_DIV_UP(offset, file->page_size); page < end; page++) {
        if (file->pages[page] == UNREAD)
            file->pages[page] = SKIPPED;
    }
}

rp_status rp_weight_file_fetch_unskipped(rp_weight_file *file)
{
    return fetch_pages(file, 0, file->contents.size, SKIPPED);
}
