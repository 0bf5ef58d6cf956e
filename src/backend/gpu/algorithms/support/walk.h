// Launches a kernel that walks views of one shape together: see kernels/include/walk.h.
#ifndef RP_BACKEND_GPU_ALGORITHMS_SUPPORT_WALK_H
#define RP_BACKEND_GPU_ALGORITHMS_SUPPORT_WALK_H

#include "backend/gpu/algorithms/support/job.h"
#include "base/numbers.h"

enum {
    RP_GPU_WALK_GROUP_SIZE = 128
};

// A walk is divided into items. An item is `width` neighbours along the innermost axis.
typedef struct rp_gpu_walk {
    // These three say where in a launch to write the walk. RP_GPU_WALK_IN() sets them.
    rp_gpu_walk_constants *constants;
    int *array;
    int length;

    int start;                    // The walk may use the array from here on.
    rp_view views[BINDING_COUNT]; // Each view's offset counts from the start of its binding.
    int count;
    int width;
    int64_t groups_per_item; // If this is 0, one invocation takes each item.
    rp_gpu_work work;        // What an invocation does, beside finding and moving its elements.
} rp_gpu_walk;

// Starts the initialiser of a walk for a launch of one of a family's kernels.
#define RP_GPU_WALK_IN(launch, family)                                  \
    &(launch).variant.constants.family.walk, (launch).push.family.walk, \
        RP_COUNT_OF((launch).push.family.walk)

// Adds a view that the caller has bound, and that starts at `offset` in its binding.
void rp_gpu_walk_add_view(rp_gpu_walk *w, const rp_view *view, int32_t offset);

// Adds a view, and binds it at the binding whose number is the view's place in the walk.
void rp_gpu_walk_bind(rp_gpu_job *job, rp_gpu_launch *launch, rp_gpu_walk *w, const rp_view *view);

// Adds one launch. If the push constants cannot hold all the axes, this adds a launch for each
// index of those that are left over.
void rp_gpu_add_walk(rp_gpu_job *job, rp_gpu_launch *launch, rp_gpu_walk w);

// If the input and the output have one type, makes the kernel take both as a type of that size
// whose bits it does not change. That also lets many types share a pipeline.
void rp_gpu_move_as_bits(const rp_gpu_job *job, rp_gpu_launch *launch, const rp_view *from,
                         const rp_view *to);

// Adds the launches that copy one view to another of the same shape.
void rp_gpu_add_copy(rp_gpu_job *job, const rp_view *from, const rp_view *to);

#endif
