// Convolution and pooling.
#include <inttypes.h>

#include "base/numbers.h"
#include "graph/build/emit.h"

enum {
    BATCH,
    HEIGHT,
    WIDTH,
    CHANNELS,
    IMAGE_RANK
};

static bool accepts_image(rp_builder *b, rp_view x)
{
    if (rp_emit_accepts(b, x) && x.shape.rank != IMAGE_RANK)
        rp_build_fail(b, RP_ERROR_ARGUMENT, "expected 4 dimensions, got the shape %s",
                      rp_shape_text(&x.shape).text);
    return rp_build_ok(b);
}

static bool is_within(int64_t number, int64_t least)
{
    return number >= least && number <= INT32_MAX;
}

static bool accepts_window(rp_builder *b, const rp_window *window, int64_t least_padding)
{
    for (int i = 0; i < 2; i++) {
        if (!is_within(window->size[i], 1) || !is_within(window->stride[i], 1) ||
            !is_within(window->dilation[i], 1) ||
            !is_within(window->pad_before[i], least_padding) ||
            !is_within(window->pad_after[i], least_padding))
            rp_build_fail(b, RP_ERROR_ARGUMENT,
                          "size %" PRId64 ", stride %" PRId64 ", dilation %" PRId64
                          " and padding %" PRId64 " and %" PRId64 " do not make a window",
                          window->size[i], window->stride[i], window->dilation[i],
                          window->pad_before[i], window->pad_after[i]);
    }
    return rp_build_ok(b);
}

// The shape of the windows over the image x, which keeps its channels.
static rp_shape slide_window(rp_builder *b, const rp_window *window, rp_view x, bool round_up)
{
    rp_shape shape = x.shape;
    for (int i = 0; i < 2 && accepts_window(b, window, 0); i++) {
        int64_t size = x.shape.dims[HEIGHT + i];
        int64_t stride = window->stride[i];
        int64_t room =
            size + window->pad_before[i] + window->pad_after[i] - rp_window_reach(window, i);
        int64_t count = rp_floor_div(room + (round_up ? stride - 1 : 0), stride) + 1;
        if (round_up && (count - 1) * stride >= size + window->pad_before[i])
            count--;
        if (count < 1 || size == 0)
            rp_build_fail(b, RP_ERROR_ARGUMENT,
                          "a window that spans %" PRId64 " does not fit in %" PRId64
                          " pixels and their padding",
                          rp_window_reach(window, i), size);
        shape.dims[HEIGHT + i] = count;
    }
    return shape;
}

rp_shape rp_emit_plan_conv(rp_builder *b, rp_conv_params params, rp_view x, rp_view weights,
                           rp_node *out_node)
{
    *out_node = (rp_node){.primitive = RP_PRIMITIVE_CONV};
    if (!accepts_image(b, x) || !accepts_image(b, weights))
        return (rp_shape){0};
    int64_t filters = weights.shape.dims[0];
    if (params.groups < 1 || filters % params.groups || x.shape.dims[CHANNELS] % params.groups ||
        x.shape.dims[CHANNELS] / params.groups != weights.shape.dims[CHANNELS])
        rp_build_fail(b, RP_ERROR_ARGUMENT,
                      "%" PRId64 " filters of %" PRId64 " channels in %" PRId64
                      " groups do not fit an input of %" PRId64 " channels",
                      filters, weights.shape.dims[CHANNELS], params.groups, x.shape.dims[CHANNELS]);

    params.window.size[0] = weights.shape.dims[HEIGHT];
    params.window.size[1] = weights.shape.dims[WIDTH];
    rp_shape shape = slide_window(b, &params.window, x, false);
    shape.dims[CHANNELS] = filters;

    // A quantised conv pads with its zero point, not with zeros.
    if (rp_build_ok(b) && rp_dtype_size(rp_build_dtype(b, x)) > 1)
        rp_fold_padding(b->graph, &x, &params.window);
    out_node->conv = params;
    out_node->inputs[RP_PRODUCT_INPUT] = rp_emit_unit_stride(b, x);
    out_node->inputs[RP_PRODUCT_WEIGHTS] = weights;
    return shape;
}

static rp_view bias_for(rp_builder *b, rp_view bias, rp_view x, int64_t channels)
{
    if (!bias.value)
        return bias;
    if (rp_view_count(&bias) != channels)
        return rp_build_fail(b, RP_ERROR_ARGUMENT, "expected %" PRId64 " biases, got the shape %s",
                             channels, rp_shape_text(&bias.shape).text);
    return rp_build_cast(b, rp_build_reshape(b, bias, RP_SHAPE(channels)), rp_build_dtype(b, x));
}

static rp_view add_bias(rp_builder *b, rp_view x, rp_view bias)
{
    return bias.value ? rp_build_binary(b, RP_OP_ADD, x, bias) : x;
}

rp_view rp_build_conv(rp_builder *b, rp_conv_params params, rp_view x, rp_view weights,
                      rp_view bias)
{
    rp_node node;
    rp_shape shape = rp_emit_plan_conv(b, params, x, rp_emit_weights_for(b, x, weights), &node);
    bias = bias_for(b, bias, x, shape.dims[CHANNELS]);
    return add_bias(b, rp_emit_product(b, &node, rp_build_dtype(b, x), shape), bias);
}

// The output pixels of a transposed conv that are `phase` modulo the stride meet only some of the
// taps, and are an ordinary conv of stride 1 with those, reversed. This narrows `node` to that conv
// along one axis. False if those pixels meet no input.
static bool narrow_to_phase(rp_node *node, const rp_window *transposed, int i, int64_t phase)
{
    int axis = HEIGHT + i;
    int64_t stride = transposed->stride[i];
    int64_t dilation = transposed->dilation[i];
    int64_t count = RP_DIV_UP(node->output.shape.dims[axis] - phase, stride);
    node->output = rp_view_slice(&node->output, axis, phase, count, stride);

    int64_t tap_step = 1;
    while (tap_step < transposed->size[i] && tap_step * dilation % stride)
        tap_step++;
    int64_t position = phase + transposed->pad_before[i];
    int64_t last_tap = transposed->size[i] - 1;
    while (last_tap >= 0 && (position - last_tap * dilation) % stride)
        last_tap--;
    if (last_tap < 0)
        return false;

    rp_window *window = &node->conv.window;
    rp_view *weights = &node->inputs[RP_PRODUCT_WEIGHTS];
    window->size[i] = last_tap / tap_step + 1;
    window->stride[i] = 1;
    window->dilation[i] = window->size[i] > 1 ? tap_step * dilation / stride : 1;
    *weights = rp_view_slice(weights, axis, last_tap, window->size[i], -tap_step);

    rp_view *input = &node->inputs[RP_PRODUCT_INPUT];
    int64_t first = (position - last_tap * dilation) / stride;
    int64_t end = first + count + rp_window_reach(window, i) - 1;
    window->pad_before[i] = RP_MAX(-first, 0);
    window->pad_after[i] = RP_MAX(end - input->shape.dims[axis], 0);
    first += window->pad_before[i];
    end -= window->pad_after[i];
    *input = rp_view_slice(input, axis, first, end - first, 1);
    return end > first;
}

void rp_emit_phases(rp_builder *b, const rp_node *whole, rp_view untouched)
{
    if (!rp_build_ok(b))
        return;
    const rp_window *window = &whole->conv.window;
    rp_shape phases = RP_SHAPE(RP_MIN(window->stride[0], whole->output.shape.dims[HEIGHT]),
                               RP_MIN(window->stride[1], whole->output.shape.dims[WIDTH]));
    int64_t phase[2] = {0};
    do {
        rp_node node = *whole;
        bool meets_rows = narrow_to_phase(&node, window, 0, phase[0]);
        bool meets_columns = narrow_to_phase(&node, window, 1, phase[1]);
        if (meets_rows && meets_columns && rp_view_count(&node.inputs[RP_PRODUCT_INPUT]) > 0)
            rp_emit(b, &node);
        else
            rp_emit_copy(b, untouched, node.output);
    } while (rp_index_next(&phases, phase) && rp_build_take_steps(b, 1));
}

// From [C, KH, KW, O / groups] to [O, KH, KW, C / groups].
static rp_view swap_channels(rp_builder *b, rp_view weights, int64_t groups)
{
    const int64_t *d = weights.shape.dims;
    rp_view split = rp_build_reshape(b, weights, RP_SHAPE(groups, d[0] / groups, d[1], d[2], d[3]));
    split = rp_view_permute(&split, (const int[]){0, 4, 2, 3, 1});
    return rp_build_reshape(b, split, RP_SHAPE(groups * d[3], d[1], d[2], d[0] / groups));
}

rp_shape rp_emit_plan_conv_transposed(rp_builder *b, rp_conv_params params, rp_view x,
                                      rp_view weights, rp_node *out_node)
{
    *out_node = (rp_node){.primitive = RP_PRIMITIVE_CONV};
    rp_window *window = &params.window;
    window->size[0] = weights.shape.dims[HEIGHT];
    window->size[1] = weights.shape.dims[WIDTH];
    if (!accepts_image(b, x) || !accepts_image(b, weights) || !accepts_window(b, window, INT32_MIN))
        return (rp_shape){0};
    int64_t channels = x.shape.dims[CHANNELS];
    if (!is_within(params.groups, 1) || channels % params.groups ||
        channels != weights.shape.dims[0]) {
        rp_build_fail(b, RP_ERROR_ARGUMENT,
                      "weights for %" PRId64 " channels in %" PRId64
                      " groups do not fit an input of %" PRId64 " channels",
                      weights.shape.dims[0], params.groups, channels);
        return (rp_shape){0};
    }
    weights = swap_channels(b, weights, params.groups);

    rp_shape shape = x.shape;
    shape.dims[CHANNELS] = weights.shape.dims[0];
    for (int i = 0; i < 2; i++) {
        int64_t *size = &shape.dims[HEIGHT + i];
        int64_t edges = rp_window_reach(window, i) - window->pad_before[i] - window->pad_after[i];
        if (!rp_checked_mul(*size - 1, window->stride[i], size) ||
            !rp_checked_add(*size, edges, size) || *size < 1)
            rp_build_fail(b, RP_ERROR_ARGUMENT, "the strides and padding leave no output");
    }
    out_node->conv = params;
    out_node->inputs[RP_PRODUCT_INPUT] = rp_emit_unit_stride(b, x);
    out_node->inputs[RP_PRODUCT_WEIGHTS] = weights;
    return shape;
}

rp_view rp_build_conv_transposed(rp_builder *b, rp_conv_params params, rp_view x, rp_view weights,
                                 rp_view bias)
{
    rp_node node;
    weights = rp_emit_weights_for(b, x, weights);
    rp_shape shape = rp_emit_plan_conv_transposed(b, params, x, weights, &node);
    rp_dtype dtype = rp_build_dtype(b, x);
    bias = bias_for(b, bias, x, shape.dims[CHANNELS]);
    if (dtype == RP_FLOAT32 && rp_build_is_constant(b, weights) && rp_build_is_constant(b, bias)) {
        node.inputs[RP_PRODUCT_BIAS] = bias;
        bias = RP_NO_VIEW;
    }
    node.output =
        rp_emit_result(b, dtype, shape, NULL, rp_emit_timing(b, node.inputs, RP_NODE_MAX_INPUTS));
    rp_view packed_bias = node.inputs[RP_PRODUCT_BIAS];
    rp_emit_phases(b, &node, packed_bias.value ? packed_bias : rp_build_scalar(b, dtype, 0));
    return rp_build_ok(b) ? add_bias(b, node.output, bias) : RP_NO_VIEW;
}

rp_view rp_build_pool(rp_builder *b, rp_pool_params params, rp_view x, bool round_up)
{
    if (!accepts_image(b, x))
        return RP_NO_VIEW;
    rp_window *window = &params.window;
    rp_shape shape = slide_window(b, window, x, round_up);

    // Explicit padding counts toward an average, so it is folded in only if the pool's own padding
    // would count too.
    bool is_padded = window->pad_before[0] || window->pad_before[1] || window->pad_after[0] ||
                     window->pad_after[1];
    bool counts_zeros =
        params.kind == RP_POOL_AVERAGE_PADDED || (params.kind == RP_POOL_AVERAGE && !is_padded);
    if (rp_build_ok(b) && counts_zeros && rp_fold_padding(b->graph, &x, window))
        params.kind = RP_POOL_AVERAGE_PADDED;

    rp_node node = {.primitive = RP_PRIMITIVE_POOL, .pool = params};
    node.inputs[0] = rp_emit_unit_stride(b, x);
    return rp_emit_with_result(b, &node, rp_build_dtype(b, x), shape, NULL);
}
