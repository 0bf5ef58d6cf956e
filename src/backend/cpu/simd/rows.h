// Reducing, normalising and blending rows.
#ifndef RP_BACKEND_CPU_SIMD_ROWS_H
#define RP_BACKEND_CPU_SIMD_ROWS_H

#include "backend/cpu/simd/functions.h"
#include "base/numbers.h"

enum {
    CHAINS = 4,       // So many independent sums hide the adder's latency.
    RUN_LENGTH = 2048 // So many elements are summed in float32 before their total joins a double.
};

TEMPLATE float identity_of(rp_reduction reduction)
{
    switch (reduction) {
    case RP_REDUCE_PRODUCT: return 1;
    case RP_REDUCE_MIN: return INFINITY;
    case RP_REDUCE_MAX: return -INFINITY;
    default: return 0;
    }
}

TEMPLATE vf combine(rp_reduction reduction, vf a, vf b)
{
    switch (reduction) {
    case RP_REDUCE_PRODUCT: return a * b;
    case RP_REDUCE_MIN: return vf_spread_nan(vf_min(a, b), b);
    case RP_REDUCE_MAX: return vf_spread_nan(vf_max(a, b), b);
    default: return a + b;
    }
}

// The terms of a sum are the elements' distances from a centre, or the squares of those.
typedef struct terms {
    float centre;
    bool are_squared;
} terms;

static const terms elements = {0};

TEMPLATE vf term_of(terms kind, vf x)
{
    x -= kind.centre;
    return kind.are_squared ? x * x : x;
}

TEMPLATE float fold(rp_reduction reduction, const float *in, size_t count, terms kind)
{
    vf identity = vf_splat(identity_of(reduction));
    vf chains[CHAINS] = {identity, identity, identity, identity};
    size_t i = 0;
    for (; i + CHAINS * LANES <= count; i += CHAINS * LANES) {
        UNROLLED
        for (size_t c = 0; c < CHAINS; c++) {
            vf x = vf_load(in + i + c * LANES);
            chains[c] = combine(reduction, chains[c], term_of(kind, x));
        }
    }
    vf total = combine(reduction, combine(reduction, chains[0], chains[1]),
                       combine(reduction, chains[2], chains[3]));
    for (; i < count; i += LANES) {
        vf x = vf_load_some(in + i, count - i);
        x = term_of(kind, x);
        total = combine(reduction, total, vf_select(vi_first(count - i), x, identity));
    }

    if (reduction == RP_REDUCE_SUM)
        return vf_sum(total);
    vf result = total;
    for (size_t lane = 1; lane < RP_MIN(count, LANES); lane++)
        result = combine(reduction, result, vf_splat(total[lane]));
    return result[0];
}

TEMPLATE float long_sum(const float *in, size_t count, terms kind)
{
    double total = 0;
    for (size_t i = 0; i < count; i += RUN_LENGTH)
        total += fold(RP_REDUCE_SUM, in + i, RP_MIN(count - i, RUN_LENGTH), kind);
    return (float)total;
}

static float simd_reduce_row(rp_reduction reduction, const float *in, size_t count)
{
    switch (reduction) {
    case RP_REDUCE_PRODUCT: return fold(RP_REDUCE_PRODUCT, in, count, elements);
    case RP_REDUCE_MIN: return fold(RP_REDUCE_MIN, in, count, elements);
    case RP_REDUCE_MAX: return fold(RP_REDUCE_MAX, in, count, elements);
    default: return long_sum(in, count, elements);
    }
}

// Folds `count` rows, pairwise, into `out`.
TEMPLATE void fold_rows(rp_reduction reduction, const float *in, ptrdiff_t stride, size_t columns,
                        float *out, size_t count)
{
    for (size_t i = 0; i < columns; i += LANES) {
        vf x[8];
        UNROLLED
        for (size_t r = 0; r < count; r++)
            x[r] = vf_load_some(in + (ptrdiff_t)r * stride + i, columns - i);
        UNROLLED
        for (size_t r = count - 1; r > 0; r--)
            x[(r - 1) / 2] = combine(reduction, x[(r - 1) / 2], x[r]);
        vf total = combine(reduction, vf_load_some(out + i, columns - i), x[0]);
        vf_store_some(out + i, total, columns - i);
    }
}

TEMPLATE void fold_columns(rp_reduction reduction, const float *in, size_t rows, ptrdiff_t stride,
                           size_t columns, float *out)
{
    for (size_t i = 0; i < columns; i++)
        out[i] = identity_of(reduction);
    size_t row = 0;
    for (; row + 8 <= rows; row += 8)
        fold_rows(reduction, in + (ptrdiff_t)row * stride, stride, columns, out, 8);
    for (; row < rows; row++)
        fold_rows(reduction, in + (ptrdiff_t)row * stride, stride, columns, out, 1);
}

static void simd_reduce_columns(rp_reduction reduction, const float *in, size_t rows,
                                ptrdiff_t stride, size_t columns, float *out)
{
    switch (reduction) {
    case RP_REDUCE_PRODUCT: fold_columns(RP_REDUCE_PRODUCT, in, rows, stride, columns, out); break;
    case RP_REDUCE_MIN: fold_columns(RP_REDUCE_MIN, in, rows, stride, columns, out); break;
    case RP_REDUCE_MAX: fold_columns(RP_REDUCE_MAX, in, rows, stride, columns, out); break;
    default: fold_columns(RP_REDUCE_SUM, in, rows, stride, columns, out); break;
    }
}

// Returns the sum of exp(in - largest), and writes its terms to `out` unless that is NULL.
TEMPLATE float sum_exponentials(const float *in, float largest, float *out, size_t count)
{
    double total = 0;
    for (size_t first = 0; first < count; first += RUN_LENGTH) {
        vf sum = {0};
        for (size_t i = first; i < RP_MIN(first + RUN_LENGTH, count); i += LANES) {
            vf x = vf_exp_negative(vf_load_some(in + i, count - i) - largest);
            if (out)
                vf_store_some(out + i, x, count - i);
            sum += count - i < LANES ? vf_select(vi_first(count - i), x, (vf){0}) : x;
        }
        total += vf_sum(sum);
    }
    return (float)total;
}

static void normalise_row(rp_normalise_params params, const float *in, const float *scale,
                          const float *bias, float *out, size_t count)
{
    float centre = 0, factor = 1, shift = 0;
    if (params.kind == RP_NORMALISE_SOFTMAX) {
        factor = 1 / sum_exponentials(in, simd_reduce_row(RP_REDUCE_MAX, in, count), out, count);
        in = out;
    } else if (params.kind == RP_NORMALISE_LOG_SOFTMAX) {
        centre = simd_reduce_row(RP_REDUCE_MAX, in, count);
        shift = -logf(sum_exponentials(in, centre, NULL, count));
    } else {
        // The mean is taken of the distances from the first element, so a constant row's is exact.
        if (params.kind == RP_NORMALISE_STANDARD)
            centre = in[0] + long_sum(in, count, (terms){in[0]}) / (float)count;
        factor =
            1 / sqrtf(long_sum(in, count, (terms){centre, true}) / (float)count + params.epsilon);
    }

    for (size_t i = 0; i < count; i += LANES) {
        vf x = (vf_load_some(in + i, count - i) - centre) * factor + shift;
        if (scale)
            x = x * vf_load_some(scale + i, count - i) + vf_load_some(bias + i, count - i);
        vf_store_some(out + i, x, count - i);
    }
}

static void simd_normalise_rows(const rp_normalise_job *job)
{
    for (ptrdiff_t i = 0; i < (ptrdiff_t)job->lines; i++)
        normalise_row(job->params, job->in + i * job->in_stride, job->scale, job->bias,
                      job->out + i * job->out_stride, job->length);
}

// Returns the means of lines that lie side by side, each taken as normalise_row() takes one.
TEMPLATE vf mean_of_lanes(const float *in, ptrdiff_t length, ptrdiff_t stride, size_t lanes)
{
    vf origin = vf_load_some(in, lanes), total = {0};
    for (ptrdiff_t first = 0; first < length; first += RUN_LENGTH) {
        vf sum = {0};
        for (ptrdiff_t i = first; i < RP_MIN(first + RUN_LENGTH, length); i++)
            sum += vf_load_some(in + i * stride, lanes) - origin;
        total += sum;
    }
    return origin + total / (float)length;
}

TEMPLATE void normalise_lanes(const rp_normalise_job *job, const float *in, float *out,
                              size_t lanes)
{
    rp_normalisation kind = job->params.kind;
    bool is_softmax = kind == RP_NORMALISE_SOFTMAX || kind == RP_NORMALISE_LOG_SOFTMAX;
    ptrdiff_t length = (ptrdiff_t)job->length, stride = job->in_stride;
    vf centre = vf_splat(is_softmax ? -INFINITY : 0), total = {0};
    for (ptrdiff_t i = 0; i < length && is_softmax; i++)
        centre = vf_max(centre, vf_load_some(in + i * stride, lanes));
    if (kind == RP_NORMALISE_STANDARD)
        centre = mean_of_lanes(in, length, stride, lanes);
    for (ptrdiff_t i = 0; i < length; i++) {
        vf x = vf_load_some(in + i * stride, lanes) - centre;
        vf term = is_softmax ? vf_exp_negative(x) : x * x;
        total += term;
        vf_store_some(out + i * job->out_stride, kind == RP_NORMALISE_SOFTMAX ? term : x, lanes);
    }

    vf factor = vf_splat(1), shift = {0};
    if (kind == RP_NORMALISE_LOG_SOFTMAX)
        shift = -vf_log(total);
    else
        factor /= is_softmax ? total : vf_sqrt(total / (float)length + job->params.epsilon);
    for (ptrdiff_t i = 0; i < length; i++) {
        vf x = vf_load_some(out + i * job->out_stride, lanes) * factor + shift;
        vf_store_some(out + i * job->out_stride, job->scale ? x * job->scale[i] + job->bias[i] : x,
                      lanes);
    }
}

static void simd_normalise_columns(const rp_normalise_job *shared)
{
    const rp_normalise_job job = *shared; // The stores cannot alias a copy.
    for (size_t line = 0; line < job.lines; line += LANES)
        normalise_lanes(&job, job.in + line, job.out + line, job.lines - line);
}

TEMPLATE void blend_taps(const float *in, ptrdiff_t stride, const int32_t *indices,
                         const float *weights, size_t taps, float *out, size_t count)
{
    for (size_t i = 0; i < count; i += LANES) {
        vf sum = {0};
        for (size_t t = 0; t < taps; t++)
            sum += weights[t] * vf_load_some(in + indices[t] * stride + i, count - i);
        vf_store_some(out + i, sum, count - i);
    }
}

static void simd_blend(const float *in, ptrdiff_t stride, const int32_t *indices,
                       const float *weights, size_t taps, float *out, size_t count)
{
    if (taps == 2)
        blend_taps(in, stride, (int32_t[]){indices[0], indices[1]},
                   (float[]){weights[0], weights[1]}, 2, out, count);
    else
        blend_taps(in, stride, indices, weights, taps, out, count);
}

#endif
