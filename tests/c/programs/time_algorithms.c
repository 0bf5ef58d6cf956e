// Checks and times each algorithm of the CPU's table that can run one convolution, beside its
// estimate.
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "backend/host/host.h"
#include "backend/reference/reference.h"
#include "base/os/clock.h"
#include "graph/build/builder.h"
#include "graph/passes/passes.h"
#include "support/graph_check.h"
#include "support/random_graph.h"

typedef enum argument {
    SIDE,
    INPUTS,
    OUTPUTS,
    WINDOW,
    STRIDE,
    GROUPS,
    THREADS,
    ARGUMENT_COUNT,
} argument;

static const double seconds_for_each_algorithm = 0.3;

static void build_conv(random_source *source, const int64_t *n, rp_graph *graph)
{
    rp_builder b = {graph, rp_reference_fold};
    rp_shape filters = RP_SHAPE(n[OUTPUTS], n[WINDOW], n[WINDOW], n[INPUTS] / n[GROUPS]);
    void *data;
    rp_view weights = rp_build_table(&b, RP_FLOAT32, filters, &data);
    assert_ok(b.status);
    random_fill(source, RP_FLOAT32, data, rp_shape_count(&filters), 0);

    int64_t pad = n[WINDOW] / 2;
    rp_conv_params params = {
        {{n[WINDOW], n[WINDOW]}, {n[STRIDE], n[STRIDE]}, {1, 1}, {pad, pad}, {pad, pad}},
        n[GROUPS]};
    rp_view image = rp_build_input(&b, RP_FLOAT32, RP_SHAPE(1, n[SIDE], n[SIDE], n[INPUTS]));
    rp_build_output(&b, rp_build_conv(&b, params, image, weights, RP_NO_VIEW));
    assert_ok(b.status);
    assert_ok(rp_graph_optimise(graph, NULL));
}

static double least_seconds(random_source *source, rp_backend *backend, const rp_graph *graph)
{
    const int64_t *input_count = &graph->values[graph->inputs.ids[0]].count;
    rp_tensor *input, *output;
    assert_ok(rp_tensor_create(RP_FLOAT32, 1, input_count, &input));
    assert_ok(
        rp_tensor_create(RP_FLOAT32, 1, &graph->values[graph->outputs.ids[0]].count, &output));
    random_fill(source, RP_FLOAT32, rp_tensor_data(input), *input_count, 0);
    rp_executable *executable;
    assert_ok(backend->ops->compile(backend, graph, &executable));

    double least = INFINITY, end = rp_clock_seconds() + seconds_for_each_algorithm;
    for (double start; (start = rp_clock_seconds()) < end;) {
        assert_ok(backend->ops->run(backend, executable, &input, &output, NULL));
        least = fmin(least, rp_clock_seconds() - start);
    }
    backend->ops->discard(backend, executable);
    rp_tensor_release(input);
    rp_tensor_release(output);
    return least;
}

int main(int argc, char **argv)
{
    int64_t numbers[ARGUMENT_COUNT];
    for (int i = 0; i < ARGUMENT_COUNT; i++) {
        numbers[i] = argc == ARGUMENT_COUNT + 1 ? strtol(argv[i + 1], NULL, 10) : 0;
        if (numbers[i] <= 0) {
            fputs("usage: time_algorithms SIDE INPUTS OUTPUTS WINDOW STRIDE GROUPS THREADS\n",
                  stderr);
            return 2;
        }
    }
    random_source source = {1};
    rp_graph graph = {0};
    build_conv(&source, numbers, &graph);
    rp_backend *backend;
    assert_ok(rp_cpu_backend_create(&(rp_backend_options){.threads = numbers[THREADS]}, &backend));

    rp_host_backend *host = (rp_host_backend *)backend;
    const rp_host_algorithm *const *end = host->algorithms + host->algorithm_count;
    for (host->algorithm_count = 1; host->algorithms < end; host->algorithms++) {
        const rp_host_algorithm *algorithm = *host->algorithms;
        rp_host_step step = {host, &graph, graph.nodes, algorithm};
        if (algorithm->primitive != RP_PRIMITIVE_CONV || !algorithm->applies(&step))
            continue;
        assert_same_results(&source, backend, &graph, &graph, 1e-4);
        double seconds = least_seconds(&source, backend, &graph);
        printf("%-12s %10.0f cycles estimated %10.1f us %7.1f GFLOP/s\n", algorithm->name,
               algorithm->cost(&step), seconds * 1e6,
               (double)rp_node_flops(graph.nodes) / seconds / 1e9);
    }
    backend->ops->destroy(backend);
    rp_graph_free(&graph);
    return 0;
}
