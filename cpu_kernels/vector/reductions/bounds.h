/* The least and greatest finite values of several vectors, lane by lane. */
#ifndef QRT_CPU_KERNELS_VECTOR_REDUCTIONS_BOUNDS_H
#define QRT_CPU_KERNELS_VECTOR_REDUCTIONS_BOUNDS_H

#include "cpu_kernels/vector/vectors.h"

#include <math.h>

/* How many vectors share one test for values that are not finite. */
#define GROUP 4
#define ALL_LANES 0xFF

typedef struct bounds {
    __m256 least, greatest;
} bounds;

INLINE bounds no_bounds(void)
{
    return (bounds){_mm256_set1_ps(INFINITY), _mm256_set1_ps(-INFINITY)};
}

INLINE bounds join(bounds a, bounds b)
{
    return (bounds){_mm256_min_ps(a.least, b.least), _mm256_max_ps(a.greatest, b.greatest)};
}

INLINE int64_t count_lanes(__m256 mask, int fresh)
{
    return __builtin_popcount((unsigned)(_mm256_movemask_ps(mask) & fresh));
}

/* Counts what is not finite in the `fresh` lanes, which no earlier load has covered. */
INLINE bounds sift(__m256 x, int fresh, int64_t *non_finite)
{
    const bounds none = no_bounds();
    const __m256 nan = _mm256_cmp_ps(x, x, _CMP_UNORD_Q);
    const __m256 low = _mm256_cmp_ps(x, none.greatest, _CMP_EQ_OQ);
    const __m256 high = _mm256_cmp_ps(x, none.least, _CMP_EQ_OQ);
    non_finite[QRT_NANS] += count_lanes(nan, fresh);
    non_finite[QRT_NEGATIVE_INFINITIES] += count_lanes(low, fresh);
    non_finite[QRT_POSITIVE_INFINITIES] += count_lanes(high, fresh);
    return (bounds){_mm256_blendv_ps(x, none.least, _mm256_or_ps(nan, low)),
                    _mm256_blendv_ps(x, none.greatest, _mm256_or_ps(nan, high))};
}

/* A sum is finite only if all its terms are. One that overflows merely takes the slower way. */
INLINE bounds bounds_of(const __m256 *x, int count, int fresh, int64_t *non_finite)
{
    bounds b = {x[0], x[0]};
    __m256 sum = x[0];
    UNROLL
    for (int v = 1; v < count; v++) {
        b = join(b, (bounds){x[v], x[v]});
        sum = plus(sum, x[v]);
    }
    const __m256 zero = minus(sum, sum);
    if (__builtin_expect(!_mm256_movemask_ps(_mm256_cmp_ps(zero, zero, _CMP_UNORD_Q)), 1))
        return b;
    b = no_bounds();
    UNROLL
    for (int v = 0; v < count; v++)
        b = join(b, sift(x[v], fresh, non_finite));
    return b;
}

/* Widens one channel's range to take in every lane. */
INLINE void fold_lanes(bounds b, float *least, float *greatest)
{
    /* The greatest values are negated, so that one minimum reduces both. */
    const __m256 negated = _mm256_xor_ps(b.greatest, _mm256_set1_ps(-0.0f));
    const __m256 pairs =
        _mm256_min_ps(_mm256_unpacklo_ps(b.least, negated), _mm256_unpackhi_ps(b.least, negated));
    __m128 pair = _mm_min_ps(_mm256_castps256_ps128(pairs), _mm256_extractf128_ps(pairs, 1));
    pair = _mm_min_ps(pair, _mm_movehl_ps(pair, pair));
    const __m128 high = _mm_xor_ps(_mm_movehdup_ps(pair), _mm_set1_ps(-0.0f));
    _mm_store_ss(least, _mm_min_ss(pair, _mm_load_ss(least)));
    _mm_store_ss(greatest, _mm_max_ss(high, _mm_load_ss(greatest)));
}

/* Calls an INLINE body with its element type as a constant. */
#define FOR_FLOAT_TYPE(type, body, ...)                                                            \
    ((type) == QRT_F32    ? body(QRT_F32, __VA_ARGS__)                                             \
     : (type) == QRT_F16  ? body(QRT_F16, __VA_ARGS__)                                             \
     : (type) == QRT_BF16 ? body(QRT_BF16, __VA_ARGS__)                                            \
                          : body(QRT_F64, __VA_ARGS__))

#endif
