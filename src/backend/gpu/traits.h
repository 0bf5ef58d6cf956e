// What the choice of an algorithm may know of a device: its limits, and a model of its speed.
#ifndef RP_BACKEND_GPU_TRAITS_H
#define RP_BACKEND_GPU_TRAITS_H

#include "backend/gpu/kernels/fragments.h"
#include "redpoll/device.h"
#include "redpoll/session.h"

enum {
    RP_GPU_MAX_EXTENT = 1 << 30 // Of an axis or a binding. Kernels count in ints, and may add two.
};

// A GPU is a number of like units. Rates are for one unit and one cycle.
typedef struct rp_gpu_speeds {
    double units;
    double hertz;
    double operations;
    double matrix_operations; // Multiply-adds.
    double cache_bytes;
    double shared_bytes;
    double registers;      // In a unit. They bound how many groups it holds at once.
    double wait_cycles;    // For a load.
    double launch_seconds; // For a dispatch that depends on the one before.
} rp_gpu_speeds;

typedef struct rp_gpu_traits {
    uint32_t group_size; // The largest to use: a power of two.
    uint32_t group_count;
    uint32_t shared_bytes;
    uint32_t bindings;
    uint32_t alignment; // Of a binding, and of a value in an arena.
    uint64_t binding_bytes;
    uint64_t tensor_bytes;
    bool uses_halves;           // The user allows float16 storage and operands.
    bool marks_overflow;        // So too, even for a node that multiplies in fp32: see overflow.h.
    rp_matrix_shape matrix;     // Zeroed unless cooperative matrices are to be used.
    uint32_t subgroup_size;     // For those.
    rp_gpu_fragments fragments; // Zeroed until they have been probed.
    rp_gpu_speeds speeds;
    double headroom;           // How many times faster than `speeds` the device could be.
    double submission_seconds; // The most work to submit at once, by the model.
} rp_gpu_traits;

// `quirks` are bits of rp_quirk.
rp_gpu_traits rp_gpu_traits_of(const rp_device_info *device, uint32_t quirks,
                               rp_precision precision);

// The same device for a node that is to multiply in fp32.
rp_gpu_traits rp_gpu_traits_in_fp32(const rp_gpu_traits *traits);

// The instructions of what many kernels do.
enum {
    SETUP_OPERATIONS = 100,
    ROW_OPERATIONS = 25,    // To find a row's window, or its place in the output.
    FETCH_OPERATIONS = 12,  // To address and mask one load.
    FINISH_OPERATIONS = 50, // To run the epilogue on a quad, and store it.
};

// What one invocation does.
typedef struct rp_gpu_work {
    double operations;
    double matrix_operations;
    double bytes;
    double shared_bytes;
    double waits;     // Loads that cannot start until the one before has come.
    double registers; // Beyond the few that any kernel needs.
    double loops;     // Turns of loops that are not unrolled.
    // The groups that a unit's shared memory holds, or 0 if the registers run out first.
    double most_groups;
} rp_gpu_work;

// The time that a dispatch should take.
double rp_gpu_estimate(const rp_gpu_speeds *speeds, const rp_gpu_work *work, uint32_t group_size,
                       int64_t groups);

#endif
