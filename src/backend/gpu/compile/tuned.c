#include "backend/gpu/compile/tuned.h"

rp_status rp_gpu_open_tuning_results(rp_tuning_results *results, const rp_device_info *device,
                                     rp_precision precision, const char *path)
{
    rp_hash identity = {0};
    rp_hash_text(&identity, device->name);
    rp_hash_text(&identity, device->driver);
    rp_hash_number(&identity, device->api);
    rp_hash_number(&identity, precision);
    return rp_tuning_results_open(results, identity, path);
}

rp_gpu_choice rp_gpu_tuned_choice(const rp_tuning_results *results, const rp_gpu_job *trial)
{
    const rp_tuning_result *found =
        rp_tuning_results_find_layer(results, trial->graph, trial->node);
    rp_gpu_choice named = found ? rp_gpu_choice_named(found->name) : (rp_gpu_choice){0};
    if (!named.algorithm || found->parts < named.parts ||
        found->parts > (named.parts > 1 ? RP_GPU_MAX_PARTS : 1))
        return (rp_gpu_choice){0};
    rp_gpu_choice choice = {named.algorithm, found->parts};
    rp_gpu_job job = *trial;
    bool applies = choice.algorithm->primitives >> trial->node->primitive & 1 &&
                   rp_gpu_choice_lower(choice, &job);
    return applies ? choice : (rp_gpu_choice){0};
}
