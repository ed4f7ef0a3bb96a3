/* How far floats lie outside the range of their codes. */
#include "cpu_kernels/vector/vectors.h"

INLINE __m256i excess_of(const qrt_excess_args *a, __m256 x)
{
    const __m256 bounded = clamp(times(x, _mm256_set1_ps(a->inverse_scale)),
                                 _mm256_set1_ps((float)(a->least - a->limit)),
                                 _mm256_set1_ps((float)(a->most + a->limit)));
    const __m256i steps = _mm256_cvtps_epi32(bounded);
    const __m256i below = _mm256_sub_epi32(_mm256_set1_epi32(a->least), steps);
    const __m256i above = _mm256_sub_epi32(steps, _mm256_set1_epi32(a->most));
    return _mm256_max_epi32(_mm256_max_epi32(below, above), _mm256_setzero_si256());
}

qrt_excess qrt_excess_vector(const qrt_excess_args *args, const float *x, size_t count)
{
    assert(args->least <= 0 && args->most >= 0 && args->limit < 1 << 15);
    __m256i greatest = _mm256_setzero_si256(), squares = greatest;
    for (size_t i = 0; i < count; i += 8) {
        /* Lanes past the end are zero, which has no excess. */
        const __m256 values = count - i >= 8
                                  ? _mm256_loadu_ps(x + i)
                                  : _mm256_maskload_ps(x + i, first_lanes((int)(count - i)));
        const __m256i even = excess_of(args, values), odd = _mm256_srli_epi64(even, 32);
        greatest = _mm256_max_epi32(greatest, even);
        squares = _mm256_add_epi64(
            squares, _mm256_add_epi64(_mm256_mul_epu32(even, even), _mm256_mul_epu32(odd, odd)));
    }
    return (qrt_excess){
        (uint64_t)(LANE(squares, 0) + LANE(squares, 1) + LANE(squares, 2) + LANE(squares, 3)),
        _mm256_movemask_epi8(_mm256_cmpeq_epi32(greatest, _mm256_set1_epi32(args->limit))) != 0};
}
