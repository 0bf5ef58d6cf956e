// Attention, for a block of one head's queries at a time, whose scores never leave the cache. A
// thread packs a head's keys and values into panels when it comes to that head. A block multiplies
// only those that its queries see, which halves the work of causal attention.
#include <math.h>
#include <string.h>

#include "backend/cpu/algorithms.h"
#include "backend/cpu/attention/operands.h"
#include "backend/cpu/support/box.h"
#include "backend/cpu/support/sharing.h"

enum {
    MOST_BLOCK_ROWS = 48,
    BLOCKS_PER_THREAD = 2,
};

// What a thread has packed in its panels. Several heads may share that.
typedef struct held {
    int64_t keys, values; // Where the two matrices start.
    rp_key_range range;   // The rows of both. It is empty if there are none.
} held;

typedef struct attention_plan {
    size_t heads, rows, blocks; // `rows` and `blocks` count those of one head.
    size_t key_size, value_size;
    size_t padded_keys;
    rp_scorer scorer;
    rp_scratch held, keys, values, floats, scores;
    float zeros[]; // One panel's bias.
} attention_plan;

// A matrix that is the right side of a product, packed.
typedef struct panels {
    float *data;
    size_t depth, columns;
} panels;

// The part of such a matrix that a product uses. Its columns start with a panel.
typedef struct window {
    rp_key_range depth, columns;
} window;

static bool applies(const rp_host_step *step)
{
    return !rp_attention_has_few_queries(step);
}

static rp_status prepare(rp_host_step *step)
{
    const rp_cpu_backend *cpu = rp_cpu_of(step);
    const rp_node *node = step->node;
    attention_plan *plan = step->state =
        rp_alloc(1, sizeof *plan + cpu->simd->panel_width * sizeof(float));
    if (!plan)
        return RP_ERROR_MEMORY;
    size_t keys = (size_t)node->inputs[RP_ATTENTION_KEYS].shape.dims[2], lanes = cpu->simd->lanes;
    plan->heads = (size_t)rp_shape_product(&node->output.shape, 0, 2);
    plan->rows = (size_t)node->output.shape.dims[2];
    plan->key_size = (size_t)node->inputs[RP_ATTENTION_KEYS].shape.dims[3];
    plan->value_size = (size_t)node->output.shape.dims[3];
    plan->padded_keys = RP_ROUND_UP(keys, lanes);

    size_t row_size = plan->padded_keys * sizeof(float), threads = cpu->host.base.threads;
    size_t tiles = RP_DIV_UP(plan->rows, RP_TILE_ROWS);
    size_t block_tiles =
        RP_CLAMP(cpu->cache_size / 2 / row_size / RP_TILE_ROWS, 2, MOST_BLOCK_ROWS / RP_TILE_ROWS);
    size_t wanted = threads > 1 ? RP_DIV_UP(BLOCKS_PER_THREAD * threads, plan->heads) : 1;
    plan->blocks = RP_CLAMP(wanted, RP_DIV_UP(tiles, block_tiles), tiles);

    plan->scorer = rp_scorer_of(step, keys);
    plan->held = rp_scratch_private(step, sizeof(held));
    plan->keys = rp_scratch_private(step, rp_size_times(row_size, plan->key_size));
    plan->values = rp_scratch_private(
        step, rp_size_times(keys * sizeof(float), RP_ROUND_UP(plan->value_size, lanes)));
    plan->floats = rp_reserve_floats(step, keys);
    plan->scores = rp_scratch_private(
        step, rp_size_times(rp_part_limit(plan->rows, RP_TILE_ROWS, plan->blocks), row_size));
    return RP_OK;
}

static panels panels_of(const rp_host_step *step, rp_attention_operand operand, rp_key_range range,
                        uint32_t thread)
{
    const attention_plan *plan = step->state;
    size_t count = range.end - range.start;
    return operand == RP_ATTENTION_KEYS
               ? (panels){rp_scratch_at(step, plan->keys, thread), plan->key_size, count}
               : (panels){rp_scratch_at(step, plan->values, thread), count, plan->value_size};
}

static void pack(const rp_host_step *step, rp_attention_operand operand, size_t head,
                 rp_key_range range, uint32_t thread)
{
    const attention_plan *plan = step->state;
    const rp_simd *simd = rp_cpu_of(step)->simd;
    panels p = panels_of(step, operand, range, thread);
    ptrdiff_t stride;
    const float *matrix = rp_head_floats(step, operand, head, range,
                                         rp_scratch_at(step, plan->floats, thread), &stride);
    ptrdiff_t depth_stride = operand == RP_ATTENTION_KEYS ? 1 : stride;
    ptrdiff_t column_stride = operand == RP_ATTENTION_KEYS ? stride : 1;
    for (size_t column = 0; column < p.columns; column += simd->panel_width) {
        size_t count = RP_MIN(simd->panel_width, p.columns - column);
        size_t width = RP_ROUND_UP(count, simd->lanes);
        float *panel = p.data + column * p.depth;
        if (count < width)
            memset(panel, 0, width * p.depth * sizeof(float));
        rp_copy_box(sizeof(float), (size_t[]){1, p.depth, count}, panel,
                    (ptrdiff_t[]){0, (ptrdiff_t)width, 1},
                    matrix + (ptrdiff_t)column * column_stride,
                    (ptrdiff_t[]){0, depth_stride, column_stride});
    }
}

static void hold_head(const rp_host_step *step, size_t head, held *in_panels, uint32_t thread)
{
    const attention_plan *plan = step->state;
    const rp_view *inputs = step->node->inputs;
    held wanted = {rp_head_row(&inputs[RP_ATTENTION_KEYS], head, 0),
                   rp_head_row(&inputs[RP_ATTENTION_VALUES], head, 0),
                   rp_keys_seen(step, head, 0, plan->rows)};
    bool has_range =
        wanted.range.start == in_panels->range.start && wanted.range.end == in_panels->range.end;
    if (wanted.range.end && !(has_range && wanted.keys == in_panels->keys))
        pack(step, RP_ATTENTION_KEYS, head, wanted.range, thread);
    if (wanted.range.end && !(has_range && wanted.values == in_panels->values))
        pack(step, RP_ATTENTION_VALUES, head, wanted.range, thread);
    *in_panels = wanted;
}

static void multiply(const rp_host_step *step, panels p, window used, size_t rows,
                     const void *const *inputs, void *const *outputs)
{
    const rp_simd *simd = rp_cpu_of(step)->simd;
    rp_gemm gemm = {.rows = rows,
                    .taps = 1,
                    .depth = used.depth.end - used.depth.start,
                    .inputs = inputs,
                    .outputs = outputs,
                    .input_offset = used.depth.start,
                    .bias = ((const attention_plan *)step->state)->zeros,
                    .upcoming_pace = rp_gemm_pace(simd, rows)};
    for (size_t column = used.columns.start; column < used.columns.end; column += gemm.columns) {
        gemm.columns = RP_MIN(simd->panel_width, p.columns - column);
        gemm.output_offset = column;
        gemm.weights =
            p.data + column * p.depth + used.depth.start * RP_ROUND_UP(gemm.columns, simd->lanes);
        gemm.upcoming = p.data + (column + gemm.columns) * p.depth;
        simd->gemm(&gemm);
    }
}

// Turns a query's products with the keys of `block` into weights. Returns false if the query is to
// give zeros.
static bool weigh(const rp_host_step *step, size_t head, size_t query, rp_key_range block,
                  float *products, uint32_t thread)
{
    const rp_node *node = step->node;
    const rp_simd *simd = rp_cpu_of(step)->simd;
    rp_key_range own = rp_keys_seen(step, head, query, 1);
    size_t count = own.end - own.start;
    if (count == 0)
        return false;
    float *scores = products + (own.start - block.start);
    rp_score(step, &((const attention_plan *)step->state)->scorer, head, query, own, scores,
             thread);
    if (scores[0] == -INFINITY && rp_attention_has_ranges(node) &&
        simd->reduce_row(RP_REDUCE_MAX, scores, count) == -INFINITY)
        return false;
    simd->normalise_rows(&(rp_normalise_job){{RP_NORMALISE_SOFTMAX}, count, 1, scores, scores});
    if (count < block.end - block.start) {
        memset(products, 0, (own.start - block.start) * sizeof(float));
        memset(scores + count, 0, (block.end - own.end) * sizeof(float));
    }
    return !(node->zeroes_nan && isnan(scores[0]));
}

static void attend(const rp_host_step *step, size_t head, size_t first, size_t rows,
                   rp_key_range packed, uint32_t thread)
{
    const attention_plan *plan = step->state;
    const rp_view *queries = &step->node->inputs[RP_ATTENTION_QUERIES], *out = &step->node->output;
    const float *query =
        (const float *)step->inputs[RP_ATTENTION_QUERIES] + rp_head_row(queries, head, first);
    float *output = (float *)step->output + rp_head_row(out, head, first);
    float *scores = rp_scratch_at(step, plan->scores, thread);
    const void *query_rows[MOST_BLOCK_ROWS];
    void *score_rows[MOST_BLOCK_ROWS], *output_rows[MOST_BLOCK_ROWS];
    for (ptrdiff_t r = 0; r < (ptrdiff_t)rows; r++) {
        query_rows[r] = query + r * queries->strides[2];
        score_rows[r] = scores + r * (ptrdiff_t)plan->padded_keys;
        output_rows[r] = output + r * out->strides[2];
    }

    rp_key_range block = rp_keys_seen(step, head, first, rows);
    bool has_result[MOST_BLOCK_ROWS] = {0};
    if (block.end) {
        size_t start = block.start - packed.start, end = block.end - packed.start;
        size_t panel_start = start - start % rp_cpu_of(step)->simd->panel_width;
        multiply(step, panels_of(step, RP_ATTENTION_KEYS, packed, thread),
                 (window){{0, plan->key_size}, {panel_start, end}}, rows, query_rows, score_rows);
        for (size_t r = 0; r < rows; r++)
            has_result[r] =
                weigh(step, head, first + r, block, (float *)score_rows[r] + start, thread);
        multiply(step, panels_of(step, RP_ATTENTION_VALUES, packed, thread),
                 (window){{start, end}, {0, plan->value_size}}, rows,
                 (const void *const *)score_rows, output_rows);
    }
    for (size_t r = 0; r < rows; r++) {
        if (!has_result[r])
            memset(output_rows[r], 0, plan->value_size * sizeof(float));
    }
}

static void attend_blocks(void *context, size_t first, size_t end, uint32_t thread)
{
    const rp_host_step *step = context;
    const attention_plan *plan = step->state;
    held *in_panels = rp_scratch_at(step, plan->held, thread);
    for (size_t index = first; index < end; index++) {
        size_t head = index / plan->blocks, block = index % plan->blocks;
        size_t start = rp_part_start(plan->rows, RP_TILE_ROWS, plan->blocks, block);
        if (index == first || block == 0)
            hold_head(step, head, in_panels, thread);
        attend(step, head, start,
               rp_part_start(plan->rows, RP_TILE_ROWS, plan->blocks, block + 1) - start,
               in_panels->range, thread);
    }
}

static rp_status run(const rp_host_step *step)
{
    const attention_plan *plan = step->state;
    for (uint32_t thread = 0; thread < step->host->base.threads; thread++)
        *(held *)rp_scratch_at(step, plan->held, thread) = (held){0};
    double rows = (double)plan->rows / (double)plan->blocks + RP_TILE_ROWS;
    double vectors = (double)plan->padded_keys / (double)rp_cpu_of(step)->simd->lanes;
    rp_step_share(step, attend_blocks, plan->heads * plan->blocks,
                  rows * vectors * (double)(plan->key_size + plan->value_size + 32) / 2);
    return RP_OK;
}

const rp_host_algorithm rp_cpu_attention = {
    .name = "attention",
    .primitive = RP_PRIMITIVE_ATTENTION,
    .applies = applies,
    .prepare = prepare,
    .run = run,
};
