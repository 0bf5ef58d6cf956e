// MediaPipe's operators for the face mesh, in their second version. They crop a feature map around
// some landmarks, and map the landmarks that are found in the crop back to the picture.
//
// A transform is a matrix [1, 4, 4] for the column (x, y, z, 1). Only its first two rows are read.
#include <math.h>

#include "model/flatbuffers/flex.h"
#include "model/tflite/operators.h"

enum {
    TRANSFORM_SIZE = 4,
    MOST_CROP_SIZE = 1 << 15,
};

static rp_flat_reader options_map(const rp_tflite_call *call)
{
    return (rp_flat_reader){call->node->custom_options.data, call->node->custom_options.count};
}

static int64_t whole_option(rp_builder *b, rp_flat_reader *map, const char *key, int least,
                            int64_t most)
{
    double value = rp_flex_number(map, key, NAN);
    bool fits = value >= least && value <= (double)most && !map->is_damaged;
    return rp_require(b, fits, "its option '%s' is missing or out of range", key) ? (int64_t)value
                                                                                  : least;
}

static rp_view pair(rp_builder *b, double x, double y)
{
    return rp_build_constant(b, RP_FLOAT32, RP_SHAPE(2), (float[]){(float)x, (float)y});
}

// Returns the matrix that turns a row (x, y) by the angle of `direction`, a row of length 1.
static rp_view turning(rp_builder *b, rp_view direction)
{
    return rp_join(b, direction, rp_mul(b, rp_reverse(b, direction, 1), pair(b, -1, 1)), 0);
}

// Returns the matrix that turns the crop's axes to the picture's. In the crop, the line between two
// of the landmarks has a given angle.
static rp_view find_turning(rp_builder *b, rp_flat_reader *map, rp_view points)
{
    int64_t last = rp_dim(points, 0) - 1;
    rp_view left = rp_slice(b, points, 0, whole_option(b, map, "left_rotation_idx", 0, last), 1, 1);
    rp_view right =
        rp_slice(b, points, 0, whole_option(b, map, "right_rotation_idx", 0, last), 1, 1);
    rp_view line = rp_sub(b, right, left);
    rp_view length = rp_sqrt(b, rp_reduce_axis(b, RP_REDUCE_SUM, rp_square(b, line), 1));
    line = rp_select(b, rp_is(b, length, 0), pair(b, 1, 0), rp_div(b, line, length));
    double angle = rp_flex_number(map, "target_rotation_radians", 0);
    rp_view back = turning(b, rp_unsqueeze(b, pair(b, cos(angle), -sin(angle)), 0));
    return turning(b, rp_build_matmul(b, line, back));
}

// Gives the transform from a crop to the picture. The crop bounds some landmarks, with a margin.
static void find_crop(const rp_tflite_call *call)
{
    rp_builder *b = call->b;
    rp_flat_reader map = options_map(call);
    rp_view points = rp_tflite_real(call, 0);
    rp_require_shape(b, points, RP_SHAPE(1, rp_dim(points, 1), 3), "the landmarks");
    points = rp_slice(b, rp_pick(b, points, 0, 0), 1, 0, 2, 1);
    rp_dtype dtype;
    rp_flat_vector listed = rp_flex_integers(&map, "subset_idxs", &dtype);
    double width = (double)whole_option(b, &map, "output_width", 1, MOST_CROP_SIZE);
    double height = (double)whole_option(b, &map, "output_height", 1, MOST_CROP_SIZE);
    double scale_x = rp_flex_number(&map, "scale_x", 0),
           scale_y = rp_flex_number(&map, "scale_y", 0);
    if (!rp_require(b, listed.count && scale_x > 0 && scale_y > 0,
                    "its options lack the landmarks or the scales"))
        return;

    rp_view turn = find_turning(b, &map, points);
    rp_view subset = rp_build_weights(b, dtype, RP_SHAPE((int64_t)listed.count), listed.data);
    points = rp_build_take(b, points, 0, rp_build_cast(b, subset, RP_INT64));
    points = rp_build_matmul(b, points, rp_move_axis(b, turn, 0, 1));
    rp_view low = rp_reduce_axis(b, RP_REDUCE_MIN, points, 0);
    rp_view high = rp_reduce_axis(b, RP_REDUCE_MAX, points, 0);
    rp_view size = rp_mul(b, rp_sub(b, high, low), pair(b, scale_x, scale_y));
    rp_view corner = rp_times(b, rp_sub(b, rp_add(b, low, high), size), 0.5);

    rp_view linear =
        rp_mul(b, rp_move_axis(b, turn, 0, 1), rp_div(b, size, pair(b, width, height)));
    rp_view offset = rp_move_axis(b, rp_build_matmul(b, corner, turn), 0, 1);
    rp_view rows = rp_join(b, rp_pad_axis(b, linear, 1, 0, 1, 0), offset, 1);
    static const float last_rows[][TRANSFORM_SIZE] = {{0, 0, 1, 0}, {0, 0, 0, 1}};
    rows = rp_join(b, rows,
                   rp_build_constant(b, RP_FLOAT32, RP_SHAPE(2, TRANSFORM_SIZE), last_rows), 0);
    rp_tflite_set_real(call, 0, rp_unsqueeze(b, rows, 0));
}

// Applies the second input to points whose last axis is (x, y).
static rp_view transform(const rp_tflite_call *call, rp_view points)
{
    rp_builder *b = call->b;
    rp_view matrix =
        rp_build_reshape(b, rp_tflite_real(call, 1), RP_SHAPE(TRANSFORM_SIZE, TRANSFORM_SIZE));
    matrix = rp_move_axis(b, rp_slice(b, matrix, 0, 0, 2, 1), 0, 1);
    return rp_add(b, rp_build_matmul(b, points, rp_slice(b, matrix, 0, 0, 2, 1)),
                  rp_pick(b, matrix, 0, -1));
}

static void transform_landmarks(const rp_tflite_call *call)
{
    rp_builder *b = call->b;
    rp_view points = rp_tflite_real(call, 0);
    rp_require_rank(b, points, 3, 3, "the landmarks");
    rp_view depths = rp_slice(b, points, 2, 2, rp_dim(points, 2) - 2, 1);
    rp_tflite_set_real(call, 0,
                       rp_join(b, transform(call, rp_slice(b, points, 2, 0, 2, 1)), depths, 2));
}

static rp_view blend(rp_builder *b, rp_view from, rp_view to, rp_view share)
{
    return rp_mul_add(b, to, share, rp_mul(b, from, rp_minus_from(b, 1, share)));
}

// Interpolates an image [H, W, C] at places [..., 2] that lie within it.
static rp_view sample(rp_builder *b, rp_view image, rp_view places, rp_view last)
{
    rp_view low = rp_build_unary(b, RP_OP_FLOOR, places), shares = rp_sub(b, places, low);
    rp_view corners[] = {rp_build_cast(b, low, RP_INT32),
                         rp_build_cast(b, rp_min(b, rp_plus(b, low, 1), last), RP_INT32)};
    rp_view pixels = rp_merge_axes(b, image, 0, 2), rows[2];
    for (int y = 0; y < 2; y++) {
        rp_view start = rp_times(b, rp_pick(b, corners[y], -1, 1), (double)rp_dim(image, 1)),
                sides[2];
        for (int x = 0; x < 2; x++)
            sides[x] = rp_build_take(b, pixels, 0, rp_add(b, start, rp_pick(b, corners[x], -1, 0)));
        rows[y] = blend(b, sides[0], sides[1], rp_slice(b, shares, -1, 0, 1, 1));
    }
    return blend(b, rows[0], rows[1], rp_slice(b, shares, -1, 1, 1, 1));
}

// The transform maps the centres of pixels. One that lands outside the input is zero.
static void transform_image(const rp_tflite_call *call)
{
    rp_builder *b = call->b;
    rp_flat_reader map = options_map(call);
    rp_view image = rp_tflite_real(call, 0);
    rp_require(b,
               image.shape.rank == 4 && rp_dim(image, 0) == 1 && rp_view_count(&image) > 0 &&
                   rp_view_count(&image) <= INT32_MAX,
               "expected one image, got the shape %s", rp_shape_text(&image.shape).text);
    int64_t height = whole_option(b, &map, "output_height", 1, MOST_CROP_SIZE);
    int64_t width = whole_option(b, &map, "output_width", 1, MOST_CROP_SIZE);
    rp_shape plane = RP_SHAPE(1, height, width);
    rp_view grid[] = {
        rp_build_broadcast(b, rp_build_iota(b, RP_FLOAT32, width), plane),
        rp_build_broadcast(b, rp_unsqueeze(b, rp_build_iota(b, RP_FLOAT32, height), 1), plane)};
    rp_view places = rp_plus(b, transform(call, rp_plus(b, rp_stack(b, grid, 2, -1), 0.5)), -0.5);

    rp_view last = pair(b, (double)rp_dim(image, 2) - 1, (double)rp_dim(image, 1) - 1);
    rp_view fits =
        rp_and(b, rp_less_equal(b, rp_like(b, places, 0), places), rp_less_equal(b, places, last));
    rp_view is_outside =
        rp_not(b, rp_and(b, rp_slice(b, fits, -1, 0, 1, 1), rp_slice(b, fits, -1, 1, 1, 1)));
    rp_view crop = sample(b, rp_pick(b, image, 0, 0), rp_replace(b, places, is_outside, 0), last);
    rp_tflite_set_real(call, 0, rp_replace(b, crop, is_outside, 0));
}

const rp_tflite_operator rp_tflite_landmarks[] = {
    {"Landmarks2TransformMatrix", find_crop},
    {"TransformLandmarks", transform_landmarks},
    {"TransformTensorBilinear", transform_image},
    {0},
};
