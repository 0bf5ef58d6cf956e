// Pictures as tensors: layout, size, channel order and scale.
#include <math.h>
#include <string.h>

#include "formats/formats.h"
#include "redpoll/redpoll.h"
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

static float *floats_of(const number_list *list)
{
    float *floats = scratch_alloc(MAX_CHANNELS, sizeof *floats);
    for (size_t i = 0; i < list->count; i++)
        floats[i] = (float)list->values[i];
    return floats;
}

rp_frame_options frame_options_of(const file_settings *settings)
{
    rp_frame_options options = {
        sizeof options,
        .turn = settings->turn,
        .mirror = settings->mirror,
        .fit = settings->fit,
        .bgr = settings->bgr,
        .mean = floats_of(&settings->mean),
        .mean_count = settings->mean.count,
        .std = floats_of(&settings->std),
        .std_count = settings->std.count,
        .padding = floats_of(&settings->padding),
        .padding_count = settings->padding.count,
    };
    memcpy(options.crop, floats_of(&settings->crop), sizeof options.crop);
    return options;
}

// Makes a model that takes the frame, and only passes on what the port would be given.
static rp_status create_converter(const rp_port *port, const rp_frame_options *options,
                                  rp_model **out_model)
{
    rp_network *network;
    rp_model *identity = NULL;
    rp_status status = rp_network_create(RP_LAYOUT_NCHW, &network);
    if (status == RP_OK) {
        rp_term input = rp_network_input(network, "picture", port->dtype, port->rank, port->shape);
        rp_network_output(network, "tensor", input);
        status = rp_network_build(network, &identity);
    }
    if (status == RP_OK)
        status = rp_model_with_frame(identity, options, out_model);
    rp_model_release(identity);
    rp_network_release(network);
    return status;
}

// Returns a byte for each pixel, or NULL if any has colour, transparency or more than 8 bits. Such
// a grey stays exact, where weighing its equal red, green and blue would round.
static uint8_t *as_grey(const image *picture)
{
    size_t count = picture->width * picture->height;
    uint8_t *levels = scratch_alloc(count, 1);
    for (size_t i = 0; i < count; i++) {
        const uint16_t *rgba = picture->samples + 4 * i;
        if (rgba[0] != rgba[1] || rgba[0] != rgba[2] || rgba[3] != SAMPLE_MAX ||
            rgba[0] % SAMPLES_PER_LEVEL)
            return NULL;
        levels[i] = (uint8_t)(rgba[0] / SAMPLES_PER_LEVEL);
    }
    return levels;
}

static rp_status wrap_pixels(const image *picture, uint8_t *grey, rp_tensor **out_tensor)
{
    rp_dtype dtype = grey ? RP_UINT8 : RP_UINT16;
    size_t count = (grey ? 1 : 4) * picture->width * picture->height;
    return rp_tensor_wrap(dtype, 1, &(int64_t){(int64_t)count},
                          grey ? (void *)grey : picture->samples, count * rp_dtype_size(dtype),
                          out_tensor);
}

// The picture goes through the library as a frame does. That is done on the CPU, and apart from the
// model, so that each picture may have its own size and every device is given the same tensor.
static const char *convert(const image *picture, const rp_port *port, rp_frame_options options,
                           rp_tensor **out_tensor)
{
    uint8_t *grey = as_grey(picture);
    options.format = grey ? RP_FRAME_GREY : RP_FRAME_RGBA16;
    options.width = (uint32_t)picture->width;
    options.height = (uint32_t)picture->height;
    options.antialias = true;
    options.scale = is_float(port->dtype) || !(port->scale > 0) ? 0 : port->scale;
    options.zero_point = port->zero_point;
    rp_session_options on_cpu = {sizeof on_cpu, .device = "cpu", .threads = 1};
    rp_model *model = NULL;
    rp_session *session = NULL;
    rp_tensor *pixels = NULL;
    bool is_done = create_converter(port, &options, &model) == RP_OK &&
                   rp_session_create(model, &on_cpu, &session) == RP_OK &&
                   wrap_pixels(picture, grey, &pixels) == RP_OK &&
                   rp_session_set_input(session, NULL, pixels) == RP_OK &&
                   rp_session_run(session) == RP_OK;
    const char *problem = is_done ? NULL : format("%s", rp_last_error());
    *out_tensor = is_done ? rp_tensor_retain(rp_session_get_output(session, 0)) : NULL;
    rp_session_release(session);
    rp_tensor_release(pixels);
    rp_model_release(model);
    return problem;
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
    int64_t declared = port->shape[axes.channel_axis];
    size_t channels = declared < 0 ? 3 : (size_t)declared;
    file_settings settled = *settings;
    if ((problem = add_metadata(port, channels, &settled)) ||
        (problem = check_count("--mean", &settings->mean, channels)) ||
        (problem = check_count("--std", &settings->std, channels)))
        return problem;
    if (channels < 4)
        warn_of_transparency(&picture);

    rp_frame_options options = frame_options_of(&settled);
    options.channel_axis =
        axes.channel_axis > axes.height_axis ? RP_CHANNEL_AXIS_LAST : RP_CHANNEL_AXIS_FIRST;
    return convert(&picture, port, options, out_tensor);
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
