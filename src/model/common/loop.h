// Loops, for any format. An importer says how to lower one trip, and this decides whether that body
// is compiled once and repeated, or is unrolled.
//
// A loop is unrolled if it has only a few trips, if gradients must pass through it, or if its trips
// differ: a carried tensor changes its shape, or the body asks a question about what it computes.
#ifndef RP_MODEL_COMMON_LOOP_H
#define RP_MODEL_COMMON_LOOP_H

#include "graph/build/loop.h"
#include "model/model.h"

typedef struct rp_loop {
    // The caller sets the condition for the first trip, and the carried and scanned tensors. They
    // become the last carried tensors and the collected ones, which are absent if no trip is taken.
    // A carried tensor may be absent, if the caller keeps something else in its place.
    rp_loop_values values;
    // An int64 scalar with the most trips to take. It is absent if there is no such bound, or if
    // the loop scans, in which case all the scanned tensors have the same length.
    rp_view limit;

    // Lowers one trip. It replaces the carried tensors, and sets the collected ones. It may set the
    // condition for the next trip. It must have no other effect unless the index is a constant,
    // since an attempt to repeat the body may be given up.
    void (*lower_trip)(void *context, rp_loop_values *trip);
    // Gives the contents of the limit, a condition or a count, as rp_lowering's `resolve` does. If
    // it is NULL, that is called with the loop's own tensors as the only live ones.
    rp_view (*known)(void *context, rp_view x, const rp_loop_values *live);
    void *context;

    // What is certain beforehand lets a loop be refused before it is unrolled.
    bool may_end_early;   // Whether one trip may give a different condition from another.
    uint64_t trip_steps;  // Each trip takes at least so many of the builder's steps.
    bool has_equal_trips; // Whether each trip adds as many nodes as the one before.
} rp_loop;

void rp_loop_lower(rp_lowering *lowering, rp_loop *loop);

// Whether x is computed inside a body that is being lowered to be repeated, and so cannot be known.
bool rp_varies_by_trip(rp_lowering *lowering, rp_view x);

// Lowers a trip that is taken only if the condition holds when the plan runs. Each collected tensor
// has a first axis of 1, and is all zeros if the trip is not taken. Returns false if that cannot
// be.
bool rp_loop_try_branch(rp_lowering *lowering, rp_loop *loop);

#endif
