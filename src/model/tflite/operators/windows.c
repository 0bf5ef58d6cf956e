// Pooling and resizing.
#include <inttypes.h>
#include <math.h>

#include "base/dtype.h"
#include "base/numbers.h"
#include "model/common/resize.h"
#include "model/tflite/operators.h"

// The options of a pool.
enum {
    PADDING,
    STRIDE_W,
    STRIDE_H,
    SIZE_W,
    SIZE_H,
    ACTIVATION
};

void rp_tflite_pad_window(const rp_tflite_call *call, rp_window_axis *axis, int64_t size)
{
    enum {
        SAME,
        VALID
    };

    int padding = rp_tflite_byte_option(call, PADDING);
    rp_require(call->b, padding <= VALID, "its padding is of the unknown kind %d", padding);
    bool is_window =
        RP_MIN(RP_MIN(axis->size, axis->stride), axis->dilation) > 0 && axis->size <= INT32_MAX;
    if (rp_require(call->b, is_window,
                   "its window of size %" PRId64 ", stride %" PRId64 " and dilation %" PRId64
                   " is out of range",
                   axis->size, axis->stride, axis->dilation) &&
        padding == SAME)
        rp_window_pad_same(axis, size, false);
}

static rp_view pool(const rp_tflite_call *call, rp_pooling kind, rp_view x)
{
    rp_windows windows = {.rank = 2};
    for (int i = 0; i < 2; i++) {
        windows.axes[i] = (rp_window_axis){rp_tflite_int_option(call, SIZE_H - i, 0),
                                           rp_tflite_int_option(call, STRIDE_H - i, 0), 1};
        rp_tflite_pad_window(call, &windows.axes[i], rp_dim(x, 1 + i));
    }
    return rp_build_pool(call->b, (rp_pool_params){rp_windows_plane(&windows), kind}, x, false);
}

static void set_activated(const rp_tflite_call *call, rp_view real)
{
    rp_tflite_set_real(call, 0,
                       rp_tflite_activate(call->b, real, rp_tflite_byte_option(call, ACTIVATION)));
}

// A quantised pool works on the stored numbers, and only clamps them afterward.
static void set_clamped(const rp_tflite_call *call, rp_view stored)
{
    rp_builder *b = call->b;
    int32_t low;
    int32_t high;
    int activation = rp_tflite_byte_option(call, ACTIVATION);
    rp_tflite_output_range(call, activation, &low, &high);
    if (activation != RP_TFLITE_LINEAR)
        stored = rp_clamp(b, stored, low, high);
    rp_tflite_set_stored(call, 0, rp_build_cast(b, stored, rp_tflite_input_tensor(call, 0)->dtype));
}

static void max_pool(const rp_tflite_call *call)
{
    if (rp_tflite_is_quantised_byte(rp_tflite_input_tensor(call, 0)))
        set_clamped(call, pool(call, RP_POOL_MAX, rp_tflite_stored(call, 0)));
    else
        set_activated(call, pool(call, RP_POOL_MAX, rp_tflite_real(call, 0)));
}

static void average_pool(const rp_tflite_call *call)
{
    rp_builder *b = call->b;
    if (!rp_tflite_is_quantised_byte(rp_tflite_input_tensor(call, 0))) {
        set_activated(call, pool(call, RP_POOL_AVERAGE, rp_tflite_real(call, 0)));
        return;
    }
    // Ties go away from zero. A mean that is not a tie is at least 1 / (2 * taps) from one, so a
    // nudge of half that outweighs the float's error and moves nothing else.
    rp_view mean = pool(call, RP_POOL_AVERAGE, rp_as_float(b, rp_tflite_stored(call, 0)));
    double taps =
        (double)(rp_tflite_int_option(call, SIZE_W, 0) * rp_tflite_int_option(call, SIZE_H, 0));
    rp_view half = rp_like(b, mean, 0.5 + 0.25 / fmax(taps, 1));
    mean = rp_mul_add(b, rp_build_unary(b, RP_OP_SIGN, mean), half, mean);
    set_clamped(call, rp_build_unary(b, RP_OP_TRUNC, mean));
}

static void l2_pool(const rp_tflite_call *call)
{
    rp_view squares = rp_square(call->b, rp_tflite_real(call, 0));
    set_activated(call, rp_sqrt(call->b, pool(call, RP_POOL_AVERAGE, squares)));
}

static void resize(const rp_tflite_call *call)
{
    enum {
        NEAREST_ALIGNS_CORNERS = 0,
        NEAREST_HALF_PIXEL = 1,
        BILINEAR_ALIGNS_CORNERS = 2,
        BILINEAR_HALF_PIXEL = 3,
    };

    rp_builder *b = call->b;
    bool is_linear = call->variant == RP_INTERPOLATE_LINEAR;
    rp_resize_mode mode = {
        call->variant,
        rp_tflite_byte_option(call, is_linear ? BILINEAR_ALIGNS_CORNERS : NEAREST_ALIGNS_CORNERS),
        rp_tflite_byte_option(call, is_linear ? BILINEAR_HALF_PIXEL : NEAREST_HALF_PIXEL)};
    const rp_tflite_tensor *input = rp_tflite_input_tensor(call, 0);
    bool is_real = is_linear && (input->scales.count || rp_dtype_is_float(input->dtype));
    rp_view x = is_real ? rp_tflite_real(call, 0) : rp_tflite_stored(call, 0);
    rp_shape size = rp_tflite_shape_input(call, 1);
    rp_require(b, size.rank == 2, "expected a height and a width, got %d numbers", size.rank);

    x = rp_resize_image(b, mode, x, size.dims[0], size.dims[1]);
    if (is_real)
        rp_tflite_set_real(call, 0, x);
    else
        rp_tflite_set_stored(call, 0, is_linear ? rp_round_to(b, x, input->dtype) : x);
}

const rp_tflite_operator rp_tflite_windows[] = {
    {"AVERAGE_POOL_2D", average_pool},
    {"L2_POOL_2D", l2_pool},
    {"MAX_POOL_2D", max_pool},
    {"RESIZE_BILINEAR", resize, RP_INTERPOLATE_LINEAR},
    {"RESIZE_NEAREST_NEIGHBOR", resize, RP_INTERPOLATE_NEAREST},
    {0},
};
