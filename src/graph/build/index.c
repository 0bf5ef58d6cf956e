// Gathering and scattering.
#include "base/dtype.h"
#include "base/numbers.h"
#include "graph/build/coded.h"
#include "graph/build/emit.h"
#include "graph/constants/reading.h"

static bool accepts_indices(rp_builder *b, rp_view x, int axis, rp_view indices)
{
    if (!rp_emit_accepts_axis(b, x, axis) || !rp_emit_accepts(b, indices))
        return false;
    rp_dtype dtype = rp_build_dtype(b, indices);
    if (dtype != RP_INT32 && dtype != RP_INT64)
        rp_build_fail(b, RP_ERROR_ARGUMENT, "expected int32 or int64 indices, got %s",
                      rp_dtype_name(dtype));
    else if (x.shape.dims[axis] == 0 && rp_view_count(&indices) > 0)
        rp_build_fail(b, RP_ERROR_ARGUMENT, "axis %d is empty, so no index is in range", axis);
    return rp_build_ok(b);
}

// Index `i` of a constant vector or scalar, counted from the start; or -1 if it is out of range.
static int64_t constant_index(const rp_builder *b, const rp_view *indices, int64_t i,
                              int64_t extent)
{
    int64_t index = rp_constant_integer(b->graph, indices, rp_view_locate(indices, &i));
    if (index < -extent || index >= extent)
        return -1;
    return index < 0 ? index + extent : index;
}

// Evenly spaced constant indices need no gather, if they lie along their last axis. That is how a
// transformer takes the first rows of its table of positions.
static bool take_as_view(const rp_builder *b, rp_view *x, int axis, const rp_view *given)
{
    int64_t count = rp_view_count(given);
    int added_axes = given->shape.rank - 1;
    if (!rp_build_is_constant(b, *given) || count == 0 ||
        x->shape.rank + added_axes > RP_MAX_RANK ||
        rp_shape_product(&given->shape, 0, added_axes) > 1)
        return false;
    rp_view row = *given, *indices = &row;
    for (int i = 0; i < added_axes; i++)
        row = rp_view_select(&row, 0, 0);

    int64_t extent = x->shape.dims[axis];
    int64_t start = constant_index(b, indices, 0, extent);
    int64_t step = count > 1 ? constant_index(b, indices, 1, extent) - start : 1;
    for (int64_t i = 0; i < (rp_view_is_uniform(indices) ? 1 : count); i++) {
        int64_t index = constant_index(b, indices, i, extent);
        if (index < 0 || index != start + i * step)
            return false;
    }
    *x = indices->shape.rank ? rp_view_slice(x, axis, start, count, step)
                             : rp_view_select(x, axis, start);
    for (int i = 0; i < added_axes; i++)
        *x = rp_view_insert_axis(x, axis, 1);
    return true;
}

// Takes rows of a table of codes that the model has several to a byte, and unpacks only those.
// Returns an absent view for any other table.
static rp_view take_packed_rows(rp_builder *b, rp_view table, rp_view indices)
{
    rp_value packed;
    int64_t start;
    int bits = rp_constant_packed_bytes(rp_graph_value(b->graph, &table), &packed, &start);
    int per_byte = 8 / bits;
    if (bits == 8 || table.strides[1] != 1 || table.strides[0] % per_byte ||
        table.offset % per_byte)
        return RP_NO_VIEW;
    rp_view bytes = {table.value,
                     start + table.offset / per_byte,
                     RP_SHAPE(table.shape.dims[0], RP_DIV_UP(table.shape.dims[1], per_byte)),
                     {table.strides[0] / per_byte, 1}};
    return rp_build_unpack(b, rp_build_take(b, rp_build_adopt(b, &packed, bytes), 0, indices), bits,
                           rp_build_dtype(b, table), table.shape.dims[1]);
}

// Takes rows of a coded matrix, and dequantises only those. Returns an absent view for any other
// table, and for one whose blocks span some of its rows.
static rp_view take_coded_rows(rp_builder *b, rp_view table, rp_view indices)
{
    rp_coded_recipe coded;
    rp_coded_matrix *m = &coded.matrix;
    if (!rp_coded_recipe_of(b->graph, &table, &coded) ||
        (m->block[0] > 1 && m->scales.shape.dims[0] > 1))
        return RP_NO_VIEW;
    rp_view *operands[] = {&m->codes, &m->scales, &m->zeros};
    for (size_t i = 0; i < RP_COUNT_OF(operands); i++) {
        rp_view x = rp_view_distinct(operands[i]);
        x = rp_build_adopt(b, &coded.values[x.value], i == 0 ? m->codes : x);
        *operands[i] =
            x.value && (i == 0 || x.shape.dims[0] > 1) ? rp_build_take(b, x, 0, indices) : x;
    }
    m->block[0] = 1;
    return rp_build_dequantise(b, *m);
}

// A quantised table, such as one of embeddings, stays as small as it is in the file.
static rp_view take_quantised_rows(rp_builder *b, rp_view table, rp_view indices)
{
    const rp_source *source = rp_graph_value(b->graph, &table)->source;
    if (!source || source->stored || table.shape.rank != 2 || rp_view_count(&table) == 0)
        return RP_NO_VIEW;
    rp_shape shape = indices.shape;
    shape.dims[shape.rank++] = table.shape.dims[1];
    indices = rp_build_reshape(b, indices, RP_SHAPE(rp_view_count(&indices)));
    rp_view rows = rp_build_dtype(b, table) == RP_FLOAT32 ? take_coded_rows(b, table, indices)
                                                          : take_packed_rows(b, table, indices);
    return rows.value ? rp_build_reshape(b, rows, shape) : rows;
}

rp_view rp_build_take(rp_builder *b, rp_view x, int axis, rp_view indices)
{
    if (!accepts_indices(b, x, axis, indices))
        return RP_NO_VIEW;
    if (take_as_view(b, &x, axis, &indices))
        return rp_build_check(b, rp_shape_check(&x.shape)) ? x : RP_NO_VIEW;
    int index_rank = indices.shape.rank;
    if (x.shape.rank - 1 + index_rank > RP_MAX_RANK)
        return rp_build_fail(b, RP_ERROR_LIMIT, "the result would have over %d dimensions",
                             RP_MAX_RANK);

    rp_view rows = axis == 0 ? take_quantised_rows(b, x, indices) : RP_NO_VIEW;
    if (rows.value || !rp_build_ok(b))
        return rows;

    rp_view data = rp_view_select(&x, axis, 0);
    for (int i = 0; i < index_rank; i++)
        data = rp_view_insert_axis(&data, axis + i, indices.shape.dims[i]);
    for (int i = 0; i < data.shape.rank; i++) {
        if (i < axis || i >= axis + index_rank)
            indices = rp_view_insert_axis(&indices, i, data.shape.dims[i]);
    }

    int order[RP_MAX_RANK];
    rp_view_memory_order(&x, order);
    rp_node node = {
        .primitive = RP_PRIMITIVE_GATHER,
        .inputs = {data, indices},
        .index = {.extent = x.shape.dims[axis], .stride = x.strides[axis]},
    };
    return rp_emit_with_result(b, &node, rp_build_dtype(b, x), data.shape,
                               index_rank == 1 ? order : NULL);
}

// The elements of x that index 0 picks, in the shape of `indices`.
static rp_view base_of_indices(rp_builder *b, rp_view x, int axis, rp_view indices)
{
    bool fits = x.shape.rank == indices.shape.rank;
    for (int i = 0; fits && i < x.shape.rank; i++)
        fits = i == axis || indices.shape.dims[i] <= x.shape.dims[i];
    if (!fits)
        return rp_build_fail(b, RP_ERROR_ARGUMENT, "indices of shape %s do not fit the shape %s",
                             rp_shape_text(&indices.shape).text, rp_shape_text(&x.shape).text);
    x.shape = indices.shape;
    x.strides[axis] = 0;
    return x;
}

rp_view rp_build_gather(rp_builder *b, rp_view x, int axis, rp_view indices)
{
    if (!accepts_indices(b, x, axis, indices))
        return RP_NO_VIEW;
    rp_node node = {
        .primitive = RP_PRIMITIVE_GATHER,
        .inputs = {base_of_indices(b, x, axis, indices), indices},
        .index = {.extent = x.shape.dims[axis], .stride = x.strides[axis]},
    };
    return rp_emit_with_result(b, &node, rp_build_dtype(b, x), indices.shape, NULL);
}

rp_view rp_build_scatter(rp_builder *b, rp_reduction combine, rp_view x, int axis, rp_view indices,
                         rp_view updates)
{
    if (!accepts_indices(b, x, axis, indices) || !rp_emit_accepts(b, updates))
        return RP_NO_VIEW;
    rp_dtype dtype = rp_build_dtype(b, x);
    if (!rp_shape_equal(&updates.shape, &indices.shape) || rp_build_dtype(b, updates) != dtype)
        return rp_build_fail(b, RP_ERROR_ARGUMENT, "expected %s updates of shape %s, got %s %s",
                             rp_dtype_name(dtype), rp_shape_text(&indices.shape).text,
                             rp_dtype_name(rp_build_dtype(b, updates)),
                             rp_shape_text(&updates.shape).text);

    rp_timing timing = rp_emit_timing(b, (const rp_view[]){x, indices, updates}, 3);
    rp_view result = rp_emit_result(b, dtype, x.shape, NULL, timing);
    rp_emit_copy(b, x, result);
    rp_node node = {
        .primitive = RP_PRIMITIVE_SCATTER,
        .inputs = {updates, indices},
        .output = base_of_indices(b, result, axis, indices),
        .index = {.extent = x.shape.dims[axis], .stride = result.strides[axis], .combine = combine},
    };
    rp_emit(b, &node);
    return rp_build_ok(b) ? result : RP_NO_VIEW;
}
