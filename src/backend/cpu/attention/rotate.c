// Rotating queries and keys, and writing rows into a cache.
#include <string.h>

#include "backend/cpu/algorithms.h"
#include "backend/cpu/attention/operands.h"
#include "backend/cpu/support/sharing.h"

static bool applies(const rp_host_step *step)
{
    return rp_step_dtype(step, &step->node->inputs[RP_ROTATE_INPUT]) == RP_FLOAT32;
}

// A row passes through scratch memory if the output is narrower than float32.
static rp_status prepare(rp_host_step *step)
{
    rp_scratch *row = step->state = rp_alloc(1, sizeof *row);
    if (!row)
        return RP_ERROR_MEMORY;
    *row = rp_scratch_private(step, (size_t)step->node->output.shape.dims[3] * sizeof(float));
    return RP_OK;
}

// The elements of pair i are at `i * step` and `gap` further on.
static inline void turn(const float *restrict x, const float *restrict angles, float *restrict y,
                        size_t pairs, size_t step, size_t gap)
{
    for (size_t i = 0; i < pairs; i++) {
        float a = x[i * step], b = x[i * step + gap], cosine = angles[i], sine = angles[pairs + i];
        y[i * step] = a * cosine - b * sine;
        y[i * step + gap] = b * cosine + a * sine;
    }
}

static void rotate_row(const rp_host_step *step, size_t head, size_t row, float *y)
{
    const rp_view *input = &step->node->inputs[RP_ROTATE_INPUT];
    const rp_view *angles = &step->node->inputs[RP_ROTATE_ANGLES];
    const float *x = (const float *)step->inputs[RP_ROTATE_INPUT] + rp_head_row(input, head, row);
    size_t pairs = angles->value ? (size_t)angles->shape.dims[3] / 2 : 0;
    if (pairs) {
        const float *own =
            (const float *)step->inputs[RP_ROTATE_ANGLES] + rp_head_row(angles, head, row);
        if (step->node->interleaves)
            turn(x, own, y, pairs, 2, 1);
        else
            turn(x, own, y, pairs, 1, pairs);
    }
    memcpy(y + 2 * pairs, x + 2 * pairs, ((size_t)input->shape.dims[3] - 2 * pairs) * sizeof *x);
}

static void rotate_rows(void *context, size_t first, size_t end, uint32_t thread)
{
    const rp_host_step *step = context;
    const rp_view *rows = &step->node->inputs[RP_ROTATE_ROWS], *out = &step->node->output;
    size_t count = (size_t)step->node->inputs[RP_ROTATE_INPUT].shape.dims[2];
    rp_dtype dtype = rp_step_dtype(step, out);
    for (size_t index = first; index < end; index++) {
        size_t head = index / count, row = index % count;
        int64_t target =
            rows->value
                ? ((const int32_t *)step->inputs[RP_ROTATE_ROWS])[rp_head_row(rows, head, row)]
                : (int64_t)row;
        if (target < 0 || target >= out->shape.dims[2])
            continue;
        int64_t place = rp_head_row(out, head, (size_t)target);
        if (dtype == RP_FLOAT32) {
            rotate_row(step, head, row, (float *)step->output + place);
            continue;
        }
        float *floats = rp_scratch_at(step, *(const rp_scratch *)step->state, thread);
        rotate_row(step, head, row, floats);
        rp_cpu_of(step)->simd->from_float(dtype, floats, (uint16_t *)step->output + place,
                                          (size_t)out->shape.dims[3]);
    }
}

static rp_status run(const rp_host_step *step)
{
    const rp_shape *shape = &step->node->inputs[RP_ROTATE_INPUT].shape;
    rp_step_share(step, rotate_rows, (size_t)rp_shape_product(shape, 0, 3),
                  (double)shape->dims[3] + 40);
    return RP_OK;
}

const rp_host_algorithm rp_cpu_rotate = {
    .name = "rotate",
    .primitive = RP_PRIMITIVE_ROTATE,
    .applies = applies,
    .prepare = prepare,
    .run = run,
};
