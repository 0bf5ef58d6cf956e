// Which pixels of a frame make each pixel of a sample: see RP_PRIMITIVE_SAMPLE. The host's back
// ends follow these functions, and the GPU's sample.kernel repeats them.
#ifndef RP_GRAPH_SAMPLE_H
#define RP_GRAPH_SAMPLE_H

#include <math.h>

#include "graph/graph.h"

enum {
    RP_SAMPLE_MOST_COMPONENTS = 4,
    RP_SAMPLE_FARTHEST = 1 << 24, // No edge of a frame or a crop is farther from the origin.
    RP_SAMPLE_CHROMA_ZERO = 128,
};

// A row of RP_SAMPLE_CHANNELS. With `levels` for the filtered components, and `uncovered` for the
// share of the filter that found no pixel, the channel is
//     (mix . levels + uncovered * padding - mean) * scale
typedef struct rp_sample_channel {
    float mix[RP_SAMPLE_MOST_COMPONENTS];
    float padding, mean, scale, unused;
} rp_sample_channel;

// Where a crop lies in the output, along the height or the width.
typedef struct rp_sample_axis {
    int64_t first, end; // The outputs that show the crop. The others are padding.
    double origin;      // The frame's coordinate at the start of output `first`.
    double step;        // The frame's pixels for each output.
    double radius;      // The filter's weight falls in a straight line to 0 at this distance.
    int64_t low, high;  // The filter is cut to the pixels from `low` up to `high`, the crop's own.
} rp_sample_axis;

// Whether a box has some area, and is near enough to be a crop.
bool rp_sample_is_crop(const float box[4]);

// Fits a box into an output of `sizes`. Index 0 is the height and 1 the width, here and in
// `out_axes`. If the box is no crop, no output shows it.
void rp_sample_place(const rp_sample_params *params, const float box[4], const int64_t sizes[2],
                     rp_sample_axis out_axes[2]);

// The pixels that make one output. Some of them may lie outside the frame.
typedef struct rp_sample_taps {
    int64_t first, end;
    double centre, slope, peak;
} rp_sample_taps;

// An output that is padding has no taps.
rp_sample_taps rp_sample_taps_of(const rp_sample_axis *axis, int64_t output);

// The weights of an output's taps add up to 1.
static inline double rp_sample_weight(const rp_sample_taps *taps, int64_t pixel)
{
    return taps->peak - fabs((double)pixel - taps->centre) * taps->slope;
}

// Cuts the taps to a frame of `size` pixels, and returns the share of the output that is padding.
double rp_sample_keep_inside(rp_sample_taps *taps, int64_t size);

// The most taps inside the frame that an output can have along an axis, whatever the crop.
int64_t rp_sample_most_taps(const rp_node *node, int axis);

// Pixel i along an axis has chroma sample i >> this.
static inline int rp_sample_chroma_shift(const rp_node *node, int axis)
{
    const rp_view *chroma = &node->inputs[RP_SAMPLE_CHROMA];
    return chroma->value &&
           chroma->shape.dims[axis] < node->inputs[RP_SAMPLE_PIXELS].shape.dims[axis];
}

#endif
