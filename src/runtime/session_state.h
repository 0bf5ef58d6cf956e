// A session's states: declaring them, and taking them through a run. Their storage is in state.h.
#ifndef RP_RUNTIME_SESSION_STATE_H
#define RP_RUNTIME_SESSION_STATE_H

#include "runtime/session.h"

// Makes a state for each pair in the session's options, and for each of the model's variables.
rp_status rp_session_declare_states(rp_session *session);

// These are the three steps of a run. Before it looks for a plan, each state's current value goes
// into its input slot. Before the plan's last stage, each state goes to the device that uses it,
// and its next buffer goes into its output slot. After a success, the next values become current.
rp_status rp_session_lend_states(rp_session *session);
rp_status rp_session_place_states(rp_session *session, const rp_plan_entry *last);
void rp_session_commit_states(rp_session *session, const rp_stage *last);

// Adds to the message of a run's failure any shape that the session chose for a state. Returns
// `status`.
rp_status rp_session_blame_states(const rp_session *session, rp_status status);

// Copies the states of `source` to `session`, which has the same model and options.
rp_status rp_session_copy_states(rp_session *session, const rp_session *source);

// Makes sure that a state has a current value to read, or says why it can have none.
rp_status rp_session_state_fetch(const rp_session_state *entry);

#endif
