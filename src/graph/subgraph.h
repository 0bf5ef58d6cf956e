// Cutting part of a graph out as a graph of its own, which points to the whole graph's constants.
#ifndef RP_GRAPH_SUBGRAPH_H
#define RP_GRAPH_SUBGRAPH_H

#include "graph/graph.h"

typedef struct rp_subgraph {
    rp_graph graph;
    // For each of its inputs and outputs, the same value in the whole graph.
    rp_value_list whole_inputs, whole_outputs;
} rp_subgraph;

typedef struct rp_subgraph_goal {
    const rp_value_list *targets;
    // Says whether a value can be had without computing it. If this is NULL, only inputs can.
    bool (*is_available)(const void *context, rp_value_id id);
    const void *context;
    // This is NULL if no node that is left out will ever run. Otherwise, a value that is computed
    // on the way is an output too if such a node reads it or it is in this list.
    const rp_value_list *live;
} rp_subgraph_goal;

// Copies out the nodes that the targets depend on, from a graph that has not been through the
// passes. It does not look at those before them, so a long loop's last trip costs what its first
// did.
rp_status rp_subgraph_for_goal(const rp_graph *whole, const rp_subgraph_goal *goal,
                               rp_subgraph *out_subgraph);

// Where a graph's nodes use one of its values. Both are positions of nodes, counted from 1, or 0
// for none. An output of the graph is in use past the last node.
typedef struct rp_value_extent {
    size_t first_write, last_use;
} rp_value_extent;

// `out_extents` has a zeroed element for each value.
void rp_graph_find_extents(const rp_graph *graph, rp_value_extent *out_extents);

// Copies out the nodes from `first` up to `end`. The outputs are what they write that is an output
// of the whole graph, or that another node uses.
rp_status rp_subgraph_of_range(const rp_graph *whole, const rp_value_extent *extents, size_t first,
                               size_t end, rp_subgraph *out_subgraph);

// Gives the subgraph copies of the computed constants, so that it can outlive the whole graph.
rp_status rp_subgraph_detach(rp_subgraph *subgraph);

// Accepts a zeroed struct, and one from a call that failed.
void rp_subgraph_free(rp_subgraph *subgraph);

#endif
