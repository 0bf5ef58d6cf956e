#include "runtime/binding.h"

#include "base/numbers.h"
#include "base/tensor.h"
#include "model/model.h"
#include "redpoll/buffer.h"
#include "runtime/session_state.h"

static void replace_tensor(rp_tensor **place, rp_tensor *tensor)
{
    rp_tensor_retain(tensor);
    rp_tensor_release(*place);
    *place = tensor;
}

static void bind_input(rp_session *session, size_t index, rp_tensor *tensor)
{
    if (tensor)
        rp_session_set_shape(session, index, &tensor->shape);
    else if (session->model->inputs[index].is_optional)
        rp_session_set_shape(session, index, &RP_NO_VALUE_SHAPE);
    replace_tensor(&session->inputs[index].tensor, tensor);
}

static void bind_output(rp_session *session, size_t index, rp_tensor *tensor)
{
    if (session->outputs[index].tensor == session->bound_outputs[index])
        session->outputs[index].tensor = NULL;
    replace_tensor(&session->bound_outputs[index], tensor);
}

rp_status rp_session_set_input(rp_session *session, const char *name, rp_tensor *tensor)
{
    if (!session)
        return rp_fail(RP_ERROR_ARGUMENT, "session is NULL");
    size_t index;
    RP_TRY(rp_session_find_input(session, name, &index));
    const rp_port *port = &session->model->inputs[index];
    if (session->inputs[index].is_state)
        return rp_fail(
            RP_ERROR_ARGUMENT,
            "input '%s' is the session's state, so it is not fed: write the state instead",
            port->name);
    if (tensor)
        RP_TRY(rp_model_check_input(session->model, index, tensor->dtype, &tensor->shape));
    if (session->has_bindings_aside)
        replace_tensor(&session->bindings_aside[index], tensor);
    else
        bind_input(session, index, tensor);
    return RP_OK;
}

rp_status rp_session_bind_like(rp_session *trial, const rp_session *session)
{
    for (size_t i = 0; i < rp_model_bindable_count(session->model); i++) {
        const rp_slot *slot = &session->inputs[i];
        const rp_port *port = &session->model->inputs[i];
        const rp_shape *shape = &session->input_shapes[i];
        rp_session_set_shape(trial, i, shape);
        if (slot->is_state)
            continue;
        rp_tensor **copy = &trial->inputs[i].tensor;
        replace_tensor(copy, NULL);
        if (rp_session_lacks_value(session, i))
            continue;
        RP_TRY(rp_tensor_create(port->dtype, (size_t)shape->rank, shape->dims, copy));
        if (slot->tensor)
            RP_TRY(rp_tensor_read(slot->tensor, 0, (*copy)->data, (*copy)->byte_size));
    }
    trial->is_frozen = true;
    return rp_session_copy_states(trial, session);
}

uint64_t rp_session_input_bytes(const rp_session *session)
{
    uint64_t bytes = 0;
    for (size_t i = 0; i < rp_model_bindable_count(session->model); i++) {
        if (!rp_session_lacks_value(session, i))
            bytes += (uint64_t)rp_shape_count(&session->input_shapes[i]) *
                     rp_dtype_size(session->model->inputs[i].dtype);
    }
    return bytes;
}

rp_status rp_session_set_output(rp_session *session, size_t index, rp_tensor *tensor)
{
    if (!session)
        return rp_fail(RP_ERROR_ARGUMENT, "session is NULL");
    if (index >= session->info.output_count)
        return rp_fail(RP_ERROR_ARGUMENT, "there is no output %zu: the session has %zu", index,
                       session->info.output_count);
    if (session->has_bindings_aside)
        replace_tensor(&session->bindings_aside[rp_model_bindable_count(session->model) + index],
                       tensor);
    else
        bind_output(session, index, tensor);
    return RP_OK;
}

void rp_session_bind_all(rp_session *session, rp_tensor *const *tensors)
{
    size_t input_count = rp_model_bindable_count(session->model);
    for (size_t i = 0; i < input_count; i++) {
        if (!session->inputs[i].is_state)
            bind_input(session, i, tensors ? tensors[i] : NULL);
    }
    for (size_t i = 0; i < session->info.output_count; i++) {
        bind_output(session, i, tensors ? tensors[input_count + i] : NULL);
        session->outputs[i].tensor = NULL;
    }
}

rp_status rp_session_set_bindings_aside(rp_session *session)
{
    if (session->has_bindings_aside)
        return RP_OK;
    size_t input_count = rp_model_bindable_count(session->model);
    if (!session->bindings_aside)
        session->bindings_aside = rp_pool_alloc(
            &session->pool, input_count + session->info.output_count, sizeof(rp_tensor *));
    if (!session->bindings_aside)
        return RP_ERROR_MEMORY;
    for (size_t i = 0; i < input_count; i++) {
        if (!session->inputs[i].is_state)
            session->bindings_aside[i] = rp_tensor_retain(session->inputs[i].tensor);
    }
    for (size_t i = 0; i < session->info.output_count; i++)
        session->bindings_aside[input_count + i] = rp_tensor_retain(session->bound_outputs[i]);
    rp_session_bind_all(session, NULL);
    session->has_bindings_aside = true;
    return RP_OK;
}

void rp_session_take_back(rp_session *session)
{
    rp_session_await_submitted(session);
    if (!session->has_bindings_aside)
        return;
    rp_session_bind_all(session, session->bindings_aside);
    for (size_t i = 0; i < rp_model_bindable_count(session->model) + session->info.output_count;
         i++)
        replace_tensor(&session->bindings_aside[i], NULL);
    session->has_bindings_aside = false;
}

static rp_status check_bound_output(const rp_session *session, size_t index,
                                    const rp_stage_output *output)
{
    const char *name = session->output_names[index];
    const rp_tensor *tensor = session->bound_outputs[index];
    if (tensor->dtype != output->dtype || !rp_shape_equal(&tensor->shape, &output->shape))
        return rp_fail(RP_ERROR_ARGUMENT, "output '%s': expected a tensor of %s %s, got %s %s",
                       name, rp_dtype_name(output->dtype), rp_shape_text(&output->shape).text,
                       rp_dtype_name(tensor->dtype), rp_shape_text(&tensor->shape).text);

    for (size_t i = 0; i < index; i++) {
        if (session->bound_outputs[i] && rp_tensors_share_memory(tensor, session->bound_outputs[i]))
            return rp_fail(RP_ERROR_ARGUMENT, "outputs '%s' and '%s' share memory",
                           session->output_names[i], name);
    }
    return RP_OK;
}

static bool is_an_input(const rp_session *session, const rp_tensor *tensor)
{
    for (size_t i = 0; i < rp_model_bindable_count(session->model); i++) {
        if (session->inputs[i].tensor && rp_tensors_share_memory(tensor, session->inputs[i].tensor))
            return true;
    }
    return false;
}

static rp_status fail_unbound(const rp_session *session, size_t input)
{
    return rp_fail(RP_ERROR_ARGUMENT, "expected a tensor for input '%s', got none",
                   session->model->inputs[input].name);
}

rp_status rp_session_check_inputs(const rp_session *session)
{
    for (size_t i = 0; i < session->model->info.input_count; i++) {
        const rp_slot *slot = &session->inputs[i];
        if (!slot->tensor && !slot->is_state && !slot->is_shape_only &&
            !session->model->inputs[i].is_optional)
            return fail_unbound(session, i);
    }
    return RP_OK;
}

rp_status rp_session_check_inputs_aside(const rp_session *session)
{
    for (size_t i = 0; i < session->model->info.input_count; i++) {
        if (!session->bindings_aside[i] && !session->inputs[i].is_state &&
            !session->model->inputs[i].is_optional)
            return fail_unbound(session, i);
    }
    return RP_OK;
}

static bool overwrites_input(const rp_session *session, bool only_on_device)
{
    for (size_t i = 0; i < session->info.output_count; i++) {
        const rp_tensor *bound = session->bound_outputs[i];
        if (bound && (bound->buffer || !only_on_device) && is_an_input(session, bound))
            return true;
    }
    return false;
}

bool rp_session_overwrites_input(const rp_session *session)
{
    return overwrites_input(session, false);
}

bool rp_session_overwrites_device_input(const rp_session *session)
{
    return overwrites_input(session, true);
}

bool rp_session_has_device_tensors(const rp_session *session)
{
    bool has_any = false;
    for (size_t i = 0; i < rp_model_bindable_count(session->model); i++) {
        const rp_slot *slot = &session->inputs[i];
        has_any |= !slot->is_state && slot->tensor && slot->tensor->buffer;
    }
    for (size_t i = 0; i < session->info.output_count; i++)
        has_any |= session->bound_outputs[i] && session->bound_outputs[i]->buffer;
    return has_any;
}

static bool is_with_caller(const rp_own_output *own)
{
    return own->tensor && rp_refcount_is_shared(&own->tensor->refs);
}

// Gives one of the session's own tensors for an output, such that the caller has no reference to
// it.
static rp_status spare_tensor_of(rp_session *session, size_t index, const rp_stage_output *output,
                                 rp_tensor **out_tensor)
{
    rp_own_output *own = &session->own_outputs[RP_OWN_OUTPUTS * index];
    int count = session->has_bindings_aside ? RP_OWN_OUTPUTS : RP_OWN_OUTPUTS_WHEN_BLOCKING;
    for (int i = 1; i < count && is_with_caller(own); i++)
        own++;
    size_t size = (size_t)rp_shape_count(&output->shape) * rp_dtype_size(output->dtype);
    if (!own->tensor || is_with_caller(own) || own->capacity < size) {
        bool grows = own->tensor && !is_with_caller(own);
        int64_t capacity = (int64_t)(grows ? rp_with_room_to_grow(size) : size);
        replace_tensor(&own->tensor, NULL);
        own->capacity = 0;
        RP_TRY(rp_tensor_create(RP_UINT8, 1, &capacity, &own->tensor));
        own->capacity = (size_t)capacity;
    }
    own->tensor->dtype = output->dtype;
    own->tensor->shape = output->shape;
    own->tensor->byte_size = size;
    *out_tensor = own->tensor;
    return RP_OK;
}

rp_status rp_session_choose_outputs(rp_session *session, rp_stage *stage)
{
    for (size_t i = 0; i < session->info.output_count; i++) {
        rp_tensor *bound = session->outputs[i].tensor = session->bound_outputs[i];
        if (bound)
            RP_TRY(check_bound_output(session, i, &stage->outputs[i]));
        if (!bound || (is_an_input(session, bound) && !rp_stage_reads_first(stage)))
            RP_TRY(spare_tensor_of(session, i, &stage->outputs[i], &session->outputs[i].tensor));
    }
    return RP_OK;
}

rp_status rp_session_deliver_outputs(rp_session *session)
{
    for (size_t i = 0; i < session->info.output_count; i++) {
        rp_tensor *bound = session->bound_outputs[i];
        if (!bound || bound == session->outputs[i].tensor)
            continue;
        RP_TRY(rp_tensor_write(bound, 0, session->outputs[i].tensor->data, bound->byte_size));
        session->outputs[i].tensor = bound;
    }
    return RP_OK;
}
