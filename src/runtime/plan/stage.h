// A stage is a part of a plan that runs from start to end with no decision by the host.
//
// Most plans are one stage. Where a shape or a branch depends on data, a stage ends by computing
// that data, its *answer*, and the answer selects the next stage. Within a stage, each run of nodes
// on one device is a *segment*. A value that passes between segments or stages stays on the GPU
// that computes it, unless another device reads it too.
#ifndef RP_RUNTIME_PLAN_STAGE_H
#define RP_RUNTIME_PLAN_STAGE_H

#include "runtime/plan/compiled.h"
#include "runtime/plan/profile.h"

// A place that holds a tensor. A segment is connected to slots once, and looks in them at each run,
// so the session can bind other tensors to its inputs and outputs without a new plan.
typedef struct rp_slot {
    rp_tensor *tensor;
    // In a submitted run, a segment on this tensor's GPU uses it in place of `tensor`, and the
    // session's threads copy between the two. Otherwise it is NULL.
    rp_tensor *staged;
    // These two are for a stage's own slots. See rp_home_with_user().
    rp_backend *home;
    bool has_user;
    // These three are for a session's inputs.
    bool is_state;
    bool is_shape_only; // rp_session_prepare() was given the input's shape, and there is no tensor.
    bool was_missed;    // A stage could not run for want of that tensor.
} rp_slot;

// An input or an output of a segment.
typedef struct rp_segment_operand {
    rp_slot *slot;
    size_t size; // The value's bytes. The slot's tensor may have more.
    // A back end that cannot reach device memory uses this in place of a tensor that is there.
    rp_tensor *host_copy;
} rp_segment_operand;

typedef struct rp_segment {
    rp_backend *backend;
    rp_compiled *compiled;
    size_t operand_count;
    rp_segment_operand *operands; // The inputs, and then the outputs.
    rp_tensor **tensors;          // For each operand, what the back end is given in this run.
} rp_segment;

// A value of the model's whole graph that a stage computes and leaves for later stages.
typedef struct rp_carried {
    rp_value_id value;
    rp_slot *slot;
} rp_carried;

// An output of a plan's last stage.
typedef struct rp_stage_output {
    rp_dtype dtype; // RP_DTYPE_UNKNOWN for a state that the plan does not change.
    rp_shape shape;
    // For a state, the plan's first run finds whether it uses the state, and where.
    bool is_placed, is_used;
    rp_backend *home;
    // Whether a state's next value is left in its current buffer, and its output slot is not used.
    bool is_in_place;
    // If a state's next value is the state lengthened, these are as in rp_growth. Otherwise 0.
    int axis;
    int64_t added;
} rp_stage_output;

typedef struct rp_stage {
    rp_backend_list devices; // The back ends that the stage's plan may use, in order of preference.
    rp_memory_pool pool;
    rp_segment *segments;
    size_t segment_count;
    rp_slot *own_slots; // By value of the stage's graph. The stage owns the tensors in them.
    size_t own_slot_count;
    rp_stage_profile profile;

    const rp_slot *answer; // NULL in a plan's last stage.
    // The position of the node that asks the question, or 0 if the importer cannot resume there.
    size_t position;
    struct rp_bookmark *bookmark; // NULL until the question has had a second answer, at least.
    rp_carried *carried;
    size_t carried_count;
    rp_stage_output *outputs; // Only a plan's last stage has these.
    size_t output_count;
} rp_stage;

// Compiles the nodes of `whole` that compute the values in `targets`.
//
// `slots` has an element for each value of `whole`. A value whose element is not NULL is read from
// that slot or, if it is a target, written to it. Any other value that the stage computes is
// carried if it is in `live` or if nodes outside the stage read it. Carried values, and targets
// that had no slot, get one of the stage's own, which is entered in `slots`.
rp_status rp_stage_create(const rp_backend_list *list, const rp_graph *whole,
                          const rp_value_list *targets, const rp_value_list *live, bool is_last,
                          rp_slot **slots, rp_stage **out_stage);

// Whether the segment reads or writes the slot.
bool rp_segment_uses(const rp_segment *segment, const rp_slot *slot);

// Whether the stage reads all its inputs before it writes any output.
bool rp_stage_reads_first(const rp_stage *stage);

// With `is_timed`, the stage's profile gets the time of each layer.
rp_status rp_stage_run(rp_stage *stage, bool is_timed);

// `stage` may be NULL.
void rp_stage_destroy(rp_stage *stage);

#endif
