/* simd.h on AVX-512 with VNNI. */
#ifndef QRT_CPU_KERNELS_SIMD_AVX512_H
#define QRT_CPU_KERNELS_SIMD_AVX512_H

#include "cpu_kernels/simd/compiler.h"

/* MULTIPLY_ADD is in assembly, because GCC copies and spills the sums around the intrinsics. */
#ifdef QRT_EMULATE_AVX512
#include "cpu_kernels/simd/avx512_emulated.h"
#define SIMD_OPAQUE(value) (void)(value)
#define MULTIPLY_ADD(instruction, sums, a, b, by_intrinsic)                                        \
    ((sums) = (__typeof__(sums))(by_intrinsic))
#else
#include <immintrin.h>
#define SIMD_OPAQUE(value) __asm__("" : "+v"(value))
#define MULTIPLY_ADD(instruction, sums, a, b, by_intrinsic)                                        \
    __asm__(instruction " %2, %1, %0" : "+v"(sums) : "v"(a), "v"(b))
#endif

#define SIMD_BYTES ((size_t)64)
#define SIMD_REGISTERS 32
#define SIMD_SIGNED_CODES false

typedef uint32_t simd_int __attribute__((vector_size(64)));
typedef float simd_float __attribute__((vector_size(64)));

INLINE simd_float simd_load_first(const float *at, size_t count)
{
    return _mm512_maskz_loadu_ps((__mmask16)((1u << min_size(count, 16)) - 1), at);
}

INLINE simd_int simd_load_codes(const void *at, bool is_signed)
{
    const __m128i codes = _mm_loadu_si128((const __m128i_u *)at);
    return (simd_int)(is_signed ? _mm512_cvtepi8_epi32(codes) : _mm512_cvtepu8_epi32(codes));
}

INLINE simd_int simd_load_shorts(const void *at, size_t count, bool is_signed)
{
    const __m256i codes = count == 16
                              ? _mm256_zextsi128_si256(_mm_loadu_si128((const __m128i_u *)at))
                              : _mm256_loadu_si256((const __m256i_u *)at);
    return (simd_int)(is_signed ? _mm512_cvtepi8_epi16(codes) : _mm512_cvtepu8_epi16(codes));
}

INLINE void simd_store_first(void *at, simd_int value, size_t count)
{
    if (count == SIMD_BYTES)
        _mm512_storeu_si512(at, (__m512i)value);
    else
        _mm512_mask_storeu_epi8(at, ((uint64_t)1 << count) - 1, (__m512i)value);
}

/* The first `count` floats, with no branch. Only AVX-512 has this. */
INLINE void simd_store_floats(float *at, simd_float value, size_t count)
{
    _mm512_mask_storeu_ps(at, (__mmask16)((1u << count) - 1), value);
}

INLINE void simd_store_quarters(void *at, simd_int value, size_t first, size_t count)
{
    const __m256i half = first < 2 ? _mm512_castsi512_si256((__m512i)value)
                                   : _mm512_extracti64x4_epi64((__m512i)value, 1);
    if (count == 2)
        _mm256_storeu_si256((__m256i_u *)at, half);
    else
        _mm_storeu_si128((__m128i_u *)at, first % 2 ? _mm256_extracti128_si256(half, 1)
                                                    : _mm256_castsi256_si128(half));
}

INLINE void simd_store_chunk(void *at, simd_int value, size_t index)
{
    simd_store_quarters(at, value, 2 * index, 2);
}

INLINE simd_float simd_fma(simd_float a, simd_float b, simd_float c)
{
    return _mm512_fmadd_ps(a, b, c);
}

INLINE simd_int simd_round(simd_float value)
{
    return (simd_int)_mm512_cvtps_epi32(value);
}

INLINE simd_int simd_max_signed(simd_int a, simd_int b)
{
    return (simd_int)_mm512_max_epi32((__m512i)a, (__m512i)b);
}

INLINE simd_int simd_max_unsigned(simd_int a, simd_int b)
{
    return (simd_int)_mm512_max_epu32((__m512i)a, (__m512i)b);
}

INLINE simd_int simd_max_bytes(simd_int a, simd_int b)
{
    return (simd_int)_mm512_max_epu8((__m512i)a, (__m512i)b);
}

INLINE simd_float simd_min_float(simd_float a, simd_float b)
{
    return _mm512_min_ps(a, b);
}

INLINE simd_float simd_max_float(simd_float a, simd_float b)
{
    return _mm512_max_ps(a, b);
}

INLINE simd_int simd_max_neighbours(simd_int a, simd_int b)
{
    const simd_int even = {0, 2, 4, 6, 8, 10, 12, 14, 16, 18, 20, 22, 24, 26, 28, 30};
    return simd_max_unsigned(
        (simd_int)_mm512_permutex2var_epi32((__m512i)a, (__m512i)even, (__m512i)b),
        (simd_int)_mm512_permutex2var_epi32((__m512i)a, (__m512i)(even + 1), (__m512i)b));
}

INLINE simd_int simd_narrow(const simd_int v[4], int32_t zero_point)
{
    const __m512i shift = _mm512_set1_epi16((short)zero_point);
    const __m512i low = _mm512_adds_epi16(_mm512_packs_epi32((__m512i)v[0], (__m512i)v[1]), shift);
    const __m512i high = _mm512_adds_epi16(_mm512_packs_epi32((__m512i)v[2], (__m512i)v[3]), shift);
    const simd_int order = {0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15};
    return (simd_int)_mm512_permutexvar_epi32((__m512i)order, _mm512_packus_epi16(low, high));
}

INLINE simd_int simd_load_word(const void *at)
{
    int32_t word;
    memcpy(&word, at, sizeof word);
    return (simd_int)_mm512_set1_epi32(word);
}

INLINE simd_int simd_fma_word(simd_int sums, simd_int word, simd_int weights)
{
    MULTIPLY_ADD("vfmadd231ps", sums, word, weights,
                 _mm512_fmadd_ps((__m512)word, (__m512)weights, (__m512)sums));
    return sums;
}

INLINE simd_int simd_dot_pairs_word(simd_int sums, simd_int word, simd_int weights)
{
    MULTIPLY_ADD("vpdpwssd", sums, word, weights,
                 _mm512_dpwssd_epi32((__m512i)sums, (__m512i)word, (__m512i)weights));
    return sums;
}

INLINE simd_int simd_dot_bytes(simd_int sums, simd_int codes, simd_int weights)
{
    MULTIPLY_ADD("vpdpbusd", sums, codes, weights,
                 _mm512_dpbusd_epi32((__m512i)sums, (__m512i)codes, (__m512i)weights));
    return sums;
}

#define simd_dot_bytes_word simd_dot_bytes

INLINE simd_int simd_zip_bytes(simd_int a, simd_int b, bool high)
{
    return (simd_int)(high ? _mm512_unpackhi_epi8((__m512i)a, (__m512i)b)
                           : _mm512_unpacklo_epi8((__m512i)a, (__m512i)b));
}

INLINE simd_int simd_zip_pairs(simd_int a, simd_int b, bool high)
{
    return (simd_int)(high ? _mm512_unpackhi_epi16((__m512i)a, (__m512i)b)
                           : _mm512_unpacklo_epi16((__m512i)a, (__m512i)b));
}

INLINE void simd_order_quarters(const simd_int in[4], simd_int out[4])
{
    const __m512i front01 = _mm512_shuffle_i32x4((__m512i)in[0], (__m512i)in[1], 0x44);
    const __m512i front23 = _mm512_shuffle_i32x4((__m512i)in[2], (__m512i)in[3], 0x44);
    const __m512i back01 = _mm512_shuffle_i32x4((__m512i)in[0], (__m512i)in[1], 0xEE);
    const __m512i back23 = _mm512_shuffle_i32x4((__m512i)in[2], (__m512i)in[3], 0xEE);
    out[0] = (simd_int)_mm512_shuffle_i32x4(front01, front23, 0x88);
    out[1] = (simd_int)_mm512_shuffle_i32x4(front01, front23, 0xDD);
    out[2] = (simd_int)_mm512_shuffle_i32x4(back01, back23, 0x88);
    out[3] = (simd_int)_mm512_shuffle_i32x4(back01, back23, 0xDD);
}

INLINE simd_int simd_zip_words(simd_int a, simd_int b, bool high)
{
    return (simd_int)(high ? _mm512_unpackhi_epi32((__m512i)a, (__m512i)b)
                           : _mm512_unpacklo_epi32((__m512i)a, (__m512i)b));
}

INLINE simd_int simd_zip_doubles(simd_int a, simd_int b, bool high)
{
    return (simd_int)(high ? _mm512_unpackhi_epi64((__m512i)a, (__m512i)b)
                           : _mm512_unpacklo_epi64((__m512i)a, (__m512i)b));
}

INLINE simd_int simd_load_quads(const uint8_t *at, size_t stride)
{
    __m512i quads = _mm512_castsi128_si512(_mm_loadu_si128((const __m128i_u *)at));
    quads = _mm512_inserti32x4(quads, _mm_loadu_si128((const __m128i_u *)(at + stride)), 1);
    quads = _mm512_inserti32x4(quads, _mm_loadu_si128((const __m128i_u *)(at + 2 * stride)), 2);
    quads = _mm512_inserti32x4(quads, _mm_loadu_si128((const __m128i_u *)(at + 3 * stride)), 3);
    return (simd_int)quads;
}

INLINE uint32_t simd_not_at_most(simd_float a, simd_float b)
{
    return _mm512_cmp_ps_mask(a, b, _CMP_NLE_UQ);
}

#endif
