// Operators that work along axes: reductions, scans and sorting.
#include <inttypes.h>
#include <math.h>

#include "model/common/functions.h"
#include "model/common/layers.h"
#include "model/onnx/operators.h"

// These numbers continue those of rp_reduction.
enum compound_reduction {
    REDUCE_L1 = RP_REDUCE_LAST + 1,
    REDUCE_L2,
    REDUCE_SUM_SQUARE,
    REDUCE_LOG_SUM,
    REDUCE_LOG_SUM_EXP,
};

static rp_view sum(rp_builder *b, rp_view x, unsigned axes)
{
    return rp_build_reduce(b, RP_REDUCE_SUM, x, axes);
}

// Returns what to subtract before exp() so that it cannot overflow. An infinite peak would give
// NaN.
static rp_view finite_shift(rp_builder *b, rp_view peak)
{
    return rp_select(b, rp_below(b, rp_abs(b, peak), INFINITY), peak, rp_like(b, peak, 0));
}

static rp_view log_sum_exp(rp_builder *b, rp_view x, unsigned axes)
{
    rp_view shift = finite_shift(b, rp_build_reduce(b, RP_REDUCE_MAX, x, axes));
    return rp_add(b, rp_log_of(b, sum(b, rp_exp(b, rp_sub(b, x, shift)), axes)), shift);
}

static rp_view reduce(rp_builder *b, int reduction, rp_view x, unsigned axes)
{
    switch (reduction) {
    case REDUCE_L1: return sum(b, rp_abs(b, x), axes);
    case REDUCE_L2: return rp_norm(b, rp_as_float(b, x), 2, axes);
    case REDUCE_SUM_SQUARE: return sum(b, rp_square(b, x), axes);
    case REDUCE_LOG_SUM: return rp_log_of(b, rp_as_float(b, sum(b, x, axes)));
    case REDUCE_LOG_SUM_EXP: return log_sum_exp(b, rp_as_float(b, x), axes);
    default: return rp_build_reduce(b, (rp_reduction)reduction, x, axes);
    }
}

static rp_view drop_unless_kept(rp_onnx_call *c, rp_view y, unsigned axes)
{
    return rp_onnx_int(c, "keepdims", 1) ? y : rp_drop_axes(c->b, y, axes);
}

static rp_view lower_reduce(rp_onnx_call *c)
{
    rp_onnx_list given = rp_onnx_moved_list(c, "axes", c->variant == RP_REDUCE_SUM ? 13 : 18, 1);
    rp_view x = rp_onnx_input(c, 0);
    unsigned axes = 0;
    for (size_t i = 0; i < given.count; i++)
        axes |= 1U << rp_axis(c->b, given.at[i], x.shape.rank);
    if (!rp_onnx_int(c, "noop_with_empty_axes", 0) && !given.count)
        axes = (1U << x.shape.rank) - 1;
    rp_view y = rp_build_cast(c->b, reduce(c->b, c->variant, x, axes), rp_build_dtype(c->b, x));
    return drop_unless_kept(c, y, axes);
}

static rp_view lower_arg_reduce(rp_onnx_call *c)
{
    rp_builder *b = c->b;
    rp_view x = rp_onnx_input(c, 0);
    int axis = rp_onnx_axis(c, x, 0);
    bool last = rp_onnx_int(c, "select_last_index", 0);
    rp_require(b, rp_dim(x, axis) > 0, "its axis is empty");
    rp_view index =
        rp_reduce_axis(b, (rp_reduction)c->variant, last ? rp_reverse(b, x, axis) : x, axis);
    if (last)
        index = rp_minus_from(b, (double)(rp_dim(x, axis) - 1), index);
    return drop_unless_kept(c, index, 1U << axis);
}

// Moves the elements along `axis` on by `distance`.
static rp_view delay(rp_builder *b, rp_view x, int axis, int64_t distance, double fill)
{
    if (rp_dim(x, axis) == 0)
        return x;
    x = rp_slice(b, x, axis, 0, rp_dim(x, axis) - distance, 1);
    return rp_pad_axis(b, x, axis, distance, 0, fill);
}

static rp_view lower_cumulative(rp_onnx_call *c)
{
    rp_builder *b = c->b;
    int64_t given = rp_onnx_input_int(c, 1, 0);
    rp_view x = rp_onnx_input(c, 0);
    int axis = rp_axis(b, given, x.shape.rank);
    bool reverse = rp_onnx_int(c, "reverse", 0);
    x = reverse ? rp_reverse(b, x, axis) : x;
    if (rp_onnx_int(c, "exclusive", 0))
        x = delay(b, x, axis, 1, c->variant == RP_REDUCE_PRODUCT);
    x = rp_build_scan(b, (rp_reduction)c->variant, x, axis);
    return reverse ? rp_reverse(b, x, axis) : x;
}

static rp_view log_add_exp(rp_builder *b, rp_view x, rp_view y)
{
    rp_view is_less = rp_less(b, x, y);
    rp_view high = rp_select(b, is_less, y, x);
    rp_view gap = rp_sub(b, rp_select(b, is_less, x, y), high);
    gap = rp_replace(b, gap, rp_equal(b, x, y), 0); // Equal infinities have a gap of 0 too.
    return rp_add(b, high, rp_apply(b, (rp_function){RP_FUNCTION_LOG1P}, rp_exp(b, gap)));
}

// No one shift suits every prefix, so this doubles the length of the prefixes at each step.
static rp_view lower_log_cum_sum_exp(rp_onnx_call *c)
{
    rp_view x = rp_onnx_input(c, 0);
    int axis = rp_onnx_axis(c, x, 0);
    for (int64_t distance = 1; distance < rp_dim(x, axis); distance *= 2)
        x = log_add_exp(c->b, x, delay(c->b, x, axis, distance, -INFINITY));
    return x;
}

static rp_view lower_top_k(rp_onnx_call *c)
{
    rp_builder *b = c->b;
    int64_t count =
        rp_onnx_takes_input(c, 1, 10) ? rp_onnx_input_int(c, 1, -1) : rp_onnx_required_int(c, "k");
    rp_view x = rp_onnx_input(c, 0);
    int axis = rp_onnx_axis(c, x, -1);
    rp_onnx_int(c, "sorted", 1); // Sorted results are also valid when it is 0.
    rp_require(b, count >= 0 && count <= rp_dim(x, axis),
               "k is %" PRId64 ", but the axis has size %" PRId64, count, rp_dim(x, axis));
    rp_view indices = rp_build_sort(b, x, axis, count, rp_onnx_int(c, "largest", 1));
    rp_onnx_set(c, 1, indices);
    return rp_build_gather(b, x, axis, indices);
}

const rp_onnx_operator rp_onnx_reductions[] = {
    {"ArgMax", lower_arg_reduce, RP_REDUCE_ARG_MAX, .since_opset = 1, .inputs = 1},
    {"ArgMin", lower_arg_reduce, RP_REDUCE_ARG_MIN, .since_opset = 1, .inputs = 1},
    {"CumProd", lower_cumulative, RP_REDUCE_PRODUCT, .since_opset = 26, .inputs = 2},
    {"CumSum", lower_cumulative, RP_REDUCE_SUM, .since_opset = 11, .inputs = 2},
    {"LogCumSumExp", lower_log_cum_sum_exp, .since_opset = 29, .inputs = 1},
    {"ReduceL1", lower_reduce, REDUCE_L1, .since_opset = 1, .inputs = 1, .optional_inputs = 1},
    {"ReduceL2", lower_reduce, REDUCE_L2, .since_opset = 1, .inputs = 1, .optional_inputs = 1},
    {"ReduceLogSum", lower_reduce, REDUCE_LOG_SUM, .since_opset = 1, .inputs = 1,
     .optional_inputs = 1},
    {"ReduceLogSumExp", lower_reduce, REDUCE_LOG_SUM_EXP, .since_opset = 1, .inputs = 1,
     .optional_inputs = 1},
    {"ReduceMax", lower_reduce, RP_REDUCE_MAX, .since_opset = 1, .inputs = 1, .optional_inputs = 1},
    {"ReduceMean", lower_reduce, RP_REDUCE_MEAN, .since_opset = 1, .inputs = 1,
     .optional_inputs = 1},
    {"ReduceMin", lower_reduce, RP_REDUCE_MIN, .since_opset = 1, .inputs = 1, .optional_inputs = 1},
    {"ReduceProd", lower_reduce, RP_REDUCE_PRODUCT, .since_opset = 1, .inputs = 1,
     .optional_inputs = 1},
    {"ReduceSum", lower_reduce, RP_REDUCE_SUM, .since_opset = 1, .inputs = 1, .optional_inputs = 1},
    {"ReduceSumSquare", lower_reduce, REDUCE_SUM_SQUARE, .since_opset = 1, .inputs = 1,
     .optional_inputs = 1},
    {"TopK", lower_top_k, .since_opset = 1, .inputs = 1, .optional_inputs = 1},
    {0},
};
