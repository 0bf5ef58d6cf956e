// A job turns one node into launches of kernels, by one algorithm.
//
// An algorithm is a single function that describes its launches. A *trial* is a job with no
// schedule. Running the function on a trial shows whether the algorithm applies, what scratch it
// needs and what it costs, so those answers cannot disagree with what runs.
#ifndef RP_BACKEND_GPU_ALGORITHMS_SUPPORT_JOB_H
#define RP_BACKEND_GPU_ALGORITHMS_SUPPORT_JOB_H

#include "backend/gpu/algorithms/support/transform.h"
#include "backend/gpu/kernels/library.h"
#include "backend/gpu/traits.h"
#include "graph/graph.h"

// A binding is the range of bytes of a value, or of an extra, that a kernel may touch.
typedef struct rp_gpu_binding {
    rp_value_id value;
    uint64_t offset;
    uint64_t size;
} rp_gpu_binding;

typedef struct rp_gpu_launch {
    rp_gpu_variant variant;
    rp_gpu_binding bindings[MOST_BINDINGS];
    rp_gpu_push push;
    int64_t groups;
    // Unless this is 0, the groups run in rounds of so many, each after the one before has
    // finished.
    int64_t round_groups;
    double seconds; // The time that the cost model estimates.
    size_t node;
    size_t level;  // Levels count from 1. The launches of one level are independent.
    uint32_t team; // As in rp_dispatch.
} rp_gpu_launch;

// The team of the launches that report faults. Any other team is the id of a value.
#define RP_GPU_FAULT_TEAM UINT32_MAX

typedef enum rp_gpu_role {
    RP_GPU_SCRATCH, // Memory that is needed only while its node runs.
    RP_GPU_PACKED,  // A product's packed weights: see packing.h.
    // An int for each of the graph's nodes, and one for an overflow: see run/faults.h.
    RP_GPU_FAULTS,
} rp_gpu_role;

// An extra is memory that is not one of the graph's values. The ids of the extras follow those of
// the values. The members after `count` are for packed weights.
typedef struct rp_gpu_extra {
    rp_gpu_role role;
    rp_dtype dtype;
    int64_t count;
    rp_node product; // The node whose weights these are. It may be a piece of the graph's node.
    int64_t groups;  // The number of groups in which the weights are packed.
    rp_gpu_fragment_order order;
    rp_gpu_transform transform; // The weights go through this first, unless it is zeroed.
} rp_gpu_extra;

// A schedule is all that a graph does on the device. A zeroed struct is an empty one.
typedef struct rp_gpu_schedule {
    rp_gpu_launch *launches;
    size_t launch_count, launch_capacity;
    rp_gpu_extra *extras;
    size_t extra_count, extra_capacity;
    bool is_resized; // Whether an earlier plan had all its layers, at other sizes.
} rp_gpu_schedule;

void rp_gpu_schedule_free(rp_gpu_schedule *schedule);

typedef rp_gpu_tile_constants rp_gpu_tile;

enum {
    // A kernel's widest access to memory. Bindings and allocations are multiples of it.
    RP_GPU_VEC4_BYTES = 16,
    // A job may add four extras, and so may each of the three rewrites that it may lie within.
    RP_GPU_MAX_JOB_EXTRAS = 16,
    // An invocation may loop this many times. That keeps it far from a driver's watchdog, and below
    // the 65,535 iterations after which lavapipe silently leaves a loop.
    RP_GPU_MAX_LOOPS = 60000,
};

// The products of a transform are an inner job, on a graph of their own. This links that job to the
// outer one.
typedef struct rp_gpu_outer {
    const struct rp_gpu_job *job; // This is NULL unless the job is an inner one.
    const rp_gpu_transform *transform;
    const rp_value_id *values; // The outer job's extra for each value of the inner graph.
} rp_gpu_outer;

typedef struct rp_gpu_job {
    const rp_gpu_traits *traits;
    const rp_graph *graph;
    // The type in which each value is kept. If this is NULL, each keeps its own type.
    const rp_dtype *storage;
    const rp_node *node;
    size_t node_index;
    const char *algorithm;
    rp_gpu_tile tile;
    int parts;                 // The number of parts into which to split the depth or the axis.
    rp_gpu_schedule *schedule; // This is NULL in a trial.
    // The job requests its kernels here. A trial only looks, and may have no library.
    rp_gpu_library *library;
    bool is_resized;        // Whether an earlier plan had this layer, at another size.
    bool needs_direct_sums; // If this is set, the node may not go through a transform.
    // The number of nested rewrites that made the node. If there were any, its operands may be
    // extras.
    int rewrites;
    rp_gpu_outer outer;

    // The rest are the results of lowering.
    rp_status status;
    const char *refusal; // If the launches exceed a limit, this says which.
    int new_kernels;     // The number of launches whose variants the library lacks.
    double seconds;
    int extra_count;
    rp_value_id extra_ids[RP_GPU_MAX_JOB_EXTRAS];
    rp_dtype extra_dtypes[RP_GPU_MAX_JOB_EXTRAS];
} rp_gpu_job;

// Gives the type in which a view's elements are kept.
rp_dtype rp_gpu_job_dtype(const rp_gpu_job *job, const rp_view *view);

// Each of these adds an extra, and gives a dense view of it.
rp_view rp_gpu_job_add_extra(rp_gpu_job *job, rp_gpu_extra *extra, rp_shape shape);
rp_view rp_gpu_job_add_scratch(rp_gpu_job *job, rp_dtype dtype, rp_shape shape);

// Binds the elements from `first` up to `end` of a view's value. Gives the view's offset from the
// start of the binding.
int32_t rp_gpu_job_bind_span(rp_gpu_job *job, rp_gpu_launch *launch, int binding,
                             const rp_view *view, int64_t first, int64_t end);

// Binds the elements that the view spans, and gives its offset likewise. An absent view binds
// nothing.
int32_t rp_gpu_job_bind(rp_gpu_job *job, rp_gpu_launch *launch, int binding, const rp_view *view);

// Binds a view as rp_gpu_job_bind() does, and gives its offset and its first three strides.
rp_gpu_view_push rp_gpu_job_bind_strided(rp_gpu_job *job, rp_gpu_launch *launch, int binding,
                                         const rp_view *view);

// Binds, as the output, the int in which the kernel reports a fault, and gives its offset. `index`
// is a node's index, or the count of nodes for an overflow. A job may do this any number of times.
int32_t rp_gpu_job_bind_fault(rp_gpu_job *job, rp_gpu_launch *launch, size_t index);

// Refuses the job if a kernel's ints could not count up to `extent`.
void rp_gpu_job_check_extent(rp_gpu_job *job, int64_t extent);

// Adds a launch of `groups` groups, in which each invocation does `work`.
void rp_gpu_job_add(rp_gpu_job *job, rp_gpu_launch *launch, int64_t groups, rp_gpu_work work);

// Starts a launch with no bindings. Its groups have `group_size` invocations, or fewer if the
// device's limit is lower.
rp_gpu_launch rp_gpu_job_begin(const rp_gpu_job *job, const rp_gpu_code *kernel,
                               uint32_t group_size);

// Encodes a program's steps and scalars. Gives the number of ints that the scalars take up.
int rp_gpu_job_set_program(rp_gpu_job *job, const rp_program *program,
                           rp_gpu_program_constants *out_steps, int *out_scalars);

// Makes the kernel take a binding's elements as another type.
void rp_gpu_launch_set_format(rp_gpu_launch *launch, int binding, rp_dtype dtype);

// Gives the COMBINE_* by which the kernels know a reduction.
uint32_t rp_gpu_combine_kind(rp_reduction reduction);

// Gives the type that holds a partial result of a reduction over elements of `dtype`.
rp_dtype rp_gpu_partial_dtype(rp_dtype dtype);

// Whether a float32 can hold every value of the type exactly.
static inline bool rp_gpu_is_exact_as_float(rp_dtype dtype)
{
    return dtype == RP_FLOAT32 || rp_dtype_size(dtype) <= 2;
}

// Gives the stride of an axis, or 0 if the axis has one element.
static inline int32_t rp_gpu_stride(const rp_view *view, int axis)
{
    return view->shape.dims[axis] > 1 ? (int32_t)view->strides[axis] : 0;
}

#endif
