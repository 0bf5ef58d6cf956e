#include "graph/constants/numbers.h"

#include <math.h>

#include "base/dtype.h"
#include "base/numbers.h"
#include "graph/constants/reading.h"

// Counts the numbers that pass a test, up to `most`. One that the view repeats counts once.
static inline int64_t count_if(const rp_graph *graph, const rp_view *constant,
                               bool (*test)(double number, double parameter), double parameter,
                               int64_t most)
{
    const rp_value *value = rp_graph_value(graph, constant);
    rp_view rows = rp_view_distinct(constant);
    rp_views_simplify(&rows, 1);
    int last = rows.shape.rank - 1;
    int64_t length = rows.shape.dims[last], count = 0, at[RP_MAX_RANK] = {0};
    rows.shape.dims[last] = 1;
    do {
        int64_t start = rp_view_locate(&rows, at);
        for (int64_t i = 0; i < length && count < most; i++)
            count += test(rp_load_real(value->dtype, value->data, start + i * rows.strides[last]),
                          parameter);
    } while (count < most && rp_index_next(&rows.shape, at));
    return count;
}

static bool is_between_steps(double number, double steps_in_one)
{
    return number * steps_in_one != floor(number * steps_in_one);
}

static bool has_other_mantissa(double number, double mantissa)
{
    int exponent;
    return frexp(fabs(number), &exponent) != mantissa;
}

static bool exceeds(double number, double bound)
{
    return fabs(number) > bound;
}

static bool equals(double number, double other)
{
    return number == other;
}

static void find_fine(const rp_graph *graph, const rp_formula *f, void *out)
{
    *(int64_t *)out = count_if(graph, f->operands, is_between_steps, f->parameters[0], 1);
}

static void find_other_mantissa(const rp_graph *graph, const rp_formula *f, void *out)
{
    *(int64_t *)out = count_if(graph, f->operands, has_other_mantissa, f->parameters[0], 1);
}

static void find_excess(const rp_graph *graph, const rp_formula *f, void *out)
{
    *(int64_t *)out = count_if(graph, f->operands, exceeds, f->parameters[0], 1);
}

static void count_equal(const rp_graph *graph, const rp_formula *f, void *out)
{
    *(int64_t *)out = count_if(graph, f->operands, equals, f->parameters[0], INT64_MAX);
}

static int64_t count_by(void (*counter)(const rp_graph *, const rp_formula *, void *),
                        const rp_graph *graph, const rp_view *constant, double parameter)
{
    int64_t count;
    rp_formula formula = {counter, {rp_view_distinct(constant)}, {parameter}};
    rp_constant_fact(graph, &formula, &count, sizeof count);
    return count;
}

// Returns a few of the view's numbers that lie close together.
static rp_view first_few(const rp_view *constant)
{
    rp_view few = rp_view_distinct(constant);
    rp_views_simplify(&few, 1);
    for (int axis = 0; axis < few.shape.rank; axis++)
        few.shape.dims[axis] = axis + 1 < few.shape.rank ? 1 : RP_MIN(few.shape.dims[axis], 16);
    return few;
}

bool rp_constant_is_coarse(const rp_graph *graph, const rp_view *constant, int fraction_bits)
{
    // The first few trained weights settle this, and the others can stay in the model's file.
    const rp_value *value = rp_graph_value(graph, constant);
    if (!value->data && value->source->stored) {
        rp_view few = first_few(constant);
        if (count_by(find_fine, graph, &few, 1 << fraction_bits))
            return false;
    }
    return !count_by(find_fine, graph, constant, 1 << fraction_bits) &&
           rp_constant_exceeds(graph, constant, 0);
}

bool rp_constant_is_powers_of_two(const rp_graph *graph, const rp_view *constant)
{
    return !count_by(find_other_mantissa, graph, constant, 0.5);
}

bool rp_constant_exceeds(const rp_graph *graph, const rp_view *constant, double bound)
{
    return count_by(find_excess, graph, constant, bound);
}

int64_t rp_constant_count_zeros(const rp_graph *graph, const rp_view *constant)
{
    rp_view distinct = rp_view_distinct(constant);
    return count_by(count_equal, graph, constant, 0) *
           (rp_view_count(constant) / rp_view_count(&distinct));
}

static void find_range(const rp_graph *graph, const rp_formula *f, void *out)
{
    const rp_value *value = rp_graph_value(graph, f->operands);
    rp_number_range *range = out;
    *range = (rp_number_range){INFINITY, -INFINITY};
    int64_t at[RP_MAX_RANK] = {0};
    do {
        double number = rp_load_real(value->dtype, value->data, rp_view_locate(f->operands, at));
        range->least = isnan(number) || number < range->least ? number : range->least;
        range->greatest = isnan(number) || number > range->greatest ? number : range->greatest;
    } while (rp_index_next(&f->operands->shape, at));
}

rp_number_range rp_constant_range(const rp_graph *graph, const rp_view *constant)
{
    rp_number_range range;
    rp_formula formula = {find_range, {rp_view_distinct(constant)}};
    rp_constant_fact(graph, &formula, &range, sizeof range);
    return range;
}
