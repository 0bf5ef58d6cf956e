#include "runtime/room.h"

#include <inttypes.h>
#include <string.h>

#include "base/numbers.h"
#include "base/tensor.h"
#include "redpoll/buffer.h"

enum {
    TOKEN_AXIS = 2, // That of a padded cache.
    // A state starts with room for so many positions, unless that would take so many bytes.
    FIRST_LENGTH = 256,
    FIRST_BYTES = 1 << 21,
};

rp_status rp_room_find_padding(rp_session *session)
{
    const rp_importer *importer = session->model->importer;
    size_t count = session->options.state_count;
    if (!count || !importer->find_padding)
        return RP_OK;
    size_t *inputs = rp_pool_alloc(&session->pool, count, sizeof *inputs);
    bool *is_cache = rp_pool_alloc(&session->pool, count, sizeof *is_cache);
    if (!inputs || !is_cache)
        return RP_ERROR_MEMORY;
    for (size_t i = 0; i < count; i++)
        inputs[i] = session->states[i].input;
    rp_padding_query query = {session->output_names, session->info.output_count, inputs, count,
                              .is_padded = is_cache};
    RP_TRY(importer->find_padding(session->model, &query));
    if (query.can_pad)
        session->padded = (rp_padded_inputs){is_cache, query.mask};
    return RP_OK;
}

// Lengths are powers of two, so that a new stream meets the plans of the last.
static int64_t room_for(const rp_state *state, int axis, int64_t length)
{
    rp_shape one = state->current.shape;
    one.dims[axis] = 1;
    double bytes = (double)rp_shape_count(&one) * (double)rp_dtype_size(state->dtype);
    int64_t room = 1;
    while (room < length || (room < FIRST_LENGTH && bytes * (double)room < FIRST_BYTES))
        room *= 2;
    return room;
}

// Returns the length to which the mask and the caches are padded, or 0 if they are not. Shapes that
// the model would refuse are left as they are, so that the error speaks of them.
static int64_t padded_length(const rp_session *session)
{
    const rp_padded_inputs *padded = &session->padded;
    const rp_shape *mask = &session->input_shapes[padded->mask];
    if (!padded->is_cache || mask->rank != 2 || rp_shape_count(mask) == 0)
        return 0;
    const rp_state *first = NULL;
    for (size_t i = 0; i < session->options.state_count; i++) {
        const rp_state *state = session->states[i].state;
        if (!padded->is_cache[i])
            continue;
        first = first ? first : state;
        const rp_shape *shape = &state->current.shape;
        if (session->inputs[session->states[i].input].is_shape_only || shape->rank != 4 ||
            shape->dims[0] != mask->dims[0] ||
            shape->dims[TOKEN_AXIS] != first->current.shape.dims[TOKEN_AXIS])
            return 0;
    }
    if (!first)
        return 0;
    int64_t room = first->current.room.dims[TOKEN_AXIS];
    return mask->dims[1] <= room ? room : room_for(first, TOKEN_AXIS, mask->dims[1]);
}

static void set_room(rp_session *session, size_t input, const rp_shape *shape, bool is_padded)
{
    rp_input_room *room = &session->input_rooms[input];
    if (!rp_shape_equal(&room->shape, shape) || room->is_padded != is_padded) {
        *room = (rp_input_room){*shape, is_padded};
        session->has_shapes_key = false;
    }
}

// `padded` is the length to which the state is padded, or 0.
static rp_status give_room(rp_session *session, const rp_session_state *entry, int64_t padded)
{
    rp_state *state = entry->state;
    const rp_shape *shape = &state->current.shape, *room = &state->current.room;
    rp_slot *slot = &session->inputs[entry->input];
    if (slot->is_shape_only || !slot->tensor) {
        set_room(session, entry->input, &(rp_shape){0}, false);
        return RP_OK;
    }
    int axis = padded ? TOKEN_AXIS : state->axis;
    if (padded && room->dims[axis] != padded)
        RP_TRY(rp_state_make_room(state, axis, padded));
    else if (!padded && state->grows && axis < shape->rank && room->dims[axis] == shape->dims[axis])
        RP_TRY(rp_state_make_room(state, axis, room_for(state, axis, shape->dims[axis] + 1)));
    slot->tensor = state->current.bytes;
    set_room(session, entry->input, padded || !rp_shape_equal(room, shape) ? room : &(rp_shape){0},
             padded);
    return RP_OK;
}

static rp_status pad_mask(rp_session *session, int64_t length)
{
    size_t input = session->padded.mask;
    const rp_shape *given = &session->input_shapes[input];
    rp_shape shape = length ? RP_SHAPE(given->dims[0], length) : (rp_shape){0};
    set_room(session, input, &shape, length);
    rp_tensor *mask = session->inputs[input].tensor, **copy = &session->padded.slot.tensor;
    if (*copy && (!mask || !rp_shape_equal(&(*copy)->shape, &shape))) {
        rp_tensor_release(*copy);
        *copy = NULL;
    }
    if (!length || !mask)
        return RP_OK;
    if (!*copy)
        RP_TRY(rp_tensor_create(mask->dtype, 2, shape.dims, copy));
    size_t rows = (size_t)shape.dims[0], from = mask->byte_size / rows;
    memset((*copy)->data, 0, (*copy)->byte_size);
    for (size_t row = 0; row < rows; row++)
        RP_TRY(rp_tensor_read(mask, row * from,
                              (char *)(*copy)->data + row * ((*copy)->byte_size / rows), from));
    return RP_OK;
}

rp_status rp_room_make(rp_session *session)
{
    const bool *is_cache = session->padded.is_cache;
    int64_t length = padded_length(session);
    for (size_t i = 0; i < session->state_count; i++) {
        bool is_padded = is_cache && i < session->options.state_count && is_cache[i];
        RP_TRY(give_room(session, &session->states[i], is_padded ? length : 0));
    }
    return is_cache ? pad_mask(session, length) : RP_OK;
}

rp_status rp_room_next_shape(const rp_session *session, const rp_session_state *entry,
                             const rp_stage_output *next, rp_shape *out_shape)
{
    *out_shape = next->shape;
    if (!session->input_rooms[entry->input].is_padded)
        return RP_OK;
    int64_t past = session->input_shapes[entry->input].dims[TOKEN_AXIS];
    int64_t total = session->input_shapes[session->padded.mask].dims[1];
    if (total < next->added || total - next->added > past)
        return rp_fail(RP_ERROR_ARGUMENT,
                       "input '%s' has a length of %" PRId64 ", but there are %" PRId64
                       " past tokens and %" PRId64 " new ones",
                       session->model->inputs[session->padded.mask].name, total, past, next->added);
    out_shape->dims[TOKEN_AXIS] = RP_MAX(past, total);
    return RP_OK;
}
