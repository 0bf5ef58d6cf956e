// Attention for a few queries, as a decoder has for each token. The keys and values are read where
// they lie, a chunk at a time, so even one head keeps several threads busy. Each chunk's weights
// are relative to its own largest score, and a last step puts the chunks on one scale.
#include <math.h>
#include <string.h>

#include "backend/cpu/algorithms.h"
#include "backend/cpu/attention/operands.h"
#include "backend/cpu/support/sharing.h"
#include "base/budget.h"

enum {
    CHUNK_KEYS = 128
};

// A *part* is what one chunk gives one query: these two numbers, and then the weighted values.
enum {
    PART_LARGEST,
    PART_TOTAL,
    PART_SUMS
};

typedef struct chunk_plan {
    size_t heads, queries, value_size;
    rp_scorer scorer;
    rp_scratch parts, floats, scores;
} chunk_plan;

typedef struct chunk_job {
    const rp_host_step *step;
    size_t chunks; // The most that any head has in this run.
} chunk_job;

static rp_status prepare(rp_host_step *step)
{
    chunk_plan *plan = step->state = rp_alloc(1, sizeof *plan);
    if (!plan)
        return RP_ERROR_MEMORY;
    const rp_shape *shape = &step->node->output.shape;
    size_t keys = (size_t)step->node->inputs[RP_ATTENTION_KEYS].shape.dims[2];
    plan->heads = (size_t)rp_shape_product(shape, 0, 2);
    plan->queries = (size_t)shape->dims[2];
    plan->value_size = (size_t)shape->dims[3];
    plan->scorer = rp_scorer_of(step, CHUNK_KEYS);
    size_t parts = rp_size_times(plan->heads * plan->queries, RP_DIV_UP(keys, CHUNK_KEYS));
    plan->parts = rp_scratch_shared(
        step, rp_size_times(parts, (PART_SUMS + plan->value_size) * sizeof(float)));
    plan->floats = rp_reserve_floats(step, CHUNK_KEYS);
    plan->scores = rp_scratch_private(step, plan->queries * CHUNK_KEYS * sizeof(float));
    return RP_OK;
}

static float *part_of(const chunk_job *job, size_t head, size_t chunk, size_t query)
{
    const chunk_plan *plan = job->step->state;
    return (float *)rp_scratch_at(job->step, plan->parts, 0) +
           ((head * job->chunks + chunk) * plan->queries + query) * (PART_SUMS + plan->value_size);
}

static size_t chunks_in(rp_key_range range)
{
    return RP_DIV_UP(range.end - range.start, CHUNK_KEYS);
}

// Turns a query's products with a chunk's keys into weights, and notes their scale in its part.
static void weigh(const rp_host_step *step, size_t head, size_t query, rp_key_range chunk,
                  float *products, float *part, uint32_t thread)
{
    const rp_simd *simd = rp_cpu_of(step)->simd;
    rp_key_range own = rp_keys_seen(step, head, query, 1);
    own.start = RP_CLAMP(own.start, chunk.start, chunk.end);
    own.end = RP_CLAMP(own.end, own.start, chunk.end);
    float *scores = products + (own.start - chunk.start);
    size_t count = own.end - own.start;
    rp_score(step, &((const chunk_plan *)step->state)->scorer, head, query, own, scores, thread);
    float largest = part[PART_LARGEST] = simd->reduce_row(RP_REDUCE_MAX, scores, count);
    part[PART_TOTAL] = simd->exponentiate(scores, largest == -INFINITY ? 0 : largest, count);
    memset(products, 0, (own.start - chunk.start) * sizeof(float));
    memset(scores + count, 0, (chunk.end - own.end) * sizeof(float));
}

static void attend_chunks(void *context, size_t first, size_t end, uint32_t thread)
{
    const chunk_job *job = context;
    const rp_host_step *step = job->step;
    const chunk_plan *plan = step->state;
    const rp_simd *simd = rp_cpu_of(step)->simd;
    const rp_view *queries = &step->node->inputs[RP_ATTENTION_QUERIES];
    float *floats = rp_scratch_at(step, plan->floats, thread);
    for (size_t index = first; index < end; index++) {
        size_t head = index / job->chunks, chunk = index % job->chunks;
        rp_key_range keys = rp_keys_seen(step, head, 0, plan->queries);
        if (chunk >= chunks_in(keys))
            continue;
        keys.start += chunk * CHUNK_KEYS;
        keys.end = RP_MIN(keys.end, keys.start + CHUNK_KEYS);

        rp_attention_run run = {
            .queries = plan->queries,
            .count = keys.end - keys.start,
            .size = (size_t)step->node->inputs[RP_ATTENTION_KEYS].shape.dims[3],
            .scores = rp_scratch_at(step, plan->scores, thread),
            .score_stride = CHUNK_KEYS,
        };
        run.rows = rp_head_floats(step, RP_ATTENTION_KEYS, head, keys, floats, &run.row_stride);
        simd->score_keys(
            &run, (const float *)step->inputs[RP_ATTENTION_QUERIES] + rp_head_row(queries, head, 0),
            (ptrdiff_t)queries->strides[2]);
        for (size_t query = 0; query < plan->queries; query++)
            weigh(step, head, query, keys, run.scores + query * CHUNK_KEYS,
                  part_of(job, head, chunk, query), thread);
        run.size = plan->value_size;
        run.rows = rp_head_floats(step, RP_ATTENTION_VALUES, head, keys, floats, &run.row_stride);
        simd->weigh_values(&run, part_of(job, head, chunk, 0) + PART_SUMS,
                           (ptrdiff_t)(PART_SUMS + plan->value_size));
    }
}

static void join_parts(const chunk_job *job, size_t head, size_t chunks, size_t query)
{
    const rp_node *node = job->step->node;
    const chunk_plan *plan = job->step->state;
    float largest = -INFINITY, total = 0;
    for (size_t chunk = 0; chunk < chunks; chunk++)
        largest = fmaxf(largest, part_of(job, head, chunk, query)[PART_LARGEST]);
    // Each chunk's largest score is replaced by the factor for its weights.
    for (size_t chunk = 0; chunk < chunks; chunk++) {
        float *part = part_of(job, head, chunk, query);
        part[PART_LARGEST] = expf(part[PART_LARGEST] - (largest == -INFINITY ? 0 : largest));
        total += part[PART_LARGEST] * part[PART_TOTAL];
    }

    float *output = (float *)job->step->output + rp_head_row(&node->output, head, query);
    bool gives_zeros = node->zeroes_nan || (total == 0 && rp_attention_has_ranges(node));
    for (size_t i = 0; i < plan->value_size; i++)
        output[i] = total > 0 || gives_zeros ? 0 : NAN;
    for (size_t chunk = 0; chunk < chunks && total > 0; chunk++) {
        const float *part = part_of(job, head, chunk, query);
        float factor = part[PART_LARGEST] / total;
        for (size_t i = 0; i < plan->value_size; i++)
            output[i] += factor * part[PART_SUMS + i];
    }
}

static void join_heads(void *context, size_t first, size_t end, uint32_t thread)
{
    (void)thread;
    const chunk_job *job = context;
    const chunk_plan *plan = job->step->state;
    for (size_t head = first; head < end; head++) {
        size_t chunks = chunks_in(rp_keys_seen(job->step, head, 0, plan->queries));
        for (size_t query = 0; query < plan->queries; query++)
            join_parts(job, head, chunks, query);
    }
}

static rp_status run(const rp_host_step *step)
{
    const rp_cpu_backend *cpu = rp_cpu_of(step);
    const chunk_plan *plan = step->state;
    size_t most_keys = 0;
    for (size_t head = 0; head < plan->heads; head++) {
        rp_key_range keys = rp_keys_seen(step, head, 0, plan->queries);
        most_keys = RP_MAX(most_keys, keys.end - keys.start);
    }
    chunk_job job = {step, RP_DIV_UP(most_keys, CHUNK_KEYS)};
    double row = (double)plan->value_size, queries = (double)plan->queries;
    double key_cycles = rp_fetch_cycles(2 * row) + queries * (row / (double)cpu->simd->lanes + 4);
    if (job.chunks)
        rp_cpu_share(cpu, attend_chunks, &job, plan->heads * job.chunks,
                     (double)RP_MIN(most_keys, CHUNK_KEYS) * key_cycles);
    // The parts are unfinished if the run was cancelled.
    RP_TRY(rp_budget_check());
    rp_cpu_share(cpu, join_heads, &job, plan->heads, queries * (double)job.chunks * row / 4);
    return RP_OK;
}

const rp_host_algorithm rp_cpu_attention_chunks = {
    .name = "attention_chunks",
    .primitive = RP_PRIMITIVE_ATTENTION,
    .applies = rp_attention_has_few_queries,
    .prepare = prepare,
    .run = run,
};
