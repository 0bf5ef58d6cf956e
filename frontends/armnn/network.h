// A model as ExecuteNetwork's flags set it up.
#ifndef FRONTENDS_ARMNN_NETWORK_H
#define FRONTENDS_ARMNN_NETWORK_H

#include "armnn/armnn.h"

typedef struct network {
    job work; // Its inputs are those of the present set.
    const armnn_arguments *flags;
    rp_device *gpu;
    rp_session_options options;
    rp_session *session;

    size_t *input_order; // The model's input for each file of a set.
    size_t input_set_count;
    rp_tensor **input_sets; // The sets follow each other, and each is in the model's order.
    word_list output_names; // They are in the session's order.
    size_t *output_order;   // The session's output for each file of a set.
} network;

// Reads the inputs, and runs the model once so that no timed run builds a plan.
void open_network(network *net, const arguments *args);
void close_network(network *net);

// Makes the inputs of that iteration the job's, and binds them.
void take_inputs(network *net, size_t iteration);

// Returns how many sets of `size` files there are. `option` names them in an error.
size_t count_sets(const word_list *files, size_t size, const char *option);

// Returns the port of an output in the latest run, with its actual type and shape.
rp_port actual_output(const network *net, size_t index);

// These give the summary of inputs and outputs, and what -v, -p, -F and -e ask for.
void print_summary(const network *net);
void save_graph(const network *net);
void show_intermediates(const network *net);
void report_layers(const network *net);

#endif
