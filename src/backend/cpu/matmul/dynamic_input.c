#include "backend/cpu/matmul/dynamic_input.h"

#include <math.h>

#include "backend/cpu/support/sharing.h"

enum {
    PART_ELEMENTS = 4096
};

// The range of some inputs, with 0 included. `low` is NaN if any of them is.
typedef struct range {
    float low, high;
} range;

typedef struct job {
    const rp_host_step *step;
    const rp_dynamic_input *input;
} job;

rp_dynamic_input rp_dynamic_input_prepare(rp_host_step *step, size_t stride)
{
    const rp_view *view = &step->node->inputs[RP_PRODUCT_INPUT];
    rp_dynamic_input input = {.rows = (size_t)rp_shape_product(&view->shape, 0, 3),
                              .depth = (size_t)view->shape.dims[3],
                              .is_dense = rp_view_is_dense(view),
                              .stride = stride};
    input.part_rows = RP_DIV_UP(PART_ELEMENTS, input.depth);
    input.parts = RP_DIV_UP(input.rows, input.part_rows);
    input.ranges = rp_scratch_shared(step, rp_size_times(input.parts, sizeof(range)));
    input.scaling = rp_scratch_shared(step, sizeof(rp_byte_side));
    input.codes = rp_scratch_shared(step, rp_size_times(input.rows, stride));
    return input;
}

static const float *row_at(const job *j, size_t row)
{
    const float *first = rp_step_floats(j->step, RP_PRODUCT_INPUT);
    if (j->input->is_dense)
        return first + row * j->input->depth;
    const rp_view *view = &j->step->node->inputs[RP_PRODUCT_INPUT];
    for (int axis = 2; axis >= 0; row /= (size_t)view->shape.dims[axis--])
        first += (ptrdiff_t)(row % (size_t)view->shape.dims[axis]) * view->strides[axis];
    return first;
}

static range joined(range a, range b)
{
    return (range){b.low < a.low || isnan(b.low) ? b.low : a.low,
                   b.high > a.high ? b.high : a.high};
}

static void find_ranges(void *context, size_t first, size_t end, uint32_t thread)
{
    const job *j = context;
    const rp_dynamic_input *input = j->input;
    const rp_simd *simd = rp_cpu_of(j->step)->simd;
    for (size_t part = first; part < end; part++) {
        size_t row = part * input->part_rows, rows = RP_MIN(input->part_rows, input->rows - row);
        size_t run = input->is_dense ? rows : 1;
        range found = {0};
        for (size_t i = 0; i < rows; i += run) {
            const float *x = row_at(j, row + i);
            found = joined(found, (range){simd->reduce_row(RP_REDUCE_MIN, x, run * input->depth),
                                          simd->reduce_row(RP_REDUCE_MAX, x, run * input->depth)});
        }
        ((range *)rp_scratch_at(j->step, input->ranges, thread))[part] = found;
    }
}

static rp_byte_side scaling_of(const range *ranges, size_t count)
{
    range all = {0};
    for (size_t i = 0; i < count; i++)
        all = joined(all, ranges[i]);
    float step = all.high == all.low ? 1 : (all.high - all.low) / 255;
    float zero = rintf(-all.low / step);
    return (rp_byte_side){RP_UINT8, zero > 0 ? (int32_t)RP_MIN(zero, 255) : 0, step};
}

static void quantise_parts(void *context, size_t first, size_t end, uint32_t thread)
{
    (void)thread;
    const job *j = context;
    const rp_dynamic_input *input = j->input;
    rp_byte_side scaling = *rp_dynamic_scaling(j->step, input);
    size_t end_row = RP_MIN(end * input->part_rows, input->rows);
    for (size_t row = first * input->part_rows; row < end_row; row++)
        rp_cpu_of(j->step)->integer->quantise(row_at(j, row), scaling.scale, scaling.zero,
                                              rp_dynamic_codes(j->step, input, row), input->depth);
}

void rp_dynamic_input_quantise(const rp_host_step *step, const rp_dynamic_input *input)
{
    const rp_cpu_backend *cpu = rp_cpu_of(step);
    job j = {step, input};
    double vectors = (double)(input->part_rows * input->depth) / (double)cpu->simd->lanes;
    rp_cpu_share(cpu, find_ranges, &j, input->parts, vectors);
    *rp_dynamic_scaling(step, input) =
        scaling_of(rp_scratch_at(step, input->ranges, 0), input->parts);
    rp_cpu_share(cpu, quantise_parts, &j, input->parts, vectors * 2);
}
