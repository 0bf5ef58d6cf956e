// Operations along axes, whose primitives all see a tensor as [outer, axis, inner].
#include <inttypes.h>
#include <math.h>

#include "base/dtype.h"
#include "graph/build/emit.h"

// How a tensor's axes are arranged into those three.
typedef struct frame {
    int order[RP_MAX_RANK]; // The axes' order in memory, with the chosen axes together.
    int first, end;         // The range of the chosen axes in `order`.
} frame;

// Keeps x's own order in memory as far as it can, so that x seldom needs a copy.
static frame frame_around(const rp_view *x, unsigned axes)
{
    int memory[RP_MAX_RANK];
    rp_view_memory_order(x, memory);
    int anchor = x->shape.rank;
    for (int i = 0; i < x->shape.rank; i++) {
        if ((axes >> memory[i] & 1) && (x->shape.dims[memory[i]] > 1 || anchor == x->shape.rank))
            anchor = i;
    }

    frame result = {0};
    int count = 0;
    for (int i = 0; i <= x->shape.rank; i++) {
        if (i == anchor) {
            result.first = count;
            for (int j = 0; j < x->shape.rank; j++) {
                if (axes >> memory[j] & 1)
                    result.order[count++] = memory[j];
            }
            result.end = count;
        }
        if (i < x->shape.rank && !(axes >> memory[i] & 1))
            result.order[count++] = memory[i];
    }
    return result;
}

static bool try_frame(const frame *f, const rp_view *x, rp_view *out_view)
{
    rp_view sorted = rp_view_permute(x, f->order);
    const rp_shape *shape = &sorted.shape;
    rp_shape three =
        RP_SHAPE(rp_shape_product(shape, 0, f->first), rp_shape_product(shape, f->first, f->end),
                 rp_shape_product(shape, f->end, shape->rank));
    return rp_view_reshape(&sorted, &three, out_view);
}

static rp_view apply_frame(rp_builder *b, const frame *f, rp_view x)
{
    rp_view framed = RP_NO_VIEW;
    if (x.value && !try_frame(f, &x, &framed))
        return apply_frame(b, f, rp_emit_arranged(b, x, f->order));
    return framed;
}

// Emits `node` with x as its first input, and a result of `shape`.
static rp_view emit_along(rp_builder *b, rp_node *node, const frame *f, rp_view x, rp_dtype dtype,
                          rp_shape shape)
{
    node->inputs[0] = apply_frame(b, f, x);
    rp_timing timing = rp_emit_timing(b, node->inputs, RP_NODE_MAX_INPUTS);
    rp_view result = rp_emit_result(b, dtype, shape, f->order, timing);
    node->output = apply_frame(b, f, result);
    rp_emit(b, node);
    return rp_build_ok(b) ? result : RP_NO_VIEW;
}

static rp_view reduce_nothing(rp_builder *b, rp_reduction reduction, rp_dtype dtype, rp_shape shape)
{
    static const double identities[] = {
        [RP_REDUCE_SUM] = 0,        [RP_REDUCE_MEAN] = NAN,      [RP_REDUCE_PRODUCT] = 1,
        [RP_REDUCE_MIN] = INFINITY, [RP_REDUCE_MAX] = -INFINITY,
    };
    if (reduction > RP_REDUCE_MAX)
        return rp_build_fail(b, RP_ERROR_ARGUMENT, "an empty axis has no largest or least element");
    bool is_any = dtype == RP_BOOL && reduction == RP_REDUCE_MAX;
    return rp_build_broadcast(b, rp_build_scalar(b, dtype, is_any ? 0 : identities[reduction]),
                              shape);
}

rp_view rp_build_reduce(rp_builder *b, rp_reduction reduction, rp_view x, unsigned axes)
{
    if (!rp_emit_accepts(b, x))
        return RP_NO_VIEW;
    bool gives_index = reduction == RP_REDUCE_ARG_MIN || reduction == RP_REDUCE_ARG_MAX;
    if (axes >> x.shape.rank || (gives_index && (axes & (axes - 1))))
        return rp_build_fail(b, RP_ERROR_ARGUMENT, "those axes of the shape %s cannot be reduced",
                             rp_shape_text(&x.shape).text);

    bool compares = gives_index || reduction == RP_REDUCE_MIN || reduction == RP_REDUCE_MAX;
    if (compares && rp_build_dtype(b, x) == RP_UINT64) {
        rp_view found = rp_build_reduce(b, reduction, rp_emit_flip_top_bit(b, x), axes);
        return gives_index ? found : rp_emit_flip_top_bit(b, found);
    }

    rp_dtype dtype = gives_index ? RP_INT64 : rp_build_dtype(b, x);
    rp_shape shape = x.shape;
    for (int axis = 0; axis < shape.rank; axis++)
        shape.dims[axis] = axes >> axis & 1 ? 1 : shape.dims[axis];
    if (rp_view_count(&x) == 0 && rp_shape_count(&shape) > 0)
        return reduce_nothing(b, reduction, dtype, shape);
    if (rp_shape_equal(&shape, &x.shape) && !gives_index)
        return x;

    frame f = frame_around(&x, axes);
    rp_node node = {.primitive = RP_PRIMITIVE_REDUCE, .reduction = reduction};
    return emit_along(b, &node, &f, x, dtype, shape);
}

rp_view rp_build_scan(rp_builder *b, rp_reduction reduction, rp_view x, int axis)
{
    if (!rp_emit_accepts_axis(b, x, axis))
        return RP_NO_VIEW;
    frame f = frame_around(&x, 1U << axis);
    rp_node node = {.primitive = RP_PRIMITIVE_SCAN, .reduction = reduction};
    return emit_along(b, &node, &f, x, rp_build_dtype(b, x), x.shape);
}

rp_view rp_build_sort(rp_builder *b, rp_view x, int axis, int64_t count, bool descending)
{
    if (!rp_emit_accepts_axis(b, x, axis))
        return RP_NO_VIEW;
    if (count < 0 || count > x.shape.dims[axis])
        return rp_build_fail(b, RP_ERROR_ARGUMENT,
                             "axis %d of the shape %s has no %" PRId64 " elements", axis,
                             rp_shape_text(&x.shape).text, count);
    if (rp_build_dtype(b, x) == RP_UINT64)
        return rp_build_sort(b, rp_emit_flip_top_bit(b, x), axis, count, descending);
    rp_shape shape = x.shape;
    shape.dims[axis] = count;
    frame f = frame_around(&x, 1U << axis);
    rp_node node = {.primitive = RP_PRIMITIVE_SORT, .descending = descending};
    return emit_along(b, &node, &f, x, RP_INT64, shape);
}

static bool varies_only_along(const rp_view *x, unsigned axes)
{
    for (int axis = 0; axis < x->shape.rank; axis++) {
        if (!(axes >> axis & 1) && x->shape.dims[axis] > 1 && x->strides[axis] != 0)
            return false;
    }
    return true;
}

// The one line of `x` along the frame's axes, as a dense vector.
static rp_view line_of(rp_builder *b, const frame *f, rp_view x)
{
    x = rp_view_permute(&x, f->order);
    for (int i = 0; i < x.shape.rank; i++)
        x.shape.dims[i] = i >= f->first && i < f->end ? x.shape.dims[i] : 1;
    return rp_build_dense(b, rp_build_reshape(b, x, RP_SHAPE(rp_view_count(&x))));
}

static rp_view stretch_or(rp_builder *b, rp_view factor, double neutral, rp_view x)
{
    rp_dtype dtype = rp_build_dtype(b, x);
    factor = factor.value ? rp_build_cast(b, factor, dtype) : rp_build_scalar(b, dtype, neutral);
    return rp_build_broadcast(b, factor, x.shape);
}

rp_view rp_build_normalise(rp_builder *b, rp_normalise_params params, rp_view x, int first, int end,
                           rp_view scale, rp_view bias)
{
    if (!rp_emit_accepts_axis(b, x, first) || !rp_emit_accepts_axis(b, x, end - 1))
        return RP_NO_VIEW;
    rp_dtype dtype = rp_build_dtype(b, x);
    if (!rp_dtype_is_float(dtype))
        return rp_build_fail(b, RP_ERROR_ARGUMENT, "expected floats, got %s", rp_dtype_name(dtype));
    if (rp_view_count(&x) == 0)
        return x;

    unsigned axes = (1U << end) - (1U << first);
    frame f = frame_around(&x, axes);
    rp_node node = {.primitive = RP_PRIMITIVE_NORMALISE, .normalise = params};
    if (!scale.value && !bias.value)
        return emit_along(b, &node, &f, x, dtype, x.shape);

    scale = stretch_or(b, scale, 1, x);
    bias = stretch_or(b, bias, 0, x);
    if (!varies_only_along(&scale, axes) || !varies_only_along(&bias, axes)) {
        rp_view plain = emit_along(b, &node, &f, x, dtype, x.shape);
        return rp_build_ternary(b, RP_OP_MUL_ADD, plain, scale, bias);
    }
    node.inputs[1] = line_of(b, &f, scale);
    node.inputs[2] = line_of(b, &f, bias);
    return emit_along(b, &node, &f, x, dtype, x.shape);
}

rp_view rp_build_resample(rp_builder *b, rp_view x, int axis, rp_view indices, rp_view weights)
{
    if (!rp_emit_accepts_axis(b, x, axis) || !rp_emit_accepts_axis(b, indices, 1))
        return RP_NO_VIEW;
    rp_shape shape = x.shape;
    shape.dims[axis] = indices.shape.dims[0];
    if (x.shape.dims[axis] == 0 && shape.dims[axis] > 0)
        return rp_build_fail(b, RP_ERROR_ARGUMENT, "axis %d is empty, and cannot be resized", axis);

    frame f = frame_around(&x, 1U << axis);
    rp_node node = {.primitive = RP_PRIMITIVE_RESAMPLE};
    node.inputs[1] = rp_build_dense(b, indices);
    node.inputs[2] = rp_build_dense(b, weights);
    return emit_along(b, &node, &f, x, rp_build_dtype(b, x), shape);
}
