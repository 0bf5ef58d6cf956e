// Pictures as tensors: layout, size, channel order and scale.
#include <math.h>
#include <string.h>

#include "formats/formats.h"
#include "support/console.h"
#include "support/tensors.h"

// The roles of a tensor's axes. Any axis before these is a batch of one.
typedef struct layout {
    size_t channel_axis;
    size_t height_axis; // The width follows it.
    size_t channels;
    size_t height;
    size_t width;
} layout;

static bool could_be_channels(int64_t dim)
{
    return dim == 1 || dim == 3 || dim == 4;
}

static const char *find_axes(size_t rank, const int64_t *shape, bool prefer_last, layout *axes)
{
    const char *problem = format("a picture is one batch of 1, 3 or 4 channels, first or last, but "
                                 "the tensor's shape is %s",
                                 shape_text(rank, shape));
    if (rank != 3 && (rank != 4 || shape[0] > 1 || shape[0] == 0))
        return problem;
    size_t front = rank - 3, back = rank - 1;
    bool first = could_be_channels(shape[front]), last = could_be_channels(shape[back]);
    if (!first && !last) {
        first = shape[front] < 0;
        last = shape[back] < 0;
    }
    if (!first && !last)
        return problem;
    last = last && (!first || prefer_last);
    *axes = (layout){.channel_axis = last ? back : front, .height_axis = last ? front : front + 1};
    return NULL;
}

static void take_sizes(layout *axes, const int64_t *shape)
{
    axes->channels = (size_t)shape[axes->channel_axis];
    axes->height = (size_t)shape[axes->height_axis];
    axes->width = (size_t)shape[axes->height_axis + 1];
}

static size_t element_index(const layout *axes, size_t pixel, size_t channel)
{
    return axes->channel_axis > axes->height_axis ? pixel * axes->channels + channel
                                                  : channel * axes->width * axes->height + pixel;
}

// Returns the place in an RGBA pixel of a tensor's channel.
static size_t colour_of(const layout *axes, const file_settings *settings, size_t channel)
{
    return settings->bgr && axes->channels >= 3 && channel < 3 ? 2 - channel : channel;
}

// Returns the values that stand for black and white, unless the user says otherwise.
static number_list default_range(rp_dtype dtype)
{
    if (dtype == RP_INT8)
        return (number_list){2, {INT8_MIN, INT8_MAX}};
    return (number_list){2, {0, is_float(dtype) || dtype == RP_BOOL ? 1 : UINT8_MAX}};
}

static double value_for(const number_list *list, size_t channel, double fallback)
{
    return list->count ? list->values[list->count == 1 ? 0 : channel] : fallback;
}

static const char *check_count(const char *option, const number_list *list, size_t channels)
{
    if (list->count <= 1 || list->count == channels)
        return NULL;
    return format("%s has %zu values, but the input has %zu channel%s", option, list->count,
                  channels, channels == 1 ? "" : "s");
}

static void warn_of_transparency(const image *picture)
{
    for (size_t i = 0; i < picture->width * picture->height; i++) {
        if (picture->samples[4 * i + 3] != SAMPLE_MAX) {
            warning("the picture is partly transparent, and the model takes no alpha: it sees the "
                    "colours that are stored there");
            return;
        }
    }
}

static double luma(const float *rgb)
{
    return 0.299 * rgb[0] + 0.587 * rgb[1] + 0.114 * rgb[2];
}

static void normalise(const float *pixels, const layout *axes, const file_settings *settings,
                      const rp_port *port, float *values)
{
    // For a quantised input, --mean and --std give the real values that its integers stand for.
    bool quantised = port->scale > 0 && (settings->mean.count || settings->std.count);
    number_list range = default_range(quantised ? RP_FLOAT32 : port->dtype);
    double default_std = UINT8_MAX / (range.values[1] - range.values[0]);
    for (size_t channel = 0; channel < axes->channels; channel++) {
        double mean = value_for(&settings->mean, channel, -range.values[0]);
        double std = value_for(&settings->std, channel, default_std);
        size_t colour = colour_of(axes, settings, channel);
        for (size_t i = 0; i < axes->width * axes->height; i++) {
            const float *rgba = pixels + 4 * i;
            double level = axes->channels == 1 ? luma(rgba) : rgba[colour];
            double value = (level - mean) / std;
            value = quantised ? value / port->scale + port->zero_point : value;
            values[element_index(axes, i, channel)] =
                (float)(is_float(port->dtype) ? value : rint(value));
        }
    }
}

// Gives the settings with the normalisation in the port's metadata, unless the user has given any.
// Integers with no scale stand for no real values, so they stay the pixels' own levels.
static const char *add_metadata(const rp_port *port, size_t channels, file_settings *settings)
{
    size_t count = port->normalisation_count;
    if (!count || settings->mean.count || settings->std.count ||
        !(is_float(port->dtype) || port->scale > 0))
        return NULL;
    if (count > 1 && count != channels)
        return format("the model's metadata has %zu means, but the input has %zu channel%s: give "
                      "--mean and --std",
                      count, channels, channels == 1 ? "" : "s");
    settings->mean.count = settings->std.count = count;
    for (size_t i = 0; i < count; i++) {
        settings->mean.values[i] = port->mean[i];
        settings->std.values[i] = port->deviation[i];
    }
    return NULL;
}

// Open dimensions take the picture's own size.
static void settle_sizes(const rp_port *port, const image *picture, layout *axes, int64_t *shape)
{
    int64_t own[RP_MAX_RANK] = {1};
    own[axes->channel_axis] = 3;
    own[axes->height_axis] = (int64_t)picture->height;
    own[axes->height_axis + 1] = (int64_t)picture->width;
    for (size_t axis = 0; axis < port->rank; axis++)
        shape[axis] = port->shape[axis] < 0 ? own[axis] : port->shape[axis];
    take_sizes(axes, shape);
}

const char *read_picture(bytes file, const rp_port *port, const file_settings *settings,
                         rp_tensor **out_tensor)
{
    if (!port->has_shape)
        return "the model does not say what shape a picture should have: give it with --shape";
    layout axes = {0};
    image picture;
    const char *problem = find_axes(port->rank, port->shape, settings->prefer_channels_last, &axes);
    if (!problem && axes.channel_axis == 0 && port->shape[0] < 0)
        return format("the first axis of %s could be the channels or a batch of grey pictures: "
                      "give the shape with --shape",
                      port_shape_text(port));
    if (problem || (problem = image_decode(file, &picture)))
        return problem;
    int64_t shape[RP_MAX_RANK] = {0};
    settle_sizes(port, &picture, &axes, shape);
    file_settings settled = *settings;
    if ((problem = add_metadata(port, axes.channels, &settled)) ||
        (problem = check_count("--mean", &settings->mean, axes.channels)) ||
        (problem = check_count("--std", &settings->std, axes.channels)))
        return problem;
    if (axes.channels < 4)
        warn_of_transparency(&picture);

    rp_tensor *reals;
    if (rp_tensor_create(RP_FLOAT32, port->rank, shape, &reals) != RP_OK)
        return format("%s", rp_last_error());
    normalise(image_resample(&picture, axes.width, axes.height), &axes, &settled, port,
              rp_tensor_data(reals));
    if (rp_tensor_convert(reals, port->dtype, out_tensor) != RP_OK)
        problem = format("%s", rp_last_error());
    rp_tensor_release(reals);
    return problem;
}

static void take_samples(const saved_output *output, const layout *axes, uint8_t *samples)
{
    const rp_tensor *tensor = output->tensor;
    const file_settings *settings = output->settings;
    number_list range = settings->output_range.count ? settings->output_range
                                                     : default_range(rp_tensor_dtype(tensor));
    double low = range.values[0], high = range.values[1];
    rp_tensor *doubles = as_doubles(tensor);
    const double *values = rp_tensor_data(doubles);
    size_t count = rp_tensor_element_count(tensor), far_outside = 0;
    for (size_t i = 0; i < count; i++) {
        size_t channel = colour_of(axes, settings, i % axes->channels);
        double share =
            (values[element_index(axes, i / axes->channels, channel)] - low) / (high - low);
        far_outside += !(share > -0.5 && share < 1.5);
        samples[i] = (uint8_t)rint(UINT8_MAX * fmin(fmax(share, 0), 1));
    }
    rp_tensor_release(doubles);
    if (far_outside > count / 10)
        warning("%zu%% of the values of '%s' lie far outside %g..%g: give their range with "
                "--output-range",
                100 * far_outside / count, output->name, low, high);
}

const char *write_picture(FILE *stream, const saved_output *output)
{
    const rp_tensor *tensor = output->tensor;
    // A matrix is a grey picture.
    int64_t shape[RP_MAX_RANK + 1] = {1};
    size_t rank = rp_tensor_rank(tensor), added = rank == 2;
    memcpy(shape + added, rp_tensor_shape(tensor), rank * sizeof *shape);
    layout axes = {0};
    const char *problem =
        find_axes(rank + added, shape, output->settings->prefer_channels_last && !added, &axes);
    if (problem)
        return problem;
    take_sizes(&axes, shape);
    if (!axes.width || !axes.height || axes.width > INT32_MAX || axes.height > INT32_MAX)
        return format("a picture cannot have %zux%zu pixels", axes.width, axes.height);

    bitmap picture = {axes.width, axes.height, axes.channels,
                      scratch_alloc(rp_tensor_element_count(tensor), 1)};
    take_samples(output, &axes, picture.samples);
    return output->format->encode(stream, &picture);
}
