/* Counts saturated codes: those at either end of their dtype's range. */
#include "cpu_kernels/vector/vectors.h"

/* Bytes in a block, which is four vectors. */
#define BLOCK ((size_t)128)
/* Each block adds up to 4 to a byte counter. */
#define MAX_BLOCKS 63

/* `is_pair` is a constant in each caller. */
typedef struct end_test {
    bool is_pair;
    __m256i operand; /* The one end, or what moves the highest code to -128. */
} end_test;

/* -1 in each byte that is at an end. In 8 bits the lowest code follows the highest, so one
 * comparison finds both. */
INLINE __m256i find_ends(__m256i codes, end_test ends)
{
    if (!ends.is_pair)
        return _mm256_cmpeq_epi8(codes, ends.operand);
    __m256i limit = _mm256_set1_epi8(INT8_MIN + 2);
    OPAQUE_VECTOR(limit); /* GCC would make two instructions of a comparison with a constant. */
    return _mm256_cmpgt_epi8(limit, _mm256_add_epi8(codes, ends.operand));
}

INLINE size_t count_blocks(const char *first, size_t blocks, end_test ends)
{
    __m256i counters = _mm256_setzero_si256();
    while (blocks--) {
        const char *x = first + blocks * BLOCK;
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
INLINE size_t count_few(const char *x, size_t count, const char *limit, end_test ends)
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

/* Backwards: the codes that were written last are still in the cache, and this leaves the first
 * ones there for the next op. */
INLINE size_t count_rows(const qrt_count_args *a, end_test ends)
{
    const char *limit = (const char *)a->x + (a->rows - 1) * a->pitch + a->length;
    size_t count = 0;
    for (size_t row = a->rows; row--;) {
        const char *x = (const char *)a->x + row * a->pitch;
        size_t left = a->length / BLOCK;
        for (size_t i = left * BLOCK; i < a->length; i += 32)
            count += count_few(x + i, min_size(a->length - i, 32), limit, ends);
        while (left) {
            const size_t blocks = min_size(left, MAX_BLOCKS);
            left -= blocks;
            count += count_blocks(x + left * BLOCK, blocks, ends);
        }
    }
    return count;
}

size_t qrt_count_ends_vector(const qrt_count_args *a)
{
    if (a->codes == QRT_I32 || !a->rows)
        return qrt_count_ends_scalar(a);
    if (a->ends[0] == a->ends[1])
        return count_rows(a, (end_test){false, _mm256_set1_epi8((char)a->ends[0])});
    return count_rows(a, (end_test){true, _mm256_set1_epi8((char)(INT8_MIN - a->ends[1]))});
}
