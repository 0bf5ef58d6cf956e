// The operators of the domain com.microsoft that ONNX Runtime's quantiser writes. Most are a float
// operator between dequantisation and quantisation.
#include <string.h>

#include "base/numbers.h"
#include "graph/build/coded.h"
#include "model/onnx/operators/quantised.h"

static rp_onnx_value as_value(rp_view x)
{
    return rp_onnx_tensor_value(x, rp_onnx_type_of(RP_FLOAT32));
}

static rp_onnx_value dequantise(rp_onnx_call *c, rp_view codes, rp_onnx_scaling scaling)
{
    rp_onnx_value value = rp_onnx_tensor_value(codes, rp_onnx_type_of(rp_build_dtype(c->b, codes)));
    return rp_onnx_dequantise(c, value, scaling, rp_onnx_type_of(RP_FLOAT32));
}

// Dequantises the codes in input `first`, whose scale and zero point are the next two inputs.
static rp_onnx_value real_input(rp_onnx_call *c, size_t first)
{
    return dequantise(c, rp_onnx_input(c, first), rp_onnx_read_scaling(c, first + 1));
}

// Finds the standard operator that does a quantised one's work in floats.
static const rp_onnx_operator *find_standard(const char *name)
{
    static const rp_onnx_operator *const tables[] = {rp_onnx_arithmetic,     rp_onnx_functions,
                                                     rp_onnx_normalisations, rp_onnx_pools,
                                                     rp_onnx_recurrent,      rp_onnx_shapes};
    const rp_onnx_operator *op = NULL;
    for (size_t i = 0; i < RP_COUNT_OF(tables) && !op; i++)
        op = rp_onnx_find_in_table(tables[i], name);
    return op;
}

// Lowers the operator that this one is named after.
static rp_view lower_in_floats(rp_onnx_call *c, int opset, rp_onnx_value *operands, size_t count)
{
    const char *name = c->node->op->name + strlen("com.microsoft.QLinear");
    return rp_onnx_lower_as(c, find_standard(name), opset, operands, count);
}

// The variants of lower_linear() count its quantised inputs.
enum {
    UNARY = 1,
    BINARY = 2
};

static rp_view lower_linear(rp_onnx_call *c)
{
    size_t count = (size_t)c->variant;
    rp_onnx_value operands[2];
    for (size_t i = 0; i < count; i++)
        operands[i] = real_input(c, 3 * i);
    int64_t opset = rp_onnx_int(c, "opset", RP_ONNX_NEWEST_OPSET);
    rp_view y = lower_in_floats(c, (int)RP_CLAMP(opset, 1, RP_ONNX_NEWEST_OPSET), operands, count);
    return rp_onnx_set_quantised(c, as_value(y), 3 * count, 0);
}

static rp_view lower_linear_pool(rp_onnx_call *c)
{
    rp_builder *b = c->b;
    bool channels_last = rp_onnx_int(c, "channels_last", 0);
    rp_view codes = rp_onnx_input(c, 0);
    rp_onnx_value x = dequantise(c, channels_last ? rp_move_axis(b, codes, -1, 1) : codes,
                                 rp_onnx_read_scaling(c, 1));
    rp_view y = lower_in_floats(c, RP_ONNX_NEWEST_OPSET, &x, 1);
    return rp_onnx_set_quantised(c, as_value(channels_last ? rp_move_axis(b, y, 1, -1) : y), 3, 0);
}

static rp_view lower_linear_where(rp_onnx_call *c)
{
    rp_onnx_value operands[] = {*rp_onnx_operand(c, 0), real_input(c, 1), real_input(c, 4)};
    return rp_onnx_set_quantised(c, as_value(lower_in_floats(c, RP_ONNX_NEWEST_OPSET, operands, 3)),
                                 7, 1);
}

// Each part is brought to the output's scale, and the codes are joined.
static rp_view lower_linear_concat(rp_onnx_call *c)
{
    size_t count = (c->input_count - 2) / 3;
    rp_require(c->b, c->input_count % 3 == 2, "each of its parts needs a scale and a zero point");
    rp_onnx_scaling scaling = rp_onnx_read_scaling(c, 0);
    rp_onnx_value *parts = rp_onnx_scratch(c, count, sizeof *parts);
    for (size_t i = 0; parts && i < count; i++)
        parts[i] =
            rp_onnx_quantise(c, real_input(c, 2 + 3 * i), scaling, rp_onnx_operand(c, 1)->type);
    return parts ? lower_in_floats(c, RP_ONNX_NEWEST_OPSET, parts, count) : RP_NO_VIEW;
}

static rp_view matrix_input(rp_onnx_call *c, size_t input, const char *transposes)
{
    rp_view x = rp_onnx_input(c, input);
    rp_require_rank(c->b, x, 2, 2, "each matrix");
    return rp_onnx_int(c, transposes, 0) ? rp_move_axis(c->b, x, 0, 1) : x;
}

static rp_view lower_gemm(rp_onnx_call *c)
{
    rp_onnx_product product =
        rp_onnx_matmul_product(matrix_input(c, 0, "transA"), matrix_input(c, 3, "transB"));
    rp_onnx_scale_product(c->b, &product, rp_onnx_read_scaling(c, 1), rp_onnx_read_scaling(c, 4));
    product.sums.scale = rp_times(c->b, product.sums.scale, rp_onnx_float(c, "alpha", 1));
    product.sums.bias = rp_onnx_input(c, 6);
    rp_onnx_value y = rp_onnx_product_value(c, &product, rp_onnx_type_of(RP_FLOAT32));
    return rp_onnx_has(c, 7) ? rp_onnx_set_quantised(c, y, 7, 0) : rp_onnx_set_value(c, 0, y);
}

static rp_view multiply_to_float(rp_onnx_call *c, rp_view codes, rp_onnx_scaling input,
                                 rp_onnx_scaling weights, size_t bias)
{
    rp_onnx_product product = rp_onnx_matmul_product(codes, rp_onnx_input(c, 1));
    rp_onnx_scale_product(c->b, &product, input, weights);
    product.offset = rp_onnx_input(c, bias);
    return rp_onnx_set_value(c, 0, rp_onnx_product_value(c, &product, rp_onnx_operand(c, 2)->type));
}

static rp_view lower_integer_to_float(rp_onnx_call *c)
{
    rp_onnx_scaling input = {rp_onnx_parameter(c, 2), rp_onnx_parameter(c, 4)};
    rp_onnx_scaling weights = {rp_onnx_parameter(c, 3), rp_onnx_parameter(c, 5)};
    return multiply_to_float(c, rp_onnx_input(c, 0), input, weights, 6);
}

static rp_view lower_dynamic_matmul(rp_onnx_call *c)
{
    rp_view x = rp_onnx_input(c, 0);
    rp_onnx_scaling input, weights = rp_onnx_read_scaling(c, 2);
    if (rp_onnx_takes_shortcuts(c->frame->run)) {
        rp_quantisation q = {
            .weight_zero = weights.zero, .scale = weights.scale, .bias = rp_onnx_input(c, 4)};
        rp_view y = rp_build_dynamic_matmul(c->b, x, rp_onnx_input(c, 1), &q);
        if (y.value)
            return rp_onnx_set_typed(c, 0, y, rp_onnx_operand(c, 2)->type);
    }
    rp_view codes = rp_onnx_quantise_dynamically(c, x, &input);
    return multiply_to_float(c, codes, input, weights, 4);
}

// Dequantises weights of [directions, features, gates], which have parameters for each direction or
// for each of its gates.
static rp_onnx_value recurrent_weights(rp_onnx_call *c, size_t input, size_t scale_input)
{
    rp_view parameters[2];
    for (size_t i = 0; i < 2; i++) {
        rp_view given = rp_onnx_input(c, scale_input + i);
        parameters[i] =
            rp_unsqueeze(c->b, given.shape.rank == 1 ? rp_unsqueeze(c->b, given, 1) : given, 2);
    }
    return dequantise(c, rp_move_axis(c->b, rp_onnx_input(c, input), 1, 2),
                      (rp_onnx_scaling){parameters[0], parameters[1]});
}

static rp_view lower_dynamic_lstm(rp_onnx_call *c)
{
    rp_onnx_value operands[8];
    for (size_t i = 0; i < RP_COUNT_OF(operands); i++)
        operands[i] = *rp_onnx_operand(c, i);
    operands[1] = recurrent_weights(c, 1, 8);
    operands[2] = recurrent_weights(c, 2, 10);
    return rp_onnx_lower_as(c, find_standard("LSTM"), RP_ONNX_NEWEST_OPSET, operands,
                            RP_COUNT_OF(operands));
}

static int64_t read_bits(rp_onnx_call *c)
{
    int64_t bits = rp_onnx_int(c, "bits", 4);
    return rp_require(c->b, bits == 2 || bits == 4 || bits == 8, "'bits' must be 2, 4 or 8") ? bits
                                                                                             : 8;
}

// Unpacks the first `count` codes in the bytes along the last axis.
static rp_view unpack(rp_builder *b, rp_view bytes, int64_t bits, int64_t count)
{
    return rp_build_unpack(b, bytes, (int)bits, RP_UINT8, count);
}

static rp_view as_rows(rp_builder *b, rp_view x, int64_t rows)
{
    return rp_split_axis(b, rp_merge_axes(b, x, 0, x.shape.rank), 0, rows);
}

static rp_view lower_n_bit_matmul(rp_onnx_call *c)
{
    const int64_t level_of_bytes = 4; // Float32 satisfies the lower levels, which name float types.
    rp_builder *b = c->b;
    int64_t bits = read_bits(c);
    int64_t depth = rp_onnx_required_int(c, "K");
    int64_t columns = rp_onnx_required_int(c, "N");
    int64_t block_size = rp_onnx_required_int(c, "block_size");
    rp_coded_matrix m = {
        .codes = unpack(b, as_rows(b, rp_onnx_input(c, 1), columns), bits, depth),
        .scales = as_rows(b, rp_onnx_weights(c, 2), columns),
        .zeros = rp_onnx_has(c, 3) ? as_rows(b, rp_onnx_weights(c, 3), columns)
                                   : rp_build_integer(b, RP_UINT8, 1 << (bits - 1)),
        .block = {1, block_size},
        .bits = (int)bits,
        .allows_byte_inputs = rp_onnx_int(c, "accuracy_level", 0) == level_of_bytes,
    };
    if (!rp_require(b, block_size > 0, "'block_size' must be positive"))
        return RP_NO_VIEW;
    rp_shape grid = RP_SHAPE(columns, depth / block_size + (depth % block_size != 0));
    if (rp_onnx_has(c, 3) && rp_build_dtype(b, m.zeros) == RP_UINT8)
        m.zeros = unpack(b, m.zeros, bits, grid.dims[1]);
    rp_require_shape(b, m.scales, grid, "the scales");
    if (rp_onnx_has(c, 3))
        rp_require_shape(b, m.zeros, grid, "the zero points");

    // Group indices name a block for each step of depth, which then has a scale of its own.
    if (rp_onnx_has(c, 4)) {
        rp_view groups = rp_slice(b, rp_onnx_input(c, 4), 0, 0, depth, 1);
        rp_require_rank(b, groups, 1, 1, "the group indices");
        m.scales = rp_build_take(b, m.scales, 1, groups);
        m.zeros = rp_onnx_has(c, 3) ? rp_build_take(b, m.zeros, 1, groups) : m.zeros;
        m.block[1] = 1;
    }
    rp_view y =
        rp_build_matmul(b, rp_onnx_input(c, 0), rp_move_axis(b, rp_build_dequantise(b, m), 0, 1));
    return rp_onnx_has(c, 5) ? rp_add(b, y, rp_onnx_input(c, 5)) : y;
}

// Only the rows that are asked for are unpacked and scaled.
static rp_view lower_block_gather(rp_onnx_call *c)
{
    rp_builder *b = c->b;
    int64_t bits = read_bits(c);
    int64_t block_size = rp_onnx_int(c, "block_size", 128);
    rp_view table = rp_onnx_input(c, 0);
    rp_view indices = rp_onnx_input(c, 1);
    int rank = table.shape.rank;
    if (rp_axis(b, rp_onnx_int(c, "gather_axis", 0), rank) != 0 || rank < 2 ||
        rp_axis(b, rp_onnx_int(c, "quantize_axis", 1), rank) != rank - 1)
        return rp_build_fail(b, RP_ERROR_UNSUPPORTED,
                             "it must gather along the first axis and have blocks along the last");

    rp_view codes = rp_build_take(b, table, 0, indices);
    rp_view scale = rp_build_take(b, rp_onnx_elements(c, 2), 0, indices);
    rp_view zero =
        rp_onnx_has(c, 3) ? rp_build_take(b, rp_onnx_input(c, 3), 0, indices) : RP_NO_VIEW;
    if (rp_onnx_operand(c, 0)->type->bits == 8) {
        codes = unpack(b, codes, bits, rp_dim(codes, -1) * 8 / bits);
        zero = zero.value ? unpack(b, zero, bits, rp_dim(scale, -1))
                          : rp_like(b, codes, 1 << (bits - 1));
    }
    rp_onnx_scaling scaling = {rp_onnx_spread_parameter(b, scale, codes, -1, block_size),
                               rp_onnx_spread_parameter(b, zero, codes, -1, block_size)};
    rp_onnx_value y = dequantise(c, codes, scaling);
    return rp_onnx_set_typed(c, 0, rp_onnx_working(b, &y), rp_onnx_operand(c, 2)->type);
}

const rp_onnx_operator rp_onnx_microsoft[] = {
    {"com.microsoft.DynamicQuantizeLSTM", lower_dynamic_lstm, .since_opset = 1, .inputs = 3,
     .optional_inputs = 9, .note = "Its weights become float32"},
    {"com.microsoft.DynamicQuantizeMatMul", lower_dynamic_matmul, .since_opset = 1, .inputs = 3,
     .optional_inputs = 2},
    {"com.microsoft.GatherBlockQuantized", lower_block_gather, .since_opset = 1, .inputs = 3,
     .optional_inputs = 1, .note = "Gathers along the first axis, with blocks along the last"},
    {"com.microsoft.MatMulIntegerToFloat", lower_integer_to_float, .since_opset = 1, .inputs = 4,
     .optional_inputs = 3},
    {"com.microsoft.MatMulNBits", lower_n_bit_matmul, .since_opset = 1, .inputs = 3,
     .optional_inputs = 3, .note = "With group indices, its weights become float32"},
    {"com.microsoft.QGemm", lower_gemm, .since_opset = 1, .inputs = 6, .optional_inputs = 3},
    {"com.microsoft.QLinearAdd", lower_linear, BINARY, .since_opset = 1, .inputs = 2,
     .optional_inputs = 6},
    {"com.microsoft.QLinearAveragePool", lower_linear_pool, .since_opset = 1, .inputs = 2,
     .optional_inputs = 3},
    {"com.microsoft.QLinearConcat", lower_linear_concat, .since_opset = 1, .inputs = 5,
     .optional_inputs = RP_ANY_NUMBER},
    {"com.microsoft.QLinearGlobalAveragePool", lower_linear_pool, .since_opset = 1, .inputs = 2,
     .optional_inputs = 3},
    {"com.microsoft.QLinearLeakyRelu", lower_linear, UNARY, .since_opset = 1, .inputs = 2,
     .optional_inputs = 3},
    {"com.microsoft.QLinearMul", lower_linear, BINARY, .since_opset = 1, .inputs = 2,
     .optional_inputs = 6},
    {"com.microsoft.QLinearSigmoid", lower_linear, UNARY, .since_opset = 1, .inputs = 2,
     .optional_inputs = 3},
    {"com.microsoft.QLinearSoftmax", lower_linear, UNARY, .since_opset = 1, .inputs = 2,
     .optional_inputs = 3},
    {"com.microsoft.QLinearWhere", lower_linear_where, .since_opset = 1, .inputs = 9},
    {0},
};
