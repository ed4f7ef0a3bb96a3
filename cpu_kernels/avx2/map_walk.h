/* The one walk of the elementwise kernels. A step takes a vector of each input. It has two stages,
 * which overlap those of its neighbours, since arithmetic is often a long chain of latencies.
 *
 * The including file first defines the types `constants` and `partial`, and then the stages. */
#ifndef QRT_CPU_KERNELS_AVX2_MAP_WALK_H
#define QRT_CPU_KERNELS_AVX2_MAP_WALK_H

#include "cpu_kernels/avx2/map.h"

/* Rows this long are worth one more step to align their stores. */
#define LONG_ROW 512

/* `kind` and `type` are constant in every caller. */
INLINE partial begin_step(int kind, qrt_elem type, const constants *k, __m256i a, __m256i b,
                          const char *condition);
INLINE __m256i finish_step(int kind, qrt_elem type, const constants *k, partial begun);

/* A row of one repeated element is read from `spread`, without advancing. */
typedef struct source {
    const char *at;
    size_t mask;
} source;

INLINE source source_of(const qrt_plane *plane, size_t row, size_t size, __m256i *spread)
{
    const char *at = plane->data + (ptrdiff_t)row * plane->row * (ptrdiff_t)size;
    if (plane->column)
        return (source){at, SIZE_MAX};
    *spread = size == 1 ? _mm256_set1_epi8(*at) : size == 4 ? broadcast_32(at) : broadcast_64(at);
    return (source){(const char *)spread, 0};
}

INLINE size_t bytes_of(qrt_elem type)
{
    return type == QRT_I64 ? 8 : type == QRT_F32 || type == QRT_I32 ? 4 : 1;
}

INLINE partial begin_at(int kind, qrt_elem type, const constants *k, source a, source b, source c,
                        size_t i)
{
    const size_t size = bytes_of(type);
    return begin_step(kind, type, k, load_256(a.at + (i & a.mask) * size),
                      load_256(b.at + (i & b.mask) * size), c.at + (i & c.mask));
}

/* The steps at both ends overlap their neighbours. Each reads before the one before it writes,
 * since `y` may be an input. */
INLINE void walk(int kind, qrt_elem type, qrt_elem result, int inputs, const constants *k,
                 const qrt_planes *planes)
{
    const qrt_planes p = *planes;
    const size_t size = bytes_of(type), y_size = bytes_of(result), lanes = VECTOR_BYTES / size;
    const size_t last = p.columns - lanes;
    for (size_t row = 0; row < p.rows; row++) {
        __m256i spread[3];
        const source a = source_of(&p.a, row, size, &spread[0]);
        const source b = inputs > 1 ? source_of(&p.b, row, size, &spread[1]) : a;
        const source c = inputs > 2 ? source_of(&p.condition, row, 1, &spread[2]) : a;
        char *y = plane_from(p.y, row, 0, y_size).data, *to = y;
        size_t i = lanes - (last * size >= LONG_ROW ? (uintptr_t)y / y_size % lanes : 0);
        partial begun = begin_at(kind, type, k, a, b, c, 0);
        for (; i < last; i += lanes) {
            const __m256i done = finish_step(kind, type, k, begun);
            begun = begin_at(kind, type, k, a, b, c, i);
            store_bytes(to, done, lanes * y_size);
            to = y + i * y_size;
        }
        if (last) {
            const __m256i done = finish_step(kind, type, k, begun);
            begun = begin_at(kind, type, k, a, b, c, last);
            store_bytes(to, done, lanes * y_size);
        }
        store_bytes(y + last * y_size, finish_step(kind, type, k, begun), lanes * y_size);
    }
}

#endif
