// The shape of the zeros that a paired input starts as, where the model leaves it open.
//
// An open dimension is either tied to the other inputs, as a batch is, or is a past that grows from
// nothing. The file's symbols suggest which, and the shape of the next value must then bear it out.
#ifndef RP_RUNTIME_INITIAL_SHAPE_H
#define RP_RUNTIME_INITIAL_SHAPE_H

#include "runtime/session.h"

// Chooses the shape for the inputs at hand, or fails and asks for the state to be written.
rp_status rp_initial_shape_choose(const rp_session *session, const rp_session_state *entry,
                                  rp_shape *out_shape);

// Fails unless `next` keeps each dimension that was tied, and grows each that started empty.
rp_status rp_initial_shape_confirm(const rp_session *session, const rp_session_state *entry,
                                   const rp_shape *next);

#endif
