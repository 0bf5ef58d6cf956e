// Views: strided windows on the graph's values. Transposing, slicing, broadcasting and most
// reshaping only make a new view, and move no data.
#ifndef RP_GRAPH_VIEW_H
#define RP_GRAPH_VIEW_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/containers/hash.h"
#include "base/shape.h"

// An index into a graph's values. 0 is no value, so a zeroed view stands for an absent operand.
typedef uint32_t rp_value_id;

// Element (i, j, ...) is element `offset + i * strides[0] + j * strides[1] + ...` of the value.
// A stride may be negative, or zero to broadcast. That of an axis of size 1 means nothing.
typedef struct rp_view {
    rp_value_id value;
    int64_t offset;
    rp_shape shape;
    int64_t strides[RP_MAX_RANK];
} rp_view;

// The row-major view of a value's first elements.
rp_view rp_view_dense(rp_value_id value, const rp_shape *shape);

static inline int64_t rp_view_count(const rp_view *view)
{
    return rp_shape_count(&view->shape);
}

// Whether the elements follow each other in row-major order, from `offset` on.
bool rp_view_is_dense(const rp_view *view);

// Whether neighbours along `axis` are neighbours in memory, as they are if there is only one.
bool rp_view_is_unit_stride(const rp_view *view, int axis);

// Whether all its elements are one element of the value.
bool rp_view_is_uniform(const rp_view *view);

// The view with size 1 along each axis where it only repeats. A walk over that is bounded by the
// value's size, however far the view was broadcast.
rp_view rp_view_distinct(const rp_view *view);

bool rp_view_equal(const rp_view *a, const rp_view *b);

// Adds to `hash` which elements the view has, but not of which value.
void rp_view_hash(const rp_view *view, rp_hash *hash);

// The range of the value's elements, from `first` up to `end`, in which the view's lie.
void rp_view_span(const rp_view *view, int64_t *out_first, int64_t *out_end);

// Axis i of the result is axis `order[i]` of `view`.
rp_view rp_view_permute(const rp_view *view, const int *order);

// Moves one axis to position `to`, and keeps the order of the others.
rp_view rp_view_move_axis(const rp_view *view, int from, int to);

// `count` elements along `axis`, from `start` in steps of `step`, which may be negative.
rp_view rp_view_slice(const rp_view *view, int axis, int64_t start, int64_t count, int64_t step);

// Element `index` along `axis`, without that axis.
rp_view rp_view_select(const rp_view *view, int axis, int64_t index);

// Inserts an axis along which the view repeats `size` times. The rank must be under RP_MAX_RANK.
rp_view rp_view_insert_axis(const rp_view *view, int axis, int64_t size);

// Stretches the view to `shape` by NumPy's rule. False if the shapes do not allow it.
bool rp_view_broadcast(const rp_view *view, const rp_shape *shape, rp_view *out_view);

// The same elements in the same row-major order under another shape. False if no strides give that.
bool rp_view_reshape(const rp_view *view, const rp_shape *shape, rp_view *out_view);

// The view's axes from the largest stride to the smallest. Those that do not move through memory
// keep their places.
void rp_view_memory_order(const rp_view *view, int *out_order);

// The view of a value's first elements whose axes lie in memory in `order`, outermost first.
rp_view rp_view_ordered(rp_value_id value, const rp_shape *shape, const int *order);

// Whether the view has each of a value's `count` elements once, with no negative stride.
bool rp_view_covers(const rp_view *view, int64_t count);

// `from` and `to` cover one value, and `companion` has the shape of `from`. Finds the view that
// pairs with `to` the elements that `companion` paired with `from`. False if no strides give that.
bool rp_view_follow(const rp_view *companion, const rp_view *from, const rp_view *to,
                    rp_view *out_view);

// Rewrites views of one shape, together, to the fewest axes (at least one), in the memory order of
// the first. Elements that corresponded still do.
void rp_views_simplify(rp_view *views, size_t count);

// Walks a shape in row-major order: start from zeroed indices, and stop when this returns false.
bool rp_index_next(const rp_shape *shape, int64_t *indices);

// The value's element that the view has at `indices`.
int64_t rp_view_locate(const rp_view *view, const int64_t *indices);

#endif
