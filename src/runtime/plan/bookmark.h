// A bookmark keeps a lowering as it was when it came to a node that asks a question, so that the
// lowering for a new answer starts there. The graph is not copied: each such lowering borrows it,
// adds to it, and has its additions taken off again.
#ifndef RP_RUNTIME_PLAN_BOOKMARK_H
#define RP_RUNTIME_PLAN_BOOKMARK_H

#include "model/model.h"

struct rp_slot;

typedef struct rp_bookmark {
    rp_resumption *resumption;
    size_t questions; // How many the nodes before it asked.
    uint64_t steps;   // The builder's count.

    rp_graph graph; // This is zeroed while a lowering has it.
    // These say how the graph was.
    size_t node_count, value_count, input_count, output_count;
    rp_loop_body *bodies;
    rp_memory_pool constants;
    rp_value *values;         // A lowering changes those that it reads, or makes into caches.
    struct rp_slot **slots;   // For each value.
    const rp_growth *growths; // The planner sets these, which lie in `constants`.
} rp_bookmark;

// Notes how the builder's graph is, and takes over `resumption`, even in a failure. The caller goes
// on with the graph as though it had borrowed it. `slots` has an element for each value.
rp_status rp_bookmark_create(const rp_builder *builder, struct rp_slot *const *slots,
                             size_t questions, rp_resumption *resumption,
                             rp_bookmark **out_bookmark);

// Moves the graph to the builder's, which must be empty.
void rp_bookmark_lend(rp_bookmark *bookmark, rp_builder *builder);

// Moves the graph back, without what was added to it.
void rp_bookmark_take_back(rp_bookmark *bookmark, rp_graph *graph);

// These two accept NULL. The graph must not be out on loan.
uint64_t rp_bookmark_bytes(const rp_bookmark *bookmark);
void rp_bookmark_destroy(rp_bookmark *bookmark);

#endif
