// Constant folding: computing the nodes whose inputs are all constant, while a plan is made.
#ifndef RP_RUNTIME_PLAN_FOLDING_H
#define RP_RUNTIME_PLAN_FOLDING_H

#include "backend/backend.h"

// What folding keeps from one node to the next.
typedef struct rp_folder {
    rp_backend *cpu; // Created for the first large node.
    struct rp_folder *outer;
} rp_folder;

// An rp_node_evaluator whose context is an rp_folder or NULL. Work on whole weights, such as
// dequantising them, goes to the CPU's kernels, which are dozens of times as fast as the reference.
rp_status rp_fold_node(void *context, const rp_graph *graph, const rp_node *node,
                       const void *const *inputs, void *output);

// Between these calls, the folder also serves the thread's recipes, which have no context.
void rp_folder_begin(rp_folder *folder);
void rp_folder_end(rp_folder *folder);

// Takes the folder's back end, so that the next plan need not create one. Returns NULL if there is
// none, or if it holds too much memory to be worth keeping.
rp_backend *rp_folder_take_cpu(rp_folder *folder);

#endif
