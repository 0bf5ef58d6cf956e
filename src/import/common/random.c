#include "import/common/random.h"

#include <math.h>
#include <stdatomic.h>

#include "base/clock.h"
#include "import/common/tensors.h"

// Matsumoto and Nishimura's MT19937, which ONNX's reference uses through NumPy.
enum {
    STATE_WORDS = 624,
    MIDDLE_WORD = 397,
};

typedef struct twister {
    uint32_t words[STATE_WORDS];
    int next;
} twister;

static void sow(twister *t, uint32_t seed)
{
    t->next = 0;
    for (uint32_t i = 0; i < STATE_WORDS; i++) {
        t->words[i] = seed;
        seed = 1812433253U * (seed ^ seed >> 30) + i + 1;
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

static uint32_t fresh_seed(void)
{
    static atomic_uint draws;
    rp_hash hash = {0};
    rp_hash_number(&hash, (int64_t)(rp_clock_seconds() * 1e9));
    rp_hash_number(&hash, atomic_fetch_add(&draws, 1));
    return (uint32_t)hash.low;
}

static rp_status fill(const rp_graph *graph, const rp_node *node, const void *const *inputs,
                      void *output)
{
    (void)graph;
    int64_t seed = *(const int64_t *)inputs[0];
    int64_t count = rp_view_count(&node->output);
    twister t;
    sow(&t, seed < 0 ? fresh_seed() : (uint32_t)seed);
    for (int64_t i = 0; i < count; i++) {
        ((float *)output)[i] = (float)(draw_word(&t) >> 8) * 0x1p-24F;
        draw_word(&t); // It would give a float64 its low bits.
    }
    return RP_OK;
}

rp_view rp_draw_uniform(rp_builder *b, rp_shape shape, int64_t seed)
{
    static const rp_custom_ops ops = {fill, .is_host_work = true};
    rp_view input = rp_build_integer(b, RP_INT64, seed);
    return rp_build_custom(b, (rp_custom_params){&ops}, &input, 1, RP_FLOAT32, shape);
}

// By Box and Muller's transform.
rp_view rp_draw_normal(rp_builder *b, rp_shape shape, int64_t seed)
{
    rp_view pairs = rp_draw_uniform(b, RP_SHAPE(2, rp_shape_count(&shape)), seed);
    rp_view logarithm = rp_log_of(b, rp_minus_from(b, 1, rp_pick(b, pairs, 0, 0)));
    rp_view radius = rp_sqrt(b, rp_abs(b, rp_times(b, logarithm, 2)));
    rp_view cosine = rp_build_unary(b, RP_OP_COS, rp_times(b, rp_pick(b, pairs, 0, 1), 2 * M_PI));
    return rp_build_reshape(b, rp_mul(b, radius, cosine), shape);
}
