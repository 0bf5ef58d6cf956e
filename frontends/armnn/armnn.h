// `execute-network`: the flags and text files of Arm NN's ExecuteNetwork.
#ifndef CLI_ARMNN_ARMNN_H
#define CLI_ARMNN_ARMNN_H

#include "job/job.h"
#include "redpoll/device.h"

extern const option_row armnn_options[];

// Our list of devices for a list of back ends. If it opens a GPU to find one, it leaves that in
// `gpu` for the session to share.
const char *choose_devices(const word_list *backends, rp_device **gpu);

// Arm NN's name for an element type.
const char *armnn_type_name(rp_dtype dtype);

// Reads a flat list of numbers, or a .npy file, into the port's type and shape. With -q,
// the values for a quantised port are quantised.
rp_tensor *read_armnn_input(const char *path, const rp_port *port, const arguments *args);

// The same for a file that write_armnn_output() or Arm NN wrote, where -l takes the place of -q.
rp_tensor *read_armnn_output(const char *path, const rp_port *port, const arguments *args);

// "NAME: 1.000000 2.000000 " on standard output.
void print_armnn_output(const char *name, const rp_tensor *tensor);

// "NAME, Float32 : 1 2 ", or the bare values as they are printed, or a .npy file.
void write_armnn_output(const char *path, const char *name, const rp_tensor *tensor, bool is_bare);

#endif
