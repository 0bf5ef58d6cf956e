// Writing down how a constant is computed, so that it need not be computed yet.
#ifndef RP_GRAPH_CONSTANTS_RECIPE_H
#define RP_GRAPH_CONSTANTS_RECIPE_H

#include "graph/constants/source.h"

// Adds a node, whose inputs are constants, to the recipe of its output.
rp_status rp_recipe_add_node(rp_graph *graph, const rp_node *node, rp_node_evaluator evaluate);

// Adds a dense constant that is the formula's result. It is computed at once only if no operand has
// a source.
rp_status rp_constant_derive(rp_graph *graph, const rp_formula *formula, rp_dtype dtype,
                             rp_shape shape, rp_view *out_view);

#endif
