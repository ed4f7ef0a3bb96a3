/* Floats at the width of the file that is compiled: sixteen with SIMD_AVX512, and otherwise the
 * eight of vector/. It serves the loops that avx512/ and vector/ share. */
#ifndef QRT_CPU_KERNELS_SIMD_WIDE_H
#define QRT_CPU_KERNELS_SIMD_WIDE_H

#include "cpu_kernels/vector/vectors.h"

#ifdef SIMD_AVX512
#include "cpu_kernels/simd/simd.h"
typedef __m512 wide;
#define WIDE(operation) _mm512_##operation
#define WIDE_OPAQUE SIMD_OPAQUE
#define WIDE_TO_BITS _mm512_castps_si512
#define WIDE_FROM_BITS _mm512_castsi512_ps
#else
typedef __m256 wide;
#define WIDE(operation) _mm256_##operation
#define WIDE_OPAQUE OPAQUE_VECTOR
#define WIDE_TO_BITS _mm256_castps_si256
#define WIDE_FROM_BITS _mm256_castsi256_ps
#endif

#define WIDE_LANES (sizeof(wide) / sizeof(float))

/* An integer operation, such as add_epi32, on the bits of the lanes. */
#define WIDE_BITS(operation, a, b) WIDE_FROM_BITS(WIDE(operation)(WIDE_TO_BITS(a), WIDE_TO_BITS(b)))

INLINE wide wide_of_word(uint32_t word)
{
    return WIDE_FROM_BITS(WIDE(set1_epi32)((int32_t)word));
}

/* Any four bytes in every lane. */
INLINE wide wide_broadcast(const void *at)
{
    uint32_t word;
    memcpy(&word, at, sizeof word);
    return wide_of_word(word);
}

INLINE wide wide_load(const void *at)
{
#ifdef SIMD_AVX512
    return (wide)simd_load(at);
#else
    return load_floats(at, QRT_F32);
#endif
}

INLINE void wide_store(void *at, wide value)
{
    WIDE(storeu_ps)(at, value);
}

/* The first `count` floats, which may be more than fit, and then zeros. */
INLINE wide wide_load_first(const float *at, size_t count)
{
#ifdef SIMD_AVX512
    return simd_load_first(at, count);
#else
    return _mm256_maskload_ps(at, first_lanes((int)min_size(count, WIDE_LANES)));
#endif
}

INLINE void wide_store_first(float *at, wide value, size_t count)
{
#ifdef SIMD_AVX512
    simd_store_first(at, (simd_int)value, min_size(count, WIDE_LANES) * sizeof *at);
#else
    store_floats(at, value, QRT_F32, min_size(count, WIDE_LANES));
#endif
}

INLINE float wide_first(wide value)
{
    float first;
    memcpy(&first, &value, sizeof first);
    return first;
}

/* Lane i becomes lane i ^ distance. */
INLINE wide wide_exchange(wide value, int distance)
{
#ifdef SIMD_AVX512
    const simd_int lanes = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
    return (wide)_mm512_permutexvar_epi32((__m512i)(lanes ^ (uint32_t)distance), (__m512i)value);
#else
    return distance == 4   ? _mm256_permute2f128_ps(value, value, 1)
           : distance == 2 ? _mm256_shuffle_ps(value, value, 0x4E)
                           : _mm256_shuffle_ps(value, value, 0xB1);
#endif
}

/* Converts lanes that hold int32. */
INLINE wide wide_from_integers(wide bits)
{
#ifdef SIMD_AVX512
    return simd_to_float((simd_int)bits);
#else
    return _mm256_cvtepi32_ps(_mm256_castps_si256(bits));
#endif
}

/* int32 sums + the products of two int16 in each lane. `word` has the same two in every lane. */
INLINE wide wide_dot_pairs(wide sums, wide word, wide pairs)
{
#if defined(SIMD_AVX512)
    MULTIPLY_ADD("vpdpwssd", sums, word, pairs,
                 _mm512_dpwssd_epi32((__m512i)sums, (__m512i)word, (__m512i)pairs));
    return sums;
#elif defined(__aarch64__)
    const int16x8_t low = (int16x8_t)pairs.low, high = (int16x8_t)pairs.high;
    const int16x8_t firsts = vuzp1q_s16(low, high), seconds = vuzp2q_s16(low, high);
    const int16x8_t two = (int16x8_t)word.low;
    const int32x4_t front = vmlal_laneq_s16((int32x4_t)sums.low, vget_low_s16(firsts), two, 0);
    const int32x4_t back = vmlal_high_laneq_s16((int32x4_t)sums.high, firsts, two, 0);
    return (wide){(__m128)vmlal_laneq_s16(front, vget_low_s16(seconds), two, 1),
                  (__m128)vmlal_high_laneq_s16(back, seconds, two, 1)};
#else
    wide result = WIDE_BITS(add_epi32, sums, WIDE_BITS(madd_epi16, word, pairs));
    WIDE_OPAQUE(result); /* Otherwise the products pile up, and the sums spill. */
    return result;
#endif
}

/* The first `count` lanes of `first`, and the other lanes of `rest`. */
INLINE wide wide_blend_first(wide first, wide rest, size_t count)
{
#ifdef SIMD_AVX512
    return _mm512_mask_mov_ps(rest, (__mmask16)((1u << count) - 1), first);
#else
    return _mm256_blendv_ps(rest, first, _mm256_castsi256_ps(first_lanes((int)count)));
#endif
}

/* `value`, but NaN where `x` is. */
INLINE wide wide_nan_where_nan(wide x, wide value)
{
#ifdef SIMD_AVX512
    return _mm512_mask_mov_ps(x, _mm512_cmp_ps_mask(x, x, _CMP_ORD_Q), value);
#else
    return _mm256_or_ps(value, _mm256_cmp_ps(x, x, _CMP_UNORD_Q));
#endif
}

/* Shifts the bits of each lane. */
INLINE wide wide_shift_left(wide value, int bits)
{
#ifdef SIMD_AVX512
    return (wide)((simd_int)value << bits);
#else
    return _mm256_castsi256_ps(_mm256_slli_epi32(_mm256_castps_si256(value), bits));
#endif
}

/* a < b ? chosen : otherwise. */
INLINE wide wide_where_less(wide a, wide b, wide chosen, wide otherwise)
{
#ifdef SIMD_AVX512
    return _mm512_mask_mov_ps(chosen, _mm512_cmp_ps_mask(a, b, _CMP_NLT_UQ), otherwise);
#else
    return _mm256_blendv_ps(otherwise, chosen, _mm256_cmp_ps(a, b, _CMP_LT_OQ));
#endif
}

/* `value`, but zero where a < b. */
INLINE wide wide_zero_where_less(wide a, wide b, wide value)
{
#ifdef SIMD_AVX512
    return _mm512_maskz_mov_ps(_mm512_cmp_ps_mask(a, b, _CMP_NLT_UQ), value);
#else
    return _mm256_andnot_ps(_mm256_cmp_ps(a, b, _CMP_LT_OQ), value);
#endif
}

#endif
