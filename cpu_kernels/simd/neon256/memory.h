/* AVX2's loads, stores and constants on NEON. */
#ifndef QRT_CPU_KERNELS_SIMD_NEON256_MEMORY_H
#define QRT_CPU_KERNELS_SIMD_NEON256_MEMORY_H

#include "cpu_kernels/simd/neon256/types.h"

#define _mm_loadu_si128(at) ((__m128i)vld1q_u8((const uint8_t *)(at)))
#define _mm_storeu_si128(at, a) vst1q_u8((uint8_t *)(at), (uint8x16_t)(a))
#define _mm_loadu_si64(at) ((__m128i)vcombine_u8(vld1_u8((const uint8_t *)(at)), vdup_n_u8(0)))
#define _mm_storeu_si64(at, a) vst1_u8((uint8_t *)(at), vget_low_u8((uint8x16_t)(a)))
#define _mm_loadu_ps(at) ((__m128)_mm_loadu_si128(at))
#define _mm_load_ss(at) ((__m128)_mm_loadu_si32(at))
#define _mm_store_ss(at, a) vst1q_lane_f32(at, a, 0)
#define _mm256_loadu_ps(at) _mm256_castsi256_ps(_mm256_loadu_si256(at))
#define _mm256_storeu_ps(at, a) _mm256_storeu_si256(at, _mm256_castps_si256(a))
#define _mm256_load_ps _mm256_loadu_ps
#define _mm256_store_ps _mm256_storeu_ps
#define _mm256_loadu2_m128(high, low) ((__m256){_mm_loadu_ps(low), _mm_loadu_ps(high)})

INLINE __m128i _mm_loadu_si32(const void *at)
{
    uint32_t word;
    memcpy(&word, at, sizeof word);
    return (__m128i){word, 0, 0, 0};
}

INLINE __m256i _mm256_loadu_si256(const void *at)
{
    return (__m256i){_mm_loadu_si128(at), _mm_loadu_si128((const char *)at + 16)};
}

INLINE void _mm256_storeu2_m128i(void *high, void *low, __m256i a)
{
    _mm_storeu_si128(low, a.low);
    _mm_storeu_si128(high, a.high);
}

INLINE void _mm256_storeu_si256(void *at, __m256i a)
{
    _mm256_storeu2_m128i((char *)at + 16, at, a);
}

/* Reads only the lanes whose mask is negative. */
INLINE __m128i _mm_maskload_epi32(const void *at, __m128i mask)
{
    if (vminvq_u32(mask) >> 31)
        return _mm_loadu_si128(at);
    __m128i lanes = vdupq_n_u32(0);
    UNROLL
    for (int i = 0; i < 4; i++)
        if (mask[i] >> 31)
            lanes[i] = _mm_loadu_si32((const char *)at + 4 * i)[0];
    return lanes;
}

INLINE __m256i _mm256_maskload_epi32(const void *at, __m256i mask)
{
    return (__m256i){_mm_maskload_epi32(at, mask.low),
                     _mm_maskload_epi32((const char *)at + 16, mask.high)};
}

INLINE __m256i _mm256_maskload_epi64(const void *at, __m256i mask)
{
    return _mm256_maskload_epi32(
        at, (__m256i){vtrn2q_u32(mask.low, mask.low), vtrn2q_u32(mask.high, mask.high)});
}

INLINE __m256i _mm256_i32gather_epi32(const int32_t *base, __m256i indices, int scale)
{
    int32_t words[8];
    _mm256_storeu_si256(words, indices);
    UNROLL
    for (int i = 0; i < 8; i++)
        memcpy(&words[i], (const char *)base + (ptrdiff_t)words[i] * scale, sizeof *words);
    return _mm256_loadu_si256(words);
}

#define _mm_maskload_ps(at, mask) ((__m128)_mm_maskload_epi32(at, mask))
#define _mm256_maskload_ps(at, mask) _mm256_castsi256_ps(_mm256_maskload_epi32(at, mask))

#define SPLAT(name, half, whole, scalar, duplicate)                                                \
    INLINE half _mm_##name(scalar a)                                                               \
    {                                                                                              \
        return (half)duplicate(a);                                                                 \
    }                                                                                              \
    INLINE whole _mm256_##name(scalar a)                                                           \
    {                                                                                              \
        return (whole){_mm_##name(a), _mm_##name(a)};                                              \
    }

SPLAT(set1_epi8, __m128i, __m256i, char, vdupq_n_s8)
SPLAT(set1_epi16, __m128i, __m256i, short, vdupq_n_s16)
SPLAT(set1_epi32, __m128i, __m256i, int, vdupq_n_s32)
SPLAT(set1_epi64x, __m128i, __m256i, long long, vdupq_n_s64)
SPLAT(set1_ps, __m128, __m256, float, vdupq_n_f32)
SPLAT(set1_pd, float64x2_t, __m256d, double, vdupq_n_f64)

#undef SPLAT

#define _mm_setzero_ps() _mm_set1_ps(0)
#define _mm256_setzero_ps() _mm256_set1_ps(0)
#define _mm256_setzero_si256() _mm256_set1_epi32(0)
#define _mm_broadcast_ss(at) _mm_set1_ps(_mm_load_ss(at)[0])
#define _mm256_broadcast_ss(at) _mm256_set1_ps(_mm_load_ss(at)[0])
#define _mm256_broadcastss_ps(a) _mm256_set1_ps((a)[0])
#define _mm_set_ss(a) ((__m128){(a), 0, 0, 0})
#define _mm_setr_epi8(...) ((__m128i)(int8x16_t){__VA_ARGS__})
#define _mm256_set_m128(high, low) ((__m256){(low), (high)})
#define _mm256_set_m128i(high, low) ((__m256i){(low), (high)})

INLINE __m256i _mm256_broadcastsi128_si256(__m128i a)
{
    return (__m256i){a, a};
}

INLINE __m256i _mm256_setr_epi32(int a, int b, int c, int d, int e, int f, int g, int h)
{
    return (__m256i){(__m128i)(int32x4_t){a, b, c, d}, (__m128i)(int32x4_t){e, f, g, h}};
}

INLINE __m256i _mm256_setr_epi64x(long long a, long long b, long long c, long long d)
{
    return (__m256i){(__m128i)(int64x2_t){a, b}, (__m128i)(int64x2_t){c, d}};
}

INLINE __m256 _mm256_setr_ps(float a, float b, float c, float d, float e, float f, float g, float h)
{
    return (__m256){{a, b, c, d}, {e, f, g, h}};
}

#endif
