// The algorithms that measured fastest, and the file that keeps them.
//
// docs/gpu.md gives the file's format. Its keys are part of that, so rp_hash and all that goes
// into a key must stay as they are.
#ifndef RP_BACKEND_TUNING_RESULTS_H
#define RP_BACKEND_TUNING_RESULTS_H

#include "backend/backend.h"
#include "base/containers/hash.h"

// It comes from a file: the back end checks that it names an algorithm which applies.
typedef struct rp_tuning_result {
    rp_hash key;
    char name[64];
    int parts;
    size_t serial; // Of two with one key, the later counts.
} rp_tuning_result;

typedef struct rp_tuning_results {
    char *path;    // NULL if there is nowhere to keep them.
    bool is_named; // By the user. Otherwise it is in the cache.
    rp_hash device;
    rp_tuning_result *entries; // Sorted by key. Those of other devices too.
    size_t count, capacity, next_serial;
} rp_tuning_results;

// `device` is a hash of all about the device that its speed depends on. `path` may be NULL for the
// default, and the file need not exist.
rp_status rp_tuning_results_open(rp_tuning_results *results, rp_hash device, const char *path);
void rp_tuning_results_free(rp_tuning_results *results);

// A layer's operation, types and shapes. It leaves out what a later release's passes may change:
// what is fused into the layer, and where it lies.
rp_hash rp_layer_key(const rp_tuning_results *results, const rp_graph *graph, const rp_node *node);

// NULL if there is no winner.
const rp_tuning_result *rp_tuning_results_find(const rp_tuning_results *results, rp_hash key);
const rp_tuning_result *rp_tuning_results_find_layer(const rp_tuning_results *results,
                                                     const rp_graph *graph, const rp_node *node);

// Adds a layer's winner, here and to the file as it is now. If that cannot be written, a file that
// was named is an error, and the cache only a warning.
rp_status rp_tuning_results_add(rp_tuning_results *results, rp_hash key, const char *name,
                                int parts);

#endif
