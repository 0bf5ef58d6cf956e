// StableHLO's padding, windowed reduction, gather and scatter, and TFLite's forerunners of the
// first two.
#include <string.h>

#include "base/dtype.h"
#include "base/numbers.h"
#include "model/common/indexing.h"
#include "model/tflite/operators.h"

// Reads element `index` of a list of int64. Sizes fit int32, which leaves room for arithmetic.
static int64_t size_at(rp_flat_vector list, size_t index)
{
    int64_t size = rp_load_integer(RP_INT64, list.data, (int64_t)index);
    return RP_CLAMP(size, INT32_MIN, INT32_MAX);
}

static rp_shape list_option(const rp_tflite_call *call, int field)
{
    rp_flat_vector listed = rp_flat_array(call->options, field, RP_INT64);
    rp_shape list = {0};
    for (size_t i = 0; i < listed.count && rp_build_ok(call->b); i++)
        rp_append_dim(call->b, &list, size_at(listed, i));
    return list;
}

// Reads a list with a number for each axis of x. If the list is absent, they are all `usual`.
static rp_shape option_for_axes(const rp_tflite_call *call, int field, rp_view x, int64_t usual)
{
    rp_shape list = list_option(call, field);
    if (list.rank == 0) {
        for (; list.rank < x.shape.rank; list.rank++)
            list.dims[list.rank] = usual;
    }
    rp_require(call->b, list.rank == x.shape.rank, "option %d does not fit its input's rank",
               field);
    return list;
}

static rp_view scalar_input(const rp_tflite_call *call, size_t i)
{
    return rp_build_reshape(call->b, rp_tflite_stored(call, i), (rp_shape){0});
}

// Padding

typedef struct spacing {
    rp_shape before, after; // A negative margin crops.
    rp_shape steps;
} spacing;

// Puts the elements of x some steps apart, with `fill` between them and in the margins.
static rp_view spread_out(rp_builder *b, rp_view x, const spacing *s, rp_view fill)
{
    rp_require(b, s->steps.rank == x.shape.rank && rp_view_count(&x) <= INT32_MAX,
               "expected a step for each of %d axes", x.shape.rank);
    for (int axis = 0; axis < s->steps.rank && rp_build_ok(b); axis++) {
        int64_t step = s->steps.dims[axis], count = rp_dim(x, axis);
        if (!rp_require(b, step > 0, "a step is not positive") || step == 1 || count < 2)
            continue;
        int64_t none[RP_MAX_RANK] = {0}, gaps[RP_MAX_RANK] = {0};
        x = rp_unsqueeze(b, x, axis + 1);
        gaps[RP_MIN(axis + 1, RP_MAX_RANK - 1)] = step - 1;
        x = rp_merge_axes(b, rp_build_pad(b, x, none, gaps, RP_PAD_CONSTANT, fill), axis, axis + 2);
        x = rp_slice(b, x, axis, 0, rp_dim(x, axis) - (step - 1), 1);
    }

    // The margins are added before any is cropped, since one may crop what the other adds.
    int64_t before[RP_MAX_RANK], after[RP_MAX_RANK];
    for (int sign = 1; sign >= -1; sign -= 2) {
        for (int axis = 0; axis < RP_MAX_RANK; axis++) {
            before[axis] = sign * RP_MAX(sign * s->before.dims[axis], 0);
            after[axis] = sign * RP_MAX(sign * s->after.dims[axis], 0);
        }
        x = rp_build_pad(b, x, before, after, RP_PAD_CONSTANT, fill);
    }
    return x;
}

static void dilate(const rp_tflite_call *call)
{
    spacing s = {.steps = rp_tflite_shape_input(call, 1)};
    rp_view x = rp_tflite_stored(call, 0);
    rp_tflite_set_stored(call, 0, spread_out(call->b, x, &s, scalar_input(call, 2)));
}

static void pad(const rp_tflite_call *call)
{
    enum {
        BEFORE,
        AFTER,
        BETWEEN
    };

    rp_view x = rp_tflite_stored(call, 0);
    spacing s = {option_for_axes(call, BEFORE, x, 0), option_for_axes(call, AFTER, x, 0),
                 option_for_axes(call, BETWEEN, x, 0)};
    for (int axis = 0; axis < s.steps.rank; axis++)
        s.steps.dims[axis]++;
    rp_tflite_set_stored(call, 0, spread_out(call->b, x, &s, scalar_input(call, 1)));
}

// Reductions

typedef struct combiner {
    const char *name, *stablehlo_name;
    rp_reduction reduction;
    rp_op op;
    bool is_logical;
} combiner;

// They are in the order of REDUCE_WINDOW's functions, which count from 1.
static const combiner combiners[] = {
    {"ADD", "STABLEHLO_ADD", RP_REDUCE_SUM, RP_OP_ADD},
    {"MUL", "STABLEHLO_MULTIPLY", RP_REDUCE_PRODUCT, RP_OP_MUL},
    {"MINIMUM", "STABLEHLO_MINIMUM", RP_REDUCE_MIN, RP_OP_MIN},
    {"MAXIMUM", "STABLEHLO_MAXIMUM", RP_REDUCE_MAX, RP_OP_MAX},
    {"LOGICAL_AND", "STABLEHLO_AND", RP_REDUCE_MIN, RP_OP_MIN, .is_logical = true},
    {"LOGICAL_OR", "STABLEHLO_OR", RP_REDUCE_MAX, RP_OP_MAX, .is_logical = true},
};

// As in LiteRT, the node's subgraph must be one operator. Returns NULL after an error.
static const combiner *body_combiner(const rp_tflite_call *call)
{
    const rp_tflite_graph *body = call->node->callees[0];
    bool is_bool = rp_tflite_input_tensor(call, 0)->dtype == RP_BOOL;
    for (size_t i = 0; body->node_count == 1 && i < RP_COUNT_OF(combiners); i++) {
        const char *op = body->nodes[0].described->op;
        if ((strcmp(op, combiners[i].name) == 0 || strcmp(op, combiners[i].stablehlo_name) == 0) &&
            (is_bool || !combiners[i].is_logical))
            return &combiners[i];
    }
    rp_build_fail(call->b, RP_ERROR_UNSUPPORTED,
                  "its subgraph must be one sum, product, minimum, maximum or logical operator");
    return NULL;
}

// Each of the combiners may take the axes of a window one at a time.
static void reduce_windows(const rp_tflite_call *call, const combiner *c, rp_view x, rp_shape sizes,
                           rp_shape strides, rp_shape dilations)
{
    rp_builder *b = call->b;
    int rank = x.shape.rank;
    rp_require(b, sizes.rank == rank && strides.rank == rank && dilations.rank == rank,
               "its window does not fit its input's rank");
    for (int axis = 0; axis < rank && rp_build_ok(b); axis++) {
        int64_t size = sizes.dims[axis], stride = strides.dims[axis], step = dilations.dims[axis];
        if (!rp_require(b, size > 0 && stride > 0 && step > 0, "a window must not be empty"))
            break;
        if ((size - 1) * step >= rp_dim(x, axis))
            x = rp_slice(b, x, axis, 0, 0, 1);
        else if (size == 1)
            x = rp_slice(b, x, axis, 0, RP_DIV_UP(rp_dim(x, axis), stride), stride);
        else
            x = rp_pick(
                b, rp_reduce_axis(b, c->reduction, rp_unfold(b, x, axis, size, stride, step), -1),
                -1, 0);
    }
    rp_tflite_set_stored(call, 0, rp_build_binary(b, c->op, x, scalar_input(call, 1)));
}

static void reduce_plain_windows(const rp_tflite_call *call)
{
    enum {
        SIZES = 2,
        STRIDES,
        DILATIONS
    };

    uint64_t function = (uint64_t)rp_tflite_int_option(call, 0, 0) - 1;
    rp_shape sizes = rp_tflite_shape_input(call, SIZES);
    rp_shape strides = rp_tflite_shape_input(call, STRIDES);
    rp_shape dilations = rp_tflite_shape_input(call, DILATIONS);
    if (rp_require(call->b, function < RP_COUNT_OF(combiners), "it names no function"))
        reduce_windows(call, &combiners[function], rp_tflite_stored(call, 0), sizes, strides,
                       dilations);
}

enum {
    WINDOW_SIZES,
    WINDOW_STRIDES,
    WINDOW_INPUT_STEPS,
    WINDOW_DILATIONS,
    WINDOW_PADDING,
    WINDOW_BODY
};

static void reduce_padded_windows(const rp_tflite_call *call)
{
    rp_view x = rp_tflite_stored(call, 0);
    spacing s = {.steps = option_for_axes(call, WINDOW_INPUT_STEPS, x, 1)};
    rp_flat_vector pairs = rp_flat_array(call->options, WINDOW_PADDING, RP_INT64);
    const combiner *c = body_combiner(call);
    if (!c || !rp_require(call->b, !pairs.count || pairs.count == 2 * (size_t)x.shape.rank,
                          "its padding does not fit its input's rank"))
        return;
    for (size_t axis = 0; axis < pairs.count / 2; axis++) {
        s.before.dims[axis] = size_at(pairs, 2 * axis);
        s.after.dims[axis] = size_at(pairs, 2 * axis + 1);
    }
    reduce_windows(call, c, spread_out(call->b, x, &s, scalar_input(call, 1)),
                   list_option(call, WINDOW_SIZES), option_for_axes(call, WINDOW_STRIDES, x, 1),
                   option_for_axes(call, WINDOW_DILATIONS, x, 1));
}

// Gather and scatter

// Boxes of one size in an operand, and the tensor that holds their contents. That tensor has the
// boxes' own axes, less those that are dropped, among the axes of the batch.
typedef struct boxes {
    rp_view x;
    rp_view starts; // int64, [boxes, coordinates]
    rp_shape batch;
    rp_shape start_axes; // The axis of x for each coordinate.
    unsigned dropped;    // A bit for each axis of x.
    unsigned own_axes;   // A bit for each axis of the contents.
    rp_shape sizes;
    int row_axis; // From this axis on, every box covers all of x. So whole rows can be moved.
} boxes;

// Returns a bit for each of the axes in a list.
static unsigned axis_bits(rp_builder *b, rp_shape list, int rank)
{
    unsigned bits = 0;
    for (int i = 0; i < list.rank; i++) {
        int64_t axis = list.dims[i];
        if (rp_require(b, axis >= 0 && axis < rank && !(bits >> axis & 1),
                       "its options repeat an axis, or name one that is not there"))
            bits |= 1U << axis;
    }
    return bits;
}

// The options from `field` on are the same in both operators.
static boxes read_boxes(const rp_tflite_call *call, int field)
{
    enum {
        OWN_AXES,
        DROPPED_AXES,
        START_AXES,
        COORDINATE_AXIS
    };

    rp_builder *b = call->b;
    boxes s = {rp_tflite_stored(call, 0), rp_tflite_stored(call, 1)};
    rp_dtype dtype = rp_build_dtype(b, s.starts);
    int64_t axis = rp_flat_integer(call->options, field + COORDINATE_AXIS, RP_INT64, 0);
    rp_require(b, dtype == RP_INT32 || dtype == RP_INT64, "its indices are not int32 or int64");
    rp_require(b, rp_view_count(&s.x) < INT32_MAX, "its input is too large");
    s.starts = axis == s.starts.shape.rank
                   ? rp_unsqueeze(b, s.starts, -1)
                   : rp_move_axis(b, s.starts, rp_axis(b, axis, s.starts.shape.rank), -1);
    if (!rp_build_ok(b))
        return s;
    s.batch = s.starts.shape;
    s.batch.rank--;
    s.start_axes = list_option(call, field + START_AXES);
    s.starts = rp_build_reshape(b, s.starts, RP_SHAPE(rp_shape_count(&s.batch), s.start_axes.rank));

    rp_shape own = list_option(call, field + OWN_AXES);
    rp_shape dropped = list_option(call, field + DROPPED_AXES);
    rp_require(b,
               own.rank + dropped.rank == s.x.shape.rank && s.batch.rank + own.rank <= RP_MAX_RANK,
               "its options do not fit its input's rank");
    s.own_axes = axis_bits(b, own, s.batch.rank + own.rank);
    s.dropped = axis_bits(b, dropped, s.x.shape.rank);
    return s;
}

// Checks the sizes, and finds the rows.
static bool settle_boxes(rp_builder *b, boxes *s)
{
    unsigned indexed = axis_bits(b, s->start_axes, s->x.shape.rank);
    rp_require(b, s->sizes.rank == s->x.shape.rank, "its slices do not fit its input's rank");
    for (int axis = 0; axis < s->sizes.rank && rp_build_ok(b); axis++) {
        int64_t size = s->sizes.dims[axis], whole = rp_dim(s->x, axis);
        rp_require(b, size >= 0 && size <= whole && (size == 1 || !(s->dropped >> axis & 1)),
                   "its slices of %s do not fit its input", rp_shape_text(&s->sizes).text);
        if (size < whole || indexed >> axis & 1)
            s->row_axis = axis + 1;
    }
    return rp_require(b, s->row_axis < RP_MAX_RANK, "its input has too many axes");
}

static rp_view as_rows(rp_builder *b, const boxes *s)
{
    const rp_shape *shape = &s->x.shape;
    return rp_build_reshape(b, s->x,
                            RP_SHAPE(rp_shape_product(shape, 0, s->row_axis),
                                     rp_shape_product(shape, s->row_axis, shape->rank)));
}

// Returns the index of each row of each box. With `moves_inside`, a box that would leave x is moved
// into it. Otherwise a row outside x gets the index after the last.
static rp_view find_rows(rp_builder *b, const boxes *s, bool moves_inside)
{
    int rank = 1 + s->row_axis;
    rp_shape shape = RP_SHAPE(rp_dim(s->starts, 0));
    rp_view rows = rp_build_integer(b, RP_INT32, 0), is_outside = rp_build_integer(b, RP_BOOL, 0);
    for (int axis = 0; axis < s->row_axis; axis++) {
        double size = (double)s->sizes.dims[axis], whole = (double)rp_dim(s->x, axis);
        rp_append_dim(b, &shape, s->sizes.dims[axis]);
        rp_view at = rp_along(b, rp_build_iota(b, RP_INT32, s->sizes.dims[axis]), 1 + axis, rank);
        for (int i = 0; i < s->start_axes.rank; i++) {
            if (s->start_axes.dims[i] != axis)
                continue;
            rp_view start = rp_pick(b, s->starts, 1, i);
            start = moves_inside ? rp_clamp(b, start, 0, whole - size)
                                 : rp_clamp(b, start, -size, whole);
            at = rp_add(b, at, rp_along(b, rp_build_cast(b, start, RP_INT32), 0, rank));
            if (!moves_inside)
                is_outside =
                    rp_or(b, is_outside, rp_or(b, rp_below(b, at, 0), rp_above(b, at, whole - 1)));
        }
        rows = rp_add(b, rp_times(b, rows, whole), at);
    }
    if (!moves_inside)
        rows =
            rp_replace(b, rows, is_outside, (double)rp_shape_product(&s->x.shape, 0, s->row_axis));
    return rp_merge_axes(b, rp_build_broadcast(b, rows, shape), 0, rank);
}

// The shape of the contents, were the batch's axes first.
static rp_shape sorted_shape(rp_builder *b, const boxes *s)
{
    rp_shape shape = s->batch;
    for (int axis = 0; axis < s->sizes.rank; axis++) {
        if (!(s->dropped >> axis & 1))
            rp_append_dim(b, &shape, s->sizes.dims[axis]);
    }
    return shape;
}

static void gather(const rp_tflite_call *call)
{
    enum {
        SLICE_SIZES = 4
    };

    rp_builder *b = call->b;
    boxes s = read_boxes(call, 0);
    s.sizes = list_option(call, SLICE_SIZES);
    if (!settle_boxes(b, &s))
        return;
    rp_view y = rp_build_take(b, as_rows(b, &s), 0, find_rows(b, &s, true));
    y = rp_build_reshape(b, y, sorted_shape(b, &s));
    for (int axis = 0, from = s.batch.rank; axis < y.shape.rank; axis++) {
        if (s.own_axes >> axis & 1)
            y = rp_move_axis(b, y, from++, axis);
    }
    rp_tflite_set_stored(call, 0, y);
}

enum {
    SCATTER_AXES = 1,
    SCATTER_BODY = 6
};

// A subgraph with no operator gives the update. What falls outside the input is dropped.
static void scatter(const rp_tflite_call *call)
{
    static const combiner replaces = {.reduction = RP_REDUCE_LAST};

    rp_builder *b = call->b;
    const combiner *c = call->node->callees[0]->node_count ? body_combiner(call) : &replaces;
    boxes s = read_boxes(call, SCATTER_AXES);
    rp_view updates = rp_tflite_stored(call, 2);
    for (int axis = updates.shape.rank - 1, to = axis; axis >= 0; axis--) {
        if (s.own_axes >> axis & 1)
            updates = rp_move_axis(b, updates, axis, to--);
    }
    for (int axis = 0, from = s.batch.rank; axis < s.x.shape.rank; axis++)
        rp_append_dim(b, &s.sizes, s.dropped >> axis & 1 ? 1 : rp_dim(updates, from++));
    if (!c || !settle_boxes(b, &s) ||
        !rp_require_shape(b, updates, sorted_shape(b, &s), "the updates"))
        return;

    rp_view x = as_rows(b, &s), rows = find_rows(b, &s, false);
    updates = rp_build_reshape(b, updates, RP_SHAPE(rp_dim(rows, 0), rp_dim(x, 1)));
    rp_view y = rp_scatter_nd(b, c->reduction, rp_pad_axis(b, x, 0, 0, 1, 0),
                              rp_unsqueeze(b, rows, 1), updates);
    y = rp_slice(b, y, 0, 0, rp_dim(x, 0), 1);
    rp_tflite_set_stored(call, 0, rp_build_reshape(b, y, s.x.shape));
}

const rp_tflite_operator rp_tflite_stablehlo[] = {
    {"DILATE", dilate},
    {"REDUCE_WINDOW", reduce_plain_windows},
    {"STABLEHLO_GATHER", gather},
    {"STABLEHLO_PAD", pad},
    {"STABLEHLO_REDUCE_WINDOW", reduce_padded_windows, WINDOW_BODY, .refers_to = RP_TFLITE_BODY},
    {"STABLEHLO_SCATTER", scatter, SCATTER_BODY, .refers_to = RP_TFLITE_BODY},
    {0},
};
