// Indexing that takes more than one primitive. Indices may count from the end.
#ifndef RP_MODEL_COMMON_INDEXING_H
#define RP_MODEL_COMMON_INDEXING_H

#include "graph/build/builder.h"

// The last axis of `indices` has coordinates in the axes of x that follow the first `batch_rank`,
// which the two share. The result has the slices that those name.
rp_view rp_gather_nd(rp_builder *b, rp_view x, rp_view indices, int batch_rank);

// A copy of x with `updates` combined into the slices that `indices` names.
rp_view rp_scatter_nd(rp_builder *b, rp_reduction combine, rp_view x, rp_view indices,
                      rp_view updates);

// Returns bools that are true where the position along a new axis `axis`, of size `depth`, equals
// the index. An index out of range gives none that is true.
rp_view rp_one_hot(rp_builder *b, rp_view indices, int axis, int64_t depth);

// These find the elements of x that are not 0. The first counts them. The second, given that count,
// returns their flat positions (int64). So inputs that have as many share a plan.
rp_view rp_count_nonzero(rp_builder *b, rp_view x);
rp_view rp_find_nonzero(rp_builder *b, rp_view x, int64_t count);

// Turns a vector of flat positions in `shape` into a matrix with a row of coordinates for each
// axis.
rp_view rp_unravel(rp_builder *b, rp_view positions, rp_shape shape);

// Reverses the first `lengths[i]` elements along `time_axis`, for each i along `batch_axis`.
rp_view rp_reverse_sequences(rp_builder *b, rp_view x, rp_view lengths, int time_axis,
                             int batch_axis);

// A subscript of NumPy's, as TensorFlow writes one. Each mask has a bit for each entry of the
// lists.
typedef struct rp_slicing {
    rp_shape starts, ends, strides; // In the range of int32.
    int64_t open_starts, open_ends, ellipses, new_axes, dropped_axes;
    bool ends_are_offsets; // From the starts.
} rp_slicing;

rp_view rp_strided_slice(rp_builder *b, rp_view x, const rp_slicing *slicing);

#endif
