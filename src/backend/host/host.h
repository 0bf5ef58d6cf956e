// The host executor, which runs a graph in host memory with a table of algorithms. The CPU back end
// gives it a table of fast ones, and the reference back end an empty table.
#ifndef RP_BACKEND_HOST_HOST_H
#define RP_BACKEND_HOST_HOST_H

#include "backend/backend.h"
#include "backend/tuning/results.h"
#include "backend/weights/weights.h"

typedef struct rp_host_backend rp_host_backend;

// A step runs one node of an executable. A group is a step that runs several neighbouring nodes as
// one, and has their steps as its members.
typedef struct rp_host_step {
    rp_host_backend *host;
    const rp_graph *graph;
    const rp_node *node; // For a group, its last member's.
    const struct rp_host_algorithm *algorithm;

    // How many steps further on the output is last read. This is SIZE_MAX if another step writes to
    // the same value, or if the value is an input or an output of the graph.
    size_t reach;
    // Only a group has members. The values that pass between them get no place in the arena.
    struct rp_host_step *members;
    size_t member_count;
    // A member's first input, or its output, may be a ring buffer that holds only this many rows of
    // the image. 0 means the whole image.
    size_t input_ring, output_ring;

    // The algorithm's `prepare` sets these.
    void *state;            // Whatever the algorithm keeps. The executor frees it with rp_free().
    size_t scratch_size;    // The bytes that the step needs only while it runs.
    size_t private_size;    // The bytes of such memory that each thread needs for itself.
    unsigned packed_inputs; // A bit for each constant input that `run` does not read.
    void *packed;           // See rp_host_share_packed().

    // The executor sets these before each `run`. An operand points to element 0 of its value, and
    // is aligned for its type. Scratch memory is aligned to RP_ALIGNMENT.
    const void *inputs[RP_NODE_MAX_INPUTS];
    void *output;
    void *scratch;
    void *private_scratch; // The first thread's. The next thread's is `private_stride` bytes on.

    // The executor sets these once, when it lays out the arena. A thread's private scratch is in
    // the same region for all steps, so that it stays in that core's cache.
    size_t scratch_offset, private_offset, private_stride;
} rp_host_step;

// An entry of the table of algorithms. Among those that apply to a node, the one that a tuning
// result names runs it, or else the one of least cost. If none applies, the reference runs the
// node.
typedef struct rp_host_algorithm {
    const char *name; // Profiles show it and tuning files store it, so it must not change.
    rp_primitive primitive;
    bool (*applies)(const rp_host_step *step);
    // Optional: estimates the cycles of a run. Without it the cost is 0, and nothing is tuned.
    double (*cost)(const rp_host_step *step);
    // Optional: packs weights and reserves scratch memory, once.
    rp_status (*prepare)(rp_host_step *step);
    rp_status (*run)(const rp_host_step *step);
    // Optional: computes the output's rows from `first` up to `end`, counted over all images, on
    // the calling thread. An algorithm that has this can be a member of a chain of convolutions.
    void (*run_rows)(const rp_host_step *step, size_t first, size_t end, uint32_t thread);
    // Tells apart the entries that share their functions. The algorithm's file says what it means.
    int variant;
} rp_host_algorithm;

// A way to run neighbouring steps as a group.
typedef struct rp_host_grouping {
    // Returns how many steps, from `first` on and `most` at most, become a group, or 0 for no
    // group. The steps have their algorithms, and are not yet prepared. Only the last member's
    // output may be read by a step after the group.
    size_t (*take)(rp_host_step *first, size_t most);
    rp_host_algorithm algorithm; // Only its `name`, `prepare` and `run` are used.
} rp_host_grouping;

// New bytes for the weight cache, which the back end is still filling.
typedef struct rp_host_claim {
    void **place; // Where the pointer to the bytes is kept, or NULL if there is no claim.
    rp_hash key;
    size_t size;
    bool is_lasting;
    rp_loan loan; // The weights that are being packed.
} rp_host_claim;

struct rp_host_backend {
    rp_backend base;
    const rp_host_algorithm *const *algorithms;
    size_t algorithm_count;
    const rp_host_grouping *const *groupings;
    size_t grouping_count;
    rp_tuning_results tuning_results;
    // One arena serves every executable, since only one runs at a time.
    uint8_t *arena;
    rp_host_claim claim;
    atomic_bool lacks_weights; // See rp_host_has_weights().
};

// Finishes creating a back end whose `ops` and `device_name` are set, by opening its weight cache.
// If that fails, the back end is destroyed.
rp_status rp_host_open(rp_host_backend *host, const rp_backend_options *options,
                       rp_backend **out_backend);

// The members of rp_backend_ops that host back ends have in common.
const char *rp_host_refusal(const rp_backend *backend, const rp_graph *graph, const rp_node *node);
rp_status rp_host_compile(rp_backend *backend, const rp_graph *graph,
                          rp_executable **out_executable);
rp_status rp_host_run(rp_backend *backend, rp_executable *executable, rp_tensor *const *inputs,
                      rp_tensor *const *outputs, double *seconds);
void rp_host_discard(rp_backend *backend, rp_executable *executable);
void rp_host_destroy(rp_backend *backend);

// Compiles as rp_host_compile() does, but runs every node with `forced`, unless that is NULL. The
// algorithm must apply to them all.
rp_status rp_host_compile_with(rp_backend *backend, const rp_graph *graph,
                               const rp_host_algorithm *forced, rp_executable **out_executable);

// Points `step->packed` at the `size` aligned bytes that the weight cache has under `key`. If
// `out_is_new` becomes true, the caller must fill them before its `prepare` returns. A product's
// constants are in memory until then.
rp_status rp_host_share_packed(rp_host_step *step, rp_hash key, size_t size, bool *out_is_new);

// For a product's `run` that finds it needs the weights as the model has them. If this returns
// false, they are not in memory, and the caller skips that work: the executor will fetch them and
// run the step again. Any thread may call this.
bool rp_host_has_weights(const rp_host_step *step);

#endif
