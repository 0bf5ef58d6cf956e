// The LSTM layer of Android's neural networks API, which both TFLite and Arm NN have.
#ifndef RP_MODEL_COMMON_RECURRENT_LSTM_H
#define RP_MODEL_COMMON_RECURRENT_LSTM_H

#include "model/model.h"

enum {
    RP_INPUT_GATE,
    RP_FORGET_GATE,
    RP_CANDIDATE_GATE,
    RP_OUTPUT_GATE,
    RP_GATE_COUNT
};

// The activations have that API's numbers.
enum {
    RP_LSTM_LINEAR,
    RP_LSTM_RELU,
    RP_LSTM_RELU_N1_TO_1,
    RP_LSTM_RELU6,
    RP_LSTM_TANH,
    RP_LSTM_SIGMOID = 6
};

// All are floats, and a matrix has a row for each unit. The last two may be absent. So may all of
// the input gate's, which is then one minus the forget gate. Recurrent weights that are a vector
// stand for a diagonal matrix.
typedef struct rp_lstm_weights {
    rp_view input, recurrent, bias;
    rp_view peephole, normalisation_scale;
} rp_lstm_weights;

typedef struct rp_lstm_layer {
    rp_lstm_weights gates[RP_GATE_COUNT];
    rp_view projection, projection_bias; // Either may be absent.
    int64_t activation;
    double cell_clip, projection_clip; // 0 for no bound.
    rp_view hidden, cell;              // The state, which has a row for each of the batch.

    // Unless this scale is 0, the hidden state is rounded to int8 before it is projected.
    float hidden_scale;
    int32_t hidden_zero_point;
} rp_lstm_layer;

// Runs the layer from [time, batch, features] to [time, batch, outputs]. It leaves the last state
// in `layer`.
rp_view rp_lstm_run(rp_lowering *lowering, rp_lstm_layer *layer, rp_view x);

#endif
