/* 8-bit depthwise convolution on AVX2: one row of the output, 32 channels at a step.
 *
 * vpmaddubsw multiplies the raw codes of two taps at a time. Each weight is split into 16 * high +
 * low, both within -8 to 8, so that 16 taps add up without saturating int16. */
#ifndef QRT_CPU_KERNELS_AVX2_DEPTHWISE_H
#define QRT_CPU_KERNELS_AVX2_DEPTHWISE_H

#include "cpu_kernels/avx2/parts.h"

#define LANES QRT_STRIP_LANES
#define SUM_VECTORS (LANES / 8)
#define CARRY_PAIRS ((size_t)8)

/* Interleaving works within the halves of a vector, so each half of `low[0]` and `high[0]` is for
 * the first eight lanes of that half. */
typedef struct tap_pair {
    int8_t low[2][VECTOR_BYTES], high[2][VECTOR_BYTES];
} tap_pair;

typedef struct code_weights {
    int32_t totals[LANES];
    tap_pair pairs[];
} code_weights;

static size_t strip_bytes(size_t taps)
{
    return sizeof(code_weights) + ceil_div(taps, 2) * sizeof(tap_pair);
}

static void put_weight(void *zeroed_strip, size_t lane, size_t tap, int weight)
{
    code_weights *to = zeroed_strip;
    const int low = ((weight + 8) & 15) - 8;
    const size_t vector = lane / 8 % 2, at = lane / 16 * 16 + lane % 8 * 2 + tap % 2;
    to->pairs[tap / 2].low[vector][at] = (int8_t)low;
    to->pairs[tap / 2].high[vector][at] = (int8_t)((weight - low) / 16);
    to->totals[lane] += weight;
}

/* Adds some pairs of taps to `sums`, whose vector i holds lanes 4i and 16 + 4i onwards. */
INLINE void add_pairs(const char *const *taps, size_t at, const tap_pair *weights, size_t pairs,
                      __m256i sums[SUM_VECTORS])
{
    __m256i low[2] = {0}, high[2] = {0};
    UNROLL
    for (size_t p = 0; p < pairs; p++) {
        __m256i first = load_256(taps[2 * p] + at), second = load_256(taps[2 * p + 1] + at);
        OPAQUE_VECTOR(first);
        OPAQUE_VECTOR(second);
        const __m256i x[2] = {_mm256_unpacklo_epi8(first, second),
                              _mm256_unpackhi_epi8(first, second)};
        UNROLL
        for (size_t v = 0; v < 2; v++) {
            const __m256i by_low = multiply_bytes(x[v], weights[p].low[v]);
            const __m256i by_high = multiply_bytes(x[v], weights[p].high[v]);
            low[v] = p ? add_in_order(low[v], by_low) : by_low;
            high[v] = p ? add_in_order(high[v], by_high) : by_high;
        }
    }
    const __m256i place_values = _mm256_set1_epi32(16 << 16 | 1);
    UNROLL
    for (size_t i = 0; i < SUM_VECTORS; i++) {
        const __m256i parts = i % 2 ? _mm256_unpackhi_epi16(low[i / 2], high[i / 2])
                                    : _mm256_unpacklo_epi16(low[i / 2], high[i / 2]);
        sums[i] = multiply_add(false, parts, place_values, sums[i]);
    }
}

/* Fusing the epilogue here is slower: it makes each iteration too long to overlap with the next. */
INLINE void convolve_pairs(const qrt_tap_line *line, int32_t zero_point, const char *const *taps,
                           size_t pairs)
{
    const code_weights *weights = line->weights;
    __m256i start[SUM_VECTORS], *out = (__m256i *)line->sums;
    UNROLL
    for (size_t i = 0; i < SUM_VECTORS; i++)
        start[i] = _mm256_mullo_epi32(_mm256_set_m128i(load_128(weights->totals + 16 + 4 * i),
                                                       load_128(weights->totals + 4 * i)),
                                      _mm256_set1_epi32(-zero_point));
    for (size_t at = 0, end = line->steps * LANES; at < end; at += LANES, out += SUM_VECTORS) {
        __m256i sums[SUM_VECTORS] = {start[0], start[1], start[2], start[3]};
        size_t p = 0;
        OPAQUE(weights); /* Otherwise each weight's address gets a register, and is spilled. */
        for (; p + CARRY_PAIRS < pairs; p += CARRY_PAIRS)
            add_pairs(taps + 2 * p, at, weights->pairs + p, CARRY_PAIRS, sums);
        add_pairs(taps + 2 * p, at, weights->pairs + p, min_size(pairs - p, CARRY_PAIRS), sums);
        UNROLL
        for (size_t i = 0; i < 2; i++) {
            out[i] =
                _mm256_inserti128_si256(sums[2 * i], _mm256_castsi256_si128(sums[2 * i + 1]), 1);
            out[i + 2] = _mm256_permute2x128_si256(sums[2 * i], sums[2 * i + 1], 0x31);
        }
    }
}

/* The inputs are uint8. 3x3 and 5x5 kernels get unrolled loops, and nine pointers fit registers. */
static void convolve(const qrt_tap_line *line, int32_t zero_point)
{
    const char *const *t = line->taps;
    if (line->tap_count == 9) {
        const char *const held[] = {t[0], t[1], t[2], t[3], t[4], t[5], t[6], t[7], t[8], t[8]};
        convolve_pairs(line, zero_point, held, 5);
    } else if (line->tap_count == 25) {
        convolve_pairs(line, zero_point, t, 13);
    } else {
        convolve_pairs(line, zero_point, t, ceil_div(line->tap_count, 2));
    }
}

#endif
