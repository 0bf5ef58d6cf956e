// Which node of a model's main graph feeds which. It lies in scratch memory.
#ifndef CLI_JOB_DATAFLOW_H
#define CLI_JOB_DATAFLOW_H

#include "options.h"

typedef struct flow_node flow_node;

typedef struct flow_tensor {
    const char *name;
    flow_node *producer; // NULL for an input of the model.
    bool varies;         // It depends on an input of the model.
    bool used;           // By a node, or as an output of the model.
} flow_tensor;

struct flow_node {
    const rp_model_node *source;
    // Those that it and its branches read, less the weights, and each only once.
    size_t input_count;
    flow_tensor **inputs;
    size_t output_count;
    flow_tensor *outputs;
};

typedef struct dataflow {
    size_t node_count;
    flow_node *nodes;    // In an order in which they can run.
    flow_tensor *inputs; // The model's.
    size_t tensor_count;
    flow_tensor **by_name;
} dataflow;

dataflow trace_dataflow(const rp_model *model);

// NULL for a weight, or a tensor inside a branch.
flow_tensor *find_tensor(const dataflow *flow, const char *name);

// The names of the nodes' outputs that depend on an input and are used.
word_list list_results(const flow_node *nodes, size_t count);

#endif
