// Sound as a tensor: which axis is time, the channels, and the type. Every call that can fail
// returns the problem as text, or NULL.
#ifndef CLI_FORMATS_SOUND_H
#define CLI_FORMATS_SOUND_H

#include "formats/formats.h"

typedef struct sound_layout {
    rp_port port; // The input, in which only the time may still be open.
    size_t time_axis;
    size_t channels;     // Those of the sound.
    bool keeps_channels; // The input has an axis for them. Otherwise they are mixed.
    bool has_time_first; // The time comes before that axis.
} sound_layout;

const char *find_sound_layout(const rp_port *port, size_t channels, sound_layout *out_layout);

// Makes a tensor of `count` samples of every channel, which are interleaved. If the input's length
// is fixed, that must be no less, and silence fills the rest.
const char *make_sound(const sound_layout *layout, const float *samples, size_t count,
                       rp_tensor **out_tensor);

// Returns the samples a second of a file that read_sound() has accepted.
uint32_t sample_rate_of(bytes file);

#endif
