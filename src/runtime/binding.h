// The tensors that a session's runs read and write.
#ifndef RP_RUNTIME_BINDING_H
#define RP_RUNTIME_BINDING_H

#include "runtime/session.h"

// Gives a trial session, of the same model and options, copies of the inputs and the state of
// `session`, and freezes it. An input that has only a shape gets zeros.
rp_status rp_session_bind_like(rp_session *trial, const rp_session *session);

// Puts checked tensors in the slots: the inputs, and then the outputs. NULL unbinds them all.
void rp_session_bind_all(rp_session *session, rp_tensor *const *tensors);

// The first leaves the slots to submitted runs. The second waits for those runs, and puts the
// caller's bindings back.
rp_status rp_session_set_bindings_aside(rp_session *session);
void rp_session_take_back(rp_session *session);

// The total size of the model's inputs in the run in progress.
uint64_t rp_session_input_bytes(const rp_session *session);

// Whether any input or output is bound to a tensor in device memory.
bool rp_session_has_device_tensors(const rp_session *session);

// These fail if an input is left out of the slots, or out of the bindings that are set aside.
rp_status rp_session_check_inputs(const rp_session *session);
rp_status rp_session_check_inputs_aside(const rp_session *session);

// Whether a tensor, or one in device memory, is bound as both an input and an output.
bool rp_session_overwrites_input(const rp_session *session);
bool rp_session_overwrites_device_input(const rp_session *session);

// Chooses the tensors that a plan's last stage will write. A bound output that is also an input
// gets one of the stage's own tensors, unless the stage reads all its inputs first.
rp_status rp_session_choose_outputs(rp_session *session, rp_stage *stage);

// After the run, copies each output that was written elsewhere to the caller's bound tensor.
rp_status rp_session_deliver_outputs(rp_session *session);

#endif
