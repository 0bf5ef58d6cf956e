// The insides of the objects that several files use, and the helpers that those files share.
#ifndef FRONTENDS_ONNXRUNTIME_OBJECTS_H
#define FRONTENDS_ONNXRUNTIME_OBJECTS_H

#include <pthread.h>
#include <stdatomic.h>

#include "calls.h"
#include "redpoll/redpoll.h"

// Returns a failure to the caller. A status of NULL is success.
#define ORT_TRY(call)               \
    do {                            \
        OrtStatus *tried_ = (call); \
        if (tried_)                 \
            return tried_;          \
    } while (0)

// status.c

OrtStatus *ort_fail(OrtErrorCode code, const char *format, ...)
    __attribute__((format(printf, 2, 3), returns_nonnull));
OrtStatus *ort_fail_memory(void) __attribute__((returns_nonnull));

// Translates the outcome of this thread's latest call of Redpoll.
OrtStatus *ort_check(rp_status status);

// memory.c

struct OrtMemoryInfo {
    OrtAllocatorType allocator_type;
    OrtMemType memory_type;
    int id;
};

extern const OrtMemoryInfo ort_host_memory;

// Gives a copy of `size` bytes, and a zero after them, in the allocator's memory.
OrtStatus *ort_copy_text(OrtAllocator *allocator, const char *text, size_t size, char **out);

// Replaces a string from malloc(), or NULL, with a copy of `text`, which may be NULL too.
OrtStatus *ort_set_text(char **place, const char *text);

// entries.c

// A list of names with values, in the order in which each name was first set.
typedef struct ort_entry {
    struct ort_entry *next;
    char *name;
    char *text;      // The value of a setting.
    int64_t size;    // That of a dimension.
    OrtValue *value; // That of a bound input or output, with a reference, or NULL.
} ort_entry;

const ort_entry *ort_entry_find(const ort_entry *list, const char *name);
size_t ort_entry_count(const ort_entry *list);

// Sets the entry of this name to copies of the values.
OrtStatus *ort_entry_set(ort_entry **list, const char *name, const char *text, int64_t size,
                         OrtValue *value);
OrtStatus *ort_entries_copy(const ort_entry *list, ort_entry **out);
void ort_entries_free(ort_entry **list);

// values.c

struct OrtValue {
    atomic_uint refs; // A binding shares the values that it is given.
    rp_tensor *tensor;
    OrtAllocator *owner; // What frees `memory` with the last reference, or NULL.
    void *memory;
};

// Makes a value that holds a reference to `tensor`.
OrtStatus *ort_value_of(rp_tensor *tensor, OrtValue **out);

// Accepts NULL, and returns `value`.
OrtValue *ort_value_retain(OrtValue *value);

// types.c

// Describes a port. A dimension that is named in `sizes` is described as fixed.
OrtStatus *ort_type_of_port(const rp_port *port, const ort_entry *sizes, OrtTypeInfo **out);

// environment.c

uint32_t ort_global_thread_count(const OrtEnv *env);

// options.c

struct OrtSessionOptions {
    uint32_t threads;
    bool uses_global_threads;
    bool is_deterministic;
    char *saved_model_path;
    ort_entry *settings;
    ort_entry *dimensions;
};

struct OrtRunOptions {
    int log_verbosity, log_severity;
    char *tag;
    ort_entry *settings;

    pthread_mutex_t lock; // It guards the two below.
    bool is_terminated;
    struct ort_runner *runners; // Those that are running with these options.
};

// session.c

// One thread at a time may use a Redpoll session, so each concurrent run has a *runner* of its own.
typedef struct ort_runner {
    struct ort_runner *next; // In its session's idle list, or else in its run options' list.
    rp_session *session;
    atomic_bool has_returned; // From the run that the options' list has it for.
} ort_runner;

struct OrtSession {
    atomic_uint refs; // Each asynchronous run has one.
    rp_model *model;
    rp_session_options options;
    char *device;
    ort_entry *dimensions;

    pthread_mutex_t lock; // It guards `idle`.
    ort_runner *idle;     // The most recently used is first, since its plans are the warmest.
};

// The first gives an idle runner, or makes one. The second makes it idle again.
OrtStatus *ort_runner_take(OrtSession *session, ort_runner **out);
void ort_runner_give_back(OrtSession *session, ort_runner *runner);

// Finds the index of one of the model's outputs.
OrtStatus *ort_find_output(const OrtSession *session, const char *name, size_t *out);

#endif
