// Operators that read an image at places that other tensors give.
#include <math.h>

#include "base/numbers.h"
#include "model/common/resize.h"
#include "model/onnx/lower/windows.h"
#include "model/onnx/operators.h"

typedef enum edge {
    EDGE_ZEROS,
    EDGE_BORDER,
    EDGE_REFLECTION,
} edge;

// The pixels along one axis that make up each sample. An absent weight is 1.
typedef struct taps {
    int count;
    rp_view indices[4], weights[4];
} taps;

typedef struct sampler {
    rp_view image; // [N, spatial axes..., C]
    rp_view rows;  // The image as [pixels, C].
    rp_interpolation interpolation;
    edge edge;
    bool aligns_corners;
    rp_op combine; // How the weighted taps become one sample.
    taps axes[RP_MAX_RANK];
} sampler;

static sampler make_sampler(rp_builder *b, rp_view image, rp_interpolation interpolation, edge mode)
{
    rp_require(b, rp_view_count(&image) > 0 && rp_view_count(&image) <= INT32_MAX,
               "the image is empty or too large");
    rp_view rows = rp_merge_axes(b, image, 0, RP_MAX(image.shape.rank - 1, 0));
    return (sampler){image, rows, interpolation, mode, .combine = RP_OP_ADD};
}

static rp_view confine(rp_builder *b, const sampler *s, rp_view position, double size)
{
    double low = s->aligns_corners ? 0 : -0.5;
    double range = s->aligns_corners ? size - 1 : size;
    if (s->edge != EDGE_REFLECTION || range == 0)
        return rp_clamp(b, position, 0, size - 1);
    rp_view phase =
        rp_build_with_scalar(b, RP_OP_REM, rp_abs(b, rp_plus(b, position, -low)), 2 * range);
    return rp_minus_from(b, low + range, rp_abs(b, rp_plus(b, phase, -range)));
}

static rp_view cubic_weight(rp_builder *b, rp_view distance, bool is_outer)
{
    double coefficients[4];
    rp_cubic_coefficients(-0.75, is_outer, coefficients);
    rp_view weight = rp_like(b, distance, coefficients[0]);
    for (int i = 1; i < 4; i++)
        weight = rp_plus(b, rp_mul(b, distance, weight), coefficients[i]);
    return weight;
}

// Sets where the samples lie along spatial axis `axis`, on which pixels lie at 0, 1, ...
static void aim(rp_builder *b, sampler *s, int axis, rp_view position)
{
    taps *t = &s->axes[axis];
    double size = (double)rp_dim(s->image, axis + 1);
    static const int counts[] = {
        [RP_INTERPOLATE_NEAREST] = 1, [RP_INTERPOLATE_LINEAR] = 2, [RP_INTERPOLATE_CUBIC] = 4};
    *t = (taps){counts[s->interpolation]};
    rp_view base = rp_build_unary(b, t->count == 1 ? RP_OP_ROUND : RP_OP_FLOOR, position);
    for (int i = 0; i < t->count; i++) {
        int offset = i - (t->count - 1) / 2;
        rp_view pixel = rp_plus(b, base, offset);
        rp_view distance = rp_abs(b, rp_sub(b, position, pixel));
        rp_view weight = RP_NO_VIEW;
        if (t->count > 1)
            weight = t->count == 2 ? rp_minus_from(b, 1, distance)
                                   : cubic_weight(b, distance, i == 0 || i == 3);
        rp_view inside = confine(b, s, pixel, size);
        if (s->edge == EDGE_ZEROS)
            weight = rp_select(b, rp_equal(b, inside, pixel),
                               weight.value ? weight : rp_like(b, pixel, 1), rp_like(b, pixel, 0));
        t->indices[i] = rp_build_cast(b, inside, RP_INT32);
        t->weights[i] = weight;
    }
}

// The samples, with the channels along a new last axis. `outer` (int32) numbers what lies outside
// spatial axis `axis`: at first, the image that each sample is from.
static rp_view sample(rp_builder *b, const sampler *s, int axis, rp_view outer)
{
    if (axis >= s->image.shape.rank - 2)
        return rp_build_take(b, s->rows, 0, outer);
    const taps *t = &s->axes[axis];
    rp_view start = rp_times(b, outer, (double)rp_dim(s->image, axis + 1));
    rp_view result = RP_NO_VIEW;
    for (int i = 0; i < t->count; i++) {
        rp_view part = sample(b, s, axis + 1, rp_add(b, start, t->indices[i]));
        if (t->weights[i].value)
            part = rp_mul(b, part, rp_unsqueeze(b, t->weights[i], -1));
        result = i ? rp_build_binary(b, s->combine, result, part) : part;
    }
    return result;
}

static rp_view each_image(rp_builder *b, const sampler *s, int rank)
{
    return rp_along(b, rp_build_iota(b, RP_INT32, rp_dim(s->image, 0)), 0, rank);
}

static rp_view lower_grid_sample(rp_onnx_call *c)
{
    static const rp_interpolation kinds[] = {RP_INTERPOLATE_LINEAR, RP_INTERPOLATE_NEAREST,
                                             RP_INTERPOLATE_CUBIC, RP_INTERPOLATE_LINEAR,
                                             RP_INTERPOLATE_CUBIC};
    rp_builder *b = c->b;
    rp_view x = rp_onnx_input(c, 0);
    int mode = rp_onnx_choice(c, "mode", "linear nearest cubic bilinear bicubic");
    sampler s = make_sampler(b, rp_channels_last(b, rp_as_float(b, x)), kinds[mode],
                             (edge)rp_onnx_choice(c, "padding_mode", "zeros border reflection"));
    s.aligns_corners = rp_onnx_int(c, "align_corners", 0);
    rp_view grid = rp_onnx_input(c, 1);
    int rank = x.shape.rank - 2;
    rp_require(b,
               grid.shape.rank == rank + 2 && rp_dim(grid, -1) == rank &&
                   rp_dim(grid, 0) == rp_dim(x, 0),
               "a grid of shape %s does not fit the image", rp_shape_text(&grid.shape).text);

    for (int axis = 0; axis < rank; axis++) {
        double size = (double)rp_dim(x, axis + 2);
        rp_view position = rp_plus(b, rp_pick(b, grid, -1, rank - 1 - axis), 1);
        position = s.aligns_corners ? rp_times(b, position, (size - 1) / 2)
                                    : rp_times(b, rp_plus(b, rp_times(b, position, size), -1), 0.5);
        // A cubic filter moves its taps inside, each by itself.
        if (s.edge != EDGE_ZEROS && s.interpolation != RP_INTERPOLATE_CUBIC)
            position = confine(b, &s, position, size);
        aim(b, &s, axis, position);
    }
    rp_view y = sample(b, &s, 0, each_image(b, &s, rank + 1));
    return rp_channels_first(b, rp_build_cast(b, y, rp_build_dtype(b, x)));
}

static rp_view lower_affine_grid(rp_onnx_call *c)
{
    rp_builder *b = c->b;
    rp_shape size = rp_onnx_input_shape(c, 1);
    rp_view theta = rp_onnx_input(c, 0);
    bool aligns_corners = rp_onnx_int(c, "align_corners", 0);
    int rank = size.rank - 2;
    if (!rp_require_shape(b, theta, RP_SHAPE(size.dims[0], rank, rank + 1), "theta"))
        return RP_NO_VIEW;
    for (int axis = 0; axis < rank; axis++)
        theta = rp_unsqueeze(b, theta, 1);

    rp_view grid = rp_pick(b, theta, -1, rank);
    for (int axis = 0; axis < rank; axis++) {
        double count = (double)size.dims[axis + 2];
        rp_view steps = rp_build_iota(b, RP_FLOAT64, size.dims[axis + 2]);
        steps = aligns_corners ? rp_times(b, steps, 2 / fmax(count - 1, 1))
                               : rp_times(b, rp_plus(b, steps, 0.5), 2 / count);
        steps = rp_build_cast(b, rp_plus(b, steps, -1), rp_build_dtype(b, theta));
        grid = rp_add(b, grid,
                      rp_mul(b, rp_along(b, steps, axis + 1, rank + 2),
                             rp_pick(b, theta, -1, rank - 1 - axis)));
    }
    return grid;
}

// Returns the largest of x, which says how often to sample each bin of a region.
static int64_t most_samples(rp_onnx_call *c, rp_view x)
{
    if (rp_view_count(&x) == 0)
        return 1;
    rp_view most = rp_build_reduce(c->b, RP_REDUCE_MAX, x, (1U << x.shape.rank) - 1);
    return RP_MAX(rp_integer_at(c->b, rp_onnx_known(c, most), 0), 1);
}

// Regions along one axis. The tensors are [region, bin down, bin across], or broadcast to that.
typedef struct region_axis {
    rp_view starts, bin_size, sample_counts;
    int64_t most_samples;
} region_axis;

// Each sample of a bin is unrolled, to a few dozen nodes.
static void count_steps(rp_onnx_call *c, const region_axis *down, const region_axis *across)
{
    double steps = 32 * (double)down->most_samples * (double)across->most_samples;
    rp_build_take_steps(c->b, (size_t)fmin(steps, INT32_MAX));
}

static rp_view corner(rp_builder *b, rp_view regions, int index)
{
    return rp_along(b, rp_pick(b, regions, 1, index), 0, 3);
}

static rp_view bin_numbers(rp_builder *b, rp_view like, int axis, int64_t count)
{
    return rp_along(b, rp_build_iota(b, rp_build_dtype(b, like), count), axis + 1, 3);
}

static region_axis divide_regions(rp_onnx_call *c, rp_view regions, int axis)
{
    rp_builder *b = c->b;
    int64_t bins = rp_onnx_int(c, axis ? "output_width" : "output_height", 1);
    int64_t ratio = rp_onnx_int(c, "sampling_ratio", 0);
    bool is_half_pixel = c->opset >= 16 && !rp_onnx_choice(c, "coordinate_transformation_mode",
                                                           "half_pixel output_half_pixel");
    regions = rp_times(b, regions, rp_onnx_float(c, "spatial_scale", 1));
    regions = rp_plus(b, regions, is_half_pixel ? -0.5 : 0);
    rp_view start = corner(b, regions, 1 - axis);
    rp_view size = rp_sub(b, corner(b, regions, 3 - axis), start);
    size = is_half_pixel ? size : rp_at_least(b, size, 1);

    region_axis r = {.bin_size = rp_over(b, size, (double)bins)};
    r.starts = rp_add(b, start, rp_mul(b, bin_numbers(b, size, axis, bins), r.bin_size));
    r.sample_counts =
        ratio > 0 ? rp_like(b, size, (double)ratio) : rp_build_unary(b, RP_OP_CEIL, r.bin_size);
    r.most_samples = most_samples(c, r.sample_counts);
    return r;
}

// Points the sampler at sample `index` of every bin. Returns which bins have such a sample.
static rp_view aim_in_bins(rp_builder *b, sampler *s, int axis, const region_axis *r, int64_t index)
{
    double size = (double)rp_dim(s->image, axis + 1);
    rp_view counts = rp_at_least(b, r->sample_counts, 1);
    rp_view position =
        rp_add(b, r->starts, rp_div(b, rp_times(b, r->bin_size, (double)index + 0.5), counts));
    rp_view exists = rp_above(b, r->sample_counts, (double)index);
    rp_view counts_in = rp_and(b, exists, rp_equal(b, rp_clamp(b, position, -1, size), position));
    aim(b, s, axis, rp_clamp(b, position, 0, size - 1));
    for (int i = 0; i < 2; i++)
        s->axes[axis].weights[i] = rp_replace(b, s->axes[axis].weights[i], rp_not(b, counts_in), 0);
    return exists;
}

static rp_view lower_roi_align(rp_onnx_call *c)
{
    rp_builder *b = c->b;
    rp_view regions = rp_onnx_input(c, 1);
    rp_require_rank(b, rp_onnx_input(c, 0), 4, 4, "the image");
    rp_require_shape(b, regions, RP_SHAPE(rp_dim(regions, 0), 4), "the regions");
    region_axis down = divide_regions(c, regions, 0);
    region_axis across = divide_regions(c, regions, 1);
    count_steps(c, &down, &across);
    sampler s = make_sampler(b, rp_channels_last(b, rp_onnx_input(c, 0)), RP_INTERPOLATE_LINEAR,
                             EDGE_BORDER);
    s.combine = rp_onnx_choice(c, "mode", "avg max") ? RP_OP_MAX : RP_OP_ADD;
    rp_view images = rp_along(b, rp_build_cast(b, rp_onnx_input(c, 2), RP_INT32), 0, 3);

    rp_view y = RP_NO_VIEW;
    for (int64_t i = 0; i < down.most_samples && rp_build_ok(b); i++) {
        rp_view has_row = aim_in_bins(b, &s, 0, &down, i);
        for (int64_t j = 0; j < across.most_samples && rp_build_ok(b); j++) {
            rp_view exists = rp_and(b, has_row, aim_in_bins(b, &s, 1, &across, j));
            rp_view part = sample(b, &s, 0, images);
            if (y.value && s.combine == RP_OP_MAX)
                part = rp_select(b, rp_unsqueeze(b, exists, -1), part, y);
            y = y.value ? rp_build_binary(b, s.combine, y, part) : part;
        }
    }
    rp_view count = rp_at_least(b, rp_mul(b, down.sample_counts, across.sample_counts), 1);
    return rp_channels_first(b,
                             s.combine == RP_OP_MAX ? y : rp_div(b, y, rp_unsqueeze(b, count, -1)));
}

static rp_view round_away(rp_builder *b, rp_view x)
{
    rp_view size = rp_build_unary(b, RP_OP_FLOOR, rp_plus(b, rp_abs(b, x), 0.5));
    return rp_mul(b, size, rp_build_unary(b, RP_OP_SIGN, x));
}

// Here a bin is whole pixels, and each is a sample.
static region_axis divide_into_pixels(rp_onnx_call *c, rp_view corners, int axis, int64_t bins,
                                      double limit)
{
    rp_builder *b = c->b;
    rp_view start = corner(b, corners, 2 - axis);
    rp_view size = rp_plus(b, rp_sub(b, corner(b, corners, 4 - axis), start), 1);
    rp_view bin_size = rp_over(b, rp_at_least(b, size, 1), (double)bins);
    rp_view numbers = bin_numbers(b, size, axis, bins);
    rp_view first = rp_build_unary(b, RP_OP_FLOOR, rp_mul(b, numbers, bin_size));
    rp_view end = rp_build_unary(b, RP_OP_CEIL, rp_mul(b, rp_plus(b, numbers, 1), bin_size));

    region_axis r = {rp_clamp(b, rp_add(b, first, start), 0, limit)};
    r.sample_counts = rp_sub(b, rp_clamp(b, rp_add(b, end, start), 0, limit), r.starts);
    r.most_samples = most_samples(c, r.sample_counts);
    return r;
}

// A bin that has run out of pixels gives its last one again.
static void aim_at_pixel(rp_builder *b, sampler *s, int axis, const region_axis *r, int64_t index)
{
    rp_view offset = rp_at_most(b, rp_plus(b, r->sample_counts, -1), (double)index);
    aim(b, s, axis, rp_add(b, r->starts, offset));
}

static rp_view lower_max_roi_pool(rp_onnx_call *c)
{
    rp_builder *b = c->b;
    rp_view x = rp_onnx_input(c, 0);
    rp_view regions = rp_onnx_input(c, 1);
    rp_shape bins = rp_onnx_list_shape(c, rp_onnx_ints(c, "pooled_shape"));
    rp_require(b, bins.rank == 2, "'pooled_shape' must have two sizes");
    rp_require_rank(b, x, 4, 4, "the image");
    rp_require_shape(b, regions, RP_SHAPE(rp_dim(regions, 0), 5), "the regions");
    rp_view corners = round_away(b, rp_times(b, regions, rp_onnx_float(c, "spatial_scale", 1)));
    region_axis down = divide_into_pixels(c, corners, 0, bins.dims[0], (double)rp_dim(x, 2));
    region_axis across = divide_into_pixels(c, corners, 1, bins.dims[1], (double)rp_dim(x, 3));
    count_steps(c, &down, &across);
    sampler s = make_sampler(b, rp_channels_last(b, x), RP_INTERPOLATE_NEAREST, EDGE_BORDER);
    rp_view images = rp_build_cast(b, corner(b, regions, 0), RP_INT32);

    rp_view y = rp_like(b, x, -INFINITY);
    for (int64_t i = 0; i < down.most_samples && rp_build_ok(b); i++) {
        aim_at_pixel(b, &s, 0, &down, i);
        for (int64_t j = 0; j < across.most_samples && rp_build_ok(b); j++) {
            aim_at_pixel(b, &s, 1, &across, j);
            y = rp_max(b, sample(b, &s, 0, images), y);
        }
    }
    rp_view is_empty =
        rp_or(b, rp_below(b, down.sample_counts, 1), rp_below(b, across.sample_counts, 1));
    return rp_channels_first(b, rp_replace(b, y, rp_unsqueeze(b, is_empty, -1), 0));
}

// Returns where each tap of each window lies along one axis before it is moved: [taps, output
// axes...].
static rp_view regular_positions(rp_builder *b, const rp_windows *windows, rp_shape kernel,
                                 int axis, rp_view like)
{
    const rp_window_axis *window = &windows->axes[axis];
    rp_dtype dtype = rp_build_dtype(b, like);
    rp_view within = rp_times(b, rp_build_iota(b, dtype, window->size), (double)window->dilation);
    within = rp_build_broadcast(b, rp_along(b, within, axis, kernel.rank), kernel);
    rp_view origins =
        rp_times(b, rp_build_iota(b, dtype, rp_dim(like, axis + 2)), (double)window->stride);
    return rp_add(
        b, rp_along(b, within, 0, kernel.rank + 1),
        rp_along(b, rp_plus(b, origins, (double)-window->pad_before), axis + 1, kernel.rank + 1));
}

// Reshapes [N, groups x rest, ...] to [N x groups, rest, ...].
static rp_view groups_as_images(rp_builder *b, rp_view x, int64_t groups)
{
    return rp_merge_axes(b, rp_split_axis(b, x, 1, groups), 0, 2);
}

static rp_view lower_deform_conv(rp_onnx_call *c)
{
    rp_builder *b = c->b;
    rp_view x = rp_onnx_input(c, 0);
    rp_view weights = rp_channels_last(b, rp_onnx_weights(c, 1));
    rp_shape kernel = rp_onnx_read_kernel(c, x, weights);
    rp_windows windows = rp_onnx_read_steps(c, kernel);
    int64_t offset_groups = rp_onnx_int(c, "offset_group", 1);
    int64_t tap_count = rp_shape_count(&kernel);
    sampler s = make_sampler(b, rp_channels_last(b, groups_as_images(b, x, offset_groups)),
                             RP_INTERPOLATE_LINEAR, EDGE_ZEROS);
    rp_view offsets = groups_as_images(b, rp_onnx_input(c, 2), offset_groups);
    rp_require(b,
               offsets.shape.rank == x.shape.rank && rp_dim(offsets, 1) == tap_count * kernel.rank,
               "its offsets do not fit its kernel");
    for (int axis = 0; axis < windows.rank; axis++) {
        rp_view moves = rp_slice(b, offsets, 1, axis, tap_count, kernel.rank);
        aim(b, &s, axis, rp_add(b, moves, regular_positions(b, &windows, kernel, axis, moves)));
    }
    rp_view values = sample(b, &s, 0, each_image(b, &s, x.shape.rank));
    if (rp_onnx_has(c, 4))
        values =
            rp_mul(b, values,
                   rp_unsqueeze(b, groups_as_images(b, rp_onnx_input(c, 4), offset_groups), -1));

    // An ordinary convolution of [N, windows, taps, C] does the rest.
    values = rp_split_axis(b, rp_merge_axes(b, values, 2, x.shape.rank), 0, rp_dim(x, 0));
    values = rp_merge_axes(b, rp_move_axis(b, rp_move_axis(b, values, 1, 3), 1, 2), 3, 5);
    rp_windows row = {2, {{1, 1, 1}, {tap_count, 1, 1}}};
    weights = rp_unsqueeze(b, rp_merge_axes(b, weights, 1, x.shape.rank - 1), 1);
    rp_view y =
        rp_convolve(b, &row, rp_onnx_int(c, "group", 1), values, weights, rp_onnx_input(c, 3));
    rp_shape shape = offsets.shape;
    shape.dims[0] = rp_dim(x, 0);
    shape.dims[1] = rp_dim(weights, 0);
    return rp_build_reshape(b, rp_channels_first(b, y), shape);
}

const rp_onnx_operator rp_onnx_sampling[] = {
    {"AffineGrid", lower_affine_grid, .since_opset = 20, .inputs = 2},
    {"DeformConv", lower_deform_conv, .since_opset = 19, .inputs = 3, .optional_inputs = 2},
    {"GridSample", lower_grid_sample, .since_opset = 16, .inputs = 2},
    {"MaxRoiPool", lower_max_roi_pool, .since_opset = 1, .inputs = 2,
     .note = "The largest region decides its plan"},
    {"RoiAlign", lower_roi_align, .since_opset = 10, .inputs = 3,
     .note = "Without a sampling ratio, the largest region decides its plan"},
    {"com.microsoft.GridSample", lower_grid_sample, .since_opset = 1, .inputs = 2},
    {0},
};
