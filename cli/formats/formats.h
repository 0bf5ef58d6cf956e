// Tensors in files, by extension. Every call that can fail returns the problem as text, or NULL.
#ifndef CLI_FORMATS_FORMATS_H
#define CLI_FORMATS_FORMATS_H

#include <stdbool.h>
#include <stdio.h>

#include "formats/image.h"
#include "redpoll/frame.h"
#include "support/files.h"
#include "support/text.h"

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

    // Which part of a picture or a frame the model sees, and how. An empty crop is all of it.
    number_list crop;
    int32_t turn;
    bool mirror;
    rp_fit fit;
    number_list padding;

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

// From a folder, the tool takes the files of only one group: the first of these that it finds.
typedef enum file_group {
    GROUP_PICTURES,
    GROUP_TENSORS,
    GROUP_NETPBM,
    GROUP_SOUNDS,
    GROUP_ARCHIVES,
    GROUP_BINARIES,
    GROUP_COUNT,
} file_group;

typedef struct file_format {
    const char *extension;
    file_group group;
    tensor_reader *read;
    tensor_writer *write;  // It is NULL if the format is only read.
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
bool is_sound(const char *path);
// Returns the format that the start of a nameless file suggests, or else NULL.
const file_format *recognise_format(bytes start);
// These return a list for a message, such as ".npy, .pb, ...".
const char *known_extensions(void);
const char *writable_extensions(void);

tensor_reader read_npy, read_npz, read_raw, read_text, read_picture, read_sound;
tensor_writer write_npy, write_text, write_picture;

// Whether a NumPy archive has several arrays, of which one is named for the port.
bool npz_names_among_others(bytes file, const rp_port *port);

// Returns the settings as the library takes them for a frame. Its lists lie in scratch memory.
rp_frame_options frame_options_of(const file_settings *settings);

// Reads a flat list of numbers that are separated by any of `separators`. Lines mean nothing.
const char *read_number_list(char *text, const char *separators, const rp_port *port,
                             rp_tensor **out_tensor);

#endif
