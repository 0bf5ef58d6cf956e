#include "model/common/recurrent/lstm.h"

#include <inttypes.h>

#include "model/common/layers.h"
#include "model/common/tensors.h"

typedef struct lstm {
    rp_builder *b;
    rp_lstm_layer *layer;
    rp_view from_input[RP_GATE_COUNT]; // Each has the input's part of a gate's sum at every step.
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

static rp_view gate_sum(const lstm *l, int gate, int64_t time)
{
    const rp_normalise_params normalisation = {RP_NORMALISE_STANDARD, 1e-8F};

    rp_builder *b = l->b;
    const rp_lstm_weights *weights = &l->layer->gates[gate];
    rp_view sum = times_rows(b, l->layer->hidden, weights->recurrent);
    sum = rp_add(b, sum, rp_pick(b, l->from_input[gate], 0, time));
    if (weights->peephole.value)
        sum = rp_mul_add(b, l->layer->cell, weights->peephole, sum);
    if (weights->normalisation_scale.value)
        return rp_build_normalise(b, normalisation, sum, 1, 2, weights->normalisation_scale,
                                  weights->bias);
    return rp_add(b, sum, weights->bias);
}

static rp_view open_gate(const lstm *l, int gate, int64_t time)
{
    return rp_build_unary(l->b, RP_OP_SIGMOID, gate_sum(l, gate, time));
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

static void step(const lstm *l, int64_t time)
{
    rp_builder *b = l->b;
    rp_lstm_layer *layer = l->layer;
    rp_view forget = open_gate(l, RP_FORGET_GATE, time);
    rp_view admit = l->from_input[RP_INPUT_GATE].value ? open_gate(l, RP_INPUT_GATE, time)
                                                       : rp_minus_from(b, 1, forget);
    rp_view added = rp_mul(b, admit, activate(l, gate_sum(l, RP_CANDIDATE_GATE, time)));
    layer->cell = clip(b, rp_mul_add(b, layer->cell, forget, added), layer->cell_clip);

    rp_view emit = open_gate(l, RP_OUTPUT_GATE, time);
    layer->hidden = round_hidden(b, layer, rp_mul(b, emit, activate(l, layer->cell)));
    if (!layer->projection.value)
        return;
    layer->hidden = times_rows(b, layer->hidden, layer->projection);
    if (layer->projection_bias.value)
        layer->hidden = rp_add(b, layer->hidden, layer->projection_bias);
    layer->hidden = clip(b, layer->hidden, layer->projection_clip);
}

static rp_view as_rows(rp_builder *b, rp_view state, int64_t batch)
{
    return rp_build_reshape(b, state, RP_SHAPE(batch, batch ? rp_view_count(&state) / batch : 0));
}

rp_view rp_lstm_run(rp_builder *b, rp_lstm_layer *layer, rp_view x)
{
    if (!rp_require_rank(b, x, 3, 3, "the input"))
        return RP_NO_VIEW;
    lstm l = {b, layer};
    for (int gate = 0; gate < RP_GATE_COUNT; gate++) {
        if (layer->gates[gate].input.value || gate != RP_INPUT_GATE)
            l.from_input[gate] = times_rows(b, x, layer->gates[gate].input);
    }
    layer->hidden = as_rows(b, layer->hidden, rp_dim(x, 1));
    layer->cell = as_rows(b, layer->cell, rp_dim(x, 1));

    size_t count = (size_t)rp_dim(x, 0);
    rp_view *outputs = rp_build_alloc(b, count, sizeof *outputs);
    for (size_t time = 0; outputs && time < count && rp_build_take_steps(b, 1); time++) {
        step(&l, (int64_t)time);
        outputs[time] = layer->hidden;
    }
    rp_view result = rp_build_ok(b) ? rp_stack(b, outputs, count, 0) : RP_NO_VIEW;
    rp_free(outputs);
    return result;
}
