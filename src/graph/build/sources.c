// The edges of a graph: its inputs, its outputs and its constants.
#include <string.h>

#include "base/budget.h"
#include "base/dtype.h"
#include "graph/build/emit.h"

static rp_view add_dense(rp_builder *b, rp_value value, rp_shape shape)
{
    if (!rp_build_ok(b) || !rp_build_check(b, rp_shape_check(&shape)))
        return RP_NO_VIEW;
    value.count = rp_shape_count(&shape);
    rp_value_id id;
    if (!rp_build_check(b, rp_graph_add_value(b->graph, value, &id)))
        return RP_NO_VIEW;
    return rp_view_dense(id, &shape);
}

rp_view rp_build_input(rp_builder *b, rp_dtype dtype, rp_shape shape)
{
    rp_view input = add_dense(b, (rp_value){.dtype = dtype}, shape);
    if (!input.value || !rp_build_check(b, rp_value_list_add(&b->graph->inputs, input.value)))
        return RP_NO_VIEW;
    return input;
}

rp_view rp_build_output(rp_builder *b, rp_view x)
{
    if (!rp_emit_accepts(b, x))
        return RP_NO_VIEW;
    rp_view output = add_dense(b, (rp_value){.dtype = rp_build_dtype(b, x)}, x.shape);
    if (output.value && !rp_budget_admits(rp_value_byte_size(rp_graph_value(b->graph, &output))))
        rp_build_check(b, RP_ERROR_MEMORY);
    rp_emit_copy(b, x, output);
    if (!rp_build_ok(b) || !rp_build_check(b, rp_value_list_add(&b->graph->outputs, output.value)))
        return RP_NO_VIEW;
    return output;
}

rp_view rp_build_weights(rp_builder *b, rp_dtype dtype, rp_shape shape, const void *data)
{
    // An empty tensor may have no bytes to point at, and is a constant all the same.
    rp_value value = {.dtype = dtype, .data = data ? data : "", .is_persistent = true};
    if (!rp_build_ok(b) || !rp_build_check(b, rp_shape_check(&shape)))
        return RP_NO_VIEW;
    size_t size = (size_t)rp_shape_count(&shape) * rp_dtype_size(dtype);
    bool is_present = !b->store || size == 0 || rp_store_is_present(b->store, data, size);
    if (!is_present)
        value = (rp_value){dtype};
    if (!is_present || (b->store && rp_shape_count(&shape) > RP_SMALL_CONSTANT)) {
        value.source = rp_source_create(b->store, data);
        rp_build_check(b, value.source ? RP_OK : RP_ERROR_MEMORY);
    }
    rp_view weights = add_dense(b, value, shape);
    rp_source_release(value.source);
    return weights;
}

rp_view rp_build_table(rp_builder *b, rp_dtype dtype, rp_shape shape, void **out_data)
{
    rp_view table = rp_emit_result(b, dtype, shape, NULL, RP_AT_ONCE);
    *out_data = table.value ? (void *)rp_graph_value(b->graph, &table)->data : NULL;
    return table;
}

rp_view rp_build_constant(rp_builder *b, rp_dtype dtype, rp_shape shape, const void *data)
{
    void *copy;
    rp_view constant = rp_build_table(b, dtype, shape, &copy);
    if (copy && rp_view_count(&constant) > 0)
        memcpy(copy, data, rp_value_byte_size(rp_graph_value(b->graph, &constant)));
    return constant;
}

rp_view rp_build_scalar(rp_builder *b, rp_dtype dtype, double value)
{
    void *data;
    rp_view scalar = rp_build_table(b, dtype, (rp_shape){0}, &data);
    if (data)
        rp_store_real(dtype, data, 0, value);
    return scalar;
}

rp_view rp_build_integer(rp_builder *b, rp_dtype dtype, int64_t value)
{
    void *data;
    rp_view scalar = rp_build_table(b, dtype, (rp_shape){0}, &data);
    if (data)
        rp_store_integer(dtype, data, 0, value);
    return scalar;
}

rp_view rp_build_iota(rp_builder *b, rp_dtype dtype, int64_t count)
{
    void *data;
    rp_view ramp = rp_build_table(b, dtype, RP_SHAPE(count), &data);
    for (int64_t i = 0; data && i < count; i++)
        rp_store_integer(dtype, data, i, i);
    return ramp;
}
