// Host allocation. All of the library's goes through here, and counts against the thread's
// budget. A call that fails sets the error message: its caller just returns RP_ERROR_MEMORY.
#ifndef RP_BASE_MEMORY_H
#define RP_BASE_MEMORY_H

#include <stdarg.h>
#include <stdbool.h>
#include <stddef.h>

#include "base/error.h"

// The size of a cache line, and of the widest vector.
enum {
    RP_ALIGNMENT = 64
};

// Zeroed memory for `count` elements. A count of zero still gives a pointer.
void *rp_alloc(size_t count, size_t element_size);

// Memory that is not zeroed, aligned to RP_ALIGNMENT.
void *rp_alloc_aligned(size_t size);

char *rp_strdup(const char *text);

// Frees what the calls above and rp_reserve() gave. Accepts NULL.
void rp_free(void *memory);

// Grows an array, whose pointer's address is `array`, to hold `needed` elements. New ones are zero.
bool rp_reserve(void *array, size_t *capacity, size_t needed, size_t element_size);

// Does the same, but leaves the new elements undefined, and so does not touch their pages.
bool rp_reserve_unzeroed(void *array, size_t *capacity, size_t needed, size_t element_size);

// How many allocations the library has made in this process. Tests use it.
size_t rp_allocation_count(void);

// Many allocations that are freed together. A zeroed struct is an empty pool.
typedef struct rp_memory_pool {
    struct rp_memory_block *blocks;
} rp_memory_pool;

// Zeroed memory, aligned for any scalar.
void *rp_pool_alloc(rp_memory_pool *pool, size_t count, size_t element_size);
char *rp_pool_format(rp_memory_pool *pool, const char *format, ...) RP_PRINTF(2, 3);
char *rp_pool_format_list(rp_memory_pool *pool, const char *format, va_list arguments)
    RP_PRINTF(2, 0);
size_t rp_pool_bytes(const rp_memory_pool *pool);
void rp_pool_free(rp_memory_pool *pool);

#endif
