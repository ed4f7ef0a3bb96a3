/* Arithmetic on a vector of float64. It shares the integers' loops, so it travels as bits. */
#ifndef QRT_CPU_KERNELS_VECTOR_ELEMENTWISE_DOUBLE_MATH_H
#define QRT_CPU_KERNELS_VECTOR_ELEMENTWISE_DOUBLE_MATH_H

#include "cpu_kernels/vector/vectors.h"

#define DOUBLES(bits) _mm256_castsi256_pd(bits)
#define ON_DOUBLES(name, a, b) _mm256_castpd_si256(_mm256_##name##_pd(DOUBLES(a), DOUBLES(b)))
#define DOUBLES_ARE(a, relation, b)                                                                \
    _mm256_castpd_si256(_mm256_cmp_pd(DOUBLES(a), DOUBLES(b), _CMP_##relation##_OQ))

/* Near this number, the low bits of a float64 are an integer of magnitude below 2^51. */
#define DOUBLE_ROUNDER 0x1.8p52

INLINE __m256i splat_double(double value)
{
    return _mm256_castpd_si256(_mm256_set1_pd(value));
}

INLINE bool are_all_below(__m256i doubles, double limit)
{
    const __m256i sizes = _mm256_and_si256(doubles, _mm256_set1_epi64x(INT64_MAX));
    return _mm256_movemask_pd(DOUBLES(DOUBLES_ARE(sizes, LT, splat_double(limit)))) == 15;
}

/* Whether each int64 has a magnitude of at most 2^50, which the next two functions need. */
INLINE bool fit_doubles(__m256i integers)
{
    return _mm256_testz_si256(_mm256_add_epi64(integers, _mm256_set1_epi64x((int64_t)1 << 50)),
                              _mm256_set1_epi64x(-((int64_t)1 << 51)));
}

INLINE __m256i to_doubles(__m256i integers)
{
    const __m256i rounder = splat_double(DOUBLE_ROUNDER);
    return ON_DOUBLES(sub, _mm256_add_epi64(integers, rounder), rounder);
}

/* Converts float64 to int64, rounding down. */
INLINE __m256i from_doubles(__m256i doubles)
{
    const __m256i rounder = splat_double(DOUBLE_ROUNDER);
    const __m256i whole = _mm256_castpd_si256(_mm256_floor_pd(DOUBLES(doubles)));
    return _mm256_sub_epi64(ON_DOUBLES(add, whole, rounder), rounder);
}

/* The minimum or the maximum, or NaN if either is NaN. */
INLINE __m256i extreme_double(bool least, __m256i a, __m256i b)
{
    return _mm256_or_si256(least ? ON_DOUBLES(min, a, b) : ON_DOUBLES(max, a, b),
                           complement(DOUBLES_ARE(a, EQ, a)));
}

#endif
