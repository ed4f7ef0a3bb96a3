/* A stable sort of 32-bit keys, without a branch that depends on them. */
#include "cpu_kernels/vector/sorting/keys.h"

/* Up to this many keys, comparing every pair is faster than a radix sort's passes. */
#define MAX_RANKED 176
/* From this many keys on, three passes with more counters are faster than four. */
#define MIN_KEYS_FOR_WIDE_DIGITS 3000
#define WIDE_DIGIT_BITS 11

/* A key's rank is the number of keys that go before it. This ranks `vectors` * 8 from `first` on.
 */
INLINE void rank_block(const int32_t *keys, size_t count, size_t first, size_t vectors,
                       uint32_t *order)
{
    const size_t end = min_size(first + 8 * vectors, count);
    __m256i own[2], places[2], ranks[2];
    UNROLL
    for (size_t v = 0; v < vectors; v++) {
        own[v] = load_256(keys + first + 8 * v);
        places[v] = _mm256_add_epi32(lane_numbers(), _mm256_set1_epi32((int)(first + 8 * v)));
        ranks[v] = places[v];
    }
    /* From its own place, a key moves up past each earlier one that is greater, and down past each
     * later one that is less. A true comparison is -1. */
    for (size_t j = 0; j < first; j++) {
        UNROLL
        for (size_t v = 0; v < vectors; v++)
            ranks[v] =
                _mm256_add_epi32(ranks[v], _mm256_cmpgt_epi32(broadcast_32(keys + j), own[v]));
    }
    __m256i place = _mm256_set1_epi32((int)first);
    for (size_t j = first; j < end; j++, place = _mm256_add_epi32(place, _mm256_set1_epi32(1))) {
        const __m256i other = broadcast_32(keys + j);
        UNROLL
        for (size_t v = 0; v < vectors; v++) {
            /* Complementing both sides turns the comparison around, where the other key is earlier.
             */
            const __m256i earlier = _mm256_cmpgt_epi32(places[v], place);
            const __m256i passes = _mm256_cmpgt_epi32(_mm256_xor_si256(own[v], earlier),
                                                      _mm256_xor_si256(other, earlier));
            ranks[v] = _mm256_sub_epi32(
                ranks[v], _mm256_sub_epi32(_mm256_xor_si256(passes, earlier), earlier));
        }
    }
    for (size_t j = end; j < count; j++) {
        UNROLL
        for (size_t v = 0; v < vectors; v++)
            ranks[v] =
                _mm256_sub_epi32(ranks[v], _mm256_cmpgt_epi32(own[v], broadcast_32(keys + j)));
    }
    uint32_t found[16];
    UNROLL
    for (size_t v = 0; v < vectors; v++)
        store_bytes(found + 8 * v, ranks[v], 32);
    for (size_t i = 0; i < 8 * vectors && first + i < count; i++)
        order[found[i]] = (uint32_t)(first + i);
}

INLINE size_t digit_of(uint64_t item, size_t pass, size_t bits)
{
    return item >> (32 + pass * bits) & ((1u << bits) - 1);
}

/* From the lowest digit up. An item is a key, made unsigned, above its place. */
INLINE void sort_by_digits(const int32_t *keys, size_t count, size_t bits, uint32_t *order,
                           uint64_t *spare)
{
    const size_t passes = ceil_div(32, bits), digits = (size_t)1 << bits;
    uint32_t counters[3 << WIDE_DIGIT_BITS];
    uint64_t *from = spare, *to = spare + count;
    memset(counters, 0, passes * digits * sizeof *counters);
    for (size_t i = 0; i < count; i++) {
        const uint64_t item = from[i] = (uint64_t)((uint32_t)keys[i] ^ 0x80000000u) << 32 | i;
        UNROLL
        for (size_t pass = 0; pass < passes; pass++)
            counters[pass * digits + digit_of(item, pass, bits)]++;
    }
    UNROLL
    for (size_t pass = 0; pass < passes; pass++) {
        uint32_t *next = counters + pass * digits, total = 0;
        if (next[digit_of(from[0], pass, bits)] == count)
            continue;
        for (size_t digit = 0; digit < digits; digit++) {
            const uint32_t own = next[digit];
            next[digit] = total;
            total += own;
        }
        for (size_t i = 0; i < count; i++) {
            const uint64_t item = from[i];
            to[next[digit_of(item, pass, bits)]++] = item;
        }
        uint64_t *const sorted = to;
        to = from;
        from = sorted;
    }
    for (size_t i = 0; i < count; i++)
        order[i] = (uint32_t)from[i];
}

/* Not inlined, so that short lines do not pay for the counters on the stack. */
static __attribute__((noinline)) void radix_sort(const int32_t *keys, size_t count, uint32_t *order,
                                                 uint64_t *spare)
{
    if (count < MIN_KEYS_FOR_WIDE_DIGITS)
        sort_by_digits(keys, count, 8, order, spare);
    else
        sort_by_digits(keys, count, WIDE_DIGIT_BITS, order, spare);
}

void qrt_order_keys(const int32_t *keys, size_t count, uint32_t *order, uint64_t *spare)
{
    if (count > MAX_RANKED) {
        radix_sort(keys, count, order, spare);
        return;
    }
    size_t first = 0;
    for (; first + 8 < count; first += 16)
        rank_block(keys, count, first, 2, order);
    if (first < count)
        rank_block(keys, count, first, 1, order);
}
