// The inside of a sequence handle.
#ifndef RP_DEVICE_SEQUENCE_H
#define RP_DEVICE_SEQUENCE_H

#include "device/recording.h"

struct rp_sequence {
    rp_refcount refs;
    rp_device *device;
    uint32_t queue;
    rp_recording *recording; // It is NULL until one is needed.
    // The parameters of all the dispatches. They lie here, not in the recording, since they may
    // change while that is in flight.
    uint8_t *parameters;
    size_t parameter_capacity;
    uint64_t parameter_version;
    size_t *dispatches; // The index of each dispatch among the commands.
    size_t dispatch_capacity;
};

// Appends a command that has been checked. `parameters` are a dispatch's.
rp_status rp_sequence_append(rp_sequence *sequence, rp_command command, const rp_operand *operands,
                             size_t operand_count, const void *parameters);

// Fails unless the range has a tensor and lies within it.
rp_status rp_range_check(rp_range range);

#endif
