/* Floats at the width of the file that is compiled: sixteen with SIMD_AVX512, and otherwise the
 * eight of vector/. It serves the loops that avx512/ and vector/ share. */
#ifndef QRT_CPU_KERNELS_SIMD_WIDE_H
#define QRT_CPU_KERNELS_SIMD_WIDE_H

#include "cpu_kernels/vector/vectors.h"

#ifdef SIMD_AVX512
#include "cpu_kernels/simd/simd.h"
typedef __m512 wide;
#define WIDE(operation) _mm512_##operation
#define WIDE_OPAQUE SIMD_OPAQUE
#else
typedef __m256 wide;
#define WIDE(operation) _mm256_##operation
#define WIDE_OPAQUE OPAQUE_VECTOR
#endif

#define WIDE_LANES (sizeof(wide) / sizeof(float))

/* Any four bytes in every lane. */
INLINE wide wide_broadcast(const void *at)
{
    int32_t word;
    memcpy(&word, at, sizeof word);
#ifdef SIMD_AVX512
    return _mm512_castsi512_ps(_mm512_set1_epi32(word));
#else
    return _mm256_castsi256_ps(_mm256_set1_epi32(word));
#endif
}

INLINE wide wide_load(const void *at)
{
#ifdef SIMD_AVX512
    return (wide)simd_load(at);
#else
    return load_floats(at, QRT_F32);
#endif
}

INLINE void wide_store(void *at, wide value)
{
    WIDE(storeu_ps)(at, value);
}

/* Shifts the bits of each lane. */
INLINE wide wide_shift_left(wide value, int bits)
{
#ifdef SIMD_AVX512
    return (wide)((simd_int)value << bits);
#else
    return _mm256_castsi256_ps(_mm256_slli_epi32(_mm256_castps_si256(value), bits));
#endif
}

/* `value`, but zero where a < b. */
INLINE wide wide_zero_where_less(wide a, wide b, wide value)
{
#ifdef SIMD_AVX512
    return _mm512_maskz_mov_ps(_mm512_cmp_ps_mask(a, b, _CMP_NLT_UQ), value);
#else
    return _mm256_andnot_ps(_mm256_cmp_ps(a, b, _CMP_LT_OQ), value);
#endif
}

#endif
