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

#endif
