// Reductions, and the layers that scale a tensor by one.
#include "base/numbers.h"
#include "model/armnn/layers.h"
#include "model/common/layers.h"
#include "model/common/windows.h"

static rp_view floats(const rp_armnn_call *call, size_t i)
{
    return rp_as_float(call->b, rp_armnn_real(call, i));
}

// With no axes in the list, all are reduced.
static void reduce_axes(const rp_armnn_call *call, rp_reduction reduction, int axes_field,
                        int keeps_axes_field)
{
    rp_builder *b = call->b;
    rp_view x = reduction == RP_REDUCE_MEAN ? floats(call, 0) : rp_armnn_real(call, 0);
    rp_shape listed = rp_armnn_list(call, call->descriptor, axes_field);
    unsigned axes = listed.rank ? 0 : (1U << x.shape.rank) - 1;
    for (int i = 0; i < listed.rank; i++)
        axes |= 1U << rp_axis(b, listed.dims[i], x.shape.rank);
    x = rp_build_reduce(b, reduction, x, axes);
    rp_armnn_set_real(call, 0,
                      rp_armnn_flag(call, keeps_axes_field, false) ? x : rp_drop_axes(b, x, axes));
}

static void mean(const rp_armnn_call *call)
{
    enum {
        AXES,
        KEEPS_AXES
    };

    reduce_axes(call, RP_REDUCE_MEAN, AXES, KEEPS_AXES);
}

static void reduce(const rp_armnn_call *call)
{
    enum {
        KEEPS_AXES,
        AXES,
        OPERATION
    };
    static const rp_reduction reductions[] = {RP_REDUCE_SUM, RP_REDUCE_MAX, RP_REDUCE_MEAN,
                                              RP_REDUCE_MIN, RP_REDUCE_PRODUCT};

    int operation = rp_armnn_choice(call, OPERATION, RP_COUNT_OF(reductions), "operation");
    reduce_axes(call, reductions[operation], AXES, KEEPS_AXES);
}

static void find_extreme(const rp_armnn_call *call)
{
    enum {
        FUNCTION,
        AXIS
    };
    static const rp_reduction reductions[] = {RP_REDUCE_ARG_MIN, RP_REDUCE_ARG_MAX};

    rp_builder *b = call->b;
    rp_view x = rp_armnn_real(call, 0);
    int axis = rp_axis(b, rp_armnn_int(call, AXIS, 0), x.shape.rank);
    int function = rp_armnn_choice(call, FUNCTION, RP_COUNT_OF(reductions), "function");
    rp_armnn_set_real(call, 0,
                      rp_pick(b, rp_reduce_axis(b, reductions[function], x, axis), axis, 0));
}

enum {
    PLAIN,
    LOGARITHMIC
};

static void softmax(const rp_armnn_call *call)
{
    enum {
        BETA, // The schema's default is 0 for Softmax, and 1 for LogSoftmax.
        AXIS
    };

    rp_builder *b = call->b;
    bool is_logarithmic = call->layer->kind->variant == LOGARITHMIC;
    rp_view x = rp_times(b, floats(call, 0), rp_armnn_float(call, BETA, is_logarithmic ? 1 : 0));
    int axis = rp_axis(b, rp_armnn_int(call, AXIS, -1), x.shape.rank);
    rp_armnn_set_real(
        call, 0, is_logarithmic ? rp_log_softmax(b, x, axis, axis + 1) : rp_softmax(b, x, axis));
}

static void batch_norm(const rp_armnn_call *call)
{
    enum {
        EPSILON,
        LAYOUT
    };
    enum {
        MEAN = 1,
        VARIANCE,
        BETA,
        GAMMA
    };

    rp_builder *b = call->b;
    rp_armnn_layout layout = rp_armnn_read_layout(call, LAYOUT, RP_CHANNELS_LAST);
    rp_view x = rp_armnn_from_layout(b, layout, floats(call, 0));
    rp_view deviation =
        rp_sqrt(b, rp_plus(b, floats(call, VARIANCE), rp_armnn_float(call, EPSILON, 0)));
    rp_view scale = rp_div(b, floats(call, GAMMA), deviation);
    rp_view scaled_mean = rp_mul(b, scale, floats(call, MEAN));
    rp_view shift = rp_sub(b, floats(call, BETA), scaled_mean);
    rp_armnn_set_real(call, 0,
                      rp_armnn_to_layout(b, layout, rp_add(b, rp_mul(b, x, scale), shift)));
}

static void instance_norm(const rp_armnn_call *call)
{
    enum {
        GAMMA,
        BETA,
        EPSILON,
        LAYOUT
    };

    rp_builder *b = call->b;
    rp_view x = floats(call, 0);
    if (!rp_require_rank(b, x, 4, 4, "the input"))
        return;
    int height = rp_armnn_read_layout(call, LAYOUT, RP_CHANNELS_LAST) == RP_CHANNELS_LAST ? 1 : 2;
    rp_normalise_params params = {RP_NORMALISE_STANDARD, rp_armnn_float(call, EPSILON, 0)};
    x = rp_build_normalise(b, params, x, height, height + 2, RP_NO_VIEW, RP_NO_VIEW);
    x = rp_times(b, x, rp_armnn_float(call, GAMMA, 0));
    rp_armnn_set_real(call, 0, rp_plus(b, x, rp_armnn_float(call, BETA, 0)));
}

// A tensor of fewer than four axes lacks the first ones, which in NCHW may take the channels.
static void l2_norm(const rp_armnn_call *call)
{
    enum {
        LAYOUT,
        EPSILON
    };

    rp_builder *b = call->b;
    rp_view x = floats(call, 0);
    int axis = rp_armnn_read_layout(call, LAYOUT, RP_CHANNELS_FIRST) == RP_CHANNELS_LAST ? -1 : -3;
    rp_view sums = rp_square(b, x);
    if (x.shape.rank >= -axis)
        sums = rp_reduce_axis(b, RP_REDUCE_SUM, sums, axis);
    sums = rp_at_least(b, sums, rp_armnn_float(call, EPSILON, 1e-12F));
    rp_armnn_set_real(call, 0, rp_div(b, x, rp_sqrt(b, sums)));
}

// As rp_normalise_locally(), but the sum is over a square of pixels in one channel.
static rp_view normalise_within(rp_builder *b, rp_view x, rp_local_norm norm)
{
    rp_window_axis axis = {norm.before + 1 + norm.after, 1, 1, norm.before, norm.after};
    rp_windows windows = {2, {axis, axis}};
    rp_view means = rp_pool(b, &windows, RP_POOL_AVERAGE_PADDED, rp_square(b, x), false);
    rp_view level =
        rp_plus(b, rp_times(b, means, norm.alpha * (double)(axis.size * axis.size)), norm.bias);
    return rp_mul(b, x, rp_power(b, level, -norm.beta));
}

static void local_norm(const rp_armnn_call *call)
{
    enum {
        DIRECTION,
        METHOD,
        SIZE,
        ALPHA,
        BETA,
        BIAS,
        LAYOUT
    };
    static rp_view (*const directions[])(rp_builder *, rp_view,
                                         rp_local_norm) = {rp_normalise_locally, normalise_within};

    rp_builder *b = call->b;
    if (rp_armnn_flag(call, METHOD, false))
        rp_build_fail(b, RP_ERROR_UNSUPPORTED,
                      "local contrast is not supported, here or in Arm NN");
    rp_armnn_layout layout = rp_armnn_read_layout(call, LAYOUT, RP_CHANNELS_FIRST);
    int64_t radius = rp_armnn_size(call, SIZE, 0) / 2;
    rp_local_norm norm = {radius, radius, rp_armnn_float(call, BIAS, 0),
                          rp_armnn_float(call, ALPHA, 0), rp_armnn_float(call, BETA, 0)};
    int direction = rp_armnn_choice(call, DIRECTION, RP_COUNT_OF(directions), "direction");
    rp_view x = rp_armnn_from_layout(b, layout, floats(call, 0));
    rp_armnn_set_real(call, 0, rp_armnn_to_layout(b, layout, directions[direction](b, x, norm)));
}

static const rp_armnn_constants statistics = {
    .slot_count = 1,
    .field = 2,
    .count = 4,
    .names = (const char *const[]){"mean", "variance", "beta", "gamma"}};

const rp_armnn_kind rp_armnn_normalisations[] = {
    {"ArgMinMax", 48, find_extreme},
    {"BatchNormalization", 4, batch_norm, .constants = &statistics},
    {"InstanceNormalization", 51, instance_norm},
    {"L2Normalization", 32, l2_norm},
    {"LogSoftmax", 52, softmax, LOGARITHMIC},
    {"Mean", 30, mean, .fields = "v"},
    {"Normalization", 21, local_norm},
    {"Reduce", 61, reduce, .fields = ".v"},
    {"Softmax", 15, softmax, PLAIN},
    {0},
};
