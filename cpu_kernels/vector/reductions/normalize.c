/* softmax and layer_norm of rows. Each takes totals of eight at once, between two passes. */
#include "cpu_kernels/vector/reductions/lines.h"

typedef enum stage { EXPONENTIATE, SCALE, CENTER, SCALE_AND_SHIFT } stage;

INLINE __m256 load_some(const float *at, size_t count)
{
    return count == 8 ? _mm256_loadu_ps(at) : _mm256_maskload_ps(at, first_lanes((int)count));
}

/* `count` values from position `i` of a row. `k` is their line's constant. */
INLINE void rewrite_some(stage kind, const qrt_lines_args *a, const float *x, float *y, ptrdiff_t i,
                         size_t count, __m256 k)
{
    __m256 value = load_some(x + i, count);
    value = kind == EXPONENTIATE || kind == CENTER ? minus(value, k) : times(value, k);
    if (kind == EXPONENTIATE) {
        value = softmax_weight(value);
    } else if (kind == SCALE_AND_SHIFT) {
        value = _mm256_fmadd_ps(value, a->weight ? load_some(a->weight + i, count) : splat(1),
                                a->bias ? load_some(a->bias + i, count) : splat(0));
    }
    store_floats(y + i, value, QRT_F32, count);
}

INLINE void rewrite(stage kind, const qrt_lines_args *given, const float *x, float *y, size_t count,
                    __m256 constants)
{
    const qrt_lines_args a = *given;
    const ptrdiff_t length = (ptrdiff_t)a.length;
    for (int r = 0; r < (int)count; r++, x += length, y += length) {
        const __m256 k = _mm256_permutevar8x32_ps(constants, _mm256_set1_epi32(r));
        ptrdiff_t i = 0;
        for (; i + 8 <= length; i += 8)
            rewrite_some(kind, &a, x, y, i, 8, k);
        if (i < length)
            rewrite_some(kind, &a, x, y, i, (size_t)(length - i), k);
    }
}

void qrt_softmax_rows_vector(const qrt_lines_args *a, size_t begin, size_t end)
{
    for (line_group g = find_group(a, begin); begin < end; begin++, g = next_group(a, g)) {
        const float *x = (const float *)a->x + g.at;
        float *y = (float *)a->y + g.at;
        rewrite(EXPONENTIATE, a, x, y, g.count,
                qrt_totals_vector(a, x, g.count, QRT_TOTAL_GREATEST));
        rewrite(SCALE, a, y, y, g.count,
                over(splat(1), qrt_totals_vector(a, y, g.count, QRT_TOTAL_SUM)));
    }
}

void qrt_layer_norm_vector(const void *lines_args, size_t begin, size_t end)
{
    const qrt_lines_args *a = lines_args;
    assert(a->inner == 1 && end <= qrt_line_groups(a));
    for (line_group g = find_group(a, begin); begin < end; begin++, g = next_group(a, g)) {
        const float *x = (const float *)a->x + g.at;
        float *y = (float *)a->y + g.at;
        rewrite(CENTER, a, x, y, g.count,
                over(qrt_totals_vector(a, x, g.count, QRT_TOTAL_SUM), splat((float)a->length)));
        const __m256 variance =
            over(qrt_totals_vector(a, y, g.count, QRT_TOTAL_NORM_2), splat((float)a->length));
        rewrite(SCALE_AND_SHIFT, a, y, y, g.count,
                over(splat(1), _mm256_sqrt_ps(plus(variance, splat(a->eps)))));
    }
}
