// State: tensors that a session keeps from one run to the next, on the device that uses them.
//
// A session has one state for each pair in rp_session_options.states, which has its input's name,
// and then one for each variable of the model. A state starts as zeros, or as the model says, and
// its shape may change from run to run. docs/state.md says how open dimensions start.
//
// Only a run that succeeds changes state. One that fails, times out or is cancelled leaves it as it
// was. State that lies on a GPU is lost with that GPU: runs and reads then fail with
// RP_ERROR_DEVICE_LOST until the state is reset or written.
#ifndef REDPOLL_STATE_H
#define REDPOLL_STATE_H

#include <stdbool.h>
#include <stddef.h>

#include "redpoll/model.h"
#include "redpoll/session.h"
#include "redpoll/status.h"
#include "redpoll/tensor.h"

#ifdef __cplusplus
extern "C" {
#endif

// Gives one of the pairs that make up a decoder's key-value cache, for rp_session_options.states,
// and returns false when `index` is past the last. An input whose name starts with "past" is paired
// with the output that has "present" in place of that or of "past_key_values". Among such inputs,
// one with "encoder" or "cross" in its name and no output is paired with itself, and so keeps what
// is written to it. The names last as long as the model.
RP_API bool rp_model_get_cache_pair(const rp_model *model, size_t index, rp_state_pair *out_pair);

// Describes a state as the model declares it, and gives NULL when `index` is past the last.
RP_API const rp_port *rp_session_get_state(const rp_session *session, size_t index);

// Puts every state back to how it started, and restarts the sequences of seeded random nodes. It
// drops no plan.
RP_API rp_status rp_session_reset(rp_session *session);

// Gives a copy of a state in a new host tensor, of which the caller owns one reference. A state of
// open shape has no value before it is written or a run sets it, and that is RP_ERROR_ARGUMENT.
RP_API rp_status rp_session_read_state(rp_session *session, const char *name,
                                       rp_tensor **out_tensor);

// Copies `tensor`, which may lie on any device, into a state. A failure changes nothing.
RP_API rp_status rp_session_write_state(rp_session *session, const char *name, rp_tensor *tensor);

// While a session is frozen, its runs give their outputs but leave its state and its seeded random
// sequences where they were. Freeze it to warm it up or to profile it in the middle of a stream.
RP_API rp_status rp_session_set_frozen(rp_session *session, bool is_frozen);

// Replaces each state of `session` with the state of the same name in `source`, if that has one.
// The two sessions may be of different models, and may be released in any order. From now on they
// count as one session: only one thread at a time may use either. It is an error if they have no
// state in common, or declare one differently.
RP_API rp_status rp_session_share_state(rp_session *session, rp_session *source);

#ifdef __cplusplus
}
#endif

#endif
