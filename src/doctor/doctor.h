// What the doctor's files share. The caller's process reads files and asks the kernel. Whatever
// loads a driver is a probe: it runs in a child, which sends its checks back through a pipe.
#ifndef RP_DOCTOR_DOCTOR_H
#define RP_DOCTOR_DOCTOR_H

#include "base/memory.h"
#include "device/driver.h"
#include "redpoll/doctor.h"

typedef struct rp_text_list {
    const char **items;
    size_t count, capacity;
} rp_text_list;

typedef struct rp_patient {
    rp_examined_device base;
    rp_device_detail *details;
    size_t detail_capacity;
} rp_patient;

// If memory runs out, `status` records it. The work goes on with empty texts, and its result is
// thrown away.
struct rp_diagnosis {
    rp_status status;
    rp_memory_pool pool;
    rp_diagnosis_options options;
    const char *root; // A prefix for the system's files: empty, or a folder that a test has made.
    bool is_probe;    // This diagnosis is a probe's, so its checks go to the parent.
    bool must_fork;   // No fresh process could be started.

    const char *part; // The `part` of the checks that are added next.
    rp_check *checks;
    size_t check_count, check_capacity;
    rp_patient *devices;
    size_t device_count, device_capacity;
    const char *text;

    // What the system's checks found, for later remedies.
    const char *board; // The board's name, or empty.
    bool is_container;
    bool has_node;
    const char *denied_node;
    const struct rp_gpu_family *family;
};

// strings.c

// Formats a text. It lies in the diagnosis's pool, as do all the texts and lists below.
const char *rp_doctor_format(rp_diagnosis *d, const char *format, ...) RP_PRINTF(2, 3);
// Appends an item to a text of items that are separated by commas. An empty list is NULL.
const char *rp_doctor_join(rp_diagnosis *d, const char *list, const char *item);
// Splits `text`, which may be NULL, at any of `separators`, and leaves out the empty items.
rp_text_list rp_doctor_split(rp_diagnosis *d, const char *text, const char *separators);
// The paths that match a shell's pattern, in order.
rp_text_list rp_doctor_glob(rp_diagnosis *d, const char *pattern);
void rp_doctor_append(rp_diagnosis *d, rp_text_list *list, const char *item);
// Reads the start of a file, or returns NULL with errno set.
const char *rp_doctor_read(rp_diagnosis *d, const char *path);
// The variable's value, or NULL if it is unset or empty.
const char *rp_doctor_variable(const char *name);

// checks.c

void rp_doctor_add(rp_diagnosis *d, rp_check_outcome outcome, const char *code, const char *subject,
                   const char *message, const char *remedy);
void rp_doctor_pass(rp_diagnosis *d, const char *code, const char *subject, const char *message);
// Whether a check from number `first` on has failed.
bool rp_doctor_has_failed(const rp_diagnosis *d, size_t first);

// report.c
void rp_doctor_write_text(rp_diagnosis *d);

// system.c
void rp_doctor_check_system(rp_diagnosis *d);
// Gives the remedy for a machine whose GPU `api` does not reach.
const char *rp_doctor_advise(rp_diagnosis *d, rp_api api);

// nodes.c: checks this process's access to a device node.
void rp_doctor_check_node(rp_diagnosis *d, const char *node, const char *kernel_driver);

// chain.c
void rp_doctor_walk(rp_diagnosis *d, const rp_driver *driver);
void rp_doctor_check_cpu(rp_diagnosis *d);

// manifests.c

// Finds the manifests that the API's loader will read, and reports the variables that affect that.
rp_text_list rp_doctor_find_manifests(rp_diagnosis *d, rp_api api);
// These give the library that a manifest names, or NULL. In that case rp_doctor_read_manifest()
// also reports why.
const char *rp_doctor_parse_manifest(rp_diagnosis *d, rp_api api, const char *path,
                                     const char *text);
const char *rp_doctor_read_manifest(rp_diagnosis *d, rp_api api, const char *path);
void rp_doctor_check_variables(rp_diagnosis *d, rp_api api);

// libraries.c

// Reports why dlopen() gave `error`, and returns true. If the library is simply not there, it
// reports nothing and returns false.
bool rp_doctor_explain_library(rp_diagnosis *d, const char *name, const char *error);
// Reports that none of `names` is there. `origin` says who gave those names.
void rp_doctor_report_absence(rp_diagnosis *d, const char *const *names, const char *origin,
                              const char *remedy);
// Finds a file of this name and of the program's architecture, on the library path or off it, or
// returns NULL.
const char *rp_doctor_find_library(rp_diagnosis *d, const char *name);
bool rp_doctor_is_foreign(const char *path);
// Names the program's architecture, as in "64-bit aarch64".
const char *rp_doctor_own_architecture(rp_diagnosis *d);

// self_test.c: runs within a probe. `device` is a GPU's spec, or "cpu".
void rp_doctor_self_test(rp_diagnosis *d, const char *device);

#endif
