// Products by narrow weights. This file is compiled for each instruction set, with its own
// RP_SIMD_TABLE.
#include "backend/cpu/simd/by_lane.h"
#include "backend/cpu/simd/simd_narrow.h"
#include "backend/cpu/simd/vector_integer.h"

#if defined(__F16C__) || defined(__aarch64__)
#define WIDENS_HALVES 1
#else
#define WIDENS_HALVES 0
#endif

enum {
    WIDTH = PANEL_VECTORS * LANES,
    STEPS = 8, // The loops take this much of the depth at a time.
    // A product of one row does little but wait for its weights, so they are asked for this early.
    PREFETCH_BYTES = 1536,
};

// Where the parts of one block are.
typedef struct block {
    const float *scales;
    const void *zeros;
    size_t zero_size;
    const uint8_t *weights;
} block;

TEMPLATE block block_at(const rp_narrow_layout *layout, const uint8_t *panel, size_t index)
{
    const float *header = (const float *)panel;
    const uint8_t *start =
        (const uint8_t *)(header + RP_NARROW_HEADER_ROWS * WIDTH) + index * layout->block_size;
    const uint8_t *zeros = start + WIDTH * sizeof(float);
    return (block){(const float *)start, layout->zero_size ? (const void *)zeros : header + WIDTH,
                   layout->zero_size, zeros + WIDTH * layout->zero_size};
}

TEMPLATE vf load_zeros(const block *b, size_t vector)
{
    if (b->zero_size == 1)
        return __builtin_convertvector(vi_load_bytes((const uint8_t *)b->zeros + vector * LANES),
                                       vf);
    return vf_load(floats_at(b->zeros, vector * LANES));
}

TEMPLATE void prefetch_after(const void *start, size_t size)
{
    UNROLLED
    for (size_t i = 0; i < size; i += RP_ALIGNMENT)
        __builtin_prefetch((const char *)start + PREFETCH_BYTES + i);
}

TEMPLATE vi load_words(const uint8_t *weights, size_t row, size_t vector)
{
    return vi_load((const int32_t *)weights + row * WIDTH + vector * LANES);
}

TEMPLATE void store_row(const rp_narrow_product *p, size_t row, const vf *sums)
{
    float *out = (float *)p->outputs[row] + p->output_offset;
    UNROLLED
    for (size_t v = 0; v < PANEL_VECTORS; v++) {
        if (v * LANES < p->columns)
            vf_store_some(out + v * LANES, sums[v], p->columns - v * LANES);
    }
}

// Inputs in float32

TEMPLATE vf load_halves(const uint16_t *from)
{
#if defined(__AVX512F__)
    return _mm512_cvtph_ps(_mm256_loadu_si256((const void *)from));
#elif defined(__F16C__)
    return _mm256_cvtph_ps(_mm_loadu_si128((const void *)from));
#elif defined(__aarch64__)
    return vcvt_f32_f16(vreinterpret_f16_u16(vld1_u16(from)));
#else
    (void)from;
    return (vf){0};
#endif
}

// Gives a vector of weights before their scales, at one of the STEPS that start at `weights`. The
// zero points come off each weight, and not off the sum, so that a weight of 0 hides its input.
TEMPLATE vf load_centred(const uint8_t *weights, size_t step, size_t vector, vf zeros, size_t bits)
{
    if (bits == 16)
        return load_halves((const uint16_t *)weights + step * WIDTH + vector * LANES);
    size_t per_word = 32 / bits;
    vu words = (vu)load_words(weights, step / per_word, vector);
    vu codes = words >> rp_narrow_shift(step % per_word) & ((1U << bits) - 1);
    return __builtin_convertvector((vi)codes, vf) - zeros;
}

TEMPLATE void multiply_row(const rp_narrow_product *p, size_t row, size_t bits)
{
    // Several sums of each vector hide the adder's latency. Unpacking codes hides most of it.
    const size_t ways = bits == 16 ? 8 / PANEL_VECTORS : 2;
    const rp_narrow_layout *layout = p->layout;
    const float *x = floats_at(p->inputs, row * layout->blocks * layout->block_depth);
    vf totals[PANEL_VECTORS];
    memcpy(totals, p->panel, sizeof totals);
    for (size_t index = 0; index < layout->blocks; index++) {
        block b = block_at(layout, p->panel, index);
        prefetch_after(b.scales, WIDTH * sizeof(float));
        vf zeros[PANEL_VECTORS], sums[8 / PANEL_VECTORS][PANEL_VECTORS] = {0};
        UNROLLED
        for (size_t v = 0; v < PANEL_VECTORS; v++)
            zeros[v] = load_zeros(&b, v);
        for (const float *end = x + layout->block_depth; x < end; x += STEPS) {
            prefetch_after(b.weights, WIDTH * bits);
            UNROLLED
            for (size_t i = 0; i < STEPS * PANEL_VECTORS; i++) {
                size_t step = i / PANEL_VECTORS, v = i % PANEL_VECTORS;
                vf *sum = &sums[step % ways][v];
                *sum += x[step] * load_centred(b.weights, step, v, zeros[v], bits);
                PIN(*sum); // Without this, GCC unpacks everything first, and spills.
            }
            b.weights += WIDTH * bits;
        }
        UNROLLED
        for (size_t v = 0; v < PANEL_VECTORS; v++) {
            UNROLLED
            for (size_t way = 1; way < ways; way++)
                sums[0][v] += sums[way][v];
            totals[v] += sums[0][v] * vf_load(b.scales + v * LANES);
        }
    }
    store_row(p, row, totals);
}

static void multiply_floats(const rp_narrow_product *p)
{
    for (size_t row = 0; row < p->rows; row++) {
        if (p->layout->bits == 4)
            multiply_row(p, row, 4);
        else if (p->layout->bits == 8)
            multiply_row(p, row, 8);
        else if (WIDENS_HALVES)
            multiply_row(p, row, 16);
    }
}

TEMPLATE void unpack_as(const rp_narrow_layout *layout, const uint8_t *panel, size_t start,
                        size_t end, size_t vectors, float *out, size_t bits)
{
    size_t index = start / layout->block_depth, within = start % layout->block_depth;
    for (size_t k = start; k < end; k += STEPS, out += STEPS * vectors * LANES) {
        block b = block_at(layout, panel, index);
        const uint8_t *weights = b.weights + within / STEPS * WIDTH * bits;
        for (size_t v = 0; v < vectors; v++) {
            vf scales = vf_load(b.scales + v * LANES), zeros = load_zeros(&b, v), steps[STEPS];
            UNROLLED
            for (size_t step = 0; step < STEPS; step++)
                steps[step] = load_centred(weights, step, v, zeros, bits) * scales;
            UNROLLED
            for (size_t step = 0; step < STEPS; step++)
                vf_store(out + (step * vectors + v) * LANES, steps[step]);
        }
        if ((within += STEPS) == layout->block_depth)
            within = 0, index++;
    }
}

static void unpack(const rp_narrow_layout *layout, const uint8_t *panel, size_t start, size_t end,
                   size_t columns, float *out)
{
    size_t vectors = RP_DIV_UP(columns, LANES);
    if (layout->bits == 4)
        unpack_as(layout, panel, start, end, vectors, out, 4);
    else if (layout->bits == 8)
        unpack_as(layout, panel, start, end, vectors, out, 8);
    else if (WIDENS_HALVES)
        unpack_as(layout, panel, start, end, vectors, out, 16);
}

// Inputs in bytes

#if HAS_QUADS || IS_ARM || defined(__AVX2__)

static void round_to_bytes(const float *in, size_t count, rp_byte_run *out, size_t runs)
{
    for (size_t start = 0; runs > 0; runs--, out++, start += RP_NARROW_RUN) {
        vf x[RP_NARROW_RUN / LANES], largest = {0}, poison = {0}, sum = {0};
        UNROLLED
        for (size_t v = 0; v < RP_COUNT_OF(x); v++) {
            size_t at = start + v * LANES;
            x[v] = at < count ? vf_load_some(in + at, count - at) : (vf){0};
            largest = vf_max(largest, vf_abs(x[v]));
            poison += x[v] * 0;
        }
        float scale = 0;
        UNROLLED
        for (size_t i = 0; i < LANES; i++)
            scale = RP_MAX(scale, largest[i]);
        out->scale = scale = scale / INT8_MAX + vf_sum(poison);
        UNROLLED
        for (size_t v = 0; v < RP_COUNT_OF(x); v++) {
            vf bytes = scale > 0 ? vf_round(vf_clamp(x[v] / scale, -INT8_MAX, INT8_MAX)) : (vf){0};
            vi_store_bytes((uint8_t *)out->quads + v * LANES, vi_rounded_low_bits(bytes), LANES);
            sum += bytes;
        }
        out->sum = vf_sum(sum);
    }
}

// `dots` holds the dot products of a vector of channels over one run. Without an instruction for
// quads they are summed in int16, where a run of 4-bit codes just fits: 16 x 15 x 127.
// The `inputs` of add_dots() are those of load_inputs().
#if HAS_QUADS
typedef vi dots;

TEMPLATE dots add_dots(dots sums, vi codes, vi inputs, size_t step)
{
    (void)step;
#if defined(__AVX512VNNI__)
    return (vi)_mm512_dpbusd_epi32((__m512i)sums, (__m512i)codes, (__m512i)inputs);
#elif defined(__AVXVNNI__)
    return (vi)_mm256_dpbusd_avx_epi32((__m256i)sums, (__m256i)codes, (__m256i)inputs);
#else
    return (vi)multiply_by_lane(OF_QUADS, (vf)sums, (vf)codes, (vf)inputs, step, 0);
#endif
}

TEMPLATE vi total_of(dots sums)
{
    return sums;
}
#elif IS_ARM
typedef int16x8x2_t dots;

TEMPLATE dots add_dots(dots sums, vi codes, vi inputs, size_t step)
{
    (void)step;
    int8x16_t w = (int8x16_t)codes, x = (int8x16_t)inputs;
    sums.val[0] = vmlal_s8(sums.val[0], vget_low_s8(w), vget_low_s8(x));
#if defined(__aarch64__)
    sums.val[1] = vmlal_high_s8(sums.val[1], w, x);
#else
    sums.val[1] = vmlal_s8(sums.val[1], vget_high_s8(w), vget_high_s8(x));
#endif
    return sums;
}

TEMPLATE vi total_of(dots sums)
{
    int32x4x2_t pairs = vuzpq_s32(vpaddlq_s16(sums.val[0]), vpaddlq_s16(sums.val[1]));
    return pairs.val[0] + pairs.val[1];
}
#else
typedef vs dots;

TEMPLATE dots add_dots(dots sums, vi codes, vi inputs, size_t step)
{
    (void)step;
    sums += vs_dot_bytes(codes, inputs);
    PIN(sums); // Without this, GCC puts off the additions, and spills.
    return sums;
}

TEMPLATE vi total_of(dots sums)
{
    return vi_dot_pairs((vi){0}, &(int32_t){0x00010001}, (vi)sums);
}
#endif

enum {
    BYTE_ROWS = IS_ARM && !HAS_QUADS ? 2 : 4,
    WIDEST_CODES = HAS_QUADS ? 8 : 4,
};

// Gives a run's quad `index` in every lane. Arm's dot product picks a lane itself, so there this
// gives the four quads among which it is.
TEMPLATE vi load_inputs(const rp_byte_run *run, size_t index)
{
    return IS_ARM && HAS_QUADS ? vi_load(run->quads + index / 4 * 4) : vi_splat(run->quads[index]);
}

// Gives what load_quads() takes off each code, since Arm multiplies only signed bytes.
TEMPLATE float lowering_of(size_t bits)
{
    return IS_ARM && bits == 8 ? 128 : 0;
}

// Gives the codes of a run's quad `index`, a byte each.
TEMPLATE vi load_quads(const uint8_t *weights, size_t index, size_t vector, size_t bits)
{
    typedef uint8_t bytes __attribute__((vector_size(sizeof(vi))));
    bytes words = (bytes)load_words(weights, bits == 4 ? index / 2 : index, vector);
    if (bits == 8)
        return (vi)(words ^ (uint8_t)lowering_of(bits));
    return (vi)(index % 2 ? words >> 4 : words & 15);
}

#if HAS_MATRICES
// One instruction of i8mm multiplies 2 rows by 2 channels over two quads, into a square of sums.
TEMPLATE void multiply_squares(const uint8_t *weights, const rp_byte_run *x, size_t pitch, vi *out,
                               size_t rows, size_t bits)
{
    vi squares[BYTE_ROWS / 2][PANEL_VECTORS][2] = {0};
    UNROLLED
    for (size_t q = 0; q < RP_NARROW_RUN / 4; q += 2) {
        UNROLLED
        for (size_t v = 0; v < PANEL_VECTORS; v++) {
            int32x4x2_t pairs =
                vzipq_s32(load_quads(weights, q, v, bits), load_quads(weights, q + 1, v, bits));
            UNROLLED
            for (size_t i = 0; i < rows; i++) {
                const rp_byte_run *upper = x + i / 2 * 2 * pitch;
                vi both =
                    vcombine_s32(vld1_s32(upper->quads + q), vld1_s32(upper[pitch].quads + q));
                vi *square = &squares[i / 2][v][i % 2];
                *square = vmmlaq_s32(*square, (int8x16_t)both, (int8x16_t)pairs.val[i % 2]);
                PIN(*square);
            }
        }
    }
    UNROLLED
    for (size_t i = 0; i < rows * PANEL_VECTORS; i++) {
        size_t r = i / PANEL_VECTORS;
        const vi *two = squares[r / 2][i % PANEL_VECTORS];
        int64x2_t left = (int64x2_t)two[0], right = (int64x2_t)two[1];
        out[i] = (vi)(r % 2 ? vzip2q_s64(left, right) : vzip1q_s64(left, right));
    }
}
#endif

// Gives the dot products of one run of each row with the codes. The rows are `pitch` runs apart.
TEMPLATE void multiply_run(const uint8_t *weights, const rp_byte_run *x, size_t pitch, vi *out,
                           size_t rows, size_t bits)
{
#if HAS_MATRICES
    if (rows > 1) {
        multiply_squares(weights, x, pitch, out, rows, bits);
        return;
    }
#endif
    dots sums[BYTE_ROWS * PANEL_VECTORS] = {0};
    UNROLLED
    for (size_t q = 0; q < RP_NARROW_RUN / 4; q++) {
        vi codes[PANEL_VECTORS];
        UNROLLED
        for (size_t v = 0; v < PANEL_VECTORS; v++)
            codes[v] = load_quads(weights, q, v, bits);
        UNROLLED
        for (size_t i = 0; i < rows * PANEL_VECTORS; i++)
            sums[i] = add_dots(sums[i], codes[i % PANEL_VECTORS],
                               load_inputs(x + i / PANEL_VECTORS * pitch, q), q);
        if (IS_ARM && rows > 1 && q % 2)
            __asm__ volatile("" ::: "memory"); // Without this, GCC loads the whole run first.
    }
    UNROLLED
    for (size_t i = 0; i < rows * PANEL_VECTORS; i++)
        out[i] = total_of(sums[i]);
}

TEMPLATE void multiply_tile(const rp_narrow_product *p, size_t row, size_t rows, size_t bits)
{
    const size_t run_size = WIDTH * RP_NARROW_RUN / 8 * bits;
    const rp_narrow_layout *layout = p->layout;
    size_t runs = layout->block_depth / RP_NARROW_RUN, pitch = layout->blocks * runs;
    const rp_byte_run *x = (const rp_byte_run *)p->inputs + row * pitch;
    vf totals[BYTE_ROWS * PANEL_VECTORS];
    UNROLLED
    for (size_t i = 0; i < rows * PANEL_VECTORS; i++)
        totals[i] = vf_load(floats_at(p->panel, i % PANEL_VECTORS * LANES));

    for (size_t index = 0; index < layout->blocks; index++) {
        block b = block_at(layout, p->panel, index);
        for (const rp_byte_run *end = x + runs; x < end; x++, b.weights += run_size) {
            if (row == 0)
                prefetch_after(b.weights, run_size + WIDTH * sizeof(float));
            if (rows > 2)
                __asm__("" : "+m"(totals)); // The registers are for the sums of the run.
            vi sums[BYTE_ROWS * PANEL_VECTORS];
            multiply_run(b.weights, x, pitch, sums, rows, bits);
            UNROLLED
            for (size_t v = 0; v < PANEL_VECTORS; v++) {
                vf scales = vf_load(b.scales + v * LANES);
                vf zeros = load_zeros(&b, v) - lowering_of(bits);
                UNROLLED
                for (size_t r = 0; r < rows; r++) {
                    vf sum = __builtin_convertvector(sums[r * PANEL_VECTORS + v], vf);
                    totals[r * PANEL_VECTORS + v] +=
                        (sum - zeros * x[r * pitch].sum) * (scales * x[r * pitch].scale);
                }
            }
        }
    }
    UNROLLED
    for (size_t r = 0; r < rows; r++)
        store_row(p, row + r, totals + r * PANEL_VECTORS);
}

TEMPLATE void multiply_tiles(const rp_narrow_product *p, size_t bits)
{
    size_t row = 0;
    for (; row + BYTE_ROWS <= p->rows; row += BYTE_ROWS)
        multiply_tile(p, row, BYTE_ROWS, bits);
    for (; row < p->rows; row++)
        multiply_tile(p, row, 1, bits);
}

static void multiply_bytes(const rp_narrow_product *p)
{
    if (WIDEST_CODES == 8 && p->layout->bits == 8)
        multiply_tiles(p, 8);
    else
        multiply_tiles(p, 4);
}

const rp_simd_narrow RP_SIMD_TABLE = {WIDENS_HALVES, multiply_floats, unpack,
                                      WIDEST_CODES,  round_to_bytes,  multiply_bytes};
#else
const rp_simd_narrow RP_SIMD_TABLE = {WIDENS_HALVES, multiply_floats, unpack};
#endif
