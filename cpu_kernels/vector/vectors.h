/* Loads, stores and conversions of eight lanes. */
#ifndef QRT_CPU_KERNELS_VECTOR_VECTORS_H
#define QRT_CPU_KERNELS_VECTOR_VECTORS_H

#include "cpu_kernels/kernels.h"
#include "cpu_kernels/simd/intrinsics.h"

/* Prefetches for a sequential pass through memory. The address may lie past the array. */
INLINE void prefetch_ahead(const void *at)
{
    PREFETCH_TO_L1(at, 2048);
}

INLINE __m256i load_256(const void *at)
{
    return _mm256_loadu_si256((const __m256i_u *)at);
}

INLINE __m128i load_128(const void *at)
{
    return _mm_loadu_si128((const __m128i_u *)at);
}

INLINE __m256i broadcast_32(const void *at)
{
    int32_t word;
    memcpy(&word, at, sizeof word);
    return _mm256_set1_epi32(word);
}

INLINE __m256i broadcast_64(const void *at)
{
    int64_t word;
    memcpy(&word, at, sizeof word);
    return _mm256_set1_epi64x(word);
}

INLINE __m256i lane_numbers(void)
{
    return _mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7);
}

/* All ones in the lanes below `count`, which may be negative or past 8. */
INLINE __m256i first_lanes(int count)
{
    return _mm256_cmpgt_epi32(_mm256_set1_epi32(count), lane_numbers());
}

/* Short names for float arithmetic, since a vector has no operators on AArch64. */
INLINE __m256 plus(__m256 a, __m256 b)
{
    return _mm256_add_ps(a, b);
}

INLINE __m256 minus(__m256 a, __m256 b)
{
    return _mm256_sub_ps(a, b);
}

INLINE __m256 times(__m256 a, __m256 b)
{
    return _mm256_mul_ps(a, b);
}

INLINE __m256 over(__m256 a, __m256 b)
{
    return _mm256_div_ps(a, b);
}

INLINE __m256 negate(__m256 value)
{
    return _mm256_xor_ps(value, _mm256_set1_ps(-0.0f));
}

INLINE __m256i complement(__m256i bits)
{
    return _mm256_xor_si256(bits, _mm256_set1_epi32(-1));
}

/* NaN gives `low`. */
INLINE __m256 clamp(__m256 value, __m256 low, __m256 high)
{
    return _mm256_min_ps(_mm256_max_ps(value, low), high);
}

INLINE __m256 round_even(__m256 value)
{
    return _mm256_round_ps(value, _MM_FROUND_TO_NEAREST_INT | _MM_FROUND_NO_EXC);
}

/* Eight values of any float type. */
INLINE __m256 load_floats(const void *at, qrt_elem type)
{
    if (type == QRT_F16)
        return _mm256_cvtph_ps(load_128(at));
    if (type == QRT_BF16)
        return _mm256_castsi256_ps(_mm256_slli_epi32(_mm256_cvtepu16_epi32(load_128(at)), 16));
    if (type == QRT_F64)
        return _mm256_set_m128(
            _mm256_cvtpd_ps(_mm256_castsi256_pd(load_256((const char *)at + 32))),
            _mm256_cvtpd_ps(_mm256_castsi256_pd(load_256(at))));
    return _mm256_castsi256_ps(load_256(at));
}

INLINE __m256i to_bfloats(__m256 value)
{
    const __m256i bits = _mm256_castps_si256(value), kept = _mm256_srli_epi32(bits, 16);
    const __m256i bump =
        _mm256_add_epi32(_mm256_set1_epi32(0x7FFF), _mm256_and_si256(kept, _mm256_set1_epi32(1)));
    const __m256i wide =
        _mm256_blendv_epi8(_mm256_srli_epi32(_mm256_add_epi32(bits, bump), 16),
                           _mm256_or_si256(kept, _mm256_set1_epi32(0x40)),
                           _mm256_castps_si256(_mm256_cmp_ps(value, value, _CMP_UNORD_Q)));
    return _mm256_permute4x64_epi64(_mm256_packus_epi32(wide, wide), 0x08);
}

/* Stores the first `count` lanes as float32, float16 or bfloat16. */
INLINE void store_floats(void *at, __m256 value, qrt_elem type, size_t count)
{
    if (type == QRT_F32)
        store_bytes(at, _mm256_castps_si256(value), 4 * count);
    else if (type == QRT_BF16)
        store_bytes(at, to_bfloats(value), 2 * count);
    else
        store_bytes(at, _mm256_castsi128_si256(_mm256_cvtps_ph(value, _MM_FROUND_TO_NEAREST_INT)),
                    2 * count);
}

/* rint(value), with NaN as zero, kept small enough to add an 8-bit zero point to. */
INLINE __m256i round_steps(__m256 value)
{
    const __m256 number = _mm256_and_ps(value, _mm256_cmp_ps(value, value, _CMP_ORD_Q));
    return _mm256_cvtps_epi32(clamp(number, _mm256_set1_ps(-1024), _mm256_set1_ps(1024)));
}

/* Saturates 32 values, packed to 16 bits as vectors (0, 1) and (2, 3), to bytes. */
INLINE __m256i saturate_bytes(__m256i low, __m256i high, qrt_elem type)
{
    return type == QRT_I8 ? _mm256_packs_epi16(low, high) : _mm256_packus_epi16(low, high);
}

/* Puts those bytes back in the order of the values. */
INLINE __m256i order_bytes(__m256i bytes)
{
    return _mm256_permutevar8x32_epi32(bytes, _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7));
}

INLINE __m256i narrow_to_bytes(const __m256i values[4], qrt_elem type)
{
    return order_bytes(saturate_bytes(_mm256_packs_epi32(values[0], values[1]),
                                      _mm256_packs_epi32(values[2], values[3]), type));
}

/* ReLU, which keeps NaN and -0. */
INLINE __m256 rectify(__m256 value)
{
    return _mm256_max_ps(_mm256_setzero_ps(), value);
}

INLINE __m256i at_least(__m256i bytes, __m256i lowest, qrt_elem type)
{
    return type == QRT_I8 ? _mm256_max_epi8(bytes, lowest) : _mm256_max_epu8(bytes, lowest);
}

INLINE __m256i at_most(__m256i bytes, __m256i highest, qrt_elem type)
{
    return type == QRT_I8 ? _mm256_min_epi8(bytes, highest) : _mm256_min_epu8(bytes, highest);
}

/* Converts between int8 and uint8 codes, which are 128 apart, if `codes` is int8. */
INLINE __m256i flip_if_signed(__m256i bytes, qrt_elem codes)
{
    return codes == QRT_I8 ? _mm256_xor_si256(bytes, _mm256_set1_epi8(INT8_MIN)) : bytes;
}

/* Bytes 4v to 4v + 3 of each 128-bit half, as the floats 2^23 + byte. */
INLINE __m256 raise_bytes(__m256i bytes, size_t v)
{
    const __m256i zero = _mm256_setzero_si256(), exponent = _mm256_set1_epi16(0x4B00);
    const __m256i words =
        v / 2 ? _mm256_unpackhi_epi8(bytes, zero) : _mm256_unpacklo_epi8(bytes, zero);
    return _mm256_castsi256_ps(v % 2 ? _mm256_unpackhi_epi16(words, exponent)
                                     : _mm256_unpacklo_epi16(words, exponent));
}

#endif
