#include "model/frame/levels.h"

#include "base/dtype.h"
#include "base/error.h"
#include "base/numbers.h"

enum {
    WHITE = UINT8_MAX,
    // Video range has black at 16, and spans so many steps of luma and of chroma.
    VIDEO_BLACK = 16,
    VIDEO_LUMA_STEPS = 219,
    VIDEO_CHROMA_STEPS = 224,
    ALPHA = 3,
};

// The shares of red, green and blue in luma.
static const double luma_shares[][3] = {
    [RP_COLOUR_BT601] = {0.299, 0.587, 0.114},
    [RP_COLOUR_BT709] = {0.2126, 0.7152, 0.0722},
};

rp_status rp_frame_describe_levels(const rp_frame_options *options, const rp_frame_buffer *buffer,
                                   rp_sample_params *params)
{
    if ((size_t)options->colour_space >= RP_COUNT_OF(luma_shares))
        return rp_fail(RP_ERROR_ARGUMENT, "expected a colour space, got %d",
                       (int)options->colour_space);
    if ((size_t)options->range > RP_RANGE_FULL)
        return rp_fail(RP_ERROR_ARGUMENT, "expected a colour range, got %d", (int)options->range);
    bool is_video = options->range == RP_RANGE_VIDEO ||
                    (options->range == RP_RANGE_USUAL && buffer->chroma.shape.rank);
    double unit = buffer->dtype == RP_UINT16 ? (double)UINT16_MAX / WHITE : 1;
    params->black = (float)(is_video ? VIDEO_BLACK * unit : 0);
    params->gain = (float)((is_video ? (double)WHITE / VIDEO_LUMA_STEPS : 1) / unit);

    const double *share = luma_shares[options->colour_space];
    double span = 2 * (is_video ? (double)WHITE / VIDEO_CHROMA_STEPS : 1);
    double red = span * (1 - share[0]), blue = span * (1 - share[2]);
    params->red_by_v = (float)red;
    params->blue_by_u = (float)blue;
    params->green_by_u = (float)(-blue * share[2] / share[1]);
    params->green_by_v = (float)(-red * share[0] / share[1]);
    return RP_OK;
}

static rp_status check_list(const char *what, const float *values, size_t count, size_t channels,
                            bool allows_zero)
{
    if (count > 1 && count != channels)
        return rp_fail(RP_ERROR_ARGUMENT, "the %s has %zu values, but the input has %zu channel%s",
                       what, count, channels, channels == 1 ? "" : "s");
    if (count && !values)
        return rp_fail(RP_ERROR_ARGUMENT, "the %s is NULL", what);
    for (size_t i = 0; i < count; i++) {
        if (!isfinite(values[i]) || (values[i] == 0 && !allows_zero))
            return rp_fail(RP_ERROR_ARGUMENT, "the %s cannot be %g", what, values[i]);
    }
    return RP_OK;
}

static double value_for(const float *values, size_t count, size_t channel, double usual)
{
    return count ? values[count == 1 ? 0 : channel] : usual;
}

// A scale of 1 / 127.5, with a mean and a deviation of 127.5, puts every level next to a tie, and
// only the scale's last digits decide which side. If the factor rounded to exactly 1, ties to even
// would merge the levels in pairs.
static float narrow_factor(double factor)
{
    int exponent;
    float narrow = (float)factor;
    bool makes_ties = narrow != factor && fabsf(frexpf(narrow, &exponent)) == 0.5F;
    return makes_ties ? nextafterf(narrow, factor > narrow ? INFINITY : -INFINITY) : narrow;
}

static void normalise(const rp_frame_options *options, rp_dtype dtype, size_t index,
                      rp_sample_channel *channel)
{
    bool quantises = options->scale > 0;
    bool is_real = quantises || rp_dtype_is_float(dtype) || dtype == RP_BOOL;
    double usual_mean = !is_real && dtype == RP_INT8 ? -INT8_MIN : 0;
    double std = value_for(options->std, options->std_count, index, is_real ? WHITE : 1);
    channel->padding = (float)value_for(options->padding, options->padding_count, index, 0);
    channel->mean = (float)value_for(options->mean, options->mean_count, index, usual_mean);
    channel->scale = quantises ? narrow_factor(1 / (std * options->scale)) : (float)(1 / std);
}

rp_status rp_frame_settle_normalisation(rp_frame_options *options, const rp_port *port)
{
    bool is_float = rp_dtype_is_float(port->dtype);
    if (options->scale != 0 && (is_float || !isnormal(options->scale) || options->scale < 0))
        return rp_fail(RP_ERROR_ARGUMENT, "an input of %s cannot have the scale %g",
                       rp_dtype_name(port->dtype), options->scale);
    if (options->scale == 0) {
        options->scale = port->scale;
        options->zero_point = port->zero_point;
    }
    // Integers with no scale stand for no real values, so the metadata does not apply to them.
    if (!options->mean_count && !options->std_count && (is_float || options->scale > 0)) {
        options->mean = port->mean;
        options->std = port->deviation;
        options->mean_count = options->std_count = port->normalisation_count;
    }
    if (is_float || !(options->scale > 0) || (!options->mean_count && !options->std_count)) {
        options->scale = 0;
        options->zero_point = 0;
    }
    return RP_OK;
}

rp_status rp_frame_describe_channels(const rp_frame_options *options, rp_dtype dtype, size_t count,
                                     rp_frame_buffer *buffer, rp_sample_channel *out_channels)
{
    RP_TRY(check_list("mean", options->mean, options->mean_count, count, true));
    RP_TRY(check_list("std", options->std, options->std_count, count, false));
    RP_TRY(check_list("padding", options->padding, options->padding_count, count, true));

    int64_t *components = &buffer->pixels.shape.dims[2];
    if (count == 1)
        buffer->chroma = (rp_view){0};
    if (count <= ALPHA)
        *components = RP_MIN(*components, ALPHA);
    bool is_grey = *components == 1 && !buffer->chroma.shape.rank;
    bool swaps = buffer->has_blue_first != (options->bgr && count > 1);
    for (size_t c = 0; c < count; c++) {
        rp_sample_channel *channel = &out_channels[c];
        *channel = (rp_sample_channel){0};
        normalise(options, dtype, c, channel);
        if (c == ALPHA && *components > ALPHA) {
            channel->mix[ALPHA] = 1;
        } else if (c == ALPHA) { // The frame is opaque.
            channel->mean -= WHITE;
            channel->padding -= WHITE;
        } else if (is_grey) {
            channel->mix[0] = 1;
        } else if (count == 1) {
            for (int k = 0; k < 3; k++)
                channel->mix[swaps ? 2 - k : k] = (float)luma_shares[options->colour_space][k];
        } else {
            channel->mix[swaps ? 2 - c : c] = 1;
        }
    }
    return RP_OK;
}
