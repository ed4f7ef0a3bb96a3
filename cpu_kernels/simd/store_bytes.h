/* A store of part of a 256-bit vector. */
#ifndef QRT_CPU_KERNELS_SIMD_STORE_BYTES_H
#define QRT_CPU_KERNELS_SIMD_STORE_BYTES_H

#include "cpu_kernels/simd/compiler.h"

#include <immintrin.h>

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
