#include "model/common/random.h"

#include <math.h>

#include "model/common/layers.h"
#include "model/common/tensors.h"

// Matsumoto and Nishimura's MT19937, which ONNX's reference uses through NumPy.
enum {
    STATE_WORDS = 624,
    MIDDLE_WORD = 397,
};

typedef struct twister {
    uint32_t words[STATE_WORDS];
    int next;
} twister;

// A key of zeros leaves the generator's usual initialisation as it is.
static void sow(twister *t, uint32_t seed, rp_hash key)
{
    const uint64_t parts[] = {key.low, key.low >> 32, key.high, key.high >> 32};
    t->next = 0;
    for (uint32_t i = 0; i < STATE_WORDS; i++) {
        t->words[i] = seed;
        seed = 1812433253U * (seed ^ seed >> 30) + i + 1 + (uint32_t)parts[i % 4];
    }
}

static uint32_t draw_word(twister *t)
{
    int at = t->next;
    t->next = (at + 1) % STATE_WORDS;
    uint32_t x = (t->words[at] & 0x80000000U) | (t->words[t->next] & 0x7fffffffU);
    x = t->words[at] = t->words[(at + MIDDLE_WORD) % STATE_WORDS] ^ x >> 1 ^ (x & 1) * 0x9908b0dfU;
    x ^= x >> 11;
    x ^= x << 7 & 0x9d2c5680U;
    x ^= x << 15 & 0xefc60000U;
    return x ^ x >> 18;
}

// The words that identify a draw. A node's first input has the first two.
enum {
    SITE_HAS_SEED,
    SITE_SEED,
    SITE_IS_REPEAT,
    SITE_PLACE_LOW,
    SITE_PLACE_HIGH,
    SITE_WORDS,
};

static rp_hash key_of(const int64_t *seeding, const int64_t *places, int64_t place_count,
                      const rp_draws *draws)
{
    rp_hash place = {0}, key = {0};
    bool is_repeat = false;
    for (int64_t i = 0; i < place_count; i++) {
        is_repeat = is_repeat || (i % 2 == 0 && places[i] > 0);
        rp_hash_number(&place, places[i]);
    }
    const int64_t site[SITE_WORDS] = {seeding[SITE_HAS_SEED], seeding[SITE_SEED], is_repeat,
                                      (int64_t)place.low, (int64_t)place.high};
    if (site[SITE_HAS_SEED] && !site[SITE_IS_REPEAT] && draws->run == 0)
        return key;
    rp_hash_bytes(&key, site, SITE_WORDS * sizeof *site);
    rp_hash_number(&key, (int64_t)(site[SITE_HAS_SEED] ? draws->run : draws->entropy));
    return key;
}

static rp_status fill(const rp_graph *graph, const rp_node *node, const void *const *inputs,
                      void *output)
{
    (void)graph;
    const int64_t *site = inputs[0];
    int64_t count = rp_view_count(&node->output);
    twister t;
    sow(&t, (uint32_t)site[SITE_SEED],
        key_of(site, inputs[1], rp_view_count(&node->inputs[1]), node->custom.context));
    for (int64_t i = 0; i < count; i++) {
        ((float *)output)[i] = (float)(draw_word(&t) >> 8) * 0x1p-24F;
        draw_word(&t); // NumPy takes a float64's low bits from this second word.
    }
    return RP_OK;
}

rp_view rp_draw_uniform(rp_lowering *lowering, rp_shape shape, rp_draw_site site)
{
    static const rp_custom_ops ops = {fill, .is_host_work = true};
    rp_builder *b = &lowering->builder;
    const int64_t words[] = {[SITE_HAS_SEED] = site.has_seed, [SITE_SEED] = site.seed};
    const rp_view inputs[] = {rp_build_constant(b, RP_INT64, RP_SHAPE(2), words), site.places};
    return rp_build_custom(b, (rp_custom_params){&ops, lowering->draws}, inputs, 2, RP_FLOAT32,
                           shape);
}

// This is Box and Muller's transform.
rp_view rp_draw_normal(rp_lowering *lowering, rp_shape shape, rp_draw_site site)
{
    rp_builder *b = &lowering->builder;
    rp_view pairs = rp_draw_uniform(lowering, RP_SHAPE(2, rp_shape_count(&shape)), site);
    rp_view logarithm = rp_log_of(b, rp_minus_from(b, 1, rp_pick(b, pairs, 0, 0)));
    rp_view radius = rp_sqrt(b, rp_abs(b, rp_times(b, logarithm, 2)));
    rp_view cosine = rp_build_unary(b, RP_OP_COS, rp_times(b, rp_pick(b, pairs, 0, 1), 2 * M_PI));
    return rp_build_reshape(b, rp_mul(b, radius, cosine), shape);
}

// A sample is the number of classes whose running total a uniform number has passed.
rp_view rp_draw_classes(rp_lowering *lowering, rp_view logits, int64_t count, rp_draw_site site)
{
    rp_builder *b = &lowering->builder;
    rp_require_rank(b, logits, 2, 2, "the input");
    rp_view totals = rp_build_scan(b, RP_REDUCE_SUM, rp_softmax(b, logits, 1), 1);
    totals = rp_unsqueeze(b, totals, 1);
    rp_view draws = rp_draw_uniform(lowering, RP_SHAPE(rp_dim(logits, 0), count, 1), site);
    draws = rp_mul(b, draws, rp_slice(b, totals, 2, rp_dim(totals, 2) - 1, 1, 1));
    rp_view passed = rp_build_cast(b, rp_less_equal(b, totals, draws), RP_INT32);
    return rp_pick(b, rp_reduce_axis(b, RP_REDUCE_SUM, passed, 2), 2, 0);
}
