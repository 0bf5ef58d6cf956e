#include "backend/cpu/attention/operands.h"

#include <math.h>

#include "backend/cpu/support/box.h"
#include "backend/cpu/support/epilogue.h"

bool rp_attention_has_few_queries(const rp_host_step *step)
{
    enum {
        MOST_QUERIES = 16,
        FEWEST_KEYS_EACH = 2,
    };

    int64_t queries = step->node->output.shape.dims[2];
    return queries <= MOST_QUERIES &&
           step->node->inputs[RP_ATTENTION_KEYS].shape.dims[2] >= FEWEST_KEYS_EACH * queries;
}

static size_t clamp_key(float key, int64_t count)
{
    return (size_t)fmin(fmax(key, 0), (double)count);
}

rp_key_range rp_keys_seen(const rp_host_step *step, size_t head, size_t first, size_t queries)
{
    const int64_t *dims = step->node->inputs[RP_ATTENTION_KEYS].shape.dims;
    if (!rp_attention_has_ranges(step->node))
        return (rp_key_range){0, (size_t)dims[2]};
    const rp_view *view = &step->node->inputs[RP_ATTENTION_QUERIES];
    const float *ranges = (const float *)step->inputs[RP_ATTENTION_QUERIES] +
                          rp_head_row(view, head, first) + dims[3];
    rp_key_range all = {SIZE_MAX, 0};
    for (ptrdiff_t r = 0; r < (ptrdiff_t)queries; r++) {
        const float *range = ranges + r * view->strides[2];
        size_t start = clamp_key(range[RP_RANGE_START], dims[2]);
        size_t end = clamp_key(range[RP_RANGE_END], dims[2]);
        if (start < end)
            all = (rp_key_range){RP_MIN(all.start, start), RP_MAX(all.end, end)};
    }
    return all.end ? all : (rp_key_range){0};
}

rp_scratch rp_reserve_floats(rp_host_step *step, size_t most)
{
    size_t size = 0;
    for (int i = RP_ATTENTION_KEYS; i <= RP_ATTENTION_VALUES; i++) {
        const rp_view *view = &step->node->inputs[i];
        if (rp_step_dtype(step, view) != RP_FLOAT32)
            size = RP_MAX(size, (size_t)view->shape.dims[3]);
    }
    return rp_scratch_private(step, rp_size_times(size * sizeof(float), most));
}

const float *rp_head_floats(const rp_host_step *step, rp_attention_operand operand, size_t head,
                            rp_key_range rows, float *spare, ptrdiff_t *out_stride)
{
    const rp_view *view = &step->node->inputs[operand];
    rp_dtype dtype = rp_step_dtype(step, view);
    if (dtype == RP_FLOAT32) {
        *out_stride = (ptrdiff_t)view->strides[2];
        return (const float *)step->inputs[operand] + rp_head_row(view, head, rows.start);
    }
    size_t size = (size_t)view->shape.dims[3];
    const uint16_t *first = (const uint16_t *)step->inputs[operand] + rp_head_row(view, head, 0);
    for (size_t row = rows.start; row < rows.end; row++)
        rp_cpu_of(step)->simd->to_float(dtype, first + (int64_t)row * view->strides[2],
                                        spare + (row - rows.start) * size, size);
    *out_stride = (ptrdiff_t)size;
    return spare;
}

rp_scorer rp_scorer_of(rp_host_step *step, size_t most)
{
    bool has_mask = step->node->inputs[RP_ATTENTION_MASK].value;
    rp_scorer scorer = {rp_vector_program_of(&step->node->program, has_mask ? 2 : 1)};
    scorer.raw_mask = rp_scratch_private(step, rp_size_times(has_mask * sizeof(double), most));
    scorer.mask = rp_scratch_private(step, rp_size_times(has_mask * sizeof(float), most));
    return scorer;
}

// Returns part of a row of the mask as dense floats, or NULL if there is no mask.
static const float *read_mask(const rp_host_step *step, const rp_scorer *scorer, size_t head,
                              size_t query, rp_key_range keys, uint32_t thread)
{
    const rp_view *view = &step->node->inputs[RP_ATTENTION_MASK];
    if (!view->value)
        return NULL;
    rp_dtype dtype = rp_step_dtype(step, view);
    size_t count = keys.end - keys.start;
    int64_t place = rp_head_row(view, head, query) + (int64_t)keys.start * view->strides[3];
    const void *line =
        (const char *)step->inputs[RP_ATTENTION_MASK] + place * (int64_t)rp_dtype_size(dtype);
    if (!rp_view_is_unit_stride(view, 3)) {
        void *dense = rp_scratch_at(step, scorer->raw_mask, thread);
        rp_copy_box(rp_dtype_size(dtype), (size_t[]){1, 1, count}, dense, (ptrdiff_t[]){0, 0, 1},
                    line, (ptrdiff_t[]){0, 0, view->strides[3]});
        line = dense;
    }
    if (dtype == RP_FLOAT32)
        return line;
    float *floats = rp_scratch_at(step, scorer->mask, thread);
    rp_cpu_of(step)->simd->to_float(dtype, line, floats, count);
    return floats;
}

void rp_score(const rp_host_step *step, const rp_scorer *scorer, size_t head, size_t query,
              rp_key_range keys, float *products, uint32_t thread)
{
    if (!step->node->program.step_count || keys.start == keys.end)
        return;
    const float *inputs[] = {products, read_mask(step, scorer, head, query, keys, thread)};
    rp_cpu_of(step)->simd->evaluate(&scorer->program, inputs, products, keys.end - keys.start);
}
