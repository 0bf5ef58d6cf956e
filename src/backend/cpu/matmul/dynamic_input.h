// Quantising the input of a dynamic matmul, into the step's scratch memory.
#ifndef RP_BACKEND_CPU_MATMUL_DYNAMIC_INPUT_H
#define RP_BACKEND_CPU_MATMUL_DYNAMIC_INPUT_H

#include "backend/cpu/support/step.h"

typedef struct rp_dynamic_input {
    size_t rows, depth;
    size_t part_rows, parts; // Threads share the work in parts of so many rows.
    bool is_dense;
    size_t stride; // The bytes from one row's codes to the next.
    rp_scratch ranges, scaling, codes;
} rp_dynamic_input;

// Reserves the scratch memory.
rp_dynamic_input rp_dynamic_input_prepare(rp_host_step *step, size_t stride);

// Fills in the scaling and the codes.
void rp_dynamic_input_quantise(const rp_host_step *step, const rp_dynamic_input *input);

static inline rp_byte_side *rp_dynamic_scaling(const rp_host_step *step,
                                               const rp_dynamic_input *input)
{
    return rp_scratch_at(step, input->scaling, 0);
}

static inline uint8_t *rp_dynamic_codes(const rp_host_step *step, const rp_dynamic_input *input,
                                        size_t row)
{
    return (uint8_t *)rp_scratch_at(step, input->codes, 0) + row * input->stride;
}

#endif
