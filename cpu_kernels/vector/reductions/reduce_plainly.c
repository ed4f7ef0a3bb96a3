/* Sums and extremes of integers and float64, which have no blocks. A float64 sum adds its values in
 * turn, and the others do not depend on the order. `total` and `type` are constant in each caller.
 */
#include "cpu_kernels/vector/elementwise/double_math.h"
#include "cpu_kernels/vector/elementwise/integer_math.h"
#include "cpu_kernels/vector/reductions/lines.h"

INLINE __m256i start_of(qrt_total total, qrt_elem type)
{
    const bool least = total == QRT_TOTAL_LEAST;
    if (total == QRT_TOTAL_SUM)
        return _mm256_setzero_si256();
    if (type == QRT_F64)
        return splat_double(least ? INFINITY : -INFINITY);
    return type == QRT_I64 ? _mm256_set1_epi64x(least ? INT64_MAX : INT64_MIN)
                           : _mm256_set1_epi32(least ? INT32_MAX : INT32_MIN);
}

INLINE __m256i join(qrt_total total, qrt_elem type, __m256i all, __m256i x)
{
    const bool least = total == QRT_TOTAL_LEAST;
    if (total == QRT_TOTAL_SUM)
        return type == QRT_F64 ? ON_DOUBLES(add, all, x) : add_integers(all, x, type);
    return type == QRT_F64 ? extreme_double(least, all, x) : extreme_integer(least, all, x, type);
}

/* A zero becomes +0. */
INLINE void store_totals(char *y, __m256i all, size_t bytes, qrt_elem type)
{
    store_bytes(y, type == QRT_F64 ? ON_DOUBLES(add, all, _mm256_setzero_si256()) : all, bytes);
}

/* The result is in the first lane. */
INLINE __m256i reduce_row(qrt_total total, qrt_elem type, const char *x, size_t bytes)
{
    const __m256i start = start_of(total, type), live = first_lanes((int)(bytes % 32 / 4));
    const size_t whole = bytes / 32 * 32;
    __m256i all =
        _mm256_blendv_epi8(start, _mm256_maskload_epi32((const int *)(x + whole), live), live);
    __m256i other = start;
    size_t at = 0;
    for (; at + 64 <= whole; at += 64) {
        all = join(total, type, all, load_256(x + at));
        other = join(total, type, other, load_256(x + at + 32));
    }
    all = join(total, type, all, at < whole ? join(total, type, other, load_256(x + at)) : other);
    all = join(total, type, all, _mm256_permute4x64_epi64(all, 0x4E));
    all = join(total, type, all, _mm256_permute4x64_epi64(all, 0xB1));
    return type == QRT_I32 ? join(total, type, all, _mm256_srli_epi64(all, 32)) : all;
}

/* The rows take turns, which hides the latency of each one's additions. Spare ones repeat the last.
 */
static void sum_double_rows(const qrt_lines_args *a, line_group g)
{
    const double *rows[QRT_GROUP_LINES];
    double sums[QRT_GROUP_LINES] = {0};
    for (size_t r = 0; r < QRT_GROUP_LINES; r++)
        rows[r] =
            (const double *)a->x + g.at + (ptrdiff_t)min_size(r, g.count - 1) * a->outer_stride;
    for (size_t i = 0; i < a->length; i++) {
        UNROLL
        for (size_t r = 0; r < QRT_GROUP_LINES; r++)
            sums[r] += rows[r][i];
    }
    memcpy((double *)a->y + g.number, sums, g.count * sizeof *sums);
}

INLINE void reduce_group(qrt_total total, qrt_elem type, const qrt_lines_args *a, line_group g)
{
    const size_t size = type == QRT_I32 ? 4 : 8;
    const char *x = (const char *)a->x + g.at * (ptrdiff_t)size;
    char *y = (char *)a->y + g.number * size;
    if (a->inner == 1 && total == QRT_TOTAL_SUM && type == QRT_F64) {
        sum_double_rows(a, g);
        return;
    }
    for (size_t r = 0; a->inner == 1 && r < g.count; r++) {
        const char *row = x + (ptrdiff_t)(r * size) * a->outer_stride;
        store_totals(y + r * size, reduce_row(total, type, row, a->length * size), size, type);
    }
    for (size_t at = 0; a->inner > 1 && at < g.count * size; at += 32) {
        const size_t bytes = min_size(g.count * size - at, 32);
        const __m256i live = first_lanes((int)bytes / 4);
        const ptrdiff_t step = a->step * (ptrdiff_t)size;
        __m256i all = start_of(total, type);
        for (ptrdiff_t i = 0; i < (ptrdiff_t)a->length; i++)
            all = join(total, type, all,
                       _mm256_maskload_epi32((const int *)(x + at + i * step), live));
        store_totals(y + at, all, bytes, type);
    }
}

INLINE void reduce_as(qrt_elem type, const qrt_lines_args *a, size_t begin, size_t end)
{
    for (line_group g = find_group(a, begin); begin < end; begin++, g = next_group(a, g))
        if (a->total == QRT_TOTAL_SUM)
            reduce_group(QRT_TOTAL_SUM, type, a, g);
        else if (a->total == QRT_TOTAL_LEAST)
            reduce_group(QRT_TOTAL_LEAST, type, a, g);
        else
            reduce_group(QRT_TOTAL_GREATEST, type, a, g);
}

void qrt_reduce_plainly_vector(const qrt_lines_args *a, size_t begin, size_t end)
{
    if (a->type == QRT_I32)
        reduce_as(QRT_I32, a, begin, end);
    else if (a->type == QRT_I64)
        reduce_as(QRT_I64, a, begin, end);
    else
        reduce_as(QRT_F64, a, begin, end);
}
