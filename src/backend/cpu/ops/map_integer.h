// Running a program of the integer domain over arrays.
#ifndef RP_BACKEND_CPU_OPS_MAP_INTEGER_H
#define RP_BACKEND_CPU_OPS_MAP_INTEGER_H

#include "backend/cpu/simd/simd_integer.h"

enum {
    RP_INTEGER_SLOT_LENGTH = 256
};

// The registers, and then the constants.
typedef struct rp_integer_slots {
    int64_t slots[RP_PROGRAM_REGISTERS + RP_PROGRAM_MAX_CONSTANTS][RP_INTEGER_SLOT_LENGTH];
} rp_integer_slots;

// Repeats each of the program's constants `count` times.
void rp_integer_slots_fill(rp_integer_slots *space, const rp_program *program, size_t count);

// Runs the program on `count` elements, with its inputs in the first registers. Returns the
// results.
const int64_t *rp_integer_slots_run(rp_integer_slots *space, const rp_simd_integer *simd,
                                    const rp_program *program, size_t count);

#endif
