/* The loops of reductions and softmax that gain from any vector width: those down columns, and
 * those along rows whose result does not depend on the order. Sizes here are in bytes. */
#ifndef QRT_CPU_KERNELS_VECTOR_REDUCTIONS_WIDE_LINES_H
#define QRT_CPU_KERNELS_VECTOR_REDUCTIONS_WIDE_LINES_H

#include "cpu_kernels/vector/reductions/totals.h"

#define WIDE_BYTES sizeof(wide)
/* Columns of this length or more are read a strip of each row at a time, as memory prefers. */
#define STRIP_LENGTH 16
#define STRIP_BYTES ((size_t)2048)
#define STRIP_VECTORS (STRIP_BYTES / WIDE_BYTES)
/* Shorter rows of float32 go eight at a time, which shares the work of joining their lanes. */
#define LONG_ROW_VALUES 128
/* A softmax copies the columns that it works on, since their rows may all fall in one cache set. */
#define HELD_VECTORS (32768 / WIDE_BYTES)

/* The first `bytes` of a vector, and then zeros. A whole one needs no mask. */
INLINE wide load_part(const char *at, size_t bytes)
{
    return __builtin_constant_p(bytes) && bytes == WIDE_BYTES
               ? wide_load(at)
               : wide_load_first((const float *)at, bytes / sizeof(float));
}

INLINE void store_part(char *at, wide value, size_t bytes)
{
    wide_store_first((float *)at, value, bytes / sizeof(float));
}

/* Reduces one vector of columns, or its first `bytes`. */
INLINE wide total_columns(reduction r, const char *x, size_t length, ptrdiff_t step, size_t bytes)
{
    wide all = first_total(r);
    if (!has_lanes(r)) {
        for (size_t i = 0; i < length; i++, x += step)
            all = take_values(r, all, load_part(x, bytes));
        return all;
    }
    for (size_t start = 0; start < length; start += QRT_TOTAL_BLOCK) {
        size_t left = min_size(length - start, QRT_TOTAL_BLOCK);
        wide s[8];
        UNROLL
        for (size_t lane = 0; lane < 8; lane++)
            s[lane] = splat(0);
        for (; left >= 8; left -= 8) {
            UNROLL
            for (size_t lane = 0; lane < 8; lane++, x += step)
                s[lane] = take_values(r, s[lane], load_part(x, bytes));
        }
        UNROLL
        for (size_t lane = 0; lane < 7; lane++)
            if (lane < left)
                s[lane] = take_values(r, s[lane], load_part(x + (ptrdiff_t)lane * step, bytes));
        all = join_totals(r, all, join_lanes(r, s, 1));
    }
    return all;
}

/* Where vector `v` of a strip starts. The last one overlaps its neighbour. */
INLINE size_t vector_at(size_t v, size_t bytes)
{
    return min_size(v * WIDE_BYTES, bytes - WIDE_BYTES);
}

/* Several rows for each load and store of the totals. */
INLINE void take_rows(reduction r, wide *totals, size_t bytes, const char *x, ptrdiff_t rows,
                      ptrdiff_t step)
{
    for (size_t v = 0; v * WIDE_BYTES < bytes; v++) {
        wide total = totals[v];
        UNROLL
        for (ptrdiff_t i = 0; i < rows; i++)
            total = take_values(r, total, wide_load(x + i * step + vector_at(v, bytes)));
        totals[v] = total;
    }
}

INLINE void reduce_strip(reduction r, const qrt_lines_args *a, const char *x, char *y, size_t bytes)
{
    const size_t lanes = has_lanes(r) ? 8 : 1, block = has_lanes(r) ? QRT_TOTAL_BLOCK : a->length;
    const size_t vectors = ceil_div(bytes, WIDE_BYTES);
    const ptrdiff_t step = a->step * (ptrdiff_t)element_size(r);
    wide all[STRIP_VECTORS], s[8][STRIP_VECTORS];
    for (size_t v = 0; v < vectors; v++)
        all[v] = first_total(r);
    for (size_t i = 0; i < a->length;) {
        const size_t end = min_size(a->length, i + block);
        for (size_t lane = 0; lane < lanes; lane++)
            for (size_t v = 0; v < vectors; v++)
                s[lane][v] = first_total(r);
        for (; i + 4 * lanes <= end; i += 4 * lanes)
            for (size_t lane = 0; lane < lanes; lane++)
                take_rows(r, s[lane], bytes, x + (ptrdiff_t)(i + lane) * step, 4,
                          (ptrdiff_t)lanes * step);
        for (; i < end; i++)
            take_rows(r, s[i % lanes], bytes, x + (ptrdiff_t)i * step, 1, 0);
        for (size_t v = 0; v < vectors; v++)
            all[v] = has_lanes(r) ? join_totals(r, all[v], join_lanes(r, &s[0][v], STRIP_VECTORS))
                                  : s[0][v];
    }
    for (size_t v = 0; v < vectors; v++)
        wide_store(y + vector_at(v, bytes), conclude(r, a, all[v]));
}

INLINE void reduce_columns(reduction r, const qrt_lines_args *a, const char *x, char *y,
                           size_t bytes)
{
    const ptrdiff_t step = a->step * (ptrdiff_t)element_size(r);
    size_t at = 0;
    while (a->length >= STRIP_LENGTH && bytes - at > 2 * WIDE_BYTES) {
        /* Strips of equal width leave no narrow one at the end. */
        const size_t even = (bytes - at) / ceil_div(bytes - at, STRIP_BYTES);
        const size_t width = min_size(ceil_div(even, WIDE_BYTES) * WIDE_BYTES, bytes - at);
        reduce_strip(r, a, x + at, y + at, width);
        at += width;
    }
    for (; at + WIDE_BYTES <= bytes; at += WIDE_BYTES)
        wide_store(y + at, conclude(r, a, total_columns(r, x + at, a->length, step, WIDE_BYTES)));
    if (at < bytes)
        store_part(y + at, conclude(r, a, total_columns(r, x + at, a->length, step, bytes - at)),
                   bytes - at);
}

/* Neighbouring columns of one matrix: the elements from `at` in x, and the lines from `number`. */
typedef struct column_run {
    ptrdiff_t at;
    size_t number, count;
    size_t column, groups_left;
} column_run;

INLINE column_run run_from(const qrt_lines_args *a, ptrdiff_t at, size_t number, size_t column,
                           size_t groups)
{
    const size_t count = min_size(a->inner - column, groups * QRT_GROUP_LINES);
    return (column_run){at, number, count, column, groups - ceil_div(count, QRT_GROUP_LINES)};
}

INLINE column_run first_run(const qrt_lines_args *a, size_t begin, size_t end)
{
    const size_t across = ceil_div(a->inner, QRT_GROUP_LINES), matrix = begin / across;
    const size_t column = begin % across * QRT_GROUP_LINES;
    return run_from(a, (ptrdiff_t)matrix * a->outer_stride + (ptrdiff_t)column,
                    matrix * a->inner + column, column, end - begin);
}

/* After the last run, the count is 0. */
INLINE column_run next_run(const qrt_lines_args *a, column_run run)
{
    return run_from(a, run.at - (ptrdiff_t)run.column + a->outer_stride, run.number + run.count, 0,
                    run.groups_left);
}

/* The result is in the first element. */
INLINE wide total_row(reduction r, const char *x, size_t bytes)
{
    const size_t whole = bytes / WIDE_BYTES * WIDE_BYTES;
    wide s[4] = {first_total(r), first_total(r), first_total(r), first_total(r)};
    size_t at = 0;
    for (; at + 4 * WIDE_BYTES <= whole; at += 4 * WIDE_BYTES) {
        UNROLL
        for (size_t v = 0; v < 4; v++)
            s[v] = take_values(r, s[v], wide_load(x + at + v * WIDE_BYTES));
    }
    wide all = wide_blend_first(load_part(x + whole, bytes - whole), first_total(r),
                                (bytes - whole) / sizeof(float));
    for (; at < whole; at += WIDE_BYTES)
        all = take_values(r, all, wide_load(x + at));
    if (whole >= 4 * WIDE_BYTES)
        all = join_totals(r, join_totals(r, join_totals(r, s[0], s[1]), join_totals(r, s[2], s[3])),
                          all);
    UNROLL
    for (size_t apart = WIDE_BYTES / 2; apart >= element_size(r); apart /= 2)
        all = join_totals(r, all, wide_exchange(all, (int)(apart / sizeof(float))));
    return all;
}

INLINE void reduce_as(reduction r, const qrt_lines_args *shared, size_t begin, size_t end)
{
    const qrt_lines_args a = *shared;
    const size_t size = element_size(r), last = min_size(end * QRT_GROUP_LINES, a.outer);
    const char *x = a.x;
    char *y = a.y;
    if (a.inner > 1) {
        for (column_run run = first_run(&a, begin, end); run.count; run = next_run(&a, run))
            reduce_columns(r, &a, x + run.at * (ptrdiff_t)size, y + run.number * size,
                           run.count * size);
    } else if (qrt_ignores_order(r.total, r.type)) {
        for (size_t row = begin * QRT_GROUP_LINES; row < last; row++) {
            const wide all = conclude(
                r, &a, total_row(r, x + (ptrdiff_t)(row * size) * a.outer_stride, a.length * size));
            memcpy(y + row * size, &all, size);
        }
    }
}

INLINE void reduce_lines(const qrt_lines_args *a, size_t begin, size_t end)
{
    if (a->inner == 1 && (!qrt_ignores_order(a->total, a->type) ||
                          (a->type == QRT_F32 && a->length < LONG_ROW_VALUES)))
        qrt_reduce_rows_vector(a, begin, end);
    else if (a->type == QRT_F32)
        WITH_FLOAT_REDUCTION(a->total, reduce_as, a, begin, end);
    else if (a->type == QRT_F64)
        WITH_REDUCTION(a->total, QRT_F64, reduce_as, a, begin, end);
    else if (a->type == QRT_I32)
        WITH_REDUCTION(a->total, QRT_I32, reduce_as, a, begin, end);
    else
        WITH_REDUCTION(a->total, QRT_I64, reduce_as, a, begin, end);
}

/* Writes the exponentials of one vector of columns, and returns what scales them to a sum of 1. */
INLINE wide exponentiate_columns(const char *x, char *y, size_t length, size_t step, size_t bytes)
{
    const wide greatest =
        total_columns((reduction){QRT_TOTAL_GREATEST, QRT_F32}, x, length, (ptrdiff_t)step, bytes);
    for (size_t i = 0; i < length; i++)
        store_part(y + i * step,
                   softmax_weight(WIDE(sub_ps)(load_part(x + i * step, bytes), greatest)), bytes);
    return WIDE(div_ps)(splat(1), total_columns((reduction){QRT_TOTAL_SUM, QRT_F32}, y, length,
                                                (ptrdiff_t)step, bytes));
}

/* For columns too long to copy. */
static void softmax_in_place(const char *x, char *y, size_t length, size_t step, size_t bytes)
{
    const wide scale = exponentiate_columns(x, y, length, step, bytes);
    for (size_t i = 0; i < length; i++, y += step)
        store_part(y, WIDE(mul_ps)(load_part(y, bytes), scale), bytes);
}

static void softmax_strip(const char *x, char *y, size_t length, size_t step, size_t bytes)
{
    wide held[HELD_VECTORS], scales[STRIP_VECTORS];
    const size_t last = (bytes - 1) / WIDE_BYTES, rest = bytes - last * WIDE_BYTES;
    for (size_t i = 0; i < length; i++, x += step) {
        for (size_t v = 0; v < last; v++)
            held[v * length + i] = wide_load(x + v * WIDE_BYTES);
        held[last * length + i] = load_part(x + last * WIDE_BYTES, rest);
    }
    for (size_t v = 0; v <= last; v++) {
        char *column = (char *)(held + v * length);
        scales[v] = exponentiate_columns(column, column, length, WIDE_BYTES, WIDE_BYTES);
    }
    for (size_t i = 0; i < length; i++, y += step) {
        for (size_t v = 0; v < last; v++)
            wide_store(y + v * WIDE_BYTES, WIDE(mul_ps)(held[v * length + i], scales[v]));
        store_part(y + last * WIDE_BYTES, WIDE(mul_ps)(held[last * length + i], scales[last]),
                   rest);
    }
}

INLINE void softmax_lines(const qrt_lines_args *a, size_t begin, size_t end)
{
    if (a->inner == 1) {
        qrt_softmax_rows_vector(a, begin, end);
        return;
    }
    const size_t vectors = min_size(HELD_VECTORS / a->length, STRIP_VECTORS);
    const size_t width = max_size(vectors, 1) * WIDE_LANES, step = (size_t)a->step * sizeof(float);
    for (column_run run = first_run(a, begin, end); run.count; run = next_run(a, run))
        for (size_t at = 0; at < run.count; at += width)
            (vectors ? softmax_strip
                     : softmax_in_place)((const char *)((const float *)a->x + run.at + at),
                                         (char *)((float *)a->y + run.at + at), a->length, step,
                                         min_size(run.count - at, width) * sizeof(float));
}

#endif
