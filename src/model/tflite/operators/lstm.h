// What TFLite's LSTM layers share, in floats and in integers.
#ifndef RP_MODEL_TFLITE_OPERATORS_LSTM_H
#define RP_MODEL_TFLITE_OPERATORS_LSTM_H

#include "model/common/recurrent/lstm.h"
#include "model/tflite/operators.h"

// The operator's inputs. Those with one for each gate are in the order of the gates.
enum {
    INPUT_WEIGHTS = 1,
    RECURRENT_WEIGHTS = 5,
    PEEPHOLES = 9,
    BIASES = 12,
    PROJECTION_WEIGHTS = 16,
    PROJECTION_BIAS,
    HIDDEN_STATE,
    CELL_STATE,
    NORMALISATION_SCALES,
};

// The options that all the layers begin with.
enum {
    ACTIVATION,
    CELL_CLIP,
    PROJECTION_CLIP,
};

// Returns the input with a gate's peephole. The candidate has none.
static inline size_t rp_tflite_peephole(size_t gate)
{
    return PEEPHOLES + gate - (gate == RP_OUTPUT_GATE);
}

// The basic kernel is one step, with one matrix for all the gates. Its other outputs are scratch.
enum {
    BASIC_HIDDEN = 1,
    BASIC_WEIGHTS,
    BASIC_BIAS,
    BASIC_CELL,
};

enum {
    BASIC_INPUT_GATE,
    BASIC_CANDIDATE_GATE,
    BASIC_FORGET_GATE,
    BASIC_OUTPUT_GATE,
};

// What a step of the basic kernel gives, in the order of its outputs.
typedef struct rp_tflite_basic_step {
    rp_view hidden, cell;
    rp_view joined; // The input and the hidden state.
    rp_view sums;
} rp_tflite_basic_step;

// Completes a step of uint8 that has only `joined`.
void rp_tflite_integer_basic_lstm(const rp_tflite_call *call, rp_tflite_basic_step *step);

// Runs a layer of int8, from [time, batch, features] to [time, batch, outputs], both as stored.
rp_view rp_tflite_integer_lstm(const rp_tflite_call *call, rp_view x);

#endif
