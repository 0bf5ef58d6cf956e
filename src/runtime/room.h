// Room for the states that grow, so that a run lengthens them in place.
//
// Where the importer proves that it changes nothing, a decoder's caches and its mask are also
// *padded*: a plan takes all their room as the input. Every token then has the same shapes, and
// replays one plan, until the room is doubled.
#ifndef RP_RUNTIME_ROOM_H
#define RP_RUNTIME_ROOM_H

#include "runtime/session.h"

// Asks the importer what may be padded. The states have been declared.
rp_status rp_room_find_padding(rp_session *session);

// Gives room to the states that need it, pads the mask, and sets `input_rooms`. The states have
// been lent to their slots.
rp_status rp_room_make(rp_session *session);

// Gives the shape that a state has after a plan, without any padding.
rp_status rp_room_next_shape(const rp_session *session, const rp_session_state *entry,
                             const rp_stage_output *next, rp_shape *out_shape);

#endif
