/* Reads table rows for a scan. They are transposed as they are read, so that each lane of a vector
 * belongs to one row, and no sum has to be taken across lanes. */
#ifndef QRT_CPU_KERNELS_MICROKERNELS_SCAN_ROWS_H
#define QRT_CPU_KERNELS_MICROKERNELS_SCAN_ROWS_H

#include "cpu_kernels/microkernels/scan_queries.h"

#define QUAD_BYTES ((size_t)16)

/* Lane r of words[i] is word i of the 16 bytes at `at + r * stride`. */
INLINE void load_transposed(const uint8_t *at, size_t stride, simd_int words[4])
{
    simd_int quads[4];
    UNROLL
    for (size_t i = 0; i < 4; i++) {
        const uint8_t *first = at + i * stride;
        OPAQUE(first); /* Otherwise every row gets a pointer of its own, and they spill. */
        quads[i] = simd_load_quads(first, 4 * stride);
    }
    UNROLL
    for (size_t half = 0; half < 2; half++) {
        const simd_int a = simd_zip_words(quads[0], quads[1], half);
        const simd_int b = simd_zip_words(quads[2], quads[3], half);
        words[2 * half] = simd_zip_doubles(a, b, false);
        words[2 * half + 1] = simd_zip_doubles(a, b, true);
    }
}

/* Widens the finite float16 in one half of each lane. A denormal is first read as if it were
 * normal, which is too large by 2^-14 minus itself; that spares the slow float32 denormals. */
INLINE simd_float widen_halves(simd_int words, bool high)
{
    const simd_int bits = high ? words : words << 16;
    const simd_float normal = (simd_float)(((bits & 0x7FFF0000) >> 3) + (112 << 23));
    const simd_float denormal = simd_fma(normal, simd_splat_float(2), simd_splat_float(-0x1p-14f));
    return (simd_float)((simd_int)simd_min_float(normal, denormal) | (bits & 0x80000000));
}

/* A word of a row expands to this many words of four codes, or of one float. */
INLINE size_t places_of(qrt_elem type)
{
    return (holds_codes(type) ? 8 : 32) / bits_of(type);
}

INLINE simd_int expand(simd_int words, qrt_elem type, size_t place)
{
    switch (type) {
    case QRT_U8:
        return SIMD_SIGNED_CODES ? words ^ 0x80808080 : words;
    case QRT_U4:
        return words >> (uint32_t)(4 * place) & 0x0F0F0F0F;
    case QRT_U2:
        return words >> (uint32_t)(2 * place) & 0x03030303;
    case QRT_F16:
        return (simd_int)widen_halves(words, place);
    case QRT_BF16:
        return place ? words & 0xFFFF0000 : words << 16;
    default:
        return words;
    }
}

/* The same 16 bytes of a vector's rows. What follows a row meets zeros in the query, which is
 * enough for codes. Floats are cleared, since the bytes after a table may look like NaN. */
INLINE void load_words(const qrt_scan_args *args, qrt_elem type, const uint8_t *rows, size_t byte,
                       simd_int words[4])
{
    load_transposed(rows + byte, args->stride, words);
    if (holds_codes(type) || __builtin_expect(byte + QUAD_BYTES <= args->code_bytes, 1))
        return;
    const size_t left = args->code_bytes - byte;
    UNROLL
    for (size_t i = 0; i < 4; i++)
        words[i] &= left >= 4 * i + 4 ? UINT32_MAX : left > 4 * i ? 0xFFFF : 0;
}

/* The scales of a vector's rows, and the values of their middle codes. */
INLINE void load_params(const qrt_scan_args *args, qrt_elem type, const uint8_t *rows,
                        simd_float *scales, simd_float *centres)
{
    simd_int words[4];
    simd_float biases;
    /* Each branch reads for itself, so that it leaves out the shuffles that it does not need. */
    if (args->half_params) {
        load_transposed(rows + args->code_bytes, args->stride, words);
        *scales = widen_halves(words[0], false);
        biases = widen_halves(words[0], true);
    } else {
        load_transposed(rows + args->code_bytes, args->stride, words);
        *scales = (simd_float)words[0];
        biases = (simd_float)words[1];
    }
    *centres = simd_fma(simd_splat_float((float)(1 << (bits_of(type) - 1))), *scales, biases);
}

INLINE simd_int multiply_plane(simd_int sums, simd_int expanded, simd_int query, qrt_elem type,
                               plane which)
{
    if (!holds_codes(type))
        return simd_fma_word(sums, query, expanded);
#if SIMD_HAS_BYTE_DOTS
    (void)which;
    return simd_dot_bytes(sums, expanded, query);
#else
    if (multiplies_pairs(type) && which != ROUGH_PLANE)
        return simd_dot_spread_bytes(sums, expanded, which == HIGH_PLANE, query);
    return simd_dot_small_bytes(sums, expanded, query);
#endif
}

INLINE simd_int join_planes(simd_int high, simd_int low, qrt_elem type)
{
    return (multiplies_pairs(type) ? high : high << 8) + low;
}

/* The exact sum of one row, which is read as it lies. */
INLINE int32_t sum_one_row(const qrt_scan_args *args, qrt_elem type, const coded_query *q,
                           const uint8_t *row)
{
    const size_t run_bytes = ceil_div(args->code_bytes, 64) * 64;
    const size_t plane_bytes = run_bytes * places_of(type);
    simd_int high = simd_splat(0), low = high;
    for (size_t byte = 0; byte < args->code_bytes; byte += SIMD_BYTES) {
        UNROLL
        for (size_t place = 0; place < places_of(type); place++) {
            const simd_int codes = expand(simd_load(row + byte), type, place);
            const int8_t *digits = q->planes + place * run_bytes + byte;
            high = multiply_plane(high, codes, simd_load(digits + HIGH_PLANE * plane_bytes), type,
                                  HIGH_PLANE);
            low = multiply_plane(low, codes, simd_load(digits + LOW_PLANE * plane_bytes), type,
                                 LOW_PLANE);
        }
    }
    const simd_int sums = join_planes(high, low, type);
    uint32_t sum = q->exact_start;
    for (size_t lane = 0; lane < SIMD_LANES; lane++)
        sum += sums[lane];
    return (int32_t)sum;
}

#endif
