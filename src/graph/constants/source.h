// A source says where a large constant's elements come from: they are one of the model's tensors,
// or a *recipe* computes them from other constants. The source also gives the constant an identity,
// which is the same in every plan and needs no element to be read.
//
// So a plan is made without touching weights. Their elements are fetched only to fill a cache that
// has missed, for as long as that takes: see reading.h.
#ifndef RP_GRAPH_CONSTANTS_SOURCE_H
#define RP_GRAPH_CONSTANTS_SOURCE_H

#include "base/refcount.h"
#include "graph/constants/store.h"
#include "graph/graph.h"

enum {
    // A constant of up to this many elements costs less to read than to look up, so it needs no
    // source. Shapes, axes and most scales are of that kind.
    RP_SMALL_CONSTANT = 64,
    RP_FORMULA_PARAMETERS = 6,
};

// Runs one node on the host. Each pointer is to element 0 of an operand's value. It must work with
// a `context` of NULL, which is what a recipe gives it.
typedef rp_status (*rp_node_evaluator)(void *context, const rp_graph *graph, const rp_node *node,
                                       const void *const *inputs, void *output);

// A computation on constants that is written in C. Its result may depend only on this struct and on
// the elements in the operands' views, which are in memory while `compute` runs. Any operand may be
// absent. `out` is zeroed.
typedef struct rp_formula {
    void (*compute)(const rp_graph *graph, const struct rp_formula *formula, void *out);
    rp_view operands[RP_NODE_MAX_INPUTS];
    double parameters[RP_FORMULA_PARAMETERS];
} rp_formula;

enum {
    RP_RECIPE_RESULT = 1,
    RP_RECIPE_FIRST_OPERAND,
    RP_RECIPE_VALUES = RP_RECIPE_FIRST_OPERAND + RP_NODE_MAX_INPUTS,
};

// One node or formula that writes a recipe's result, or a part of it. Its views are of `values`.
typedef struct rp_recipe_step {
    struct rp_recipe_step *next;
    rp_value values[RP_RECIPE_VALUES]; // An operand's data is the step's, unless it is persistent.
    rp_node_evaluator evaluate;        // NULL if the step is a formula.
    union {
        rp_node node;
        rp_formula formula;
    };
} rp_recipe_step;

struct rp_source {
    rp_refcount refs;
    rp_constant_store *store;
    rp_hash identity;
    const void *stored; // The tensor's address among the model's bytes, or NULL for a recipe.
    rp_recipe_step *first_step, *last_step;
    size_t cost; // How many steps it takes to compute, with those of its operands.
};

// Creates the source of the model's tensor at `stored` or, if that is NULL, an empty recipe.
// Returns NULL if memory runs out.
rp_source *rp_source_create(rp_constant_store *store, const void *stored);

// Both accept NULL.
void rp_source_retain(rp_source *source);
void rp_source_release(rp_source *source);

#endif
