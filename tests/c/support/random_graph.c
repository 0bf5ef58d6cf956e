#include "support/random_graph.h"

#include <math.h>
#include <string.h>

#include "base/dtype.h"
#include "base/numbers.h"

typedef struct generator {
    random_source *source;
    rp_graph *graph;
    rp_node node;
    node_types types;
    int64_t extent;
} generator;

// What an operand's view may be like.
enum {
    DENSE = 0,
    GAPS = 1,      // Rows may be padded, and outer axes may skip.
    ANY_ORDER = 2, // The axes may be in any order, and the last may skip.
    REVERSED = 4,  // Strides may be negative.
    REPEATED = 8,  // Strides may be zero.
    CONSTANT = 16,
    WRITTEN = GAPS | ANY_ORDER,
    READ = WRITTEN | REVERSED | REPEATED,
};

static int64_t between(generator *g, int64_t low, int64_t high)
{
    return random_integer(g->source, low, high);
}

static bool one_in(generator *g, int64_t n)
{
    return between(g, 1, n) == 1;
}

// Often a multiple of a vector's width, and often not.
static int64_t some_size(generator *g, int64_t most)
{
    int64_t size = between(g, 1, one_in(g, 5) ? 4 : RP_MAX(most, 1));
    int64_t width = one_in(g, 2) ? 1 : 4 << between(g, 0, 2);
    return RP_ROUND_UP(size, width);
}

void random_fill(random_source *source, rp_dtype dtype, void *data, int64_t count, int64_t extent)
{
    int64_t low = extent ? -extent : RP_MAX(rp_dtype_min(dtype), -300);
    int64_t high = extent ? extent - 1 : RP_MIN(rp_dtype_max(dtype), 300);
    for (int64_t i = 0; i < count; i++) {
        if (rp_dtype_is_float(dtype))
            rp_store_real(dtype, data, i, 2 * random_float(source));
        else
            rp_store_integer(dtype, data, i, random_integer(source, low, high));
    }
}

static void *data_of(generator *g, const rp_view *constant)
{
    return (void *)rp_graph_value(g->graph, constant)->data;
}

static rp_value_id add_value(generator *g, rp_dtype dtype, int64_t count, bool is_constant)
{
    rp_value value = {.dtype = dtype, .count = count};
    if (is_constant) {
        char *data = rp_pool_alloc(&g->graph->constants, rp_value_byte_size(&value) + 1, 1);
        assert_non_null(data);
        data += one_in(g, 3);
        random_fill(g->source, dtype, data, count, 0);
        value.data = data;
    }
    rp_value_id id;
    assert_ok(rp_graph_add_value(g->graph, value, &id));
    if (!is_constant)
        assert_ok(rp_value_list_add(&g->graph->inputs, id));
    return id;
}

static rp_view add_operand(generator *g, rp_dtype dtype, rp_shape shape, unsigned freedom)
{
    if (one_in(g, 2))
        freedom &= CONSTANT | REPEATED;

    int order[RP_MAX_RANK] = {0};
    for (int i = 0; i < shape.rank; i++) {
        int j = freedom & ANY_ORDER ? (int)between(g, 0, i) : i;
        order[i] = order[j];
        order[j] = i;
    }

    rp_view view = {.shape = shape};
    int64_t count = 1;
    for (int i = shape.rank - 1; i >= 0; i--) {
        int axis = order[i];
        if (freedom & REPEATED && one_in(g, 6))
            continue;
        bool may_skip = freedom & (i == shape.rank - 1 ? ANY_ORDER : GAPS);
        int64_t stride = count * (may_skip && one_in(g, 6) ? 2 : 1);
        int64_t margin = freedom & GAPS && one_in(g, 2) ? between(g, 0, 2) * between(g, 1, 4) : 0;
        margin = i == shape.rank - 1 ? margin : RP_MIN(margin, 1);
        view.offset += stride * (one_in(g, 2) ? margin : 0);
        view.strides[axis] = stride;
        count = stride * (shape.dims[axis] + margin);
        if (freedom & REVERSED && one_in(g, 8))
            view = rp_view_slice(&view, axis, shape.dims[axis] - 1, shape.dims[axis], -1);
    }
    view.value = add_value(g, dtype, count, freedom & CONSTANT);
    return view;
}

static rp_view add_input(generator *g, rp_dtype dtype, rp_shape shape)
{
    return add_operand(g, dtype, shape, READ | (one_in(g, 5) ? CONSTANT : 0));
}

static rp_dtype some_dtype(generator *g)
{
    static const rp_dtype dtypes[] = {RP_FLOAT32, RP_FLOAT16, RP_INT8,  RP_UINT8,
                                      RP_INT16,   RP_INT32,   RP_INT64, RP_BOOL};
    return dtypes[g->types == TYPES_FLOAT32 ? 0 : between(g, 0, RP_COUNT_OF(dtypes) - 1)];
}

static rp_dtype some_number_dtype(generator *g)
{
    if (g->types == TYPES_FLOAT32)
        return RP_FLOAT32;
    return one_in(g, 2) ? RP_INT32 : RP_INT64;
}

static rp_shape some_shape(generator *g)
{
    rp_shape shape = {.rank = (int)between(g, 0, 6)};
    for (int axis = 0; axis < shape.rank; axis++)
        shape.dims[axis] = between(g, 1, 3);
    for (int i = 0; i < 2 && shape.rank; i++)
        shape.dims[between(g, 0, shape.rank - 1)] = some_size(g, g->extent);
    return shape;
}

static uint8_t some_operand(generator *g, int register_count)
{
    return (uint8_t)(one_in(g, 3) ? RP_PROGRAM_REGISTERS + between(g, 0, 2)
                                  : between(g, 0, register_count - 1));
}

// Only operations that are smooth, so that rounding in one step cannot change the next by much.
static rp_program some_program(generator *g, rp_domain domain, int input_count)
{
    static const rp_op real_ops[] = {RP_OP_ADD,   RP_OP_SUB,     RP_OP_MUL,    RP_OP_MAX, RP_OP_MIN,
                                     RP_OP_TANH,  RP_OP_SIGMOID, RP_OP_ERF,    RP_OP_ABS, RP_OP_NEG,
                                     RP_OP_CLAMP, RP_OP_PRELU,   RP_OP_MUL_ADD};
    static const rp_op integer_ops[] = {RP_OP_ADD,    RP_OP_SUB,     RP_OP_MUL,  RP_OP_DIV,
                                        RP_OP_REM,    RP_OP_MIN,     RP_OP_LESS, RP_OP_EQUAL,
                                        RP_OP_SELECT, RP_OP_BIT_XOR, RP_OP_ABS,  RP_OP_CLAMP};
    bool is_integer = domain == RP_DOMAIN_INTEGER;

    rp_program program = {domain, .step_count = (int)between(g, input_count - 1, 4),
                          .constant_count = 3};
    for (int i = 0; i < program.constant_count; i++) {
        if (is_integer)
            program.constants[i].integer = between(g, -9, 9);
        else
            program.constants[i].real = random_float(g->source);
    }

    int registers = input_count;
    for (int s = 0; s < program.step_count; s++) {
        rp_step *step = &program.steps[s];
        step->op = is_integer ? integer_ops[between(g, 0, RP_COUNT_OF(integer_ops) - 1)]
                              : real_ops[between(g, 0, RP_COUNT_OF(real_ops) - 1)];
        // Each step uses the one before, and the first steps use each input.
        if (s + 1 < input_count)
            step->op = one_in(g, 2) ? RP_OP_ADD : RP_OP_MUL;
        step->operands[0] = s ? step[-1].target : 0;
        for (int i = 1; i < rp_op_arity(step->op); i++)
            step->operands[i] = s + 1 < input_count ? (uint8_t)(s + 1) : some_operand(g, registers);
        step->target = (uint8_t)(one_in(g, 2) ? step->operands[0] : registers++);
    }
    return program;
}

static void make_map(generator *g)
{
    rp_shape shape = some_shape(g);
    int count = (int)between(g, 1, RP_PROGRAM_MAX_INPUTS);
    rp_dtype result = some_dtype(g);
    rp_domain domain = rp_dtype_is_float(result) ? RP_DOMAIN_FLOAT32 : RP_DOMAIN_INTEGER;
    for (int i = 0; i < count; i++) {
        rp_dtype dtype = some_dtype(g);
        if (domain == RP_DOMAIN_INTEGER && rp_dtype_is_float(dtype))
            dtype = RP_INT32;
        g->node.inputs[i] = add_input(g, dtype, shape);
    }
    g->node.program = some_program(g, domain, count);
    g->node.output = add_operand(g, result, shape, WRITTEN);
}

static void make_copy(generator *g)
{
    rp_shape shape = some_shape(g);
    rp_dtype dtype = some_dtype(g);
    g->node.inputs[0] = add_input(g, dtype, shape);
    g->node.output = add_operand(g, dtype, shape, WRITTEN);
}

// Adds the input of a primitive that works along an axis, and returns its shape.
static rp_shape add_lines(generator *g, rp_dtype dtype)
{
    rp_shape shape = RP_SHAPE(between(g, 1, 9), some_size(g, g->extent * (one_in(g, 4) ? 8 : 1)),
                              one_in(g, 2) ? 1 : some_size(g, g->extent));
    g->node.inputs[0] = add_operand(g, dtype, shape, WRITTEN | REVERSED);
    return shape;
}

static void make_reduce(generator *g)
{
    rp_dtype dtype = some_number_dtype(g);
    rp_shape shape = add_lines(g, dtype);
    g->node.reduction = (rp_reduction)between(g, RP_REDUCE_SUM, RP_REDUCE_ARG_MAX);
    if (g->node.reduction == RP_REDUCE_PRODUCT)
        g->node.inputs[0].shape.dims[1] = RP_MIN(shape.dims[1], 3);
    shape.dims[1] = 1;
    g->node.output =
        add_operand(g, g->node.reduction > RP_REDUCE_MAX ? RP_INT64 : dtype, shape, WRITTEN);
}

static void make_scan(generator *g)
{
    rp_dtype dtype = some_number_dtype(g);
    rp_shape shape = add_lines(g, dtype);
    g->node.reduction = shape.dims[1] < 4 ? RP_REDUCE_PRODUCT : RP_REDUCE_SUM;
    g->node.output = add_operand(g, dtype, shape, WRITTEN);
}

static void make_sort(generator *g)
{
    rp_shape shape = add_lines(g, some_number_dtype(g));
    shape.dims[1] = one_in(g, 2) ? shape.dims[1] : between(g, 1, shape.dims[1]);
    g->node.descending = one_in(g, 2);
    g->node.output = add_operand(g, RP_INT64, shape, WRITTEN);
}

static void make_resample(generator *g)
{
    rp_shape shape = add_lines(g, RP_FLOAT32);
    rp_shape table = RP_SHAPE(some_size(g, g->extent), between(g, 1, 4));
    g->node.inputs[1] = add_operand(g, RP_INT32, table, CONSTANT);
    g->node.inputs[2] = add_operand(g, RP_FLOAT32, table, CONSTANT);
    for (int64_t i = 0; i < rp_shape_count(&table); i++)
        rp_store_integer(RP_INT32, data_of(g, &g->node.inputs[1]), i,
                         between(g, 0, shape.dims[1] - 1));
    shape.dims[1] = table.dims[0];
    g->node.output = add_operand(g, RP_FLOAT32, shape, WRITTEN);
}

static void make_normalise(generator *g)
{
    rp_shape shape = add_lines(g, RP_FLOAT32);
    g->node.normalise.kind = (rp_normalisation)between(g, RP_NORMALISE_SOFTMAX, RP_NORMALISE_RMS);
    g->node.normalise.epsilon = 1e-2F;
    bool is_affine = g->node.normalise.kind >= RP_NORMALISE_STANDARD && one_in(g, 2);
    for (int i = 1; is_affine && i <= 2; i++)
        g->node.inputs[i] =
            add_operand(g, RP_FLOAT32, RP_SHAPE(shape.dims[1]), one_in(g, 4) ? DENSE : CONSTANT);
    g->node.output = add_operand(g, RP_FLOAT32, shape, WRITTEN);
}

// Adds the indices of a gather or scatter, and returns the view of what they index.
static rp_view add_indexed(generator *g, rp_dtype dtype, unsigned freedom)
{
    rp_shape shape = some_shape(g);
    shape = shape.rank ? shape : RP_SHAPE(5);
    rp_view *indices = &g->node.inputs[1];
    *indices = add_input(g, one_in(g, 2) ? RP_INT32 : RP_INT64, shape);

    int axis = (int)between(g, 0, shape.rank - 1);
    shape.dims[axis] = between(g, 1, 7);
    rp_view indexed = add_operand(g, dtype, shape, freedom);
    g->node.index = (rp_index_params){shape.dims[axis], indexed.strides[axis]};
    indexed.shape = indices->shape;
    indexed.strides[axis] = 0;

    const rp_value *value = rp_graph_value(g->graph, indices);
    if (value->data)
        random_fill(g->source, value->dtype, data_of(g, indices), value->count, shape.dims[axis]);
    return indexed;
}

static void make_gather(generator *g)
{
    rp_dtype dtype = some_dtype(g);
    g->node.inputs[0] = add_indexed(g, dtype, READ | (one_in(g, 2) ? CONSTANT : 0));
    g->node.output = add_operand(g, dtype, g->node.inputs[0].shape, WRITTEN);
}

static void make_scatter(generator *g)
{
    static const rp_reduction combiners[] = {RP_REDUCE_LAST, RP_REDUCE_SUM, RP_REDUCE_MIN,
                                             RP_REDUCE_MAX};
    rp_dtype dtype = some_number_dtype(g);
    g->node.output = add_indexed(g, dtype, DENSE);
    g->node.index.combine = combiners[between(g, 0, RP_COUNT_OF(combiners) - 1)];
    g->node.inputs[0] = add_input(g, dtype, g->node.output.shape);
}

static rp_dtype product_dtype(generator *g)
{
    if (g->types == TYPES_QUANTISED)
        return one_in(g, 2) ? RP_INT8 : RP_UINT8;
    return g->types == TYPES_MIXED ? RP_INT32 : RP_FLOAT32;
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
    if (value->data || program->step_count == 0)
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
    node->output = add_operand(g, output, shape, GAPS);
}

static void finish_product(generator *g, rp_dtype dtype, rp_shape shape, int64_t depth)
{
    rp_node *node = &g->node;
    if (g->types == TYPES_QUANTISED) {
        finish_quantised(g, shape, depth);
        return;
    }
    node->output = add_operand(g, dtype, shape, GAPS);
    if (dtype != RP_FLOAT32)
        return;

    for (int i = RP_PRODUCT_SCALE; i <= RP_PRODUCT_BIAS; i++) {
        if (rp_node_has_shared_weights(g->graph, node) && !one_in(g, 3))
            node->inputs[i] = add_operand(g, dtype, RP_SHAPE(shape.dims[3]), CONSTANT);
    }
    if (one_in(g, 3)) {
        bool is_row = one_in(g, 3);
        rp_view addend = add_operand(g, dtype, is_row ? RP_SHAPE(shape.dims[3]) : shape,
                                     GAPS | (is_row ? CONSTANT : 0));
        assert_true(rp_view_broadcast(&addend, &shape, &node->inputs[RP_PRODUCT_ADDEND]));
    }
    node->program =
        some_program(g, RP_DOMAIN_FLOAT32, node->inputs[RP_PRODUCT_ADDEND].value ? 2 : 1);
    shrink_sums(g, &node->inputs[RP_PRODUCT_WEIGHTS], depth, &node->program);
}

static void make_matmul(generator *g)
{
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
    g->node.inputs[RP_PRODUCT_INPUT] = add_operand(g, dtype, RP_SHAPE(outer, inner, m, k), GAPS);
    finish_product(g, dtype, RP_SHAPE(outer, inner, m, n), k);
}

static void make_attention(generator *g)
{
    int64_t outer = between(g, 1, 2), inner = between(g, 1, 3);
    int64_t m = one_in(g, 5) ? 1 : some_size(g, g->extent), n = 1 + some_size(g, 3 * g->extent);
    int64_t depth = some_size(g, 64), width = one_in(g, 2) ? depth : some_size(g, 64);
    rp_view *inputs = g->node.inputs;
    inputs[RP_ATTENTION_QUERIES] =
        add_operand(g, RP_FLOAT32, RP_SHAPE(outer, inner, m, depth), GAPS);
    inputs[RP_ATTENTION_KEYS] = add_operand(g, RP_FLOAT32, RP_SHAPE(outer, inner, n, depth), GAPS);
    inputs[RP_ATTENTION_VALUES] =
        add_operand(g, RP_FLOAT32, RP_SHAPE(outer, inner, n, width), GAPS);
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
    g->node.output = add_operand(g, RP_FLOAT32, RP_SHAPE(outer, inner, m, width), GAPS);
}

static void make_excite(generator *g)
{
    rp_shape shape =
        RP_SHAPE(between(g, 1, 3), some_size(g, 8 * g->extent), some_size(g, 2 * g->extent));
    int64_t sizes[] = {some_size(g, 8 * g->extent), some_size(g, 48), shape.dims[2]};
    rp_view *inputs = g->node.inputs;
    inputs[RP_EXCITE_IMAGE] = add_operand(g, RP_FLOAT32, shape, GAPS);
    inputs[RP_EXCITE_SUMMARY] = add_operand(g, RP_FLOAT32, RP_SHAPE(shape.dims[0], sizes[0]), GAPS);
    for (int i = 0; i < 2; i++) {
        rp_view *weights = &inputs[i ? RP_EXCITE_GATE_WEIGHTS : RP_EXCITE_HIDDEN_WEIGHTS];
        weights[0] = add_weights(g, RP_FLOAT32, RP_SHAPE(sizes[i], sizes[i + 1]), true);
        shrink_sums(g, weights, sizes[i], &g->node.program);
        if (!one_in(g, 4))
            weights[1] = add_operand(g, RP_FLOAT32, RP_SHAPE(sizes[i + 1]), CONSTANT);
    }
    g->node.hidden_program = some_program(g, RP_DOMAIN_FLOAT32, 1);
    g->node.program = some_program(g, RP_DOMAIN_FLOAT32, 2);
    g->node.output = add_operand(g, RP_FLOAT32, shape, GAPS);
}

// Adds the input image of a random window, and returns the shape of the windows.
static rp_shape add_image(generator *g, rp_dtype dtype, int64_t channels, rp_window *window)
{
    static const int64_t usual_sizes[] = {1, 1, 3, 3, 3, 5};
    int64_t usual_size =
        one_in(g, 3) ? 0 : usual_sizes[between(g, 0, RP_COUNT_OF(usual_sizes) - 1)];
    int64_t usual_stride = one_in(g, 3) ? 2 : 1;

    rp_shape image = RP_SHAPE(one_in(g, 3) ? 2 : 1, 0, 0, channels);
    rp_shape windows = image;
    for (int i = 0; i < 2; i++) {
        int64_t size = window->size[i] = usual_size ? usual_size : between(g, 1, 4);
        window->stride[i] = usual_size ? usual_stride : between(g, 1, 3);
        window->dilation[i] = usual_size ? 1 : between(g, 1, 2);
        window->pad_before[i] = between(g, 0, usual_size ? size / 2 : size - 1);
        window->pad_after[i] = between(g, 0, usual_size ? size / 2 : size - 1);
        int64_t reach = (size - 1) * window->dilation[i] + 1;
        int64_t padding = window->pad_before[i] + window->pad_after[i];
        image.dims[1 + i] =
            RP_MAX(reach - padding, window->dilation[i]) + between(g, 0, 4 + g->extent / 4);
        windows.dims[1 + i] = (image.dims[1 + i] + padding - reach) / window->stride[i] + 1;
    }
    g->node.inputs[0] = add_operand(g, dtype, image, GAPS);
    return windows;
}

static void make_conv(generator *g)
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

static void make_pool(generator *g)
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
    g->node.output = add_operand(g, dtype, shape, GAPS);
}

void random_node_graph(random_source *source, rp_primitive primitive, node_types types,
                       int64_t extent, rp_graph *out_graph)
{
    static void (*const makers[])(generator *) = {
        [RP_PRIMITIVE_MAP] = make_map,
        [RP_PRIMITIVE_COPY] = make_copy,
        [RP_PRIMITIVE_REDUCE] = make_reduce,
        [RP_PRIMITIVE_SCAN] = make_scan,
        [RP_PRIMITIVE_GATHER] = make_gather,
        [RP_PRIMITIVE_SCATTER] = make_scatter,
        [RP_PRIMITIVE_SORT] = make_sort,
        [RP_PRIMITIVE_MATMUL] = make_matmul,
        [RP_PRIMITIVE_CONV] = make_conv,
        [RP_PRIMITIVE_POOL] = make_pool,
        [RP_PRIMITIVE_RESAMPLE] = make_resample,
        [RP_PRIMITIVE_NORMALISE] = make_normalise,
        [RP_PRIMITIVE_ATTENTION] = make_attention,
        [RP_PRIMITIVE_EXCITE] = make_excite,
    };

    *out_graph = (rp_graph){0};
    generator g = {source, out_graph, {.primitive = primitive}, types, extent};
    makers[primitive](&g);
    assert_ok(rp_graph_add_node(out_graph, &g.node));
    assert_ok(rp_value_list_add(&out_graph->outputs, g.node.output.value));
}
