/* One step of an elementwise op: 32 bytes of each input to 32 bytes of the output. */
#ifndef QRT_CPU_KERNELS_AVX2_MAP_STEPS_H
#define QRT_CPU_KERNELS_AVX2_MAP_STEPS_H

#include "cpu_kernels/avx2/planes.h"

#include <math.h>

INLINE __m256 splat(float value)
{
    return _mm256_set1_ps(value);
}

/* exp(x) + addend. The product with the power of two is exact, so it may be fused. */
INLINE __m256 exponential_plus(__m256 x, float addend)
{
    const __m256 limit = splat(QRT_EXP_LIMIT), rounder = splat(0x1.8p23f + 127);
    const __m256 near = _mm256_min_ps(limit, _mm256_max_ps(-limit, x));
    const __m256 raised = _mm256_fmadd_ps(near, splat(QRT_LOG2_E), rounder), n = raised - rounder;
    const __m256 r =
        _mm256_fnmadd_ps(n, splat(QRT_LN2_LOW), _mm256_fnmadd_ps(n, splat(QRT_LN2_HIGH), near));
    __m256 p = _mm256_fmadd_ps(splat(QRT_EXP_C5), r, splat(QRT_EXP_C4));
    p = _mm256_fmadd_ps(p, r, splat(QRT_EXP_C3));
    p = _mm256_fmadd_ps(p, r, splat(QRT_EXP_C2));
    p = _mm256_fmadd_ps(p, r, splat(QRT_EXP_C1));
    p = _mm256_fmadd_ps(p, r, splat(1));
    return _mm256_fmadd_ps(
        p, _mm256_castsi256_ps(_mm256_slli_epi32(_mm256_castps_si256(raised), 23)), splat(addend));
}

/* `b` is the second input, or else the scalar. */
INLINE __m256 apply(qrt_fn function, __m256 a, __m256 b)
{
    switch (function) {
    case QRT_FN_COPY:
        break;
    case QRT_FN_ADD:
    case QRT_FN_ADD_SCALAR:
        return a + b;
    case QRT_FN_SUB:
    case QRT_FN_SUB_SCALAR:
        return a - b;
    case QRT_FN_RSUB_SCALAR:
        return b - a;
    case QRT_FN_MUL:
    case QRT_FN_MUL_SCALAR:
        return a * b;
    case QRT_FN_RELU:
        return rectify(a);
    case QRT_FN_RELU6:
        return _mm256_min_ps(splat(6), rectify(a));
    case QRT_FN_SIGMOID:
        return splat(1) / exponential_plus(-a, 1);
    }
    return a;
}

/* A copy of codes is a RESCALE. Every other unary op on them is a TABLE, or a CLAMP if its table
 * turns out to be one. */
typedef enum map_method { FLOATS, SUM, PRODUCT, RESCALE, TABLE, CLAMP, MOVE, ORACLE } map_method;

/* The first four are constants in every caller. */
typedef struct stepper {
    map_method method;
    qrt_fn function;
    qrt_elem type;
    bool binary;
    __m256 scalar, floor, factors[2], raised_zero_points[2];
    __m256i out_zero_point, lowest, highest;
    const uint8_t *table;
} stepper;

/* Arithmetic on codes is a long chain of latencies, so it has two stages, which a row overlaps. */
INLINE bool has_stages(const stepper *s)
{
    return s->method == SUM || s->method == PRODUCT || s->method == RESCALE;
}

typedef struct unrounded {
    __m256 values[4];
} unrounded;

INLINE unrounded combine_codes(const stepper *s, const char *a, const char *b)
{
    unrounded result;
    const __m256i codes[] = {flip_if_signed(load_256(a), s->type),
                             flip_if_signed(load_256(b), s->type)};
    UNROLL
    for (size_t v = 0; v < 4; v++) {
        const __m256 first = raise_bytes(codes[0], v) - s->raised_zero_points[0];
        const __m256 second = raise_bytes(codes[1], v) - s->raised_zero_points[1];
        if (s->method == SUM)
            result.values[v] = _mm256_fmadd_ps(first, s->factors[0], second * s->factors[1]);
        else if (s->method == PRODUCT)
            result.values[v] = first * second * s->factors[0];
        else
            result.values[v] = first * s->factors[0] * s->factors[1];
    }
    return result;
}

INLINE __m256i round_codes(const stepper *s, unrounded result)
{
    __m256i steps[4];
    UNROLL
    for (size_t v = 0; v < 4; v++)
        steps[v] = _mm256_cvtps_epi32(result.values[v]);
    const __m256i low =
        _mm256_adds_epi16(_mm256_packs_epi32(steps[0], steps[1]), s->out_zero_point);
    const __m256i high =
        _mm256_adds_epi16(_mm256_packs_epi32(steps[2], steps[3]), s->out_zero_point);
    return at_least(saturate_bytes(low, high, s->type), s->lowest, s->type);
}

/* A shuffle gives zero for a negative index. So each half of the table is kept as differences of
 * its rows of 16, and a byte collects those up to its own row. */
INLINE __m256i look_up(const uint8_t *differences, __m256i bytes)
{
    __m256i index = _mm256_and_si256(bytes, _mm256_set1_epi8(INT8_MAX));
    __m256i halves[2] = {_mm256_setzero_si256(), _mm256_setzero_si256()};
    UNROLL
    for (size_t row = 0; row < 8; row++) {
        UNROLL
        for (size_t h = 0; h < 2; h++)
            halves[h] ^= _mm256_shuffle_epi8(
                _mm256_broadcastsi128_si256(load_128(differences + 128 * h + 16 * row)), index);
        index = _mm256_sub_epi8(index, _mm256_set1_epi8(16));
        OPAQUE_VECTOR(halves[0]); /* Or the sums are reordered, and spill. */
        OPAQUE_VECTOR(halves[1]);
    }
    return _mm256_blendv_epi8(halves[0], halves[1], bytes);
}

INLINE __m256i step(const stepper *s, const char *a, const char *b)
{
    const __m256i first = load_256(a);
    if (s->method == TABLE)
        return look_up(s->table, first);
    if (s->method == CLAMP)
        return at_most(at_least(first, s->lowest, s->type), s->highest, s->type);
    if (has_stages(s))
        return round_codes(s, combine_codes(s, a, b));
    const __m256 value = apply(s->function, _mm256_castsi256_ps(first),
                               s->binary ? load_floats(b, QRT_F32) : s->scalar);
    return _mm256_castps_si256(s->binary ? _mm256_max_ps(s->floor, value) : value);
}

#endif
