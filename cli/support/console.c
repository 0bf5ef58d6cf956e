#include "support/console.h"

#include <errno.h>
#include <fcntl.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "support/text.h"

enum {
    BAR_WIDTH = 40
};

// The lock of stderr guards these.
static int progress_width;
static const char *subject;
static int output_error; // The stream forgets why it failed.

void reserve_standard_streams(void)
{
    // A new descriptor takes the lowest free number. These are read-only, so a write to a closed
    // stream still fails.
    int descriptor;
    do
        descriptor = open("/dev/null", O_RDONLY);
    while (descriptor >= 0 && descriptor <= STDERR_FILENO);
    if (descriptor >= 0)
        close(descriptor);
}

void hide_progress(void)
{
    flockfile(stderr);
    if (progress_width)
        fprintf(stderr, "\r%*s\r", progress_width, "");
    progress_width = 0;
    funlockfile(stderr);
}

void show_progress(size_t done, size_t total, const char *things)
{
    if (!isatty(STDERR_FILENO))
        return;
    char bar[BAR_WIDTH + 1] = "";
    for (size_t i = 0; i < BAR_WIDTH; i++)
        bar[i] = i * total < done * BAR_WIDTH ? '#' : ' ';
    flockfile(stderr);
    progress_width = fprintf(stderr, "\r[%s] %zu of %zu %s", bar, done, total, things);
    funlockfile(stderr);
}

void speak_of(const char *path)
{
    flockfile(stderr);
    subject = path;
    funlockfile(stderr);
}

// Returns why standard output has failed, or 0.
static int flush_output(void)
{
    flockfile(stderr);
    if ((fflush(stdout) != 0 || ferror(stdout)) && !output_error)
        output_error = errno ? errno : EIO;
    int error = output_error;
    funlockfile(stderr);
    return error;
}

void flush_results(void)
{
    int error = flush_output();
    if (error)
        fail("cannot write the results: %s", strerror(error));
}

static void say(const char *kind, const char *message)
{
    flush_output();
    flockfile(stderr);
    hide_progress();
    fprintf(stderr, "redpoll: %s", kind);
    if (subject) {
        write_message(stderr, subject);
        fputs(": ", stderr);
    }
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

void check_problem(const char *problem)
{
    if (problem)
        leave(EXIT_FAILURE, problem);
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
