/* Sort keys: signed integers that compare as their values do. */
#ifndef QRT_CPU_KERNELS_VECTOR_SORTING_KEYS_H
#define QRT_CPU_KERNELS_VECTOR_SORTING_KEYS_H

#include "cpu_kernels/vector/vectors.h"

#define INFINITY_BITS 0x7F800000

/* Both zeros give 0, and every NaN gives `of_nan`. */
INLINE __m256i keys_of_floats(__m256i bits, __m256i of_nan)
{
    const __m256i size = _mm256_and_si256(bits, _mm256_set1_epi32(INT32_MAX));
    const __m256i sign = _mm256_srai_epi32(bits, 31);
    return _mm256_blendv_epi8(_mm256_sub_epi32(_mm256_xor_si256(size, sign), sign), of_nan,
                              _mm256_cmpgt_epi32(size, _mm256_set1_epi32(INFINITY_BITS)));
}

/* The key of an int64, or of the bits of a float64. */
INLINE int64_t wide_key(int64_t bits, bool is_float)
{
    const int64_t size = bits & INT64_MAX, sign = -(int64_t)(bits < 0);
    if (!is_float)
        return bits;
    return size > 0x7FF0000000000000 ? INT64_MAX : (size ^ sign) - sign;
}

/* The first `count` words, which may be more than 8. The other lanes are zero. */
INLINE __m256i load_words(const int32_t *at, size_t count)
{
    return count >= 8 ? load_256(at) : _mm256_maskload_epi32(at, first_lanes((int)count));
}

INLINE unsigned lanes_set(__m256i mask)
{
    return (unsigned)_mm256_movemask_ps(_mm256_castsi256_ps(mask));
}

/* Writes the places of the keys from least to greatest, where equal keys keep their order. Both
 * arrays have room for 16 more items, and `spare` has room for 2 * `count`. */
void qrt_order_keys(const int32_t *keys, size_t count, uint32_t *order, uint64_t *spare);

#endif
