#include "cpu_kernels/reference/float_math.h"

#include <math.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

static float horner(float x, const float *coefficients, size_t count)
{
    float sum = coefficients[0];
    for (size_t i = 1; i < count; i++)
        sum = fmaf(sum, x, coefficients[i]);
    return sum;
}

#define POLYNOMIAL(x, ...)                                                                         \
    horner(x, (float[]){__VA_ARGS__}, sizeof((float[]){__VA_ARGS__}) / sizeof(float))

/* Clamps x, and keeps NaN. */
static float within(float x, float least, float most)
{
    x = x < least ? least : x;
    return x > most ? most : x;
}

/* Gives r, where x = n * ln 2 + r. */
static float split_exponent(float x, int *n)
{
    /* The sum has no bits below 1, so the product is rounded once, to an integer. */
    const float whole = fmaf(x, QRT_LOG2_E, 0x1.8p23f) - 0x1.8p23f;
    *n = isnan(x) ? 0 : (int)whole;
    return fmaf(-whole, QRT_LN2_LOW, fmaf(-whole, QRT_LN2_HIGH, x));
}

static float exponential_within(float x, float least, float most)
{
    int n;
    const float r = split_exponent(within(x, least, most), &n);
    return ldexpf(POLYNOMIAL(r, QRT_EXP_P), n);
}

float qrt_scalar_exponential(float x)
{
    return exponential_within(x, -QRT_EXP_LIMIT, QRT_EXP_LIMIT);
}

/* Gives log(m), where x = 2^e * m. Where x has no such form, `e` is its logarithm. */
static float split_logarithm(float x, float *e)
{
    if (!(x > 0 && x < INFINITY)) {
        *e = x == 0 ? -INFINITY : x < 0 ? NAN : x;
        return 0;
    }
    int exponent;
    const float m = frexpf(x, &exponent), f = (m < QRT_ROOT_HALF ? 2 * m : m) - 1;
    *e = (float)(exponent - (m < QRT_ROOT_HALF));
    return fmaf(f * f, POLYNOMIAL(f, QRT_LOG_Q), f);
}

static float logarithm(float x)
{
    float e;
    const float part = split_logarithm(x, &e);
    return isfinite(e) ? fmaf(e, QRT_LN2_HIGH, fmaf(e, QRT_LN2_LOW, part)) : e;
}

/* The second term makes up for the rounding of the sum. */
static float logarithm_of_one_plus(float x)
{
    const float sum = 1 + x;
    return logarithm(sum) + (sum > 0 && sum < INFINITY ? (x - (sum - 1)) / sum : 0);
}

static float power_of_magnitude(float size, float b)
{
    float e;
    const float part = split_logarithm(size, &e) * QRT_LOG2_E, t = b * (e + part);
    if (b == 0 || size == 1)
        return 1;
    if (!(fabsf(t) <= QRT_POW_LIMIT))
        return isnan(t) ? t : t < 0 ? 0 : INFINITY;
    const float n = rintf(t), r = fmaf(b, part, fmaf(b, e, -n)) * QRT_LN2_HIGH;
    return ldexpf(POLYNOMIAL(r, QRT_EXP_P), (int)n);
}

static float power(float a, float b)
{
    const bool whole = rintf(b) == b, odd = whole && rintf(b / 2) != b / 2;
    if (a < 0 && a > -INFINITY && !whole)
        return NAN;
    const float size = power_of_magnitude(fabsf(a), b);
    return odd ? copysignf(size, a) : size;
}

static float hyperbolic_tangent(float x)
{
    int n;
    const float r = split_exponent(within(2 * fabsf(x), 0, QRT_TANH_LIMIT), &n), two = ldexpf(1, n);
    const float t =
        fmaf(fmaf(r * r, POLYNOMIAL(r, QRT_EXPM1_Q), r), two, two - 1); /* exp(2|x|) - 1 */
    return copysignf(t / (t + 2), x);
}

/* These two give r, where the angle, plus pi / 2 for a cosine, is n * pi + r. */
static float split_small_angle(float angle, bool cosine, bool *is_odd)
{
    const float whole = cosine ? rintf(fmaf(angle, QRT_INVERSE_PI, 0.5f))
                               : fmaf(angle, QRT_INVERSE_PI, 0x1.8p23f) - 0x1.8p23f;
    const float n = cosine ? whole - 0.5f : whole;
    *is_odd = (int)whole % 2;
    return fmaf(-n, QRT_PI_LOW, fmaf(-n, QRT_PI_MIDDLE, fmaf(-n, QRT_PI_HIGH, angle)));
}

/* The 32 bits of 1 / pi that start with the one worth 2^-first. */
static uint64_t inverse_pi_bits(int first)
{
    static const uint32_t words[] = {QRT_INVERSE_PI_WORDS};
    const int place = first + 31;
    const uint64_t both = (uint64_t)words[place / 32] << 32 | words[place / 32 + 1];
    return both << place % 32 >> 32;
}

static float split_large_angle(float angle, bool cosine, bool *is_odd)
{
    int e;
    const uint64_t m = (uint64_t)ldexpf(frexpf(angle, &e), 24);
    e -= 24;
    /* The angle over pi, modulo 2, in units of 2^-63. */
    uint64_t t = (m * inverse_pi_bits(e) << 32) + m * inverse_pi_bits(e + 32) +
                 (m * inverse_pi_bits(e + 64) >> 32);
    t += (cosine ? 1ull << 62 : 0) + (1ull << 62) + (1ull << 30);
    *is_odd = t >> 63;
    const int64_t high = (int64_t)(t >> 31 & UINT32_MAX) - (1LL << 31),
                  low = (int64_t)(t & INT32_MAX) - (1 << 30);
    return fmaf((float)high, QRT_PI_HIGH * 0x1p-32f, (float)low * (QRT_PI_HIGH * 0x1p-63f));
}

static float sine(float x, bool cosine)
{
    if (!isfinite(x))
        return NAN;
    bool is_odd;
    const float angle = fabsf(x);
    const float r = angle < QRT_ANGLE_LIMIT ? split_small_angle(angle, cosine, &is_odd)
                                            : split_large_angle(angle, cosine, &is_odd);
    const float value = within(fmaf(r * r * r, POLYNOMIAL(r * r, QRT_SINE_Q), r), -1, 1);
    return is_odd != (!cosine && signbit(x)) ? -value : value;
}

static float times_sigmoid(float x, float z)
{
    return z < -QRT_EXP_LIMIT ? 0 : x / (1 + qrt_scalar_exponential(-z));
}

static float gelu(float x)
{
    const float t = fabsf(x), tail = t * qrt_scalar_exponential(POLYNOMIAL(t, QRT_LOG_TAIL));
    return (x < 0 ? 0 : x) - (t > QRT_GELU_LIMIT ? 0 : tail);
}

static float hard_sigmoid(float x)
{
    return within(x + 3, 0, 6) * QRT_SIXTH;
}

float qrt_scalar_apply(qrt_fn function, float a, float b, float ceiling)
{
    switch (function) {
    case QRT_FN_ADD:
        return a + b;
    case QRT_FN_SUB:
        return a - b;
    case QRT_FN_MUL:
        return a * b;
    case QRT_FN_DIV:
        return a / b;
    case QRT_FN_POW:
        return power(a, b);
    case QRT_FN_SQUARE:
        return a * a;
    case QRT_FN_CUBE:
        return a * a * a;
    case QRT_FN_PRELU:
        return a > 0 ? a : a * b;
    case QRT_FN_MAXIMUM:
        return a > b || isnan(a) ? a : b;
    case QRT_FN_MINIMUM:
        return a < b || isnan(a) ? a : b;
    case QRT_FN_CLAMP:
        return within(a, b, ceiling);
    case QRT_FN_ABS:
        return fabsf(a);
    case QRT_FN_EXP:
        return exponential_within(a, QRT_EXP_MIN, QRT_EXP_MAX);
    case QRT_FN_LOG:
        return logarithm(a);
    case QRT_FN_LOG1P:
        return logarithm_of_one_plus(a);
    case QRT_FN_SQRT:
        return sqrtf(a);
    case QRT_FN_RSQRT:
        return 1 / sqrtf(a);
    case QRT_FN_SIGMOID:
        return 1 / (1 + qrt_scalar_exponential(-a));
    case QRT_FN_TANH:
        return hyperbolic_tangent(a);
    case QRT_FN_SIN:
    case QRT_FN_COS:
        return sine(a, function == QRT_FN_COS);
    case QRT_FN_GELU:
        return gelu(a);
    case QRT_FN_GELU_TANH:
        return times_sigmoid(a, a * fmaf(a * a, QRT_GELU_K3, QRT_GELU_K1));
    case QRT_FN_SILU:
        return times_sigmoid(a, a);
    case QRT_FN_HARDSWISH:
        return a * hard_sigmoid(a);
    case QRT_FN_HARDSIGMOID:
        return hard_sigmoid(a);
    default:
        return a;
    }
}
