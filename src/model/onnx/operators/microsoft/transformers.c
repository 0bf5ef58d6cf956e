// The fused operators of the domain com.microsoft that ONNX Runtime's optimiser writes for a
// transformer, and the quantised forms that its quantiser makes of them. Attention has its own
// files.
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

static rp_view normalise_features(rp_onnx_call *c, rp_normalisation kind, rp_view x, rp_view scale,
                                  rp_view bias)
{
    rp_normalise_params params = {kind, (float)rp_onnx_float(c, "epsilon", 1e-12F)};
    return rp_build_normalise(c->b, params, x, rp_axis(c->b, -1, x.shape.rank), x.shape.rank, scale,
                              bias);
}

// The outputs for training: the mean, and the reciprocal of the deviation from it.
static void set_statistics(rp_onnx_call *c, rp_view x)
{
    rp_builder *b = c->b;
    const rp_onnx_type *type = rp_onnx_type_of(RP_FLOAT32);
    rp_view mean = rp_reduce_axis(b, RP_REDUCE_MEAN, x, -1);
    if (c->variant == RP_NORMALISE_RMS)
        mean = rp_filled(b, rp_build_dtype(b, x), mean.shape, 0);
    rp_view variance = rp_reduce_axis(b, RP_REDUCE_MEAN, rp_square(b, rp_sub(b, x, mean)), -1);
    rp_view deviation = rp_sqrt(b, rp_plus(b, variance, rp_onnx_float(c, "epsilon", 1e-12F)));
    rp_onnx_set_typed(c, 1, rp_build_cast(b, mean, RP_FLOAT32), type);
    rp_onnx_set_typed(c, 2, rp_build_cast(b, rp_reciprocal(b, deviation), RP_FLOAT32), type);
}

static rp_view lower_skip_norm(rp_onnx_call *c)
{
    bool has_shift = c->variant == RP_NORMALISE_STANDARD;
    rp_view sum = plus_input(c, plus_input(c, rp_onnx_input(c, 0), has_shift ? 4 : 3), 1);
    rp_onnx_set(c, 3, sum);
    if (rp_onnx_wants(c, 1) || rp_onnx_wants(c, 2))
        set_statistics(c, sum);
    return normalise_features(c, (rp_normalisation)c->variant, sum, rp_onnx_input(c, 2),
                              has_shift ? rp_onnx_input(c, 3) : RP_NO_VIEW);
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
    return normalise_features(c, RP_NORMALISE_STANDARD, sum, look_up(c, SCALE, RP_NO_VIEW),
                              look_up(c, BIAS, RP_NO_VIEW));
}

const rp_onnx_operator rp_onnx_transformers[] = {
    {"com.microsoft.BiasGelu", lower_activation, RP_FUNCTION_GELU, .since_opset = 1, .inputs = 2},
    {"com.microsoft.EmbedLayerNormalization", lower_embedding, FLOAT, .since_opset = 1, .inputs = 1,
     .optional_inputs = 8},
    {"com.microsoft.FastGelu", lower_activation, RP_FUNCTION_GELU_TANH, .since_opset = 1,
     .inputs = 1, .optional_inputs = 1},
    {"com.microsoft.Gelu", lower_activation, RP_FUNCTION_GELU, .since_opset = 1, .inputs = 1},
    {"com.microsoft.QEmbedLayerNormalization", lower_embedding, QUANTISED, .since_opset = 1,
     .inputs = 1, .optional_inputs = 17},
    {"com.microsoft.QuickGelu", lower_activation, RP_FUNCTION_SWISH, .since_opset = 1, .inputs = 1},
    {"com.microsoft.SkipLayerNormalization", lower_skip_norm, RP_NORMALISE_STANDARD,
     .since_opset = 1, .inputs = 3, .optional_inputs = 2},
    {"com.microsoft.SkipSimplifiedLayerNormalization", lower_skip_norm, RP_NORMALISE_RMS,
     .since_opset = 1, .inputs = 3, .optional_inputs = 1},
    {0},
};
