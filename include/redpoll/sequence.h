// Sequences: commands that are recorded once and replayed.
//
// Commands behave as if they ran one after another, and submissions as if they ran in the order in
// which they were made, on whatever queue or thread. Redpoll knows which bytes each command reads
// and writes, and orders only what depends on something. A sequence holds references to what it
// records, and so does work in flight. One thread at a time may use a sequence.
#ifndef REDPOLL_SEQUENCE_H
#define REDPOLL_SEQUENCE_H

#include <stddef.h>
#include <stdint.h>

#include "redpoll/device.h"
#include "redpoll/event.h"
#include "redpoll/kernel.h"
#include "redpoll/status.h"
#include "redpoll/tensor.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct rp_sequence rp_sequence;

// Creates an empty sequence for one of the device's queues, which count from 0.
RP_API rp_status rp_sequence_create(rp_device *device, uint32_t queue, rp_sequence **out_sequence);

// Adds a reference and returns `sequence`. Both calls accept NULL and are thread-safe.
RP_API rp_sequence *rp_sequence_retain(rp_sequence *sequence);
RP_API void rp_sequence_release(rp_sequence *sequence);

// A range of a device tensor's bytes. A size of 0 reaches to the end, so {tensor} is all of it.
// This struct is fixed: it will never grow.
typedef struct rp_range {
    rp_tensor *tensor;
    size_t offset;
    size_t size;
} rp_range;

// Set `size` to sizeof(rp_dispatch).
typedef struct rp_dispatch {
    size_t size;
    rp_kernel *kernel;
    const rp_range *bindings;
    size_t binding_count;
    const void *parameters; // The push constants. They are copied.
    size_t parameter_size;
    // How many workgroups to run, or else how many invocations, which is rounded up to whole
    // workgroups. An axis left at 0 is 1. With neither, there is an invocation for each element of
    // the first binding, or for each pixel if that is an image.
    uint32_t groups[3];
    uint32_t invocations[3];
    // Dispatches that have the same team, other than 0, promise that none of them touches an
    // element that another writes. So they need no barrier between them, even where the ranges that
    // they write overlap.
    uint32_t team;
} rp_dispatch;

// Each of these four appends one command, or fails and leaves the sequence as it was.
RP_API rp_status rp_sequence_dispatch(rp_sequence *sequence, const rp_dispatch *dispatch);

// Copies one range to another. They must be of the same size, and must not overlap.
RP_API rp_status rp_sequence_copy(rp_sequence *sequence, rp_range from, rp_range to);

// Fills a range with a 32-bit word. The offset and size must be multiples of 4.
RP_API rp_status rp_sequence_fill(rp_sequence *sequence, rp_range range, uint32_t word);

// Notes the time at which the commands before it have finished. Needs RP_FEATURE_TIMESTAMPS. On
// OpenCL, the time in which the GPU waited for the host to queue its next kernel is left out.
RP_API rp_status rp_sequence_timestamp(rp_sequence *sequence);

// Replaces the parameters of a dispatch for later submissions. Dispatches count from 0.
RP_API rp_status rp_sequence_set_parameters(rp_sequence *sequence, size_t dispatch,
                                            const void *parameters, size_t size);

// Forgets the commands. Work in flight is not affected.
RP_API void rp_sequence_clear(rp_sequence *sequence);

// Runs the commands and waits for them. A replay allocates nothing.
RP_API rp_status rp_sequence_run(rp_sequence *sequence);

// Starts the commands once every event of `after` has finished, and returns without waiting, unless
// the device is busy with hundreds of submissions. They fail without running if one of those events
// fails, or if unfinished work that writes what they read does. A sequence may be in flight many
// times at once. `out_event` may be NULL; otherwise the caller owns one reference.
RP_API rp_status rp_sequence_submit(rp_sequence *sequence, rp_event *const *after,
                                    size_t after_count, rp_event **out_event);

// Reads the first `count` timestamps of the latest run to finish, in seconds since the first of
// them.
RP_API rp_status rp_sequence_read_timestamps(const rp_sequence *sequence, double *seconds,
                                             size_t count);

// Later versions may add fields at the end.
typedef struct rp_sequence_info {
    size_t command_count;
    size_t dispatch_count;
    size_t timestamp_count;
    size_t barrier_count; // The barriers between its commands.
} rp_sequence_info;

// Describes the sequence. The struct is valid until the sequence next changes.
RP_API const rp_sequence_info *rp_sequence_get_info(const rp_sequence *sequence);

#ifdef __cplusplus
}
#endif

#endif
