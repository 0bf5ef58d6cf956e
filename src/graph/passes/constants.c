#include "graph/passes/constants.h"

#include <math.h>

#include "base/dtype.h"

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

bool rp_constant_is_coarse(const rp_graph *graph, const rp_view *constant, int fraction_bits)
{
    return !count_if(graph, constant, is_between_steps, 1 << fraction_bits, 1) &&
           rp_constant_exceeds(graph, constant, 0);
}

bool rp_constant_is_powers_of_two(const rp_graph *graph, const rp_view *constant)
{
    return !count_if(graph, constant, has_other_mantissa, 0.5, 1);
}

bool rp_constant_exceeds(const rp_graph *graph, const rp_view *constant, double bound)
{
    return count_if(graph, constant, exceeds, bound, 1);
}

int64_t rp_constant_count_zeros(const rp_graph *graph, const rp_view *constant)
{
    rp_view distinct = rp_view_distinct(constant);
    return count_if(graph, constant, equals, 0, INT64_MAX) *
           (rp_view_count(constant) / rp_view_count(&distinct));
}
