/* AVX2's widening, narrowing and rounding on NEON. */
#ifndef QRT_CPU_KERNELS_SIMD_NEON256_CONVERSIONS_H
#define QRT_CPU_KERNELS_SIMD_NEON256_CONVERSIONS_H

#include "cpu_kernels/simd/neon256/types.h"

/* The kernels ask for no other rounding than to the nearest, with ties to even. */
enum { _MM_FROUND_TO_NEAREST_INT = 0, _MM_FROUND_NO_EXC = 8 };

/* Doubles the width of each lane of `narrow`, an expression of `a`. */
#define WIDEN(name, type, narrow)                                                                  \
    INLINE __m256i _mm256_##name(__m128i a)                                                        \
    {                                                                                              \
        return (__m256i){(__m128i)vmovl_##type(vget_low_##type(narrow)),                           \
                         (__m128i)vmovl_high_##type(narrow)};                                      \
    }

WIDEN(cvtepu8_epi16, u8, (uint8x16_t)a)
WIDEN(cvtepu16_epi32, u16, (uint16x8_t)a)
WIDEN(cvtepu32_epi64, u32, a)
WIDEN(cvtepi32_epi64, s32, (int32x4_t)a)
WIDEN(cvtepi8_epi32, s16, vmovl_s8(vget_low_s8((int8x16_t)a)))
WIDEN(cvtepu8_epi32, u16, vmovl_u8(vget_low_u8((uint8x16_t)a)))
WIDEN(cvtepu8_epi64, u32, _mm256_cvtepu8_epi32(a).low)

#undef WIDEN

INTEGER_OP(packs_epi16, int16x8_t, vqmovn_high_s16(vqmovn_s16(a), b))
INTEGER_OP(packus_epi16, int16x8_t, vqmovun_high_s16(vqmovun_s16(a), b))
INTEGER_OP(packs_epi32, int32x4_t, vqmovn_high_s32(vqmovn_s32(a), b))
INTEGER_OP(packus_epi32, int32x4_t, vqmovun_high_s32(vqmovun_s32(a), b))

#define _mm_cvtsi128_si32(a) (((int32x4_t)(a))[0])
#define _mm_cvtsi128_si64(a) (((int64x2_t)(a))[0])

INLINE __m256 _mm256_round_ps(__m256 a, int rounding)
{
    (void)rounding;
    return (__m256){vrndnq_f32(a.low), vrndnq_f32(a.high)};
}

INLINE __m256 _mm256_floor_ps(__m256 a)
{
    return (__m256){vrndmq_f32(a.low), vrndmq_f32(a.high)};
}

INLINE __m256d _mm256_floor_pd(__m256d a)
{
    return (__m256d){vrndmq_f64(a.low), vrndmq_f64(a.high)};
}

INLINE __m256 _mm256_cvtepi32_ps(__m256i a)
{
    return (__m256){vcvtq_f32_s32((int32x4_t)a.low), vcvtq_f32_s32((int32x4_t)a.high)};
}

INLINE __m256d _mm256_cvtepi32_pd(__m128i a)
{
    const __m256i wide = _mm256_cvtepi32_epi64(a);
    return (__m256d){vcvtq_f64_s64((int64x2_t)wide.low), vcvtq_f64_s64((int64x2_t)wide.high)};
}

INLINE __m256d _mm256_cvtps_pd(__m128 a)
{
    return (__m256d){vcvt_f64_f32(vget_low_f32(a)), vcvt_high_f64_f32(a)};
}

INLINE __m128 _mm256_cvtpd_ps(__m256d a)
{
    return vcvt_high_f32_f64(vcvt_f32_f64(a.low), a.high);
}

INLINE __m128 _mm_cvtph_ps(__m128i a)
{
    return vcvt_f32_f16(vget_low_f16((float16x8_t)a));
}

INLINE __m256 _mm256_cvtph_ps(__m128i a)
{
    return (__m256){_mm_cvtph_ps(a), vcvt_high_f32_f16((float16x8_t)a)};
}

INLINE __m128i _mm256_cvtps_ph(__m256 a, int rounding)
{
    (void)rounding;
    return (__m128i)vcvt_high_f16_f32(vcvt_f16_f32(a.low), a.high);
}

/* Where NEON gives the greatest integer, or 0 for NaN, x86 gives the least. */
INLINE __m128i least_unless(uint32x4_t fits, int32x4_t converted)
{
    return (__m128i)vbslq_s32(fits, converted, vdupq_n_s32(INT32_MIN));
}

INLINE __m256i _mm256_cvtps_epi32(__m256 a)
{
    return (__m256i){least_unless((uint32x4_t)(a.low < 0x1p31f), vcvtnq_s32_f32(a.low)),
                     least_unless((uint32x4_t)(a.high < 0x1p31f), vcvtnq_s32_f32(a.high))};
}

INLINE __m256i _mm256_cvttps_epi32(__m256 a)
{
    return (__m256i){least_unless((uint32x4_t)(a.low < 0x1p31f), vcvtq_s32_f32(a.low)),
                     least_unless((uint32x4_t)(a.high < 0x1p31f), vcvtq_s32_f32(a.high))};
}

INLINE __m128i _mm256_cvttpd_epi32(__m256d a)
{
    return least_unless(vuzp1q_u32((uint32x4_t)(a.low < 0x1p31), (uint32x4_t)(a.high < 0x1p31)),
                        vqmovn_high_s64(vqmovn_s64(vcvtq_s64_f64(a.low)), vcvtq_s64_f64(a.high)));
}

INLINE __m128i _mm256_cvtpd_epi32(__m256d a)
{
    return _mm256_cvttpd_epi32((__m256d){vrndnq_f64(a.low), vrndnq_f64(a.high)});
}

INLINE int64_t _mm_cvttss_si64(__m128 a)
{
    return a[0] >= -0x1p63f && a[0] < 0x1p63f ? (int64_t)a[0] : INT64_MIN;
}

#endif
