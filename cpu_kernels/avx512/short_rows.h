/* Quantizes rows of a dynamic layer that are only a few vectors long. The loops over a row are
 * unrolled, and neighbouring rows share their vectors of codes. */
#ifndef QRT_CPU_KERNELS_AVX512_SHORT_ROWS_H
#define QRT_CPU_KERNELS_AVX512_SHORT_ROWS_H

#include "cpu_kernels/microkernels/quantize_rows.h"

#define MAX_SHORT_VECTORS ((size_t)8)

/* The floats of SIMD_LANES rows after their scale and shift. Zeros fill each row's last vector. */
typedef struct short_rows {
    simd_float values[SIMD_LANES * MAX_SHORT_VECTORS];
    float inverses[SIMD_LANES];
    uint32_t zero_points[SIMD_LANES];
} short_rows;

/* Lane i becomes the greatest lane of vector i, as unsigned. */
INLINE simd_float greatest_of_sixteen(simd_int *vectors)
{
    UNROLL
    for (size_t i = 0; i + 1 < SIMD_LANES; i++)
        vectors[SIMD_LANES + i] = simd_max_neighbours(vectors[2 * i], vectors[2 * i + 1]);
    return (simd_float)vectors[2 * SIMD_LANES - 2];
}

/* The last of `count` rows stands in for any that are missing. */
INLINE group_codings measure_short_rows(const qrt_dense_args *a, const float *x, size_t count,
                                        size_t vectors, bool mapped, simd_float *values)
{
    const size_t stride = a->in_stride, tail = (a->inputs - 1) % SIMD_LANES + 1;
    simd_float scales[MAX_SHORT_VECTORS] = {0}, shifts[MAX_SHORT_VECTORS] = {0};
    UNROLL
    for (size_t v = 0; v < vectors; v++)
        if (mapped) {
            scales[v] = (simd_float)simd_load(a->input_scale + v * SIMD_LANES);
            shifts[v] = (simd_float)simd_load(a->input_shift + v * SIMD_LANES);
        }
    simd_int lows[2 * SIMD_LANES], highs[2 * SIMD_LANES];
    for (size_t r = 0; r < SIMD_LANES; r++) {
        const float *row = x + min_size(r, count - 1) * stride;
        simd_int low = simd_splat(0x80000000), high = simd_splat(0);
        UNROLL
        for (size_t v = 0; v < vectors; v++, row += SIMD_LANES) {
            PREFETCH_TO_L1((uintptr_t)row + SIMD_LANES * stride * sizeof(float), 0);
            simd_float value =
                v + 1 < vectors ? (simd_float)simd_load(row) : simd_load_first(row, tail);
            if (mapped)
                value = simd_fma(value, scales[v], shifts[v]);
            *values++ = value;
            low = simd_max_unsigned(low, (simd_int)value);
            high = simd_max_signed(high, (simd_int)value);
        }
        lows[r] = low;
        highs[r] = high;
    }
    return qparams_of_ranges(greatest_of_sixteen(lows), greatest_of_sixteen(highs));
}

INLINE void measure_short_group(const qrt_dense_args *a, const float *x, size_t count,
                                size_t vectors, short_rows *rows, qrt_row_coding *codings)
{
    const group_codings c = a->input_scale
                                ? measure_short_rows(a, x, count, vectors, true, rows->values)
                                : measure_short_rows(a, x, count, vectors, false, rows->values);
    const simd_int pairs = {0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7, 23};
    for (uint32_t half = 0; half < 2; half++)
        simd_store(codings + (size_t)8 * half,
                   (simd_int)_mm512_permutex2var_epi32(
                       (__m512i)c.scales, (__m512i)(pairs + 8 * half), (__m512i)c.zero_points));
    simd_store(rows->inverses, (simd_int)c.inverses);
    simd_store(rows->zero_points, c.zero_points);
}

INLINE void quantize_short_group(const short_rows *from, size_t vectors, char *codes)
{
    for (size_t r = 0; r < SIMD_LANES; r += 4) {
        simd_int steps[4];
        UNROLL
        for (size_t i = 0; i < 4 * vectors; i++) {
            const size_t row = r + i / vectors;
            steps[i % 4] = simd_round(from->values[r * vectors + i] * from->inverses[row]) +
                           from->zero_points[row];
            if (i % 4 == 3)
                simd_store(codes + (r * vectors + i - 3) * SIMD_LANES, simd_narrow(steps, 0));
        }
    }
}

/* A group's qparams end a long chain of latencies, so it is quantized after the next is measured.
 */
INLINE void quantize_short_as(const qrt_coded_rows *rows, size_t vectors, qrt_row_coding *codings)
{
    short_rows groups[2];
    for (size_t r = 0, i = 0; r < rows->count + SIMD_LANES; r += SIMD_LANES, i ^= 1) {
        if (r < rows->count)
            measure_short_group(rows->layer, row_at(rows, r), rows->count - r, vectors, &groups[i],
                                codings + r);
        if (r)
            quantize_short_group(&groups[i ^ 1], vectors,
                                 (char *)rows->memory + (r - SIMD_LANES) * vectors * SIMD_LANES);
    }
}

/* Each row of codes takes a whole number of SIMD_LANES bytes. Writes a multiple of SIMD_LANES rows.
 */
static void quantize_short_rows(const qrt_coded_rows *rows, qrt_row_coding *codings)
{
    const size_t vectors = ceil_div(rows->layer->inputs, SIMD_LANES);
    UNROLL
    for (size_t each = 1; each <= MAX_SHORT_VECTORS; each++)
        if (each == vectors)
            quantize_short_as(rows, each, codings);
}

#endif
