/* The software-pipelined loop of the elementwise kernels. A step takes a vector of each input. It
 * has two stages, which overlap those of its neighbours, since arithmetic is often a long chain of
 * latencies. The including file first defines the types `constants` and `partial`, and then the
 * stages. */
#ifndef QRT_CPU_KERNELS_VECTOR_ELEMENTWISE_MAP_WALK_H
#define QRT_CPU_KERNELS_VECTOR_ELEMENTWISE_MAP_WALK_H

#include "cpu_kernels/vector/elementwise/map.h"

/* Rows this long are worth one more step to align their stores. */
#define LONG_ROW 512

/* `kind` and `type` are constant in every caller. */
INLINE partial begin_step(int kind, qrt_elem type, const constants *k, __m256i a, __m256i b,
                          const char *condition);
INLINE __m256i finish_step(int kind, qrt_elem type, const constants *k, partial begun);

/* An input row. A broadcast one is read from a vector of copies, with a mask of 0 so that it never
 * advances. */
typedef struct source {
    const char *at;
    size_t mask;
} source;

INLINE size_t mask_of(const qrt_plane *plane)
{
    size_t mask = plane->column ? SIZE_MAX : 0;
    OPAQUE(mask); /* Otherwise the loops are copied for each case. */
    return mask;
}

INLINE source source_of(const char *at, size_t mask, size_t size, __m256i *spread)
{
    if (mask)
        return (source){at, mask};
    *spread = size == 1 ? _mm256_set1_epi8(*at) : size == 4 ? broadcast_32(at) : broadcast_64(at);
    return (source){(const char *)spread, mask};
}

INLINE size_t bytes_of(qrt_elem type)
{
    return type == QRT_I64 || type == QRT_F64 ? 8 : type == QRT_F32 || type == QRT_I32 ? 4 : 1;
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
    assert(planes->columns * bytes_of(type) >= VECTOR_BYTES && planes->y.column == 1);
    const size_t size = bytes_of(type), y_size = bytes_of(result), lanes = VECTOR_BYTES / size;
    const size_t last = planes->columns - lanes,
                 misalignment = last * size >= LONG_ROW ? lanes - 1 : 0;
    const size_t masks[] = {mask_of(&planes->a), inputs > 1 ? mask_of(&planes->b) : 0,
                            inputs > 2 ? mask_of(&planes->condition) : 0};
    const ptrdiff_t steps[] = {planes->a.row * (ptrdiff_t)size, planes->b.row * (ptrdiff_t)size,
                               planes->condition.row, planes->y.row * (ptrdiff_t)y_size};
    char *const starts[] = {planes->a.data, planes->b.data, planes->condition.data, planes->y.data};
    for (ptrdiff_t row = 0, rows = (ptrdiff_t)planes->rows; row < rows; row++) {
        __m256i spread[3];
        const source a = source_of(starts[0] + row * steps[0], masks[0], size, &spread[0]);
        const source b =
            inputs > 1 ? source_of(starts[1] + row * steps[1], masks[1], size, &spread[1]) : a;
        const source c =
            inputs > 2 ? source_of(starts[2] + row * steps[2], masks[2], 1, &spread[2]) : a;
        char *y = starts[3] + row * steps[3], *to = y;
        size_t i = lanes - ((uintptr_t)y / y_size & misalignment);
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
