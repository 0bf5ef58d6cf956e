// Computing a tensor from its description, when a reader needs its elements.
#include "model/onnx/lower/scaled.h"

#include <math.h>

static rp_view centred(rp_builder *b, rp_view codes, rp_view zero, rp_dtype dtype)
{
    codes = rp_build_cast(b, codes, dtype);
    return !zero.value || rp_is_number(b, zero, 0)
               ? codes
               : rp_sub(b, codes, rp_build_cast(b, zero, dtype));
}

// The builder's quantised convolution has two axes. More are rare, and go through int32.
static rp_view sum_volume(rp_builder *b, const rp_onnx_product *p)
{
    rp_view zero = p->sums.weight_zero;
    zero = zero.value ? rp_along(b, zero, 0, p->weights.shape.rank) : zero;
    return rp_convolve(b, &p->windows, p->groups,
                       centred(b, p->input, p->sums.input_zero, RP_INT32),
                       centred(b, p->weights, zero, RP_INT32), RP_NO_VIEW);
}

static rp_view emit_product(rp_builder *b, const rp_onnx_product *p, const rp_quantisation *q)
{
    rp_conv_params params = {rp_windows_plane(&p->windows), p->groups};
    switch (p->windows.rank) {
    case 0: return rp_build_quantised_matmul(b, p->input, p->weights, q);
    case 1:
        return rp_pick(b,
                       rp_build_quantised_conv(b, params, rp_unsqueeze(b, p->input, 1),
                                               rp_unsqueeze(b, p->weights, 1), q),
                       1, 0);
    case 2: return rp_build_quantised_conv(b, params, p->input, p->weights, q);
    default: return sum_volume(b, p);
    }
}

// The result has its channels last.
static rp_view multiply(rp_builder *b, const rp_onnx_product *p, const rp_quantisation *q)
{
    const rp_model_node *reader = b->origin;
    b->origin = p->origin ? p->origin : reader;
    rp_view y = emit_product(b, p, q);
    b->origin = reader;
    return y;
}

static rp_view bare_sums(rp_builder *b, const rp_onnx_product *p)
{
    rp_quantisation q = {p->sums.input_zero, p->sums.weight_zero, RP_INT32};
    return multiply(b, p, &q);
}

static rp_view in_model_layout(rp_builder *b, const rp_onnx_product *p, rp_view y)
{
    return p->windows.rank ? rp_channels_first(b, y) : y;
}

rp_view rp_onnx_product_sums(rp_builder *b, const rp_onnx_product *product)
{
    return in_model_layout(b, product, bare_sums(b, product));
}

rp_view rp_onnx_product_codes(rp_builder *b, const rp_onnx_product *product,
                              const rp_quantisation *quantisation)
{
    return in_model_layout(b, product, multiply(b, product, quantisation));
}

static rp_view evaluate_product(rp_builder *b, const rp_onnx_product *p)
{
    // The bias is added in floats, since one near the limit of int32 would make the sums wrap.
    rp_view y = rp_build_cast(b, bare_sums(b, p), RP_FLOAT32);
    y = rp_mul(b, p->sums.bias.value ? rp_add(b, y, p->sums.bias) : y, p->sums.scale);
    y = p->offset.value ? rp_add(b, y, p->offset) : y;
    y = isinf(p->low) && p->low == -p->high ? y : rp_clamp(b, y, p->low, p->high);
    return in_model_layout(b, p, y);
}

rp_view rp_onnx_evaluate_scaled(rp_builder *b, const rp_onnx_value *value)
{
    rp_onnx_scaled *s = value->scaled;
    if (s->result.value)
        return s->result;
    if (s->is_product)
        return s->result = evaluate_product(b, &s->product);
    rp_view y =
        rp_mul(b, centred(b, value->view, s->scaling.zero, value->type->working), s->scaling.scale);
    // Only a constant is kept. Other codes are scaled by each reader, where that fuses with its own
    // work.
    if (rp_build_is_constant(b, y))
        s->result = y;
    return y;
}
