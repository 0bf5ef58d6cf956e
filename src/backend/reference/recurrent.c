// The reference for recurrent layers: one sequence and direction at a time, in float64.
#include <math.h>
#include <string.h>

#include "backend/reference/primitives.h"
#include "base/error.h"

typedef struct sequence {
    const rp_reference_call *call;
    int64_t row, direction, size;
    int64_t time;
    double *hidden, *memory, *next, *reset; // Each has an element for each unit.
} sequence;

static double get(const sequence *s, rp_recurrent_operand operand, const int64_t *indices)
{
    return rp_reference_get(&s->call->inputs[operand], indices, RP_DOMAIN_FLOAT64).real;
}

static double given(const sequence *s, int gate, int64_t unit)
{
    return get(s, RP_RECURRENT_SUMS,
               (int64_t[]){s->time, s->row, s->direction, gate * s->size + unit});
}

static double product(const sequence *s, const double *state, int gate, int64_t unit)
{
    double sum = 0;
    for (int64_t k = 0; k < s->size; k++)
        sum += state[k] *
               get(s, RP_RECURRENT_WEIGHTS, (int64_t[]){s->direction, k, gate * s->size + unit});
    return sum;
}

static double total(const sequence *s, int gate, int64_t unit)
{
    return given(s, gate, unit) + product(s, s->hidden, gate, unit);
}

static double bounded(double x, double bound)
{
    return fabs(x) > bound ? copysign(bound, x) : x;
}

static double open_gate(const sequence *s, int gate, int64_t unit)
{
    double sum = total(s, gate, unit);
    if (rp_node_has_peepholes(s->call->node))
        sum += s->memory[unit] *
               get(s, RP_RECURRENT_START,
                   (int64_t[]){s->row, s->direction, (2 + gate) * s->size + 1 + unit});
    return 1 / (1 + exp(-bounded(sum, s->call->node->recurrent.sum_bound)));
}

static double candidate_of(const sequence *s, double sum)
{
    return tanh(bounded(sum, s->call->node->recurrent.sum_bound));
}

// Returns a unit's next hidden state, and updates its memory.
static double step_unit(const sequence *s, int64_t unit)
{
    const rp_recurrent_params *params = &s->call->node->recurrent;
    if (params->cell == RP_CELL_PLAIN)
        return candidate_of(s, total(s, 0, unit));
    if (params->cell == RP_CELL_LSTM) {
        double memory = open_gate(s, 2, unit) * s->memory[unit] +
                        open_gate(s, 0, unit) * candidate_of(s, total(s, 3, unit));
        s->memory[unit] = bounded(memory, params->memory_bound);
        return open_gate(s, 1, unit) * tanh(s->memory[unit]);
    }
    double recalled =
        params->cell == RP_CELL_GRU
            ? open_gate(s, 1, unit) * (product(s, s->hidden, 2, unit) + s->memory[unit])
            : product(s, s->reset, 2, unit);
    double candidate = candidate_of(s, given(s, 2, unit) + recalled);
    return candidate + open_gate(s, 0, unit) * (s->hidden[unit] - candidate);
}

static void step(const sequence *s)
{
    if (s->call->node->recurrent.cell == RP_CELL_GRU_RESET_FIRST) {
        for (int64_t unit = 0; unit < s->size; unit++)
            s->reset[unit] = open_gate(s, 1, unit) * s->hidden[unit];
    }
    for (int64_t unit = 0; unit < s->size; unit++)
        s->next[unit] = step_unit(s, unit);
    memcpy(s->hidden, s->next, (size_t)s->size * sizeof *s->next);
}

// Writes `state`, or zeros if that is NULL.
static void write_state(const sequence *s, int64_t time, const double *state)
{
    for (int64_t unit = 0; unit < s->size; unit++)
        rp_reference_set(&s->call->output, (int64_t[]){time, s->row, s->direction, unit},
                         RP_DOMAIN_FLOAT64, (rp_scalar){state ? state[unit] : 0});
}

static void run_sequence(sequence *s, int64_t steps)
{
    for (int64_t unit = 0; unit < s->size; unit++) {
        s->hidden[unit] = get(s, RP_RECURRENT_START, (int64_t[]){s->row, s->direction, unit});
        s->memory[unit] =
            get(s, RP_RECURRENT_START, (int64_t[]){s->row, s->direction, s->size + unit});
    }
    double length = get(s, RP_RECURRENT_START, (int64_t[]){s->row, s->direction, 2 * s->size});
    bool is_backward = s->direction >= s->call->node->recurrent.first_backward;
    for (int64_t i = 0; i < steps && rp_budget_check() == RP_OK; i++) {
        s->time = is_backward ? steps - 1 - i : i;
        bool is_running = (double)s->time < length;
        if (is_running)
            step(s);
        write_state(s, s->time, is_running ? s->hidden : NULL);
    }
    write_state(s, steps, s->hidden);
    write_state(s, steps + 1, s->memory);
}

rp_status rp_reference_recurrent(const rp_reference_call *call)
{
    const int64_t *dims = call->output.view->shape.dims;
    double *states = rp_alloc((size_t)dims[3], 4 * sizeof *states);
    if (!states)
        return RP_ERROR_MEMORY;
    sequence s = {call,
                  .size = dims[3],
                  .hidden = states,
                  .memory = states + dims[3],
                  .next = states + 2 * dims[3],
                  .reset = states + 3 * dims[3]};
    for (s.row = 0; s.row < dims[1]; s.row++) {
        for (s.direction = 0; s.direction < dims[2]; s.direction++)
            run_sequence(&s, dims[0] - 2);
    }
    rp_free(states);
    return RP_OK;
}
