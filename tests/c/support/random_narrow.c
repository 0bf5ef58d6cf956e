// Random weights that stay narrow, in each form that an importer can give them.
#include <math.h>

#include "base/dtype.h"
#include "base/numbers.h"
#include "graph/constants/coded.h"
#include "support/generator.h"

// Makes a constant a weight of some model, so that what is computed from it has a recipe. Its
// identity is new, since the next graph's weights may lie at the same address.
static void give_source(generator *g, const rp_view *constant)
{
    static rp_constant_store store;
    static int64_t serial;
    if (serial++ == 0)
        rp_store_init(&store);
    rp_value *value = &g->graph->values[constant->value];
    value->is_persistent = true;
    assert_non_null(value->source = rp_source_create(&store, value->data));
    rp_hash_number(&value->source->identity, serial);
}

static rp_view add_integers(generator *g, rp_dtype dtype, rp_shape shape, int bits,
                            unsigned freedom)
{
    rp_view view = add_operand(g, dtype, shape, freedom | CONSTANT);
    int64_t least = dtype == RP_INT8 ? -(1 << (bits - 1)) : 0;
    for (int64_t i = 0; i < rp_graph_value(g->graph, &view)->count; i++)
        rp_store_integer(dtype, data_of(g, &view), i, least + between(g, 0, (1 << bits) - 1));
    give_source(g, &view);
    return view;
}

// Codes are a byte each, or else packed along either axis, with or without padding.
static rp_view add_codes(generator *g, rp_dtype dtype, int64_t channels, int64_t depth, int bits)
{
    if (bits == 8 || one_in(g, 4))
        return add_integers(g, dtype, RP_SHAPE(channels, depth), bits,
                            one_in(g, 2) ? DENSE : WRITTEN);
    int64_t pitch = one_in(g, 2) ? depth : RP_ROUND_UP(depth, 16);
    rp_view codes,
        bytes = add_integers(g, RP_UINT8, RP_SHAPE(channels * pitch * bits / 8 + 1), 8, DENSE);
    assert_ok(rp_constant_unpack(g->graph, &bytes, bits, dtype, &codes));
    rp_view by_channel = {codes.value, 0, RP_SHAPE(channels, depth), {pitch, 1}};
    rp_view by_depth = {codes.value, 0, RP_SHAPE(channels, depth), {1, channels}};
    return one_in(g, 3) ? by_depth : by_channel;
}

static rp_view add_zeros(generator *g, rp_dtype dtype, rp_shape grid, int bits)
{
    rp_view zeros = {0};
    switch (between(g, 0, 3)) {
    case 0: return add_integers(g, dtype, grid, bits, WRITTEN);
    case 1: return add_operand(g, RP_FLOAT32, grid, WRITTEN | CONSTANT);
    case 2:
        zeros = add_integers(g, RP_INT32, RP_SHAPE(grid.dims[0], 1), bits, DENSE);
        assert_true(rp_view_broadcast(&zeros, &grid, &zeros));
        return zeros;
    default: return zeros;
    }
}

// Each run of these inputs is whole steps, up to 127 of them, so rounding it to bytes loses
// nothing.
static rp_view add_byte_inputs(generator *g, rp_shape shape)
{
    rp_view view = add_operand(g, RP_FLOAT32, shape, ROWS | WRITTEN | CONSTANT);
    int64_t at[4] = {0};
    double step = 0;
    do {
        bool is_first = at[3] % 32 == 0;
        step = is_first ? (double)between(g, -3, 3) / 256 : step;
        rp_store_real(RP_FLOAT32, data_of(g, &view), rp_view_locate(&view, at),
                      step * (double)(is_first ? 127 : between(g, -127, 127)));
    } while (rp_index_next(&shape, at));
    return view;
}

rp_view add_coded_weights(generator *g, rp_shape input_shape, int64_t channels)
{
    int64_t depth = input_shape.dims[3];
    rp_dtype dtype = one_in(g, 2) ? RP_INT8 : RP_UINT8;
    rp_coded_matrix m = {
        .block = {one_in(g, 6) ? between(g, 2, channels) : 1,
                  RP_MIN(16 << between(g, 0, 5), depth)},
        .bits = one_in(g, 3)   ? 8
                : one_in(g, 6) ? 2
                               : 4,
        .allows_byte_inputs = one_in(g, 2),
    };
    rp_shape grid = RP_SHAPE(RP_DIV_UP(channels, m.block[0]), RP_DIV_UP(depth, m.block[1]));
    m.codes = add_codes(g, dtype, channels, depth, m.bits);
    m.zeros = add_zeros(g, dtype, grid, m.bits);
    m.scales = add_operand(g, one_in(g, 4) ? RP_FLOAT16 : RP_FLOAT32, grid, WRITTEN | CONSTANT);
    const rp_value *scales = rp_graph_value(g->graph, &m.scales);
    for (int64_t i = 0; i < scales->count; i++)
        rp_store_real(scales->dtype, data_of(g, &m.scales), i,
                      ldexp(random_float(g->source), -m.bits) / sqrt((double)depth));
    if (m.allows_byte_inputs)
        g->node.inputs[RP_PRODUCT_INPUT] = add_byte_inputs(g, input_shape);

    rp_view weights;
    assert_ok(rp_constant_dequantise(g->graph, &m, &weights));
    return rp_view_move_axis(&weights, 0, 1);
}
