// One step of a recurrent layer: the product of its state and its weights, and then its gates.
#ifndef RP_BACKEND_CPU_SIMD_RECURRENT_H
#define RP_BACKEND_CPU_SIMD_RECURRENT_H

#include "backend/cpu/simd/functions.h"

enum {
    STATE_ROWS = REGISTERS == 32 ? 5 : 3 // Their sums fill the registers.
};

TEMPLATE void multiply_panel(const rp_state_product *product, size_t panel, size_t row, size_t rows)
{
    const size_t width = RP_STATE_VECTORS * LANES;
    const float *weights = product->weights + panel * product->depth * width;
    const float *states = product->states + row * product->state_stride;
    vf sums[STATE_ROWS * RP_STATE_VECTORS] = {0};
    UNROLLED_TWICE
    for (size_t k = 0; k < product->depth; k++, weights += width) {
        UNROLLED
        for (size_t v = 0; v < RP_STATE_VECTORS; v++) {
            vf weight = vf_load(weights + v * LANES);
            UNROLLED
            for (size_t r = 0; r < rows; r++)
                sums[r * RP_STATE_VECTORS + v] += states[r * product->state_stride + k] * weight;
        }
    }
    float *out = product->products + row * product->product_stride + panel * width;
    size_t stride = product->product_stride;
    UNROLLED
    for (size_t i = 0; i < rows * RP_STATE_VECTORS; i++)
        vf_store(out + i / RP_STATE_VECTORS * stride + i % RP_STATE_VECTORS * LANES, sums[i]);
}

static void simd_multiply_state(const rp_state_product *product)
{
    for (size_t i = 0; i < product->panels; i++) {
        size_t panel = product->is_reversed ? product->panels - 1 - i : i, row = 0;
        for (; row + STATE_ROWS <= product->rows && product->rows - row != STATE_ROWS + 1;
             row += STATE_ROWS)
            multiply_panel(product, panel, row, STATE_ROWS);
        for (; row + 2 <= product->rows; row += 2)
            multiply_panel(product, panel, row, 2);
        if (row < product->rows)
            multiply_panel(product, panel, row, 1);
    }
}

// These give a vector of units, from `unit` on.

TEMPLATE vf given_sum(const rp_cell_row *row, size_t gate, size_t unit)
{
    return vf_load_some(row->sums + gate * row->size + unit, row->size - unit);
}

// A *bare* cell has no peepholes and no bound on its sums, and has loops of its own.
TEMPLATE vf bounded(const rp_cell_row *row, vf sum, bool is_bare)
{
    return is_bare ? sum : vf_clamp(sum, -row->sum_bound, row->sum_bound);
}

TEMPLATE vf gate_sum(const rp_cell_row *row, size_t gate, size_t unit, bool is_bare)
{
    vf sum = given_sum(row, gate, unit) + vf_load(row->gate_products + gate * row->size + unit);
    if (!is_bare && row->peepholes)
        sum += vf_load(row->memory + unit) *
               vf_load_some(row->peepholes + gate * row->size + unit, row->size - unit);
    return bounded(row, sum, is_bare);
}

TEMPLATE vf candidate_of(const rp_cell_row *row, size_t gate, size_t unit, vf recalled,
                         bool is_bare)
{
    return vf_tanh(bounded(row, given_sum(row, gate, unit) + recalled, is_bare));
}

TEMPLATE vf lstm_memory(const rp_cell_row *row, size_t unit, bool is_bare)
{
    vf candidate = candidate_of(row, 3, unit, vf_load(row->candidate_products + unit), is_bare);
    vf forget = vf_times_sigmoid(vf_splat(1), gate_sum(row, 2, unit, is_bare));
    vf memory = forget * vf_load(row->memory + unit) +
                vf_times_sigmoid(candidate, gate_sum(row, 0, unit, is_bare));
    return vf_clamp(memory, -row->memory_bound, row->memory_bound);
}

TEMPLATE vf next_hidden(const rp_cell_row *row, size_t unit, bool is_bare)
{
    if (row->kind == RP_CELL_LSTM)
        return vf_times_sigmoid(vf_tanh(vf_load(row->memory + unit)),
                                gate_sum(row, 1, unit, is_bare));
    vf recalled = vf_load(row->candidate_products + unit);
    if (row->kind == RP_CELL_PLAIN)
        return candidate_of(row, 0, unit, recalled, is_bare);
    if (row->kind == RP_CELL_GRU)
        recalled = vf_times_sigmoid(recalled + vf_load(row->memory + unit),
                                    gate_sum(row, 1, unit, is_bare));
    vf candidate = candidate_of(row, 2, unit, recalled, is_bare);
    return candidate + vf_times_sigmoid(vf_load(row->hidden + unit) - candidate,
                                        gate_sum(row, 0, unit, is_bare));
}

// An LSTM's memory has a loop of its own, since the processor overlaps more turns of a short loop.
TEMPLATE void step_units(const rp_cell_row *given, bool is_bare)
{
    const rp_cell_row row = *given;
    for (size_t unit = 0; row.kind == RP_CELL_LSTM && unit < row.size; unit += LANES)
        vf_store(row.memory + unit, lstm_memory(&row, unit, is_bare));
    for (size_t unit = 0; unit < row.size; unit += LANES) {
        vf hidden = next_hidden(&row, unit, is_bare);
        vf_store(row.hidden + unit, hidden);
        vf_store_some(row.output + unit, hidden, row.size - unit);
    }
}

static void simd_step_cell(const rp_cell_row *row)
{
    if (!row->peepholes && row->sum_bound == INFINITY)
        step_units(row, true);
    else
        step_units(row, false);
}

static void simd_reset_state(const rp_cell_row *row)
{
    for (size_t unit = 0; unit < row->size; unit += LANES)
        vf_store(row->memory + unit,
                 vf_times_sigmoid(vf_load(row->hidden + unit), gate_sum(row, 1, unit, false)));
}

#endif
