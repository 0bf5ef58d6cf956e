// Operators that pick elements by ranges or by indices.
#include <stdlib.h>

#include "base/numbers.h"
#include "model/common/indexing.h"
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

// The options of a strided slice. Each mask has a bit for each entry of its inputs.
enum {
    OPEN_START,
    OPEN_END,
    ELLIPSIS,
    NEW_AXIS,
    SHRINK_AXIS,
    END_IS_OFFSET
};

static bool has_bit(const rp_tflite_call *call, int mask, int entry)
{
    return rp_tflite_int_option(call, mask, 0) >> entry & 1;
}

static int64_t clamp_bound(int64_t bound, int64_t size, int64_t step)
{
    bound += bound < 0 ? size : 0;
    return step > 0 ? RP_CLAMP(bound, 0, size) : RP_CLAMP(bound, -1, size - 1);
}

static rp_view slice_entry(const rp_tflite_call *call, rp_view x, int axis, int entry,
                           const rp_shape *bounds)
{
    int64_t size = rp_dim(x, axis);
    int64_t step = bounds[2].dims[entry];
    if (!rp_require(call->b, step != 0, "a stride is 0"))
        return RP_NO_VIEW;

    int64_t start = clamp_bound(bounds[0].dims[entry], size, step);
    if (has_bit(call, OPEN_START, entry))
        start = step > 0 ? 0 : size - 1;
    if (has_bit(call, SHRINK_AXIS, entry))
        return rp_pick(call->b, x, axis, start);

    int64_t end = bounds[1].dims[entry] + (rp_tflite_byte_option(call, END_IS_OFFSET) ? start : 0);
    end = clamp_bound(end, size, step);
    if (has_bit(call, OPEN_END, entry))
        end = step > 0 ? size : -1;
    int64_t distance = RP_MAX(step > 0 ? end - start : start - end, 0);
    return rp_slice(call->b, x, axis, distance ? start : 0, RP_DIV_UP(distance, llabs(step)), step);
}

static void strided_slice(const rp_tflite_call *call)
{
    rp_builder *b = call->b;
    rp_view x = rp_tflite_stored(call, 0);
    rp_shape bounds[3]; // Starts, ends and strides.
    for (size_t i = 0; i < 3; i++)
        bounds[i] = rp_tflite_shape_input(call, 1 + i);
    int count = bounds[0].rank;
    rp_require(b, bounds[1].rank == count && bounds[2].rank == count,
               "expected as many ends and strides as starts");

    for (int entry = 0, axis = 0; entry < count && rp_build_ok(b); entry++) {
        if (has_bit(call, ELLIPSIS, entry)) {
            int first_later = x.shape.rank;
            for (int later = entry + 1; later < count; later++)
                first_later -= !has_bit(call, NEW_AXIS, later);
            axis = RP_MAX(axis, first_later);
        } else if (has_bit(call, NEW_AXIS, entry)) {
            x = rp_unsqueeze(b, x, axis++);
        } else {
            x = slice_entry(call, x, axis, entry, bounds);
            axis += !has_bit(call, SHRINK_AXIS, entry);
        }
    }
    rp_tflite_set_stored(call, 0, x);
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
    rp_view rows = rp_build_take(b, rp_tflite_stored(call, 1), 0, indices);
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

const rp_tflite_operator rp_tflite_indexing[] = {
    {"EMBEDDING_LOOKUP", look_up, .is_hybrid = true},
    {"GATHER", gather},
    {"GATHER_ND", gather_nd},
    {"ONE_HOT", one_hot},
    {"SCATTER_ND", scatter_nd},
    {"SLICE", slice},
    {"STRIDED_SLICE", strided_slice},
    {0},
};
