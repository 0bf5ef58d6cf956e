// An executable: a schedule with the kernels, constants and memory that its launches use.
#ifndef RP_BACKEND_GPU_RUN_EXECUTABLE_H
#define RP_BACKEND_GPU_RUN_EXECUTABLE_H

#include "backend/gpu/run/recording.h"

// A place says where a value or an extra lies.
typedef struct rp_gpu_place {
    rp_tensor *tensor; // NULL if the value is in an arena, or is not used.
    size_t arena;
    uint64_t offset;
    rp_tensor *borrowed; // The caller's tensor, while the kernels use that instead.
} rp_gpu_place;

// A port is one of the graph's inputs or outputs.
typedef struct rp_gpu_port {
    rp_value_id value;
    size_t size;
    rp_tensor *staging; // Host tensors pass through this. It is NULL until the first one does.
    rp_tensor *partner; // The recording copies from or to this: `staging`, or the caller's tensor.
} rp_gpu_port;

typedef struct rp_gpu_executable {
    rp_executable base;
    struct rp_gpu_executable *next;
    const rp_graph *graph;
    rp_gpu_library *library; // The back end's, or the tuner's. It holds the kernels.
    rp_gpu_schedule schedule;
    rp_gpu_place *places; // One for each value, and then one for each extra.
    size_t place_count;
    rp_gpu_port *ports; // The inputs, and then the outputs.
    size_t port_count;
    rp_tensor *faults; // NULL if no kernel reports faults.
    uint64_t run_count;
    unsigned revision; // The back end's revision when this executable was built.
    rp_gpu_recording recordings[RP_GPU_KEPT_RECORDINGS]; // The most recently used comes first.
} rp_gpu_executable;

static inline bool rp_gpu_is_outdated(const rp_gpu_backend *gpu,
                                      const rp_gpu_executable *executable)
{
    return executable->revision != gpu->revision;
}

// Makes an executable ready to run. The caller has set only its graph, library and schedule.
rp_status rp_gpu_prepare(rp_gpu_backend *gpu, rp_gpu_executable *executable,
                         const rp_dtype *storage);

// Frees an executable, even one that is only partly prepared.
void rp_gpu_discard(rp_backend *backend, rp_executable *base);

#endif
