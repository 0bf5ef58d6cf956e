// Running a graph in host memory, from a table of kernels. The reference and CPU back ends are this
// with different tables.
#ifndef RP_BACKEND_HOST_HOST_H
#define RP_BACKEND_HOST_HOST_H

#include "backend/backend.h"
#include "backend/tuning/results.h"
#include "backend/weights/weights.h"

typedef struct rp_host_backend rp_host_backend;

// One node of an executable, or a group of neighbouring ones that run as one.
typedef struct rp_host_step {
    rp_host_backend *host;
    const rp_graph *graph;
    const rp_node *node;
    const struct rp_host_algorithm *algorithm;

    // The last step that reads the output is this many further on. SIZE_MAX unless this step
    // alone writes the value, and only the graph's own nodes read it.
    size_t reach;
    // Of a group, whose node is its last member's. The values between members have no memory.
    struct rp_host_step *members;
    size_t member_count;
    // Of a member: if not 0, its first input or its output is a ring of this many image rows.
    size_t input_ring, output_ring;

    // Set by `prepare`.
    void *state;            // The kernel's own. It is freed with rp_free().
    size_t scratch_size;    // Memory that is needed only while the step runs.
    size_t private_size;    // The same for each thread.
    unsigned packed_inputs; // A bit for each constant input that `run` does not read.
    void *packed;           // See rp_host_share_packed().

    // Set before each `run`. Each operand points to element 0 of its value, aligned for its type.
    const void *inputs[RP_NODE_MAX_INPUTS];
    void *output;
    void *scratch; // Aligned to RP_ALIGNMENT, as is the next.
    // The first thread's. Each keeps to one place in all steps, which so stays in its own cache.
    void *private_scratch;
    size_t private_offset, private_stride; // These two are set once.
} rp_host_step;

// A row of the algorithm table. Of the rows that apply to a node, the tuner's winner or else the
// cheapest runs it; if none does, the reference runs it.
typedef struct rp_host_algorithm {
    const char *name;
    rp_primitive primitive;
    bool (*applies)(const rp_host_step *step);
    double (*cost)(const rp_host_step *step); // Estimated cycles. NULL counts as 0.
    rp_status (*prepare)(rp_host_step *step); // May be NULL.
    rp_status (*run)(const rp_host_step *step);
    // Optional: does the output's image rows from `first` up to `end`, counted over all images.
    void (*run_rows)(const rp_host_step *step, size_t first, size_t end, uint32_t thread);
} rp_host_algorithm;

// A way to run a group of steps.
typedef struct rp_host_grouping {
    // How many of the `most` steps from `first` on it takes. They have their kernels and are not
    // yet prepared. No step after the group may read what a member but the last writes.
    size_t (*take)(rp_host_step *first, size_t most);
    rp_host_algorithm algorithm; // Its name, `prepare` and `run`.
} rp_host_grouping;

struct rp_host_backend {
    rp_backend base;
    const rp_host_algorithm *const *algorithms;
    size_t algorithm_count;
    const rp_host_grouping *const *groupings;
    size_t grouping_count;
    rp_tuning_results tuning_results;
    // One arena serves every executable, since only one runs at a time.
    uint8_t *arena;

    // The new object of the weight cache that is being filled, if `place` is not NULL.
    struct rp_host_claim {
        void **place;
        rp_hash key;
        size_t size;
    } claim;
};

// Gives a back end that has its name what it needs beside that. Destroys it on a failure.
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

// Points `step->packed` at the `size` aligned bytes that the weight cache has under `key`. If they
// are new, which `out_is_new` tells, the caller fills them before its `prepare` returns.
rp_status rp_host_share_packed(rp_host_step *step, rp_hash key, size_t size, bool *out_is_new);

#endif
