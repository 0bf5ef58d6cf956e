#include "model/common/recurrent/cells.h"

#include "model/common/tensors.h"

rp_view rp_cell_activate(rp_builder *b, const rp_cell *cell, rp_function function, rp_view x)
{
    return rp_apply(b, function, cell->clip > 0 ? rp_clamp(b, x, -cell->clip, cell->clip) : x);
}

static rp_view open_gate(rp_builder *b, const rp_cell *cell, rp_view sum, rp_view peephole,
                         rp_view state)
{
    if (!sum.value)
        return RP_NO_VIEW;
    if (peephole.value)
        sum = rp_add(b, sum, rp_mul(b, state, peephole));
    return rp_cell_activate(b, cell, cell->gate, sum);
}

rp_view rp_lstm_step(rp_builder *b, const rp_cell *cell, const rp_lstm_gates *sums,
                     const rp_lstm_gates *peepholes, rp_view *state)
{
    rp_view input = open_gate(b, cell, sums->input, peepholes->input, *state);
    rp_view forget = open_gate(b, cell, sums->forget, peepholes->forget, *state);
    input = input.value ? input : rp_minus_from(b, 1, forget);
    forget = forget.value ? forget : rp_minus_from(b, 1, input);
    rp_view gained = rp_mul(b, input, rp_cell_activate(b, cell, cell->candidate, sums->candidate));
    *state = rp_add(b, rp_mul(b, forget, *state), gained);
    rp_view output = open_gate(b, cell, sums->output, peepholes->output, *state);
    return rp_mul(b, output, rp_apply(b, cell->output, *state));
}
