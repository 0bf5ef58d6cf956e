// The LSTMs with 8-bit inputs, weights and hidden state, and an int16 cell. A gate's sum has 12
// bits after the point, and its value 15. The arithmetic is in int32, and rounds as LiteRT's does.
#include <math.h>

#include "base/dtype.h"
#include "model/common/layers.h"
#include "model/tflite/logistic.h"
#include "model/tflite/operators/lstm.h"

enum {
    SUM_BITS = 12,
    GATE_BITS = 15,
    FEWEST_CELL_BITS = 9,
    HIDDEN_INTERMEDIATE = RP_GATE_COUNT, // It follows those of the gates' sums.
};

typedef struct layer {
    const rp_tflite_call *call;
    rp_builder *b;
    int cell_bits;                     // The cell's scale is a power of two.
    rp_view logistic, tanh, cell_tanh; // These are tables, for every int16 from the lowest up.
    rp_view from_input[RP_GATE_COUNT]; // Each has the input's part of a gate's sum at every step.
    rp_view hidden, cell;
} layer;

static float input_scale(const layer *l, size_t i)
{
    return (float)rp_tflite_scale(rp_tflite_input_tensor(l->call, i));
}

static rp_view wide_input(const layer *l, size_t i)
{
    rp_view x = rp_tflite_stored(l->call, i);
    return x.value ? rp_build_cast(l->b, x, RP_INT32) : x;
}

static rp_view tabulate(rp_builder *b, int16_t (*function)(int16_t, int), int fraction_bits)
{
    void *values;
    rp_view table = rp_build_table(b, RP_INT32, RP_SHAPE(UINT16_MAX + 1), &values);
    for (int x = INT16_MIN; values && x <= INT16_MAX; x++)
        ((int32_t *)values)[x - INT16_MIN] = function((int16_t)x, fraction_bits);
    return table;
}

static rp_view look_up(rp_builder *b, rp_view table, rp_view x)
{
    return rp_build_take(b, table, 0, rp_plus(b, x, -(double)INT16_MIN));
}

static rp_view saturate(rp_builder *b, rp_view x, rp_dtype dtype)
{
    return rp_clamp(b, x, (double)rp_dtype_min(dtype), (double)rp_dtype_max(dtype));
}

static rp_view rescale(rp_builder *b, rp_view x, double factor)
{
    return rp_tflite_rescale(b, x, rp_build_scalar(b, RP_FLOAT64, factor));
}

// Rounds with ties away from zero. A factor just under a power of two rounds only once.
static rp_view drop_bits(rp_builder *b, rp_view x, int bits)
{
    return rescale(b, x, ldexp(1 - 0x1p-31, -bits));
}

static rp_view product(rp_builder *b, rp_view x, rp_view y, int dropped_bits)
{
    return drop_bits(b, rp_mul(b, x, y), dropped_bits);
}

typedef struct encoding {
    float scale;
    int32_t zero_point;
} encoding;

static encoding encoding_of(const rp_tflite_tensor *tensor)
{
    return (encoding){(float)rp_tflite_scale(tensor), rp_tflite_zero_point(tensor)};
}

// How the hidden state is stored before any projection. LiteRT negates the zero point of one that
// it projects, which changes nothing but the values at which it saturates.
static encoding hidden_encoding(const layer *l)
{
    encoding e = encoding_of(rp_tflite_intermediate_tensor(l->call, HIDDEN_INTERMEDIATE));
    if (rp_tflite_index(l->call->node->inputs, PROJECTION_WEIGHTS) >= 0)
        e.zero_point = -e.zero_point;
    return e;
}

// Multiplies int8 x by one of the layer's matrices. Adds the bias unless that is absent, and gives
// the result in steps of `scale`.
static rp_view times_rows(const layer *l, rp_view x, encoding of_x, size_t weights, rp_view bias,
                          float scale)
{
    rp_builder *b = l->b;
    const rp_tflite_tensor *matrix = rp_tflite_input_tensor(l->call, weights);
    rp_require(b, matrix->dtype == RP_INT8 && matrix->scales.count == 1,
               "input %zu: expected int8 weights with one scale", weights);
    rp_quantisation q = {rp_build_integer(b, RP_INT32, of_x.zero_point), .output_dtype = RP_INT32};
    rp_view sums = rp_build_quantised_matmul(
        b, x, rp_move_axis(b, rp_tflite_stored(l->call, weights), 0, 1), &q);
    return rescale(b, bias.value ? rp_add(b, sums, bias) : sums,
                   input_scale(l, weights) * of_x.scale / scale);
}

static bool is_normalised(const layer *l)
{
    return rp_tflite_index(l->call->node->inputs, NORMALISATION_SCALES + RP_FORGET_GATE) >= 0;
}

static float sum_scale(const layer *l, size_t gate)
{
    return is_normalised(l) ? (float)rp_tflite_scale(rp_tflite_intermediate_tensor(l->call, gate))
                            : 1.0F / (1 << SUM_BITS);
}

// The normalised sums have 10 bits after the point, and so has the bias, in the weights' steps.
static rp_view normalise(const layer *l, size_t gate, rp_view sum)
{
    const rp_normalise_params standard = {RP_NORMALISE_STANDARD, 1e-8F};

    rp_builder *b = l->b;
    rp_view x = rp_build_normalise(b, standard, rp_as_float(b, sum), 1, 2, RP_NO_VIEW, RP_NO_VIEW);
    x = rp_build_cast(b, rp_build_unary(b, RP_OP_ROUND, rp_times(b, x, 0x1p10)), RP_INT32);
    x = rp_mul_add(b, x, wide_input(l, NORMALISATION_SCALES + gate), wide_input(l, BIASES + gate));
    x = drop_bits(b, x, 10);
    return saturate(b, rescale(b, x, ldexp(input_scale(l, NORMALISATION_SCALES + gate), SUM_BITS)),
                    RP_INT16);
}

static rp_view open_gate(const layer *l, size_t gate, int64_t time)
{
    rp_builder *b = l->b;
    float scale = sum_scale(l, gate);
    rp_view sum =
        times_rows(l, l->hidden, encoding_of(rp_tflite_input_tensor(l->call, HIDDEN_STATE)),
                   RECURRENT_WEIGHTS + gate, RP_NO_VIEW, scale);
    sum = saturate(b, rp_add(b, sum, rp_pick(b, l->from_input[gate], 0, time)), RP_INT16);

    size_t peephole = rp_tflite_peephole(gate);
    if (gate != RP_CANDIDATE_GATE && rp_tflite_stored(l->call, peephole).value) {
        rp_view seen = rescale(b, rp_mul(b, l->cell, wide_input(l, peephole)),
                               ldexpf(input_scale(l, peephole), -l->cell_bits) / scale);
        sum = saturate(b, rp_add(b, sum, seen), RP_INT16);
    }
    if (is_normalised(l))
        sum = normalise(l, gate, sum);
    return look_up(b, gate == RP_CANDIDATE_GATE ? l->tanh : l->logistic, sum);
}

// Applies an option's bound, unless that is less than one step of `scale`.
static rp_view clip(const layer *l, rp_view x, int option, float scale, rp_dtype dtype)
{
    double bound =
        fmin(truncf(rp_flat_float(l->call->options, option) / scale), (double)rp_dtype_max(dtype));
    return bound > 0 ? rp_clamp(l->b, x, -bound, bound) : saturate(l->b, x, dtype);
}

static rp_view project(const layer *l, rp_view hidden)
{
    const rp_tflite_call *call = l->call;
    float scale = input_scale(l, HIDDEN_STATE);
    rp_view x = times_rows(l, hidden, hidden_encoding(l), PROJECTION_WEIGHTS,
                           wide_input(l, PROJECTION_BIAS), scale);
    x = rp_plus(l->b, x, rp_tflite_zero_point(rp_tflite_input_tensor(call, HIDDEN_STATE)));
    return rp_build_cast(l->b, clip(l, x, PROJECTION_CLIP, scale, RP_INT8), RP_INT8);
}

static void step(layer *l, int64_t time)
{
    rp_builder *b = l->b;
    rp_view forget = open_gate(l, RP_FORGET_GATE, time);
    rp_view admit = l->from_input[RP_INPUT_GATE].value ? open_gate(l, RP_INPUT_GATE, time)
                                                       : rp_minus_from(b, INT16_MAX, forget);
    rp_view added =
        product(b, admit, open_gate(l, RP_CANDIDATE_GATE, time), 2 * GATE_BITS - l->cell_bits);
    rp_view cell = rp_add(b, product(b, forget, l->cell, GATE_BITS), added);
    l->cell = clip(l, cell, CELL_CLIP, input_scale(l, CELL_STATE), RP_INT16);

    encoding hidden = hidden_encoding(l);
    rp_view emit = open_gate(l, RP_OUTPUT_GATE, time);
    rp_view x = rescale(b, rp_mul(b, emit, look_up(b, l->cell_tanh, l->cell)),
                        (float)(0x1p-30 / hidden.scale));
    x = rp_build_cast(b, saturate(b, rp_plus(b, x, hidden.zero_point), RP_INT8), RP_INT8);
    l->hidden = rp_tflite_stored(l->call, PROJECTION_WEIGHTS).value ? project(l, x) : x;
}

static bool prepare(layer *l, rp_view x)
{
    const rp_tflite_call *call = l->call;
    rp_builder *b = l->b;
    const rp_tflite_tensor *input = rp_tflite_input_tensor(call, 0);
    if (input->dtype != RP_INT8 || rp_tflite_input_tensor(call, CELL_STATE)->dtype != RP_INT16 ||
        call->node->intermediates.count != HIDDEN_INTERMEDIATE + 1)
        rp_build_fail(
            b, RP_ERROR_UNSUPPORTED,
            "a quantised LSTM must have an int8 input, an int16 cell and 5 intermediates");
    double cell_bits = -roundf(log2f(input_scale(l, CELL_STATE)));
    rp_require(b, cell_bits >= FEWEST_CELL_BITS && cell_bits <= GATE_BITS,
               "expected a scale from 2^-15 to 2^-9 for the cell, got %g",
               input_scale(l, CELL_STATE));
    if (!rp_require_rank(b, x, 3, 3, "the input"))
        return false;

    l->cell_bits = (int)cell_bits;
    l->logistic = tabulate(b, rp_fixed_logistic, SUM_BITS);
    l->tanh = tabulate(b, rp_fixed_tanh, SUM_BITS);
    l->cell_tanh = l->cell_bits == SUM_BITS ? l->tanh : tabulate(b, rp_fixed_tanh, l->cell_bits);
    for (size_t gate = 0; gate < RP_GATE_COUNT; gate++) {
        if (gate == RP_INPUT_GATE && !rp_tflite_stored(call, INPUT_WEIGHTS + gate).value)
            continue;
        rp_view bias = is_normalised(l) ? RP_NO_VIEW : wide_input(l, BIASES + gate);
        l->from_input[gate] = saturate(
            b, times_rows(l, x, encoding_of(input), INPUT_WEIGHTS + gate, bias, sum_scale(l, gate)),
            RP_INT16);
    }
    rp_shape rows = RP_SHAPE(rp_dim(x, 1), -1);
    l->hidden = rp_reshape_open(b, rp_tflite_stored(call, HIDDEN_STATE), rows);
    l->cell = rp_reshape_open(b, wide_input(l, CELL_STATE), rows);
    return rp_build_ok(b);
}

rp_view rp_tflite_integer_lstm(const rp_tflite_call *call, rp_view x)
{
    rp_builder *b = call->b;
    layer l = {call, b};
    if (!prepare(&l, x))
        return RP_NO_VIEW;
    size_t count = (size_t)rp_dim(x, 0);
    rp_view *outputs = rp_build_alloc(b, count, sizeof *outputs);
    for (size_t time = 0; outputs && time < count && rp_build_take_steps(b, 1); time++) {
        step(&l, (int64_t)time);
        outputs[time] = l.hidden;
    }
    rp_view result = rp_build_ok(b) ? rp_stack(b, outputs, count, 0) : RP_NO_VIEW;
    rp_free(outputs);
    rp_tflite_set_state(call, HIDDEN_STATE, l.hidden);
    rp_tflite_set_state(call, CELL_STATE, rp_build_cast(b, l.cell, RP_INT16));
    return result;
}

// The basic kernel's products of int16 drop 15 bits, with ties upward.
static rp_view basic_product(rp_builder *b, rp_view x, rp_view y)
{
    rp_view wide = rp_mul(b, x, y);
    return rp_divide_down(b, rp_plus(b, wide, 0x1p14), rp_like(b, wide, 0x1p15));
}

// The input and the hidden state are from -1 to 1, and the cell from -16 to 16.
void rp_tflite_integer_basic_lstm(const rp_tflite_call *call, rp_tflite_basic_step *step)
{
    enum {
        ZERO_POINT = 128,
        HIDDEN_BITS = 7,
        CELL_BITS = 11
    };

    rp_builder *b = call->b;
    layer l = {call, b};
    const rp_tflite_tensor *cell = rp_tflite_output_tensor(call, 1);
    if (rp_build_dtype(b, step->joined) != RP_UINT8 || cell->dtype != RP_INT16 ||
        roundf(log2f((float)rp_tflite_scale(cell))) != -CELL_BITS)
        rp_build_fail(
            b, RP_ERROR_UNSUPPORTED,
            "a quantised basic LSTM must have uint8 inputs, and an int16 cell in steps of 2^-11");
    rp_quantisation q = {rp_build_integer(b, RP_INT32, ZERO_POINT),
                         rp_tflite_zero_points(b, rp_tflite_input_tensor(call, BASIC_WEIGHTS)),
                         .output_dtype = RP_INT32};
    rp_view weights = rp_move_axis(b, rp_tflite_stored(call, BASIC_WEIGHTS), 0, 1);
    rp_view sums = rp_build_quantised_matmul(b, step->joined, weights, &q);
    sums = rescale(b, rp_add(b, sums, wide_input(&l, BASIC_BIAS)),
                   ldexp(input_scale(&l, BASIC_BIAS), SUM_BITS));
    sums = saturate(b, sums, RP_INT16);
    step->sums = rp_build_cast(b, sums, RP_INT16);

    l.logistic = tabulate(b, rp_fixed_logistic, SUM_BITS);
    l.tanh = tabulate(b, rp_fixed_tanh, SUM_BITS);
    rp_view gates[RP_GATE_COUNT];
    sums = rp_split_axis(b, sums, -1, RP_GATE_COUNT);
    for (int gate = 0; gate < RP_GATE_COUNT; gate++)
        gates[gate] = look_up(b, gate == BASIC_CANDIDATE_GATE ? l.tanh : l.logistic,
                              rp_pick(b, sums, -2, gate));
    rp_view added = basic_product(b, gates[BASIC_INPUT_GATE], gates[BASIC_CANDIDATE_GATE]);
    rp_view kept = basic_product(b, gates[BASIC_FORGET_GATE], wide_input(&l, BASIC_CELL));
    l.cell = saturate(b, rp_add(b, drop_bits(b, added, GATE_BITS - CELL_BITS), kept), RP_INT16);
    step->cell = rp_build_cast(b, l.cell, RP_INT16);

    rp_view x = saturate(b, rp_times(b, l.cell, 1 << (SUM_BITS - CELL_BITS)), RP_INT16);
    x = basic_product(b, gates[BASIC_OUTPUT_GATE], look_up(b, l.tanh, x));
    x = rp_plus(b, drop_bits(b, x, GATE_BITS - HIDDEN_BITS), ZERO_POINT);
    step->hidden = rp_build_cast(b, saturate(b, x, RP_UINT8), RP_UINT8);
}
