// The public calls on a session's state.
#include <string.h>

#include "base/spelling.h"
#include "base/tensor.h"
#include "redpoll/buffer.h"
#include "redpoll/state.h"
#include "runtime/session_state.h"

// Returns what follows `prefix` in `name`, or NULL if the name does not start with it.
static const char *after(const char *name, const char *prefix)
{
    return strncmp(name, prefix, strlen(prefix)) == 0 ? name + strlen(prefix) : NULL;
}

// Returns the name of the tensor that is an input's next value, or NULL if the input is no cache.
static const char *find_present(const rp_model *model, const char *input)
{
    const char *rest = after(input, "past"), *short_rest = after(input, "past_key_values");
    for (size_t i = 0; rest && i < model->info.output_count; i++) {
        const char *name = model->outputs[i].name, *other = after(name, "present");
        if (other && (strcmp(other, rest) == 0 || (short_rest && strcmp(other, short_rest) == 0)))
            return name;
    }
    return rest && (strstr(rest, "encoder") || strstr(rest, "cross")) ? input : NULL;
}

bool rp_model_get_cache_pair(const rp_model *model, size_t index, rp_state_pair *out_pair)
{
    for (size_t i = 0; i < model->info.input_count; i++) {
        const char *input = model->inputs[i].name, *output = find_present(model, input);
        if (output && index-- == 0) {
            *out_pair = (rp_state_pair){input, output};
            return true;
        }
    }
    return false;
}

const rp_port *rp_session_get_state(const rp_session *session, size_t index)
{
    return index < session->state_count ? session->states[index].port : NULL;
}

static rp_session_state *find_state(const rp_session *session, const char *name)
{
    for (size_t i = 0; i < session->state_count; i++) {
        if (strcmp(session->states[i].port->name, name) == 0)
            return &session->states[i];
    }
    return NULL;
}

// Returns NULL, with the message set, if there is no such state.
static rp_session_state *expect_state(const rp_session *session, const char *name)
{
    if (!session || !name) {
        rp_error_set("%s is NULL", session ? "name" : "session");
        return NULL;
    }
    rp_session_await_submitted(session);
    rp_session_state *entry = find_state(session, name);
    const char *best = NULL;
    for (size_t i = 0; !entry && i < session->state_count; i++)
        best = rp_suggest(name, best, session->states[i].port->name);
    if (!entry)
        rp_error_set("the session has no state '%s'%s", name, rp_did_you_mean(best).text);
    return entry;
}

rp_status rp_session_reset(rp_session *session)
{
    if (!session)
        return rp_fail(RP_ERROR_ARGUMENT, "session is NULL");
    rp_session_await_submitted(session);
    for (size_t i = 0; i < session->state_count; i++)
        session->states[i].state->phase = RP_STATE_IS_UNSET;
    session->run_count = 0;
    session->repeats_draws = false;
    return RP_OK;
}

rp_status rp_session_read_state(rp_session *session, const char *name, rp_tensor **out_tensor)
{
    if (!out_tensor)
        return rp_fail(RP_ERROR_ARGUMENT, "out_tensor is NULL");
    *out_tensor = NULL;
    const rp_session_state *entry = expect_state(session, name);
    if (!entry)
        return RP_ERROR_ARGUMENT;
    RP_TRY(rp_session_state_fetch(entry));
    return rp_state_read(entry->state, out_tensor);
}

rp_status rp_session_write_state(rp_session *session, const char *name, rp_tensor *tensor)
{
    const rp_session_state *entry = expect_state(session, name);
    if (!entry)
        return RP_ERROR_ARGUMENT;
    if (!tensor)
        return rp_fail(RP_ERROR_ARGUMENT, "tensor is NULL");
    RP_TRY(rp_port_check(entry->port, "state", tensor->dtype, &tensor->shape));
    if (!tensor->buffer)
        return rp_state_write(entry->state, tensor);

    rp_tensor *value;
    RP_TRY(rp_tensor_create(tensor->dtype, (size_t)tensor->shape.rank, tensor->shape.dims, &value));
    rp_status status = rp_tensor_read(tensor, 0, value->data, value->byte_size);
    if (status == RP_OK)
        status = rp_state_write(entry->state, value);
    rp_tensor_release(value);
    return status;
}

rp_status rp_session_set_frozen(rp_session *session, bool is_frozen)
{
    if (!session)
        return rp_fail(RP_ERROR_ARGUMENT, "session is NULL");
    rp_session_await_submitted(session);
    session->is_frozen = is_frozen;
    return RP_OK;
}

static bool are_alike(const rp_port *a, const rp_port *b)
{
    return a->dtype == b->dtype && a->has_shape == b->has_shape && a->rank == b->rank &&
           memcmp(a->shape, b->shape, a->rank * sizeof *a->shape) == 0;
}

rp_status rp_session_share_state(rp_session *session, rp_session *source)
{
    if (!session || !source)
        return rp_fail(RP_ERROR_ARGUMENT, "%s is NULL", session ? "source" : "session");
    rp_session_await_submitted(session);
    rp_session_await_submitted(source);
    bool has_any = false;
    for (size_t i = 0; i < session->state_count; i++) {
        const rp_port *port = session->states[i].port;
        const rp_session_state *other = find_state(source, port->name);
        if (other && !are_alike(port, other->port))
            return rp_fail(RP_ERROR_ARGUMENT,
                           "the two sessions give state '%s' different types or shapes",
                           port->name);
        has_any |= other != NULL;
    }
    if (!has_any)
        return rp_fail(RP_ERROR_ARGUMENT, "the two sessions have no state of the same name");

    for (size_t i = 0; i < session->state_count; i++) {
        rp_session_state *entry = &session->states[i];
        const rp_session_state *other = find_state(source, entry->port->name);
        if (other) {
            rp_refcount_add(&other->state->refs);
            rp_state_release(entry->state);
            entry->state = other->state;
        }
    }
    return RP_OK;
}
