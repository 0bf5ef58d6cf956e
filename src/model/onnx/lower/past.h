// What the attention operators share: their past keys and values, and their tables of angles.
#ifndef RP_MODEL_ONNX_LOWER_PAST_H
#define RP_MODEL_ONNX_LOWER_PAST_H

#include "model/onnx/lower/call.h"

// Returns the input `past` followed by `more`, or only `more` if that input is left out. If the
// past is a state, the result is in its stored form, and may be in its buffer.
rp_view rp_onnx_after_past(rp_onnx_call *c, size_t past, rp_view more, int axis);

// Returns the angles for rp_rotate(), from an input of cosines and the next, of sines. `positions`
// is [batch or 1, length] and names their rows. If it is absent, they are [batch, length, pairs].
rp_view rp_onnx_angles(rp_onnx_call *c, size_t cosines, rp_view positions);

// Starts a key for rp_onnx_shared(), from the name of what is shared and the views that decide it.
rp_hash rp_onnx_key_of(const char *name, const rp_view *views, size_t count);

#endif
