#include "backend/cpu/support/step.h"

bool rp_step_always(const rp_host_step *step)
{
    (void)step;
    return true;
}

bool rp_step_is_float(const rp_host_step *step)
{
    return rp_step_dtype(step, &step->node->inputs[0]) == RP_FLOAT32 &&
           rp_step_dtype(step, &step->node->output) == RP_FLOAT32;
}

rp_status rp_step_share_weights(rp_host_step *step, rp_hash key, size_t size, bool *out_is_new)
{
    step->packed_inputs = 1U << RP_PRODUCT_WEIGHTS | 1U << RP_PRODUCT_SCALE |
                          1U << RP_PRODUCT_BIAS | 1U << RP_PRODUCT_WEIGHT_ZERO;
    return rp_host_share_packed(step, key, size, out_is_new);
}

// Adds `size` aligned bytes to `total`, and returns their offset. If the total overflows, it
// becomes too large for any allocation.
static size_t reserve(size_t *total, size_t size)
{
    const size_t too_much = PTRDIFF_MAX;
    size_t offset = *total;
    bool fits = size < too_much && RP_ROUND_UP(size, RP_ALIGNMENT) < too_much - offset;
    *total = fits ? offset + RP_ROUND_UP(size, RP_ALIGNMENT) : too_much;
    return offset;
}

rp_scratch rp_scratch_shared(rp_host_step *step, size_t size)
{
    return (rp_scratch){reserve(&step->scratch_size, size), false};
}

rp_scratch rp_scratch_private(rp_host_step *step, size_t size)
{
    return (rp_scratch){reserve(&step->private_size, size), true};
}
