// The operators Attention, QAttention and MultiHeadAttention of the domain com.microsoft. The first
// two compute their own queries, keys and values, and have one tensor for their whole past.
#include <math.h>

#include "model/common/attention/attend.h"
#include "model/onnx/lower/past.h"
#include "model/onnx/operators/quantised.h"

// Where an operator has its optional inputs. It lacks those that are 0.
typedef struct signature {
    size_t mask, bias, past, past_length;
} signature;

enum form {
    FLOAT,
    QUANTISED,
    MULTI_HEAD,
};

static const signature signatures[] = {
    [FLOAT] = {.mask = 3, .past = 4, .bias = 5, .past_length = 6},
    [QUANTISED] = {.mask = 5, .past = 8},
    [MULTI_HEAD] = {.mask = 4, .bias = 5, .past = 6, .past_length = 8},
};

static rp_view optional_input(rp_onnx_call *c, size_t input)
{
    return input ? rp_onnx_input(c, input) : RP_NO_VIEW;
}

static rp_view plus(rp_builder *b, rp_view x, rp_view y)
{
    return x.value && y.value ? rp_add(b, x, y) : x.value ? x : y;
}

// Reads a mask that has where each sequence's keys end. Where they start may follow that, or else
// offsets that the ends make redundant.
static rp_view keys_within_bounds(rp_builder *b, rp_view mask, int64_t batch, int64_t keys)
{
    int64_t count = rp_dim(mask, 0);
    rp_require(b, count == batch || count == 2 * batch || count == 3 * batch + 2,
               "a mask of shape %s does not fit the batch", rp_shape_text(&mask.shape).text);
    rp_view places = rp_build_iota(b, RP_INT32, keys);
    rp_view is_seen = rp_less(b, places, rp_along(b, rp_slice(b, mask, 0, 0, batch, 1), 0, 4));
    if (count != 2 * batch)
        return is_seen;
    rp_view starts = rp_along(b, rp_slice(b, mask, 0, batch, batch, 1), 0, 4);
    return rp_and(b, is_seen, rp_less_equal(b, starts, places));
}

// Returns what the mask adds to the scores, or an absent view. A mask of flags has one for each
// key, or for each query and key, or for each pair of positions that there can ever be.
static rp_view padding_bias(rp_onnx_call *c, const rp_attention *a, int64_t past)
{
    rp_builder *b = c->b;
    double filter = rp_onnx_float(c, "mask_filter_value", -10000);
    rp_view mask = optional_input(c, signatures[c->variant].mask);
    int64_t queries = rp_dim(a->queries, 2), keys = rp_dim(a->keys, 2);
    if (!mask.value || !rp_require_rank(b, mask, 1, 4, "the mask"))
        return RP_NO_VIEW;
    if (mask.shape.rank == 1)
        mask = keys_within_bounds(b, mask, rp_dim(a->queries, 0), keys);
    else if (mask.shape.rank == 4)
        mask = rp_slice(b, rp_slice(b, mask, 2, past, queries, 1), 3, 0, keys, 1);
    while (mask.shape.rank < 4 && rp_build_ok(b))
        mask = rp_unsqueeze(b, mask, 1);
    rp_view is_seen = rp_build_dtype(b, mask) == RP_BOOL ? mask : rp_above(b, mask, 0);
    return rp_select(b, is_seen, rp_like(b, a->queries, 0), rp_like(b, a->queries, filter));
}

// Finishes an operator whose keys and values start with `past` from earlier runs.
static rp_view attend(rp_onnx_call *c, rp_attention *a, int64_t past)
{
    rp_builder *b = c->b;
    double scale = rp_onnx_float(c, "scale", 0);
    int64_t queries = rp_dim(a->queries, 2);
    a->scale = scale == 0 ? 1 / sqrt((double)rp_dim(a->queries, 3)) : scale;
    a->bias = plus(b, optional_input(c, signatures[c->variant].bias), padding_bias(c, a, past));
    if (rp_onnx_int(c, "unidirectional", 0) && queries > 1)
        a->ranges = rp_key_ranges(b, &(rp_sight){rp_places_after(b, past, queries), -1, 0});
    return rp_join_heads(b, rp_attend(c->frame->run->lowering, a));
}

// The past may be a buffer of fixed size, of which an input says how much is filled.
static bool is_past_a_buffer(rp_onnx_call *c)
{
    const signature *inputs = &signatures[c->variant];
    bool has_length = inputs->past_length && rp_onnx_has(c, inputs->past_length);
    if (c->variant == MULTI_HEAD)
        return has_length && rp_onnx_has(c, inputs->past);
    bool is_shared = rp_onnx_int(c, "past_present_share_buffer", 0) && rp_onnx_has(c, inputs->past);
    return is_shared && rp_require(c->b, has_length, "it shares a buffer, but has no past length");
}

static int64_t past_length(rp_onnx_call *c)
{
    const signature *inputs = &signatures[c->variant];
    if (is_past_a_buffer(c))
        return rp_onnx_input_int(c, inputs->past_length, 0);
    return rp_onnx_has(c, inputs->past) ? rp_dim(rp_onnx_operand(c, inputs->past)->view, -2) : 0;
}

// Returns `length` rows of an input followed by those of x, and sets the matching output.
static rp_view with_past(rp_onnx_call *c, size_t input, int64_t length, rp_view x, size_t output)
{
    rp_builder *b = c->b;
    int axis = rp_axis(b, -2, x.shape.rank);
    rp_view all, present;
    if (is_past_a_buffer(c)) {
        rp_view buffer = rp_onnx_input(c, input);
        all = rp_join(b, rp_slice(b, buffer, axis, 0, length, 1), x, axis);
        int64_t used = rp_dim(all, axis);
        present =
            rp_join(b, all, rp_slice(b, buffer, axis, used, rp_dim(buffer, axis) - used, 1), axis);
    } else {
        all = present = rp_onnx_after_past(c, input, x, axis);
    }
    if (rp_onnx_wants(c, output))
        rp_onnx_set(c, output, present);
    return all;
}

// Attention and QAttention

// Computes the queries, keys and values side by side.
static rp_view project(rp_onnx_call *c)
{
    rp_view x = rp_onnx_input(c, 0);
    rp_require_rank(c->b, x, 3, 3, "the input");
    if (c->variant == FLOAT)
        return plus(c->b, rp_build_matmul(c->b, x, rp_onnx_weights(c, 1)), rp_onnx_input(c, 2));
    rp_onnx_product product = rp_onnx_matmul_product(x, rp_onnx_input(c, 1));
    rp_onnx_scale_product(c->b, &product,
                          (rp_onnx_scaling){rp_onnx_parameter(c, 3), rp_onnx_parameter(c, 6)},
                          (rp_onnx_scaling){rp_onnx_parameter(c, 4), rp_onnx_parameter(c, 7)});
    product.offset = rp_onnx_input(c, 2);
    rp_onnx_value value = rp_onnx_product_value(c, &product, rp_onnx_type_of(RP_FLOAT32));
    return rp_onnx_working(c->b, &value);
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
    return rp_split_heads(c->b, x, rp_onnx_required_int(c, "num_heads"));
}

// Returns the angles of GPT-NeoX, which this operator has built in, or an absent view.
static rp_view built_in_angles(rp_onnx_call *c, rp_view queries, int64_t past)
{
    const double base = 10000;
    rp_builder *b = c->b;
    int64_t size = rp_onnx_int(c, "rotary_embedding_dim", 0);
    size = size ? size : rp_dim(queries, 3);
    if (!rp_onnx_int(c, "do_rotary", 0) ||
        !rp_require(b, size > 0 && size <= rp_dim(queries, 3) && size % 2 == 0,
                    "'rotary_embedding_dim' does not fit its heads"))
        return RP_NO_VIEW;
    rp_view pairs = rp_build_iota(b, RP_FLOAT64, size / 2);
    rp_view rates = rp_exp(b, rp_times(b, pairs, -2 * log(base) / (double)size));
    rp_view angles = rp_mul(b, rates, rp_places_after(b, past, rp_dim(queries, 2)));
    return rp_join(b, rp_build_unary(b, RP_OP_COS, angles), rp_build_unary(b, RP_OP_SIN, angles),
                   3);
}

static rp_view lower_attention(rp_onnx_call *c)
{
    rp_builder *b = c->b;
    rp_lowering *lowering = c->frame->run->lowering;
    size_t past = signatures[c->variant].past;
    int64_t length = past_length(c);
    rp_view all = project(c);
    rp_attention a = {.queries = split_projection(c, all, 0)};
    rp_view angles = built_in_angles(c, a.queries, length);
    a.queries = rp_rotate(lowering, a.queries, angles, false);
    a.keys = rp_rotate(lowering, split_projection(c, all, 1), angles, false);
    a.values = split_projection(c, all, 2);
    if (rp_onnx_has(c, past) || rp_onnx_wants(c, 1)) {
        rp_view both =
            with_past(c, past, length, rp_stack(b, (rp_view[]){a.keys, a.values}, 2, 0), 1);
        a.keys = rp_pick(b, both, 0, 0);
        a.values = rp_pick(b, both, 0, 1);
    }
    return attend(c, &a, length);
}

// MultiHeadAttention

enum multi_head_input {
    QUERIES,
    KEYS,
    VALUES,
    PROJECTION_BIAS,
    BEAM_ORDER = 9,
};

// Returns the queries, keys or values as [batch, heads, length, size]. An input of rank 5 packs its
// own part with those after it, and keys and values of rank 4 are ready for use.
static rp_view read_part(rp_onnx_call *c, size_t part, int64_t bias_start)
{
    rp_builder *b = c->b;
    size_t input = part;
    while (input > QUERIES && !rp_onnx_has(c, input))
        input--;
    rp_view x = rp_onnx_input(c, input);
    int64_t heads = rp_onnx_required_int(c, "num_heads");
    bool is_ready = x.shape.rank == 4 && input == part && part != QUERIES;
    if (x.shape.rank == 5 && rp_dim(x, 3) == (int64_t)(VALUES + 1 - input))
        x = rp_move_axis(b, rp_pick(b, x, 3, (int64_t)(part - input)), 2, 1);
    else if (!is_ready && rp_require(b, input == part, "its input %zu is missing", part))
        x = rp_split_heads(b, x, heads);
    rp_require(b, rp_dim(x, 1) == heads, "'num_heads' is not that of the input");
    if (is_ready || !rp_onnx_has(c, PROJECTION_BIAS))
        return x;
    rp_view bias = rp_slice(b, rp_onnx_input(c, PROJECTION_BIAS), 0, bias_start,
                            rp_dim(x, 1) * rp_dim(x, 3), 1);
    return rp_add(b, x, rp_build_reshape(b, bias, RP_SHAPE(rp_dim(x, 1), 1, rp_dim(x, 3))));
}

static rp_view lower_multi_head(rp_onnx_call *c)
{
    if (rp_onnx_has(c, BEAM_ORDER))
        return rp_build_fail(c->b, RP_ERROR_UNSUPPORTED, "'cache_indirection' is not supported");
    size_t past = signatures[MULTI_HEAD].past;
    int64_t length = past_length(c);
    rp_view stages[RP_STAGE_COUNT] = {0};
    rp_attention a = {.queries = read_part(c, QUERIES, 0),
                      .out_stages = rp_onnx_wants(c, 3) ? stages : NULL};
    int64_t width = rp_dim(a.queries, 1) * rp_dim(a.queries, 3);
    a.keys = with_past(c, past, length, read_part(c, KEYS, width), 1);
    a.values = with_past(c, past + 1, length, read_part(c, VALUES, 2 * width), 2);
    rp_view y = attend(c, &a, length);
    if (a.out_stages)
        rp_onnx_set(c, 3, stages[RP_STAGE_MASKED]);
    return y;
}

const rp_onnx_operator rp_onnx_multi_head[] = {
    {"com.microsoft.Attention", lower_attention, FLOAT, .since_opset = 1, .inputs = 2,
     .optional_inputs = 5},
    {"com.microsoft.MultiHeadAttention", lower_multi_head, MULTI_HEAD, .since_opset = 1,
     .inputs = 1, .optional_inputs = 9, .note = "No cache_indirection"},
    {"com.microsoft.QAttention", lower_attention, QUANTISED, .since_opset = 1, .inputs = 5,
     .optional_inputs = 4},
    {0},
};
