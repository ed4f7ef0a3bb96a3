/* The packing of tables at 512 bits. */
#define SIMD_AVX512
#include "cpu_kernels/avx512/kernels.h"
#include "cpu_kernels/vector/tables/pack_loops.h"

INLINE __m256 half_of(wide value, bool upper)
{
    const __m512i bits = _mm512_castps_si512(value);
    return _mm256_castsi256_ps(upper ? _mm512_extracti64x4_epi64(bits, 1)
                                     : _mm512_castsi512_si256(bits));
}

INLINE extremes row_extremes(const float *x, size_t dim, uintptr_t ahead, size_t pace, __m256 *nan)
{
    const wide last = dim >= WIDE_LANES
                          ? wide_load(x + dim - WIDE_LANES)
                          : wide_blend_first(wide_load_first(x, dim), wide_broadcast(x), dim);
    /* A minimum gives its second operand if that is NaN, so `low` keeps one that it has. */
    wide low = last, high = last;
    size_t i = 0;
    for (; i + WIDE_LANES < dim; i += 2 * WIDE_LANES) {
        PREFETCH_TO_L1(ahead + i * pace, 0);
        const wide a = wide_load(x + i),
                   b = wide_load(x + min_size(i + WIDE_LANES, dim - WIDE_LANES));
        const wide lesser = _mm512_min_ps(_mm512_min_ps(a, b), low);
        low = _mm512_mask_mov_ps(_mm512_set1_ps(NAN), _mm512_cmp_ps_mask(a, b, _CMP_ORD_Q), lesser);
        high = _mm512_max_ps(_mm512_max_ps(a, b), high);
    }
    PREFETCH_TO_L1(ahead + i * pace, 0);
    *nan = _mm256_or_ps(*nan, _mm256_cmp_ps(half_of(low, false), half_of(low, true), _CMP_UNORD_Q));
    return (extremes){_mm256_min_ps(half_of(low, false), half_of(low, true)),
                      _mm256_max_ps(half_of(high, false), half_of(high, true))};
}

/* Each group of 16 bytes packs its own codes into its first words, which are then put in order. */
INLINE void pack_codes(const float *x, size_t count, size_t bits, wide bias, wide inverse,
                       uint8_t *out)
{
    const wide top = _mm512_set1_ps((float)((1 << bits) - 1));
    const simd_int lane = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
    __m512i codes[4];
    UNROLL
    for (size_t v = 0; v < 4; v++)
        codes[v] = _mm512_cvtps_epi32(
            _mm512_min_ps(top, (wide_load(x + WIDE_LANES * v % count) - bias) * inverse));
    __m512i packed =
        _mm512_permutexvar_epi32((__m512i)(lane % 4 * 4 + lane / 4),
                                 _mm512_packus_epi16(_mm512_packs_epi32(codes[0], codes[1]),
                                                     _mm512_packs_epi32(codes[2], codes[3])));
    UNROLL
    for (size_t width = bits; width < 8; width *= 2) {
        packed = _mm512_maddubs_epi16(packed, _mm512_set1_epi16((short)(1 | 256 << width)));
        packed = _mm512_packus_epi16(packed, packed);
    }
    const uint32_t words = (uint32_t)bits / 2;
    if (bits < 8 && count > WIDE_LANES)
        packed = _mm512_permutexvar_epi32((__m512i)(lane / words * 4 + lane % words), packed);
    if (count * bits / 8 == sizeof packed)
        simd_store(out, (simd_int)packed);
    else
        store_bytes(out, _mm512_castsi512_si256(packed), count * bits / 8);
}

void qrt_pack_rows_avx512(const void *rows_args, size_t begin, size_t end)
{
    pack_any_rows(rows_args, begin, end);
}
