// LSTM layers. Sessions keep no state, so each run starts from zeros.
#include "model/tflite/operators.h"

enum {
    INPUT_GATE,
    FORGET_GATE,
    CANDIDATE,
    OUTPUT_GATE,
    GATE_COUNT
};

// The operator's inputs. Those with one for each gate are in the order above.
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

typedef struct gate {
    // The input's share of the gate, for every step. It is absent for an input gate that is one
    // minus the forget gate.
    rp_view from_input;
    rp_view recurrent_weights, peephole, bias, normalisation_scale;
} gate;

typedef struct lstm {
    const rp_tflite_call *call;
    gate gates[GATE_COUNT];
    rp_view projection, projection_bias;
    rp_view hidden, cell;
} lstm;

static rp_view matrix(const rp_tflite_call *call, size_t i)
{
    rp_view weights = rp_tflite_real(call, i);
    return weights.value ? rp_move_axis(call->b, weights, 0, 1) : weights;
}

static gate read_gate(const rp_tflite_call *call, size_t g, rp_view x)
{
    gate result = {.recurrent_weights = matrix(call, RECURRENT_WEIGHTS + g)};
    result.bias = rp_tflite_real(call, BIASES + g);
    result.normalisation_scale = rp_tflite_real(call, NORMALISATION_SCALES + g);
    if (g != CANDIDATE)
        result.peephole = rp_tflite_real(call, PEEPHOLES + g - (g == OUTPUT_GATE));
    rp_view weights = matrix(call, INPUT_WEIGHTS + g);
    if (weights.value || g != INPUT_GATE)
        result.from_input = rp_build_matmul(call->b, x, weights);
    return result;
}

static rp_view gate_sum(const lstm *l, int g, int64_t time)
{
    const rp_normalise_params normalisation = {RP_NORMALISE_STANDARD, 1e-8F};

    rp_builder *b = l->call->b;
    const gate *it = &l->gates[g];
    rp_view sum = rp_build_matmul(b, l->hidden, it->recurrent_weights);
    sum = rp_add(b, sum, rp_pick(b, it->from_input, 0, time));
    if (it->peephole.value)
        sum = rp_mul_add(b, l->cell, it->peephole, sum);
    if (it->normalisation_scale.value)
        return rp_build_normalise(b, normalisation, sum, 1, 2, it->normalisation_scale, it->bias);
    return rp_add(b, sum, it->bias);
}

static rp_view open_gate(const lstm *l, int g, int64_t time)
{
    return rp_build_unary(l->call->b, RP_OP_SIGMOID, gate_sum(l, g, time));
}

static rp_view clip(const rp_tflite_call *call, int option, rp_view x)
{
    float limit = rp_flat_float(call->options, option);
    return limit > 0 ? rp_clamp(call->b, x, -limit, limit) : x;
}

static void step(lstm *l, int64_t time)
{
    const rp_tflite_call *call = l->call;
    rp_builder *b = call->b;
    int activation = rp_tflite_byte_option(call, ACTIVATION);

    rp_view forget = open_gate(l, FORGET_GATE, time);
    rp_view admit = l->gates[INPUT_GATE].from_input.value ? open_gate(l, INPUT_GATE, time)
                                                          : rp_minus_from(b, 1, forget);
    rp_view added =
        rp_mul(b, admit, rp_tflite_activate(b, gate_sum(l, CANDIDATE, time), activation));
    l->cell = clip(call, CELL_CLIP, rp_mul_add(b, l->cell, forget, added));

    rp_view emit = open_gate(l, OUTPUT_GATE, time);
    l->hidden = rp_mul(b, emit, rp_tflite_activate(b, l->cell, activation));
    if (!l->projection.value)
        return;
    l->hidden = rp_build_matmul(b, l->hidden, l->projection);
    if (l->projection_bias.value)
        l->hidden = rp_add(b, l->hidden, l->projection_bias);
    l->hidden = clip(call, PROJECTION_CLIP, l->hidden);
}

static rp_view initial_state(const rp_tflite_call *call, size_t i, int64_t batch)
{
    rp_view state = rp_tflite_real(call, i);
    return rp_build_reshape(call->b, state,
                            RP_SHAPE(batch, batch ? rp_view_count(&state) / batch : 0));
}

// Runs the layer from [time, batch, features] to [time, batch, outputs].
static rp_view run_steps(const rp_tflite_call *call, rp_view x)
{
    rp_builder *b = call->b;
    if (rp_tflite_input_tensor(call, 0)->scales.count)
        rp_build_fail(b, RP_ERROR_UNSUPPORTED, "an LSTM with a quantised input is not supported");
    if (!rp_require_rank(b, x, 3, 3, "the input"))
        return RP_NO_VIEW;

    lstm l = {call};
    for (size_t g = 0; g < GATE_COUNT; g++)
        l.gates[g] = read_gate(call, g, x);
    l.projection = matrix(call, PROJECTION_WEIGHTS);
    l.projection_bias = rp_tflite_real(call, PROJECTION_BIAS);
    l.hidden = initial_state(call, HIDDEN_STATE, rp_dim(x, 1));
    l.cell = initial_state(call, CELL_STATE, rp_dim(x, 1));

    size_t count = (size_t)rp_dim(x, 0);
    rp_view *outputs = rp_build_alloc(b, count, sizeof *outputs);
    for (size_t time = 0; outputs && time < count && rp_build_take_steps(b, 1); time++) {
        step(&l, (int64_t)time);
        outputs[time] = l.hidden;
    }
    rp_view result = rp_build_ok(b) ? rp_stack(b, outputs, count, 0) : RP_NO_VIEW;
    rp_free(outputs);
    return result;
}

static void one_step(const rp_tflite_call *call)
{
    rp_builder *b = call->b;
    rp_tflite_refuse_option(call, KERNEL_OR_TIME_MAJOR, "the basic kernel");
    rp_log(RP_LOG_WARNING, "node '%s' (LSTM) takes one step, and keeps no state between runs",
           b->origin->name);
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
