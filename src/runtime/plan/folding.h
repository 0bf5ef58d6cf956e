// Computing constants while a plan is made.
#ifndef RP_RUNTIME_PLAN_FOLDING_H
#define RP_RUNTIME_PLAN_FOLDING_H

#include "backend/backend.h"

// A zeroed struct is an empty graph.
typedef struct rp_folded_graph {
    rp_graph graph;  // First, so that rp_fold_node() can find the rest.
    rp_backend *cpu; // Made for the first large node.
} rp_folded_graph;

// The rp_node_evaluator for such a graph. Work on whole weights, such as dequantising them, goes to
// the CPU's kernels, which are dozens of times as fast as the reference.
rp_status rp_fold_node(const rp_graph *graph, const rp_node *node, const void *const *inputs,
                       void *output);

void rp_folded_graph_free(rp_folded_graph *folded);

#endif
