#include "backend/tuning/tuning.h"

#include <stdlib.h>

#include "base/budget.h"
#include "base/os/clock.h"

static int slower_first(const void *left, const void *right)
{
    const rp_tuned_layer *a = left, *b = right;
    return (a->estimate < b->estimate) - (a->estimate > b->estimate);
}

// Lists the distinct layers that need measuring, the slowest first. A layer's estimate is the sum
// over all the nodes that have its key.
static size_t list_layers(const rp_tuner *tuner, const rp_graph *graph, rp_tuned_layer *layers)
{
    size_t count = 0;
    for (size_t n = 0; n < graph->node_count; n++) {
        rp_tuned_layer layer = {&graph->nodes[n]};
        if (!tuner->needs_measuring(tuner->context, &layer))
            continue;
        size_t i = 0;
        while (i < count && !rp_hash_equal(layers[i].key, layer.key))
            i++;
        layer.estimate += layers[i].estimate;
        layers[i] = layer;
        count += i == count;
    }
    qsort(layers, count, sizeof *layers, slower_first);
    return count;
}

static rp_status measure_layers(const rp_tuner *tuner, const rp_tuned_layer *layers, size_t count,
                                rp_tuning *tuning)
{
    for (size_t i = 0; i < count && tuning->seconds > 0; i++) {
        RP_TRY(rp_budget_check());
        double start = rp_clock_seconds();
        rp_status status = tuner->measure(tuner->context, &layers[i]);
        if (status != RP_OK)
            return rp_fail_at(rp_fail_within(status, "tuning"), layers[i].node->origin);
        tuning->seconds -= rp_clock_seconds() - start;
        if (tuning->progress && !tuning->progress(tuning->user_data, i + 1, count))
            tuning->seconds = 0;
    }
    return RP_OK;
}

rp_status rp_tune_layers(const rp_tuner *tuner, const rp_graph *graph, rp_tuning *tuning)
{
    rp_tuned_layer *layers = rp_alloc(graph->node_count, sizeof *layers);
    if (!layers)
        return RP_ERROR_MEMORY;
    rp_status status = measure_layers(tuner, layers, list_layers(tuner, graph, layers), tuning);
    rp_free(layers);
    return status;
}
