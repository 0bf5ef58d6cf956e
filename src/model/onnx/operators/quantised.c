// Quantisation, and the operators that take quantised tensors.
#include "model/onnx/operators/quantised.h"

#include "base/numbers.h"
#include "graph/build/coded.h"

rp_view rp_onnx_parameter(rp_onnx_call *c, size_t input)
{
    rp_view x = rp_onnx_input(c, input);
    return x.value && rp_view_count(&x) == 1 ? rp_build_reshape(c->b, x, (rp_shape){0}) : x;
}

rp_onnx_scaling rp_onnx_read_scaling(rp_onnx_call *c, size_t first)
{
    rp_require(c->b, rp_onnx_has(c, first), "its input %zu, a scale, is missing", first);
    return (rp_onnx_scaling){rp_onnx_parameter(c, first), rp_onnx_parameter(c, first + 1)};
}

rp_view rp_onnx_spread_parameter(rp_builder *b, rp_view parameter, rp_view codes, int64_t axis,
                                 int64_t block_size)
{
    if (parameter.shape.rank == 0)
        return parameter;
    int at = rp_axis(b, axis, codes.shape.rank);
    int64_t size = rp_dim(codes, at);
    if (block_size <= 0) {
        rp_require_shape(b, parameter, RP_SHAPE(size), "a scale or zero point");
        return rp_along(b, parameter, at, codes.shape.rank);
    }
    block_size = RP_CLAMP(size, 1, block_size);
    rp_shape shape = codes.shape;
    shape.dims[at] = RP_DIV_UP(size, block_size);
    rp_require_shape(b, parameter, shape, "a scale or zero point");
    return rp_slice(b, rp_repeat(b, parameter, at, block_size), at, 0, size, 1);
}

static rp_onnx_scaling read_linear_scaling(rp_onnx_call *c)
{
    rp_onnx_scaling scaling = rp_onnx_read_scaling(c, 1);
    int64_t axis = rp_onnx_int(c, "axis", 1);
    int64_t block_size = rp_onnx_int(c, "block_size", 0);
    if (scaling.scale.shape.rank == 0 && scaling.zero.shape.rank == 0)
        return scaling;
    rp_view x = rp_onnx_elements(c, 0);
    return (rp_onnx_scaling){rp_onnx_spread_parameter(c->b, scaling.scale, x, axis, block_size),
                             rp_onnx_spread_parameter(c->b, scaling.zero, x, axis, block_size)};
}

static rp_view lower_quantize(rp_onnx_call *c)
{
    const rp_onnx_type *implied = rp_onnx_has(c, 2) ? rp_onnx_operand(c, 2)->type : NULL;
    const rp_onnx_type *type =
        rp_onnx_type_attribute(c, "output_dtype", implied ? implied : rp_onnx_type_of(RP_UINT8));
    rp_require(c->b, !implied || implied == type, "'output_dtype' is not the zero point's type");
    // These attributes say how floats are rounded. They are marked as read here, since the input
    // may still be in integers.
    rp_onnx_int(c, "saturate", 1);
    rp_onnx_int(c, "precision", 0);
    rp_onnx_scaling scaling = read_linear_scaling(c);
    return rp_onnx_set_value(c, 0, rp_onnx_quantise(c, *rp_onnx_operand(c, 0), scaling, type));
}

// Returns the numbers that a matrix of weights stands for, in the form in which products and tables
// keep their codes. For any other input, it returns an absent view.
static rp_view dequantise_matrix(rp_onnx_call *c, const rp_onnx_value *real, rp_onnx_scaling spread)
{
    rp_builder *b = c->b;
    rp_view codes = real->view;
    rp_dtype dtype = rp_build_dtype(b, codes);
    if ((dtype != RP_INT8 && dtype != RP_UINT8) || codes.shape.rank != 2 ||
        real->type->working != RP_FLOAT32 || !rp_build_is_constant(b, codes) ||
        !rp_build_is_constant(b, spread.scale) ||
        (spread.zero.value && !rp_build_is_constant(b, spread.zero)))
        return RP_NO_VIEW;
    int bits = real->scaled->code_type->bits;
    int64_t block_size = rp_onnx_int(c, "block_size", 0);
    if (block_size <= 0)
        return rp_build_dequantise_lines(b, codes, bits, spread.scale, spread.zero);
    rp_coded_matrix m = {codes, rp_onnx_weights(c, 1), rp_onnx_parameter(c, 2), {1, 1}, bits};
    m.block[rp_axis(b, rp_onnx_int(c, "axis", 1), 2)] = block_size;
    return rp_build_dequantise(b, m);
}

static rp_view lower_dequantize(rp_onnx_call *c)
{
    const rp_onnx_type *type =
        rp_onnx_type_attribute(c, "output_dtype", rp_onnx_operand(c, 1)->type);
    const rp_onnx_type *codes = rp_onnx_operand(c, 0)->type, *zero = rp_onnx_operand(c, 2)->type;
    if (rp_onnx_has(c, 2))
        rp_require(c->b, zero == codes, "its input is %s, but its zero point is %s", codes->name,
                   zero->name);
    rp_onnx_scaling scaling = read_linear_scaling(c);
    rp_onnx_value real = rp_onnx_dequantise(c, *rp_onnx_operand(c, 0), scaling, type);
    if (real.scaled)
        real.scaled->result = dequantise_matrix(c, &real, scaling);
    return rp_onnx_set_value(c, 0, real);
}

rp_view rp_onnx_quantise_dynamically(rp_onnx_call *c, rp_view x, rp_onnx_scaling *out_scaling)
{
    rp_builder *b = c->b;
    unsigned axes = (1U << x.shape.rank) - 1;
    rp_view low = rp_at_most(b, rp_build_reduce(b, RP_REDUCE_MIN, x, axes), 0);
    rp_view high = rp_at_least(b, rp_build_reduce(b, RP_REDUCE_MAX, x, axes), 0);
    rp_view scale = rp_replace(b, rp_over(b, rp_sub(b, high, low), 255), rp_equal(b, high, low), 1);
    rp_view zero = rp_round_to(b, rp_neg(b, rp_div(b, low, scale)), RP_UINT8);
    *out_scaling = (rp_onnx_scaling){rp_build_reshape(b, scale, (rp_shape){0}),
                                     rp_build_reshape(b, zero, (rp_shape){0})};
    rp_onnx_value floats = rp_onnx_tensor_value(x, rp_onnx_type_of(rp_build_dtype(b, x)));
    return rp_onnx_quantise(c, floats, *out_scaling, rp_onnx_type_of(RP_UINT8)).view;
}

static rp_view lower_dynamic_quantize(rp_onnx_call *c)
{
    rp_onnx_scaling scaling;
    rp_view codes = rp_onnx_quantise_dynamically(c, rp_onnx_input(c, 0), &scaling);
    rp_onnx_set(c, 1, scaling.scale);
    rp_onnx_set(c, 2, scaling.zero);
    return codes;
}

// A matmul's input may have a parameter for each row.
static rp_view as_column(rp_builder *b, rp_view parameter)
{
    return parameter.shape.rank == 1 ? rp_unsqueeze(b, parameter, 1) : parameter;
}

void rp_onnx_scale_product(rp_builder *b, rp_onnx_product *product, rp_onnx_scaling input,
                           rp_onnx_scaling weights)
{
    rp_require(b, !product->windows.rank || (!input.scale.shape.rank && !input.zero.shape.rank),
               "a convolution's input must have one scale and one zero point");
    product->sums.input_zero = as_column(b, input.zero);
    product->sums.weight_zero = weights.zero;
    if (input.scale.value)
        product->sums.scale = rp_mul(b, as_column(b, input.scale), weights.scale);
}

rp_view rp_onnx_set_quantised(rp_onnx_call *c, rp_onnx_value x, size_t first, size_t like)
{
    rp_onnx_scaling scaling = rp_onnx_read_scaling(c, first);
    const rp_onnx_type *type =
        rp_onnx_operand(c, rp_onnx_has(c, first + 1) ? first + 1 : like)->type;
    return rp_build_ok(c->b) ? rp_onnx_set_value(c, 0, rp_onnx_quantise(c, x, scaling, type))
                             : RP_NO_VIEW;
}

enum product_kind {
    MATMUL,
    CONV,
};

static rp_onnx_product read_product(rp_onnx_call *c, size_t weights_input)
{
    rp_view x = rp_onnx_input(c, 0);
    rp_view weights = rp_onnx_input(c, weights_input);
    return c->variant == CONV ? rp_onnx_read_conv(c, x, weights)
                              : rp_onnx_matmul_product(x, weights);
}

static rp_view lower_integer_product(rp_onnx_call *c)
{
    rp_onnx_product product = read_product(c, 1);
    rp_onnx_scale_product(c->b, &product, (rp_onnx_scaling){.zero = rp_onnx_parameter(c, 2)},
                          (rp_onnx_scaling){.zero = rp_onnx_parameter(c, 3)});
    return rp_onnx_product_sums(c->b, &product);
}

static rp_view lower_linear_product(rp_onnx_call *c)
{
    rp_onnx_product product = read_product(c, 3);
    rp_onnx_scale_product(c->b, &product, rp_onnx_read_scaling(c, 1), rp_onnx_read_scaling(c, 4));
    product.sums.bias = rp_onnx_input(c, 8);
    return rp_onnx_set_quantised(c, rp_onnx_product_value(c, &product, rp_onnx_type_of(RP_FLOAT32)),
                                 6, 0);
}

const rp_onnx_operator rp_onnx_quantised[] = {
    {"ConvInteger", lower_integer_product, CONV, .since_opset = 10, .inputs = 2,
     .optional_inputs = 2},
    {"DequantizeLinear", lower_dequantize, .since_opset = 10, .inputs = 2, .optional_inputs = 1},
    {"DynamicQuantizeLinear", lower_dynamic_quantize, .since_opset = 11, .inputs = 1},
    {"MatMulInteger", lower_integer_product, MATMUL, .since_opset = 10, .inputs = 2,
     .optional_inputs = 2},
    {"QLinearConv", lower_linear_product, CONV, .since_opset = 10, .inputs = 8,
     .optional_inputs = 1},
    {"QLinearMatMul", lower_linear_product, MATMUL, .since_opset = 10, .inputs = 8,
     .note = "Not in float8"},
    {"QuantizeLinear", lower_quantize, .since_opset = 10, .inputs = 2, .optional_inputs = 1},
    {"com.microsoft.DequantizeLinear", lower_dequantize, .since_opset = 1, .inputs = 2,
     .optional_inputs = 1},
    {"com.microsoft.QuantizeLinear", lower_quantize, .since_opset = 1, .inputs = 2,
     .optional_inputs = 1},
    {0},
};
