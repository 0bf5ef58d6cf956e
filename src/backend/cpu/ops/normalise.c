// Softmax, and layer and RMS norms, of float32.
#include "backend/cpu/algorithms.h"
#include "backend/cpu/support/lines.h"

static void normalise_strips(void *context, size_t first, size_t end, uint32_t thread)
{
    const rp_host_step *step = context;
    const rp_lines *lines = step->state;
    const rp_simd *simd = rp_cpu_of(step)->simd;
    const ptrdiff_t target_strides[] = {0, lines->out.strides[2], lines->out.strides[1]};
    bool is_direct = rp_lines_are_direct(lines, &lines->out);
    rp_normalise_job job = {step->node->normalise, lines->length, .scale = rp_step_floats(step, 1),
                            .bias = rp_step_floats(step, 2)};

    for (size_t index = first; index < end; index++) {
        rp_strip strip = rp_strip_at(step, index);
        rp_strip_gather(step, &strip, thread);
        float *target = (float *)step->output + strip.output_offset;
        ptrdiff_t strides[] = {0, target_strides[1], target_strides[2]};
        if (!is_direct)
            rp_strip_dense_strides(lines, &strip, strides + 1);

        job.lines = strip.lines;
        job.in = strip.in;
        job.out = is_direct ? target : rp_scratch_at(step, lines->scratch, thread);
        job.in_stride = strip.in_strides[lines->is_across];
        job.out_stride = strides[1 + lines->is_across];
        (lines->is_across ? simd->normalise_columns : simd->normalise_rows)(&job);
        if (!is_direct)
            rp_copy_box(sizeof(float), (size_t[]){1, strip.lines, lines->length}, target,
                        target_strides, job.out, strides);
    }
}

static rp_status prepare(rp_host_step *step)
{
    RP_TRY(rp_lines_prepare(step, false));
    const rp_lines *lines = step->state;
    if (!rp_lines_are_direct(lines, &lines->in) || !rp_lines_are_direct(lines, &lines->out))
        rp_lines_reserve_strip(step);
    return RP_OK;
}

static rp_status run(const rp_host_step *step)
{
    rp_lines_share(step, normalise_strips, 1.5);
    return RP_OK;
}

const rp_host_algorithm rp_cpu_normalise = {
    .name = "normalise",
    .primitive = RP_PRIMITIVE_NORMALISE,
    .applies = rp_step_is_float,
    .prepare = prepare,
    .run = run,
};
