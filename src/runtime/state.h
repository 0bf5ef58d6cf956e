// One tensor that lasts from run to run, in the memory of the device that uses it.
//
// A state has two buffers. A run reads `current` and writes `next`, and the two change places once
// the run has succeeded. So nothing is copied, and a run that fails or is repeated has spoilt
// nothing. A buffer is only bytes, and may be larger than its value: the shape is kept apart from
// it, so that a state can change shape without new memory.
//
// A state that grows along an axis may have *room* to spare along it. A run then writes only there,
// and a success makes the shape longer. Such a state needs no second buffer.
#ifndef RP_RUNTIME_STATE_H
#define RP_RUNTIME_STATE_H

#include "backend/backend.h"
#include "base/refcount.h"
#include "base/shape.h"
#include "runtime/in_flight.h"

typedef enum rp_state_phase {
    RP_STATE_IS_UNSET,   // It is new or has been reset, and its initial value is not yet made.
    RP_STATE_IS_INITIAL, // It holds its initial value, which can be made again.
    RP_STATE_IS_LIVE,    // It holds what a run or the user wrote.
    RP_STATE_IS_LOST,    // It was live on a device that has been lost.
} rp_state_phase;

typedef struct rp_state_buffer {
    rp_tensor *bytes; // NULL until it is first needed.
    rp_shape shape;
    rp_shape room; // The bytes have this shape, which may be longer along one axis.
} rp_state_buffer;

typedef struct rp_state {
    rp_refcount refs; // Each session that shares the state has one.
    rp_in_flight in_flight;
    rp_dtype dtype;
    rp_state_phase phase;
    rp_state_buffer current, next;
    bool grows; // Whether a plan lengthens it along `axis`, and does so in place if there is room.
    int axis;
} rp_state;

// Returns a state that is unset, or NULL if memory runs out.
rp_state *rp_state_create(rp_dtype dtype);
// `state` may be NULL.
void rp_state_release(rp_state *state);

// If the state's device has been lost, lets go of its memory there and updates the phase.
void rp_state_notice_loss(rp_state *state);

// In these two, `home` is a back end with memory of its own, or NULL for the host. The first moves
// the current value there. The second makes room there for a next value of that shape.
rp_status rp_state_move(rp_state *state, rp_backend *home);
rp_status rp_state_reserve(rp_state *state, rp_backend *home, const rp_shape *shape);

// Lays the current value out with room for `length` along an axis, and zeros in the rest.
rp_status rp_state_make_room(rp_state *state, int axis, int64_t length);

// Makes a copy of host memory the next value.
rp_status rp_state_write_next(rp_state *state, const rp_shape *shape, const void *data);

// Makes the next value the current one, and the state live.
void rp_state_commit(rp_state *state);

// Gives the current value a shape within its room, and makes the state live.
void rp_state_commit_in_place(rp_state *state, const rp_shape *shape);

// Writes a host tensor as the next value, and commits it. A failure changes nothing.
rp_status rp_state_write(rp_state *state, const rp_tensor *value);

// Gives a copy of the current value in a new host tensor.
rp_status rp_state_read(const rp_state *state, rp_tensor **out_tensor);

#endif
