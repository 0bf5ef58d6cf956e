// The passes: what they fuse, and that no rewrite changes a result.
#include <math.h>
#include <stdio.h>

#include "backend/reference/reference.h"
#include "base/numbers.h"
#include "graph/build/builder.h"
#include "graph/passes/passes.h"
#include "graph/subgraph.h"
#include "support/graph_check.h"
#include "support/random_graph.h"

typedef struct network {
    random_source source;
    rp_graph graph;
    rp_builder builder;
} network;

static const rp_conv_params same_3x3 = {{{3, 3}, {1, 1}, {1, 1}, {1, 1}, {1, 1}}, 1};
static const rp_conv_params valid_3x3 = {{{3, 3}, {1, 1}, {1, 1}}, 1};

static rp_builder *begin(network *n, uint64_t seed)
{
    *n = (network){.source = {seed}};
    n->builder = (rp_builder){&n->graph, rp_reference_fold};
    return &n->builder;
}

static rp_view weights(network *n, rp_shape shape)
{
    void *data;
    rp_view table = rp_build_table(&n->builder, RP_FLOAT32, shape, &data);
    assert_ok(n->builder.status);
    random_fill(&n->source, RP_FLOAT32, data, rp_shape_count(&shape), 0);
    return table;
}

// A conv on an image whose view has the channels first, as ONNX's has.
static rp_view conv(network *n, rp_conv_params params, rp_view x, int64_t filters)
{
    rp_view image = rp_view_move_axis(&x, 1, 3);
    rp_view w = weights(n, RP_SHAPE(filters, 3, 3, x.shape.dims[1]));
    image = rp_build_conv(&n->builder, params, image, w, weights(n, RP_SHAPE(filters)));
    return rp_view_move_axis(&image, 3, 1);
}

static rp_view channels_last_input(network *n, int64_t channels)
{
    rp_view image = rp_build_input(&n->builder, RP_FLOAT32, RP_SHAPE(2, 5, 7, channels));
    return rp_view_move_axis(&image, 3, 1);
}

static void channels_last_output(network *n, rp_view x)
{
    rp_build_output(&n->builder, rp_view_move_axis(&x, 1, 3));
}

static rp_subgraph live_part(const rp_graph *graph)
{
    rp_subgraph part;
    assert_ok(rp_subgraph_for_goal(graph, &(rp_subgraph_goal){&graph->outputs}, &part));
    return part;
}

static bool accept_all(const void *context, const rp_graph *graph, const rp_fusion *fusion)
{
    (void)context, (void)graph;
    return fusion->part_count > 1;
}

// Checks the optimised graph against the original and, unless it is NULL, its primitives against
// `expected`. Returns how many nodes went.
static size_t finish(network *n, const char *expected)
{
    assert_ok(n->builder.status);
    rp_subgraph original = live_part(&n->graph);
    rp_subgraph optimised = live_part(&n->graph);
    assert_ok(rp_graph_optimise(&optimised.graph, &(rp_fusion_judge){accept_all}));

    char primitives[256] = "";
    for (size_t i = 0, length = 0; expected && i < optimised.graph.node_count; i++)
        length +=
            (size_t)snprintf(primitives + length, sizeof primitives - length, "%s%s", i ? " " : "",
                             rp_primitive_name(optimised.graph.nodes[i].primitive));
    if (expected)
        assert_string_equal(primitives, expected);

    rp_backend *reference;
    assert_ok(rp_reference_backend_create(&(rp_backend_options){0}, &reference));
    assert_same_results(&n->source, reference, &optimised.graph, &original.graph, 1e-4);
    reference->ops->destroy(reference);

    size_t removed = original.graph.node_count - optimised.graph.node_count;
    rp_subgraph_free(&original);
    rp_subgraph_free(&optimised);
    rp_graph_free(&n->graph);
    return removed;
}

static void a_residual_block_is_two_convs(void **state)
{
    (void)state;
    network n;
    rp_builder *b = begin(&n, 1);
    rp_view x = channels_last_input(&n, 3);
    rp_view y =
        rp_build_binary(b, RP_OP_MUL, conv(&n, same_3x3, x, 5), weights(&n, RP_SHAPE(5, 1, 1)));
    y = rp_build_binary(b, RP_OP_SUB, weights(&n, RP_SHAPE(5, 1, 1)), y);
    y = rp_build_binary(b, RP_OP_MUL, y, rp_build_unary(b, RP_OP_SIGMOID, y));
    y = rp_build_binary(b, RP_OP_ADD, x, conv(&n, same_3x3, y, 3));
    channels_last_output(&n, rp_build_with_scalar(b, RP_OP_MAX, y, 0));
    finish(&n, "conv conv");
}

static void branches_write_into_their_concatenation(void **state)
{
    (void)state;
    network n;
    rp_builder *b = begin(&n, 2);
    rp_view x = channels_last_input(&n, 3);
    rp_view left = rp_build_unary(b, RP_OP_TANH, conv(&n, same_3x3, x, 2));
    rp_view right = conv(&n, same_3x3, x, 5);
    channels_last_output(&n, rp_build_concat(b, (rp_view[]){left, right}, 2, 1));
    finish(&n, "conv conv");
}

static void only_zero_padding_folds_into_a_conv(void **state)
{
    (void)state;
    for (int fill = 0; fill <= 1; fill++) {
        network n;
        rp_builder *b = begin(&n, 3);
        rp_view x = rp_build_pad(b, channels_last_input(&n, 3), (int64_t[]){0, 0, 1, 2},
                                 (int64_t[]){0, 0, 3, 0}, RP_PAD_CONSTANT,
                                 rp_build_scalar(b, RP_FLOAT32, fill));
        channels_last_output(&n, conv(&n, valid_3x3, x, 4));
        finish(&n, fill ? "copy copy conv" : "conv");
    }
}

static void a_channel_shuffle_is_one_copy(void **state)
{
    (void)state;
    network n;
    rp_builder *b = begin(&n, 4);
    rp_view x = rp_build_reshape(b, channels_last_input(&n, 6), RP_SHAPE(2, 2, 3, 5, 7));
    x = rp_build_reshape(b, rp_view_move_axis(&x, 1, 2), RP_SHAPE(2, 6, 5, 7));
    channels_last_output(&n, conv(&n, same_3x3, x, 4));
    finish(&n, "copy conv");
}

static void a_value_that_is_also_an_output_is_kept(void **state)
{
    (void)state;
    network n;
    rp_builder *b = begin(&n, 5);
    rp_view y = conv(&n, same_3x3, channels_last_input(&n, 3), 4);
    channels_last_output(&n, y);
    channels_last_output(&n, rp_build_unary(b, RP_OP_ABS, y));
    finish(&n, "conv copy map");
}

static void a_narrowing_cast_is_not_fused_away(void **state)
{
    (void)state;
    static const rp_dtype narrow[] = {RP_INT8, RP_INT64, RP_FLOAT16, RP_BOOL};
    for (size_t i = 0; i < RP_COUNT_OF(narrow); i++) {
        network n;
        rp_builder *b = begin(&n, 6);
        rp_view x = rp_build_input(b, RP_FLOAT32, RP_SHAPE(9));
        x = rp_build_cast(b, rp_build_with_scalar(b, RP_OP_MUL, x, 99), narrow[i]);
        rp_build_output(b, rp_build_cast(b, x, RP_FLOAT32));
        finish(&n, "map map");
    }
}

// On each weight, it would give NaN where the sum has terms of both signs.
static void an_infinite_scale_stays_off_the_weights(void **state)
{
    (void)state;
    network n;
    rp_builder *b = begin(&n, 14);
    rp_view y = conv(&n, same_3x3, channels_last_input(&n, 3), 4);
    channels_last_output(&n, rp_build_with_scalar(b, RP_OP_DIV, y, 0));
    rp_subgraph part = live_part(&n.graph);
    assert_ok(rp_graph_optimise(&part.graph, NULL));
    assert_int_equal(part.graph.nodes[0].inputs[RP_PRODUCT_SCALE].value, 0);
    rp_subgraph_free(&part);
    finish(&n, "conv");
}

// Training leaves channels whose scale is almost nothing, and others where it is large.
static void a_batch_norm_folds_whatever_reads_it(void **state)
{
    (void)state;
    static const float scales[] = {1e-38F, 0, -0.3F, 900};
    static const rp_dtype results[] = {RP_FLOAT32, RP_INT32, RP_BOOL};
    for (size_t i = 0; i < RP_COUNT_OF(results); i++) {
        network n;
        rp_builder *b = begin(&n, 16);
        rp_view y = conv(&n, same_3x3, channels_last_input(&n, 3), 4);
        y = rp_build_ternary(b, RP_OP_MUL_ADD, y,
                             rp_build_constant(b, RP_FLOAT32, RP_SHAPE(4, 1, 1), scales),
                             weights(&n, RP_SHAPE(4, 1, 1)));
        channels_last_output(&n, rp_build_cast(b, y, results[i]));
        assert_ok(rp_graph_optimise(&n.graph, NULL));
        assert_int_not_equal(n.graph.nodes[0].inputs[RP_PRODUCT_SCALE].value, 0);
        assert_int_equal(n.graph.nodes[0].program.step_count, 0);
        assert_false(n.graph.nodes[0].needs_exact_sums);
        rp_graph_free(&n.graph);
    }
}

static void sparse_filters_are_marked_but_dead_ones_are_not(void **state)
{
    (void)state;
    enum {
        FILTERS = 16,
        FILTER_SIZE = 3 * 3 * 8
    };
    // The first `zeros` of every `period` weights are zero.
    static const struct {
        int zeros, period;
        bool expected;
    } cases[] = {
        {1, 2, true},
        {1, 3, true},
        {FILTER_SIZE - 1, FILTER_SIZE, true},
        {1, 5, false},
        {3 * FILTER_SIZE, 4 * FILTER_SIZE, false},
    };
    for (size_t i = 0; i < RP_COUNT_OF(cases); i++) {
        network n;
        rp_builder *b = begin(&n, 17);
        rp_view w = weights(&n, RP_SHAPE(FILTERS, 3, 3, 8));
        float *data = (float *)rp_graph_value(&n.graph, &w)->data;
        for (int k = 0; k < FILTERS * FILTER_SIZE; k++)
            data[k] = k % cases[i].period < cases[i].zeros ? 0 : data[k];
        rp_view x = rp_build_input(b, RP_FLOAT32, RP_SHAPE(1, 5, 7, 8));
        x = rp_build_conv(b, same_3x3, x, w, RP_NO_VIEW);
        rp_build_output(b, rp_build_with_scalar(b, RP_OP_DIV, x, 3));
        assert_ok(rp_graph_optimise(&n.graph, NULL));
        assert_int_equal(n.graph.nodes[0].needs_exact_sums, cases[i].expected);
        assert_int_not_equal(n.graph.nodes[0].inputs[RP_PRODUCT_SCALE].value, 0);
        rp_graph_free(&n.graph);
    }
}

// Weights of a 3x3 conv of 3 channels, whose first `coarse_filters` are multiples of `unit`.
static rp_view partly_coarse_weights(network *n, int64_t coarse_filters, float unit)
{
    rp_view w = weights(n, RP_SHAPE(3, 3, 3, 3));
    float *data = (float *)rp_graph_value(&n->graph, &w)->data;
    for (int64_t i = 0; i < coarse_filters * 27; i++)
        data[i] = unit * (float)random_integer(&n->source, -9, 9);
    return w;
}

static void sums_are_exact_where_they_can_be_and_it_shows(void **state)
{
    (void)state;
    enum {
        NO_CONV = -1
    };
    // A conv, a step, perhaps another conv, a last step, and a sigmoid that hides the output.
    static const struct {
        int coarse_filters;
        float unit;
        rp_op step;
        int later_coarse_filters;
        rp_op last_step;
        bool expected;
    } cases[] = {
        {3, 1, RP_OP_EXP, NO_CONV, RP_OP_ABS, true},
        {3, 1.0F / 256, RP_OP_EXP, NO_CONV, RP_OP_ABS, true},
        {3, 0.013F, RP_OP_ABS, NO_CONV, RP_OP_ROUND, false},
        {0, 1, RP_OP_ABS, NO_CONV, RP_OP_FLOOR, false},
        {1, 0, RP_OP_ABS, NO_CONV, RP_OP_FLOOR, false},
        {1, 1, RP_OP_ABS, NO_CONV, RP_OP_FLOOR, true},
        {1, 1, RP_OP_ABS, NO_CONV, RP_OP_NEG, false},
        {1, 1, RP_OP_TANH, NO_CONV, RP_OP_FLOOR, false},
        {1, 1, RP_OP_ABS, 3, RP_OP_SIGN, true},
        {1, 1, RP_OP_ABS, 0, RP_OP_SIGN, false},
    };
    for (size_t i = 0; i < RP_COUNT_OF(cases); i++) {
        network n;
        rp_builder *b = begin(&n, 15);
        rp_view x = rp_build_input(b, RP_FLOAT32, RP_SHAPE(1, 5, 7, 3));
        rp_view w = partly_coarse_weights(&n, cases[i].coarse_filters, cases[i].unit);
        x = rp_build_unary(b, cases[i].step, rp_build_conv(b, same_3x3, x, w, RP_NO_VIEW));
        if (cases[i].later_coarse_filters != NO_CONV) {
            w = partly_coarse_weights(&n, cases[i].later_coarse_filters, 1);
            x = rp_build_conv(b, same_3x3, x, w, RP_NO_VIEW);
        }
        x = rp_build_unary(b, cases[i].last_step, x);
        rp_build_output(b, rp_build_unary(b, RP_OP_SIGMOID, x));
        assert_ok(rp_graph_optimise(&n.graph, NULL));
        assert_int_equal(n.graph.nodes[0].primitive, RP_PRIMITIVE_CONV);
        assert_int_equal(n.graph.nodes[0].needs_exact_sums, cases[i].expected);
        rp_graph_free(&n.graph);
    }
}

enum {
    BATCH = 2,
    HEADS = 6,
    TIME = 5,
    WIDTH = 4,
};

static rp_view softmax_along(rp_builder *b, rp_view x, int axis)
{
    return rp_build_normalise(b, (rp_normalise_params){RP_NORMALISE_SOFTMAX}, x, axis, axis + 1,
                              RP_NO_VIEW, RP_NO_VIEW);
}

// [batch, heads, time, width], with the heads side by side in memory.
static rp_view heads_input(rp_builder *b, int64_t batch, int64_t heads)
{
    rp_view x = rp_build_input(b, RP_FLOAT32, RP_SHAPE(batch, TIME, heads, WIDTH));
    return rp_view_move_axis(&x, 2, 1);
}

static rp_view scores_of(rp_builder *b, rp_view queries, rp_view keys)
{
    return rp_build_matmul(b, queries, rp_view_move_axis(&keys, 2, 3));
}

static void heads_output(rp_builder *b, rp_view weights, rp_view values)
{
    rp_view y = rp_build_matmul(b, weights, values);
    rp_build_output(b, rp_view_move_axis(&y, 1, 2));
}

// As PyTorch exports MultiheadAttention: time first, and the scale shared by the queries and keys.
static void a_time_first_block_is_three_nodes(void **state)
{
    (void)state;
    network n;
    rp_builder *b = begin(&n, 7);
    const int64_t size = (int64_t)HEADS * WIDTH, all_heads = (int64_t)BATCH * HEADS;
    rp_view x = rp_build_input(b, RP_FLOAT32, RP_SHAPE(BATCH, TIME, size));
    rp_view small = rp_build_with_scalar(b, RP_OP_MUL, weights(&n, RP_SHAPE(size, 3 * size)), 0.2);
    rp_view packed = rp_build_matmul(b, rp_view_move_axis(&x, 0, 1), small);
    rp_view parts[3];
    for (int i = 0; i < 3; i++) {
        rp_view part = rp_view_slice(&packed, 2, i * size, size, 1);
        part = rp_build_reshape(b, part, RP_SHAPE(TIME, all_heads, WIDTH));
        parts[i] = rp_build_reshape(b, rp_view_move_axis(&part, 0, 1),
                                    RP_SHAPE(BATCH, HEADS, TIME, WIDTH));
    }
    rp_view scores = scores_of(b, rp_build_with_scalar(b, RP_OP_MUL, parts[0], 0.5),
                               rp_build_with_scalar(b, RP_OP_DIV, parts[1], 3));
    rp_view y = rp_build_matmul(b, softmax_along(b, scores, 3), parts[2]);
    y = rp_build_reshape(b, rp_view_move_axis(&y, 2, 0), RP_SHAPE((int64_t)TIME * BATCH, size));
    y = rp_build_matmul(b, y, weights(&n, RP_SHAPE(size, size)));
    y = rp_build_reshape(b, y, RP_SHAPE(TIME, BATCH, size));
    rp_build_output(b, rp_build_binary(b, RP_OP_ADD, rp_view_move_axis(&y, 0, 1), x));
    finish(&n, "matmul attention matmul");
}

static void attention_takes_in_an_added_mask(void **state)
{
    (void)state;
    network n;
    rp_builder *b = begin(&n, 8);
    rp_view mask = rp_build_input(b, RP_FLOAT32, RP_SHAPE(BATCH, 1, 1, TIME));
    rp_view queries = heads_input(b, BATCH, HEADS), keys = heads_input(b, BATCH, HEADS);
    rp_view scores = rp_build_with_scalar(b, RP_OP_DIV, scores_of(b, queries, keys), 2);
    scores = rp_build_binary(b, RP_OP_ADD, mask, scores);
    heads_output(b, softmax_along(b, scores, 3), heads_input(b, BATCH, HEADS));
    finish(&n, "attention");
}

// The first query sees no key, which gives NaN unless the model guards against it.
static void attention_takes_in_a_selection_and_a_guard(void **state)
{
    (void)state;
    for (int has_guard = 0; has_guard <= 1; has_guard++) {
        network n;
        rp_builder *b = begin(&n, 9);
        rp_view times = rp_build_iota(b, RP_INT32, TIME);
        rp_view sees = rp_build_binary(b, RP_OP_LESS, times, rp_view_insert_axis(&times, 1, 1));
        rp_view queries = heads_input(b, BATCH, HEADS), keys = heads_input(b, BATCH, HEADS);
        rp_view scores = rp_build_ternary(b, RP_OP_SELECT, sees, scores_of(b, queries, keys),
                                          rp_build_scalar(b, RP_FLOAT32, -INFINITY));
        rp_view p = softmax_along(b, scores, 3);
        rp_view is_nan = rp_build_unary(b, RP_OP_NOT, rp_build_binary(b, RP_OP_EQUAL, p, p));
        if (has_guard)
            p = rp_build_ternary(b, RP_OP_SELECT, is_nan, rp_build_scalar(b, RP_FLOAT32, 0), p);
        heads_output(b, p, heads_input(b, BATCH, HEADS));
        finish(&n, "attention");
    }
}

static rp_view repeated_heads(rp_builder *b, int64_t sharers)
{
    rp_view x = heads_input(b, 1, HEADS / sharers);
    return rp_build_reshape(b, rp_view_insert_axis(&x, 2, sharers),
                            RP_SHAPE(1, HEADS, TIME, WIDTH));
}

static void heads_share_keys_without_a_copy(void **state)
{
    (void)state;
    for (int64_t sharers = 3; sharers <= HEADS; sharers *= 2) {
        network n;
        rp_builder *b = begin(&n, 10);
        rp_view queries = heads_input(b, 1, HEADS);
        rp_view scores = scores_of(b, queries, repeated_heads(b, sharers));
        scores = rp_build_binary(b, RP_OP_ADD, scores, weights(&n, RP_SHAPE(TIME, TIME)));
        heads_output(b, softmax_along(b, scores, 3), repeated_heads(b, sharers));
        finish(&n, "attention");
    }
}

static void what_only_resembles_attention_is_kept(void **state)
{
    (void)state;
    enum {
        OVER_QUERIES,
        TRANSPOSED,
        WEIGHTS_SHOWN,
        CASE_COUNT
    };
    for (int kind = 0; kind < CASE_COUNT; kind++) {
        network n;
        rp_builder *b = begin(&n, 11);
        rp_view queries = heads_input(b, BATCH, TIME), keys = heads_input(b, BATCH, TIME);
        rp_view p = softmax_along(b, scores_of(b, queries, keys), kind == OVER_QUERIES ? 2 : 3);
        heads_output(b, kind == TRANSPOSED ? rp_view_move_axis(&p, 1, 2) : p,
                     heads_input(b, BATCH, TIME));
        if (kind == WEIGHTS_SHOWN)
            rp_build_output(b, p);
        finish(&n,
               kind == WEIGHTS_SHOWN ? "matmul normalise matmul copy" : "matmul normalise matmul");
    }
}

// The gate comes from convs or from matmuls, and a gate that is wanted for itself stays.
static void squeeze_and_excite_is_two_nodes(void **state)
{
    (void)state;
    const rp_conv_params pointwise = {{{1, 1}, {1, 1}, {1, 1}}, 1};
    for (int kind = 0; kind < 3; kind++) {
        network n;
        rp_builder *b = begin(&n, 12);
        rp_view x = channels_last_input(&n, 6);
        rp_view gate =
            rp_build_reshape(b, rp_build_reduce(b, RP_REDUCE_MEAN, x, 0xc), RP_SHAPE(2, 1, 1, 6));
        for (int64_t size = 3; size <= 6; size += 3) {
            rp_view w = weights(&n, RP_SHAPE(size, 1, 1, gate.shape.dims[3]));
            rp_view matrix = rp_view_permute(&w, (const int[]){1, 2, 3, 0});
            gate = kind == 0 ? rp_build_matmul(b, gate, matrix)
                             : rp_build_conv(b, pointwise, gate, w, weights(&n, RP_SHAPE(size)));
            gate = rp_build_binary(b, RP_OP_MUL, gate, weights(&n, RP_SHAPE(size)));
            gate = rp_build_unary(b, size == 3 ? RP_OP_TANH : RP_OP_SIGMOID, gate);
        }
        if (kind == 2)
            rp_build_output(b, gate);
        channels_last_output(&n, rp_build_binary(b, RP_OP_SUB, x, rp_view_move_axis(&gate, 3, 1)));
        finish(&n, kind == 2 ? "reduce conv conv copy map" : "reduce excite");
    }
}

// Takes away the mean along `centred`, and divides by the root mean square along `spread`.
static rp_view spelled_norm(rp_builder *b, rp_view x, unsigned centred, unsigned spread,
                            bool multiplies)
{
    if (centred)
        x = rp_build_binary(b, RP_OP_SUB, x, rp_build_reduce(b, RP_REDUCE_MEAN, x, centred));
    rp_view root =
        multiplies ? rp_build_binary(b, RP_OP_MUL, x, x) : rp_build_with_scalar(b, RP_OP_POW, x, 2);
    root =
        rp_build_with_scalar(b, RP_OP_ADD, rp_build_reduce(b, RP_REDUCE_MEAN, root, spread), 0.25);
    root = rp_build_unary(b, RP_OP_SQRT, root);
    if (!multiplies)
        return rp_build_binary(b, RP_OP_DIV, x, root);
    root = rp_build_binary(b, RP_OP_DIV, rp_build_scalar(b, RP_FLOAT32, 1), root);
    return rp_build_binary(b, RP_OP_MUL, root, x);
}

// All the axes have one size, so that only the strides tell a norm from what resembles one.
static void a_spelled_out_norm_is_one_node(void **state)
{
    (void)state;
    static const struct {
        unsigned centred, spread;
        const char *expected;
    } cases[] = {
        {4, 4, "normalise"},
        {0, 4, "normalise"},
        {2, 4, "reduce map normalise"},
        {2, 2, "normalise map"},
    };
    for (size_t i = 0; i < 2 * RP_COUNT_OF(cases); i++) {
        network n;
        rp_builder *b = begin(&n, 13);
        rp_view x = rp_build_input(b, RP_FLOAT32, RP_SHAPE(5, 5, 5));
        x = spelled_norm(b, x, cases[i / 2].centred, cases[i / 2].spread, i % 2);
        x = rp_build_binary(b, RP_OP_MUL, weights(&n, RP_SHAPE(5)), x);
        rp_build_output(b, rp_build_binary(b, RP_OP_ADD, x, weights(&n, RP_SHAPE(5))));
        finish(&n, cases[i / 2].expected);
    }
}

static rp_view random_step(network *n, rp_view x, rp_view other)
{
    rp_builder *b = &n->builder;
    int axis = (int)random_integer(&n->source, 0, 3);
    int64_t *dims = x.shape.dims;
    rp_shape row = RP_SHAPE(1, 1, 1, 1);
    row.dims[axis] = dims[axis];
    if (!rp_shape_equal(&other.shape, &x.shape))
        other = weights(n, row);

    switch (random_integer(&n->source, 0, 16)) {
    case 0: return rp_view_move_axis(&x, axis, (int)random_integer(&n->source, 0, 3));
    case 1: return rp_build_reshape(b, x, RP_SHAPE(dims[0], dims[2], dims[1], dims[3]));
    case 2: return rp_view_slice(&x, axis, dims[axis] - 1, RP_DIV_UP(dims[axis], 2), -2);
    case 3: return rp_build_unary(b, RP_OP_TANH, conv(n, same_3x3, x, dims[1]));
    case 4:
        return rp_build_matmul(b, rp_build_with_scalar(b, RP_OP_DIV, x, (double)dims[3]),
                               weights(n, RP_SHAPE(dims[3], dims[3])));
    case 5:
        return dims[axis] > 8
                   ? x
                   : rp_build_concat(b, (rp_view[]){rp_build_unary(b, RP_OP_SIN, x), x}, 2, axis);
    case 6:
        return rp_build_pad(b, x, (int64_t[]){0, 0, 1, 0}, (int64_t[]){0, 0, 0, 1}, RP_PAD_CONSTANT,
                            RP_NO_VIEW);
    case 7: return softmax_along(b, x, axis);
    case 8:
        return rp_build_binary(b, RP_OP_SUB, x, rp_build_reduce(b, RP_REDUCE_MEAN, x, 1U << axis));
    case 9: return rp_build_ternary(b, RP_OP_MUL_ADD, x, weights(n, row), other);
    case 10: return rp_build_binary(b, RP_OP_SUB, other, x);
    case 11: return rp_build_binary(b, RP_OP_MUL, x, rp_build_unary(b, RP_OP_SIGMOID, other));
    case 12: {
        rp_view keys = rp_build_unary(b, RP_OP_COS, x);
        rp_view scores = scores_of(b, rp_build_unary(b, RP_OP_TANH, x), keys);
        return rp_build_matmul(b, softmax_along(b, scores, axis < 2 ? 3 : axis), x);
    }
    case 13:
        return spelled_norm(b, x, (unsigned)random_integer(&n->source, 0, 1) << axis, 1U << axis,
                            axis % 2);
    case 14: return rp_build_broadcast(b, rp_view_slice(&x, axis, 0, 1, 1), x.shape);
    case 15: {
        rp_view is_less = rp_build_binary(b, RP_OP_LESS, x, weights(n, row));
        return rp_build_ternary(b, RP_OP_SELECT, rp_build_unary(b, RP_OP_NOT, is_less), x, other);
    }
    default: return rp_build_binary(b, RP_OP_PRELU, x, other);
    }
}

static void random_networks_keep_their_results(void **state)
{
    (void)state;
    enum {
        NETWORKS = 400,
        STEPS = 14
    };
    size_t removed = 0;
    for (uint64_t seed = 0; seed < NETWORKS; seed++) {
        network n;
        rp_builder *b = begin(&n, seed);
        rp_view made[STEPS] = {rp_build_input(b, RP_FLOAT32, RP_SHAPE(2, 3, 4, 3))};
        for (int i = 1; i < STEPS; i++)
            made[i] = random_step(&n, made[i - 1],
                                  made[random_integer(&n.source, RP_MAX(i - 4, 0), i - 1)]);
        rp_build_output(b, made[STEPS - 1]);
        rp_build_output(b, made[random_integer(&n.source, 0, STEPS - 1)]);
        removed += finish(&n, NULL);
    }
    assert_true(removed > 3 * NETWORKS);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_residual_block_is_two_convs),
        cmocka_unit_test(branches_write_into_their_concatenation),
        cmocka_unit_test(only_zero_padding_folds_into_a_conv),
        cmocka_unit_test(a_channel_shuffle_is_one_copy),
        cmocka_unit_test(a_value_that_is_also_an_output_is_kept),
        cmocka_unit_test(a_narrowing_cast_is_not_fused_away),
        cmocka_unit_test(an_infinite_scale_stays_off_the_weights),
        cmocka_unit_test(a_batch_norm_folds_whatever_reads_it),
        cmocka_unit_test(sparse_filters_are_marked_but_dead_ones_are_not),
        cmocka_unit_test(sums_are_exact_where_they_can_be_and_it_shows),
        cmocka_unit_test(a_time_first_block_is_three_nodes),
        cmocka_unit_test(attention_takes_in_an_added_mask),
        cmocka_unit_test(attention_takes_in_a_selection_and_a_guard),
        cmocka_unit_test(heads_share_keys_without_a_copy),
        cmocka_unit_test(what_only_resembles_attention_is_kept),
        cmocka_unit_test(squeeze_and_excite_is_two_nodes),
        cmocka_unit_test(a_spelled_out_norm_is_one_node),
        cmocka_unit_test(random_networks_keep_their_results),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
