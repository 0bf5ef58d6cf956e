// Random products, what is made of them, and pools.
#include <math.h>
#include <string.h>

#include "base/dtype.h"
#include "base/numbers.h"
#include "graph/constants/coded.h"
#include "support/generator.h"

static rp_dtype product_dtype(generator *g)
{
    if (g->types == TYPES_QUANTISED)
        return one_in(g, 2) ? RP_INT8 : RP_UINT8;
    return g->types == TYPES_MIXED ? RP_INT32 : RP_FLOAT32;
}

// An operand whose last axis has unit stride. Most have their other axes in order, as the fastest
// kernels need.
static rp_view add_rows(generator *g, rp_dtype dtype, rp_shape shape, unsigned freedom)
{
    return add_operand(g, dtype, shape, one_in(g, 3) ? ROWS | freedom : GAPS);
}

static rp_view add_weights(generator *g, rp_dtype dtype, rp_shape shape, bool is_constant)
{
    if (g->types == TYPES_QUANTISED)
        dtype = product_dtype(g);
    else if (dtype == RP_FLOAT32 && is_constant && one_in(g, 8))
        dtype = RP_FLOAT16;
    return add_operand(g, dtype, shape, WRITTEN | REVERSED | (is_constant ? CONSTANT : 0));
}

// Brings a layer's sums to about 1, as a trained one's are. Sums of about 100 are rounded by 1e-4
// in float32, and a tanh passes that on where a sum is near 0, while it hides any fault elsewhere.
static void shrink_sums(generator *g, const rp_view *weights, int64_t depth, rp_program *program)
{
    const rp_value *value = rp_graph_value(g->graph, weights);
    double factor = 0.5 / sqrt((double)depth);
    for (int64_t i = 0; value->data && i < value->count; i++)
        rp_store_real(value->dtype, data_of(g, weights), i,
                      factor * rp_load_real(value->dtype, value->data, i));
    if (rp_value_is_constant(value) || program->step_count == 0)
        return;
    memmove(program->steps + 1, program->steps, program->step_count++ * sizeof(rp_step));
    program->steps[0] =
        (rp_step){RP_OP_MUL, 0, {0, RP_PROGRAM_REGISTERS + program->constant_count}};
    program->constants[program->constant_count++].real = (float)factor;
}

static void finish_quantised(generator *g, rp_shape shape, int64_t depth)
{
    rp_node *node = &g->node;
    rp_shape row = RP_SHAPE(shape.dims[3]);
    rp_view *scale = &node->inputs[RP_PRODUCT_SCALE];
    rp_view *weight_zero = &node->inputs[RP_PRODUCT_WEIGHT_ZERO];
    *scale = add_operand(g, RP_FLOAT64, row, CONSTANT);
    *weight_zero = add_operand(g, RP_INT32, row, CONSTANT);
    node->inputs[RP_PRODUCT_BIAS] = add_operand(g, RP_INT32, row, CONSTANT);

    rp_dtype weights = rp_graph_value(g->graph, &node->inputs[RP_PRODUCT_WEIGHTS])->dtype;
    int64_t spread = one_in(g, 2) ? 0 : 20;
    for (int64_t c = 0; c < shape.dims[3]; c++) {
        rp_store_real(RP_FLOAT64, data_of(g, scale), c,
                      (double)between(g, 1, 999) * 1e-3 / (double)(50 + 4 * depth));
        rp_store_integer(RP_INT32, data_of(g, weight_zero), c,
                         rp_dtype_min(weights) + 128 + between(g, -spread, spread));
    }

    rp_dtype input = rp_graph_value(g->graph, &node->inputs[RP_PRODUCT_INPUT])->dtype;
    rp_dtype output = one_in(g, 4) ? RP_INT32 : product_dtype(g);
    int32_t least = output == RP_UINT8 ? 0 : -128;
    node->quantised = (rp_quantised_params){
        .input_zero = (int32_t)between(g, rp_dtype_min(input), rp_dtype_max(input)),
        .output_zero = least + (int32_t)between(g, 64, 192),
        .output_min = least + (one_in(g, 2) ? 0 : 40),
        .output_max = least + (one_in(g, 2) ? 255 : 200),
        .rounding = (rp_rounding)between(g, RP_ROUNDING_FLOAT, RP_ROUNDING_FIXED_POINT_ONCE),
    };
    node->output = add_rows(g, output, shape, WRITTEN);
}

static void finish_product(generator *g, rp_dtype dtype, rp_shape shape, int64_t depth)
{
    rp_node *node = &g->node;
    if (g->types == TYPES_QUANTISED) {
        finish_quantised(g, shape, depth);
        return;
    }
    node->output = add_rows(g, dtype, shape, WRITTEN);
    if (dtype != RP_FLOAT32)
        return;

    for (int i = RP_PRODUCT_SCALE; i <= RP_PRODUCT_BIAS; i++) {
        if (rp_node_has_shared_weights(g->graph, node) && !one_in(g, 3))
            node->inputs[i] = add_operand(g, dtype, RP_SHAPE(shape.dims[3]), CONSTANT);
    }
    if (one_in(g, 3)) {
        bool is_row = one_in(g, 3);
        rp_view addend = is_row ? add_operand(g, dtype, RP_SHAPE(shape.dims[3]), GAPS | CONSTANT)
                                : add_rows(g, dtype, shape, READ);
        assert_true(rp_view_broadcast(&addend, &shape, &node->inputs[RP_PRODUCT_ADDEND]));
    }
    node->program =
        some_program(g, RP_DOMAIN_FLOAT32, node->inputs[RP_PRODUCT_ADDEND].value ? 2 : 1);
    shrink_sums(g, &node->inputs[RP_PRODUCT_WEIGHTS], depth, &node->program);
}

static void make_narrow_matmul(generator *g)
{
    int64_t inner = one_in(g, 4) ? 2 : 1, m = some_size(g, one_in(g, 2) ? 2 : g->extent / 4);
    int64_t n = RP_FEWEST_NARROW_CHANNELS + some_size(g, 2 * g->extent);
    int64_t k = RP_DIV_UP(RP_FEWEST_NARROW_WEIGHTS, n) + some_size(g, g->extent);
    k = one_in(g, 2) ? RP_ROUND_UP(k, 32) : k;
    rp_view *inputs = g->node.inputs;
    rp_shape input_shape = RP_SHAPE(1, inner, m, k);
    bool is_coded = !one_in(g, 6);
    rp_view weights =
        is_coded ? add_coded_weights(g, input_shape, n)
                 : add_operand(g, RP_FLOAT16, RP_SHAPE(k, n), WRITTEN | REVERSED | CONSTANT);
    assert_true(
        rp_view_broadcast(&weights, &RP_SHAPE(1, inner, k, n), &inputs[RP_PRODUCT_WEIGHTS]));
    if (!inputs[RP_PRODUCT_INPUT].value)
        inputs[RP_PRODUCT_INPUT] = add_rows(g, RP_FLOAT32, input_shape, READ);
    finish_product(g, RP_FLOAT32, RP_SHAPE(1, inner, m, n), k);
    if (is_coded)
        inputs[RP_PRODUCT_SCALE] = (rp_view){0};
}

void make_matmul(generator *g)
{
    if (g->types == TYPES_NARROW) {
        make_narrow_matmul(g);
        return;
    }
    bool is_shared = g->types == TYPES_QUANTISED || one_in(g, 2);
    bool is_batched = one_in(g, is_shared ? 4 : 2);
    int64_t outer = is_batched ? between(g, 1, 2) : 1;
    int64_t inner = is_batched ? between(g, 1, 3) : 1;
    int64_t m = one_in(g, 5) ? 1 : some_size(g, g->extent);
    int64_t k = some_size(g, g->extent * (one_in(g, 4) ? 8 : 1));
    int64_t n = some_size(g, g->extent);

    rp_dtype dtype = product_dtype(g);
    rp_shape all_weights = RP_SHAPE(outer, inner, k, n);
    rp_view weights = add_weights(g, dtype, is_shared ? RP_SHAPE(k, n) : all_weights, is_shared);
    assert_true(rp_view_broadcast(&weights, &all_weights, &g->node.inputs[RP_PRODUCT_WEIGHTS]));
    g->node.inputs[RP_PRODUCT_INPUT] = add_rows(g, dtype, RP_SHAPE(outer, inner, m, k), READ);
    finish_product(g, dtype, RP_SHAPE(outer, inner, m, n), k);
}

// This is a quantised matmul with the input, the scale, the bias and the epilogue of a float32 one.
void make_dynamic_matmul(generator *g)
{
    rp_node *node = &g->node;
    g->types = TYPES_QUANTISED;
    make_matmul(g);
    node->quantised = (rp_quantised_params){0};
    rp_view *scale = &node->inputs[RP_PRODUCT_SCALE], *bias = &node->inputs[RP_PRODUCT_BIAS];
    rp_view *floats[] = {&node->inputs[RP_PRODUCT_INPUT], &node->output};
    for (size_t i = 0; i < RP_COUNT_OF(floats); i++)
        g->graph->values[floats[i]->value].dtype = RP_FLOAT32;

    *bias = one_in(g, 3) ? (rp_view){0} : add_operand(g, RP_FLOAT32, scale->shape, CONSTANT);
    *scale = add_operand(g, RP_FLOAT32, scale->shape, CONSTANT);
    double factor = 0.005 / sqrt((double)floats[0]->shape.dims[3]);
    for (int64_t c = 0; c < scale->shape.dims[0]; c++)
        rp_store_real(RP_FLOAT32, data_of(g, scale), c, factor * random_float(g->source));
    if (one_in(g, 3))
        node->inputs[RP_PRODUCT_ADDEND] = add_rows(g, RP_FLOAT32, node->output.shape, READ);
    node->program =
        some_program(g, RP_DOMAIN_FLOAT32, node->inputs[RP_PRODUCT_ADDEND].value ? 2 : 1);
}

// The queries are a constant, so that their ranges can be set. Some are empty or out of bounds.
static rp_view add_ranged_queries(generator *g, rp_shape shape, int64_t keys)
{
    int64_t depth = shape.dims[3], at[4] = {0};
    shape.dims[3] += RP_RANGE_COLUMNS;
    rp_view queries = add_operand(g, RP_FLOAT32, shape, GAPS | CONSTANT);
    int64_t least = between(g, -2, keys / 2), most = between(g, keys / 2, keys + 2);
    shape.dims[3] = 1;
    do {
        int64_t place = rp_view_locate(&queries, at) + depth, start = between(g, least, most);
        rp_store_real(RP_FLOAT32, data_of(g, &queries), place + RP_RANGE_START, (double)start);
        rp_store_real(RP_FLOAT32, data_of(g, &queries), place + RP_RANGE_END,
                      (double)between(g, start - 2, RP_MAX(most, start)));
    } while (rp_index_next(&shape, at));
    return queries;
}

void make_attention(generator *g)
{
    int64_t outer = between(g, 1, 2), inner = between(g, 1, 3);
    int64_t m = one_in(g, 5) ? 1 : some_size(g, g->extent),
            n = 1 + some_size(g, (m == 1 ? 8 : 3) * g->extent);
    int64_t depth = some_size(g, 64), width = one_in(g, 2) ? depth : some_size(g, 64);
    rp_view *inputs = g->node.inputs;
    rp_shape queries = RP_SHAPE(outer, inner, m, depth);
    rp_dtype stored = one_in(g, 4) ? RP_FLOAT16 : RP_FLOAT32;
    inputs[RP_ATTENTION_QUERIES] =
        one_in(g, 2) ? add_ranged_queries(g, queries, n) : add_rows(g, RP_FLOAT32, queries, READ);
    inputs[RP_ATTENTION_KEYS] = add_rows(g, stored, RP_SHAPE(outer, inner, n, depth), READ);
    inputs[RP_ATTENTION_VALUES] = add_rows(g, stored, RP_SHAPE(outer, inner, n, width), READ);
    if (one_in(g, 2))
        inputs[RP_ATTENTION_MASK] = add_input(g, some_dtype(g), RP_SHAPE(outer, inner, m, n));

    // Scaled down, or the softmax would pick one key and magnify rounding.
    g->node.program = (rp_program){
        .step_count = inputs[RP_ATTENTION_MASK].value ? 3 : 1,
        .constant_count = 1,
        .steps = {{RP_OP_MUL, 0, {0, RP_PROGRAM_REGISTERS}},
                  {RP_OP_TANH, 1, {1}},
                  {RP_OP_ADD, 0, {0, 1}}},
        .constants = {{.real = 0.125}},
    };
    g->node.zeroes_nan = one_in(g, 2);
    g->node.output = add_rows(g, RP_FLOAT32, RP_SHAPE(outer, inner, m, width), WRITTEN);
}

void make_rotate(generator *g)
{
    rp_shape shape =
        RP_SHAPE(between(g, 1, 2), between(g, 1, 3), some_size(g, g->extent), 1 + some_size(g, 64));
    const int64_t *dims = shape.dims;
    rp_view *inputs = g->node.inputs;
    inputs[RP_ROTATE_INPUT] = add_rows(g, RP_FLOAT32, shape, READ);
    int64_t pairs = one_in(g, 2) ? dims[3] / 2 : between(g, 0, dims[3] / 2);
    if (pairs)
        inputs[RP_ROTATE_ANGLES] =
            add_rows(g, RP_FLOAT32, RP_SHAPE(dims[0], dims[1], dims[2], 2 * pairs), READ);
    g->node.interleaves = one_in(g, 2);
    if (one_in(g, 2)) {
        rp_view *rows = &inputs[RP_ROTATE_ROWS];
        *rows = add_operand(g, RP_INT32, RP_SHAPE(dims[0], dims[1], dims[2], 1), CONSTANT);
        for (int64_t i = 0; i < rp_view_count(rows); i++)
            rp_store_integer(RP_INT32, data_of(g, rows), i, 2 * (i % dims[2]) + i / dims[2] - 2);
        shape.dims[2] = between(g, 1, 3 * dims[2]);
    }
    g->node.output = add_rows(g, one_in(g, 3) ? RP_FLOAT16 : RP_FLOAT32, shape, WRITTEN);
}

void make_excite(generator *g)
{
    rp_shape shape =
        RP_SHAPE(between(g, 1, 3), some_size(g, 8 * g->extent), some_size(g, 2 * g->extent));
    int64_t sizes[] = {some_size(g, 8 * g->extent), some_size(g, 48), shape.dims[2]};
    rp_view *inputs = g->node.inputs;
    inputs[RP_SQUEEZE_EXCITE_IMAGE] = add_rows(g, RP_FLOAT32, shape, READ);
    inputs[RP_SQUEEZE_EXCITE_SUMMARY] =
        add_rows(g, RP_FLOAT32, RP_SHAPE(shape.dims[0], sizes[0]), READ);
    for (int i = 0; i < 2; i++) {
        rp_view *weights =
            &inputs[i ? RP_SQUEEZE_EXCITE_GATE_WEIGHTS : RP_SQUEEZE_EXCITE_HIDDEN_WEIGHTS];
        weights[0] = add_weights(g, RP_FLOAT32, RP_SHAPE(sizes[i], sizes[i + 1]), true);
        shrink_sums(g, weights, sizes[i], &g->node.program);
        if (!one_in(g, 4))
            weights[1] = add_operand(g, RP_FLOAT32, RP_SHAPE(sizes[i + 1]), CONSTANT);
    }
    g->node.hidden_program = some_program(g, RP_DOMAIN_FLOAT32, 1);
    g->node.program = some_program(g, RP_DOMAIN_FLOAT32, 2);
    g->node.output = add_rows(g, RP_FLOAT32, shape, WRITTEN);
}

void make_recurrent(generator *g)
{
    int64_t steps = between(g, 1, 9), batch = between(g, 1, 7), directions = between(g, 1, 2);
    int64_t size = some_size(g, 2 * g->extent);
    g->node.recurrent = (rp_recurrent_params){
        (rp_cell_kind)between(g, RP_CELL_PLAIN, RP_CELL_GRU_RESET_FIRST), (int)between(g, 0, 1),
        one_in(g, 2) ? INFINITY : 0.5F, one_in(g, 4) ? 0.75F : INFINITY};
    int64_t width = rp_cell_gates(g->node.recurrent.cell) * size;
    rp_view *inputs = g->node.inputs;
    inputs[RP_RECURRENT_SUMS] =
        add_rows(g, RP_FLOAT32, RP_SHAPE(steps, batch, directions, width), READ);

    // Large weights would magnify the rounding errors at each step.
    rp_view *weights = &inputs[RP_RECURRENT_WEIGHTS], *start = &inputs[RP_RECURRENT_START];
    *weights = add_operand(g, RP_FLOAT32, RP_SHAPE(directions, size, width), CONSTANT | WRITTEN);
    for (int64_t i = 0; i < rp_graph_value(g->graph, weights)->count; i++) {
        double weight = rp_load_real(RP_FLOAT32, data_of(g, weights), i);
        rp_store_real(RP_FLOAT32, data_of(g, weights), i, weight / (2 * sqrt((double)size)));
    }
    bool has_peepholes = g->node.recurrent.cell == RP_CELL_LSTM && one_in(g, 2);
    int64_t length = (has_peepholes ? 5 : 2) * size + 1;
    *start = add_operand(g, RP_FLOAT32, RP_SHAPE(batch, directions, length), CONSTANT);
    for (int64_t i = 0; i < batch * directions; i++)
        rp_store_real(RP_FLOAT32, data_of(g, start), start->offset + i * length + 2 * size,
                      (double)(one_in(g, 2) ? steps : between(g, 0, steps)));
    g->node.output =
        add_operand(g, RP_FLOAT32, RP_SHAPE(steps + 2, batch, directions, size), DENSE);
}

// Adds the input image of a random window, and returns the shape of the windows.
static rp_shape add_image(generator *g, rp_dtype dtype, int64_t channels, rp_window *window)
{
    static const int64_t usual_sizes[] = {1, 1, 3, 3, 3, 5};
    int64_t usual_size =
        one_in(g, 3) ? 0 : usual_sizes[between(g, 0, RP_COUNT_OF(usual_sizes) - 1)];
    int64_t usual_stride = one_in(g, 3) ? 2 : 1;
    bool is_widely_padded = one_in(g, 8); // So that some windows have no pixel.

    rp_shape image = RP_SHAPE(one_in(g, 3) ? 2 : 1, 0, 0, channels);
    rp_shape windows = image;
    for (int i = 0; i < 2; i++) {
        int64_t size = window->size[i] = usual_size ? usual_size : between(g, 1, 4);
        window->stride[i] = usual_size ? usual_stride : between(g, 1, 3);
        window->dilation[i] = usual_size ? 1 : between(g, 1, 2);
        int64_t most_padding = is_widely_padded ? size + 2 : usual_size ? size / 2 : size - 1;
        window->pad_before[i] = between(g, 0, most_padding);
        window->pad_after[i] = between(g, 0, most_padding);
        int64_t reach = rp_window_reach(window, i);
        int64_t padding = window->pad_before[i] + window->pad_after[i];
        image.dims[1 + i] =
            RP_MAX(reach - padding, window->dilation[i]) + between(g, 0, 4 + g->extent / 4);
        windows.dims[1 + i] = (image.dims[1 + i] + padding - reach) / window->stride[i] + 1;
    }
    g->node.inputs[0] = add_rows(g, dtype, image, READ);
    return windows;
}

void make_conv(generator *g)
{
    bool is_depthwise = one_in(g, 3);
    int64_t groups = is_depthwise ? some_size(g, g->extent) : one_in(g, 4) ? between(g, 2, 3) : 1;
    int64_t inputs = is_depthwise ? 1 : some_size(g, g->extent / groups);
    int64_t outputs = is_depthwise ? 1 + one_in(g, 6) : some_size(g, g->extent / groups);

    rp_dtype dtype = product_dtype(g);
    rp_window *window = &g->node.conv.window;
    g->node.conv.groups = groups;
    rp_shape shape = add_image(g, dtype, groups * inputs, window);
    shape.dims[3] = groups * outputs;
    rp_shape filters = RP_SHAPE(groups * outputs, window->size[0], window->size[1], inputs);
    g->node.inputs[RP_PRODUCT_WEIGHTS] =
        add_weights(g, dtype, filters, g->types == TYPES_QUANTISED || !one_in(g, 5));
    finish_product(g, dtype, shape, rp_shape_product(&filters, 1, 4));
}

void make_pool(generator *g)
{
    rp_pool_params *pool = &g->node.pool;
    pool->kind = (rp_pooling)between(g, RP_POOL_MAX, RP_POOL_AVERAGE_PADDED);
    rp_dtype dtype = RP_FLOAT32;
    if (g->types != TYPES_FLOAT32 && pool->kind == RP_POOL_MAX)
        dtype = one_in(g, 2) ? RP_INT8 : RP_UINT8;
    rp_shape shape = add_image(g, dtype, some_size(g, g->extent), &pool->window);
    // As when the output's size was rounded up: the last window reaches past the padding.
    for (int i = 0; i < 2; i++)
        pool->window.pad_after[i] -= pool->window.pad_after[i] && one_in(g, 3);
    g->node.output = add_rows(g, dtype, shape, WRITTEN);
}
