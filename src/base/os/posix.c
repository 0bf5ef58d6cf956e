// This folder's headers, for POSIX systems with ELF libraries. linux.c has the questions about the
// machine, which POSIX does not answer.
#include <dirent.h>
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <link.h>
#include <malloc.h>
#include <math.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#include "base/os/clock.h"
#include "base/os/dynlib.h"
#include "base/os/environment.h"
#include "base/os/filesystem.h"
#include "base/os/lock.h"
#include "base/os/pages.h"
#include "base/os/thread.h"

// clock.h

static double read_clock(clockid_t clock)
{
    struct timespec now;
    clock_gettime(clock, &now);
    return (double)now.tv_sec + (double)now.tv_nsec * 1e-9;
}

double rp_clock_seconds(void)
{
    return read_clock(CLOCK_MONOTONIC);
}

int64_t rp_clock_date(void)
{
    return time(NULL);
}

// lock.h

static struct timespec to_timespec(double seconds)
{
    return (struct timespec){.tv_sec = (time_t)seconds,
                             .tv_nsec = (long)((seconds - floor(seconds)) * 1e9)};
}

bool rp_mutex_lock_within(rp_mutex *mutex, double seconds)
{
    struct timespec until = to_timespec(read_clock(CLOCK_REALTIME) + seconds);
    return pthread_mutex_timedlock(mutex, &until) == 0;
}

void rp_condition_init(rp_condition *condition)
{
    pthread_condattr_t attributes;
    pthread_condattr_init(&attributes);
    pthread_condattr_setclock(&attributes, CLOCK_MONOTONIC);
    pthread_cond_init(condition, &attributes);
    pthread_condattr_destroy(&attributes);
}

void rp_condition_wait_until(rp_condition *condition, rp_mutex *mutex, double deadline)
{
    struct timespec until = to_timespec(deadline);
    pthread_cond_timedwait(condition, mutex, &until);
}

// thread.h

int rp_thread_start(void *(*function)(void *), void *argument, rp_thread *out_thread)
{
    // musl's default is 128 KiB, and our threads run users' callbacks and drivers' compilers.
    const size_t smallest_stack = 2 << 20;
    pthread_attr_t attributes;
    size_t stack;
    pthread_attr_init(&attributes);
    pthread_attr_getstacksize(&attributes, &stack);
    if (stack < smallest_stack)
        pthread_attr_setstacksize(&attributes, smallest_stack);

    // A new thread inherits its creator's signal mask.
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    int error = pthread_create(out_thread, &attributes, function, argument);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    pthread_attr_destroy(&attributes);
    return error;
}

void rp_thread_allow_fault_handlers(void)
{
    sigset_t faults;
    sigemptyset(&faults);
    sigaddset(&faults, SIGSEGV);
    sigaddset(&faults, SIGBUS);
    pthread_sigmask(SIG_UNBLOCK, &faults, NULL);
}

void rp_thread_join(rp_thread thread)
{
    pthread_join(thread, NULL);
}

void rp_thread_detach(rp_thread thread)
{
    pthread_detach(thread);
}

bool rp_thread_is_current(rp_thread thread)
{
    return pthread_equal(thread, pthread_self());
}

void rp_thread_yield(void)
{
    sched_yield();
}

long rp_process_id(void)
{
    return getpid();
}

void rp_process_on_fork(void (*function)(void))
{
    pthread_atfork(NULL, NULL, function);
}

// pages.h

void *rp_heap_alloc_aligned(size_t size, size_t alignment)
{
    void *block;
    return posix_memalign(&block, alignment, size) == 0 ? block : NULL;
}

size_t rp_heap_block_size(void *block)
{
    return malloc_usable_size(block);
}

void rp_pages_prefer_huge(void *start, size_t size)
{
    madvise(start, size, MADV_HUGEPAGE);
}

void rp_pages_drop(const void *start, size_t size)
{
    size_t into_page = (uintptr_t)start % rp_page_size();
    madvise((uint8_t *)start - into_page, size + into_page, MADV_DONTNEED);
}

size_t rp_page_size(void)
{
    return (size_t)sysconf(_SC_PAGESIZE);
}

bool rp_pages_make_private(void *start, size_t size)
{
    int flags = MAP_FIXED | MAP_PRIVATE | MAP_ANONYMOUS;
    return mmap(start, size, PROT_READ | PROT_WRITE, flags, -1, 0) != MAP_FAILED;
}

// filesystem.h

static double seconds_from_now(struct timespec time)
{
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    return fabs(difftime(now.tv_sec, time.tv_sec) + (double)(now.tv_nsec - time.tv_nsec) * 1e-9);
}

static rp_file_info to_file_info(const struct stat *status)
{
    rp_file_kind other = S_ISDIR(status->st_mode) ? RP_FILE_FOLDER : RP_FILE_SPECIAL;
    return (rp_file_info){
        .kind = S_ISREG(status->st_mode) ? RP_FILE_REGULAR : other,
        .size = (uint64_t)status->st_size,
        .modified = status->st_mtim.tv_sec,
        .modified_nanoseconds = status->st_mtim.tv_nsec,
        .status_time =
            (uint64_t)status->st_ctim.tv_sec * 1000000000 + (uint64_t)status->st_ctim.tv_nsec,
        .age = fmin(seconds_from_now(status->st_mtim), seconds_from_now(status->st_ctim)),
        .serial = status->st_ino,
        .links = status->st_nlink,
        .access = (uint64_t)status->st_uid << 40 ^ (uint64_t)status->st_gid << 16 ^ status->st_mode,
    };
}

bool rp_path_exists(const char *path)
{
    return access(path, F_OK) == 0;
}

bool rp_path_describe(const char *path, rp_file_info *out_info)
{
    struct stat status;
    if (stat(path, &status) != 0)
        return false;
    *out_info = to_file_info(&status);
    return true;
}

bool rp_path_remove(const char *path)
{
    return unlink(path) == 0;
}

bool rp_path_touch(const char *path)
{
    return utimensat(AT_FDCWD, path, NULL, 0) == 0;
}

bool rp_path_resolve(const char *path, char out_path[PATH_MAX])
{
    return realpath(path, out_path);
}

bool rp_folder_create(const char *path)
{
    return mkdir(path, S_IRWXU) == 0;
}

bool rp_folder_list(const char *path, void (*visit)(void *context, const char *name), void *context)
{
    DIR *folder = opendir(path);
    if (!folder)
        return false;
    for (const struct dirent *entry; (entry = readdir(folder));)
        visit(context, entry->d_name);
    closedir(folder);
    return true;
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

int rp_descriptor_open(const char *path)
{
    // Without O_NONBLOCK, opening a pipe waits for a writer.
    return open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
}

void rp_descriptor_close(int descriptor)
{
    close(descriptor);
}

bool rp_descriptor_describe(int descriptor, rp_file_info *out_info)
{
    struct stat status;
    if (fstat(descriptor, &status) != 0)
        return false;
    *out_info = to_file_info(&status);
    return true;
}

ptrdiff_t rp_descriptor_read_at(int descriptor, uint64_t offset, void *data, size_t size)
{
    size_t done = 0;
    while (done < size) {
        ssize_t count =
            pread(descriptor, (uint8_t *)data + done, size - done, (off_t)(offset + done));
        if (count < 0 && errno == EINTR)
            continue;
        if (count < 0)
            return -1;
        if (count == 0)
            break;
        done += (size_t)count;
    }
    return (ptrdiff_t)done;
}

bool rp_descriptor_write(int descriptor, const void *data, size_t size)
{
    for (size_t done = 0; done < size;) {
        ssize_t count = write(descriptor, (const uint8_t *)data + done, size - done);
        if (count < 0 && errno == EINTR)
            continue;
        if (count < 0)
            return false;
        done += (size_t)count;
    }
    return true;
}

const void *rp_descriptor_map(int descriptor, size_t size)
{
    void *data = mmap(NULL, size, PROT_READ, MAP_PRIVATE, descriptor, 0);
    return data == MAP_FAILED ? NULL : data;
}

void rp_mapping_release(const void *data, size_t size)
{
    munmap((void *)data, size);
}

// environment.h

const char *rp_environment(const char *name)
{
    return secure_getenv(name);
}

bool rp_user_cache_path(const char *name, char *path, size_t capacity)
{
    const char *root = rp_environment("REDPOLL_CACHE_DIR"), *below = "";
    if (!root) {
        const char *shared = rp_environment("XDG_CACHE_HOME");
        bool is_shared = shared && *shared == '/';
        root = is_shared ? shared : rp_environment("HOME");
        below = is_shared ? "/redpoll" : "/.cache/redpoll";
    }
    return root && *root &&
           (size_t)snprintf(path, capacity, "%s%s/%s", root, below, name) < capacity;
}

// dynlib.h

void *rp_dynlib_open(const char *name)
{
    return dlopen(name, RTLD_NOW | RTLD_LOCAL);
}

const char *rp_dynlib_error(void)
{
    return dlerror();
}

void *rp_dynlib_program(void)
{
    return RTLD_DEFAULT;
}

void *rp_dynlib_find(void *library, const char *symbol)
{
    return dlsym(library, symbol);
}

typedef struct library_cursor {
    size_t to_skip;
    char path[PATH_MAX];
} library_cursor;

static int copy_path(struct dl_phdr_info *info, size_t size, void *data)
{
    (void)size;
    library_cursor *cursor = data;
    if (cursor->to_skip--)
        return 0;
    snprintf(cursor->path, sizeof cursor->path, "%s", info->dlpi_name ? info->dlpi_name : "");
    return 1;
}

// Each pass finds one library, since dlopen() may not be called from within the iteration.
void rp_dynlib_keep_loaded(const char *symbol)
{
    library_cursor cursor = {0};
    for (size_t i = 1; dl_iterate_phdr(copy_path, &cursor); cursor.to_skip = i++) {
        void *library = cursor.path[0] ? dlopen(cursor.path, RTLD_LAZY | RTLD_NOLOAD) : NULL;
        if (library && !dlsym(library, symbol))
            dlclose(library);
    }
}

// Any result but 0 ends the iteration, so this sees only the first object, which is the program.
static int needs_libraries(struct dl_phdr_info *object, size_t size, void *data)
{
    (void)size, (void)data;
    for (size_t i = 0; i < object->dlpi_phnum; i++) {
        const ElfW(Phdr) *segment = &object->dlpi_phdr[i];
        if (segment->p_type != PT_DYNAMIC)
            continue;
        // NOLINTNEXTLINE(performance-no-int-to-ptr): the loader gives addresses as numbers.
        const ElfW(Dyn) *entry = (const void *)(object->dlpi_addr + segment->p_vaddr);
        for (; entry->d_tag != DT_NULL; entry++) {
            if (entry->d_tag == DT_NEEDED)
                return 1;
        }
    }
    return -1;
}

// AT_BASE alone would not do: it is also 0 in a program that was started as "ld.so PROGRAM". Nor
// would PT_INTERP, which the shared library lacks when the doctor starts it in that way.
bool rp_program_is_static(void)
{
    return !getauxval(AT_BASE) && dl_iterate_phdr(needs_libraries, NULL) != 1;
}
