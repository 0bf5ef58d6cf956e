// ONNX has no atan2, so PyTorch's exporters spell it out:
//
//     angle = Atan(Div(y, x))
//     Where(Less(x, 0), Where(Greater(y, 0), Add(angle, pi), Sub(angle, pi)), angle)
//
// Taken literally, that is NaN at the origin, which a spectrum of silence reaches, and -pi on the
// negative x axis. The model was trained with atan2, so the pattern gets that meaning.
#ifndef RP_MODEL_ONNX_LOWER_ATAN2_H
#define RP_MODEL_ONNX_LOWER_ATAN2_H

#include "model/onnx/lower/call.h"

// Returns atan2(y, x) if the node is the outer Where of that pattern, and otherwise an absent view.
rp_view rp_onnx_lower_as_atan2(rp_onnx_call *c);

#endif
