// Messages on standard error, and the ways out of the program.
#ifndef CLI_SUPPORT_CONSOLE_H
#define CLI_SUPPORT_CONSOLE_H

#include "redpoll/status.h"
#include "support/scratch.h"

enum {
    EXIT_USAGE = 2
};

// Call this first. It keeps files that are opened later from taking the place of a closed standard
// stream.
void reserve_standard_streams(void);

PRINTF_LIKE(1, 2) void note(const char *pattern, ...);
PRINTF_LIKE(1, 2) void warning(const char *pattern, ...);

// These print a message, and exit with EXIT_FAILURE and EXIT_USAGE respectively.
PRINTF_LIKE(1, 2) _Noreturn void fail(const char *pattern, ...);
PRINTF_LIKE(1, 2) _Noreturn void fail_usage(const char *pattern, ...);

// Fails if any of standard output could not be written.
void flush_results(void);

// Fails with the library's message unless `status` is RP_OK.
void check(rp_status status);
// Fails with `problem` unless that is NULL.
void check_problem(const char *problem);

// Makes messages start with a file's name, until it is called with NULL.
void speak_of(const char *path);

// Shows a progress bar if standard error is a terminal. A message hides the bar.
void show_progress(size_t done, size_t total, const char *things);
void hide_progress(void);

// Prints the library's log messages up to `level`.
void show_library_logs(rp_log_level level);

#endif
