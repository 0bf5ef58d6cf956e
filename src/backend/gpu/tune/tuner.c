// The tuner: which layers race, and the keys under which their winners are kept.
#include <math.h>

#include "backend/gpu/gpu.h"
#include "backend/tuning/tuning.h"

enum {
    MAX_CHOICES = 512
};

rp_status rp_gpu_open_tuning_results(rp_tuning_results *winners, const rp_device_info *device,
                                     rp_precision precision, const char *path)
{
    rp_hash identity = {0};
    rp_hash_text(&identity, device->name);
    rp_hash_text(&identity, device->driver);
    rp_hash_number(&identity, device->api);
    rp_hash_number(&identity, precision);
    return rp_tuning_results_open(winners, identity, path);
}

rp_gpu_choice rp_gpu_winner_for(const rp_tuning_results *winners, const rp_gpu_job *trial)
{
    const rp_tuning_result *found =
        rp_tuning_results_find_layer(winners, trial->graph, trial->node);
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

typedef struct tuner {
    rp_gpu_backend *gpu;
    rp_gpu_job trial;
    rp_gpu_choice choices[MAX_CHOICES];
    size_t choice_count;
} tuner;

// Lists the choices that apply to the node, and gives the least of their estimates.
static double list_choices(tuner *t, const rp_node *node)
{
    double least = INFINITY;
    t->trial.node = node;
    t->choice_count = 0;
    for (rp_gpu_choice choice = {0};
         t->choice_count < MAX_CHOICES && rp_gpu_choice_next(&choice, node->primitive);) {
        rp_gpu_job job = t->trial;
        if (rp_gpu_choice_lower(choice, &job)) {
            t->choices[t->choice_count++] = choice;
            least = fmin(least, job.seconds);
        }
    }
    return least;
}

static bool needs_measuring(void *context, rp_tuned_layer *layer)
{
    tuner *t = context;
    layer->estimate = list_choices(t, layer->node);
    layer->key = rp_layer_key(&t->gpu->tuning_results, t->trial.graph, layer->node);
    return t->choice_count > 1 && !rp_gpu_winner_for(&t->gpu->tuning_results, &t->trial).algorithm;
}

static rp_status measure(void *context, const rp_tuned_layer *layer)
{
    tuner *t = context;
    list_choices(t, layer->node);
    rp_gpu_choice winner;
    RP_TRY(rp_gpu_benchmark(t->gpu, &t->trial, t->choices, t->choice_count, &winner));
    if (!winner.algorithm)
        return RP_OK;
    return rp_tuning_results_add(&t->gpu->tuning_results, layer->key, rp_gpu_choice_name(winner),
                                 winner.parts);
}

rp_status rp_gpu_tune(rp_gpu_backend *gpu, const rp_graph *graph, const rp_dtype *storage)
{
    if (!(gpu->tuning.seconds > 0))
        return RP_OK;
    // The candidates' kernels get a library of their own, which goes when they have raced.
    rp_gpu_library library = {0};
    tuner t = {gpu, {&gpu->traits, graph, storage, .library = &library}};
    rp_status status =
        rp_tune_layers(&(rp_tuner){needs_measuring, measure, &t}, graph, &gpu->tuning);
    rp_gpu_library_free(&library);
    return status;
}
