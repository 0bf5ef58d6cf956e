// The order in which a back end's tuner takes a graph's layers, and the time that it has for them.
#ifndef RP_BACKEND_TUNING_TUNING_H
#define RP_BACKEND_TUNING_TUNING_H

#include "backend/backend.h"
#include "base/containers/hash.h"

typedef struct rp_tuned_layer {
    const rp_node *node;
    rp_hash key;
    double estimate; // The layer's estimated time, in any unit.
} rp_tuned_layer;

typedef struct rp_tuner {
    // Fills in the layer's key and estimate. Returns false if the layer has no choice of
    // algorithms, or already has a tuning result.
    bool (*needs_measuring)(void *context, rp_tuned_layer *layer);
    rp_status (*measure)(void *context, const rp_tuned_layer *layer);
    void *context;
} rp_tuner;

// Measures the graph's distinct layers, the slowest first. The time is subtracted from
// `tuning->seconds`, and no layer is begun once that is spent.
rp_status rp_tune_layers(const rp_tuner *tuner, const rp_graph *graph, rp_tuning *tuning);

#endif
