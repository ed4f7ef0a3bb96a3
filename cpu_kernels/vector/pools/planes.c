/* Separable pooling of NCHW floats, with vectors along the rows: first down the columns, then
 * across. A band is the run of output rows that goes through both passes together. */
#include "cpu_kernels/vector/pools/pool.h"

#define LANES ((size_t)8)
/* Floats in the buffer between the two passes. */
#define BAND_FLOATS ((size_t)2048)

bool qrt_pools_along_rows(const qrt_pool_args *a)
{
    const qrt_windows *w = &a->across;
    if (a->type != QRT_F32 || a->channels_last)
        return false;
    if (!w->kernel)
        return averages_whole_images(a);
    const int32_t reach = (w->count - 1) * w->stride + (w->kernel - 1) * w->dilation + 1;
    const bool one_divisor = !a->exclude_padding || !w->padding;
    return w->stride <= 2 && w->count >= (int32_t)LANES && w->side >= (int32_t)LANES &&
           reach <= w->side + 2 * w->padding && one_divisor;
}

static size_t padded_width(const qrt_pool_args *a)
{
    return (size_t)a->across.side + 2 * (size_t)a->across.padding;
}

size_t qrt_pool_along_rows_scratch(const qrt_pool_args *a)
{
    return averages_whole_images(a) ? 0 : (BAND_FLOATS + padded_width(a)) * sizeof(float);
}

/* Eight planes at a time. Their column sums are transposed, so that they add up in order. */
static void average_whole_planes(const qrt_pool_args *a, const float *x, float *y, size_t planes)
{
    const size_t width = (size_t)a->across.side, pixels = (size_t)a->down.side * width;
    for (size_t first = 0; first < planes; first += LANES) {
        const size_t count = min_size(LANES, planes - first);
        __m256 total = _mm256_setzero_ps();
        for (size_t left = 0; left < width; left += LANES) {
            const __m256i inside = first_lanes((int)min_size(width - left, LANES));
            __m256i sums[LANES] = {0};
            for (size_t at = first * pixels + left; at < (first + 1) * pixels; at += width) {
                UNROLL
                for (size_t p = 0; p < LANES; p++)
                    sums[p] = _mm256_castps_si256(
                        plus(_mm256_castsi256_ps(sums[p]),
                             _mm256_maskload_ps(x + at + min_size(p, count - 1) * pixels, inside)));
            }
            UNROLL
            for (size_t round = 0; round < 4; round++)
                interleave(sums + round / 2 * 4, 4, sizeof(float));
            UNROLL
            for (size_t j = 0; j < 4; j++)
                total = plus(total, _mm256_castsi256_ps(
                                        _mm256_permute2x128_si256(sums[j], sums[4 + j], 0x20)));
            UNROLL
            for (size_t j = 0; j < 4; j++)
                total = plus(total, _mm256_castsi256_ps(
                                        _mm256_permute2x128_si256(sums[j], sums[4 + j], 0x31)));
        }
        store_floats(y + first, over(total, _mm256_set1_ps((float)pixels)), QRT_F32, count);
    }
}

/* Reduces each of `count` windows, which start `stride` floats apart. */
INLINE void sweep(window w, const float *x, float *y, size_t count, size_t stride, bool average,
                  bool divides)
{
    w.lanes = stride == 2 ? EVERY_OTHER : ADJACENT;
    w.keeps_sum = !divides;
    const size_t last = count - LANES;
    for (size_t j = 0; j < last; j += LANES)
        pool_vectors(&w, (const char *)(x + j * stride), (char *)(y + j), QRT_F32, average, 1);
    pool_vectors(&w, (const char *)(x + last * stride), (char *)(y + last), QRT_F32, average, 1);
}

INLINE void sweep_down(const qrt_pool_args *a, const float *x, float *y, size_t rows, bool average)
{
    const size_t side = (size_t)a->across.side,
                 step = (size_t)a->down.dilation * side * sizeof(float);
    if (rows == 2)
        sweep((window){2, 1, .row_step = step}, x, y, side, 1, average, false);
    else if (rows == 3)
        sweep((window){3, 1, .row_step = step}, x, y, side, 1, average, false);
    else
        sweep((window){rows, 1, .row_step = step}, x, y, side, 1, average, false);
}

INLINE void sweep_across(const qrt_pool_args *a, const float *x, float *y, float divisor,
                         size_t stride, bool average)
{
    const size_t count = (size_t)a->across.count, kernel = (size_t)a->across.kernel;
    const size_t step = (size_t)a->across.dilation * sizeof(float);
    const __m256 scale = _mm256_set1_ps(divisor);
    if (kernel == 2)
        sweep((window){1, 2, .column_step = step, .scale = scale}, x, y, count, stride, average,
              true);
    else if (kernel == 3)
        sweep((window){1, 3, .column_step = step, .scale = scale}, x, y, count, stride, average,
              true);
    else
        sweep((window){1, kernel, .column_step = step, .scale = scale}, x, y, count, stride,
              average, true);
}

/* `band` has `height` padded rows. The padding changes no result: sums start from +0 anyway. */
INLINE void pool_plane(const qrt_pool_args *a, const float *x, float *y, size_t first, size_t end,
                       float *band, size_t height, bool average)
{
    const size_t width = padded_width(a), kernel = (size_t)a->across.kernel;
    for (; first < end; first += height) {
        const size_t count = min_size(height, end - first);
        float divisors[BAND_FLOATS / LANES + 1];
        for (size_t i = 0; i < count; i++) {
            const taps rows = taps_of(&a->down, first + i);
            divisors[i] = average ? divisor_of(a, rows, (taps){0, kernel, kernel}) : 1;
            sweep_down(a, x + rows.first * (size_t)a->across.side,
                       band + i * width + a->across.padding, rows.count, average);
        }
        for (size_t i = 0; i < count; i++, y += a->across.count) {
            if (a->across.stride == 2)
                sweep_across(a, band + i * width, y, divisors[i], 2, average);
            else
                sweep_across(a, band + i * width, y, divisors[i], 1, average);
        }
    }
}

void qrt_pool_along_rows(const qrt_pool_args *args, const float *x, float *y, size_t planes,
                         size_t first, size_t count, float *scratch)
{
    assert(qrt_pools_along_rows(args));
    const qrt_pool_args a = *args; /* Stores cannot change a copy, so it stays in registers. */
    if (averages_whole_images(&a)) {
        average_whole_planes(args, x, y, planes);
        return;
    }
    const size_t width = padded_width(&a), height = min_size(BAND_FLOATS / width + 1, count);
    for (size_t row = 0; row < height; row++)
        for (size_t j = 0; j < (size_t)a.across.padding; j++)
            scratch[row * width + j] = scratch[(row + 1) * width - 1 - j] =
                a.average ? 0 : -INFINITY;
    for (size_t plane = 0; plane < planes; plane++) {
        const float *from = x + plane * (size_t)a.down.side * (size_t)a.across.side;
        float *to = y + plane * (size_t)a.down.count * (size_t)a.across.count;
        if (a.average)
            pool_plane(&a, from, to, first, first + count, scratch, height, true);
        else
            pool_plane(&a, from, to, first, first + count, scratch, height, false);
    }
}
