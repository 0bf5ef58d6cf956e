// Layers that the CPU runs as a group, against the reference.
#include "backend/cpu/algorithms.h"
#include "backend/reference/reference.h"
#include "graph/passes/passes.h"
#include "support/cpu_backend.h"
#include "support/graph_check.h"
#include "support/random_graph.h"

typedef enum layer_kind {
    LAYER_POOL,
    LAYER_DEPTHWISE,
    LAYER_GROUPED,
    LAYER_RESIDUAL, // Only for float32.
    LAYER_DENSE,
} layer_kind;

static rp_view add_random_layer(random_source *source, rp_builder *b, rp_view x)
{
    layer_kind kind = (layer_kind)random_integer(source, LAYER_POOL, LAYER_DENSE);
    bool is_float = rp_build_dtype(b, x) == RP_FLOAT32;
    rp_window window = random_window(source, kind != LAYER_POOL);
    if (kind == LAYER_POOL)
        return rp_build_pool(b, (rp_pool_params){window, is_float ? RP_POOL_AVERAGE : RP_POOL_MAX},
                             x, false);

    int64_t channels = x.shape.dims[3];
    if (kind == LAYER_DEPTHWISE)
        return add_random_conv(source, b, x, (rp_conv_params){window, channels}, channels);
    if (kind == LAYER_GROUPED && channels % 4 == 0)
        return add_random_conv(source, b, x, (rp_conv_params){window, channels / 4}, channels);
    int64_t outputs = random_integer(source, 0, 1) ? 8 : random_integer(source, 1, 20);
    x = add_random_conv(source, b, x, (rp_conv_params){window, 1}, outputs);
    if (kind != LAYER_RESIDUAL || !is_float)
        return x;
    x = rp_build_binary(b, RP_OP_ADD, x, rp_build_input(b, RP_FLOAT32, x.shape));
    // The kernel computes a max in its registers, and leaves a product to the interpreter.
    return rp_build_with_scalar(b, random_integer(source, 0, 1) ? RP_OP_MAX : RP_OP_MUL, x, 0.5);
}

static void build_chain_of_images(random_source *source, rp_builder *b)
{
    int64_t images = random_integer(source, 1, 2), height = random_integer(source, 30, 70);
    // A batch of one-dimensional convolutions has this shape.
    if (random_integer(source, 0, 2) == 0) {
        images = height;
        height = 1;
    }
    rp_shape shape =
        RP_SHAPE(images, height, random_integer(source, 8, 30), random_integer(source, 3, 18));
    rp_view x = rp_build_input(b, random_integer(source, 0, 2) ? RP_FLOAT32 : RP_INT8, shape);
    for (int64_t layers = random_integer(source, 2, 4); layers > 0; layers--) {
        x = add_random_layer(source, b, x);
        // Some images have a second reader, and so must be kept.
        if (layers == 1 || random_integer(source, 0, 7) == 0)
            rp_build_output(b, x);
    }
}

static void build_maps_of_bytes(random_source *source, rp_builder *b)
{
    static const rp_op ops[] = {RP_OP_ADD, RP_OP_SUB, RP_OP_MUL, RP_OP_MAX};
    static const rp_dtype types[] = {RP_INT32, RP_INT64, RP_FLOAT32};
    rp_dtype wide = types[random_integer(source, 0, 2)];
    int64_t rows = random_integer(source, 40, 150), columns = random_integer(source, 50, 70);
    rp_view x = rp_build_input(b, RP_INT8, RP_SHAPE(rows, columns)), other = x;
    if (random_integer(source, 0, 3))
        other =
            rp_build_input(b, RP_UINT8, RP_SHAPE(random_integer(source, 0, 1) ? rows : 1, columns));
    x = rp_build_with_scalar(b, RP_OP_SUB, rp_build_cast(b, x, wide), 5);
    x = rp_build_binary(b, ops[random_integer(source, 0, 3)], x, rp_build_cast(b, other, wide));
    if (random_integer(source, 0, 5) == 0)
        rp_build_output(b, x);
    for (int64_t steps = random_integer(source, 4, 12); steps > 0; steps--)
        x = rp_build_with_scalar(b, ops[steps % 2], x, (double)(steps + 10));
    x = rp_build_with_scalar(b, RP_OP_DIV, x, 4);
    rp_build_output(b, rp_build_cast(b, x, random_integer(source, 0, 1) ? RP_INT8 : RP_UINT8));
}

static bool has_group(rp_cpu_backend *cpu, const rp_graph *graph, const rp_host_grouping *grouping)
{
    rp_executable *executable;
    assert_ok(cpu->host.base.ops->compile(&cpu->host.base, graph, &executable));
    bool is_found = false;
    for (size_t n = 0; n < graph->node_count; n++)
        is_found |= executable->kernel_names[n] == grouping->algorithm.name;
    cpu->host.base.ops->discard(&cpu->host.base, executable);
    return is_found;
}

static void check_grouping(const rp_host_grouping *grouping,
                           void (*build)(random_source *, rp_builder *))
{
    random_source source = {5};
    size_t levels = 1;
    while (rp_cpu_level_at(levels))
        levels++;
    for (int checked = 0, attempts = 0; checked < cpu_case_count(); attempts++) {
        assert_true(attempts < 30 * cpu_case_count());
        rp_cpu_backend *cpu = open_cpu(rp_cpu_level_at((size_t)checked % levels),
                                       (uint32_t)random_integer(&source, 1, 3));
        cpu->cache_size = (size_t)8192 << random_integer(&source, 0, 3);
        cpu->least_share = 1;
        rp_graph graph = {0};
        rp_builder b = {&graph, rp_reference_fold};
        build(&source, &b);
        assert_ok(b.status);
        assert_ok(rp_graph_optimise(&graph, NULL));
        scramble_unused_strides(&source, &graph);
        if (has_group(cpu, &graph, grouping)) {
            assert_same_results(&source, &cpu->host.base, &graph, &graph, 1e-4);
            checked++;
        }
        rp_graph_free(&graph);
        close_cpu(cpu);
    }
}

static void chains_of_images_match_the_reference_in_bands(void **state)
{
    (void)state;
    check_grouping(&rp_cpu_bands, build_chain_of_images);
}

static void maps_of_bytes_match_the_reference_as_tables(void **state)
{
    (void)state;
    check_grouping(&rp_cpu_lookup, build_maps_of_bytes);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(chains_of_images_match_the_reference_in_bands),
        cmocka_unit_test(maps_of_bytes_match_the_reference_as_tables),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
