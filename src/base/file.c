#include "base/file.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#include "base/draft.h"
#include "base/error.h"
#include "base/memory.h"
#include "base/numbers.h"

enum {
    FEWEST_DROPPED_BYTES = 64 << 10
};

// The files whose pages may be dropped: as many of those that are mapped as fit.
static rp_file_contents droppable[64];
static pthread_mutex_t droppable_lock = PTHREAD_MUTEX_INITIALIZER;

static void replace_droppable(const uint8_t *old_data, rp_file_contents file)
{
    pthread_mutex_lock(&droppable_lock);
    for (size_t i = 0; i < RP_COUNT_OF(droppable); i++) {
        if (droppable[i].data == old_data) {
            droppable[i] = file;
            break;
        }
    }
    pthread_mutex_unlock(&droppable_lock);
}

static rp_status fail_with_errno(const char *action, const char *path)
{
    return rp_fail(RP_ERROR_IO, "cannot %s '%s': %s", action, path, strerror(errno));
}

static rp_status check_regular(const struct stat *info, const char *path)
{
    if (S_ISREG(info->st_mode))
        return RP_OK;
    return rp_fail(RP_ERROR_IO, "expected a file, but '%s' is a %s", path,
                   S_ISDIR(info->st_mode) ? "folder" : "pipe or device");
}

// One way to get the contents of an open file that is not empty.
typedef rp_status (*loader)(int descriptor, const struct stat *info, const char *path,
                            rp_file_contents *out_file);

static rp_status map_descriptor(int descriptor, const struct stat *info, const char *path,
                                rp_file_contents *out_file)
{
    void *data = mmap(NULL, (size_t)info->st_size, PROT_READ, MAP_PRIVATE, descriptor, 0);
    if (data == MAP_FAILED)
        return fail_with_errno("map", path);
    *out_file = (rp_file_contents){data, (size_t)info->st_size, .is_mapped = true};
    replace_droppable(NULL, *out_file);
    return RP_OK;
}

static bool is_unchanged(int descriptor, const struct stat *before)
{
    struct stat now;
    return fstat(descriptor, &now) == 0 && now.st_size == before->st_size &&
           now.st_mtim.tv_sec == before->st_mtim.tv_sec &&
           now.st_mtim.tv_nsec == before->st_mtim.tv_nsec;
}

static rp_status read_descriptor(int descriptor, const struct stat *info, const char *path,
                                 rp_file_contents *out_file)
{
    size_t size = (size_t)info->st_size, done = 0;
    uint8_t *data = rp_alloc_aligned(size);
    if (!data)
        return rp_fail_within(RP_ERROR_MEMORY, "cannot read '%s'", path);
    *out_file = (rp_file_contents){data, size};
    while (done < size) {
        ssize_t count = read(descriptor, data + done, size - done);
        if (count < 0 && errno == EINTR)
            continue;
        if (count < 0)
            return fail_with_errno("read", path);
        if (count == 0)
            break;
        done += (size_t)count;
    }
    if (done < size || !is_unchanged(descriptor, info))
        return rp_fail(RP_ERROR_IO, "'%s' changed while it was being read", path);
    return RP_OK;
}

static rp_status load_descriptor(loader load, int descriptor, const char *path,
                                 rp_file_contents *out_file)
{
    struct stat info;
    if (fstat(descriptor, &info) != 0)
        return fail_with_errno("read", path);
    RP_TRY(check_regular(&info, path));
    if ((uintmax_t)info.st_size > PTRDIFF_MAX)
        return rp_fail(RP_ERROR_LIMIT, "'%s' is too large for this address space", path);
    return info.st_size ? load(descriptor, &info, path, out_file) : RP_OK;
}

static rp_status load_path(loader load, const char *path, rp_file_contents *out_file)
{
    *out_file = (rp_file_contents){0};
    // Without O_NONBLOCK, opening a pipe waits for a writer.
    int descriptor = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (descriptor < 0)
        return fail_with_errno("open", path);
    rp_status status = load_descriptor(load, descriptor, path, out_file);
    close(descriptor);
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
        munmap((void *)file->data, file->size);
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
    pthread_mutex_lock(&droppable_lock);
    for (size_t i = 0; i < RP_COUNT_OF(droppable); i++) {
        uintptr_t offset = (uintptr_t)data - (uintptr_t)droppable[i].data;
        is_mapped = is_mapped || (offset < droppable[i].size && size <= droppable[i].size - offset);
    }
    pthread_mutex_unlock(&droppable_lock);

    size_t into_page = (uintptr_t)data % (size_t)sysconf(_SC_PAGESIZE);
    if (is_mapped)
        madvise((uint8_t *)data - into_page, size + into_page, MADV_DONTNEED);
}

static bool write_all(int descriptor, const uint8_t *data, size_t size)
{
    while (size) {
        ssize_t written = write(descriptor, data, size);
        if (written < 0 && errno == EINTR)
            continue;
        if (written < 0)
            return false;
        data += written;
        size -= (size_t)written;
    }
    return true;
}

rp_status rp_file_replace(const char *path, const void *data, size_t size)
{
    // A rename would replace even a device, such as /dev/null.
    struct stat old;
    if (stat(path, &old) == 0)
        RP_TRY(check_regular(&old, path));

    rp_draft draft;
    if (!rp_draft_open(path, &draft))
        return fail_with_errno("write", path);
    if (!write_all(draft.descriptor, data, size)) {
        rp_draft_discard(&draft);
        return fail_with_errno("write", path);
    }
    return rp_draft_commit(&draft) ? RP_OK : fail_with_errno("write", path);
}

void rp_file_make_folders(char *path)
{
    for (char *slash = strchr(path + 1, '/'); slash; slash = strchr(slash + 1, '/')) {
        *slash = '\0';
        mkdir(path, S_IRWXU); // If it fails and matters, so does the write.
        *slash = '/';
    }
}

int rp_file_lock_folder(const char *path)
{
    enum {
        TRIES = 5000,
        PAUSE_NANOSECONDS = 1000000,
    };

    const char *slash = strrchr(path, '/');
    char folder[PATH_MAX];
    snprintf(folder, sizeof folder, "%.*s.", slash ? (int)(slash + 1 - path) : 0, path);
    int lock = open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    for (int i = 0; lock >= 0 && i < TRIES; i++) {
        if (flock(lock, LOCK_EX | LOCK_NB) == 0 || errno != EWOULDBLOCK)
            break;
        nanosleep(&(struct timespec){.tv_nsec = PAUSE_NANOSECONDS}, NULL);
    }
    return lock;
}

void rp_file_unlock_folder(int lock)
{
    if (lock < 0)
        return;
    flock(lock, LOCK_UN); // Closing would leave it with any child that was forked meanwhile.
    close(lock);
}
