/* The packing of tables at 256 bits. */
#include "cpu_kernels/vector/tables/pack_loops.h"

INLINE void include_pair(extremes *e, __m256 *nan, const float *first, const float *second)
{
    __m256 a = _mm256_loadu_ps(first), b = _mm256_loadu_ps(second);
    OPAQUE_VECTOR(a);
    OPAQUE_VECTOR(b);
    e->low = _mm256_min_ps(e->low, _mm256_min_ps(a, b));
    e->high = _mm256_max_ps(e->high, _mm256_max_ps(a, b));
    *nan = _mm256_or_ps(*nan, _mm256_cmp_ps(a, b, _CMP_UNORD_Q));
}

INLINE extremes row_extremes(const float *x, size_t dim, uintptr_t ahead, size_t pace, __m256 *nan)
{
    const __m256i lanes = first_lanes((int)min_size(dim, 8));
    const __m256 last = dim >= 8 ? _mm256_loadu_ps(x + dim - 8)
                                 : _mm256_blendv_ps(ALL(x[0]), _mm256_maskload_ps(x, lanes),
                                                    _mm256_castsi256_ps(lanes));
    extremes e = {last, last};
    *nan = _mm256_or_ps(*nan, _mm256_cmp_ps(last, last, _CMP_UNORD_Q));
    size_t i = 0;
    for (; i + 16 < dim; i += 16) {
        PREFETCH_TO_L1(ahead + i * pace, 0);
        include_pair(&e, nan, x + i, x + i + 8);
    }
    PREFETCH_TO_L1(ahead + i * pace, 0);
    if (i + 8 < dim)
        include_pair(&e, nan, x + i, x + i);
    return e;
}

INLINE __m256i packed_codes(const float *x, size_t count, size_t bits, __m256 bias, __m256 inverse)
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

INLINE void pack_codes(const float *x, size_t count, size_t bits, wide bias, wide inverse,
                       uint8_t *out)
{
    store_bytes(out, packed_codes(x, count, bits, bias, inverse), count * bits / 8);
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

void qrt_pack_rows_vector(const void *rows_args, size_t begin, size_t end)
{
    pack_any_rows(rows_args, begin, end);
}
