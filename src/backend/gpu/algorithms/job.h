// A job turns one node into launches of kernels, by one algorithm.
//
// An algorithm is a single function that describes its launches. Run as a trial, it shows whether
// it applies, what scratch it needs and what it costs; so these cannot disagree with what runs.
#ifndef RP_BACKEND_GPU_ALGORITHMS_JOB_H
#define RP_BACKEND_GPU_ALGORITHMS_JOB_H

#include <string.h>

#include "backend/gpu/algorithms/transform.h"
#include "backend/gpu/kernels/kernels.h"
#include "backend/gpu/traits.h"
#include "graph/graph.h"

// The bytes of a value, or of an extra, that a kernel may touch.
typedef struct rp_gpu_binding {
    rp_value_id value;
    uint64_t offset;
    uint64_t size;
} rp_gpu_binding;

typedef struct rp_gpu_launch {
    rp_gpu_variant variant;
    rp_gpu_binding bindings[MOST_BINDINGS];
    int32_t words[WORD_COUNT];
    int64_t groups;
    double seconds; // By the model.
    size_t node;
    size_t level;  // From 1. Those of one level are independent.
    uint32_t team; // As in rp_dispatch.
} rp_gpu_launch;

// The team of the launches that report faults. Any other team is the id of a value.
#define RP_GPU_FAULT_TEAM UINT32_MAX

typedef enum rp_gpu_role {
    RP_GPU_SCRATCH, // It lives while its node runs.
    RP_GPU_PACKED,  // A product's weights: see constants.h.
    RP_GPU_FAULTS,  // A word for each of the graph's nodes, and one for an overflow: see faults.c.
} rp_gpu_role;

// Memory that is not one of the graph's values. The ids of extras follow theirs.
typedef struct rp_gpu_extra {
    rp_gpu_role role;
    rp_dtype dtype;
    int64_t count;
    rp_node product; // Whose weights are packed. It may be a piece of the graph's node.
    int64_t groups;  // That they are packed in.
    rp_gpu_fragment_order order;
    rp_gpu_transform transform; // That they go through first, if any.
} rp_gpu_extra;

// All that a graph does on the device. A zeroed struct is empty.
typedef struct rp_gpu_schedule {
    rp_gpu_launch *launches;
    size_t launch_count, launch_capacity;
    rp_gpu_extra *extras;
    size_t extra_count, extra_capacity;
} rp_gpu_schedule;

// How a kernel's invocations, or subgroups, share the work. Each kernel says what it makes of it.
typedef struct rp_gpu_tile {
    uint32_t across, down, slices;
    uint32_t own_columns, own_rows, own_depth;
} rp_gpu_tile;

enum {
    RP_GPU_QUAD_BYTES = 16,     // The widest access. Bindings and allocations are multiples of it.
    RP_GPU_MAX_JOB_EXTRAS = 16, // Four for each rewrite that it lies within, and for itself.
    // So that no invocation nears a watchdog. Lavapipe silently leaves loops after 65,535 turns.
    RP_GPU_MAX_LOOPS = 60000,
};

// The products of a transform are a job within a job, on a graph of their own.
typedef struct rp_gpu_outer {
    const struct rp_gpu_job *job; // NULL for any other job.
    const rp_gpu_transform *transform;
    const rp_value_id *values; // The outer job's extra for each value of that graph.
} rp_gpu_outer;

typedef struct rp_gpu_job {
    const rp_gpu_traits *traits;
    const rp_graph *graph;
    const rp_dtype *storage; // The type in which each value is kept, or NULL for its own.
    const rp_node *node;
    size_t node_index;
    const char *algorithm;
    rp_gpu_tile tile;
    int parts;                 // How many ways to split the depth or the axis.
    rp_gpu_schedule *schedule; // NULL in a trial.
    rp_gpu_library *library;   // Is asked for the kernels. A trial only looks, and may have none.
    bool is_resized;           // An earlier plan had this layer.
    bool needs_direct_sums;    // It may not go through a transform.
    int rewrites;              // That made its node. If any did, its operands may be extras.
    rp_gpu_outer outer;

    // What came of it.
    rp_status status;
    const char *refusal; // A limit that the launches pass.
    int new_kernels;     // That the library lacks.
    double seconds;
    int extra_count;
    rp_value_id extra_ids[RP_GPU_MAX_JOB_EXTRAS];
    rp_dtype extra_dtypes[RP_GPU_MAX_JOB_EXTRAS];
} rp_gpu_job;

// The type in which a view's elements are kept.
rp_dtype rp_gpu_job_dtype(const rp_gpu_job *job, const rp_view *view);

// A dense view of a new extra.
rp_view rp_gpu_job_add_extra(rp_gpu_job *job, rp_gpu_extra *extra, rp_shape shape);
rp_view rp_gpu_job_add_scratch(rp_gpu_job *job, rp_dtype dtype, rp_shape shape);

// Binds the elements from `first` up to `end` of a view's value. Gives the view's offset from
// there.
int32_t rp_gpu_job_bind_span(rp_gpu_job *job, rp_gpu_launch *launch, int binding,
                             const rp_view *view, int64_t first, int64_t end);

// The same for the view's own elements. An absent view binds nothing.
int32_t rp_gpu_job_bind(rp_gpu_job *job, rp_gpu_launch *launch, int binding, const rp_view *view);

// Binds a view, and sets its offset and then its first three strides in the words from `word` on.
void rp_gpu_job_bind_strided(rp_gpu_job *job, rp_gpu_launch *launch, int binding, int word,
                             const rp_view *view);

// Binds the word in which the kernel reports a fault: a node's index, or the count of nodes for an
// overflow. A job may do so any number of times.
void rp_gpu_job_bind_fault(rp_gpu_job *job, rp_gpu_launch *launch, size_t index);

// Refuses the job if a kernel's ints could not count so far.
void rp_gpu_job_check_extent(rp_gpu_job *job, int64_t extent);

// Adds a launch of `groups` groups, in which each invocation does `work`.
void rp_gpu_job_add(rp_gpu_job *job, rp_gpu_launch *launch, int64_t groups, rp_gpu_work work);

// A launch with no bindings, whose groups have `group_size` invocations if the device allows.
rp_gpu_launch rp_gpu_job_begin(const rp_gpu_job *job, rp_gpu_kernel kernel, uint32_t group_size);

void rp_gpu_job_set_tile(const rp_gpu_job *job, rp_gpu_launch *launch);

// Sets the steps and the scalars. Gives the first word after those.
int rp_gpu_job_set_program(rp_gpu_job *job, rp_gpu_launch *launch, const rp_program *program);

// Makes the kernel take a binding's elements as another type.
void rp_gpu_launch_set_format(rp_gpu_launch *launch, int binding, rp_dtype dtype);

// The bits of a float, as a kernel's word.
static inline int32_t rp_gpu_word_of(float real)
{
    int32_t word;
    memcpy(&word, &real, sizeof word);
    return word;
}

// Whether a kernel that computes in float32 loses nothing of the type.
static inline bool rp_gpu_is_exact_as_float(rp_dtype dtype)
{
    return dtype == RP_FLOAT32 || rp_dtype_size(dtype) <= 2;
}

// The stride of an axis, or 0 where that means nothing.
static inline int32_t rp_gpu_stride(const rp_view *view, int axis)
{
    return view->shape.dims[axis] > 1 ? (int32_t)view->strides[axis] : 0;
}

#endif
