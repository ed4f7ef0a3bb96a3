/* Moving elements without changing them. */
#ifndef QRT_CPU_KERNELS_AVX2_PLANES_H
#define QRT_CPU_KERNELS_AVX2_PLANES_H

#include "cpu_kernels/avx2/vectors.h"
#include "cpu_kernels/pointwise.h"

#define VECTOR_BYTES ((size_t)32)

/* For elements of 1 or 4 bytes. The planes do not overlap. */
void qrt_copy_plane_avx2(size_t size, size_t rows, size_t columns, qrt_plane to, qrt_plane from);

INLINE __m256i load_halves(const char *low, const char *high)
{
    return _mm256_inserti128_si256(_mm256_castsi128_si256(load_128(low)), load_128(high), 1);
}

/* Interleaves vector i with vector i + count / 2. After log2(count) rounds, each 128-bit half of
 * the vectors has been transposed. */
INLINE void interleave(__m256i *v, size_t count, size_t size)
{
    __m256i next[8];
    UNROLL
    for (size_t i = 0; i < count / 2; i++) {
        const __m256i a = v[i], b = v[i + count / 2];
        next[2 * i] = size == 1 ? _mm256_unpacklo_epi8(a, b) : _mm256_unpacklo_epi32(a, b);
        next[2 * i + 1] = size == 1 ? _mm256_unpackhi_epi8(a, b) : _mm256_unpackhi_epi32(a, b);
    }
    UNROLL
    for (size_t i = 0; i < count; i++)
        v[i] = next[i];
}

INLINE qrt_plane plane_from(qrt_plane plane, size_t row, size_t column, size_t size)
{
    plane.data += ((ptrdiff_t)row * plane.row + (ptrdiff_t)column * plane.column) * (ptrdiff_t)size;
    return plane;
}

#endif
