// Each algorithm that can run a layer is timed alone, on random operands. It may be chosen only if
// its result matches that of the default, which is the algorithm with the lowest estimate.
#include "backend/cpu/tuner.h"

#include <math.h>
#include <string.h>

#include "backend/cpu/support/sharing.h"
#include "backend/tuning/tuning.h"
#include "base/budget.h"
#include "base/dtype.h"
#include "base/os/clock.h"
#include "base/tensor.h"

enum {
    MOST_CANDIDATES = 8,
    MOST_OPERANDS = RP_NODE_MAX_INPUTS + 1,
    LEAST_ROUNDS = 4,
    MOST_FLUSH_BYTES = 64 << 20,
};

static const double benchmark_seconds = 0.1;
// An algorithm whose estimate is more than this many times the lowest is not measured.
static const double candidate_spread = 3;
// An algorithm must be this much faster than the default to replace it, since less may be noise.
static const double least_gain = 1.02;
static const double float_tolerance = 1e-4, half_tolerance = 5e-3;

typedef struct candidate {
    const rp_host_algorithm *algorithm;
    double estimate, seconds;
    rp_executable *executable; // NULL until it is compiled, and if its result was wrong.
} candidate;

// The benchmark of one layer, which runs as a graph of its own.
typedef struct trial {
    rp_cpu_backend *cpu;
    const rp_graph *whole;
    // This buffer is as large as the model's weights. Reading it before each timed run leaves the
    // caches as the other layers would.
    uint8_t *flush_buffer;
    size_t flush_size;

    rp_graph graph;
    rp_node node;
    rp_value_id operands[MOST_OPERANDS]; // The output comes first, and is also an input.
    rp_tensor *tensors[MOST_OPERANDS];
    rp_tensor *expected;
    candidate candidates[MOST_CANDIDATES]; // The first has the lowest estimate.
    size_t candidate_count;
} trial;

static void list_candidates(trial *t, const rp_node *node)
{
    rp_host_backend *host = &t->cpu->host;
    candidate *list = t->candidates;
    size_t count = 0;
    for (size_t i = 0; i < host->algorithm_count && count < MOST_CANDIDATES; i++) {
        const rp_host_algorithm *algorithm = host->algorithms[i];
        rp_host_step step = {host, t->whole, node, algorithm};
        if (algorithm->primitive != node->primitive || !algorithm->cost ||
            !algorithm->applies(&step))
            continue;
        candidate entry = {algorithm, algorithm->cost(&step), INFINITY};
        size_t place = count++;
        for (; place > 0 && list[place - 1].estimate > entry.estimate; place--)
            list[place] = list[place - 1];
        list[place] = entry;
    }
    while (count > 1 && list[count - 1].estimate > candidate_spread * list->estimate)
        count--;
    t->candidate_count = count;
}

static bool needs_measuring(void *context, rp_tuned_layer *layer)
{
    trial *t = context;
    const rp_tuning_results *results = &t->cpu->host.tuning_results;
    list_candidates(t, layer->node);
    layer->key = rp_layer_key(results, t->whole, layer->node);
    layer->estimate = t->candidates->estimate;
    return t->candidate_count > 1 && !rp_tuning_results_find(results, layer->key);
}

static void fill_with_noise(rp_tensor *tensor, uint32_t state)
{
    double scale = rp_dtype_is_float(tensor->dtype) ? 0x1p-31 : 0x1p-24;
    for (int64_t i = 0; i < tensor->shape.dims[0]; i++) {
        state = state * 1664525U + 1013904223U;
        rp_store_real(tensor->dtype, tensor->data, i, (int32_t)state * scale);
    }
}

// Makes a value an input of the trial, with random data, unless it is absent, constant or one
// already.
static rp_status add_operand(trial *t, rp_value_id id)
{
    const rp_value *value = &t->whole->values[id];
    if (!id || rp_value_is_constant(value) || rp_value_list_find(&t->graph.inputs, id) >= 0)
        return RP_OK;
    rp_tensor **tensor = &t->tensors[t->graph.inputs.count];
    t->operands[t->graph.inputs.count++] = id;
    RP_TRY(rp_tensor_create(value->dtype, 1, &value->count, tensor));
    fill_with_noise(*tensor, id);
    return RP_OK;
}

static rp_status set_up(trial *t, const rp_node *node)
{
    t->node = *node;
    t->graph = (rp_graph){.values = t->whole->values,
                          .value_count = t->whole->value_count,
                          .nodes = &t->node,
                          .node_count = 1,
                          .inputs = {t->operands, 0},
                          .outputs = {t->operands, 1}};
    RP_TRY(add_operand(t, node->output.value));
    for (int i = 0; i < RP_NODE_MAX_INPUTS; i++)
        RP_TRY(add_operand(t, node->inputs[i].value));
    return rp_tensor_create(t->tensors[0]->dtype, 1, t->tensors[0]->shape.dims, &t->expected);
}

static bool matches(const rp_tensor *actual, const rp_tensor *expected, double tolerance)
{
    if (expected->dtype != RP_FLOAT32)
        return memcmp(actual->data, expected->data, expected->byte_size) == 0;
    const float *found = actual->data, *wanted = expected->data;
    double error = 0, signal = 0;
    for (int64_t i = 0; i < expected->shape.dims[0]; i++) {
        double x = wanted[i], difference = found[i] - x;
        error += isfinite(x) ? difference * difference : 0;
        signal += isfinite(x) ? x * x : 0;
    }
    return error <= tolerance * tolerance * signal;
}

static void discard(trial *t, candidate *c)
{
    if (c->executable)
        rp_host_discard(&t->cpu->host.base, c->executable);
    c->executable = NULL;
}

// Compiles the layer with the candidate's algorithm, and discards that again if its result is
// wrong.
static rp_status compile_and_check(trial *t, candidate *c)
{
    rp_host_backend *host = &t->cpu->host;
    RP_TRY(rp_host_compile_with(&host->base, &t->graph, c->algorithm, &c->executable));

    rp_tensor *output = t->tensors[0];
    fill_with_noise(output, t->operands[0]);
    RP_TRY(rp_host_run(&host->base, c->executable, t->tensors, &output, NULL));
    if (c == t->candidates) {
        memcpy(t->expected->data, output->data, output->byte_size);
    } else if (!matches(output, t->expected, t->cpu->half ? half_tolerance : float_tolerance)) {
        rp_log(RP_LOG_WARNING, "the tuner passes over %s: its result differs", c->algorithm->name);
        discard(t, c);
    }
    return RP_OK;
}

static void read_lines(void *flush_buffer, size_t first, size_t end, uint32_t thread)
{
    (void)thread;
    for (size_t line = first; line < end; line++)
        (void)((const volatile uint8_t *)flush_buffer)[line * RP_ALIGNMENT];
}

static rp_status time_candidate(trial *t, candidate *c)
{
    double seconds;
    rp_cpu_share(t->cpu, read_lines, t->flush_buffer, t->flush_size / RP_ALIGNMENT, 4);
    RP_TRY(rp_host_run(&t->cpu->host.base, c->executable, t->tensors, t->tensors, &seconds));
    c->seconds = fmin(c->seconds, seconds);
    return rp_budget_check();
}

static rp_status benchmark(trial *t, const rp_tuned_layer *layer)
{
    RP_TRY(set_up(t, layer->node));
    candidate *first = t->candidates, *end = first + t->candidate_count;
    for (candidate *c = first; c < end; c++)
        RP_TRY(compile_and_check(t, c));
    double finish = rp_clock_seconds() + benchmark_seconds;
    for (int round = 0; round < LEAST_ROUNDS || rp_clock_seconds() < finish; round++) {
        for (candidate *c = first; c < end; c++)
            RP_TRY(c->executable ? time_candidate(t, c) : RP_OK);
    }

    const candidate *fastest = first;
    for (const candidate *c = first; c < end; c++) {
        rp_log(RP_LOG_DEBUG, "%s: %.2f us, against an estimate of %.0f cycles", c->algorithm->name,
               c->seconds * 1e6, c->estimate);
        if (c->seconds < fastest->seconds && c->seconds * least_gain < first->seconds)
            fastest = c;
    }
    rp_tuning_results *results = &t->cpu->host.tuning_results;
    rp_hash nearby_key = rp_nearby_layer_key(results, t->whole, layer->node);
    return rp_tuning_results_add(results, layer->key, &nearby_key, fastest->algorithm->name, 1);
}

static rp_status measure(void *context, const rp_tuned_layer *layer)
{
    trial *t = context;
    list_candidates(t, layer->node);
    rp_status status = benchmark(t, layer);
    for (size_t i = 0; i < t->candidate_count; i++)
        discard(t, &t->candidates[i]);
    for (size_t i = 0; i < MOST_OPERANDS; i++)
        rp_tensor_release(t->tensors[i]);
    rp_tensor_release(t->expected);
    rp_weight_cache_drop_idle(t->cpu->host.base.weights); // The losers' packings go.
    *t = (trial){t->cpu, t->whole, t->flush_buffer, t->flush_size};
    return status;
}

rp_status rp_cpu_tune(rp_cpu_backend *cpu, const rp_graph *graph)
{
    uint64_t size = 0;
    for (size_t id = 1; id < graph->value_count; id++)
        size +=
            rp_value_is_constant(&graph->values[id]) ? rp_value_byte_size(&graph->values[id]) : 0;
    trial t = {cpu, graph, .flush_size = (size_t)RP_MIN(size, MOST_FLUSH_BYTES)};
    if (!(t.flush_buffer = rp_alloc_aligned(t.flush_size)))
        return RP_ERROR_MEMORY;
    memset(t.flush_buffer, 1, t.flush_size);
    rp_status status =
        rp_tune_layers(&(rp_tuner){needs_measuring, measure, &t}, graph, &cpu->tuning);
    rp_free(t.flush_buffer);
    return status;
}
