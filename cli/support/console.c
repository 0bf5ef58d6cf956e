#include "support/console.h"

#include <stdio.h>
#include <stdlib.h>

#include "support/text.h"

static void say(const char *kind, const char *message)
{
    fflush(stdout);
    flockfile(stderr);
    fprintf(stderr, "redpoll: %s", kind);
    write_message(stderr, message);
    fputc('\n', stderr);
    funlockfile(stderr);
}

void note(const char *pattern, ...)
{
    va_list arguments;
    va_start(arguments, pattern);
    say("", format_list(pattern, arguments));
    va_end(arguments);
}

void warning(const char *pattern, ...)
{
    va_list arguments;
    va_start(arguments, pattern);
    say("warning: ", format_list(pattern, arguments));
    va_end(arguments);
}

// _Exit() passes over the exit handlers of GPU drivers, which may crash while a device is open.
static _Noreturn void leave(int status, const char *message)
{
    say("error: ", message);
    fflush(stderr);
    _Exit(status);
}

void fail(const char *pattern, ...)
{
    va_list arguments;
    va_start(arguments, pattern);
    const char *message = format_list(pattern, arguments);
    va_end(arguments);
    leave(EXIT_FAILURE, message);
}

void fail_usage(const char *pattern, ...)
{
    va_list arguments;
    va_start(arguments, pattern);
    const char *message = format_list(pattern, arguments);
    va_end(arguments);
    leave(EXIT_USAGE, message);
}

void check(rp_status status)
{
    if (status != RP_OK)
        leave(EXIT_FAILURE, rp_last_error());
}

static void print_log(void *user_data, rp_log_level level, const char *message)
{
    (void)user_data;
    say(level == RP_LOG_ERROR ? "error: " : level == RP_LOG_WARNING ? "warning: " : "", message);
}

void show_library_logs(rp_log_level level)
{
    rp_log_set_callback(print_log, NULL, level);
}
