// Attention, and the position encoding that goes with it.
#include <math.h>

#include "model/common/layers.h"
#include "model/onnx/operators.h"

// These turn [batch, length, heads x size] into [batch, heads, length, size], and back.
static rp_view split_heads(rp_builder *b, rp_view x, int64_t heads)
{
    rp_require_rank(b, x, 3, 3, "an input with its heads side by side");
    return rp_move_axis(b, rp_split_axis(b, x, 2, heads), 2, 1);
}

static rp_view join_heads(rp_builder *b, rp_view x)
{
    return rp_merge_axes(b, rp_move_axis(b, x, 1, 2), 2, 4);
}

static rp_view headed_input(rp_onnx_call *c, size_t input, const char *heads_attribute)
{
    rp_view x = rp_onnx_input(c, input);
    if (x.shape.rank != 4)
        return split_heads(c->b, x, rp_onnx_required_int(c, heads_attribute));
    int64_t heads = rp_onnx_int(c, heads_attribute, 0);
    rp_require(c->b, heads == 0 || heads == rp_dim(x, 1), "'%s' is not that of the input",
               heads_attribute);
    return x;
}

// A matmul in which each head of y serves a run of x's heads, with no copy of y.
static rp_view multiply_heads(rp_builder *b, rp_view x, rp_view y)
{
    rp_view rows = rp_merge_axes(b, rp_split_axis(b, x, 1, rp_dim(y, 1)), 2, 4);
    return rp_build_reshape(b, rp_build_matmul(b, rows, y),
                            RP_SHAPE(rp_dim(x, 0), rp_dim(x, 1), rp_dim(x, 2), rp_dim(y, 3)));
}

static rp_view score(rp_onnx_call *c, rp_view queries, rp_view keys)
{
    double scale = rp_onnx_float(c, "scale", 1 / sqrtf((float)rp_dim(queries, 3)));
    return rp_times(c->b, multiply_heads(c->b, queries, rp_move_axis(c->b, keys, 2, 3)), scale);
}

static rp_view softmax(rp_onnx_call *c, rp_view x)
{
    // The softmax is never computed in a type narrower than float32.
    const rp_onnx_type *type =
        rp_onnx_type_attribute(c, "softmax_precision", rp_onnx_type_of(RP_FLOAT32));
    rp_view wide = type->working == RP_FLOAT64 ? rp_build_cast(c->b, x, RP_FLOAT64) : x;
    return rp_build_cast(c->b, rp_softmax(c->b, wide, 3), rp_build_dtype(c->b, x));
}

enum attention_input {
    INPUT_MASK = 3,
    INPUT_PAST_KEYS,
    INPUT_PAST_VALUES,
    INPUT_KEY_COUNTS,
};

// Returns what to add to the scores, which is minus infinity where a query may not see a key; or an
// absent view if there is nothing to add.
static rp_view read_mask(rp_onnx_call *c, rp_view scores)
{
    rp_builder *b = c->b;
    rp_view mask = rp_onnx_input(c, INPUT_MASK);
    if (!mask.value)
        return RP_NO_VIEW;
    if (rp_build_dtype(b, mask) == RP_BOOL)
        mask = rp_select(b, mask, rp_like(b, scores, 0), rp_like(b, scores, -INFINITY));
    mask = rp_build_cast(b, mask, rp_build_dtype(b, scores));
    int64_t missing = rp_dim(scores, 3) - rp_dim(mask, -1);
    return c->opset >= 24 && missing > 0 ? rp_pad_axis(b, mask, -1, 0, missing, -INFINITY) : mask;
}

static rp_view hide(rp_builder *b, rp_view mask, rp_view scores, rp_view is_hidden)
{
    return rp_replace(b, mask.value ? mask : rp_like(b, scores, 0), is_hidden, -INFINITY);
}

static rp_view build_mask(rp_onnx_call *c, rp_view scores)
{
    rp_builder *b = c->b;
    rp_view mask = read_mask(c, scores);
    rp_view keys = rp_build_iota(b, RP_INT32, rp_dim(scores, 3));
    rp_view queries = rp_unsqueeze(b, rp_build_iota(b, RP_INT32, rp_dim(scores, 2)), 1);
    if (rp_onnx_has(c, INPUT_PAST_KEYS))
        queries = rp_plus(b, queries, (double)rp_dim(rp_onnx_input(c, INPUT_PAST_KEYS), 2));
    if (rp_onnx_has(c, INPUT_KEY_COUNTS)) {
        rp_require(b, !rp_onnx_has(c, INPUT_PAST_KEYS), "it has both past keys and their counts");
        rp_view counts =
            rp_along(b, rp_build_cast(b, rp_onnx_input(c, INPUT_KEY_COUNTS), RP_INT32), 0, 4);
        queries = rp_add(b, queries, rp_plus(b, counts, (double)-rp_dim(scores, 2)));
        mask = hide(b, mask, scores, rp_less_equal(b, counts, keys));
    }
    int64_t behind = rp_onnx_int(c, "left_window_size", -1);
    int64_t ahead = rp_onnx_int(c, "right_window_size", -1);
    ahead = rp_onnx_int(c, "is_causal", 0) ? 0 : ahead;
    if (behind >= 0)
        mask = hide(b, mask, scores, rp_above(b, rp_sub(b, queries, keys), (double)behind));
    if (ahead >= 0)
        mask = hide(b, mask, scores, rp_above(b, rp_sub(b, keys, queries), (double)ahead));
    return mask;
}

static rp_view with_past(rp_onnx_call *c, size_t input, size_t past)
{
    rp_view x = headed_input(c, input, "kv_num_heads");
    x = rp_onnx_has(c, past) ? rp_join(c->b, rp_onnx_input(c, past), x, 2) : x;
    rp_onnx_set_typed(c, input, x, rp_onnx_operand(c, input)->type);
    return x;
}

static rp_view lower_attention(rp_onnx_call *c)
{
    enum {
        PRODUCT,
        CAPPED,
        MASKED,
        WEIGHTS,
        STAGE_COUNT
    };
    rp_builder *b = c->b;
    rp_view stages[STAGE_COUNT];
    stages[PRODUCT] = score(c, headed_input(c, 0, "q_num_heads"), with_past(c, 1, INPUT_PAST_KEYS));
    double cap = rp_onnx_float(c, "softcap", 0);
    stages[CAPPED] = stages[PRODUCT];
    if (cap > 0)
        stages[CAPPED] =
            rp_times(b, rp_build_unary(b, RP_OP_TANH, rp_over(b, stages[PRODUCT], cap)), cap);
    rp_view mask = build_mask(c, stages[CAPPED]);
    stages[MASKED] = mask.value ? rp_add(b, stages[CAPPED], mask) : stages[CAPPED];
    stages[WEIGHTS] = softmax(c, stages[MASKED]);

    rp_view values = with_past(c, 2, INPUT_PAST_VALUES);
    rp_view y = multiply_heads(b, stages[WEIGHTS],
                               rp_build_cast(b, values, rp_build_dtype(b, stages[WEIGHTS])));
    // A query that sees no key gives zeros.
    if (mask.value && mask.shape.rank) {
        rp_view is_blind = rp_is(b, rp_reduce_axis(b, RP_REDUCE_MAX, mask, -1), -INFINITY);
        y = rp_replace(b, y, is_blind, 0);
        stages[WEIGHTS] = rp_replace(b, stages[WEIGHTS], is_blind, 0);
    }
    uint64_t shown = (uint64_t)rp_onnx_int(c, "qk_matmul_output_mode", 0);
    if (rp_require(b, shown < STAGE_COUNT, "'qk_matmul_output_mode' is out of range"))
        rp_onnx_set(c, 3, stages[shown % STAGE_COUNT]);
    return rp_onnx_input(c, 0).shape.rank == 3 ? join_heads(b, y) : y;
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
    rp_view scores = modify(c, "score_mod", score(c, rp_onnx_input(c, 0), rp_onnx_input(c, 1)));
    return multiply_heads(c->b, modify(c, "prob_mod", softmax(c, scores)), rp_onnx_input(c, 2));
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
        split_heads(b, rp_onnx_input(c, 0), rp_onnx_required_int(c, "q_num_heads")),
        split_heads(b, rp_onnx_input(c, 1), key_heads),
        split_heads(b, rp_onnx_input(c, 2), value_heads ? value_heads : key_heads)};
    int64_t heads = rp_dim(a.values, 1);
    a.queries = rp_repeat(b, a.queries, 1, heads / rp_dim(a.keys, 1));
    a.keys = rp_repeat(b, a.keys, 1, heads / rp_dim(a.keys, 1));

    int rule = rp_onnx_choice(c, "update_rule", "gated_delta gated delta linear");
    rp_require(b,
               rp_onnx_has(c, INPUT_DECAY) == (rule <= GATED) &&
                   rp_onnx_has(c, INPUT_BETA) == (rule == GATED_DELTA || rule == DELTA),
               "its decay and beta do not fit its update rule");
    if (rp_onnx_has(c, INPUT_DECAY))
        a.decays = rp_exp(b, split_heads(b, rp_onnx_input(c, INPUT_DECAY), heads));
    if (rp_onnx_has(c, INPUT_BETA))
        a.rates =
            split_heads(b, rp_onnx_input(c, INPUT_BETA), rp_dim(rp_onnx_input(c, INPUT_BETA), 2));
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
    return multiply_heads(b, rp_slice(b, a->queries, 2, t, 1, 1), a->state);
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
    outputs[0] = multiply_heads(b, rp_slice(b, a.queries, 2, 0, 0, 1), a.state);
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
    rp_view y = join_heads(b, rp_build_concat(b, outputs, count + 1, 2));
    return rp_times(b, y, scale == 0 ? 1 / sqrt((double)rp_dim(a.keys, 3)) : scale);
}

// Returns an input of cosines or sines as [batch, 1, length, pairs].
static rp_view angle_input(rp_onnx_call *c, size_t input, int64_t pairs)
{
    rp_view table = rp_onnx_input(c, input);
    table = rp_onnx_has(c, 3) ? rp_build_take(c->b, table, 0, rp_onnx_input(c, 3)) : table;
    rp_require(c->b, table.shape.rank == 3 && rp_dim(table, 2) == pairs,
               "its cosines and sines do not fit the part that it rotates");
    return rp_unsqueeze(c->b, table, 1);
}

static rp_view lower_rotary_embedding(rp_onnx_call *c)
{
    rp_builder *b = c->b;
    rp_view x = headed_input(c, 0, "num_heads");
    int64_t size = rp_onnx_int(c, "rotary_embedding_dim", 0);
    int64_t pairs = (size ? size : rp_dim(x, 3)) / 2;
    bool interleaves = rp_onnx_int(c, "interleaved", 0);
    rp_view cosines = angle_input(c, 1, pairs);
    rp_view sines = angle_input(c, 2, pairs);
    rp_view first = rp_slice(b, x, 3, 0, pairs, 1 + interleaves);
    rp_view second = rp_slice(b, x, 3, interleaves ? 1 : pairs, pairs, 1 + interleaves);
    rp_view turned[] = {rp_sub(b, rp_mul(b, first, cosines), rp_mul(b, second, sines)),
                        rp_add(b, rp_mul(b, first, sines), rp_mul(b, second, cosines))};
    rp_view y = rp_merge_axes(b, rp_stack(b, turned, 2, 3 + interleaves), 3, 5);
    y = rp_join(b, y, rp_slice(b, x, 3, rp_dim(y, 3), rp_dim(x, 3) - rp_dim(y, 3), 1), 3);
    return rp_onnx_input(c, 0).shape.rank == 3 ? join_heads(b, y) : y;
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
