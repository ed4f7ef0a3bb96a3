/* The exponential, and the activations that are made of it, at any vector width.
 * docs/pointwise.md has the formulas. */
#ifndef QRT_CPU_KERNELS_VECTOR_ELEMENTWISE_ACTIVATIONS_H
#define QRT_CPU_KERNELS_VECTOR_ELEMENTWISE_ACTIVATIONS_H

#include "cpu_kernels/functions.h"
#include "cpu_kernels/simd/wide.h"

INLINE wide splat(float value)
{
    return WIDE(set1_ps)(value);
}

INLINE wide magnitude(wide x)
{
    return WIDE(andnot_ps)(splat(-0.0f), x);
}

INLINE wide sign_bit(wide x)
{
    return WIDE(and_ps)(splat(-0.0f), x);
}

/* Clamps x, and keeps NaN. */
INLINE wide within(wide x, float least, float most)
{
    return WIDE(min_ps)(splat(most), WIDE(max_ps)(splat(least), x));
}

INLINE wide horner(wide x, const float *coefficients, size_t count)
{
    wide sum = splat(coefficients[0]);
    UNROLL
    for (size_t i = 1; i < count; i++)
        sum = WIDE(fmadd_ps)(sum, x, splat(coefficients[i]));
    return sum;
}

#define POLYNOMIAL(x, coefficients) horner(x, coefficients, sizeof(coefficients) / sizeof(float))
static const float exp_p[] = {QRT_EXP_P}, expm1_q[] = {QRT_EXPM1_Q}, log_tail[] = {QRT_LOG_TAIL};

/* Adding this rounds to an integer n, and leaves the exponent of 2^n in the low bits. */
#define EXP_ROUNDER (0x1.8p23f + 127)

/* x = n * ln 2 + r. The functions that use this are in two stages, which a loop can overlap. */
typedef struct exponent {
    wide r, raised; /* n + EXP_ROUNDER */
} exponent;

INLINE exponent split_exponent(wide x)
{
    const wide raised = WIDE(fmadd_ps)(x, splat(QRT_LOG2_E), splat(EXP_ROUNDER));
    const wide n = WIDE(sub_ps)(raised, splat(EXP_ROUNDER));
    return (exponent){
        WIDE(fmadd_ps)(n, splat(-QRT_LN2_LOW), WIDE(fmadd_ps)(n, splat(-QRT_LN2_HIGH), x)), raised};
}

/* 2^n, from the biased exponent n in the low bits. */
INLINE wide power_of_two(wide biased)
{
    return wide_shift_left(biased, 23);
}

/* exp(x) + addend, for x within QRT_EXP_LIMIT. The product with 2^n is exact, so it is fused. */
INLINE wide exponential_plus(exponent e, float addend)
{
    return WIDE(fmadd_ps)(POLYNOMIAL(e.r, exp_p), power_of_two(e.raised), splat(addend));
}

/* The weight in a softmax of a value that lies `below` the greatest. */
INLINE wide softmax_weight(wide below)
{
    const wide least = splat(-QRT_EXP_LIMIT);
    return wide_zero_where_less(below, least,
                                exponential_plus(split_exponent(WIDE(max_ps)(least, below)), 0));
}

/* An activation after its first stage. */
typedef struct activation {
    wide x;
    exponent e;
} activation;

INLINE bool is_activation(int kind)
{
    return kind == QRT_FN_SIGMOID || kind == QRT_FN_SILU || kind == QRT_FN_GELU_TANH ||
           kind == QRT_FN_TANH || kind == QRT_FN_GELU;
}

/* x * sigmoid(z). */
INLINE activation begin_gate(wide x, wide z)
{
    const wide negated = WIDE(xor_ps)(z, splat(-0.0f));
    return (activation){wide_zero_where_less(z, splat(-QRT_EXP_LIMIT), x),
                        split_exponent(within(negated, -QRT_EXP_LIMIT, QRT_EXP_LIMIT))};
}

INLINE activation begin_activation(int kind, wide x)
{
    switch (kind) {
    case QRT_FN_SIGMOID:
        return (activation){splat(1), begin_gate(x, x).e};
    case QRT_FN_SILU:
        return begin_gate(x, x);
    case QRT_FN_GELU_TANH:
        return begin_gate(x, WIDE(mul_ps)(x, WIDE(fmadd_ps)(WIDE(mul_ps)(x, x), splat(QRT_GELU_K3),
                                                            splat(QRT_GELU_K1))));
    case QRT_FN_TANH:
        return (activation){
            x, split_exponent(WIDE(min_ps)(splat(QRT_TANH_LIMIT), magnitude(WIDE(add_ps)(x, x))))};
    default:
        return (activation){x, split_exponent(POLYNOMIAL(
                                   WIDE(min_ps)(splat(QRT_GELU_LIMIT), magnitude(x)), log_tail))};
    }
}

INLINE wide finish_tanh(wide x, exponent e)
{
    const wide two = power_of_two(e.raised);
    const wide expm1 = WIDE(fmadd_ps)(WIDE(mul_ps)(e.r, e.r), POLYNOMIAL(e.r, expm1_q), e.r);
    const wide t = WIDE(fmadd_ps)(expm1, two, WIDE(sub_ps)(two, splat(1)));
    return WIDE(or_ps)(WIDE(div_ps)(t, WIDE(add_ps)(t, splat(2))), sign_bit(x));
}

INLINE wide finish_gelu(wide x, exponent e)
{
    const wide t = magnitude(x), near = wide_zero_where_less(splat(QRT_GELU_LIMIT), t, t);
    return WIDE(sub_ps)(WIDE(max_ps)(splat(0), x), WIDE(mul_ps)(near, exponential_plus(e, 0)));
}

INLINE wide finish_activation(int kind, activation begun)
{
    if (kind == QRT_FN_TANH)
        return finish_tanh(begun.x, begun.e);
    if (kind == QRT_FN_GELU)
        return finish_gelu(begun.x, begun.e);
    return WIDE(div_ps)(begun.x, exponential_plus(begun.e, 1));
}

#endif
