/* simd.h on AVX2. The dot products need AVX-VNNI too. */
#ifndef QRT_CPU_KERNELS_SIMD_AVX2_H
#define QRT_CPU_KERNELS_SIMD_AVX2_H

#include "cpu_kernels/simd/intrinsics.h"

#define SIMD_BYTES ((size_t)32)
#define SIMD_REGISTERS 16
#define SIMD_SIGNED_CODES false
#define SIMD_OPAQUE OPAQUE_VECTOR

typedef uint32_t simd_int __attribute__((vector_size(32)));
typedef float simd_float __attribute__((vector_size(32)));

INLINE simd_float simd_load_first(const float *at, size_t count)
{
    const __m256i lanes = _mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7);
    return _mm256_maskload_ps(at, _mm256_cmpgt_epi32(_mm256_set1_epi32((int)count), lanes));
}

INLINE simd_int simd_load_codes(const void *at, bool is_signed)
{
    const __m128i codes = _mm_loadu_si64(at);
    return (simd_int)(is_signed ? _mm256_cvtepi8_epi32(codes) : _mm256_cvtepu8_epi32(codes));
}

INLINE simd_int simd_load_shorts(const void *at, size_t count, bool is_signed)
{
    (void)count;
    const __m128i codes = _mm_loadu_si128((const __m128i_u *)at);
    return (simd_int)(is_signed ? _mm256_cvtepi8_epi16(codes) : _mm256_cvtepu8_epi16(codes));
}

INLINE void simd_store_chunk(void *at, simd_int value, size_t index)
{
    (void)index;
    _mm256_storeu_si256((__m256i_u *)at, (__m256i)value);
}

INLINE void simd_store_first(void *at, simd_int value, size_t count)
{
    store_bytes(at, (__m256i)value, count);
}

INLINE void simd_store_quarters(void *at, simd_int value, size_t first, size_t count)
{
    const __m128i half = first < 2 ? _mm256_castsi256_si128((__m256i)value)
                                   : _mm256_extracti128_si256((__m256i)value, 1);
    store_bytes(at, _mm256_castsi128_si256(first % 2 ? _mm_unpackhi_epi64(half, half) : half),
                8 * count);
}

INLINE simd_float simd_fma(simd_float a, simd_float b, simd_float c)
{
    return _mm256_fmadd_ps(a, b, c);
}

INLINE simd_int simd_round(simd_float value)
{
    return (simd_int)_mm256_cvtps_epi32(value);
}

INLINE simd_int simd_max_signed(simd_int a, simd_int b)
{
    return (simd_int)_mm256_max_epi32((__m256i)a, (__m256i)b);
}

INLINE simd_int simd_max_unsigned(simd_int a, simd_int b)
{
    return (simd_int)_mm256_max_epu32((__m256i)a, (__m256i)b);
}

INLINE simd_int simd_max_bytes(simd_int a, simd_int b)
{
    return (simd_int)_mm256_max_epu8((__m256i)a, (__m256i)b);
}

INLINE simd_float simd_min_float(simd_float a, simd_float b)
{
    return _mm256_min_ps(a, b);
}

INLINE simd_float simd_max_float(simd_float a, simd_float b)
{
    return _mm256_max_ps(a, b);
}

INLINE simd_int simd_max_neighbours(simd_int a, simd_int b)
{
    const simd_int even = (simd_int)_mm256_shuffle_ps((__m256)a, (__m256)b, 0x88);
    const simd_int odd = (simd_int)_mm256_shuffle_ps((__m256)a, (__m256)b, 0xDD);
    return (simd_int)_mm256_permute4x64_epi64((__m256i)simd_max_unsigned(even, odd), 0xD8);
}

INLINE simd_int simd_narrow(const simd_int v[4], int32_t zero_point)
{
    const __m256i shift = _mm256_set1_epi16((short)zero_point);
    const __m256i low = _mm256_adds_epi16(_mm256_packs_epi32((__m256i)v[0], (__m256i)v[1]), shift);
    const __m256i high = _mm256_adds_epi16(_mm256_packs_epi32((__m256i)v[2], (__m256i)v[3]), shift);
    return (simd_int)_mm256_permutevar8x32_epi32(_mm256_packus_epi16(low, high),
                                                 _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7));
}

INLINE simd_int simd_load_word(const void *at)
{
    int32_t word;
    memcpy(&word, at, sizeof word);
    return (simd_int)_mm256_set1_epi32(word);
}

/* The products are in assembly, because GCC copies and spills the sums around the intrinsics. */
INLINE simd_int simd_fma_word(simd_int sums, simd_int word, simd_int weights)
{
    __asm__("vfmadd231ps %2, %1, %0" : "+x"(sums) : "x"(word), "x"(weights));
    return sums;
}

INLINE simd_int simd_dot_pairs_word(simd_int sums, simd_int word, simd_int weights)
{
    __asm__("%{vex%} vpdpwssd %2, %1, %0" : "+x"(sums) : "x"(word), "x"(weights));
    return sums;
}

INLINE simd_int simd_dot_bytes(simd_int sums, simd_int codes, simd_int weights)
{
    __asm__("%{vex%} vpdpbusd %2, %1, %0" : "+x"(sums) : "x"(codes), "x"(weights));
    return sums;
}

#define simd_dot_bytes_word simd_dot_bytes

INLINE simd_int simd_zip_bytes(simd_int a, simd_int b, bool high)
{
    return (simd_int)(high ? _mm256_unpackhi_epi8((__m256i)a, (__m256i)b)
                           : _mm256_unpacklo_epi8((__m256i)a, (__m256i)b));
}

INLINE simd_int simd_zip_pairs(simd_int a, simd_int b, bool high)
{
    return (simd_int)(high ? _mm256_unpackhi_epi16((__m256i)a, (__m256i)b)
                           : _mm256_unpacklo_epi16((__m256i)a, (__m256i)b));
}

INLINE void simd_order_quarters(const simd_int in[4], simd_int out[4])
{
    UNROLL
    for (size_t i = 0; i < 2; i++) {
        const __m256i a = (__m256i)in[2 * i], b = (__m256i)in[2 * i + 1];
        out[i] = (simd_int)_mm256_inserti128_si256(a, _mm256_castsi256_si128(b), 1);
        out[i + 2] = (simd_int)_mm256_permute2x128_si256(a, b, 0x31);
    }
}

INLINE simd_int simd_zip_words(simd_int a, simd_int b, bool high)
{
    return (simd_int)(high ? _mm256_unpackhi_epi32((__m256i)a, (__m256i)b)
                           : _mm256_unpacklo_epi32((__m256i)a, (__m256i)b));
}

INLINE simd_int simd_zip_doubles(simd_int a, simd_int b, bool high)
{
    return (simd_int)(high ? _mm256_unpackhi_epi64((__m256i)a, (__m256i)b)
                           : _mm256_unpacklo_epi64((__m256i)a, (__m256i)b));
}

INLINE simd_int simd_load_quads(const uint8_t *at, size_t stride)
{
    return (simd_int)_mm256_loadu2_m128i((const __m128i_u *)(at + stride), (const __m128i_u *)at);
}

INLINE uint32_t simd_not_at_most(simd_float a, simd_float b)
{
    return (uint32_t)_mm256_movemask_ps(_mm256_cmp_ps(a, b, _CMP_NLE_UQ));
}

/* simd_dot_bytes() without VNNI, for products that fit int16 in pairs. */
INLINE simd_int simd_dot_small_bytes(simd_int sums, simd_int codes, simd_int weights)
{
    const __m256i pairs = _mm256_maddubs_epi16((__m256i)codes, (__m256i)weights);
    return sums + (simd_int)_mm256_madd_epi16(pairs, _mm256_set1_epi16(1));
}

/* sums + the products of each lane's two odd or two even codes and its two int16. */
INLINE simd_int simd_dot_spread_bytes(simd_int sums, simd_int codes, bool odd, simd_int weights)
{
    const __m256i spread =
        odd ? _mm256_srli_epi16((__m256i)codes, 8) : (__m256i)(codes & 0x00FF00FF);
    return sums + (simd_int)_mm256_madd_epi16(spread, (__m256i)weights);
}

#endif
