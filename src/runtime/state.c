#include "runtime/state.h"

#include <string.h>

#include "base/error.h"
#include "base/memory.h"
#include "base/numbers.h"
#include "base/tensor.h"
#include "device/device.h"
#include "redpoll/buffer.h"
#include "runtime/devices.h"

rp_state *rp_state_create(rp_dtype dtype)
{
    rp_state *state = rp_alloc(1, sizeof *state);
    if (state) {
        rp_refcount_init(&state->refs);
        state->dtype = dtype;
    }
    return state;
}

static void replace_bytes(rp_state_buffer *buffer, rp_tensor *bytes)
{
    rp_tensor_release(buffer->bytes);
    buffer->bytes = bytes;
}

void rp_state_release(rp_state *state)
{
    if (!state || !rp_refcount_drop(&state->refs))
        return;
    rp_tensor_release(state->current.bytes);
    rp_tensor_release(state->next.bytes);
    rp_free(state);
}

static bool is_lost(const rp_state_buffer *buffer)
{
    return buffer->bytes && buffer->bytes->buffer &&
           rp_device_check_alive(rp_tensor_device(buffer->bytes)) != RP_OK;
}

void rp_state_notice_loss(rp_state *state)
{
    if (is_lost(&state->next))
        replace_bytes(&state->next, NULL);
    if (is_lost(&state->current)) {
        replace_bytes(&state->current, NULL);
        state->phase = state->phase == RP_STATE_IS_LIVE ? RP_STATE_IS_LOST : RP_STATE_IS_UNSET;
    }
}

static size_t size_of(const rp_state *state, const rp_shape *shape)
{
    return (size_t)rp_shape_count(shape) * rp_dtype_size(state->dtype);
}

static bool is_at(const rp_state_buffer *buffer, const rp_backend *home)
{
    return buffer->bytes && rp_tensor_device(buffer->bytes) == (home ? home->gpu : NULL);
}

// Reads the current buffer, room and all.
static rp_status read_buffer(const rp_state *state, rp_tensor **out_tensor)
{
    const rp_shape *room = &state->current.room;
    RP_TRY(rp_tensor_create(state->dtype, (size_t)room->rank, room->dims, out_tensor));
    rp_status status =
        rp_tensor_read(state->current.bytes, 0, (*out_tensor)->data, (*out_tensor)->byte_size);
    if (status != RP_OK) {
        rp_tensor_release(*out_tensor);
        *out_tensor = NULL;
    }
    return status;
}

// Copies a tensor to a new one that is longer or shorter along an axis. Takes over `*tensor`.
static rp_status resize(rp_tensor **tensor, int axis, int64_t length)
{
    rp_tensor *old = *tensor;
    rp_shape shape = old->shape;
    shape.dims[axis] = length;
    rp_status status = rp_tensor_create(old->dtype, (size_t)shape.rank, shape.dims, tensor);
    if (status == RP_OK && old->byte_size && (*tensor)->byte_size) {
        size_t runs = (size_t)rp_shape_product(&shape, 0, axis);
        size_t from = old->byte_size / runs, to = (*tensor)->byte_size / runs;
        for (size_t i = 0; i < runs; i++)
            memcpy((char *)(*tensor)->data + i * to, (const char *)old->data + i * from,
                   RP_MIN(from, to));
    }
    rp_tensor_release(old);
    return status;
}

rp_status rp_state_move(rp_state *state, rp_backend *home)
{
    rp_state_buffer *current = &state->current;
    if (is_at(current, home))
        return RP_OK;
    rp_tensor *value, *moved = NULL;
    RP_TRY(read_buffer(state, &value));
    rp_status status = rp_backend_allocate(home, value->byte_size, &moved);
    if (status == RP_OK)
        status = rp_backend_note(home, rp_tensor_write(moved, 0, value->data, value->byte_size));
    if (status == RP_OK)
        replace_bytes(current, moved);
    else
        rp_tensor_release(moved);
    rp_tensor_release(value);
    return status;
}

rp_status rp_state_reserve(rp_state *state, rp_backend *home, const rp_shape *shape)
{
    rp_state_buffer *next = &state->next;
    size_t size = size_of(state, shape);
    next->shape = next->room = *shape;
    if (is_at(next, home) && next->bytes->byte_size >= size)
        return RP_OK;
    // A state that has outgrown one buffer will probably go on growing, so it gets room to spare.
    if (is_at(next, home))
        size += size / 2;
    replace_bytes(next, NULL);
    return rp_backend_allocate(home, size, &next->bytes);
}

rp_status rp_state_write_next(rp_state *state, const rp_shape *shape, const void *data)
{
    rp_state_buffer *next = &state->next;
    size_t size = size_of(state, shape);
    next->shape = next->room = *shape;
    // Keeping the buffer keeps a GPU's recordings. If that GPU fails, the value waits on the host,
    // and the next run deals with the GPU.
    if (next->bytes && next->bytes->byte_size >= size &&
        rp_tensor_write(next->bytes, 0, data, size) == RP_OK)
        return RP_OK;
    RP_TRY(rp_state_reserve(state, NULL, shape));
    return rp_tensor_write(next->bytes, 0, data, size);
}

void rp_state_commit(rp_state *state)
{
    rp_state_buffer old = state->current;
    state->current = state->next;
    state->next = old;
    state->phase = RP_STATE_IS_LIVE;
}

void rp_state_commit_in_place(rp_state *state, const rp_shape *shape)
{
    state->current.shape = *shape;
    state->phase = RP_STATE_IS_LIVE;
}

rp_status rp_state_make_room(rp_state *state, int axis, int64_t length)
{
    rp_tensor *value;
    RP_TRY(rp_state_read(state, &value));
    RP_TRY(resize(&value, axis, length));
    rp_status status = rp_state_write_next(state, &value->shape, value->data);
    rp_tensor_release(value);
    RP_TRY(status);
    replace_bytes(&state->current, state->next.bytes);
    state->current.room = state->next.room;
    state->next.bytes = NULL;
    return RP_OK;
}

rp_status rp_state_write(rp_state *state, const rp_tensor *value)
{
    RP_TRY(rp_state_write_next(state, &value->shape, value->data));
    rp_state_commit(state);
    return RP_OK;
}

rp_status rp_state_read(const rp_state *state, rp_tensor **out_tensor)
{
    const rp_state_buffer *current = &state->current;
    RP_TRY(read_buffer(state, out_tensor));
    for (int axis = 0; axis < current->shape.rank; axis++) {
        if (current->shape.dims[axis] != current->room.dims[axis])
            RP_TRY(resize(out_tensor, axis, current->shape.dims[axis]));
    }
    return RP_OK;
}
