// The graph of unfinished work. A submission, a host event, a join and the host's access to a
// buffer are all events, and the event lock of lock.h guards them all.
//
// An event holds no reference to those it waits for, nor they to it: each unfinished event holds
// one to itself. So a chain frees itself from the front, one link at a time.
#ifndef RP_DEVICE_SYNC_EVENT_H
#define RP_DEVICE_SYNC_EVENT_H

#include "device/recording.h"
#include "device/sync/lock.h"

// When a busy device has this many unfinished submissions, a submitter waits for one to finish, so
// that memory stays bounded.
enum {
    RP_MOST_UNFINISHED = 256
};

// An edge records that `dependent` waits for another event. The dependent owns the edge, which is
// linked into the other event's list.
typedef struct rp_edge {
    struct rp_edge *next;
    rp_event *dependent;
    bool passes_failure;
} rp_edge;

// A claim records that `event` uses a buffer. A reader's claim stays in the buffer's list until a
// writer comes.
typedef struct rp_claim {
    struct rp_claim *next;
    struct rp_claim **link; // What points to it, or NULL if it is in no list.
    rp_buffer *buffer;
    rp_event *event;
} rp_claim;

typedef enum rp_event_kind {
    RP_EVENT_SIGNALLED, // rp_event_signal() finishes it.
    RP_EVENT_JOIN,      // It finishes when nothing blocks it.
    RP_EVENT_ACCESS,    // The thread that waits until nothing blocks it finishes it.
    RP_EVENT_SUBMISSION,
    RP_EVENT_RUN, // One of a session's threads finishes it.
} rp_event_kind;

// The arrays that an event keeps when it is reused, so that a replay allocates nothing.
typedef struct rp_event_arrays {
    rp_edge *edges;
    size_t edge_capacity;
    rp_claim *claims;
    size_t claim_capacity;
    uint8_t *parameters;
    size_t parameter_capacity;
} rp_event_arrays;

// What a session's submitted run leaves with its event.
typedef struct rp_run_results {
    struct rp_run_results *next_unused;
    bool has_timed_out;
    size_t count;
    rp_tensor *outputs[]; // These hold references, or are NULL.
} rp_run_results;

struct rp_event {
    size_t refs;
    rp_event_kind kind;
    rp_device *device; // The event holds a reference to its device, if it has one.
    rp_event *next;    // An event is in at most one rp_event_list at a time.

    bool finished;
    rp_status status; // A failure may be known before the event has finished.
    char *message;

    size_t blockers; // How many of its edges are still in other events' lists.
    size_t claim_count;
    rp_edge *dependents;
    rp_edge *last_dependent;
    rp_event_arrays arrays;

    struct rp_callback *callbacks; // The callbacks that have not returned yet.
    rp_run_results *results;       // Only a run has these.

    // Only a submission uses the fields below.
    rp_queue *queue;
    rp_recording *recording; // The event holds a reference to it.
    rp_batch *batch;
    uint64_t parameter_version;
    bool unattended;
    bool overtakable; // The driver has it, and keeps later work on its queue behind it.
};

// Gives up the event lock, and then frees the results and devices that went with an event.
void rp_events_unlock(void);

// The caller of the rest holds the event lock.

void rp_event_list_push(rp_event_list *list, rp_event *event);
rp_event *rp_event_list_pop(rp_event_list *list);

// Makes an unfinished event with one reference for the caller, or returns NULL if memory ran out.
rp_event *rp_event_make(rp_event_kind kind, rp_device *device);
void rp_event_drop(rp_event *event);

// The first disposes of an event that was made but never entered, and may keep it for reuse. The
// second frees an event's memory.
void rp_event_discard(rp_event *event);
void rp_event_free(rp_event *event);

// Puts a new event behind `after`, and behind all unfinished work that conflicts with `uses`.
rp_status rp_event_enter(rp_event *event, rp_event *const *after, size_t after_count,
                         const rp_use *uses, size_t use_count);

// Records a failure, unless the event has one already.
void rp_event_fail(rp_event *event, rp_status status, const char *message);

// Unblocks the dependents on the event's own queue, which may now be issued behind it.
void rp_event_allow_overtaking(rp_event *event);

// Takes the event off its buffers, which may then be freed.
void rp_event_drop_claims(rp_event *event);

// Marks the event as finished, unblocks its dependents, and drops its reference to itself.
void rp_event_finish(rp_event *event);

// A finished event is due until its last callback has returned, and the list of due events holds a
// reference to it. callback.c waits for that list to have an event, and takes events off it.
void rp_event_make_due(rp_event *event);
rp_event_list *rp_events_due(void);
void rp_events_await_due(void);
void rp_events_forget_due_waiter(void); // For the child of a fork.

// Returns the event's status, and makes the event's message this thread's error message.
rp_status rp_event_outcome(const rp_event *event);

// Fails if an event of the list is NULL. This call needs no lock.
rp_status rp_event_check_list(rp_event *const *list, size_t count);

#endif
