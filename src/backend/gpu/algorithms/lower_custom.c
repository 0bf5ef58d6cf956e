// The algorithm for a custom node, which brings its own kernel.
#include "backend/gpu/algorithms/lower.h"

bool rp_gpu_lower_custom(rp_gpu_job *job)
{
    const rp_node *node = job->node;
    if (!node->custom.ops->kernel)
        job->refusal = "it has no GPU kernel";
    else if (node->origin->input_count >= BINDING_COUNT)
        job->refusal = "a custom kernel takes at most three inputs";
    if (job->refusal)
        return false;

    rp_gpu_launch launch = rp_gpu_job_begin(job, NULL, 1);
    launch.variant.custom_code = node->custom.ops->kernel;
    int count = (int)node->origin->input_count;
    for (int i = 0; i < count; i++) {
        if (rp_view_count(&node->inputs[i]) > 0)
            rp_gpu_job_bind(job, &launch, i, &node->inputs[i]);
    }
    rp_gpu_job_bind(job, &launch, count, &node->output);
    rp_gpu_job_add(job, &launch, 1, (rp_gpu_work){0});
    return true;
}
