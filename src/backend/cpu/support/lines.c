#include "backend/cpu/support/lines.h"
#include "backend/cpu/support/sharing.h"

enum {
    SHORT_LINE = 24
};

rp_status rp_lines_prepare(rp_host_step *step, bool prefers_across)
{
    rp_lines *lines = step->state = rp_alloc(1, sizeof *lines);
    if (!lines)
        return RP_ERROR_MEMORY;
    const rp_view *in = &step->node->inputs[0];
    const int64_t *dims = in->shape.dims;
    bool is_side_by_side = !rp_view_is_unit_stride(in, 1) && dims[2] >= 4 && in->strides[2] == 1;
    int last = is_side_by_side || dims[2] >= dims[0] ? 2 : 0;
    lines->in = rp_view_permute(in, (int[]){2 - last, 1, last});
    lines->out = rp_view_permute(&step->node->output, (int[]){2 - last, 1, last});
    lines->length = (size_t)dims[1];
    lines->is_across =
        (dims[1] <= SHORT_LINE && dims[last] >= 4) || (prefers_across && is_side_by_side);
    size_t widest = lines->is_across ? RP_WIDE_STRIP : RP_NARROW_STRIP;
    lines->width = RP_MIN((size_t)dims[last], widest);
    lines->strip_count = (size_t)dims[2 - last] * RP_DIV_UP((size_t)dims[last], lines->width);
    return RP_OK;
}

void rp_lines_reserve_strip(rp_host_step *step)
{
    rp_lines *lines = step->state;
    lines->scratch = rp_scratch_private(step, lines->width * lines->length * sizeof(float));
}

rp_strip rp_strip_at(const rp_host_step *step, size_t index)
{
    const rp_lines *lines = step->state;
    const int64_t *in = lines->in.strides, *out = lines->out.strides;
    size_t inner = (size_t)lines->in.shape.dims[2], across = RP_DIV_UP(inner, lines->width);
    int64_t outer = (int64_t)(index / across), line = (int64_t)(index % across * lines->width);
    int64_t start = lines->in.offset + outer * in[0] + line * in[2];
    int64_t element_size = (int64_t)rp_dtype_size(rp_step_dtype(step, &lines->in));
    return (rp_strip){RP_MIN(lines->width, inner - (size_t)line),
                      (const char *)step->inputs[0] + start * element_size,
                      {in[2], in[1]},
                      lines->out.offset + outer * out[0] + line * out[2]};
}

void rp_strip_dense_strides(const rp_lines *lines, const rp_strip *strip, ptrdiff_t *out_strides)
{
    out_strides[0] = lines->is_across ? 1 : (ptrdiff_t)lines->length;
    out_strides[1] = lines->is_across ? (ptrdiff_t)strip->lines : 1;
}

bool rp_lines_are_direct(const rp_lines *lines, const rp_view *view)
{
    return rp_view_is_unit_stride(view, lines->is_across ? 2 : 1);
}

void rp_strip_gather(const rp_host_step *step, rp_strip *strip, uint32_t thread)
{
    const rp_lines *lines = step->state;
    if (rp_lines_are_direct(lines, &lines->in))
        return;
    const ptrdiff_t from_strides[] = {0, strip->in_strides[0], strip->in_strides[1]};
    rp_strip_dense_strides(lines, strip, strip->in_strides);
    float *gathered = rp_scratch_at(step, lines->scratch, thread);
    rp_copy_box(sizeof(float), (size_t[]){1, strip->lines, lines->length}, gathered,
                (ptrdiff_t[]){0, strip->in_strides[0], strip->in_strides[1]}, strip->in,
                from_strides);
    strip->in = gathered;
}

void rp_lines_share(const rp_host_step *step, rp_task task, double cycles)
{
    const rp_lines *lines = step->state;
    rp_step_share(step, task, lines->strip_count,
                  50 + (double)(lines->width * lines->length) * cycles);
}
