#include "runtime/initial_shape.h"

#include <string.h>

// Returns the symbol of a dimension, or NULL. Some exporters write "?" for none.
static const char *symbol_of(const rp_port *port, size_t axis)
{
    const char *symbol = port && axis < port->rank ? port->dim_names[axis] : NULL;
    return symbol && *symbol && strcmp(symbol, "?") != 0 ? symbol : NULL;
}

// Returns the size that the caller's inputs give to a symbol, or -1.
static int64_t size_of_symbol(const rp_session *session, const char *symbol)
{
    for (size_t i = 0; symbol && i < session->model->info.input_count; i++) {
        const rp_port *port = &session->model->inputs[i];
        for (size_t axis = 0; !session->inputs[i].is_state && axis < port->rank; axis++) {
            const char *other = symbol_of(port, axis);
            if (other && !rp_session_lacks_value(session, i) && strcmp(other, symbol) == 0)
                return session->input_shapes[i].dims[axis];
        }
    }
    return -1;
}

// Returns the first dimension of the first of the caller's inputs that leaves it open, or -1.
static int64_t batch_size(const rp_session *session)
{
    for (size_t i = 0; i < session->model->info.input_count; i++) {
        const rp_port *port = &session->model->inputs[i];
        if (!session->inputs[i].is_state && !port->is_optional && port->rank > 0 &&
            port->shape[0] < 0)
            return session->input_shapes[i].dims[0];
    }
    return -1;
}

// Returns the size with which an open dimension starts, or -1 if nothing suggests one.
static int64_t initial_size(const rp_session *session, const rp_session_state *entry, size_t axis)
{
    const rp_port *port = entry->port;
    const char *symbol = symbol_of(port, axis), *next = symbol_of(entry->output_port, axis);
    int64_t size = size_of_symbol(session, symbol);
    if (size >= 0)
        return size;
    if (symbol)
        return next && strcmp(symbol, next) != 0 ? 0 : -1;
    size_t open_count = 0;
    for (size_t each = 0; each < port->rank; each++)
        open_count += port->shape[each] < 0;
    return open_count == 1 ? batch_size(session) : -1;
}

static rp_status ask_for_value(const rp_port *port)
{
    return rp_fail(RP_ERROR_ARGUMENT,
                   "the shape of state '%s' is open, and the inputs do not settle it: write the "
                   "state before the first run, and after each reset",
                   port->name);
}

rp_status rp_initial_shape_choose(const rp_session *session, const rp_session_state *entry,
                                  rp_shape *out_shape)
{
    const rp_port *port = entry->port;
    *out_shape = rp_port_shape(port);
    for (size_t axis = 0; axis < port->rank; axis++) {
        if (port->shape[axis] < 0 &&
            (out_shape->dims[axis] = initial_size(session, entry, axis)) < 0)
            return ask_for_value(port);
    }
    return port->has_shape ? RP_OK : ask_for_value(port);
}

rp_status rp_initial_shape_confirm(const rp_session *session, const rp_session_state *entry,
                                   const rp_shape *next)
{
    const rp_port *port = entry->port;
    const rp_shape *initial = &session->input_shapes[entry->input];
    for (size_t axis = 0; axis < port->rank; axis++) {
        bool has_changed = next->dims[axis] != initial->dims[axis];
        if (port->shape[axis] < 0 && has_changed != (initial->dims[axis] == 0))
            return ask_for_value(port);
    }
    return RP_OK;
}
