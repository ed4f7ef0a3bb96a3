/* One window of a pooling op, for a few vectors of adjacent channels. */
#ifndef QRT_CPU_KERNELS_VECTOR_POOLS_STEPS_H
#define QRT_CPU_KERNELS_VECTOR_POOLS_STEPS_H

#include "cpu_kernels/vector/layout/planes.h"

#include <math.h>

#define MAX_VECTORS 4
/* This many codes, less their zero point, sum in int16. Twice as many raw codes sum in uint16. */
#define SHORT_WINDOW 128

/* What a vector holds: 32 adjacent bytes, two runs of 16, or every other one of 15 floats with the
 * middle pairs swapped. */
typedef enum lane_order { ADJACENT, HALVES, EVERY_OTHER } lane_order;

/* Steps are in bytes. */
typedef struct window {
    size_t rows, columns, row_step, column_step;
    lane_order lanes;       /* A constant in every caller. */
    bool keeps_sum;         /* Likewise: floats are not divided yet. */
    size_t last;            /* Where the last of several vectors starts, or the second half. */
    __m256 scale;           /* Floats: the divisor. Codes: the requantization multiplier. */
    __m256i excess;         /* What the zero points add to a sum of unsigned codes. */
    __m256i out_zero_point; /* As int16. */
} window;

INLINE size_t offset_of(const window *w, size_t v, size_t vectors)
{
    return v && v == vectors - 1 ? w->last : VECTOR_BYTES * v;
}

INLINE __m256i tap(const window *w, const char *x, size_t row, size_t column, size_t v,
                   size_t vectors)
{
    const char *at = x + row * w->row_step + column * w->column_step + offset_of(w, v, vectors);
    if (w->lanes == EVERY_OTHER)
        return _mm256_castps_si256(_mm256_shuffle_ps(
            load_floats(at, QRT_F32), load_floats(at + 7 * sizeof(float), QRT_F32), 0xD8));
    return w->lanes == HALVES ? load_halves(at, at + w->last) : load_256(at);
}

INLINE void greatest(const window *w, const char *x, qrt_elem type, size_t vectors, __m256i *out)
{
    __m256 nans[MAX_VECTORS];
    UNROLL
    for (size_t v = 0; v < vectors; v++) {
        nans[v] = _mm256_setzero_ps();
        out[v] = type == QRT_F32 ? _mm256_castps_si256(_mm256_set1_ps(-INFINITY))
                                 : _mm256_set1_epi8(type == QRT_I8 ? INT8_MIN : 0);
    }
    for (size_t i = 0; i < w->rows; i++)
        for (size_t j = 0; j < w->columns; j++) {
            UNROLL
            for (size_t v = 0; v < vectors; v++) {
                const __m256i bytes = tap(w, x, i, j, v, vectors);
                const __m256 value = _mm256_castsi256_ps(bytes);
                if (type == QRT_F32) {
                    out[v] = _mm256_castps_si256(_mm256_max_ps(value, _mm256_castsi256_ps(out[v])));
                    nans[v] = _mm256_cmp_ps(value, nans[v], _CMP_UNORD_Q); /* All ones is a NaN. */
                } else {
                    out[v] = at_least(out[v], bytes, type);
                }
            }
        }
    UNROLL
    for (size_t v = 0; type == QRT_F32 && v < vectors; v++) /* Adding +0 makes any zero positive. */
        out[v] = _mm256_castps_si256(
            _mm256_or_ps(plus(_mm256_castsi256_ps(out[v]), _mm256_setzero_ps()), nans[v]));
}

INLINE void average_floats(const window *w, const char *x, size_t vectors, __m256i *out)
{
    __m256 sums[MAX_VECTORS] = {0}, column[MAX_VECTORS];
    for (size_t j = 0; j < w->columns; j++) {
        UNROLL
        for (size_t v = 0; v < vectors; v++)
            column[v] = _mm256_castsi256_ps(tap(w, x, 0, j, v, vectors));
        for (size_t i = 1; i < w->rows; i++) {
            UNROLL
            for (size_t v = 0; v < vectors; v++)
                column[v] = plus(column[v], _mm256_castsi256_ps(tap(w, x, i, j, v, vectors)));
        }
        UNROLL
        for (size_t v = 0; v < vectors; v++)
            sums[v] = plus(sums[v], column[v]);
    }
    UNROLL
    for (size_t v = 0; v < vectors; v++)
        out[v] = _mm256_castps_si256(w->keeps_sum ? sums[v] : over(sums[v], w->scale));
}

/* Sums the even and the odd bytes as 16-bit words. Adding whole words gives the even ones, once
 * the odd ones are taken out. */
INLINE void sum_bytes(const window *w, const char *x, qrt_elem type, size_t vectors,
                      __m256i sums[][2])
{
    UNROLL
    for (size_t v = 0; v < vectors; v++)
        sums[v][0] = sums[v][1] = _mm256_setzero_si256();
    for (size_t i = 0; i < w->rows; i++)
        for (size_t j = 0; j < w->columns; j++) {
            UNROLL
            for (size_t v = 0; v < vectors; v++) {
                const __m256i bytes = flip_if_signed(tap(w, x, i, j, v, vectors), type);
                sums[v][0] = _mm256_add_epi16(sums[v][0], bytes);
                sums[v][1] = _mm256_add_epi16(sums[v][1], _mm256_srli_epi16(bytes, 8));
            }
        }
    UNROLL
    for (size_t v = 0; v < vectors; v++)
        sums[v][0] = _mm256_sub_epi16(sums[v][0], _mm256_slli_epi16(sums[v][1], 8));
}

/* Vector k holds the sums, less zero points, for byte k of each 32-bit lane. */
INLINE __m256i requantize(const window *w, const __m256i steps[4], qrt_elem type)
{
    __m256i rounded[4], words[2];
    UNROLL
    for (size_t k = 0; k < 4; k++)
        rounded[k] = _mm256_cvtps_epi32(times(_mm256_cvtepi32_ps(steps[k]), w->scale));
    UNROLL
    for (size_t h = 0; h < 2; h++)
        words[h] = _mm256_adds_epi16(_mm256_packs_epi32(rounded[2 * h], rounded[2 * h + 1]),
                                     w->out_zero_point);
    const __m128i order = _mm_setr_epi8(0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15);
    return _mm256_shuffle_epi8(saturate_bytes(words[0], words[1], type),
                               _mm256_broadcastsi128_si256(order));
}

INLINE __m256i average_of_sums(const window *w, const __m256i sums[2], qrt_elem type)
{
    __m256i steps[4];
    UNROLL
    for (size_t odd = 0; odd < 2; odd++) {
        const __m256i words = _mm256_sub_epi16(sums[odd], w->excess);
        steps[odd] = _mm256_madd_epi16(words, _mm256_set1_epi32(1));
        steps[2 + odd] = _mm256_srai_epi32(words, 16);
    }
    return requantize(w, steps, type);
}

INLINE void average_few_codes(const window *w, const char *x, qrt_elem type, size_t vectors,
                              __m256i *out)
{
    __m256i sums[MAX_VECTORS][2];
    sum_bytes(w, x, type, vectors, sums);
    UNROLL
    for (size_t v = 0; v < vectors; v++)
        out[v] = average_of_sums(w, sums[v], type);
}

INLINE void average_many_codes(const window *w, const char *x, qrt_elem type, size_t vectors,
                               __m256i *out)
{
    __m256i steps[MAX_VECTORS][4], sums[MAX_VECTORS][2];
    for (size_t k = 0; k < 4 * vectors; k++)
        steps[k / 4][k % 4] = _mm256_sub_epi32(_mm256_setzero_si256(), w->excess);
    const size_t width = min_size(w->columns, 2 * SHORT_WINDOW), height = 2 * SHORT_WINDOW / width;
    for (size_t i = 0; i < w->rows; i += height)
        for (size_t j = 0; j < w->columns; j += width) {
            window part = *w;
            part.rows = min_size(height, w->rows - i);
            part.columns = min_size(width, w->columns - j);
            sum_bytes(&part, x + i * w->row_step + j * w->column_step, type, vectors, sums);
            UNROLL
            for (size_t k = 0; k < 4 * vectors; k++) {
                const __m256i words = sums[k / 4][k % 2];
                steps[k / 4][k % 4] =
                    _mm256_add_epi32(steps[k / 4][k % 4],
                                     k % 4 < 2 ? _mm256_and_si256(words, _mm256_set1_epi32(0xFFFF))
                                               : _mm256_srli_epi32(words, 16));
            }
        }
    for (size_t v = 0; v < vectors; v++)
        out[v] = requantize(w, steps[v], type);
}

INLINE void pool_vectors(const window *w, const char *x, char *y, qrt_elem type, bool average,
                         size_t vectors)
{
    __m256i out[MAX_VECTORS];
    if (!average)
        greatest(w, x, type, vectors, out);
    else if (type == QRT_F32)
        average_floats(w, x, vectors, out);
    else if (w->rows * w->columns <= SHORT_WINDOW)
        average_few_codes(w, x, type, vectors, out);
    else
        average_many_codes(w, x, type, vectors, out);
    if (w->lanes == HALVES) {
        _mm256_storeu2_m128i((__m128i_u *)(y + w->last), (__m128i_u *)y, out[0]);
        return;
    }
    UNROLL
    for (size_t v = 0; v < vectors; v++)
        store_bytes(y + offset_of(w, v, vectors),
                    w->lanes == EVERY_OTHER ? _mm256_permute4x64_epi64(out[v], 0xD8) : out[v], 32);
}

#endif
