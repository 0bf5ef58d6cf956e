// Operators that read or write by index.
#include "model/common/indexing.h"

#include <math.h>

#include "base/dtype.h"
#include "base/numbers.h"
#include "model/common/detection/suppression.h"
#include "model/onnx/operators.h"

static rp_view lower_gather(rp_onnx_call *c)
{
    rp_view x = rp_onnx_elements(c, 0);
    return rp_build_take(c->b, x, rp_onnx_axis(c, x, 0), rp_onnx_input(c, 1));
}

static rp_view lower_gather_elements(rp_onnx_call *c)
{
    rp_view x = rp_onnx_elements(c, 0);
    return rp_build_gather(c->b, x, rp_onnx_axis(c, x, 0), rp_onnx_input(c, 1));
}

static rp_view lower_gather_nd(rp_onnx_call *c)
{
    rp_view x = rp_onnx_elements(c, 0);
    int batch_rank = rp_axis(c->b, rp_onnx_int(c, "batch_dims", 0), x.shape.rank);
    return rp_gather_nd(c->b, x, rp_onnx_input(c, 1), batch_rank);
}

enum scattering {
    BY_ELEMENT,
    BY_COORDINATES,
};

static rp_view scatter(rp_onnx_call *c, rp_reduction combine, rp_view x, rp_view updates)
{
    rp_view indices = rp_onnx_input(c, 1);
    if (c->variant == BY_COORDINATES)
        return rp_scatter_nd(c->b, combine, x, indices, updates);
    return rp_build_scatter(c->b, combine, x, rp_onnx_axis(c, x, 0), indices, updates);
}

static rp_view scatter_mean(rp_onnx_call *c, rp_view x, rp_view updates)
{
    rp_builder *b = c->b;
    rp_dtype dtype = rp_build_dtype(b, x);
    rp_dtype wide = rp_dtype_is_float(dtype) ? dtype : RP_INT64;
    rp_view sums =
        scatter(c, RP_REDUCE_SUM, rp_build_cast(b, x, wide), rp_build_cast(b, updates, wide));
    rp_view counts = scatter(c, RP_REDUCE_SUM, rp_filled(b, wide, x.shape, 1),
                             rp_filled(b, wide, updates.shape, 1));
    if (wide == RP_INT64)
        sums = rp_sub(b, sums, rp_modulo(b, sums, counts));
    return rp_build_cast(b, rp_div(b, sums, counts), dtype);
}

static rp_view lower_scatter(rp_onnx_call *c)
{
    static const rp_reduction reductions[] = {RP_REDUCE_LAST, RP_REDUCE_SUM, RP_REDUCE_PRODUCT,
                                              RP_REDUCE_MAX,  RP_REDUCE_MIN, RP_REDUCE_MEAN};
    rp_reduction combine = reductions[rp_onnx_choice(c, "reduction", "none add mul max min mean")];
    rp_view x = rp_onnx_input(c, 0);
    rp_view updates = rp_onnx_input(c, 2);
    return combine == RP_REDUCE_MEAN ? scatter_mean(c, x, updates)
                                     : scatter(c, combine, x, updates);
}

static rp_view lower_tensor_scatter(rp_onnx_call *c)
{
    rp_builder *b = c->b;
    rp_view cache = rp_onnx_input(c, 0);
    rp_view update = rp_onnx_input(c, 1);
    int axis = rp_onnx_axis(c, cache, -2);
    int rank = cache.shape.rank;
    rp_view places = rp_along(b, rp_build_iota(b, RP_INT64, rp_dim(update, axis)), axis, rank);
    if (rp_onnx_has(c, 2))
        places = rp_add(b, places, rp_along(b, rp_onnx_input(c, 2), 0, rank));
    if (rp_onnx_choice(c, "mode", "linear circular"))
        places = rp_modulo(b, places, rp_build_integer(b, RP_INT64, rp_dim(cache, axis)));
    places = rp_build_broadcast(b, places, update.shape);
    return rp_build_scatter(b, RP_REDUCE_LAST, cache, axis, places, update);
}

static rp_view lower_one_hot(rp_onnx_call *c)
{
    rp_builder *b = c->b;
    int64_t depth = rp_onnx_input_int(c, 1, 0);
    rp_view indices = rp_build_cast(b, rp_onnx_input(c, 0), RP_INT64);
    rp_view values = rp_onnx_input(c, 2);
    int axis = rp_axis(b, rp_onnx_int(c, "axis", -1), indices.shape.rank + 1);
    if (c->opset >= 11)
        indices =
            rp_select(b, rp_below(b, indices, 0), rp_plus(b, indices, (double)depth), indices);
    rp_require_shape(b, values, RP_SHAPE(2), "the values");
    rp_view result = rp_select(b, rp_one_hot(b, indices, axis, depth), rp_pick(b, values, 0, 1),
                               rp_pick(b, values, 0, 0));
    return rp_onnx_set_typed(c, 0, result, rp_onnx_operand(c, 2)->type);
}

static rp_view lower_reverse_sequence(rp_onnx_call *c)
{
    rp_view x = rp_onnx_elements(c, 0);
    int time_axis = rp_axis(c->b, rp_onnx_int(c, "time_axis", 0), x.shape.rank);
    int batch_axis = rp_axis(c->b, rp_onnx_int(c, "batch_axis", 1), x.shape.rank);
    rp_require(c->b, time_axis != batch_axis, "its time and batch axes are the same");
    return rp_reverse_sequences(c->b, x, rp_onnx_input(c, 1), time_axis, batch_axis);
}

static rp_view find_nonzero(rp_onnx_call *c, rp_view x)
{
    rp_builder *b = c->b;
    return rp_find_nonzero(b, x, rp_integer_at(b, rp_onnx_known(c, rp_count_nonzero(b, x)), 0));
}

static rp_view lower_non_zero(rp_onnx_call *c)
{
    rp_view x = rp_onnx_input(c, 0);
    return rp_unravel(c->b, find_nonzero(c, x), x.shape);
}

static rp_view lower_compress(rp_onnx_call *c)
{
    rp_view x = rp_onnx_elements(c, 0);
    if (!rp_onnx_attribute_of(c, "axis", RP_ATTRIBUTE_INT))
        x = rp_merge_axes(c->b, x, 0, x.shape.rank);
    int axis = rp_onnx_axis(c, x, 0);
    rp_view condition = rp_onnx_input(c, 1);
    rp_require_rank(c->b, condition, 1, 1, "the condition");
    condition = rp_slice(c->b, condition, 0, 0, RP_MIN(rp_dim(condition, 0), rp_dim(x, axis)), 1);
    return rp_build_take(c->b, x, axis, find_nonzero(c, condition));
}

// Returns the order (int64) that sorts the rows of a matrix: a stable sort by each column, last
// first.
static rp_view sort_rows(rp_builder *b, rp_view rows)
{
    int64_t count = rp_dim(rows, 0);
    rp_view order = rp_build_iota(b, RP_INT64, count);
    for (int64_t column = rp_dim(rows, 1); column-- > 0 && rp_build_take_steps(b, 1);) {
        rp_view keys = rp_build_take(b, rp_pick(b, rows, 1, column), 0, order);
        order = rp_build_take(b, order, 0, rp_build_sort(b, keys, 0, count, false));
    }
    return order;
}

// Gives 1 (int64) for each sorted row that differs from the one before it.
static rp_view mark_run_starts(rp_builder *b, rp_view sorted)
{
    int64_t count = rp_dim(sorted, 0);
    if (count == 0)
        return rp_build_iota(b, RP_INT64, 0);
    rp_view earlier = rp_slice(b, sorted, 0, 0, count - 1, 1);
    rp_view later = rp_slice(b, sorted, 0, 1, count - 1, 1);
    rp_view same = rp_or(b, rp_equal(b, earlier, later),
                         rp_and(b, rp_is_nan(b, earlier), rp_is_nan(b, later)));
    rp_view differs =
        rp_reduce_axis(b, RP_REDUCE_MAX, rp_build_cast(b, rp_not(b, same), RP_INT64), 1);
    return rp_pad_axis(b, rp_pick(b, differs, 1, 0), 0, 1, 0, 1);
}

static rp_view invert_permutation(rp_builder *b, rp_view order)
{
    rp_view places = rp_build_iota(b, RP_INT64, rp_dim(order, 0));
    return rp_build_scatter(b, RP_REDUCE_LAST, places, 0, order, places);
}

static rp_view lower_unique(rp_onnx_call *c)
{
    rp_builder *b = c->b;
    rp_view x = rp_onnx_input(c, 0);
    if (!rp_onnx_attribute_of(c, "axis", RP_ATTRIBUTE_INT))
        x = rp_merge_axes(b, x, 0, x.shape.rank);
    int axis = rp_onnx_axis(c, x, 0);
    rp_view rows = rp_merge_axes(b, rp_move_axis(b, x, axis, 0), 1, x.shape.rank);
    rp_view order = sort_rows(b, rows);
    rp_view is_start = mark_run_starts(b, rp_build_take(b, rows, 0, order));

    rp_view starts = find_nonzero(c, is_start);
    int64_t count = rp_dim(starts, 0);
    rp_view ends = rp_pad_axis(b, starts, 0, 0, 1, (double)rp_dim(x, axis));
    rp_view counts = rp_sub(b, rp_slice(b, ends, 0, 1, count, 1), starts);
    rp_view firsts = rp_build_take(b, order, 0, starts);
    rp_view groups = rp_plus(b, rp_build_scan(b, RP_REDUCE_SUM, is_start, 0), -1);
    groups = rp_build_take(b, groups, 0, invert_permutation(b, order));
    if (!rp_onnx_int(c, "sorted", 1)) {
        rp_view by_appearance = rp_build_sort(b, firsts, 0, count, false);
        firsts = rp_build_take(b, firsts, 0, by_appearance);
        counts = rp_build_take(b, counts, 0, by_appearance);
        groups = rp_build_take(b, invert_permutation(b, by_appearance), 0, groups);
    }
    rp_onnx_set(c, 1, firsts);
    rp_onnx_set(c, 2, groups);
    rp_onnx_set(c, 3, counts);
    return rp_build_take(b, x, axis, firsts);
}

static rp_view threshold_input(rp_onnx_call *c, size_t input, double fallback)
{
    rp_view given = rp_onnx_input(c, input);
    if (!given.value || rp_view_count(&given) == 0)
        return rp_filled(c->b, RP_FLOAT32, RP_SHAPE(1), fallback);
    return rp_build_reshape(c->b, rp_build_cast(c->b, given, RP_FLOAT32), RP_SHAPE(1));
}

static rp_view lower_suppression(rp_onnx_call *c)
{
    rp_builder *b = c->b;
    int64_t most = rp_onnx_input_int(c, 2, 0);
    rp_view boxes = rp_build_cast(b, rp_onnx_input(c, 0), RP_FLOAT32);
    rp_require_shape(b, boxes, RP_SHAPE(rp_dim(boxes, 0), rp_dim(boxes, 1), 4), "the boxes");
    rp_view one = rp_slice(b, boxes, 2, 0, 2, 1);
    rp_view other = rp_slice(b, boxes, 2, 2, 2, 1);
    rp_view reach = rp_times(b, other, 0.5);
    rp_view corners = rp_onnx_int(c, "center_point_box", 0)
                          ? rp_join(b, rp_sub(b, one, reach), rp_add(b, one, reach), 2)
                          : rp_join(b, rp_min(b, one, other), rp_max(b, one, other), 2);
    // Without a threshold for scores, NaN stands in, since no score is at or below it.
    rp_view thresholds = rp_join(b, threshold_input(c, 3, 0), threshold_input(c, 4, NAN), 0);
    rp_view rows = rp_suppress(b, corners, rp_build_cast(b, rp_onnx_input(c, 1), RP_FLOAT32),
                               thresholds, most);
    rp_view count = rp_onnx_known(c, rp_pick(b, rp_pick(b, rows, 0, 0), 0, 0));
    return rp_slice(b, rows, 0, 1, rp_integer_at(b, count, 0), 1);
}

const rp_onnx_operator rp_onnx_indexing[] = {
    {"Compress", lower_compress, .since_opset = 9, .inputs = 2, .note = RP_NOTE_DATA_SHAPE},
    {"Gather", lower_gather, .since_opset = 1, .inputs = 2},
    {"GatherElements", lower_gather_elements, .since_opset = 11, .inputs = 2},
    {"GatherND", lower_gather_nd, .since_opset = 11, .inputs = 2},
    {"NonMaxSuppression", lower_suppression, .since_opset = 10, .inputs = 2, .optional_inputs = 3,
     .note = RP_NOTE_DATA_SHAPE ". The host picks the boxes"},
    {"NonZero", lower_non_zero, .since_opset = 9, .inputs = 1, .note = RP_NOTE_DATA_SHAPE},
    {"OneHot", lower_one_hot, .since_opset = 9, .inputs = 3},
    {"ReverseSequence", lower_reverse_sequence, .since_opset = 10, .inputs = 2},
    {"Scatter", lower_scatter, BY_ELEMENT, .since_opset = 9, .inputs = 3},
    {"ScatterElements", lower_scatter, BY_ELEMENT, .since_opset = 11, .inputs = 3},
    {"ScatterND", lower_scatter, BY_COORDINATES, .since_opset = 11, .inputs = 3},
    {"TensorScatter", lower_tensor_scatter, .since_opset = 24, .inputs = 2, .optional_inputs = 1},
    {"Unique", lower_unique, .since_opset = 11, .inputs = 1, .note = RP_NOTE_DATA_SHAPE},
    {"com.microsoft.GatherND", lower_gather_nd, .since_opset = 1, .inputs = 2},
    {0},
};
