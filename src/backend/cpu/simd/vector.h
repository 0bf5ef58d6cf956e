// The vector layer: the compiler's vector types at the width of the instruction set that this file
// is compiled for, and the few operations that have no operator. `a * b + c` is fused where it can
// be.
#ifndef RP_BACKEND_CPU_SIMD_VECTOR_H
#define RP_BACKEND_CPU_SIMD_VECTOR_H

#include <math.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#if defined(__SSE2__)
#include <immintrin.h>
#elif defined(__ARM_NEON)
#include <arm_neon.h>
#endif

// TEMPLATE marks a function whose callers pass constants. The compiler makes a copy for each
// caller, with the arrays in registers. A sanitised build would take minutes over that, and finds
// the same faults in a single copy.
#if defined(RP_SANITIZED)
#define TEMPLATE static __attribute__((noinline, unused))
#define UNROLLED
#define UNROLLED_TWICE
#else
#define TEMPLATE static inline __attribute__((always_inline))
#define UNROLLED _Pragma("GCC unroll 32")
#define UNROLLED_TWICE _Pragma("GCC unroll 2")
#endif

#if defined(__clang__)
#define INDEPENDENT
#else
#define INDEPENDENT _Pragma("GCC ivdep")
#endif

// PIN has a vector computed at this point, so that the compiler cannot fuse or reorder across it.
#if defined(__AVX512F__)
#define PIN(x) __asm__("" : "+v"(x))
#elif defined(__SSE2__)
#define PIN(x) __asm__("" : "+x"(x))
#elif defined(__ARM_NEON)
#define PIN(x) __asm__("" : "+w"(x))
#else
#define PIN(x) __asm__("" : "+m"(x))
#endif

// EACH makes a case of a switch into one loop over `count` independent elements, for the compiler
// to vectorise.
#define EACH(expression)               \
    INDEPENDENT                        \
    for (size_t i = 0; i < count; i++) \
        (expression);                  \
    break

#if defined(__AVX512F__)
#define LANES ((size_t)16)
#elif defined(__AVX2__)
#define LANES ((size_t)8)
#else
#define LANES ((size_t)4)
#endif

#if defined(__SSE2__) || defined(__ARM_NEON)
#define HAS_VECTOR_UNIT 1
#else
#define HAS_VECTOR_UNIT 0
#endif

#if defined(__AVX512F__) || defined(__aarch64__)
#define REGISTERS 32
#else
#define REGISTERS 16
#endif

typedef float vf __attribute__((vector_size(LANES * 4)));
typedef int32_t vi __attribute__((vector_size(LANES * 4)));
typedef uint32_t vu __attribute__((vector_size(LANES * 4)));
typedef float vec4 __attribute__((vector_size(16)));
typedef float vec2 __attribute__((vector_size(8)));
typedef float vf_unaligned __attribute__((vector_size(LANES * 4), aligned(4), may_alias));

TEMPLATE vf vf_splat(float x)
{
    return x - (vf){0};
}

TEMPLATE vf vf_load(const float *from)
{
    return *(const vf_unaligned *)from;
}

// Returns the address of float `index` in the array that an entry of a table of pointers leads to.
TEMPLATE const float *floats_at(const void *entry, size_t index)
{
    return (const float *)entry + index;
}

TEMPLATE void vf_store(float *to, vf x)
{
    *(vf_unaligned *)to = x;
}

// Returns a mask of the first `count` lanes.
TEMPLATE vi vi_first(size_t count)
{
    static const int32_t numbers[16] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
    vi lanes;
    memcpy(&lanes, numbers, sizeof lanes);
    return lanes < (int32_t)count;
}

// Loads the first `count` lanes, and zeroes the rest. `count` is at least 1, and may exceed the
// lanes.
TEMPLATE vf vf_load_some(const float *from, size_t count)
{
    if (__builtin_expect(count >= LANES, 1))
        return vf_load(from);
#if defined(__AVX512F__)
    return _mm512_maskz_loadu_ps((__mmask16)((1U << count) - 1), from);
#elif defined(__AVX2__)
    return _mm256_maskload_ps(from, (__m256i)vi_first(count));
#else
    return (vf){from[0], count > 1 ? from[1] : 0, count > 2 ? from[2] : 0, 0};
#endif
}

TEMPLATE void store_under_four(float *to, vec4 x, size_t count)
{
    if (count & 2) {
        memcpy(to, &(vec2){x[0], x[1]}, sizeof(vec2));
        x = (vec4){x[2], x[3], x[2], x[3]};
    }
    if (count & 1)
        to[count & 2] = x[0];
}

TEMPLATE void vf_store_some(float *to, vf x, size_t count)
{
    if (__builtin_expect(count >= LANES, 1)) {
        vf_store(to, x);
        return;
    }
#if defined(__AVX512F__)
    _mm512_mask_storeu_ps(to, (__mmask16)((1U << count) - 1), x);
#elif defined(__AVX2__)
    // AMD's masked store takes tens of cycles.
    __m128 rest = _mm256_castps256_ps128(x);
    if (count & 4) {
        _mm_storeu_ps(to, rest);
        rest = _mm256_extractf128_ps(x, 1);
    }
    store_under_four(to + (count & 4), rest, count);
#else
    store_under_four(to, x, count);
#endif
}

// `mask` is the result of a comparison.
TEMPLATE vf vf_select(vi mask, vf yes, vf no)
{
    return (vf)((mask & (vi)yes) | (~mask & (vi)no));
}

// vf_min() and vf_max() give `a` if either operand is NaN.
TEMPLATE vf vf_min(vf a, vf b)
{
#if defined(__AVX512F__)
    return _mm512_min_ps(b, a);
#elif defined(__AVX2__)
    return _mm256_min_ps(b, a);
#elif defined(__SSE2__)
    return _mm_min_ps(b, a);
#else
    return vf_select(b < a, b, a);
#endif
}

TEMPLATE vf vf_max(vf a, vf b)
{
#if defined(__AVX512F__)
    return _mm512_max_ps(b, a);
#elif defined(__AVX2__)
    return _mm256_max_ps(b, a);
#elif defined(__SSE2__)
    return _mm_max_ps(b, a);
#else
    return vf_select(b > a, b, a);
#endif
}

// These two are vf_max() and vf_min() for a bound that is not NaN, which NEON does in one
// instruction.
TEMPLATE vf vf_at_least(vf x, float low)
{
#if defined(__ARM_NEON)
    return vmaxq_f32(x, vf_splat(low));
#else
    return vf_max(x, vf_splat(low));
#endif
}

TEMPLATE vf vf_at_most(vf x, float high)
{
#if defined(__ARM_NEON)
    return vminq_f32(x, vf_splat(high));
#else
    return vf_min(x, vf_splat(high));
#endif
}

TEMPLATE vf vf_clamp(vf x, float low, float high)
{
    return vf_at_most(vf_at_least(x, low), high);
}

TEMPLATE vf vf_abs(vf x)
{
    return (vf)((vi)x & INT32_MAX);
}

// Returns the magnitude of `x` with the sign of `sign`.
TEMPLATE vf vf_with_sign(vf x, vf sign)
{
    return (vf)((vi)vf_abs(x) | ((vi)sign & INT32_MIN));
}

// Rounds to the nearest whole number, and a tie to the even one.
TEMPLATE vf vf_round(vf x)
{
#if defined(__AVX512F__)
    return _mm512_roundscale_ps(x, _MM_FROUND_TO_NEAREST_INT | _MM_FROUND_NO_EXC);
#elif defined(__AVX2__)
    return _mm256_round_ps(x, _MM_FROUND_TO_NEAREST_INT | _MM_FROUND_NO_EXC);
#elif defined(__aarch64__)
    return vrndnq_f32(x);
#else
    vf size = vf_abs(x);
    return vf_select(size < 0x1p23f, vf_with_sign(size + 0x1p23f - 0x1p23f, x), x);
#endif
}

// Gives each lane element `index` of its own group in the vector at `from`. A group's size is a
// power of two, from 4 up to a vector.
TEMPLATE vf vf_load_of_groups(const float *from, size_t group, size_t index)
{
#if defined(__AVX512F__)
    vi lanes = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
    return _mm512_permutexvar_ps((__m512i)((lanes & -(int32_t)group) + (int32_t)index),
                                 vf_load(from));
#else
#if defined(__AVX2__)
    if (group == 4)
        return _mm256_permutevar_ps(vf_load(from), _mm256_set1_epi32((int32_t)index));
#endif
    (void)group;
    return vf_splat(from[index]);
#endif
}

TEMPLATE vf vf_sqrt(vf x)
{
    for (size_t i = 0; i < LANES; i++)
        x[i] = sqrtf(x[i]);
    return x;
}

TEMPLATE float vf_sum(vf x)
{
    vec4 parts[LANES / 4];
    memcpy(parts, &x, sizeof x);
    UNROLLED
    for (size_t i = 1; i < LANES / 4; i++)
        parts[0] += parts[i];
    return (parts[0][0] + parts[0][2]) + (parts[0][1] + parts[0][3]);
}

#endif
