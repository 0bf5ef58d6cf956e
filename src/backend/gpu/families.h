// The families of GPUs, with what the choice of an algorithm must know of each.
#ifndef RP_BACKEND_GPU_FAMILIES_H
#define RP_BACKEND_GPU_FAMILIES_H

#include <stdbool.h>

#include "redpoll/device.h"

// The model takes a GPU as a number of identical units. Each rate is for one unit and one cycle.
typedef struct rp_gpu_speeds {
    double units;
    double hertz;
    double operations;
    double matrix_operations; // Multiply-adds.
    double cache_bytes;
    double shared_bytes;
    double registers;      // A unit's registers bound how many groups it holds at once.
    double wait_cycles;    // The latency of a load.
    double launch_seconds; // The overhead of a dispatch that depends on the one before.
} rp_gpu_speeds;

// What a board's GPU and its compiler can take. This is zeroed for any other GPU.
typedef struct rp_gpu_budget {
    // The values that a product's inner loop may keep in registers, besides its addresses.
    uint32_t registers;
    uint32_t
        quantised_registers; // The same for a quantised product in floats, which needs more room.
    uint32_t winograd_side;  // The side of the largest tile of output whose transforms fit.
    // Whether the compiler leaves each load of weights where it is needed. Others start all of a
    // turn's loads at once, and so need registers for them all.
    bool loads_late;
    bool has_free_halves; // Whether any instruction can widen its operands from halves.
} rp_gpu_budget;

typedef struct rp_gpu_family {
    rp_gpu_speeds speeds;
    double headroom; // How many times faster than `speeds` a member could be.
    rp_gpu_budget budget;
} rp_gpu_family;

// A device with a profile has the family of the board that it emulates.
rp_gpu_family rp_gpu_family_of(const rp_device_info *device);

#endif
