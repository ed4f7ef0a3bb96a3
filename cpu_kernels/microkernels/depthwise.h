/* 8-bit depthwise convolution on dot-product instructions. The inputs of four taps are interleaved
 * (zipped), so that each 32-bit lane holds four codes of one channel. A strip is 32 channels and a
 * step is one pixel of it, so a 512-bit vector covers two steps. */
#ifndef QRT_CPU_KERNELS_MICROKERNELS_DEPTHWISE_H
#define QRT_CPU_KERNELS_MICROKERNELS_DEPTHWISE_H

#include "cpu_kernels/microkernels.h"
#include "cpu_kernels/simd/simd.h"

/* Values after which the packed weights repeat: one strip, or one vector if that is wider. */
#define PERIOD ((SIMD_BYTES + QRT_STRIP_LANES - 1) / QRT_STRIP_LANES * QRT_STRIP_LANES)

/* A strip's weight sums, and its weights by groups of four taps. Both arrays have their channels in
 * the order that interleaving gives the inputs. */
typedef struct strip_weights {
    int32_t totals[PERIOD];
    int8_t fours[][PERIOD][4];
} strip_weights;

static size_t strip_bytes(size_t taps)
{
    return sizeof(strip_weights) + ceil_div(taps, 4) * PERIOD * 4;
}

static void put_weight(void *zeroed_strip, size_t lane, size_t tap, int weight)
{
    strip_weights *strip = zeroed_strip;
    for (; lane < PERIOD; lane += QRT_STRIP_LANES) {
        const size_t byte = lane % SIMD_BYTES;
        const size_t at = lane - byte + byte % 16 / 4 * SIMD_LANES + byte / 16 * 4 + byte % 4;
        strip->fours[tap / 4][at][tap % 4] = (int8_t)weight;
        strip->totals[at] += weight;
    }
}

/* Accumulates four taps. If `count` is under four the last tap repeats, against zero weights. */
INLINE void add_four_taps(const char *const *taps, size_t count, size_t at, const int8_t *weights,
                          simd_int sums[4])
{
    simd_int x[4];
    UNROLL
    for (size_t i = 0; i < 4; i++)
        x[i] = simd_load(taps[min_size(i, count - 1)] + at);
    UNROLL
    for (size_t i = 0; i < 4; i++) {
        const simd_int codes = simd_zip_pairs(simd_zip_bytes(x[0], x[1], i / 2),
                                              simd_zip_bytes(x[2], x[3], i / 2), i % 2);
        sums[i] = simd_dot_bytes(sums[i], codes, simd_load(weights + i * SIMD_BYTES));
    }
}

INLINE void convolve_taps(const qrt_tap_line *line, int32_t zero_point, const char *const *taps,
                          size_t count)
{
    const strip_weights *weights = line->weights;
    const size_t end = line->steps * QRT_STRIP_LANES;
    int32_t *const out = line->sums;
    for (size_t first = 0; first < PERIOD; first += SIMD_BYTES) {
        /* Zero-point compensation: the sums start at -zero_point * weight sum. */
        simd_int start[4];
        UNROLL
        for (size_t i = 0; i < 4; i++)
            start[i] = simd_load(weights->totals + first + i * SIMD_LANES) * (uint32_t)-zero_point;
        for (size_t at = first; at < end; at += PERIOD) {
            simd_int sums[4] = {start[0], start[1], start[2], start[3]}, ordered[4];
            /* Otherwise all the weights are loaded before the loop, and spilled. */
            OPAQUE(weights);
            _Pragma("GCC unroll 7") for (size_t tap = 0; tap < count; tap += 4)
                add_four_taps(taps + tap, count - tap, at, weights->fours[tap / 4][first], sums);
            simd_order_quarters(sums, ordered);
            UNROLL
            for (size_t i = 0; i < 4; i++)
                simd_store(out + at + i * SIMD_LANES, ordered[i]);
        }
    }
}

/* 3x3 and 5x5 kernels get unrolled loops, and nine input pointers fit in registers. */
static void convolve(const qrt_tap_line *line, int32_t zero_point)
{
    assert(line->tap_count > 0);
    const char *const *t = line->taps;
    if (line->tap_count == 9) {
        const char *const held[] = {t[0], t[1], t[2], t[3], t[4], t[5], t[6], t[7], t[8]};
        convolve_taps(line, zero_point, held, 9);
    } else if (line->tap_count == 25) {
        convolve_taps(line, zero_point, t, 25);
    } else {
        convolve_taps(line, zero_point, t, line->tap_count);
    }
}

#endif
