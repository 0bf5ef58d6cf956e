// Reductions of float32.
#include <math.h>

#include "backend/cpu/algorithms.h"
#include "backend/cpu/support/lines.h"
#include "backend/cpu/support/sharing.h"

// Long lines that lie side by side are first reduced in runs of this many elements. That keeps a
// sum accurate, and gives all threads work even when there is only one strip.
enum {
    RUN_LENGTH = 512
};

static size_t run_count(const rp_lines *lines)
{
    return lines->is_across ? RP_DIV_UP(lines->length, RUN_LENGTH) : 1;
}

static void store_totals(const rp_host_step *step, const rp_strip *strip, const float *totals)
{
    const rp_lines *lines = step->state;
    float divisor = step->node->reduction == RP_REDUCE_MEAN ? (float)lines->length : 1;
    float *out = (float *)step->output + strip->output_offset;
    for (size_t i = 0; i < strip->lines; i++)
        out[(ptrdiff_t)i * lines->out.strides[2]] = totals[i] / divisor;
}

// The subtotals are [run][strip][line].
static float *subtotals_at(const rp_host_step *step, size_t index)
{
    const rp_lines *lines = step->state;
    return (float *)rp_scratch_at(step, lines->scratch, 0) + index * lines->width;
}

static void reduce_runs(void *context, size_t first, size_t end, uint32_t thread)
{
    (void)thread;
    const rp_host_step *step = context;
    const rp_lines *lines = step->state;
    for (size_t index = first; index < end; index++) {
        rp_strip strip = rp_strip_at(step, index % lines->strip_count);
        size_t start = index / lines->strip_count * RUN_LENGTH;
        rp_cpu_of(step)->simd->reduce_columns(
            step->node->reduction, (const float *)strip.in + (ptrdiff_t)start * strip.in_strides[1],
            RP_MIN(lines->length - start, RUN_LENGTH), strip.in_strides[1], strip.lines,
            subtotals_at(step, index));
    }
}

static void reduce_strips(void *context, size_t first, size_t end, uint32_t thread)
{
    const rp_host_step *step = context;
    const rp_lines *lines = step->state;
    const rp_simd *simd = rp_cpu_of(step)->simd;
    rp_reduction reduction = step->node->reduction;
    for (size_t index = first; index < end; index++) {
        rp_strip strip = rp_strip_at(step, index);
        rp_strip_gather(step, &strip, thread);
        float totals[RP_WIDE_STRIP];
        if (run_count(lines) > 1) {
            simd->reduce_columns(reduction, subtotals_at(step, index), run_count(lines),
                                 (ptrdiff_t)(lines->strip_count * lines->width), strip.lines,
                                 totals);
        } else if (lines->is_across) {
            simd->reduce_columns(reduction, strip.in, lines->length, strip.in_strides[1],
                                 strip.lines, totals);
        } else {
            for (size_t i = 0; i < strip.lines; i++)
                totals[i] = simd->reduce_row(
                    reduction, (const float *)strip.in + (ptrdiff_t)i * strip.in_strides[0],
                    lines->length);
        }
        store_totals(step, &strip, totals);
    }
}

static rp_status prepare(rp_host_step *step)
{
    RP_TRY(rp_lines_prepare(step, true));
    rp_lines *lines = step->state;
    if (run_count(lines) > 1)
        lines->scratch = rp_scratch_shared(step, run_count(lines) * lines->strip_count *
                                                     lines->width * sizeof(float));
    else if (!rp_lines_are_direct(lines, &lines->in))
        rp_lines_reserve_strip(step);
    return RP_OK;
}

static rp_status run(const rp_host_step *step)
{
    const rp_lines *lines = step->state;
    size_t runs = run_count(lines);
    if (runs > 1)
        rp_step_share(step, reduce_runs, runs * lines->strip_count,
                      (double)lines->width * RUN_LENGTH / 4);
    rp_lines_share(step, reduce_strips, runs > 1 ? 0.25 / RUN_LENGTH : 0.25);
    return RP_OK;
}

const rp_host_algorithm rp_cpu_reduce = {
    .name = "reduce",
    .primitive = RP_PRIMITIVE_REDUCE,
    .applies = rp_step_is_float,
    .prepare = prepare,
    .run = run,
};

static rp_status prepare_arg_reduce(rp_host_step *step)
{
    return rp_lines_prepare(step, true);
}

// The first NaN counts as the largest element, since a NaN is both the minimum and the maximum of
// its line.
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

static void arg_reduce_strips(void *context, size_t first, size_t end, uint32_t thread)
{
    (void)thread;
    const rp_host_step *step = context;
    const rp_lines *lines = step->state;
    float sign = step->node->reduction == RP_REDUCE_ARG_MAX ? 1 : -1;
    for (size_t index = first; index < end; index++) {
        rp_strip strip = rp_strip_at(step, index);
        int64_t *out = (int64_t *)step->output + strip.output_offset;
        for (ptrdiff_t i = 0; i < (ptrdiff_t)strip.lines; i++)
            out[i * lines->out.strides[2]] =
                find_largest((const float *)strip.in + i * strip.in_strides[0], strip.in_strides[1],
                             lines->length, sign);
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
    rp_lines_share(step, arg_reduce_strips, 2);
    return RP_OK;
}

const rp_host_algorithm rp_cpu_arg_reduce = {
    .name = "arg_reduce",
    .primitive = RP_PRIMITIVE_REDUCE,
    .applies = arg_reduce_applies,
    .prepare = prepare_arg_reduce,
    .run = run_arg_reduce,
};
