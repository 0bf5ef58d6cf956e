// The algorithms for recurrent layers: see kernels/matmul/recurrent.kernel.
#include <math.h>

#include "backend/gpu/algorithms/lower.h"
#include "backend/gpu/algorithms/support/packing.h"
#include "backend/weights/weights.h"
#include "base/dtype.h"
#include "base/numbers.h"

// Divides `units` units among a group, which is made as large as the shared memory allows. Returns
// false if no group fits.
static bool shape_group(const rp_gpu_job *job, uint32_t units, rp_gpu_launch *launch)
{
    rp_gpu_recurrent_constants *c = &launch->variant.constants.recurrent;
    for (uint32_t size = launch->variant.group_size; size > 0; size /= 2) {
        for (c->across = 1; c->across < size && 4 * c->across < units;)
            c->across *= 2;
        c->group_units = RP_ROUND_UP(units, 4 * c->across);
        launch->variant.group_size = RP_MIN(size, c->across * 64); // Each sum has 64 parts at most.
        uint64_t floats = 4 * (uint64_t)c->gates * launch->variant.group_size +
                          (c->gates + 1) * (uint64_t)c->group_units + c->state_size;
        if (floats * sizeof(float) <= job->traits->shared_bytes)
            return true;
    }
    return false;
}

static rp_gpu_work work_of_steps(const rp_gpu_job *job, const rp_gpu_launch *launch, double steps)
{
    const rp_gpu_recurrent_constants *c = &launch->variant.constants.recurrent;
    double group_size = launch->variant.group_size, slices = group_size / c->across;
    double passes = c->group_units / (4.0 * c->across), phases = 1 + c->resets_first;
    double terms = passes * ceil(c->state_size / slices), loads = terms * c->gates;
    double units = ceil(c->group_units / group_size);
    double shares = passes * slices * ceil(4.0 * c->gates * c->across / group_size);
    return (rp_gpu_work){
        .operations = SETUP_OPERATIONS + steps * (7 * loads + 2 * shares + 150 * units),
        .bytes = steps * loads * (job->traits->uses_halves ? 8 : 16),
        .shared_bytes = steps * 4 * (terms + 8 * passes * c->gates),
        .waits = 2 + steps * phases * ceil(terms / c->terms_in_flight),
        .registers = 4.0 * c->gates * (1 + c->terms_in_flight),
        .loops = c->state_size / group_size + 2 * units + 8 +
                 steps * phases * (2 * terms + 2 * shares + 12 * passes + units + 8),
    };
}

static void bind_operands(rp_gpu_job *job, rp_gpu_launch *launch)
{
    const rp_node *node = job->node;
    rp_gpu_recurrent_push *push = &launch->push.recurrent;
    rp_gpu_extra packed = {
        .dtype = job->traits->uses_halves ? RP_FLOAT16 : RP_FLOAT32,
        .product = rp_recurrent_as_product(node),
        .groups = 1,
    };
    rp_view weights = rp_gpu_job_add_packed(job, &packed);
    rp_gpu_job_bind(job, launch, BINDING_RECURRENCE, &weights);
    push->sums_view =
        rp_gpu_job_bind_strided(job, launch, BINDING_INPUT, &node->inputs[RP_RECURRENT_SUMS]);
    push->start_offset =
        rp_gpu_job_bind(job, launch, BINDING_START, &node->inputs[RP_RECURRENT_START]);
    push->output_offset = rp_gpu_job_bind(job, launch, BINDING_OUTPUT, &node->output);
}

// Each group updates `units` units.
static bool lower_recurrent(rp_gpu_job *job, int64_t units)
{
    const rp_recurrent_params *params = &job->node->recurrent;
    const int64_t *dims = job->node->output.shape.dims;
    rp_gpu_launch launch = rp_gpu_job_begin(job, &rp_gpu_recurrent_code, job->traits->group_size);
    rp_gpu_recurrent_constants *constants = &launch.variant.constants.recurrent;
    constants->gates = (uint32_t)rp_cell_gates(params->cell);
    constants->resets_first = params->cell == RP_CELL_GRU_RESET_FIRST;
    constants->has_peepholes = rp_node_has_peepholes(job->node);
    constants->bounds_sums = isfinite(params->sum_bound) != 0;
    constants->state_size = (uint32_t)dims[3];
    constants->terms_in_flight = job->traits->prefetches ? 4 : 1;
    if (!shape_group(job, (uint32_t)units, &launch))
        return false;

    // A round takes as many steps as fit in a submission, unless its groups depend on each other.
    int64_t steps = dims[0] - 2, parts = RP_DIV_UP(dims[3], constants->group_units);
    launch.round_groups = dims[1] * dims[2] * parts;
    rp_gpu_work step = work_of_steps(job, &launch, 1);
    double seconds = rp_gpu_estimate(&job->traits->speeds, &step, launch.variant.group_size,
                                     launch.round_groups);
    double most = fmin(job->traits->submission_seconds / seconds, RP_GPU_MAX_LOOPS / step.loops);
    int64_t rounds = parts > 1 ? steps : RP_DIV_UP(steps, (int64_t)fmax(most, 1));
    int64_t round_steps = RP_DIV_UP(steps, rounds);

    launch.push.recurrent = (rp_gpu_recurrent_push){
        .steps = (int)steps,
        .batch = (int)dims[1],
        .directions = (int)dims[2],
        .first_backward = params->first_backward,
        .round_steps = (int)round_steps,
        .memory_bound = params->memory_bound,
        .sum_bound = params->sum_bound,
    };
    bind_operands(job, &launch);
    rp_gpu_job_add(job, &launch, RP_DIV_UP(steps, round_steps) * launch.round_groups,
                   work_of_steps(job, &launch, (double)round_steps));
    return true;
}

bool rp_gpu_lower_recurrent_whole(rp_gpu_job *job)
{
    return lower_recurrent(job, job->node->output.shape.dims[3]);
}

// The second product of a GRU that resets first would need every group's reset gates.
bool rp_gpu_lower_recurrent_stepwise(rp_gpu_job *job)
{
    return job->node->recurrent.cell != RP_CELL_GRU_RESET_FIRST &&
           job->node->output.shape.dims[3] > PANEL_COLUMNS && lower_recurrent(job, PANEL_COLUMNS);
}
