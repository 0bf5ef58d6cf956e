// Resizing along one axis. Formats differ in where each new element lies, so the caller says that.
#ifndef RP_MODEL_COMMON_RESIZE_H
#define RP_MODEL_COMMON_RESIZE_H

#include "graph/build/builder.h"

typedef enum rp_interpolation {
    RP_INTERPOLATE_NEAREST, // Positions are whole numbers: the caller has rounded them.
    RP_INTERPOLATE_LINEAR,
    RP_INTERPOLATE_CUBIC,
} rp_interpolation;

typedef struct rp_resize_filter {
    rp_interpolation kind;
    double cubic_a;
    // A stretch above 1 widens the filter by that factor, against aliasing.
    double stretch;
    // Whether taps outside the input are dropped. Otherwise they read the element at its edge.
    bool excludes_outside;
} rp_resize_filter;

// Element i of the result is x at `positions[i]`, where the elements of x lie at 0, 1, ...
// Integers keep their type with the nearest filter, and become float32 with the others.
rp_view rp_resize_axis(rp_builder *b, rp_resize_filter filter, rp_view x, int axis,
                       const double *positions, int64_t count);

// TensorFlow's ways to place the new pixels, which TFLite and Arm NN have.
typedef struct rp_resize_mode {
    rp_interpolation kind; // Not cubic.
    bool aligns_corners;
    bool centres_pixels;
} rp_resize_mode;

// x is [N, H, W, C].
rp_view rp_resize_image(rp_builder *b, rp_resize_mode mode, rp_view x, int64_t height,
                        int64_t width);

// The cubic convolution kernel at a distance from 0 to 1, and from 1 to 2: the coefficients of a
// polynomial, highest first.
void rp_cubic_coefficients(double a, bool is_outer, double *out_coefficients);

#endif
