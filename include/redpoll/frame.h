// Frames: a camera's or a decoder's bytes as a model's input. docs/frames.md is the guide.
//
// A frame is converted to RGB, cropped, turned, mirrored, fitted to the input's size and
// normalised, in that order, on the session's device. A coordinate counts pixels from the top left
// corner, so the centre of the first pixel is (0.5, 0.5). A box is left, top, right and bottom.
#ifndef REDPOLL_FRAME_H
#define REDPOLL_FRAME_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "redpoll/model.h"
#include "redpoll/status.h"

#ifdef __cplusplus
extern "C" {
#endif

// Where a format has fewer samples of colour than pixels, an odd width or height is rounded up.
typedef enum rp_frame_format {
    RP_FRAME_NV12 = 1, // A plane of Y, and then one of U, V pairs, one for each 2x2 pixels.
    RP_FRAME_NV21,     // The same, with V before U.
    RP_FRAME_I420,     // A plane of Y, one of U and one of V.
    RP_FRAME_YUYV,     // Y, U, Y and V for each two pixels of a row.
    RP_FRAME_GREY,
    RP_FRAME_RGB,
    RP_FRAME_BGR,
    RP_FRAME_RGBA,
    RP_FRAME_BGRA,
    RP_FRAME_RGBA16, // Samples of 16 bits. The frame's tensor is uint16, and not uint8.
} rp_frame_format;

// Gives a format's name, such as "nv12", or NULL for a number that names no format.
RP_API const char *rp_frame_format_name(rp_frame_format format);

// How Y, U and V become red, green and blue.
typedef enum rp_colour_space {
    RP_COLOUR_BT601 = 0,
    RP_COLOUR_BT709,
} rp_colour_space;

typedef enum rp_colour_range {
    RP_RANGE_USUAL = 0, // Video range for the YUV formats, and full range for the others.
    RP_RANGE_VIDEO,     // Black is 16 and white is 235.
    RP_RANGE_FULL,      // Black is 0 and white is 255.
} rp_colour_range;

// What happens to a crop that does not have the input's proportions.
typedef enum rp_fit {
    RP_FIT_STRETCH = 0,
    RP_FIT_LETTERBOX, // All of it is shown, in the middle, with padding on two sides.
    RP_FIT_CROP,      // Its middle fills the input, and two sides are cut off.
} rp_fit;

// Which axis of the model's input has the channels, of which there may be 1, 3 or 4.
typedef enum rp_channel_axis {
    // The shape decides. If it could be read either way, they are first in ONNX and otherwise last.
    RP_CHANNEL_AXIS_BY_SHAPE = 0,
    RP_CHANNEL_AXIS_FIRST,
    RP_CHANNEL_AXIS_LAST,
} rp_channel_axis;

// Set `size` to sizeof(rp_frame_options), and give the format, the width and the height. Zero means
// the default in every other field.
typedef struct rp_frame_options {
    size_t size;

    rp_frame_format format;
    uint32_t width, height;
    // The bytes from one row to the next. By default there is no gap between rows. The second is
    // for U and V in planes of their own, and by default follows from the first.
    uint32_t stride, chroma_stride;
    // The byte at which the second plane starts, and the third. By default each follows the last.
    size_t plane_offsets[2];
    // The size of the frame's buffer. The default is just what the planes' rows take.
    size_t byte_size;
    rp_colour_space colour_space;
    rp_colour_range range;

    // The box of the frame to use, which by default is all of it. It may reach past the edges.
    float crop[4];
    // Takes the crop at each run instead, from a new input of four float32 numbers. Its name is the
    // frame's and then ".crop". A crop with no area gives only padding.
    bool moving_crop;
    int32_t turn; // Degrees clockwise, which are a multiple of 90.
    bool mirror;  // Swaps left and right, after the turn.
    rp_fit fit;
    // The filter is bilinear on 2x2 pixels, as OpenCV's is. This widens it to cover every pixel as
    // it shrinks, as Pillow's does, which takes longer.
    bool antialias;

    // The input to replace, which may be NULL if the model has only one.
    const char *input;
    // The shape that the model is to see. By default it is the declared one, in which an open batch
    // is 1, and an open width or height is the crop's.
    size_t rank;
    const int64_t *shape;
    rp_channel_axis channel_axis;
    bool bgr; // The model's channels are blue, green, red.

    // Each of these lists is empty, or has one number, or one for each of the model's channels. A
    // level from 0 to 255 becomes (level - mean) / std, which a quantised input then quantises. If
    // both are empty, TFLite's metadata may give them. Otherwise, by default, a float runs from 0
    // to 1, an int8 from -128 to 127, and any other type from 0 to 255.
    const float *mean;
    size_t mean_count;
    const float *std;
    size_t std_count;
    const float *padding; // The level outside the frame and around a letterbox. The default is 0.
    size_t padding_count;
    // The quantisation of an input of integers. The default is the file's, if that gives one.
    float scale;
    int32_t zero_point;
} rp_frame_options;

// Makes a model that is `model` with one input replaced by a frame. The input keeps its name, and
// is a vector of the buffer's bytes; a tensor with a row for each of the frame's is accepted too.
// The two models share their weights. The caller owns one reference.
RP_API rp_status rp_model_with_frame(rp_model *model, const rp_frame_options *options,
                                     rp_model **out_model);

// What a model's coordinates count.
typedef enum rp_units {
    RP_UNITS_PIXELS = 0, // Pixels of its input.
    RP_UNITS_FRACTIONS,  // Fractions of its input's width and height.
} rp_units;

// These change `count` points (x and y) or boxes that a model has found into pixels of the frame.
// `input` may be NULL if only one input is a frame. `crop` is the run's if the crop moves, and is
// otherwise NULL. A point in the padding lands outside the crop.
RP_API rp_status rp_frame_map_points(const rp_model *model, const char *input, const float *crop,
                                     rp_units units, float *points, size_t count);
RP_API rp_status rp_frame_map_boxes(const rp_model *model, const char *input, const float *crop,
                                    rp_units units, float *boxes, size_t count);

#ifdef __cplusplus
}
#endif

#endif
