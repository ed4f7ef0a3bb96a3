/* Functions of eight floats. docs/pointwise.md has the formulas. */
#ifndef QRT_CPU_KERNELS_VECTOR_ELEMENTWISE_FLOAT_MATH_H
#define QRT_CPU_KERNELS_VECTOR_ELEMENTWISE_FLOAT_MATH_H

#include "cpu_kernels/vector/elementwise/arithmetic.h"

#define BITS(floats) _mm256_castps_si256(floats)
#define FLOATS(bits) _mm256_castsi256_ps(bits)
/* All ones in the lanes where the relation, such as LT, holds. None does for NaN. */
#define IS(a, relation, b) _mm256_cmp_ps(a, b, _CMP_##relation##_OQ)

INLINE __m256 choose(__m256 mask, __m256 chosen, __m256 otherwise)
{
    return _mm256_blendv_ps(otherwise, chosen, mask);
}

INLINE __m256 nans_of(__m256 x)
{
    return _mm256_cmp_ps(x, x, _CMP_UNORD_Q);
}

static const float log_q[] = {QRT_LOG_Q};

/* Gives log(m), where x = 2^e * m. Where x has no such form, `e` is its logarithm. */
INLINE __m256 split_logarithm(__m256 x, __m256 *e)
{
    const __m256i from_least = _mm256_add_epi32(BITS(x), _mm256_set1_epi32(0x00800000));
    const __m256 unusual = FLOATS(_mm256_cmpgt_epi32(_mm256_set1_epi32(0x01000000), from_least));
    const bool rare = _mm256_movemask_ps(unusual); /* Some value is not positive and normal. */
    const __m256i bits = BITS(rare ? choose(unusual, times(x, splat(0x1p23f)), x) : x);
    const __m256i binade =
        _mm256_srai_epi32(_mm256_sub_epi32(bits, _mm256_set1_epi32(QRT_ROOT_HALF_BITS)), 23);
    const __m256 f = minus(FLOATS(_mm256_sub_epi32(bits, _mm256_slli_epi32(binade, 23))), splat(1));
    *e = _mm256_cvtepi32_ps(binade);
    if (rare) {
        const __m256 zero = _mm256_setzero_ps();
        *e = choose(IS(x, LT, splat(INFINITY)), minus(*e, _mm256_and_ps(unusual, splat(23))), x);
        *e = _mm256_or_ps(choose(IS(x, EQ, zero), splat(-INFINITY), *e), IS(x, LT, zero));
    }
    return _mm256_fmadd_ps(times(f, f), POLYNOMIAL(f, log_q), f);
}

INLINE __m256 logarithm(__m256 x)
{
    __m256 e;
    const __m256 part = split_logarithm(x, &e);
    /* The two parts of ln 2 differ in sign, so an infinity must meet only one. */
    const __m256 low = _mm256_fmadd_ps(within(e, -256, 256), splat(QRT_LN2_LOW), part);
    return _mm256_fmadd_ps(e, splat(QRT_LN2_HIGH), low);
}

INLINE __m256 logarithm_of_one_plus(__m256 x)
{
    const __m256 sum = plus(splat(1), x), lost = over(minus(x, minus(sum, splat(1))), sum);
    return plus(logarithm(sum), _mm256_andnot_ps(nans_of(lost), lost));
}

INLINE __m256 power(__m256 a, __m256 b)
{
    __m256 e;
    const __m256 size = magnitude(a), zero = _mm256_setzero_ps(), half = times(b, splat(0.5f));
    const __m256 part = times(split_logarithm(size, &e), splat(QRT_LOG2_E)),
                 t = times(b, plus(e, part));
    const __m256 raised = plus(within(t, -QRT_POW_LIMIT, QRT_POW_LIMIT), splat(EXP_ROUNDER));
    const __m256 rest =
        _mm256_fmadd_ps(b, part, _mm256_fmsub_ps(b, e, minus(raised, splat(EXP_ROUNDER))));
    const __m256 r = _mm256_andnot_ps(IS(magnitude(t), GT, splat(QRT_POW_LIMIT)),
                                      times(rest, splat(QRT_LN2_HIGH)));
    const __m256 result = choose(_mm256_or_ps(IS(b, EQ, zero), IS(size, EQ, splat(1))), splat(1),
                                 whole_exponential((exponent){r, raised}));
    const __m256 whole = IS(round_even(b), EQ, b);
    const __m256 odd = _mm256_andnot_ps(IS(round_even(half), EQ, half), whole);
    const __m256 negative = _mm256_and_ps(IS(a, LT, zero), IS(a, GT, splat(-INFINITY)));
    return _mm256_or_ps(_mm256_or_ps(result, _mm256_and_ps(odd, sign_bit(a))),
                        _mm256_andnot_ps(whole, negative));
}

#endif
