// What the choice of an algorithm may know of a device: its limits, and a model of its speed.
#ifndef RP_BACKEND_GPU_TRAITS_H
#define RP_BACKEND_GPU_TRAITS_H

#include "backend/gpu/families.h"
#include "backend/gpu/kernels/fragments.h"
#include "redpoll/device.h"
#include "redpoll/session.h"

enum {
    // This bounds the length of an axis and the bytes of a binding. Kernels count in ints, and may
    // add two such numbers.
    RP_GPU_MAX_EXTENT = 1 << 30
};

typedef struct rp_gpu_traits {
    uint32_t group_size; // The largest group to use, which is a power of two.
    uint32_t group_count;
    uint32_t shared_bytes;
    uint32_t bindings;
    uint32_t alignment; // Bindings, and values in an arena, start at multiples of this.
    uint64_t binding_bytes;
    uint64_t tensor_bytes;
    bool uses_halves;       // Whether the user allows float16 storage and operands.
    bool multiplies_halves; // Whether the device has float16 arithmetic.
    bool has_dot_products;  // Whether one instruction multiplies and adds four pairs of bytes.
    // Whether kernels turn an overflow of float16 into NaN: see compile/overflow.h. Unlike
    // `uses_halves`, this stays set for a node that multiplies in fp32.
    bool marks_overflow;
    // Whether the driver's conversion to float16 may round toward zero. Such errors all have one
    // sign, and so add up from layer to layer.
    bool may_truncate_halves;
    // Whether kernels load data long before they need it. That hides the wait, but takes more
    // registers than a board's GPU has.
    bool prefetches;
    rp_matrix_shape matrix;     // This is zeroed unless cooperative matrices are to be used.
    uint32_t subgroup_size;     // The lanes of a subgroup, in the kernels on cooperative matrices.
    rp_gpu_fragments fragments; // This is zeroed until the device has been probed.
    rp_gpu_budget budget;
    rp_gpu_speeds speeds;
    double headroom;           // How many times faster than `speeds` the device could be.
    double submission_seconds; // A submission may take this long, as the model estimates it.
} rp_gpu_traits;

// `quirks` is a set of rp_quirk bits.
rp_gpu_traits rp_gpu_traits_of(const rp_device_info *device, uint32_t quirks,
                               rp_precision precision);

// Gives the traits of the same device, for a node that must multiply in fp32.
rp_gpu_traits rp_gpu_traits_in_fp32(const rp_gpu_traits *traits);

// Whether the GPU is a board's, whose compiler spills the kernels that are shaped for a desktop.
static inline bool rp_gpu_has_few_registers(const rp_gpu_traits *traits)
{
    return traits->budget.registers > 0;
}

// Roughly how many instructions the steps that many kernels share take.
enum {
    SETUP_OPERATIONS = 100,
    ROW_OPERATIONS = 25,    // Finding a row's window, or its place in the output.
    FETCH_OPERATIONS = 12,  // Addressing and masking one load.
    FINISH_OPERATIONS = 50, // Running the epilogue on a vec4, and storing it.
};

// The work of one invocation, from which the model estimates a launch's time.
typedef struct rp_gpu_work {
    double operations;
    double matrix_operations;
    double bytes;
    double shared_bytes;
    double waits;     // The loads that cannot start until the one before has arrived.
    double registers; // The registers that it needs, beyond the few that any kernel does.
    double loops;     // The iterations of loops that are not unrolled.
    // How many groups fit in a unit's shared memory, or 0 if the registers run out first.
    double most_groups;
} rp_gpu_work;

// Estimates the seconds that a dispatch of `groups` groups takes.
double rp_gpu_estimate(const rp_gpu_speeds *speeds, const rp_gpu_work *work, uint32_t group_size,
                       int64_t groups);

#endif
