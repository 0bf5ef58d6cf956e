// The state of a GPU back end, which all its executables share.
//
// backend.c takes a graph through these steps:
//
//     compile/storage   decides which float32 values are kept as float16
//     tune/tuner        benchmarks the algorithms for each layer, if the user asks for that
//     compile/schedule  chooses an algorithm for each node, which turns the node into launches
//     compile/order     finds the launches that can run together
//     run/executable    gives the launches their kernels, constants and places in the arenas
//     run/recording     records the launches as sequences
//     run/replay        runs those sequences on the caller's tensors
//     run/faults        acts on what the kernels report, which may start these steps again
#ifndef RP_BACKEND_GPU_GPU_H
#define RP_BACKEND_GPU_GPU_H

#include "backend/backend.h"
#include "backend/gpu/algorithms/algorithms.h"
#include "backend/tuning/results.h"
#include "backend/weights/weights.h"
#include "redpoll/compute.h"

// A choice of algorithm, under the digest of the layers that it suits: see compile/settled.h.
typedef struct rp_gpu_settled {
    const rp_gpu_algorithm *algorithm;
    int parts;
    uint32_t digest; // Its high half. The low half has chosen the entry's place.
} rp_gpu_settled;

enum {
    RP_GPU_SETTLED_COUNT = 8192
};

typedef struct rp_gpu_tensors {
    rp_tensor **at; // An element is NULL until it is needed.
    size_t count;
} rp_gpu_tensors;

typedef struct rp_gpu_backend {
    rp_backend base;
    rp_device *device;
    rp_gpu_traits traits;
    const char *preferred; // These algorithms are used wherever one applies. It may be NULL.
    char forced[RP_GPU_NAME_SIZE];
    rp_tuning_results tuning_results;
    rp_tuning tuning; // Its `seconds` are the time for tuning that is left.
    rp_gpu_library library;
    rp_gpu_settled *settled; // A new entry takes the place of any that its digest leads to.
    uint64_t memory_limit;
    rp_tensor *nothing; // This is bound wherever a kernel does not use a binding.

    // Plans run one at a time, so they share the arenas. Each arena is as large as any plan needs.
    rp_gpu_tensors arenas;
    // They share these too, which may be replaced by larger ones. An executable keeps a reference
    // to those that it was recorded with.
    rp_gpu_tensors uploads, readbacks; // The staging memory for each input, and for each output.
    rp_tensor *faults;
    rp_tensor *dirty_faults; // The tensor of faults that a run may have left set, or NULL.
    struct rp_gpu_executable *executables; // All that are alive, the newest first.

    rp_table planned;    // The model's nodes that have been in any plan.
    rp_table unbalanced; // The model's convs that have had an input unfit for a transform.
    unsigned revision;   // Each fault that outdates all the executables adds one to this.
} rp_gpu_backend;

// Makes a tensor of at least `size` bytes, with undefined contents, within the memory limit.
rp_status rp_gpu_allocate(rp_gpu_backend *gpu, rp_memory memory, uint64_t size,
                          rp_tensor **out_tensor);

// Replaces `*tensor`, which may be NULL, if it has less than `size` bytes. A tensor that has had to
// grow is given room to spare, so that a series of growing shapes seldom allocates.
rp_status rp_gpu_make_room(rp_gpu_backend *gpu, rp_memory memory, uint64_t size,
                           rp_tensor **tensor);

// Returns the place of element `index`, or NULL if memory runs out.
rp_tensor **rp_gpu_tensors_place(rp_gpu_tensors *tensors, size_t index);
void rp_gpu_tensors_free(rp_gpu_tensors *tensors);

// Whether the conv has ever had an input that was unfit for a transform.
bool rp_gpu_has_met_unbalanced_input(const rp_gpu_backend *gpu, const rp_node *node);

#endif
