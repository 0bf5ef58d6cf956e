// RNN, GRU and LSTM. The inputs of all steps go through one matmul first. The steps are then one
// node if the cell is a usual one, and otherwise a loop for each direction.
#include <math.h>

#include "base/numbers.h"
#include "model/common/indexing.h"
#include "model/common/loop.h"
#include "model/common/recurrent/cells.h"
#include "model/common/recurrent/fused.h"
#include "model/onnx/operators.h"
#include "model/onnx/operators/functions.h"

// The value of each kind is its number of gates.
enum layer_kind {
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

// There are D directions and B sequences, and a cell has G gates of H units.
typedef struct layer {
    rp_builder *b;
    enum layer_kind kind;
    rp_view x; // [time, B, features]
    int64_t hidden_size;
    int directions;
    bool is_batch_first;
    bool couples_gates;    // An LSTM's forget gate is one minus its input gate.
    bool resets_after_sum; // A GRU's reset gate applies after the recurrence, not before.
    rp_cell cells[2];
    rp_fused_layer tensors;
} layer;

// One direction of a layer, as a loop.
typedef struct pass {
    const layer *layer;
    const rp_cell *cell;
    rp_view recurrence; // [H, G x H]
    rp_lstm_gates peepholes;
    rp_view hidden, memory;
} pass;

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
        function->kind = rp_onnx_find_activation(c->b, names->strings[i]);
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
    p->hidden = rp_lstm_step(b, p->cell, &sums, &p->peepholes, &p->memory);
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

    rp_view recalled =
        l->resets_after_sum
            ? rp_mul(b, reset, rp_add(b, gates(b, l, recurred, 2, 1), p->memory))
            : rp_build_matmul(b, rp_mul(b, reset, p->hidden), gates(b, l, p->recurrence, 2, 1));
    rp_view candidate = rp_cell_activate(b, p->cell, p->cell->candidate,
                                         rp_add(b, recalled, gates(b, l, projected, 2, 1)));
    p->hidden = rp_add(b, candidate, rp_mul(b, update, rp_sub(b, p->hidden, candidate)));
}

static void step_plain(rp_builder *b, pass *p, rp_view projected)
{
    rp_view sum = rp_add(b, rp_build_matmul(b, p->hidden, p->recurrence), projected);
    p->hidden = rp_cell_activate(b, p->cell, p->cell->gate, sum);
}

static void lower_step(void *context, rp_loop_values *trip)
{
    pass *p = context;
    const layer *l = p->layer;
    rp_builder *b = l->b;
    rp_view *state = trip->carried;
    p->hidden = state[0];
    p->memory = l->kind == LSTM ? state[1] : p->memory;
    (l->kind == LSTM ? step_lstm : l->kind == GRU ? step_gru : step_plain)(b, p, trip->scanned[0]);

    const rp_view next[] = {p->hidden, p->memory};
    rp_view lengths = l->tensors.lengths;
    rp_view is_running =
        lengths.value ? rp_less(b, trip->index, rp_unsqueeze(b, lengths, 1)) : RP_NO_VIEW;
    for (size_t i = 0; i < trip->carried_count; i++)
        state[i] = lengths.value ? rp_select(b, is_running, next[i], state[i]) : next[i];
    trip->collected[0] =
        lengths.value ? rp_select(b, is_running, p->hidden, rp_like(b, p->hidden, 0)) : p->hidden;
}

static rp_view reverse_time(rp_builder *b, rp_view x, rp_view lengths)
{
    return lengths.value ? rp_reverse_sequences(b, x, lengths, 0, 1) : rp_reverse(b, x, 0);
}

// Returns one direction's hidden state at each time, and gives its last hidden state and memory.
static rp_view run_pass(rp_lowering *lowering, const layer *l, int direction, rp_view *out_state)
{
    rp_builder *b = l->b;
    const rp_fused_layer *t = &l->tensors;
    out_state[0] = rp_pick(b, t->hidden, 1, direction);
    out_state[1] = rp_pick(b, t->memory, 1, direction);
    pass p = {l, &l->cells[direction],
              rp_move_axis(b, rp_pick(b, t->recurrence, 0, direction), 0, 1),
              .memory = out_state[1]};
    if (t->peepholes.value) {
        rp_view all = rp_pick(b, t->peepholes, 0, direction);
        p.peepholes = (rp_lstm_gates){.input = gates(b, l, all, 0, 1),
                                      .output = gates(b, l, all, 1, 1),
                                      .forget = gates(b, l, all, 2, 1)};
    }

    bool is_backward = direction >= t->params.first_backward;
    rp_view x = is_backward ? reverse_time(b, l->x, t->lengths) : l->x;
    rp_view sums =
        rp_build_matmul(b, x, rp_move_axis(b, rp_pick(b, t->weights, 0, direction), 0, 1));
    sums = rp_add(b, sums, rp_pick(b, t->bias, 0, direction));
    rp_view all = RP_NO_VIEW;
    rp_loop loop = {{.carried = out_state, &sums, &all, l->kind == LSTM ? 2 : 1, 1, 1},
                    .lower_trip = lower_step,
                    .context = &p,
                    .has_equal_trips = true};
    rp_loop_lower(lowering, &loop);
    all = all.value ? all : gates(b, l, sums, 0, 1);
    return is_backward ? reverse_time(b, all, t->lengths) : all;
}

// Does what rp_fused_layer_run() does, for any cell.
static rp_view run_as_loops(rp_lowering *lowering, layer *l)
{
    rp_builder *b = l->b;
    rp_view sequences[2] = {0}, states[2][2] = {0};
    for (int i = 0; i < l->directions && rp_build_ok(b); i++)
        sequences[i] = run_pass(lowering, l, i, states[i]);
    size_t count = (size_t)l->directions;
    l->tensors.hidden = rp_stack(b, (rp_view[]){states[0][0], states[1][0]}, count, 1);
    l->tensors.memory = rp_stack(b, (rp_view[]){states[0][1], states[1][1]}, count, 1);
    return rp_stack(b, sequences, count, 2);
}

static bool has_usual_cell(const layer *l)
{
    for (const rp_cell *cell = l->cells; cell < l->cells + l->directions; cell++) {
        if (cell->gate.kind != (l->kind == PLAIN ? RP_FUNCTION_TANH : RP_FUNCTION_SIGMOID) ||
            cell->candidate.kind != RP_FUNCTION_TANH || cell->output.kind != RP_FUNCTION_TANH)
            return false;
    }
    return !l->couples_gates;
}

// Returns an input with its directions first, or zeros if it is left out. `shape` is that of one
// direction.
static rp_view read_input(rp_onnx_call *c, const layer *l, size_t input, rp_shape shape)
{
    rp_builder *b = c->b;
    if (!rp_onnx_has(c, input)) {
        rp_view zeros = rp_filled(b, rp_build_dtype(b, l->x), shape, 0);
        return rp_view_insert_axis(&zeros, 0, l->directions);
    }
    rp_view all = input <= INPUT_RECURRENCE ? rp_onnx_weights(c, input) : rp_onnx_input(c, input);
    int axis = l->is_batch_first && (input == INPUT_HIDDEN || input == INPUT_STATE);
    rp_require(b, rp_dim(all, axis) == l->directions,
               "input %zu has the wrong number of directions", input);
    rp_require_shape(b, rp_pick(b, all, axis, 0), shape, "one direction's weights or state");
    return rp_move_axis(b, all, axis, 0);
}

// Returns the sequences' lengths as int64, or an absent view if all are known to be whole.
static rp_view read_lengths(rp_onnx_call *c, const layer *l)
{
    rp_builder *b = c->b;
    rp_view lengths = rp_onnx_input(c, INPUT_LENGTHS);
    int64_t steps = rp_dim(l->x, 0);
    if (!lengths.value ||
        !rp_require_shape(b, lengths, RP_SHAPE(rp_dim(l->x, 1)), "the sequence lengths"))
        return RP_NO_VIEW;
    rp_view distinct = rp_view_distinct(&lengths);
    for (int64_t i = 0; i < rp_view_count(&distinct); i++) {
        // Looking a length up fails the run if it is longer than the input.
        if (!rp_build_is_constant(b, lengths) || rp_integer_at(b, distinct, i) != steps)
            return rp_build_take(b, rp_build_iota(b, RP_INT64, steps + 1), 0,
                                 rp_at_least(b, lengths, 0));
    }
    return RP_NO_VIEW;
}

static void read_tensors(rp_onnx_call *c, layer *l)
{
    rp_builder *b = c->b;
    rp_fused_layer *t = &l->tensors;
    int count = (int)l->kind;
    int64_t width = count * l->hidden_size;
    rp_shape state = RP_SHAPE(rp_dim(l->x, 1), l->hidden_size);
    t->weights = read_input(c, l, INPUT_WEIGHTS, RP_SHAPE(width, rp_dim(l->x, 2)));
    t->recurrence = read_input(c, l, INPUT_RECURRENCE, RP_SHAPE(width, l->hidden_size));
    t->hidden = rp_move_axis(b, read_input(c, l, INPUT_HIDDEN, state), 0, 1);
    t->memory = rp_move_axis(b, read_input(c, l, INPUT_STATE, state), 0, 1);
    t->lengths = read_lengths(c, l);
    if (rp_onnx_has(c, INPUT_PEEPHOLES))
        t->peepholes = read_input(c, l, INPUT_PEEPHOLES, RP_SHAPE(3 * l->hidden_size));

    rp_view biases = read_input(c, l, INPUT_BIAS, RP_SHAPE(2 * width));
    rp_view recurrent_bias = gates(b, l, biases, count, count);
    if (l->resets_after_sum) {
        t->memory = rp_build_broadcast(b, gates(b, l, recurrent_bias, 2, 1), t->hidden.shape);
        recurrent_bias = rp_pad_axis(b, gates(b, l, recurrent_bias, 0, 2), 1, 0, l->hidden_size, 0);
    }
    t->bias = rp_add(b, gates(b, l, biases, 0, count), recurrent_bias);
}

static rp_view lower_recurrent(rp_onnx_call *c)
{
    rp_builder *b = c->b;
    int direction = rp_onnx_choice(c, "direction", "forward reverse bidirectional");
    layer l = {b,
               (enum layer_kind)c->variant,
               rp_onnx_input(c, INPUT_X),
               rp_dim(rp_onnx_elements(c, INPUT_RECURRENCE), -1),
               direction == BIDIRECTIONAL ? 2 : 1,
               rp_onnx_int(c, "layout", 0)};
    l.couples_gates = c->variant == LSTM && rp_onnx_int(c, "input_forget", 0);
    l.resets_after_sum = c->variant == GRU && rp_onnx_int(c, "linear_before_reset", 0);
    rp_onnx_int(c, "output_sequence", 0); // It only repeats what the outputs show.
    rp_require(b, rp_onnx_int(c, "hidden_size", l.hidden_size) == l.hidden_size,
               "'hidden_size' is not that of the weights");
    rp_require_rank(b, l.x, 3, 3, "the input");
    l.x = l.is_batch_first ? rp_move_axis(b, l.x, 0, 1) : l.x;
    read_cells(c, &l);
    read_tensors(c, &l);
    rp_cell_kind gru = l.resets_after_sum ? RP_CELL_GRU : RP_CELL_GRU_RESET_FIRST;
    l.tensors.params =
        (rp_recurrent_params){l.kind == LSTM  ? RP_CELL_LSTM
                              : l.kind == GRU ? gru
                                              : RP_CELL_PLAIN,
                              .first_backward = direction != REVERSE, .memory_bound = INFINITY,
                              .sum_bound = l.cells->clip > 0 ? (float)l.cells->clip : INFINITY};

    // The result is stored as [time, batch, direction, hidden size], which is how the next layer
    // wants it.
    rp_lowering *lowering = c->frame->run->lowering;
    rp_view y = has_usual_cell(&l) && rp_fused_layer_suits(lowering, &l.tensors, l.x)
                    ? rp_fused_layer_run(b, &l.tensors, l.x)
                    : run_as_loops(lowering, &l);
    rp_onnx_set(c, 1, rp_move_axis(b, l.tensors.hidden, 1, l.is_batch_first));
    if (l.kind == LSTM)
        rp_onnx_set(c, 2, rp_move_axis(b, l.tensors.memory, 1, l.is_batch_first));
    return l.is_batch_first ? rp_move_axis(b, y, 0, 1) : rp_move_axis(b, y, 2, 1);
}

const rp_onnx_operator rp_onnx_recurrent[] = {
    {"GRU", lower_recurrent, GRU, .since_opset = 1, .inputs = 3, .optional_inputs = 3},
    {"LSTM", lower_recurrent, LSTM, .since_opset = 1, .inputs = 3, .optional_inputs = 5},
    {"RNN", lower_recurrent, PLAIN, .since_opset = 1, .inputs = 3, .optional_inputs = 3},
    {0},
};
