// LSTM layers. Their state comes in and goes out as tensors, so nothing lasts between runs.
//
// The quantised ones work in floats, where Arm NN rounds each gate to 16 bits on the way.
#include <math.h>
#include <string.h>

#include "base/numbers.h"
#include "model/armnn/layers.h"
#include "model/common/recurrent/lstm.h"

// Which of its optional parts a layer has.
typedef struct parts {
    bool couples_gates, has_peepholes, has_projection, normalises;
} parts;

// The descriptors have those four flags in a row.
static parts read_parts(const rp_armnn_call *call, int first)
{
    return (parts){rp_armnn_flag(call, first, true), rp_armnn_flag(call, first + 1, false),
                   rp_armnn_flag(call, first + 2, false), rp_armnn_flag(call, first + 3, false)};
}

// Returns the operand that is the constant of this name. The three schemas order them differently.
static size_t find_constant(const rp_armnn_call *call, const char *name)
{
    const rp_armnn_constants *held = call->layer->kind->constants;
    for (size_t i = 0; i < held->count; i++) {
        if (strcmp(held->names[i], name) == 0)
            return held->slot_count + i;
    }
    return SIZE_MAX;
}

static rp_view constant(const rp_armnn_call *call, const char *name)
{
    rp_view x = rp_armnn_real(call, find_constant(call, name));
    rp_require(call->b, x.value, "it lacks its %s", name);
    return rp_as_float(call->b, x);
}

static double scale_of(const rp_armnn_call *call, const char *name)
{
    return rp_armnn_input_info(call, find_constant(call, name))->scale;
}

// `step` is what 1 stands for, if the bias is of int32.
static rp_view bias(const rp_armnn_call *call, const char *name, double step)
{
    bool is_integer = rp_armnn_input_info(call, find_constant(call, name))->dtype == RP_INT32;
    rp_require(call->b, !is_integer || step > 0, "its %s is of int32, but has no scale", name);
    return rp_times(call->b, constant(call, name), is_integer ? step : 1);
}

static const struct {
    const char *input, *recurrent, *bias, *peephole, *normalisation;
} gate_names[RP_GATE_COUNT] = {
    [RP_INPUT_GATE] = {"inputToInputWeights", "recurrentToInputWeights", "inputGateBias",
                       "cellToInputWeights", "inputLayerNormWeights"},
    [RP_FORGET_GATE] = {"inputToForgetWeights", "recurrentToForgetWeights", "forgetGateBias",
                        "cellToForgetWeights", "forgetLayerNormWeights"},
    [RP_CANDIDATE_GATE] = {"inputToCellWeights", "recurrentToCellWeights", "cellBias", NULL,
                           "cellLayerNormWeights"},
    [RP_OUTPUT_GATE] = {"inputToOutputWeights", "recurrentToOutputWeights", "outputGateBias",
                        "cellToOutputWeights", "outputLayerNormWeights"},
};

static rp_lstm_weights read_gate(const rp_armnn_call *call, const parts *has, int gate)
{
    const double normalised_step = 0x1p-10;

    rp_lstm_weights weights = {.input = constant(call, gate_names[gate].input)};
    weights.recurrent = constant(call, gate_names[gate].recurrent);
    if (has->has_peepholes && gate_names[gate].peephole)
        weights.peephole = constant(call, gate_names[gate].peephole);
    double step = rp_armnn_input_info(call, 0)->scale * scale_of(call, gate_names[gate].input);
    if (has->normalises) {
        weights.normalisation_scale = constant(call, gate_names[gate].normalisation);
        step = normalised_step * scale_of(call, gate_names[gate].normalisation);
    }
    weights.bias = bias(call, gate_names[gate].bias, step);
    return weights;
}

// `hidden` and `cell` are the inputs that have the state.
static void read_layer(const rp_armnn_call *call, parts has, size_t hidden, size_t cell,
                       rp_lstm_layer *layer)
{
    for (int gate = has.couples_gates ? RP_FORGET_GATE : RP_INPUT_GATE; gate < RP_GATE_COUNT;
         gate++)
        layer->gates[gate] = read_gate(call, &has, gate);
    if (has.has_projection) {
        layer->projection = constant(call, "projectionWeights");
        if (rp_armnn_input_info(call, find_constant(call, "projectionBias"))->dtype)
            layer->projection_bias = bias(
                call, "projectionBias", layer->hidden_scale * scale_of(call, "projectionWeights"));
    }
    layer->hidden = rp_as_float(call->b, rp_armnn_real(call, hidden));
    layer->cell = rp_as_float(call->b, rp_armnn_real(call, cell));

    // A cell of 16 bits saturates before the output is made from it.
    double cell_limit = INT16_MAX * (double)rp_armnn_input_info(call, cell)->scale;
    if (cell_limit > 0)
        layer->cell_clip = layer->cell_clip > 0 ? fmin(layer->cell_clip, cell_limit) : cell_limit;
}

static void take_one_step(const rp_armnn_call *call, rp_lstm_layer *layer)
{
    rp_builder *b = call->b;
    rp_lstm_run(call->lowering, layer, rp_unsqueeze(b, rp_as_float(b, rp_armnn_real(call, 0)), 0));
}

// Sets the hidden state and the cell, as two outputs from `first` on.
static void set_state(const rp_armnn_call *call, size_t first, const rp_lstm_layer *layer)
{
    rp_armnn_set_real(call, first, layer->hidden);
    rp_armnn_set_real(call, first + 1, layer->cell);
}

// The descriptor of Lstm, to which UnidirectionalSequenceLstm adds the last field.
enum {
    ACTIVATION,
    CELL_CLIP,
    PROJECTION_CLIP,
    FIRST_PART,
    IS_TIME_MAJOR = 7
};

static rp_lstm_layer read_plain_layer(const rp_armnn_call *call)
{
    rp_lstm_layer layer = {.activation = rp_armnn_size(call, ACTIVATION, 0),
                           .cell_clip = rp_armnn_float(call, CELL_CLIP, 0),
                           .projection_clip = rp_armnn_float(call, PROJECTION_CLIP, 0)};
    read_layer(call, read_parts(call, FIRST_PART), 1, 2, &layer);
    return layer;
}

// The first output is Arm NN's scratch space, with room for each gate.
static void lstm(const rp_armnn_call *call)
{
    rp_lstm_layer layer = read_plain_layer(call);
    take_one_step(call, &layer);
    int64_t gates = RP_GATE_COUNT - !layer.gates[RP_INPUT_GATE].input.value;
    rp_shape scratch = RP_SHAPE(rp_dim(layer.cell, 0), gates * rp_dim(layer.cell, 1));
    rp_armnn_set_real(call, 0, rp_filled(call->b, RP_FLOAT32, scratch, 0));
    set_state(call, 1, &layer);
    rp_armnn_set_real(call, 3, layer.hidden);
}

// At first this layer had no outputs for its state.
static void sequence(const rp_armnn_call *call)
{
    rp_builder *b = call->b;
    rp_lstm_layer layer = read_plain_layer(call);
    int time_axis = rp_armnn_flag(call, IS_TIME_MAJOR, false) ? 0 : 1;
    rp_view x = rp_move_axis(b, rp_as_float(b, rp_armnn_real(call, 0)), time_axis, 0);
    rp_view y = rp_move_axis(b, rp_lstm_run(call->lowering, &layer, x), 0, time_axis);
    bool gives_state = call->layer->output_count > 1;
    if (gives_state)
        set_state(call, 0, &layer);
    rp_armnn_set_real(call, gives_state ? 2 : 0, y);
}

static void qlstm(const rp_armnn_call *call)
{
    enum {
        FIRST_FLAG,
        CELL_LIMIT = 4,
        PROJECTION_LIMIT,
        HIDDEN_ZERO_POINT = 10,
        HIDDEN_SCALE
    };

    rp_lstm_layer layer = {.activation = RP_LSTM_TANH,
                           .cell_clip = rp_armnn_float(call, CELL_LIMIT, 0),
                           .projection_clip = rp_armnn_float(call, PROJECTION_LIMIT, 0),
                           .hidden_scale = rp_armnn_float(call, HIDDEN_SCALE, 0),
                           .hidden_zero_point = (int32_t)rp_armnn_int(call, HIDDEN_ZERO_POINT, 0)};
    read_layer(call, read_parts(call, FIRST_FLAG), 1, 2, &layer);
    take_one_step(call, &layer);
    set_state(call, 0, &layer);
    rp_armnn_set_real(call, 2, layer.hidden);
}

// This one has no descriptor, and has its cell before its hidden state.
static void quantized_lstm(const rp_armnn_call *call)
{
    rp_lstm_layer layer = {.activation = RP_LSTM_TANH};
    read_layer(call, (parts){0}, 2, 1, &layer);
    take_one_step(call, &layer);
    rp_armnn_set_real(call, 0, layer.cell);
    rp_armnn_set_real(call, 1, layer.hidden);
}

// clang-format off
static const char *const lstm_names[] = {
    "inputToForgetWeights", "inputToCellWeights", "inputToOutputWeights",
    "recurrentToForgetWeights", "recurrentToCellWeights", "recurrentToOutputWeights",
    "forgetGateBias", "cellBias", "outputGateBias",
    "inputToInputWeights", "recurrentToInputWeights", "cellToInputWeights", "inputGateBias",
    "projectionWeights", "projectionBias", "cellToForgetWeights", "cellToOutputWeights",
    "inputLayerNormWeights", "forgetLayerNormWeights", "cellLayerNormWeights",
    "outputLayerNormWeights",
};

static const char *const qlstm_names[] = {
    "inputToForgetWeights", "inputToCellWeights", "inputToOutputWeights",
    "recurrentToForgetWeights", "recurrentToCellWeights", "recurrentToOutputWeights",
    "forgetGateBias", "cellBias", "outputGateBias",
    "inputToInputWeights", "recurrentToInputWeights", "inputGateBias",
    "projectionWeights", "projectionBias",
    "cellToInputWeights", "cellToForgetWeights", "cellToOutputWeights",
    "inputLayerNormWeights", "forgetLayerNormWeights", "cellLayerNormWeights",
    "outputLayerNormWeights",
};

static const char *const quantized_names[] = {
    "inputToInputWeights", "inputToForgetWeights", "inputToCellWeights", "inputToOutputWeights",
    "recurrentToInputWeights", "recurrentToForgetWeights", "recurrentToCellWeights",
    "recurrentToOutputWeights",
    "inputGateBias", "forgetGateBias", "cellBias", "outputGateBias",
};
// clang-format on

#define PARAMETERS(field_number, list)                                                           \
    {                                                                                            \
        .slot_count = 3, .field = (field_number), .is_nested = true, .count = RP_COUNT_OF(list), \
        .names = (list)                                                                          \
    }

static const rp_armnn_constants lstm_parameters = PARAMETERS(2, lstm_names);
static const rp_armnn_constants qlstm_parameters = PARAMETERS(2, qlstm_names);
static const rp_armnn_constants quantized_parameters = PARAMETERS(1, quantized_names);

const rp_armnn_kind rp_armnn_recurrent[] = {
    {"Lstm", 35, lstm, .constants = &lstm_parameters},
    {"QLstm", 57, qlstm, .constants = &qlstm_parameters},
    {"QuantizedLstm", 36, quantized_lstm, .constants = &quantized_parameters},
    {"UnidirectionalSequenceLstm", 64, sequence, .constants = &lstm_parameters},
    {0},
};
