// Reverse-mode differentiation. It adds ordinary nodes, so passes, placement and planning apply.
#ifndef RP_GRAPH_GRADIENT_GRADIENT_H
#define RP_GRAPH_GRADIENT_GRADIENT_H

#include "graph/build/builder.h"

typedef struct rp_seed {
    rp_view output;
    rp_view gradient; // The gradient of some loss with respect to that tensor.
} rp_seed;

// A copy of x that is not a constant, so that it can have a gradient.
rp_view rp_build_variable(rp_builder *b, rp_view x);

// Finds the loss's gradient with respect to each of `variables`, which are not constants. The graph
// has not been through the passes. Fails, naming the node, if a way from a variable to an output
// leads through something that has no gradient.
void rp_build_gradients(rp_builder *b, const rp_seed *seeds, size_t seed_count,
                        const rp_view *variables, size_t variable_count, rp_view *out_gradients);

#endif
