/* simd.h on NEON. It uses sdot or usdot where the file is compiled for them. */
#ifndef QRT_CPU_KERNELS_SIMD_NEON_H
#define QRT_CPU_KERNELS_SIMD_NEON_H

#include "cpu_kernels/simd/intrinsics.h"

#define SIMD_BYTES ((size_t)16)
#define SIMD_REGISTERS 32
#define SIMD_OPAQUE(value) __asm__("" : "+w"(value))

typedef uint32x4_t simd_int;
typedef float32x4_t simd_float;

#define simd_min_float _mm_min_ps
#define simd_max_float _mm_max_ps
#define simd_max_signed _mm_max_epi32
#define simd_max_unsigned vmaxq_u32
#define simd_max_bytes _mm_max_epu8
#define simd_max_neighbours vpmaxq_u32

INLINE simd_float simd_load_first(const float *at, size_t count)
{
    return _mm_maskload_ps(at, vcltq_u32((simd_int){0, 1, 2, 3}, vdupq_n_u32((uint32_t)count)));
}

INLINE simd_int simd_load_codes(const void *at, bool is_signed)
{
    const __m128i codes = _mm_loadu_si32(at);
    return (is_signed ? _mm256_cvtepi8_epi32(codes) : _mm256_cvtepu8_epi32(codes)).low;
}

INLINE void simd_store_first(void *at, simd_int value, size_t count)
{
    store_bytes(at, _mm256_castsi128_si256(value), count);
}

INLINE void simd_store_quarters(void *at, simd_int value, size_t first, size_t count)
{
    memcpy(at, (const char *)&value + 4 * first, 4 * count);
}

INLINE simd_float simd_fma(simd_float a, simd_float b, simd_float c)
{
    return vfmaq_f32(c, a, b);
}

INLINE simd_int simd_round(simd_float value)
{
    return (simd_int)vcvtnq_s32_f32(value);
}

INLINE simd_int simd_narrow(const simd_int v[4], int32_t zero_point)
{
    const __m128i shift = _mm_set1_epi16((short)zero_point);
    return _mm_packus_epi16(_mm_adds_epi16(_mm_packs_epi32(v[0], v[1]), shift),
                            _mm_adds_epi16(_mm_packs_epi32(v[2], v[3]), shift));
}

/* Only the first lane is filled. The products read it from there, which saves a broadcast. */
INLINE simd_int simd_load_word(const void *at)
{
    simd_int word;
    __asm__("ldr %s0, %1" : "=w"(word) : "m"(*(const char(*)[4])at));
    return word;
}

/* The products are in assembly, because GCC copies and spills the sums around the intrinsics. */
INLINE simd_int simd_fma_word(simd_int sums, simd_int word, simd_int weights)
{
    __asm__("fmla %0.4s, %2.4s, %1.s[0]" : "+w"(sums) : "w"(word), "w"(weights));
    return sums;
}

/* usdot takes uint8 codes as they lie. Without it they are copied, with their top bits flipped. */
#ifdef __ARM_FEATURE_MATMUL_INT8
#define SIMD_SIGNED_CODES false
#define DOT_BYTES "usdot %0.4s, %1.16b, %2.16b"
#define DOT_BYTES_WORD "sudot %0.4s, %2.16b, %1.4b[0]"
#else
#define SIMD_SIGNED_CODES true
#define DOT_BYTES "sdot %0.4s, %1.16b, %2.16b"
#define DOT_BYTES_WORD "sdot %0.4s, %2.16b, %1.4b[0]"
#endif

#ifdef __ARM_FEATURE_DOTPROD
INLINE simd_int simd_dot_bytes(simd_int sums, simd_int codes, simd_int weights)
{
    __asm__(DOT_BYTES : "+w"(sums) : "w"(codes), "w"(weights));
    return sums;
}

INLINE simd_int simd_dot_bytes_word(simd_int sums, simd_int word, simd_int weights)
{
    __asm__(DOT_BYTES_WORD : "+w"(sums) : "w"(word), "w"(weights));
    return sums;
}
#else
/* Each product fits int16, but the sum of two may not. */
INLINE simd_int simd_dot_bytes(simd_int sums, simd_int codes, simd_int weights)
{
    const int8x16_t a = (int8x16_t)codes, b = (int8x16_t)weights;
    const int16x8_t low = vmull_s8(vget_low_s8(a), vget_low_s8(b)), high = vmull_high_s8(a, b);
    return sums + (simd_int)vpaddq_s32(vpaddlq_s16(low), vpaddlq_s16(high));
}

INLINE simd_int simd_dot_bytes_word(simd_int sums, simd_int word, simd_int weights)
{
    return simd_dot_bytes(sums, vdupq_laneq_u32(word, 0), weights);
}
#endif

INLINE simd_int simd_zip_bytes(simd_int a, simd_int b, bool high)
{
    return high ? _mm_unpackhi_epi8(a, b) : _mm_unpacklo_epi8(a, b);
}

INLINE simd_int simd_zip_pairs(simd_int a, simd_int b, bool high)
{
    return high ? _mm_unpackhi_epi16(a, b) : _mm_unpacklo_epi16(a, b);
}

INLINE void simd_order_quarters(const simd_int in[4], simd_int out[4])
{
    memcpy(out, in, 4 * sizeof *in);
}

INLINE simd_int simd_zip_words(simd_int a, simd_int b, bool high)
{
    return high ? vzip2q_u32(a, b) : vzip1q_u32(a, b);
}

INLINE simd_int simd_zip_doubles(simd_int a, simd_int b, bool high)
{
    return (simd_int)(high ? vzip2q_u64((uint64x2_t)a, (uint64x2_t)b)
                           : vzip1q_u64((uint64x2_t)a, (uint64x2_t)b));
}

INLINE simd_int simd_load_quads(const uint8_t *at, size_t stride)
{
    (void)stride;
    return (simd_int)vld1q_u8(at);
}

INLINE uint32_t simd_not_at_most(simd_float a, simd_float b)
{
    return vaddvq_u32(vbicq_u32((simd_int){1, 2, 4, 8}, vcleq_f32(a, b)));
}

#endif
