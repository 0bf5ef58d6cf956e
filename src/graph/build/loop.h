// Building a loop whose body is compiled once, and then repeated.
//
// The body is built in the graph like any other work, on *arguments* that no node writes. It is
// then copied out. The nodes that are the same in every trip are not copied, and run once before
// the loop.
#ifndef RP_GRAPH_BUILD_LOOP_H
#define RP_GRAPH_BUILD_LOOP_H

#include "graph/build/builder.h"

// The tensors of one trip, or those of a whole loop, in which the scanned and collected ones have
// one more axis in front. See rp_loop_role.
typedef struct rp_loop_values {
    rp_view index;     // An int64 scalar.
    rp_view condition; // One bool, or absent if it is true.
    rp_view *carried, *scanned, *collected;
    size_t carried_count, scanned_count, collected_count;
} rp_loop_values;

typedef struct rp_loop_draft {
    size_t first_node;
    rp_value_id first_argument, end_argument;
    // The rest is set when the body ends.
    const rp_loop_body *body;
    const rp_value_id *captured; // The values from outside that the body reads.
    size_t captured_count;
} rp_loop_draft;

// Sets the index and the carried and scanned tensors of `trip` to new arguments for `loop`.
rp_loop_draft rp_build_begin_body(rp_builder *b, const rp_loop_values *loop, rp_loop_values *trip);

// Whether x can be computed only inside the body that is being built.
bool rp_build_is_in_body(rp_builder *b, const rp_loop_draft *draft, rp_view x);

// Ends the body with the condition and the carried and collected results of `trip`. A carried
// result has its argument's type and shape, or is absent if the argument stays as it is.
void rp_build_end_body(rp_builder *b, rp_loop_draft *draft, const rp_loop_values *trip);

// Adds a loop from `loop->index` up to `end`, and replaces the index, the condition and the carried
// and collected tensors of `loop` by its results. `trip` is as it was when the body ended. Each
// collected tensor has room for `capacity` trips, which `end` must not exceed.
void rp_build_loop(rp_builder *b, const rp_loop_draft *draft, const rp_loop_values *trip,
                   rp_view end, int64_t capacity, rp_loop_values *loop);

#endif
