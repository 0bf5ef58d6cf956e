// The GPU back end around its kernels: compiling, memory, submissions and storage.
//
// Usage: test_gpu [DEVICE [FILTER]]
#include <pthread.h>
#include <stdatomic.h>
#include <string.h>

#include "backend/gpu/compile/schedule.h"
#include "backend/gpu/compile/storage.h"
#include "backend/gpu/run/executable.h"
#include "backend/reference/reference.h"
#include "base/numbers.h"
#include "base/tensor.h"
#include "base/threads.h"
#include "graph/build/builder.h"
#include "graph/passes/passes.h"
#include "support/gpu_backend.h"
#include "support/graph_check.h"
#include "support/random_graph.h"

static const char *device = "vulkan";

typedef struct fixture {
    rp_gpu_backend *gpu;
    random_source source;
    rp_graph graph;
    rp_builder builder;
} fixture;

static int set_up(void **state)
{
    static fixture f;
    f = (fixture){open_gpu_backend(device, RP_PRECISION_FP32), {1}};
    f.builder = (rp_builder){&f.graph, rp_reference_fold};
    *state = &f;
    return 0;
}

// The tests share kernels through the device, which compiles again only what has been released.
static rp_gpu_library libraries[16];
static size_t library_count;

static int free_libraries(void **state)
{
    (void)state;
    while (library_count > 0)
        rp_gpu_library_free(&libraries[--library_count]);
    return 0;
}

static int tear_down(void **state)
{
    fixture *f = *state;
    assert_true(library_count < RP_COUNT_OF(libraries));
    libraries[library_count++] = f->gpu->library;
    f->gpu->library = (rp_gpu_library){0};
    rp_graph_free(&f->graph);
    close_gpu_backend(f->gpu);
    return 0;
}

static rp_view random_weights(fixture *f, rp_shape shape, float scale)
{
    float *data;
    rp_view table = rp_build_table(&f->builder, RP_FLOAT32, shape, (void **)&data);
    assert_ok(f->builder.status);
    for (int64_t i = 0; i < rp_shape_count(&shape); i++)
        data[i] = scale * random_float(&f->source);
    return table;
}

static rp_view conv(fixture *f, rp_view x, int64_t filters, int64_t groups)
{
    rp_conv_params same = {{{3, 3}, {1, 1}, {1, 1}, {1, 1}, {1, 1}}, groups};
    rp_view w = random_weights(f, RP_SHAPE(filters, 3, 3, x.shape.dims[3] / groups), 0.2F);
    x = rp_build_conv(&f->builder, same, x, w, random_weights(f, RP_SHAPE(filters), 1));
    return rp_build_with_scalar(&f->builder, RP_OP_MAX, x, 0);
}

// A little of everything that an image model has. Each call gives the same weights.
static void build_network(fixture *f, int64_t height, int64_t width)
{
    rp_graph_free(&f->graph);
    f->source = (random_source){7};
    rp_builder *b = &f->builder;
    rp_view x = rp_build_input(b, RP_FLOAT32, RP_SHAPE(1, 3, height, width));
    x = conv(f, rp_view_move_axis(&x, 1, 3), 8, 1);
    x = rp_build_binary(b, RP_OP_ADD, x, conv(f, conv(f, x, 8, 8), 8, 1));
    rp_pool_params pool = {{{2, 2}, {2, 2}, {1, 1}}, RP_POOL_MAX};
    x = rp_build_pool(b, pool, x, true);
    rp_build_output(b, x);
    x = rp_build_reshape(b, rp_build_reduce(b, RP_REDUCE_MEAN, x, 6), RP_SHAPE(1, 8));
    x = rp_build_matmul(b, x, random_weights(f, RP_SHAPE(8, 10), 0.2F));
    rp_normalise_params softmax = {RP_NORMALISE_SOFTMAX};
    rp_build_output(b, rp_build_normalise(b, softmax, x, 1, 2, RP_NO_VIEW, RP_NO_VIEW));
    assert_ok(b->status);
    assert_ok(rp_graph_optimise(&f->graph, NULL));
}

static void check_graph(fixture *f, double tolerance)
{
    assert_ok(f->builder.status);
    assert_same_results(&f->source, &f->gpu->base, &f->graph, &f->graph, tolerance);
}

// A compiled graph, with host tensors for its inputs and then its outputs.
typedef struct plan {
    rp_backend *backend;
    rp_executable *executable;
    rp_tensor *tensors[8];
    rp_tensor **outputs;
} plan;

static void compile(fixture *f, plan *p)
{
    const rp_graph *graph = &f->graph;
    *p = (plan){&f->gpu->base, .outputs = p->tensors + graph->inputs.count};
    assert_ok(f->builder.status);
    assert_ok(p->backend->ops->compile(p->backend, graph, &p->executable));
    for (size_t i = 0; i < graph->inputs.count + graph->outputs.count; i++) {
        bool is_input = i < graph->inputs.count;
        const rp_value *value =
            &graph->values[is_input ? graph->inputs.ids[i]
                                    : graph->outputs.ids[i - graph->inputs.count]];
        assert_ok(rp_tensor_create(value->dtype, 1, &value->count, &p->tensors[i]));
        random_fill(&f->source, value->dtype, p->tensors[i]->data, value->count, 0);
    }
}

static rp_status run(plan *p, double *seconds)
{
    return p->backend->ops->run(p->backend, p->executable, p->tensors, p->outputs, seconds);
}

static void discard(plan *p)
{
    p->backend->ops->discard(p->backend, p->executable);
    for (size_t i = 0; i < RP_COUNT_OF(p->tensors); i++)
        rp_tensor_release(p->tensors[i]);
}

static const rp_gpu_executable *insides(const plan *p)
{
    return (const rp_gpu_executable *)p->executable;
}

static pthread_t main_thread;
static atomic_int compiled_elsewhere;

static void note_compiling_thread(void *user_data, rp_log_level level, const char *message)
{
    (void)user_data, (void)level;
    if (strstr(message, "was not kept") && !pthread_equal(pthread_self(), main_thread))
        compiled_elsewhere++;
}

// A cache that cannot be written has each thread that compiles say so.
static void test_a_cold_plan_compiles_in_parallel(void **state)
{
    fixture *f = *state;
    main_thread = pthread_self();
    assert_ok(rp_device_set_cache_folder(f->gpu->device, "/dev/null/kernels"));
    rp_log_set_callback(note_compiling_thread, NULL, RP_LOG_INFO);
    plan p;
    build_network(f, 12, 16);
    compile(f, &p);
    discard(&p);
    assert_ok(rp_device_set_cache_folder(f->gpu->device, NULL));
    rp_threads *threads;
    assert_ok(rp_threads_create(0, &threads));
    assert_int_equal(compiled_elsewhere > 0, rp_threads_count(threads) > 1);
    rp_threads_destroy(threads);
}

static void test_a_new_size_shares_kernels_weights_and_the_arena(void **state)
{
    fixture *f = *state;
    plan first, second;
    build_network(f, 12, 16);
    compile(f, &first);
    assert_ok(run(&first, NULL));
    size_t kernels = f->gpu->library.count;
    uint64_t weight_bytes = f->gpu->base.weights->bytes;
    float expected[10];
    memcpy(expected, first.outputs[1]->data, sizeof expected);

    fixture other = {f->gpu, .builder = {&other.graph, rp_reference_fold}};
    build_network(&other, 21, 17);
    compile(&other, &second);
    check_graph(&other, 2e-5);
    assert_int_equal(f->gpu->library.count, kernels);
    assert_int_equal(f->gpu->base.weights->bytes, weight_bytes);
    assert_null(f->gpu->arenas.at[1]);

    assert_ok(run(&second, NULL));
    assert_ok(run(&first, NULL));
    size_t allocations = rp_allocation_count();
    assert_ok(run(&second, NULL));
    assert_ok(run(&first, NULL));
    assert_int_equal(rp_allocation_count(), allocations);
    assert_memory_equal(first.outputs[1]->data, expected, sizeof expected);
    discard(&first);
    discard(&second);
    rp_graph_free(&other.graph);
}

static void test_work_is_cut_to_the_limits(void **state)
{
    fixture *f = *state;
    rp_gpu_traits *traits = &f->gpu->traits;
    traits->group_count = 2;
    traits->binding_bytes = 8192;
    traits->tensor_bytes = 32768;
    traits->submission_seconds = 4 * traits->speeds.launch_seconds;
    build_network(f, 37, 24);
    check_graph(f, 2e-5);
    assert_non_null(f->gpu->arenas.at[1]);

    plan p;
    compile(f, &p);
    const rp_gpu_schedule *schedule = &insides(&p)->schedule;
    assert_ok(run(&p, NULL));
    assert_true(insides(&p)->recordings->submission_count > 4);
    for (size_t i = 0; i < schedule->launch_count * BINDING_COUNT; i++)
        assert_true(schedule->launches[i / BINDING_COUNT].bindings[i % BINDING_COUNT].size <= 8192);

    double seconds[16];
    assert_true(f->graph.node_count <= RP_COUNT_OF(seconds));
    assert_ok(run(&p, seconds));
    for (size_t i = 0; i < f->graph.node_count; i++)
        assert_true(seconds[i] > 0 && seconds[i] < 60);
    discard(&p);
}

// Two branches write into one value, and then a shortcut runs beside two layers.
static void test_independent_branches_share_a_barrier(void **state)
{
    fixture *f = *state;
    rp_builder *b = &f->builder;
    rp_view x = conv(f, rp_build_input(b, RP_FLOAT32, RP_SHAPE(1, 3, 2, 8)), 8, 1);
    rp_view branches[] = {conv(f, x, 8, 1), conv(f, x, 8, 1)};
    x = rp_build_concat(b, branches, 2, 3);
    rp_view deep = conv(f, conv(f, x, 8, 1), 8, 1);
    rp_view shortcut = rp_build_conv(b, (rp_conv_params){{{1, 1}, {1, 1}, {1, 1}}, 1}, x,
                                     random_weights(f, RP_SHAPE(8, 1, 1, 16), 0.2F), RP_NO_VIEW);
    rp_build_output(b, rp_build_binary(b, RP_OP_ADD, deep, shortcut));
    assert_ok(rp_graph_optimise(&f->graph, NULL));
    check_graph(f, 2e-5);

    plan p;
    compile(f, &p);
    assert_ok(run(&p, NULL));
    const rp_sequence_info *info =
        rp_sequence_get_info(insides(&p)->recordings->submissions->sequence);
    assert_int_equal(info->dispatch_count, 6);
    assert_int_equal(info->barrier_count, 5); // Between the upload, four levels and the download.
    discard(&p);
}

static void test_device_tensors_stay_on_the_device(void **state)
{
    fixture *f = *state;
    plan p;
    build_network(f, 12, 16);
    compile(f, &p);
    assert_ok(run(&p, NULL));
    float expected[10], actual[10];
    memcpy(expected, p.outputs[1]->data, sizeof expected);

    for (size_t i = 0; i < 3; i++) {
        rp_tensor *host = p.tensors[i], *staging = insides(&p)->ports[i].staging;
        assert_ok(rp_device_create_tensor(f->gpu->device, RP_MEMORY_DEVICE, RP_FLOAT32, 1,
                                          host->shape.dims, i ? NULL : host->data, &p.tensors[i]));
        rp_tensor_release(host);
        memset(staging->data, 0, staging->byte_size);
    }
    assert_ok(run(&p, NULL));
    assert_ok(rp_tensor_read(p.outputs[1], 0, actual, sizeof actual));
    assert_memory_equal(actual, expected, sizeof expected);
    for (size_t i = 0; i < 3; i++)
        assert_memory_equal(insides(&p)->ports[i].staging->data, (float[10]){0}, sizeof actual);
    discard(&p);
}

static void test_halves_are_kept_only_where_they_are_safe(void **state)
{
    fixture *f = *state;
    f->gpu->traits = rp_gpu_traits_of(rp_device_get_info(f->gpu->device), 0, RP_PRECISION_FP16);
    build_network(f, 12, 16);
    check_graph(f, 5e-3);
    rp_dtype storage[64];
    assert_true(f->graph.value_count <= RP_COUNT_OF(storage));
    assert_ok(rp_gpu_choose_storage(&f->gpu->traits, &f->graph, storage));
    for (const rp_node *node = f->graph.nodes; node < f->graph.nodes + f->graph.node_count; node++)
        assert_true(node->primitive != RP_PRIMITIVE_CONV ||
                    storage[node->output.value] == RP_FLOAT16);

    // The squares of activations of several hundred are past the largest half.
    rp_builder *b = &f->builder;
    rp_graph_free(&f->graph);
    rp_view x = rp_build_input(b, RP_FLOAT32, RP_SHAPE(4, 16));
    x = rp_build_matmul(b, x, random_weights(f, RP_SHAPE(16, 16), 300));
    rp_build_output(b, rp_build_reduce(b, RP_REDUCE_MEAN, rp_build_binary(b, RP_OP_MUL, x, x), 2));
    assert_ok(rp_graph_optimise(&f->graph, NULL));
    check_graph(f, 5e-3);
}

static void test_an_index_out_of_range_fails_only_that_run(void **state)
{
    fixture *f = *state;
    rp_builder *b = &f->builder;
    rp_view table = rp_build_input(b, RP_FLOAT32, RP_SHAPE(5, 3));
    rp_build_output(b, rp_build_take(b, table, 0, rp_build_input(b, RP_INT64, RP_SHAPE(2))));
    plan p;
    compile(f, &p);
    int64_t *indices = p.tensors[1]->data;
    indices[0] = -5;
    indices[1] = 5;
    assert_fails(run(&p, NULL), RP_ERROR_ARGUMENT, "index 5 is out of range");
    indices[1] = INT64_C(1) << 32;
    assert_fails(run(&p, NULL), RP_ERROR_ARGUMENT, "out of range");
    indices[1] = 1;
    assert_ok(run(&p, NULL));
    assert_memory_equal(p.outputs[0]->data, p.tensors[0]->data, 6 * sizeof(float));
    discard(&p);
}

static void test_float64_is_moved_but_not_computed(void **state)
{
    fixture *f = *state;
    rp_builder *b = &f->builder;
    rp_view x = rp_build_input(b, RP_FLOAT64, RP_SHAPE(5, 3));
    rp_build_output(b, rp_view_move_axis(&x, 0, 1));
    check_graph(f, 0);
    rp_build_unary(b, RP_OP_SQRT, x);
    const rp_node *node = &f->graph.nodes[f->graph.node_count - 1];
    assert_non_null(strstr(rp_gpu_refusal(&f->gpu->base, &f->graph, node), "float64"));
}

static void test_long_axes(void **state)
{
    fixture *f = *state;
    rp_builder *b = &f->builder;
    rp_view x = rp_build_input(b, RP_FLOAT32, RP_SHAPE(1, 260, 260, 1));
    rp_view line = rp_build_reshape(b, x, RP_SHAPE(rp_view_count(&x)));
    rp_pool_params whole = {{{260, 260}, {1, 1}, {1, 1}}, RP_POOL_AVERAGE};
    rp_build_output(b, rp_build_pool(b, whole, rp_build_unary(b, RP_OP_ABS, x), false));
    rp_build_output(b, rp_build_matmul(b, line, line));
    rp_build_output(b, rp_build_scan(b, RP_REDUCE_SUM, line, 0));
    rp_build_output(b, rp_build_reduce(b, RP_REDUCE_ARG_MAX, line, 1));
    rp_build_output(b, rp_build_sort(b, rp_view_slice(&line, 0, 0, 2500, 1), 0, 2100, true));
    check_graph(f, 1e-4);
}

#define TEST(function) cmocka_unit_test_setup_teardown(function, set_up, tear_down)

int main(int argc, char **argv)
{
    device = argc > 1 ? argv[1] : device;
    if (argc > 2)
        cmocka_set_test_filter(argv[2]);
    const struct CMUnitTest tests[] = {
        TEST(test_a_cold_plan_compiles_in_parallel),
        TEST(test_a_new_size_shares_kernels_weights_and_the_arena),
        TEST(test_work_is_cut_to_the_limits),
        TEST(test_independent_branches_share_a_barrier),
        TEST(test_device_tensors_stay_on_the_device),
        TEST(test_halves_are_kept_only_where_they_are_safe),
        TEST(test_an_index_out_of_range_fails_only_that_run),
        TEST(test_float64_is_moved_but_not_computed),
        TEST(test_long_axes),
    };
    return cmocka_run_group_tests(tests, NULL, free_libraries);
}
