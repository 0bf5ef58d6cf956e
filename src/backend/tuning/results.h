// Tuning results: the algorithm that measured fastest for each layer, and the file that keeps them.
//
// docs/devices.md gives the file's format. Its keys are part of it, so rp_hash and all that goes
// into a key must stay as they are.
#ifndef RP_BACKEND_TUNING_RESULTS_H
#define RP_BACKEND_TUNING_RESULTS_H

#include "backend/backend.h"
#include "base/containers/hash.h"

// One result. It may come from a file, so the back end must check that `name` is an algorithm that
// applies.
typedef struct rp_tuning_result {
    rp_hash key;
    rp_hash nearby_key; // Zero if there is none. Otherwise the result has a copy under this key.
    char name[64];
    int parts;
    size_t serial; // Of two results with one key, the one with the higher serial counts.
} rp_tuning_result;

typedef struct rp_tuning_results {
    char *path;    // The file, or NULL if there is nowhere to keep the results.
    bool is_named; // Whether the user named the file. Otherwise it is in the cache folder.
    rp_hash device;
    rp_tuning_result *entries; // Sorted by key. They include other devices' results.
    size_t count, capacity, next_serial;
} rp_tuning_results;

// Reads the results in the file at `path`, which need not exist, or in the default file if `path`
// is NULL. `device` is a hash of everything about the device that its speed depends on.
rp_status rp_tuning_results_open(rp_tuning_results *results, rp_hash device, const char *path);
void rp_tuning_results_free(rp_tuning_results *results);

// Returns a hash of the device, and of a layer's operation, types and shapes. It leaves out what a
// later release's passes may change: what is fused into the layer, and where its tensors lie.
rp_hash rp_layer_key(const rp_tuning_results *results, const rp_graph *graph, const rp_node *node);

// Returns a key that the layer shares with itself at nearby sizes: see rp_nearby_size().
rp_hash rp_nearby_layer_key(const rp_tuning_results *results, const rp_graph *graph,
                            const rp_node *node);

// These return NULL if there is no such result. A layer with none of its own has that of a nearby
// size.
const rp_tuning_result *rp_tuning_results_find(const rp_tuning_results *results, rp_hash key);
const rp_tuning_result *rp_tuning_results_find_layer(const rp_tuning_results *results,
                                                     const rp_graph *graph, const rp_node *node);

// Adds a result, in memory and to the file, which is read again since another process may have
// added to it. Failing to write is an error if the user named the file, and otherwise only a
// warning. `nearby_key` may be NULL.
rp_status rp_tuning_results_add(rp_tuning_results *results, rp_hash key, const rp_hash *nearby_key,
                                const char *name, int parts);

#endif
