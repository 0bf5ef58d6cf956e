#include "base/os/descriptor.h"

#include <errno.h>
#include <fcntl.h>
#include <stdint.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/vfs.h>

// These are from Linux's headers, which a C library need not come with.
#define DMA_BUF_SYNC _IOW('b', 0, uint64_t)

enum {
    DMA_BUF_FILE_SYSTEM = 0x444d4142,
    SYNC_READ = 1,
    SYNC_WRITE = 2,
    SYNC_END = 4,
};

int rp_descriptor_duplicate(int descriptor)
{
    return fcntl(descriptor, F_DUPFD_CLOEXEC, 0);
}

void *rp_descriptor_map_shared(int descriptor, size_t size, bool is_writable)
{
    int protection = PROT_READ | (is_writable ? PROT_WRITE : 0);
    void *mapping = mmap(NULL, size, protection, MAP_SHARED, descriptor, 0);
    return mapping == MAP_FAILED ? NULL : mapping;
}

bool rp_descriptor_is_dma_buf(int descriptor)
{
    struct statfs system;
    return fstatfs(descriptor, &system) == 0 && system.f_type == DMA_BUF_FILE_SYSTEM;
}

// A descriptor that does not know the request has no caches to see to.
static void sync_dma_buf(int descriptor, bool writes, uint64_t flags)
{
    flags |= SYNC_READ | (writes ? SYNC_WRITE : 0);
    while (ioctl(descriptor, DMA_BUF_SYNC, &flags) != 0 && (errno == EINTR || errno == EAGAIN))
        continue;
}

void rp_dma_buf_begin_access(int descriptor, bool writes)
{
    sync_dma_buf(descriptor, writes, 0);
}

void rp_dma_buf_end_access(int descriptor, bool writes)
{
    sync_dma_buf(descriptor, writes, SYNC_END);
}
