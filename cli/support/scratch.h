// Memory that is freed in bulk, so that text and parsed files need no owner. Only the main thread
// may use it. If memory runs out, the tool exits.
#ifndef CLI_SUPPORT_SCRATCH_H
#define CLI_SUPPORT_SCRATCH_H

#include <stdarg.h>
#include <stddef.h>

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))
#define PRINTF_LIKE(format_index, first_argument) \
    __attribute__((format(printf, format_index, first_argument)))

// Returns `count` zeroed elements.
__attribute__((returns_nonnull)) void *scratch_alloc(size_t count, size_t size);

// Returns `array`, which holds `count` elements and came from this call or is NULL, or a copy of
// it, with room for one more.
void *scratch_extend(void *array, size_t count, size_t size);

PRINTF_LIKE(1, 2) char *format(const char *pattern, ...);
PRINTF_LIKE(1, 0) char *format_list(const char *pattern, va_list arguments);

// Frees what was allocated after `mark` was taken, or everything if it is NULL.
typedef struct scratch_block *scratch_mark;
scratch_mark scratch_take_mark(void);
void scratch_free_since(scratch_mark mark);

#endif
