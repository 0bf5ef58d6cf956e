// RNN, GRU and LSTM, unrolled over time. The inputs of all steps go through one matmul first.
#include "model/common/recurrent/cells.h"

#include <strings.h>

#include "base/numbers.h"
#include "model/common/indexing.h"
#include "model/onnx/operators.h"
#include "model/onnx/operators/functions.h"

// The value of each kind is its number of gates.
enum cell_kind {
    PLAIN = 1,
    GRU = 3,
    LSTM = 4,
};

enum input {
    INPUT_X,
    INPUT_WEIGHTS,
    INPUT_RECURRENCE,
    INPUT_BIAS,
    INPUT_LENGTHS,
    INPUT_HIDDEN,
    INPUT_STATE,
    INPUT_PEEPHOLES,
};

enum direction {
    FORWARD,
    REVERSE,
    BIDIRECTIONAL,
};

typedef struct layer {
    rp_view x; // [time, batch, features]
    int64_t hidden_size;
    int directions;
    bool is_batch_first;
    bool couples_gates;    // An LSTM's forget gate is one minus its input gate.
    bool resets_after_sum; // A GRU's reset gate applies after the recurrence, not before.
    rp_cell cells[2];
} layer;

// One direction of a layer.
typedef struct pass {
    const layer *layer;
    const rp_cell *cell;
    rp_view recurrence;     // [hidden size, gates x hidden size]
    rp_view candidate_bias; // Only a GRU that applies it before the reset gate has this.
    rp_lstm_gates peepholes;
    rp_view hidden, state;
} pass;

static rp_function_kind find_activation(rp_builder *b, const char *name)
{
    static const char *const names[RP_FUNCTION_COUNT] = {
        [RP_FUNCTION_AFFINE] = "Affine",
        [RP_FUNCTION_ELU] = "Elu",
        [RP_FUNCTION_HARD_SIGMOID] = "HardSigmoid",
        [RP_FUNCTION_LEAKY_RELU] = "LeakyRelu",
        [RP_FUNCTION_RELU] = "Relu",
        [RP_FUNCTION_SCALED_TANH] = "ScaledTanh",
        [RP_FUNCTION_SIGMOID] = "Sigmoid",
        [RP_FUNCTION_SOFTPLUS] = "Softplus",
        [RP_FUNCTION_SOFTSIGN] = "Softsign",
        [RP_FUNCTION_TANH] = "Tanh",
        [RP_FUNCTION_THRESHOLDED_RELU] = "ThresholdedRelu",
    };
    for (int kind = 0; kind < RP_FUNCTION_COUNT; kind++) {
        if (names[kind] && strcasecmp(names[kind], name) == 0)
            return (rp_function_kind)kind;
    }
    rp_build_fail(b, RP_ERROR_UNSUPPORTED, "the activation '%s' is not supported", name);
    return RP_FUNCTION_TANH;
}

// The activations that have a parameter take theirs from a list, in turn.
static double next_parameter(const rp_onnx_attribute *list, size_t *used, double fallback)
{
    return list && *used < list->count ? list->floats[(*used)++] : fallback;
}

static void read_cells(rp_onnx_call *c, layer *l)
{
    const rp_onnx_attribute *names = rp_onnx_attribute_of(c, "activations", RP_ATTRIBUTE_STRINGS);
    const rp_onnx_attribute *alphas =
        rp_onnx_attribute_of(c, "activation_alpha", RP_ATTRIBUTE_FLOATS);
    const rp_onnx_attribute *betas =
        rp_onnx_attribute_of(c, "activation_beta", RP_ATTRIBUTE_FLOATS);
    size_t each = (size_t)RP_MAX(c->variant - 1, 1);
    size_t count = names && names->count ? each * (size_t)l->directions : 0;
    if (count && !rp_require(c->b, names->count >= count, "it needs %zu activations", count))
        return;

    for (int i = 0; i < l->directions; i++) {
        rp_function gate = {c->variant == PLAIN ? RP_FUNCTION_TANH : RP_FUNCTION_SIGMOID};
        l->cells[i] =
            (rp_cell){gate, {RP_FUNCTION_TANH}, {RP_FUNCTION_TANH}, rp_onnx_float(c, "clip", 0)};
    }
    size_t alphas_used = 0, betas_used = 0;
    for (size_t i = 0; i < count; i++) {
        rp_cell *cell = &l->cells[i / each];
        rp_function *function =
            (rp_function *[]){&cell->gate, &cell->candidate, &cell->output}[i % each];
        function->kind = find_activation(c->b, names->strings[i]);
        const rp_onnx_parameters *parameters = &rp_onnx_function_parameters[function->kind];
        if (parameters->alpha_name)
            function->alpha = next_parameter(alphas, &alphas_used, parameters->alpha);
        if (parameters->beta_name)
            function->beta = next_parameter(betas, &betas_used, parameters->beta);
    }
}

// Returns `count` gates from `first` on, of a tensor that has them side by side along its last
// axis.
static rp_view gates(rp_builder *b, const layer *l, rp_view x, int first, int count)
{
    return rp_slice(b, x, -1, first * l->hidden_size, count * l->hidden_size, 1);
}

static void step_lstm(rp_builder *b, pass *p, rp_view projected)
{
    const layer *l = p->layer;
    rp_view all = rp_add(b, rp_build_matmul(b, p->hidden, p->recurrence), projected);
    rp_lstm_gates sums = {.input = gates(b, l, all, 0, 1),
                          .output = gates(b, l, all, 1, 1),
                          .forget = l->couples_gates ? RP_NO_VIEW : gates(b, l, all, 2, 1),
                          .candidate = gates(b, l, all, 3, 1)};
    p->hidden = rp_lstm_step(b, p->cell, &sums, &p->peepholes, &p->state);
}

static void step_gru(rp_builder *b, pass *p, rp_view projected)
{
    const layer *l = p->layer;
    rp_view recurred =
        rp_build_matmul(b, p->hidden, gates(b, l, p->recurrence, 0, l->resets_after_sum ? 3 : 2));
    rp_view both = rp_add(b, gates(b, l, recurred, 0, 2), gates(b, l, projected, 0, 2));
    both = rp_cell_activate(b, p->cell, p->cell->gate, both);
    rp_view update = gates(b, l, both, 0, 1);
    rp_view reset = gates(b, l, both, 1, 1);

    rp_view memory =
        l->resets_after_sum
            ? rp_mul(b, reset, rp_add(b, gates(b, l, recurred, 2, 1), p->candidate_bias))
            : rp_build_matmul(b, rp_mul(b, reset, p->hidden), gates(b, l, p->recurrence, 2, 1));
    rp_view candidate = rp_cell_activate(b, p->cell, p->cell->candidate,
                                         rp_add(b, memory, gates(b, l, projected, 2, 1)));
    p->hidden = rp_add(b, candidate, rp_mul(b, update, rp_sub(b, p->hidden, candidate)));
}

static void step_plain(rp_builder *b, pass *p, rp_view projected)
{
    rp_view sum = rp_add(b, rp_build_matmul(b, p->hidden, p->recurrence), projected);
    p->hidden = rp_cell_activate(b, p->cell, p->cell->gate, sum);
}

// Returns one direction's part of an input whose other axes are `shape`, or zeros if the input is
// left out.
static rp_view part_of(rp_onnx_call *c, const layer *l, size_t input, int direction, rp_shape shape)
{
    rp_builder *b = c->b;
    if (!rp_onnx_has(c, input))
        return rp_filled(b, rp_build_dtype(b, l->x), shape, 0);
    rp_view all = input <= INPUT_RECURRENCE ? rp_onnx_weights(c, input) : rp_onnx_input(c, input);
    int axis = l->is_batch_first && (input == INPUT_HIDDEN || input == INPUT_STATE);
    rp_require(b, rp_dim(all, axis) == l->directions,
               "input %zu has the wrong number of directions", input);
    rp_view part = rp_pick(b, all, axis, direction);
    rp_require_shape(b, part, shape, "one direction's weights or state");
    return part;
}

// Returns the projected inputs, [time, batch, gates x hidden size].
static rp_view start_pass(rp_onnx_call *c, const layer *l, int direction, rp_view x, pass *p)
{
    rp_builder *b = c->b;
    int count = c->variant;
    int64_t width = count * l->hidden_size;
    rp_shape state = RP_SHAPE(rp_dim(x, 1), l->hidden_size);
    *p = (pass){l, &l->cells[direction]};
    p->hidden = part_of(c, l, INPUT_HIDDEN, direction, state);
    p->state = part_of(c, l, INPUT_STATE, direction, state);
    p->recurrence = rp_move_axis(
        b, part_of(c, l, INPUT_RECURRENCE, direction, RP_SHAPE(width, l->hidden_size)), 0, 1);
    if (rp_onnx_has(c, INPUT_PEEPHOLES)) {
        rp_view all = part_of(c, l, INPUT_PEEPHOLES, direction, RP_SHAPE(3 * l->hidden_size));
        p->peepholes = (rp_lstm_gates){.input = gates(b, l, all, 0, 1),
                                       .output = gates(b, l, all, 1, 1),
                                       .forget = gates(b, l, all, 2, 1)};
    }

    rp_view biases = part_of(c, l, INPUT_BIAS, direction, RP_SHAPE(2 * width));
    rp_view recurrent_bias = gates(b, l, biases, count, count);
    if (l->resets_after_sum) {
        p->candidate_bias = gates(b, l, recurrent_bias, 2, 1);
        recurrent_bias = rp_pad_axis(b, gates(b, l, recurrent_bias, 0, 2), 0, 0, l->hidden_size, 0);
    }
    rp_view weights = part_of(c, l, INPUT_WEIGHTS, direction, RP_SHAPE(width, rp_dim(x, 2)));
    rp_view projected = rp_build_matmul(b, x, rp_move_axis(b, weights, 0, 1));
    return rp_add(b, projected, rp_add(b, gates(b, l, biases, 0, count), recurrent_bias));
}

static rp_view reverse_time(rp_builder *b, rp_view x, rp_view lengths)
{
    return lengths.value ? rp_reverse_sequences(b, x, lengths, 0, 1) : rp_reverse(b, x, 0);
}

// Returns the sequences' lengths, or an absent view if every sequence is known to be whole.
static rp_view read_lengths(rp_onnx_call *c, const layer *l)
{
    rp_view lengths = rp_onnx_input(c, INPUT_LENGTHS);
    if (lengths.value)
        rp_require_shape(c->b, lengths, RP_SHAPE(rp_dim(l->x, 1)), "the sequence lengths");
    rp_view distinct = rp_view_distinct(&lengths);
    for (int64_t i = 0; lengths.value && i < rp_view_count(&distinct); i++) {
        if (!rp_build_is_constant(c->b, lengths) || !rp_build_ok(c->b) ||
            rp_integer_at(c->b, distinct, i) != rp_dim(l->x, 0))
            return lengths;
    }
    return RP_NO_VIEW;
}

// Returns the hidden state at each time, and leaves the last one in `p`.
static rp_view run_pass(rp_onnx_call *c, const layer *l, int direction, bool is_reversed, pass *p)
{
    rp_builder *b = c->b;
    rp_view lengths = read_lengths(c, l);
    rp_view projected =
        start_pass(c, l, direction, is_reversed ? reverse_time(b, l->x, lengths) : l->x, p);
    int64_t count = rp_dim(l->x, 0);
    rp_view *history = rp_onnx_scratch(c, (size_t)count, sizeof *history);
    for (int64_t t = 0; history && t < count && rp_build_take_steps(c->b, 1); t++) {
        pass before = *p;
        rp_view now = rp_pick(b, projected, 0, t);
        (c->variant == LSTM ? step_lstm : c->variant == GRU ? step_gru : step_plain)(b, p, now);
        history[t] = p->hidden;
        if (lengths.value) {
            rp_view is_running = rp_above(b, rp_unsqueeze(b, lengths, 1), (double)t);
            history[t] = rp_select(b, is_running, p->hidden, rp_like(b, now, 0));
            p->hidden = rp_select(b, is_running, p->hidden, before.hidden);
            p->state = rp_select(b, is_running, p->state, before.state);
        }
    }
    rp_view all = count ? rp_stack(b, history, (size_t)count, 0) : gates(b, l, projected, 0, 1);
    return is_reversed ? reverse_time(b, all, lengths) : all;
}

static rp_view lower_recurrent(rp_onnx_call *c)
{
    rp_builder *b = c->b;
    int direction = rp_onnx_choice(c, "direction", "forward reverse bidirectional");
    layer l = {rp_onnx_input(c, INPUT_X), rp_dim(rp_onnx_elements(c, INPUT_RECURRENCE), -1),
               direction == BIDIRECTIONAL ? 2 : 1, rp_onnx_int(c, "layout", 0)};
    l.couples_gates = c->variant == LSTM && rp_onnx_int(c, "input_forget", 0);
    l.resets_after_sum = c->variant == GRU && rp_onnx_int(c, "linear_before_reset", 0);
    rp_onnx_int(c, "output_sequence", 0); // It only repeats what the outputs show.
    rp_require(b, rp_onnx_int(c, "hidden_size", l.hidden_size) == l.hidden_size,
               "'hidden_size' is not that of the weights");
    rp_require_rank(b, l.x, 3, 3, "the input");
    l.x = l.is_batch_first ? rp_move_axis(b, l.x, 0, 1) : l.x;
    read_cells(c, &l);

    rp_view sequences[2] = {0}, hiddens[2] = {0}, states[2] = {0};
    for (int i = 0; i < l.directions && rp_build_ok(b); i++) {
        pass p;
        sequences[i] = run_pass(c, &l, i, i == 1 || direction == REVERSE, &p);
        hiddens[i] = p.hidden;
        states[i] = p.state;
    }
    size_t count = (size_t)l.directions;
    rp_onnx_set(c, 1, rp_stack(b, hiddens, count, l.is_batch_first));
    if (c->variant == LSTM)
        rp_onnx_set(c, 2, rp_stack(b, states, count, l.is_batch_first));
    // The result is stored as [time, batch, direction, hidden size], which is how the next layer
    // wants it.
    rp_view y = rp_stack(b, sequences, count, 2);
    return l.is_batch_first ? rp_move_axis(b, y, 0, 1) : rp_move_axis(b, y, 2, 1);
}

const rp_onnx_operator rp_onnx_recurrent[] = {
    {"GRU", lower_recurrent, GRU, .since_opset = 1, .inputs = 3, .optional_inputs = 3},
    {"LSTM", lower_recurrent, LSTM, .since_opset = 1, .inputs = 3, .optional_inputs = 5},
    {"RNN", lower_recurrent, PLAIN, .since_opset = 1, .inputs = 3, .optional_inputs = 3},
    {0},
};
