#include "backend/gpu/tune/tuner.h"

#include <math.h>

#include "backend/gpu/compile/tuned.h"
#include "backend/gpu/tune/benchmark.h"
#include "backend/tuning/tuning.h"

enum {
    MAX_CHOICES = 512
};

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
         t->choice_count < MAX_CHOICES &&
         rp_gpu_choice_next(rp_gpu_algorithms, &choice, node->primitive);) {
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
    // The work of attention with ranges depends on its data, which a benchmark invents.
    if (layer->node->primitive == RP_PRIMITIVE_ATTENTION && rp_attention_has_ranges(layer->node))
        return false;
    layer->estimate = list_choices(t, layer->node);
    layer->key = rp_layer_key(&t->gpu->tuning_results, t->trial.graph, layer->node);
    bool is_tuned = rp_tuning_results_find(&t->gpu->tuning_results, layer->key) &&
                    rp_gpu_tuned_choice(&t->gpu->tuning_results, &t->trial).algorithm;
    return t->choice_count > 1 && !is_tuned;
}

static rp_status measure(void *context, const rp_tuned_layer *layer)
{
    tuner *t = context;
    list_choices(t, layer->node);
    rp_gpu_choice fastest;
    RP_TRY(rp_gpu_benchmark(t->gpu, &t->trial, t->choices, t->choice_count, &fastest));
    rp_weight_cache_drop_idle(t->gpu->base.weights); // The losers' packings go.
    if (!fastest.algorithm)
        return RP_OK;
    rp_tuning_results *results = &t->gpu->tuning_results;
    rp_hash nearby_key = rp_nearby_layer_key(results, t->trial.graph, layer->node);
    return rp_tuning_results_add(results, layer->key, &nearby_key, rp_gpu_choice_name(fastest),
                                 fastest.parts);
}

rp_status rp_gpu_tune(rp_gpu_backend *gpu, const rp_graph *graph, const rp_dtype *storage)
{
    if (!(gpu->tuning.seconds > 0))
        return RP_OK;
    // The candidates' kernels get a library of their own, which is freed once they have been
    // measured.
    rp_gpu_library library = {0};
    tuner t = {gpu, {&gpu->traits, graph, storage, .library = &library}};
    rp_status status =
        rp_tune_layers(&(rp_tuner){needs_measuring, measure, &t}, graph, &gpu->tuning);
    rp_gpu_library_free(&library);
    return status;
}
