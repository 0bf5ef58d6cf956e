// Operators that group elements, or find them by their values.
#include <float.h>

#include "base/dtype.h"
#include "model/common/indexing.h"
#include "model/tflite/operators.h"

static rp_view find_set(const rp_tflite_call *call, rp_view x)
{
    rp_builder *b = call->b;
    return rp_find_nonzero(b, x,
                           rp_integer_at(b, rp_tflite_resolve(call, rp_count_nonzero(b, x)), 0));
}

static void where(const rp_tflite_call *call)
{
    rp_builder *b = call->b;
    rp_view x = rp_tflite_stored(call, 0);
    rp_tflite_set_stored(call, 0, rp_move_axis(b, rp_unravel(b, find_set(call, x), x.shape), 0, 1));
}

// The values keep the order in which they first appear.
static void unique(const rp_tflite_call *call)
{
    rp_builder *b = call->b;
    rp_view x = rp_tflite_stored(call, 0);
    rp_require_rank(b, x, 1, 1, "the input");
    int64_t count = rp_dim(x, 0);
    rp_view places = rp_build_iota(b, RP_INT32, count), first = places;
    if (count > 1) {
        // The sort is stable, so each run of equal values starts with its first appearance.
        rp_view order = rp_build_cast(b, rp_build_sort(b, x, 0, count, false), RP_INT32);
        rp_view sorted = rp_build_take(b, x, 0, order);
        rp_view repeats = rp_equal(b, rp_slice(b, sorted, 0, 1, count - 1, 1),
                                   rp_slice(b, sorted, 0, 0, count - 1, 1));
        rp_view starts = rp_replace(b, places, rp_pad_axis(b, repeats, 0, 1, 0, 0), 0);
        starts = rp_build_scan(b, RP_REDUCE_MAX, starts, 0);
        first = rp_build_scatter(b, RP_REDUCE_LAST, places, 0, order,
                                 rp_build_take(b, order, 0, starts));
    }
    rp_view is_new = rp_equal(b, first, places);
    rp_view ranks = rp_build_scan(b, RP_REDUCE_SUM, rp_build_cast(b, is_new, RP_INT32), 0);
    rp_tflite_set_stored(call, 0, rp_build_take(b, x, 0, find_set(call, is_new)));
    rp_tflite_set_integers(call, 1, rp_plus(b, rp_build_take(b, ranks, 0, first), -1));
}

// Returns what LiteRT gives a segment with no elements.
static double identity(rp_reduction reduction, rp_dtype dtype)
{
    bool is_float = rp_dtype_is_float(dtype);
    switch (reduction) {
    case RP_REDUCE_PRODUCT: return 1;
    case RP_REDUCE_MIN: return is_float ? FLT_MAX : (double)rp_dtype_max(dtype);
    case RP_REDUCE_MAX: return is_float ? -FLT_MAX : (double)rp_dtype_min(dtype);
    default: return 0;
    }
}

// Combines the slices of x that have the same id. Those with a negative id go to one more segment,
// which is dropped.
static rp_view combine(rp_builder *b, rp_reduction reduction, rp_view x, rp_view ids, int64_t count)
{
    if (!rp_require(b,
                    count >= 0 && count <= INT32_MAX && ids.value && ids.shape.rank <= x.shape.rank,
                    "its segments do not fit its input"))
        return RP_NO_VIEW;
    rp_shape shape = RP_SHAPE(count + 1);
    for (int axis = ids.shape.rank; axis < x.shape.rank; axis++)
        rp_append_dim(b, &shape, x.shape.dims[axis]);
    rp_dtype dtype = rp_build_dtype(b, x);
    rp_view start = rp_filled(b, dtype, shape, identity(reduction, dtype));
    ids = rp_unsqueeze(b, rp_replace(b, ids, rp_below(b, ids, 0), (double)count), -1);
    return rp_slice(b, rp_scatter_nd(b, reduction, start, ids, x), 0, 0, count, 1);
}

// The variant is the reduction.
static void unsorted_segments(const rp_tflite_call *call)
{
    int64_t count = rp_tflite_integer_input(call, 2);
    rp_view x = rp_tflite_stored(call, 0);
    rp_tflite_set_stored(call, 0,
                         combine(call->b, call->variant, x, rp_tflite_stored(call, 1), count));
}

static void sorted_segments(const rp_tflite_call *call)
{
    rp_builder *b = call->b;
    rp_view x = rp_tflite_stored(call, 0), ids = rp_tflite_stored(call, 1);
    int64_t count = 0;
    if (rp_require_rank(b, ids, 1, 1, "the segments") && rp_dim(ids, 0) > 0)
        count = INT64_C(1) +
                (int32_t)rp_integer_at(b, rp_tflite_resolve(call, rp_pick(b, ids, 0, -1)), 0);
    rp_tflite_set_stored(call, 0, combine(b, RP_REDUCE_SUM, x, ids, count));
}

// Each of a sparse tensor's elements picks a row of a table. Those along its last axis are
// combined.
static void look_up_sparse(const rp_tflite_call *call)
{
    enum {
        ROWS,
        COORDINATES,
        DENSE_SHAPE,
        WEIGHTS,
        TABLE
    };
    enum {
        SUM,
        MEAN,
        ROOT_OF_SQUARES
    };

    rp_builder *b = call->b;
    rp_shape groups = rp_tflite_shape_input(call, DENSE_SHAPE);
    rp_view rows = rp_build_take(b, rp_tflite_stored(call, TABLE), 0, rp_tflite_stored(call, ROWS));
    if (!rp_require(b, groups.rank > 1, "expected a sparse tensor of two or more axes"))
        return;
    rp_view places = rp_slice(b, rp_tflite_stored(call, COORDINATES), 1, 0, --groups.rank, 1);
    rp_view weights = rp_along(b, rp_tflite_stored(call, WEIGHTS), 0, rows.shape.rank);
    rp_shape shape = groups;
    for (int axis = 1; axis < rows.shape.rank; axis++) {
        rp_append_dim(b, &shape, rows.shape.dims[axis]);
        rp_append_dim(b, &groups, 1);
    }
    rp_view sums = rp_scatter_nd(b, RP_REDUCE_SUM, rp_filled(b, RP_FLOAT32, shape, 0), places,
                                 rp_mul(b, rows, weights));

    int combiner = rp_tflite_byte_option(call, 0);
    if (combiner != SUM) {
        rp_view zeros = rp_filled(b, RP_FLOAT32, groups, 0);
        rp_view totals = rp_scatter_nd(b, RP_REDUCE_SUM, zeros, places,
                                       combiner == MEAN ? weights : rp_square(b, weights));
        totals = rp_replace(b, totals, rp_is(b, totals, 0), 1);
        sums = rp_div(b, sums, combiner == MEAN ? totals : rp_sqrt(b, totals));
    }
    rp_tflite_set_stored(call, 0, sums);
}

static void bucketise(const rp_tflite_call *call)
{
    rp_builder *b = call->b;
    rp_flat_vector listed = rp_flat_array(call->options, 0, RP_FLOAT32);
    rp_view bounds = rp_build_weights(b, RP_FLOAT32, RP_SHAPE((int64_t)listed.count), listed.data);
    rp_view x = rp_unsqueeze(b, rp_tflite_stored(call, 0), -1);
    rp_view is_past = rp_build_cast(b, rp_not(b, rp_less(b, x, bounds)), RP_INT32);
    rp_tflite_set_stored(call, 0, rp_pick(b, rp_reduce_axis(b, RP_REDUCE_SUM, is_past, -1), -1, 0));
}

const rp_tflite_operator rp_tflite_segments[] = {
    {"BUCKETIZE", bucketise},
    {"EMBEDDING_LOOKUP_SPARSE", look_up_sparse},
    {"SEGMENT_SUM", sorted_segments},
    {"UNIQUE", unique},
    {"UNSORTED_SEGMENT_MAX", unsorted_segments, RP_REDUCE_MAX},
    {"UNSORTED_SEGMENT_MIN", unsorted_segments, RP_REDUCE_MIN},
    {"UNSORTED_SEGMENT_PROD", unsorted_segments, RP_REDUCE_PRODUCT},
    {"UNSORTED_SEGMENT_SUM", unsorted_segments, RP_REDUCE_SUM},
    {"WHERE", where},
    {0},
};
