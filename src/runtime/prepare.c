// Planning for given shapes without a run.
#include <string.h>

#include "base/tensor.h"
#include "runtime/binding.h"
#include "runtime/run.h"

static void give_shape(rp_session *session, size_t index, rp_shape shape)
{
    session->inputs[index].tensor = NULL;
    session->inputs[index].is_shape_only = true;
    rp_session_set_shape(session, index, &shape);
}

static rp_status take_shape(rp_session *session, const rp_input_shape *given)
{
    size_t index;
    RP_TRY(rp_session_find_input(session, given->name, &index));
    const rp_port *port = &session->model->inputs[index];
    rp_tensor *checked;
    rp_status status = rp_tensor_create_bare(port->dtype, given->rank, given->shape, &checked);
    if (status != RP_OK)
        return rp_fail_within(status, "input '%s'", port->name);
    give_shape(session, index, checked->shape);
    rp_tensor_release(checked);
    return rp_model_check_input(session->model, index, port->dtype, &session->input_shapes[index]);
}

static rp_status take_shapes(rp_session *session, const rp_input_shape *shapes, size_t count)
{
    for (size_t i = 0; i < count; i++)
        RP_TRY(take_shape(session, &shapes[i]));
    for (size_t i = 0; i < session->model->info.input_count; i++) {
        const rp_slot *slot = &session->inputs[i];
        const rp_port *port = &session->model->inputs[i];
        if (slot->tensor || slot->is_state || slot->is_shape_only || port->is_optional)
            continue;
        if (!rp_port_is_fixed(port))
            return rp_fail(RP_ERROR_ARGUMENT,
                           "expected a shape or a tensor for input '%s', got neither", port->name);
        give_shape(session, i, rp_port_shape(port));
    }
    return RP_OK;
}

static rp_status plan(rp_session *session)
{
    rp_status status = rp_run_for_caller(&(rp_run){session, .only_plans = true});
    for (size_t i = 0; status == RP_ERROR_ARGUMENT && i < rp_model_bindable_count(session->model);
         i++) {
        if (session->inputs[i].was_missed) {
            rp_log(RP_LOG_INFO, "the rest of the plan depends on the data of input '%s'",
                   session->model->inputs[i].name);
            return RP_OK;
        }
    }
    return status;
}

rp_status rp_session_prepare(rp_session *session, const rp_input_shape *shapes, size_t count)
{
    if (!session || (count && !shapes))
        return rp_fail(RP_ERROR_ARGUMENT, "%s is NULL", session ? "shapes" : "session");
    rp_session_take_back(session);
    // Plans point to the session's slots, so those are changed where they are, and then put back.
    size_t input_count = rp_model_bindable_count(session->model);
    rp_slot *bound = rp_alloc(input_count, sizeof *bound);
    if (!bound)
        return RP_ERROR_MEMORY;
    memcpy(bound, session->inputs, input_count * sizeof *bound);

    rp_status status = take_shapes(session, shapes, count);
    if (status == RP_OK)
        status = plan(session);

    for (size_t i = 0; i < input_count; i++) {
        session->inputs[i] = bound[i];
        if (bound[i].tensor && !bound[i].is_state)
            rp_session_set_shape(session, i, &bound[i].tensor->shape);
        else if (session->model->inputs[i].is_optional && !bound[i].is_state)
            rp_session_set_shape(session, i, &RP_NO_VALUE_SHAPE);
    }
    rp_free(bound);
    return status;
}
