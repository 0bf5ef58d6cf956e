// Running sums, and sums of integers.
#include "backend/cpu/algorithms.h"
#include "backend/cpu/support/lines.h"

// Sums along the lines of a strip. A scan stores the sum at each element, and a reduction only at
// the end.
static void sum_strip(const rp_host_step *step, const rp_strip *strip, rp_dtype dtype)
{
    const rp_lines *lines = step->state;
    bool is_scan = step->node->primitive == RP_PRIMITIVE_SCAN;
    double reals[RP_WIDE_STRIP] = {0};
    uint64_t integers[RP_WIDE_STRIP] = {0};
    for (ptrdiff_t i = 0; i < (ptrdiff_t)lines->length; i++) {
        bool is_stored = is_scan || i + 1 == (ptrdiff_t)lines->length;
        ptrdiff_t to = strip->output_offset + (is_scan ? i * lines->out.strides[1] : 0);
        ptrdiff_t from = i * strip->in_strides[1];
        for (size_t line = 0; line < strip->lines; line++) {
            if (dtype == RP_FLOAT32)
                reals[line] += ((const float *)strip->in)[from];
            else
                integers[line] += dtype == RP_INT32 ? ((const uint32_t *)strip->in)[from]
                                                    : ((const uint64_t *)strip->in)[from];
            if (is_stored && dtype == RP_FLOAT32)
                ((float *)step->output)[to] = (float)reals[line];
            else if (is_stored && dtype == RP_INT32)
                ((uint32_t *)step->output)[to] = (uint32_t)integers[line];
            else if (is_stored)
                ((uint64_t *)step->output)[to] = integers[line];
            from += strip->in_strides[0];
            to += lines->out.strides[2];
        }
    }
}

static void sum_strips(void *context, size_t first, size_t end, uint32_t thread)
{
    (void)thread;
    const rp_host_step *step = context;
    for (size_t index = first; index < end; index++) {
        rp_strip strip = rp_strip_at(step, index);
        sum_strip(step, &strip, rp_step_dtype(step, &step->node->output));
    }
}

static bool is_integer_sum(const rp_host_step *step)
{
    rp_dtype dtype = rp_step_dtype(step, &step->node->output);
    return step->node->reduction == RP_REDUCE_SUM && (dtype == RP_INT32 || dtype == RP_INT64) &&
           dtype == rp_step_dtype(step, &step->node->inputs[0]);
}

static bool scan_applies(const rp_host_step *step)
{
    return is_integer_sum(step) ||
           (step->node->reduction == RP_REDUCE_SUM && rp_step_is_float(step));
}

static rp_status prepare(rp_host_step *step)
{
    return rp_lines_prepare(step, true);
}

static rp_status run(const rp_host_step *step)
{
    rp_lines_share(step, sum_strips, 3);
    return RP_OK;
}

const rp_host_algorithm rp_cpu_sum_integer = {
    .name = "sum_integer",
    .primitive = RP_PRIMITIVE_REDUCE,
    .applies = is_integer_sum,
    .prepare = prepare,
    .run = run,
};

const rp_host_algorithm rp_cpu_scan = {
    .name = "scan",
    .primitive = RP_PRIMITIVE_SCAN,
    .applies = scan_applies,
    .prepare = prepare,
    .run = run,
};
