// Shorthand over the builder, so that a lowering reads as its formula does.
//
// Errors stick, as in the builder. Unlike the functions of graph/view.h, those here check their
// axes and ranges, so they are safe with numbers from a file and with the result of a failed call.
// An axis may count from the end. A lowering calls rp_build_*() only for what has no name here.
#ifndef RP_MODEL_COMMON_TENSORS_H
#define RP_MODEL_COMMON_TENSORS_H

#include "graph/build/builder.h"

// Fails with this message unless `holds`. True if there is no error so far.
bool rp_require(rp_builder *b, bool holds, const char *format, ...) RP_PRINTF(3, 4);

// Returns `axis` counted from the front, or 0 after an error.
int rp_axis(rp_builder *b, int64_t axis, int rank);

// Requires a rank from `least` to `most`, both included. `what` names x in the message.
bool rp_require_rank(rp_builder *b, rp_view x, int least, int most, const char *what);
bool rp_require_shape(rp_builder *b, rp_view x, rp_shape shape, const char *what);

// Adds a dimension at the end.
void rp_append_dim(rp_builder *b, rp_shape *shape, int64_t size);

// The size of an axis, or 1 if x lacks it.
int64_t rp_dim(rp_view x, int axis);

// These return element `index`, in row-major order, of a constant, or 0 after an error.
double rp_real_at(const rp_builder *b, rp_view x, int64_t index);
int64_t rp_integer_at(const rp_builder *b, rp_view x, int64_t index);

// Whether x is a constant of one element, which is `value`.
bool rp_is_number(const rp_builder *b, rp_view x, double value);

// Movement

rp_view rp_slice(rp_builder *b, rp_view x, int axis, int64_t start, int64_t count, int64_t step);
rp_view rp_reverse(rp_builder *b, rp_view x, int axis);

// Element `index` along `axis`, without that axis.
rp_view rp_pick(rp_builder *b, rp_view x, int axis, int64_t index);

// Inserts an axis of size 1, which is axis `axis` of the result.
rp_view rp_unsqueeze(rp_builder *b, rp_view x, int axis);
rp_view rp_move_axis(rp_builder *b, rp_view x, int from, int to);

// A vector as a view of `rank` axes, with its elements along `axis`.
rp_view rp_along(rp_builder *b, rp_view vector, int axis, int rank);

// Splits `axis` into two, of which the first has size `outer`.
rp_view rp_split_axis(rp_builder *b, rp_view x, int axis, int64_t outer);

// Merges the axes from `first` up to `end` into one. Both count from the front.
rp_view rp_merge_axes(rp_builder *b, rp_view x, int first, int end);

// Repeats each element `times` times in succession.
rp_view rp_repeat(rp_builder *b, rp_view x, int axis, int64_t times);

// Repeats the whole of x, as many times along each axis as `times` says.
rp_view rp_tile_axes(rp_builder *b, rp_view x, rp_shape times);

// Sliding windows: `axis` counts them, and a new last axis runs through each.
rp_view rp_unfold(rp_builder *b, rp_view x, int axis, int64_t size, int64_t stride,
                  int64_t dilation);

// Pads one axis with `fill`. Negative amounts crop.
rp_view rp_pad_axis(rp_builder *b, rp_view x, int axis, int64_t before, int64_t after, double fill);

// Puts element i at `offset + i * stride` of `size` zeros, and drops those that fall outside.
rp_view rp_spread(rp_builder *b, rp_view x, int axis, int64_t offset, int64_t stride, int64_t size);

rp_view rp_join(rp_builder *b, rp_view first, rp_view second, int axis);

// Joins tensors of one shape along a new axis.
rp_view rp_stack(rp_builder *b, const rp_view *parts, size_t count, int axis);

// Constants

// A scalar of x's type.
rp_view rp_like(rp_builder *b, rp_view x, double value);
rp_view rp_filled(rp_builder *b, rp_dtype dtype, rp_shape shape, double value);

// Element-wise work

// Reduces one axis, and keeps it with size 1.
rp_view rp_reduce_axis(rp_builder *b, rp_reduction reduction, rp_view x, int axis);

// Converts integers to float32, and leaves floats as they are.
rp_view rp_as_float(rp_builder *b, rp_view x);

// Rounds a float to the nearest value of `dtype`, ties to even.
rp_view rp_round_to(rp_builder *b, rp_view x, rp_dtype dtype);

rp_view rp_add(rp_builder *b, rp_view x, rp_view y);
rp_view rp_sub(rp_builder *b, rp_view x, rp_view y);
rp_view rp_mul(rp_builder *b, rp_view x, rp_view y);
rp_view rp_div(rp_builder *b, rp_view x, rp_view y);
rp_view rp_mul_add(rp_builder *b, rp_view x, rp_view y, rp_view z); // x * y + z
rp_view rp_min(rp_builder *b, rp_view x, rp_view y);
rp_view rp_max(rp_builder *b, rp_view x, rp_view y);
rp_view rp_equal(rp_builder *b, rp_view x, rp_view y);
rp_view rp_less(rp_builder *b, rp_view x, rp_view y);
rp_view rp_less_equal(rp_builder *b, rp_view x, rp_view y);
rp_view rp_and(rp_builder *b, rp_view x, rp_view y);
rp_view rp_or(rp_builder *b, rp_view x, rp_view y);
rp_view rp_select(rp_builder *b, rp_view condition, rp_view x, rp_view y);

// The remainder with the sign of y.
rp_view rp_modulo(rp_builder *b, rp_view x, rp_view y);

// The quotient is rounded toward minus infinity.
rp_view rp_divide_down(rp_builder *b, rp_view x, rp_view y);

// These take a number, which is given the type of x. Adding 0 and multiplying by 1 cost nothing.
rp_view rp_plus(rp_builder *b, rp_view x, double y);
rp_view rp_times(rp_builder *b, rp_view x, double y);
rp_view rp_over(rp_builder *b, rp_view x, double y);
rp_view rp_power(rp_builder *b, rp_view x, double y);
rp_view rp_is(rp_builder *b, rp_view x, double y);
rp_view rp_below(rp_builder *b, rp_view x, double y);
rp_view rp_above(rp_builder *b, rp_view x, double y);
rp_view rp_at_least(rp_builder *b, rp_view x, double low);
rp_view rp_at_most(rp_builder *b, rp_view x, double high);
rp_view rp_clamp(rp_builder *b, rp_view x, double low, double high);
rp_view rp_minus_from(rp_builder *b, double x, rp_view y);

// Returns x with `value` in the places where `condition` holds.
rp_view rp_replace(rp_builder *b, rp_view x, rp_view condition, double value);

rp_view rp_neg(rp_builder *b, rp_view x);
rp_view rp_abs(rp_builder *b, rp_view x);
rp_view rp_not(rp_builder *b, rp_view x);
rp_view rp_exp(rp_builder *b, rp_view x);
rp_view rp_log_of(rp_builder *b, rp_view x);
rp_view rp_sqrt(rp_builder *b, rp_view x);
rp_view rp_square(rp_builder *b, rp_view x);
rp_view rp_reciprocal(rp_builder *b, rp_view x);

// Whether quotients by a constant may be exact where products by its reciprocal are not, as with 3.
bool rp_needs_true_division(const rp_builder *b, rp_view divisor);

rp_view rp_is_nan(rp_builder *b, rp_view x);

#endif
