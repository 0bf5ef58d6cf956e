// Passes over a finished graph. Constants, layout and padding are settled earlier, as it is built.
#ifndef RP_GRAPH_PASSES_PASSES_H
#define RP_GRAPH_PASSES_PASSES_H

#include "graph/graph.h"

// A node that could stand for several. Its primitive is one that a back end need not have, or else
// it is the first of some matmuls that would become one wider matmul.
typedef struct rp_fusion {
    const rp_node *fused;
    const rp_node *const *parts;
    size_t part_count;
} rp_fusion;

typedef struct rp_fusion_judge {
    bool (*accepts)(const void *context, const rp_graph *graph, const rp_fusion *fusion);
    const void *context;
} rp_fusion_judge;

// Rewrites the graph to fewer nodes that compute the same outputs. With no `judge`, or one with no
// function, it makes no rp_fusion.
rp_status rp_graph_optimise(rp_graph *graph, const rp_fusion_judge *judge);

#endif
