// Recurrent layers. Each keeps its state in some of its inputs, which are variable tensors.
#include "base/dtype.h"
#include "base/numbers.h"
#include "model/common/layers.h"
#include "model/tflite/operators/lstm.h"

// Where one direction of a layer has its operands.
typedef struct direction {
    size_t offset;    // Its weights come this much later than those of a layer with one direction.
    size_t state;     // An LSTM's cell is the input after this.
    size_t auxiliary; // The weights for a second input. A layer with one direction has 0.
} direction;

// Runs one direction from [time, batch, features] to [time, batch, outputs].
typedef rp_view runner(const rp_tflite_call *call, const direction *d, rp_view x);

// A second input is joined to the first, and so are their weights.
static rp_view input_weights(const rp_tflite_call *call, const direction *d, size_t gate)
{
    rp_view weights = rp_tflite_real(call, d->offset + INPUT_WEIGHTS + gate);
    rp_view more = d->auxiliary ? rp_tflite_real(call, d->auxiliary + gate) : RP_NO_VIEW;
    return weights.value && rp_dim(more, 1) && more.value ? rp_join(call->b, weights, more, 1)
                                                          : weights;
}

static rp_lstm_weights read_gate(const rp_tflite_call *call, const direction *d, size_t gate)
{
    rp_lstm_weights weights = {.input = input_weights(call, d, gate)};
    weights.recurrent = rp_tflite_real(call, d->offset + RECURRENT_WEIGHTS + gate);
    weights.bias = rp_tflite_real(call, d->offset + BIASES + gate);
    if (!d->auxiliary)
        weights.normalisation_scale = rp_tflite_real(call, NORMALISATION_SCALES + gate);
    if (gate != RP_CANDIDATE_GATE)
        weights.peephole = rp_tflite_real(call, d->offset + rp_tflite_peephole(gate));
    return weights;
}

static rp_view run_lstm(const rp_tflite_call *call, const direction *d, rp_view x)
{
    if (rp_tflite_input_tensor(call, 0)->scales.count && !d->auxiliary)
        return rp_tflite_integer_lstm(call, x);
    rp_lstm_layer layer = {
        .activation = rp_tflite_byte_option(call, ACTIVATION),
        .cell_clip = rp_flat_float(call->options, CELL_CLIP),
        .projection_clip = rp_flat_float(call->options, PROJECTION_CLIP),
    };
    for (size_t gate = 0; gate < RP_GATE_COUNT; gate++)
        layer.gates[gate] = read_gate(call, d, gate);
    layer.projection = rp_tflite_real(call, d->offset + PROJECTION_WEIGHTS);
    layer.projection_bias = rp_tflite_real(call, d->offset + PROJECTION_BIAS);
    layer.hidden = rp_tflite_real(call, d->state);
    layer.cell = rp_tflite_real(call, d->state + 1);
    rp_view outputs = rp_lstm_run(call->lowering, &layer, x);
    rp_tflite_set_state(call, d->state, layer.hidden);
    rp_tflite_set_state(call, d->state + 1, layer.cell);
    return outputs;
}

// The inputs of a plain recurrent layer and of SVDF, after the first weights.
enum {
    SECOND_WEIGHTS = 2,
    BIAS,
    STATE,
};

// The variant is the option that has the activation.
static rp_view run_plain(const rp_tflite_call *call, const direction *d, rp_view x)
{
    rp_builder *b = call->b;
    x = rp_build_matmul(b, x, rp_move_axis(b, input_weights(call, d, 0), 0, 1));
    x = rp_add(b, x, rp_tflite_real(call, d->offset + BIAS));
    rp_view weights = rp_move_axis(b, rp_tflite_real(call, d->offset + SECOND_WEIGHTS), 0, 1);
    rp_view hidden = rp_tflite_real(call, d->state);
    size_t count = (size_t)rp_dim(x, 0);
    rp_view *outputs = rp_build_alloc(b, count, sizeof *outputs);
    for (size_t time = 0; outputs && time < count && rp_build_take_steps(b, 1); time++) {
        rp_view sum =
            rp_add(b, rp_build_matmul(b, hidden, weights), rp_pick(b, x, 0, (int64_t)time));
        hidden = outputs[time] =
            rp_tflite_activate(b, sum, rp_tflite_byte_option(call, call->variant));
    }
    rp_view result = rp_build_ok(b) ? rp_stack(b, outputs, count, 0) : RP_NO_VIEW;
    rp_free(outputs);
    rp_tflite_set_state(call, d->state, hidden);
    return result;
}

static void run_one_step(const rp_tflite_call *call, runner *run, size_t state)
{
    rp_view x = rp_unsqueeze(call->b, rp_tflite_stored(call, 0), 0);
    rp_tflite_set_stored(call, 0,
                         rp_pick(call->b, run(call, &(direction){.state = state}, x), 0, 0));
}

static void run_forward(const rp_tflite_call *call, runner *run, size_t state, bool is_time_major)
{
    rp_view x = rp_move_axis(call->b, rp_tflite_stored(call, 0), !is_time_major, 0);
    x = run(call, &(direction){.state = state}, x);
    rp_tflite_set_stored(call, 0, rp_move_axis(call->b, x, 0, !is_time_major));
}

typedef struct two_directions {
    runner *run;
    direction forward, backward;
    size_t second_input;
    bool is_time_major, merges_outputs;
} two_directions;

// A second input that has no weights of its own is the backward direction's only input.
static void run_both_ways(const rp_tflite_call *call, const two_directions *layer)
{
    rp_builder *b = call->b;
    int time_axis = !layer->is_time_major;
    rp_view forward = rp_tflite_real(call, 0), backward = forward;
    rp_view second = rp_tflite_real(call, layer->second_input);
    if (second.value && rp_view_count(&second)) {
        // An LSTM's last weights are there even if it has no input gate.
        size_t last_weights = layer->backward.auxiliary - 1;
        if (rp_tflite_stored(call, last_weights).value)
            forward = backward = rp_join(b, forward, second, 2);
        else
            backward = second;
    }
    forward = layer->run(call, &layer->forward, rp_move_axis(b, forward, time_axis, 0));
    backward = rp_reverse(b, rp_move_axis(b, backward, time_axis, 0), 0);
    backward = rp_reverse(b, layer->run(call, &layer->backward, backward), 0);
    if (layer->merges_outputs)
        forward = rp_join(b, forward, backward, 2);
    else
        rp_tflite_set_stored(call, 1, rp_move_axis(b, backward, 0, time_axis));
    rp_tflite_set_stored(call, 0, rp_move_axis(b, forward, 0, time_axis));
}

static void float_basic_lstm(const rp_tflite_call *call, rp_tflite_basic_step *step)
{
    rp_builder *b = call->b;
    rp_view weights = rp_move_axis(b, rp_tflite_real(call, BASIC_WEIGHTS), 0, 1);
    step->sums =
        rp_add(b, rp_build_matmul(b, step->joined, weights), rp_tflite_real(call, BASIC_BIAS));
    rp_view sums = rp_split_axis(b, step->sums, -1, RP_GATE_COUNT), gates[RP_GATE_COUNT];
    for (int gate = 0; gate < RP_GATE_COUNT; gate++)
        gates[gate] = rp_build_unary(b, gate == BASIC_CANDIDATE_GATE ? RP_OP_TANH : RP_OP_SIGMOID,
                                     rp_pick(b, sums, -2, gate));
    step->cell = rp_mul_add(b, gates[BASIC_INPUT_GATE], gates[BASIC_CANDIDATE_GATE],
                            rp_mul(b, gates[BASIC_FORGET_GATE], rp_tflite_real(call, BASIC_CELL)));
    step->hidden = rp_mul(b, gates[BASIC_OUTPUT_GATE], rp_build_unary(b, RP_OP_TANH, step->cell));
}

static void basic_lstm(const rp_tflite_call *call)
{
    rp_tflite_basic_step step = {.joined = rp_join(call->b, rp_tflite_stored(call, 0),
                                                   rp_tflite_stored(call, BASIC_HIDDEN), -1)};
    if (rp_dtype_is_float(rp_tflite_input_tensor(call, 0)->dtype))
        float_basic_lstm(call, &step);
    else
        rp_tflite_integer_basic_lstm(call, &step);
    const rp_view outputs[] = {step.hidden, step.cell, step.joined, step.sums};
    for (size_t i = 0; i < RP_COUNT_OF(outputs); i++)
        rp_tflite_set_stored(call, i, outputs[i]);
    rp_tflite_set_state(call, BASIC_HIDDEN, step.hidden);
    rp_tflite_set_state(call, BASIC_CELL, step.cell);
}

static void lstm_step(const rp_tflite_call *call)
{
    enum {
        IS_BASIC = PROJECTION_CLIP + 1
    };

    if (rp_tflite_byte_option(call, IS_BASIC))
        basic_lstm(call);
    else
        run_one_step(call, run_lstm, HIDDEN_STATE);
}

static void lstm_sequence(const rp_tflite_call *call)
{
    enum {
        IS_TIME_MAJOR = PROJECTION_CLIP + 1
    };

    run_forward(call, run_lstm, HIDDEN_STATE, rp_tflite_byte_option(call, IS_TIME_MAJOR));
}

static void lstm_both_ways(const rp_tflite_call *call)
{
    enum {
        MERGES_OUTPUTS = PROJECTION_CLIP + 1,
        IS_TIME_MAJOR
    };

    run_both_ways(
        call, &(two_directions){
                  .run = run_lstm,
                  .forward = {.offset = 0, .state = 35, .auxiliary = 40},
                  .backward = {.offset = PROJECTION_BIAS, .state = 37, .auxiliary = 44},
                  .second_input = 39,
                  .is_time_major = rp_flat_integer(call->options, IS_TIME_MAJOR, RP_UINT8, true),
                  .merges_outputs = rp_tflite_byte_option(call, MERGES_OUTPUTS),
              });
}

// The options of the plain layers that take a sequence.
enum {
    PLAIN_IS_TIME_MAJOR,
    PLAIN_ACTIVATION,
    PLAIN_MERGES_OUTPUTS,
};

static void plain_step(const rp_tflite_call *call)
{
    run_one_step(call, run_plain, STATE);
}

static void plain_sequence(const rp_tflite_call *call)
{
    run_forward(call, run_plain, STATE, rp_tflite_byte_option(call, PLAIN_IS_TIME_MAJOR));
}

static void plain_both_ways(const rp_tflite_call *call)
{
    run_both_ways(call, &(two_directions){
                            .run = run_plain,
                            .forward = {.offset = 0, .state = STATE, .auxiliary = 10},
                            .backward = {.offset = STATE, .state = 8, .auxiliary = 11},
                            .second_input = 9,
                            .is_time_major = rp_tflite_byte_option(call, PLAIN_IS_TIME_MAJOR),
                            .merges_outputs = rp_tflite_byte_option(call, PLAIN_MERGES_OUTPUTS),
                        });
}

// SVDF filters the features, and then each filter's latest results, which are its state.

enum {
    SVDF_RANK,
    SVDF_ACTIVATION
};

// Adds `newest` to the state, and returns each unit's weighted sum of that.
static rp_view filter_in_time(const rp_tflite_call *call, rp_view newest, rp_view weights)
{
    rp_builder *b = call->b;
    int64_t rank = rp_tflite_int_option(call, SVDF_RANK, 0), memory = rp_dim(weights, 1);
    if (!rp_require(b, rank > 0, "its rank is not positive"))
        return RP_NO_VIEW;
    rp_view state = rp_build_reshape(b, rp_tflite_stored(call, STATE),
                                     RP_SHAPE(rp_dim(newest, 0), rp_dim(newest, 1), memory));
    state = rp_join(b, rp_slice(b, state, 2, 1, memory - 1, 1), rp_unsqueeze(b, newest, 2), 2);
    rp_tflite_set_state(call, STATE, state);

    rp_view terms = rp_mul(b, rp_build_cast(b, state, rp_build_dtype(b, weights)), weights);
    terms = rp_reshape_open(b, terms, RP_SHAPE(rp_dim(newest, 0), rp_dim(newest, 1) / rank, -1));
    rp_view sums = rp_pick(b, rp_reduce_axis(b, RP_REDUCE_SUM, terms, 2), 2, 0);
    rp_view bias = rp_tflite_stored(call, BIAS);
    return bias.value ? rp_add(b, sums, bias) : sums;
}

static rp_view rescale_product(const rp_tflite_call *call, rp_view sums, size_t left, size_t right,
                               const rp_tflite_tensor *result)
{
    float factor = (float)rp_tflite_scale(rp_tflite_input_tensor(call, left)) *
                   (float)rp_tflite_scale(rp_tflite_input_tensor(call, right)) /
                   (float)rp_tflite_scale(result);
    return rp_tflite_rescale(call->b, sums, rp_build_scalar(call->b, RP_FLOAT64, factor));
}

// In integers, LiteRT leaves the activation to the output's range.
static void integer_svdf(const rp_tflite_call *call)
{
    rp_builder *b = call->b;
    const rp_tflite_tensor *state = rp_tflite_input_tensor(call, STATE);
    if (state->dtype != RP_INT16) {
        rp_build_fail(b, RP_ERROR_UNSUPPORTED, "a quantised SVDF must have an int16 state");
        return;
    }
    rp_quantisation q = {rp_tflite_zero_points(b, rp_tflite_input_tensor(call, 0)),
                         .output_dtype = RP_INT32};
    rp_view weights = rp_move_axis(b, rp_tflite_stored(call, INPUT_WEIGHTS), 0, 1);
    rp_view x = rp_build_quantised_matmul(b, rp_tflite_stored(call, 0), weights, &q);
    x = rp_clamp(b, rescale_product(call, x, 0, INPUT_WEIGHTS, state), INT16_MIN, INT16_MAX);
    x = rp_build_cast(b, x, RP_INT16);
    x = filter_in_time(call, x, rp_tflite_centred(call, SECOND_WEIGHTS, RP_INT32));
    x = rescale_product(call, x, STATE, SECOND_WEIGHTS, rp_tflite_output_tensor(call, 0));
    if (rp_require(b, rp_tflite_is_quantised_byte(rp_tflite_output_tensor(call, 0)),
                   "its output is not int8"))
        rp_tflite_set_centred(call, x, RP_TFLITE_LINEAR);
}

static void svdf(const rp_tflite_call *call)
{
    if (rp_tflite_input_tensor(call, 0)->scales.count) {
        integer_svdf(call);
        return;
    }
    rp_builder *b = call->b;
    rp_view weights = rp_move_axis(b, rp_tflite_real(call, INPUT_WEIGHTS), 0, 1);
    rp_view x = rp_build_matmul(b, rp_tflite_real(call, 0), weights);
    x = filter_in_time(call, x, rp_tflite_real(call, SECOND_WEIGHTS));
    rp_tflite_set_real(call, 0,
                       rp_tflite_activate(b, x, rp_tflite_byte_option(call, SVDF_ACTIVATION)));
}

const rp_tflite_operator rp_tflite_recurrent[] = {
    {"BIDIRECTIONAL_SEQUENCE_LSTM", lstm_both_ways, .is_hybrid = true},
    {"BIDIRECTIONAL_SEQUENCE_RNN", plain_both_ways, PLAIN_ACTIVATION, .is_hybrid = true},
    {"LSTM", lstm_step, .is_hybrid = true},
    {"RNN", plain_step, ACTIVATION, .is_hybrid = true},
    {"SVDF", svdf, .is_hybrid = true},
    {"UNIDIRECTIONAL_SEQUENCE_LSTM", lstm_sequence, .is_hybrid = true},
    {"UNIDIRECTIONAL_SEQUENCE_RNN", plain_sequence, PLAIN_ACTIVATION, .is_hybrid = true},
    {0},
};
