/* Arithmetic on a vector of int32 or int64, and its conversions. `type` is constant in each caller.
 */
#ifndef QRT_CPU_KERNELS_VECTOR_ELEMENTWISE_INTEGER_MATH_H
#define QRT_CPU_KERNELS_VECTOR_ELEMENTWISE_INTEGER_MATH_H

#include "cpu_kernels/vector/vectors.h"

INLINE __m256i add_integers(__m256i a, __m256i b, qrt_elem type)
{
    return type == QRT_I64 ? _mm256_add_epi64(a, b) : _mm256_add_epi32(a, b);
}

/* These two also take bytes. */
INLINE __m256i are_equal(__m256i a, __m256i b, qrt_elem type)
{
    if (type == QRT_B8)
        return _mm256_cmpeq_epi8(a, b);
    return type == QRT_I64 ? _mm256_cmpeq_epi64(a, b) : _mm256_cmpeq_epi32(a, b);
}

INLINE __m256i are_less(__m256i a, __m256i b, qrt_elem type)
{
    if (type == QRT_B8)
        return _mm256_cmpgt_epi8(b, a);
    return type == QRT_I64 ? _mm256_cmpgt_epi64(b, a) : _mm256_cmpgt_epi32(b, a);
}

INLINE __m256i extreme_integer(bool least, __m256i a, __m256i b, qrt_elem type)
{
    if (type == QRT_I32)
        return least ? _mm256_min_epi32(a, b) : _mm256_max_epi32(a, b);
    return _mm256_blendv_epi8(a, b, least ? are_less(b, a, type) : are_less(a, b, type));
}

/* Turns a mask with lanes of `size` bytes into bools, in the low bytes. */
INLINE __m256i to_bools(__m256i mask, size_t size)
{
    if (size == 1)
        return _mm256_and_si256(mask, _mm256_set1_epi8(1));
    __m128i narrow =
        _mm_packs_epi32(_mm256_castsi256_si128(mask), _mm256_extracti128_si256(mask, 1));
    if (size == 8)
        narrow = _mm_packs_epi32(narrow, narrow);
    return _mm256_castsi128_si256(_mm_abs_epi8(_mm_packs_epi16(narrow, narrow)));
}

#endif
