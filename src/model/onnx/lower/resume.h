// Keeping the state of the main graph's lowering, and going on from it: see rp_resumption.
#ifndef RP_MODEL_ONNX_LOWER_RESUME_H
#define RP_MODEL_ONNX_LOWER_RESUME_H

#include "model/onnx/lower/call.h"

// Gives the lowering a resumption for the node at the frame's position. That takes over the run's
// pool, in which `is_needed` must lie. Errors go to the builder.
void rp_onnx_pause(const rp_onnx_frame *frame, const bool *is_needed);

// Puts a frame that has been entered where the lowering's resumption has it, just before the node.
// Returns the `is_needed` that was kept.
const bool *rp_onnx_resume(rp_onnx_frame *frame);

#endif
