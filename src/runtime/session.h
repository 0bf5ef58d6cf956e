// The inside of a session.
#ifndef RP_RUNTIME_SESSION_H
#define RP_RUNTIME_SESSION_H

#include "base/refcount.h"
#include "model/model.h"
#include "runtime/plan/loops.h"
#include "runtime/plan/plan_cache.h"
#include "runtime/state.h"

// One of a session's states: a pair of the caller's, or one of the model's variables.
typedef struct rp_session_state {
    rp_state *state;
    const rp_port *port;         // A pair has its input's.
    const rp_variable *variable; // NULL for a pair.
    const rp_port *output_port;  // A pair's output, if the model declares it.
    size_t input;                // The index of its slot in the session's `inputs`.
    rp_shape next_shape;         // The shape that the run in progress gives it.
} rp_session_state;

// Stands in `input_shapes` for a variable that has no value, or an optional input that has none.
#define RP_NO_VALUE_SHAPE RP_SHAPE(-1)

enum {
    // How many tensors of its own a session may have for each output. Two let a caller feed one
    // back as an input while the other is written. Only submitted runs use the rest: three are in
    // flight, and the caller still has the results of others.
    RP_OWN_OUTPUTS = 6,
    RP_OWN_OUTPUTS_WHEN_BLOCKING = 2,
};

// How one of the session's inputs lies in its tensor: see room.h.
typedef struct rp_input_room {
    rp_shape shape; // The shape of the tensor's bytes. It is zeroed if the input fills them.
    bool is_padded; // Whether a plan takes all of that as the input, and never sees its own shape.
} rp_input_room;

// A decoder's mask and caches, if they may be padded.
typedef struct rp_padded_inputs {
    bool *is_cache; // For each pair. It is NULL if nothing may be padded.
    size_t mask;
    rp_slot slot; // Plans read the padded copy of the mask here. The session owns it.
} rp_padded_inputs;

// A tensor of the session's own for an output. It takes the shape that each run needs.
typedef struct rp_own_output {
    rp_tensor *tensor;
    size_t capacity; // The bytes at its `data`.
} rp_own_output;

struct rp_session {
    rp_refcount refs;
    rp_model *model;
    rp_memory_pool pool;
    rp_session_options options; // The defaults are filled in, and the strings are in `pool`.
    rp_backend_list backends;   // The list is empty after its only device was lost.
    rp_memory_pool reasons;     // Holds the text of the lists' `fallback`.
    rp_loop_backend loops;
    rp_backend *folding_cpu; // See rp_folder_take_cpu().
    rp_backend regions;      // See plan/regions.h.
    rp_history *history;     // The importer's, or NULL.
    bool forbids_regions;
    size_t lowered_nodes; // How many primitives the latest lowering built.
    rp_table compiled;    // See plan/compiled.h.
    rp_plan_cache plans;
    // What "auto" has found out, or NULL before its first run. It may hold sessions of its own.
    struct rp_auto *automatic;
    void (*free_automatic)(struct rp_auto *automatic);

    // What plans read: the model's inputs, its overridable inputs, and its variables. The session
    // has a reference to each tensor that the caller bound. A state's tensor is only bytes, and is
    // lent for one run.
    rp_slot *inputs;
    rp_shape *input_shapes; // Only rp_session_set_shape() changes these.
    size_t input_count;
    rp_input_room *input_rooms;
    rp_padded_inputs padded;
    rp_hash shapes_key; // A hash of the shapes and rooms, if `has_shapes_key` is set.
    bool has_shapes_key;
    // What plans write: the session's `info.output_count` outputs, and then each state's next
    // value. The caller, `own_outputs` or a state owns the tensors.
    rp_slot *outputs;
    const char **output_names;  // The names of the session's outputs, and then of the pairs'.
    rp_port *output_ports;      // The session's outputs, as rp_session_get_output_port() gave them.
    rp_tensor **bound_outputs;  // The caller's tensor for each of the session's outputs, or NULL.
    rp_own_output *own_outputs; // RP_OWN_OUTPUTS for each output. All plans share them.

    // The threads that carry out submitted runs, or NULL before the first.
    struct rp_pipeline *pipeline;
    void (*free_pipeline)(struct rp_pipeline *pipeline);
    rp_in_flight in_flight;
    // Those threads put each run's own tensors in the slots. So from a submission until the next
    // blocking run, the caller's bindings are set aside here: the inputs, and then the outputs.
    rp_tensor **bindings_aside;
    bool has_bindings_aside;
    // How many runs have been submitted, and how many had been at the latest cancellation.
    atomic_uint_least64_t submitted_count, cancelled_count;
    atomic_bool is_submitted_run_cancelled;

    rp_session_state *states; // The pairs, and then the model's variables.
    size_t state_count;
    bool is_frozen;

    rp_draws draws; // What seeds the random nodes of the run in progress, or else of the latest.
    // Only runs that succeed are counted, so a run that is tried again draws the same numbers.
    uint64_t run_count;
    bool has_drawn;     // Whether a run has ever succeeded.
    bool repeats_draws; // Whether the next run keeps `draws` as it is.

    double timeout;
    atomic_bool is_running, is_cancelled;
    bool has_warned; // Whether the log has had the warning that layers fall back to a later device.

    const rp_plan_entry *latest_plan; // The latest run's last entry, or NULL if that run failed.
    rp_session_info info;
};

static inline void rp_session_set_shape(rp_session *session, size_t input, const rp_shape *shape)
{
    if (!rp_shape_equal(&session->input_shapes[input], shape)) {
        session->input_shapes[input] = *shape;
        session->has_shapes_key = false;
    }
}

static inline bool rp_session_lacks_value(const rp_session *session, size_t input)
{
    return rp_shape_equal(&session->input_shapes[input], &RP_NO_VALUE_SHAPE);
}

// Waits for the submitted runs of the session, and of any that shares a state with it.
static inline void rp_session_await_submitted(const rp_session *session)
{
    rp_in_flight_await(&session->in_flight);
    for (size_t i = 0; i < session->state_count; i++)
        rp_in_flight_await(&session->states[i].state->in_flight);
}

// Returns the shape that a plan is made for.
static inline const rp_shape *rp_session_planned_shape(const rp_session *session, size_t input)
{
    const rp_input_room *room = &session->input_rooms[input];
    return room->is_padded ? &room->shape : &session->input_shapes[input];
}

// Opens the devices that the options name, in place of any that are open. The session must have no
// plans.
rp_status rp_session_open_devices(rp_session *session);

// Opens the GPU of a leading "auto", if the list has put that off. To find none is no failure.
rp_status rp_session_open_auto_gpu(rp_session *session);

// Finds one of the model's inputs by name, or by NULL if only one is not state.
rp_status rp_session_find_input(const rp_session *session, const char *name, size_t *out_index);

// Updates `info` after a run whose plan ended with the entry `last`, or which failed if that is
// NULL.
void rp_session_describe(rp_session *session, const rp_plan_entry *last);

#endif
