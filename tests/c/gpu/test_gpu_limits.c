// The GPU back end on tensors larger than a binding, and on indices that are out of range.
//
// Usage: test_gpu_limits [DEVICE [FILTER]]
#include <string.h>

#include "backend/gpu/compile/schedule.h"
#include "backend/reference/reference.h"
#include "base/numbers.h"
#include "graph/build/builder.h"
#include "graph/passes/passes.h"
#include "support/gpu_backend.h"
#include "support/graph_check.h"
#include "support/random_graph.h"

enum {
    BINDING_BYTES = 4096,
    GUARD = 24, // Elements on each side of a table.
    EXTENT = 16,
};

static const char *device = "vulkan";

typedef struct fixture {
    rp_gpu_backend *gpu;
    rp_gpu_traits traits; // The device's own.
    random_source source;
    rp_graph graph;
    rp_builder builder;
} fixture;

static int open_fixture(void **state)
{
    static fixture f;
    f = (fixture){open_gpu_backend(device, RP_PRECISION_FP32), .source = {1}};
    f.traits = f.gpu->traits;
    *state = &f;
    return 0;
}

static int close_fixture(void **state)
{
    fixture *f = *state;
    rp_graph_free(&f->graph);
    close_gpu_backend(f->gpu);
    return 0;
}

static int set_up(void **state)
{
    fixture *f = *state;
    rp_graph_free(&f->graph);
    f->builder = (rp_builder){&f->graph, rp_reference_fold};
    f->gpu->traits = f->traits;
    f->gpu->traits.binding_bytes = BINDING_BYTES;
    return 0;
}

// A job refuses any launch that passes the limit, so this also shows that none does.
static void check_graph(fixture *f, double tolerance)
{
    assert_ok(f->builder.status);
    assert_ok(rp_graph_optimise(&f->graph, NULL));
    assert_same_results(&f->source, &f->gpu->base, &f->graph, &f->graph, tolerance);
}

static rp_view random_table(fixture *f, rp_dtype dtype, rp_shape shape, int64_t extent)
{
    void *data;
    rp_view table = rp_build_table(&f->builder, dtype, shape, &data);
    assert_ok(f->builder.status);
    random_fill(&f->source, dtype, data, rp_shape_count(&shape), extent);
    return table;
}

static void test_a_table_larger_than_a_binding(void **state)
{
    fixture *f = *state;
    rp_builder *b = &f->builder;
    rp_view table = rp_build_input(b, RP_FLOAT32, RP_SHAPE(700, 10));
    rp_view rows = random_table(f, RP_INT64, RP_SHAPE(150), 700);
    rp_view elements = random_table(f, RP_INT64, RP_SHAPE(300, 10), 700);
    rp_view reversed = rp_view_slice(&table, 0, 699, 700, -1);
    rp_build_output(b, rp_build_take(b, table, 0, rows));
    rp_build_output(b, rp_build_take(b, reversed, 0, rows));
    rp_build_output(b, rp_build_gather(b, table, 0, elements));
    rp_build_output(b, rp_build_take(b, table, 1, random_table(f, RP_INT64, RP_SHAPE(3), 10)));
    rp_view vast = rp_build_input(b, RP_FLOAT32, RP_SHAPE(2000, 10));
    rp_build_output(b, rp_build_take(b, vast, 0, random_table(f, RP_INT64, RP_SHAPE(110), 2000)));
    rp_view updates = rp_build_input(b, RP_FLOAT32, elements.shape);
    rp_build_output(b, rp_build_scatter(b, RP_REDUCE_SUM, table, 0, elements, updates));
    check_graph(f, 1e-6);
}

// Along each axis of it, a line spans more than a binding, or all the lines together do.
static rp_view large_input(fixture *f)
{
    return rp_build_input(&f->builder, RP_FLOAT32, RP_SHAPE(3, 2500));
}

static void test_reductions_and_scans_along_a_long_axis(void **state)
{
    fixture *f = *state;
    rp_builder *b = &f->builder;
    rp_view x = large_input(f), with_ties = rp_build_unary(b, RP_OP_ROUND, x);
    for (int axis = 0; axis < 2; axis++) {
        rp_build_output(b, rp_build_reduce(b, RP_REDUCE_MEAN, x, 1U << axis));
        rp_build_output(b, rp_build_reduce(b, RP_REDUCE_ARG_MAX, x, 1U << axis));
        rp_build_output(b, rp_build_reduce(b, RP_REDUCE_ARG_MAX, with_ties, 1U << axis));
        rp_build_output(b, rp_build_scan(b, RP_REDUCE_SUM, x, axis));
    }
    check_graph(f, 1e-5);
}

static void test_normalising_a_long_axis(void **state)
{
    fixture *f = *state;
    rp_builder *b = &f->builder;
    rp_view x = large_input(f), scale = rp_build_input(b, RP_FLOAT32, RP_SHAPE(2500));
    for (rp_normalisation kind = RP_NORMALISE_SOFTMAX; kind <= RP_NORMALISE_RMS; kind++) {
        int axis = kind != RP_NORMALISE_SOFTMAX;
        rp_view own = kind == RP_NORMALISE_STANDARD ? scale : RP_NO_VIEW;
        rp_normalise_params params = {kind, 0.01F};
        rp_build_output(b, rp_build_normalise(b, params, x, axis, axis + 1, own, own));
    }
    check_graph(f, 1e-5);
}

static void test_a_product_of_two_long_operands(void **state)
{
    fixture *f = *state;
    rp_builder *b = &f->builder;
    rp_view y =
        rp_build_matmul(b, large_input(f), rp_build_input(b, RP_FLOAT32, RP_SHAPE(2500, 5)));
    rp_build_output(b, rp_build_binary(b, RP_OP_SUB, y, rp_build_input(b, RP_FLOAT32, y.shape)));
    check_graph(f, 1e-5);
}

static void test_resampling_a_picture_larger_than_a_binding(void **state)
{
    fixture *f = *state;
    rp_builder *b = &f->builder;
    int32_t *taps;
    rp_view indices = rp_build_table(b, RP_INT32, RP_SHAPE(150, 2), (void **)&taps);
    for (int32_t i = 0; i < 300; i++)
        taps[i] = i / 3 + i % 2;
    rp_view weights = random_table(f, RP_FLOAT32, indices.shape, 0);
    rp_view x = rp_build_input(b, RP_FLOAT32, RP_SHAPE(101, 60));
    rp_build_output(b, rp_build_resample(b, x, 0, indices, weights));
    check_graph(f, 1e-5);
}

// A board's groups of 8 invocations reach the limit on their loops soonest.
static void test_an_axis_too_long_for_one_group(void **state)
{
    fixture *f = *state;
    f->gpu->traits = f->traits;
    f->gpu->traits.group_size = 8;
    rp_view x = rp_build_input(&f->builder, RP_FLOAT32, RP_SHAPE(250000));
    rp_build_output(&f->builder, rp_build_scan(&f->builder, RP_REDUCE_SUM, x, 0));
    check_graph(f, 1e-4);
}

static const char *refusal_of_last_node(fixture *f)
{
    assert_ok(f->builder.status);
    return rp_gpu_refusal(&f->gpu->base, &f->graph, &f->graph.nodes[f->graph.node_count - 1]);
}

static void test_a_window_that_ints_cannot_measure_is_refused(void **state)
{
    fixture *f = *state;
    rp_view x = rp_build_input(&f->builder, RP_FLOAT32, RP_SHAPE(1, 2, 5, 4));
    rp_window window = {{1, 3}, {1, 1}, {1 << 28, 1}};
    rp_build_output(
        &f->builder,
        rp_build_pool(&f->builder, (rp_pool_params){window, RP_POOL_AVERAGE}, x, false));
    check_graph(f, 1e-6);

    window.dilation[0] = INT32_MAX;
    rp_build_pool(&f->builder, (rp_pool_params){window, RP_POOL_AVERAGE}, x, false);
    const char *refusal = refusal_of_last_node(f);
    assert_true(refusal && strstr(refusal, "too long"));
}

// A broadcast axis takes no memory, so no binding bounds it.
static void test_an_axis_that_ints_cannot_count_goes_in_pieces(void **state)
{
    fixture *f = *state;
    f->gpu->traits = f->traits;
    rp_view x = rp_build_input(&f->builder, RP_FLOAT32, RP_SHAPE(1, 1, 1));
    rp_node node = {RP_PRIMITIVE_REDUCE, .reduction = RP_REDUCE_SUM};
    node.output = rp_build_input(&f->builder, RP_FLOAT32, x.shape);
    assert_true(rp_view_broadcast(&x, &RP_SHAPE(1, 3000000000, 1), &node.inputs[0]));
    rp_gpu_job trial = {.traits = &f->gpu->traits, .graph = &f->graph, .node = &node};
    const char *refusal;
    assert_null(rp_gpu_choose(&trial, NULL, &refusal).algorithm);
    assert_ok(rp_graph_add_node(&f->graph, &node));
    assert_true(f->traits.group_size < 256 || !refusal_of_last_node(f));
}

// Runs a gather or a scatter whose table is the middle of `values`, and whose other operand is
// their start. Every index is out of range, most by so little that it would reach the other values.
static void run_with_bad_indices(fixture *f, rp_primitive primitive, float *values)
{
    static const int64_t bad[] = {EXTENT,          EXTENT + GUARD - 1, -EXTENT - 1,
                                  -EXTENT - GUARD, INT32_MAX,          INT32_MIN,
                                  INT64_MIN,       1LL << 32 | 1,      (1LL << 30) + 1};
    const int64_t count = RP_COUNT_OF(bad), size = EXTENT + 2 * GUARD;

    rp_view source = rp_build_input(&f->builder, RP_FLOAT32, RP_SHAPE(size));
    rp_view target = rp_build_input(&f->builder, RP_FLOAT32, RP_SHAPE(size));
    rp_node node = {primitive, .index = {EXTENT, 1, RP_REDUCE_LAST}};
    node.inputs[0] = rp_view_slice(&source, 0, 0, count, 1);
    node.inputs[1] = rp_build_input(&f->builder, RP_INT64, RP_SHAPE(count));
    node.output = rp_view_slice(&target, 0, 0, count, 1);
    rp_view *table = primitive == RP_PRIMITIVE_GATHER ? &node.inputs[0] : &node.output;
    table->offset = GUARD;
    table->strides[0] = 0;
    assert_ok(rp_graph_add_node(&f->graph, &node));
    assert_ok(rp_value_list_add(&f->graph.outputs, target.value));

    float noise[EXTENT + 2 * GUARD];
    random_fill(&f->source, RP_FLOAT32, noise, size, 0);
    rp_tensor *tensors[3];
    for (int i = 0; i < 3; i++)
        assert_ok(rp_device_create_tensor(f->gpu->device, RP_MEMORY_DEVICE,
                                          i < 2 ? RP_FLOAT32 : RP_INT64, 1, i < 2 ? &size : &count,
                                          (const void *[]){noise, values, bad}[i], &tensors[i]));
    rp_backend *backend = &f->gpu->base;
    rp_executable *executable;
    assert_ok(backend->ops->compile(backend, &f->graph, &executable));
    assert_fails(backend->ops->run(backend, executable, tensors, &tensors[1], NULL),
                 RP_ERROR_ARGUMENT, "out of range");
    assert_ok(rp_tensor_read(tensors[1], 0, values, sizeof noise));
    backend->ops->discard(backend, executable);
    for (int i = 0; i < 3; i++)
        rp_tensor_release(tensors[i]);
}

static void test_an_index_out_of_range_touches_no_memory(void **state)
{
    for (rp_primitive kind = RP_PRIMITIVE_GATHER; kind <= RP_PRIMITIVE_SCATTER; kind++) {
        float before[EXTENT + 2 * GUARD], after[EXTENT + 2 * GUARD];
        random_fill(&(random_source){2}, RP_FLOAT32, before, RP_COUNT_OF(before), 0);
        memcpy(after, before, sizeof after);
        set_up(state);
        run_with_bad_indices(*state, kind, after);
        assert_memory_equal(after, before, sizeof after);
    }
}

#define TEST(function) cmocka_unit_test_setup(function, set_up)

int main(int argc, char **argv)
{
    device = argc > 1 ? argv[1] : device;
    if (argc > 2)
        cmocka_set_test_filter(argv[2]);
    const struct CMUnitTest tests[] = {
        TEST(test_a_table_larger_than_a_binding),
        TEST(test_reductions_and_scans_along_a_long_axis),
        TEST(test_normalising_a_long_axis),
        TEST(test_a_product_of_two_long_operands),
        TEST(test_resampling_a_picture_larger_than_a_binding),
        TEST(test_an_axis_too_long_for_one_group),
        TEST(test_a_window_that_ints_cannot_measure_is_refused),
        TEST(test_an_axis_that_ints_cannot_count_goes_in_pieces),
        TEST(test_an_index_out_of_range_touches_no_memory),
    };
    return cmocka_run_group_tests(tests, open_fixture, close_fixture);
}
