// Operators that pick elements by ranges or by indices.
#include "model/common/indexing.h"
#include "base/numbers.h"
#include "model/tflite/operators.h"

static void slice(const rp_tflite_call *call)
{
    rp_builder *b = call->b;
    rp_view x = rp_tflite_stored(call, 0);
    rp_shape starts = rp_tflite_shape_input(call, 1);
    rp_shape sizes = rp_tflite_shape_input(call, 2);
    rp_require(b, starts.rank == x.shape.rank && sizes.rank == x.shape.rank,
               "expected a start and a size for each of %d axes", x.shape.rank);
    for (int axis = 0; axis < starts.rank; axis++) {
        int64_t size =
            sizes.dims[axis] == -1 ? rp_dim(x, axis) - starts.dims[axis] : sizes.dims[axis];
        x = rp_slice(b, x, axis, starts.dims[axis], size, 1);
    }
    rp_tflite_set_stored(call, 0, x);
}

static void strided_slice(const rp_tflite_call *call)
{
    enum {
        OPEN_START,
        OPEN_END,
        ELLIPSIS,
        NEW_AXIS,
        SHRINK_AXIS,
        END_IS_OFFSET
    };

    rp_slicing slicing = {
        .open_starts = rp_tflite_int_option(call, OPEN_START, 0),
        .open_ends = rp_tflite_int_option(call, OPEN_END, 0),
        .ellipses = rp_tflite_int_option(call, ELLIPSIS, 0),
        .new_axes = rp_tflite_int_option(call, NEW_AXIS, 0),
        .dropped_axes = rp_tflite_int_option(call, SHRINK_AXIS, 0),
        .ends_are_offsets = rp_tflite_byte_option(call, END_IS_OFFSET),
    };
    rp_view x = rp_tflite_stored(call, 0);
    slicing.starts = rp_tflite_shape_input(call, 1);
    slicing.ends = rp_tflite_shape_input(call, 2);
    slicing.strides = rp_tflite_shape_input(call, 3);
    rp_tflite_set_stored(call, 0, rp_strided_slice(call->b, x, &slicing));
}

static rp_view indices_input(const rp_tflite_call *call, size_t i)
{
    rp_view indices = rp_tflite_stored(call, i);
    return rp_build_dtype(call->b, indices) == RP_INT16 ? rp_build_cast(call->b, indices, RP_INT32)
                                                        : indices;
}

// Each batch takes its own indices: a gather of elements, once the indices are one axis.
static rp_view take_in_batches(rp_builder *b, rp_view x, int axis, rp_view indices, int batch_rank)
{
    if (!rp_require(b, batch_rank > 0 && batch_rank <= RP_MIN(axis, indices.shape.rank),
                    "%d batch axes do not fit axis %d and indices of shape %s", batch_rank, axis,
                    rp_shape_text(&indices.shape).text))
        return RP_NO_VIEW;

    rp_shape result = {0};
    rp_shape lined_up = x.shape;
    rp_shape gathered = x.shape;
    for (int i = 0; i < x.shape.rank; i++) {
        lined_up.dims[i] = i < batch_rank ? indices.shape.dims[i] : 1;
        if (i != axis)
            rp_append_dim(b, &result, x.shape.dims[i]);
        for (int j = batch_rank; i == axis && j < indices.shape.rank; j++)
            rp_append_dim(b, &result, indices.shape.dims[j]);
    }
    lined_up.dims[axis] = gathered.dims[axis] =
        rp_shape_product(&indices.shape, batch_rank, indices.shape.rank);
    indices = rp_build_broadcast(b, rp_build_reshape(b, indices, lined_up), gathered);
    return rp_build_reshape(b, rp_build_gather(b, x, axis, indices), result);
}

static void gather(const rp_tflite_call *call)
{
    enum {
        AXIS,
        BATCH_RANK
    };

    rp_builder *b = call->b;
    rp_view x = rp_tflite_stored(call, 0);
    rp_view indices = indices_input(call, 1);
    int axis = rp_axis(b, rp_tflite_int_option(call, AXIS, 0), x.shape.rank);
    int batch_rank = (int)rp_tflite_int_option(call, BATCH_RANK, 0);
    batch_rank += batch_rank < 0 ? indices.shape.rank : 0;
    rp_tflite_set_stored(call, 0,
                         batch_rank ? take_in_batches(b, x, axis, indices, batch_rank)
                                    : rp_build_take(b, x, axis, indices));
}

// The rows are dequantised after they are taken, since a table is large.
static void look_up(const rp_tflite_call *call)
{
    rp_builder *b = call->b;
    const rp_tflite_tensor *table = rp_tflite_input_tensor(call, 1);
    rp_view indices = indices_input(call, 0);
    rp_view source = table->block_scales ? rp_tflite_real(call, 1) : rp_tflite_stored(call, 1);
    rp_view rows = rp_build_take(b, source, 0, indices);
    if (table->scales.count && rp_tflite_output_tensor(call, 0)->dtype == RP_FLOAT32) {
        rp_view scales = rp_build_broadcast(b, rp_tflite_scales(b, table), table->shape);
        if (rp_tflite_has_zero_point(table))
            rp_build_fail(b, RP_ERROR_UNSUPPORTED, "a table with a zero point is not supported");
        rows = rp_mul(b, rp_as_float(b, rows), rp_build_take(b, scales, 0, indices));
    }
    rp_tflite_set_stored(call, 0, rows);
}

static void gather_nd(const rp_tflite_call *call)
{
    rp_view x = rp_tflite_stored(call, 0);
    rp_tflite_set_stored(call, 0, rp_gather_nd(call->b, x, indices_input(call, 1), 0));
}

static void scatter_nd(const rp_tflite_call *call)
{
    rp_builder *b = call->b;
    rp_view updates = rp_tflite_stored(call, 1);
    rp_shape shape = rp_tflite_shape_input(call, 2);
    rp_view zeros = rp_build_broadcast(b, rp_like(b, updates, 0), shape);
    rp_tflite_set_stored(call, 0,
                         rp_scatter_nd(b, RP_REDUCE_SUM, zeros, indices_input(call, 0), updates));
}

static void one_hot(const rp_tflite_call *call)
{
    enum {
        AXIS
    };

    rp_builder *b = call->b;
    rp_view indices = indices_input(call, 0);
    int64_t depth = rp_tflite_integer_input(call, 1);
    // A negative index matches nothing here, where in ONNX it counts from the end.
    indices = rp_replace(b, indices, rp_below(b, indices, 0), (double)depth);
    rp_view is_hot = rp_one_hot(b, indices, (int)rp_tflite_int_option(call, AXIS, 0), depth);
    rp_view hot = rp_tflite_stored(call, 2);
    rp_tflite_set_stored(call, 0, rp_select(b, is_hot, hot, rp_tflite_stored(call, 3)));
}

// The starts are not resolved, so that a cache that is written at a new place needs no new plan.
static void update_slice(const rp_tflite_call *call)
{
    rp_builder *b = call->b;
    rp_view x = rp_tflite_stored(call, 0), update = rp_tflite_stored(call, 1);
    rp_view starts = rp_tflite_stored(call, 2);
    int rank = x.shape.rank;
    rp_require_rank(b, update, rank, rank, "the update");
    rp_require_shape(b, starts, RP_SHAPE(rank), "the starts");
    rp_require(b, rp_view_count(&x) <= INT32_MAX, "the input is too large");

    rp_view places = rp_filled(b, RP_INT32, update.shape, 0);
    for (int axis = 0; axis < rank && rp_build_ok(b); axis++) {
        int64_t room = rp_dim(x, axis) - rp_dim(update, axis);
        rp_require(b, room >= 0, "the update is larger than the input along axis %d", axis);
        rp_view along = rp_along(b, rp_build_iota(b, RP_INT32, rp_dim(update, axis)), axis, rank);
        rp_view start = rp_clamp(b, rp_pick(b, starts, 0, axis), 0, (double)room);
        if (room > 0)
            along = rp_add(b, along, rp_build_cast(b, start, RP_INT32));
        places = rp_add(b, places,
                        rp_times(b, along, (double)rp_shape_product(&x.shape, axis + 1, rank)));
    }
    rp_view updated =
        rp_build_scatter(b, RP_REDUCE_LAST, rp_merge_axes(b, x, 0, rank), 0,
                         rp_merge_axes(b, places, 0, rank), rp_merge_axes(b, update, 0, rank));
    rp_tflite_set_stored(call, 0, rp_build_reshape(b, updated, x.shape));
}

static void sparse_to_dense(const rp_tflite_call *call)
{
    rp_builder *b = call->b;
    rp_shape shape = rp_tflite_shape_input(call, 1);
    rp_view places = indices_input(call, 0);
    if (places.shape.rank < 2)
        places = rp_build_reshape(b, places, RP_SHAPE(rp_view_count(&places), 1));
    rp_view values = rp_build_broadcast(b, rp_tflite_stored(call, 2), RP_SHAPE(rp_dim(places, 0)));
    rp_view x = rp_build_broadcast(b, rp_tflite_stored(call, 3), shape);
    rp_tflite_set_stored(call, 0, rp_scatter_nd(b, RP_REDUCE_LAST, x, places, values));
}

static void reverse_sequences(const rp_tflite_call *call)
{
    enum {
        TIME_AXIS,
        BATCH_AXIS
    };

    rp_builder *b = call->b;
    rp_view x = rp_tflite_stored(call, 0);
    int time_axis = rp_axis(b, rp_tflite_int_option(call, TIME_AXIS, 0), x.shape.rank);
    int batch_axis = rp_axis(b, rp_tflite_int_option(call, BATCH_AXIS, 0), x.shape.rank);
    if (rp_require(b, time_axis != batch_axis, "its time and batch axes are the same"))
        rp_tflite_set_stored(
            call, 0, rp_reverse_sequences(b, x, indices_input(call, 1), time_axis, batch_axis));
}

// Returns the matrices x with other values on their diagonals.
static rp_view with_diagonal(rp_builder *b, rp_view x, rp_view diagonal)
{
    rp_view rows = rp_unsqueeze(b, rp_build_iota(b, RP_INT32, rp_dim(x, -2)), 1);
    rp_view is_diagonal = rp_equal(b, rows, rp_build_iota(b, RP_INT32, rp_dim(x, -1)));
    diagonal = rp_pad_axis(b, diagonal, -1, 0, rp_dim(x, -1) - rp_dim(diagonal, -1), 0);
    return rp_select(b, is_diagonal, rp_unsqueeze(b, diagonal, -2), x);
}

static void diagonal_matrix(const rp_tflite_call *call)
{
    rp_builder *b = call->b;
    rp_view diagonal = rp_tflite_stored(call, 0);
    rp_shape square = RP_SHAPE(rp_dim(diagonal, -1), rp_dim(diagonal, -1));
    rp_view zeros = rp_build_broadcast(b, rp_like(b, diagonal, 0), square);
    rp_tflite_set_stored(call, 0, with_diagonal(b, zeros, diagonal));
}

static void set_diagonal(const rp_tflite_call *call)
{
    rp_view x = rp_tflite_stored(call, 0);
    rp_tflite_set_stored(call, 0, with_diagonal(call->b, x, rp_tflite_stored(call, 1)));
}

const rp_tflite_operator rp_tflite_indexing[] = {
    {"DYNAMIC_UPDATE_SLICE", update_slice},
    {"EMBEDDING_LOOKUP", look_up, .is_hybrid = true},
    {"GATHER", gather, .complex_use = RP_TFLITE_EACH_PART},
    {"GATHER_ND", gather_nd, .complex_use = RP_TFLITE_EACH_PART},
    {"MATRIX_DIAG", diagonal_matrix},
    {"MATRIX_SET_DIAG", set_diagonal},
    {"ONE_HOT", one_hot},
    {"REVERSE_SEQUENCE", reverse_sequences},
    {"SCATTER_ND", scatter_nd},
    {"SLICE", slice, .complex_use = RP_TFLITE_EACH_PART},
    {"SPARSE_TO_DENSE", sparse_to_dense},
    {"STRIDED_SLICE", strided_slice, .complex_use = RP_TFLITE_EACH_PART},
    {0},
};
