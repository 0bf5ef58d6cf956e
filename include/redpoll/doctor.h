// The doctor: why a GPU is not in use, and what to do about it. This is the report that
// `redpoll doctor` prints, and docs/troubleshooting.md lists what it may find.
//
// No driver is loaded into the caller's process. Each runs in a child process, so one that crashes
// or hangs is only a finding. The child is the shared library run as a program. Where the library
// is linked statically it is the program itself, started anew and stopped before its main(). If
// neither can be started, it is a fork(). Every call is thread-safe.
#ifndef REDPOLL_DOCTOR_H
#define REDPOLL_DOCTOR_H

#include <stdbool.h>
#include <stddef.h>

#include "redpoll/device.h"
#include "redpoll/status.h"

#ifdef __cplusplus
extern "C" {
#endif

// Set `size` to sizeof(rp_diagnosis_options). Zero means the default in every other field.
typedef struct rp_diagnosis_options {
    size_t size;
    // The seconds that one step, such as opening a device, may take until it counts as hung. The
    // default is 20.
    double timeout;
    // Tests devices that are on the deny list too.
    bool allow_denied;
} rp_diagnosis_options;

typedef struct rp_diagnosis rp_diagnosis;

// Examines the system and tests each device, which takes a few seconds. A problem with the machine
// is a finding, and does not fail this call. `options` may be NULL. The caller owns the diagnosis.
// In a library that was built with REDPOLL_DOCTOR=OFF, the call fails with RP_ERROR_UNSUPPORTED.
RP_API rp_status rp_diagnosis_create(const rp_diagnosis_options *options,
                                     rp_diagnosis **out_diagnosis);

// Accepts NULL. The structs and strings that the diagnosis has handed out are freed with it.
RP_API void rp_diagnosis_release(rp_diagnosis *diagnosis);

// The whole report, for a person to read or to paste into a bug report. Its form may change.
RP_API const char *rp_diagnosis_get_text(const rp_diagnosis *diagnosis);

typedef enum rp_check_outcome {
    RP_CHECK_PASSED = 0,
    RP_CHECK_WARNING = 1, // It may keep a GPU from use.
    RP_CHECK_FAILED = 2,  // Something that a GPU needs is missing or broken.
} rp_check_outcome;

// "passed", "warning" or "failed". The string is static.
RP_API const char *rp_check_outcome_name(rp_check_outcome outcome);

// The check of one link in the chain from a program to a GPU, such as a device node or a driver.
typedef struct rp_check {
    rp_check_outcome outcome;
    const char *part;    // "system", "vulkan", "opencl", "cpu", or "auto" for the conclusion.
    const char *code;    // For programs, such as "node-denied". Later versions may add codes.
    const char *subject; // A path, a variable or a device.
    const char *message;
    const char *remedy; // NULL if, and only if, it passed.
} rp_check;

// Gives the checks in the order of that chain, and NULL when `index` is past the last.
RP_API const rp_check *rp_diagnosis_get_check(const rp_diagnosis *diagnosis, size_t index);

// One value of a list such as "extensions" or "memory_types". The keys depend on the API. This
// struct is fixed: it will never grow.
typedef struct rp_device_detail {
    const char *key;
    const char *value;
} rp_device_detail;

typedef struct rp_examined_device {
    const rp_device_info *info;
    bool is_tested;                  // False if it is denied.
    bool works;                      // It passed the self-test.
    const rp_device_detail *details; // The values of one key are adjacent.
    size_t detail_count;
} rp_examined_device;

// Gives the GPUs of both APIs, and NULL when `index` is past the last.
RP_API const rp_examined_device *rp_diagnosis_get_device(const rp_diagnosis *diagnosis,
                                                         size_t index);

#ifdef __cplusplus
}
#endif

#endif
