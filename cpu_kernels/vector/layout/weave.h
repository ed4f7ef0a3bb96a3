/* Byte shuffles between a few planes and their interleaved form, as with an image's channels.
 * `size` and `ways` are constant in every caller, so the masks fold. Each 128-bit half works alone.
 */
#ifndef QRT_CPU_KERNELS_VECTOR_LAYOUT_WEAVE_H
#define QRT_CPU_KERNELS_VECTOR_LAYOUT_WEAVE_H

#include "cpu_kernels/vector/layout/planes.h"

#define MAX_WAYS 4

typedef uint8_t byte_lanes __attribute__((vector_size(16)));

INLINE byte_lanes byte_numbers(void)
{
    return (byte_lanes){0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
}

/* The bytes at `positions`, and zeros where `skipped` is set. */
INLINE __m256i pick_bytes(__m256i from, byte_lanes positions, byte_lanes skipped)
{
    return _mm256_shuffle_epi8(from, _mm256_broadcastsi128_si256((__m128i)(positions | skipped)));
}

/* Gathers every `ways`th element, and returns how many: the last is left, so as not to read past
 * it.
 */
INLINE size_t unweave(uint8_t size, uint8_t ways, size_t count, char *to, const char *from)
{
    const byte_lanes n = byte_numbers(), source = n / size * (uint8_t)(ways * size) + n % size;
    size_t at = 0;
    for (; at + VECTOR_BYTES < count * size; at += VECTOR_BYTES) {
        __m256i picked = _mm256_setzero_si256();
        UNROLL
        for (size_t i = 0; i < ways; i += 2)
            prefetch_ahead(from + at * ways + VECTOR_BYTES * i);
        UNROLL
        for (size_t i = 0; i < ways; i++) {
            const char *low = from + at * ways + 16 * i;
            picked = _mm256_or_si256(picked, pick_bytes(load_halves(low, low + (size_t)16 * ways),
                                                        source % 16,
                                                        (byte_lanes)(source / 16 != (uint8_t)i)));
        }
        store_bytes(to + at, picked, 32);
    }
    return at / size;
}

/* Gathers elements that lie backwards from `from`, and returns how many. */
INLINE size_t reverse(uint8_t size, size_t count, char *to, const char *from)
{
    const byte_lanes n = byte_numbers(), source = (uint8_t)(16 - size) - n / size * size + n % size;
    size_t at = 0;
    for (; at + VECTOR_BYTES <= count * size; at += VECTOR_BYTES) {
        const char *low = from + size - 16 - at;
        store_bytes(to + at, pick_bytes(load_halves(low, low - 16), source, (byte_lanes){0}), 32);
    }
    return at / size;
}

/* Repeats one element, and returns how often. */
INLINE size_t repeat(uint8_t size, size_t count, char *to, const char *from)
{
    int64_t element = 0;
    memcpy(&element, from, size);
    const __m256i pattern =
        pick_bytes(_mm256_set1_epi64x(element), byte_numbers() % size, (byte_lanes){0});
    size_t at = 0;
    for (; at + VECTOR_BYTES <= count * size; at += VECTOR_BYTES)
        store_bytes(to + at, pattern, 32);
    return at / size;
}

/* Interleaves `ways` runs that start `apart` bytes apart. Returns how many of each it has done. */
INLINE size_t weave(uint8_t size, uint8_t ways, size_t count, char *to, const char *from,
                    ptrdiff_t apart)
{
    size_t at = 0;
    for (; at + VECTOR_BYTES <= count * size; at += VECTOR_BYTES) {
        __m256i runs[MAX_WAYS];
        UNROLL
        for (ptrdiff_t way = 0; way < ways; way++)
            runs[way] = load_256(from + way * apart + at);
        UNROLL
        for (size_t i = 0; i < ways; i++) {
            const byte_lanes n = byte_numbers() + (uint8_t)(16 * i), element = n / size;
            __m256i picked = _mm256_setzero_si256();
            UNROLL
            for (size_t way = 0; way < ways; way++)
                picked = _mm256_or_si256(picked,
                                         pick_bytes(runs[way], element / ways * size + n % size,
                                                    (byte_lanes)(element % ways != (uint8_t)way)));
            char *low = to + at * ways + 16 * i;
            _mm256_storeu2_m128i((__m128i_u *)(low + (size_t)16 * ways), (__m128i_u *)low, picked);
        }
    }
    return at / size;
}

#endif
