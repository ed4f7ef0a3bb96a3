/* The kernels in vector/ work on 256 bits at a time, and name each operation as AVX2 does. On
 * AArch64, neon256/ supplies those that they use, each on a pair of NEON registers and with the
 * same result, but for the payload of a NaN. A vector is a struct there, because GCC keeps its own
 * 256-bit vectors in memory. So C's operators do not work on one, and LANE() stands for the
 * subscript of a float or an int64. */
#ifndef QRT_CPU_KERNELS_SIMD_INTRINSICS_H
#define QRT_CPU_KERNELS_SIMD_INTRINSICS_H

#include "cpu_kernels/simd/compiler.h"

#ifdef __aarch64__
#include "cpu_kernels/simd/neon256/arithmetic.h"
#include "cpu_kernels/simd/neon256/conversions.h"
#include "cpu_kernels/simd/neon256/memory.h"
#include "cpu_kernels/simd/neon256/shuffles.h"
#define VECTOR_OPERAND(value) "+w"((value).low), "+w"((value).high)
#define LANE(vector, i)                                                                            \
    (((__typeof__(_Generic(vector, __m256 : 0.0f, __m256i : 0LL)) *)&(vector))[i])
#else
#include <immintrin.h>
#define LANE(vector, i) ((vector)[i])
#define VECTOR_OPERAND(value) "+x"(value)
#endif

/* OPAQUE for a vector. */
#define OPAQUE_VECTOR(value) __asm__("" : VECTOR_OPERAND(value))

/* sum + a * b, in the register of `sum`. Given x86's choice of forms, GCC moves and spills sums. */
INLINE __m256 fma_in_place(__m256 sum, __m256 a, __m256 b)
{
#ifdef __aarch64__
    return _mm256_fmadd_ps(a, b, sum);
#else
    __asm__("vfmadd231ps %2, %1, %0" : "+x"(sum) : "x"(a), "x"(b));
    return sum;
#endif
}

/* Stores the first `count` bytes, at most 32. Masked stores are slow on AMD. */
INLINE void store_bytes(void *to, __m256i value, size_t count)
{
    char *at = to;
    if (count == 32) {
        _mm256_storeu_si256((__m256i_u *)at, value);
        return;
    }
    __m128i rest = _mm256_castsi256_si128(value);
    if (count & 16) {
        _mm_storeu_si128((__m128i_u *)at, rest);
        rest = _mm256_extracti128_si256(value, 1);
        at += 16;
    }
    if (count & 8) {
        _mm_storeu_si64(at, rest);
        rest = _mm_unpackhi_epi64(rest, rest);
        at += 8;
    }
    uint64_t word = (uint64_t)_mm_cvtsi128_si64(rest);
    UNROLL
    for (size_t size = 4; size; size /= 2)
        if (count & size) {
            memcpy(at, &word, size);
            word >>= 8 * size;
            at += size;
        }
}

#endif
