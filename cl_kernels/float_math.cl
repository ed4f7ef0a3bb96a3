/* Functions of four floats. docs/pointwise.md has the formulas. */
#include "../cpu_kernels/functions.h"

/* Adding this rounds to an integer n, and leaves the exponent of 2^n in the low bits. */
#define EXP_ROUNDER (ROUNDER + 127.0f)

/* fma() itself takes no mix of vectors and scalars. */
INLINE float4 fused(float4 a, float4 b, float4 c)
{
    return fma(a, b, c);
}

/* OpenCL C has no variadic macros, so each length of polynomial has a function. */
INLINE float4 horner_3(float4 x, float4 c2, float c1, float c0)
{
    return fused(fused(c2, x, c1), x, c0);
}

INLINE float4 horner_4(float4 x, float4 c3, float c2, float c1, float c0)
{
    return horner_3(x, fused(c3, x, c2), c1, c0);
}

INLINE float4 horner_5(float4 x, float4 c4, float c3, float c2, float c1, float c0)
{
    return horner_3(x, horner_3(x, c4, c3, c2), c1, c0);
}

INLINE float4 horner_6(float4 x, float4 c5, float c4, float c3, float c2, float c1, float c0)
{
    return horner_5(x, fused(c5, x, c4), c3, c2, c1, c0);
}

INLINE float4 horner_9(float4 x, float4 c8, float c7, float c6, float c5, float c4, float c3,
                       float c2, float c1, float c0)
{
    return horner_5(x, horner_5(x, c8, c7, c6, c5, c4), c3, c2, c1, c0);
}

/* Clamps x, and keeps NaN. */
INLINE float4 within(float4 x, float4 least, float4 most)
{
    x = x < least ? least : x;
    return x > most ? most : x;
}

INLINE float4 rectify(float4 x)
{
    return x < 0.0f ? 0.0f : x;
}

/* Gives r, where x = n * ln 2 + r, and n + EXP_ROUNDER. */
INLINE float4 split_exponent(float4 x, float4 *raised)
{
    *raised = fused(x, QRT_LOG2_E, EXP_ROUNDER);
    const float4 n = *raised - EXP_ROUNDER;
    return fused(-n, QRT_LN2_LOW, fused(-n, QRT_LN2_HIGH, x));
}

/* exp(r) * 2^n, in two halves since 2^n itself may be out of range. Only the second one rounds. */
INLINE float4 raise(float4 r, float4 raised)
{
    const uint4 both = as_uint4(raised) + 127, one = both >> 1;
    return horner_6(r, QRT_EXP_P) * as_float4(one << 23) * as_float4((both - one) << 23);
}

INLINE float4 exponential_within(float4 x, float least, float most)
{
    float4 raised;
    const float4 r = split_exponent(within(x, least, most), &raised);
    return raise(r, raised);
}

INLINE float4 exponential(float4 x)
{
    return exponential_within(x, -QRT_EXP_LIMIT, QRT_EXP_LIMIT);
}

/* Gives log(m), where x = 2^e * m. Where x has no such form, `e` is its logarithm. */
INLINE float4 split_logarithm(float4 x, float4 *e)
{
    const int4 tiny = x < FLT_MIN;
    const uint4 bits = as_uint4(tiny ? x * 0x1p23f : x);
    const int4 exponent = as_int4(bits - QRT_ROOT_HALF_BITS) >> 23;
    const float4 f = as_float4(bits - (as_uint4(exponent) << 23)) - 1.0f;
    *e = x < INFINITY ? convert_float4(exponent - (tiny & 23)) : x;
    *e = x > 0.0f ? *e : x == 0.0f ? (float4)-INFINITY : (float4)NAN;
    return fused(f * f, horner_9(f, 0.0f, QRT_LOG_Q), f);
}

INLINE float4 logarithm(float4 x)
{
    float4 e;
    const float4 part = split_logarithm(x, &e);
    return isfinite(e) ? fused(e, QRT_LN2_HIGH, fused(e, QRT_LN2_LOW, part)) : e;
}

INLINE float4 divide(float4 a, float4 b)
{
    return (float4)(DIVIDE(a.x, b.x), DIVIDE(a.y, b.y), DIVIDE(a.z, b.z), DIVIDE(a.w, b.w));
}

INLINE float4 square_root(float4 a)
{
    return (float4)(ROOT(a.x), ROOT(a.y), ROOT(a.z), ROOT(a.w));
}

INLINE float4 logarithm_of_one_plus(float4 x)
{
    const float4 sum = 1.0f + x, lost = divide(x - (sum - 1.0f), sum);
    return logarithm(sum) + (isnan(lost) ? 0.0f : lost);
}

INLINE float4 power(float4 a, float4 b)
{
    float4 e;
    const float4 size = fabs(a), part = split_logarithm(size, &e) * QRT_LOG2_E, t = b * (e + part);
    const float4 raised = within(t, -QRT_POW_LIMIT, QRT_POW_LIMIT) + EXP_ROUNDER;
    const float4 r = fused(b, part, fused(b, e, EXP_ROUNDER - raised)) * QRT_LN2_HIGH;
    const float4 result =
        b == 0.0f || size == 1.0f ? 1.0f : raise(fabs(t) > QRT_POW_LIMIT ? 0.0f : r, raised);
    const float4 if_whole = rint(0.5f * b) == 0.5f * b ? result : copysign(result, a);
    const float4 if_not = a < 0.0f && a > -INFINITY ? NAN : result;
    return rint(b) == b ? if_whole : if_not;
}

INLINE float4 hyperbolic_tangent(float4 x)
{
    float4 raised;
    const float4 r = split_exponent(within(2.0f * fabs(x), 0.0f, QRT_TANH_LIMIT), &raised);
    const float4 two = as_float4(as_uint4(raised) << 23);
    const float4 t = fused(fused(r * r, horner_5(r, QRT_EXPM1_Q), r), two, two - 1.0f);
    return copysign(divide(t, t + 2.0f), x);
}

__constant uint inverse_pi_words[] = {QRT_INVERSE_PI_WORDS};

/* The 32 bits of 1 / pi from that place on. */
INLINE ulong inverse_pi_bits(uint place)
{
    return upsample(inverse_pi_words[place / 32], inverse_pi_words[place / 32 + 1]) << place % 32 >>
           32;
}

/* Gives r, where the angle, plus pi / 2 for a cosine, is n * pi + r. It is negated if n is odd. */
INLINE float reduce_large_angle(float size, bool cosine)
{
    const ulong m = (as_uint(size) & 0x7FFFFF) | 0x800000;
    const uint place = (as_uint(size) >> 23) - (150 - 31);
    const ulong t = (m * inverse_pi_bits(place) << 32) + m * inverse_pi_bits(place + 32) +
                    (m * inverse_pi_bits(place + 64) >> 32) + (cosine ? 1UL << 62 : 0) +
                    (1UL << 30);
    const int high = as_int((uint)(t >> 31)), low = (int)(t & INT_MAX) - (1 << 30);
    const float r = fma((float)high, QRT_PI_HIGH * 0x1p-32f, (float)low * (QRT_PI_HIGH * 0x1p-63f));
    return isinf(size) ? NAN : (t ^ t << 1) >> 63 ? -r : r;
}

INLINE float4 sine(float4 x, bool cosine)
{
    float4 size = fabs(x);
    const float4 raised =
        cosine ? fused(size, QRT_INVERSE_PI, 0.5f) + ROUNDER : fused(size, QRT_INVERSE_PI, ROUNDER);
    const float4 n = raised - ROUNDER - (cosine ? 0.5f : 0.0f);
    float4 r = fused(-n, QRT_PI_LOW, fused(-n, QRT_PI_MIDDLE, fused(-n, QRT_PI_HIGH, size)));
    const int4 is_large = size >= QRT_ANGLE_LIMIT;
    if (any(is_large)) {
        /* The lanes rotate, so that one copy of the code serves all four. */
        LOOP for (int i = 0; i < 4; i++)
        {
            r = (float4)(r.yzw,
                         size.x >= QRT_ANGLE_LIMIT ? reduce_large_angle(size.x, cosine) : r.x);
            size = size.yzwx;
        }
    }
    const float4 square = r * r;
    const float4 value = within(fused(square * r, horner_4(square, QRT_SINE_Q), r), -1.0f, 1.0f);
    const uint4 odd = as_uint4(raised) << 31 & ~as_uint4(is_large);
    return as_float4(as_uint4(value) ^ odd ^ (as_uint4(x) & (cosine ? 0u : 0x80000000u)));
}

INLINE float4 times_sigmoid(float4 x, float4 z)
{
    return z < -QRT_EXP_LIMIT ? 0.0f : divide(x, 1.0f + exponential(-z));
}

INLINE float4 gelu(float4 x)
{
    const float4 t = fabs(x), tail = t * exponential(horner_9(t, QRT_LOG_TAIL));
    return rectify(x) - (t > QRT_GELU_LIMIT ? 0.0f : tail);
}

INLINE float4 hard_sigmoid(float4 x)
{
    return within(x + 3.0f, 0.0f, 6.0f) * QRT_SIXTH;
}

/* The maximum, or NaN if either is NaN. */
INLINE float4 greater_of(float4 a, float4 b)
{
    return a > b || isnan(a) ? a : b;
}
