#include "model/common/recurrent/lstm.h"

#include <inttypes.h>
#include <math.h>

#include "base/numbers.h"
#include "model/common/layers.h"
#include "model/common/loop.h"
#include "model/common/recurrent/fused.h"
#include "model/common/tensors.h"

typedef struct lstm {
    rp_builder *b;
    const rp_lstm_layer *layer;
    rp_view hidden, cell;
    rp_view from_input[RP_GATE_COUNT]; // Each has the input's part of a gate's sum in this step.
} lstm;

static rp_view activate(const lstm *l, rp_view x)
{
    switch (l->layer->activation) {
    case RP_LSTM_LINEAR: return x;
    case RP_LSTM_RELU: return rp_at_least(l->b, x, 0);
    case RP_LSTM_RELU_N1_TO_1: return rp_clamp(l->b, x, -1, 1);
    case RP_LSTM_RELU6: return rp_clamp(l->b, x, 0, 6);
    case RP_LSTM_TANH: return rp_build_unary(l->b, RP_OP_TANH, x);
    case RP_LSTM_SIGMOID: return rp_build_unary(l->b, RP_OP_SIGMOID, x);
    default:
        return rp_build_fail(l->b, RP_ERROR_UNSUPPORTED,
                             "the activation %" PRId64 " is not supported", l->layer->activation);
    }
}

static rp_view times_rows(rp_builder *b, rp_view x, rp_view weights)
{
    return rp_build_matmul(b, x, rp_move_axis(b, weights, 0, 1));
}

static rp_view gate_sum(const lstm *l, int gate)
{
    const rp_normalise_params normalisation = {RP_NORMALISE_STANDARD, 1e-8F};

    rp_builder *b = l->b;
    const rp_lstm_weights *weights = &l->layer->gates[gate];
    rp_view sum = weights->recurrent.shape.rank == 1 ? rp_mul(b, l->hidden, weights->recurrent)
                                                     : times_rows(b, l->hidden, weights->recurrent);
    sum = rp_add(b, sum, l->from_input[gate]);
    if (weights->peephole.value)
        sum = rp_mul_add(b, l->cell, weights->peephole, sum);
    if (weights->normalisation_scale.value)
        return rp_build_normalise(b, normalisation, sum, 1, 2, weights->normalisation_scale,
                                  weights->bias);
    return rp_add(b, sum, weights->bias);
}

static rp_view open_gate(const lstm *l, int gate)
{
    return rp_build_unary(l->b, RP_OP_SIGMOID, gate_sum(l, gate));
}

static rp_view clip(rp_builder *b, rp_view x, double limit)
{
    return limit > 0 ? rp_clamp(b, x, -limit, limit) : x;
}

static rp_view round_hidden(rp_builder *b, const rp_lstm_layer *layer, rp_view hidden)
{
    if (!(layer->hidden_scale > 0))
        return hidden;
    rp_view scale = rp_build_scalar(b, RP_FLOAT32, layer->hidden_scale);
    rp_view zero = rp_build_scalar(b, RP_FLOAT32, layer->hidden_zero_point);
    rp_view stored = rp_quantise(b, hidden, scale, zero, RP_INT8);
    return rp_mul(b, rp_sub(b, rp_as_float(b, stored), zero), scale);
}

static void step(lstm *l)
{
    rp_builder *b = l->b;
    const rp_lstm_layer *layer = l->layer;
    rp_view forget = open_gate(l, RP_FORGET_GATE);
    rp_view admit = l->from_input[RP_INPUT_GATE].value ? open_gate(l, RP_INPUT_GATE)
                                                       : rp_minus_from(b, 1, forget);
    rp_view added = rp_mul(b, admit, activate(l, gate_sum(l, RP_CANDIDATE_GATE)));
    l->cell = clip(b, rp_mul_add(b, l->cell, forget, added), layer->cell_clip);

    rp_view emit = open_gate(l, RP_OUTPUT_GATE);
    l->hidden = round_hidden(b, layer, rp_mul(b, emit, activate(l, l->cell)));
    if (!layer->projection.value)
        return;
    l->hidden = times_rows(b, l->hidden, layer->projection);
    if (layer->projection_bias.value)
        l->hidden = rp_add(b, l->hidden, layer->projection_bias);
    l->hidden = clip(b, l->hidden, layer->projection_clip);
}

// The scanned tensors are those of the last few gates, since the input gate may be absent.
static void lower_step(void *context, rp_loop_values *trip)
{
    lstm *l = context;
    l->hidden = trip->carried[0];
    l->cell = trip->carried[1];
    for (size_t i = 0; i < trip->scanned_count; i++)
        l->from_input[RP_GATE_COUNT - trip->scanned_count + i] = trip->scanned[i];
    step(l);
    trip->carried[0] = trip->collected[0] = l->hidden;
    trip->carried[1] = l->cell;
}

static rp_view run_as_loop(rp_lowering *lowering, rp_lstm_layer *layer, rp_view x)
{
    rp_builder *b = &lowering->builder;
    rp_view state[] = {layer->hidden, layer->cell}, sums[RP_GATE_COUNT], all = RP_NO_VIEW;
    size_t count = 0;
    for (int gate = 0; gate < RP_GATE_COUNT; gate++) {
        if (layer->gates[gate].input.value || gate != RP_INPUT_GATE)
            sums[count++] = times_rows(b, x, layer->gates[gate].input);
    }
    rp_loop loop = {{.carried = state, sums, &all, 2, count, 1},
                    .lower_trip = lower_step,
                    .context = &(lstm){b, layer},
                    .has_equal_trips = true};
    rp_loop_lower(lowering, &loop);
    layer->hidden = state[0];
    layer->cell = state[1];
    return all.value ? all : rp_slice(b, rp_unsqueeze(b, state[0], 0), 0, 0, 0, 1);
}

// Whether the layer is an RP_CELL_LSTM, whose tensors need no conversion or broadcast.
static bool has_usual_cell(const rp_builder *b, const rp_lstm_layer *layer, rp_view x)
{
    int64_t units = rp_dim(layer->cell, 1);
    for (const rp_lstm_weights *gate = layer->gates; gate < layer->gates + RP_GATE_COUNT; gate++) {
        bool has_peephole =
            layer->gates[RP_FORGET_GATE].peephole.value && gate != &layer->gates[RP_CANDIDATE_GATE];
        if ((has_peephole ? !rp_shape_equal(&gate->peephole.shape, &RP_SHAPE(units))
                          : gate->peephole.value) ||
            gate->normalisation_scale.value ||
            !rp_shape_equal(&gate->input.shape, &RP_SHAPE(units, rp_dim(x, 2))) ||
            !rp_shape_equal(&gate->recurrent.shape, &RP_SHAPE(units, units)) ||
            !rp_shape_equal(&gate->bias.shape, &RP_SHAPE(units)) ||
            !rp_build_is_constant(b, gate->recurrent))
            return false;
    }
    return layer->activation == RP_LSTM_TANH && !layer->projection.value &&
           !(layer->hidden_scale > 0) && rp_shape_equal(&layer->hidden.shape, &layer->cell.shape);
}

static rp_fused_layer as_fused(rp_builder *b, const rp_lstm_layer *layer)
{
    static const int order[] = {RP_INPUT_GATE, RP_OUTPUT_GATE, RP_FORGET_GATE, RP_CANDIDATE_GATE};
    rp_view inputs[RP_GATE_COUNT], recurrents[RP_GATE_COUNT], biases[RP_GATE_COUNT];
    for (int i = 0; i < RP_GATE_COUNT; i++) {
        inputs[i] = rp_build_cast(b, layer->gates[order[i]].input, RP_FLOAT32);
        recurrents[i] = rp_build_cast(b, layer->gates[order[i]].recurrent, RP_FLOAT32);
        biases[i] = rp_build_cast(b, layer->gates[order[i]].bias, RP_FLOAT32);
    }
    rp_fused_layer fused = {
        {RP_CELL_LSTM, 1, layer->cell_clip > 0 ? (float)layer->cell_clip : INFINITY, INFINITY}};
    fused.weights = rp_unsqueeze(b, rp_build_concat(b, inputs, RP_GATE_COUNT, 0), 0);
    fused.recurrence = rp_unsqueeze(b, rp_build_concat(b, recurrents, RP_GATE_COUNT, 0), 0);
    fused.bias = rp_unsqueeze(b, rp_build_concat(b, biases, RP_GATE_COUNT, 0), 0);
    if (layer->gates[RP_FORGET_GATE].peephole.value) {
        rp_view peepholes[RP_GATE_COUNT - 1];
        for (size_t i = 0; i < RP_COUNT_OF(peepholes); i++)
            peepholes[i] = rp_build_cast(b, layer->gates[order[i]].peephole, RP_FLOAT32);
        fused.peepholes =
            rp_unsqueeze(b, rp_build_concat(b, peepholes, RP_COUNT_OF(peepholes), 0), 0);
    }
    fused.hidden = rp_unsqueeze(b, rp_build_cast(b, layer->hidden, RP_FLOAT32), 1);
    fused.memory = rp_unsqueeze(b, rp_build_cast(b, layer->cell, RP_FLOAT32), 1);
    return fused;
}

static rp_view as_rows(rp_builder *b, rp_view state, int64_t batch)
{
    // An empty batch has no elements from which to tell the length of a row.
    if (batch == 0)
        return rp_require_rank(b, state, 2, 2, "the state") ? state : RP_NO_VIEW;
    return rp_build_reshape(b, state, RP_SHAPE(batch, rp_view_count(&state) / batch));
}

rp_view rp_lstm_run(rp_lowering *lowering, rp_lstm_layer *layer, rp_view x)
{
    rp_builder *b = &lowering->builder;
    if (!rp_require_rank(b, x, 3, 3, "the input"))
        return RP_NO_VIEW;
    layer->hidden = as_rows(b, layer->hidden, rp_dim(x, 1));
    layer->cell = as_rows(b, layer->cell, rp_dim(x, 1));
    if (!has_usual_cell(b, layer, x))
        return run_as_loop(lowering, layer, x);
    rp_fused_layer fused = as_fused(b, layer);
    if (!rp_fused_layer_suits(lowering, &fused, x))
        return run_as_loop(lowering, layer, x);

    rp_view all = rp_fused_layer_run(b, &fused, x);
    layer->hidden = rp_pick(b, fused.hidden, 1, 0);
    layer->cell = rp_pick(b, fused.memory, 1, 0);
    return rp_pick(b, all, 2, 0);
}
