// A block is several trips of a loop's body as one graph, so that a GPU can be given them together.
#ifndef RP_GRAPH_LOOP_BLOCK_H
#define RP_GRAPH_LOOP_BLOCK_H

#include "graph/graph.h"

// Whether the body's trips can be joined: it gives no condition, and no node needs whole values.
bool rp_loop_can_form_blocks(const rp_loop_body *body);

// Builds a graph of `trips` trips, which points to the body's constants, and sets its `ports`, of
// which there are as many as the body has. The index, and each scanned and collected value, has a
// part for each trip. The caller frees the graph, even after a failure.
rp_status rp_loop_form_block(const rp_loop_body *body, int64_t trips, rp_graph *out_graph,
                             rp_loop_port *out_ports);

#endif
