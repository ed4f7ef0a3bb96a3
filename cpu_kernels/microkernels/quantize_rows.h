/* Quantizes the rows of a dynamic layer, each over its own range. */
#ifndef QRT_CPU_KERNELS_MICROKERNELS_QUANTIZE_ROWS_H
#define QRT_CPU_KERNELS_MICROKERNELS_QUANTIZE_ROWS_H

#include "cpu_kernels/lines.h"
#include "cpu_kernels/microkernels.h"
#include "cpu_kernels/simd/simd.h"

/* Rows are measured in groups, whose scales are then found together, one in each lane. A group has
 * about so many floats at most, so that it stays in L1 until it is quantized. */
#define GROUP_FLOATS ((size_t)4096)

typedef struct float_row {
    const float *x, *scale, *shift;
    size_t count;
} float_row;

/* Loads the floats for one vector of codes. Unless they are `whole`, zeros follow the row. */
INLINE void load_values(const float_row *row, size_t at, bool mapped, bool whole, simd_float out[4])
{
    UNROLL
    for (size_t i = 0; i < 4; i++, at += SIMD_LANES) {
        if (!whole && at >= row->count) {
            out[i] = (simd_float){0};
            continue;
        }
        out[i] = whole ? (simd_float)simd_load(row->x + at)
                       : simd_load_first(row->x + at, row->count - at);
        if (mapped)
            out[i] = simd_fma(out[i], (simd_float)simd_load(row->scale + at),
                              (simd_float)simd_load(row->shift + at));
    }
}

/* Compares bits: as signed the greatest are the positive floats, and as unsigned the negative.
 * That way a NaN cannot be lost. */
INLINE void widen_range(const simd_float values[4], simd_int *low, simd_int *high)
{
    const simd_int a = (simd_int)values[0], b = (simd_int)values[1];
    const simd_int c = (simd_int)values[2], d = (simd_int)values[3];
    *high = simd_max_signed(*high, simd_max_signed(simd_max_signed(a, b), simd_max_signed(c, d)));
    *low = simd_max_unsigned(*low,
                             simd_max_unsigned(simd_max_unsigned(a, b), simd_max_unsigned(c, d)));
}

INLINE void measure_row(const float_row *row, bool mapped, simd_int *lows, simd_int *highs)
{
    simd_int low = simd_splat(0x80000000), high = simd_splat(0);
    simd_float values[4];
    size_t at = 0;
    for (; at + SIMD_BYTES <= row->count; at += SIMD_BYTES) {
        load_values(row, at, mapped, true, values);
        widen_range(values, &low, &high);
    }
    if (at < row->count) {
        load_values(row, at, mapped, false, values);
        widen_range(values, &low, &high);
    }
    *lows = low;
    *highs = high;
}

/* Lane i becomes the greatest lane of vector i. Overwrites the vectors. */
INLINE simd_float greatest_of_each(simd_int *vectors, size_t count)
{
    UNROLL
    for (size_t lanes = SIMD_LANES; lanes > 1; lanes /= 2) {
        for (size_t i = 0; i < count; i += 2)
            vectors[i / 2] = simd_max_neighbours(vectors[i], vectors[min_size(i + 1, count - 1)]);
        count = (count + 1) / 2;
    }
    return (simd_float)vectors[0];
}

typedef struct group_codings {
    simd_float scales, inverses;
    simd_int zero_points;
} group_codings;

/* A row that is not finite has a scale of NaN, and its codes do not matter. */
INLINE group_codings qparams_of_ranges(simd_float least, simd_float greatest)
{
    const simd_float spread = greatest * (1.0f / 255) - least * (1.0f / 255);
    const simd_int finite = (simd_int)(spread < __builtin_inff());
    const simd_float scales = simd_max_float(spread, simd_splat_float(QRT_MIN_ROW_SCALE));
    const simd_float inverses = 1 / scales;
    const simd_float below = simd_min_float(-least * inverses, simd_splat_float(255));
    const simd_int nan = (simd_int)simd_splat_float(__builtin_nanf(""));
    return (group_codings){(simd_float)(((simd_int)scales & finite) | (nan & ~finite)), inverses,
                           simd_round(below) & finite};
}

INLINE void store_codes(char *to, const simd_float values[4], float inverse, int32_t zero_point)
{
    simd_int steps[4];
    UNROLL
    for (size_t i = 0; i < 4; i++)
        steps[i] = simd_round(values[i] * inverse);
    simd_store(to, simd_narrow(steps, zero_point) ^ (SIMD_SIGNED_CODES ? 0x80808080 : 0));
}

/* Quantizes one row, and prefetches the row that lies `ahead` bytes on. */
INLINE void quantize_row(const float_row *row, bool mapped, float inverse, int32_t zero_point,
                         size_t ahead, char *to)
{
    simd_float values[4];
    size_t at = 0;
    for (; at + SIMD_BYTES <= row->count; at += SIMD_BYTES) {
        UNROLL
        for (size_t line = 0; line < 4 * SIMD_BYTES; line += 64)
            PREFETCH_TO_L1((uintptr_t)(row->x + at) + ahead + line, 0);
        load_values(row, at, mapped, true, values);
        store_codes(to + at, values, inverse, zero_point);
    }
    if (at < row->count) {
        load_values(row, at, mapped, false, values);
        store_codes(to + at, values, inverse, zero_point);
    }
}

INLINE const float *row_at(const qrt_coded_rows *rows, size_t index)
{
    const qrt_dense_args *a = rows->layer;
    const size_t pixel = rows->first + index;
    return (const float *)a->x + (a->row_map ? (size_t)a->row_map[pixel] : pixel) * a->in_stride;
}

INLINE void quantize_groups(const qrt_coded_rows *rows, size_t begin, size_t end, bool mapped)
{
    const qrt_dense_args *a = rows->layer;
    const size_t pitch = qrt_coded_pitch(a), stride = a->in_stride;
    const bool makes_rows = a->hooks && a->hooks->make_rows;
    const size_t group =
        min_size(makes_rows ? QRT_GROUP_LINES : ceil_div(GROUP_FLOATS, a->inputs), SIMD_LANES);
    char *const codes = rows->memory;
    qrt_row_coding *const codings = qrt_codings_of(rows);
    float_row row = {NULL, a->input_scale, a->input_shift, a->inputs};
    for (size_t first = begin; first < end; first += group) {
        const size_t count = min_size(group, end - first);
        if (makes_rows)
            a->hooks->make_rows(a->hooks, rows->first + first, rows->first + first + count);
        simd_int lows[SIMD_LANES], highs[SIMD_LANES];
        size_t measured = 0;
        do {
            row.x = row_at(rows, first + measured);
            measure_row(&row, mapped, lows + measured, highs + measured);
        } while (++measured < count);
        const group_codings c =
            qparams_of_ranges(greatest_of_each(lows, count), greatest_of_each(highs, count));
        for (size_t r = 0; r < count; r++) {
            row.x = row_at(rows, first + r);
            codings[first + r] = (qrt_row_coding){c.scales[r], (int32_t)c.zero_points[r]};
            quantize_row(&row, mapped, c.inverses[r], (int32_t)c.zero_points[r],
                         group * stride * sizeof(float), codes + (first + r) * pitch);
        }
    }
}

static void quantize_rows(const void *coded_rows, size_t begin, size_t end)
{
    assert(is_aligned(((const qrt_coded_rows *)coded_rows)->memory, 64));
    assert(end <= ((const qrt_coded_rows *)coded_rows)->count);
    const qrt_coded_rows *rows = coded_rows;
    if (rows->layer->input_scale)
        quantize_groups(rows, begin, end, true);
    else
        quantize_groups(rows, begin, end, false);
}

#endif
