/* The plain functions of floats, at any vector width. docs/pointwise.md has the formulas. */
#ifndef QRT_CPU_KERNELS_VECTOR_ELEMENTWISE_ARITHMETIC_H
#define QRT_CPU_KERNELS_VECTOR_ELEMENTWISE_ARITHMETIC_H

#include "cpu_kernels/vector/elementwise/activations.h"

#include <math.h>

/* The maximum, or NaN if either is NaN. */
INLINE wide greater_of(wide a, wide b)
{
    return wide_nan_where_nan(a, WIDE(max_ps)(a, b));
}

INLINE wide lesser_of(wide a, wide b)
{
    return wide_nan_where_nan(a, WIDE(min_ps)(a, b));
}

/* 2^n is applied in two halves, since it may itself be out of range. Only the second one rounds. */
INLINE wide whole_exponential(exponent e)
{
#ifdef SIMD_AVX512
    const simd_int both = (simd_int)e.raised + 127;
    const wide half = (wide)(both >> 1), other = (wide)(both - (both >> 1));
#else
    const __m256i both = _mm256_add_epi32(_mm256_castps_si256(e.raised), _mm256_set1_epi32(127));
    const wide half = _mm256_castsi256_ps(_mm256_srli_epi32(both, 1));
    const wide other = _mm256_castsi256_ps(_mm256_sub_epi32(both, _mm256_castps_si256(half)));
#endif
    return WIDE(mul_ps)(WIDE(mul_ps)(POLYNOMIAL(e.r, exp_p), power_of_two(half)),
                        power_of_two(other));
}

INLINE wide hard_sigmoid(wide x)
{
    return WIDE(mul_ps)(within(WIDE(add_ps)(x, splat(3)), 0, 6), splat(QRT_SIXTH));
}

INLINE wide apply_plain(int kind, wide a, wide b, wide ceiling)
{
    switch (kind) {
    case QRT_FN_ADD:
        return WIDE(add_ps)(a, b);
    case QRT_FN_SUB:
        return WIDE(sub_ps)(a, b);
    case QRT_FN_MUL:
        return WIDE(mul_ps)(a, b);
    case QRT_FN_DIV:
        return WIDE(div_ps)(a, b);
    case QRT_FN_SQUARE:
        return WIDE(mul_ps)(a, a);
    case QRT_FN_CUBE:
        return WIDE(mul_ps)(WIDE(mul_ps)(a, a), a);
    case QRT_FN_PRELU:
        return wide_where_less(splat(0), a, a, WIDE(mul_ps)(a, b));
    case QRT_FN_MAXIMUM:
        return greater_of(a, b);
    case QRT_FN_MINIMUM:
        return lesser_of(a, b);
    case QRT_FN_CLAMP:
        return WIDE(min_ps)(ceiling, WIDE(max_ps)(b, a));
    case QRT_FN_ABS:
        return magnitude(a);
    case QRT_FN_SQRT:
        return WIDE(sqrt_ps)(a);
    case QRT_FN_RSQRT:
        return WIDE(div_ps)(splat(1), WIDE(sqrt_ps)(a));
    case QRT_FN_HARDSWISH:
        return WIDE(mul_ps)(a, hard_sigmoid(a));
    case QRT_FN_HARDSIGMOID:
        return hard_sigmoid(a);
    default:
        return a;
    }
}

/* The first stage of a plain function, an activation or the exponential. */
INLINE activation begin_function(int kind, wide a, wide b, wide ceiling)
{
    if (kind == QRT_FN_EXP)
        return (activation){.e = split_exponent(within(a, QRT_EXP_MIN, QRT_EXP_MAX))};
    return is_activation(kind) ? begin_activation(kind, a)
                               : (activation){.x = apply_plain(kind, a, b, ceiling)};
}

/* `floor` is 0 for a ReLU, and otherwise -inf. */
INLINE wide finish_function(int kind, activation begun, wide floor)
{
    if (kind == QRT_FN_EXP)
        return whole_exponential(begun.e);
    const wide value = is_activation(kind) ? finish_activation(kind, begun) : begun.x;
    return kind == QRT_FN_SIGMOID ? value : WIDE(max_ps)(floor, value);
}

#endif
