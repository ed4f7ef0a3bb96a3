/* Row-wise quantization of embedding tables at any vector width: ranges, scales and biases, and
 * packed codes. The file that includes this then defines the two steps that are declared here. */
#ifndef QRT_CPU_KERNELS_VECTOR_TABLES_PACK_LOOPS_H
#define QRT_CPU_KERNELS_VECTOR_TABLES_PACK_LOOPS_H

#include "cpu_kernels/simd/wide.h"
#include "cpu_kernels/vector/tables/row_params.h"

/* The most bytes of a row that is prefetched. Eight longer rows would be evicted before their
 * use. */
#define MAX_PREFETCHED_ROW 32768
#define PIECE 256

/* Candidates for a row's least and greatest value. */
typedef struct extremes {
    __m256 low, high;
} extremes;

/* Sets lanes of `*nan` if the row has a NaN. Each value prefetches `pace` more bytes at `ahead`. */
INLINE extremes row_extremes(const float *x, size_t dim, uintptr_t ahead, size_t pace, __m256 *nan);

/* Packs 16 codes, or four vectors of them. NaN and low values saturate to 0 on the way. */
INLINE void pack_codes(const float *x, size_t count, size_t bits, wide bias, wide inverse,
                       uint8_t *out);

/* Prefetches the weights after the current eight rows, at the pace of the work on those. */
typedef struct prefetcher {
    uintptr_t next;
    size_t pace; /* Bytes for each value that a pass takes. */
} prefetcher;

/* Each row is gone over `passes` times. */
INLINE prefetcher prefetch_beyond(const qrt_rows_args *a, size_t row, size_t passes)
{
    const size_t row_bytes = a->dim * sizeof(float);
    const size_t lead = row_bytes <= MAX_PREFETCHED_ROW ? (passes - 1) * 10 * row_bytes : 0;
    return (prefetcher){(uintptr_t)(a->weights + row * a->dim) + lead, sizeof(float) / passes};
}

/* Where a pass over one row prefetches. */
INLINE uintptr_t advance(prefetcher *f, size_t dim)
{
    f->next += dim * f->pace;
    return f->next - dim * f->pace + 2048;
}

static __attribute__((noinline, cold)) void mark_nan_rows(const float *x, size_t dim, size_t count,
                                                          extremes *e)
{
    for (size_t i = 0; i < count * dim; i++)
        if (isnan(x[i]))
            LANE(e->low, i / dim) = LANE(e->high, i / dim) = NAN;
}

/* The ranges of up to eight rows, one in each lane. */
INLINE extremes find_ranges(const float *x, size_t dim, size_t count, prefetcher *f)
{
    __m256 rows[8], nan = _mm256_setzero_ps(), quads[2];
    for (size_t i = 0; i < count; i++) {
        /* Two (least, -greatest) pairs in each half, so that one minimum reduces both. */
        const extremes e = row_extremes(x + i * dim, dim, advance(f, dim), f->pace, &nan);
        const __m256 negated = negate(e.high);
        rows[i] =
            _mm256_min_ps(_mm256_unpacklo_ps(e.low, negated), _mm256_unpackhi_ps(e.low, negated));
    }
    for (size_t i = count; i < 8; i++)
        rows[i] = nan;
    UNROLL
    for (size_t q = 0; q < 2; q++) { /* Rows 0, 1, 4 and 5, then the others. */
        __m256 pairs[2];
        UNROLL
        for (size_t h = 0; h < 2; h++) {
            const __m256 a = rows[2 * q + 4 * h], b = rows[2 * q + 4 * h + 1];
            pairs[h] = _mm256_min_ps(_mm256_shuffle_ps(a, b, 0x44), _mm256_shuffle_ps(a, b, 0xEE));
        }
        quads[q] = _mm256_min_ps(_mm256_blend_ps(pairs[0], pairs[1], 0xF0),
                                 _mm256_permute2f128_ps(pairs[0], pairs[1], 0x21));
    }
    const extremes e = {plus(_mm256_shuffle_ps(quads[0], quads[1], 0x88), ALL(0)),
                        minus(ALL(0), _mm256_shuffle_ps(quads[0], quads[1], 0xDD))};
    if (!_mm256_movemask_ps(nan))
        return e;
    extremes marked = e;
    mark_nan_rows(x, dim, count, &marked);
    return marked;
}

/* (first, second) for lanes 0 to 3, then for lanes 4 to 7. */
INLINE void interleave(__m256 first, __m256 second, __m256 pairs[2])
{
    const __m256 low = _mm256_unpacklo_ps(first, second), high = _mm256_unpackhi_ps(first, second);
    pairs[0] = _mm256_permute2f128_ps(low, high, 0x20);
    pairs[1] = _mm256_permute2f128_ps(low, high, 0x31);
}

INLINE qrt_param_lanes min_max(__m256 low, __m256 high, __m256 top, bool half)
{
    if (half)
        return round_params(over(minus(high, as_stored(low, true)), top), low, true);
    const __m256 range = minus(high, low);
    const __m256 broad = _mm256_cmp_ps(range, ALL(QRT_FIT_EPSILON_MIN_RANGE), _CMP_GE_OQ);
    const __m256 inverse =
        over(top, _mm256_blendv_ps(range, plus(range, ALL(QRT_FIT_EPSILON)), broad));
    return (qrt_param_lanes){over(range, top), low,
                             _mm256_andnot_ps(is_infinite(inverse), inverse)};
}

/* Eight rows' parameters, with each scale and bias as the row stores them. */
typedef struct row_batch {
    float biases[8], inverses[8];
    uint64_t stored[8];
} row_batch;

INLINE void fill_batch(row_batch *batch, const qrt_param_lanes *lanes, bool half)
{
    _mm256_storeu_ps(batch->biases, lanes->bias);
    _mm256_storeu_ps(batch->inverses, lanes->inverse);
    __m256 pairs[2];
    interleave(lanes->scale, lanes->bias, pairs);
    UNROLL
    for (size_t i = 0; i < 2; i++)
        store_bytes(
            batch->stored + 4 * i,
            half ? _mm256_cvtepu32_epi64(_mm256_cvtps_ph(pairs[i], _MM_FROUND_TO_NEAREST_INT))
                 : _mm256_castps_si256(pairs[i]),
            32);
}

/* Reads up to 15 weights and writes up to 15 bytes past the last `dim` columns of a row. */
INLINE void pack_columns(const float *x, size_t dim, uint8_t *out, const row_batch *batch, size_t i,
                         size_t bits, bool half, uintptr_t ahead)
{
    const wide bias = wide_broadcast(batch->biases + i),
               inverse = wide_broadcast(batch->inverses + i);
    size_t j = 0;
    for (; j + 4 * WIDE_LANES < dim + 16; j += 4 * WIDE_LANES) {
        PREFETCH_TO_L1(ahead + 2 * j, 0);
        if (WIDE_LANES > 8)
            PREFETCH_TO_L1(ahead + 2 * j, 64);
        prefetch_ahead(out + j * bits / 8);
        pack_codes(x + j, 4 * WIDE_LANES, bits, bias, inverse, out + j * bits / 8);
    }
    for (; j < dim; j += 16) {
        PREFETCH_TO_L1(ahead + 2 * j, 0);
        pack_codes(x + j, 16, bits, bias, inverse, out + j * bits / 8);
    }
    prefetch_ahead(out + dim * bits / 8);
    out += dim * bits / 8;
    if (dim * bits % 8)
        *out++ &= (uint8_t)((1u << dim * bits % 8) - 1);
    if (half)
        memcpy(out, batch->stored + i, 4);
    else
        memcpy(out, batch->stored + i, 8);
}

/* The last rows of a range may not overshoot, so they go through padded copies. */
static __attribute__((noinline)) void pack_last_row(const qrt_rows_args *a, size_t row,
                                                    const row_batch *batch, size_t i)
{
    const size_t bits = qrt_elem_bits(a->codes);
    for (size_t j = 0; j < a->dim; j += PIECE) {
        float x[PIECE];
        uint8_t bytes[PIECE + 8];
        const size_t count = min_size(a->dim - j, PIECE), at = j * bits / 8;
        memcpy(x, a->weights + row * a->dim + j, count * sizeof *x);
        memset(x + count, 0, -count % 32 * sizeof *x);
        pack_columns(x, count, bytes, batch, i, bits, a->half_params, (uintptr_t)x);
        memcpy(a->packed + row * a->stride + at, bytes,
               j + count < a->dim ? PIECE * bits / 8 : a->stride - at);
    }
}

static void search_rows(const qrt_rows_args *a, size_t first, size_t count, __m256 low, __m256 high,
                        qrt_param_lanes *lanes)
{
    for (size_t i = 0; i < count; i++)
        set_lane(lanes, i,
                 qrt_search_row(a, a->weights + (first + i) * a->dim, LANE(low, i), LANE(high, i),
                                params_in_lane(lanes, i)));
}

INLINE void fit_batch(const qrt_rows_args *a, size_t dim, size_t first, size_t count, size_t bits,
                      prefetcher *f, row_batch *batch)
{
    const extremes e = find_ranges(a->weights + first * dim, dim, count, f);
    const __m256 low = as_stored(e.low, false), high = as_stored(e.high, false);
    qrt_param_lanes lanes = min_max(low, high, ALL((float)((1 << bits) - 1)), a->half_params);
    if (a->search)
        search_rows(a, first, count, low, high, &lanes);
    fill_batch(batch, &lanes, a->half_params);
}

INLINE void pack_batch(const qrt_rows_args *a, size_t dim, size_t first, size_t count, size_t bits,
                       prefetcher *f, const row_batch *batch)
{
    const size_t stride = a->stride;
    const bool half = a->half_params;
    const float *x = a->weights + first * dim;
    uint8_t *out = a->packed + first * stride;
    for (size_t i = 0; i < count; i++, x += dim, out += stride)
        pack_columns(x, dim, out, batch, i, bits, half, advance(f, dim));
}

/* Each batch is fitted a turn before it is packed, which hides the latency of its divisions. */
INLINE void pack_rows(const qrt_rows_args *a, size_t dim, size_t begin, size_t end, size_t bits)
{
    const size_t last_rows = end - min_size(ceil_div(15, min_size(dim, a->stride)), end - begin);
    prefetcher f = prefetch_beyond(a, begin, 2);
    row_batch batches[2];
    for (size_t next = begin, turn = 0; next < end + 8; next += 8, turn ^= 1) {
        if (next < end)
            fit_batch(a, dim, next, min_size(end - next, 8), bits, &f, &batches[turn]);
        if (next == begin)
            continue;
        const size_t first = next - 8, plain = min_size(max_size(last_rows, first) - first, 8);
        pack_batch(a, dim, first, plain, bits, &f, &batches[!turn]);
        for (size_t i = plain; i < 8 && first + i < end; i++)
            pack_last_row(a, first + i, &batches[!turn], i);
    }
}

/* For rows of one step, the compiler drops the loops over columns, which would be half the work. */
INLINE void pack_rows_of(const qrt_rows_args *a, size_t begin, size_t end, size_t bits)
{
    const size_t dim = a->dim;
    if (dim - 1 < 16)
        pack_rows(a, (dim - 1) % 16 + 1, begin, end, bits);
    else
        pack_rows(a, dim, begin, end, bits);
}

INLINE void pack_any_rows(const qrt_rows_args *a, size_t begin, size_t end)
{
    if (a->codes == QRT_U8)
        pack_rows_of(a, begin, end, 8);
    else if (a->codes == QRT_U4)
        pack_rows_of(a, begin, end, 4);
    else
        pack_rows_of(a, begin, end, 2);
}

#endif
