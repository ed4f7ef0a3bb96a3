/* Accumulators for bundles. A bundle is up to four vpmaddubsw results whose sum is known to fit
 * int16.
 *
 * An accumulator is split into two int16 halves. The low half adds each bundle modulo 2^16, and the
 * high half adds floor(bundle / 256). What that rounding drops is small enough to be recovered from
 * the low half at the end. */
#ifndef QRT_CPU_KERNELS_AVX2_BUNDLE_SUMS_H
#define QRT_CPU_KERNELS_AVX2_BUNDLE_SUMS_H

#include "cpu_kernels/avx2/parts.h"

/* The most bundles that an accumulator can take, if its high half starts at HIGH_START. */
#define SPAN_BUNDLES ((size_t)255)
#define HIGH_START 127

/* Adds one pair's products to the sums of a bundle, or starts them. Two at a time is fastest. */
INLINE void add_products(__m256i unsigned_bytes, const void *const *signed_bytes, __m256i *sums,
                         size_t vectors, bool first)
{
    UNROLL
    for (size_t v = 0; v < vectors; v += 2) {
        const size_t count = min_size(2, vectors - v);
        __m256i products[2];
        UNROLL
        for (size_t i = 0; i < count; i++)
            products[i] = multiply_bytes(unsigned_bytes, signed_bytes[v + i]);
        UNROLL
        for (size_t i = 0; i < count; i++)
            sums[v + i] = first ? products[i] : add_in_order(sums[v + i], products[i]);
    }
}

/* `halves` is [vector][low, high]. */
INLINE void clear_halves(__m256i *halves, size_t vectors)
{
    UNROLL
    for (size_t i = 0; i < 2 * vectors; i++)
        halves[i] = _mm256_set1_epi16(i % 2 ? HIGH_START : 0);
}

INLINE void carry_bundle(const __m256i *sums, __m256i *halves, size_t vectors)
{
    UNROLL
    for (size_t v = 0; v < vectors; v++) {
        halves[2 * v] = add_in_order(halves[2 * v], sums[v]);
        halves[2 * v + 1] = add_in_order(halves[2 * v + 1], _mm256_srai_epi16(sums[v], 8));
    }
}

/* Widens an accumulator to int32. `early` gets lanes 0 to 3 and 8 to 11, and `late` the others. */
INLINE void widen_halves(const __m256i halves[2], __m256i *early, __m256i *late)
{
    const __m256i place_values = _mm256_set1_epi32(256 << 16 | 1), high = halves[1];
    const __m256i rest = _mm256_sub_epi16(halves[0], _mm256_slli_epi16(high, 8));
    *early = _mm256_madd_epi16(_mm256_unpacklo_epi16(rest, high), place_values);
    *late = _mm256_madd_epi16(_mm256_unpackhi_epi16(rest, high), place_values);
}

#endif
