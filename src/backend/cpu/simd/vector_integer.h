// The vector layer's operations for quantised products.
#ifndef RP_BACKEND_CPU_SIMD_VECTOR_INTEGER_H
#define RP_BACKEND_CPU_SIMD_VECTOR_INTEGER_H

#include <stdbool.h>

#include "backend/cpu/simd/vector.h"
#include "redpoll/tensor.h"

#if defined(__AVX512VNNI__) || defined(__AVXVNNI__) || defined(__ARM_FEATURE_DOTPROD)
#define HAS_QUADS 1
#else
#define HAS_QUADS 0
#endif

#if defined(__ARM_FEATURE_MATMUL_INT8)
#define HAS_MATRICES 1
#else
#define HAS_MATRICES 0
#endif

#if defined(__ARM_NEON)
#define IS_ARM 1
#else
#define IS_ARM 0
#endif

typedef int16_t vs __attribute__((vector_size(LANES * 4)));
typedef int64_t vl_unaligned __attribute__((vector_size(LANES * 8), aligned(8), may_alias));

TEMPLATE vi vi_load(const int32_t *from)
{
    return (vi)vf_load((const float *)from);
}

TEMPLATE vi vi_splat(int32_t x)
{
    return x + (vi){0};
}

// This function and the next load unsigned bytes, and widen them.
TEMPLATE vs vs_load_bytes(const uint8_t *from)
{
#if defined(__AVX512F__)
    return (vs)_mm512_cvtepu8_epi16(_mm256_loadu_si256((const void *)from));
#elif defined(__AVX2__)
    return (vs)_mm256_cvtepu8_epi16(_mm_loadu_si128((const void *)from));
#elif defined(__ARM_NEON)
    return (vs)vmovl_u8(vld1_u8(from));
#else
    uint8_t __attribute__((vector_size(2 * LANES))) bytes;
    memcpy(&bytes, from, sizeof bytes);
    return __builtin_convertvector(bytes, vs);
#endif
}

TEMPLATE vi vi_load_bytes(const uint8_t *from)
{
#if defined(__AVX512F__)
    return (vi)_mm512_cvtepu8_epi32(_mm_loadu_si128((const void *)from));
#elif defined(__AVX2__)
    return (vi)_mm256_cvtepu8_epi32(_mm_loadl_epi64((const void *)from));
#else
    uint8_t bytes[2 * LANES] = {0};
    memcpy(bytes, from, LANES);
    vs shorts = vs_load_bytes(bytes);
#if defined(__ARM_NEON)
    return vmovl_s16(vget_low_s16(shorts));
#else
    return (vi){shorts[0], shorts[1], shorts[2], shorts[3]};
#endif
#endif
}

TEMPLATE vi vi_load_low_halves(const int64_t *from)
{
#if defined(__AVX2__) && !defined(__AVX512F__)
    const float *halves = (const float *)from;
    vf low = _mm256_shuffle_ps(vf_load(halves), vf_load(halves + LANES), 0x88);
    return (vi)_mm256_permute4x64_epi64((__m256i)low, 0xd8);
#else
    return __builtin_convertvector(*(const vl_unaligned *)from, vi);
#endif
}

TEMPLATE void vi_store_widened(int64_t *to, vi x)
{
    int32_t lanes[LANES];
    memcpy(lanes, &x, sizeof x);
    for (size_t i = 0; i < LANES; i++)
        to[i] = lanes[i];
}

// The addition and the shift wrap on overflow.
TEMPLATE vi vi_add(vi a, vi b)
{
    return (vi)((vu)a + (vu)b);
}

TEMPLATE vi vi_shift_left(vi x, vi bits)
{
    return (vi)((vu)x << (vu)bits);
}

TEMPLATE vi vi_clamp(vi x, int32_t low, int32_t high)
{
#if defined(__AVX512F__)
    __m512i raised = _mm512_max_epi32((__m512i)x, _mm512_set1_epi32(low));
    return (vi)_mm512_min_epi32(raised, _mm512_set1_epi32(high));
#elif defined(__AVX2__)
    __m256i raised = _mm256_max_epi32((__m256i)x, _mm256_set1_epi32(low));
    return (vi)_mm256_min_epi32(raised, _mm256_set1_epi32(high));
#elif defined(__ARM_NEON)
    return vminq_s32(vmaxq_s32(x, vdupq_n_s32(low)), vdupq_n_s32(high));
#else
    x = (vi)vf_select(x < low, (vf)vi_splat(low), (vf)x);
    return (vi)vf_select(x > high, (vf)vi_splat(high), (vf)x);
#endif
}

#if defined(__ARM_NEON)
// Loads the word at `from` into the first lane. On AArch64, GCC would follow its own load with a
// shuffle.
TEMPLATE int32x2_t low_word(const int32_t *from)
{
#if defined(__aarch64__)
    int32x2_t word;
    __asm__("ldr %s0, %1" : "=w"(word) : "m"(*from));
    return word;
#else
    return vld1_dup_s32(from);
#endif
}
#endif

// Adds to each lane the dot product of its pair of weights and the pair at `input`.
TEMPLATE vi vi_dot_pairs(vi sums, const int32_t *input, vi weights)
{
#if defined(__AVX512VNNI__)
    return (vi)_mm512_dpwssd_epi32((__m512i)sums, (__m512i)vi_splat(*input), (__m512i)weights);
#elif defined(__AVX512F__)
    return vi_add(sums, (vi)_mm512_madd_epi16((__m512i)vi_splat(*input), (__m512i)weights));
#elif defined(__AVXVNNI__)
    return (vi)_mm256_dpwssd_avx_epi32((__m256i)sums, (__m256i)vi_splat(*input), (__m256i)weights);
#elif defined(__AVX2__)
    return vi_add(sums, (vi)_mm256_madd_epi16((__m256i)vi_splat(*input), (__m256i)weights));
#elif defined(__SSE2__)
    return vi_add(sums, (vi)_mm_madd_epi16((__m128i)vi_splat(*input), (__m128i)weights));
#elif defined(__ARM_NEON)
    int16x4_t x = vreinterpret_s16_s32(low_word(input));
    int16x8_t halves = vreinterpretq_s16_s32(weights);
    sums = vmlal_lane_s16(sums, vget_low_s16(halves), x, 0);
    return vmlal_lane_s16(sums, vget_high_s16(halves), x, 1);
#else
    int16_t x[2], w[LANES][2];
    memcpy(x, input, sizeof x);
    memcpy(w, &weights, sizeof w);
    for (size_t i = 0; i < LANES; i++)
        weights[i] = x[0] * w[i][0] + x[1] * w[i][1];
    return vi_add(sums, weights);
#endif
}

// Does for quads what vi_dot_pairs() does for pairs. It may be called only if HAS_QUADS is 1.
TEMPLATE vi vi_dot_quads(vi sums, const int32_t *input, vi weights)
{
#if defined(__AVX512VNNI__)
    return (vi)_mm512_dpbusd_epi32((__m512i)sums, (__m512i)vi_splat(*input), (__m512i)weights);
#elif defined(__AVXVNNI__)
    return (vi)_mm256_dpbusd_avx_epi32((__m256i)sums, (__m256i)vi_splat(*input), (__m256i)weights);
#elif defined(__ARM_FEATURE_DOTPROD)
    return vdotq_lane_s32(sums, (int8x16_t)weights, (int8x8_t)low_word(input), 0);
#else
    return vi_dot_pairs(sums, input, weights);
#endif
}

#if defined(__AVX2__)
// Gives each lane the dot product of two unsigned bytes and two signed ones, which saturates.
TEMPLATE vs vs_dot_bytes(vi inputs, vi weights)
{
#if defined(__AVX512F__)
    return (vs)_mm512_maddubs_epi16((__m512i)inputs, (__m512i)weights);
#else
    return (vs)_mm256_maddubs_epi16((__m256i)inputs, (__m256i)weights);
#endif
}
#endif

// Returns x * multiplier / 2^31, rounded down or to nearest. The multiplier must not be negative.
TEMPLATE vi vi_multiply_high(vi x, vi multiplier, bool to_nearest)
{
#if defined(__AVX2__)
    typedef uint64_t wide __attribute__((vector_size(LANES * 4)));
    const uint64_t nudge = to_nearest ? 1 << 30 : 0;
    wide odd_x = (wide)x >> 32, odd_multiplier = (wide)multiplier >> 32;
#if defined(__AVX512F__)
    wide even = (wide)_mm512_mul_epi32((__m512i)x, (__m512i)multiplier) + nudge;
    wide odd = (wide)_mm512_mul_epi32((__m512i)odd_x, (__m512i)odd_multiplier) + nudge;
    return (vi)_mm512_mask_blend_epi32(0xaaaa, (__m512i)(even >> 31), (__m512i)(odd + odd));
#else
    wide even = (wide)_mm256_mul_epi32((__m256i)x, (__m256i)multiplier) + nudge;
    wide odd = (wide)_mm256_mul_epi32((__m256i)odd_x, (__m256i)odd_multiplier) + nudge;
    return (vi)_mm256_blend_epi32((__m256i)(even >> 31), (__m256i)(odd + odd), 0xaa);
#endif
#elif defined(__ARM_NEON)
    return to_nearest ? vqrdmulhq_s32(x, multiplier) : vqdmulhq_s32(x, multiplier);
#else
    for (size_t i = 0; i < LANES; i++)
        x[i] = (int32_t)(((int64_t)x[i] * multiplier[i] + (to_nearest ? 1 << 30 : 0)) >> 31);
    return x;
#endif
}

// Returns x / 2^bits, rounded to nearest with ties away from zero. `mask` is 2^bits - 1.
TEMPLATE vi vi_round_shift(vi x, vi bits, vi mask)
{
    vi threshold = (mask >> 1) - (x >> 31);
    return (x >> bits) - ((x & mask) > threshold);
}

// Rounds a small float to nearest, ties to even. Only the low 16 bits of the result are right.
TEMPLATE vi vi_rounded_low_bits(vf x)
{
    return (vi)(x + 0x1.8p23f);
}

// Stores the low byte of each of the first `count` lanes. `count` may exceed the lanes.
TEMPLATE void vi_store_bytes(uint8_t *to, vi x, size_t count)
{
#if defined(__AVX512F__)
    __m128i bytes = _mm512_cvtepi32_epi8((__m512i)x);
#elif defined(__AVX2__)
    __m256i halves = _mm256_shuffle_epi8((__m256i)x, _mm256_set1_epi32(0x0c080400));
    __m128i bytes =
        _mm_unpacklo_epi32(_mm256_castsi256_si128(halves), _mm256_extracti128_si256(halves, 1));
#elif defined(__SSE2__)
    __m128i shorts = _mm_packs_epi32((__m128i)(x & 0xff), _mm_setzero_si128());
    __m128i bytes = _mm_packus_epi16(shorts, shorts);
#elif defined(__ARM_NEON)
    int8x8_t bytes = vmovn_s16(vcombine_s16(vmovn_s32(x), vmovn_s32(x)));
#else
    uint8_t bytes[] = {(uint8_t)x[0], (uint8_t)x[1], (uint8_t)x[2], (uint8_t)x[3]};
#endif
    if (count >= LANES) {
        memcpy(to, &bytes, LANES);
        return;
    }
    for (size_t i = 0; i < count; i++)
        to[i] = (uint8_t)x[i];
}

TEMPLATE void vi_store_bytes_of_two(uint8_t *to, vi first, vi second)
{
#if defined(__AVX2__) && !defined(__AVX512F__)
    __m256i both = _mm256_blend_epi16((__m256i)first, (__m256i)((vu)second << 16), 0xaa);
    both = _mm256_shuffle_epi8(both, _mm256_set1_epi64x(0x0e0a06020c080400));
    __m128i low = _mm256_castsi256_si128(both), high = _mm256_extracti128_si256(both, 1);
    _mm_storeu_si128((void *)to, _mm_unpacklo_epi32(low, high));
#elif defined(__ARM_NEON)
    vst1_s8((int8_t *)to, vmovn_s16(vcombine_s16(vmovn_s32(first), vmovn_s32(second))));
#else
    vi_store_bytes(to, first, LANES);
    vi_store_bytes(to + LANES, second, LANES);
#endif
}

// Flipping the top bit makes an int8 the uint8 that is 128 more.
TEMPLATE uint8_t flip_of(rp_dtype dtype)
{
    return dtype == RP_INT8 ? 0x80 : 0;
}

static inline void bytes_to_floats(rp_dtype dtype, int32_t zero, const void *in, float *out,
                                   size_t count)
{
    const uint8_t *bytes = in;
    int32_t flip = flip_of(dtype);
    size_t i = 0;
    for (; i + LANES <= count; i += LANES)
        vf_store(out + i,
                 __builtin_convertvector((vi_load_bytes(bytes + i) ^ flip) - (zero + flip), vf));
    for (; i < count; i++)
        out[i] = (float)((bytes[i] ^ flip) - (zero + flip));
}

#endif
