// Convolutions.
#include "base/numbers.h"
#include "model/common/functions.h"
#include "model/onnx/lower/windows.h"
#include "model/onnx/operators.h"

static rp_view lower_conv(rp_onnx_call *c)
{
    rp_builder *b = c->b;
    rp_view x = rp_channels_last(b, rp_onnx_input(c, 0));
    rp_view weights = rp_channels_last(b, rp_onnx_weights(c, 1));
    rp_windows windows = rp_onnx_read_windows(c, x, weights);
    int64_t groups = rp_onnx_int(c, "group", 1);
    return rp_channels_first(b, rp_convolve(b, &windows, groups, x, weights, rp_onnx_input(c, 2)));
}

// Sets the padding that cuts `excess` pixels from the full result.
static void trim(rp_window_axis *axis, int64_t excess, rp_onnx_auto_pad mode)
{
    excess = RP_MAX(excess, 0);
    axis->pad_before = (excess + (mode != RP_AUTO_PAD_SAME_UPPER)) / 2;
}

static void pad_transposed(rp_onnx_call *c, rp_view x, rp_windows *windows)
{
    int64_t extra[RP_MAX_RANK];
    rp_onnx_read_sizes(c, "output_padding", windows->rank, 0, extra);
    rp_onnx_auto_pad mode = rp_onnx_read_conv_padding(c);
    // The wanted shape may come with the batch and the channels.
    rp_shape wanted = rp_onnx_list_shape(c, rp_onnx_ints(c, "output_shape"));
    int skipped = wanted.rank - windows->rank;
    rp_require(c->b, !wanted.rank || skipped == 0 || skipped == 2,
               "'output_shape' has the wrong rank");

    for (int i = 0; i < windows->rank && rp_build_ok(c->b); i++) {
        rp_window_axis *axis = &windows->axes[i];
        int64_t same;
        if (!rp_require(c->b,
                        rp_checked_mul(rp_dim(x, i + 1), axis->stride, &same) && same < 1LL << 48,
                        "the output would be too large"))
            return;
        int64_t full = same - axis->stride + rp_window_extent(axis);
        int64_t size = full + extra[i] - axis->pad_before - axis->pad_after;
        if (wanted.rank || mode != RP_AUTO_PAD_NOT_SET) {
            size = mode == RP_AUTO_PAD_VALID ? full + extra[i] : RP_MIN(same, full + extra[i]);
            size = wanted.rank ? wanted.dims[skipped + i] : size;
            trim(axis, full + extra[i] - size, mode);
        }
        axis->pad_after = full - size - axis->pad_before;
    }
}

static rp_view lower_conv_transpose(rp_onnx_call *c)
{
    rp_builder *b = c->b;
    rp_view x = rp_channels_last(b, rp_onnx_input(c, 0));
    rp_view weights = rp_channels_last(b, rp_onnx_input(c, 1));
    rp_windows windows = rp_onnx_read_steps(c, rp_onnx_read_kernel(c, x, weights));
    pad_transposed(c, x, &windows);
    int64_t groups = rp_onnx_int(c, "group", 1);
    if (!rp_build_ok(b))
        return RP_NO_VIEW;
    return rp_channels_first(
        b, rp_convolve_transposed(b, &windows, groups, x, weights, rp_onnx_input(c, 2)));
}

static rp_view lower_causal_conv(rp_onnx_call *c)
{
    rp_builder *b = c->b;
    rp_view x = rp_channels_last(b, rp_onnx_input(c, 0));
    rp_view weights = rp_channels_last(b, rp_onnx_weights(c, 1));
    rp_windows windows = {1, {{rp_dim(weights, 1), 1, rp_onnx_int(c, "dilation", 1)}}};
    bool activates = rp_onnx_choice(c, "activation", "none silu swish");
    int64_t history;
    rp_require_rank(b, x, 3, 3, "the input");
    if (!rp_require(b,
                    rp_checked_mul(rp_dim(weights, 1) - 1, windows.axes[0].dilation, &history) &&
                        windows.axes[0].dilation > 0 && history >= 0,
                    "its kernel or dilation is out of range"))
        return RP_NO_VIEW;

    rp_shape state_shape = RP_SHAPE(rp_dim(x, 0), history, rp_dim(x, 2));
    rp_view past = rp_onnx_has(c, 3) ? rp_channels_last(b, rp_onnx_input(c, 3))
                                     : rp_filled(b, rp_build_dtype(b, x), state_shape, 0);
    rp_require_shape(b, past, state_shape, "the past state, with its channels last,");
    rp_view all = rp_join(b, past, x, 1);
    rp_onnx_set(c, 1, rp_channels_first(b, rp_slice(b, all, 1, rp_dim(x, 1), history, 1)));
    rp_view y = rp_dim(x, 1)
                    ? rp_convolve(b, &windows, rp_dim(x, 2), all, weights, rp_onnx_input(c, 2))
                    : x;
    return rp_channels_first(b,
                             activates ? rp_apply(b, (rp_function){RP_FUNCTION_SWISH, 1}, y) : y);
}

// Adds up the windows along one axis of x, whose taps lie along axis 1.
static rp_view fold_axis(rp_builder *b, rp_view x, int axis, const rp_window_axis *window,
                         int64_t size)
{
    rp_view sum = RP_NO_VIEW;
    for (int64_t tap = 0; tap < window->size && rp_build_take_steps(b, 1); tap++) {
        rp_view part = rp_spread(b, rp_pick(b, x, 1, tap), axis,
                                 tap * window->dilation - window->pad_before, window->stride, size);
        sum = tap ? rp_add(b, sum, part) : part;
    }
    return sum;
}

static rp_view lower_col2im(rp_onnx_call *c)
{
    rp_builder *b = c->b;
    rp_shape image = rp_onnx_input_shape(c, 1);
    rp_shape block = rp_onnx_input_shape(c, 2);
    rp_windows windows = rp_onnx_read_steps(c, block);
    rp_view x = rp_onnx_input(c, 0);
    rp_require_rank(b, x, 3, 3, "the input");
    if (!rp_require(b, image.rank == windows.rank, "the image and the block differ in rank"))
        return RP_NO_VIEW;

    // [batch x channels, taps of a block, a count of blocks for each axis...]
    int64_t taps = rp_shape_count(&block);
    rp_shape result = RP_SHAPE(rp_dim(x, 0), rp_dim(x, 1) / taps);
    rp_shape shape = RP_SHAPE(rp_shape_count(&result), taps);
    for (int i = 0; i < image.rank; i++) {
        const rp_window_axis *axis = &windows.axes[i];
        int64_t room = image.dims[i] + axis->pad_before + axis->pad_after - rp_window_extent(axis);
        rp_append_dim(b, &shape, rp_floor_div(room, axis->stride) + 1);
        rp_append_dim(b, &result, image.dims[i]);
    }
    x = rp_build_reshape(b, x, shape);
    for (int i = 0; i < image.rank; i++)
        x = fold_axis(b, rp_split_axis(b, x, 1, block.dims[i]), 2 + i, &windows.axes[i],
                      image.dims[i]);
    return rp_build_reshape(b, x, result);
}

const rp_onnx_operator rp_onnx_convolutions[] = {
    {"CausalConvWithState", lower_causal_conv, .since_opset = 27, .inputs = 2,
     .optional_inputs = 2},
    {"Col2Im", lower_col2im, .since_opset = 18, .inputs = 3},
    {"Conv", lower_conv, .since_opset = 1, .inputs = 2, .optional_inputs = 1},
    {"ConvTranspose", lower_conv_transpose, .since_opset = 1, .inputs = 2, .optional_inputs = 1},
    {0},
};
