#include "graph/build/coded.h"

#include "base/numbers.h"
#include "graph/build/emit.h"

// The result has one more axis than x, which runs through the codes of a byte.
static rp_view split_bytes(rp_builder *b, rp_view x, int bits, rp_dtype dtype)
{
    if (x.shape.rank == RP_MAX_RANK)
        return rp_build_fail(b, RP_ERROR_LIMIT, "packed codes may have at most %d dimensions",
                             RP_MAX_RANK - 1);
    rp_view shifts = rp_build_with_scalar(b, RP_OP_MUL, rp_build_iota(b, RP_UINT8, 8 / bits), bits);
    x = rp_build_binary(b, RP_OP_SHIFT_RIGHT, rp_view_insert_axis(&x, x.shape.rank, 1), shifts);
    x = rp_build_cast(b, rp_build_with_scalar(b, RP_OP_BIT_AND, x, (1 << bits) - 1), dtype);
    if (dtype == RP_UINT8 || bits == 8)
        return x;
    int sign = 1 << (bits - 1);
    return rp_build_with_scalar(b, RP_OP_SUB, rp_build_with_scalar(b, RP_OP_BIT_XOR, x, sign),
                                sign);
}

rp_view rp_build_unpack(rp_builder *b, rp_view x, int bits, rp_dtype dtype, int64_t count)
{
    if (!rp_emit_accepts_axis(b, x, 0))
        return RP_NO_VIEW;
    rp_shape shape = x.shape;
    int last = shape.rank - 1;
    if (rp_build_dtype(b, x) != RP_UINT8 || count < 0 || count > shape.dims[last] * (8 / bits))
        return rp_build_fail(b, RP_ERROR_ARGUMENT,
                             "expected uint8 with rows of %lld codes of %d bits, got %s %s",
                             (long long)count, bits, rp_dtype_name(rp_build_dtype(b, x)),
                             rp_shape_text(&shape).text);
    shape.dims[last] *= 8 / bits;

    rp_view codes = RP_NO_VIEW;
    if (bits == 8)
        codes = rp_build_cast(b, x, dtype);
    else if (!rp_build_is_constant(b, x) || !rp_view_is_dense(&x) || rp_view_count(&x) == 0)
        codes = split_bytes(b, x, bits, dtype);
    else if (rp_build_check(b, rp_shape_check(&shape)))
        rp_build_check(b, rp_constant_unpack(b->graph, &x, bits, dtype, &codes));
    codes = rp_build_reshape(b, codes, shape);
    return codes.value ? rp_view_slice(&codes, last, 0, count, 1) : codes;
}

rp_view rp_build_packed_weights(rp_builder *b, int bits, rp_dtype dtype, rp_shape shape,
                                const void *data)
{
    int64_t count = rp_shape_count(&shape);
    rp_view bytes = rp_build_weights(b, RP_UINT8, RP_SHAPE(RP_DIV_UP(count, 8 / bits)), data);
    return rp_build_reshape(b, rp_build_unpack(b, bytes, bits, dtype, count), shape);
}

// Repeats the number of each block for each of its codes.
static rp_view spread(rp_builder *b, const rp_coded_matrix *m, rp_view numbers)
{
    numbers = rp_build_cast(b, numbers, RP_FLOAT32);
    for (int axis = 0; axis < 2 && numbers.value; axis++) {
        rp_shape shape = numbers.shape;
        if (shape.dims[axis] <= 1)
            continue;
        shape.dims[axis] *= m->block[axis];
        numbers =
            rp_build_reshape(b, rp_view_insert_axis(&numbers, axis + 1, m->block[axis]), shape);
        if (numbers.value)
            numbers = rp_view_slice(&numbers, axis, 0, m->codes.shape.dims[axis], 1);
    }
    return numbers;
}

rp_view rp_build_dequantise(rp_builder *b, rp_coded_matrix m)
{
    if (!rp_emit_accepts_axis(b, m.codes, 1))
        return RP_NO_VIEW;
    rp_shape grid = {.rank = 2};
    for (int axis = 0; axis < 2; axis++) {
        int64_t size = m.codes.shape.dims[axis];
        m.block[axis] = RP_MAX(RP_MIN(m.block[axis], size), 1);
        grid.dims[axis] = RP_DIV_UP(size, m.block[axis]);
    }
    m.scales = rp_build_broadcast(b, m.scales, grid);
    m.zeros = m.zeros.value ? rp_build_broadcast(b, m.zeros, grid) : m.zeros;
    if (!rp_build_ok(b))
        return RP_NO_VIEW;

    rp_view y = RP_NO_VIEW;
    if (rp_view_count(&m.codes) > 0 &&
        rp_emit_timing(b, (const rp_view[]){m.codes, m.scales, m.zeros}, 3) != RP_AT_RUN_TIME) {
        rp_build_check(b, rp_constant_dequantise(b->graph, &m, &y));
        return y;
    }
    y = rp_build_cast(b, m.codes, RP_FLOAT32);
    if (m.zeros.value)
        y = rp_build_binary(b, RP_OP_SUB, y, spread(b, &m, m.zeros));
    return rp_build_binary(b, RP_OP_MUL, y, spread(b, &m, m.scales));
}

rp_view rp_build_dequantise_lines(rp_builder *b, rp_view codes, int bits, rp_view scales,
                                  rp_view zeros)
{
    rp_coded_matrix m = {codes, scales, zeros, .bits = bits};
    for (int axis = 0; axis < 2; axis++) {
        int of_scales = scales.shape.rank - 2 + axis, of_zeros = zeros.shape.rank - 2 + axis;
        bool varies = (of_scales >= 0 && scales.shape.dims[of_scales] != 1) ||
                      (of_zeros >= 0 && zeros.shape.dims[of_zeros] != 1);
        m.block[axis] = varies ? 1 : INT64_MAX;
    }
    return rp_build_dequantise(b, m);
}

rp_view rp_build_adopt(rp_builder *b, const rp_value *operand, rp_view view)
{
    if (!view.value || !rp_build_ok(b))
        return RP_NO_VIEW;
    if (operand->source || operand->is_persistent)
        rp_build_check(b, rp_graph_add_value(b->graph, *operand, &view.value));
    else
        view.value =
            rp_build_constant(b, operand->dtype, RP_SHAPE(operand->count), operand->data).value;
    return rp_build_ok(b) ? view : RP_NO_VIEW;
}
