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

/* A float64 sum adds its values in turn, so rows fill the lanes. Spare ones repeat the last. */
static void sum_double_rows(const qrt_lines_args *a, line_group g)
{
    const double *rows[QRT_GROUP_LINES];
    for (size_t r = 0; r < QRT_GROUP_LINES; r++)
        rows[r] =
            (const double *)a->x + g.at + (ptrdiff_t)min_size(r, g.count - 1) * a->outer_stride;
    __m256i lanes[2] = {_mm256_setzero_si256(), _mm256_setzero_si256()};
    size_t i = 0;
    for (; i + 2 <= a->length; i += 2) {
        UNROLL
        for (size_t v = 0; v < 2; v++) {
            const double *const *four = rows + 4 * v;
            const __m256i even = _mm256_set_m128i(load_128(four[2] + i), load_128(four[0] + i));
            const __m256i odd = _mm256_set_m128i(load_128(four[3] + i), load_128(four[1] + i));
            lanes[v] = ON_DOUBLES(add, lanes[v], _mm256_unpacklo_epi64(even, odd));
            lanes[v] = ON_DOUBLES(add, lanes[v], _mm256_unpackhi_epi64(even, odd));
        }
    }
    double sums[QRT_GROUP_LINES];
    memcpy(sums, lanes, sizeof sums);
    for (size_t r = 0; r < g.count; r++)
        ((double *)a->y)[g.number + r] = i < a->length ? sums[r] + rows[r][i] : sums[r];
}

void qrt_reduce_rows_vector(const qrt_lines_args *a, size_t begin, size_t end)
{
    if (a->type == QRT_F32)
        WITH_FLOAT_REDUCTION(a->total, reduce_floats, a, begin, end);
    else
        for (; begin < end; begin++)
            sum_double_rows(a, find_group(a, begin));
}

void qrt_join_blocks_vector(const qrt_lines_args *a)
{
    for (size_t first = 0; first < a->inner; first += 8) {
        const size_t count = min_size(a->inner - first, 8);
        const float *x = (const float *)a->x + first;
        __m256 all = splat(0);
        for (size_t block = 0; block * QRT_TOTAL_BLOCK < a->length; block++)
            all = plus(all, _mm256_maskload_ps(x + block * a->inner, first_lanes((int)count)));
        store_floats((float *)a->y + first, conclude((reduction){a->total, QRT_F32}, a, all),
                     QRT_F32, count);
    }
}
