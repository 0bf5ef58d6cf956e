// Memory that an application hands over as a file descriptor. The calls that fail leave errno set.
#ifndef RP_BASE_OS_DESCRIPTOR_H
#define RP_BASE_OS_DESCRIPTOR_H

#include <stdbool.h>
#include <stddef.h>

// Returns a descriptor that exec() closes, or -1. filesystem.h has the call that closes it.
int rp_descriptor_duplicate(int descriptor);

// Maps the first `size` bytes, shared with their other users, or returns NULL.
// rp_mapping_release() undoes it.
void *rp_descriptor_map_shared(int descriptor, size_t size, bool is_writable);

// Some kernels describe a dma-buf as a regular file, so its kind does not tell.
bool rp_descriptor_is_dma_buf(int descriptor);

// The host's accesses to a mapped dma-buf go between these two, which see to its caches.
void rp_dma_buf_begin_access(int descriptor, bool writes);
void rp_dma_buf_end_access(int descriptor, bool writes);

#endif
