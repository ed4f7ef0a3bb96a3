#include "cpu_kernels/avx2/row_params.h"

/* Floats ahead of the row being read. Short rows end before the hardware looks that far. */
#define PREFETCH_AHEAD 512

/* The greatest value is kept negated, so that one minimum reduces both. */
static __m128 row_range(const float *x, size_t dim)
{
    const __m256i lanes = first_lanes((int)min_size(dim, 8));
    const __m256 last = dim >= 8 ? _mm256_loadu_ps(x + dim - 8)
                                 : _mm256_blendv_ps(ALL(x[0]), _mm256_maskload_ps(x, lanes),
                                                    _mm256_castsi256_ps(lanes));
    __m256 low = last, high = last, nan = _mm256_cmp_ps(last, last, _CMP_UNORD_Q);
    for (size_t i = 0; i + 8 < dim; i += 16) {
        __builtin_prefetch(x + i + PREFETCH_AHEAD);
        const __m256 a = _mm256_loadu_ps(x + i), b = _mm256_loadu_ps(x + min_size(i + 8, dim - 8));
        low = _mm256_min_ps(low, _mm256_min_ps(a, b));
        high = _mm256_max_ps(high, _mm256_max_ps(a, b));
        nan = _mm256_or_ps(nan, _mm256_cmp_ps(a, b, _CMP_UNORD_Q));
    }
    high = _mm256_xor_ps(high, ALL(-0.0f));
    const __m256 pairs =
        _mm256_min_ps(_mm256_unpacklo_ps(low, high), _mm256_unpackhi_ps(low, high));
    __m128 range = _mm_min_ps(_mm256_castps256_ps128(pairs), _mm256_extractf128_ps(pairs, 1));
    range = _mm_min_ps(range, _mm_movehl_ps(range, range));
    range = _mm_add_ps(_mm_xor_ps(range, _mm_setr_ps(0, -0.0f, 0, 0)), _mm_setzero_ps());
    return _mm256_movemask_ps(nan) ? _mm_set1_ps(NAN) : range;
}

void qrt_row_range_avx2(const void *rows_args, size_t begin, size_t end)
{
    const qrt_rows_args a = *(const qrt_rows_args *)rows_args;
    for (size_t r = begin; r < end; r++)
        _mm_storeu_si64(a.ranges + 2 * r,
                        _mm_castps_si128(row_range(a.weights + r * a.dim, a.dim)));
}

/* Of up to eight rows. */
static void load_ranges(const float *ranges, size_t count, __m256 *low, __m256 *high)
{
    const __m256 a = _mm256_maskload_ps(ranges, first_lanes(2 * (int)count));
    const __m256 b = _mm256_maskload_ps(ranges + 8, first_lanes(2 * (int)count - 8));
    const __m256i order = _mm256_setr_epi32(0, 1, 4, 5, 2, 3, 6, 7);
    *low = as_stored(_mm256_permutevar8x32_ps(_mm256_shuffle_ps(a, b, 0x88), order), false);
    *high = as_stored(_mm256_permutevar8x32_ps(_mm256_shuffle_ps(a, b, 0xDD), order), false);
}

static qrt_param_lanes min_max(__m256 low, __m256 high, __m256 top, bool half)
{
    if (half)
        return round_params(_mm256_div_ps(_mm256_sub_ps(high, as_stored(low, true)), top), low,
                            true);
    const __m256 range = _mm256_sub_ps(high, low);
    const __m256 wide = _mm256_cmp_ps(range, ALL(QRT_FIT_EPSILON_LEAST_RANGE), _CMP_GE_OQ);
    const __m256 inverse = _mm256_div_ps(
        top, _mm256_blendv_ps(range, _mm256_add_ps(range, ALL(QRT_FIT_EPSILON)), wide));
    return (qrt_param_lanes){_mm256_div_ps(range, top), low,
                             _mm256_andnot_ps(is_infinite(inverse), inverse)};
}

/* Packs 32 codes, of which the first `count` are real and the others zero, into the low bytes. */
INLINE __m256i pack_codes(const float *x, size_t count, size_t bits, __m256 bias, __m256 inverse)
{
    __m256i codes[4];
    UNROLL
    for (size_t v = 0; v < 4; v++) {
        const __m256i real = first_lanes((int)count - 8 * (int)v);
        const bool whole = count >= 8 * (v + 1);
        codes[v] = _mm256_setzero_si256();
        if (count <= 8 * v)
            continue;
        const __m256 values =
            whole ? _mm256_loadu_ps(x + 8 * v) : _mm256_maskload_ps(x + 8 * v, real);
        codes[v] =
            _mm256_cvtps_epi32(code_of(values, bias, inverse, ALL((float)((1 << bits) - 1))));
        if (!whole)
            codes[v] = _mm256_and_si256(codes[v], real);
    }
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

INLINE void pack_row(const qrt_rows_args *a, size_t row, qrt_row_params p, size_t bits)
{
    const float *x = a->weights + row * a->dim;
    uint8_t *out = a->packed + row * a->stride;
    const __m256 bias = ALL(p.bias), inverse = ALL(p.inverse);
    size_t left = a->dim;
    for (; left >= 32; left -= 32, x += 32, out += 4 * bits)
        store_bytes(out, pack_codes(x, 32, bits, bias, inverse), 4 * bits);
    const size_t last_bytes = (left * bits + 7) / 8;
    if (left)
        store_bytes(out, pack_codes(x, left, bits, bias, inverse), last_bytes);
    const __m256 params = _mm256_setr_ps(p.scale, p.bias, 0, 0, 0, 0, 0, 0);
    if (a->half_params)
        store_floats(out + last_bytes, params, QRT_F16, 2);
    else
        store_floats(out + last_bytes, params, QRT_F32, 2);
}

INLINE void pack_rows(const qrt_rows_args *shared, size_t begin, size_t end, size_t bits)
{
    const qrt_rows_args a = *shared;
    for (size_t first = begin; first < end; first += 8) {
        const size_t count = min_size(end - first, 8);
        __m256 low, high;
        load_ranges(a.ranges + 2 * first, count, &low, &high);
        const qrt_param_lanes lanes =
            min_max(low, high, ALL((float)((1 << bits) - 1)), a.half_params);
        for (size_t i = 0; i < count; i++) {
            qrt_row_params p = params_in_lane(&lanes, i);
            if (a.search)
                p = qrt_search_row(shared, a.weights + (first + i) * a.dim, low[i], high[i], p);
            pack_row(&a, first + i, p, bits);
        }
    }
}

void qrt_pack_rows_avx2(const void *rows_args, size_t begin, size_t end)
{
    const qrt_rows_args *a = rows_args;
    if (a->codes == QRT_U8)
        pack_rows(a, begin, end, 8);
    else if (a->codes == QRT_U4)
        pack_rows(a, begin, end, 4);
    else
        pack_rows(a, begin, end, 2);
}
