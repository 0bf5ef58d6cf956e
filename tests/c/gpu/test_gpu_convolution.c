// The GPU's convolutions that take only some shapes, on the shapes that random nodes seldom have.
//
// Usage: test_gpu_convolution [DEVICE [FILTER]]
#include <string.h>

#include "backend/reference/reference.h"
#include "base/numbers.h"
#include "graph/build/builder.h"
#include "graph/passes/passes.h"
#include "support/gpu_backend.h"
#include "support/graph_check.h"
#include "support/random_graph.h"

static const char *device = "vulkan";

typedef struct layer {
    const char *algorithm;
    int64_t image[4];
    int64_t filters, window[2], groups;
    uint64_t binding_bytes; // 0 for the device's.
} layer;

// A padded conv with a bias, a residual and a ReLU.
static void build_layer(random_source *source, const layer *l, rp_graph *graph)
{
    rp_builder b = {graph, rp_reference_fold};
    rp_shape shapes[] = {
        RP_SHAPE(l->filters, l->window[0], l->window[1], l->image[3] / l->groups),
        RP_SHAPE(l->filters),
    };
    rp_view constants[2];
    for (int i = 0; i < 2; i++) {
        void *data;
        constants[i] = rp_build_table(&b, RP_FLOAT32, shapes[i], &data);
        assert_ok(b.status);
        random_fill(source, RP_FLOAT32, data, rp_shape_count(&shapes[i]), 0);
    }
    int64_t y = l->window[0], x = l->window[1];
    rp_conv_params params = {{{y, x}, {1, 1}, {1, 1}, {y / 2, x / 3}, {y / 3, x / 2}}, l->groups};
    rp_view image = rp_build_input(&b, RP_FLOAT32,
                                   RP_SHAPE(l->image[0], l->image[1], l->image[2], l->image[3]));
    image = rp_build_conv(&b, params, image, constants[0], constants[1]);
    image = rp_build_binary(&b, RP_OP_ADD, image, rp_build_input(&b, RP_FLOAT32, image.shape));
    rp_build_output(&b, rp_build_with_scalar(&b, RP_OP_MAX, image, 0));
    assert_ok(b.status);
    assert_ok(rp_graph_optimise(graph, NULL));
    assert_int_equal(graph->node_count, 1);
}

static void check_layers(rp_gpu_backend *gpu, const layer *layers, size_t count)
{
    random_source source = {1};
    const rp_gpu_traits traits = gpu->traits;
    for (const layer *l = layers; l < layers + count; l++) {
        rp_graph graph = {0};
        build_layer(&source, l, &graph);
        gpu->preferred = l->algorithm;
        gpu->traits.binding_bytes = l->binding_bytes ? l->binding_bytes : traits.binding_bytes;
        const char *used = assert_same_results(&source, &gpu->base, &graph, &graph, 1e-5);
        // The groups of a Pi 3 are large enough for a transform, but not for a sliding conv.
        if (traits.group_size >= (strstr(l->algorithm, "sliding") ? 128 : 8))
            assert_string_equal(used, l->algorithm);
        rp_graph_free(&graph);
    }
    gpu->traits = traits;
}

static void test_winograd(void **state)
{
    static const layer layers[] = {
        {"winograd_4", {1, 11, 14, 12}, 8, {3, 3}, 1},
        {"winograd_4", {1, 9, 7, 16}, 24, {3, 3}, 4},
        {"winograd_4", {1, 41, 18, 8}, 8, {3, 3}, 1, 120000}, // In bands of rows,
        {"winograd_4", {5, 9, 10, 8}, 8, {3, 3}, 1, 180000},  // and of pictures.
    };
    check_layers(*state, layers, RP_COUNT_OF(layers));
}

static void test_fft(void **state)
{
    static const layer layers[] = {
        {"fft_32", {2, 29, 33, 8}, 4, {7, 7}, 1},
        {"fft_16", {1, 60, 20, 4}, 4, {7, 7}, 1, 400000},
        {"fft_16", {1, 21, 18, 8}, 8, {19, 13}, 8}, // The window is cut into blocks.
        {"fft_64", {1, 2, 150, 3}, 5, {1, 70}, 1},
    };
    check_layers(*state, layers, RP_COUNT_OF(layers));
}

static void test_sliding(void **state)
{
    static const layer layers[] = {
        {"sliding_shallow", {2, 9, 13, 3}, 22, {7, 7}, 1},
        {"sliding_deep", {2, 7, 19, 44}, 3, {3, 3}, 1},
    };
    check_layers(*state, layers, RP_COUNT_OF(layers));
}

static void test_groups_too_small_for_an_algorithm_take_another(void **state)
{
    static const layer layers[] = {
        {"winograd_4", {1, 9, 7, 3}, 4, {3, 3}, 1},
        {"fft_32", {1, 9, 7, 3}, 4, {3, 3}, 1},
        {"sliding_shallow", {1, 9, 7, 1}, 4, {3, 3}, 1},
    };
    rp_gpu_backend *gpu = *state;
    uint32_t group_size = gpu->traits.group_size;
    gpu->traits.group_size = 2;
    check_layers(gpu, layers, RP_COUNT_OF(layers));
    gpu->traits.group_size = group_size;
}

// Halves for points would give errors a hundred times the tolerance.
static void test_transforms_keep_float32_points_in_fp16(void **state)
{
    rp_gpu_backend *gpu = *state;
    gpu->traits.uses_halves = true;
    check_layers(gpu, &(layer){"winograd_4", {1, 11, 14, 12}, 8, {3, 3}, 1}, 1);
    gpu->traits.uses_halves = false;
}

static const char *choice_for(const rp_device_info *info, rp_precision precision, layer l)
{
    rp_graph graph = {0};
    build_layer(&(random_source){1}, &l, &graph);
    rp_gpu_traits traits = rp_gpu_traits_of(info, 0, precision);
    const char *refusal;
    rp_gpu_job trial = {.traits = &traits, .graph = &graph, .node = graph.nodes};
    rp_gpu_choice choice = rp_gpu_choose(&trial, NULL, &refusal);
    rp_graph_free(&graph);
    assert_non_null(choice.algorithm);
    return choice.algorithm->name;
}

static void test_the_cost_model_takes_a_transform_only_where_it_saves_much(void **state)
{
    rp_device_info info = *rp_device_get_info(((rp_gpu_backend *)*state)->device);
    info.name[0] = info.profile[0] = 0;
    info.kind = RP_DEVICE_DISCRETE;
    info.compute_units = 100;
    layer large = {NULL, {1, 200, 200, 96}, 96, {3, 3}, 1};
    layer wide = {NULL, {1, 200, 200, 32}, 32, {11, 11}, 1};
    layer small = {NULL, {1, 10, 10, 16}, 16, {3, 3}, 1};
    assert_string_equal(choice_for(&info, RP_PRECISION_FP32, large), "winograd_4");
    assert_non_null(strstr(choice_for(&info, RP_PRECISION_FP32, wide), "fft"));
    const char *name = choice_for(&info, RP_PRECISION_FP32, small);
    assert_true(!strstr(name, "winograd") && !strstr(name, "fft"));
}

static int open_backend(void **state)
{
    rp_gpu_backend *gpu = open_gpu_backend(device, RP_PRECISION_FP32);
    gpu->traits.budget = (rp_gpu_budget){0}; // A board would not be offered most of these.
    *state = gpu;
    return 0;
}

static int close_backend(void **state)
{
    close_gpu_backend(*state);
    return 0;
}

int main(int argc, char **argv)
{
    device = argc > 1 ? argv[1] : device;
    if (argc > 2)
        cmocka_set_test_filter(argv[2]);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_winograd),
        cmocka_unit_test(test_fft),
        cmocka_unit_test(test_sliding),
        cmocka_unit_test(test_groups_too_small_for_an_algorithm_take_another),
        cmocka_unit_test(test_transforms_keep_float32_points_in_fp16),
        cmocka_unit_test(test_the_cost_model_takes_a_transform_only_where_it_saves_much),
    };
    return cmocka_run_group_tests(tests, open_backend, close_backend);
}
