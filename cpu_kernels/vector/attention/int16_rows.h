/* Rounds the rows of queries, keys and values to int16, and lays them out in words of two codes,
 * for products of pairs. A row's unit is the power of two that one step of its codes stands for. */
#ifndef QRT_CPU_KERNELS_VECTOR_ATTENTION_INT16_ROWS_H
#define QRT_CPU_KERNELS_VECTOR_ATTENTION_INT16_ROWS_H

#include "cpu_kernels/attention.h"
#include "cpu_kernels/vector/elementwise/activations.h"

/* Adding this rounds to an integer, and leaves that in the low bits. */
#define ROUNDER 0x1.8p23f

/* The word of the low 16 bits of two lanes. */
INLINE wide pair_up(wide low, wide high)
{
    return WIDE(or_ps)(WIDE(and_ps)(low, wide_of_word(0xFFFF)), wide_shift_left(high, 16));
}

typedef struct float_row {
    const float *x;
    size_t count;
    bool is_whole; /* No vector is cut short. It is a constant wherever it is true. */
} float_row;

/* A row with gaps is first copied to `spare`. */
INLINE float_row row_of(const float *x, ptrdiff_t step, size_t count, bool is_whole, float *spare)
{
    if (is_whole || step == 1)
        return (float_row){x, count, is_whole};
    for (size_t i = 0; i < count; i++)
        spare[i] = x[(ptrdiff_t)i * step];
    return (float_row){spare, count, false};
}

/* Zeros follow the row. */
INLINE wide load_from(float_row row, size_t at)
{
    if (row.is_whole)
        return wide_load(row.x + at);
    return at < row.count ? wide_load_first(row.x + at, row.count - at) : splat(0);
}

/* Stores the row's unit, and gives its reciprocal. Magnitudes are compared as integers, so that a
 * NaN cannot be lost. */
INLINE wide measure_row(float_row row, int bits, float *unit)
{
    wide top = splat(QRT_LEAST_ROW_BINADE);
    for (size_t at = 0; at < row.count; at += WIDE_LANES)
        top = WIDE_BITS(max_epi32, top, WIDE(and_ps)(load_from(row, at), splat(INFINITY)));
    UNROLL
    for (int distance = WIDE_LANES / 2; distance; distance /= 2)
        top = WIDE_BITS(max_epi32, top, wide_exchange(top, distance));
    const wide step = WIDE_BITS(sub_epi32, top, wide_of_word((uint32_t)(bits - 1) << 23));
    *unit = wide_first(WIDE(fmadd_ps)(top, splat(0), step)); /* NaN if the row is not finite. */
    return WIDE_BITS(sub_epi32, splat(0x1p127f), step);
}

INLINE wide round_from(float_row row, size_t at, wide inverse)
{
    return WIDE(fmadd_ps)(load_from(row, at), inverse, splat(ROUNDER));
}

/* A query's or a key's word i holds its columns i and i + half. Whole vectors are stored. */
INLINE void round_along(float_row row, int bits, float *words, float *unit)
{
    const wide inverse = measure_row(row, bits, unit);
    const size_t half = ceil_div(row.count, 2);
    const float_row front = {row.x, half, row.is_whole};
    for (size_t at = 0; at < half; at += WIDE_LANES)
        wide_store(words + at,
                   pair_up(round_from(front, at, inverse), round_from(row, half + at, inverse)));
}

/* A word holds one column of the values of two neighbouring keys. The columns are cut into strips
 * of `strip`, each of which lies as [pair][column] for all `pairs`. */
INLINE void round_across(float_row even, float_row odd, size_t pair, size_t pairs, size_t strip,
                         float *words, float units[2])
{
    const wide of_even = measure_row(even, QRT_VALUE_BITS, units);
    const wide of_odd = measure_row(odd, QRT_VALUE_BITS, units + 1);
    for (size_t first = 0; first < even.count; first += strip) {
        const size_t width = min_size(ceil_div(even.count - first, WIDE_LANES) * WIDE_LANES, strip);
        float *to = words + first * pairs + pair * width;
        for (size_t at = 0; at < width; at += WIDE_LANES)
            wide_store(to + at, pair_up(round_from(even, first + at, of_even),
                                        round_from(odd, first + at, of_odd)));
    }
}

#endif
