#include "support/tensors.h"

#include <float.h>
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "support/console.h"
#include "support/scratch.h"
#include "support/text.h"

bool is_float(rp_dtype dtype)
{
    return dtype == RP_FLOAT32 || dtype == RP_FLOAT64 || dtype == RP_FLOAT16 ||
           dtype == RP_BFLOAT16;
}

static const char *join_dims(size_t rank, const int64_t *shape, const char *const *symbols)
{
    word_list dims = {0};
    for (size_t axis = 0; axis < rank; axis++) {
        const char *open = symbols && symbols[axis] ? format("<%s>", symbols[axis]) : "?";
        add_word(&dims, shape[axis] < 0 ? open : format("%" PRId64, shape[axis]));
    }
    return rank ? join(&dims, "x") : "scalar";
}

const char *shape_text(size_t rank, const int64_t *shape)
{
    return join_dims(rank, shape, NULL);
}

const char *tensor_shape_text(const rp_tensor *tensor)
{
    return shape_text(rp_tensor_rank(tensor), rp_tensor_shape(tensor));
}

const char *port_shape_text(const rp_port *port)
{
    return port->has_shape ? join_dims(port->rank, port->shape, port->dim_names) : "any shape";
}

bool count_elements(size_t rank, const int64_t *shape, size_t *out_count)
{
    *out_count = 1;
    for (size_t axis = 0; axis < rank; axis++) {
        if (shape[axis] >= 0 && __builtin_mul_overflow(*out_count, shape[axis], out_count))
            return false;
    }
    return true;
}

void settle_bools(rp_tensor *tensor)
{
    uint8_t *values = rp_tensor_data(tensor);
    size_t count = rp_tensor_dtype(tensor) == RP_BOOL ? rp_tensor_element_count(tensor) : 0;
    for (size_t i = 0; i < count; i++)
        values[i] = values[i] != 0;
}

rp_tensor *as_doubles(const rp_tensor *tensor)
{
    rp_tensor *doubles;
    check(rp_tensor_convert(tensor, RP_FLOAT64, &doubles));
    return doubles;
}

rp_tensor *dequantise(rp_tensor *tensor, const rp_port *port)
{
    if (!(port->scale > 0))
        return rp_tensor_retain(tensor);
    rp_tensor *reals;
    check(rp_tensor_convert(tensor, RP_FLOAT32, &reals));
    float *values = rp_tensor_data(reals);
    for (size_t i = 0; i < rp_tensor_element_count(reals); i++)
        values[i] = (values[i] - (float)port->zero_point) * port->scale;
    return reals;
}

static const char *find_misfit(const rp_tensor *source, const rp_tensor *converted)
{
    rp_tensor *before = as_doubles(source), *after = as_doubles(converted);
    const double *was = rp_tensor_data(before), *is = rp_tensor_data(after);
    rp_dtype dtype = rp_tensor_dtype(converted);
    const char *problem = NULL;
    for (size_t i = 0; i < rp_tensor_element_count(source) && !problem; i++) {
        if (is_float(dtype) ? isfinite(was[i]) && !isfinite(is[i]) : was[i] != is[i])
            problem = format("expected %s, but value number %zu is %s, which does not fit",
                             rp_dtype_name(dtype), i + 1, element_text(before, i).text);
    }
    rp_tensor_release(before);
    rp_tensor_release(after);
    return problem;
}

const char *convert_within_kind(rp_tensor *source, rp_dtype dtype, rp_tensor **out_tensor)
{
    rp_dtype given = rp_tensor_dtype(source);
    *out_tensor = source;
    if (given == dtype)
        return NULL;

    const char *problem;
    rp_tensor *converted = NULL;
    if (is_float(given) != is_float(dtype))
        problem = format("expected %s, but got %s", rp_dtype_name(dtype), rp_dtype_name(given));
    else if (rp_tensor_convert(source, dtype, &converted) != RP_OK)
        problem = format("%s", rp_last_error());
    else
        problem = find_misfit(source, converted);
    rp_tensor_release(source);
    if (problem)
        rp_tensor_release(converted);
    *out_tensor = problem ? NULL : converted;
    return problem;
}

static number_text real_text(double value, bool single)
{
    number_text number;
    int most = single ? FLT_DECIMAL_DIG : DBL_DECIMAL_DIG;
    for (int digits = single ? FLT_DIG : DBL_DIG; digits <= most; digits++) {
        snprintf(number.text, sizeof number.text, "%.*g", digits, isnan(value) ? NAN : value);
        if ((single ? strtof(number.text, NULL) : strtod(number.text, NULL)) == value)
            break;
    }
    return number;
}

rp_tensor *widen(const rp_tensor *tensor)
{
    rp_dtype dtype = rp_tensor_dtype(tensor);
    if (dtype != RP_FLOAT64 && dtype != RP_UINT64)
        dtype = is_float(dtype) ? RP_FLOAT32 : RP_INT64;
    rp_tensor *wide;
    check(rp_tensor_convert(tensor, dtype, &wide));
    return wide;
}

number_text element_text(const rp_tensor *wide, size_t index)
{
    const void *data = rp_tensor_data(wide);
    number_text number;
    switch (rp_tensor_dtype(wide)) {
    case RP_FLOAT64: return real_text(((const double *)data)[index], false);
    case RP_FLOAT32: return real_text(((const float *)data)[index], true);
    case RP_UINT64:
        snprintf(number.text, sizeof number.text, "%" PRIu64, ((const uint64_t *)data)[index]);
        return number;
    default:
        snprintf(number.text, sizeof number.text, "%" PRId64, ((const int64_t *)data)[index]);
        return number;
    }
}

const char *create_for_count(const rp_port *port, rp_dtype dtype, size_t count,
                             rp_tensor **out_tensor)
{
    int64_t shape[RP_MAX_RANK];
    size_t open_count = 0, fixed;
    if (!count_elements(port->rank, port->shape, &fixed))
        return format("the shape %s is too large", port_shape_text(port));
    for (size_t axis = 0; axis < port->rank; axis++) {
        open_count += port->shape[axis] < 0;
        shape[axis] = port->shape[axis] < 0 && fixed ? (int64_t)(count / fixed) : port->shape[axis];
    }
    if (!port->has_shape || open_count > 1)
        return format("%zu values do not settle the shape %s: give it with --shape", count,
                      port_shape_text(port));
    if (open_count && fixed ? count % fixed || !count : count != fixed)
        return format("expected %s%zu values for the shape %s, but got %zu",
                      open_count ? "a multiple of " : "", fixed, port_shape_text(port), count);
    if (rp_tensor_create(dtype, port->rank, shape, out_tensor) != RP_OK)
        return format("%s", rp_last_error());
    return NULL;
}
