// GroupQueryAttention and RotaryEmbedding, of the domain com.microsoft, which ONNX Runtime's model
// builder writes for a decoder. ../../padding.c relies on how the first treats a longer cache.
#include <math.h>

#include "base/dtype.h"
#include "base/numbers.h"
#include "model/common/attention/attend.h"
#include "model/common/attention/cache.h"
#include "model/onnx/lower/past.h"
#include "model/onnx/lower/repeats.h"
#include "model/onnx/operators.h"

enum input {
    QUERIES,
    KEYS,
    VALUES,
    PAST_KEYS,
    PAST_VALUES,
    LAST_PLACES, // For each sequence, the place of its last token.
    TOTAL_LENGTH,
    COSINES,
    SINES,
    POSITIONS,
    BIAS,
    SINKS,
    KEY_SCALE,
    VALUE_SCALE,
    QUERY_NORM,
    KEY_NORM,
    QUERY_COUNTS,
    INPUT_COUNT,
};

// The tokens of one run. All of a decoder's layers have the same, so what follows from them is
// shared.
typedef struct step {
    int64_t batch, tokens;
    int64_t length; // That of the cache, after this run.
    rp_view places; // int32 [batch, 1, tokens, 1]: the tokens' rows in the cache.
} step;

static bool is_supported(rp_onnx_call *c)
{
    const char *feature = NULL;
    rp_onnx_int(c, "kv_cache_bit_width", 0);
    if (rp_onnx_choice(c, "k_quant_type", "NONE PER_TENSOR PER_CHANNEL") |
        rp_onnx_choice(c, "v_quant_type", "NONE PER_TENSOR PER_CHANNEL") |
        rp_onnx_has(c, KEY_SCALE) | rp_onnx_has(c, VALUE_SCALE))
        feature = "a quantised cache";
    if (rp_onnx_int(c, "sliding_window_cache", 0))
        feature = "'sliding_window_cache'";
    if (rp_onnx_has(c, QUERY_COUNTS))
        feature = "'query_seqlens'";
    if (feature)
        rp_build_fail(c->b, RP_ERROR_UNSUPPORTED, "%s is not supported", feature);
    return rp_require(c->b, rp_onnx_has(c, LAST_PLACES) && rp_onnx_has(c, TOTAL_LENGTH),
                      "it needs 'seqlens_k' and 'total_sequence_length'");
}

// Reads the queries, keys and values, which may all lie side by side in the first input.
static void read_parts(rp_onnx_call *c, rp_view *out_parts)
{
    rp_builder *b = c->b;
    int64_t heads = rp_onnx_required_int(c, "num_heads");
    int64_t key_heads = rp_onnx_required_int(c, "kv_num_heads");
    if (!rp_require(b, heads > 0 && heads <= INT32_MAX && key_heads > 0 && heads % key_heads == 0,
                    "'num_heads' must be a multiple of 'kv_num_heads'"))
        return;
    bool is_packed = !rp_onnx_has(c, KEYS);
    rp_view all = is_packed ? rp_split_heads(b, rp_onnx_input(c, QUERIES), heads + 2 * key_heads)
                            : RP_NO_VIEW;
    for (int64_t part = QUERIES, start = 0; part <= VALUES; part++) {
        int64_t count = part == QUERIES ? heads : key_heads;
        out_parts[part] = is_packed ? rp_slice(b, all, 1, start, count, 1)
                                    : rp_split_heads(b, rp_onnx_input(c, (size_t)part), count);
        start += count;
        rp_require(b, rp_build_dtype(b, out_parts[part]) == RP_FLOAT32,
                   "its inputs must be floats of up to 32 bits");
        rp_require(b,
                   rp_dim(out_parts[part], 0) == rp_dim(out_parts[QUERIES], 0) &&
                       rp_dim(out_parts[part], 2) == rp_dim(out_parts[QUERIES], 2),
                   "its queries, keys and values must be for the same tokens");
    }
}

static rp_view normalise_heads(rp_onnx_call *c, rp_view x, size_t scale, const char *epsilon)
{
    float common = (float)rp_onnx_float(c, "qk_norm_epsilon", 1e-6F);
    rp_normalise_params params = {RP_NORMALISE_RMS, (float)rp_onnx_float(c, epsilon, common)};
    return rp_onnx_has(c, scale)
               ? rp_build_normalise(c->b, params, x, 3, 4, rp_onnx_input(c, scale), RP_NO_VIEW)
               : x;
}

// Returns the number of tokens in each sequence, as int32 [batch, 1, 1, 1].
static rp_view count_tokens(rp_onnx_call *c, int64_t batch)
{
    rp_builder *b = c->b;
    rp_view last = rp_build_cast(b, rp_onnx_input(c, LAST_PLACES), RP_INT32);
    return rp_plus(b, rp_build_reshape(b, last, RP_SHAPE(batch, 1, 1, 1)), 1);
}

static rp_hash key_of(rp_onnx_call *c, const char *name, const step *s)
{
    rp_view last = rp_onnx_input(c, LAST_PLACES);
    rp_hash key = rp_onnx_key_of(name, &last, 1);
    rp_hash_bytes(&key, (int64_t[]){s->batch, s->tokens, s->length}, 3 * sizeof(int64_t));
    return key;
}

// The tokens end at each sequence's last place. In a first prompt, a sequence that is shorter than
// the others starts at 0 all the same, and has padding at its end.
static step read_step(rp_onnx_call *c, rp_view queries)
{
    rp_builder *b = c->b;
    step s = {rp_dim(queries, 0), rp_dim(queries, 2)};
    int64_t total = rp_onnx_input_int(c, TOTAL_LENGTH, 0);
    int64_t past = rp_onnx_has(c, PAST_KEYS) ? rp_dim(rp_onnx_operand(c, PAST_KEYS)->view, 2) : 0;
    rp_require(b, total >= s.tokens && total - s.tokens <= past,
               "its total length is %lld, but it has %lld past tokens and %lld new ones",
               (long long)total, (long long)past, (long long)s.tokens);
    s.length = RP_MAX(total, past);

    rp_hash key = key_of(c, "places", &s);
    s.places = rp_onnx_shared(c->frame, key);
    if (s.places.value)
        return s;
    rp_view first = rp_at_least(b, rp_plus(b, count_tokens(c, s.batch), (double)-s.tokens), 0);
    s.places = rp_add(b, first, rp_places_after(b, 0, s.tokens));
    rp_onnx_share(c->frame, key, s.places);
    return s;
}

static rp_view read_ranges(rp_onnx_call *c, const step *s)
{
    int64_t window = rp_onnx_int(c, "local_window_size", -1);
    rp_sight sight = {s->places, window > 0 ? window - 1 : -1,
                      rp_onnx_int(c, "causal", 1) ? 0 : -1};
    rp_hash key = key_of(c, "ranges", s);
    rp_hash_number(&key, sight.behind);
    rp_hash_number(&key, sight.ahead);
    rp_view ranges = rp_onnx_shared(c->frame, key);
    if (ranges.value)
        return ranges;
    // Looking the places up makes the run fail if one is outside the cache. The cache's writers do
    // not use that result, which is undefined in such a run.
    sight.places = rp_build_take(c->b, rp_build_iota(c->b, RP_INT32, s->length), 0, s->places);
    sight.counts = count_tokens(c, s->batch);
    return rp_onnx_share(c->frame, key, rp_key_ranges(c->b, &sight));
}

static rp_view read_angles(rp_onnx_call *c, const step *s)
{
    if (!rp_onnx_int(c, "do_rotary", 0) ||
        !rp_require(c->b, rp_onnx_has(c, COSINES) && rp_onnx_has(c, SINES),
                    "it rotates, but has no cosines and sines"))
        return RP_NO_VIEW;
    rp_view positions = rp_onnx_has(c, POSITIONS)
                            ? rp_onnx_input(c, POSITIONS)
                            : rp_build_reshape(c->b, s->places, RP_SHAPE(s->batch, s->tokens));
    return rp_build_cast(c->b, rp_onnx_angles(c, COSINES, positions), RP_FLOAT32);
}

// Writes the keys or the values into their cache, which stays in the type that the model has.
static rp_view write_cache(rp_onnx_call *c, size_t part, const step *s,
                           const rp_cache_rows *written)
{
    rp_builder *b = c->b;
    size_t input = part - KEYS + PAST_KEYS;
    const rp_onnx_type *type = rp_onnx_operand(c, QUERIES)->type;
    rp_view past = rp_onnx_has(c, input)
                       ? rp_onnx_stored(b, rp_onnx_operand(c, input))
                       : rp_onnx_to_stored(b, rp_slice(b, written->rows, 2, 0, 0, 1), type);
    rp_require(b,
               rp_build_dtype(b, past) == type->stored && rp_dtype_is_float(type->stored) &&
                   rp_dim(past, 2) <= s->length,
               "its past does not fit its other inputs");
    rp_view all = rp_cache_write(c->frame->run->lowering, past, s->length, written);
    rp_onnx_set_typed(c, part, all, type);
    return all;
}

// A smooth softmax is one whose sinks are all zero.
static rp_view read_sinks(rp_onnx_call *c, int64_t heads)
{
    bool is_smooth = rp_onnx_int(c, "smooth_softmax", 0) == 1;
    return rp_onnx_has(c, SINKS) || !is_smooth ? rp_onnx_input(c, SINKS)
                                               : rp_filled(c->b, RP_FLOAT32, RP_SHAPE(heads), 0);
}

static rp_view lower_group_query(rp_onnx_call *c)
{
    rp_builder *b = c->b;
    rp_lowering *lowering = c->frame->run->lowering;
    rp_view parts[VALUES + 1] = {0};
    if (is_supported(c))
        read_parts(c, parts);
    if (!rp_build_ok(b))
        return RP_NO_VIEW;
    step s = read_step(c, parts[QUERIES]);
    rp_view angles = read_angles(c, &s);
    bool interleaves = rp_onnx_int(c, "rotary_interleaved", 0);
    rp_view keys = normalise_heads(c, parts[KEYS], KEY_NORM, "k_norm_epsilon");

    rp_attention a = {.queries = normalise_heads(c, parts[QUERIES], QUERY_NORM, "q_norm_epsilon")};
    a.queries = rp_rotate(lowering, a.queries, angles, interleaves);
    a.keys = write_cache(c, KEYS, &s, &(rp_cache_rows){keys, angles, interleaves, s.places});
    a.values = write_cache(c, VALUES, &s, &(rp_cache_rows){parts[VALUES], .places = s.places});
    a.scale = rp_onnx_float(c, "scale", 0);
    a.scale = a.scale == 0 ? 1 / sqrt((double)rp_dim(a.queries, 3)) : a.scale;
    a.cap = rp_onnx_float(c, "softcap", 0);
    a.ranges = read_ranges(c, &s);
    a.sinks = read_sinks(c, rp_dim(a.queries, 1));
    a.bias = rp_onnx_input(c, BIAS);
    if (a.bias.value)
        a.bias = rp_pad_axis(b, a.bias, -1, 0, s.length - rp_dim(a.bias, -1), 0);
    if (rp_onnx_int(c, "qk_output", 0))
        return rp_build_fail(b, RP_ERROR_UNSUPPORTED, "'qk_output' is not supported");
    return rp_join_heads(b, rp_attend(lowering, &a));
}

// A single position is that of the first token.
static rp_view read_positions(rp_onnx_call *c, int64_t tokens)
{
    rp_builder *b = c->b;
    rp_view given = rp_onnx_input(c, 1);
    if (given.shape.rank > 1 || rp_view_count(&given) != 1)
        return given;
    return rp_unsqueeze(b, rp_add(b, rp_build_iota(b, rp_build_dtype(b, given), tokens), given), 0);
}

static rp_view lower_rotary_embedding(rp_onnx_call *c)
{
    rp_builder *b = c->b;
    // Neither of these changes what ONNX Runtime computes.
    rp_onnx_int(c, "is_packed_batching", 0);
    rp_onnx_float(c, "scale", 1);
    rp_view x = rp_onnx_input(c, 0);
    bool has_heads = x.shape.rank == 4;
    rp_view angles = rp_onnx_angles(c, 2, read_positions(c, rp_dim(x, -2)));
    int64_t heads = rp_onnx_int(c, "num_heads", 0), turned = rp_dim(angles, 3);
    int64_t size = rp_onnx_int(c, "rotary_embedding_dim", 0);
    if (!rp_require(b, turned > 0 && (size == 0 || size == turned),
                    "its cosines and sines do not fit the part that it rotates"))
        return RP_NO_VIEW;
    x = has_heads ? x : rp_split_heads(b, x, heads > 0 ? heads : rp_dim(x, 2) / turned);
    x = rp_rotate(c->frame->run->lowering, x, angles, rp_onnx_int(c, "interleaved", 0));
    return has_heads ? x : rp_join_heads(b, x);
}

const rp_onnx_operator rp_onnx_group_query[] = {
    {"com.microsoft.GroupQueryAttention", lower_group_query, .since_opset = 1, .inputs = 1,
     .optional_inputs = INPUT_COUNT - 1,
     .note = "No quantised cache, sliding_window_cache, query_seqlens or qk_output"},
    {"com.microsoft.RotaryEmbedding", lower_rotary_embedding, .since_opset = 1, .inputs = 4},
    {0},
};
