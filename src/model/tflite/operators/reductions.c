// Operators along axes: reductions, scans, sorting and normalisation.
#include "model/common/layers.h"
#include "model/tflite/operators.h"

// These fields are each the first of an operator's options.
enum {
    REDUCER_KEEPS_AXES = 0,
    SOFTMAX_BETA = 0,
    L2_NORM_ACTIVATION = 0,
};

static void reduce(const rp_tflite_call *call)
{
    enum {
        MOST_AXES = 32 // The list may name an axis more than once.
    };

    rp_builder *b = call->b;
    rp_view x = rp_tflite_real(call, 0);
    int64_t listed[MOST_AXES];
    int count = rp_tflite_integers(call, 1, listed, MOST_AXES);
    unsigned axes = 0;
    for (int i = 0; i < count && x.shape.rank > 0; i++)
        axes |= 1U << rp_axis(b, listed[i], x.shape.rank);

    x = rp_build_reduce(b, call->variant, x, axes);
    bool keeps_axes = rp_tflite_byte_option(call, REDUCER_KEEPS_AXES);
    rp_tflite_set_real(call, 0, keeps_axes ? x : rp_drop_axes(b, x, axes));
}

static void find_extreme(const rp_tflite_call *call)
{
    rp_builder *b = call->b;
    rp_view x = rp_tflite_stored(call, 0);
    int axis = rp_axis(b, rp_tflite_integer_input(call, 1), x.shape.rank);
    rp_tflite_set_integers(call, 0, rp_pick(b, rp_reduce_axis(b, call->variant, x, axis), axis, 0));
}

static void top_k(const rp_tflite_call *call)
{
    rp_builder *b = call->b;
    rp_view x = rp_tflite_like_output(call, 0);
    int last = x.shape.rank - 1;
    rp_view indices = rp_build_sort(b, x, last, rp_tflite_integer_input(call, 1), true);
    rp_tflite_set_stored(call, 0, rp_build_gather(b, x, last, indices));
    rp_tflite_set_integers(call, 1, indices);
}

static void cumulative_sum(const rp_tflite_call *call)
{
    enum {
        EXCLUSIVE,
        REVERSE
    };

    rp_builder *b = call->b;
    rp_view x = rp_tflite_real(call, 0);
    int axis = rp_axis(b, rp_tflite_integer_input(call, 1), x.shape.rank);
    bool is_reversed = rp_tflite_byte_option(call, REVERSE);
    x = rp_build_scan(b, RP_REDUCE_SUM, is_reversed ? rp_reverse(b, x, axis) : x, axis);
    if (rp_tflite_byte_option(call, EXCLUSIVE))
        x = rp_pad_axis(b, x, axis, 1, -1, 0);
    rp_tflite_set_real(call, 0, is_reversed ? rp_reverse(b, x, axis) : x);
}

static void softmax(const rp_tflite_call *call)
{
    rp_view x =
        rp_times(call->b, rp_tflite_real(call, 0), rp_flat_float(call->options, SOFTMAX_BETA));
    rp_tflite_set_real(call, 0, rp_softmax(call->b, x, -1));
}

static void log_softmax(const rp_tflite_call *call)
{
    rp_view x = rp_tflite_real(call, 0);
    rp_tflite_set_real(call, 0, rp_log_softmax(call->b, x, x.shape.rank - 1, x.shape.rank));
}

static void l2_normalise(const rp_tflite_call *call)
{
    const double least_norm = 1e-6;

    rp_builder *b = call->b;
    rp_view x = rp_tflite_real(call, 0);
    rp_view norm = rp_norm(b, x, 2, 1U << rp_axis(b, -1, x.shape.rank));
    x = rp_div(b, x, rp_at_least(b, norm, least_norm));
    rp_tflite_set_real(call, 0,
                       rp_tflite_activate(b, x, rp_tflite_byte_option(call, L2_NORM_ACTIVATION)));
}

static void normalise_locally(const rp_tflite_call *call)
{
    enum {
        RADIUS,
        BIAS,
        ALPHA,
        BETA
    };

    int64_t radius = rp_tflite_int_option(call, RADIUS, 0);
    rp_local_norm norm = {radius, radius, rp_flat_float(call->options, BIAS),
                          rp_flat_float(call->options, ALPHA), rp_flat_float(call->options, BETA)};
    rp_tflite_set_real(call, 0, rp_normalise_locally(call->b, rp_tflite_real(call, 0), norm));
}

const rp_tflite_operator rp_tflite_reductions[] = {
    {"ARG_MAX", find_extreme, RP_REDUCE_ARG_MAX},
    {"ARG_MIN", find_extreme, RP_REDUCE_ARG_MIN},
    {"CUMSUM", cumulative_sum},
    {"L2_NORMALIZATION", l2_normalise},
    {"LOCAL_RESPONSE_NORMALIZATION", normalise_locally},
    {"LOG_SOFTMAX", log_softmax},
    {"MEAN", reduce, RP_REDUCE_MEAN},
    {"REDUCE_ALL", reduce, RP_REDUCE_MIN},
    {"REDUCE_ANY", reduce, RP_REDUCE_MAX},
    {"REDUCE_MAX", reduce, RP_REDUCE_MAX},
    {"REDUCE_MIN", reduce, RP_REDUCE_MIN},
    {"REDUCE_PROD", reduce, RP_REDUCE_PRODUCT},
    {"SOFTMAX", softmax},
    {"SUM", reduce, RP_REDUCE_SUM},
    {"TOPK_V2", top_k},
    {0},
};
