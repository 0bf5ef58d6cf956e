// Attention, for a block of one head's queries at a time, whose scores never leave the cache. A
// thread packs a head's keys and values into panels when it comes to that head.
#include <math.h>
#include <string.h>

#include "backend/cpu/algorithms.h"
#include "backend/cpu/support/box.h"
#include "backend/cpu/support/epilogue.h"
#include "backend/cpu/support/sharing.h"
#include "backend/cpu/support/step.h"

enum {
    MOST_BLOCK_ROWS = 48,
    BLOCKS_PER_THREAD = 2,
};

// A matrix that is the right side of a product.
typedef struct panels {
    rp_attention_operand operand;
    int depth_axis, column_axis;
    size_t depth, columns, padded_columns;
    rp_scratch packed;
} panels;

// The matrices that a thread has packed in its panels. Several heads may share them.
typedef struct held {
    const float *keys, *values;
} held;

typedef struct attention_plan {
    size_t heads, rows, blocks; // `rows` and `blocks` count those of one head.
    panels keys, values;
    rp_vector_program program;
    rp_scratch held, scores, raw_mask, mask;
    float zeros[]; // One panel's bias.
} attention_plan;

static panels panels_of(rp_host_step *step, rp_attention_operand operand, int depth_axis,
                        int column_axis)
{
    const int64_t *dims = step->node->inputs[operand].shape.dims;
    panels p = {operand, depth_axis, column_axis, (size_t)dims[depth_axis],
                (size_t)dims[column_axis]};
    p.padded_columns = RP_ROUND_UP(p.columns, rp_cpu_of(step)->simd->lanes);
    p.packed = rp_scratch_private(step, rp_size_times(p.depth * sizeof(float), p.padded_columns));
    return p;
}

static rp_status prepare(rp_host_step *step)
{
    const rp_cpu_backend *cpu = rp_cpu_of(step);
    const rp_node *node = step->node;
    attention_plan *plan = step->state =
        rp_alloc(1, sizeof *plan + cpu->simd->panel_width * sizeof(float));
    if (!plan)
        return RP_ERROR_MEMORY;
    plan->heads = (size_t)rp_shape_product(&node->output.shape, 0, 2);
    plan->rows = (size_t)node->output.shape.dims[2];
    plan->keys = panels_of(step, RP_ATTENTION_KEYS, 3, 2);
    plan->values = panels_of(step, RP_ATTENTION_VALUES, 2, 3);
    plan->program =
        rp_vector_program_of(&node->program, node->inputs[RP_ATTENTION_MASK].value ? 2 : 1);

    size_t row_size = plan->keys.padded_columns * sizeof(float), threads = cpu->host.base.threads;
    size_t tiles = RP_DIV_UP(plan->rows, RP_TILE_ROWS);
    size_t block_tiles =
        RP_CLAMP(cpu->cache_size / 2 / row_size / RP_TILE_ROWS, 2, MOST_BLOCK_ROWS / RP_TILE_ROWS);
    size_t wanted = threads > 1 ? RP_DIV_UP(BLOCKS_PER_THREAD * threads, plan->heads) : 1;
    plan->blocks = RP_CLAMP(wanted, RP_DIV_UP(tiles, block_tiles), tiles);
    plan->held = rp_scratch_private(step, sizeof(held));
    plan->scores = rp_scratch_private(
        step, rp_size_times(rp_part_limit(plan->rows, RP_TILE_ROWS, plan->blocks), row_size));
    plan->raw_mask = rp_scratch_private(step, plan->keys.columns * sizeof(double));
    plan->mask = rp_scratch_private(step, row_size);
    return RP_OK;
}

// Returns where a head's row starts, in elements from the start of the view's value.
static int64_t row_place(const rp_view *view, size_t head, size_t row)
{
    int64_t inner = view->shape.dims[1];
    return rp_view_locate(
        view, (int64_t[]){(int64_t)head / inner, (int64_t)head % inner, (int64_t)row, 0});
}

static void pack(const rp_host_step *step, const panels *p, size_t head, const float **held_matrix,
                 uint32_t thread)
{
    const rp_view *view = &step->node->inputs[p->operand];
    const float *matrix = (const float *)step->inputs[p->operand] + row_place(view, head, 0);
    if (*held_matrix == matrix)
        return;
    *held_matrix = matrix;
    ptrdiff_t column_stride = view->strides[p->column_axis];
    size_t panel_width = rp_cpu_of(step)->simd->panel_width;
    for (size_t column = 0; column < p->columns; column += panel_width) {
        size_t count = RP_MIN(panel_width, p->columns - column);
        size_t width = RP_MIN(panel_width, p->padded_columns - column);
        float *panel = (float *)rp_scratch_at(step, p->packed, thread) + column * p->depth;
        if (count < width)
            memset(panel, 0, width * p->depth * sizeof(float));
        rp_copy_box(sizeof(float), (size_t[]){1, p->depth, count}, panel,
                    (ptrdiff_t[]){0, (ptrdiff_t)width, 1},
                    matrix + (ptrdiff_t)column * column_stride,
                    (ptrdiff_t[]){0, view->strides[p->depth_axis], column_stride});
    }
}

static void multiply(const rp_host_step *step, const panels *p, size_t rows,
                     const void *const *inputs, void *const *outputs, uint32_t thread)
{
    const rp_simd *simd = rp_cpu_of(step)->simd;
    const float *packed = rp_scratch_at(step, p->packed, thread);
    rp_gemm gemm = {.rows = rows,
                    .taps = 1,
                    .depth = p->depth,
                    .inputs = inputs,
                    .outputs = outputs,
                    .bias = ((const attention_plan *)step->state)->zeros,
                    .upcoming_pace = rp_gemm_pace(simd, rows)};
    for (size_t column = 0; column < p->columns; column += gemm.columns) {
        gemm.columns = RP_MIN(simd->panel_width, p->columns - column);
        gemm.output_offset = column;
        gemm.weights = packed + column * p->depth;
        gemm.upcoming = gemm.weights + gemm.columns * p->depth;
        simd->gemm(&gemm);
    }
}

// Returns one row of the mask as dense floats, or NULL if there is no mask.
static const float *read_mask(const rp_host_step *step, size_t head, size_t row, uint32_t thread)
{
    const attention_plan *plan = step->state;
    const rp_view *view = &step->node->inputs[RP_ATTENTION_MASK];
    if (!view->value)
        return NULL;
    rp_dtype dtype = rp_step_dtype(step, view);
    const void *line = (const char *)step->inputs[RP_ATTENTION_MASK] +
                       row_place(view, head, row) * (int64_t)rp_dtype_size(dtype);
    if (!rp_view_is_unit_stride(view, 3)) {
        void *dense = rp_scratch_at(step, plan->raw_mask, thread);
        rp_copy_box(rp_dtype_size(dtype), (size_t[]){1, 1, plan->keys.columns}, dense,
                    (ptrdiff_t[]){0, 0, 1}, line, (ptrdiff_t[]){0, 0, view->strides[3]});
        line = dense;
    }
    if (dtype == RP_FLOAT32)
        return line;
    float *floats = rp_scratch_at(step, plan->mask, thread);
    rp_cpu_of(step)->simd->to_float(dtype, line, floats, plan->keys.columns);
    return floats;
}

static void attend(const rp_host_step *step, size_t head, size_t first, size_t rows,
                   uint32_t thread)
{
    const attention_plan *plan = step->state;
    const rp_node *node = step->node;
    const rp_simd *simd = rp_cpu_of(step)->simd;
    const rp_view *queries = &node->inputs[RP_ATTENTION_QUERIES];
    const float *query =
        (const float *)step->inputs[RP_ATTENTION_QUERIES] + row_place(queries, head, first);
    float *output = (float *)step->output + row_place(&node->output, head, first);
    float *scores = rp_scratch_at(step, plan->scores, thread);
    ptrdiff_t stride = (ptrdiff_t)plan->keys.padded_columns;
    const void *query_rows[MOST_BLOCK_ROWS];
    void *score_rows[MOST_BLOCK_ROWS], *output_rows[MOST_BLOCK_ROWS];
    for (ptrdiff_t r = 0; r < (ptrdiff_t)rows; r++) {
        query_rows[r] = query + r * queries->strides[2];
        score_rows[r] = scores + r * stride;
        output_rows[r] = output + r * node->output.strides[2];
    }

    multiply(step, &plan->keys, rows, query_rows, score_rows, thread);
    for (size_t r = 0; r < rows && node->program.step_count; r++) {
        const float *inputs[] = {score_rows[r], read_mask(step, head, first + r, thread)};
        simd->evaluate(&plan->program, inputs, score_rows[r], plan->keys.columns);
    }
    simd->normalise_rows(&(rp_normalise_job){
        {RP_NORMALISE_SOFTMAX}, plan->keys.columns, rows, scores, scores, stride, stride});
    multiply(step, &plan->values, rows, (const void *const *)score_rows, output_rows, thread);
    for (size_t r = 0; r < rows && node->zeroes_nan; r++) {
        if (isnan(*(const float *)score_rows[r]))
            memset(output_rows[r], 0, plan->values.columns * sizeof(float));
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
        pack(step, &plan->keys, head, &in_panels->keys, thread);
        pack(step, &plan->values, head, &in_panels->values, thread);
        attend(step, head, start,
               rp_part_start(plan->rows, RP_TILE_ROWS, plan->blocks, block + 1) - start, thread);
    }
}

static rp_status run(const rp_host_step *step)
{
    const attention_plan *plan = step->state;
    for (uint32_t thread = 0; thread < step->host->base.threads; thread++)
        *(held *)rp_scratch_at(step, plan->held, thread) = (held){0};
    double rows = (double)plan->rows / (double)plan->blocks + RP_TILE_ROWS;
    double vectors = (double)plan->keys.padded_columns / (double)rp_cpu_of(step)->simd->lanes;
    rp_step_share(step, attend_blocks, plan->heads * plan->blocks,
                  rows * vectors * (double)(plan->keys.depth + plan->values.columns + 32) / 2);
    return RP_OK;
}

const rp_host_algorithm rp_cpu_attention = {
    .name = "attention",
    .primitive = RP_PRIMITIVE_ATTENTION,
    .applies = rp_step_always,
    .prepare = prepare,
    .run = run,
};
