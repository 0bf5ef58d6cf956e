// Attention, and the rotation of its queries and keys.
#include <math.h>

#include "backend/reference/primitives.h"

typedef struct range {
    int64_t start, end;
} range;

static double element(const rp_operand *operand, const int64_t *at, int64_t row, int64_t column)
{
    return rp_reference_get(operand, (int64_t[]){at[0], at[1], row, column}, RP_DOMAIN_FLOAT64)
        .real;
}

static range range_of(const rp_reference_call *call, const int64_t *at)
{
    const rp_operand *queries = &call->inputs[RP_ATTENTION_QUERIES];
    const int64_t *dims = call->inputs[RP_ATTENTION_KEYS].view->shape.dims;
    if (!rp_attention_has_ranges(call->node))
        return (range){0, dims[2]};
    double start = element(queries, at, at[2], dims[3] + RP_RANGE_START);
    double end = element(queries, at, at[2], dims[3] + RP_RANGE_END);
    return (range){(int64_t)fmin(fmax(start, 0), (double)dims[2]),
                   (int64_t)fmin(fmax(end, 0), (double)dims[2])};
}

// Fills `weights` with the softmax of the scores of the query at `at`. Returns the keys that count,
// of which there are none if the query gives zeros.
static range weigh_keys(const rp_reference_call *call, const int64_t *at, double *weights)
{
    const rp_operand *queries = &call->inputs[RP_ATTENTION_QUERIES];
    const rp_operand *keys = &call->inputs[RP_ATTENTION_KEYS];
    const rp_operand *mask = &call->inputs[RP_ATTENTION_MASK];
    range seen = range_of(call, at);
    double largest = -INFINITY, total = 0;
    bool is_blind = rp_attention_has_ranges(call->node);
    for (int64_t n = seen.start; n < seen.end; n++) {
        rp_scalar inputs[RP_PROGRAM_MAX_INPUTS] = {{0}};
        for (int64_t i = 0; i < keys->view->shape.dims[3]; i++)
            inputs[0].real += element(queries, at, at[2], i) * element(keys, at, n, i);
        if (mask->data)
            inputs[1].real = element(mask, at, at[2], n);
        weights[n] = rp_reference_run_program(&call->node->program, inputs).real;
        largest = fmax(largest, weights[n]);
        is_blind = is_blind && weights[n] == -INFINITY;
    }
    for (int64_t n = seen.start; n < seen.end; n++)
        total += weights[n] = exp(weights[n] - largest);
    for (int64_t n = seen.start; n < seen.end; n++)
        weights[n] /= total;
    return is_blind || (isnan(total) && call->node->zeroes_nan) ? (range){0} : seen;
}

rp_status rp_reference_attention(const rp_reference_call *call)
{
    const rp_operand *values = &call->inputs[RP_ATTENTION_VALUES];
    double *weights = rp_alloc((size_t)values->view->shape.dims[2], sizeof *weights);
    if (!weights)
        return RP_ERROR_MEMORY;

    int64_t at[4] = {0};
    range seen = {0};
    do {
        if (at[3] == 0)
            seen = weigh_keys(call, at, weights);
        rp_scalar sum = {.real = 0};
        for (int64_t n = seen.start; n < seen.end; n++)
            sum.real += weights[n] * element(values, at, n, at[3]);
        rp_reference_set(&call->output, at, RP_DOMAIN_FLOAT64, sum);
    } while (rp_reference_next(call, at));
    rp_free(weights);
    return RP_OK;
}

static double rotated(const rp_reference_call *call, const int64_t *at)
{
    const rp_operand *input = &call->inputs[RP_ROTATE_INPUT];
    const rp_operand *angles = &call->inputs[RP_ROTATE_ANGLES];
    int64_t pairs = angles->data ? angles->view->shape.dims[3] / 2 : 0, i = at[3];
    double own = element(input, at, at[2], i);
    if (i >= 2 * pairs)
        return own;
    bool interleaves = call->node->interleaves, is_second = interleaves ? i % 2 : i >= pairs;
    int64_t pair = interleaves ? i / 2 : i - is_second * pairs, gap = interleaves ? 1 : pairs;
    double other =
        is_second ? element(input, at, at[2], i - gap) : -element(input, at, at[2], i + gap);
    return own * element(angles, at, at[2], pair) +
           other * element(angles, at, at[2], pairs + pair);
}

rp_status rp_reference_rotate(const rp_reference_call *call)
{
    const rp_operand *rows = &call->inputs[RP_ROTATE_ROWS];
    int64_t at[4] = {0};
    do {
        int64_t row = rows->data ? (int64_t)element(rows, at, at[2], 0) : at[2];
        if (row >= 0 && row < call->output.view->shape.dims[2])
            rp_reference_set(&call->output, (int64_t[]){at[0], at[1], row, at[3]},
                             RP_DOMAIN_FLOAT64, (rp_scalar){.real = rotated(call, at)});
    } while (rp_index_next(&call->inputs[RP_ROTATE_INPUT].view->shape, at));
    return RP_OK;
}
