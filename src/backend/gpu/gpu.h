// The GPU back end. A graph goes through these steps, each in the file of its name:
//
//     storage     which float32 values are kept as float16
//     tuner       if asked, a measurement of the algorithms for each layer
//     schedule    an algorithm for each node, and the launches that it makes
//     order       which of them can run together
//     executable  kernels, constants and a place in the arena for what those launches use
//     recording   the launches as sequences
//     run         which replays those, between the caller's tensors
//     faults      what the kernels have reported, which may send the graph through these again
#ifndef RP_BACKEND_GPU_GPU_H
#define RP_BACKEND_GPU_GPU_H

#include "backend/backend.h"
#include "backend/gpu/algorithms/algorithms.h"
#include "backend/memory_plan.h"
#include "backend/tuning/results.h"
#include "backend/weights/weights.h"
#include "redpoll/compute.h"

typedef struct rp_gpu_backend {
    rp_backend base;
    rp_device *device;
    rp_gpu_traits traits;
    const char *preferred; // The algorithms to use wherever one applies, or NULL.
    char forced[RP_GPU_NAME_SIZE];
    rp_tuning_results tuning_results;
    rp_tuning tuning; // Its `seconds` are those that are left.
    rp_gpu_library library;
    uint64_t memory_limit;
    rp_tensor *nothing; // For the bindings that a kernel does not use.

    // Plans run one at a time, so they share their arenas. Each is as large as any plan needs.
    rp_tensor **arenas;
    size_t arena_count, arena_capacity;
    struct rp_gpu_executable *executables; // A list of all that are alive.

    rp_table planned;    // The model's nodes that plans have had.
    rp_table unbalanced; // Those whose input has once been unfit for a transform.
    unsigned revision;   // Counts the faults after which every executable must be built again.
} rp_gpu_backend;

// Where a value or an extra is.
typedef struct rp_gpu_place {
    rp_tensor *tensor; // NULL if it is in an arena, or is not used.
    size_t arena;
    uint64_t offset;
    rp_tensor *borrowed; // The caller's tensor, while kernels use that instead.
} rp_gpu_place;

// One of the graph's inputs or outputs.
typedef struct rp_gpu_port {
    rp_value_id value;
    size_t size;
    rp_tensor *staging; // What a host tensor passes through. NULL until one has.
    rp_tensor *partner; // What the recording copies from or to: that, or the caller's tensor.
} rp_gpu_port;

typedef struct rp_gpu_submission {
    rp_sequence *sequence;
    size_t first_mark, end_mark;
} rp_gpu_submission;

// A zeroed struct has nothing recorded.
typedef struct rp_gpu_recording {
    rp_gpu_submission *submissions;
    size_t submission_count, submission_capacity;
    bool has_timestamps; // Without them, a profile times whole submissions.
    // Whether the last submission only copies the outputs, so that it can wait for a clean run.
    bool delivers_apart;
    bool is_profiled;
    size_t *marks; // If it is: the node whose work each timestamp ends.
    size_t mark_count, mark_capacity;
    double *times; // Room for the timestamps of any one submission.
} rp_gpu_recording;

typedef struct rp_gpu_executable {
    rp_executable base;
    struct rp_gpu_executable *next;
    const rp_graph *graph;
    rp_gpu_library *library; // That has its kernels: the back end's, or the tuner's.
    rp_gpu_schedule schedule;
    rp_gpu_place *places; // For each value, then for each extra.
    size_t place_count;
    rp_gpu_port *ports; // The inputs, then the outputs.
    size_t port_count;
    rp_tensor *faults; // NULL if no kernel reports any.
    bool are_faults_clear;
    unsigned revision; // The back end's, when this was built.
    rp_gpu_recording recording;
} rp_gpu_executable;

static inline bool rp_gpu_is_outdated(const rp_gpu_backend *gpu,
                                      const rp_gpu_executable *executable)
{
    return executable->revision != gpu->revision;
}

// backend.c

// A tensor of at least `size` bytes, with undefined contents.
rp_status rp_gpu_allocate(rp_gpu_backend *gpu, rp_memory memory, uint64_t size,
                          rp_tensor **out_tensor);

// storage.c

// Fills in the type in which each of the graph's values is to be kept.
rp_status rp_gpu_choose_storage(const rp_gpu_traits *traits, const rp_graph *graph,
                                rp_dtype *out_storage);

// benchmark.c

// Finds the fastest of some choices that apply to the trial's layer, among those that compute it
// rightly. There is no winner if no two agree. Their kernels go into the trial's library.
rp_status rp_gpu_benchmark(rp_gpu_backend *gpu, const rp_gpu_job *trial,
                           const rp_gpu_choice *choices, size_t count, rp_gpu_choice *out_winner);

// tuner.c

// `path` may be NULL for the default.
rp_status rp_gpu_open_tuning_results(rp_tuning_results *winners, const rp_device_info *device,
                                     rp_precision precision, const char *path);

// No choice unless the trial's layer has a winner that applies to it.
rp_gpu_choice rp_gpu_winner_for(const rp_tuning_results *winners, const rp_gpu_job *trial);

// Adds winners for the layers that have none, the slowest first, until the time is spent.
rp_status rp_gpu_tune(rp_gpu_backend *gpu, const rp_graph *graph, const rp_dtype *storage);

// cut.c

// Cuts a node in two, so as to shrink the operands that are too large to bind. False if none is,
// or no cut helps.
bool rp_gpu_cut(const rp_gpu_job *job, rp_node *out_halves);

// rewrite.c

// Lowers the job's node as several others. Gives NULL, their refusal, or if it has no rewriting,
// the `refusal` that it had.
const char *rp_gpu_rewrite(const rp_gpu_backend *gpu, rp_gpu_job *job, const char *refusal,
                           const char **out_name);

// schedule.c

// Lowers the job's node, in pieces if need be. With no schedule it only gives the refusal, if any.
const char *rp_gpu_lower_node(const rp_gpu_backend *gpu, rp_gpu_job *job, const char **out_name);

const char *rp_gpu_refusal(const rp_backend *backend, const rp_graph *graph, const rp_node *node);

bool rp_gpu_accepts_fusion(const void *backend, const rp_graph *graph, const rp_fusion *fusion);

// Chooses each node's algorithm, notes its name, and appends its launches.
rp_status rp_gpu_schedule_graph(rp_gpu_backend *gpu, const rp_graph *graph, const rp_dtype *storage,
                                const char **out_names, rp_gpu_schedule *schedule);

void rp_gpu_schedule_free(rp_gpu_schedule *schedule);

// order.c

// Gives each launch its level and its team, and sorts them by level.
rp_status rp_gpu_order_launches(const rp_gpu_traits *traits, const rp_graph *graph,
                                rp_gpu_schedule *schedule);

// Sets the lifetime of each value and extra, in levels.
void rp_gpu_time_blocks(const rp_graph *graph, const rp_gpu_schedule *schedule, rp_block *blocks);

// executable.c

rp_status rp_gpu_compile(rp_backend *backend, const rp_graph *graph,
                         rp_executable **out_executable);

// Makes an executable that has only its graph, its library and its schedule ready to run.
rp_status rp_gpu_prepare(rp_gpu_backend *gpu, rp_gpu_executable *executable,
                         const rp_dtype *storage);

// Compiles an executable's graph again, in its place. A failure leaves it as it was.
rp_status rp_gpu_rebuild(rp_gpu_backend *gpu, rp_gpu_executable *executable);

void rp_gpu_discard(rp_backend *backend, rp_executable *base);

// The bytes of a value or an extra from `offset` on.
rp_range rp_gpu_range_of(const rp_gpu_backend *gpu, const rp_gpu_executable *executable,
                         rp_gpu_binding binding);

// recording.c

rp_status rp_gpu_record(rp_gpu_backend *gpu, rp_gpu_executable *executable, bool is_profiled);
void rp_gpu_recording_free(rp_gpu_recording *recording);

// faults.c

// Before a run.
rp_status rp_gpu_clear_faults(rp_gpu_backend *gpu, rp_gpu_executable *executable);

// After a run. If this leaves the executable outdated, the run's results are not to be used.
rp_status rp_gpu_handle_faults(rp_gpu_backend *gpu, rp_gpu_executable *executable);

bool rp_gpu_has_met_unbalanced_input(const rp_gpu_backend *gpu, const rp_node *node);

// run.c

// Runs the launches, and looks at no fault. It delivers only outputs that are separate tensors on
// this device, as the tuner's are.
rp_status rp_gpu_replay(rp_gpu_backend *gpu, rp_gpu_executable *executable,
                        rp_tensor *const *inputs, rp_tensor *const *outputs, double *seconds);

rp_status rp_gpu_run(rp_backend *backend, rp_executable *base, rp_tensor *const *inputs,
                     rp_tensor *const *outputs, double *seconds);

#endif
