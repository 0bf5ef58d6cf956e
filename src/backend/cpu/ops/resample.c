// Resampling of float32 along the middle axis of [outer, axis, inner].
#include "backend/cpu/algorithms.h"
#include "backend/cpu/support/sharing.h"
#include "backend/cpu/support/step.h"

enum {
    DATA,
    INDICES,
    WEIGHTS,
    SHORTEST_VECTOR_ROW = 3,
};

// Computes the output rows from `first` up to `end`, for one outer index.
static void resample_rows(const rp_host_step *step, int64_t outer, int64_t first, int64_t end)
{
    const rp_view *in = &step->node->inputs[DATA], *out = &step->node->output;
    const rp_view *table = &step->node->inputs[INDICES];
    int64_t taps = table->shape.dims[1], inner = out->shape.dims[2];
    bool is_dense = inner >= SHORTEST_VECTOR_ROW && in->strides[2] == 1 && out->strides[2] == 1;
    const float *from = rp_step_floats(step, DATA) + outer * in->strides[0];
    float *to = rp_step_output_floats(step) + outer * out->strides[0] + first * out->strides[1];
    const int32_t *indices = (const int32_t *)step->inputs[INDICES] + table->offset + first * taps;
    const float *weights = rp_step_floats(step, WEIGHTS) + first * taps;

    for (int64_t row = first; row < end; row++) {
        if (is_dense) {
            rp_cpu_of(step)->simd->blend(from, in->strides[1], indices, weights, (size_t)taps, to,
                                         (size_t)inner);
        } else {
            for (int64_t i = 0; i < inner; i++) {
                float sum = 0;
                for (int64_t t = 0; t < taps; t++)
                    sum += weights[t] * from[indices[t] * in->strides[1] + i * in->strides[2]];
                to[i * out->strides[2]] = sum;
            }
        }
        to += out->strides[1];
        indices += taps;
        weights += taps;
    }
}

static void resample_items(void *context, size_t first, size_t end, uint32_t thread)
{
    (void)thread;
    const rp_host_step *step = context;
    size_t rows = (size_t)step->node->output.shape.dims[1];
    for (size_t index = first, count; index < end; index += count) {
        size_t row = index % rows;
        count = RP_MIN(end - index, rows - row);
        resample_rows(step, (int64_t)(index / rows), (int64_t)row, (int64_t)(row + count));
    }
}

static rp_status run(const rp_host_step *step)
{
    const int64_t *dims = step->node->output.shape.dims;
    rp_step_share(step, resample_items, (size_t)(dims[0] * dims[1]), 8 + (double)dims[2] / 2);
    return RP_OK;
}

const rp_host_algorithm rp_cpu_resample = {
    .name = "resample",
    .primitive = RP_PRIMITIVE_RESAMPLE,
    .applies = rp_step_is_float,
    .run = run,
};
