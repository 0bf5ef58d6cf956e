#include "backend/gpu/algorithms/support/choice.h"

#include <math.h>
#include <string.h>

// A change of an input's size should compile nothing. So when a layer is planned again, a choice
// that needs a new kernel must promise this many times the speed.
static const double COMPILING_PENALTY = 3;

// Even in a first plan a new kernel has a cost, because its code is not in the GPU's caches. This
// is that cost, as a fraction of a launch's overhead.
static const double COLD_CODE_LAUNCHES = 0.4;

static double cost_of(const rp_gpu_job *job)
{
    double cold = job->new_kernels * COLD_CODE_LAUNCHES * job->traits->speeds.launch_seconds;
    return (job->seconds + cold) * (job->is_resized && job->new_kernels ? COMPILING_PENALTY : 1);
}

const rp_gpu_algorithm *rp_gpu_algorithm_after(const rp_gpu_algorithm *algorithm)
{
    return algorithm[1].name ? &algorithm[1] : algorithm[1].continuation;
}

bool rp_gpu_choice_next(const rp_gpu_algorithm *table, rp_gpu_choice *choice,
                        rp_primitive primitive)
{
    if (choice->algorithm && choice->algorithm->split_name && choice->parts < RP_GPU_MAX_PARTS) {
        choice->parts *= 2;
        return true;
    }
    const rp_gpu_algorithm *next =
        choice->algorithm ? rp_gpu_algorithm_after(choice->algorithm) : table;
    while (next && !(next->primitives >> primitive & 1))
        next = rp_gpu_algorithm_after(next);
    *choice = (rp_gpu_choice){next, 1};
    return next != NULL;
}

const char *rp_gpu_choice_name(rp_gpu_choice choice)
{
    return choice.parts > 1 ? choice.algorithm->split_name : choice.algorithm->name;
}

bool rp_gpu_choice_lower(rp_gpu_choice choice, rp_gpu_job *job)
{
    job->algorithm = choice.algorithm->name;
    job->tile = choice.algorithm->tile;
    job->parts = choice.parts;
    return choice.algorithm->lower(job) && !job->refusal;
}

static bool meets(const char *name, const char *preference)
{
    size_t length = strlen(preference);
    return strncmp(name, preference, length + (preference[length - 1] != '_')) == 0;
}

bool rp_gpu_choice_is_preferred(rp_gpu_choice choice, const char *preferred)
{
    return preferred && meets(rp_gpu_choice_name(choice), preferred);
}

rp_gpu_choice rp_gpu_choose_among(const rp_gpu_algorithm *table, const rp_gpu_job *trial,
                                  const char *preferred, const char **out_refusal)
{
    rp_gpu_choice best = {0};
    double least = INFINITY;
    bool has_preferred = false;
    *out_refusal = "no GPU kernel takes operands of these types and shapes";

    for (rp_gpu_choice choice = {0}; rp_gpu_choice_next(table, &choice, trial->node->primitive);) {
        rp_gpu_job job = *trial;
        if (!rp_gpu_choice_lower(choice, &job)) {
            *out_refusal = job.refusal ? job.refusal : *out_refusal;
            continue;
        }
        bool is_preferred = rp_gpu_choice_is_preferred(choice, preferred);
        double cost = cost_of(&job);
        if (is_preferred == has_preferred ? cost < least : is_preferred) {
            best = choice;
            least = cost;
            has_preferred = is_preferred;
        }
    }
    return best;
}
