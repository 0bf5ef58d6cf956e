// Reductions and normalisations of float32, along the middle axis of [outer, axis, inner].
//
// A line is the elements along that axis. An item of work is a strip of neighbouring lines.
#include <math.h>

#include "backend/cpu/tiles.h"

enum {
    COLUMN_STRIP = 128, // Lines that lie side by side in memory and are reduced together.
    COLUMN_RUN = 512,   // Their elements that are summed before the subtotals are.
    GATHERED_STRIP = 16,
};

typedef struct strip {
    size_t lines, length;
    const float *in;
    ptrdiff_t output_offset;
} strip;

static size_t strip_count(const rp_host_step *step, size_t width)
{
    const int64_t *dims = step->node->inputs[0].shape.dims;
    return (size_t)dims[0] * RP_DIV_UP((size_t)dims[2], width);
}

static strip strip_at(const rp_host_step *step, size_t width, size_t index)
{
    const rp_view *in = &step->node->inputs[0], *out = &step->node->output;
    size_t inner = (size_t)in->shape.dims[2], across = RP_DIV_UP(inner, width);
    int64_t outer = (int64_t)(index / across), line = (int64_t)(index % across * width);
    return (strip){RP_MIN(width, inner - (size_t)line), (size_t)in->shape.dims[1],
                   rp_step_floats(step, 0) + outer * in->strides[0] + line * in->strides[2],
                   out->offset + outer * out->strides[0] + line * out->strides[2]};
}

static void share_strips(const rp_host_step *step, rp_task task, size_t width, double cycles)
{
    const int64_t *dims = step->node->inputs[0].shape.dims;
    double lines = (double)RP_MIN((int64_t)width, dims[2]);
    rp_step_share(step, task, strip_count(step, width), 30 + lines * (double)dims[1] * cycles);
}

static bool has_dense_lines(const rp_view *view)
{
    return rp_view_is_unit_stride(view, 1);
}

static size_t gathered_size(const rp_host_step *step)
{
    const int64_t *dims = step->node->inputs[0].shape.dims;
    size_t size = (size_t)(RP_MIN(dims[2], GATHERED_STRIP) * dims[1]) * sizeof(float);
    return RP_ROUND_UP(size, RP_ALIGNMENT);
}

static float *gathered_lines(const rp_host_step *step, uint32_t thread)
{
    return rp_scratch_at(step, (rp_scratch){0, gathered_size(step)}, thread);
}

// Makes each of the strip's lines dense, in the thread's scratch if need be, and returns their
// stride.
static ptrdiff_t gather_lines(const rp_host_step *step, strip *s, uint32_t thread)
{
    const rp_view *in = &step->node->inputs[0];
    if (has_dense_lines(in))
        return in->strides[2];
    float *lines = gathered_lines(step, thread);
    rp_copy_box(sizeof(float), (size_t[]){1, s->lines, s->length}, lines,
                (ptrdiff_t[]){0, s->length, 1}, s->in,
                (ptrdiff_t[]){0, in->strides[2], in->strides[1]});
    s->in = lines;
    return (ptrdiff_t)s->length;
}

static void store_totals(const rp_host_step *step, const strip *s, const float *totals)
{
    float divisor = step->node->reduction == RP_REDUCE_MEAN ? (float)s->length : 1;
    float *out = (float *)step->output + s->output_offset;
    for (size_t i = 0; i < s->lines; i++)
        out[(ptrdiff_t)i * step->node->output.strides[2]] = totals[i] / divisor;
}

static void reduce_lines(void *context, size_t first, size_t end, uint32_t thread)
{
    const rp_host_step *step = context;
    for (size_t index = first; index < end; index++) {
        strip s = strip_at(step, GATHERED_STRIP, index);
        ptrdiff_t stride = gather_lines(step, &s, thread);
        float totals[GATHERED_STRIP];
        for (size_t i = 0; i < s.lines; i++)
            totals[i] = rp_cpu_of(step)->simd->reduce_row(step->node->reduction,
                                                          s.in + (ptrdiff_t)i * stride, s.length);
        store_totals(step, &s, totals);
    }
}

// Lines that lie side by side: runs of each strip are reduced to subtotals, which all threads can
// share in even if there is one strip, and then the subtotals to totals.
static bool is_side_by_side(const rp_host_step *step)
{
    const rp_view *in = &step->node->inputs[0];
    return !has_dense_lines(in) && in->shape.dims[2] > 1 && in->strides[2] == 1;
}

static size_t run_count(const rp_host_step *step)
{
    return RP_DIV_UP((size_t)step->node->inputs[0].shape.dims[1], COLUMN_RUN);
}

static size_t subtotal_width(const rp_host_step *step)
{
    return (size_t)RP_MIN(step->node->inputs[0].shape.dims[2], COLUMN_STRIP);
}

static void reduce_runs(void *context, size_t first, size_t end, uint32_t thread)
{
    (void)thread;
    const rp_host_step *step = context;
    ptrdiff_t stride = step->node->inputs[0].strides[1];
    size_t strips = strip_count(step, COLUMN_STRIP), runs = run_count(step);
    for (size_t index = first; index < end; index++) {
        strip s = strip_at(step, COLUMN_STRIP, index % strips);
        size_t start = index / strips * COLUMN_RUN;
        float totals[COLUMN_STRIP];
        float *out = runs == 1 ? totals : (float *)step->scratch + index * subtotal_width(step);
        rp_cpu_of(step)->simd->reduce_columns(
            step->node->reduction, s.in + (ptrdiff_t)start * stride,
            RP_MIN(s.length - start, COLUMN_RUN), stride, s.lines, out);
        if (runs == 1)
            store_totals(step, &s, totals);
    }
}

static void reduce_subtotals(void *context, size_t first, size_t end, uint32_t thread)
{
    (void)thread;
    const rp_host_step *step = context;
    size_t width = subtotal_width(step), stride = strip_count(step, COLUMN_STRIP) * width;
    for (size_t index = first; index < end; index++) {
        strip s = strip_at(step, COLUMN_STRIP, index);
        float totals[COLUMN_STRIP];
        rp_cpu_of(step)->simd->reduce_columns(step->node->reduction,
                                              (float *)step->scratch + index * width,
                                              run_count(step), (ptrdiff_t)stride, s.lines, totals);
        store_totals(step, &s, totals);
    }
}

static rp_status prepare_reduce(rp_host_step *step)
{
    size_t runs = run_count(step);
    if (is_side_by_side(step) && runs > 1)
        rp_scratch_shared(step, strip_count(step, COLUMN_STRIP) * runs * subtotal_width(step) *
                                    sizeof(float));
    else if (!is_side_by_side(step) && !has_dense_lines(&step->node->inputs[0]))
        rp_scratch_private(step, gathered_size(step));
    return RP_OK;
}

static rp_status run_reduce(const rp_host_step *step)
{
    if (!is_side_by_side(step)) {
        share_strips(step, reduce_lines, GATHERED_STRIP, 0.25);
        return RP_OK;
    }
    size_t strips = strip_count(step, COLUMN_STRIP), runs = run_count(step);
    double width = (double)subtotal_width(step);
    double length = (double)RP_MIN(step->node->inputs[0].shape.dims[1], COLUMN_RUN);
    rp_step_share(step, reduce_runs, strips * runs, width * (length / 4 + 4));
    if (runs > 1)
        rp_step_share(step, reduce_subtotals, strips, width * ((double)runs / 4 + 4));
    return RP_OK;
}

const rp_host_kernel rp_cpu_reduce = {"reduce", RP_PRIMITIVE_REDUCE, rp_step_is_float,
                                      NULL,     prepare_reduce,      run_reduce};

// The first NaN wins, as it would be the minimum and the maximum.
static int64_t find_largest(const float *in, ptrdiff_t stride, size_t length, float sign)
{
    ptrdiff_t found = 0;
    float largest = in[0] * sign;
    for (ptrdiff_t i = 1; i < (ptrdiff_t)length && !isnan(largest); i++) {
        float x = in[i * stride] * sign;
        if (!(x <= largest)) {
            largest = x;
            found = i;
        }
    }
    return found;
}

static void arg_reduce_lines(void *context, size_t first, size_t end, uint32_t thread)
{
    (void)thread;
    const rp_host_step *step = context;
    const int64_t *strides = step->node->inputs[0].strides;
    float sign = step->node->reduction == RP_REDUCE_ARG_MAX ? 1 : -1;
    for (size_t index = first; index < end; index++) {
        strip s = strip_at(step, COLUMN_STRIP, index);
        int64_t *out = (int64_t *)step->output + s.output_offset;
        for (ptrdiff_t i = 0; i < (ptrdiff_t)s.lines; i++)
            out[i * step->node->output.strides[2]] =
                find_largest(s.in + i * strides[2], strides[1], s.length, sign);
    }
}

static bool arg_reduce_applies(const rp_host_step *step)
{
    return rp_step_dtype(step, &step->node->inputs[0]) == RP_FLOAT32 &&
           (step->node->reduction == RP_REDUCE_ARG_MIN ||
            step->node->reduction == RP_REDUCE_ARG_MAX);
}

static rp_status run_arg_reduce(const rp_host_step *step)
{
    share_strips(step, arg_reduce_lines, COLUMN_STRIP, 2);
    return RP_OK;
}

const rp_host_kernel rp_cpu_arg_reduce = {
    "arg_reduce", RP_PRIMITIVE_REDUCE, arg_reduce_applies, NULL, NULL, run_arg_reduce};

static void normalise_lines(void *context, size_t first, size_t end, uint32_t thread)
{
    const rp_host_step *step = context;
    const rp_view *output = &step->node->output;
    const float *scale = rp_step_floats(step, 1), *bias = rp_step_floats(step, 2);
    bool is_direct = has_dense_lines(output);
    for (size_t index = first; index < end; index++) {
        strip s = strip_at(step, GATHERED_STRIP, index);
        ptrdiff_t in_stride = gather_lines(step, &s, thread);
        float *target = (float *)step->output + s.output_offset;
        float *out = is_direct ? target : gathered_lines(step, thread);
        ptrdiff_t out_stride = is_direct ? output->strides[2] : (ptrdiff_t)s.length;
        for (ptrdiff_t i = 0; i < (ptrdiff_t)s.lines; i++)
            rp_cpu_of(step)->simd->normalise(step->node->normalise, s.in + i * in_stride, scale,
                                             bias, out + i * out_stride, s.length);
        if (!is_direct)
            rp_copy_box(sizeof(float), (size_t[]){1, s.lines, s.length}, target,
                        (ptrdiff_t[]){0, output->strides[2], output->strides[1]}, out,
                        (ptrdiff_t[]){0, out_stride, 1});
    }
}

static rp_status prepare_normalise(rp_host_step *step)
{
    if (!has_dense_lines(&step->node->inputs[0]) || !has_dense_lines(&step->node->output))
        rp_scratch_private(step, gathered_size(step));
    return RP_OK;
}

static rp_status run_normalise(const rp_host_step *step)
{
    share_strips(step, normalise_lines, GATHERED_STRIP, 1.5);
    return RP_OK;
}

const rp_host_kernel rp_cpu_normalise = {"normalise", RP_PRIMITIVE_NORMALISE, rp_step_is_float,
                                         NULL,        prepare_normalise,      run_normalise};
