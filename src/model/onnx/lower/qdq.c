// The float operators that can work on the codes of a dequantised input.
#include <float.h>
#include <math.h>
#include <string.h>

#include "base/numbers.h"
#include "model/onnx/lower/scaled.h"

// Sums of this many products of bytes cannot overflow int32.
static const int64_t longest_sum = 1 << 15;

// Whether `parameter` is constant, and changes along no axis of `codes` but `axis`.
static bool varies_only_along(const rp_builder *b, rp_view parameter, rp_view codes, int axis)
{
    int64_t count = rp_view_count(&parameter);
    return !parameter.value ||
           (rp_build_is_constant(b, parameter) &&
            (count == 1 || (axis >= 0 && count == rp_dim(parameter, axis - codes.shape.rank))));
}

static bool has_positive_scales(const rp_builder *b, const rp_onnx_scaling *scaling)
{
    rp_view scales = rp_view_distinct(&scaling->scale);
    for (int64_t i = 0; i < rp_view_count(&scales); i++) {
        double scale = rp_real_at(b, scales, i);
        if (!isfinite(scale) || scale <= 0)
            return false;
    }
    return true;
}

// Returns an input's scaling, if it is one for the whole tensor, or for each index along `axis`;
// else NULL.
static const rp_onnx_scaling *scaling_of(const rp_onnx_call *c, size_t input, int axis)
{
    const rp_onnx_value *value = rp_onnx_operand(c, input);
    if (!value->scaled || value->scaled->is_product || value->type->working != RP_FLOAT32)
        return NULL;
    const rp_onnx_scaling *scaling = &value->scaled->scaling;
    bool fits = varies_only_along(c->b, scaling->scale, value->view, axis) &&
                varies_only_along(c->b, scaling->zero, value->view, axis) &&
                has_positive_scales(c->b, scaling);
    return fits ? scaling : NULL;
}

static rp_view codes_of(const rp_onnx_call *c, size_t input)
{
    return rp_onnx_operand(c, input)->view;
}

static bool has_bytes(const rp_onnx_call *c, size_t input)
{
    rp_dtype dtype = rp_build_dtype(c->b, codes_of(c, input));
    return dtype == RP_INT8 || dtype == RP_UINT8;
}

// `channel_axis` is that of the output's channels in the weights.
static bool can_multiply(const rp_onnx_call *c, int channel_axis)
{
    rp_view weights = codes_of(c, 1);
    return scaling_of(c, 0, -1) && scaling_of(c, 1, channel_axis) && has_bytes(c, 0) &&
           has_bytes(c, 1) && rp_build_is_constant(c->b, weights) &&
           rp_view_count(&weights) / longest_sum < rp_dim(weights, channel_axis);
}

static rp_view flat(rp_builder *b, rp_view x)
{
    if (!x.value)
        return x;
    int64_t count = rp_view_count(&x);
    return rp_build_reshape(b, x, count == 1 ? (rp_shape){0} : RP_SHAPE(count));
}

// Whether input 2 is int32 on the scale of the sums.
static bool has_integer_bias(const rp_onnx_call *c, rp_view scales)
{
    rp_builder *b = c->b;
    rp_view codes = codes_of(c, 2);
    const rp_onnx_scaling *scaling = scaling_of(c, 2, 0);
    if (!scaling || rp_build_dtype(b, codes) != RP_INT32 || codes.shape.rank != 1)
        return false;
    rp_view own_scales = rp_view_distinct(&scaling->scale);
    rp_view zeros = rp_view_distinct(&scaling->zero);
    scales = rp_view_distinct(&scales);
    int64_t own_count = rp_view_count(&own_scales), count = rp_view_count(&scales);
    if (own_count == 0 || count == 0)
        return false;
    for (int64_t i = 0; i < RP_MAX(RP_MAX(own_count, count), rp_view_count(&zeros)); i++) {
        double own = rp_real_at(b, own_scales, i % own_count);
        double wanted = rp_real_at(b, scales, i % count);
        if (fabs(own - wanted) > 1e-6 * wanted || rp_integer_at(b, zeros, i))
            return false;
    }
    return true;
}

static bool finish_product(rp_onnx_call *c, rp_onnx_product product)
{
    rp_builder *b = c->b;
    const rp_onnx_scaling *input = &rp_onnx_operand(c, 0)->scaled->scaling;
    const rp_onnx_scaling *weights = &rp_onnx_operand(c, 1)->scaled->scaling;
    product.sums.input_zero = flat(b, input->zero);
    product.sums.weight_zero = flat(b, weights->zero);
    product.sums.scale = rp_mul(b, flat(b, input->scale), flat(b, weights->scale));
    if (has_integer_bias(c, product.sums.scale))
        product.sums.bias = codes_of(c, 2);
    else
        product.offset = rp_onnx_input(c, 2);
    rp_onnx_set_value(c, 0, rp_onnx_product_value(c, &product, rp_onnx_operand(c, 0)->type));
    return true;
}

static bool convolve(rp_onnx_call *c)
{
    return can_multiply(c, 0) && codes_of(c, 0).shape.rank <= 4 &&
           finish_product(c, rp_onnx_read_conv(c, codes_of(c, 0), codes_of(c, 1)));
}

// `channel_axis` is 0 if the weights are transposed.
static bool multiply_along(rp_onnx_call *c, int channel_axis)
{
    if (codes_of(c, 1).shape.rank != 2 || !can_multiply(c, channel_axis))
        return false;
    rp_view weights = rp_move_axis(c->b, codes_of(c, 1), channel_axis, 1);
    return finish_product(c, rp_onnx_matmul_product(codes_of(c, 0), weights));
}

static bool multiply(rp_onnx_call *c)
{
    return multiply_along(c, 1);
}

static bool gemm(rp_onnx_call *c)
{
    return !rp_onnx_int(c, "transA", 0) && rp_onnx_float(c, "alpha", 1) == 1 &&
           rp_onnx_float(c, "beta", 1) == 1 && multiply_along(c, !rp_onnx_int(c, "transB", 0));
}

static bool narrow_range(rp_onnx_call *c, double low, double high)
{
    const rp_onnx_value *value = rp_onnx_operand(c, 0);
    rp_onnx_product product = value->scaled->product;
    product.low = fmax(product.low, low);
    product.high = fmin(product.high, high);
    if (!value->scaled->is_product || value->scaled->result.value || product.low > product.high)
        return false;
    rp_onnx_set_value(c, 0, rp_onnx_product_value(c, &product, value->type));
    return true;
}

static bool rectify(rp_onnx_call *c)
{
    return narrow_range(c, 0, INFINITY);
}

static bool clip(rp_onnx_call *c)
{
    if (!rp_onnx_takes_input(c, 1, 11))
        return narrow_range(c, rp_onnx_float(c, "min", -FLT_MAX), rp_onnx_float(c, "max", FLT_MAX));
    for (size_t i = 1; i <= 2; i++) {
        if (rp_onnx_has(c, i) && !rp_build_is_constant(c->b, rp_onnx_input(c, i)))
            return false;
    }
    return narrow_range(c, rp_onnx_input_real(c, 1, -INFINITY), rp_onnx_input_real(c, 2, INFINITY));
}

// Lowers an operator that moves or chooses elements. It commutes with scaling, so it works on the
// codes.
static bool pass_through(rp_onnx_call *c)
{
    const rp_onnx_scaling *given = scaling_of(c, 0, -1);
    rp_onnx_value *operands = given ? rp_onnx_copy_operands(c) : NULL;
    if (!operands || rp_onnx_wants(c, 1))
        return false;
    rp_onnx_scaling scaling = {flat(c->b, given->scale), flat(c->b, given->zero)};
    const rp_onnx_type *type = operands[0].type;
    operands[0] = rp_onnx_tensor_value(operands[0].view, operands[0].scaled->code_type);
    rp_view moved = rp_onnx_lower_as(c, c->node->op, c->opset, operands, c->input_count);
    rp_onnx_value codes = rp_onnx_tensor_value(moved, operands[0].type);
    rp_onnx_set_value(c, 0, rp_onnx_dequantise(c, codes, scaling, type));
    return true;
}

bool rp_onnx_lower_in_integers(rp_onnx_call *c)
{
    static const struct {
        const char *name;
        bool (*lower)(rp_onnx_call *c);
    } rules[] = {
        {"Clip", clip},
        {"Conv", convolve},
        {"DepthToSpace", pass_through},
        {"Flatten", pass_through},
        {"Gather", pass_through},
        {"Gemm", gemm},
        {"MatMul", multiply},
        {"MaxPool", pass_through},
        {"Relu", rectify},
        {"Reshape", pass_through},
        {"Slice", pass_through},
        {"SpaceToDepth", pass_through},
        {"Squeeze", pass_through},
        {"Transpose", pass_through},
        {"Unsqueeze", pass_through},
    };
    for (size_t i = 0; i < RP_COUNT_OF(rules); i++) {
        if (strcmp(rules[i].name, c->node->op->name) == 0)
            return rules[i].lower(c);
    }
    return false;
}
