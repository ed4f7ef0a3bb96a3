/* AVX2's shuffles and blends on NEON. Selectors are constants, so the choices here fold away. */
#ifndef QRT_CPU_KERNELS_SIMD_NEON256_SHUFFLES_H
#define QRT_CPU_KERNELS_SIMD_NEON256_SHUFFLES_H

#include "cpu_kernels/simd/neon256/types.h"

#define _MM_SHUFFLE(d, c, b, a) ((d) << 6 | (c) << 4 | (b) << 2 | (a))

INTEGER_OP(unpacklo_epi8, uint8x16_t, vzip1q_u8(a, b))
INTEGER_OP(unpackhi_epi8, uint8x16_t, vzip2q_u8(a, b))
INTEGER_OP(unpacklo_epi16, uint16x8_t, vzip1q_u16(a, b))
INTEGER_OP(unpackhi_epi16, uint16x8_t, vzip2q_u16(a, b))
INTEGER_OP(unpacklo_epi32, uint32x4_t, vzip1q_u32(a, b))
INTEGER_OP(unpackhi_epi32, uint32x4_t, vzip2q_u32(a, b))
INTEGER_OP(unpacklo_epi64, uint64x2_t, vzip1q_u64(a, b))
INTEGER_OP(unpackhi_epi64, uint64x2_t, vzip2q_u64(a, b))
FLOAT_OP(unpacklo_ps, float32x4_t, vzip1q_f32(a, b))
FLOAT_OP(unpackhi_ps, float32x4_t, vzip2q_f32(a, b))
FLOAT_OP(movehl_ps, uint64x2_t, vzip2q_u64(b, a))
/* An index with its top bit set gives zero, and otherwise its low four bits count. */
INTEGER_OP(shuffle_epi8, uint8x16_t, vqtbl1q_u8(a, b & 0x8F))

#define _mm256_extracti128_si256(a, upper) ((upper) ? (a).high : (a).low)
#define _mm256_extractf128_ps _mm256_extracti128_si256

INLINE __m256i _mm256_inserti128_si256(__m256i a, __m128i half, int upper)
{
    return upper ? (__m256i){a.low, half} : (__m256i){half, a.high};
}

INLINE __m128 _mm_movehdup_ps(__m128 a)
{
    return vtrn2q_f32(a, a);
}

INLINE __m256 _mm256_movehdup_ps(__m256 a)
{
    return (__m256){vtrn2q_f32(a.low, a.low), vtrn2q_f32(a.high, a.high)};
}

INLINE __m256 _mm256_moveldup_ps(__m256 a)
{
    return (__m256){vtrn1q_f32(a.low, a.low), vtrn1q_f32(a.high, a.high)};
}

INLINE __m128 _mm_shuffle_ps(__m128 a, __m128 b, int selector)
{
    return (__m128){a[selector & 3], a[selector >> 2 & 3], b[selector >> 4 & 3],
                    b[selector >> 6 & 3]};
}

INLINE __m256 _mm256_shuffle_ps(__m256 a, __m256 b, int selector)
{
    return (__m256){_mm_shuffle_ps(a.low, b.low, selector),
                    _mm_shuffle_ps(a.high, b.high, selector)};
}

INLINE __m128i pick_half(__m256i a, __m256i b, int selector)
{
    if (selector & 8)
        return vdupq_n_u32(0);
    return selector & 2 ? _mm256_extracti128_si256(b, selector & 1)
                        : _mm256_extracti128_si256(a, selector & 1);
}

INLINE __m256i _mm256_permute2x128_si256(__m256i a, __m256i b, int selector)
{
    return (__m256i){pick_half(a, b, selector), pick_half(a, b, selector >> 4)};
}

#define _mm256_permute2f128_ps(a, b, selector)                                                     \
    _mm256_castsi256_ps(                                                                           \
        _mm256_permute2x128_si256(_mm256_castps_si256(a), _mm256_castps_si256(b), selector))

INLINE __m128i pick_quarters(__m256i a, int selector)
{
    const uint64x2_t first = (uint64x2_t)_mm256_extracti128_si256(a, selector & 2);
    const uint64x2_t second = (uint64x2_t)_mm256_extracti128_si256(a, selector & 8);
    return (__m128i)(uint64x2_t){first[selector & 1], second[selector >> 2 & 1]};
}

INLINE __m256i _mm256_permute4x64_epi64(__m256i a, int selector)
{
    return (__m256i){pick_quarters(a, selector), pick_quarters(a, selector >> 4)};
}

INLINE __m128i pick_lanes(__m256i a, __m128i lanes)
{
    const uint8x16x2_t table = {{(uint8x16_t)a.low, (uint8x16_t)a.high}};
    return (__m128i)vqtbl2q_u8(table, (uint8x16_t)((lanes & 7) * 0x04040404 + 0x03020100));
}

INLINE __m256i _mm256_permutevar8x32_epi32(__m256i a, __m256i lanes)
{
    return (__m256i){pick_lanes(a, lanes.low), pick_lanes(a, lanes.high)};
}

#define _mm256_permutevar8x32_ps(a, lanes)                                                         \
    _mm256_castsi256_ps(_mm256_permutevar8x32_epi32(_mm256_castps_si256(a), lanes))

INLINE __m256i _mm256_blendv_epi8(__m256i a, __m256i b, __m256i mask)
{
    return (__m256i){vbslq_u32((__m128i)vcltzq_s8((int8x16_t)mask.low), b.low, a.low),
                     vbslq_u32((__m128i)vcltzq_s8((int8x16_t)mask.high), b.high, a.high)};
}

INLINE __m256 _mm256_blendv_ps(__m256 a, __m256 b, __m256 mask)
{
    return (__m256){vbslq_f32(vcltzq_s32((int32x4_t)mask.low), b.low, a.low),
                    vbslq_f32(vcltzq_s32((int32x4_t)mask.high), b.high, a.high)};
}

INLINE __m256i _mm256_blend_epi32(__m256i a, __m256i b, int selector)
{
    const __m128i bits = vdupq_n_u32((uint32_t)selector), places = {1, 2, 4, 8};
    return (__m256i){vbslq_u32(vtstq_u32(bits, places), b.low, a.low),
                     vbslq_u32(vtstq_u32(bits >> 4, places), b.high, a.high)};
}

#define _mm256_blend_ps(a, b, selector)                                                            \
    _mm256_castsi256_ps(                                                                           \
        _mm256_blend_epi32(_mm256_castps_si256(a), _mm256_castps_si256(b), selector))

#endif
