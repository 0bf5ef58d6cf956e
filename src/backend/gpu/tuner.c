// Measuring the algorithms for a layer. Each runs alone, on random operands, and may win only if
// its result matches that of the algorithm which the cost model would have taken.
#include <math.h>
#include <stdlib.h>

#include "backend/gpu/gpu.h"
#include "base/clock.h"
#include "base/dtype.h"
#include "base/numbers.h"

enum {
    MAX_CANDIDATES = 256,
    MAX_REPEATS = 32,
    LEAST_ROUNDS = 3,
    SAMPLE_BYTES = 1 << 14, // Compared at each end of the output, where the ragged tiles are.
    NOISE_BYTES = 1 << 20,
};

static const double RUN_SECONDS = 2e-4;     // Repeats fill this much time.
static const double RACE_SECONDS = 0.15;    // Long enough for an idle GPU to raise its clock.
static const double CANDIDATE_SPREAD = 1.7; // Of estimates: those beyond it are not measured.

typedef struct candidate {
    rp_gpu_choice choice;
    double estimate;
    size_t repeats;
    rp_gpu_executable *executable; // NULL once it is out of the race.
    double seconds;
} candidate;

// One layer, as a graph of its own.
typedef struct bench {
    rp_gpu_backend *gpu;
    rp_gpu_job trial;
    rp_graph graph;
    rp_value_id operands[RP_NODE_MAX_INPUTS + 1]; // The output is first, and an input too.
    rp_tensor *inputs[RP_NODE_MAX_INPUTS + 1];
    rp_tensor *output;
    candidate candidates[MAX_CANDIDATES];
    size_t candidate_count;
    uint8_t expected[2 * SAMPLE_BYTES], actual[2 * SAMPLE_BYTES], noise[NOISE_BYTES];
} bench;

static int cheaper_first(const void *left, const void *right)
{
    double a = ((const candidate *)left)->estimate, b = ((const candidate *)right)->estimate;
    return (a > b) - (a < b);
}

static void list_candidates(bench *b)
{
    size_t count = 0;
    for (rp_gpu_choice choice = {0};
         count < MAX_CANDIDATES && rp_gpu_choice_next(&choice, b->trial.node->primitive);) {
        rp_gpu_job job = b->trial;
        if (rp_gpu_choice_lower(choice, &job))
            b->candidates[count++] = (candidate){choice, job.seconds};
    }
    qsort(b->candidates, count, sizeof(candidate), cheaper_first);
    while (count > 1 &&
           b->candidates[count - 1].estimate > CANDIDATE_SPREAD * b->candidates->estimate)
        count--;
    b->candidate_count = count;
}

static rp_status create_operand(bench *b, rp_value_id id, rp_tensor **out_tensor)
{
    rp_dtype dtype = b->trial.storage[id];
    size_t size = b->graph.values[id].count * rp_dtype_size(dtype);
    RP_TRY(rp_gpu_allocate(b->gpu, RP_MEMORY_DEVICE, size, out_tensor));

    uint32_t state = id;
    for (size_t i = 0; i < RP_MIN(size, NOISE_BYTES) / rp_dtype_size(dtype); i++) {
        state = state * 1664525U + 1013904223U;
        double x = (int32_t)state * 0x1p-31;
        rp_store_real(dtype, b->noise, (int64_t)i, rp_dtype_is_float(dtype) ? x : 100 * x);
    }
    for (size_t done = 0; done < size; done += NOISE_BYTES)
        RP_TRY(rp_tensor_write(*out_tensor, done, b->noise, RP_MIN(size - done, NOISE_BYTES)));
    return RP_OK;
}

static rp_status set_up_bench(bench *b)
{
    const rp_node *node = b->trial.node;
    const rp_graph *whole = b->trial.graph;
    b->operands[0] = node->output.value;
    b->graph = (rp_graph){whole->values,
                          whole->value_count,
                          .nodes = (rp_node *)node,
                          1,
                          .inputs = {b->operands, 1},
                          .outputs = {b->operands, 1}};
    for (int i = 0; i < RP_NODE_MAX_INPUTS; i++) {
        rp_value_id id = node->inputs[i].value;
        if (id && !whole->values[id].data && rp_value_list_find(&b->graph.inputs, id) < 0)
            b->operands[b->graph.inputs.count++] = id;
    }
    for (size_t i = 0; i < b->graph.inputs.count; i++)
        RP_TRY(create_operand(b, b->operands[i], &b->inputs[i]));
    return rp_gpu_allocate(b->gpu, RP_MEMORY_DEVICE, rp_tensor_byte_size(b->inputs[0]), &b->output);
}

static rp_status lower(const bench *b, const candidate *c, size_t repeats,
                       rp_gpu_schedule *schedule)
{
    rp_gpu_job job = b->trial;
    job.schedule = schedule;
    job.library = &b->gpu->library;
    rp_gpu_choice_lower(c->choice, &job);
    RP_TRY(job.status);
    size_t count = schedule->launch_count;
    if (!rp_reserve(&schedule->launches, &schedule->launch_capacity, count * repeats,
                    sizeof *schedule->launches))
        return RP_ERROR_MEMORY;
    for (; schedule->launch_count < count * repeats; schedule->launch_count++)
        schedule->launches[schedule->launch_count] =
            schedule->launches[schedule->launch_count - count];
    return RP_OK;
}

// All together, so that it is done in parallel. A kernel that fails will fail its candidate.
static rp_status compile_candidates(bench *b)
{
    rp_status status = RP_OK;
    for (size_t i = 0; i < b->candidate_count && status == RP_OK; i++) {
        rp_gpu_schedule schedule = {0};
        status = lower(b, &b->candidates[i], 1, &schedule);
        rp_gpu_schedule_free(&schedule);
    }
    rp_gpu_library_compile(&b->gpu->library, b->gpu->device);
    return status;
}

// The bytes in each end of the sample.
static size_t sample_size(const bench *b)
{
    rp_value_id id = b->operands[0];
    return RP_MIN(b->graph.values[id].count * rp_dtype_size(b->trial.storage[id]), SAMPLE_BYTES);
}

static rp_status run_candidate(bench *b, candidate *c)
{
    double seconds;
    RP_TRY(rp_gpu_run(&b->gpu->base, &c->executable->base, b->inputs, &b->output, &seconds));
    c->seconds = fmin(c->seconds, seconds / (double)c->repeats);
    return RP_OK;
}

// Makes the candidate's executable, and runs it once for a sample of its result.
static rp_status enter(bench *b, candidate *c, uint8_t *out_sample)
{
    c->repeats = (size_t)RP_CLAMP(RUN_SECONDS / c->estimate, 1, MAX_REPEATS);
    c->seconds = INFINITY;
    c->executable = rp_alloc(1, sizeof *c->executable);
    if (!c->executable)
        return RP_ERROR_MEMORY;
    c->executable->graph = &b->graph;
    RP_TRY(lower(b, c, c->repeats, &c->executable->schedule));
    RP_TRY(rp_gpu_prepare(b->gpu, c->executable, b->trial.storage));
    RP_TRY(run_candidate(b, c));
    size_t size = sample_size(b);
    RP_TRY(rp_tensor_read(b->output, 0, out_sample, size));
    return rp_tensor_read(b->output, c->executable->ports->size - size, out_sample + size, size);
}

static void withdraw(bench *b, candidate *c)
{
    if (c->executable)
        rp_gpu_discard(&b->gpu->base, &c->executable->base);
    c->executable = NULL;
}

static bool sample_matches(const bench *b)
{
    rp_dtype dtype = b->trial.storage[b->operands[0]];
    double tolerance = !rp_dtype_is_float(dtype) ? 0 : b->gpu->traits.uses_halves ? 5e-3 : 1e-4;
    double error = 0, signal = 0;
    for (int64_t i = 0; i < (int64_t)(2 * sample_size(b) / rp_dtype_size(dtype)); i++) {
        double expected = rp_load_real(dtype, b->expected, i),
               actual = rp_load_real(dtype, b->actual, i);
        if (isfinite(expected)) {
            error += (actual - expected) * (actual - expected);
            signal += expected * expected;
        }
    }
    return error <= tolerance * tolerance * signal;
}

static rp_status enter_candidates(bench *b)
{
    RP_TRY(enter(b, b->candidates, b->expected));
    for (candidate *c = b->candidates + 1; c < b->candidates + b->candidate_count; c++) {
        rp_status status = enter(b, c, b->actual);
        if (status == RP_ERROR_DEVICE_LOST)
            return status;
        if (status != RP_OK || !sample_matches(b)) {
            rp_log(RP_LOG_WARNING, "the tuner passes over %s: %s", rp_gpu_choice_name(c->choice),
                   status != RP_OK ? rp_last_error() : "its result differs");
            withdraw(b, c);
        }
    }
    return RP_OK;
}

// In rounds with no pause, so that all candidates meet the same clock.
static rp_status race(bench *b)
{
    const candidate *winner = b->candidates, *end = b->candidates + b->candidate_count;
    double finish = rp_clock_seconds() + RACE_SECONDS;
    for (int round = 0; round < LEAST_ROUNDS || rp_clock_seconds() < finish; round++) {
        for (candidate *c = b->candidates; c < end; c++)
            RP_TRY(c->executable ? run_candidate(b, c) : RP_OK);
    }
    for (const candidate *c = b->candidates; c < end; c++) {
        if (!c->executable)
            continue;
        rp_log(RP_LOG_DEBUG, "%s, %d parts: %.2f us, against an estimate of %.2f",
               rp_gpu_choice_name(c->choice), c->choice.parts, c->seconds * 1e6, c->estimate * 1e6);
        winner = c->seconds < winner->seconds ? c : winner;
    }
    return rp_gpu_winners_add(&b->gpu->winners, &b->trial, winner->choice);
}

static rp_status tune_layer(bench *b)
{
    rp_status status = set_up_bench(b);
    if (status == RP_OK)
        status = compile_candidates(b);
    if (status == RP_OK)
        status = enter_candidates(b);
    if (status == RP_OK)
        status = race(b);

    for (size_t i = 0; i < b->candidate_count; i++)
        withdraw(b, &b->candidates[i]);
    for (size_t i = 0; i < RP_COUNT_OF(b->inputs); i++) {
        rp_tensor_release(b->inputs[i]);
        b->inputs[i] = NULL;
    }
    rp_tensor_release(b->output);
    b->output = NULL;
    return status;
}

typedef struct layer {
    const rp_node *node;
    rp_hash key;
    double estimate; // Of all the nodes that have this key.
} layer;

static int slower_first(const void *left, const void *right)
{
    double a = ((const layer *)left)->estimate, b = ((const layer *)right)->estimate;
    return (a < b) - (a > b);
}

// The distinct layers that have a choice of algorithms and no winner.
static size_t list_layers(bench *b, layer *layers)
{
    const rp_graph *graph = b->trial.graph;
    size_t count = 0;
    for (const rp_node *node = graph->nodes; node < graph->nodes + graph->node_count; node++) {
        b->trial.node = node;
        list_candidates(b);
        if (b->candidate_count < 2 || rp_gpu_winner_for(&b->gpu->winners, &b->trial).algorithm)
            continue;
        rp_hash key = rp_gpu_layer_key(&b->gpu->winners, &b->trial);
        size_t i = 0;
        while (i < count && !rp_hash_equal(layers[i].key, key))
            i++;
        layers[i] = (layer){node, key, layers[i].estimate + b->candidates->estimate};
        count += i == count;
    }
    qsort(layers, count, sizeof *layers, slower_first);
    return count;
}

static rp_status tune_layers(bench *b, layer *layers)
{
    rp_tuning *tuning = &b->gpu->tuning;
    size_t count = list_layers(b, layers);
    for (size_t i = 0; i < count && tuning->seconds > 0; i++) {
        double start = rp_clock_seconds();
        b->trial.node = layers[i].node;
        list_candidates(b);
        rp_status status = tune_layer(b);
        if (status != RP_OK)
            return rp_fail_at(rp_fail_within(status, "tuning"), layers[i].node->origin);
        tuning->seconds -= rp_clock_seconds() - start;
        if (tuning->progress && !tuning->progress(tuning->user_data, i + 1, count))
            tuning->seconds = 0;
    }
    return RP_OK;
}

rp_status rp_gpu_tune(rp_gpu_backend *gpu, const rp_graph *graph, const rp_dtype *storage)
{
    if (!(gpu->tuning.seconds > 0))
        return RP_OK;
    bench *b = rp_alloc(1, sizeof *b);
    layer *layers = rp_alloc(graph->node_count, sizeof *layers);
    rp_status status = RP_ERROR_MEMORY;
    if (b && layers) {
        // The candidates' kernels get a library of their own, which goes when they have raced.
        rp_gpu_library library = gpu->library;
        b->gpu = gpu;
        b->trial = (rp_gpu_job){.traits = &gpu->traits, .graph = graph, .storage = storage};
        gpu->library = (rp_gpu_library){0};
        status = tune_layers(b, layers);
        rp_gpu_library_free(&gpu->library);
        gpu->library = library;
    }
    rp_free(layers);
    rp_free(b);
    return status;
}
