/* The sine and cosine of eight floats. docs/pointwise.md has the formula. */
#ifndef QRT_CPU_KERNELS_VECTOR_ELEMENTWISE_SINE_H
#define QRT_CPU_KERNELS_VECTOR_ELEMENTWISE_SINE_H

#include "cpu_kernels/vector/elementwise/float_math.h"

/* An angle as n * pi + r. The sign bit of `odd` says that n is odd, and its other bits are zero. */
typedef struct angle {
    __m256 r, odd;
} angle;

/* The 32 bits of 1 / pi from each of these places on. */
INLINE __m256i inverse_pi_bits(__m256i place)
{
    static const uint32_t words[] = {QRT_INVERSE_PI_WORDS};
    const __m256i word = _mm256_srli_epi32(place, 5),
                  bit = _mm256_and_si256(place, _mm256_set1_epi32(31));
    const __m256i first = _mm256_permutevar8x32_epi32(load_256(words), word);
    const __m256i next =
        _mm256_permutevar8x32_epi32(load_256(words), _mm256_add_epi32(word, _mm256_set1_epi32(1)));
    return _mm256_or_si256(_mm256_sllv_epi32(first, bit),
                           _mm256_srlv_epi32(next, _mm256_sub_epi32(_mm256_set1_epi32(32), bit)));
}

/* For the even lanes, or else the odd ones: m * middle + (m * bottom >> 32) + 2^30, in 64 bits. */
INLINE __m256i lower_products(__m256i m, __m256i middle, __m256i bottom, int shift)
{
    m = _mm256_srli_epi64(m, shift);
    const __m256i carried =
        _mm256_srli_epi64(_mm256_mul_epu32(m, _mm256_srli_epi64(bottom, shift)), 32);
    return _mm256_add_epi64(
        _mm256_mul_epu32(m, _mm256_srli_epi64(middle, shift)),
        _mm256_add_epi64(carried, _mm256_setr_epi64x(1 << 30, 1 << 30, 1 << 30, 1 << 30)));
}

INLINE angle split_large_angle(__m256 size, bool cosine)
{
    const __m256i m = _mm256_or_si256(_mm256_and_si256(BITS(size), _mm256_set1_epi32(0x7FFFFF)),
                                      _mm256_set1_epi32(0x800000));
    const __m256i place =
        _mm256_sub_epi32(_mm256_srli_epi32(BITS(size), 23), _mm256_set1_epi32(150 - 31));
    const __m256i middle = inverse_pi_bits(_mm256_add_epi32(place, _mm256_set1_epi32(32)));
    const __m256i bottom = inverse_pi_bits(_mm256_add_epi32(place, _mm256_set1_epi32(64)));
    const __m256i even = lower_products(m, middle, bottom, 0),
                  odd = lower_products(m, middle, bottom, 32);
    /* The two halves of the angle over pi, modulo 2. */
    const __m256i lower = _mm256_blend_epi32(even, _mm256_slli_epi64(odd, 32), 0xAA);
    const __m256i upper = _mm256_add_epi32(
        _mm256_add_epi32(_mm256_blend_epi32(_mm256_srli_epi64(even, 32), odd, 0xAA),
                         _mm256_set1_epi32(cosine ? 1 << 30 : 0)),
        _mm256_mullo_epi32(m, inverse_pi_bits(place)));
    const __m256i high = _mm256_or_si256(_mm256_slli_epi32(upper, 1), _mm256_srli_epi32(lower, 31));
    const __m256i low = _mm256_sub_epi32(_mm256_and_si256(lower, _mm256_set1_epi32(INT32_MAX)),
                                         _mm256_set1_epi32(1 << 30));
    const __m256 r = _mm256_fmadd_ps(_mm256_cvtepi32_ps(high), splat(QRT_PI_HIGH * 0x1p-32f),
                                     times(_mm256_cvtepi32_ps(low), splat(QRT_PI_HIGH * 0x1p-63f)));
    return (angle){_mm256_or_ps(r, IS(size, EQ, splat(INFINITY))),
                   sign_bit(FLOATS(_mm256_xor_si256(upper, high)))};
}

/* A cosine is the sine of pi / 2 more. `odd` also takes in the sign of x. */
INLINE angle split_angle(__m256 x, bool cosine)
{
    const __m256 size = magnitude(x), rounder = splat(0x1.8p23f);
    const __m256 raised =
        cosine ? plus(_mm256_fmadd_ps(size, splat(QRT_INVERSE_PI), splat(0.5f)), rounder)
               : _mm256_fmadd_ps(size, splat(QRT_INVERSE_PI), rounder);
    const __m256 whole = minus(raised, rounder), n = cosine ? minus(whole, splat(0.5f)) : whole;
    angle a = {_mm256_fnmadd_ps(n, splat(QRT_PI_HIGH), size),
               FLOATS(_mm256_slli_epi32(BITS(raised), 31))};
    a.r = _mm256_fnmadd_ps(n, splat(QRT_PI_LOW), _mm256_fnmadd_ps(n, splat(QRT_PI_MIDDLE), a.r));
    const __m256 is_large = IS(size, GE, splat(QRT_ANGLE_LIMIT));
    if (__builtin_expect(_mm256_movemask_ps(is_large), 0)) {
        const angle large = split_large_angle(size, cosine);
        a = (angle){choose(is_large, large.r, a.r), choose(is_large, large.odd, a.odd)};
    }
    return (angle){a.r, cosine ? a.odd : _mm256_xor_ps(a.odd, sign_bit(x))};
}

INLINE __m256 finish_sine(angle a)
{
    static const float sine_q[] = {QRT_SINE_Q};
    const __m256 square = times(a.r, a.r);
    const __m256 value = _mm256_fmadd_ps(times(square, a.r), POLYNOMIAL(square, sine_q), a.r);
    return _mm256_xor_ps(within(value, -1, 1), a.odd);
}

#endif
