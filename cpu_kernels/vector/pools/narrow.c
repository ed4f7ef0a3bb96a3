/* Adaptive averages of floats with too few channels last to fill half a vector. Whole rows are
 * added as they lie, and then the sums of each window's columns. */
#include "cpu_kernels/vector/pools/pool.h"

#define LANES ((size_t)8)
#define TURN_ROWS ((size_t)4)

bool qrt_pools_narrow_pixels(const qrt_pool_args *a)
{
    return a->type == QRT_F32 && a->average && !a->across.kernel && a->channels_last &&
           a->channels < LANES / 2;
}

size_t qrt_pool_narrow_pixels_scratch(const qrt_pool_args *a)
{
    return ((size_t)a->across.side * a->channels + LANES) * sizeof(float);
}

INLINE void add_rows(float *sums, const float *x, size_t length, size_t rows)
{
    const __m256i rest = first_lanes((int)(length % LANES));
    for (size_t at = 0; at < length; at += LANES) {
        __m256 sum = _mm256_loadu_ps(sums + at);
        UNROLL
        for (size_t i = 0; i < rows; i++)
            sum = plus(sum, at + LANES <= length ? _mm256_loadu_ps(x + i * length + at)
                                                 : _mm256_maskload_ps(x + i * length + at, rest));
        _mm256_storeu_ps(sums + at, sum);
    }
}

void qrt_pool_narrow_pixels(const qrt_pool_args *a, const float *x, float *y, size_t first,
                            size_t count, float *sums)
{
    assert(qrt_pools_narrow_pixels(a));
    const size_t channels = a->channels, length = (size_t)a->across.side * channels;
    for (size_t row = first; row < first + count; row++) {
        const taps rows = taps_of(&a->down, row);
        memset(sums, 0, qrt_pool_narrow_pixels_scratch(a));
        size_t i = 0;
        for (; i + TURN_ROWS <= rows.count; i += TURN_ROWS)
            add_rows(sums, x + (rows.first + i) * length, length, TURN_ROWS);
        for (; i < rows.count; i++)
            add_rows(sums, x + (rows.first + i) * length, length, 1);
        for (size_t column = 0; column < (size_t)a->across.count; column++, y += channels) {
            const taps columns = taps_of(&a->across, column);
            __m128 total = _mm_setzero_ps();
            for (size_t j = columns.first; j < columns.first + columns.count; j++)
                total += _mm_loadu_ps(sums + j * channels);
            total /= _mm_set1_ps(divisor_of(a, rows, columns));
            store_floats(y, _mm256_zextps128_ps256(total), QRT_F32, channels);
        }
    }
}
