// Probes: how the parent runs one (child.c), and what the child does (probe.c).
#ifndef RP_DOCTOR_PROBE_H
#define RP_DOCTOR_PROBE_H

#include "doctor/doctor.h"

// This environment variable makes a process a probe. It holds the kind, the API, the time limit and
// the argument.
#define RP_PROBE_VARIABLE "REDPOLL_DOCTOR_PROBE"

// Answers that the parent acts on.
#define RP_PROBE_LOADER "a loader"
#define RP_PROBE_NO_DEVICE "it loads, but finds no device of its own"

enum {
    RP_PROBE_DESCRIPTOR = 3, // The probe's end of the pipe.
    RP_CANNOT_PROBE = 127,   // The exit status of a process that cannot serve as a probe.
};

typedef enum rp_probe_kind {
    RP_PROBE_LIBRARY,   // Loads the API's library.
    RP_PROBE_DRIVER,    // Loads the driver that is its argument, then names that one's devices.
    RP_PROBE_LISTING,   // Describes all the API's devices.
    RP_PROBE_SELF_TEST, // Tests the device that is its argument.
} rp_probe_kind;

// On the pipe, a header is followed by an rp_device_info or by texts, each with its terminator.
typedef enum rp_record_kind {
    // What the probe does next, such as "opening the device". The time limit starts again.
    RP_RECORD_STEP,
    RP_RECORD_CHECK, // The outcome's name, the code, subject, message and remedy.
    RP_RECORD_DEVICE,
    RP_RECORD_DETAIL, // A key and a value, of the latest device.
    RP_RECORD_ANSWER, // The last record. Its text depends on the kind of probe, and may be empty.
} rp_record_kind;

typedef struct rp_record_header {
    uint32_t kind;
    uint32_t size;
} rp_record_header;

typedef struct rp_probe {
    rp_probe_kind kind;
    rp_api api;
    const char *argument;
    // Changes to the environment: "NAME=value", or "NAME" to remove one. The list ends in NULL.
    const char *const *settings;
    const char *subject; // The subject and remedy of the check that reports a crash or a hang.
    const char *remedy;
} rp_probe;

// Adds the probe's checks and devices to the diagnosis. Returns its answer, or NULL after reporting
// why it gave none. `out_printed` receives a sentence with what the driver printed, or "".
const char *rp_probe_run(rp_diagnosis *d, const rp_probe *probe, const char **out_printed);

// The child's side.

// Does what RP_PROBE_VARIABLE asks, which the caller vouches for.
_Noreturn void rp_probe_serve(void);

// Serves as a probe in a process that was started anew. It is the entry point of the shared
// library.
_Noreturn void rp_probe_main(void);

// Tells the parent what the probe does next. A probe whose parent has died ends itself, well after
// the limit for one step.
void rp_probe_step(const char *step);
void rp_probe_set_step_limit(unsigned seconds);

void rp_probe_send(rp_record_kind kind, const char *const *texts, size_t count);
void rp_probe_send_device(const rp_device_info *info);

// Runs any kind of probe but the self-test, and returns the answer.
const char *rp_probe_drivers(rp_diagnosis *d, const rp_probe *probe);

#endif
