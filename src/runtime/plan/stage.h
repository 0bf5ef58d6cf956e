// Stages: the part of a plan that runs without a decision by the host.
//
// Most plans are one stage. Where a shape or a branch depends on data, a stage ends by computing
// that answer, and which stage comes next depends on it. Within a stage, each run of nodes on one
// device is a segment. Values pass between segments and stages in host tensors.
#ifndef RP_RUNTIME_PLAN_STAGE_H
#define RP_RUNTIME_PLAN_STAGE_H

#include "graph/subgraph.h"
#include "runtime/devices.h"

// Where a segment finds a tensor at each run. The session rebinds those of its inputs and outputs.
typedef rp_tensor **rp_slot;

typedef struct rp_segment {
    rp_backend *backend;
    rp_subgraph part;
    rp_executable *executable;
    rp_slot *slots;      // For its inputs, then its outputs.
    rp_tensor **tensors; // What they hold in this run.
    // Host copies of those that are in device memory, for a back end that cannot reach it.
    rp_tensor **stand_ins;
} rp_segment;

// A value of the model's whole graph that a stage leaves for later ones.
typedef struct rp_carried {
    rp_value_id value;
    rp_slot slot;
} rp_carried;

// An output of a last stage. With two tensors, a caller can feed one back without an allocation.
typedef struct rp_stage_output {
    rp_dtype dtype;
    rp_shape shape;
    rp_tensor *tensors[2];
} rp_stage_output;

typedef struct rp_stage {
    // Its place in the plan cache.
    struct rp_stage *parent, *first_child, *next_sibling;
    rp_hash key; // Of the input shapes, or of the parent's answer.
    uint64_t last_used;

    rp_backend_list devices; // Those of the session's that its plan uses, in its order.
    rp_memory_pool pool;
    rp_segment *segments;
    size_t segment_count;
    rp_tensor **owned; // The tensors that it allocated, by value of its own graph.
    size_t owned_count;
    rp_layer *layers;
    double *seconds;
    size_t layer_count;

    rp_slot answer; // NULL in a last stage.
    rp_carried *carried;
    size_t carried_count;
    rp_stage_output *outputs; // Only in a last stage.
    size_t output_count;
} rp_stage;

// Compiles the nodes of `whole` that compute the values in `targets`, starting from those that
// have an entry in `slots`, unless they are targets. What it computes and is `live`, or is read by
// other nodes, is carried. Carried values and targets with no slot are given one in `slots`.
rp_status rp_stage_create(const rp_backend_list *list, const rp_graph *whole,
                          const rp_value_list *targets, const rp_value_list *live, bool is_last,
                          rp_slot *slots, rp_stage **out_stage);

// Whether it has read all its inputs before it writes an output.
bool rp_stage_reads_first(const rp_stage *stage);

rp_status rp_stage_run(rp_stage *stage, bool profile);

// Accepts NULL. It must not be in a cache.
void rp_stage_destroy(rp_stage *stage);

#endif
