/* AVX2's vector types on NEON, and the casts between them. */
#ifndef QRT_CPU_KERNELS_SIMD_NEON256_TYPES_H
#define QRT_CPU_KERNELS_SIMD_NEON256_TYPES_H

#include "cpu_kernels/simd/compiler.h"

#include <arm_neon.h>

typedef uint32x4_t __m128i;
typedef float32x4_t __m128;

typedef struct __m256i {
    __m128i low, high;
} __m256i;

typedef struct __m256 {
    __m128 low, high;
} __m256;

typedef struct __m256d {
    float64x2_t low, high;
} __m256d;

/* Only pointers to these are used, for memory of any alignment. */
typedef void __m128i_u, __m256i_u;

#define BIT_CAST(name, from, to, half)                                                             \
    INLINE to name(from a)                                                                         \
    {                                                                                              \
        return (to){(half)a.low, (half)a.high};                                                    \
    }

BIT_CAST(_mm256_castps_si256, __m256, __m256i, __m128i)
BIT_CAST(_mm256_castpd_si256, __m256d, __m256i, __m128i)
BIT_CAST(_mm256_castsi256_ps, __m256i, __m256, __m128)
BIT_CAST(_mm256_castsi256_pd, __m256i, __m256d, float64x2_t)

#undef BIT_CAST

#define _mm_castsi128_ps(a) ((__m128)(a))
#define _mm256_castps256_ps128(a) ((a).low)
#define _mm256_castsi256_si128(a) ((a).low)
#define _mm256_castsi128_si256(a) ((__m256i){(a), vdupq_n_u32(0)})
#define _mm256_zextps128_ps256(a) ((__m256){(a), vdupq_n_f32(0)})

/* Defines _mm_NAME, from an expression of `a` and `b` as `lanes`, and _mm256_NAME from that. */
#define ON_EACH_HALF(name, half, whole, lanes, expression)                                         \
    INLINE half _mm_##name(half first, half second)                                                \
    {                                                                                              \
        const lanes a = (lanes)first, b = (lanes)second;                                           \
        return (half)(expression);                                                                 \
    }                                                                                              \
    INLINE whole _mm256_##name(whole a, whole b)                                                   \
    {                                                                                              \
        return (whole){_mm_##name(a.low, b.low), _mm_##name(a.high, b.high)};                      \
    }

#define INTEGER_OP(name, lanes, expression) ON_EACH_HALF(name, __m128i, __m256i, lanes, expression)
#define FLOAT_OP(name, lanes, expression) ON_EACH_HALF(name, __m128, __m256, lanes, expression)
#define DOUBLE_OP(name, expression)                                                                \
    ON_EACH_HALF(name, float64x2_t, __m256d, float64x2_t, expression)

#endif
