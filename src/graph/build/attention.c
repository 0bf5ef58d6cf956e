// Attention as one node, and the rotations and caches that feed it.
#include "base/numbers.h"
#include "graph/build/emit.h"

static rp_view broadcast_rows(rp_builder *b, rp_view x, const rp_shape *rows, int64_t columns)
{
    rp_shape shape = RP_SHAPE(rows->dims[0], rows->dims[1], rows->dims[2], columns);
    return x.value ? rp_build_broadcast(b, x, shape) : RP_NO_VIEW;
}

static rp_view with_ranges(rp_builder *b, rp_view queries, rp_view ranges, rp_timing timing)
{
    rp_shape shape = queries.shape;
    int64_t size = shape.dims[3];
    shape.dims[3] += RP_RANGE_COLUMNS;
    rp_view joined = rp_emit_result(b, RP_FLOAT32, shape, NULL, timing);
    rp_emit_copy(b, queries, rp_view_slice(&joined, 3, 0, size, 1));
    rp_emit_copy(b, ranges, rp_view_slice(&joined, 3, size, RP_RANGE_COLUMNS, 1));
    return joined;
}

// Emits the node for one batch entry, as [key heads, the query heads that share each] matrices.
static void emit_entry(rp_builder *b, rp_node node, int64_t entry)
{
    int64_t key_heads = node.inputs[RP_ATTENTION_KEYS].shape.dims[1];
    int64_t sharers = node.output.shape.dims[1] / key_heads;
    for (int i = -1; i <= RP_ATTENTION_MASK; i++) {
        rp_view *view = i < 0 ? &node.output : &node.inputs[i];
        if (!view->value)
            continue;
        *view = rp_view_select(view, 0, entry);
        const int64_t *dims = view->shape.dims;
        if (i == RP_ATTENTION_KEYS || i == RP_ATTENTION_VALUES)
            *view = rp_view_insert_axis(view, 1, sharers);
        else
            rp_view_reshape(view, &RP_SHAPE(key_heads, sharers, dims[1], dims[2]), view);
    }
    rp_emit(b, &node);
}

// Where each head has one query, those that share their keys become the rows of one matrix.
static void emit_whole(rp_builder *b, rp_node node)
{
    const int64_t *dims = node.output.shape.dims;
    int64_t key_heads = node.inputs[RP_ATTENTION_KEYS].shape.dims[1];
    rp_shape shape = RP_SHAPE(dims[0], key_heads, dims[1] / key_heads * dims[2], 0);
    rp_view *views[] = {&node.inputs[RP_ATTENTION_QUERIES], &node.inputs[RP_ATTENTION_MASK],
                        &node.output};
    for (size_t i = 0; i < RP_COUNT_OF(views); i++) {
        shape.dims[3] = views[i]->shape.dims[3];
        if (views[i]->value)
            rp_view_reshape(views[i], &shape, views[i]);
    }
    rp_emit(b, &node);
}

rp_view rp_build_attention(rp_builder *b, const rp_program *scoring, rp_view queries, rp_view keys,
                           rp_view values, rp_view mask, rp_view ranges)
{
    const int64_t *dims = queries.shape.dims;
    rp_node node = {.primitive = RP_PRIMITIVE_ATTENTION, .program = *scoring};
    node.inputs[RP_ATTENTION_QUERIES] =
        with_ranges(b, queries, ranges, rp_emit_timing(b, (rp_view[]){queries, ranges}, 2));
    node.inputs[RP_ATTENTION_KEYS] = rp_emit_unit_stride(b, keys);
    node.inputs[RP_ATTENTION_VALUES] = rp_emit_unit_stride(b, values);
    node.inputs[RP_ATTENTION_MASK] = broadcast_rows(b, mask, &queries.shape, keys.shape.dims[2]);
    // What reads the result usually wants each token's heads side by side.
    rp_view result = node.output = rp_emit_result(
        b, RP_FLOAT32, RP_SHAPE(dims[0], dims[1], dims[2], values.shape.dims[3]),
        (const int[]){0, 2, 1, 3}, rp_emit_timing(b, node.inputs, RP_NODE_MAX_INPUTS));
    if (!rp_build_ok(b))
        return RP_NO_VIEW;

    if (dims[2] == 1 || dims[1] == keys.shape.dims[1]) {
        emit_whole(b, node);
    } else {
        for (int64_t entry = 0; entry < dims[0] && rp_build_take_steps(b, 1); entry++)
            emit_entry(b, node, entry);
    }
    return rp_build_ok(b) ? result : RP_NO_VIEW;
}

static rp_node rotation_of(rp_builder *b, rp_view x, rp_view angles, bool interleaves)
{
    rp_node node = {.primitive = RP_PRIMITIVE_ROTATE, .interleaves = interleaves};
    node.inputs[RP_ROTATE_INPUT] = rp_emit_unit_stride(b, x);
    if (angles.value && angles.shape.dims[angles.shape.rank - 1] > 0)
        node.inputs[RP_ROTATE_ANGLES] = broadcast_rows(b, rp_emit_unit_stride(b, angles), &x.shape,
                                                       angles.shape.dims[angles.shape.rank - 1]);
    return node;
}

rp_view rp_build_rotate(rp_builder *b, rp_view x, rp_view angles, bool interleaves)
{
    rp_node node = rotation_of(b, x, angles, interleaves);
    return rp_emit_with_result(b, &node, RP_FLOAT32, x.shape, NULL);
}

void rp_build_rotate_into(rp_builder *b, rp_view x, rp_view angles, bool interleaves, rp_view rows,
                          rp_view target)
{
    rp_node node = rotation_of(b, x, angles, interleaves);
    node.inputs[RP_ROTATE_ROWS] = broadcast_rows(b, rows, &x.shape, 1);
    node.output = target;
    if (rp_view_count(&x) > 0)
        rp_emit(b, &node);
}

void rp_build_copy_into(rp_builder *b, rp_view x, rp_view target)
{
    rp_emit_copy(b, x, target);
}

rp_view rp_build_longer_copy(rp_builder *b, rp_view x, int axis, int64_t length)
{
    rp_dtype dtype = rp_build_dtype(b, x);
    rp_shape shape = x.shape;
    int64_t given = shape.dims[axis];
    shape.dims[axis] = length;
    rp_view zero = rp_build_scalar(b, dtype, 0);
    rp_view result = rp_emit_result(b, dtype, shape, NULL, RP_AT_RUN_TIME);
    if (!rp_build_ok(b))
        return RP_NO_VIEW;
    rp_emit_copy(b, x, rp_view_slice(&result, axis, 0, given, 1));
    rp_emit_copy(b, zero, rp_view_slice(&result, axis, given, length - given, 1));
    return result;
}
