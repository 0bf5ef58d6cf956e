// The algorithms that multiply halves, on numbers that halves cannot hold. Each output pixel is
// held to its own size, so that a large one cannot hide the error of a small one.
#include <math.h>
#include <string.h>

#include "backend/cpu/algorithms.h"
#include "backend/reference/reference.h"
#include "base/tensor.h"
#include "graph/passes/passes.h"
#include "support/cpu_backend.h"

enum {
    IMAGES = 2,
    SIDE = 9,
    PIXELS = IMAGES * SIDE * SIDE,
    CHANNELS = 43,
    ODD_PIXEL = 4 * SIDE + 3,
};

static const double tolerance = 5e-3;

typedef struct layer {
    const rp_host_algorithm *algorithm;
    int64_t size, groups;
} layer;

static const layer layers[] = {
    {&rp_cpu_conv_half, 1, 1},
    {&rp_cpu_conv_half, 3, 1},
    {&rp_cpu_winograd_half, 3, 1},
    {&rp_cpu_depthwise_half, 5, CHANNELS},
};

// The data are random numbers times these factors. A factor that is left out is 1.
typedef struct data {
    const char *name;
    float weights, first_filter;
    float first_image, odd_pixel;
    float limit; // If it is not 0, the layer clamps its outputs to this size.
    bool is_positive;
} data;

static const data hostile_data[] = {
    {"ordinary"},
    {"inputs too large", .first_image = 1e6f},
    {"one pixel too large", .odd_pixel = 1e7f},
    {"one pixel that would drown its tile", .odd_pixel = 70},
    {"sums too large", .first_image = 6e4f, .is_positive = true},
    {"an overflow that a clamp would hide", .weights = 1e-6f, .first_image = 1e6f, .limit = 1e3f},
    {"one filter too large", .first_filter = 1e6f},
    {"weights too small", .weights = 1e-9f},
    {"inputs too small", .first_image = 1e-6f},
    {"inputs whose squares are too small", .first_image = 1e-30f},
    {"products too small", .weights = 1e-3f, .first_image = 2e-3f},
    {"an infinity", .odd_pixel = INFINITY},
    {"a NaN", .odd_pixel = NAN},
};

static float random_times(random_source *source, const data *d, float a, float b)
{
    float x = random_float(source);
    return (d->is_positive ? fabsf(x) : x) * (a != 0 ? a : 1) * (b != 0 ? b : 1);
}

static rp_cpu_backend *open_best_cpu(rp_precision precision)
{
    size_t last = 0;
    while (rp_cpu_level_at(last + 1))
        last++;
    rp_cpu_backend *cpu = open_cpu_in(precision, rp_cpu_level_at(last), 3);
    cpu->least_share = 1;
    return cpu;
}

static void need_halves(void)
{
    rp_cpu_backend *cpu = open_best_cpu(RP_PRECISION_FP16);
    bool has_halves = cpu->half;
    close_cpu(cpu);
    if (!has_halves)
        skip();
}

// Returns the weights, for the caller to fill.
static float *build_conv(const layer *l, int64_t channels, float limit, rp_graph *out_graph)
{
    *out_graph = (rp_graph){0};
    rp_builder b = {out_graph, rp_reference_fold};
    int64_t pad = l->size / 2;
    rp_conv_params params = {{{l->size, l->size}, {1, 1}, {1, 1}, {pad, pad}, {pad, pad}},
                             l->groups};
    void *table;
    rp_view x = rp_build_input(&b, RP_FLOAT32, RP_SHAPE(IMAGES, SIDE, SIDE, channels));
    rp_view weights = rp_build_table(
        &b, RP_FLOAT32, RP_SHAPE(CHANNELS, l->size, l->size, channels / l->groups), &table);
    x = rp_build_conv(&b, params, x, weights, RP_NO_VIEW);
    if (limit != 0)
        x = rp_build_with_scalar(&b, RP_OP_MIN, rp_build_with_scalar(&b, RP_OP_MAX, x, -limit),
                                 limit);
    rp_build_output(&b, x);
    assert_ok(b.status);
    return table;
}

// Runs a graph of one node, and returns the name of its algorithm.
static const char *run_on(rp_backend *backend, const rp_graph *graph, rp_tensor *input,
                          rp_tensor **out_output)
{
    rp_executable *executable;
    assert_int_equal(graph->node_count, 1);
    assert_ok(rp_tensor_create(RP_FLOAT32, 2, (int64_t[]){PIXELS, CHANNELS}, out_output));
    assert_ok(backend->ops->compile(backend, graph, &executable));
    assert_ok(backend->ops->run(backend, executable, &input, out_output, NULL));
    const char *name = executable->kernel_names[0];
    backend->ops->discard(backend, executable);
    backend->ops->destroy(backend);
    return name;
}

// The largest relative L2 error of a pixel. It is not finite if an infinity or a NaN differs.
static double worst_error(const float *actual, const float *expected)
{
    double worst = 0;
    for (size_t pixel = 0; pixel < PIXELS; pixel++) {
        double error = 0, signal = 0;
        for (size_t i = pixel * CHANNELS; i < (pixel + 1) * CHANNELS; i++) {
            double a = actual[i], e = expected[i];
            signal += isfinite(e) ? e * e : 0;
            error += a == e || (isnan(a) && isnan(e)) ? 0 : (a - e) * (a - e);
        }
        if (!isfinite(error))
            return INFINITY;
        worst = error > 0 ? fmax(worst, sqrt(error / signal)) : worst;
    }
    return worst;
}

// Runs `graph`, which it frees, with the whole table if `algorithm` is NULL. Returns the error.
static double error_of(rp_precision precision, const rp_host_algorithm *algorithm, rp_graph *graph,
                       rp_tensor *input)
{
    assert_ok(rp_graph_optimise(graph, NULL));
    rp_cpu_backend *cpu = open_best_cpu(precision);
    if (algorithm) {
        cpu->host.algorithms = &algorithm;
        cpu->host.algorithm_count = 1;
    }
    rp_backend *reference;
    assert_ok(rp_reference_backend_create(&(rp_backend_options){0}, &reference));
    rp_tensor *actual, *expected;
    run_on(reference, graph, input, &expected);
    const char *name = run_on(&cpu->host.base, graph, input, &actual);
    if (algorithm)
        assert_string_equal(name, algorithm->name);

    double error = worst_error(actual->data, expected->data);
    rp_tensor_release(actual);
    rp_tensor_release(expected);
    rp_tensor_release(input);
    rp_graph_free(graph);
    return error;
}

static rp_tensor *make_case(const layer *l, const data *d, int64_t channels, rp_graph *out_graph)
{
    random_source source = {7};
    float *weights = build_conv(l, channels, d->limit, out_graph);
    int64_t depth = l->size * l->size * channels / l->groups;
    for (int64_t i = 0; i < CHANNELS * depth; i++)
        weights[i] = random_times(&source, d, d->weights, i < depth ? d->first_filter : 1);
    rp_tensor *input;
    assert_ok(rp_tensor_create(RP_FLOAT32, 2, (int64_t[]){PIXELS, channels}, &input));
    for (int64_t i = 0; i < PIXELS * channels; i++)
        ((float *)input->data)[i] =
            random_times(&source, d, i / channels < PIXELS / IMAGES ? d->first_image : 1,
                         i / channels == ODD_PIXEL ? d->odd_pixel : 1);
    return input;
}

static void what_halves_cannot_hold_is_done_in_float32(void **state)
{
    (void)state;
    need_halves();
    for (const layer *l = layers; l < layers + RP_COUNT_OF(layers); l++) {
        for (const data *d = hostile_data; d < hostile_data + RP_COUNT_OF(hostile_data); d++) {
            rp_graph graph;
            rp_tensor *input = make_case(l, d, CHANNELS, &graph);
            double error = error_of(RP_PRECISION_FP16, l->algorithm, &graph, input);
            if (!(error < tolerance))
                fail_msg("%s is %g off with %s", l->algorithm->name, error, d->name);
            // An algorithm that always fell back would pass every other check.
            if (d == hostile_data)
                assert_true(error > 1e-4);
        }
    }
}

// A sum that stayed a half would be about 1% off by its end.
static void a_long_sum_keeps_its_small_terms(void **state)
{
    (void)state;
    need_halves();
    rp_graph graph;
    rp_tensor *input = make_case(layers, &(data){.is_positive = true}, 2001, &graph);
    assert_true(error_of(RP_PRECISION_FP16, layers->algorithm, &graph, input) < 1e-3);
}

static void sums_of_whole_numbers_stay_exact(void **state)
{
    (void)state;
    need_halves();
    for (const layer *l = layers; l < layers + RP_COUNT_OF(layers); l++) {
        random_source source = {3};
        rp_graph graph;
        float *weights = build_conv(l, CHANNELS, 0, &graph);
        for (int64_t i = 0; i < l->size * l->size * CHANNELS * CHANNELS / l->groups; i++)
            weights[i] = (float)random_integer(&source, 1, 9);
        rp_tensor *input;
        assert_ok(rp_tensor_create(RP_FLOAT32, 2, (int64_t[]){PIXELS, CHANNELS}, &input));
        for (int i = 0; i < PIXELS * CHANNELS; i++)
            ((float *)input->data)[i] = (float)random_integer(&source, 0, 99);
        assert_true(error_of(RP_PRECISION_FP16, NULL, &graph, input) == 0);
    }
}

static void only_a_session_in_fp16_multiplies_halves(void **state)
{
    (void)state;
    need_halves();
    rp_graph graph;
    rp_tensor *input = make_case(layers, hostile_data, CHANNELS, &graph);
    assert_true(error_of(RP_PRECISION_FP32, NULL, &graph, input) < 1e-6);
    input = make_case(layers, hostile_data, CHANNELS, &graph);
    assert_true(error_of(RP_PRECISION_FP16, NULL, &graph, input) > 1e-4);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(what_halves_cannot_hold_is_done_in_float32),
        cmocka_unit_test(a_long_sum_keeps_its_small_terms),
        cmocka_unit_test(sums_of_whole_numbers_stay_exact),
        cmocka_unit_test(only_a_session_in_fp16_multiplies_halves),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
