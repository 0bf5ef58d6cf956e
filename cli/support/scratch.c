#include "support/scratch.h"

#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct scratch_block {
    struct scratch_block *older;
    max_align_t data[];
};

static struct scratch_block *newest;

void *scratch_alloc(size_t count, size_t size)
{
    struct scratch_block *block = NULL;
    if (!size || count <= (PTRDIFF_MAX - sizeof *block) / size)
        block = calloc(1, sizeof *block + count * size);
    if (!block) {
        fprintf(stderr, "redpoll: error: no memory for %zu items of %zu bytes\n", count, size);
        _Exit(EXIT_FAILURE);
    }
    block->older = newest;
    newest = block;
    return block->data;
}

void *scratch_extend(void *array, size_t count, size_t size)
{
    if (count & (count - 1)) // The capacity is a power of two.
        return array;
    void *larger = scratch_alloc(count ? 2 * count : 1, size);
    return count ? memcpy(larger, array, count * size) : larger;
}

char *format_list(const char *pattern, va_list arguments)
{
    va_list copy;
    va_copy(copy, arguments);
    int length = vsnprintf(NULL, 0, pattern, copy);
    va_end(copy);
    size_t size = length < 0 ? 1 : (size_t)length + 1;
    char *text = scratch_alloc(size, 1);
    vsnprintf(text, size, pattern, arguments);
    return text;
}

char *format(const char *pattern, ...)
{
    va_list arguments;
    va_start(arguments, pattern);
    char *text = format_list(pattern, arguments);
    va_end(arguments);
    return text;
}

scratch_mark scratch_take_mark(void)
{
    return newest;
}

void scratch_free_since(scratch_mark mark)
{
    while (newest != mark) {
        struct scratch_block *older = newest->older;
        free(newest);
        newest = older;
    }
}
