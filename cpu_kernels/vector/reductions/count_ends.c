/* Counts the codes at the ends of their range. */
#include "cpu_kernels/vector/vectors.h"

/* Four vectors. */
#define BLOCK ((size_t)128)
/* Each block adds up to 4 to a byte counter. */
#define MOST_BLOCKS 63

/* -1 in each byte that is at an end. */
INLINE __m256i find_ends(__m256i codes, const __m256i ends[2])
{
    return _mm256_or_si256(_mm256_cmpeq_epi8(codes, ends[0]), _mm256_cmpeq_epi8(codes, ends[1]));
}

INLINE size_t count_blocks(const char *x, size_t blocks, const __m256i ends[2])
{
    __m256i counters = _mm256_setzero_si256();
    for (const char *end = x + blocks * BLOCK; x < end; x += BLOCK) {
        __m256i found[4];
        UNROLL
        for (size_t v = 0; v < 4; v++)
            found[v] = find_ends(load_256(x + 32 * v), ends);
        counters = _mm256_sub_epi8(counters, _mm256_add_epi8(_mm256_add_epi8(found[0], found[1]),
                                                             _mm256_add_epi8(found[2], found[3])));
    }
    const __m256i sums = _mm256_sad_epu8(counters, _mm256_setzero_si256());
    return (size_t)(LANE(sums, 0) + LANE(sums, 1) + LANE(sums, 2) + LANE(sums, 3));
}

/* Up to 32 codes. It reads nothing at or past `limit`. */
INLINE size_t count_few(const char *x, size_t count, const char *limit, const __m256i ends[2])
{
    __m256i codes;
    if (limit - x >= 32) {
        codes = load_256(x);
    } else {
        char padded[32] = {0};
        memcpy(padded, x, count);
        codes = load_256(padded);
    }
    const uint64_t found = (uint32_t)_mm256_movemask_epi8(find_ends(codes, ends));
    return (size_t)__builtin_popcountll(found & ((UINT64_C(1) << count) - 1));
}

INLINE size_t count_rows(const qrt_count_args *a, int32_t first_end, int32_t second_end)
{
    const __m256i ends[2] = {_mm256_set1_epi8((char)first_end), _mm256_set1_epi8((char)second_end)};
    const char *limit = (const char *)a->x + (a->rows - 1) * a->pitch + a->length;
    size_t count = 0;
    for (size_t row = 0; row < a->rows; row++) {
        const char *x = (const char *)a->x + row * a->pitch;
        size_t i = 0;
        while (a->length - i >= BLOCK) {
            const size_t blocks = min_size((a->length - i) / BLOCK, MOST_BLOCKS);
            count += count_blocks(x + i, blocks, ends);
            i += blocks * BLOCK;
        }
        for (; i < a->length; i += 32)
            count += count_few(x + i, min_size(a->length - i, 32), limit, ends);
    }
    return count;
}

size_t qrt_count_ends_vector(const qrt_count_args *a)
{
    if (a->codes == QRT_I32 || !a->rows)
        return qrt_count_ends_scalar(a);
    /* After a ReLU only one end counts, which saves half the comparisons. */
    return a->ends[0] == a->ends[1] ? count_rows(a, a->ends[0], a->ends[0])
                                    : count_rows(a, a->ends[0], a->ends[1]);
}
