/* Reductions along rows of floats, eight rows at a time. */
#include "cpu_kernels/vector/reductions/lines.h"
#include "cpu_kernels/vector/reductions/totals.h"

#define ROWS_AHEAD 32

/* Each row has a vector of lanes. Spare rows repeat the last one. */
typedef struct row_lanes {
    const float *rows[8];
    __m256 s[8];
} row_lanes;

INLINE row_lanes begin_rows(reduction r, const float *x, ptrdiff_t stride, size_t count)
{
    row_lanes l;
    UNROLL
    for (size_t i = 0; i < 8; i++) {
        l.rows[i] = x + (ptrdiff_t)min_size(i, count - 1) * stride;
        l.s[i] = first_total(r);
    }
    return l;
}

/* Takes `length` values from position `at` of each row. Their lanes start at the first. */
INLINE void take_run(reduction r, row_lanes *l, ptrdiff_t at, size_t length)
{
    for (; length >= 8; length -= 8, at += 8) {
        UNROLL
        for (size_t i = 0; i < 8; i++)
            l->s[i] = take_values(r, l->s[i], _mm256_loadu_ps(l->rows[i] + at));
    }
    if (!length)
        return;
    const __m256i live = first_lanes((int)length);
    const __m256 padding = _mm256_andnot_ps(FLOATS(live), first_total(r));
    UNROLL
    for (size_t i = 0; i < 8; i++)
        l->s[i] = take_values(r, l->s[i],
                              _mm256_or_ps(_mm256_maskload_ps(l->rows[i] + at, live), padding));
}

/* Joins neighbouring lanes: those of `a` fill the first two lanes of each half. */
INLINE __m256 join_pairs(reduction r, __m256 a, __m256 b)
{
    return join_totals(r, _mm256_shuffle_ps(a, b, 0x88), _mm256_shuffle_ps(a, b, 0xDD));
}

INLINE __m256 join_rows(reduction r, const __m256 *s)
{
    const __m256 first = join_pairs(r, join_pairs(r, s[0], s[1]), join_pairs(r, s[2], s[3]));
    const __m256 second = join_pairs(r, join_pairs(r, s[4], s[5]), join_pairs(r, s[6], s[7]));
    return join_totals(r, _mm256_permute2f128_ps(first, second, 0x20),
                       _mm256_permute2f128_ps(first, second, 0x31));
}

INLINE __m256 total_rows(reduction r, const float *x, size_t length, ptrdiff_t stride, size_t count)
{
    row_lanes l = begin_rows(r, x, stride, count);
    take_run(r, &l, 0, length);
    return join_rows(r, l.s);
}

/* Sums values [start, end) of rows that come in pieces. The lanes turn with each piece, so that its
 * first value finds its own lane in the first place. */
INLINE __m256 total_pieces(reduction r, const qrt_lines_args *a, const float *x, size_t count,
                           size_t start, size_t end)
{
    row_lanes l = begin_rows(r, x, a->outer_stride, count);
    size_t within = start % a->piece;
    for (ptrdiff_t at = (ptrdiff_t)(start / a->piece) * a->piece_stride, i = (ptrdiff_t)start;
         i < (ptrdiff_t)end; at += a->piece_stride, within = 0) {
        const size_t length = min_size(a->piece - within, end - (size_t)i);
        take_run(r, &l, at + (ptrdiff_t)within, length);
        i += (ptrdiff_t)length;
        const ptrdiff_t turn = (ptrdiff_t)length - (i < (ptrdiff_t)end ? 0 : i);
        const __m256i lanes = _mm256_add_epi32(lane_numbers(), _mm256_set1_epi32((int)(turn & 7)));
        UNROLL
        for (size_t row = 0; row < 8; row++)
            l.s[row] = _mm256_permutevar8x32_ps(l.s[row], lanes);
    }
    return join_rows(r, l.s);
}

/* Too few rows to fill the lanes: eight whole blocks of one stand in for them. Returns how many
 * values of each row `*all` then covers. */
INLINE size_t total_long_rows(reduction r, const qrt_lines_args *a, const float *x, size_t count,
                              __m256 *all)
{
    const size_t blocks = a->length / QRT_TOTAL_BLOCK;
    for (size_t n = 0; n < count; n++) {
        const float *row = x + (ptrdiff_t)n * a->outer_stride;
        __m256 total = first_total(r);
        for (size_t first = 0; first < blocks; first += 8) {
            const size_t some = min_size(blocks - first, 8);
            const __m256 each = total_rows(r, row + first * QRT_TOTAL_BLOCK, QRT_TOTAL_BLOCK,
                                           QRT_TOTAL_BLOCK, some);
            for (size_t i = 0; i < some; i++)
                total = join_totals(r, total, splat(LANE(each, i)));
        }
        LANE(*all, n) = LANE(total, 0);
    }
    return blocks * QRT_TOTAL_BLOCK;
}

INLINE __m256 total_blocks(reduction r, const qrt_lines_args *a, const float *x, size_t count,
                           bool in_pieces)
{
    __m256 all = first_total(r);
    size_t start = 0;
    if (!in_pieces && count < 8 && a->length / QRT_TOTAL_BLOCK > count)
        start = total_long_rows(r, a, x, count, &all);
    for (; start < a->length; start += QRT_TOTAL_BLOCK) {
        const size_t length = min_size(a->length - start, QRT_TOTAL_BLOCK);
        all = join_totals(r, all,
                          in_pieces ? total_pieces(r, a, x, count, start, start + length)
                                    : total_rows(r, x + start, length, a->outer_stride, count));
    }
    return all;
}

__m256 qrt_totals_vector(const qrt_lines_args *a, const float *x, size_t count, qrt_total total)
{
    assert(count > 0 && count <= QRT_GROUP_LINES && a->inner == 1 && !a->piece);
    return WITH_FLOAT_REDUCTION(total, total_blocks, a, x, count, false);
}

INLINE void reduce_floats(reduction r, const qrt_lines_args *shared, size_t begin, size_t end)
{
    const qrt_lines_args a = *shared;
    const uintptr_t step = (uintptr_t)a.outer_stride * sizeof(float);
    for (size_t row = begin * QRT_GROUP_LINES; begin < end; begin++, row += QRT_GROUP_LINES) {
        const float *x = (const float *)a.x + (ptrdiff_t)row * a.outer_stride;
        const size_t count = min_size(a.outer - row, QRT_GROUP_LINES);
        /* The hardware prefetcher does not follow short rows with gaps between them. */
        for (size_t i = 0; a.outer_stride > (ptrdiff_t)a.length && i < QRT_GROUP_LINES; i++)
            PREFETCH_TO_L1((uintptr_t)x + (ROWS_AHEAD + i) * step, 0);
        const __m256 all = has_lanes(r) && a.piece ? total_blocks(r, &a, x, count, true)
                                                   : total_blocks(r, &a, x, count, false);
        store_floats((float *)a.y + row, conclude(r, &a, all), QRT_F32, count);
    }
}

#define DOUBLE_SUM ((reduction){QRT_TOTAL_SUM, QRT_F64})

/* Up to four doubles, and then zeros. */
INLINE __m256 load_doubles(const double *x, ptrdiff_t count)
{
    return _mm256_maskload_ps((const float *)x, first_lanes(2 * (int)min_size((size_t)count, 4)));
}

/* The eight lanes of a block of float64 take two vectors. */
INLINE double sum_double_block(const double *x, ptrdiff_t length)
{
    __m256 low = splat(0), high = splat(0);
    for (; length >= 8; length -= 8, x += 8) {
        low = take_values(DOUBLE_SUM, low, wide_load(x));
        high = take_values(DOUBLE_SUM, high, wide_load(x + 4));
    }
    low = take_values(DOUBLE_SUM, low, load_doubles(x, length));
    if (length > 4)
        high = take_values(DOUBLE_SUM, high, load_doubles(x + 4, length - 4));
    double s[8];
    wide_store(s, low);
    wide_store(s + 4, high);
    return ((s[0] + s[1]) + (s[2] + s[3])) + ((s[4] + s[5]) + (s[6] + s[7]));
}

static void sum_double_rows(const qrt_lines_args *shared, size_t begin, size_t end)
{
    const qrt_lines_args a = *shared;
    for (size_t row = begin * QRT_GROUP_LINES; row < min_size(end * QRT_GROUP_LINES, a.outer);
         row++) {
        const double *x = (const double *)a.x + (ptrdiff_t)row * a.outer_stride;
        double all = 0;
        for (size_t at = 0; at < a.length; at += QRT_TOTAL_BLOCK)
            all += sum_double_block(x + at, (ptrdiff_t)min_size(a.length - at, QRT_TOTAL_BLOCK));
        ((double *)a.y)[row] = all;
    }
}

void qrt_reduce_rows_vector(const qrt_lines_args *a, size_t begin, size_t end)
{
    if (a->type == QRT_F32)
        WITH_FLOAT_REDUCTION(a->total, reduce_floats, a, begin, end);
    else
        sum_double_rows(a, begin, end);
}

void qrt_join_blocks_vector(const qrt_lines_args *a)
{
    const reduction r = {a->total, a->type};
    const size_t words = a->inner * element_size(r) / sizeof(float);
    for (size_t first = 0; first < words; first += 8) {
        const size_t count = min_size(words - first, 8);
        const float *x = (const float *)a->x + first;
        __m256 all = splat(0);
        for (size_t block = 0; block * QRT_TOTAL_BLOCK < a->length; block++)
            all =
                join_totals(r, all, _mm256_maskload_ps(x + block * words, first_lanes((int)count)));
        store_floats((float *)a->y + first, conclude(r, a, all), QRT_F32, count);
    }
}
