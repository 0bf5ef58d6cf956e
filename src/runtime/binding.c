#include "runtime/binding.h"

#include <stdio.h>
#include <string.h>

#include "base/tensor.h"
#include "model/model.h"
#include "redpoll/buffer.h"

typedef struct text {
    char characters[RP_MESSAGE_CAPACITY / 4];
} text;

static void append(text *to, const char *separator, const char *word)
{
    size_t length = strlen(to->characters);
    snprintf(to->characters + length, sizeof to->characters - length, "%s%s",
             length ? separator : "", word);
}

static text describe_shape(const rp_port *port)
{
    text shape = {""};
    for (size_t axis = 0; axis < port->rank; axis++) {
        const char *symbol = port->dim_names[axis] ? port->dim_names[axis] : "?";
        rp_shape_string number = rp_shape_text(&RP_SHAPE(port->shape[axis]));
        append(&shape, ", ", port->shape[axis] < 0 ? symbol : number.text);
    }
    return shape;
}

static rp_status check_input(const rp_port *port, const rp_tensor *tensor)
{
    if (tensor->dtype != port->dtype)
        return rp_fail(RP_ERROR_ARGUMENT, "input '%s': expected the type %s, got %s", port->name,
                       rp_dtype_name(port->dtype), rp_dtype_name(tensor->dtype));

    rp_port given = {.rank = (size_t)tensor->shape.rank};
    memcpy(given.shape, tensor->shape.dims, sizeof given.shape);
    bool fits = given.rank == port->rank;
    for (size_t axis = 0; fits && axis < port->rank; axis++)
        fits = port->shape[axis] < 0 || port->shape[axis] == given.shape[axis];
    if (port->has_shape && !fits)
        return rp_fail(RP_ERROR_ARGUMENT, "input '%s': expected the shape [%s], got [%s]",
                       port->name, describe_shape(port).characters,
                       describe_shape(&given).characters);
    return RP_OK;
}

static void replace_tensor(rp_tensor **place, rp_tensor *tensor)
{
    rp_tensor_retain(tensor);
    rp_tensor_release(*place);
    *place = tensor;
}

rp_status rp_session_set_input(rp_session *session, const char *name, rp_tensor *tensor)
{
    if (!session)
        return rp_fail(RP_ERROR_ARGUMENT, "session is NULL");
    size_t index;
    RP_TRY(rp_model_find_input(session->model, name, &index));
    if (tensor)
        RP_TRY(check_input(&session->model->inputs[index], tensor));
    replace_tensor(&session->inputs[index].tensor, tensor);
    return RP_OK;
}

rp_status rp_session_set_output(rp_session *session, size_t index, rp_tensor *tensor)
{
    if (!session)
        return rp_fail(RP_ERROR_ARGUMENT, "session is NULL");
    if (index >= session->info.output_count)
        return rp_fail(RP_ERROR_ARGUMENT, "there is no output %zu: the session has %zu", index,
                       session->info.output_count);
    if (session->outputs[index].tensor == session->bound_outputs[index])
        session->outputs[index].tensor = NULL;
    replace_tensor(&session->bound_outputs[index], tensor);
    return RP_OK;
}

static bool share_memory(const rp_tensor *a, const rp_tensor *b)
{
    uintptr_t a_start = (uintptr_t)a->data;
    uintptr_t b_start = (uintptr_t)b->data;
    return a == b || (a_start && b_start && a_start < b_start + b->byte_size &&
                      b_start < a_start + a->byte_size);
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
        if (session->bound_outputs[i] && share_memory(tensor, session->bound_outputs[i]))
            return rp_fail(RP_ERROR_ARGUMENT, "outputs '%s' and '%s' share memory",
                           session->output_names[i], name);
    }
    return RP_OK;
}

static bool is_an_input(const rp_session *session, const rp_tensor *tensor)
{
    for (size_t i = 0; i < session->model->info.input_count; i++) {
        if (share_memory(tensor, session->inputs[i].tensor))
            return true;
    }
    return false;
}

rp_status rp_session_check_inputs(const rp_session *session)
{
    for (size_t i = 0; i < session->model->info.input_count; i++) {
        if (!session->inputs[i].tensor)
            return rp_fail(RP_ERROR_ARGUMENT, "expected a tensor for input '%s', got none",
                           session->model->inputs[i].name);
    }
    return RP_OK;
}

static bool carries_state(const rp_session *session, bool only_on_device)
{
    for (size_t i = 0; i < session->info.output_count; i++) {
        const rp_tensor *bound = session->bound_outputs[i];
        if (bound && (bound->buffer || !only_on_device) && is_an_input(session, bound))
            return true;
    }
    return false;
}

bool rp_session_carries_state(const rp_session *session)
{
    return carries_state(session, false);
}

bool rp_session_carries_state_on_device(const rp_session *session)
{
    return carries_state(session, true);
}

bool rp_session_has_device_tensors(const rp_session *session)
{
    bool has_any = false;
    for (size_t i = 0; i < session->model->info.input_count; i++)
        has_any |= session->inputs[i].tensor->buffer != NULL;
    for (size_t i = 0; i < session->info.output_count; i++)
        has_any |= session->bound_outputs[i] && session->bound_outputs[i]->buffer;
    return has_any;
}

// Gives one of the stage's tensors for an output, such that the caller has no reference to it.
static rp_status spare_tensor_of(rp_stage_output *output, rp_tensor **out_tensor)
{
    rp_tensor **tensor = &output->tensors[0];
    if (*tensor && rp_refcount_is_shared(&(*tensor)->refs))
        tensor++;
    if (*tensor && rp_refcount_is_shared(&(*tensor)->refs))
        replace_tensor(tensor, NULL);
    if (!*tensor)
        RP_TRY(rp_tensor_create(output->dtype, (size_t)output->shape.rank, output->shape.dims,
                                tensor));
    *out_tensor = *tensor;
    return RP_OK;
}

rp_status rp_session_choose_outputs(rp_session *session, rp_stage *stage)
{
    for (size_t i = 0; i < stage->output_count; i++) {
        rp_tensor *bound = session->outputs[i].tensor = session->bound_outputs[i];
        if (bound)
            RP_TRY(check_bound_output(session, i, &stage->outputs[i]));
        if (!bound || (is_an_input(session, bound) && !rp_stage_reads_first(stage)))
            RP_TRY(spare_tensor_of(&stage->outputs[i], &session->outputs[i].tensor));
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
