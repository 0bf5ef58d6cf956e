// Resize and its forerunner, Upsample.
#include <math.h>

#include "base/numbers.h"
#include "model/common/resize.h"
#include "model/onnx/operators.h"

typedef enum transformation {
    HALF_PIXEL,
    HALF_PIXEL_SYMMETRIC,
    PYTORCH_HALF_PIXEL,
    ALIGN_CORNERS,
    ASYMMETRIC,
    TF_HALF_PIXEL,
    TF_CROP,
} transformation;

typedef enum rounding {
    PREFER_FLOOR,
    PREFER_CEIL,
    FLOOR,
    CEIL,
    BY_DIRECTION, // Before opset 11, a position rounds down when enlarging, and up when shrinking.
} rounding;

typedef struct axis_plan {
    int64_t old_size, size;
    double scale;
    double from, to; // The region to crop, as fractions.
} axis_plan;

typedef struct resize_plan {
    rp_resize_filter filter;
    transformation transformation;
    rounding rounding;
    bool antialias;
    double outside; // The value beyond the input, when cropping.
    int axis_count;
    int chosen[RP_MAX_RANK]; // The axes that the inputs speak of.
    axis_plan axes[RP_MAX_RANK];
} resize_plan;

static double source_position(transformation mode, const axis_plan *axis, double x)
{
    double last = (double)(axis->old_size - 1);
    double fraction = axis->size > 1 ? x / (double)(axis->size - 1) : 0.5;
    double centred = (x + 0.5) / axis->scale - 0.5;
    switch (mode) {
    case HALF_PIXEL_SYMMETRIC:
        return centred + ((double)axis->old_size - (double)axis->size / axis->scale) / 2;
    case PYTORCH_HALF_PIXEL: return axis->size > 1 ? centred : 0;
    case ALIGN_CORNERS: return axis->size > 1 ? x * last / (double)(axis->size - 1) : 0;
    case ASYMMETRIC: return x / axis->scale;
    case TF_HALF_PIXEL: return centred + 0.5;
    case TF_CROP: return (axis->from + fraction * (axis->to - axis->from)) * last;
    default: return centred;
    }
}

// Scales are float32, so a position that is meant to be a tie can miss it by their precision.
static double round_position(rounding mode, const axis_plan *axis, double position)
{
    double tie = round(position * 2) / 2;
    if (fabs(position - tie) <= 0x1p-24 * (fabs(position) + 1))
        position = tie;
    switch (mode) {
    case PREFER_FLOOR: return ceil(position - 0.5);
    case PREFER_CEIL: return floor(position + 0.5);
    case FLOOR: return floor(position);
    case CEIL: return ceil(position);
    default: return axis->scale < 1 ? ceil(position) : floor(position);
    }
}

// Adds to `is_outside` the elements that cropping takes from beyond the input.
static rp_view resize_axis(rp_onnx_call *c, const resize_plan *plan, rp_view x, int index,
                           rp_view *is_outside)
{
    const axis_plan *axis = &plan->axes[index];
    void *flags;
    rp_view beyond = rp_build_table(c->b, RP_BOOL, RP_SHAPE(axis->size), &flags);
    double *positions = rp_onnx_scratch(c, (size_t)axis->size, sizeof *positions);
    if (!flags || !positions)
        return RP_NO_VIEW;
    for (int64_t i = 0; i < axis->size; i++) {
        double position = source_position(plan->transformation, axis, (double)i);
        ((uint8_t *)flags)[i] = position < 0 || position > (double)(axis->old_size - 1);
        bool is_nearest = plan->filter.kind == RP_INTERPOLATE_NEAREST;
        positions[i] = is_nearest ? round_position(plan->rounding, axis, position) : position;
    }
    if (plan->transformation == TF_CROP)
        *is_outside = rp_or(c->b, *is_outside, rp_along(c->b, beyond, index, x.shape.rank));
    rp_resize_filter filter = plan->filter;
    filter.stretch = plan->antialias ? 1 / axis->scale : 1;
    return rp_resize_axis(c->b, filter, x, index, positions, axis->size);
}

static rp_view resize(rp_onnx_call *c, const resize_plan *plan, rp_view x)
{
    rp_builder *b = c->b;
    rp_view y = x;
    rp_view is_outside = rp_build_integer(b, RP_BOOL, false);
    // Inner axes go first, so that the last pass, which is the largest, moves whole rows.
    for (int index = x.shape.rank; index-- > 0 && rp_build_ok(b);) {
        const axis_plan *axis = &plan->axes[index];
        if (axis->scale != 1 || axis->from != 0 || axis->to != 1)
            y = resize_axis(c, plan, y, index, &is_outside);
    }
    if (plan->transformation == TF_CROP)
        y = rp_replace(b, y, is_outside, plan->outside);
    rp_dtype dtype = rp_build_dtype(b, x);
    return rp_build_dtype(b, y) == dtype ? y : rp_round_to(b, y, dtype);
}

static resize_plan start_plan(rp_onnx_call *c, rp_view x, rp_onnx_list axes)
{
    static const rp_interpolation kinds[] = {RP_INTERPOLATE_NEAREST, RP_INTERPOLATE_LINEAR,
                                             RP_INTERPOLATE_LINEAR, RP_INTERPOLATE_CUBIC};
    resize_plan plan = {{kinds[rp_onnx_choice(c, "mode", "nearest linear bilinear cubic")]},
                        ASYMMETRIC,
                        BY_DIRECTION};
    rp_onnx_axis_set(c, axes, x.shape.rank);
    if (!rp_build_ok(c->b))
        return plan;
    plan.axis_count = axes.count ? (int)axes.count : x.shape.rank;
    for (int i = 0; i < plan.axis_count; i++)
        plan.chosen[i] = axes.count ? rp_axis(c->b, axes.at[i], x.shape.rank) : i;
    for (int i = 0; i < x.shape.rank; i++)
        plan.axes[i] = (axis_plan){x.shape.dims[i], x.shape.dims[i], 1, 0, 1};
    return plan;
}

static void set_scales(rp_onnx_call *c, resize_plan *plan, rp_view scales)
{
    scales = rp_onnx_known(c, scales);
    rp_require_shape(c->b, scales, RP_SHAPE(plan->axis_count), "the scales");
    for (int i = 0; i < plan->axis_count; i++) {
        axis_plan *axis = &plan->axes[plan->chosen[i]];
        axis->scale = rp_real_at(c->b, scales, i);
        // Exporters choose the scale so that this product, in float32, gives their size.
        float size = (float)axis->old_size * (float)axis->scale;
        if (axis->scale != 1 && rp_require(c->b, axis->scale > 0 && size < 0x1p31F,
                                           "the scale %g is out of range", axis->scale))
            axis->size = (int64_t)size;
    }
}

static void set_sizes(rp_onnx_call *c, resize_plan *plan, rp_shape sizes, int policy)
{
    enum {
        STRETCH,
        NOT_LARGER
    };
    rp_require(c->b, sizes.rank == plan->axis_count, "it has %d sizes for %d axes", sizes.rank,
               plan->axis_count);
    double common = policy == NOT_LARGER ? INFINITY : 0;
    for (int i = 0; i < plan->axis_count; i++) {
        axis_plan *axis = &plan->axes[plan->chosen[i]];
        axis->size = sizes.dims[i];
        axis->scale =
            axis->size == axis->old_size ? 1 : (double)axis->size / (double)axis->old_size;
        common = policy == NOT_LARGER ? fmin(common, axis->scale) : fmax(common, axis->scale);
    }
    for (int i = 0; i < plan->axis_count && policy != STRETCH; i++) {
        axis_plan *axis = &plan->axes[plan->chosen[i]];
        axis->scale = common;
        axis->size = (int64_t)fmin(common * (double)axis->old_size + 0.5, 0x1p62);
    }
}

static void set_region(rp_onnx_call *c, resize_plan *plan)
{
    rp_view region = rp_onnx_known(c, rp_onnx_input(c, 1));
    if (!region.value || rp_view_count(&region) == 0)
        return;
    rp_require_shape(c->b, region, RP_SHAPE(2 * plan->axis_count), "the region");
    for (int i = 0; i < plan->axis_count; i++) {
        plan->axes[plan->chosen[i]].from = rp_real_at(c->b, region, i);
        plan->axes[plan->chosen[i]].to = rp_real_at(c->b, region, plan->axis_count + i);
    }
}

static rp_view scales_of_upsample(rp_onnx_call *c)
{
    if (rp_onnx_takes_input(c, 1, 9))
        return rp_onnx_input(c, 1);
    if (c->opset < 7) {
        float scales[] = {1, 1, (float)rp_onnx_float(c, "height_scale", 0),
                          (float)rp_onnx_float(c, "width_scale", 0)};
        return rp_build_constant(c->b, RP_FLOAT32, RP_SHAPE(4), scales);
    }
    const rp_onnx_attribute *scales = rp_onnx_required(c, "scales", RP_ATTRIBUTE_FLOATS);
    return scales ? rp_build_constant(c->b, RP_FLOAT32, RP_SHAPE((int64_t)scales->count),
                                      scales->floats)
                  : RP_NO_VIEW;
}

static rp_view lower_upsample(rp_onnx_call *c)
{
    rp_view x = rp_onnx_input(c, 0);
    resize_plan plan = start_plan(c, x, (rp_onnx_list){0});
    set_scales(c, &plan, scales_of_upsample(c));
    return resize(c, &plan, x);
}

static rp_view lower_resize(rp_onnx_call *c)
{
    if (!rp_onnx_takes_input(c, 2, 11))
        return lower_upsample(c);
    rp_view x = rp_onnx_input(c, 0);
    resize_plan plan = start_plan(c, x, rp_onnx_ints(c, "axes"));
    plan.transformation = (transformation)rp_onnx_choice(
        c, "coordinate_transformation_mode",
        "half_pixel half_pixel_symmetric pytorch_half_pixel align_corners asymmetric "
        "tf_half_pixel_for_nn tf_crop_and_resize");
    plan.rounding = (rounding)rp_onnx_choice(c, "nearest_mode",
                                             "round_prefer_floor round_prefer_ceil floor ceil");
    plan.filter.cubic_a = rp_onnx_float(c, "cubic_coeff_a", -0.75F);
    plan.filter.excludes_outside = rp_onnx_int(c, "exclude_outside", 0);
    plan.antialias = rp_onnx_int(c, "antialias", 0);
    plan.outside = rp_onnx_float(c, "extrapolation_value", 0);
    if (plan.transformation == TF_CROP)
        set_region(c, &plan);

    int policy = rp_onnx_choice(c, "keep_aspect_ratio_policy", "stretch not_larger not_smaller");
    rp_shape sizes = rp_onnx_input_shape(c, 3);
    rp_view scales = rp_onnx_input(c, 2);
    bool has_scales = scales.value && rp_view_count(&scales) > 0;
    rp_require(c->b, has_scales != (sizes.rank > 0), "it needs either scales or sizes, but has %s",
               has_scales ? "both" : "neither");
    if (has_scales)
        set_scales(c, &plan, scales);
    else
        set_sizes(c, &plan, sizes, policy);
    return resize(c, &plan, x);
}

const rp_onnx_operator rp_onnx_resizing[] = {
    {"Resize", lower_resize, .since_opset = 10, .inputs = 1, .optional_inputs = 3},
    {"Upsample", lower_upsample, .since_opset = 1, .inputs = 1, .optional_inputs = 1},
    {0},
};
