// The integer kernels. This file is compiled for each instruction set, with its own
// RP_SIMD_TABLE.
#include "backend/cpu/simd/by_lane.h"
#include "backend/cpu/simd/integer_matrices.h"
#include "backend/cpu/simd/integer_quads.h"
#include "backend/cpu/simd/integer_steps.h"
#include "backend/cpu/simd/integer_winograd.h"
#include "backend/cpu/simd/simd_integer.h"
#include "backend/cpu/simd/tile.h"
#include "backend/cpu/simd/vector_integer.h"

TEMPLATE void multiply_tile(const rp_integer_gemm *gemm, size_t row, prefetch *ahead, size_t rows,
                            size_t vectors, bool in_quads)
{
    vi sums[RP_TILE_ROWS * PANEL_VECTORS];
    UNROLLED
    for (size_t i = 0; i < rows * vectors; i++)
        sums[i] = (vi){0};

    size_t words = gemm->words, k = 0;
    const int32_t *inputs = gemm->inputs + row * words, *weights = gemm->weights;
#if defined(__aarch64__)
    const void *starts[RP_TILE_ROWS];
    vf registers[RP_TILE_ROWS * PANEL_VECTORS] = {0};
    UNROLLED
    for (size_t r = 0; r < rows; r++)
        starts[r] = inputs + r * words;
    for (; k + LANES <= words; k += LANES)
        weights = multiply_by_lanes(in_quads ? OF_QUADS : OF_PAIRS, starts, k * sizeof *inputs,
                                    weights, ahead, registers, rows, vectors);
    UNROLLED
    for (size_t i = 0; i < rows * vectors; i++)
        sums[i] = (vi)registers[i];
#elif !IS_ARM // On Arm, unrolling makes GCC spill.
    UNROLLED_TWICE
#endif
    for (; k < words; k++, weights += vectors * LANES) {
        prefetch_step(ahead);
        UNROLLED
        for (size_t i = 0; i < rows * vectors; i++) {
            const int32_t *x = inputs + i / vectors * words + k;
            vi w = vi_load(weights + i % vectors * LANES);
            sums[i] = in_quads ? vi_dot_quads(sums[i], x, w) : vi_dot_pairs(sums[i], x, w);
        }
    }

    float *out = (float *)gemm->sums + row * vectors * LANES;
    UNROLLED
    for (size_t i = 0; i < rows * vectors; i++)
        vf_store(out + i * LANES, (vf)sums[i]);
}

TEMPLATE void multiply_panel(const rp_integer_gemm *gemm, size_t vectors, bool in_quads)
{
    prefetch ahead = {gemm->upcoming, gemm->upcoming_pace};
    for (size_t row = 0, rows; row < gemm->rows; row += rows) {
        rows = next_tile_rows(gemm->rows - row);
        switch (rows) {
        case 1: multiply_tile(gemm, row, &ahead, 1, vectors, in_quads); break;
        case 2: multiply_tile(gemm, row, &ahead, 2, vectors, in_quads); break;
        case 3: multiply_tile(gemm, row, &ahead, 3, vectors, in_quads); break;
        case 4: multiply_tile(gemm, row, &ahead, 4, vectors, in_quads); break;
        case 5: multiply_tile(gemm, row, &ahead, 5, vectors, in_quads); break;
        default: multiply_tile(gemm, row, &ahead, 6, vectors, in_quads); break;
        }
    }
}

TEMPLATE void multiply_vectors(const rp_integer_gemm *gemm, size_t vectors, bool in_quads)
{
    if (in_quads && !HAS_QUADS)
        emulate_quads(gemm, vectors);
#if HAS_MATRICES
    else if (in_quads)
        multiply_matrices(gemm, vectors);
#endif
    else
        multiply_panel(gemm, vectors, in_quads);
}

TEMPLATE void multiply(const rp_integer_gemm *gemm, bool in_quads)
{
    switch (gemm->columns / LANES) {
    case 1: multiply_vectors(gemm, 1, in_quads); break;
#if REGISTERS == 32
    case 2: multiply_vectors(gemm, 2, in_quads); break;
    case 3: multiply_vectors(gemm, 3, in_quads); break;
#endif
    default: multiply_vectors(gemm, PANEL_VECTORS, in_quads); break;
    }
}

static void multiply_pairs(const rp_integer_gemm *gemm)
{
    multiply(gemm, false);
}

static void multiply_quads(const rp_integer_gemm *gemm)
{
    multiply(gemm, true);
}

TEMPLATE void multiply_columns(const int32_t *in, const int32_t *weights, size_t depth,
                               size_t stride, int32_t *out, size_t vectors, size_t lanes)
{
    vu sums[4] = {0};
    for (size_t k = 0; k < depth; k++) {
        UNROLLED
        for (size_t v = 0; v < vectors; v++)
            sums[v] += (uint32_t)in[k] *
                       (vu)vf_load_some(floats_at(weights, k * stride + v * LANES), lanes);
    }
    memcpy(out, sums, vectors * lanes * sizeof *out);
}

static void multiply_row(const int32_t *in, const int32_t *weights, size_t depth, size_t columns,
                         int32_t *out)
{
    size_t at = 0;
    for (; at + 4 * LANES <= columns; at += 4 * LANES)
        multiply_columns(in, weights + at, depth, columns, out + at, 4, LANES);
    for (; at < columns; at += LANES)
        multiply_columns(in, weights + at, depth, columns, out + at, 1,
                         RP_MIN(columns - at, LANES));
}

static void centre_to_pairs(rp_dtype dtype, int32_t zero, const void *restrict in,
                            int16_t *restrict out, size_t count)
{
    uint8_t flip = flip_of(dtype);
    int16_t centre = (int16_t)(zero + flip);
    for (size_t i = 0; i < count; i++)
        out[i] = (int16_t)((((const uint8_t *)in)[i] ^ flip) - centre);
}

static void shift_to_quads(rp_dtype dtype, const void *restrict in, uint8_t *restrict out,
                           size_t count)
{
    uint8_t flip = flip_of(dtype) ^ flip_of(RP_SIMD_TABLE.quad_input);
    for (size_t i = 0; i < count; i++)
        out[i] = ((const uint8_t *)in)[i] ^ flip;
}

typedef enum ending {
    END_RAW,
    END_FLOAT,
    END_FIXED_POINT,
    END_FIXED_POINT_ONCE,
} ending;

// `negates` has all its bits set, or none, in each lane.
TEMPLATE vi negate_where(vi x, vi negates)
{
    return (vi)((vu)(x ^ negates) - (vu)negates);
}

// Scales with a single rounding. Rounding the magnitude takes ties away from zero. Where there are
// no bits to shift off, the multiplication does the rounding.
TEMPLATE vi multiply_round_once(vi x, vi multiplier, vi bits, vi mask)
{
    vi is_negative = x >> 31;
    x = negate_where(x, is_negative);
    vi high = vi_multiply_high(x, multiplier, false);
    vi shifted = (high >> bits) - ((high & mask) > (mask >> 1));
    x = (vi)vf_select(bits == 0, (vf)vi_multiply_high(x, multiplier, true), (vf)shifted);
    return negate_where(x, is_negative);
}

// The numbers that turn the sums of one vector of columns into outputs.
typedef struct scaling {
    vi bias, multiplier, left, right, mask;
} scaling;

TEMPLATE scaling scaling_at(const int32_t *numbers, size_t stride)
{
    vi shift = vi_load(numbers + RP_CHANNEL_SHIFT * stride), right = vi_clamp(-shift, 0, 31);
    return (scaling){vi_load(numbers + RP_CHANNEL_BIAS * stride),
                     vi_load(numbers + RP_CHANNEL_MULTIPLIER * stride), vi_clamp(shift, 0, 31),
                     right, ~vi_shift_left(vi_splat(-1), right)};
}

// Scales one vector of sums. Unless the ending is raw, the low byte of each lane is its output.
TEMPLATE vi scale_sum(vi sum, scaling by, rp_quantised_params params, ending end)
{
    int32_t low = params.output_min - params.output_zero;
    int32_t high = params.output_max - params.output_zero;
    sum = vi_add(sum, by.bias);
    if (end == END_RAW)
        return sum;
    if (end == END_FLOAT) {
        vf real = __builtin_convertvector(sum, vf) * (vf)by.multiplier;
        return vi_rounded_low_bits(vf_clamp(real, (float)low, (float)high)) + params.output_zero;
    }
    sum = vi_shift_left(sum, by.left);
    sum = end == END_FIXED_POINT
              ? vi_round_shift(vi_multiply_high(sum, by.multiplier, true), by.right, by.mask)
              : multiply_round_once(sum, by.multiplier, by.right, by.mask);
    return vi_clamp(sum, low, high) + params.output_zero;
}

// Requantises `count` columns down all rows. They are two whole vectors, or else at most one.
TEMPLATE void requantise_columns(rp_requantisation job, rp_quantised_params params, size_t column,
                                 size_t vectors, size_t count, ending end)
{
    scaling by[2];
    UNROLLED
    for (size_t v = 0; v < vectors; v++)
        by[v] = scaling_at(job.numbers + column + v * LANES, job.number_stride);
    for (size_t row = 0; row < job.rows; row++) {
        vi results[2];
        UNROLLED
        for (size_t v = 0; v < vectors; v++) {
            vf stored = vf_load(floats_at(job.sums, row * job.sum_stride + column + v * LANES));
            vi sum = job.are_floats ? __builtin_convertvector(stored, vi) : (vi)stored;
            results[v] = scale_sum(sum, by[v], params, end);
        }
        size_t at = job.output_offset + column;
        if (end == END_RAW)
            memcpy((int32_t *)job.outputs[row] + at, results, count * sizeof(int32_t));
        else if (vectors == 2)
            vi_store_bytes_of_two((uint8_t *)job.outputs[row] + at, results[0], results[1]);
        else
            vi_store_bytes((uint8_t *)job.outputs[row] + at, results[0], count);
    }
}

TEMPLATE void requantise_as(const rp_requantisation *shared, ending end)
{
    const rp_requantisation job = *shared; // The stores cannot alias a copy.
    const rp_quantised_params params = *job.params;
    size_t column = 0;
    for (; column + 2 * LANES <= job.columns; column += 2 * LANES)
        requantise_columns(job, params, column, 2, 2 * LANES, end);
    for (; column < job.columns; column += LANES)
        requantise_columns(job, params, column, 1, RP_MIN(job.columns - column, LANES), end);
}

static void requantise(const rp_requantisation *job)
{
    if (job->is_raw)
        requantise_as(job, END_RAW);
    else if (job->params->rounding == RP_ROUNDING_FLOAT)
        requantise_as(job, END_FLOAT);
    else if (job->params->rounding == RP_ROUNDING_FIXED_POINT)
        requantise_as(job, END_FIXED_POINT);
    else
        requantise_as(job, END_FIXED_POINT_ONCE);
}

TEMPLATE vi codes_of(vf x, float step, int32_t zero)
{
    x /= step;
    float low = (float)-zero;
    x = vf_at_most(vf_select(x > low, x, vf_splat(low)), low + 255); // NaN gives the code 0.
    return vi_rounded_low_bits(x) + zero;
}

static void quantise_floats(const float *in, float step, int32_t zero, uint8_t *out, size_t count)
{
    size_t i = 0;
    for (; i + 2 * LANES <= count; i += 2 * LANES)
        vi_store_bytes_of_two(out + i, codes_of(vf_load(in + i), step, zero),
                              codes_of(vf_load(in + i + LANES), step, zero));
    for (; i < count; i += LANES)
        vi_store_bytes(out + i, codes_of(vf_load_some(in + i, count - i), step, zero), count - i);
}

TEMPLATE void dequantise_columns(rp_requantisation job, float step, int32_t zero, size_t column,
                                 size_t count)
{
    const int32_t *numbers = job.numbers + column;
    vu excess = (vu)vi_load(numbers + RP_CHANNEL_WEIGHT_SUM * job.number_stride) * (uint32_t)zero;
    vf scale = (vf)vi_load(numbers + RP_CHANNEL_REAL_SCALE * job.number_stride) * step;
    vf bias = (vf)vi_load(numbers + RP_CHANNEL_REAL_BIAS * job.number_stride);
    for (size_t row = 0; row < job.rows; row++) {
        vu sum = (vu)vf_load(floats_at(job.sums, row * job.sum_stride + column)) - excess;
        vf real = __builtin_convertvector((vi)sum, vf) * scale;
        PIN(real); // The next layer rounds to codes, so a fused addition would change some.
        vf_store_some((float *)job.outputs[row] + job.output_offset + column, real + bias, count);
    }
}

static void dequantise_sums(const rp_requantisation *shared, float step, int32_t zero)
{
    const rp_requantisation job = *shared;
    size_t column = 0;
    for (; column + LANES <= job.columns; column += LANES)
        dequantise_columns(job, step, zero, column, LANES);
    if (column < job.columns)
        dequantise_columns(job, step, zero, column, job.columns - column);
}

const rp_simd_integer RP_SIMD_TABLE = {
    .lanes = LANES,
    .panel_width = PANEL_VECTORS * LANES,
    .has_split_pairs = IS_ARM,
    .quad_cost = HAS_MATRICES          ? 0.57
                 : HAS_QUADS || IS_ARM ? 1
                                       : 4,
    .has_narrow_quads = IS_ARM && !HAS_QUADS,
    .quad_words = HAS_MATRICES ? 2 : 1,
    .quad_input = IS_ARM ? RP_INT8 : RP_UINT8,
    .multiply_pairs = multiply_pairs,
    .multiply_quads = multiply_quads,
#if defined(__AVX2__) && !HAS_QUADS
    .multiply_small_quads = multiply_small_quads,
    .multiply_small_streams = multiply_small_streams,
#endif
    .centre_to_pairs = centre_to_pairs,
    .centre_to_floats = bytes_to_floats,
    .shift_to_quads = shift_to_quads,
    .requantise = requantise,
    .quantise = quantise_floats,
    .dequantise = dequantise_sums,
    .multiply_row = multiply_row,
    .winograd_input = winograd_input,
    .winograd_output = winograd_output,
    .add_bytes = add_bytes,
    .look_up = look_up,
    .widen = widen,
    .narrow = narrow,
    .sweep = sweep,
};
