/* Reductions and running sums. */
#include "cpu_kernels/vector/elementwise/double_math.h"
#include "cpu_kernels/vector/elementwise/integer_math.h"
#include "cpu_kernels/vector/reductions/lines.h"

/* Columns are taken up to this many groups at once, and from this length row by row. */
#define WIDE_LENGTH 32
#define WIDE_GROUPS 64

/* A least value is the negated greatest of the negated values. */
typedef enum accumulation { ADDING, ADDING_SQUARES, TAKING_GREATEST } accumulation;

INLINE __m256 start_of(accumulation kind)
{
    return splat(kind == TAKING_GREATEST ? -INFINITY : 0);
}

INLINE __m256 join(accumulation kind, __m256 a, __m256 b)
{
    return kind == TAKING_GREATEST ? greater_of(b, a) : plus(a, b);
}

/* `sign` is the bit to clear in an added value, or to flip in a compared one. */
INLINE __m256 take(accumulation kind, __m256 total, __m256 x, __m256 sign)
{
    if (kind == ADDING_SQUARES)
        return _mm256_fmadd_ps(x, x, total);
    return join(kind, total, kind == ADDING ? _mm256_andnot_ps(sign, x) : _mm256_xor_ps(sign, x));
}

/* Joins neighbouring lanes: those of `a` fill the first two lanes of each half. */
INLINE __m256 join_pairs(accumulation kind, __m256 a, __m256 b)
{
    return join(kind, _mm256_shuffle_ps(a, b, 0x88), _mm256_shuffle_ps(a, b, 0xDD));
}

/* Each row has a vector of lanes. Spare rows repeat the last one. */
INLINE __m256 total_rows(accumulation kind, const float *x, size_t length, ptrdiff_t stride,
                         size_t count, __m256 sign)
{
    const float *rows[8];
    __m256 s[8];
    UNROLL
    for (size_t r = 0; r < 8; r++) {
        rows[r] = x + (ptrdiff_t)min_size(r, count - 1) * stride;
        s[r] = start_of(kind);
    }
    size_t i = 0;
    for (; i + 8 <= length; i += 8) {
        UNROLL
        for (size_t r = 0; r < 8; r++)
            s[r] = take(kind, s[r], _mm256_loadu_ps(rows[r] + i), sign);
    }
    if (i < length) {
        const __m256i live = first_lanes((int)(length - i));
        const __m256 padding = _mm256_andnot_ps(FLOATS(live), _mm256_xor_ps(start_of(kind), sign));
        UNROLL
        for (size_t r = 0; r < 8; r++)
            s[r] = take(kind, s[r], _mm256_or_ps(_mm256_maskload_ps(rows[r] + i, live), padding),
                        sign);
    }
    const __m256 first =
        join_pairs(kind, join_pairs(kind, s[0], s[1]), join_pairs(kind, s[2], s[3]));
    const __m256 second =
        join_pairs(kind, join_pairs(kind, s[4], s[5]), join_pairs(kind, s[6], s[7]));
    return join(kind, _mm256_permute2f128_ps(first, second, 0x20),
                _mm256_permute2f128_ps(first, second, 0x31));
}

INLINE __m256 join_lanes(accumulation kind, const __m256 *s, size_t step)
{
    return join(
        kind, join(kind, join(kind, s[0], s[step]), join(kind, s[2 * step], s[3 * step])),
        join(kind, join(kind, s[4 * step], s[5 * step]), join(kind, s[6 * step], s[7 * step])));
}

/* Each lane has a vector of columns. */
INLINE __m256 total_columns(accumulation kind, const float *x, size_t length, ptrdiff_t step,
                            size_t count, __m256 sign)
{
    const __m256i live = first_lanes((int)count);
    __m256 s[8];
    UNROLL
    for (size_t lane = 0; lane < 8; lane++)
        s[lane] = start_of(kind);
    size_t i = 0;
    for (; i + 8 <= length; i += 8) {
        UNROLL
        for (size_t lane = 0; lane < 8; lane++)
            s[lane] = take(kind, s[lane],
                           _mm256_maskload_ps(x + (ptrdiff_t)(i + lane) * step, live), sign);
    }
    UNROLL
    for (size_t lane = 0; lane < 7; lane++)
        if (i + lane < length)
            s[lane] = take(kind, s[lane],
                           _mm256_maskload_ps(x + (ptrdiff_t)(i + lane) * step, live), sign);
    return join_lanes(kind, s, 1);
}

/* Too few rows to fill the lanes: eight whole blocks of one stand in for them. Returns how many
 * values of each row `*all` then covers. */
INLINE size_t total_long_rows(accumulation kind, const qrt_lines_args *a, const float *x,
                              size_t count, __m256 sign, __m256 *all)
{
    const size_t blocks = a->length / QRT_TOTAL_BLOCK;
    for (size_t r = 0; r < count; r++) {
        const float *row = x + (ptrdiff_t)r * a->outer_stride;
        __m256 total = start_of(kind);
        for (size_t first = 0; first < blocks; first += 8) {
            const size_t some = min_size(blocks - first, 8);
            const __m256 each = total_rows(kind, row + first * QRT_TOTAL_BLOCK, QRT_TOTAL_BLOCK,
                                           QRT_TOTAL_BLOCK, some, sign);
            for (size_t i = 0; i < some; i++)
                total = join(kind, total, splat(LANE(each, i)));
        }
        LANE(*all, r) = LANE(total, 0);
    }
    return blocks * QRT_TOTAL_BLOCK;
}

INLINE __m256 total_blocks(accumulation kind, const qrt_lines_args *a, const float *x, size_t count,
                           __m256 sign)
{
    __m256 all = start_of(kind);
    size_t start = 0;
    if (a->inner == 1 && count < 8 && a->length / QRT_TOTAL_BLOCK > count)
        start = total_long_rows(kind, a, x, count, sign, &all);
    for (; start < a->length; start += QRT_TOTAL_BLOCK) {
        const size_t length = min_size(a->length - start, QRT_TOTAL_BLOCK);
        const float *block = x + (ptrdiff_t)start * a->step;
        all = join(kind, all,
                   a->inner == 1 ? total_rows(kind, block, length, a->outer_stride, count, sign)
                                 : total_columns(kind, block, length, a->step, count, sign));
    }
    return all;
}

INLINE __m256 sign_for(qrt_total total)
{
    return splat(total == QRT_TOTAL_NORM_1 || total == QRT_TOTAL_LEAST ? -0.0f : 0.0f);
}

INLINE __m256 conclude(const qrt_lines_args *a, __m256 all)
{
    const qrt_total total = a->total;
    if (a->is_partial)
        return all;
    if (total >= QRT_TOTAL_GREATEST)
        return plus(_mm256_xor_ps(all, sign_for(total)), splat(0));
    if (total == QRT_TOTAL_NORM_2)
        return _mm256_sqrt_ps(all);
    return total == QRT_TOTAL_MEAN ? over(all, splat((float)a->length)) : all;
}

__m256 qrt_totals_vector(const qrt_lines_args *a, const float *x, size_t count, qrt_total total)
{
    assert(count > 0 && count <= QRT_GROUP_LINES);
    if (total == QRT_TOTAL_NORM_2)
        return total_blocks(ADDING_SQUARES, a, x, count, splat(0));
    if (total >= QRT_TOTAL_GREATEST)
        return total_blocks(TAKING_GREATEST, a, x, count, sign_for(total));
    return total_blocks(ADDING, a, x, count, sign_for(total));
}

/* Several rows for each load and store of the totals. */
INLINE void take_rows(accumulation kind, __m256 *totals, size_t groups, const float *x,
                      ptrdiff_t rows, ptrdiff_t step, __m256 sign)
{
    for (size_t g = 0; g < groups; g++) {
        __m256 total = totals[g];
        UNROLL
        for (ptrdiff_t r = 0; r < rows; r++)
            total = take(kind, total, _mm256_loadu_ps(x + r * step + 8 * g), sign);
        totals[g] = total;
    }
}

/* Reduces `groups` whole groups of columns. Their lanes lie in memory, so that long runs of each
 * row are read in order. */
INLINE void total_wide(accumulation kind, const qrt_lines_args *a, const float *x, size_t groups,
                       __m256 sign, __m256 *all)
{
    if (a->length < WIDE_LENGTH) {
        for (size_t g = 0; g < groups; g++)
            all[g] = join(kind, start_of(kind),
                          total_columns(kind, x + 8 * g, a->length, a->step, 8, sign));
        return;
    }
    __m256 s[8][WIDE_GROUPS];
    for (size_t g = 0; g < groups; g++)
        all[g] = start_of(kind);
    for (size_t start = 0; start < a->length; start += QRT_TOTAL_BLOCK) {
        const size_t end = min_size(a->length, start + QRT_TOTAL_BLOCK);
        for (size_t lane = 0; lane < 8; lane++)
            for (size_t g = 0; g < groups; g++)
                s[lane][g] = start_of(kind);
        size_t i = start;
        for (; i + 32 <= end; i += 32)
            for (size_t lane = 0; lane < 8; lane++)
                take_rows(kind, s[lane], groups, x + (ptrdiff_t)(i + lane) * a->step, 4,
                          8 * a->step, sign);
        for (; i < end; i++)
            take_rows(kind, s[i % 8], groups, x + (ptrdiff_t)i * a->step, 1, 0, sign);
        for (size_t g = 0; g < groups; g++)
            all[g] = join(kind, all[g], join_lanes(kind, &s[0][g], WIDE_GROUPS));
    }
}

static void reduce_wide(const qrt_lines_args *a, const float *x, float *y, size_t groups)
{
    __m256 all[WIDE_GROUPS];
    if (a->total == QRT_TOTAL_NORM_2)
        total_wide(ADDING_SQUARES, a, x, groups, splat(0), all);
    else if (a->total >= QRT_TOTAL_GREATEST)
        total_wide(TAKING_GREATEST, a, x, groups, sign_for(a->total), all);
    else
        total_wide(ADDING, a, x, groups, sign_for(a->total), all);
    for (size_t g = 0; g < groups; g++)
        _mm256_storeu_ps(y + 8 * g, conclude(a, all[g]));
}

INLINE __m256i add_any(__m256i a, __m256i b, qrt_elem type)
{
    if (type == QRT_F64)
        return ON_DOUBLES(add, a, b);
    return type == QRT_F32 ? BITS(plus(FLOATS(a), FLOATS(b))) : add_integers(a, b, type);
}

/* Adds down `bytes` of columns, at most a vector. Every sum is stored at `y`. */
INLINE void add_down(const char *x, char *y, size_t length, ptrdiff_t step, size_t bytes,
                     qrt_elem type)
{
    const __m256i live = first_lanes((int)bytes / 4);
    __m256i sum = _mm256_setzero_si256();
    _Pragma("GCC unroll 2") for (ptrdiff_t i = 0; i < (ptrdiff_t)length; i++)
    {
        sum = add_any(sum, _mm256_maskload_epi32((const int *)(x + i * step), live), type);
        store_bytes(y + i * step, sum, bytes);
    }
}

void qrt_reduce_vector(const void *lines_args, size_t begin, size_t end)
{
    const qrt_lines_args *a = lines_args;
    if (a->type != QRT_F32) {
        qrt_reduce_plainly_vector(a, begin, end);
        return;
    }
    for (line_group g = find_group(a, begin); begin < end; begin++, g = next_group(a, g)) {
        const size_t groups =
            a->inner > 1 ? min_size(min_size((a->inner - g.in_side) / 8, end - begin), WIDE_GROUPS)
                         : 0;
        if (groups >= WIDE_GROUPS / 8) {
            reduce_wide(a, (const float *)a->x + g.at, (float *)a->y + g.number, groups);
            begin += groups - 1;
            g.count = 8 * groups;
        } else {
            const __m256 all = qrt_totals_vector(a, (const float *)a->x + g.at, g.count, a->total);
            store_floats((float *)a->y + g.number, conclude(a, all), QRT_F32, g.count);
        }
    }
}

void qrt_join_blocks_vector(const qrt_lines_args *a)
{
    const accumulation kind = a->total >= QRT_TOTAL_GREATEST ? TAKING_GREATEST : ADDING;
    for (size_t first = 0; first < a->inner; first += 8) {
        const size_t count = min_size(a->inner - first, 8);
        const float *x = (const float *)a->x + first;
        __m256 all = start_of(kind);
        for (size_t block = 0; block * QRT_TOTAL_BLOCK < a->length; block++)
            all =
                join(kind, all, _mm256_maskload_ps(x + block * a->inner, first_lanes((int)count)));
        store_floats((float *)a->y + first, conclude(a, all), QRT_F32, count);
    }
}

/* Each sum needs the one before it, so a row has no use for vectors. */
INLINE void run_along(const char *x, char *y, size_t length, qrt_elem type)
{
    float value = 0;
    double widened = 0;
    uint64_t whole = 0;
    _Pragma("GCC unroll 4") for (size_t i = 0; i < length; i++)
    {
        if (type == QRT_F32)
            ((float *)y)[i] = value += ((const float *)x)[i];
        else if (type == QRT_F64)
            ((double *)y)[i] = widened += ((const double *)x)[i];
        else if (type == QRT_I32)
            ((uint32_t *)y)[i] = (uint32_t)(whole += ((const uint32_t *)x)[i]);
        else
            ((uint64_t *)y)[i] = whole += ((const uint64_t *)x)[i];
    }
}

/* Float rows take turns, which hides the latency of each one's additions. */
INLINE void run_along_four(const float *x, float *y, size_t length)
{
    float values[4] = {0};
    for (size_t i = 0; i < length; i++) {
        UNROLL
        for (size_t r = 0; r < 4; r++)
            y[r * length + i] = values[r] += x[r * length + i];
    }
}

INLINE void cumsum(const qrt_lines_args *a, line_group g, qrt_elem type)
{
    const size_t size = qrt_elem_bits(type) / 8, row = a->length * size;
    const char *x = (const char *)a->x + (size_t)g.at * size;
    char *y = (char *)a->y + (size_t)g.at * size;
    size_t r = 0;
    for (; type == QRT_F32 && a->inner == 1 && r + 4 <= g.count; r += 4)
        run_along_four((const float *)(x + r * row), (float *)(y + r * row), a->length);
    for (; a->inner == 1 && r < g.count; r++)
        run_along(x + r * row, y + r * row, a->length, type);
    for (size_t at = 0; a->inner > 1 && at < g.count * size; at += 32)
        add_down(x + at, y + at, a->length, a->step * (ptrdiff_t)size,
                 min_size(g.count * size - at, 32), type);
}

void qrt_cumsum_vector(const void *lines_args, size_t begin, size_t end)
{
    const qrt_lines_args *a = lines_args;
    for (line_group g = find_group(a, begin); begin < end; begin++, g = next_group(a, g))
        if (a->type == QRT_F32)
            cumsum(a, g, QRT_F32);
        else if (a->type == QRT_F64)
            cumsum(a, g, QRT_F64);
        else if (a->type == QRT_I32)
            cumsum(a, g, QRT_I32);
        else
            cumsum(a, g, QRT_I64);
}
