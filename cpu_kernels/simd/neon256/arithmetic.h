/* AVX2's arithmetic, logic and comparisons on NEON. */
#ifndef QRT_CPU_KERNELS_SIMD_NEON256_ARITHMETIC_H
#define QRT_CPU_KERNELS_SIMD_NEON256_ARITHMETIC_H

#include "cpu_kernels/simd/neon256/types.h"

INTEGER_OP(add_epi8, uint8x16_t, a + b)
INTEGER_OP(add_epi16, uint16x8_t, a + b)
INTEGER_OP(add_epi32, uint32x4_t, a + b)
INTEGER_OP(add_epi64, uint64x2_t, a + b)
INTEGER_OP(sub_epi8, uint8x16_t, a - b)
INTEGER_OP(sub_epi16, uint16x8_t, a - b)
INTEGER_OP(sub_epi32, uint32x4_t, a - b)
INTEGER_OP(sub_epi64, uint64x2_t, a - b)
INTEGER_OP(adds_epu8, uint8x16_t, vqaddq_u8(a, b))
INTEGER_OP(adds_epi16, int16x8_t, vqaddq_s16(a, b))
INTEGER_OP(mullo_epi16, uint16x8_t, vmulq_u16(a, b))
INTEGER_OP(mullo_epi32, uint32x4_t, vmulq_u32(a, b))
INTEGER_OP(mul_epu32, uint64x2_t, vmull_u32(vmovn_u64(a), vmovn_u64(b)))
INTEGER_OP(mulhi_epi16, int16x8_t,
           vuzp2q_s16((int16x8_t)vmull_s16(vget_low_s16(a), vget_low_s16(b)),
                      (int16x8_t)vmull_high_s16(a, b)))
INTEGER_OP(madd_epi16, int16x8_t,
           vpaddq_s32(vmull_s16(vget_low_s16(a), vget_low_s16(b)), vmull_high_s16(a, b)))
/* Unsigned bytes of `a` times signed ones of `b`: the even ones, plus the odd ones. */
INTEGER_OP(maddubs_epi16, int16x8_t,
           vqaddq_s16(vmulq_s16(a & 255, vshrq_n_s16(vshlq_n_s16(b, 8), 8)),
                      vmulq_s16((int16x8_t)vshrq_n_u16((uint16x8_t)a, 8), vshrq_n_s16(b, 8))))
INTEGER_OP(sad_epu8, uint8x16_t, vpaddlq_u32(vpaddlq_u16(vpaddlq_u8(vabdq_u8(a, b)))))
INTEGER_OP(min_epi8, int8x16_t, vminq_s8(a, b))
INTEGER_OP(min_epu8, uint8x16_t, vminq_u8(a, b))
INTEGER_OP(min_epi16, int16x8_t, vminq_s16(a, b))
INTEGER_OP(min_epi32, int32x4_t, vminq_s32(a, b))
INTEGER_OP(min_epu32, uint32x4_t, vminq_u32(a, b))
INTEGER_OP(max_epi8, int8x16_t, vmaxq_s8(a, b))
INTEGER_OP(max_epu8, uint8x16_t, vmaxq_u8(a, b))
INTEGER_OP(max_epi32, int32x4_t, vmaxq_s32(a, b))
INTEGER_OP(max_epu32, uint32x4_t, vmaxq_u32(a, b))
INTEGER_OP(cmpeq_epi8, int8x16_t, a == b)
INTEGER_OP(cmpeq_epi16, int16x8_t, a == b)
INTEGER_OP(cmpeq_epi32, int32x4_t, a == b)
INTEGER_OP(cmpeq_epi64, int64x2_t, a == b)
INTEGER_OP(cmpgt_epi8, int8x16_t, a > b)
INTEGER_OP(cmpgt_epi32, int32x4_t, a > b)
INTEGER_OP(cmpgt_epi64, int64x2_t, a > b)
INTEGER_OP(and_si256, uint32x4_t, vandq_u32(a, b))
INTEGER_OP(or_si256, uint32x4_t, a | b)
INTEGER_OP(xor_si256, uint32x4_t, a ^ b)
INTEGER_OP(srlv_epi32, uint32x4_t, vshlq_u32(a, -(int32x4_t)vminq_u32(b, vdupq_n_u32(32))))
INTEGER_OP(sllv_epi32, uint32x4_t, vshlq_u32(a, (int32x4_t)vminq_u32(b, vdupq_n_u32(32))))
INTEGER_OP(srlv_epi64, uint64x2_t,
           vshlq_u64(a, -(int64x2_t)(b & 63)) & vcltq_u64(b, vdupq_n_u64(64)))
INTEGER_OP(sllv_epi64, uint64x2_t, vshlq_u64(a, (int64x2_t)b) & vcltq_u64(b, vdupq_n_u64(64)))

#define _mm_xor_si128 _mm_xor_si256
#define _mm_abs_epi8(a) ((__m128i)vabsq_s8((int8x16_t)(a)))

/* The count is less than a lane's bits. */
#define SHIFT(name, lanes, operator)                                                               \
    INLINE __m128i _mm_##name(__m128i a, int count)                                                \
    {                                                                                              \
        return (__m128i)((lanes)a operator count);                                                 \
    }                                                                                              \
    INLINE __m256i _mm256_##name(__m256i a, int count)                                             \
    {                                                                                              \
        return (__m256i){_mm_##name(a.low, count), _mm_##name(a.high, count)};                     \
    }

SHIFT(slli_epi16, uint16x8_t, <<)
SHIFT(slli_epi32, uint32x4_t, <<)
SHIFT(slli_epi64, uint64x2_t, <<)
SHIFT(srli_epi16, uint16x8_t, >>)
SHIFT(srli_epi32, uint32x4_t, >>)
SHIFT(srli_epi64, uint64x2_t, >>)
SHIFT(srai_epi32, int32x4_t, >>)

#undef SHIFT

FLOAT_OP(add_ps, float32x4_t, a + b)
FLOAT_OP(sub_ps, float32x4_t, a - b)
FLOAT_OP(mul_ps, float32x4_t, vmulq_f32(a, b))
FLOAT_OP(div_ps, float32x4_t, a / b)
FLOAT_OP(and_ps, uint32x4_t, vandq_u32(a, b))
FLOAT_OP(andnot_ps, uint32x4_t, vbicq_u32(b, a))
FLOAT_OP(or_ps, uint32x4_t, a | b)
FLOAT_OP(xor_ps, uint32x4_t, a ^ b)
/* Unlike NEON's own, these give `b` if either is NaN or both are zero. */
FLOAT_OP(min_ps, float32x4_t, vbslq_f32(vcltq_f32(a, b), a, b))
FLOAT_OP(max_ps, float32x4_t, vbslq_f32(vcgtq_f32(a, b), a, b))
DOUBLE_OP(min_pd, vbslq_f64(vcltq_f64(a, b), a, b))
DOUBLE_OP(max_pd, vbslq_f64(vcgtq_f64(a, b), a, b))
DOUBLE_OP(mul_pd, vmulq_f64(a, b))
DOUBLE_OP(add_pd, a + b)
DOUBLE_OP(sub_pd, a - b)
DOUBLE_OP(div_pd, a / b)

INLINE __m128 _mm_min_ss(__m128 a, __m128 b)
{
    return vcopyq_laneq_f32(a, 0, _mm_min_ps(a, b), 0);
}

INLINE __m128 _mm_max_ss(__m128 a, __m128 b)
{
    return vcopyq_laneq_f32(a, 0, _mm_max_ps(a, b), 0);
}

INLINE __m256 _mm256_sqrt_ps(__m256 a)
{
    return (__m256){vsqrtq_f32(a.low), vsqrtq_f32(a.high)};
}

INLINE __m256 _mm256_fmadd_ps(__m256 a, __m256 b, __m256 c)
{
    return (__m256){vfmaq_f32(c.low, a.low, b.low), vfmaq_f32(c.high, a.high, b.high)};
}

INLINE __m256 _mm256_fmsub_ps(__m256 a, __m256 b, __m256 c)
{
    return _mm256_fmadd_ps(a, b, (__m256){-c.low, -c.high});
}

INLINE __m256 _mm256_fnmadd_ps(__m256 a, __m256 b, __m256 c)
{
    return (__m256){vfmsq_f32(c.low, a.low, b.low), vfmsq_f32(c.high, a.high, b.high)};
}

INLINE __m256d _mm256_fnmadd_pd(__m256d a, __m256d b, __m256d c)
{
    return (__m256d){vfmsq_f64(c.low, a.low, b.low), vfmsq_f64(c.high, a.high, b.high)};
}

DOUBLE_OP(pd_CMP_EQ_OQ, vceqq_f64(a, b))
DOUBLE_OP(pd_CMP_LE_OQ, vcleq_f64(a, b))
DOUBLE_OP(pd_CMP_LT_OQ, vcltq_f64(a, b))
FLOAT_OP(_CMP_EQ_OQ, float32x4_t, vceqq_f32(a, b))
FLOAT_OP(_CMP_GE_OQ, float32x4_t, vcgeq_f32(a, b))
FLOAT_OP(_CMP_GT_OQ, float32x4_t, vcgtq_f32(a, b))
FLOAT_OP(_CMP_LE_OQ, float32x4_t, vcleq_f32(a, b))
FLOAT_OP(_CMP_LT_OQ, float32x4_t, vcltq_f32(a, b))
FLOAT_OP(_CMP_ORD_Q, float32x4_t, vceqq_f32(a, a) & vceqq_f32(b, b))
FLOAT_OP(_CMP_UNORD_Q, float32x4_t, ~(vceqq_f32(a, a) & vceqq_f32(b, b)))

/* Each relation is the operation of its name above. */
#define _mm256_cmp_ps(a, b, relation) _mm256_##relation(a, b)
#define _mm256_cmp_pd(a, b, relation) _mm256_pd##relation(a, b)

INLINE int _mm256_testz_si256(__m256i a, __m256i b)
{
    return !vmaxvq_u32((a.low & b.low) | (a.high & b.high));
}

/* These three give a bit for the sign of each lane. */
INLINE int _mm256_movemask_pd(__m256d a)
{
    const uint32x4_t tops = vuzp2q_u32((uint32x4_t)a.low, (uint32x4_t)a.high);
    return (int)vaddvq_u32(vcltzq_s32((int32x4_t)tops) & (uint32x4_t){1, 2, 4, 8});
}

INLINE int _mm256_movemask_ps(__m256 a)
{
    const uint16x8_t tops = vuzp2q_u16((uint16x8_t)a.low, (uint16x8_t)a.high);
    return vaddvq_u16(vcltzq_s16((int16x8_t)tops) & (uint16x8_t){1, 2, 4, 8, 16, 32, 64, 128});
}

INLINE int _mm256_movemask_epi8(__m256i a)
{
    const uint8x16_t places = (uint8x16_t)vdupq_n_u64(0x8040201008040201);
    uint8x16_t bits =
        vpaddq_u8(vcltzq_s8((int8x16_t)a.low) & places, vcltzq_s8((int8x16_t)a.high) & places);
    bits = vpaddq_u8(bits, bits);
    return ((int32x4_t)vpaddq_u8(bits, bits))[0];
}

#endif
