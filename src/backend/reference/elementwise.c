// The primitives whose operands all have the output's shape.
#include <inttypes.h>
#include <string.h>

#include "backend/reference/primitives.h"

rp_status rp_reference_map(const rp_reference_call *call)
{
    const rp_program *program = &call->node->program;
    int64_t at[RP_MAX_RANK] = {0};
    do {
        rp_scalar inputs[RP_PROGRAM_MAX_INPUTS] = {{0}};
        for (int i = 0; i < RP_PROGRAM_MAX_INPUTS && call->inputs[i].data; i++)
            inputs[i] = rp_reference_get(&call->inputs[i], at, program->domain);
        rp_reference_set(&call->output, at, program->domain,
                         rp_reference_run_program(program, inputs));
    } while (rp_reference_next(call, at));
    return RP_OK;
}

// Copies an element's bits, so that even a NaN's payload survives.
static void move_element(const rp_operand *from, int64_t source, const rp_operand *to,
                         int64_t target)
{
    int64_t size = (int64_t)rp_dtype_size(to->dtype);
    memcpy((char *)to->data + target * size, (const char *)from->data + source * size,
           (size_t)size);
}

rp_status rp_reference_copy(const rp_reference_call *call)
{
    const rp_operand *in = &call->inputs[0];
    const rp_operand *out = &call->output;
    int64_t at[RP_MAX_RANK] = {0};
    do {
        move_element(in, rp_view_locate(in->view, at), out, rp_view_locate(out->view, at));
    } while (rp_index_next(&out->view->shape, at));
    return RP_OK;
}

// Reads the index at `at`, and gives the position that it leads to from the element of `base` at
// `at`.
static rp_status follow_index(const rp_reference_call *call, const rp_view *base, const int64_t *at,
                              int64_t *out_position)
{
    const rp_index_params *params = &call->node->index;
    int64_t index = rp_reference_get(&call->inputs[1], at, RP_DOMAIN_INTEGER).integer;
    if (index < -params->extent || index >= params->extent)
        return rp_fail(RP_ERROR_ARGUMENT,
                       "the index %" PRId64 " is out of range for an axis of size %" PRId64, index,
                       params->extent);
    index += index < 0 ? params->extent : 0;
    *out_position = rp_view_locate(base, at) + index * params->stride;
    return RP_OK;
}

rp_status rp_reference_gather(const rp_reference_call *call)
{
    const rp_operand *data = &call->inputs[0];
    const rp_operand *out = &call->output;
    int64_t at[RP_MAX_RANK] = {0};
    do {
        int64_t source;
        RP_TRY(follow_index(call, data->view, at, &source));
        move_element(data, source, out, rp_view_locate(out->view, at));
    } while (rp_index_next(&out->view->shape, at));
    return RP_OK;
}

rp_status rp_reference_scatter(const rp_reference_call *call)
{
    const rp_operand *out = &call->output;
    rp_domain domain = rp_reference_domain(out->dtype);
    int64_t at[RP_MAX_RANK] = {0};
    do {
        int64_t target;
        RP_TRY(follow_index(call, out->view, at, &target));
        rp_scalar combined = rp_reference_combine(call->node->index.combine, out->dtype,
                                                  rp_reference_load(out, target, domain),
                                                  rp_reference_get(&call->inputs[0], at, domain));
        rp_reference_store(out, target, domain, combined);
    } while (rp_index_next(&out->view->shape, at));
    return RP_OK;
}
