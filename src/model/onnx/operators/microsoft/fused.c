// The operators of the domain com.microsoft that ONNX Runtime's optimisers make by joining standard
// ones, or by moving their channels last. Each is taken apart again, and Redpoll's own passes fuse
// the parts.
#include <stdio.h>
#include <string.h>

#include "model/common/layers.h"
#include "model/common/windows.h"
#include "model/onnx/operators.h"
#include "model/onnx/operators/functions.h"

// The variants of an operator on images are a set of these.
enum layout {
    IMAGES_ARE_NHWC = 1,
    FILTERS_ARE_NHWC = 2,
};

static rp_view plus_input(rp_onnx_call *c, rp_view x, size_t input)
{
    return rp_onnx_has(c, input) ? rp_add(c->b, x, rp_onnx_input(c, input)) : x;
}

static rp_view lower_as(rp_onnx_call *c, const rp_onnx_operator *table, const char *name,
                        rp_onnx_value *operands, size_t count)
{
    // These operators were defined after their standard forms of opset 13.
    return rp_onnx_lower_as(c, rp_onnx_find_in_table(table, name), 13, operands, count);
}

static rp_onnx_value with_channels_first(rp_onnx_call *c, size_t input)
{
    rp_view x = rp_channels_first(c->b, rp_onnx_weights(c, input));
    return rp_onnx_tensor_value(x, rp_onnx_operand(c, input)->type);
}

// Returns NULL if the node has no activation.
static const char *activation_name(rp_onnx_call *c)
{
    const rp_onnx_attribute *name = rp_onnx_attribute_of(c, "activation", RP_ATTRIBUTE_STRING);
    return name && *name->strings[0] ? name->strings[0] : NULL;
}

// A conv lists its activation's parameters in one attribute.
static rp_view activate_by_list(rp_onnx_call *c, rp_view x)
{
    const char *name = activation_name(c);
    const rp_onnx_attribute *list =
        rp_onnx_attribute_of(c, "activation_params", RP_ATTRIBUTE_FLOATS);
    size_t count = list ? list->count : 0;
    if (!name)
        return x;
    if (strcmp(name, "Clip") == 0) {
        rp_require(c->b, count == 2, "its activation Clip needs two parameters");
        return count == 2 ? rp_clamp(c->b, x, list->floats[0], list->floats[1]) : RP_NO_VIEW;
    }
    rp_function_kind kind = rp_onnx_find_activation(c->b, name);
    const rp_onnx_parameters *defaults = &rp_onnx_function_parameters[kind];
    rp_function function = {kind, count > 0 ? list->floats[0] : defaults->alpha,
                            count > 1 ? list->floats[1] : defaults->beta};
    return rp_apply(c->b, function, x);
}

static double activation_parameter(rp_onnx_call *c, const char *name, double fallback)
{
    char attribute[32];
    snprintf(attribute, sizeof attribute, "activation_%s", name ? name : "");
    return rp_onnx_float(c, attribute, (float)fallback);
}

// A matrix product has its activation's own attributes, under a prefix.
static rp_view activate_by_attributes(rp_onnx_call *c, rp_view x)
{
    const char *name = activation_name(c);
    if (!name)
        return x;
    rp_function_kind kind = rp_onnx_find_activation(c->b, name);
    const rp_onnx_parameters *named = &rp_onnx_function_parameters[kind];
    rp_function function = {kind, activation_parameter(c, named->alpha_name, named->alpha),
                            activation_parameter(c, named->beta_name, named->beta)};
    return rp_apply(c->b, function, x);
}

static rp_view lower_conv(rp_onnx_call *c)
{
    rp_onnx_value operands[] = {
        c->variant & IMAGES_ARE_NHWC ? with_channels_first(c, 0) : *rp_onnx_operand(c, 0),
        c->variant & FILTERS_ARE_NHWC ? with_channels_first(c, 1) : *rp_onnx_operand(c, 1),
        *rp_onnx_operand(c, 2),
    };
    rp_view y = lower_as(c, rp_onnx_convolutions, "Conv", operands, 3);
    y = c->variant & IMAGES_ARE_NHWC ? rp_channels_last(c->b, y) : y;
    return activate_by_list(c, plus_input(c, y, 3));
}

// The standard lowering sets the output itself, so this moves its channels afterwards.
static rp_view lower_quantised_conv(rp_onnx_call *c)
{
    bool is_nhwc = rp_onnx_int(c, "channels_last", 0);
    rp_onnx_value *operands = rp_onnx_copy_operands(c);
    if (operands && is_nhwc)
        operands[0] = with_channels_first(c, 0);
    lower_as(c, rp_onnx_quantised, "QLinearConv", operands, c->input_count);
    if (!is_nhwc || !rp_onnx_wants(c, 0) || !rp_build_ok(c->b))
        return RP_NO_VIEW;
    rp_onnx_value *y = &c->frame->values[c->node->outputs[0]];
    return rp_onnx_set_typed(c, 0, rp_channels_last(c->b, rp_onnx_working(c->b, y)), y->type);
}

static rp_view lower_max_pool(rp_onnx_call *c)
{
    rp_onnx_value x = with_channels_first(c, 0);
    return rp_channels_last(c->b, lower_as(c, rp_onnx_pools, "MaxPool", &x, 1));
}

static rp_view lower_gemm(rp_onnx_call *c)
{
    rp_view y = lower_as(c, rp_onnx_products, "Gemm", rp_onnx_copy_operands(c), c->input_count);
    return activate_by_attributes(c, y);
}

// Moving the batch takes the first axis to just before the last. A vector is never transposed.
static rp_view arrange(rp_onnx_call *c, rp_view x, const char *moves_batch, const char *transposes)
{
    if (rp_onnx_int(c, moves_batch, 0) && rp_require_rank(c->b, x, 3, RP_MAX_RANK, "a batch"))
        x = rp_move_axis(c->b, x, 0, -2);
    return rp_onnx_int(c, transposes, 0) && x.shape.rank > 1 ? rp_move_axis(c->b, x, -1, -2) : x;
}

static rp_view lower_matmul(rp_onnx_call *c)
{
    rp_view x = arrange(c, rp_onnx_input(c, 0), "transBatchA", "transA");
    rp_view weights = arrange(c, rp_onnx_weights(c, 1), "transBatchB", "transB");
    rp_view y = rp_times(c->b, rp_build_matmul(c->b, x, weights), rp_onnx_float(c, "alpha", 1));
    return activate_by_attributes(c, y);
}

static rp_view lower_matmul_gelu(rp_onnx_call *c)
{
    rp_view y = rp_build_matmul(c->b, rp_onnx_input(c, 0), rp_onnx_weights(c, 1));
    return rp_apply(c->b, (rp_function){RP_FUNCTION_GELU_TANH}, plus_input(c, y, 2));
}

static rp_view lower_bias_add(rp_onnx_call *c)
{
    return plus_input(c, plus_input(c, rp_onnx_input(c, 0), 1), 2);
}

static rp_view lower_split_gelu(rp_onnx_call *c)
{
    rp_builder *b = c->b;
    rp_view halves = rp_split_axis(b, plus_input(c, rp_onnx_input(c, 0), 1), -1, 2);
    rp_view gate = rp_apply(b, (rp_function){RP_FUNCTION_GELU}, rp_pick(b, halves, -2, 1));
    return rp_mul(b, rp_pick(b, halves, -2, 0), gate);
}

// The axes from `axis` on make one row. The bias has fewer rows, and either each of them or the
// whole series is repeated.
static rp_view lower_bias_softmax(rp_onnx_call *c)
{
    rp_builder *b = c->b;
    rp_view x = rp_onnx_input(c, 0), bias = rp_onnx_input(c, 1);
    rp_view rows = rp_merge_axes(b, x, rp_onnx_axis(c, x, 1), x.shape.rank);
    int64_t width = rp_dim(rows, -1);
    bool repeats_each = rp_onnx_required_int(c, "is_inner_broadcast");
    if (rp_view_count(&x) == 0)
        return x;
    bias = rp_reshape_open(b, bias, repeats_each ? RP_SHAPE(-1, 1, width) : RP_SHAPE(1, -1, width));
    rp_shape shape = bias.shape;
    shape.dims[repeats_each] = -1;
    rp_view sum = rp_add(b, rp_reshape_open(b, rows, shape), bias);
    return rp_build_reshape(b, rp_softmax(b, sum, -1), x.shape);
}

// Returns the image with its channels last, and with the skip and the bias added.
static rp_view sum_before_norm(rp_onnx_call *c, bool is_nhwc)
{
    rp_builder *b = c->b;
    rp_view x = rp_onnx_input(c, 0), skip = rp_onnx_input(c, 3);
    rp_require_rank(b, x, 4, 4, "the input");
    if (skip.shape.rank == 2)
        skip = rp_unsqueeze(b, rp_unsqueeze(b, skip, is_nhwc ? 1 : 2), 2);
    x = skip.value ? rp_add(b, x, skip) : x;
    return plus_input(c, is_nhwc ? x : rp_channels_last(b, x), 4);
}

static rp_view lower_group_norm(rp_onnx_call *c)
{
    rp_builder *b = c->b;
    bool is_nhwc = rp_onnx_int(c, "channels_last", 1);
    rp_view sum = sum_before_norm(c, is_nhwc), x = rp_channels_first(b, sum);
    rp_onnx_set(c, 1, is_nhwc ? sum : x);

    rp_normalise_params params = {RP_NORMALISE_STANDARD, (float)rp_onnx_float(c, "epsilon", 1e-5F)};
    rp_view groups = rp_split_axis(b, x, 1, rp_onnx_required_int(c, "groups"));
    groups = rp_build_normalise(b, params, groups, 2, 5, RP_NO_VIEW, RP_NO_VIEW);
    rp_view y = rp_channels_last(b, rp_build_reshape(b, groups, x.shape));
    y = rp_mul_add(b, y, rp_onnx_input(c, 1), rp_onnx_input(c, 2));
    if (rp_onnx_required_int(c, "activation"))
        y = rp_apply(b, (rp_function){RP_FUNCTION_SWISH, 1}, y);
    return is_nhwc ? y : rp_channels_first(b, y);
}

static rp_view lower_scaled_silu(rp_onnx_call *c)
{
    rp_builder *b = c->b;
    rp_view x = rp_onnx_input(c, 0);
    double alpha = rp_onnx_float(c, "alpha", 1);
    x = rp_onnx_has(c, 1) ? rp_mul(b, x, rp_build_reshape(b, rp_onnx_input(c, 1), (rp_shape){0}))
                          : rp_times(b, x, alpha);
    return rp_apply(b, (rp_function){RP_FUNCTION_SWISH, 1}, x);
}

// With one input, its last axis has the gate and then the value.
static rp_view lower_swiglu(rp_onnx_call *c)
{
    rp_builder *b = c->b;
    rp_view gate = rp_onnx_input(c, 0), value = rp_onnx_input(c, 1);
    if (!value.value) {
        rp_view halves = rp_split_axis(b, gate, -1, 2);
        gate = rp_pick(b, halves, -2, 0);
        value = rp_pick(b, halves, -2, 1);
    }
    rp_require_shape(b, value, gate.shape, "the second input");
    double limit = rp_onnx_float(c, "limit", 0);
    if (limit > 0) {
        gate = rp_at_most(b, gate, limit);
        value = rp_clamp(b, value, -limit, limit);
    }
    rp_onnx_int(c, "round_activation", 0); // Halves are rounded only at casts and outputs.
    rp_function swish = {RP_FUNCTION_SWISH, rp_onnx_float(c, "activation_alpha", 1)};
    return rp_mul(b, rp_apply(b, swish, gate),
                  rp_plus(b, value, rp_onnx_float(c, "activation_beta", 0)));
}

static rp_view lower_gated_add(rp_onnx_call *c)
{
    rp_builder *b = c->b;
    rp_view gate = rp_onnx_input(c, 2);
    if (rp_onnx_has(c, 3))
        gate = rp_build_unary(b, RP_OP_SIGMOID, rp_build_matmul(b, gate, rp_onnx_weights(c, 3)));
    return rp_add(b, rp_onnx_input(c, 0), rp_mul(b, rp_onnx_input(c, 1), gate));
}

// The last axis may hold several heads, each as long as the scale.
static rp_view lower_gated_norm(rp_onnx_call *c)
{
    rp_builder *b = c->b;
    rp_view x = rp_onnx_input(c, 0), scale = rp_onnx_input(c, 1), gate = rp_onnx_input(c, 2);
    rp_require_rank(b, scale, 1, 1, "the scale");
    rp_require_shape(b, gate, x.shape, "the gate");
    rp_normalise_params params = {RP_NORMALISE_RMS, (float)rp_onnx_float(c, "epsilon", 1e-5F)};
    rp_view heads = rp_reshape_open(b, x, RP_SHAPE(-1, rp_dim(scale, 0)));
    heads = rp_build_normalise(b, params, heads, 1, 2, scale, RP_NO_VIEW);
    bool is_sigmoid = rp_onnx_choice(c, "activation", "silu swish sigmoid") == 2;
    gate =
        rp_apply(b, (rp_function){is_sigmoid ? RP_FUNCTION_SIGMOID : RP_FUNCTION_SWISH, 1}, gate);
    return rp_mul(b, rp_build_reshape(b, heads, x.shape), gate);
}

const rp_onnx_operator rp_onnx_fused[] = {
    {"com.microsoft.BiasAdd", lower_bias_add, .since_opset = 1, .inputs = 3},
    {"com.microsoft.BiasSoftmax", lower_bias_softmax, .since_opset = 1, .inputs = 2},
    {"com.microsoft.BiasSplitGelu", lower_split_gelu, .since_opset = 1, .inputs = 2},
    {"com.microsoft.FusedConv", lower_conv, .since_opset = 1, .inputs = 2, .optional_inputs = 2},
    {"com.microsoft.FusedGemm", lower_gemm, .since_opset = 1, .inputs = 2, .optional_inputs = 1},
    {"com.microsoft.FusedMatMul", lower_matmul, .since_opset = 1, .inputs = 2},
    {"com.microsoft.FusedMatMulActivation", lower_matmul, .since_opset = 1, .inputs = 2},
    {"com.microsoft.GatedAdd", lower_gated_add, .since_opset = 1, .inputs = 3,
     .optional_inputs = 1},
    {"com.microsoft.GatedRMSNorm", lower_gated_norm, .since_opset = 1, .inputs = 3},
    {"com.microsoft.GemmFastGelu", lower_matmul_gelu, .since_opset = 1, .inputs = 2,
     .optional_inputs = 1},
    {"com.microsoft.GroupNorm", lower_group_norm, .since_opset = 1, .inputs = 3},
    {"com.microsoft.NhwcConv", lower_conv, IMAGES_ARE_NHWC | FILTERS_ARE_NHWC, .since_opset = 1,
     .inputs = 2, .optional_inputs = 1},
    {"com.microsoft.NhwcFusedConv", lower_conv, IMAGES_ARE_NHWC, .since_opset = 1, .inputs = 2,
     .optional_inputs = 2},
    {"com.microsoft.NhwcMaxPool", lower_max_pool, .since_opset = 1, .inputs = 1},
    {"com.microsoft.QLinearConv", lower_quantised_conv, .since_opset = 1, .inputs = 8,
     .optional_inputs = 1},
    {"com.microsoft.ScaledSiLU", lower_scaled_silu, .since_opset = 1, .inputs = 1,
     .optional_inputs = 1},
    {"com.microsoft.SkipGroupNorm", lower_group_norm, .since_opset = 1, .inputs = 4,
     .optional_inputs = 1},
    {"com.microsoft.SwiGLU", lower_swiglu, .since_opset = 1, .inputs = 1, .optional_inputs = 1},
    {"com.microsoft.TransposeMatMul", lower_matmul, .since_opset = 1, .inputs = 2},
    {0},
};
