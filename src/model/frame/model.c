// The derived model that takes a frame. It samples the frame, and then lowers its base on the
// result. The sample is computed as the frame lies, and turning or mirroring it only makes a view.
#include <string.h>

#include "base/dtype.h"
#include "base/numbers.h"
#include "model/common/tensors.h"
#include "model/frame/levels.h"
#include "model/model.h"

typedef struct frame_input {
    rp_model *base;
    size_t index; // The input that is replaced. If the crop moves, that is the last input.
    bool has_moving_crop;
    float crop[4];
    rp_frame_buffer buffer;
    rp_sample_params params;
    rp_sample_channel channels[RP_SAMPLE_MOST_COMPONENTS];
    int32_t zero_point;
    // The sample's height, width and channels. To make the model's image, its axes are reversed as
    // `params` says, and then perhaps transposed.
    int64_t sizes[3];
    bool is_transposed;
    bool has_channels_first, has_batch;
} frame_input;

static rp_view sample_frame(const frame_input *frame, rp_builder *b, rp_view bytes, rp_view crop)
{
    rp_view pixels = frame->buffer.pixels, chroma = frame->buffer.chroma;
    pixels.value = rp_build_dense(b, bytes).value;
    chroma.value = chroma.shape.rank ? pixels.value : 0;
    rp_shape table = RP_SHAPE(frame->sizes[2], sizeof(rp_sample_channel) / sizeof(float));
    rp_view channels = rp_build_constant(b, RP_FLOAT32, table, frame->channels);
    return rp_build_sample(b, frame->params, pixels, chroma, crop, channels, frame->sizes[0],
                           frame->sizes[1]);
}

static rp_view arrange(const frame_input *frame, rp_builder *b, rp_view image)
{
    rp_dtype dtype = frame->base->inputs[frame->index].dtype;
    if (!rp_dtype_is_float(dtype))
        image = rp_plus(b, rp_build_unary(b, RP_OP_ROUND, image), frame->zero_point);
    image = rp_build_cast(b, image, dtype);
    for (int axis = 0; axis < 2; axis++) {
        if (frame->params.reversed_axes >> axis & 1)
            image = rp_reverse(b, image, axis);
    }
    image = rp_move_axis(b, image, 0, frame->is_transposed);
    image = rp_move_axis(b, image, 2, frame->has_channels_first ? 0 : 2);
    return frame->has_batch ? rp_unsqueeze(b, image, 0) : image;
}

static rp_status lower(const rp_model *model, rp_lowering *lowering)
{
    const frame_input *frame = model->parsed;
    const rp_model *base = frame->base;
    rp_builder *b = &lowering->builder;
    const rp_view *given = lowering->inputs;
    size_t count = base->info.input_count;
    rp_view *inputs = rp_build_alloc(b, count, sizeof *inputs);
    if (!inputs)
        return b->status;

    memcpy(inputs, given, count * sizeof *inputs);
    rp_view crop = frame->has_moving_crop
                       ? given[count]
                       : rp_build_constant(b, RP_FLOAT32, RP_SHAPE(4), frame->crop);
    inputs[frame->index] = arrange(frame, b, sample_frame(frame, b, given[frame->index], crop));
    lowering->inputs = inputs;
    rp_status status = rp_build_ok(b) ? base->importer->lower(base, lowering) : b->status;
    lowering->inputs = given;
    rp_free(inputs);
    return status;
}

static rp_status check_input(const rp_model *model, size_t index, rp_dtype dtype,
                             const rp_shape *shape)
{
    const frame_input *frame = model->parsed;
    const rp_port *port = &model->inputs[index];
    if (index == frame->index)
        return rp_frame_check_tensor(&frame->buffer, port->name, dtype, shape);
    size_t count = frame->base->info.input_count;
    if (frame->has_moving_crop && index == count)
        return rp_port_check(port, "input", dtype, shape);
    return rp_model_check_input(frame->base, index - (frame->has_moving_crop && index > count),
                                dtype, shape);
}

static void release_base(rp_model *model)
{
    rp_model_release(((frame_input *)model->parsed)->base);
}

static const rp_importer importer = {
    .lower = lower, .check_input = check_input, .free_parsed = release_base};

static rp_status describe_turn(const rp_frame_options *options, frame_input *frame)
{
    // For each number of quarter turns, the axes to reverse before any transposition.
    static const uint32_t reversed[] = {0, 1, 3, 2};
    if (options->turn % 90)
        return rp_fail(RP_ERROR_ARGUMENT, "expected a turn of 0, 90, 180 or 270 degrees, got %d",
                       (int)options->turn);
    int quarters = (options->turn / 90 % 4 + 4) % 4;
    frame->is_transposed = quarters % 2;
    frame->params.reversed_axes = reversed[quarters];
    if (options->mirror)
        frame->params.reversed_axes ^= frame->is_transposed ? 1 : 2;
    return RP_OK;
}

static rp_status check_crop(const float *box)
{
    if (rp_sample_is_crop(box))
        return RP_OK;
    return rp_fail(RP_ERROR_ARGUMENT,
                   "expected a crop's left, top, right and bottom, got %g, %g, %g and %g", box[0],
                   box[1], box[2], box[3]);
}

static rp_status describe_crop(const rp_frame_options *options, frame_input *frame)
{
    const float whole[4] = {0, 0, (float)options->width, (float)options->height};
    const float *crop = options->crop;
    bool is_given = crop[0] != 0 || crop[1] != 0 || crop[2] != 0 || crop[3] != 0;
    if (is_given && options->moving_crop)
        return rp_fail(RP_ERROR_ARGUMENT, "a crop is either fixed or moving, but got both");
    if ((size_t)options->fit > RP_FIT_CROP)
        return rp_fail(RP_ERROR_ARGUMENT, "expected a fit, got %d", (int)options->fit);
    memcpy(frame->crop, is_given ? crop : whole, sizeof frame->crop);
    frame->has_moving_crop = options->moving_crop;
    frame->params.fit = options->fit;
    return check_crop(frame->crop);
}

static bool could_be_channels(int64_t dim)
{
    return dim == 1 || dim == 3 || dim == 4;
}

// Returns the axis of an image's three that has the channels, or -1 if none can.
static int find_channels(const int64_t *dims, rp_channel_axis choice, bool prefers_last)
{
    bool first = could_be_channels(dims[0]), last = could_be_channels(dims[2]);
    if (choice != RP_CHANNEL_AXIS_BY_SHAPE || (!first && !last)) {
        first = (first || dims[0] < 0) && choice != RP_CHANNEL_AXIS_LAST;
        last = (last || dims[2] < 0) && choice != RP_CHANNEL_AXIS_FIRST;
    }
    return last && (!first || prefers_last) ? 2 : first ? 0 : -1;
}

static rp_status find_shape(const rp_frame_options *options, const frame_input *frame,
                            rp_shape *out_shape)
{
    const rp_port *port = &frame->base->inputs[frame->index];
    *out_shape = rp_port_shape(port);
    if (!options->rank && !port->has_shape)
        return rp_fail(RP_ERROR_ARGUMENT, "the model does not declare the shape of '%s': give it",
                       port->name);
    if (!options->rank)
        return RP_OK;
    if (!options->shape || options->rank > RP_MAX_RANK)
        return rp_fail(RP_ERROR_ARGUMENT, "expected a shape of 3 or 4 dimensions");
    out_shape->rank = (int)options->rank;
    memcpy(out_shape->dims, options->shape, options->rank * sizeof(int64_t));
    return RP_OK;
}

// Settles the open dimensions of the image that the model sees.
static rp_status describe_image(const rp_frame_options *options, frame_input *frame)
{
    const rp_port *port = &frame->base->inputs[frame->index];
    rp_shape shape;
    RP_TRY(find_shape(options, frame, &shape));
    frame->has_batch = shape.rank == 4;
    int64_t *dims = shape.dims + frame->has_batch;
    bool prefers_last = strcmp(frame->base->info.format, "onnx") != 0;
    bool is_one =
        shape.rank == 3 || (frame->has_batch && (shape.dims[0] == 1 || shape.dims[0] < 0));
    int axis = is_one ? find_channels(dims, options->channel_axis, prefers_last) : -1;
    if (axis < 0 || (size_t)options->channel_axis > RP_CHANNEL_AXIS_LAST)
        return rp_fail(RP_ERROR_ARGUMENT,
                       "a frame is one batch of 1, 3 or 4 channels, first or last, but the shape "
                       "of '%s' is %s",
                       port->name, rp_shape_text(&shape).text);
    if (axis == 0 && !frame->has_batch && dims[0] < 0 && !options->channel_axis)
        return rp_fail(RP_ERROR_ARGUMENT,
                       "the first axis of '%s' could be the channels or a batch: give the shape",
                       port->name);

    frame->has_channels_first = axis == 0;
    if (frame->has_batch)
        shape.dims[0] = 1;
    frame->sizes[2] = dims[axis] = dims[axis] < 0 ? 3 : dims[axis];
    for (int i = 0; i < 2; i++) {
        int64_t *dim = &dims[frame->has_channels_first + (i ^ frame->is_transposed)];
        float length = frame->crop[2 + !i] - frame->crop[!i];
        frame->sizes[i] = *dim = *dim < 0 ? (int64_t)RP_MAX(roundf(length), 1) : *dim;
        if (*dim < 1 || *dim > RP_SAMPLE_FARTHEST)
            return rp_fail(RP_ERROR_ARGUMENT, "a frame cannot be resized to the shape %s",
                           rp_shape_text(&shape).text);
    }
    return rp_model_check_input(frame->base, frame->index, port->dtype, &shape);
}

// The filter's taps need a bound that holds for every run. It is enough for any crop that is up to
// twice the frame's size.
static void bound_filter(const rp_frame_options *options, frame_input *frame)
{
    const float doubled[4] = {0, 0, 2.0F * (float)options->width, 2.0F * (float)options->height};
    const float *box = frame->has_moving_crop ? doubled : frame->crop;
    double steps[2], most[2];
    for (int i = 0; i < 2; i++) {
        steps[i] = (box[2 + !i] - box[!i]) / (double)frame->sizes[i];
        most[i] = doubled[2 + !i];
    }
    // A letterbox has about the same step along both axes, but rounds its length, perhaps from 1.5
    // down to 1.
    if (options->fit == RP_FIT_LETTERBOX)
        steps[0] = steps[1] = 1.5 * fmax(steps[0], steps[1]);
    for (int i = 0; i < 2; i++)
        frame->params.widest[i] = options->antialias ? (float)RP_CLAMP(steps[i], 1, most[i]) : 1;
}

static rp_status describe(rp_frame_options *options, frame_input *frame)
{
    RP_TRY(rp_model_find_input(frame->base, options->input, &frame->index));
    if (frame->index >= frame->base->info.input_count)
        return rp_fail(RP_ERROR_ARGUMENT, "'%s' has an initializer, so it cannot be a frame",
                       options->input);
    RP_TRY(rp_frame_describe_buffer(options, &frame->buffer));
    RP_TRY(rp_frame_describe_levels(options, &frame->buffer, &frame->params));
    RP_TRY(describe_turn(options, frame));
    RP_TRY(describe_crop(options, frame));
    RP_TRY(describe_image(options, frame));
    bound_filter(options, frame);
    const rp_port *port = &frame->base->inputs[frame->index];
    RP_TRY(rp_frame_settle_normalisation(options, port));
    frame->zero_point = options->zero_point;
    return rp_frame_describe_channels(options, port->dtype, (size_t)frame->sizes[2], &frame->buffer,
                                      frame->channels);
}

static rp_status describe_ports(rp_model *model)
{
    const frame_input *frame = model->parsed;
    const rp_model *base = frame->base;
    model->outputs = base->outputs;
    model->signatures = base->signatures;
    model->signature_count = base->signature_count;
    model->overridable_count = base->overridable_count;
    memcpy(model->inputs + model->info.input_count, base->inputs + base->info.input_count,
           base->overridable_count * sizeof(rp_port));
    rp_port *port = &model->inputs[frame->index];
    *port = (rp_port){port->name,
                      frame->buffer.dtype,
                      .has_shape = true,
                      .rank = 1,
                      .shape = {frame->buffer.count},
                      .alias = port->alias};
    if (!frame->has_moving_crop)
        return RP_OK;

    const char *name = rp_pool_format(&model->pool, "%s.crop", port->name);
    if (!name)
        return RP_ERROR_MEMORY;
    if (rp_port_find(base->inputs, rp_model_bindable_count(base), name) >= 0)
        return rp_fail(RP_ERROR_ARGUMENT, "the model already has an input named '%s'", name);
    model->inputs[base->info.input_count] =
        (rp_port){name, RP_FLOAT32, .has_shape = true, .rank = 1, .shape = {4}};
    return RP_OK;
}

rp_status rp_model_with_frame(rp_model *model, const rp_frame_options *options,
                              rp_model **out_model)
{
    if (out_model)
        *out_model = NULL;
    if (!model || !options || !out_model)
        return rp_fail(RP_ERROR_ARGUMENT, "%s is NULL",
                       !model     ? "model"
                       : !options ? "options"
                                  : "out_model");
    rp_frame_options whole;
    frame_input frame = {model};
    RP_TRY(rp_options_read(options, &whole, sizeof whole, "rp_frame_options"));
    RP_TRY(describe(&whole, &frame));

    rp_model *derived;
    RP_TRY(rp_model_derive(model, frame.has_moving_crop, sizeof frame, &derived));
    *(frame_input *)derived->parsed = frame;
    rp_model_retain(model);
    derived->importer = &importer;
    rp_status status = describe_ports(derived);
    if (status == RP_OK)
        *out_model = derived;
    else
        rp_model_release(derived);
    return status;
}

// Each frame of a model comes from one derivation, so this follows the chain of bases.
static rp_status find_frame(const rp_model *model, const char *name, const frame_input **out_frame)
{
    size_t matches = 0;
    for (const frame_input *frame; model->importer == &importer; model = frame->base) {
        frame = model->parsed;
        if (!name || rp_port_find(&model->inputs[frame->index], 1, name) == 0) {
            *out_frame = frame;
            matches++;
        }
    }
    if (matches == 1)
        return RP_OK;
    if (name)
        return rp_fail(RP_ERROR_ARGUMENT, "the model has no frame named '%s'", name);
    return rp_fail(RP_ERROR_ARGUMENT, matches ? "the model has several frames: name the input"
                                              : "none of the model's inputs is a frame");
}

static void map_point(const frame_input *frame, const rp_sample_axis *axes, rp_units units,
                      float *point)
{
    const float found[2] = {point[!frame->is_transposed], point[frame->is_transposed]};
    for (int i = 0; i < 2; i++) {
        double size = (double)frame->sizes[i];
        double place = units == RP_UNITS_FRACTIONS ? found[i] * size : found[i];
        if (frame->params.reversed_axes >> i & 1)
            place = size - place;
        point[!i] = (float)(axes[i].origin + (place - (double)axes[i].first) * axes[i].step);
    }
}

// Maps `count` items of `corners` points each.
static rp_status map_back(const rp_model *model, const char *input, const float *crop,
                          rp_units units, float *items, size_t count, size_t corners)
{
    if (!model || (count && !items))
        return rp_fail(RP_ERROR_ARGUMENT, "%s is NULL", model ? "the list" : "model");
    if ((size_t)units > RP_UNITS_FRACTIONS)
        return rp_fail(RP_ERROR_ARGUMENT, "expected units, got %d", (int)units);
    const frame_input *frame = NULL;
    RP_TRY(find_frame(model, input, &frame));
    if (frame->has_moving_crop != (crop != NULL))
        return rp_fail(RP_ERROR_ARGUMENT, crop ? "the frame's crop is fixed, so give none"
                                               : "the frame's crop moves, so give that of the run");
    crop = crop ? crop : frame->crop;
    RP_TRY(check_crop(crop));

    rp_sample_axis axes[2];
    rp_sample_place(&frame->params, crop, frame->sizes, axes);
    for (size_t n = 0; n < count; n++) {
        float *item = items + 2 * corners * n;
        for (size_t corner = 0; corner < corners; corner++)
            map_point(frame, axes, units, item + 2 * corner);
        // Along a reversed axis, the two edges of a box have changed places.
        for (int i = 0; corners == 2 && i < 2; i++) {
            if (frame->params.reversed_axes >> !i & 1) {
                float edge = item[i];
                item[i] = item[i + 2];
                item[i + 2] = edge;
            }
        }
    }
    return RP_OK;
}

rp_status rp_frame_map_points(const rp_model *model, const char *input, const float *crop,
                              rp_units units, float *points, size_t count)
{
    return map_back(model, input, crop, units, points, count, 1);
}

rp_status rp_frame_map_boxes(const rp_model *model, const char *input, const float *crop,
                             rp_units units, float *boxes, size_t count)
{
    return map_back(model, input, crop, units, boxes, count, 2);
}
