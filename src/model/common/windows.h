// Convolution and pooling over any number of spatial axes, built from the two-dimensional ones.
// Images are [N, spatial axes..., C], and weights likewise have their taps between the channels.
#ifndef RP_MODEL_COMMON_WINDOWS_H
#define RP_MODEL_COMMON_WINDOWS_H

#include "graph/build/builder.h"

typedef struct rp_window_axis {
    int64_t size, stride, dilation, pad_before, pad_after;
} rp_window_axis;

typedef struct rp_windows {
    int rank;
    rp_window_axis axes[RP_MAX_RANK - 2];
} rp_windows;

// These move the second axis to the end, and the last axis to second place.
rp_view rp_channels_last(rp_builder *b, rp_view x);
rp_view rp_channels_first(rp_builder *b, rp_view x);

// The elements from a window's first tap to its last.
static inline int64_t rp_window_extent(const rp_window_axis *axis)
{
    return (axis->size - 1) * axis->dilation + 1;
}

// Pads so that `size` elements give size / stride windows, rounded up. If the padding is odd, the
// extra element goes at the end, or with `is_extra_first` at the start.
void rp_window_pad_same(rp_window_axis *axis, int64_t size, bool is_extra_first);

// Returns the window over the last two axes. A lone axis is the width, in an image of height 1.
rp_window rp_windows_plane(const rp_windows *windows);

// These extend the builder's functions, which are for two axes.
rp_view rp_convolve(rp_builder *b, const rp_windows *windows, int64_t groups, rp_view x,
                    rp_view weights, rp_view bias);
rp_view rp_convolve_transposed(rp_builder *b, const rp_windows *windows, int64_t groups, rp_view x,
                               rp_view weights, rp_view bias);
rp_view rp_pool(rp_builder *b, const rp_windows *windows, rp_pooling kind, rp_view x,
                bool round_up);

#endif
