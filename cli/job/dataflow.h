// The flow of data between the nodes of a model's main graph. It lies in scratch memory.
#ifndef CLI_JOB_DATAFLOW_H
#define CLI_JOB_DATAFLOW_H

#include "options.h"

typedef struct flow_node flow_node;

typedef struct flow_tensor {
    const char *name;
    flow_node *producer; // It is NULL for an input of the model.
    bool varies;         // It depends on an input of the model.
    bool used;           // A node reads it, or it is an output of the model.
} flow_tensor;

struct flow_node {
    const rp_model_node *source;
    // The inputs are the tensors that the node and its branches read, each once, without the
    // weights.
    size_t input_count;
    flow_tensor **inputs;
    size_t output_count;
    flow_tensor *outputs;
};

typedef struct dataflow {
    size_t node_count;
    flow_node *nodes;    // They are in an order in which they can run.
    flow_tensor *inputs; // These are the model's inputs.
    size_t tensor_count;
    flow_tensor **by_name;
} dataflow;

dataflow trace_dataflow(const rp_model *model);

// Returns NULL for a weight, or for a tensor inside a branch.
flow_tensor *find_tensor(const dataflow *flow, const char *name);

// The names of the nodes' outputs that depend on an input and are used.
word_list list_results(const flow_node *nodes, size_t count);

#endif
