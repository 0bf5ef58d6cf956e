// Running a program over arrays. Each step sweeps a block that stays in the first cache, so the
// cost of decoding it is shared by hundreds of elements.
#ifndef RP_BACKEND_CPU_SIMD_INTERPRETER_H
#define RP_BACKEND_CPU_SIMD_INTERPRETER_H

#include "backend/cpu/simd/functions.h"
#include "backend/cpu/simd/vector_integer.h"
#include "backend/reference/reference.h"
#include "base/dtype.h"
#include "base/numbers.h"

enum {
    BLOCK_VECTORS = 512 / LANES,
    GROUP_VECTORS = 4,
    OPERAND_SLOTS = RP_PROGRAM_REGISTERS + RP_PROGRAM_MAX_CONSTANTS,
};

typedef struct operand {
    const float *data;
    size_t mask; // This masks each index. It is 0 for a constant, which is one group of vectors.
} operand;

// Computes, one lane at a time, an operation that is too rare to have a vector form.
static vf each_lane(rp_op op, vf a, vf b, vf c)
{
    for (size_t i = 0; i < LANES; i++)
        a[i] = (float)rp_reference_real_op(op, a[i], b[i], c[i]);
    return a;
}

// Computes a sine or a cosine. Only the lanes that are large, or not finite, go one at a time.
TEMPLATE vf vf_wave(rp_op op, vf x)
{
    vf size = vf_abs(x), y = vf_turned_sine(size, op == RP_OP_COS);
    if (op == RP_OP_SIN)
        y = (vf)((vu)y ^ (vu)x ^ (vu)size);
    vi is_moderate = size < (float)SINE_LIMIT;
    if (vf_sum(vf_truth(is_moderate)) == LANES)
        return y;
    return vf_select(is_moderate, y, each_lane(op, x, x, x));
}

TEMPLATE vf vf_round_half(vf x)
{
#if defined(__AVX512F__)
    return _mm512_cvtph_ps(_mm512_cvtps_ph(x, _MM_FROUND_TO_NEAREST_INT));
#elif defined(__F16C__)
    return _mm256_cvtph_ps(_mm256_cvtps_ph(x, _MM_FROUND_TO_NEAREST_INT));
#elif defined(__aarch64__)
    return vcvt_f32_f16(vcvt_f16_f32(x));
#else
    return each_lane(RP_OP_ROUND_HALF, x, x, x);
#endif
}

// Stores an expression of the operands a, b and c, `group` vectors at a time for as long as there
// are that many. Loads that it does not use fall away.
#define SWEEP_BY(group, expression)                          \
    for (; i + (group)*LANES <= count; i += (group)*LANES) { \
        UNROLLED                                             \
        for (size_t v = 0; v < (group)*LANES; v += LANES) {  \
            vf a = vf_load(x.data + (i & x.mask) + v);       \
            vf b = vf_load(y.data + (i & y.mask) + v);       \
            vf c = vf_load(z.data + (i & z.mask) + v);       \
            (void)b, (void)c;                                \
            vf_store(out + i + v, expression);               \
        }                                                    \
    }

#define SWEEP(expression) SWEEP_BY(1, expression) break

// Unrolls the sweep of an expression that costs less than the loop around it.
#define SWEEP_LIGHT(expression) SWEEP_BY(GROUP_VECTORS, expression) SWEEP(expression)

static void sweep(const rp_step *step, const operand *slots, float *out, size_t count)
{
    operand x = slots[step->operands[0]], y = slots[step->operands[1]];
    operand z = slots[step->operands[2]];
    size_t i = 0;
    switch (step->op) {
    case RP_OP_MOVE: SWEEP_LIGHT(a);
    case RP_OP_NEG: SWEEP(-a);
    case RP_OP_ABS: SWEEP(vf_abs(a));
    case RP_OP_SIGN: SWEEP(vf_select(vf_abs(a) > 0, vf_with_sign(vf_splat(1), a), a));
    case RP_OP_NOT: SWEEP(vf_truth(a == 0));
    case RP_OP_FLOOR: SWEEP(vf_floor(a));
    case RP_OP_CEIL: SWEEP(-vf_floor(-a));
    case RP_OP_TRUNC: SWEEP(vf_with_sign(vf_floor(vf_abs(a)), a));
    case RP_OP_ROUND: SWEEP_LIGHT(vf_round(a));
    case RP_OP_ROUND_HALF: SWEEP(vf_round_half(a));
    case RP_OP_SQRT: SWEEP(vf_sqrt(a));
    case RP_OP_EXP: SWEEP(vf_exp(a));
    case RP_OP_EXPM1: SWEEP(vf_expm1(a));
    case RP_OP_LOG: SWEEP(vf_log(a));
    case RP_OP_SIGMOID: SWEEP(vf_times_sigmoid(vf_splat(1), a));
    case RP_OP_SWISH: SWEEP(vf_times_sigmoid(a, a));
    case RP_OP_TANH: SWEEP(vf_tanh(a));
    case RP_OP_ERF: SWEEP(vf_erf(a));
    case RP_OP_SIN: SWEEP(vf_wave(RP_OP_SIN, a));
    case RP_OP_COS: SWEEP(vf_wave(RP_OP_COS, a));
    case RP_OP_ADD: SWEEP_LIGHT(a + b);
    case RP_OP_SUB: SWEEP_LIGHT(a - b);
    case RP_OP_MUL: SWEEP_LIGHT(a * b);
    case RP_OP_DIV: SWEEP(a / b);
    case RP_OP_MIN: SWEEP_LIGHT(vf_min(a, b));
    case RP_OP_MAX: SWEEP_LIGHT(vf_max(a, b));
    case RP_OP_PRELU: SWEEP_LIGHT(vf_prelu(a, b));
    case RP_OP_EQUAL: SWEEP(vf_truth(a == b));
    case RP_OP_LESS: SWEEP(vf_truth(a < b));
    case RP_OP_LESS_EQUAL: SWEEP(vf_truth(a <= b));
    case RP_OP_MUL_ADD: SWEEP_LIGHT(a * b + c);
    case RP_OP_CLAMP: SWEEP_LIGHT(vf_min(vf_max(a, b), c));
    case RP_OP_SELECT: SWEEP(vf_select(a == 0, c, b));
    default: SWEEP(each_lane(step->op, a, b, c));
    }
}

static void simd_evaluate(const rp_vector_program *program, const float *const *inputs, float *out,
                          size_t count)
{
    vf registers[RP_PROGRAM_REGISTERS][BLOCK_VECTORS];
    vf constants[RP_PROGRAM_MAX_CONSTANTS][GROUP_VECTORS];
    operand slots[OPERAND_SLOTS];
    for (int i = 0; i < program->constant_count; i++) {
        for (int v = 0; v < GROUP_VECTORS; v++)
            constants[i][v] = vf_splat(program->constants[i]);
        slots[RP_PROGRAM_REGISTERS + i] = (operand){(float *)constants[i], 0};
    }

    for (size_t first = 0, length; first < count; first += length) {
        // Whole vectors are read and written in place, and the rest through the registers.
        size_t left = count - first;
        bool is_tail = left < LANES;
        length = is_tail ? left : RP_MIN(left / LANES, BLOCK_VECTORS) * LANES;
        for (int i = 0; i < program->input_count; i++) {
            if (is_tail)
                registers[i][0] = vf_load_some(inputs[i] + first, left);
            slots[i] = (operand){is_tail ? (float *)registers[i] : inputs[i] + first, SIZE_MAX};
        }
        for (int i = 0; i < program->step_count; i++) {
            const rp_step *step = &program->steps[i];
            bool is_last = i + 1 == program->step_count;
            float *target = is_last && !is_tail ? out + first : (float *)registers[step->target];
            sweep(step, slots, target, is_tail ? LANES : length);
            slots[step->target] = (operand){target, SIZE_MAX};
            if (is_last && is_tail)
                vf_store_some(out + first, vf_load(target), left);
        }
    }
}

TEMPLATE void halves_to_floats(const uint16_t *in, float *out, size_t count)
{
    size_t i = 0;
#if defined(__F16C__)
    for (; i + 8 <= count; i += 8)
        _mm256_storeu_ps(out + i, _mm256_cvtph_ps(_mm_loadu_si128((const void *)(in + i))));
#elif defined(__aarch64__)
    for (; i + 4 <= count; i += 4)
        vf_store(out + i, vcvt_f32_f16(vreinterpret_f16_u16(vld1_u16(in + i))));
#endif
    for (; i < count; i++)
        out[i] = rp_half_to_float(in[i]);
}

static void simd_to_float(rp_dtype dtype, const void *restrict in, float *restrict out,
                          size_t count)
{
    switch (dtype) {
    case RP_BOOL:
    case RP_UINT8:
    case RP_INT8: bytes_to_floats(dtype, 0, in, out, count); break;
    case RP_FLOAT32: memcpy(out, in, count * sizeof *out); break;
    case RP_INT16: EACH(out[i] = ((const int16_t *)in)[i]);
    case RP_INT32: EACH(out[i] = (float)((const int32_t *)in)[i]);
    case RP_INT64: EACH(out[i] = (float)((const int64_t *)in)[i]);
    case RP_FLOAT16: halves_to_floats(in, out, count); break;
    default: EACH(out[i] = (float)rp_load_real(dtype, in, (int64_t)i));
    }
}

TEMPLATE void floats_to_bytes(const float *in, float low, uint8_t *out, size_t count)
{
    for (size_t i = 0; i < count; i += LANES) {
        vf x = vf_clamp(vf_load_some(in + i, count - i), low, low + 255);
        vi_store_bytes(out + i, __builtin_convertvector(vf_select(x >= low, x, (vf){0}), vi),
                       count - i);
    }
}

static void simd_from_float(rp_dtype dtype, const float *restrict in, void *restrict out,
                            size_t count)
{
    switch (dtype) {
    case RP_BOOL: EACH(((uint8_t *)out)[i] = in[i] != 0);
    case RP_UINT8: floats_to_bytes(in, 0, out, count); break;
    case RP_INT8: floats_to_bytes(in, INT8_MIN, out, count); break;
    case RP_FLOAT32: memcpy(out, in, count * sizeof *in); break;
    case RP_FLOAT16: EACH(((uint16_t *)out)[i] = rp_float_to_half(in[i]));
    default: EACH(rp_store_real(dtype, out, (int64_t)i, in[i]));
    }
}

#endif
