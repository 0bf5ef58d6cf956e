// Convolutions and matrix products.
//
// With bytes in and out, they run in integers. Quantised weights for a float input are taken as the
// real numbers that they stand for, which is more exact than quantising that input, as TFLite does.
#include "base/dtype.h"
#include "base/numbers.h"
#include "model/tflite/operators.h"

static const size_t no_input = SIZE_MAX;

// Where an operator has its operands.
typedef struct product {
    size_t input, weights, bias;
    int channel_axis; // The channels' axis in the weights as stored. It may count from the end.
    int activation;
} product;

static bool is_integer_product(const rp_tflite_call *call, const product *p)
{
    const rp_tflite_tensor *input = rp_tflite_input_tensor(call, p->input);
    return rp_tflite_is_quantised_byte(input) && input->scales.count == 1 &&
           rp_tflite_is_quantised_byte(rp_tflite_input_tensor(call, p->weights)) &&
           rp_tflite_is_quantised_byte(rp_tflite_output_tensor(call, 0));
}

static rp_view flattened(rp_builder *b, rp_view x)
{
    return rp_build_reshape(b, x, RP_SHAPE(rp_view_count(&x)));
}

// Returns one scale for each output channel, or one for all.
static rp_view weight_scales(const rp_tflite_call *call, const product *p)
{
    const rp_tflite_tensor *weights = rp_tflite_input_tensor(call, p->weights);
    rp_require(call->b, weights->scales.count > 0,
               "its input is quantised, but its weights are not");
    rp_require(call->b,
               weights->scales.count == 1 ||
                   weights->channel_axis == rp_axis(call->b, p->channel_axis, weights->shape.rank),
               "its weights have scales along axis %d, which is not that of the output's channels",
               weights->channel_axis);
    return flattened(call->b, rp_tflite_scales(call->b, weights));
}

// Returns the factors that take the sums to the output's scale.
static rp_view output_factors(const rp_tflite_call *call, const product *p)
{
    rp_builder *b = call->b;
    rp_view factors = rp_build_cast(b, weight_scales(call, p), RP_FLOAT64);
    factors = rp_times(b, factors, rp_tflite_scale(rp_tflite_input_tensor(call, p->input)));
    return rp_over(b, factors, rp_tflite_scale(rp_tflite_output_tensor(call, 0)));
}

static rp_quantisation quantisation_of(const rp_tflite_call *call, const product *p,
                                       rp_rounding rounding)
{
    rp_builder *b = call->b;
    const rp_tflite_tensor *output = rp_tflite_output_tensor(call, 0);
    rp_quantisation q = {.output_dtype = output->dtype, .rounding = rounding, .has_range = true};
    q.input_zero = rp_tflite_zero_points(b, rp_tflite_input_tensor(call, p->input));
    q.weight_zero =
        flattened(b, rp_tflite_zero_points(b, rp_tflite_input_tensor(call, p->weights)));
    q.bias = rp_tflite_stored(call, p->bias);
    q.scale = output_factors(call, p);
    q.output_zero = rp_build_integer(b, RP_INT32, rp_tflite_zero_point(output));
    rp_tflite_output_range(call, p->activation, &q.output_min, &q.output_max);
    return q;
}

// Whether the sums are of whole numbers, and finish_real() puts the weights' scales on them.
static bool scales_sums(const rp_tflite_call *call, const product *p)
{
    return rp_tflite_input_tensor(call, p->weights)->scales.count &&
           rp_tflite_input_tensor(call, p->input)->scales.count;
}

// Under a float input, quantised weights get their scales. As whole numbers they would ask for
// exact sums, and lose the fastest algorithms.
static rp_view float_weights(const rp_tflite_call *call, const product *p)
{
    const rp_tflite_tensor *weights = rp_tflite_input_tensor(call, p->weights);
    if (weights->block_scales)
        return rp_tflite_real(call, p->weights);
    if (!weights->scales.count)
        return rp_tflite_weights(call, p->weights);
    if (scales_sums(call, p))
        return rp_tflite_centred(call, p->weights, RP_FLOAT32);
    if (rp_tflite_has_zero_point(weights) || rp_tflite_is_coded_matrix(weights))
        return rp_tflite_real(call, p->weights);
    // The scales come first to make the result a float, which spares a cast of all the weights.
    return rp_mul(call->b, rp_tflite_scales(call->b, weights), rp_tflite_stored(call, p->weights));
}

// With a quantised input, the bias is in the steps of the sums, whatever scale the file gives it.
static rp_view real_bias(const rp_tflite_call *call, const product *p)
{
    rp_builder *b = call->b;
    const rp_tflite_tensor *input = rp_tflite_input_tensor(call, p->input);
    rp_view bias = rp_tflite_stored(call, p->bias);
    if (!bias.value || !input->scales.count || rp_dtype_is_float(rp_build_dtype(b, bias)))
        return rp_tflite_real(call, p->bias);
    return rp_mul(b, rp_as_float(b, flattened(b, bias)),
                  rp_times(b, weight_scales(call, p), rp_tflite_scale(input)));
}

static void finish_real(const rp_tflite_call *call, const product *p, rp_view sums)
{
    rp_builder *b = call->b;
    if (scales_sums(call, p))
        sums = rp_mul(b, sums, weight_scales(call, p));
    rp_view bias = real_bias(call, p);
    if (bias.value)
        sums = rp_add(b, sums, flattened(b, bias));
    rp_tflite_set_real(call, 0, rp_tflite_activate(b, sums, p->activation));
}

// Requantises sums of `depth` products of bytes, which are whole numbers held in floats.
static void finish_integers(const rp_tflite_call *call, const product *p, rp_view sums,
                            int64_t depth)
{
    rp_builder *b = call->b;
    rp_quantisation q = quantisation_of(call, p, RP_ROUNDING_FIXED_POINT);
    sums = rp_build_cast(b, sums, RP_INT64);
    if (!rp_quantisation_fits_int32(b, &q, depth)) {
        rp_tflite_set_stored(call, 0, rp_build_requantise(b, sums, &q));
        return;
    }
    if (q.bias.value)
        sums = rp_add(b, sums, q.bias);
    rp_tflite_set_centred(call, rp_tflite_rescale(b, sums, q.scale), p->activation);
}

// How one kind of convolution is stored. A field is a position in its table of options.
typedef struct conv_fields {
    int rank;                                 // The number of spatial axes.
    int stride_fields[3], dilation_fields[3]; // Each has one for each of those axes, in order.
    int activation_field;
    int channel_axis; // The axis of the weights that has the output's channels.
} conv_fields;

enum {
    CONV_2D,
    DEPTHWISE_CONV_2D,
    CONV_3D
};

static const conv_fields conv_kinds[] = {
    [CONV_2D] = {.rank = 2,
                 .stride_fields = {2, 1},
                 .dilation_fields = {5, 4},
                 .activation_field = 3,
                 .channel_axis = 0},
    [DEPTHWISE_CONV_2D] = {.rank = 2,
                           .stride_fields = {2, 1},
                           .dilation_fields = {6, 5},
                           .activation_field = 4,
                           .channel_axis = 3},
    [CONV_3D] = {.rank = 3,
                 .stride_fields = {1, 3, 2},
                 .dilation_fields = {5, 7, 6},
                 .activation_field = 4,
                 .channel_axis = 4},
};

static rp_windows conv_windows(const rp_tflite_call *call, const conv_fields *fields, rp_view x,
                               rp_view filters)
{
    rp_windows windows = {.rank = fields->rank};
    for (int i = 0; i < fields->rank; i++) {
        windows.axes[i] = (rp_window_axis){
            rp_dim(filters, 1 + i), rp_tflite_int_option(call, fields->stride_fields[i], 0),
            rp_tflite_int_option(call, fields->dilation_fields[i], 1)};
        rp_tflite_pad_window(call, &windows.axes[i], rp_dim(x, 1 + i));
    }
    return windows;
}

// Models of sound store time as the height of an image that is one pixel wide. The kernels work
// along a row, so such an image is turned on its side, which moves no data.
static rp_view convolve_integers(rp_builder *b, rp_windows windows, int64_t groups, rp_view x,
                                 rp_view filters, const rp_quantisation *q)
{
    int height_axis = rp_dim(x, 2) == 1 && rp_dim(filters, 2) == 1 ? 2 : 1;
    if (height_axis == 2)
        windows = (rp_windows){2, {windows.axes[1], windows.axes[0]}};
    rp_view y = rp_build_quantised_conv(b, (rp_conv_params){rp_windows_plane(&windows), groups},
                                        rp_move_axis(b, x, 1, height_axis),
                                        rp_move_axis(b, filters, 1, height_axis), q);
    return rp_move_axis(b, y, height_axis, 1);
}

static void convolve(const rp_tflite_call *call)
{
    rp_builder *b = call->b;
    const conv_fields *fields = &conv_kinds[call->variant];
    product p = {.input = 0,
                 .weights = 1,
                 .bias = 2,
                 .channel_axis = fields->channel_axis,
                 .activation = rp_tflite_byte_option(call, fields->activation_field)};
    bool is_integer = is_integer_product(call, &p) && fields->rank == 2;
    rp_view x = is_integer ? rp_tflite_stored(call, p.input) : rp_tflite_real(call, p.input);
    rp_view filters = is_integer ? rp_tflite_stored(call, p.weights) : float_weights(call, &p);
    int rank = fields->rank + 2;
    if (!rp_require_rank(b, x, rank, rank, "the input") ||
        !rp_require_rank(b, filters, rank, rank, "the filter"))
        return;

    // The filters become [O, taps..., C / groups]. A depthwise filter is stored as [1, KH, KW, O].
    filters = rp_move_axis(b, filters, fields->channel_axis, 0);
    if (call->variant == DEPTHWISE_CONV_2D)
        filters = rp_move_axis(b, filters, 1, 3);
    int64_t groups = rp_dim(x, -1) / RP_MAX(rp_dim(filters, -1), 1);
    rp_windows windows = conv_windows(call, fields, x, filters);

    if (is_integer) {
        rp_quantisation q = quantisation_of(call, &p, RP_ROUNDING_FIXED_POINT);
        rp_tflite_set_stored(call, 0, convolve_integers(b, windows, groups, x, filters, &q));
    } else if (rp_build_ok(b)) {
        finish_real(call, &p, rp_convolve(b, &windows, groups, x, filters, RP_NO_VIEW));
    }
}

// `windows` are those of the conv that this one undoes.
static void convolve_transposed(const rp_tflite_call *call, const product *p,
                                const rp_windows *windows)
{
    rp_builder *b = call->b;
    bool is_integer = is_integer_product(call, p);
    rp_view x = is_integer ? rp_tflite_stored(call, p->input) : rp_tflite_real(call, p->input);
    rp_view filters = is_integer ? rp_tflite_stored(call, p->weights) : float_weights(call, p);
    filters = rp_move_axis(b, rp_move_axis(b, filters, 3, 0), 1, 3);
    rp_conv_params params = {rp_windows_plane(windows), 1};
    if (is_integer) {
        rp_quantisation q = quantisation_of(call, p, RP_ROUNDING_FIXED_POINT);
        rp_tflite_set_stored(call, 0,
                             rp_build_quantised_conv_transposed(b, params, x, filters, &q));
    } else {
        finish_real(call, p, rp_build_conv_transposed(b, params, x, filters, RP_NO_VIEW));
    }
}

static void transpose_conv(const rp_tflite_call *call)
{
    enum {
        PADDING,
        STRIDE_W,
        STRIDE_H,
        ACTIVATION
    };

    rp_builder *b = call->b;
    product p = {.input = 2,
                 .weights = 1,
                 .bias = 3,
                 .channel_axis = 0,
                 .activation = rp_tflite_byte_option(call, ACTIVATION)};
    rp_shape shape = rp_tflite_shape_input(call, 0);
    rp_view x = rp_tflite_weights(call, p.input);
    rp_view filters = rp_tflite_weights(call, p.weights);
    rp_require(
        b, shape.rank == 4 && shape.dims[0] == rp_dim(x, 0) && shape.dims[3] == rp_dim(filters, 0),
        "the output shape %s does not fit the input and the filter", rp_shape_text(&shape).text);

    rp_windows windows = {.rank = 2};
    for (int i = 0; i < 2 && rp_require(b, rp_dim(x, 1 + i) <= INT32_MAX, "the input is too large");
         i++) {
        rp_window_axis *axis = &windows.axes[i];
        *axis = (rp_window_axis){rp_dim(filters, 1 + i),
                                 rp_tflite_int_option(call, STRIDE_H - i, 0), 1};
        rp_tflite_pad_window(call, axis, shape.dims[1 + i]);
        axis->pad_after = (rp_dim(x, 1 + i) - 1) * axis->stride + axis->size - axis->pad_before -
                          shape.dims[1 + i];
    }
    convolve_transposed(call, &p, &windows);
}

// This operator is MediaPipe's. Its options are a C struct, and it works out its own output's size.
static void transpose_conv_with_bias(const rp_tflite_call *call)
{
    enum {
        PADDING,
        STRIDE_W,
        STRIDE_H,
        FIELD_COUNT
    };
    enum {
        PADDING_SAME = 1
    };

    rp_flat_vector options = call->node->custom_options;
    options.count /= sizeof(int32_t);
    if (!rp_require(call->b,
                    options.count >= FIELD_COUNT && rp_tflite_index(options, STRIDE_W) > 0 &&
                        rp_tflite_index(options, STRIDE_H) > 0,
                    "its options lack the strides"))
        return;

    product p = {
        .input = 0, .weights = 1, .bias = 2, .channel_axis = 0, .activation = RP_TFLITE_LINEAR};
    rp_view x = rp_tflite_weights(call, p.input);
    rp_view filters = rp_tflite_weights(call, p.weights);
    rp_windows windows = {.rank = 2};
    for (int i = 0; i < 2; i++) {
        int64_t size = rp_dim(filters, 1 + i);
        int64_t stride = rp_tflite_index(options, (size_t)(STRIDE_H - i));
        int64_t total = rp_tflite_index(options, PADDING) == PADDING_SAME
                            ? RP_MAX(size - (rp_dim(x, 1 + i) - 1) % stride - 1, 0)
                            : 0;
        windows.axes[i] = (rp_window_axis){size, stride, 1, total / 2, total - total / 2};
    }
    convolve_transposed(call, &p, &windows);
}

// Old converters stored uint8 weights with their top bit flipped, in tiles of 4 rows by 16 columns.
// `centred` has the bytes as they lie, less the zero point of 128.
static rp_view unshuffle(const rp_tflite_call *call, rp_view centred)
{
    rp_builder *b = call->b;
    const rp_tflite_tensor *weights = rp_tflite_input_tensor(call, 1);
    rp_require(b,
               weights->dtype == RP_UINT8 && rp_tflite_zero_point(weights) == 128 &&
                   rp_tflite_input_tensor(call, 0)->scales.count &&
                   rp_tflite_output_tensor(call, 0)->dtype == RP_INT16,
               "shuffled weights must be uint8 about 128, and give int16");
    rp_view tiles =
        rp_select(b, rp_below(b, centred, 0), rp_plus(b, centred, 128), rp_plus(b, centred, -128));
    tiles = rp_build_reshape(b, tiles,
                             RP_SHAPE(rp_dim(centred, 0) / 4, rp_dim(centred, 1) / 16, 4, 16));
    return rp_build_reshape(b, rp_move_axis(b, tiles, 2, 1), centred.shape);
}

static void fully_connected(const rp_tflite_call *call)
{
    enum {
        ACTIVATION,
        WEIGHTS_FORMAT,
        KEEPS_RANK
    };

    rp_builder *b = call->b;
    product p = {.input = 0,
                 .weights = 1,
                 .bias = 2,
                 .channel_axis = 0,
                 .activation = rp_tflite_byte_option(call, ACTIVATION)};
    bool is_integer = is_integer_product(call, &p);
    rp_view x = is_integer ? rp_tflite_stored(call, p.input) : rp_tflite_real(call, p.input);
    rp_view weights = is_integer ? rp_tflite_stored(call, p.weights) : float_weights(call, &p);
    if (rp_tflite_byte_option(call, WEIGHTS_FORMAT))
        weights = unshuffle(call, weights);
    rp_require_rank(b, weights, 2, 2, "the weights");

    int64_t depth = rp_dim(weights, 1);
    if (!rp_tflite_byte_option(call, KEEPS_RANK))
        x = rp_build_reshape(b, x, RP_SHAPE(rp_view_count(&x) / RP_MAX(depth, 1), depth));
    weights = rp_move_axis(b, weights, 0, 1);
    if (is_integer) {
        rp_quantisation q = quantisation_of(call, &p, RP_ROUNDING_FIXED_POINT_ONCE);
        rp_tflite_set_stored(call, 0, rp_build_quantised_matmul(b, x, weights, &q));
    } else {
        finish_real(call, &p, rp_build_matmul(b, x, weights));
    }
}

static rp_view transposed_if(const rp_tflite_call *call, int option, rp_view x)
{
    return rp_tflite_byte_option(call, option) ? rp_move_axis(call->b, x, -1, -2) : x;
}

static void batch_matmul(const rp_tflite_call *call)
{
    enum {
        TRANSPOSES_X,
        TRANSPOSES_Y
    };

    rp_builder *b = call->b;
    product p = {.input = 0,
                 .weights = 1,
                 .bias = no_input,
                 .channel_axis = rp_tflite_byte_option(call, TRANSPOSES_Y) ? -2 : -1,
                 .activation = RP_TFLITE_LINEAR};
    bool is_integer = is_integer_product(call, &p);
    rp_view x =
        is_integer ? rp_tflite_centred(call, p.input, RP_FLOAT32) : rp_tflite_real(call, p.input);
    rp_view y = transposed_if(call, TRANSPOSES_Y, float_weights(call, &p));
    rp_view sums = rp_build_matmul(b, transposed_if(call, TRANSPOSES_X, x), y);
    if (is_integer)
        finish_integers(call, &p, sums, rp_dim(y, -2));
    else
        finish_real(call, &p, sums);
}

static void transpose_conv_3d(const rp_tflite_call *call)
{
    rp_builder *b = call->b;
    const conv_fields *fields = &conv_kinds[CONV_3D];
    product p = {.input = 2,
                 .weights = 1,
                 .bias = 3,
                 .channel_axis = 3,
                 .activation = rp_tflite_byte_option(call, fields->activation_field)};
    rp_view result = {.shape = rp_tflite_shape_input(call, 0)};
    rp_view x = rp_tflite_real(call, p.input);
    rp_view filters = rp_move_axis(b, float_weights(call, &p), -1, 0);
    rp_require(b, result.shape.rank == 5 && rp_view_count(&x) <= INT32_MAX,
               "expected an output shape of 5 axes");
    if (!rp_require_rank(b, x, 5, 5, "the input") ||
        !rp_require_rank(b, filters, 5, 5, "the filter"))
        return;

    rp_windows windows = conv_windows(call, fields, result, filters);
    for (int i = 0; i < windows.rank && rp_build_ok(b); i++) {
        rp_window_axis *axis = &windows.axes[i];
        axis->pad_after = (rp_dim(x, 1 + i) - 1) * axis->stride + rp_window_extent(axis) -
                          axis->pad_before - rp_dim(result, 1 + i);
    }
    if (rp_build_ok(b))
        finish_real(call, &p, rp_convolve_transposed(b, &windows, 1, x, filters, RP_NO_VIEW));
}

const rp_tflite_operator rp_tflite_products[] = {
    {"BATCH_MATMUL", batch_matmul},
    {"CONV_2D", convolve, CONV_2D, .is_hybrid = true},
    {"CONV_3D", convolve, CONV_3D},
    {"CONV_3D_TRANSPOSE", transpose_conv_3d},
    {"Convolution2DTransposeBias", transpose_conv_with_bias},
    {"DEPTHWISE_CONV_2D", convolve, DEPTHWISE_CONV_2D, .is_hybrid = true},
    {"FULLY_CONNECTED", fully_connected, .is_hybrid = true},
    {"TRANSPOSE_CONV", transpose_conv},
    {0},
};
