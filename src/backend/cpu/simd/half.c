// The kernels that multiply halves. This file is compiled for Armv8.2.
#define LANES_HOLD_HALVES // For depthwise.h.

#include "backend/cpu/simd/by_lane.h"
#include "backend/cpu/simd/depthwise.h"
#include "backend/cpu/simd/simd_half.h"

// The least that a row's largest input may be. Halves lose bits below 2^-14, and this leaves room
// for the smaller inputs, and for products by weights below 1.
#define FAINTEST 0x1p-10f

_Static_assert(RP_HALF_LANES == 2 * LANES && RP_HALF_PANEL_WIDTH == PANEL_VECTORS * RP_HALF_LANES,
               "the table's header describes these vectors");

TEMPLATE void store_narrowed(rp_half *to, vf low, vf high)
{
    vst1q_u16(to, (uint16x8_t)vcvt_high_f16_f32(vcvt_f16_f32(low), high));
}

TEMPLATE void widen(vf halves, vf *out)
{
    out[0] = vcvt_f32_f16(vget_low_f16((float16x8_t)halves));
    out[1] = vcvt_high_f32_f16((float16x8_t)halves);
}

// As integers, magnitudes have the order of the floats, with NaN above all.
TEMPLATE vu raise_peak(vu peak, vf x)
{
    return vmaxq_u32(peak, (vu)x & INT32_MAX);
}

// The power of two that brings a peak below 1 into [1, 2), or as near as a normal float can.
TEMPLATE vf gain_for(vu peak)
{
    vu exponent = vmaxq_u32(vminq_u32(peak >> 23, vdupq_n_u32(127)), vdupq_n_u32(1));
    return (vf)((254 - exponent) << 23);
}

static void narrow_weights(const float *weights, size_t depth, size_t columns, rp_half *out,
                           float *scales)
{
    for (size_t column = 0; column < columns; column += RP_HALF_LANES) {
        vu peaks[2] = {0};
        for (size_t at = column; at < depth * columns; at += columns) {
            peaks[0] = raise_peak(peaks[0], vf_load(weights + at));
            peaks[1] = raise_peak(peaks[1], vf_load(weights + at + LANES));
        }
        vf low = gain_for(peaks[0]), high = gain_for(peaks[1]);
        for (size_t at = column; at < depth * columns; at += columns)
            store_narrowed(out + at, vf_load(weights + at) * low,
                           vf_load(weights + at + LANES) * high);
        vf_store(scales + column, 1 / low);
        vf_store(scales + column + LANES, 1 / high);
    }
}

// Returns `peak`, raised to the run's magnitudes.
TEMPLATE vu narrow_run(const float *in, size_t count, rp_half *out, vu peak)
{
    for (; count >= RP_HALF_LANES; count -= RP_HALF_LANES) {
        vf low = vf_load(in), high = vf_load(in + LANES);
        peak = vmaxq_u32(peak, raise_peak((vu)vf_abs(low), high));
        store_narrowed(out, low, high);
        in += RP_HALF_LANES;
        out += RP_HALF_LANES;
    }
    if (count == 0)
        return peak;
    vf low = vf_load_some(in, count);
    vf high = count > LANES ? vf_load_some(in + LANES, count - LANES) : (vf){0};
    store_narrowed(out, low, high);
    return raise_peak(raise_peak(peak, low), high);
}

static void narrow(const rp_narrowing *shared)
{
    const rp_narrowing job = *shared; // The stores cannot alias a copy.
    for (size_t row = 0; row < job.rows; row++) {
        rp_half *out = job.output + row * job.row_stride;
        vu peaks = {0};
        for (size_t tap = 0; tap < job.taps; tap++)
            peaks = narrow_run(job.inputs[tap * job.rows + row], job.depth,
                               out + tap * job.tap_stride, peaks);
        float peak = vmaxvq_f32((vf)peaks);
        for (size_t tap = 0; peak > 0 && peak < FAINTEST && tap < job.taps; tap++)
            memset(out + tap * job.tap_stride, 0xff, job.depth * sizeof *out);
    }
}

// Adds a tile's sums of halves to its sums of floats, or starts those.
TEMPLATE void carry(const vf *halves, float *sums, size_t stride, bool is_first, size_t rows,
                    size_t vectors)
{
    UNROLLED
    for (size_t r = 0; r < rows; r++, sums += stride) {
        // A row is loaded at once, so that an in-order core waits only once.
        vf before[2 * PANEL_VECTORS], wide[2 * PANEL_VECTORS];
        UNROLLED
        for (size_t v = 0; v < vectors; v++)
            widen(halves[r * vectors + v], wide + 2 * v);
        UNROLLED
        for (size_t v = 0; v < 2 * vectors; v++)
            before[v] = is_first ? (vf){0} : vf_load(sums + v * LANES);
        UNROLLED
        for (size_t v = 0; v < 2 * vectors; v++)
            vf_store(sums + v * LANES, is_first ? wide[v] : before[v] + wide[v]);
    }
}

TEMPLATE void multiply_tile(const rp_half_gemm *gemm, size_t row, prefetch *ahead, size_t rows,
                            size_t vectors)
{
    const size_t depth = gemm->depth, stride = gemm->sum_stride;
    const void *inputs[RP_TILE_ROWS], *weights = gemm->weights;
    UNROLLED
    for (size_t r = 0; r < rows; r++)
        inputs[r] = gemm->inputs + (row + r) * depth;
    float *out = gemm->sums + row * stride;

    for (size_t k = 0; k < depth;) {
        vf sums[RP_TILE_ROWS * PANEL_VECTORS] = {0};
        size_t end = RP_MIN(k + RP_HALF_RUN, depth);
        do {
            weights = multiply_by_lanes(OF_HALVES, inputs, k * sizeof(rp_half), weights, ahead,
                                        sums, rows, vectors);
        } while ((k += RP_HALF_LANES) < end);
        if (k <= RP_HALF_RUN)
            carry(sums, out, stride, true, rows, vectors);
        else
            carry(sums, out, stride, false, rows, vectors);
    }
}

TEMPLATE void multiply_panel(const rp_half_gemm *gemm, size_t vectors)
{
    prefetch ahead = {gemm->upcoming, gemm->upcoming_pace};
    for (size_t row = 0, rows; row < gemm->rows; row += rows) {
        rows = next_tile_rows(gemm->rows - row);
        switch (rows) {
        case 1: multiply_tile(gemm, row, &ahead, 1, vectors); break;
        case 2: multiply_tile(gemm, row, &ahead, 2, vectors); break;
        case 3: multiply_tile(gemm, row, &ahead, 3, vectors); break;
        case 4: multiply_tile(gemm, row, &ahead, 4, vectors); break;
        case 5: multiply_tile(gemm, row, &ahead, 5, vectors); break;
        default: multiply_tile(gemm, row, &ahead, 6, vectors); break;
        }
    }
}

static void multiply(const rp_half_gemm *gemm)
{
    switch (gemm->columns / RP_HALF_LANES) {
    case 1: multiply_panel(gemm, 1); break;
    case 2: multiply_panel(gemm, 2); break;
    case 3: multiply_panel(gemm, 3); break;
    default: multiply_panel(gemm, 4); break;
    }
}

static void depthwise(const rp_window_row *row)
{
    convolve_groups(row, 1);
}

// Finishes `count` columns down all rows, as `vectors` of floats of which only the last may be
// short. Returns zeros, or NaN in some lane if a sum is not finite.
TEMPLATE vf finish_columns(rp_half_sums job, size_t column, size_t count, size_t vectors)
{
    const rp_activation activation = *job.activation;
    vf scales[4], bias[4], witnesses[4] = {0};
    UNROLLED
    for (size_t v = 0; v < vectors; v++) {
        scales[v] = vf_load(job.scales + column + v * LANES);
        bias[v] = vf_load(job.bias + column + v * LANES);
    }
    for (size_t row = 0, at = job.output_offset + column; row < job.rows; row++) {
        vf x[4];
        size_t start = row * job.sum_stride + column;
        UNROLLED
        for (size_t v = 0; v < vectors; v++) {
            if (!job.are_halves)
                x[v] = vf_load(floats_at(job.sums, start + v * LANES));
            else if (v % 2 == 0)
                widen((vf)vld1q_u16((const rp_half *)job.sums + start + v * LANES), x + v);
        }
        UNROLLED
        for (size_t v = 0; v < vectors; v++) {
            witnesses[v] += x[v] * 0;
            x[v] = x[v] * scales[v] + bias[v];
        }
        if (job.addends) {
            UNROLLED
            for (size_t v = 0; v < vectors; v++)
                x[v] += vf_load_some(floats_at(job.addends[row], at + v * LANES),
                                     lanes_of(count, v, vectors));
        }
        activate(&activation, x, vectors);
        float *out = (float *)job.outputs[row] + at;
        UNROLLED
        for (size_t v = 0; v < vectors; v++)
            vf_store_some(out + v * LANES, x[v], lanes_of(count, v, vectors));
    }
    return witnesses[0] + witnesses[1] + witnesses[2] + witnesses[3];
}

static bool finish(const rp_half_sums *job)
{
    vf witness = {0};
    for (size_t column = 0, count; column < job->columns; column += count) {
        size_t left = job->columns - column;
        count = left >= 4 * LANES ? 4 * LANES : RP_MIN(left, 2 * LANES);
        witness += count == 4 * LANES ? finish_columns(*job, column, 4 * LANES, 4)
                   : count > LANES    ? finish_columns(*job, column, count, 2)
                                      : finish_columns(*job, column, count, 1);
    }
    return vf_sum(witness) == 0;
}

const rp_simd_half RP_SIMD_TABLE = {
    .narrow_weights = narrow_weights,
    .narrow = narrow,
    .multiply = multiply,
    .depthwise = depthwise,
    .finish = finish,
};
