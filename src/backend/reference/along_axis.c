// The primitives that work on each line along the middle axis of [outer, axis, inner].
#include <math.h>

#include "backend/reference/primitives.h"
#include "base/budget.h"

typedef struct line {
    const rp_reference_call *call;
    int64_t outer, inner;
    int64_t length, output_length;
    rp_dtype dtype;
    rp_domain domain;
} line;

static rp_scalar get(const line *l, int64_t i)
{
    return rp_reference_get(&l->call->inputs[0], (int64_t[]){l->outer, i, l->inner}, l->domain);
}

static void set(const line *l, int64_t i, rp_scalar x)
{
    rp_reference_set(&l->call->output, (int64_t[]){l->outer, i, l->inner}, l->domain, x);
}

static int64_t get_index(const line *l, int64_t i)
{
    const int64_t at[] = {l->outer, i, l->inner};
    return rp_reference_get(&l->call->output, at, RP_DOMAIN_INTEGER).integer;
}

static void set_index(const line *l, int64_t i, int64_t index)
{
    const int64_t at[] = {l->outer, i, l->inner};
    rp_reference_set(&l->call->output, at, RP_DOMAIN_INTEGER, (rp_scalar){.integer = index});
}

static rp_status for_each_line(const rp_reference_call *call, void (*work)(const line *))
{
    const rp_operand *in = &call->inputs[0];
    line l = {
        .call = call,
        .length = in->view->shape.dims[1],
        .output_length = call->output.view->shape.dims[1],
        .dtype = in->dtype,
        .domain = rp_reference_domain(in->dtype),
    };
    for (l.outer = 0; l.outer < in->view->shape.dims[0]; l.outer++) {
        for (l.inner = 0; l.inner < in->view->shape.dims[2]; l.inner++)
            work(&l);
        RP_TRY(rp_budget_check());
    }
    return RP_OK;
}

static rp_scalar fold(const line *l, rp_reduction reduction)
{
    rp_scalar result = get(l, 0);
    for (int64_t i = 1; i < l->length; i++)
        result = rp_reference_combine(reduction, l->dtype, result, get(l, i));
    return result;
}

static int64_t find_first(const line *l, rp_scalar wanted)
{
    int64_t i = 0;
    while (rp_reference_precedes(l->dtype, get(l, i), wanted) ||
           rp_reference_precedes(l->dtype, wanted, get(l, i)))
        i++;
    return i;
}

static void reduce_line(const line *l)
{
    rp_reduction reduction = l->call->node->reduction;
    if (reduction == RP_REDUCE_ARG_MIN || reduction == RP_REDUCE_ARG_MAX) {
        rp_scalar best = fold(l, reduction == RP_REDUCE_ARG_MIN ? RP_REDUCE_MIN : RP_REDUCE_MAX);
        set_index(l, 0, find_first(l, best));
        return;
    }
    rp_scalar result = fold(l, reduction);
    if (reduction == RP_REDUCE_MEAN && l->domain == RP_DOMAIN_INTEGER)
        result.integer /= l->length;
    else if (reduction == RP_REDUCE_MEAN)
        result.real /= (double)l->length;
    set(l, 0, result);
}

rp_status rp_reference_reduce(const rp_reference_call *call)
{
    return for_each_line(call, reduce_line);
}

static void scan_line(const line *l)
{
    rp_scalar running = get(l, 0);
    set(l, 0, running);
    for (int64_t i = 1; i < l->length; i++) {
        running = rp_reference_combine(l->call->node->reduction, l->dtype, running, get(l, i));
        set(l, i, running);
    }
}

rp_status rp_reference_scan(const rp_reference_call *call)
{
    return for_each_line(call, scan_line);
}

// Whether element i comes before element j in the sorted order.
static bool sorts_before(const line *l, int64_t i, int64_t j)
{
    bool descending = l->call->node->descending;
    rp_scalar a = get(l, descending ? j : i);
    rp_scalar b = get(l, descending ? i : j);
    return rp_reference_precedes(l->dtype, a, b) ||
           (i < j && !rp_reference_precedes(l->dtype, b, a));
}

// Puts `index` at or below `place` in a heap whose root is the last in the sorted order.
static void sift_down(const line *l, int64_t place, int64_t index, int64_t heap_size)
{
    for (int64_t child; (child = 2 * place + 1) < heap_size; place = child) {
        if (child + 1 < heap_size && sorts_before(l, get_index(l, child), get_index(l, child + 1)))
            child++;
        if (!sorts_before(l, index, get_index(l, child)))
            break;
        set_index(l, place, get_index(l, child));
    }
    set_index(l, place, index);
}

// The output is a heap of the best elements so far, which needs no other memory.
static void sort_line(const line *l)
{
    int64_t count = l->output_length;
    for (int64_t i = count - 1; i >= 0; i--)
        sift_down(l, i, i, count);
    for (int64_t i = count; i < l->length; i++) {
        if (sorts_before(l, i, get_index(l, 0)))
            sift_down(l, 0, i, count);
    }
    while (--count > 0) {
        int64_t displaced = get_index(l, count);
        set_index(l, count, get_index(l, 0));
        sift_down(l, 0, displaced, count);
    }
}

rp_status rp_reference_sort(const rp_reference_call *call)
{
    return for_each_line(call, sort_line);
}

static void resample_line(const line *l)
{
    const rp_operand *inputs = l->call->inputs;
    for (int64_t j = 0; j < l->output_length; j++) {
        rp_scalar sum = {.real = 0};
        for (int64_t at[] = {j, 0}; at[1] < inputs[1].view->shape.dims[1]; at[1]++) {
            int64_t i = rp_reference_get(&inputs[1], at, RP_DOMAIN_INTEGER).integer;
            const int64_t source[] = {l->outer, i, l->inner};
            sum.real += rp_reference_get(&inputs[2], at, RP_DOMAIN_FLOAT64).real *
                        rp_reference_get(&inputs[0], source, RP_DOMAIN_FLOAT64).real;
        }
        rp_reference_set(&l->call->output, (int64_t[]){l->outer, j, l->inner}, RP_DOMAIN_FLOAT64,
                         sum);
    }
}

rp_status rp_reference_resample(const rp_reference_call *call)
{
    return for_each_line(call, resample_line);
}

// The mean is taken of the distances from the first element, so a constant line's is exact.
static double centre_of(const line *l)
{
    double origin = get(l, 0).real, total = 0;
    for (int64_t i = 0; i < l->length; i++)
        total += get(l, i).real - origin;
    return origin + total / (double)l->length;
}

static void normalise_line(const line *l)
{
    rp_normalise_params params = l->call->node->normalise;
    bool is_softmax =
        params.kind == RP_NORMALISE_SOFTMAX || params.kind == RP_NORMALISE_LOG_SOFTMAX;

    double centre = 0;
    if (is_softmax)
        centre = fold(l, RP_REDUCE_MAX).real;
    else if (params.kind == RP_NORMALISE_STANDARD)
        centre = centre_of(l);

    double total = 0;
    for (int64_t i = 0; i < l->length; i++) {
        double x = get(l, i).real - centre;
        total += is_softmax ? exp(x) : x * x;
    }

    const rp_operand *inputs = l->call->inputs;
    for (int64_t i = 0; i < l->length; i++) {
        double x = get(l, i).real - centre;
        if (is_softmax)
            x = params.kind == RP_NORMALISE_SOFTMAX ? exp(x) / total : x - log(total);
        else
            x /= sqrt(total / (double)l->length + params.epsilon);
        if (inputs[1].data)
            x = x * rp_reference_get(&inputs[1], &i, l->domain).real +
                rp_reference_get(&inputs[2], &i, l->domain).real;
        set(l, i, (rp_scalar){.real = x});
    }
}

rp_status rp_reference_normalise(const rp_reference_call *call)
{
    return for_each_line(call, normalise_line);
}
