#include "base/file.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#include "base/error.h"
#include "base/numbers.h"

enum {
    FEWEST_DROPPED_BYTES = 64 << 10
};

// The files whose pages may be dropped: as many of those that are mapped as fit.
static rp_mapped_file droppable[64];
static pthread_mutex_t droppable_lock = PTHREAD_MUTEX_INITIALIZER;

static void replace_droppable(const uint8_t *old_data, rp_mapped_file file)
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

static rp_status map_descriptor(int descriptor, const char *path, rp_mapped_file *out_file)
{
    struct stat info;
    if (fstat(descriptor, &info) != 0)
        return fail_with_errno("read", path);
    RP_TRY(check_regular(&info, path));
    if ((uintmax_t)info.st_size > PTRDIFF_MAX)
        return rp_fail(RP_ERROR_LIMIT, "'%s' is too large for this address space", path);
    if (info.st_size == 0)
        return RP_OK;

    void *data = mmap(NULL, (size_t)info.st_size, PROT_READ, MAP_PRIVATE, descriptor, 0);
    if (data == MAP_FAILED)
        return fail_with_errno("map", path);
    *out_file = (rp_mapped_file){data, (size_t)info.st_size};
    replace_droppable(NULL, *out_file);
    return RP_OK;
}

rp_status rp_file_map(const char *path, rp_mapped_file *out_file)
{
    *out_file = (rp_mapped_file){0};
    // Without O_NONBLOCK, opening a pipe waits for a writer.
    int descriptor = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (descriptor < 0)
        return fail_with_errno("open", path);
    rp_status status = map_descriptor(descriptor, path, out_file);
    close(descriptor);
    return status;
}

void rp_file_unmap(rp_mapped_file *file)
{
    if (file->size) {
        replace_droppable(file->data, (rp_mapped_file){0});
        munmap((void *)file->data, file->size);
    }
    *file = (rp_mapped_file){0};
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
    return fsync(descriptor) == 0;
}

rp_status rp_file_replace(const char *path, const void *data, size_t size)
{
    static atomic_uint serial;

    // A rename would replace even a device, such as /dev/null.
    struct stat old;
    bool exists = stat(path, &old) == 0;
    if (exists)
        RP_TRY(check_regular(&old, path));

    char draft[PATH_MAX];
    if (snprintf(draft, sizeof draft, "%s.%ld-%u.tmp", path, (long)getpid(),
                 atomic_fetch_add(&serial, 1)) >= (int)sizeof draft)
        return rp_fail(RP_ERROR_IO, "cannot write '%s': the path is too long", path);
    int descriptor = open(draft, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    if (descriptor < 0)
        return fail_with_errno("write", path);
    if (exists)
        fchmod(descriptor, old.st_mode & (S_IRWXU | S_IRWXG | S_IRWXO));

    rp_status status = write_all(descriptor, data, size) ? RP_OK : fail_with_errno("write", path);
    if (close(descriptor) != 0 && status == RP_OK)
        status = fail_with_errno("write", path);
    if (status == RP_OK && rename(draft, path) != 0)
        status = fail_with_errno("write", path);
    if (status != RP_OK)
        unlink(draft);
    return status;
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
