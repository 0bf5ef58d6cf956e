// What the runtime asks of a back end. A back end serves one session, one call at a time.
#ifndef RP_BACKEND_BACKEND_H
#define RP_BACKEND_BACKEND_H

#include "backend/weights/weight_cache.h"
#include "device/opening.h"
#include "graph/passes/passes.h"
#include "redpoll/session.h"

typedef struct rp_backend rp_backend;

typedef enum rp_backend_kind {
    RP_BACKEND_GPU,
    RP_BACKEND_CPU,
    RP_BACKEND_REFERENCE,
} rp_backend_kind;

// A graph that one back end has compiled. Each back end's own executable starts with this struct.
typedef struct rp_executable {
    const char **kernel_names; // For each node, the static name of what runs it.
    size_t host_bytes;         // The host memory that it holds for itself, to within a little.
    // A profile lists these in place of a loop's own nodes. A run times these instead.
    rp_layer *body_layers;
    size_t body_layer_count;
} rp_executable;

typedef struct rp_backend_ops {
    // Returns NULL if the back end can run `node`, and otherwise a static phrase that says why not.
    const char *(*refusal)(const rp_backend *backend, const rp_graph *graph, const rp_node *node);

    // Optional: tells whether the back end runs a fused node faster than the nodes that it would
    // replace. `backend` is an rp_backend.
    bool (*accepts_fusion)(const void *backend, const rp_graph *graph, const rp_fusion *fusion);

    // Chooses algorithms, packs weights, and allocates all that a run needs. `graph` and its
    // constants must outlive the executable.
    rp_status (*compile)(rp_backend *backend, const rp_graph *graph,
                         rp_executable **out_executable);

    // Runs the executable, and returns when it has finished. Each tensor must have at least the
    // bytes of its input or output in the graph: its own type and shape are not looked at. Unless
    // `seconds` is NULL, it receives the time of each node.
    rp_status (*run)(rp_backend *backend, rp_executable *executable, rp_tensor *const *inputs,
                     rp_tensor *const *outputs, double *seconds);

    // Only a back end with a `gpu` has this. It gives at least `size` bytes of that GPU's memory,
    // with undefined contents.
    rp_status (*allocate)(rp_backend *backend, uint64_t size, rp_tensor **out_tensor);

    void (*discard)(rp_backend *backend, rp_executable *executable);
    void (*destroy)(rp_backend *backend);
} rp_backend_ops;

// Each back end's own struct starts with this one.
struct rp_backend {
    const rp_backend_ops *ops;
    rp_backend_kind kind;
    char device[32];       // As a device list names it: "cpu", "vulkan:0".
    char device_name[256]; // The maker's name for the device.
    const char *driver;    // The name of a GPU's driver.
    uint32_t threads;      // How many CPU threads compute. A GPU back end has none.
    // The GPU that computes, or NULL. A back end that has one takes tensors in any memory, and
    // reads all its inputs before it writes an output. The others are given host tensors, and no
    // output shares memory with another tensor.
    rp_device *gpu;
    // The runtime sets this if the latest call failed for a reason that another device might not
    // have.
    bool has_failed;
    // The back end sets this if it failed to compile a graph because it has learnt of a limit that
    // it did not know when it accepted the graph's nodes and fusions. A new plan may succeed.
    bool has_new_limits;
    // Unless this is 0, a GPU compiles no graph that by its estimate must take longer to run. It
    // fails with RP_ERROR_CANCELLED instead.
    double seconds_to_beat;
    uint64_t arena_bytes;
    uint64_t tensor_bytes; // What `allocate` has given, less what the runtime has since freed.
    rp_weight_cache *weights;
};

// The session's options tuning_file, tuning_seconds, tuning_progress and tuning_user_data.
typedef struct rp_tuning {
    const char *file;
    double seconds;
    rp_progress_callback progress;
    void *user_data;
} rp_tuning;

typedef struct rp_backend_options {
    rp_precision precision;
    uint32_t threads;  // 0 for as many as the process may use.
    const char *cores; // As in rp_session_options, and so is the next.
    bool share_threads;
    rp_tuning tuning;
    // The back end shares packed weights with the others of this model. With NULL it shares none.
    const rp_model *model;
    uint64_t memory_limit; // The bytes of a GPU's memory that may be used, or 0 for all.
    // The bytes of host memory that the session may use, some of which a GPU's driver may borrow.
    uint64_t host_memory;
    rp_device_terms terms;
} rp_backend_options;

rp_status rp_reference_backend_create(const rp_backend_options *options, rp_backend **out_backend);
rp_status rp_cpu_backend_create(const rp_backend_options *options, rp_backend **out_backend);

// `device` is "vulkan" or "opencl", with an optional ":N", or "auto" for the best GPU that is not
// emulated in software. Fails with RP_ERROR_NO_DEVICE if there is no such device.
rp_status rp_gpu_backend_create(const char *device, const rp_backend_options *options,
                                rp_backend **out_backend);

// Takes the place of rp_gpu_backend_create() if `options->terms.preview` is set.
rp_status rp_preview_backend_create(const char *device, const rp_backend_options *options,
                                    rp_backend **out_backend);

#endif
