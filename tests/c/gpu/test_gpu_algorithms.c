// Each of the GPU's algorithms, against the reference back end, on random nodes.
//
// Usage: test_gpu_algorithms [DEVICE [ROUNDS [FLOPS [FILTER [SEED]]]]], where FLOPS bounds a node's
// work. Compiling takes nearly all the time, so the default is one round: run more, and other
// seeds, after changing a kernel.
#include <stdlib.h>
#include <string.h>

#include "backend/gpu/algorithms/lower.h"
#include "base/numbers.h"
#include "support/gpu_backend.h"
#include "support/graph_check.h"
#include "support/random_graph.h"

static const char *device = "vulkan";
static long rounds = 1;
static uint64_t most_flops = 5000000;
static uint64_t seed;

static const double TOLERANCE = 2e-5, HALF_TOLERANCE = 5e-3;

static bool choice_is_taken(const rp_gpu_backend *gpu, const rp_graph *graph)
{
    rp_gpu_job trial = {.traits = &gpu->traits, .graph = graph, .node = graph->nodes};
    const char *refusal;
    rp_gpu_choice choice = rp_gpu_choose(&trial, gpu->preferred, &refusal);
    return choice.algorithm && strcmp(rp_gpu_choice_name(choice), gpu->preferred) == 0;
}

static rp_primitive some_primitive(random_source *source, const rp_gpu_algorithm *algorithm)
{
    for (;;) {
        int64_t primitive = random_integer(source, 0, RP_PRIMITIVE_COUNT - 1);
        if (algorithm->primitives >> primitive & 1)
            return (rp_primitive)primitive;
    }
}

static bool needs_matrices(const rp_gpu_algorithm *algorithm)
{
    return algorithm->lower == rp_gpu_lower_matrix || algorithm->lower == rp_gpu_lower_streamed ||
           algorithm->lower == rp_gpu_lower_staged ||
           algorithm->lower == rp_gpu_lower_attention_matrix ||
           algorithm->lower == rp_gpu_lower_attention_fragments;
}

// Puts a copy before each operand of the one node, which is then stored as halves if it can be.
static void copy_operands(rp_graph *graph)
{
    rp_node node = graph->nodes[--graph->node_count];
    for (rp_view *view = node.inputs; view < node.inputs + RP_NODE_MAX_INPUTS; view++) {
        rp_value value = *rp_graph_value(graph, view);
        if (!view->value || rp_value_is_constant(&value))
            continue;
        rp_node copy = {RP_PRIMITIVE_COPY,
                        .inputs = {rp_view_dense(view->value, &RP_SHAPE(value.count))}};
        assert_ok(rp_graph_add_value(graph, value, &view->value));
        copy.output = rp_view_dense(view->value, &RP_SHAPE(value.count));
        assert_ok(rp_graph_add_node(graph, &copy));
    }
    assert_ok(rp_graph_add_node(graph, &node));
}

// False if no random node suits the algorithm of this name.
static bool check_algorithm(rp_gpu_backend *gpu, const rp_gpu_algorithm *algorithm,
                            const char *name, node_types types)
{
    // Each has a source of its own, so that a new algorithm changes no other's nodes.
    rp_hash hash = {0};
    rp_hash_text(&hash, name);
    random_source *source = &(random_source){hash.low + seed};
    gpu->preferred = name;
    if (needs_matrices(algorithm) && !gpu->traits.matrix.m)
        return false;
    long checked = 0;
    for (int tries = 0; checked < rounds && tries < 400 + 100 * checked; tries++) {
        rp_graph graph;
        rp_primitive primitive =
            types == TYPES_NARROW ? RP_PRIMITIVE_MATMUL : some_primitive(source, algorithm);
        random_node_graph(source, primitive, types, 40 + 2 * (tries % 40), &graph);
        scramble_unused_strides(source, &graph);
        if (rp_node_flops(graph.nodes) < most_flops && choice_is_taken(gpu, &graph)) {
            if (gpu->traits.uses_halves && random_integer(source, 0, 2) > 0)
                copy_operands(&graph);
            double tolerance = gpu->traits.uses_halves ? HALF_TOLERANCE : TOLERANCE;
            const char *used = assert_same_results(source, &gpu->base, &graph, &graph, tolerance);
            assert_no_error_logged();
            // A transform gives way to direct sums on data that is not balanced, and then another
            // node must be found.
            if (rp_gpu_has_met_unbalanced_input(gpu, &graph.nodes[graph.node_count - 1])) {
                rp_table_free(&gpu->unbalanced);
            } else {
                assert_string_equal(used, name);
                checked++;
            }
        }
        rp_graph_free(&graph);
    }
    return checked > 0;
}

static bool is_staged(const rp_gpu_algorithm *algorithm)
{
    return algorithm->lower == rp_gpu_lower_tiled ||
           algorithm->lower == rp_gpu_lower_squeeze_excite ||
           algorithm->lower == rp_gpu_lower_attention_tiled || needs_matrices(algorithm);
}

static bool takes_only_floats(const rp_gpu_algorithm *algorithm)
{
    return is_staged(algorithm) || algorithm->lower == rp_gpu_lower_winograd ||
           algorithm->lower == rp_gpu_lower_fft || algorithm->lower == rp_gpu_lower_sliding ||
           algorithm->lower == rp_gpu_lower_attention_single ||
           algorithm->lower == rp_gpu_lower_rotate;
}

static bool exceeds_some_budget(const rp_gpu_algorithm *algorithm)
{
    return takes_only_floats(algorithm) || algorithm->lower == rp_gpu_lower_direct ||
           (algorithm->lower == rp_gpu_lower_depthwise && algorithm->tile.own_rows > 1);
}

// An algorithm that the device's limits rule out may go unchecked. Those for matrices and for
// boards have their own tests.
static bool must_apply(const rp_gpu_backend *gpu, const rp_gpu_algorithm *algorithm)
{
    if (needs_matrices(algorithm) || algorithm->lower == rp_gpu_lower_compact)
        return false;
    if (algorithm->lower == rp_gpu_lower_dot)
        return gpu->traits.has_dot_products && !rp_gpu_has_few_registers(&gpu->traits);
    if (rp_gpu_has_few_registers(&gpu->traits) && exceeds_some_budget(algorithm))
        return false;
    if (algorithm->lower == rp_gpu_lower_coded)
        return algorithm->tile.slices == 1 && algorithm->tile.own_rows == 1;
    if (is_staged(algorithm))
        return gpu->traits.group_size == 256 && gpu->traits.shared_bytes >= 48 * 1024;
    bool is_sliced =
        algorithm->lower == rp_gpu_lower_pool || algorithm->lower == rp_gpu_lower_sliding;
    return !is_sliced || algorithm->tile.slices == 1;
}

// A long tile costs seconds however small the node, and differs from a short one in a constant.
static bool is_left_for_more_rounds(const rp_gpu_algorithm *algorithm)
{
    if (algorithm->lower == rp_gpu_lower_attention_tiled ||
        algorithm->lower == rp_gpu_lower_squeeze_excite)
        return rounds == 1 && algorithm->tile.across > 8;
    return rounds == 1 && algorithm->lower == rp_gpu_lower_fft && algorithm->tile.across > 16;
}

static void test_every_algorithm_on_floats(void **state)
{
    for (const rp_gpu_algorithm *algorithm = rp_gpu_algorithms; algorithm;
         algorithm = rp_gpu_algorithm_after(algorithm)) {
        if (algorithm->lower == rp_gpu_lower_integer || algorithm->lower == rp_gpu_lower_custom ||
            algorithm->lower == rp_gpu_lower_coded || algorithm->lower == rp_gpu_lower_dot ||
            is_left_for_more_rounds(algorithm))
            continue;
        rp_gpu_backend *gpu = ((rp_gpu_backend **)*state)[needs_matrices(algorithm)];
        bool applied = check_algorithm(gpu, algorithm, algorithm->name, TYPES_FLOAT32);
        assert_true(applied || !must_apply(gpu, algorithm));
    }
}

// The tiles of one kernel split in one way, so a single round takes only the first that applies.
static void test_split_algorithms(void **state)
{
    const rp_gpu_algorithm *done = NULL;
    for (const rp_gpu_algorithm *algorithm = rp_gpu_algorithms; algorithm;
         algorithm = rp_gpu_algorithm_after(algorithm)) {
        rp_gpu_backend *gpu = ((rp_gpu_backend **)*state)[needs_matrices(algorithm)];
        if (!algorithm->split_name || (rounds == 1 && done && done->lower == algorithm->lower))
            continue;
        node_types types = algorithm->lower == rp_gpu_lower_coded ? TYPES_NARROW : TYPES_FLOAT32;
        if (check_algorithm(gpu, algorithm, algorithm->split_name, types))
            done = algorithm;
        assert_true(done == algorithm || is_staged(algorithm) || !must_apply(gpu, algorithm));
    }
}

static void test_other_types(void **state)
{
    rp_gpu_backend *gpu = *(rp_gpu_backend **)*state;
    for (const rp_gpu_algorithm *algorithm = rp_gpu_algorithms; algorithm;
         algorithm = rp_gpu_algorithm_after(algorithm)) {
        bool is_quantised =
            algorithm->lower == rp_gpu_lower_direct || algorithm->lower == rp_gpu_lower_compact ||
            algorithm->lower == rp_gpu_lower_dot || algorithm->lower == rp_gpu_lower_depthwise;
        if (takes_only_floats(algorithm) || algorithm->lower == rp_gpu_lower_custom ||
            algorithm->lower == rp_gpu_lower_coded)
            continue;
        bool applied = check_algorithm(gpu, algorithm, algorithm->name,
                                       is_quantised ? TYPES_QUANTISED : TYPES_MIXED);
        assert_true(applied || !must_apply(gpu, algorithm));
    }
}

// A kernel with slabs reads codes in one way for all its tiles, so one tile stands for them.
static void test_coded_weights(void **state)
{
    for (const rp_gpu_algorithm *algorithm = rp_gpu_algorithms; algorithm;
         algorithm = rp_gpu_algorithm_after(algorithm)) {
        if (algorithm->lower != rp_gpu_lower_coded &&
            strcmp(algorithm->name, "tiled_16x16x32") != 0)
            continue;
        rp_gpu_backend *gpu = ((rp_gpu_backend **)*state)[algorithm->tile.own_rows == 2];
        bool applied = check_algorithm(gpu, algorithm, algorithm->name, TYPES_NARROW);
        assert_true(applied || !must_apply(gpu, algorithm));
    }
}

// These kernels take another path on a board.
static void test_without_prefetching(void **state)
{
    static const char *const names[] = {"pool", "pool_wide", "normalise", "attention_16x32"};
    rp_gpu_backend *gpu = *(rp_gpu_backend **)*state;
    bool prefetches = gpu->traits.prefetches;
    gpu->traits.prefetches = false;
    for (size_t i = 0; i < RP_COUNT_OF(names); i++) {
        const rp_gpu_algorithm *algorithm = rp_gpu_choice_named(names[i]).algorithm;
        bool applied = check_algorithm(gpu, algorithm, names[i], TYPES_FLOAT32);
        assert_true(applied || !must_apply(gpu, algorithm));
    }
    gpu->traits.prefetches = prefetches;
}

// A Pi's budget gives short turns, and an Adreno's has room for every tile.
static void test_board_algorithms(void **state)
{
    static const rp_device_info pi = {.name = "V3D 7.1"}, mali = {.name = "Mali-G52"},
                                adreno = {.name = "Adreno 660"};
    static const struct {
        const rp_device_info *board;
        const char *name;
        node_types types;
        bool uses_halves;
    } cases[] = {
        {&pi, "compact_1x4", TYPES_FLOAT32},
        {&pi, "compact_2x8", TYPES_FLOAT32},
        {&pi, "compact_4x4_split", TYPES_FLOAT32},
        {&pi, "compact_4x4", TYPES_FLOAT32, true},
        {&pi, "compact_2x4", TYPES_QUANTISED},
        {&pi, "depthwise_1", TYPES_FLOAT32},
        {&pi, "depthwise_1", TYPES_QUANTISED},
        {&pi, "dot_2x8", TYPES_QUANTISED},
        {&mali, "compact_3x8", TYPES_FLOAT32, true},
        {&mali, "compact_2x8", TYPES_QUANTISED},
        {&mali, "dot_3x8", TYPES_QUANTISED},
        {&adreno, "dot_1x4", TYPES_QUANTISED},
        {&adreno, "dot_4x8", TYPES_QUANTISED},
        {&adreno, "compact_4x8", TYPES_FLOAT32},
        {&adreno, "compact_4x8", TYPES_FLOAT32, true},
        {&adreno, "compact_2x8_split", TYPES_FLOAT32, true},
        {&adreno, "compact_4x8", TYPES_QUANTISED},
    };
    for (size_t i = 0; i < RP_COUNT_OF(cases); i++) {
        rp_gpu_backend *gpu = ((rp_gpu_backend **)*state)[cases[i].uses_halves];
        rp_gpu_traits own = gpu->traits;
        gpu->traits.budget = rp_gpu_family_of(cases[i].board).budget;
        gpu->traits.multiplies_halves &= cases[i].board == &adreno;
        // A software driver emulates dot products, and on OpenCL so can the kernel.
        const rp_device_info *info = rp_device_get_info(gpu->device);
        gpu->traits.has_dot_products =
            info->features & RP_FEATURE_DOT_PRODUCT || info->api == RP_API_OPENCL;
        const char *name = cases[i].name;
        const rp_gpu_algorithm *algorithm = rp_gpu_choice_named(name).algorithm;
        if (algorithm->lower != rp_gpu_lower_dot || gpu->traits.has_dot_products)
            assert_true(check_algorithm(gpu, algorithm, name, cases[i].types));
        gpu->traits = own;
    }
}

// A software driver takes up to a minute over these, and may not have room for them.
static bool is_slow_to_compile(const rp_gpu_algorithm *algorithm)
{
    const rp_gpu_tile *tile = &algorithm->tile;
    if (algorithm->lower == rp_gpu_lower_attention_matrix)
        return tile->across * tile->down > 4;
    if (algorithm->lower == rp_gpu_lower_attention_fragments)
        return tile->own_columns > 2;
    uint32_t products = tile->own_rows * tile->own_columns * tile->own_depth;
    return (algorithm->lower == rp_gpu_lower_streamed && products > 1) ||
           (algorithm->lower == rp_gpu_lower_staged && products > 2);
}

// Not among the default tests, since few software drivers have the feature.
static void test_cooperative_matrices(void **state)
{
    rp_gpu_backend *gpu = ((rp_gpu_backend **)*state)[1];
    assert_int_not_equal(gpu->traits.matrix.m, 0);
    for (const rp_gpu_algorithm *algorithm = rp_gpu_algorithms; algorithm;
         algorithm = rp_gpu_algorithm_after(algorithm)) {
        if (!needs_matrices(algorithm) || (rounds == 1 && is_slow_to_compile(algorithm)))
            continue;
        bool applied = check_algorithm(gpu, algorithm, algorithm->name, TYPES_FLOAT32);
        assert_true(applied || is_slow_to_compile(algorithm));
    }
    const char *coded = "matrix_2x2x4";
    assert_true(check_algorithm(gpu, rp_gpu_choice_named(coded).algorithm, coded, TYPES_NARROW));
}

// These take the same path on any driver, so this checks what AMD's RDNA 3 gets.
static void test_cooperative_matrices_with_relayed_fragments(void **state)
{
    static const char *const names[] = {"staged_2x4x1", "streamed_4x2x1", "streamed_1x1x4_split"};
    assert_int_not_equal(((rp_gpu_backend **)*state)[1]->traits.fragments.run, 0);
    // A back end of its own has no weights that were packed for the driver's fragments.
    rp_gpu_backend *gpu = open_gpu_backend(device, RP_PRECISION_FP16);
    gpu->traits.fragments = rp_gpu_relayed_fragments(gpu->traits.matrix);
    for (size_t i = 0; i < RP_COUNT_OF(names); i++) {
        const rp_gpu_algorithm *algorithm = rp_gpu_choice_named(names[i]).algorithm;
        assert_true(check_algorithm(gpu, algorithm, names[i], TYPES_FLOAT32));
    }
    close_gpu_backend(gpu);
}

static int open_backends(void **state)
{
    static rp_gpu_backend *backends[2];
    backends[0] = open_gpu_backend(device, RP_PRECISION_FP32);
    backends[1] = open_gpu_backend(device, RP_PRECISION_FP16);
    *state = backends;
    return 0;
}

static int close_backends(void **state)
{
    for (int i = 0; i < 2; i++)
        close_gpu_backend(((rp_gpu_backend **)*state)[i]);
    return 0;
}

int main(int argc, char **argv)
{
    device = argc > 1 ? argv[1] : device;
    rounds = argc > 2 ? strtol(argv[2], NULL, 10) : rounds;
    most_flops = argc > 3 ? strtoull(argv[3], NULL, 10) : most_flops;
    seed = argc > 5 ? strtoull(argv[5], NULL, 10) : seed;
    if (argc > 4)
        cmocka_set_test_filter(argv[4]);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_every_algorithm_on_floats),
        cmocka_unit_test(test_split_algorithms),
        cmocka_unit_test(test_other_types),
        cmocka_unit_test(test_coded_weights),
        cmocka_unit_test(test_without_prefetching),
        cmocka_unit_test(test_board_algorithms),
    };
    const struct CMUnitTest optional[] = {
        cmocka_unit_test(test_cooperative_matrices),
        cmocka_unit_test(test_cooperative_matrices_with_relayed_fragments),
    };
    if (argc > 4 && strncmp(argv[4], optional->name, strlen(optional->name)) == 0)
        return cmocka_run_group_tests(optional, open_backends, close_backends);
    return cmocka_run_group_tests(tests, open_backends, close_backends);
}
