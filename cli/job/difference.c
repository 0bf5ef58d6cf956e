#include "job/difference.h"

#include <math.h>
#include <string.h>

#include "support/scratch.h"
#include "support/tensors.h"

#define FP32_TOLERANCE 5e-4
#define FP16_TOLERANCE 2e-2

double tolerance(const yardstick *rule)
{
    if (rule->given->count)
        return rule->given->values[0];
    return rule->has_halves ? FP16_TOLERANCE : FP32_TOLERANCE;
}

static void measure_values(const double *doubted, const double *trusted, size_t count,
                           difference *result)
{
    double error = 0, norm = 0;
    for (size_t i = 0; i < count; i++) {
        bool same = doubted[i] == trusted[i] || (isnan(doubted[i]) && isnan(trusted[i]));
        double gap = same ? 0 : fabs(doubted[i] - trusted[i]);
        gap = isnan(gap) ? INFINITY : gap;
        error += gap * gap;
        norm += isfinite(trusted[i]) ? trusted[i] * trusted[i] : 0;
        if (gap > result->largest) {
            result->largest = gap;
            result->largest_index = i;
            result->values[0] = doubted[i];
            result->values[1] = trusted[i];
        }
    }
    result->relative = error == 0 ? 0 : sqrt(error / norm);
}

// Compares long integers, which doubles cannot tell apart, and records the first that differs.
static void measure_last_digits(const uint64_t *doubted, const uint64_t *trusted,
                                const double *values, size_t count, difference *result)
{
    size_t i = 0;
    while (i < count && doubted[i] == trusted[i])
        i++;
    if (i == count)
        return;
    uint64_t gap = doubted[i] > trusted[i] ? doubted[i] - trusted[i] : trusted[i] - doubted[i];
    result->largest = (double)gap;
    result->largest_index = i;
    result->relative = result->largest / fabs(values[i]);
    result->values[0] = result->values[1] = values[i];
}

difference measure_difference(yardstick *rule, const char *name, const rp_tensor *doubted,
                              const rp_tensor *trusted)
{
    const char *shapes[] = {tensor_shape_text(doubted), tensor_shape_text(trusted)};
    if (strcmp(shapes[0], shapes[1]) != 0)
        return (difference){name, format("%s against %s", shapes[0], shapes[1]), INFINITY, INFINITY,
                            .too_large = true};

    difference result = {name};
    rp_dtype dtype = rp_tensor_dtype(trusted);
    size_t count = rp_tensor_element_count(trusted);
    rp_tensor *a = as_doubles(doubted), *b = as_doubles(trusted);
    measure_values(rp_tensor_data(a), rp_tensor_data(b), count, &result);
    if (result.largest == 0 && (dtype == RP_INT64 || dtype == RP_UINT64) &&
        dtype == rp_tensor_dtype(doubted))
        measure_last_digits(rp_tensor_data(doubted), rp_tensor_data(trusted), rp_tensor_data(b),
                            count, &result);
    rp_tensor_release(a);
    rp_tensor_release(b);

    rule->has_halves |= dtype == RP_FLOAT16 || dtype == RP_BFLOAT16;
    bool quantised = dtype == RP_INT8 || dtype == RP_UINT8;
    bool by_norm = is_float(dtype) || rule->given->count;
    result.too_large =
        by_norm ? !(result.relative <= tolerance(rule)) : result.largest > (quantised ? 1 : 0);
    return result;
}

void add_difference(table *rows, const difference *found)
{
    table_extend(rows, (column[]){
                           {"tensor", "Tensor", text_cell(found->tensor)},
                           {"relative_l2_error", "Relative L2", real_cell(found->relative)},
                           {"max_abs_error", "Largest gap", real_cell(found->largest)},
                           {"agrees", "Verdict", flag_cell(!found->too_large, "agrees", "DIFFERS")},
                           {0},
                       });
}

const char *describe_difference(const difference *found)
{
    if (found->shapes)
        return format("The shape of '%s' is %s.", found->tensor, found->shapes);
    return format("'%s' has a relative L2 error of %.3g. Element %zu is %.9g against %.9g.",
                  found->tensor, found->relative, found->largest_index, found->values[0],
                  found->values[1]);
}
