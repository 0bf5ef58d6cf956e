// What the runtime asks of a back end. A back end serves one session, one call at a time.
#ifndef RP_BACKEND_BACKEND_H
#define RP_BACKEND_BACKEND_H

#include "backend/weights/weight_cache.h"
#include "device/opening.h"
#include "graph/passes/passes.h"
#include "redpoll/session.h"

typedef struct rp_backend rp_backend;

// A graph that one back end has made ready. Each back end's own struct starts with this.
typedef struct rp_executable {
    const char **kernel_names; // For each node of the graph. The strings are static.
} rp_executable;

typedef struct rp_backend_ops {
    // NULL if the back end can run `node`; otherwise a static phrase that says why not.
    const char *(*refusal)(const rp_backend *backend, const rp_graph *graph, const rp_node *node);

    // Whether it has a kernel for the fused node that beats the parts. `backend` is an rp_backend.
    // NULL if it has no such kernels.
    bool (*accepts_fusion)(const void *backend, const rp_graph *graph, const rp_fusion *fusion);

    // Chooses kernels, packs weights, and allocates all that a run needs. `graph` and its
    // constants outlive the executable.
    rp_status (*compile)(rp_backend *backend, const rp_graph *graph,
                         rp_executable **out_executable);

    // Runs to the end. The tensors match the graph's lists in type and element count. Unless it is
    // NULL, `seconds` receives the time of each node.
    rp_status (*run)(rp_backend *backend, rp_executable *executable, rp_tensor *const *inputs,
                     rp_tensor *const *outputs, double *seconds);

    void (*discard)(rp_backend *backend, rp_executable *executable);
    void (*destroy)(rp_backend *backend);
} rp_backend_ops;

// Each back end's own struct starts with this.
struct rp_backend {
    const rp_backend_ops *ops;
    char device[32];       // "cpu", "vulkan:0"
    char device_name[256]; // Its maker's name for it.
    const char *driver;    // Of a GPU.
    uint32_t threads;      // 0 on a GPU.
    // It reads all its inputs before it writes an output, and takes tensors in any memory. One that
    // does not gets host tensors, of which no output shares memory with another value.
    bool copies_tensors;
    bool has_failed; // The runtime's mark: the latest call failed, and another device may not.
    uint64_t arena_bytes;
    rp_weight_cache *weights;
};

// The session's options of these names.
typedef struct rp_tuning {
    const char *file;
    double seconds;
    rp_progress_callback progress;
    void *user_data;
} rp_tuning;

typedef struct rp_backend_options {
    rp_precision precision;
    uint32_t threads; // 0 for as many as the process may use.
    rp_tuning tuning;
    const rp_model *model; // Whose other back ends it shares weights with, or NULL.
    uint64_t memory_limit; // On a GPU, or 0 for all that it has.
    uint64_t host_memory;  // That the session may use, and a GPU's driver may borrow.
    rp_device_terms terms;
} rp_backend_options;

rp_status rp_reference_backend_create(const rp_backend_options *options, rp_backend **out_backend);
rp_status rp_cpu_backend_create(const rp_backend_options *options, rp_backend **out_backend);

// `device` is "vulkan" or "opencl", with an optional ":N", or "auto" for the best GPU that is not
// emulated in software. Fails with RP_ERROR_NO_DEVICE if there is no such device.
rp_status rp_gpu_backend_create(const char *device, const rp_backend_options *options,
                                rp_backend **out_backend);

// Takes the place of that call if `options->terms.preview` is set.
rp_status rp_preview_backend_create(const char *device, const rp_backend_options *options,
                                    rp_backend **out_backend);

#endif
