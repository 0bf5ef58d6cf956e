// TfIdfVectorizer, for tokens that are numbers.
#include "base/numbers.h"
#include "model/onnx/operators.h"

static rp_view list_view(rp_builder *b, rp_onnx_list list)
{
    return rp_build_weights(b, RP_INT64, RP_SHAPE((int64_t)list.count), list.at);
}

// Counts how often each of `grams`, [count, n], is in each row of x, as float32.
static rp_view count_grams(rp_onnx_call *c, rp_view x, rp_view grams, int64_t most_skipped)
{
    rp_builder *b = c->b;
    int64_t n = rp_dim(grams, 1);
    rp_view counts = rp_filled(b, RP_FLOAT32, RP_SHAPE(rp_dim(x, 0), rp_dim(grams, 0)), 0);
    for (int64_t skipped = 0; skipped <= (n > 1 ? most_skipped : RP_MIN(most_skipped, 0));
         skipped++) {
        if ((n - 1) * (skipped + 1) >= rp_dim(x, 1) || !rp_build_take_steps(c->b, 4))
            break;
        rp_view windows = rp_unsqueeze(b, rp_unfold(b, x, 1, n, 1, skipped + 1), 2);
        rp_view matches =
            rp_reduce_axis(b, RP_REDUCE_MIN, rp_as_float(b, rp_equal(b, windows, grams)), 3);
        matches = rp_reduce_axis(b, RP_REDUCE_SUM, matches, 1);
        counts = rp_add(b, counts, rp_build_reshape(b, matches, counts.shape));
    }
    return counts;
}

// The counts of all the n-grams in the pool, which has the shortest first.
static rp_view count_pool(rp_onnx_call *c, rp_view x)
{
    rp_builder *b = c->b;
    rp_view pool = list_view(b, rp_onnx_ints(c, "pool_int64s"));
    rp_onnx_list starts = rp_onnx_ints(c, "ngram_counts");
    int64_t shortest = rp_onnx_required_int(c, "min_gram_length");
    int64_t longest = rp_onnx_required_int(c, "max_gram_length");
    int64_t most_skipped = rp_onnx_required_int(c, "max_skip_count");

    rp_view counts = rp_filled(b, RP_FLOAT32, RP_SHAPE(rp_dim(x, 0), 0), 0);
    for (int64_t n = 1; n <= (int64_t)starts.count && rp_build_ok(b); n++) {
        rp_view grams =
            rp_slice(b, pool, 0, 0, n < (int64_t)starts.count ? starts.at[n] : rp_dim(pool, 0), 1);
        int64_t start = RP_CLAMP(starts.at[n - 1], 0, rp_dim(grams, 0));
        grams = rp_slice(b, grams, 0, start, rp_dim(grams, 0) - start, 1);
        grams = rp_build_reshape(b, grams, RP_SHAPE(rp_dim(grams, 0) / n, n));
        bool is_wanted = n >= shortest && n <= longest;
        counts = rp_join(b, counts, count_grams(c, x, grams, is_wanted ? most_skipped : -1), 1);
    }
    return counts;
}

static rp_view lower_tf_idf(rp_onnx_call *c)
{
    enum {
        TF,
        IDF
    };
    rp_builder *b = c->b;
    rp_view x = rp_build_cast(b, rp_onnx_input(c, 0), RP_INT64);
    rp_require_rank(b, x, 1, 2, "the input");
    rp_view counts = count_pool(c, x.shape.rank == 1 ? rp_unsqueeze(b, x, 0) : x);

    int mode = rp_onnx_choice(c, "mode", "TF IDF TFIDF");
    counts = mode == IDF ? rp_at_most(b, counts, 1) : counts;
    const rp_onnx_attribute *weights = rp_onnx_attribute_of(c, "weights", RP_ATTRIBUTE_FLOATS);
    if (weights && mode != TF)
        counts = rp_mul(
            b, counts,
            rp_build_weights(b, RP_FLOAT32, RP_SHAPE((int64_t)weights->count), weights->floats));

    rp_view places = list_view(b, rp_onnx_ints(c, "ngram_indexes"));
    int64_t last = rp_integer_at(b, rp_reduce_axis(b, RP_REDUCE_MAX, places, 0), 0);
    rp_view y =
        rp_filled(b, RP_FLOAT32, RP_SHAPE(rp_dim(counts, 0), RP_MIN(last, INT32_MAX) + 1), 0);
    y = rp_build_scatter(b, RP_REDUCE_SUM, y, 1, rp_build_broadcast(b, places, counts.shape),
                         counts);
    return x.shape.rank == 1 ? rp_pick(b, y, 0, 0) : y;
}

const rp_onnx_operator rp_onnx_grams[] = {
    {"TfIdfVectorizer", lower_tf_idf, .since_opset = 9, .inputs = 1, .note = "Only for integers"},
    {0},
};
