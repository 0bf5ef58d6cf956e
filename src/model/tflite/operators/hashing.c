// Operators whose results are hashes, and must match LiteRT's in every bit. The host computes them.
#include <string.h>

#include "base/budget.h"
#include "base/dtype.h"
#include "base/numbers.h"
#include "model/tflite/fingerprint.h"
#include "model/tflite/operators.h"

// Locality-sensitive hashing

enum {
    SEEDS,
    ITEMS,
    ITEM_WEIGHTS
};

// Each seed gives one bit: the sign of a weighted sum of the hashes of the seed with each item.
static rp_status find_signs(const rp_graph *graph, const rp_node *node, const void *const *inputs,
                            void *output)
{
    const rp_view *items = &node->inputs[ITEMS];
    size_t count = (size_t)items->shape.dims[0];
    size_t size =
        (size_t)rp_view_count(items) / count * rp_dtype_size(rp_graph_value(graph, items)->dtype);
    const float *weights = node->inputs[ITEM_WEIGHTS].value ? inputs[ITEM_WEIGHTS] : NULL;
    uint8_t *key = rp_alloc(sizeof(float) + size, 1);
    rp_status status = key ? RP_OK : RP_ERROR_MEMORY;
    for (int64_t bit = 0; status == RP_OK && bit < rp_view_count(&node->output); bit++) {
        memcpy(key, (const float *)inputs[SEEDS] + bit, sizeof(float));
        double sum = 0;
        for (size_t i = 0; i < count; i++) {
            memcpy(key + sizeof(float), (const uint8_t *)inputs[ITEMS] + i * size, size);
            double hash = (double)(int64_t)rp_fingerprint(key, sizeof(float) + size);
            sum += weights ? weights[i] * hash : hash;
        }
        ((int32_t *)output)[bit] = sum > 0;
        status = rp_budget_check();
    }
    rp_free(key);
    return status;
}

// The sparse form has a number for each row of seeds: the row's index, followed by its bits.
static void project(const rp_tflite_call *call)
{
    enum {
        SPARSE = 1,
        DENSE,
        MOST_BITS = 32
    };
    static const rp_custom_ops ops = {find_signs, .is_host_work = true};

    rp_builder *b = call->b;
    int form = rp_tflite_byte_option(call, 0);
    rp_view inputs[] = {rp_tflite_stored(call, SEEDS), rp_tflite_stored(call, ITEMS),
                        rp_tflite_stored(call, ITEM_WEIGHTS)};
    int64_t rows = rp_dim(inputs[SEEDS], 0), width = rp_dim(inputs[SEEDS], 1);
    rp_require(b, form == SPARSE || form == DENSE, "it is neither sparse nor dense");
    rp_require(b, inputs[SEEDS].shape.rank == 2 && width > 0 && width <= MOST_BITS,
               "expected a matrix of seeds, with up to %d in a row", MOST_BITS);
    rp_require(b, inputs[ITEMS].shape.rank > 0 && rp_view_count(&inputs[ITEMS]) > 0,
               "it has no items to hash");
    inputs[SEEDS] = rp_build_cast(b, inputs[SEEDS], RP_FLOAT32);
    if (inputs[ITEM_WEIGHTS].value) {
        rp_require_shape(b, inputs[ITEM_WEIGHTS], RP_SHAPE(rp_dim(inputs[ITEMS], 0)),
                         "the weights");
        inputs[ITEM_WEIGHTS] = rp_build_cast(b, inputs[ITEM_WEIGHTS], RP_FLOAT32);
    }
    if (!rp_build_ok(b))
        return;

    rp_view bits = rp_build_custom(b, (rp_custom_params){&ops}, inputs, RP_COUNT_OF(inputs),
                                   RP_INT32, RP_SHAPE(rows, width));
    if (form == DENSE) {
        rp_tflite_set_stored(call, 0, rp_merge_axes(b, bits, 0, 2));
        return;
    }
    rp_view digits = rp_join(b, rp_unsqueeze(b, rp_build_iota(b, RP_INT32, rows), 1), bits, 1);
    rp_view places = rp_reverse(b, rp_build_iota(b, RP_INT32, width + 1), 0);
    digits = rp_build_binary(b, RP_OP_SHIFT_LEFT, digits, places);
    rp_tflite_set_stored(call, 0, rp_pick(b, rp_reduce_axis(b, RP_REDUCE_SUM, digits, 1), 1, 0));
}

// Random bits, by the counter-based generators of Salmon and others, "Parallel random numbers: as
// easy as 1, 2, 3". A state is a key and a counter, of two words each, and perhaps two more words.

typedef struct generator {
    void (*encrypt)(const uint32_t key[2], uint32_t *block);
    size_t block_words;
} generator;

static void threefry(const uint32_t key[2], uint32_t *block)
{
    static const int turns[] = {13, 15, 26, 6, 17, 29, 16, 24};

    const uint32_t keys[] = {key[0], key[1], key[0] ^ key[1] ^ 0x1BD11BDA};
    for (uint32_t round = 0;; round++) {
        if (round % 4 == 0) {
            block[0] += keys[round / 4 % 3];
            block[1] += keys[(round / 4 + 1) % 3] + round / 4;
        }
        if (round == 20)
            return;
        block[0] += block[1];
        block[1] = (block[1] << turns[round % 8] | block[1] >> (32 - turns[round % 8])) ^ block[0];
    }
}

static void philox(const uint32_t key[2], uint32_t *block)
{
    for (uint32_t round = 0; round < 10; round++) {
        uint64_t left = (uint64_t)block[2] * 0xCD9E8D57, right = (uint64_t)block[0] * 0xD2511F53;
        block[0] = (uint32_t)(left >> 32) ^ block[1] ^ (key[0] + round * 0x9E3779B9);
        block[2] = (uint32_t)(right >> 32) ^ block[3] ^ (key[1] + round * 0xBB67AE85);
        block[1] = (uint32_t)left;
        block[3] = (uint32_t)right;
    }
}

static rp_status generate(const rp_graph *graph, const rp_node *node, const void *const *inputs,
                          void *output)
{
    const generator *g = node->custom.context;
    const uint64_t *state = inputs[0];
    const uint32_t key[] = {(uint32_t)state[0], (uint32_t)(state[0] >> 32)};
    uint64_t upper_half = state[rp_view_count(&node->inputs[0]) == 3 ? 2 : 0], counter = state[1];
    size_t size = rp_value_byte_size(rp_graph_value(graph, &node->output));
    size_t block_size = g->block_words * sizeof(uint32_t);
    for (size_t done = 0; done < size; done += block_size, counter++) {
        uint32_t block[] = {(uint32_t)counter, (uint32_t)(counter >> 32), (uint32_t)upper_half,
                            (uint32_t)(upper_half >> 32)};
        g->encrypt(key, block);
        memcpy((uint8_t *)output + done, block, RP_MIN(block_size, size - done));
    }
    return RP_OK;
}

static void draw_bits(const rp_tflite_call *call)
{
    enum {
        THREEFRY = 2
    };
    static const generator generators[] = {{philox, 4}, {philox, 4}, [THREEFRY] = {threefry, 2}};
    static const rp_custom_ops ops = {generate, .is_host_work = true};

    rp_builder *b = call->b;
    size_t algorithm = (size_t)rp_tflite_byte_option(call, 0);
    rp_view state = rp_tflite_stored(call, 0);
    int64_t length = rp_dim(state, 0);
    const rp_tflite_tensor *bits = rp_tflite_output_tensor(call, 1);
    int64_t words = (int64_t)rp_dtype_size(bits->dtype) / 4;
    rp_require(b, algorithm < RP_COUNT_OF(generators), "its algorithm is unknown");
    rp_require(b,
               rp_build_dtype(b, state) == RP_UINT64 && state.shape.rank == 1 &&
                   (length == 2 || (length == 3 && algorithm != THREEFRY)),
               "expected a state of 2 uint64, or 3 for Philox");
    if (!rp_require(b, words && !rp_dtype_is_float(bits->dtype),
                    "its bits must be integers of 32 or 64 bits"))
        return;

    const generator *g = &generators[algorithm];
    const int64_t advance[3] = {
        [1] = RP_DIV_UP(rp_shape_count(&bits->shape) * words, (int64_t)g->block_words)};
    rp_tflite_set_stored(call, 0,
                         rp_add(b, state, rp_build_constant(b, RP_UINT64, state.shape, advance)));
    rp_tflite_set_stored(
        call, 1,
        rp_build_custom(b, (rp_custom_params){&ops, g}, &state, 1, bits->dtype, bits->shape));
}

const rp_tflite_operator rp_tflite_hashing[] = {
    {"LSH_PROJECTION", project},
    {"STABLEHLO_RNG_BIT_GENERATOR", draw_bits},
    {0},
};
