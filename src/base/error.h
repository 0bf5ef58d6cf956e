// Raising errors and logging.
#ifndef RP_BASE_ERROR_H
#define RP_BASE_ERROR_H

#include <stdarg.h>
#include <stdbool.h>
#include <stddef.h>

#include "redpoll/status.h"

#define RP_PRINTF(format_at, first_at) __attribute__((format(printf, format_at, first_at)))

enum {
    RP_MESSAGE_CAPACITY = 4096
};

// Formats a message into `text`. Messages quote names from untrusted files, so control characters
// are spelt out as \xNN. Returns the length of the text, which ends in "..." if it did not fit
// RP_MESSAGE_CAPACITY.
size_t rp_format_message(char *text, bool keeps_lines, const char *format, va_list arguments)
    RP_PRINTF(3, 0);

void rp_error_set(const char *format, ...) RP_PRINTF(1, 2);
void rp_error_prefix(const char *format, ...) RP_PRINTF(1, 2);

// Sets this thread's message and yields `status`. It is a macro so that analysers see the result.
#define rp_fail(status, ...) (rp_error_set(__VA_ARGS__), (status))

// Puts "context: " before the message of a failure that is on its way up, and yields `status`.
#define rp_fail_within(status, ...) (rp_error_prefix(__VA_ARGS__), (status))

#define rp_fail_memory() rp_fail(RP_ERROR_MEMORY, "out of host memory")

// Returns a failure to the caller.
#define RP_TRY(call)               \
    do {                           \
        rp_status tried_ = (call); \
        if (tried_ != RP_OK)       \
            return tried_;         \
    } while (0)

void rp_log(rp_log_level level, const char *format, ...) RP_PRINTF(2, 3);

// Between these two calls, this thread's messages are queued and the log's callback is not called.
// Put them around code that may log while it holds a lock, since the callback may call the library
// and need that lock.
void rp_log_postpone(void);
void rp_log_resume(void);

// Copies a caller's option struct, which starts with its size and may be NULL, older or newer, into
// one of ours. Fields that the caller lacks are zero; one that we lack must be zero.
rp_status rp_options_read(const void *given, void *options, size_t size, const char *type_name);

#endif
