// Passes over a finished graph. Constants, layout and padding are settled earlier, as it is built.
#ifndef RP_GRAPH_PASSES_H
#define RP_GRAPH_PASSES_H

#include "graph/graph.h"

// Rewrites the graph to fewer nodes that compute the same outputs.
rp_status rp_graph_optimise(rp_graph *graph);

#endif
