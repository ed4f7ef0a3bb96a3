/* Global average pooling of small images with many channels last, as at the end of a classifier.
 * Going down a few channels at a time would touch one cache line in every page. So one column of
 * pixels is read from end to end, and the sums wait in memory. */
#include "cpu_kernels/vector/pools/pool.h"

#define TURN_BYTES (MAX_VECTORS * VECTOR_BYTES)
#define MIN_PIXEL_BYTES 1024
#define STRIP_BYTES ((size_t)8192)

static size_t pixel_bytes_of(const qrt_pool_args *a)
{
    return a->channels * qrt_elem_bits(a->type) / 8;
}

bool qrt_pools_in_strips(const qrt_pool_args *a)
{
    return a->channels_last && averages_whole_images(a) && pixel_bytes_of(a) >= MIN_PIXEL_BYTES &&
           pixel_bytes_of(a) % TURN_BYTES == 0 &&
           (int64_t)a->down.side * a->across.side <= SHORT_WINDOW;
}

/* Adds a column to the sums of one turn's channels. Floats use the first of each pair. */
INLINE void add_column(const window *w, const char *x, qrt_elem type, bool first, __m256i sums[][2])
{
    __m256i floats[MAX_VECTORS], codes[MAX_VECTORS][2];
    if (type == QRT_F32)
        average_floats(w, x, MAX_VECTORS, floats);
    else
        sum_bytes(w, x, type, MAX_VECTORS, codes);
    UNROLL
    for (size_t v = 0; v < MAX_VECTORS; v++) {
        if (type == QRT_F32)
            sums[v][0] = first ? floats[v]
                               : _mm256_castps_si256(plus(_mm256_castsi256_ps(sums[v][0]),
                                                          _mm256_castsi256_ps(floats[v])));
        for (size_t odd = 0; type != QRT_F32 && odd < 2; odd++)
            sums[v][odd] = first ? codes[v][odd] : _mm256_add_epi16(sums[v][odd], codes[v][odd]);
    }
}

INLINE void pool_strips(const qrt_pool_args *a, const char *x, char *y, qrt_elem type)
{
    const size_t bytes = pixel_bytes_of(a), width = (size_t)a->across.side;
    const int32_t count = a->down.side * a->across.side;
    window w = {(size_t)a->down.side, 1, width * bytes, .keeps_sum = true,
                .last = TURN_BYTES - VECTOR_BYTES};
    set_average(&w, a, count, (float)count);
    __m256i sums[STRIP_BYTES / VECTOR_BYTES][2];
    for (size_t start = 0; start < bytes; start += STRIP_BYTES) {
        const size_t vectors = min_size(bytes - start, STRIP_BYTES) / VECTOR_BYTES;
        for (size_t j = 0; j < width; j++)
            for (size_t v = 0; v < vectors; v += MAX_VECTORS)
                add_column(&w, x + j * bytes + start + v * VECTOR_BYTES, type, !j, sums + v);
        for (size_t v = 0; v < vectors; v++)
            store_bytes(y + start + v * VECTOR_BYTES,
                        type == QRT_F32
                            ? _mm256_castps_si256(over(_mm256_castsi256_ps(sums[v][0]), w.scale))
                            : average_of_sums(&w, sums[v], type),
                        32);
    }
}

void qrt_pool_in_strips(const qrt_pool_args *a, const char *x, char *y)
{
    assert(qrt_pools_in_strips(a));
    if (a->type == QRT_F32)
        pool_strips(a, x, y, QRT_F32);
    else if (a->type == QRT_I8)
        pool_strips(a, x, y, QRT_I8);
    else
        pool_strips(a, x, y, QRT_U8);
}
