// One step of each recurrent cell. Every tensor is [batch, hidden size], or broadcasts to it.
#ifndef RP_MODEL_COMMON_RECURRENT_CELLS_H
#define RP_MODEL_COMMON_RECURRENT_CELLS_H

#include "model/common/functions.h"

typedef struct rp_cell {
    rp_function gate;      // Usually the sigmoid.
    rp_function candidate; // This and the next are usually tanh.
    rp_function output;
    double clip; // It bounds what goes into the first two functions, unless it is 0.
} rp_cell;

// Clips x, and applies `function` to it.
rp_view rp_cell_activate(rp_builder *b, const rp_cell *cell, rp_function function, rp_view x);

// A tensor for each gate of an LSTM.
typedef struct rp_lstm_gates {
    rp_view input, forget, output, candidate;
} rp_lstm_gates;

// Updates `state` from the gates' sums, and returns the hidden state. If the input gate or the
// forget gate is absent, it is one minus the other. Peepholes may be absent.
rp_view rp_lstm_step(rp_builder *b, const rp_cell *cell, const rp_lstm_gates *sums,
                     const rp_lstm_gates *peepholes, rp_view *state);

#endif
