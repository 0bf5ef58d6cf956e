// The gradients of matmul, conv and pool. They are convs and matmuls again, so they run on the same
// tuned kernels, and sum in a fixed order.
#include <math.h>

#include "base/numbers.h"
#include "graph/gradient/backward.h"

enum {
    BATCH,
    HEIGHT,
    WIDTH,
    CHANNELS
};

static rp_view transposed(rp_view matrices)
{
    return rp_view_move_axis(&matrices, matrices.shape.rank - 1,
                             RP_MAX(matrices.shape.rank - 2, 0));
}

void rp_backward_matmul(rp_backward *pass, const rp_node *node, rp_view gradient)
{
    rp_builder *b = pass->b;
    rp_view x = node->inputs[RP_PRODUCT_INPUT];
    rp_view weights = node->inputs[RP_PRODUCT_WEIGHTS];
    if (rp_backward_wants(pass, x))
        rp_backward_add(pass, x, rp_build_matmul(b, gradient, transposed(weights)));
    if (!rp_backward_wants(pass, weights))
        return;
    // The product's first operand is copied, so that is the smaller one.
    if (rp_view_count(&x) <= rp_view_count(&gradient))
        rp_backward_add(pass, weights, rp_build_matmul(b, transposed(x), gradient));
    else
        rp_backward_add(pass, weights, transposed(rp_build_matmul(b, transposed(gradient), x)));
}

// Returns how far the last window reaches past the end of an axis, which is negative if it falls
// short.
static int64_t padding_reached(const rp_window *window, const rp_node *node, int i)
{
    int64_t reach =
        (node->output.shape.dims[HEIGHT + i] - 1) * window->stride[i] + rp_window_reach(window, i);
    return reach - window->pad_before[i] - node->inputs[0].shape.dims[HEIGHT + i];
}

// Pads an image as far as the node's windows reach; with a `sign` of -1, takes that off again.
static rp_view pad_image(rp_builder *b, const rp_window *window, const rp_node *node, rp_view image,
                         int sign, double fill)
{
    int64_t before[RP_MAX_RANK] = {0};
    int64_t after[RP_MAX_RANK] = {0};
    for (int i = 0; i < 2; i++) {
        before[HEIGHT + i] = sign * window->pad_before[i];
        after[HEIGHT + i] = sign * padding_reached(window, node, i);
    }
    return rp_build_pad(b, image, before, after, RP_PAD_CONSTANT,
                        rp_build_scalar(b, RP_FLOAT32, fill));
}

// The windows over a padded image, as [N, OH, OW, KH, KW, C].
static rp_view unfold(const rp_window *window, const rp_node *node, rp_view padded)
{
    rp_view windows = {padded.value, padded.offset,
                       RP_SHAPE(padded.shape.dims[BATCH], 0, 0, 0, 0, padded.shape.dims[CHANNELS])};
    windows.strides[0] = padded.strides[BATCH];
    windows.strides[5] = padded.strides[CHANNELS];
    for (int i = 0; i < 2; i++) {
        windows.shape.dims[1 + i] = node->output.shape.dims[HEIGHT + i];
        windows.strides[1 + i] = padded.strides[HEIGHT + i] * window->stride[i];
        windows.shape.dims[3 + i] = window->size[i];
        windows.strides[3 + i] = padded.strides[HEIGHT + i] * window->dilation[i];
    }
    return windows;
}

// The sum of each window times its output's gradient, in the shape of the conv's weights.
static rp_view correlate(rp_builder *b, rp_view windows, rp_view gradient, int64_t groups)
{
    const int64_t *d = windows.shape.dims;
    int64_t pixels = d[0] * d[1] * d[2];
    int64_t inputs = d[5] / groups;
    int64_t outputs = gradient.shape.dims[CHANNELS] / groups;
    rp_shape filters = RP_SHAPE(groups * outputs, d[3], d[4], inputs);

    if (inputs == 1 && outputs == 1) {
        gradient = rp_build_reshape(b, gradient, RP_SHAPE(d[0], d[1], d[2], 1, 1, groups));
        rp_view products = rp_build_reshape(b, rp_backward_product(b, gradient, windows),
                                            RP_SHAPE(pixels, d[3], d[4], groups));
        rp_view sums = rp_build_reduce(b, RP_REDUCE_SUM, products, 1U << 0);
        return rp_view_permute(&sums, (const int[]){3, 1, 2, 0});
    }

    windows = rp_build_reshape(b, windows, RP_SHAPE(d[0], d[1], d[2], d[3], d[4], groups, inputs));
    windows = rp_build_dense(b, rp_view_move_axis(&windows, 5, 0));
    windows =
        rp_build_reshape(b, windows, RP_SHAPE(groups, pixels, rp_shape_product(&filters, 1, 4)));
    gradient = rp_build_reshape(b, gradient, RP_SHAPE(pixels, groups, outputs));
    return rp_build_reshape(b, rp_build_matmul(b, rp_view_move_axis(&gradient, 0, 2), windows),
                            filters);
}

static rp_view weight_gradient(rp_builder *b, const rp_node *node, rp_view gradient)
{
    // The windows are copied out, a few images at a time so that they take this much at most.
    const int64_t most_elements = 16 << 20;

    const rp_window *window = &node->conv.window;
    rp_view windows =
        unfold(window, node, pad_image(b, window, node, node->inputs[RP_PRODUCT_INPUT], 1, 0));
    if (!rp_build_ok(b) || !rp_build_check(b, rp_shape_check(&windows.shape)))
        return RP_NO_VIEW;
    int64_t batch = windows.shape.dims[BATCH];
    int64_t pieces = RP_MIN(RP_DIV_UP(rp_view_count(&windows), most_elements), batch);

    rp_view sum = RP_NO_VIEW;
    for (int64_t piece = 0; piece < pieces; piece++) {
        int64_t first = batch * piece / pieces;
        int64_t count = batch * (piece + 1) / pieces - first;
        rp_view part =
            correlate(b, rp_view_slice(&windows, BATCH, first, count, 1),
                      rp_view_slice(&gradient, BATCH, first, count, 1), node->conv.groups);
        sum = sum.value ? rp_build_binary(b, RP_OP_ADD, sum, part) : part;
    }
    return sum;
}

// Before the passes, a conv has no scale or epilogue, and any bias is a constant.
void rp_backward_conv(rp_backward *pass, const rp_node *node, rp_view gradient)
{
    rp_builder *b = pass->b;
    rp_view x = node->inputs[RP_PRODUCT_INPUT];
    rp_view weights = node->inputs[RP_PRODUCT_WEIGHTS];
    if (rp_backward_wants(pass, weights))
        rp_backward_add(pass, weights, weight_gradient(b, node, gradient));
    if (!rp_backward_wants(pass, x))
        return;
    rp_conv_params params = node->conv;
    for (int i = 0; i < 2; i++)
        params.window.pad_after[i] = padding_reached(&node->conv.window, node, i);
    rp_backward_add(pass, x, rp_build_conv_transposed(b, params, gradient, weights, RP_NO_VIEW));
}

// For each window, how many elements its average is of, as the constant [1, OH, OW, 1].
static rp_view count_taps(rp_builder *b, const rp_node *node)
{
    const rp_window *window = &node->pool.window;
    bool counts_padding = node->pool.kind == RP_POOL_AVERAGE_PADDED;
    rp_view counts[2];
    for (int i = 0; i < 2; i++) {
        int64_t size = node->output.shape.dims[HEIGHT + i];
        int64_t first = counts_padding ? 0 : window->pad_before[i];
        int64_t end = window->pad_before[i] + node->inputs[0].shape.dims[HEIGHT + i] +
                      (counts_padding ? window->pad_after[i] : 0);
        void *data;
        counts[i] = rp_build_table(b, RP_FLOAT32,
                                   i ? RP_SHAPE(1, 1, size, 1) : RP_SHAPE(1, size, 1, 1), &data);
        for (int64_t at = 0; data && at < size * window->size[i]; at++) {
            int64_t place = at / window->size[i] * window->stride[i] +
                            at % window->size[i] * window->dilation[i];
            ((float *)data)[at / window->size[i]] += place >= first && place < end ? 1.0F : 0.0F;
        }
    }
    return rp_build_with_scalar(b, RP_OP_MAX, rp_backward_product(b, counts[0], counts[1]), 1);
}

static rp_view tap_of(const rp_view *windows, int64_t tap)
{
    rp_view row = rp_view_select(windows, 3, tap / windows->shape.dims[4]);
    return rp_view_select(&row, 3, tap % windows->shape.dims[4]);
}

static rp_view over_taps(rp_view image)
{
    image = rp_view_insert_axis(&image, RP_MIN(3, image.shape.rank), 1);
    return rp_view_insert_axis(&image, RP_MIN(3, image.shape.rank), 1);
}

// All of a window's gradient goes to the first of its largest elements.
static rp_view route_to_largest(rp_builder *b, const rp_node *node, const rp_view *windows,
                                rp_view gradient)
{
    const int64_t *size = node->pool.window.size;
    rp_view winner = rp_build_scalar(b, RP_FLOAT32, 0);
    for (int64_t tap = size[0] * size[1] - 1; tap >= 0 && rp_build_ok(b); tap--) {
        rp_view wins = rp_build_binary(b, RP_OP_EQUAL, node->output, tap_of(windows, tap));
        winner = rp_build_ternary(b, RP_OP_SELECT, wins,
                                  rp_build_scalar(b, RP_FLOAT32, (double)tap), winner);
    }
    rp_view taps = rp_build_reshape(b, rp_build_iota(b, RP_FLOAT32, size[0] * size[1]),
                                    RP_SHAPE(size[0], size[1], 1));
    return rp_backward_where(b, rp_build_binary(b, RP_OP_EQUAL, over_taps(winner), taps),
                             over_taps(gradient));
}

void rp_backward_pool(rp_backward *pass, const rp_node *node, rp_view gradient)
{
    rp_builder *b = pass->b;
    const rp_window *window = &node->pool.window;
    rp_view x = node->inputs[0];
    rp_view padded = pad_image(b, window, node, x, 1, -INFINITY);
    rp_view windows = unfold(window, node, padded);
    if (!rp_build_ok(b))
        return;
    if (node->pool.kind == RP_POOL_MAX)
        gradient = route_to_largest(b, node, &windows, gradient);
    else
        gradient = over_taps(rp_build_binary(b, RP_OP_DIV, gradient, count_taps(b, node)));

    if (padded.value == x.value) {
        rp_backward_add(pass, windows, gradient);
        return;
    }
    // The padded image is a value that `pass` does not know, so its gradient is summed in a pass of
    // its own.
    rp_backward inner = {b, rp_build_alloc(b, padded.value + (size_t)1, sizeof *inner.values)};
    if (!inner.values)
        return;
    inner.values[padded.value].varies = true;
    rp_backward_add(&inner, windows, gradient);
    rp_backward_add(pass, x, pad_image(b, window, node, rp_backward_get(&inner, padded), -1, 0));
    rp_free(inner.values);
}
