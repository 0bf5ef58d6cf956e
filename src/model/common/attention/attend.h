// Attention and rotary position embedding, for any format. Each is one node where that is possible,
// and otherwise plain nodes, through which gradients can pass.
#ifndef RP_MODEL_COMMON_ATTENTION_ATTEND_H
#define RP_MODEL_COMMON_ATTENTION_ATTEND_H

#include "model/model.h"

// These turn [batch, length, heads x size] into [batch, heads, length, size], and back.
rp_view rp_split_heads(rp_builder *b, rp_view x, int64_t heads);
rp_view rp_join_heads(rp_builder *b, rp_view x);

// A matmul in which each head of y serves a run of x's heads, with no copy of y.
rp_view rp_multiply_heads(rp_builder *b, rp_view x, rp_view y);

// Which keys each query sees.
typedef struct rp_sight {
    rp_view places; // Integers that broadcast to [batch, 1, queries, 1]: each query's own key.
    int64_t behind, ahead; // How many keys it sees on each side of that, or -1 for all.
    rp_view counts;        // Optional integers [batch, 1, 1, 1]: how many keys there are.
} rp_sight;

// Returns the `places` of `count` queries that follow `past` keys.
rp_view rp_places_after(rp_builder *b, int64_t past, int64_t count);

// Returns the `ranges` of rp_attention, or an absent view if every query sees every key.
rp_view rp_key_ranges(rp_builder *b, const rp_sight *sight);

typedef enum rp_attention_stage {
    RP_STAGE_PRODUCTS, // They have been scaled.
    RP_STAGE_CAPPED,
    RP_STAGE_MASKED,
    RP_STAGE_WEIGHTS,
    RP_STAGE_COUNT,
} rp_attention_stage;

typedef struct rp_attention {
    // These are [batch, heads, length, size]. Each head of the keys and values serves a run of the
    // queries' heads. The keys and values may be in a narrower type than the queries.
    rp_view queries, keys, values;
    double scale;
    // The rest are optional.
    double cap;     // A positive cap makes each score `cap * tanh(score / cap)`.
    rp_view bias;   // It is added to the scores, [batch, heads, queries, keys].
    rp_view ranges; // From rp_key_ranges().
    rp_view sinks;  // Each head's score for one more key, whose value is zero.
    // Whether a query whose bias is all minus infinity gives zeros, as it does if there are ranges.
    bool zeroes_blind;
    bool has_wide_softmax; // Whether the softmax is computed in float64.
    rp_view *out_stages;   // Receives RP_STAGE_COUNT tensors of the scores' shape.
} rp_attention;

rp_view rp_attend(rp_lowering *lowering, const rp_attention *attention);

// Turns pairs of the first elements of each row of x, [batch, heads, length, size]: see
// RP_ROTATE_ANGLES. `angles` is [batch or 1, 1, length or 1, 2 x pairs], or absent for no turn.
rp_view rp_rotate(rp_lowering *lowering, rp_view x, rp_view angles, bool interleaves);

// Checks that x and `angles` are as that says. True if there is no error so far.
bool rp_require_angles(rp_builder *b, rp_view x, rp_view angles);

#endif
