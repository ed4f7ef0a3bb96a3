/* Strided copies and transposes. A plane is a 2-D view with any strides, and a run is
 * contiguous. */
#ifndef QRT_CPU_KERNELS_VECTOR_LAYOUT_PLANES_H
#define QRT_CPU_KERNELS_VECTOR_LAYOUT_PLANES_H

#include "cpu_kernels/pointwise.h"
#include "cpu_kernels/vector/vectors.h"

#define VECTOR_BYTES ((size_t)32)
/* From this many bytes on, memcpy() is worth its call. */
#define LONG_RUN 2048

/* For elements of 1, 2, 4 or 8 bytes. The planes do not overlap. */
void qrt_copy_plane_vector(size_t size, size_t rows, size_t columns, qrt_plane to, qrt_plane from);

/* Two moves that may overlap cover `size` to twice `size` bytes. */
INLINE void move_ends(char *to, const char *from, size_t bytes, size_t size)
{
    memcpy(to, from, size);
    memcpy(to + bytes - size, from + bytes - size, size);
}

INLINE void move_run(char *to, const char *from, size_t bytes)
{
    if (bytes >= LONG_RUN) {
        memcpy(to, from, bytes);
    } else if (bytes >= VECTOR_BYTES) {
        const size_t last = bytes - VECTOR_BYTES;
        _Pragma("GCC unroll 4") for (size_t i = 0; i < last; i += VECTOR_BYTES)
        {
            __m256i value = load_256(from + i);
            OPAQUE_VECTOR(value); /* Otherwise the loop becomes a call. */
            store_bytes(to + i, value, 32);
        }
        store_bytes(to + last, load_256(from + last), 32);
    } else if (bytes >= 16) {
        move_ends(to, from, bytes, 16);
    } else if (bytes >= 8) {
        move_ends(to, from, bytes, 8);
    } else if (bytes >= 4) {
        move_ends(to, from, bytes, 4);
    } else {
        move_ends(to, from, bytes, 1);
        to[bytes / 2] = from[bytes / 2];
    }
}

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
        next[2 * i] = size == 1   ? _mm256_unpacklo_epi8(a, b)
                      : size == 4 ? _mm256_unpacklo_epi32(a, b)
                                  : _mm256_unpacklo_epi64(a, b);
        next[2 * i + 1] = size == 1   ? _mm256_unpackhi_epi8(a, b)
                          : size == 4 ? _mm256_unpackhi_epi32(a, b)
                                      : _mm256_unpackhi_epi64(a, b);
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
