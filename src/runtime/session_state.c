#include "runtime/session_state.h"

#include "base/tensor.h"
#include "runtime/initial_shape.h"
#include "runtime/room.h"

static rp_status declare_pair(rp_session *session, const rp_state_pair *pair,
                              rp_session_state *entry)
{
    const rp_model *model = session->model;
    entry->input = (size_t)rp_port_find(model->inputs, model->info.input_count, pair->input);
    entry->port = &model->inputs[entry->input];
    if (session->inputs[entry->input].is_state)
        return rp_fail(RP_ERROR_ARGUMENT, "input '%s' is paired with two outputs", pair->input);

    ptrdiff_t index = rp_port_find(model->outputs, model->info.output_count, pair->output);
    entry->output_port = index < 0 ? NULL : &model->outputs[index];
    rp_dtype dtype = entry->port->dtype, other = index < 0 ? dtype : model->outputs[index].dtype;
    if (other != dtype && other != RP_DTYPE_UNKNOWN)
        return rp_fail(RP_ERROR_ARGUMENT, "output '%s' is %s, so it cannot feed '%s', which is %s",
                       pair->output, rp_dtype_name(other), pair->input, rp_dtype_name(dtype));
    return RP_OK;
}

rp_status rp_session_declare_states(rp_session *session)
{
    const rp_model *model = session->model;
    size_t pair_count = session->options.state_count, count = pair_count + model->variable_count;
    session->states = rp_pool_alloc(&session->pool, count, sizeof *session->states);
    if (!session->states)
        return RP_ERROR_MEMORY;
    session->state_count = count;
    for (size_t i = 0; i < count; i++) {
        rp_session_state *entry = &session->states[i];
        if (i < pair_count) {
            RP_TRY(declare_pair(session, &session->options.states[i], entry));
        } else {
            entry->variable = &model->variables[i - pair_count];
            entry->port = &entry->variable->port;
            entry->input = rp_model_bindable_count(model) + i - pair_count;
        }
        session->inputs[entry->input].is_state = true;
        if (!(entry->state = rp_state_create(entry->port->dtype)))
            return RP_ERROR_MEMORY;
    }
    return rp_room_find_padding(session);
}

static rp_status initialise(const rp_session_state *entry, const rp_shape *shape)
{
    rp_state *state = entry->state;
    if (state->phase == RP_STATE_IS_INITIAL && rp_shape_equal(&state->current.shape, shape))
        return RP_OK;
    rp_tensor *value;
    RP_TRY(rp_tensor_create(state->dtype, (size_t)shape->rank, shape->dims, &value));
    if (entry->variable && entry->variable->initialise)
        entry->variable->initialise(entry->variable, value->data);
    rp_status status = rp_state_write(state, value);
    rp_tensor_release(value);
    RP_TRY(status);
    state->phase = RP_STATE_IS_INITIAL;
    return RP_OK;
}

// Fails if the state is lost. Otherwise it has a value afterwards, unless its shape is open.
static rp_status refresh(const rp_session_state *entry)
{
    const rp_port *port = entry->port;
    rp_state_notice_loss(entry->state);
    if (entry->state->phase == RP_STATE_IS_LOST)
        return rp_fail(RP_ERROR_DEVICE_LOST,
                       "state '%s' was lost with its GPU: reset the session, or write the state",
                       port->name);
    if (entry->state->phase != RP_STATE_IS_UNSET || !rp_port_is_fixed(port))
        return RP_OK;
    rp_shape shape = rp_port_shape(port);
    return initialise(entry, &shape);
}

// Whether the state has a value that does not depend on the inputs of the next run.
static bool has_value(const rp_session_state *entry)
{
    return entry->state->phase == RP_STATE_IS_LIVE || rp_port_is_fixed(entry->port);
}

static rp_status lend(rp_session *session, const rp_session_state *entry)
{
    RP_TRY(refresh(entry));
    if (!has_value(entry) && entry->variable) {
        session->inputs[entry->input].tensor = NULL;
        rp_session_set_shape(session, entry->input, &RP_NO_VALUE_SHAPE);
        return RP_OK;
    }
    if (!has_value(entry)) {
        rp_shape shape;
        RP_TRY(rp_initial_shape_choose(session, entry, &shape));
        RP_TRY(initialise(entry, &shape));
    }
    session->inputs[entry->input].tensor = entry->state->current.bytes;
    rp_session_set_shape(session, entry->input, &entry->state->current.shape);
    return RP_OK;
}

rp_status rp_session_lend_states(rp_session *session)
{
    for (size_t i = 0; i < session->state_count; i++) {
        if (!session->inputs[session->states[i].input].is_shape_only)
            RP_TRY(lend(session, &session->states[i]));
    }
    return rp_room_make(session);
}

// Gives the back end in whose memory a state belongs for one plan, or NULL for the host. A GPU
// reaches host memory through its staging buffers, so the host serves a state that two devices use.
// Returns false if the plan does not use the state.
static bool find_home(const rp_plan_entry *last, const rp_slot *input, const rp_slot *output,
                      rp_backend **out_home)
{
    bool is_used = false;
    for (const rp_plan_entry *entry = last; entry->stage; entry = entry->parent) {
        for (size_t s = 0; s < entry->stage->segment_count; s++) {
            const rp_segment *segment = &entry->stage->segments[s];
            if (rp_segment_uses(segment, input) || rp_segment_uses(segment, output)) {
                *out_home = rp_home_with_user(*out_home, is_used, segment->backend);
                is_used = true;
            }
        }
    }
    return is_used;
}

static rp_status place(rp_session *session, size_t index, const rp_plan_entry *last)
{
    rp_session_state *entry = &session->states[index];
    rp_state *state = entry->state;
    rp_slot *input = &session->inputs[entry->input];
    rp_slot *output = &session->outputs[session->info.output_count + index];
    rp_stage_output *next = &last->stage->outputs[session->info.output_count + index];
    RP_TRY(rp_room_next_shape(session, entry, next, &entry->next_shape));
    if (next->dtype && (!next->is_placed || session->input_rooms[entry->input].is_padded))
        RP_TRY(
            rp_port_check(entry->port, "the next value of state", next->dtype, &entry->next_shape));
    if (!next->is_placed) {
        next->is_used = find_home(last, input, output, &next->home);
        next->is_placed = true;
    }
    if (input->is_shape_only)
        return RP_OK;
    if (!entry->variable && !has_value(entry))
        RP_TRY(rp_initial_shape_confirm(session, entry, &entry->next_shape));
    state->axis = next->axis;
    state->grows =
        next->added && next->shape.dims[next->axis] > state->current.shape.dims[next->axis];

    if (input->tensor && next->is_used) {
        RP_TRY(rp_state_move(state, next->home));
        input->tensor = state->current.bytes;
    }
    if (next->dtype && !next->is_in_place) {
        RP_TRY(rp_state_reserve(state, next->home, &next->shape));
        output->tensor = state->next.bytes;
    }
    return RP_OK;
}

rp_status rp_session_place_states(rp_session *session, const rp_plan_entry *last)
{
    for (size_t i = 0; i < session->state_count; i++)
        RP_TRY(place(session, i, last));
    return RP_OK;
}

void rp_session_commit_states(rp_session *session, const rp_stage *last)
{
    for (size_t i = 0; i < session->state_count; i++) {
        const rp_session_state *entry = &session->states[i];
        const rp_stage_output *next = &last->outputs[session->info.output_count + i];
        if (next->is_in_place)
            rp_state_commit_in_place(entry->state, &entry->next_shape);
        else if (next->dtype)
            rp_state_commit(entry->state);
    }
}

rp_status rp_session_blame_states(const rp_session *session, rp_status status)
{
    for (size_t i = 0; i < session->options.state_count; i++) {
        const rp_session_state *entry = &session->states[i];
        if (!has_value(entry) && entry->state->phase == RP_STATE_IS_INITIAL)
            return rp_fail(
                status, "%s (state '%s' started as zeros of shape %s: write it to choose another)",
                rp_last_error(), entry->port->name,
                rp_shape_text(&entry->state->current.shape).text);
    }
    return status;
}

rp_status rp_session_copy_states(rp_session *session, const rp_session *source)
{
    for (size_t i = 0; i < source->state_count; i++) {
        session->states[i].state->phase = RP_STATE_IS_UNSET;
        if (source->states[i].state->phase != RP_STATE_IS_LIVE)
            continue;
        rp_tensor *value;
        RP_TRY(rp_state_read(source->states[i].state, &value));
        rp_status status = rp_state_write(session->states[i].state, value);
        rp_tensor_release(value);
        RP_TRY(status);
    }
    return RP_OK;
}

rp_status rp_session_state_fetch(const rp_session_state *entry)
{
    RP_TRY(refresh(entry));
    return has_value(entry)
               ? RP_OK
               : rp_fail(RP_ERROR_ARGUMENT, "state '%s' has no value yet, since its shape is open",
                         entry->port->name);
}
