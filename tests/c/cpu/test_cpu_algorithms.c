// Checks every algorithm of the CPU against the reference, at every instruction-set level that this
// processor has, and checks how a level and an algorithm are chosen.
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "backend/cpu/algorithms.h"
#include "backend/reference/reference.h"
#include "base/budget.h"
#include "base/dtype.h"
#include "graph/build/builder.h"
#include "graph/passes/passes.h"
#include "support/cpu_backend.h"
#include "support/graph_check.h"
#include "support/random_graph.h"

enum {
    MOST_ATTEMPTS = 5000,
    MOST_FLOPS = 3000000, // The reference is slow.
};

// Random programs are seldom those that the kernels recognise, so some are replaced by these.
static void use_common_epilogue(random_source *source, rp_node *node)
{
    enum {
        SLOPE = RP_PROGRAM_REGISTERS,
        LOW,
        HIGH
    };
    static const rp_step tails[][2] = {
        {{RP_OP_MAX, 0, {0, LOW}}, {RP_OP_MIN, 2, {0, HIGH}}},
        {{RP_OP_MIN, 0, {0, LOW}}, {RP_OP_MAX, 0, {0, HIGH}}},
        {{RP_OP_PRELU, 2, {0, SLOPE}}, {RP_OP_CLAMP, 0, {2, LOW, HIGH}}},
        {{RP_OP_SIGMOID, 2, {0}}, {RP_OP_MUL, 0, {2, 0}}},
    };
    rp_program *program = &node->program;
    *program = (rp_program){.constant_count = 3, .constants = {{0.25}, {-1}, {2}}};
    if (node->inputs[RP_PRODUCT_ADDEND].value)
        program->steps[program->step_count++] = (rp_step){RP_OP_ADD, 0, {0, 1}};
    const rp_step *tail = tails[random_integer(source, 0, RP_COUNT_OF(tails) - 1)];
    for (int64_t i = 0, count = random_integer(source, 0, 2); i < count; i++)
        program->steps[program->step_count++] = tail[i];
}

// Brings the sums to about 1, as in a trained network. Otherwise an epilogue such as tanh would
// hide the size of the numbers that were rounded from the comparison.
static void normalise_weights(const rp_graph *graph, const rp_node *node)
{
    rp_weights weights;
    if (!rp_weights_of(graph, node, &weights))
        return;
    const rp_value *value = rp_graph_value(graph, &node->inputs[RP_PRODUCT_WEIGHTS]);
    for (int64_t i = 0; value->data && i < value->count; i++)
        rp_store_real(value->dtype, (void *)value->data, i,
                      rp_load_real(value->dtype, value->data, i) / sqrt((double)weights.depth));
}

// Factors near and above 1 take other paths through the fixed-point arithmetic.
static void raise_some_scales(random_source *source, const rp_graph *graph, const rp_node *node)
{
    const rp_value *scales = rp_graph_value(graph, &node->inputs[RP_PRODUCT_SCALE]);
    for (int64_t i = 0; i < scales->count; i += 2)
        rp_store_real(RP_FLOAT64, (void *)scales->data, i,
                      ldexp(1.5 + random_float(source) / 2, (int)random_integer(source, -4, 1)));
}

// Random nodes seldom have narrow groups, or a depthwise window of 7.
static void make_narrow_conv(random_source *source, bool is_depthwise, rp_graph *out_graph)
{
    *out_graph = (rp_graph){0};
    rp_builder b = {out_graph, rp_reference_fold};
    rp_conv_params params = {random_window(source, true), random_integer(source, 2, 19)};
    if (is_depthwise)
        params.window = (rp_window){{5, 7}, {1, 1}, {1, 1}, {2, 3}, {2, 3}};
    int64_t channels = params.groups << (is_depthwise ? 0 : random_integer(source, 2, 4));
    rp_shape shape =
        RP_SHAPE(1, random_integer(source, 1, 5), random_integer(source, 1, 20), channels);
    rp_view x = rp_build_input(&b, random_integer(source, 0, 1) ? RP_FLOAT32 : RP_INT8, shape);
    rp_build_output(&b, add_random_conv(source, &b, x, params, channels));
    assert_ok(b.status);
    assert_ok(rp_graph_optimise(out_graph, NULL));
}

// Random nodes seldom slide along a line alone, one pixel at a time.
static void slide_along_line(random_source *source, rp_graph *out_graph)
{
    *out_graph = (rp_graph){0};
    rp_builder b = {out_graph, rp_reference_fold};
    int64_t taps = random_integer(source, 3, 7), dilation = random_integer(source, 1, 4);
    dilation *= random_integer(source, 0, 3) ? 1 : 7;
    int64_t reach = (taps - 1) * dilation, before = random_integer(source, 0, reach);
    rp_window window = {{1, taps},
                        {1, 1},
                        {1, dilation},
                        {random_integer(source, 0, 3) == 0, before},
                        {0, reach - before}};
    rp_shape shape = RP_SHAPE(random_integer(source, 1, 2), random_integer(source, 1, 2),
                              random_integer(source, 1, 320), random_integer(source, 4, 24));
    rp_view x = rp_build_input(&b, RP_FLOAT32, shape);
    rp_view y =
        add_random_conv(source, &b, x, (rp_conv_params){window, 1}, random_integer(source, 1, 70));
    if (random_integer(source, 0, 1))
        y = rp_build_binary(&b, RP_OP_ADD, y, rp_build_input(&b, RP_FLOAT32, y.shape));
    rp_build_output(&b, y);
    assert_ok(b.status);
    assert_ok(rp_graph_optimise(out_graph, NULL));
}

// Makes the node a quantised sum as the ONNX importer spells it, which a random program never is.
static void make_quantised_sum(random_source *source, rp_graph *graph, rp_node *node)
{
    enum {
        ZERO = RP_PROGRAM_REGISTERS,
        SCALE = ZERO + 3,
        LEAST = SCALE + 3
    };
    static const rp_step steps[] = {
        {RP_OP_SUB, 0, {0, ZERO}},      {RP_OP_MUL, 2, {0, SCALE}}, {RP_OP_SUB, 1, {1, ZERO + 1}},
        {RP_OP_MUL, 1, {1, SCALE + 1}}, {RP_OP_ADD, 0, {1, 2}},     {RP_OP_MAX, 0, {0, LEAST}},
        {RP_OP_DIV, 0, {0, SCALE + 2}}, {RP_OP_ROUND, 0, {0}},      {RP_OP_ADD, 3, {0, ZERO + 2}},
    };
    node->program = (rp_program){.constant_count = 7};
    for (size_t i = 0; i < RP_COUNT_OF(steps); i++) {
        bool is_optional = steps[i].op == RP_OP_SUB || steps[i].op == RP_OP_MAX;
        if (!is_optional || random_integer(source, 0, 2))
            node->program.steps[node->program.step_count++] = steps[i];
    }
    for (int i = 0; i < 3; i++) {
        rp_value *value = &graph->values[i < 2 ? node->inputs[i].value : node->output.value];
        if (value != graph->values) // The first stands for an absent operand.
            value->dtype = random_integer(source, 0, 1) ? RP_INT8 : RP_UINT8;
        node->program.constants[i].real = (double)random_integer(source, 0, 100);
        // Scales of a few tenths make many near ties.
        node->program.constants[3 + i].real = (float)random_integer(source, 1, 8) * 0.1f;
    }
}

// Replaces the lowest value of the weights' type, which most quantisers never use.
static void avoid_least_weight(const rp_graph *graph, const rp_node *node)
{
    const rp_value *weights = rp_graph_value(graph, &node->inputs[RP_PRODUCT_WEIGHTS]);
    uint8_t *bytes = (uint8_t *)weights->data;
    for (int64_t i = 0; i < weights->count; i++)
        bytes[i] += bytes[i] == (weights->dtype == RP_INT8 ? 0x80 : 0);
}

// Makes a graph of one random node that the algorithm applies to. Returns false if many attempts
// find none.
static bool find_case(random_source *source, rp_cpu_backend *cpu,
                      const rp_host_algorithm *algorithm, rp_graph *out_graph)
{
    for (int attempt = 0; attempt < MOST_ATTEMPTS; attempt++) {
        node_types types = (node_types)random_integer(source, TYPES_FLOAT32, TYPES_QUANTISED);
        types = algorithm == &rp_cpu_matmul_narrow ? TYPES_NARROW : types;
        bool is_depthwise =
            (algorithm == &rp_cpu_depthwise || algorithm == &rp_cpu_depthwise_half) &&
            random_integer(source, 0, 15) == 0;
        if (is_depthwise || algorithm == &rp_cpu_grouped || algorithm == &rp_cpu_grouped_int8)
            make_narrow_conv(source, is_depthwise, out_graph);
        else if (algorithm == &rp_cpu_winograd_line)
            slide_along_line(source, out_graph);
        else
            random_node_graph(source, algorithm->primitive, types, random_integer(source, 8, 90),
                              out_graph);
        rp_node *node = &out_graph->nodes[0];
        if (node->inputs[RP_PRODUCT_WEIGHT_ZERO].value && rp_node_is_product(node) &&
            random_integer(source, 0, 1))
            avoid_least_weight(out_graph, node);
        if (algorithm == &rp_cpu_add_int8)
            make_quantised_sum(source, out_graph, node);
        if (rp_node_flops(node) > MOST_FLOPS ||
            !algorithm->applies(&(rp_host_step){&cpu->host, out_graph, node, algorithm})) {
            rp_graph_free(out_graph);
            continue;
        }
        if (rp_node_is_product(node) && node->primitive != RP_PRIMITIVE_DYNAMIC_MATMUL &&
            rp_graph_value(out_graph, &node->output)->dtype == RP_FLOAT32) {
            normalise_weights(out_graph, node);
            if (random_integer(source, 0, 1))
                use_common_epilogue(source, node);
        }
        if (rp_node_is_quantised(out_graph, node) && random_integer(source, 0, 1))
            raise_some_scales(source, out_graph, node);
        return true;
    }
    return false;
}

static bool multiplies_halves(const rp_host_algorithm *algorithm)
{
    return strstr(algorithm->name, "_fp16");
}

static bool is_at_level(const rp_cpu_backend *cpu, const rp_host_algorithm *algorithm)
{
    if (strstr(algorithm->name, "_small_int8"))
        return cpu->integer->multiply_small_quads;
    return cpu->half || !multiplies_halves(algorithm);
}

static void check_algorithm(const rp_cpu_level *level, const rp_host_algorithm *const *algorithm,
                            uint64_t seed)
{
    random_source source = {seed};
    bool is_half = multiplies_halves(*algorithm);
    for (int i = 0; i < cpu_case_count(); i++) {
        // A small cache and cheap threads make small nodes take the paths of large ones.
        rp_cpu_backend *cpu = open_cpu_in(is_half ? RP_PRECISION_FP16 : RP_PRECISION_FP32, level,
                                          (uint32_t)random_integer(&source, 1, 3));
        cpu->cache_size = (size_t)4096 << random_integer(&source, 0, 7);
        cpu->least_share = 1;
        cpu->host.algorithms = algorithm;
        cpu->host.algorithm_count = 1;
        cpu->host.grouping_count = 0;

        rp_graph graph;
        assert_true(find_case(&source, cpu, *algorithm, &graph));
        if (i % 2)
            scramble_unused_strides(&source, &graph);
        assert_string_equal(
            assert_same_results(&source, &cpu->host.base, &graph, &graph, is_half ? 5e-3 : 1e-4),
            (*algorithm)->name);
        rp_graph_free(&graph);
        close_cpu(cpu);
    }
}

static void every_algorithm_matches_the_reference(void **state)
{
    (void)state;
    const rp_cpu_level *level;
    for (size_t i = 0; (level = rp_cpu_level_at(i)); i++) {
        print_message("level %s\n", level->name);
        rp_cpu_backend *cpu = open_cpu_in(RP_PRECISION_FP16, level, 1);
        for (size_t k = 0; k < cpu->host.algorithm_count; k++) {
            if (is_at_level(cpu, cpu->host.algorithms[k]))
                check_algorithm(level, &cpu->host.algorithms[k], 1000 * i + k);
        }
        close_cpu(cpu);
    }
}

static double half_the_cost(const rp_host_step *step)
{
    return rp_cpu_conv_gemm.cost(step) / 2;
}

static rp_status run_slowly(const rp_host_step *step)
{
    usleep(30000);
    return rp_cpu_conv_gemm.run(step);
}

static rp_status do_nothing(const rp_host_step *step)
{
    (void)step;
    return RP_OK;
}

static void the_tuner_takes_the_fastest_algorithm_that_is_right(void **state)
{
    (void)state;
    const rp_host_algorithm *gemm = &rp_cpu_conv_gemm;
    rp_host_algorithm slow = {"slow",        gemm->primitive, gemm->applies,
                              half_the_cost, gemm->prepare,   run_slowly};
    rp_host_algorithm wrong = {"wrong", gemm->primitive, gemm->applies, gemm->cost,
                               NULL,    do_nothing};
    rp_cpu_backend *cpu = open_cpu(rp_cpu_level_at(0), 2);
    cpu->host.algorithms = (const rp_host_algorithm *[]){&wrong, &slow, gemm};
    cpu->host.algorithm_count = 3;
    rp_tuning_results_free(&cpu->host.tuning_results); // This keeps the results out of any file.

    random_source source = {9};
    rp_graph graph;
    assert_true(find_case(&source, cpu, gemm, &graph));
    assert_string_equal(assert_same_results(&source, &cpu->host.base, &graph, &graph, 1e-4),
                        "slow");
    cpu->tuning.seconds = 60;
    assert_string_equal(assert_same_results(&source, &cpu->host.base, &graph, &graph, 1e-4),
                        "gemm");
    rp_graph_free(&graph);
    close_cpu(cpu);
}

static void a_window_too_large_for_memory_is_refused(void **state)
{
    (void)state;
    rp_graph graph;
    random_node_graph(&(random_source){3}, RP_PRIMITIVE_POOL, TYPES_FLOAT32, 8, &graph);
    rp_window *window = &graph.nodes[0].pool.window;
    for (int axis = 0; axis < 2; axis++)
        window->size[axis] = window->pad_after[axis] = (int64_t)1 << 31;
    rp_cpu_backend *cpu = open_cpu(rp_cpu_level_at(0), 1);
    rp_executable *executable;
    assert_fails(cpu->host.base.ops->compile(&cpu->host.base, &graph, &executable), RP_ERROR_LIMIT,
                 "too large");
    close_cpu(cpu);
    rp_graph_free(&graph);
}

// Each batch's one weight is padded to a vector, and the total is a multiple of 2^32 bytes.
static void packed_weights_never_wrap_a_32_bit_size(void **state)
{
    (void)state;
    rp_graph graph = {0};
    rp_builder b = {&graph, rp_reference_fold};
    rp_view x = rp_build_input(&b, RP_FLOAT32, RP_SHAPE(1 << 27, 1, 1));
    rp_build_output(&b, rp_build_matmul(&b, x, x));
    assert_ok(b.status);
    assert_ok(rp_graph_optimise(&graph, NULL));

    rp_cpu_backend *cpu = open_cpu(rp_cpu_level_at(0), 1);
    cpu->host.algorithms = (const rp_host_algorithm *[]){&rp_cpu_matmul_gemm};
    cpu->host.algorithm_count = 1;
    rp_budget budget = {.memory_limit = 1 << 30};
    rp_budget_begin(&budget);
    rp_executable *executable;
    rp_status status = cpu->host.base.ops->compile(&cpu->host.base, &graph, &executable);
    rp_budget_end(&budget, status);
    assert_fails(status, RP_ERROR_MEMORY, "bytes");
    close_cpu(cpu);
    rp_graph_free(&graph);
}

static void an_unknown_level_is_refused(void **state)
{
    (void)state;
    setenv("REDPOLL_CPU_LEVEL", "mmx", 1);
    rp_backend *backend;
    assert_fails(rp_cpu_backend_create(&(rp_backend_options){0}, &backend), RP_ERROR_ARGUMENT,
                 rp_cpu_level_at(0)->name);
    unsetenv("REDPOLL_CPU_LEVEL");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_algorithm_matches_the_reference),
        cmocka_unit_test(the_tuner_takes_the_fastest_algorithm_that_is_right),
        cmocka_unit_test(a_window_too_large_for_memory_is_refused),
        cmocka_unit_test(packed_weights_never_wrap_a_32_bit_size),
        cmocka_unit_test(an_unknown_level_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
