// Choosing the device for each node.
#ifndef RP_RUNTIME_PLAN_PLACEMENT_H
#define RP_RUNTIME_PLAN_PLACEMENT_H

#include "runtime/devices.h"

typedef struct rp_placement {
    rp_backend *backend;
    const char *fallback; // Why the first device does not run the node, or NULL.
} rp_placement;

// Gives each node to the first back end that can run it, and fails, naming the node, if none can.
rp_status rp_place_nodes(const rp_backend_list *list, const rp_graph *graph,
                         rp_placement *out_placements);

// Whether the graph is only a little arithmetic on shapes or conditions, which is not worth sending
// to a GPU.
bool rp_is_host_work(const rp_graph *graph);

#endif
