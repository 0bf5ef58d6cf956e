// Tensors in files, by extension. Every call that can fail returns the problem as text, or NULL.
#ifndef CLI_FORMATS_FORMATS_H
#define CLI_FORMATS_FORMATS_H

#include <stdbool.h>
#include <stdio.h>

#include "formats/image.h"
#include "redpoll/model.h"
#include "support/files.h"

enum {
    MAX_CHANNELS = 4
};

// A list has no value, one for all channels, or one for each.
typedef struct number_list {
    size_t count;
    double values[MAX_CHANNELS];
} number_list;

// What the command line says of the files.
typedef struct file_settings {
    const char *encoding; // It applies to text with no byte-order mark. NULL means UTF-8.

    // How pixels map to a tensor's values.
    number_list mean;
    number_list std;
    number_list output_range; // The values that become black and white.
    bool bgr;
    bool prefer_channels_last; // It settles a shape that could be read either way.
} file_settings;

// A reader makes a tensor of the port's type. Files that carry no shape take the port's.
typedef const char *tensor_reader(bytes file, const rp_port *port, const file_settings *settings,
                                  rp_tensor **out_tensor);

typedef struct saved_output saved_output;
typedef const char *tensor_writer(FILE *stream, const saved_output *output);

typedef struct file_format {
    const char *extension;
    tensor_reader *read;
    tensor_writer *write;
    char delimiter;        // It separates the values in a text format.
    image_encoder *encode; // Only the formats of pictures have this.
} file_format;

struct saved_output {
    const char *name;
    const rp_tensor *tensor;
    const file_format *format;
    const file_settings *settings;
};

// Returns the format that the path's extension names, in upper or lower case, or else NULL.
const file_format *find_format(const char *path);
bool is_picture(const char *path);
// Returns a list for a message, such as ".npy, .pb, ...".
const char *known_extensions(void);

tensor_reader read_npy, read_text, read_picture;
tensor_writer write_npy, write_text, write_picture;

// Reads a flat list of numbers that are separated by any of `separators`. Lines mean nothing.
const char *read_number_list(char *text, const char *separators, const rp_port *port,
                             rp_tensor **out_tensor);

#endif
