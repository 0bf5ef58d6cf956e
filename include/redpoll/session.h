// Sessions: a model made ready to run on a list of devices.
//
// One thread at a time may use a session. Different sessions may run at once, and those of one
// model share its packed weights. The first run at each set of input shapes builds a plan, which
// later runs replay. docs/devices.md lists the cases in which they still plan or allocate.
#ifndef REDPOLL_SESSION_H
#define REDPOLL_SESSION_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "redpoll/event.h"
#include "redpoll/model.h"
#include "redpoll/status.h"
#include "redpoll/tensor.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct rp_session rp_session;

typedef enum rp_precision {
    RP_PRECISION_FP32 = 0,
    // Allows half storage and operands. Statistics stay fp32, and so do sums, except that an Arm
    // CPU adds up to 64 products at a time as halves.
    RP_PRECISION_FP16 = 1,
} rp_precision;

// Reports that `done` of `total` steps are finished. Return false to leave out the rest.
typedef bool (*rp_progress_callback)(void *user_data, size_t done, size_t total);

// Makes an output of each run the value of an input in the next. This struct is fixed: it will
// never grow.
typedef struct rp_state_pair {
    const char *input;
    const char *output; // Any tensor of the main graph.
} rp_state_pair;

// Set `size` to sizeof(rp_session_options). Zero means the default in every other field.
typedef struct rp_session_options {
    size_t size;
    // "auto" (the default), "cpu", "reference", "vulkan" or "opencl", with ":N" for an index, or
    // several with commas, in order of preference. Each layer runs on the first that supports it.
    // "auto" starts on the CPU, and moves to the best GPU once that has given the same results
    // sooner. It notes the choice in the tuning file: see rp_session_choose_device().
    const char *device;
    rp_precision precision;
    // CPU threads. The default is one for each of `cores`, as far as the cgroup's quota allows.
    uint32_t threads;
    // How many plans, one for each set of input shapes, stay ready. By default that depends on
    // the memory that they hold, and is usually from 8 to 128.
    uint32_t plan_limit;
    // Tensors of the main graph to compute in place of the model's own outputs.
    const char *const *outputs;
    size_t output_count;
    // The file of tuning results: the algorithms that measured fastest, by device, driver and
    // layer. It may be copied to devices of the same kind. The default is tuning.txt in the user's
    // cache: see device.h.
    const char *tuning_file;
    // The time that the session may spend, as it builds plans, on measuring layers that the file
    // lacks. It adds each layer's result to the file as soon as it has it.
    double tuning_seconds;
    // This is called for each layer that is measured, on the thread that runs the session. It may
    // use any session but this one.
    rp_progress_callback tuning_progress;
    void *tuning_user_data;
    // These two are as in rp_device_options. The first restricts each GPU to the limits of a board,
    // such as "rpi4". The second allows a GPU that is on the deny list.
    const char *device_profile;
    bool allow_denied;
    // Plans for the GPU of `device_profile` itself, and needs no driver. Layers and memory are
    // reported as on that board, but the CPU computes them.
    bool preview;
    // The cores that the CPU's threads run on, the caller's included: "big", "little", "all", or a
    // list such as "0,4-7". The default is the big cores that the affinity mask allows, or all that
    // it allows if the big ones are fewer than `threads`. Where all cores are alike, all are big.
    const char *cores;
    // The pairs that the session keeps as state: see state.h. A paired input cannot be bound. A
    // paired output is not among the session's outputs, unless `outputs` names it.
    const rp_state_pair *states;
    size_t state_count;
    // Uses one pool of CPU threads with the process's other sessions that set this and have the
    // same `threads` and `cores`. Sessions that run at once take the pool in turn, layer by layer.
    bool share_threads;
} rp_session_options;

// Creates a session, of which the caller owns one reference. `options` may be NULL. The session
// holds a reference to `model`.
RP_API rp_status rp_session_create(rp_model *model, const rp_session_options *options,
                                   rp_session **out_session);

// Adds a reference and returns `session`. Both calls accept NULL and are thread-safe.
RP_API rp_session *rp_session_retain(rp_session *session);
RP_API void rp_session_release(rp_session *session);

// Binds `tensor` to an input, after checking its type and shape; NULL unbinds. `name` may be NULL
// if only one input is not state. The session holds a reference, and reads the contents at each
// run.
RP_API rp_status rp_session_set_input(rp_session *session, const char *name, rp_tensor *tensor);

// Makes each run write an output into `tensor`, which may lie on a GPU, and must have the type and
// shape that the output turns out to have. The tensor may also be an input. With NULL, the session
// goes back to using a tensor of its own.
RP_API rp_status rp_session_set_output(rp_session *session, size_t index, rp_tensor *tensor);

// Runs the model on the bound inputs and waits for the outputs. If a GPU fails and the list has
// another device, the run starts again there, with a warning. If it has none, the run fails, and
// the next opens a lost GPU afresh. After a failure, the contents of bound outputs are undefined.
RP_API rp_status rp_session_run(rp_session *session);

// Captures the bindings and returns without waiting, unless hundreds of runs are in flight. The run
// starts once every event of `after` has finished, and fails without running if one of them fails,
// or if an unfinished run that writes one of its inputs does. Leave the captured tensors' contents
// alone until the run's event has finished. `out_event` may be NULL; otherwise the caller owns one
// reference.
//
// Submitted runs take effect, and finish, in order. Their copies to and from a GPU overlap with the
// other runs. Meanwhile you may bind tensors, submit, cancel, and release the session. Every other
// call on it, or on a session that shares its state, first waits for the runs in flight.
//
// A wait gives RP_ERROR_TIMEOUT only if its own time ran out. So a run that passes the session's
// timeout, which counts from the run's turn, finishes its event with RP_ERROR_CANCELLED.
RP_API rp_status rp_session_submit(rp_session *session, rp_event *const *after, size_t after_count,
                                   rp_event **out_event);

// Gives an output of a submitted run whose event has finished. The event owns the tensor, which no
// later run changes unless it was bound. If the run failed, this fails as rp_session_run() would
// have, with RP_ERROR_TIMEOUT too. Any thread may call it.
RP_API rp_status rp_event_get_output(rp_event *event, size_t index, rp_tensor **out_tensor);

// The shape of an input, which `name` selects as in rp_session_set_input(). This struct is fixed:
// it will never grow.
typedef struct rp_input_shape {
    const char *name;
    size_t rank;
    const int64_t *shape;
} rp_input_shape;

// Builds the plan for some input shapes without a run, so that the first run need not. An input
// that is not listed has the shape of its bound tensor or its state, or else its declared shape.
// Bindings and state stay as they are. The timeout and rp_session_cancel() apply as to a run.
//
// Where a shape or a branch depends on data, this computes that data from the bound tensors and the
// state, and plans for the result. If it needs the data of an input that has only a shape, it
// succeeds with the plan built that far, and the outputs keep their declared shapes.
RP_API rp_status rp_session_prepare(rp_session *session, const rp_input_shape *shapes,
                                    size_t count);

// Describes one of the session's outputs, and gives NULL when `index` is past the last. The type
// and shape are those of the latest run or rp_session_prepare() if that completed a plan, and
// otherwise those that the model declares. The struct is valid until the session next runs or
// prepares.
RP_API const rp_port *rp_session_get_output_port(rp_session *session, size_t index);

// Makes the next run of `session` draw the random numbers that the latest run of `source` drew. Its
// model must be that of `source`, or that model's gradients, which then fit the run's dropout masks
// and noise. The call has no effect if `source` has never run. Neither session may be running.
RP_API rp_status rp_session_repeat_draws(rp_session *session, const rp_session *source);

// Makes each later run fail with RP_ERROR_TIMEOUT once it has taken `seconds`, planning included,
// even if the GPU hangs. The default is 0, which means no limit.
RP_API rp_status rp_session_set_timeout(rp_session *session, double seconds);

// Makes the run in progress, and all that have been submitted, fail soon with RP_ERROR_CANCELLED.
// Returns false if there are none. It has no effect on later runs. Any thread or signal handler may
// call it.
RP_API bool rp_session_cancel(rp_session *session);

// An output of the latest run, or NULL if `index` is past the last, or that run failed or was
// submitted. The session owns it and reuses it in the next run, unless the caller has retained it:
// then it stays as it is.
RP_API rp_tensor *rp_session_get_output(const rp_session *session, size_t index);

// Runs as rp_session_run() does, and times each layer. That slows the run.
RP_API rp_status rp_session_profile(rp_session *session);

// Has "auto" make its choice now, for inputs of about the size of those that are bound, however
// long the GPU's compiler takes. Otherwise it tries the GPU between runs, once the CPU has worked
// for half a second. The choice holds from the next run. The call writes no output, keeps to the
// session's timeout, and does nothing for any other device.
RP_API rp_status rp_session_choose_device(rp_session *session);

// The structs below describe the latest run or rp_session_prepare(). They belong to the session and
// are valid until the next of those. Later versions may add fields at their end.

typedef struct rp_session_info {
    const char *device;      // The first device in use, in the syntax above: "vulkan:0".
    const char *device_name; // Its maker's name for it.
    uint32_t threads;
    size_t output_count;
    size_t layer_count;
    uint64_t arena_bytes;         // The memory for tensors between layers, on all devices.
    uint64_t packed_weight_bytes; // The model's sessions share these.
    // Why `device` is not the first that was asked for, or NULL: that one is absent or failed, or
    // "auto" has not chosen it.
    const char *fallback;
} rp_session_info;

RP_API const rp_session_info *rp_session_get_info(const rp_session *session);

// One step of a plan. Several of the model's nodes may be fused into it, or one split over many.
typedef struct rp_layer {
    const rp_model_node *node; // The node that it comes from, or NULL at the model's edges.
    const char *primitive;     // "conv", "map", ...
    const char *kernel;        // The algorithm that runs it.
    const char *device;
    const char *fallback; // Why the first device does not run it, or NULL.
    size_t rank;          // The rank and shape of its result, in the order in which that is stored.
    int64_t shape[RP_MAX_RANK];
    uint64_t flops;
    uint64_t bytes; // The bytes that it reads and writes.
    double seconds; // After rp_session_profile(); otherwise 0.
} rp_layer;

// Gives the layers in order of execution, and NULL when `index` is past the last.
RP_API const rp_layer *rp_session_get_layer(const rp_session *session, size_t index);

#ifdef __cplusplus
}
#endif

#endif
