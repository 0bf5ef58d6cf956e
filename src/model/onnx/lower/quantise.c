// Describing a tensor that is still in integers, and quantising a tensor or such a description.
#include <math.h>

#include "graph/constants/numbers.h"
#include "model/onnx/lower/scaled.h"
#include "model/onnx/lower/windows.h"

static rp_onnx_value describe(rp_onnx_call *c, rp_view view, const rp_onnx_scaled *description,
                              const rp_onnx_type *type)
{
    rp_onnx_value value = rp_onnx_tensor_value(view, type);
    value.scaled = rp_onnx_allocate(c, &c->frame->run->pool, 1, sizeof *value.scaled);
    if (value.scaled)
        *value.scaled = *description;
    return value;
}

rp_onnx_value rp_onnx_dequantise(rp_onnx_call *c, rp_onnx_value codes, rp_onnx_scaling scaling,
                                 const rp_onnx_type *type)
{
    return describe(c, rp_onnx_working(c->b, &codes), &(rp_onnx_scaled){scaling, codes.type}, type);
}

rp_onnx_value rp_onnx_product_value(rp_onnx_call *c, const rp_onnx_product *product,
                                    const rp_onnx_type *type)
{
    rp_onnx_scaled description = {.is_product = true, .product = *product};
    description.product.origin = product->origin ? product->origin : c->b->origin;
    return describe(c, product->input, &description, type);
}

rp_onnx_product rp_onnx_matmul_product(rp_view x, rp_view weights)
{
    return (rp_onnx_product){x, weights, .low = -INFINITY, .high = INFINITY};
}

rp_onnx_product rp_onnx_read_conv(rp_onnx_call *c, rp_view x, rp_view weights)
{
    rp_onnx_product product =
        rp_onnx_matmul_product(rp_channels_last(c->b, x), rp_channels_last(c->b, weights));
    product.windows = rp_onnx_read_windows(c, product.input, product.weights);
    product.groups = rp_onnx_int(c, "group", 1);
    return product;
}

// Returns x if it is one constant number, or else NaN. An absent zero point is 0.
static double number_of(const rp_builder *b, rp_view x)
{
    double number = rp_real_at(b, x, 0);
    return !x.value || rp_is_number(b, x, number) ? number : NAN;
}

static int32_t code_of(const rp_builder *b, double real, rp_onnx_scaling scaling)
{
    double code =
        rintf((float)real / (float)number_of(b, scaling.scale)) + number_of(b, scaling.zero);
    return (int32_t)fmin(fmax(code, INT16_MIN), INT16_MAX);
}

// Whether a sum may lie exactly between two codes, where one rounded factor would tip it either
// way.
static bool may_tie_exactly(const rp_builder *b, const rp_onnx_product *p, rp_onnx_scaling scaling)
{
    const rp_view *scale = &p->sums.scale;
    return rp_needs_true_division(b, scaling.scale) && rp_build_is_constant(b, *scale) &&
           rp_view_count(scale) > 0 &&
           rp_constant_is_coarse(b->graph, scale, RP_COARSE_FRACTION_BITS);
}

static bool can_requantise(const rp_builder *b, const rp_onnx_product *p, rp_onnx_scaling scaling,
                           const rp_onnx_type *type)
{
    bool is_byte = type->bits == 8 && (type->working == RP_INT8 || type->working == RP_UINT8);
    return is_byte && !p->offset.value && p->windows.rank <= 2 && number_of(b, scaling.scale) > 0 &&
           !isnan(number_of(b, scaling.zero)) && !may_tie_exactly(b, p, scaling);
}

static rp_view requantise(rp_builder *b, const rp_onnx_product *p, rp_onnx_scaling scaling,
                          rp_dtype dtype)
{
    rp_quantisation q = p->sums;
    q.output_dtype = dtype;
    q.scale = rp_div(b, q.scale, scaling.scale);
    q.output_zero = scaling.zero;
    q.has_range = true;
    q.output_min = code_of(b, p->low, scaling);
    q.output_max = code_of(b, p->high, scaling);
    return rp_onnx_product_codes(b, p, &q);
}

static bool is_same_scaling(const rp_builder *b, rp_onnx_scaling one, rp_onnx_scaling other)
{
    return number_of(b, one.scale) > 0 && number_of(b, one.scale) == number_of(b, other.scale) &&
           number_of(b, one.zero) == number_of(b, other.zero);
}

static rp_view quantise_floats(rp_onnx_call *c, rp_view x, rp_onnx_scaling scaling,
                               const rp_onnx_type *type)
{
    rp_builder *b = c->b;
    x = rp_div(b, rp_as_float(b, x), scaling.scale);
    const rp_onnx_type *precision =
        rp_onnx_type_attribute(c, "precision", rp_onnx_type_of(RP_FLOAT32));
    if (precision->bits < 32)
        x = rp_onnx_to_working(b, rp_onnx_convert(b, x, precision, false, RP_ROUND_POWER_UP),
                               precision);
    x = type->exponent_bits ? x : rp_build_unary(b, RP_OP_ROUND, x);
    if (number_of(b, scaling.zero) != 0)
        x = rp_add(b, x, rp_build_cast(b, scaling.zero, rp_build_dtype(b, x)));
    if (type->exponent_bits)
        return rp_onnx_convert(b, x, type, rp_onnx_int(c, "saturate", 1), RP_ROUND_POWER_UP);
    if (type->bits < 8)
        x = rp_clamp(b, x, (double)rp_onnx_type_min(type), (double)rp_onnx_type_max(type));
    return rp_build_cast(b, x, type->stored); // The cast saturates.
}

rp_onnx_value rp_onnx_quantise(rp_onnx_call *c, rp_onnx_value x, rp_onnx_scaling scaling,
                               const rp_onnx_type *type)
{
    rp_builder *b = c->b;
    const rp_onnx_scaled *s = x.scaled;
    rp_view codes;
    if (s && s->is_product && can_requantise(b, &s->product, scaling, type))
        codes = requantise(b, &s->product, scaling, type->stored);
    else if (s && s->code_type == type && !type->exponent_bits &&
             is_same_scaling(b, s->scaling, scaling))
        codes = x.view;
    else
        codes = quantise_floats(c, rp_onnx_working(b, &x), scaling, type);
    return rp_onnx_tensor_value(codes, type);
}
