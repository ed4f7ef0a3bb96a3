/* Where the windows of a pooling op lie. */
#ifndef QRT_CPU_KERNELS_VECTOR_POOLS_POOL_H
#define QRT_CPU_KERNELS_VECTOR_POOLS_POOL_H

#include "cpu_kernels/vector/pools/steps.h"

/* The taps of one window that lie in the image, and its length with the padding. */
typedef struct taps {
    size_t first, count, padded;
} taps;

INLINE taps taps_of(const qrt_windows *w, size_t index)
{
    const size_t side = (size_t)w->side, count = (size_t)w->count;
    if (!w->kernel) {
        const size_t first = index * side / count;
        const size_t length = ((index + 1) * side + count - 1) / count - first;
        return (taps){first, length, length};
    }
    const int32_t begin = (int32_t)index * w->stride - w->padding, step = w->dilation;
    const size_t padded = min_size((size_t)w->kernel, (size_t)(w->side + w->padding - begin));
    int32_t first = begin, last = begin + (w->kernel - 1) * step;
    if (step == 1) {
        first = first < 0 ? 0 : first;
        return (taps){(size_t)first, min_size((size_t)last + 1, side) - (size_t)first, padded};
    }
    first += first < 0 ? (step - 1 - first) / step * step : 0;
    last = last < w->side ? last : w->side - 1;
    return first > last ? (taps){0}
                        : (taps){(size_t)first, (size_t)((last - first) / step) + 1, padded};
}

INLINE float divisor_of(const qrt_pool_args *a, taps rows, taps columns)
{
    const size_t size =
        a->exclude_padding ? rows.count * columns.count : rows.padded * columns.padded;
    return (float)(a->divisor ? a->divisor : (int32_t)size);
}

/* Sets the constants that average windows of `count` values. */
INLINE void set_average(window *w, const qrt_pool_args *a, int32_t count, float divisor)
{
    w->scale = _mm256_set1_ps(divisor);
    if (a->type != QRT_F32) {
        const int32_t excess = count * (a->in_zero_point + (a->type == QRT_I8 ? 128 : 0));
        w->scale = _mm256_set1_ps(a->factor / divisor);
        w->excess =
            count <= SHORT_WINDOW ? _mm256_set1_epi16((short)excess) : _mm256_set1_epi32(excess);
        w->out_zero_point = _mm256_set1_epi16((short)a->out_zero_point);
    }
}

INLINE bool averages_whole_images(const qrt_pool_args *a)
{
    return a->average && !a->across.kernel && a->across.count == 1 && a->down.count == 1;
}

/* For averages of whole images with many channels last. */
bool qrt_pools_in_strips(const qrt_pool_args *a);
void qrt_pool_in_strips(const qrt_pool_args *a, const char *x, char *y);

/* For adaptive averages of floats with up to three channels last. `y` points to row `first`. */
bool qrt_pools_narrow_pixels(const qrt_pool_args *a);
size_t qrt_pool_narrow_pixels_scratch(const qrt_pool_args *a);
void qrt_pool_narrow_pixels(const qrt_pool_args *a, const float *x, float *y, size_t first,
                            size_t count, float *sums);

bool qrt_pools_along_rows(const qrt_pool_args *a);
size_t qrt_pool_along_rows_scratch(const qrt_pool_args *a);

/* Makes `count` rows from row `first` in each plane. `y` points to the first of them. */
void qrt_pool_along_rows(const qrt_pool_args *a, const float *x, float *y, size_t planes,
                         size_t first, size_t count, float *scratch);

#endif
