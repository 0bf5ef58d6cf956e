// Each operation and conversion of the GPU's maps, at the edges of its operands.
//
// Usage: test_gpu_arithmetic [DEVICE]
#include <inttypes.h>
#include <math.h>

#include "backend/reference/reference.h"
#include "base/dtype.h"
#include "base/numbers.h"
#include "base/tensor.h"
#include "graph/build/builder.h"
#include "support/gpu_backend.h"

static const double reals[] = {0,    -0.0, 1,     -1,    0.5,    -2.5,  3,        1e-3,
                               0.19, 1.1,  -7.25, 87.75, 1000.5, 65519, -3.1e9,   2,
                               1e19, 2049, 6e-8,  255.5, -129,   NAN,   INFINITY, -INFINITY};
static const int64_t integers[] = {0,
                                   1,
                                   -1,
                                   2,
                                   -7,
                                   31,
                                   32,
                                   63,
                                   64,
                                   300,
                                   INT32_MIN,
                                   INT32_MAX,
                                   INT64_MAX,
                                   INT64_MIN,
                                   0x1000001000000100,
                                   -0x123456789ab,
                                   0xffffffff};

// Sets three operands that go through all pairs of the numbers above, and many triples.
static int64_t add_edge_operands(rp_builder *b, bool is_real, rp_view *operands)
{
    int64_t size = is_real ? RP_COUNT_OF(reals) : RP_COUNT_OF(integers), count = size * size;
    rp_dtype dtype = is_real ? RP_FLOAT32 : RP_INT64;
    for (int k = 0; k < 3; k++) {
        void *data;
        operands[k] = rp_build_table(b, dtype, RP_SHAPE(count), &data);
        for (int64_t i = 0; i < count; i++) {
            int64_t pick = (k == 0 ? i : k == 1 ? i / size : i * 5 + i / size) % size;
            if (is_real)
                rp_store_real(dtype, data, i, reals[pick]);
            else
                rp_store_integer(dtype, data, i, integers[pick]);
        }
    }
    return count;
}

// Runs a map of constants, which the builder would have folded, and compares each result by itself.
static void check_edges(rp_backend *gpu, bool is_real, rp_program program, rp_dtype dtype,
                        const char *name)
{
    rp_graph graph = {0};
    rp_builder b = {&graph, rp_reference_fold};
    rp_node node = {RP_PRIMITIVE_MAP, .program = program};
    rp_value result = {dtype, add_edge_operands(&b, is_real, node.inputs)};
    node.output = node.inputs[0];
    assert_ok(rp_graph_add_value(&graph, result, &node.output.value));
    assert_ok(rp_graph_add_node(&graph, &node));
    assert_ok(rp_value_list_add(&graph.outputs, node.output.value));
    rp_executable *executable;
    rp_tensor *actual;
    assert_ok(rp_tensor_create(dtype, 1, &result.count, &actual));
    assert_ok(gpu->ops->compile(gpu, &graph, &executable));
    assert_ok(gpu->ops->run(gpu, executable, NULL, &actual, NULL));
    gpu->ops->discard(gpu, executable);

    const void *inputs[RP_NODE_MAX_INPUTS] = {0};
    for (int k = 0; k < 3; k++)
        inputs[k] = rp_graph_value(&graph, &node.inputs[k])->data;
    int64_t expected[RP_COUNT_OF(reals) * RP_COUNT_OF(reals)];
    assert_ok(rp_reference_evaluate(&graph, &node, inputs, expected));
    for (int64_t i = 0; i < result.count; i++) {
        double a = rp_load_real(dtype, actual->data, i), e = rp_load_real(dtype, expected, i);
        double x = rp_load_real(is_real ? RP_FLOAT32 : RP_INT64, inputs[0], i);
        double tolerance = program.step_count ? 1e-5 * fabs(e) + 1e-37 : 0;
        if (rp_dtype_is_float(dtype)
                ? !(a == e || (isnan(a) && isnan(e)) || (isfinite(e) && fabs(a - e) <= tolerance))
                : rp_load_integer(dtype, actual->data, i) != rp_load_integer(dtype, expected, i))
            fail_msg("%s of %.9g (case %" PRId64 ") is %.9g, not %.9g", name, x, i, a, e);
    }
    rp_tensor_release(actual);
    rp_graph_free(&graph);
}

static void test_each_operation_at_the_edges(void **state)
{
    for (int i = 0; i < 2 * RP_OP_COUNT; i++) {
        rp_op op = (rp_op)(i / 2);
        rp_program program = {i % 2 ? RP_DOMAIN_FLOAT32 : RP_DOMAIN_INTEGER, 1,
                              .steps = {{op, 3, {0, 1, 2}}}};
        if (rp_op_exists_in(op, program.domain))
            check_edges(*state, i % 2, program, i % 2 ? RP_FLOAT32 : RP_INT64, rp_op_name(op));
    }
}

static void test_each_conversion_at_the_edges(void **state)
{
    static const rp_dtype dtypes[] = {RP_FLOAT32, RP_FLOAT16, RP_BFLOAT16, RP_BOOL,  RP_INT8,
                                      RP_UINT16,  RP_INT32,   RP_UINT32,   RP_INT64, RP_UINT64};
    for (size_t i = 0; i < RP_COUNT_OF(dtypes); i++) {
        const char *name = rp_dtype_name(dtypes[i]);
        check_edges(*state, true, (rp_program){RP_DOMAIN_FLOAT32}, dtypes[i], name);
        if (rp_dtype_size(dtypes[i]) == 1 || dtypes[i] == RP_FLOAT32)
            check_edges(*state, false, (rp_program){RP_DOMAIN_INTEGER}, dtypes[i], name);
    }
}

int main(int argc, char **argv)
{
    rp_gpu_backend *gpu = open_gpu_backend(argc > 1 ? argv[1] : "vulkan", RP_PRECISION_FP32);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_prestate(test_each_operation_at_the_edges, &gpu->base),
        cmocka_unit_test_prestate(test_each_conversion_at_the_edges, &gpu->base),
    };
    int failures = cmocka_run_group_tests(tests, NULL, NULL);
    close_gpu_backend(gpu);
    return failures;
}
