// What the library needs of the system's memory beyond standard C.
#ifndef RP_BASE_OS_PAGES_H
#define RP_BASE_OS_PAGES_H

#include <stdbool.h>
#include <stddef.h>

// Allocates a block that free() releases, or returns NULL. `alignment` is a power of two.
void *rp_heap_alloc_aligned(size_t size, size_t alignment);

// The bytes that a block of the heap occupies, which may be more than were asked for. 0 for NULL.
size_t rp_heap_block_size(void *block);

// Asks the system to back a range with huge pages. The system is free to ignore this.
void rp_pages_prefer_huge(void *start, size_t size);

// Takes a range of a mapped file out of memory until it is read again.
void rp_pages_drop(const void *start, size_t size);

size_t rp_page_size(void);

// Replaces pages of a mapped file by zeroed memory that can be written. `start` is that of a page.
bool rp_pages_make_private(void *start, size_t size);

#endif
