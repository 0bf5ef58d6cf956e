// LSTM layers.
#include "model/common/recurrent/lstm.h"
#include "model/tflite/operators.h"

// The operator's inputs. Those with one for each gate are in the order of the gates.
enum {
    INPUT_WEIGHTS = 1,
    RECURRENT_WEIGHTS = 5,
    PEEPHOLES = 9, // The candidate has no peephole.
    BIASES = 12,
    PROJECTION_WEIGHTS = 16,
    PROJECTION_BIAS,
    HIDDEN_STATE,
    CELL_STATE,
    NORMALISATION_SCALES,
};

// The options. The fourth differs between the two operators.
enum {
    ACTIVATION,
    CELL_CLIP,
    PROJECTION_CLIP,
    KERNEL_OR_TIME_MAJOR,
    IS_DIAGONAL = 5
};

static rp_lstm_weights read_gate(const rp_tflite_call *call, size_t gate)
{
    rp_lstm_weights weights = {.input = rp_tflite_real(call, INPUT_WEIGHTS + gate)};
    weights.recurrent = rp_tflite_real(call, RECURRENT_WEIGHTS + gate);
    weights.bias = rp_tflite_real(call, BIASES + gate);
    weights.normalisation_scale = rp_tflite_real(call, NORMALISATION_SCALES + gate);
    if (gate != RP_CANDIDATE_GATE)
        weights.peephole = rp_tflite_real(call, PEEPHOLES + gate - (gate == RP_OUTPUT_GATE));
    return weights;
}

// Runs the layer from [time, batch, features] to [time, batch, outputs].
static rp_view run_steps(const rp_tflite_call *call, rp_view x)
{
    rp_builder *b = call->b;
    if (rp_tflite_input_tensor(call, 0)->scales.count)
        rp_build_fail(b, RP_ERROR_UNSUPPORTED, "an LSTM with a quantised input is not supported");

    rp_lstm_layer layer = {
        .activation = rp_tflite_byte_option(call, ACTIVATION),
        .cell_clip = rp_flat_float(call->options, CELL_CLIP),
        .projection_clip = rp_flat_float(call->options, PROJECTION_CLIP),
    };
    for (size_t gate = 0; gate < RP_GATE_COUNT; gate++)
        layer.gates[gate] = read_gate(call, gate);
    layer.projection = rp_tflite_real(call, PROJECTION_WEIGHTS);
    layer.projection_bias = rp_tflite_real(call, PROJECTION_BIAS);
    layer.hidden = rp_tflite_real(call, HIDDEN_STATE);
    layer.cell = rp_tflite_real(call, CELL_STATE);
    rp_view outputs = rp_lstm_run(call->lowering, &layer, x);
    rp_tflite_set_state(call, HIDDEN_STATE, layer.hidden);
    rp_tflite_set_state(call, CELL_STATE, layer.cell);
    return outputs;
}

static void one_step(const rp_tflite_call *call)
{
    rp_builder *b = call->b;
    rp_tflite_refuse_option(call, KERNEL_OR_TIME_MAJOR, "the basic kernel");
    rp_tflite_set_real(
        call, 0, rp_pick(b, run_steps(call, rp_unsqueeze(b, rp_tflite_real(call, 0), 0)), 0, 0));
}

static void sequence(const rp_tflite_call *call)
{
    rp_builder *b = call->b;
    rp_tflite_refuse_option(call, IS_DIAGONAL, "a diagonal recurrence");
    int time_axis = rp_tflite_byte_option(call, KERNEL_OR_TIME_MAJOR) ? 0 : 1;
    rp_view outputs = run_steps(call, rp_move_axis(b, rp_tflite_real(call, 0), time_axis, 0));
    rp_tflite_set_real(call, 0, rp_move_axis(b, outputs, 0, time_axis));
}

const rp_tflite_operator rp_tflite_recurrent[] = {
    {"LSTM", one_step, .is_hybrid = true},
    {"UNIDIRECTIONAL_SEQUENCE_LSTM", sequence, .is_hybrid = true},
    {0},
};
