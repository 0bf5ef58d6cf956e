// Attention, and the position encoding that goes with it.
#include <math.h>

#include "model/common/attention/attend.h"
#include "model/common/layers.h"
#include "model/onnx/lower/past.h"
#include "model/onnx/operators.h"

static rp_view headed_input(rp_onnx_call *c, size_t input, const char *heads_attribute)
{
    rp_view x = rp_onnx_input(c, input);
    if (x.shape.rank != 4)
        return rp_split_heads(c->b, x, rp_onnx_required_int(c, heads_attribute));
    int64_t heads = rp_onnx_int(c, heads_attribute, 0);
    rp_require(c->b, heads == 0 || heads == rp_dim(x, 1), "'%s' is not that of the input",
               heads_attribute);
    return x;
}

static double scale_of(rp_onnx_call *c, rp_view queries)
{
    return rp_onnx_float(c, "scale", 1 / sqrtf((float)rp_dim(queries, 3)));
}

// The softmax is never computed in a type narrower than float32.
static bool has_wide_softmax(rp_onnx_call *c)
{
    return rp_onnx_type_attribute(c, "softmax_precision", rp_onnx_type_of(RP_FLOAT32))->working ==
           RP_FLOAT64;
}

enum attention_input {
    INPUT_MASK = 3,
    INPUT_PAST_KEYS,
    INPUT_PAST_VALUES,
    INPUT_KEY_COUNTS,
};

// Returns what the mask adds to the scores, or an absent view if there is none.
static rp_view read_mask(rp_onnx_call *c, const rp_attention *a)
{
    rp_builder *b = c->b;
    rp_view mask = rp_onnx_input(c, INPUT_MASK);
    if (!mask.value)
        return RP_NO_VIEW;
    if (rp_build_dtype(b, mask) == RP_BOOL)
        mask = rp_select(b, mask, rp_like(b, a->queries, 0), rp_like(b, a->queries, -INFINITY));
    mask = rp_build_cast(b, mask, rp_build_dtype(b, a->queries));
    int64_t missing = rp_dim(a->keys, 2) - rp_dim(mask, -1);
    return c->opset >= 24 && missing > 0 ? rp_pad_axis(b, mask, -1, 0, missing, -INFINITY) : mask;
}

static rp_view read_ranges(rp_onnx_call *c, int64_t past, int64_t queries)
{
    rp_builder *b = c->b;
    rp_sight sight = {.behind = rp_onnx_int(c, "left_window_size", -1),
                      .ahead = rp_onnx_int(c, "right_window_size", -1)};
    sight.ahead = rp_onnx_int(c, "is_causal", 0) ? 0 : sight.ahead;
    sight.places = rp_places_after(b, past, queries);
    if (rp_onnx_has(c, INPUT_KEY_COUNTS)) {
        rp_require(b, !rp_onnx_has(c, INPUT_PAST_KEYS), "it has both past keys and their counts");
        sight.counts =
            rp_along(b, rp_build_cast(b, rp_onnx_input(c, INPUT_KEY_COUNTS), RP_INT32), 0, 4);
        sight.places = rp_add(b, sight.places, rp_plus(b, sight.counts, (double)-queries));
    }
    return rp_key_ranges(b, &sight);
}

static rp_view with_past(rp_onnx_call *c, size_t input, size_t past)
{
    rp_view x = rp_onnx_after_past(c, past, headed_input(c, input, "kv_num_heads"), 2);
    rp_onnx_set_typed(c, input, x, rp_onnx_operand(c, input)->type);
    return x;
}

static rp_view lower_attention(rp_onnx_call *c)
{
    rp_view stages[RP_STAGE_COUNT] = {0};
    rp_attention a = {.queries = headed_input(c, 0, "q_num_heads"), .zeroes_blind = true};
    a.keys = with_past(c, 1, INPUT_PAST_KEYS);
    a.values = with_past(c, 2, INPUT_PAST_VALUES);
    a.scale = scale_of(c, a.queries);
    a.cap = rp_onnx_float(c, "softcap", 0);
    a.bias = read_mask(c, &a);
    int64_t past =
        rp_onnx_has(c, INPUT_PAST_KEYS) ? rp_dim(rp_onnx_operand(c, INPUT_PAST_KEYS)->view, 2) : 0;
    a.ranges = read_ranges(c, past, rp_dim(a.queries, 2));
    a.has_wide_softmax = has_wide_softmax(c);
    a.out_stages = rp_onnx_wants(c, 3) ? stages : NULL;
    rp_view y = rp_attend(c->frame->run->lowering, &a);

    uint64_t shown = (uint64_t)rp_onnx_int(c, "qk_matmul_output_mode", 0);
    if (rp_require(c->b, shown < RP_STAGE_COUNT, "'qk_matmul_output_mode' is out of range") &&
        a.out_stages)
        rp_onnx_set(c, 3, stages[shown % RP_STAGE_COUNT]);
    return rp_onnx_input(c, 0).shape.rank == 3 ? rp_join_heads(c->b, y) : y;
}

static rp_view modify(rp_onnx_call *c, const char *name, rp_view x)
{
    const rp_onnx_attribute *modifier = rp_onnx_attribute_of(c, name, RP_ATTRIBUTE_GRAPH);
    if (!modifier ||
        !rp_require(c->b, modifier->graph->input_count == 1 && modifier->graph->output_count == 1,
                    "'%s' must have one input and one output", name))
        return x;
    rp_onnx_value value = rp_onnx_tensor_value(x, rp_onnx_type_of(rp_build_dtype(c->b, x)));
    rp_onnx_run_graph(c, modifier->graph, &value, &value);
    return rp_onnx_working(c->b, &value);
}

static rp_view lower_flex_attention(rp_onnx_call *c)
{
    for (size_t i = 0; i < 3; i++)
        rp_require_rank(c->b, rp_onnx_input(c, i), 4, 4, "each input");
    rp_builder *b = c->b;
    rp_view queries = rp_onnx_input(c, 0);
    rp_view x = rp_multiply_heads(b, queries, rp_move_axis(b, rp_onnx_input(c, 1), 2, 3));
    x = modify(c, "score_mod", rp_times(b, x, scale_of(c, queries)));
    rp_view wide = has_wide_softmax(c) ? rp_build_cast(b, x, RP_FLOAT64) : x;
    x = rp_build_cast(b, rp_softmax(b, wide, 3), rp_build_dtype(b, x));
    return rp_multiply_heads(b, modify(c, "prob_mod", x), rp_onnx_input(c, 2));
}

// The state is [batch, heads, key size, value size], and the other tensors are [batch, heads, time,
// size].
typedef struct linear_attention {
    rp_view queries, keys, values, decays, rates, state;
} linear_attention;

enum linear_attention_input {
    INPUT_STATE = 3,
    INPUT_DECAY,
    INPUT_BETA,
};

static linear_attention read_linear_attention(rp_onnx_call *c)
{
    enum {
        GATED_DELTA,
        GATED,
        DELTA
    };
    rp_builder *b = c->b;
    int64_t key_heads = rp_onnx_required_int(c, "kv_num_heads");
    int64_t value_heads = rp_onnx_int(c, "v_num_heads", 0);
    linear_attention a = {
        rp_split_heads(b, rp_onnx_input(c, 0), rp_onnx_required_int(c, "q_num_heads")),
        rp_split_heads(b, rp_onnx_input(c, 1), key_heads),
        rp_split_heads(b, rp_onnx_input(c, 2), value_heads ? value_heads : key_heads)};
    int64_t heads = rp_dim(a.values, 1);
    a.queries = rp_repeat(b, a.queries, 1, heads / rp_dim(a.keys, 1));
    a.keys = rp_repeat(b, a.keys, 1, heads / rp_dim(a.keys, 1));

    int rule = rp_onnx_choice(c, "update_rule", "gated_delta gated delta linear");
    rp_require(b,
               rp_onnx_has(c, INPUT_DECAY) == (rule <= GATED) &&
                   rp_onnx_has(c, INPUT_BETA) == (rule == GATED_DELTA || rule == DELTA),
               "its decay and beta do not fit its update rule");
    if (rp_onnx_has(c, INPUT_DECAY))
        a.decays = rp_exp(b, rp_split_heads(b, rp_onnx_input(c, INPUT_DECAY), heads));
    if (rp_onnx_has(c, INPUT_BETA))
        a.rates = rp_split_heads(b, rp_onnx_input(c, INPUT_BETA),
                                 rp_dim(rp_onnx_input(c, INPUT_BETA), 2));
    rp_shape shape = RP_SHAPE(rp_dim(a.keys, 0), heads, rp_dim(a.keys, 3), rp_dim(a.values, 3));
    a.state = rp_onnx_has(c, INPUT_STATE) ? rp_onnx_input(c, INPUT_STATE)
                                          : rp_filled(b, rp_build_dtype(b, a.keys), shape, 0);
    rp_require_shape(b, a.state, shape, "the past state");
    return a;
}

static rp_view step_linear_attention(rp_builder *b, linear_attention *a, int64_t t)
{
    rp_view key = rp_slice(b, a->keys, 2, t, 1, 1);
    rp_view value = rp_slice(b, a->values, 2, t, 1, 1);
    if (a->decays.value)
        a->state = rp_mul(b, a->state, rp_unsqueeze(b, rp_pick(b, a->decays, 2, t), -1));
    if (a->rates.value)
        value = rp_mul(b, rp_sub(b, value, rp_build_matmul(b, key, a->state)),
                       rp_slice(b, a->rates, 2, t, 1, 1));
    a->state = rp_add(b, a->state, rp_mul(b, rp_move_axis(b, key, 2, 3), value));
    return rp_multiply_heads(b, rp_slice(b, a->queries, 2, t, 1, 1), a->state);
}

static rp_view lower_linear_attention(rp_onnx_call *c)
{
    rp_builder *b = c->b;
    linear_attention a = read_linear_attention(c);
    double scale = rp_onnx_float(c, "scale", 0);
    rp_onnx_int(c, "chunk_size", 0); // This hint does not change the result.

    // Each list starts with an empty part, since there may be no steps.
    size_t count = (size_t)rp_dim(a.keys, 2);
    rp_view *outputs = rp_onnx_scratch(c, count + 1, sizeof *outputs);
    rp_view *states = rp_onnx_scratch(c, count + 1, sizeof *states);
    if (!outputs || !states)
        return RP_NO_VIEW;
    outputs[0] = rp_multiply_heads(b, rp_slice(b, a.queries, 2, 0, 0, 1), a.state);
    states[0] = rp_slice(b, rp_unsqueeze(b, a.state, 1), 1, 0, 0, 1);
    for (size_t t = 0; t < count && rp_build_take_steps(c->b, 4); t++) {
        outputs[t + 1] = step_linear_attention(b, &a, (int64_t)t);
        states[t + 1] = rp_unsqueeze(b, a.state, 1);
    }
    const rp_onnx_type *state_type =
        rp_onnx_operand(c, rp_onnx_has(c, INPUT_STATE) ? INPUT_STATE : 0)->type;
    rp_onnx_set_typed(c, 1, a.state, state_type);
    if (rp_onnx_wants(c, 2))
        rp_onnx_set_typed(c, 2, rp_build_concat(b, states, count + 1, 1), state_type);
    rp_view y = rp_join_heads(b, rp_build_concat(b, outputs, count + 1, 2));
    return rp_times(b, y, scale == 0 ? 1 / sqrt((double)rp_dim(a.keys, 3)) : scale);
}

static rp_view lower_rotary_embedding(rp_onnx_call *c)
{
    rp_view x = headed_input(c, 0, "num_heads");
    int64_t size = rp_onnx_int(c, "rotary_embedding_dim", 0);
    rp_view angles = rp_onnx_angles(c, 1, rp_onnx_input(c, 3));
    rp_require(c->b, rp_dim(angles, 3) / 2 == (size ? size : rp_dim(x, 3)) / 2,
               "its cosines and sines do not fit the part that it rotates");
    rp_view y = rp_rotate(c->frame->run->lowering, x, angles, rp_onnx_int(c, "interleaved", 0));
    return rp_onnx_input(c, 0).shape.rank == 3 ? rp_join_heads(c->b, y) : y;
}

const rp_onnx_operator rp_onnx_attention[] = {
    {"Attention", lower_attention, .since_opset = 23, .inputs = 3, .optional_inputs = 4},
    {"LinearAttention", lower_linear_attention, .since_opset = 27, .inputs = 3,
     .optional_inputs = 3},
    {"RotaryEmbedding", lower_rotary_embedding, .since_opset = 23, .inputs = 3,
     .optional_inputs = 1},
    {"ai.onnx.preview.FlexAttention", lower_flex_attention, .since_opset = 1, .inputs = 3},
    {0},
};
