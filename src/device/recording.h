// Recordings: a sequence's commands, what they touch, and the order and barriers that follow.
#ifndef RP_DEVICE_RECORDING_H
#define RP_DEVICE_RECORDING_H

#include "device/driver.h"

// Bytes from `begin` up to `end`.
typedef struct rp_span {
    size_t begin;
    size_t end;
} rp_span;

typedef struct rp_operand {
    rp_tensor *tensor; // NULL for a binding that the kernel does not have.
    rp_span bytes;
    bool writes;
    uint32_t team; // The team of a dispatch that writes the operand, or 0.
} rp_operand;

typedef enum rp_command_kind {
    RP_COMMAND_DISPATCH, // Its operands are the bindings.
    RP_COMMAND_COPY,     // It copies its first operand to its second.
    RP_COMMAND_FILL,
    RP_COMMAND_TIMESTAMP,
    RP_COMMAND_PREPARE_IMAGE, // It comes before any other use of its operand.
    RP_COMMAND_NATIVE,
} rp_command_kind;

typedef struct rp_command {
    rp_command_kind kind;
    rp_kernel *kernel;
    uint32_t groups[3];
    uint32_t word;
    rp_native_recorder record;
    void *user_data;

    // rp_recording_append() sets these.
    size_t first_operand;
    size_t operand_count;
    size_t parameter_offset;
    // Commands of one level are independent, and a barrier stands between levels.
    size_t level;
    size_t highest_level; // The highest level of this command and all before it.
} rp_command;

// All that a recording does to one buffer.
typedef struct rp_use {
    rp_buffer *buffer;
    rp_span touched;
    rp_span written;  // Empty if it only reads.
    rp_span replaced; // The bytes that its first command writes, if that is a copy or a fill.
    bool consumes;    // It may read what earlier work left there.
    bool overwritten; // Its only command replaces all of `touched`.
} rp_use;

// A recording does not change once it is sealed, but for the fields that the event lock guards.
struct rp_recording {
    rp_refcount refs;
    rp_device *device;
    rp_sequence_info info;
    rp_command *commands;
    size_t command_capacity;
    rp_operand *operands; // These hold references, as do the commands to their kernels.
    size_t operand_count;
    size_t operand_capacity;
    size_t parameter_bytes;
    size_t lowest_level; // The lowest level that the next command may have.

    // rp_recording_seal() sets these.
    // The commands, sorted by level. It is NULL until the recording is sealed.
    const rp_command **order;
    rp_use *uses;
    size_t use_count;
    bool writes_mirror;

    // The event lock guards these.
    rp_batch *idle_batches;
    double *seconds;
    bool has_run;
};

rp_status rp_recording_create(rp_device *device, rp_recording **out_recording);

// Makes an unsealed recording of the same commands.
rp_status rp_recording_copy(const rp_recording *recording, rp_recording **out_recording);

// Accepts NULL.
void rp_recording_release(rp_recording *recording);

rp_status rp_recording_append(rp_recording *recording, rp_command command,
                              const rp_operand *operands, size_t operand_count);

// Sorts the commands and lists the buffers that they use, so that the recording can be submitted. A
// failure leaves the recording as it was.
rp_status rp_recording_seal(rp_recording *recording);

rp_status rp_batch_create(const rp_recording *recording, uint32_t queue, rp_batch **out_batch);
void rp_batch_destroy(rp_batch *batch);

static inline size_t rp_span_size(rp_span span)
{
    return span.end - span.begin;
}

static inline const rp_operand *rp_command_operands(const rp_recording *recording,
                                                    const rp_command *command)
{
    return command->operand_count ? &recording->operands[command->first_operand] : NULL;
}

// Whether a dispatch binds what the command before it does, as the pieces of one launch do.
bool rp_command_repeats_bindings(const rp_recording *recording, const rp_command *command);

#endif
