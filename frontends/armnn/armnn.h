// `execute-network`: the flags and text files of Arm NN's ExecuteNetwork.
#ifndef FRONTENDS_ARMNN_ARMNN_H
#define FRONTENDS_ARMNN_ARMNN_H

#include "command_line.h"
#include "job/job.h"
#include "redpoll/device.h"

// The values of the flags. Those that the tool's own commands also have are in `common`.
typedef struct armnn_arguments {
    arguments common;
    word_list backends;
    word_list input_names;
    word_list input_files;
    const char *shapes;
    word_list output_names;
    word_list output_files;
    word_list expected_files;
    word_list trusted_backends;
    number_list threshold; // In milliseconds.
    bool quantise;
    bool dequantise;
    bool is_quiet;
    bool is_bare;
    bool wants_interpreter;
    bool prints_layers;
    bool saves_layers;
} armnn_arguments;

// Gives the whole of the arguments that `common` begins.
static inline const armnn_arguments *armnn_flags(const arguments *common)
{
    return (const armnn_arguments *)common;
}

extern const option_entry armnn_options[];
extern const command execute_network;

// Returns Redpoll's list of devices for a list of Arm NN's back ends. If it opens a GPU to find
// one, it leaves that in `gpu` for the session to share.
const char *choose_devices(const word_list *backends, rp_device **gpu);

// Arm NN's name for an element type.
const char *armnn_type_name(rp_dtype dtype);

// Reads a flat list of numbers, or a .npy file, into the port's type and shape. With -q,
// the values for a quantised port are quantised.
rp_tensor *read_armnn_input(const char *path, const rp_port *port, const arguments *args);

// Reads a file that write_armnn_output() or Arm NN wrote in the same way, with -l in the place of
// -q.
rp_tensor *read_armnn_output(const char *path, const rp_port *port, const arguments *args);

// Prints a line such as "NAME: 1.000000 2.000000 " on standard output.
void print_armnn_output(const char *name, const rp_tensor *tensor);

// Writes a .npy file, or text such as "NAME, Float32 : 1 2 ", or with `is_bare` only the values.
void write_armnn_output(const char *path, const char *name, const rp_tensor *tensor, bool is_bare);

#endif
