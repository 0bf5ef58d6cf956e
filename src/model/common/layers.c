#include "model/common/layers.h"

#include <float.h>
#include <inttypes.h>
#include <math.h>

#include "base/numbers.h"
#include "model/common/functions.h"
#include "model/common/tensors.h"

static int64_t count_without_zeros(const rp_shape *shape)
{
    int64_t count = 1;
    for (int axis = 0; axis < shape->rank; axis++)
        count *= RP_MAX(shape->dims[axis], 1);
    return count;
}

rp_view rp_reshape_open(rp_builder *b, rp_view x, rp_shape shape)
{
    int open = 0;
    while (open < shape.rank && shape.dims[open] != -1)
        open++;
    if (open == shape.rank)
        return rp_build_reshape(b, x, shape);

    shape.dims[open] = 1;
    if (!rp_build_ok(b) || !rp_build_check(b, rp_shape_check(&shape)))
        return RP_NO_VIEW;
    // If both shapes are empty, their other axes still say what the open one is.
    int64_t total = rp_shape_count(&shape) ? rp_view_count(&x) : count_without_zeros(&x.shape);
    int64_t part = count_without_zeros(&shape);
    rp_require(b, total % part == 0,
               "the shape %s does not divide into parts of %" PRId64 " elements",
               rp_shape_text(&x.shape).text, part);
    shape.dims[open] = total / part;
    return rp_build_reshape(b, x, shape);
}

rp_view rp_drop_axes(rp_builder *b, rp_view x, unsigned axes)
{
    for (int axis = x.shape.rank; axis-- > 0;) {
        if (!(axes >> axis & 1))
            continue;
        rp_require(b, rp_dim(x, axis) == 1, "axis %d has size %" PRId64 ", not 1", axis,
                   rp_dim(x, axis));
        x = rp_pick(b, x, axis, 0);
    }
    return x;
}

rp_view rp_squeeze(rp_builder *b, rp_view x)
{
    unsigned axes = 0;
    for (int axis = 0; axis < x.shape.rank; axis++)
        axes |= (unsigned)(x.shape.dims[axis] == 1) << axis;
    return rp_drop_axes(b, x, axes);
}

rp_view rp_transpose(rp_builder *b, rp_view x, rp_shape order)
{
    int axes[RP_MAX_RANK] = {0};
    unsigned seen = 0;
    for (int i = 0; i < order.rank; i++) {
        axes[i] = rp_axis(b, order.dims[i], x.shape.rank);
        seen |= 1U << axes[i];
    }
    if (!rp_require(b, order.rank == x.shape.rank && seen + 1 == 1U << order.rank,
                    "expected an order of %d axes, got %s", x.shape.rank,
                    rp_shape_text(&order).text))
        return RP_NO_VIEW;
    return rp_view_permute(&x, axes);
}

static bool require_blocks(rp_builder *b, rp_view x, int64_t block)
{
    return rp_require_rank(b, x, 4, 4, "the input") &&
           rp_require(b, block > 0 && block <= INT16_MAX,
                      "a block size of %" PRId64 " is out of range", block);
}

rp_view rp_depth_to_space(rp_builder *b, rp_view x, int64_t block, rp_block_order order)
{
    if (!require_blocks(b, x, block))
        return RP_NO_VIEW;
    int64_t channels = rp_dim(x, 3) / (block * block);
    rp_shape shape = RP_SHAPE(rp_dim(x, 0), rp_dim(x, 1) * block, rp_dim(x, 2) * block, channels);
    if (order == RP_BLOCK_OUTSIDE)
        x = rp_split_axis(b, x, 3, block * block);
    else
        x = rp_move_axis(b, rp_split_axis(b, x, 3, channels), 3, 4);
    return rp_build_reshape(b, rp_move_axis(b, rp_split_axis(b, x, 3, block), 3, 2), shape);
}

rp_view rp_space_to_depth(rp_builder *b, rp_view x, int64_t block, rp_block_order order)
{
    if (!require_blocks(b, x, block))
        return RP_NO_VIEW;
    const int64_t *dims = x.shape.dims;
    rp_shape shape = RP_SHAPE(dims[0], dims[1] / block, block, dims[2] / block, block, dims[3]);
    x = rp_move_axis(b, rp_build_reshape(b, x, shape), 2, 3);
    return rp_merge_axes(b, order == RP_BLOCK_OUTSIDE ? x : rp_move_axis(b, x, 5, 3), 3, 6);
}

static bool require_batch_block(rp_builder *b, rp_view x, rp_shape block)
{
    for (int i = 0; i < block.rank; i++)
        rp_require(b, block.dims[i] > 0, "a block's size must be positive");
    return rp_require(b, block.rank < x.shape.rank, "a block of %s does not fit the shape %s",
                      rp_shape_text(&block).text, rp_shape_text(&x.shape).text);
}

rp_view rp_space_to_batch(rp_builder *b, rp_view x, rp_shape block)
{
    if (!require_batch_block(b, x, block))
        return RP_NO_VIEW;
    for (int axis = block.rank; axis > 0; axis--) {
        x = rp_split_axis(b, x, axis, rp_dim(x, axis) / block.dims[axis - 1]);
        rp_require(b, rp_dim(x, axis + 1) == block.dims[axis - 1],
                   "the block does not divide axis %d", axis);
        x = rp_merge_axes(b, rp_move_axis(b, x, axis + 1, 0), 0, 2);
    }
    return x;
}

rp_view rp_batch_to_space(rp_builder *b, rp_view x, rp_shape block)
{
    if (!require_batch_block(b, x, block))
        return RP_NO_VIEW;
    for (int axis = 1; axis <= block.rank; axis++) {
        x = rp_move_axis(b, rp_split_axis(b, x, 0, block.dims[axis - 1]), 0, axis + 1);
        x = rp_merge_axes(b, x, axis, axis + 2);
    }
    return x;
}

rp_view rp_softmax(rp_builder *b, rp_view x, int axis)
{
    axis = rp_axis(b, axis, x.shape.rank);
    return rp_build_normalise(b, (rp_normalise_params){RP_NORMALISE_SOFTMAX}, x, axis, axis + 1,
                              RP_NO_VIEW, RP_NO_VIEW);
}

// A probability near 1 has lost the digits of its logarithm, so they come from the others' sum.
rp_view rp_log_softmax(rp_builder *b, rp_view x, int first, int end)
{
    const double near_one = -0.125; // This is a logarithm, which at most one probability can pass.
    rp_normalise_params params = {RP_NORMALISE_LOG_SOFTMAX};
    rp_view y = rp_build_normalise(b, params, x, first, end, RP_NO_VIEW, RP_NO_VIEW);
    if (!rp_build_ok(b))
        return RP_NO_VIEW;
    rp_view others = rp_replace(b, rp_exp(b, y), rp_above(b, y, near_one), 0);
    others = rp_build_reduce(b, RP_REDUCE_SUM, others, (1U << end) - (1U << first));
    rp_view precise =
        rp_apply(b, (rp_function){RP_FUNCTION_LOG1P}, rp_neg(b, rp_at_most(b, others, 0.5)));
    return rp_select(b, rp_above(b, y, near_one), precise, y);
}

// Returns for each line a unit in which the powers of its magnitudes stay in range. For squares it
// is a power of two, and mostly 1, so that whole norms are exact. Otherwise it is the largest
// magnitude, kept in the range of normal numbers.
static rp_view unit_of_norm(rp_builder *b, rp_view sizes, double p, unsigned axes)
{
    bool is_double = rp_build_dtype(b, sizes) == RP_FLOAT64;
    rp_view peak = rp_build_reduce(b, RP_REDUCE_MAX, sizes, axes);
    if (p != 2)
        return is_double ? rp_clamp(b, peak, DBL_MIN, DBL_MAX)
                         : rp_clamp(b, peak, FLT_MIN, FLT_MAX);
    double limit = is_double ? 0x1p300 : 0x1p40, step = is_double ? 0x1p600 : 0x1p84;
    rp_view unit = rp_replace(b, rp_like(b, peak, 1), rp_above(b, peak, limit), step);
    return rp_replace(b, unit, rp_below(b, peak, 1 / limit), 1 / step);
}

rp_view rp_norm(rp_builder *b, rp_view x, double p, unsigned axes)
{
    rp_view sizes = rp_abs(b, x);
    if (p == 1 || rp_view_count(&x) == 0)
        return rp_build_reduce(b, RP_REDUCE_SUM, sizes, axes);
    rp_view unit = unit_of_norm(b, sizes, p, axes);
    rp_view powers = rp_power(b, rp_div(b, sizes, unit), p);
    return rp_mul(b, rp_power(b, rp_build_reduce(b, RP_REDUCE_SUM, powers, axes), 1 / p), unit);
}

rp_view rp_normalise_locally(rp_builder *b, rp_view x, rp_local_norm norm)
{
    rp_view squares = rp_pad_axis(b, rp_square(b, x), -1, norm.before, norm.after, 0);
    rp_view windows = rp_unfold(b, squares, -1, norm.before + 1 + norm.after, 1, 1);
    rp_view sums = rp_pick(b, rp_reduce_axis(b, RP_REDUCE_SUM, windows, -1), -1, 0);
    rp_view level = rp_plus(b, rp_times(b, sums, norm.alpha), norm.bias);
    return rp_mul(b, x, rp_power(b, level, -norm.beta));
}

rp_view rp_quantise(rp_builder *b, rp_view real, rp_view scale, rp_view zero_point, rp_dtype dtype)
{
    rp_view steps = rp_div(b, rp_build_cast(b, real, RP_FLOAT32), scale);
    rp_view almost_half = rp_build_scalar(b, RP_FLOAT32, nextafterf(0.5F, 0));
    steps = rp_mul_add(b, rp_build_unary(b, RP_OP_SIGN, steps), almost_half, steps);
    steps =
        rp_add(b, rp_build_unary(b, RP_OP_TRUNC, steps), rp_build_cast(b, zero_point, RP_FLOAT32));
    return rp_build_cast(b, steps, dtype); // The cast saturates.
}
