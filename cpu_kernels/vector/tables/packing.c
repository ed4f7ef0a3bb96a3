/* Row-wise quantization of embedding tables: ranges, scales and biases, and packed codes. */
#include "cpu_kernels/vector/tables/row_params.h"

/* The most bytes of a row that is prefetched. Eight longer rows would be evicted before their
 * use. */
#define MAX_PREFETCHED_ROW 32768
#define PIECE 256

/* Candidates for a row's least and greatest value. */
typedef struct extremes {
    __m256 low, high;
} extremes;

INLINE void include_pair(extremes *e, __m256 *nan, const float *first, const float *second)
{
    __m256 a = _mm256_loadu_ps(first), b = _mm256_loadu_ps(second);
    OPAQUE_VECTOR(a);
    OPAQUE_VECTOR(b);
    e->low = _mm256_min_ps(e->low, _mm256_min_ps(a, b));
    e->high = _mm256_max_ps(e->high, _mm256_max_ps(a, b));
    *nan = _mm256_or_ps(*nan, _mm256_cmp_ps(a, b, _CMP_UNORD_Q));
}

/* Two (least, -greatest) pairs in each half, so that one minimum reduces both. */
INLINE __m256 row_extremes(const float *x, size_t dim, __m256 *nan)
{
    const __m256i lanes = first_lanes((int)min_size(dim, 8));
    const __m256 last = dim >= 8 ? _mm256_loadu_ps(x + dim - 8)
                                 : _mm256_blendv_ps(ALL(x[0]), _mm256_maskload_ps(x, lanes),
                                                    _mm256_castsi256_ps(lanes));
    extremes e = {last, last};
    *nan = _mm256_or_ps(*nan, _mm256_cmp_ps(last, last, _CMP_UNORD_Q));
    size_t i = 0;
    for (; i + 16 < dim; i += 16)
        include_pair(&e, nan, x + i, x + i + 8);
    if (i + 8 < dim)
        include_pair(&e, nan, x + i, x + i);
    const __m256 negated = _mm256_xor_ps(e.high, ALL(-0.0f));
    return _mm256_min_ps(_mm256_unpacklo_ps(e.low, negated), _mm256_unpackhi_ps(e.low, negated));
}

/* Prefetches the weights after the current eight rows, at the pace of the work on those. */
typedef struct prefetcher {
    const char *next, *goal;
    size_t per_row;
} prefetcher;

/* Each row is gone over `passes` times. */
INLINE prefetcher prefetch_beyond(const qrt_rows_args *a, size_t row, size_t passes)
{
    const size_t row_bytes = a->dim * sizeof(float);
    const char *from = (const char *)(a->weights + row * a->dim) + (passes - 1) * 10 * row_bytes;
    return (prefetcher){from, from, row_bytes <= MAX_PREFETCHED_ROW ? row_bytes / passes : 0};
}

INLINE void prefetch_for_row(prefetcher *f)
{
    for (f->goal += f->per_row; f->next < f->goal; f->next += 64)
        prefetch_ahead(f->next);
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
        prefetch_for_row(f);
        rows[i] = row_extremes(x + i * dim, dim, &nan);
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

void qrt_row_range_vector(const void *rows_args, size_t begin, size_t end)
{
    const qrt_rows_args a = *(const qrt_rows_args *)rows_args;
    prefetcher f = prefetch_beyond(&a, begin, 1);
    for (size_t first = begin; first < end; first += 8) {
        const size_t count = min_size(end - first, 8);
        const extremes e = find_ranges(a.weights + first * a.dim, a.dim, count, &f);
        __m256 pairs[2];
        interleave(e.low, e.high, pairs);
        store_floats(a.ranges + 2 * first, pairs[0], QRT_F32, 2 * min_size(count, 4));
        if (count > 4)
            store_floats(a.ranges + 2 * first + 8, pairs[1], QRT_F32, 2 * (count - 4));
    }
}

INLINE qrt_param_lanes min_max(__m256 low, __m256 high, __m256 top, bool half)
{
    if (half)
        return round_params(over(minus(high, as_stored(low, true)), top), low, true);
    const __m256 range = minus(high, low);
    const __m256 wide = _mm256_cmp_ps(range, ALL(QRT_FIT_EPSILON_MIN_RANGE), _CMP_GE_OQ);
    const __m256 inverse =
        over(top, _mm256_blendv_ps(range, plus(range, ALL(QRT_FIT_EPSILON)), wide));
    return (qrt_param_lanes){over(range, top), low,
                             _mm256_andnot_ps(is_infinite(inverse), inverse)};
}

/* Packs 16 or 32 codes into the low bytes. NaN and low values saturate to 0 on the way. */
INLINE __m256i pack_codes(const float *x, size_t count, size_t bits, __m256 bias, __m256 inverse)
{
    const __m256 top = ALL((float)((1 << bits) - 1));
    __m256i codes[4];
    UNROLL
    for (size_t v = 0; v < 4; v++)
        codes[v] = _mm256_cvtps_epi32(
            _mm256_min_ps(top, times(minus(_mm256_loadu_ps(x + 8 * v % count), bias), inverse)));
    const __m256i bytes = narrow_to_bytes(codes, QRT_U8);
    if (bits == 8)
        return bytes;
    const __m256i pairs = _mm256_maddubs_epi16(bytes, _mm256_set1_epi16((short)(1 | 256 << bits)));
    __m128i packed =
        _mm_packus_epi16(_mm256_castsi256_si128(pairs), _mm256_extracti128_si256(pairs, 1));
    if (bits == 2) {
        const __m128i quads = _mm_maddubs_epi16(packed, _mm_set1_epi16(1 | 256 << 4));
        packed = _mm_packus_epi16(quads, quads);
    }
    return _mm256_castsi128_si256(packed);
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

/* Reads up to 31 weights and writes up to 31 bytes past the last `dim` columns of a row. */
INLINE void pack_columns(const float *x, size_t dim, uint8_t *out, const row_batch *batch, size_t i,
                         size_t bits, bool half)
{
    const __m256 bias = _mm256_broadcast_ss(batch->biases + i);
    const __m256 inverse = _mm256_broadcast_ss(batch->inverses + i);
    size_t j = 0;
    for (; j + 16 < dim; j += 32) {
        prefetch_ahead(out + j * bits / 8);
        store_bytes(out + j * bits / 8, pack_codes(x + j, 32, bits, bias, inverse), 4 * bits);
    }
    if (j < dim) {
        prefetch_ahead(out + j * bits / 8);
        store_bytes(out + j * bits / 8, pack_codes(x + j, 16, bits, bias, inverse), 2 * bits);
    }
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
        pack_columns(x, count, bytes, batch, i, bits, a->half_params);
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

INLINE void fit_batch(const qrt_rows_args *a, size_t first, size_t count, size_t bits,
                      prefetcher *f, row_batch *batch)
{
    const extremes e = find_ranges(a->weights + first * a->dim, a->dim, count, f);
    const __m256 low = as_stored(e.low, false), high = as_stored(e.high, false);
    qrt_param_lanes lanes = min_max(low, high, ALL((float)((1 << bits) - 1)), a->half_params);
    if (a->search)
        search_rows(a, first, count, low, high, &lanes);
    fill_batch(batch, &lanes, a->half_params);
}

/* Each batch is fitted a turn before it is packed, which hides the latency of its divisions. */
INLINE void pack_rows(const qrt_rows_args *shared, size_t begin, size_t end, size_t bits)
{
    const qrt_rows_args a = *shared;
    const size_t last_rows = (31 + min_size(a.dim, a.stride) - 1) / min_size(a.dim, a.stride);
    prefetcher f = prefetch_beyond(&a, begin, 2);
    row_batch batches[2];
    for (size_t next = begin, turn = 0; next < end + 8; next += 8, turn ^= 1) {
        if (next < end)
            fit_batch(shared, next, min_size(end - next, 8), bits, &f, &batches[turn]);
        for (size_t i = 0, row = next - 8; next > begin && i < 8 && row < end; i++, row++) {
            prefetch_for_row(&f);
            if (row + last_rows < end)
                pack_columns(a.weights + row * a.dim, a.dim, a.packed + row * a.stride,
                             &batches[!turn], i, bits, a.half_params);
            else
                pack_last_row(shared, row, &batches[!turn], i);
        }
    }
}

void qrt_pack_rows_vector(const void *rows_args, size_t begin, size_t end)
{
    const qrt_rows_args *a = rows_args;
    if (a->codes == QRT_U8)
        pack_rows(a, begin, end, 8);
    else if (a->codes == QRT_U4)
        pack_rows(a, begin, end, 4);
    else
        pack_rows(a, begin, end, 2);
}
