/* The steps of a reduction on a vector of any width and dtype. Values travel as bits. */
#ifndef QRT_CPU_KERNELS_VECTOR_REDUCTIONS_TOTALS_H
#define QRT_CPU_KERNELS_VECTOR_REDUCTIONS_TOTALS_H

#include "cpu_kernels/lines.h"
#include "cpu_kernels/vector/elementwise/arithmetic.h"
#include "cpu_kernels/vector/elementwise/double_math.h"
#include "cpu_kernels/vector/elementwise/integer_math.h"

/* Constant in each caller. A mean is a sum here. */
typedef struct reduction {
    qrt_total total;
    qrt_elem type;
} reduction;

#ifdef SIMD_AVX512
#define AS_INTEGERS _mm512_castps_si512
#define AS_DOUBLES _mm512_castps_pd
#define FROM_INTEGERS _mm512_castsi512_ps
#define FROM_DOUBLES _mm512_castpd_ps
#else
#define AS_INTEGERS _mm256_castps_si256
#define AS_DOUBLES(value) DOUBLES(AS_INTEGERS(value))
#define FROM_INTEGERS _mm256_castsi256_ps
#define FROM_DOUBLES(value) FROM_INTEGERS(_mm256_castpd_si256(value))
#endif
#define ON_PD(name, a, b) FROM_DOUBLES(WIDE(name##_pd)(AS_DOUBLES(a), AS_DOUBLES(b)))
#define ON_INTEGERS(name, a, b) FROM_INTEGERS(WIDE(name)(AS_INTEGERS(a), AS_INTEGERS(b)))

INLINE size_t element_size(reduction r)
{
    return r.type == QRT_F32 || r.type == QRT_I32 ? 4 : 8;
}

INLINE bool is_extreme(reduction r)
{
    return r.total >= QRT_TOTAL_GREATEST;
}

/* Only sums of floats are taken in blocks and lanes. */
INLINE bool has_lanes(reduction r)
{
    return !qrt_ignores_order(r.total, r.type);
}

INLINE wide first_total(reduction r)
{
    const bool least = r.total == QRT_TOTAL_LEAST;
    if (!is_extreme(r))
        return splat(0);
    if (r.type == QRT_F32)
        return splat(least ? INFINITY : -INFINITY);
    if (r.type == QRT_I32)
        return wide_broadcast(&(int32_t){least ? INT32_MAX : INT32_MIN});
    const union {
        int64_t bits;
        double value;
    } end = {least ? INT64_MAX : INT64_MIN};
    return FROM_DOUBLES(WIDE(set1_pd)(r.type == QRT_I64 ? end.value
                                      : least           ? INFINITY
                                                        : -INFINITY));
}

INLINE wide wide_extreme(bool least, qrt_elem type, wide all, wide x)
{
    if (type == QRT_F32)
        return least ? lesser_of(x, all) : greater_of(x, all);
    if (type == QRT_I32)
        return least ? ON_INTEGERS(min_epi32, all, x) : ON_INTEGERS(max_epi32, all, x);
#ifdef SIMD_AVX512
    if (type == QRT_I64)
        return least ? ON_INTEGERS(min_epi64, all, x) : ON_INTEGERS(max_epi64, all, x);
    const wide chosen = least ? ON_PD(min, x, all) : ON_PD(max, x, all);
    return _mm512_castpd_ps(_mm512_mask_mov_pd(
        AS_DOUBLES(x), _mm512_cmp_pd_mask(AS_DOUBLES(x), AS_DOUBLES(x), _CMP_ORD_Q),
        AS_DOUBLES(chosen)));
#else
    return _mm256_castsi256_ps(type == QRT_I64
                                   ? extreme_integer(least, AS_INTEGERS(all), AS_INTEGERS(x), type)
                                   : extreme_double(least, AS_INTEGERS(x), AS_INTEGERS(all)));
#endif
}

INLINE wide join_totals(reduction r, wide a, wide b)
{
    if (is_extreme(r))
        return wide_extreme(r.total == QRT_TOTAL_LEAST, r.type, a, b);
    if (r.type == QRT_F32 || r.type == QRT_F64)
        return r.type == QRT_F32 ? WIDE(add_ps)(a, b) : ON_PD(add, a, b);
    return r.type == QRT_I32 ? ON_INTEGERS(add_epi32, a, b) : ON_INTEGERS(add_epi64, a, b);
}

INLINE wide take_values(reduction r, wide total, wide x)
{
    if (r.total == QRT_TOTAL_NORM_2)
        return WIDE(fmadd_ps)(x, x, total);
    return join_totals(r, total, r.total == QRT_TOTAL_NORM_1 ? magnitude(x) : x);
}

/* The eight lanes of a block's sum, which lie `step` vectors apart. */
INLINE wide join_lanes(reduction r, const wide *s, size_t step)
{
    wide pairs[4];
    UNROLL
    for (size_t i = 0; i < 4; i++)
        pairs[i] = join_totals(r, s[2 * i * step], s[(2 * i + 1) * step]);
    return join_totals(r, join_totals(r, pairs[0], pairs[1]), join_totals(r, pairs[2], pairs[3]));
}

/* Turns totals into results. An extreme of zero becomes +0. */
INLINE wide conclude(reduction r, const qrt_lines_args *a, wide all)
{
    if (is_extreme(r))
        return join_totals((reduction){QRT_TOTAL_SUM, r.type}, all, splat(0));
    if (r.type != QRT_F32 || a->is_partial)
        return all;
    if (r.total == QRT_TOTAL_NORM_2)
        return WIDE(sqrt_ps)(all);
    return a->total == QRT_TOTAL_MEAN ? WIDE(div_ps)(all, splat((float)a->length)) : all;
}

/* Calls `function` with the arguments' float32 reduction as a constant, and then the rest. */
#define WITH_FLOAT_REDUCTION(kind, function, ...)                                                  \
    ((kind) == QRT_TOTAL_NORM_1   ? function((reduction){QRT_TOTAL_NORM_1, QRT_F32}, __VA_ARGS__)  \
     : (kind) == QRT_TOTAL_NORM_2 ? function((reduction){QRT_TOTAL_NORM_2, QRT_F32}, __VA_ARGS__)  \
                                  : WITH_REDUCTION(kind, QRT_F32, function, __VA_ARGS__))
/* The same for the reductions that every dtype has. */
#define WITH_REDUCTION(kind, type, function, ...)                                                  \
    ((kind) == QRT_TOTAL_GREATEST ? function((reduction){QRT_TOTAL_GREATEST, type}, __VA_ARGS__)   \
     : (kind) == QRT_TOTAL_LEAST  ? function((reduction){QRT_TOTAL_LEAST, type}, __VA_ARGS__)      \
                                  : function((reduction){QRT_TOTAL_SUM, type}, __VA_ARGS__))

#endif
