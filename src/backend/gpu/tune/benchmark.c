#include "backend/gpu/tune/benchmark.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "backend/gpu/run/replay.h"
#include "base/budget.h"
#include "base/dtype.h"
#include "base/numbers.h"
#include "base/os/clock.h"

enum {
    MAX_REPEATS = 32,
    LEAST_ROUNDS = 3,
    NOISE_BYTES = 1 << 20,
    // A small output is compared whole. A larger one is compared in this many evenly spaced
    // stretches.
    STRETCHES = 64,
    STRETCH_BYTES = 1 << 18,
};

// A candidate's launches are repeated to fill this much time.
static const double RUN_SECONDS = 2e-4;
// This is long enough for an idle GPU to raise its clock.
static const double TIMING_SECONDS = 0.15;
// A candidate that is this many times slower than the best is not timed.
static const double SPREAD = 1.7;
// Two results match if they differ by at most this fraction of the largest element.
static const double TOLERANCE = 1e-4, HALF_TOLERANCE = 5e-3;

typedef struct candidate {
    rp_gpu_choice choice;
    double estimate, seconds;
    bool is_witness, has_entered;
    size_t repeats;
    rp_gpu_executable *executable; // This is NULL unless the candidate is being measured.
    // A sample of the candidate's result, until that has been judged.
    uint8_t *sample;
} candidate;

// One layer, as a graph of its own.
typedef struct bench {
    rp_gpu_backend *gpu;
    const rp_gpu_job *trial;
    rp_graph graph;
    // The output comes first, and counts as an input too.
    rp_value_id operands[RP_NODE_MAX_INPUTS + 1];
    rp_tensor *inputs[RP_NODE_MAX_INPUTS + 1];
    rp_tensor *output;
    const candidate *trusted;
    candidate *end;
    uint8_t noise[NOISE_BYTES];
    candidate candidates[]; // These are sorted by their estimates, the cheapest first.
} bench;

static int cheaper_first(const void *left, const void *right)
{
    double a = ((const candidate *)left)->estimate, b = ((const candidate *)right)->estimate;
    return (a > b) - (a < b);
}

static void list_candidates(bench *b, const rp_gpu_choice *choices, size_t count)
{
    b->end = b->candidates + count;
    for (size_t i = 0; i < count; i++) {
        rp_gpu_job job = *b->trial;
        rp_gpu_choice_lower(choices[i], &job);
        b->candidates[i] = (candidate){choices[i], job.seconds, INFINITY};
    }
    qsort(b->candidates, count, sizeof(candidate), cheaper_first);

    size_t families = 0;
    for (candidate *c = b->candidates; c < b->end; c++) {
        const candidate *first = b->candidates;
        while (first->choice.algorithm->lower != c->choice.algorithm->lower)
            first++;
        c->is_witness = first == c;
        families += c->is_witness;
    }
    for (candidate *c = b->candidates; families == 1 && c < b->end; c++)
        c->is_witness = true;
}

static bool is_promising(const bench *b, const candidate *c)
{
    return c->estimate <= SPREAD * b->candidates->estimate;
}

static rp_status create_operand(bench *b, rp_value_id id, rp_tensor **out_tensor)
{
    rp_dtype dtype = b->trial->storage[id];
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

static rp_status set_up(bench *b)
{
    const rp_node *node = b->trial->node;
    const rp_graph *whole = b->trial->graph;
    b->operands[0] = node->output.value;
    b->graph = (rp_graph){whole->values,
                          whole->value_count,
                          .nodes = (rp_node *)node,
                          1,
                          .inputs = {b->operands, 1},
                          .outputs = {b->operands, 1}};
    for (int i = 0; i < RP_NODE_MAX_INPUTS; i++) {
        rp_value_id id = node->inputs[i].value;
        if (id && !rp_value_is_constant(&whole->values[id]) &&
            rp_value_list_find(&b->graph.inputs, id) < 0)
            b->operands[b->graph.inputs.count++] = id;
    }
    for (size_t i = 0; i < b->graph.inputs.count; i++)
        RP_TRY(create_operand(b, b->operands[i], &b->inputs[i]));
    return rp_gpu_allocate(b->gpu, RP_MEMORY_DEVICE, rp_tensor_byte_size(b->inputs[0]), &b->output);
}

static rp_status lower(const bench *b, const candidate *c, size_t repeats,
                       rp_gpu_schedule *schedule)
{
    rp_gpu_job job = *b->trial;
    job.schedule = schedule;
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

// Compiles the candidates' kernels together, and so in parallel. A kernel that fails to compile
// will fail its own candidate later.
static rp_status compile_candidates(bench *b)
{
    rp_status status = RP_OK;
    int witnesses = 0;
    for (const candidate *c = b->candidates; c < b->end && status == RP_OK; c++) {
        rp_gpu_schedule schedule = {0};
        witnesses += c->is_witness;
        if (is_promising(b, c) || (c->is_witness && witnesses <= 2))
            status = lower(b, c, 1, &schedule);
        rp_gpu_schedule_free(&schedule);
    }
    rp_gpu_library_compile(b->trial->library, b->gpu->device);
    return status;
}

static rp_dtype output_dtype(const bench *b)
{
    return b->trial->storage[b->operands[0]];
}

static size_t output_size(const bench *b)
{
    return b->graph.values[b->operands[0]].count * rp_dtype_size(output_dtype(b));
}

static size_t sample_size(const bench *b)
{
    return RP_MIN(output_size(b), (size_t)STRETCHES * STRETCH_BYTES);
}

static rp_status read_sample(const bench *b, uint8_t *out_sample)
{
    if (sample_size(b) == output_size(b))
        return rp_tensor_read(b->output, 0, out_sample, output_size(b));
    uint64_t element = rp_dtype_size(output_dtype(b));
    uint64_t last = (output_size(b) - STRETCH_BYTES) / element;
    for (size_t i = 0; i < STRETCHES; i++)
        RP_TRY(rp_tensor_read(b->output, last * i / (STRETCHES - 1) * element,
                              out_sample + i * STRETCH_BYTES, STRETCH_BYTES));
    return RP_OK;
}

static bool samples_match(const bench *b, const uint8_t *expected, const uint8_t *actual)
{
    rp_dtype dtype = output_dtype(b);
    if (memcmp(expected, actual, sample_size(b)) == 0)
        return true;
    if (!rp_dtype_is_float(dtype))
        return false;
    double error = 0, largest = 0;
    for (int64_t i = 0; i < (int64_t)(sample_size(b) / rp_dtype_size(dtype)); i++) {
        double e = rp_load_real(dtype, expected, i), a = rp_load_real(dtype, actual, i);
        if (!isfinite(e) != !isfinite(a))
            return false;
        if (isfinite(e)) {
            error = RP_MAX(error, fabs(a - e));
            largest = RP_MAX(largest, fabs(e));
        }
    }
    return error <= largest * (b->gpu->traits.uses_halves ? HALF_TOLERANCE : TOLERANCE);
}

static rp_status run_candidate(bench *b, candidate *c)
{
    double seconds;
    RP_TRY(rp_gpu_replay(b->gpu, c->executable, b->inputs, &b->output, &seconds));
    c->seconds = fmin(c->seconds, seconds / (double)c->repeats);
    return RP_OK;
}

// Makes the candidate's executable, and runs it once for a sample of its result.
static rp_status enter(bench *b, candidate *c)
{
    c->has_entered = true;
    c->repeats = (size_t)RP_CLAMP(RUN_SECONDS / c->estimate, 1, MAX_REPEATS);
    c->executable = rp_alloc(1, sizeof *c->executable);
    c->sample = rp_alloc(sample_size(b), 1);
    if (!c->executable || !c->sample)
        return RP_ERROR_MEMORY;
    c->executable->graph = &b->graph;
    c->executable->library = b->trial->library;
    RP_TRY(lower(b, c, c->repeats, &c->executable->schedule));
    RP_TRY(rp_gpu_prepare(b->gpu, c->executable, b->trial->storage));
    RP_TRY(run_candidate(b, c));
    return read_sample(b, c->sample);
}

static void drop_sample(candidate *c)
{
    rp_free(c->sample);
    c->sample = NULL;
}

static void withdraw(bench *b, candidate *c)
{
    if (c->executable)
        rp_gpu_discard(&b->gpu->base, &c->executable->base);
    c->executable = NULL;
    drop_sample(c);
}

static void pass_over(bench *b, candidate *c, const char *reason)
{
    rp_log(RP_LOG_WARNING, "the tuner passes over %s: %s", rp_gpu_choice_name(c->choice), reason);
    withdraw(b, c);
}

// A failure drops only the candidate that had it, unless no other candidate could go on either.
static rp_status survive(bench *b, candidate *c, rp_status status)
{
    if (status == RP_OK || status == RP_ERROR_DEVICE_LOST)
        return status;
    RP_TRY(rp_budget_check());
    pass_over(b, c, rp_last_error());
    return RP_OK;
}

static rp_status hear_witnesses(bench *b)
{
    for (candidate *c = b->candidates; c < b->end && !b->trusted; c++) {
        if (c->is_witness)
            RP_TRY(survive(b, c, enter(b, c)));
        for (const candidate *other = b->candidates; c->sample && other < c; other++) {
            if (other->sample && samples_match(b, other->sample, c->sample))
                b->trusted = other;
        }
    }
    return RP_OK;
}

static rp_status judge_candidates(bench *b)
{
    for (candidate *c = b->candidates; c < b->end; c++) {
        if (!c->has_entered && is_promising(b, c))
            RP_TRY(survive(b, c, enter(b, c)));
        if (!c->sample || c == b->trusted)
            continue;
        if (samples_match(b, b->trusted->sample, c->sample))
            drop_sample(c);
        else
            pass_over(b, c, "its result differs");
    }
    return RP_OK;
}

// Gives NULL if no candidate is left.
static const candidate *fastest_so_far(const bench *b)
{
    const candidate *best = NULL;
    for (const candidate *c = b->candidates; c < b->end; c++)
        best = c->executable && (!best || c->seconds < best->seconds) ? c : best;
    return best;
}

// Times the candidates in rounds with no pause, so that the GPU's clock is the same for all.
static rp_status run_rounds(bench *b)
{
    double finish = rp_clock_seconds() + TIMING_SECONDS;
    for (int round = 0; round < LEAST_ROUNDS || rp_clock_seconds() < finish; round++) {
        for (candidate *c = b->candidates; c < b->end; c++) {
            if (c->executable &&
                (round < LEAST_ROUNDS || c->seconds < SPREAD * fastest_so_far(b)->seconds))
                RP_TRY(survive(b, c, run_candidate(b, c)));
        }
    }
    return RP_OK;
}

static rp_status find_fastest(bench *b, rp_gpu_choice *out_fastest)
{
    RP_TRY(set_up(b));
    RP_TRY(compile_candidates(b));
    RP_TRY(hear_witnesses(b));
    if (!b->trusted) {
        rp_log(RP_LOG_WARNING, "the tuner passes over a %s: no two algorithms gave one result",
               rp_primitive_name(b->trial->node->primitive));
        return RP_OK;
    }
    RP_TRY(judge_candidates(b));
    RP_TRY(run_rounds(b));
    for (const candidate *c = b->candidates; c < b->end; c++) {
        if (c->executable)
            rp_log(RP_LOG_DEBUG, "%s, %d parts: %.2f us, against an estimate of %.2f",
                   rp_gpu_choice_name(c->choice), c->choice.parts, c->seconds * 1e6,
                   c->estimate * 1e6);
    }
    const candidate *fastest = fastest_so_far(b);
    if (fastest)
        *out_fastest = fastest->choice;
    return RP_OK;
}

rp_status rp_gpu_benchmark(rp_gpu_backend *gpu, const rp_gpu_job *trial,
                           const rp_gpu_choice *choices, size_t count, rp_gpu_choice *out_fastest)
{
    *out_fastest = (rp_gpu_choice){0};
    bench *b = rp_alloc(1, sizeof *b + count * sizeof(candidate));
    if (!b)
        return RP_ERROR_MEMORY;
    b->gpu = gpu;
    b->trial = trial;
    list_candidates(b, choices, count);
    rp_status status = find_fastest(b, out_fastest);

    for (candidate *c = b->candidates; c < b->end; c++)
        withdraw(b, c);
    for (size_t i = 0; i < RP_COUNT_OF(b->inputs); i++)
        rp_tensor_release(b->inputs[i]);
    rp_tensor_release(b->output);
    rp_free(b);
    return status;
}
