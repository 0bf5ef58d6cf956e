// Convolutions and matrix products. With bytes in and out, plain convolutions and fully connected
// layers run in integers, and round each exact sum once.
#include <inttypes.h>

#include "base/dtype.h"
#include "base/numbers.h"
#include "model/armnn/layers.h"
#include "model/common/windows.h"

enum {
    INPUT,
    WEIGHTS,
    BIAS
};

typedef struct product {
    const rp_armnn_call *call;
    rp_view weights; // They are as stored, but the output's channels come first.
    bool has_bias;
} product;

static bool is_quantised_byte(const rp_armnn_info *info)
{
    return rp_armnn_is_quantised(info) && rp_dtype_size(info->dtype) == 1;
}

static bool is_integer(const product *p)
{
    const rp_armnn_info *input = rp_armnn_input_info(p->call, INPUT),
                        *output = rp_armnn_output_info(p->call, 0);
    return is_quantised_byte(input) && is_quantised_byte(output) && !input->channel_scales.count &&
           !output->channel_scales.count &&
           is_quantised_byte(rp_armnn_input_info(p->call, WEIGHTS)) &&
           (!p->has_bias || rp_armnn_input_info(p->call, BIAS)->dtype == RP_INT32);
}

// Returns a vector of one scale, or of one for each of the output's channels. Arm NN takes them so
// whatever axis the file gives.
static rp_view weight_scales(const product *p)
{
    rp_builder *b = p->call->b;
    const rp_armnn_info *info = rp_armnn_input_info(p->call, WEIGHTS);
    int64_t count = (int64_t)info->channel_scales.count;
    if (count == 0)
        return rp_filled(b, RP_FLOAT32, RP_SHAPE(1), info->scale);
    rp_require(b, count == 1 || count == rp_dim(p->weights, 0),
               "its weights have %" PRId64 " scales for %" PRId64 " output channels", count,
               rp_dim(p->weights, 0));
    return rp_build_weights(b, RP_FLOAT32, RP_SHAPE(count), info->channel_scales.data);
}

static rp_view as_bias(const product *p, rp_view bias)
{
    rp_require(p->call->b, bias.value, "it lacks its bias");
    return rp_build_reshape(p->call->b, bias, RP_SHAPE(rp_dim(p->weights, 0)));
}

static rp_quantisation quantisation_of(const product *p)
{
    rp_builder *b = p->call->b;
    const rp_armnn_info *input = rp_armnn_input_info(p->call, INPUT),
                        *output = rp_armnn_output_info(p->call, 0);
    rp_quantisation q = {.output_dtype = output->dtype, .rounding = RP_ROUNDING_FIXED_POINT_ONCE};
    q.input_zero = rp_build_integer(b, RP_INT32, input->zero_point);
    q.weight_zero =
        rp_build_integer(b, RP_INT32, rp_armnn_input_info(p->call, WEIGHTS)->zero_point);
    q.output_zero = rp_build_integer(b, RP_INT32, output->zero_point);
    q.bias = p->has_bias ? as_bias(p, rp_armnn_stored(p->call, BIAS)) : RP_NO_VIEW;
    q.scale = rp_times(b, rp_build_cast(b, weight_scales(p), RP_FLOAT64),
                       (double)input->scale / output->scale);
    return q;
}

// Constant halves stay so, for a back end to pack.
static rp_view real_weights(const product *p)
{
    rp_builder *b = p->call->b;
    const rp_armnn_info *info = rp_armnn_input_info(p->call, WEIGHTS);
    if (!rp_armnn_is_quantised(info)) {
        bool stays = info->dtype == RP_FLOAT16 && rp_build_is_constant(b, p->weights);
        return stays ? p->weights : rp_build_cast(b, p->weights, RP_FLOAT32);
    }
    rp_view centred =
        info->zero_point ? rp_plus(b, rp_as_float(b, p->weights), -info->zero_point) : p->weights;
    return rp_mul(b, rp_along(b, weight_scales(p), 0, p->weights.shape.rank), centred);
}

// A bias of int32 is in the steps of the sums.
static rp_view real_bias(const product *p)
{
    rp_builder *b = p->call->b;
    if (!p->has_bias)
        return RP_NO_VIEW;
    rp_view bias = rp_as_float(b, as_bias(p, rp_armnn_real(p->call, BIAS)));
    if (rp_armnn_input_info(p->call, BIAS)->dtype != RP_INT32)
        return bias;
    float input_scale = rp_armnn_input_info(p->call, INPUT)->scale;
    rp_require(b, input_scale > 0 && rp_armnn_is_quantised(rp_armnn_input_info(p->call, WEIGHTS)),
               "a bias of int32 needs a quantised input and quantised weights");
    return rp_mul(b, bias, rp_times(b, weight_scales(p), input_scale));
}

static rp_view real_input(const rp_armnn_call *call, size_t i)
{
    return rp_as_float(call->b, rp_armnn_real(call, i));
}

// A convolution's descriptor starts with two amounts of padding for each axis. Those, the strides
// and the dilations are for the width, the height and then any depth.
typedef struct conv_fields {
    int rank;
    int stride, dilation; // A transposed convolution has no dilation, and so 0.
    int has_bias, layout;
} conv_fields;

enum {
    CONV_2D,
    DEPTHWISE,
    CONV_3D,
    TRANSPOSED
};

static const conv_fields conv_kinds[] = {
    [CONV_2D] = {.rank = 2, .stride = 4, .dilation = 6, .has_bias = 8, .layout = 9},
    [DEPTHWISE] = {.rank = 2, .stride = 4, .dilation = 6, .has_bias = 8, .layout = 9},
    [CONV_3D] = {.rank = 3, .stride = 6, .dilation = 9, .has_bias = 12, .layout = 13},
    [TRANSPOSED] = {.rank = 2, .stride = 4, .has_bias = 6, .layout = 7},
};

static rp_windows read_windows(const rp_armnn_call *call, const conv_fields *fields,
                               rp_view filters)
{
    rp_windows windows = {fields->rank};
    for (int i = 0; i < fields->rank; i++) {
        int at = fields->rank - 1 - i;
        rp_window_axis *axis = &windows.axes[at];
        *axis =
            (rp_window_axis){rp_dim(filters, 1 + at), rp_armnn_size(call, fields->stride + i, 0),
                             fields->dilation ? rp_armnn_size(call, fields->dilation + i, 1) : 1,
                             rp_armnn_size(call, 2 * i, 0), rp_armnn_size(call, 2 * i + 1, 0)};
        rp_require(call->b,
                   RP_MIN(RP_MIN(axis->size, axis->stride), axis->dilation) > 0 &&
                       axis->size <= INT32_MAX,
                   "its window of size %" PRId64 ", stride %" PRId64 " and dilation %" PRId64
                   " is out of range",
                   axis->size, axis->stride, axis->dilation);
    }
    return windows;
}

// Returns the stored filters as [O, taps..., C / groups].
static rp_view read_filters(const rp_armnn_call *call, rp_armnn_layout layout, int rank)
{
    rp_builder *b = call->b;
    rp_view filters = rp_armnn_stored(call, WEIGHTS);
    rp_require_rank(b, filters, rank + 2, rank + 2, "the weights");
    switch (call->layer->kind->variant) {
    case CONV_3D: return rp_move_axis(b, filters, -1, 0);
    case DEPTHWISE:
        if (call->document->has_old_depthwise_weights)
            return rp_unsqueeze(b, rp_merge_axes(b, rp_move_axis(b, filters, 0, 1), 0, 2), 3);
        return rp_move_axis(b, rp_move_axis(b, filters, 3, 0), 1, 3);
    default: return rp_armnn_from_layout(b, layout, filters);
    }
}

// The file's shape for the output says where the result ends, which the padding may not.
static rp_view convolve_transposed(const product *p, rp_windows windows, rp_armnn_layout layout,
                                   rp_view x)
{
    rp_builder *b = p->call->b;
    const rp_armnn_info *output = rp_armnn_output_info(p->call, 0);
    for (int i = 0; i < 2 && rp_armnn_has_shape(output) && output->shape.rank == 4; i++) {
        rp_window_axis *axis = &windows.axes[i];
        if (rp_require(b, rp_dim(x, 1 + i) <= INT32_MAX, "the input is too large"))
            axis->pad_after = (rp_dim(x, 1 + i) - 1) * axis->stride + axis->size -
                              axis->pad_before -
                              output->shape.dims[i + (layout == RP_CHANNELS_LAST ? 1 : 2)];
    }
    rp_view filters = rp_move_axis(b, rp_move_axis(b, real_weights(p), 3, 0), 1, 3);
    return rp_convolve_transposed(b, &windows, 1, x, filters, real_bias(p));
}

static void convolve(const rp_armnn_call *call)
{
    rp_builder *b = call->b;
    int variant = call->layer->kind->variant;
    const conv_fields *fields = &conv_kinds[variant];
    rp_armnn_layout layout = rp_armnn_read_layout(
        call, fields->layout, variant == CONV_3D ? RP_CHANNELS_LAST : RP_CHANNELS_FIRST);
    product p = {call, read_filters(call, layout, fields->rank),
                 rp_armnn_flag(call, fields->has_bias, false)};
    rp_windows windows = read_windows(call, fields, p.weights);
    bool is_stored = is_integer(&p) && (variant == CONV_2D || variant == DEPTHWISE);
    rp_view x = rp_armnn_from_layout(
        b, layout, is_stored ? rp_armnn_stored(call, INPUT) : real_input(call, INPUT));
    if (!rp_require_rank(b, x, fields->rank + 2, fields->rank + 2, "the input"))
        return;

    int64_t groups = variant == DEPTHWISE ? rp_dim(x, -1) : 1;
    if (is_stored) {
        rp_quantisation q = quantisation_of(&p);
        x = rp_build_quantised_conv(b, (rp_conv_params){rp_windows_plane(&windows), groups}, x,
                                    p.weights, &q);
        rp_armnn_set_stored(call, 0, rp_armnn_to_layout(b, layout, x));
        return;
    }
    if (variant == TRANSPOSED) {
        x = convolve_transposed(&p, windows, layout, x);
    } else {
        rp_view filters = real_weights(&p);
        x = rp_convolve(b, &windows, groups, x, filters, real_bias(&p));
    }
    rp_armnn_set_real(call, 0, rp_armnn_to_layout(b, layout, x));
}

static void fully_connected(const rp_armnn_call *call)
{
    enum {
        HAS_BIAS,
        HAS_CHANNELS_FIRST
    };

    rp_builder *b = call->b;
    product p = {call, rp_armnn_stored(call, WEIGHTS), rp_armnn_flag(call, HAS_BIAS, false)};
    rp_require_rank(b, p.weights, 2, 2, "the weights");
    if (!rp_armnn_flag(call, HAS_CHANNELS_FIRST, false))
        p.weights = rp_move_axis(b, p.weights, 1, 0);

    rp_view x = is_integer(&p) ? rp_armnn_stored(call, INPUT) : real_input(call, INPUT);
    int64_t depth = rp_dim(p.weights, 1);
    x = rp_build_reshape(b, x, RP_SHAPE(rp_view_count(&x) / RP_MAX(depth, 1), depth));
    if (is_integer(&p)) {
        rp_quantisation q = quantisation_of(&p);
        rp_armnn_set_stored(call, 0,
                            rp_build_quantised_matmul(b, x, rp_move_axis(b, p.weights, 0, 1), &q));
        return;
    }
    x = rp_build_matmul(b, x, rp_move_axis(b, real_weights(&p), 0, 1));
    rp_armnn_set_real(call, 0, p.has_bias ? rp_add(b, x, real_bias(&p)) : x);
}

// With channels last, each channel has a matrix of its own in the two axes before.
static void batch_matmul(const rp_armnn_call *call)
{
    enum { // Each of these fields is followed by the second operand's.
        TRANSPOSES = 0,
        TAKES_ADJUGATE = 2,
        LAYOUT = 4
    };

    rp_builder *b = call->b;
    rp_armnn_layout layout = rp_armnn_read_layout(call, LAYOUT, RP_CHANNELS_FIRST);
    rp_view operands[2];
    for (int i = 0; i < 2; i++) {
        if (rp_armnn_flag(call, TAKES_ADJUGATE + i, false))
            rp_build_fail(b, RP_ERROR_UNSUPPORTED,
                          "the adjoint, a matrix of cofactors, is not supported");
        rp_require(b, rp_armnn_read_layout(call, LAYOUT + i, RP_CHANNELS_FIRST) == layout,
                   "its operands differ in layout");
        rp_view x = real_input(call, (size_t)i);
        x = layout == RP_CHANNELS_LAST ? rp_move_axis(b, x, -1, -3) : x;
        operands[i] = rp_armnn_flag(call, TRANSPOSES + i, false) ? rp_move_axis(b, x, -1, -2) : x;
    }
    rp_view y = rp_build_matmul(b, operands[0], operands[1]);
    rp_armnn_set_real(call, 0, layout == RP_CHANNELS_LAST ? rp_move_axis(b, y, -3, -1) : y);
}

static const rp_armnn_constants held = {
    .slot_count = 1, .field = 2, .count = 2, .names = (const char *const[]){"weights", "biases"}};

const rp_armnn_kind rp_armnn_products[] = {
    {"BatchMatMul", 69, batch_matmul},
    {"Convolution2d", 6, convolve, CONV_2D, &held},
    {"Convolution3d", 66, convolve, CONV_3D},
    {"DepthwiseConvolution2d", 7, convolve, DEPTHWISE, &held},
    {"FullyConnected", 8, fully_connected, .constants = &held},
    {"TransposeConvolution2d", 44, convolve, TRANSPOSED, &held},
    {0},
};
