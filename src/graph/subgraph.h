// Cutting part of a graph out as a graph of its own.
#ifndef RP_GRAPH_SUBGRAPH_H
#define RP_GRAPH_SUBGRAPH_H

#include "graph/graph.h"

typedef struct rp_subgraph {
    rp_graph graph;
    // For each of its inputs and outputs, the same value in the whole graph.
    rp_value_list whole_inputs, whole_outputs;
} rp_subgraph;

// Marks the nodes that the values marked in `needed` depend on, and adds what those read to
// `needed`. It looks no further back than a value that is marked in `available`.
void rp_graph_select_needed(const rp_graph *graph, const bool *available, bool *needed,
                            bool *out_selected);

// Copies out the `selected` nodes. The outputs are what they write and is marked in `wanted`, or,
// if `others_run`, is used by another node. The subgraph points to the whole graph's constants.
rp_status rp_subgraph_extract(const rp_graph *whole, const bool *selected, const bool *wanted,
                              bool others_run, rp_subgraph *out_subgraph);

// Gives the subgraph copies of the computed constants, so that it can outlive the whole graph.
rp_status rp_subgraph_detach(rp_subgraph *subgraph);

// Accepts a zeroed struct, and one whose extraction failed.
void rp_subgraph_free(rp_subgraph *subgraph);

#endif
