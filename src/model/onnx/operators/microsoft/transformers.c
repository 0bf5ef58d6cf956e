// The fused operators of the domain com.microsoft that ONNX Runtime's optimiser writes for an
// encoder such as BERT, and the quantised forms that its quantiser makes of them.
#include <math.h>

#include "model/common/functions.h"
#include "model/common/layers.h"
#include "model/onnx/operators/quantised.h"

static rp_view plus_input(rp_onnx_call *c, rp_view x, size_t input)
{
    return rp_onnx_has(c, input) ? rp_add(c->b, x, rp_onnx_input(c, input)) : x;
}

static rp_view lower_activation(rp_onnx_call *c)
{
    rp_function function = {(rp_function_kind)c->variant};
    if (function.kind == RP_FUNCTION_SWISH)
        function.alpha = rp_onnx_float(c, "alpha", 1.702F);
    return rp_apply(c->b, function, plus_input(c, rp_onnx_input(c, 0), 1));
}

static rp_view normalise_features(rp_onnx_call *c, rp_view x, rp_view scale, rp_view bias)
{
    rp_normalise_params params = {RP_NORMALISE_STANDARD,
                                  (float)rp_onnx_float(c, "epsilon", 1e-12F)};
    return rp_build_normalise(c->b, params, x, rp_axis(c->b, -1, x.shape.rank), x.shape.rank, scale,
                              bias);
}

static rp_view lower_skip_norm(rp_onnx_call *c)
{
    rp_view sum = plus_input(c, plus_input(c, rp_onnx_input(c, 0), 4), 1);
    rp_onnx_set(c, 3, sum);
    return normalise_features(c, sum, rp_onnx_input(c, 2), rp_onnx_input(c, 3));
}

enum form {
    FLOAT,
    QUANTISED,
};

enum embedding_input {
    WORD_IDS,
    SEGMENT_IDS,
    WORDS,
    POSITIONS,
    SEGMENTS,
    SCALE,
    BIAS,
    MASK,
    POSITION_IDS,
    // These are the distances from a quantised table to its parameters, among the inputs.
    TO_SCALE = 6,
    TO_ZERO_POINT = 11,
};

// Returns the rows of a table that `ids` names, or all of it if that is absent.
static rp_view look_up(rp_onnx_call *c, size_t table, rp_view ids)
{
    rp_builder *b = c->b;
    rp_view rows = rp_onnx_elements(c, table);
    rows = rp_build_cast(b, ids.value ? rp_build_take(b, rows, 0, ids) : rows, RP_FLOAT32);
    if (c->variant == FLOAT)
        return rows;
    return rp_mul(b, rp_sub(b, rows, rp_onnx_parameter(c, table + TO_ZERO_POINT)),
                  rp_onnx_parameter(c, table + TO_SCALE));
}

static rp_view lower_embedding(rp_onnx_call *c)
{
    rp_builder *b = c->b;
    rp_view ids = rp_onnx_input(c, WORD_IDS);
    rp_require_rank(b, ids, 2, 2, "the ids");
    bool has_positions = c->variant == FLOAT && rp_onnx_has(c, POSITION_IDS);
    rp_view positions =
        has_positions ? rp_onnx_input(c, POSITION_IDS) : rp_build_iota(b, RP_INT32, rp_dim(ids, 1));
    rp_view sum = rp_add(b, look_up(c, WORDS, ids), look_up(c, POSITIONS, positions));
    if (rp_onnx_has(c, SEGMENT_IDS))
        sum = rp_add(b, sum, look_up(c, SEGMENTS, rp_onnx_input(c, SEGMENT_IDS)));
    rp_onnx_set(c, 2, sum);

    rp_onnx_int(c, "mask_index_type", 0); // It only says whether output 1 is wanted.
    rp_view mask =
        rp_onnx_has(c, MASK) ? rp_onnx_input(c, MASK) : rp_filled(b, RP_INT32, ids.shape, 0);
    rp_view is_token = rp_build_cast(b, rp_is(b, mask, 1), RP_INT32);
    rp_onnx_set(c, 1, rp_pick(b, rp_reduce_axis(b, RP_REDUCE_SUM, is_token, 1), 1, 0));
    return normalise_features(c, sum, look_up(c, SCALE, RP_NO_VIEW), look_up(c, BIAS, RP_NO_VIEW));
}

// Computes the queries, keys and values side by side.
static rp_view project(rp_onnx_call *c)
{
    rp_view x = rp_onnx_input(c, 0);
    rp_require_rank(c->b, x, 3, 3, "the input");
    if (c->variant == FLOAT)
        return plus_input(c, rp_build_matmul(c->b, x, rp_onnx_weights(c, 1)), 2);
    rp_onnx_product product = rp_onnx_matmul_product(x, rp_onnx_input(c, 1));
    rp_onnx_scale_product(c->b, &product,
                          (rp_onnx_scaling){rp_onnx_parameter(c, 3), rp_onnx_parameter(c, 6)},
                          (rp_onnx_scaling){rp_onnx_parameter(c, 4), rp_onnx_parameter(c, 7)});
    product.offset = rp_onnx_input(c, 2);
    rp_onnx_value value = rp_onnx_product_value(c, &product, rp_onnx_type_of(RP_FLOAT32));
    return rp_onnx_working(c->b, &value);
}

// Returns what to add to [batch, heads, queries, keys]. The mask has each sequence's length, or a
// flag for each key, or one for each query and key.
static rp_view padding_bias(rp_onnx_call *c, rp_view mask, rp_view x)
{
    rp_builder *b = c->b;
    double filter = rp_onnx_float(c, "mask_filter_value", -10000);
    if (!mask.value)
        return RP_NO_VIEW;
    if (mask.shape.rank > 3 || rp_dim(mask, 0) != rp_dim(x, 0))
        return rp_build_fail(b, RP_ERROR_UNSUPPORTED, "a mask of shape %s is not supported",
                             rp_shape_text(&mask.shape).text);
    if (mask.shape.rank == 1)
        mask = rp_less(b, rp_build_iota(b, RP_INT32, rp_dim(x, 1)), rp_unsqueeze(b, mask, 1));
    while (mask.shape.rank < 4 && rp_build_ok(b))
        mask = rp_unsqueeze(b, mask, 1);
    return rp_select(b, rp_above(b, mask, 0), rp_like(b, x, 0), rp_like(b, x, filter));
}

static rp_view split_projection(rp_onnx_call *c, rp_view all, size_t part)
{
    rp_onnx_list sizes = rp_onnx_ints(c, "qkv_hidden_sizes");
    rp_require(c->b, sizes.count == 0 || sizes.count == 3,
               "'qkv_hidden_sizes' must have three sizes");
    int64_t start = 0;
    rp_view x = RP_NO_VIEW;
    for (size_t i = 0; i <= part; start += rp_dim(x, 2), i++)
        x = rp_slice(c->b, all, 2, start, sizes.count == 3 ? sizes.at[i] : rp_dim(all, 2) / 3, 1);
    return rp_move_axis(c->b, rp_split_axis(c->b, x, 2, rp_onnx_required_int(c, "num_heads")), 2,
                        1);
}

static rp_view lower_attention(rp_onnx_call *c)
{
    rp_builder *b = c->b;
    bool is_float = c->variant == FLOAT;
    if (rp_onnx_has(c, is_float ? 4 : 8) || rp_onnx_int(c, "unidirectional", 0) ||
        rp_onnx_int(c, "do_rotary", 0) || rp_onnx_int(c, "past_present_share_buffer", 0))
        return rp_build_fail(b, RP_ERROR_UNSUPPORTED, "only an encoder's attention is supported");
    rp_view all = project(c);
    rp_view queries = split_projection(c, all, 0);
    rp_view scores =
        rp_build_matmul(b, queries, rp_move_axis(b, split_projection(c, all, 1), 2, 3));
    double scale = rp_onnx_float(c, "scale", 0);
    scores = rp_times(b, scores, scale == 0 ? 1 / sqrt((double)rp_dim(queries, 3)) : scale);
    scores = is_float ? plus_input(c, scores, 5) : scores;
    rp_view bias = padding_bias(c, rp_onnx_input(c, is_float ? 3 : 5), all);
    scores = bias.value ? rp_add(b, scores, bias) : scores;

    rp_view y = rp_build_matmul(b, rp_softmax(b, scores, 3), split_projection(c, all, 2));
    return rp_merge_axes(b, rp_move_axis(b, y, 1, 2), 2, 4);
}

#define ENCODER_NOTE "For encoders: no past, causal mask or rotation"

const rp_onnx_operator rp_onnx_transformers[] = {
    {"com.microsoft.Attention", lower_attention, FLOAT, .since_opset = 1, .inputs = 2,
     .optional_inputs = 4, .note = ENCODER_NOTE},
    {"com.microsoft.BiasGelu", lower_activation, RP_FUNCTION_GELU, .since_opset = 1, .inputs = 2},
    {"com.microsoft.EmbedLayerNormalization", lower_embedding, FLOAT, .since_opset = 1, .inputs = 1,
     .optional_inputs = 8},
    {"com.microsoft.FastGelu", lower_activation, RP_FUNCTION_GELU_TANH, .since_opset = 1,
     .inputs = 1, .optional_inputs = 1},
    {"com.microsoft.Gelu", lower_activation, RP_FUNCTION_GELU, .since_opset = 1, .inputs = 1},
    {"com.microsoft.QAttention", lower_attention, QUANTISED, .since_opset = 1, .inputs = 5,
     .optional_inputs = 4, .note = ENCODER_NOTE},
    {"com.microsoft.QEmbedLayerNormalization", lower_embedding, QUANTISED, .since_opset = 1,
     .inputs = 1, .optional_inputs = 17},
    {"com.microsoft.QuickGelu", lower_activation, RP_FUNCTION_SWISH, .since_opset = 1, .inputs = 1},
    {"com.microsoft.SkipLayerNormalization", lower_skip_norm, .since_opset = 1, .inputs = 3,
     .optional_inputs = 2},
    {0},
};
