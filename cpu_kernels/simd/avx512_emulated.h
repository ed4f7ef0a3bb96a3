/* The AVX-512 intrinsics that the kernels use, on AVX2, so that any machine can test the 512-bit
 * kernels. SIMDe has most of them, and the rest follow. */
#ifndef QRT_CPU_KERNELS_SIMD_AVX512_EMULATED_H
#define QRT_CPU_KERNELS_SIMD_AVX512_EMULATED_H

#include "cpu_kernels/simd/compiler.h"

#include <immintrin.h>

#define SIMDE_ENABLE_NATIVE_ALIASES
#include <simde/x86/avx512.h>

typedef union emulated_vector {
    __m512i integers;
    __m512 floats;
    __m256i integer_halves[2];
    __m256 float_halves[2];
    float lanes[16];
    char bytes[64];
} emulated_vector;

INLINE __m512 emulate_masked_load(unsigned mask, const float *at)
{
    emulated_vector v;
    for (int i = 0; i < 16; i++)
        v.lanes[i] = mask >> i & 1 ? at[i] : 0;
    return v.floats;
}

INLINE void emulate_masked_store(char *at, uint64_t mask, __m512i value)
{
    const emulated_vector v = {value};
    for (int i = 0; i < 64; i++)
        if (mask >> i & 1)
            at[i] = v.bytes[i];
}

INLINE void emulate_masked_float_store(float *at, unsigned mask, __m512 value)
{
    const emulated_vector v = {.floats = value};
    for (int i = 0; i < 16; i++)
        if (mask >> i & 1)
            at[i] = v.lanes[i];
}

INLINE __m512i emulate_rounding(__m512 value)
{
    const emulated_vector v = {.floats = value};
    return (emulated_vector){.integer_halves = {_mm256_cvtps_epi32(v.float_halves[0]),
                                                _mm256_cvtps_epi32(v.float_halves[1])}}
        .integers;
}

#define EMULATE_WIDENING(widen, codes)                                                             \
    ((emulated_vector){.integer_halves = {widen(codes), widen(_mm_unpackhi_epi64(codes, codes))}}  \
         .integers)

#define EMULATE_WIDENING_HALVES(widen, codes)                                                      \
    ((emulated_vector){.integer_halves = {widen(_mm256_castsi256_si128(codes)),                    \
                                          widen(_mm256_extracti128_si256(codes, 1))}}              \
         .integers)

INLINE __m512 emulate_widening_float16(__m256i values)
{
    return (emulated_vector){.float_halves = {_mm256_cvtph_ps(_mm256_castsi256_si128(values)),
                                              _mm256_cvtph_ps(_mm256_extracti128_si256(values, 1))}}
        .floats;
}

INLINE __m512i emulate_widening_uint16(__m256i values)
{
    return (emulated_vector){
        .integer_halves = {_mm256_cvtepu16_epi32(_mm256_castsi256_si128(values)),
                           _mm256_cvtepu16_epi32(_mm256_extracti128_si256(values, 1))}}
        .integers;
}

INLINE __m256i emulate_narrowing_to_float16(__m512 value)
{
    const emulated_vector v = {.floats = value};
    return _mm256_set_m128i(_mm256_cvtps_ph(v.float_halves[1], _MM_FROUND_TO_NEAREST_INT),
                            _mm256_cvtps_ph(v.float_halves[0], _MM_FROUND_TO_NEAREST_INT));
}

INLINE __m512i emulate_truncating(__m512 value)
{
    const emulated_vector v = {.floats = value};
    return (emulated_vector){.integer_halves = {_mm256_cvttps_epi32(v.float_halves[0]),
                                                _mm256_cvttps_epi32(v.float_halves[1])}}
        .integers;
}

/* Both lanes of each pair become its first or its second. */
INLINE __m512 emulate_duplicating(__m512 value, int second)
{
    emulated_vector v = {.floats = value};
    for (int i = 0; i < 16; i += 2)
        v.lanes[i + !second] = v.lanes[i + second];
    return v.floats;
}

#undef _mm512_cvtph_ps
#undef _mm512_cvtps_ph
#undef _mm512_cvttps_epi32
#undef _mm512_cvtepu16_epi32
#undef _mm512_moveldup_ps
#undef _mm512_movehdup_ps
#undef _mm512_maskz_loadu_ps
#undef _mm512_mask_storeu_epi8
#undef _mm512_mask_storeu_ps
#undef _mm512_cvtps_epi32
#undef _mm512_cvtepi8_epi16
#undef _mm512_cvtepu8_epi16
#undef _mm512_cvtepi8_epi32
#undef _mm512_cvtepu8_epi32
#define _mm512_cvtph_ps emulate_widening_float16
#define _mm512_cvtps_ph(value, rounding) emulate_narrowing_to_float16(value)
#define _mm512_cvttps_epi32 emulate_truncating
#define _mm512_cvtepu16_epi32 emulate_widening_uint16
#define _mm512_moveldup_ps(value) emulate_duplicating(value, 0)
#define _mm512_movehdup_ps(value) emulate_duplicating(value, 1)
#define _mm512_maskz_loadu_ps emulate_masked_load
#define _mm512_mask_storeu_epi8 emulate_masked_store
#define _mm512_mask_storeu_ps emulate_masked_float_store
#define _mm512_cvtps_epi32 emulate_rounding
#define _mm512_cvtepi8_epi16(codes) EMULATE_WIDENING_HALVES(_mm256_cvtepi8_epi16, codes)
#define _mm512_cvtepu8_epi16(codes) EMULATE_WIDENING_HALVES(_mm256_cvtepu8_epi16, codes)
#define _mm512_cvtepi8_epi32(codes) EMULATE_WIDENING(_mm256_cvtepi8_epi32, codes)
#define _mm512_cvtepu8_epi32(codes) EMULATE_WIDENING(_mm256_cvtepu8_epi32, codes)

#endif
