// Computing constants while a plan is made.
#ifndef RP_RUNTIME_FOLDING_H
#define RP_RUNTIME_FOLDING_H

#include "graph/graph.h"

// An rp_node_evaluator. Work on whole weights, such as dequantising them, goes to the CPU's
// kernels, which are dozens of times as fast as the reference.
rp_status rp_fold_node(const rp_graph *graph, const rp_node *node, const void *const *inputs,
                       void *output);

#endif
