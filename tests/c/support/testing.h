// cmocka, with the headers that it needs first, and what every test wants beside it.
#ifndef TESTS_SUPPORT_TESTING_H
#define TESTS_SUPPORT_TESTING_H

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "redpoll/status.h"

// Fails the test, with the library's message, unless `call` succeeds.
#define assert_ok(call) check_status(call, RP_OK, "", __FILE__, __LINE__)

// Fails the test unless `call` fails with `status` and a message that contains `text`.
#define assert_fails(call, status, text) check_status(call, status, text, __FILE__, __LINE__)

void check_status(rp_status actual, rp_status expected, const char *text, const char *file,
                  int line);

// Skips the rest of the test if `device` is a GPU and the library was built with REDPOLL_GPU=OFF.
// In any other build, a missing GPU is a failure.
void skip_unless_built_for(const char *device);

// A seeded generator, so that a failure repeats.
typedef struct random_source {
    uint64_t state;
} random_source;

// From `low` to `high`, both included.
int64_t random_integer(random_source *source, int64_t low, int64_t high);

// From -1 to 1.
float random_float(random_source *source);

#endif
