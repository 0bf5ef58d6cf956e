#include "base/memory.h"

#include <stdalign.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/budget.h"
#include "base/numbers.h"
#include "base/os/pages.h"

// Tells AddressSanitizer where each allocation in a pool ends, and leaves a gap after it.
#ifdef RP_SANITIZED
#include <sanitizer/asan_interface.h>
#define POOL_GAP 16
#else
#define POOL_GAP 0
#define ASAN_POISON_MEMORY_REGION(start, size) ((void)0)
#endif

enum {
    // Many pools hold only a few bytes, so their blocks start small and double.
    FIRST_BLOCK_SIZE = 256,
    POOL_BLOCK_SIZE = 16 << 10,
    HUGE_PAGE_SIZE = 2 << 20
};

struct rp_memory_block {
    struct rp_memory_block *next;
    size_t size;
    size_t used;
    alignas(max_align_t) unsigned char bytes[];
};

static atomic_size_t allocation_count;

static void *report_lack(double size)
{
    rp_error_set("out of host memory: %.0f bytes were needed", size);
    return NULL;
}

// Returns false, with the message set, if the size overflows or the thread's budget forbids it.
static bool admit(size_t count, size_t element_size, size_t *out_size)
{
    if (!rp_checked_mul(count, element_size, out_size) || *out_size > PTRDIFF_MAX / 2)
        return report_lack((double)count * (double)element_size);
    return rp_budget_admits(*out_size);
}

static void *account(void *memory, size_t size)
{
    if (!memory)
        return report_lack((double)size);
    atomic_fetch_add_explicit(&allocation_count, 1, memory_order_relaxed);
    rp_budget_count((int64_t)rp_heap_block_size(memory));
    return memory;
}

void *rp_alloc(size_t count, size_t element_size)
{
    size_t size;
    return admit(count, element_size, &size) ? account(calloc(RP_MAX(size, 1), 1), size) : NULL;
}

void *rp_alloc_aligned(size_t size)
{
    if (!admit(size, 1, &size))
        return NULL;
    bool huge = size >= (size_t)2 * HUGE_PAGE_SIZE;
    void *memory = rp_heap_alloc_aligned(RP_MAX(size, 1), huge ? HUGE_PAGE_SIZE : RP_ALIGNMENT);
    // Weights and arenas are streamed through, which small pages turn into TLB misses.
    if (memory && huge)
        rp_pages_prefer_huge(memory, size / HUGE_PAGE_SIZE * HUGE_PAGE_SIZE);
    return account(memory, size);
}

char *rp_strdup(const char *text)
{
    size_t size = strlen(text) + 1;
    char *copy = rp_alloc(size, 1);
    return copy ? memcpy(copy, text, size) : NULL;
}

void rp_free(void *memory)
{
    rp_budget_count(-(int64_t)rp_heap_block_size(memory));
    free(memory);
}

bool rp_reserve_unzeroed(void *array, size_t *capacity, size_t needed, size_t element_size)
{
    if (needed <= *capacity)
        return true;

    size_t grown = RP_MAX(needed, *capacity * 2 + 8);
    unsigned char *elements;
    memcpy(&elements, array, sizeof elements);
    size_t size, old_size = rp_heap_block_size(elements);
    elements = admit(grown, element_size, &size) ? account(realloc(elements, size), size) : NULL;
    if (!elements)
        return false;
    rp_budget_count(-(int64_t)old_size);
    memcpy(array, &elements, sizeof elements);
    *capacity = grown;
    return true;
}

bool rp_reserve(void *array, size_t *capacity, size_t needed, size_t element_size)
{
    size_t before = *capacity;
    if (needed <= before)
        return true;
    if (!rp_reserve_unzeroed(array, capacity, needed, element_size))
        return false;
    unsigned char *elements;
    memcpy(&elements, array, sizeof elements);
    memset(elements + before * element_size, 0, (*capacity - before) * element_size);
    return true;
}

size_t rp_allocation_count(void)
{
    return atomic_load(&allocation_count);
}

void *rp_pool_alloc(rp_memory_pool *pool, size_t count, size_t element_size)
{
    size_t size;
    if (!admit(count, element_size, &size))
        return NULL;
    size_t wanted = size;
    size = RP_ROUND_UP(wanted + POOL_GAP, alignof(max_align_t));

    struct rp_memory_block *block = pool->blocks;
    if (!block || block->size - block->used < size) {
        size_t usual = block ? RP_MIN(2 * block->size, (size_t)POOL_BLOCK_SIZE) : FIRST_BLOCK_SIZE;
        size_t capacity = RP_MAX(size, usual);
        block = rp_alloc(sizeof *block + capacity, 1);
        if (!block)
            return NULL;
        block->size = capacity;

        // A large block is full at once, so it goes behind the one that still has room.
        struct rp_memory_block **link =
            pool->blocks && size >= POOL_BLOCK_SIZE ? &pool->blocks->next : &pool->blocks;
        block->next = *link;
        *link = block;
    }
    unsigned char *memory = block->bytes + block->used;
    block->used += size;
    ASAN_POISON_MEMORY_REGION(memory + wanted, size - wanted);
    return memory;
}

char *rp_pool_format_list(rp_memory_pool *pool, const char *format, va_list arguments)
{
    va_list copy;
    va_copy(copy, arguments);
    int length = vsnprintf(NULL, 0, format, copy);
    va_end(copy);

    size_t size = (size_t)RP_MAX(length, 0) + 1;
    char *text = rp_pool_alloc(pool, size, 1);
    if (text)
        vsnprintf(text, size, format, arguments);
    return text;
}

char *rp_pool_format(rp_memory_pool *pool, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    char *text = rp_pool_format_list(pool, format, arguments);
    va_end(arguments);
    return text;
}

size_t rp_pool_bytes(const rp_memory_pool *pool)
{
    size_t bytes = 0;
    for (const struct rp_memory_block *block = pool->blocks; block; block = block->next)
        bytes += sizeof *block + block->size;
    return bytes;
}

void rp_pool_free(rp_memory_pool *pool)
{
    while (pool->blocks) {
        struct rp_memory_block *next = pool->blocks->next;
        rp_free(pool->blocks);
        pool->blocks = next;
    }
}
