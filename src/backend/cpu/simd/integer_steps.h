// The steps of an integer program, over arrays. Most are loops that the compiler vectorises.
#ifndef RP_BACKEND_CPU_SIMD_INTEGER_STEPS_H
#define RP_BACKEND_CPU_SIMD_INTEGER_STEPS_H

#include "backend/cpu/simd/simd_integer.h"
#include "backend/cpu/simd/vector_integer.h"
#include "backend/reference/reference.h"
#include "base/dtype.h"
#include "base/numbers.h"

TEMPLATE vf dequantise(rp_byte_side side, const uint8_t *bytes)
{
    int32_t flip = flip_of(side.dtype);
    vf real = __builtin_convertvector((vi_load_bytes(bytes) ^ flip) - (side.zero + flip), vf) *
              side.scale;
    PIN(real);
    return real;
}

TEMPLATE vi add_and_quantise(rp_byte_sum sum, const uint8_t *a, const uint8_t *b)
{
    float least = (float)(-flip_of(sum.output.dtype) - sum.output.zero), most = least + UINT8_MAX;
    vf scale = vf_splat(sum.output.scale);
#if defined(__arm__)
    PIN(scale); // Without this, GCC multiplies by the reciprocal, whatever the flags say.
#endif
    vf real = (dequantise(sum.inputs[0], a) + dequantise(sum.inputs[1], b)) / scale;
    return vi_rounded_low_bits(vf_clamp(real, RP_CLAMP(sum.least, least, most), most)) +
           sum.output.zero;
}

static void add_bytes(const rp_byte_sum *shared, const uint8_t *a, const uint8_t *b, uint8_t *out,
                      size_t count)
{
    const rp_byte_sum sum = *shared; // The stores cannot alias a copy.
    size_t i = 0;
    for (; i + 2 * LANES <= count; i += 2 * LANES)
        vi_store_bytes_of_two(out + i, add_and_quantise(sum, a + i, b + i),
                              add_and_quantise(sum, a + i + LANES, b + i + LANES));
    for (; i < count; i += LANES) {
        uint8_t tails[2][LANES] = {{0}};
        memcpy(tails[0], a + i, RP_MIN(count - i, LANES));
        memcpy(tails[1], b + i, RP_MIN(count - i, LANES));
        vi_store_bytes(out + i, add_and_quantise(sum, tails[0], tails[1]), count - i);
    }
}

static void look_up(const uint8_t *table, const uint8_t *low, const uint8_t *high, uint8_t *out,
                    size_t count)
{
    enum {
        RUN = 4 * LANES
    };
    size_t done = 0;
    for (; high && done + RUN <= count; done += RUN) {
        uint16_t indices[RUN];
        UNROLLED
        for (size_t i = 0; i < RUN; i += 2 * LANES) {
            vu both = (vu)vs_load_bytes(low + done + i) | (vu)vs_load_bytes(high + done + i) << 8;
            memcpy(indices + i, &both, sizeof both);
        }
        __asm__("" : "+m"(indices)); // Loading a lane costs less than extracting it.
        UNROLLED
        for (size_t i = 0; i < RUN; i++)
            out[done + i] = table[indices[i]];
    }
    UNROLLED_TWICE
    for (size_t i = done; i < count; i++)
        out[i] = table[low[i] | (high ? high[i] << 8 : 0)];
}

static void widen(rp_dtype dtype, const void *restrict in, int64_t *restrict out, size_t count)
{
    switch (dtype) {
    case RP_BOOL:
    case RP_UINT8: EACH(out[i] = ((const uint8_t *)in)[i]);
    case RP_INT8: EACH(out[i] = (int64_t)((const int8_t *)in)[i]);
    case RP_INT32: EACH(out[i] = ((const int32_t *)in)[i]);
    case RP_INT64: memcpy(out, in, count * sizeof *out); break;
    default: EACH(out[i] = rp_load_integer(dtype, in, (int64_t)i));
    }
}

static void narrow(rp_dtype dtype, const int64_t *restrict in, void *restrict out, size_t count)
{
    switch (dtype) {
    case RP_BOOL: EACH(((uint8_t *)out)[i] = in[i] != 0);
    case RP_INT8:
    case RP_UINT8: EACH(((uint8_t *)out)[i] = (uint8_t)in[i]);
    case RP_INT32: EACH(((uint32_t *)out)[i] = (uint32_t)in[i]);
    case RP_INT64: memcpy(out, in, count * sizeof *in); break;
    case RP_FLOAT32: EACH(((float *)out)[i] = (float)in[i]);
    default: EACH(rp_store_integer(dtype, out, (int64_t)i, in[i]));
    }
}

// Rescales in 32-bit lanes. The arrays may be read and written to the end of a vector.
static void rescale(const int64_t *x, const int64_t *multiplier, const int64_t *shift, int64_t *out,
                    size_t count)
{
    for (size_t i = 0; i < count; i += LANES) {
        vi bits = vi_load_low_halves(shift + i);
        vi right = -vi_clamp(bits, -31, 0);
        vi raised = vi_shift_left(vi_load_low_halves(x + i), vi_clamp(bits, 0, 31));
        vi high = vi_multiply_high(raised, vi_load_low_halves(multiplier + i), true);
        vi_store_widened(out + i, vi_round_shift(high, right, ~vi_shift_left(vi_splat(-1), right)));
    }
}

TEMPLATE int64_t smaller(int64_t a, int64_t b)
{
    return RP_MIN(a, b);
}

TEMPLATE int64_t larger(int64_t a, int64_t b)
{
    return RP_MAX(a, b);
}

static void sweep(rp_op op, const int64_t *a, const int64_t *b, const int64_t *c, int64_t *out,
                  size_t count)
{
    switch (op) {
    case RP_OP_MOVE: EACH(out[i] = a[i]);
    case RP_OP_NOT: EACH(out[i] = !a[i]);
    case RP_OP_ADD: EACH(out[i] = (int64_t)((uint64_t)a[i] + (uint64_t)b[i]));
    case RP_OP_SUB: EACH(out[i] = (int64_t)((uint64_t)a[i] - (uint64_t)b[i]));
    case RP_OP_MUL: EACH(out[i] = (int64_t)((uint64_t)a[i] * (uint64_t)b[i]));
    case RP_OP_MIN: EACH(out[i] = smaller(a[i], b[i]));
    case RP_OP_MAX: EACH(out[i] = larger(a[i], b[i]));
    case RP_OP_EQUAL: EACH(out[i] = a[i] == b[i]);
    case RP_OP_LESS: EACH(out[i] = a[i] < b[i]);
    case RP_OP_LESS_EQUAL: EACH(out[i] = a[i] <= b[i]);
    case RP_OP_BIT_AND: EACH(out[i] = a[i] & b[i]);
    case RP_OP_BIT_OR: EACH(out[i] = a[i] | b[i]);
    case RP_OP_CLAMP: EACH(out[i] = smaller(larger(a[i], b[i]), c[i]));
    case RP_OP_SELECT: EACH(out[i] = a[i] ? b[i] : c[i]);
    case RP_OP_RESCALE: rescale(a, b, c, out, count); break;
    default: EACH(out[i] = rp_reference_integer_op(op, a[i], b[i], c[i]));
    }
}

#endif
