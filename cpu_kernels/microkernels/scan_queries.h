/* Codes the queries of a scan.
 *
 * A query's 16-bit integers are split into two planes of int8 digits, so that byte dot products
 * give their exact sums. A third plane holds the integers rounded to one digit. A search multiplies
 * by that plane alone, which bounds each score from above, and computes the few rows exactly whose
 * bound could make them one of the best. The bound differs among instruction sets; no result does.
 *
 * Where a byte of the table holds several codes, a plane has one run of digits for each place in
 * the byte, so that the codes need only be shifted and masked. */
#ifndef QRT_CPU_KERNELS_MICROKERNELS_SCAN_QUERIES_H
#define QRT_CPU_KERNELS_MICROKERNELS_SCAN_QUERIES_H

#include "cpu_kernels/scan.h"
#include "cpu_kernels/simd/simd.h"

#include <math.h>

/* A float query has only the first. */
typedef enum plane { ROUGH_PLANE, HIGH_PLANE, LOW_PLANE } plane;

typedef struct coded_query {
    float step, unit;
    float sum;   /* Of its integers, times `unit`. */
    float floor; /* A row whose score before the step is at most this is not wanted. */
    /* Sums start here. That takes the middle code off, and gives the rough sums their margin. */
    uint32_t exact_start, rough_start;
    _Alignas(64) int8_t planes[];
} coded_query;

/* Without byte dot products, two products of a byte and a digit must fit int16. Rough digits are
 * then half as fine, and the two exact planes hold the odd and the even integers whole. */
INLINE bool multiplies_pairs(qrt_elem type)
{
    return !SIMD_HAS_BYTE_DOTS && type == QRT_U8;
}

INLINE size_t bits_of(qrt_elem type)
{
    return type == QRT_F32 ? 32 : type == QRT_U8 ? 8 : type == QRT_U4 ? 4 : type == QRT_U2 ? 2 : 16;
}

INLINE bool holds_codes(qrt_elem type)
{
    return bits_of(type) <= 8;
}

INLINE coded_query *coded_query_at(const qrt_scan_args *args, size_t query_bytes, size_t query)
{
    return (coded_query *)((char *)args->memory + query * query_bytes);
}

/* NaN if the query is not finite. */
static float largest_magnitude(const float *x, size_t dim)
{
    uint32_t most = 27 << 23; /* 2^-100 */
    for (size_t j = 0; j < dim; j++) {
        uint32_t bits;
        memcpy(&bits, x + j, sizeof bits);
        most = (uint32_t)max_size(most, bits & INT32_MAX);
    }
    float largest;
    memcpy(&largest, &most, sizeof largest);
    return isfinite(largest) ? largest : NAN;
}

static void quantize_query(const qrt_scan_args *args, const float *x, coded_query *q)
{
    const size_t bits = bits_of(args->type), places = 8 / bits;
    const size_t plane_bytes = qrt_scan_plane_bytes(args), run_bytes = plane_bytes / places;
    const bool pairs = multiplies_pairs(args->type);
    int shift = 8;
    while ((uint64_t)args->dim * 127 << (shift + bits - 1) > INT32_MAX)
        shift--;
    const float largest = largest_magnitude(x, args->dim), inverse = (127 << shift) / largest;
    const int rough_shift = shift + pairs, rough_step = 1 << rough_shift;
    int32_t sum = 0, rough_sum = 0, rough_error = 0;
    for (size_t place = 0; place < places && !isnan(largest); place++)
        for (size_t j = place, at = place * run_bytes; j < args->dim; j += places, at++) {
            const int16_t value = (int16_t)rintf(x[j] * inverse);
            const int rough = (value + rough_step / 2) >> rough_shift;
            const int error = value - rough * rough_step;
            sum += value;
            rough_sum += rough;
            rough_error += error < 0 ? -error : error;
            q->planes[at] = (int8_t)rough;
            if (pairs) {
                memcpy(q->planes + (LOW_PLANE - j % 2) * plane_bytes + j / 2 * 2, &value, 2);
            } else {
                q->planes[HIGH_PLANE * plane_bytes + at] = (int8_t)((value + 128) >> 8);
                q->planes[LOW_PLANE * plane_bytes + at] = (int8_t)value;
            }
        }
    const uint32_t middle = 1u << (bits - 1);
    const uint32_t offset = SIMD_SIGNED_CODES && bits == 8 ? 0 : middle;
    q->step = largest / 127;
    q->unit = 1.0f / (1 << shift);
    q->sum = (float)sum * q->unit;
    q->exact_start = -offset * (uint32_t)sum;
    q->rough_start = (uint32_t)ceil_div((size_t)middle * (size_t)rough_error, (size_t)rough_step) -
                     offset * (uint32_t)rough_sum;
}

static void start_scan(const qrt_scan_args *args)
{
    const size_t query_bytes = qrt_scan_query_bytes(args);
    const size_t padded = ceil_div(args->query_count, QRT_SCAN_QUERIES) * QRT_SCAN_QUERIES;
    memset(args->memory, 0, padded * query_bytes);
    for (size_t i = args->query_count; i < padded; i++)
        coded_query_at(args, query_bytes, i)->floor = INFINITY;
    for (size_t i = 0; i < args->query_count; i++) {
        coded_query *q = coded_query_at(args, query_bytes, i);
        const float *x = args->queries + i * args->dim;
        q->step = 1;
        q->floor = NAN; /* Nothing is at most NaN, so every row is wanted at first. */
        if (holds_codes(args->type))
            quantize_query(args, x, q);
        else
            memcpy(q->planes, x, args->dim * sizeof *x);
    }
}

/* Rounding is monotonic, so any floor will do whose own score does not beat the worst. */
INLINE void raise_floor(coded_query *q, float worst)
{
    float floor = worst / q->step;
    if (floor * q->step > worst)
        floor -= fabsf(floor) * 0x1p-22f;
    if (isnan(worst))
        q->floor = INFINITY;
    else if (floor * q->step <= worst)
        q->floor = floor;
}

#endif
